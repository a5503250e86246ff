from functools import cache
from itertools import combinations

import numpy as np
import pytest
from scipy.stats import hypergeom

import manifoldgraphs as mg
from manifoldgraphs._campaign import accept
from manifoldgraphs._campaign.accept import accepted, accuracy_of
from manifoldgraphs._campaign.audit import Audit, most_in_all, risk_of


def audit_of(errors, rows, number=1, skipped=False):
    everyone, confidences = np.arange(len(errors)), np.linspace(1, 0.88, len(errors))
    audit = Audit(number, range(len(errors)), everyone, [0] * len(errors), confidences)
    audit.draw(rows)
    for row in np.flatnonzero(audit.drawn & ~np.bool_(skipped)):
        audit.judge(row, int(errors[row]))
    return audit


def breaks_promise(audit, errors, precision, confidence=0.9):
    taken = accepted(audit, precision, confidence, True)
    return errors[taken].sum() > (1 - precision) * len(taken) + 1e-9


@pytest.fixture(autouse=True)
def _plan_once(monkeypatch):
    monkeypatch.setattr(accept, "_tests", cache(accept._tests))


@pytest.fixture
def started(digits):
    X, y = digits[0][:700], digits[1]
    return mg.Campaign(X, dict(enumerate(y[:30]))), y


def test_the_bound_equals_a_plain_search():
    for found in range(11):
        possible = [k for k in range(61) if hypergeom.cdf(found, 60, k, 10) > 0.1]
        assert most_in_all(np.array([found]), 10, 60, 0.1) == max(possible)


def test_all_audits_together_spend_the_risk_once():
    assert 0.0999 < sum(risk_of(number, 0.1, 0.8) for number in range(1, 1000)) < 0.1


@pytest.mark.parametrize("wrong", [[0, 1, 2, 3, 4, 5], [0, 3, 6, 9, 12, 15], [4, 5, 6, 7, 14]])
def test_the_promise_holds_over_every_possible_sample(wrong):
    errors = np.isin(np.arange(16), wrong)
    audits = [audit_of(errors, rows) for rows in combinations(range(16), 4)]
    assert 0 < np.mean([breaks_promise(audit, errors, 0.65, 0.5) for audit in audits]) <= 0.4


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", [600, 6000])
@pytest.mark.parametrize("skips", [False, True])
def test_the_promise_holds_at_the_brink_for_one_who_skips_errors_and_tries_again(n_rows, skips):
    rng, errors, broken = np.random.default_rng(0), np.arange(n_rows) % 19 == 0, 0
    for _ in range(150):
        audits = (
            audit_of(errors, rng.choice(n_rows, 200, replace=False), number, skips & errors)
            for number in range(1, 5)
        )
        broken += any(breaks_promise(audit, errors, 0.95) for audit in audits)
    assert broken <= 15


def test_the_interval_covers_and_is_no_wider_than_it_must_be():
    rng, errors = np.random.default_rng(0), np.arange(3000) % 5 == 0
    found = [accuracy_of(audit_of(errors, rng.choice(3000, 300, False))) for _ in range(100)]
    estimate, low, high = np.transpose(found)
    assert np.mean((low <= 0.8) & (high >= 0.8)) >= 0.87
    assert abs(estimate.mean() - 0.8) < 0.01 and np.mean(high - low) < 0.08


def test_an_audit_judges_the_predictions_as_they_stood(started):
    campaign, y = started
    then = campaign.to_frame()["prediction"]
    rows = campaign.audit(200)
    assert len(set(rows)) == 200 and min(rows) >= 30
    campaign.label({row: y[row] for row in rows})
    accuracy, accepted = campaign.accuracy(), campaign.accept(0.9)
    assert accuracy.estimate == np.mean(then[rows] == y[rows]) < 1
    assert accuracy.low < np.mean(then[30:] == y[30:700]) < accuracy.high
    assert len(accepted) > 300 and not set(accepted) & {*rows, *range(30)}
    assert accepted == then[list(accepted)].to_dict()
    assert np.mean([y[row] == label for row, label in accepted.items()]) >= 0.9

    refuted = next(iter(accepted))
    campaign.label({refuted: (accepted[refuted] + 1) % 10})
    del accepted[refuted]
    assert campaign.accuracy() == accuracy and campaign.accept(0.9) == accepted


def test_skipped_and_unanswered_rows_count_as_wrong(started):
    campaign, y = started
    rows = campaign.audit(100)
    assert campaign.audit(100) == rows  # Asking again draws no luckier sample.
    with pytest.raises(ValueError, match="None of the audit's 100 rows"):
        campaign.accuracy()
    campaign.label({row: y[row] for row in rows[:60]})
    with pytest.warns(UserWarning, match="still needs 40 rows"):
        assert campaign.audit(100) == rows[60:]
    with pytest.warns(UserWarning, match="still needs 40 rows"):
        unfinished = campaign.accuracy()
    campaign.skip(rows[60:])
    assert campaign.accuracy() == unfinished and unfinished.low < 0.6 < unfinished.estimate
    with pytest.warns(UserWarning, match="40 more have no label"):
        assert campaign.accept(0.95) == {}


def test_a_second_audit_is_new_and_clears_a_higher_bar(started, monkeypatch):
    campaign, y = started
    first = campaign.audit(50)
    campaign.label({row: y[row] for row in first})
    second = campaign.audit(150)
    campaign.label({row: y[row] for row in second})
    assert not set(first) & set(second)
    strict = campaign.accuracy()
    monkeypatch.setattr(accept, "risk_of", lambda _, risk, **more: risk_of(1, risk, **more))
    assert strict.low < campaign.accuracy().low


def test_it_says_how_many_rows_it_would_take(started):
    campaign, y = started
    with pytest.raises(ValueError, match=r"no audit yet.* at least 51 rows"):
        campaign.accept(0.95)
    with pytest.raises(ValueError, match=r"no audit yet.* 270"):
        campaign.accuracy()
    campaign.label({row: y[row] for row in campaign.audit(20)})
    with pytest.raises(ValueError, match=r"20 rows is too small.* new audit takes at least 93"):
        campaign.accept(0.95)
    with pytest.raises(ValueError, match="no label yet"):
        mg.Campaign(np.eye(5)).audit(2)


def test_the_least_audit_that_is_named_does_suffice():
    errors = np.zeros(100_000, bool)
    assert len(accepted(audit_of(errors, np.arange(51) * 1900), 0.95, 0.9, True)) == 100_000 - 51


def test_an_audit_that_was_handed_out_is_never_replaced_in_silence(blobs, tmp_path):
    X, y = blobs
    one = mg.Campaign(X, dict(enumerate(y[:9])), path=tmp_path / "a.db")
    two = mg.Campaign(X, path=tmp_path / "a.db", random_state=1)
    rows, size = one.audit(40), (tmp_path / "a.db").stat().st_size
    assert two.audit(40) == two.ask(40) == rows and (tmp_path / "a.db").stat().st_size == size
    with pytest.warns(UserWarning, match="40 rows was handed out"):
        larger = two.audit(50)
    assert larger[:40] == rows and len(set(larger)) == 50
    one.label({row: y[row] for row in larger})
    accepted, shown = one.accept(0.8), one.guarantee()
    two.audit(20)
    assert one.accept(0.8) == accepted != {} and one.guarantee() == shown


def test_an_audit_that_another_process_begins_during_the_fit_stands(blobs, tmp_path, monkeypatch):
    X, y = blobs
    one = mg.Campaign(X, dict(enumerate(y[:9])), path=tmp_path / "a.db")
    two, predict, rows = mg.Campaign(X, path=tmp_path / "a.db"), one._engine.predict, []

    def meanwhile():
        rows.extend(two.audit(40))
        two.label({row: y[row] for row in rows[:39]})
        return predict()

    monkeypatch.setattr(one._engine, "predict", meanwhile)
    with pytest.warns(UserWarning, match="still needs 1 row"):
        assert one.audit(40) == rows[39:]
