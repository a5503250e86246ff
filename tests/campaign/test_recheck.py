"""People who err: simulations that could refute the guarantee, and what is asked again."""

import pickle
import shutil
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.datasets import load_digits

import manifoldgraphs as mg

pytestmark = pytest.mark.filterwarnings("ignore:Only about")
N = 300
Y = np.arange(N) % 2
SEEDS = {N - 2: 0, N - 1: 1}
RELEASE = Path(__file__).parents[3] / "shared" / "releases" / "5f93a58"


def work(campaign, y, rates, rng, people=(None,), n=20):
    """Answer until nothing is asked. Each answer to row i is the other class with `rates[i]`."""
    rates = rates if isinstance(rates, dict) else dict.fromkeys(people, rates)
    log = []
    while True:
        n_before = len(log)
        for by in people:
            rows = campaign.ask(n, by=by)
            slips = rng.random(len(rows)) < np.broadcast_to(rates[by], len(y))[rows]
            campaign.label(dict(zip(rows, (y[rows] ^ slips).tolist(), strict=True)), by=by)
            log += [(row, by) for row in rows]
        if len(log) == n_before:
            return log


def is_false(campaign, y=Y):
    return np.mean(campaign.result()["label"].to_numpy() == y) < campaign.guarantee().low - 1e-9


def clusters(n, noise=0.0):
    """Two clear clusters. A share of the true classes goes against them, unseen by any learner."""
    rng = np.random.default_rng(0)
    side = np.arange(n) % 2
    return rng.normal(size=(n, 4)) + 6 * np.eye(4)[side], side ^ (rng.random(n) < noise)


def false_runs(stubborn, is_wrong, rates, n_runs, **options):
    n_false = 0
    for seed in range(n_runs):
        options |= {"confidence": 0.7, "random_state": seed}
        campaign = stubborn(Y ^ is_wrong, SEEDS, target=0.8, **{"recheck": True} | options)
        with warnings.catch_warnings(action="ignore"):
            work(campaign, Y, rates, np.random.default_rng(seed), n=100)
        n_false += is_false(campaign)
    return n_false


@pytest.mark.slow
def test_it_holds_where_people_err_on_the_learners_errors_and_exact_answers_fail(stubborn):
    is_wrong = np.arange(N) % 5 < 2
    rates = np.where(is_wrong, 0.26, 0.04)
    limit = binom.ppf(0.99, 30, 0.3)
    assert false_runs(stubborn, is_wrong, rates, 30) <= limit
    assert false_runs(stubborn, is_wrong, rates, 30, recheck=False) > limit


@pytest.mark.slow
def test_it_holds_with_rows_that_are_toss_ups(stubborn):
    is_toss_up = np.arange(N) < N // 4
    is_wrong = np.where(is_toss_up, np.arange(N) % 4 < 2, np.arange(N) % 9 == 0)
    assert false_runs(stubborn, is_wrong, 0.5 * is_toss_up, 20) <= binom.ppf(0.99, 20, 0.3)


@pytest.mark.slow
def test_it_fails_where_most_people_make_the_learners_mistake(stubborn):
    """This breaks the assumption that people, asked afresh, would vote a wrong label down."""
    is_wrong = np.arange(N) % 4 == 0
    assert false_runs(stubborn, is_wrong, 0.7 * is_wrong, 10) > binom.ppf(0.99, 10, 0.3)


@pytest.mark.slow
def test_recall_holds_when_people_overlook_the_rows_that_the_learner_hides(stubborn):
    y = np.zeros(N, int)
    y[-40:] = y[:14] = 1
    n_false = 0
    for seed in range(20):
        options = {"find": 1, "target": 0.8, "confidence": 0.7, "random_state": seed}
        campaign = stubborn(
            (np.arange(N) >= N - 40) * 1, {N - 1: 1, 100: 0}, recheck=True, **options
        )
        work(campaign, y, np.where(y, 0.2, 0.03), np.random.default_rng(seed), n=60)
        found = campaign.result().eval("source == 'given' and label == 1")
        assert campaign.guarantee().low >= 0.8
        n_false += found[y == 1].mean() < campaign.guarantee().low
        low, high = campaign.shares().loc[1, ["low", "high"]]
        assert low <= found.mean() <= high
    assert n_false <= binom.ppf(0.99, 20, 0.3)


@pytest.mark.slow
def test_shares_cover_though_people_and_the_learner_lean_to_one_class(stubborn):
    y = (np.arange(N) % 10 < 3) * 1
    lines = []
    for seed in range(20):
        says = y * (np.arange(N) < 150)
        campaign = stubborn(says, {0: 1, 5: 0}, target=0.8, recheck=True, random_state=seed)
        work(campaign, y, np.where(y, 0.25, 0.01), np.random.default_rng(seed), n=100)
        lines.append(campaign.shares().loc[1])
    estimate, low, high = np.transpose(lines)
    assert np.mean((low <= 0.3) & (high >= 0.3)) >= 0.9
    assert abs(estimate.mean() - 0.3) < 0.03 and np.mean(high - low) < 0.6


@pytest.fixture(scope="module")
def _finished():
    X, y = clusters(500, 0.03)
    campaign = mg.Campaign(X, target=0.9, random_state=0)
    log = work(campaign, y, 0.1, np.random.default_rng(0))
    return pickle.dumps(campaign), y, [row for row, _ in log]


@pytest.fixture
def finished(_finished):
    return pickle.loads(_finished[0]), *_finished[1:]


def test_one_person_finishes_and_rows_come_again_well_after(finished):
    campaign, y, rows = finished
    assert campaign.done and not is_false(campaign, y) and campaign.remaining() == 0
    assert "would not vote it down" in str(campaign.guarantee())
    result = campaign.result()
    assert result["answers"][result["answers"] > 0].to_dict() == Counter(rows)
    gaps = pd.Series(range(len(rows))).groupby(rows).diff().dropna()
    assert gaps.min() > 5 and gaps.median() > 15


def test_a_reply_adds_an_answer_and_any_other_label_corrects(blobs):
    campaign = mg.Campaign(blobs[0][:6])
    for _ in range(2):
        rows = campaign.ask(6)
        campaign.label(dict.fromkeys(rows, "a"))
        campaign.label(dict.fromkeys(rows, "a"))  # A message that came twice.
    assert campaign.result()["answers"].tolist() == [2] * 6
    campaign.label({0: "b", 1: None})
    assert campaign.result().loc[0, ["label", "answers"]].tolist() == ["b", 1]
    assert campaign.result().loc[1, "source"] == "predicted"


def test_labels_that_came_unasked_prove_nothing():
    X, y = clusters(200)
    campaign = mg.Campaign(X, np.random.default_rng(0).permutation(y))
    assert campaign.guarantee().low == 0 and not campaign.done
    while "Auditing" not in str(campaign):
        rows = campaign.ask(20)
        campaign.label(dict(zip(rows, y[rows], strict=True)))
    campaign.ask(1)
    campaign.label(campaign.result()["label"], by="a script")
    assert campaign.guarantee().low < 0.1


@pytest.mark.slow
def test_a_team_shares_the_repeats_and_the_careless_one_is_measured():
    X, y = clusters(1200, 0.02)
    rates = {"ann": 0.03, "bob": 0.1, "cy": 0.25}
    campaign = mg.Campaign(X, target=0.94, random_state=0)
    log = work(campaign, y, rates, np.random.default_rng(0), list(rates), n=10)
    answers = pd.DataFrame(log, columns=["row", "by"])
    before = answers.groupby("row")["by"].shift().dropna()
    assert campaign.done and np.mean(before == answers["by"][before.index]) < 0.1
    accuracy = campaign.annotators()["accuracy"]
    assert accuracy.to_dict() == pytest.approx({by: 1 - rates[by] for by in rates}, abs=0.07)


@pytest.mark.slow
def test_a_very_careless_person_sits_out_the_audit_and_the_team_finishes(tmp_path):
    X, digits = load_digits(return_X_y=True)
    y = digits % 2
    rates = {"ann": 0.04, "bob": 0.04, "cy": 0.5}
    campaign = mg.Campaign(X, random_state=0, path=tmp_path / "team.db")
    rng = np.random.default_rng(0)
    while "Auditing" not in str(campaign) or "'cy'" not in str(campaign):
        assert not campaign.done
        for by, rate in rates.items():
            rows = campaign.ask(10, by=by)
            campaign.label({row: y[row] ^ (rng.random() < rate) for row in rows}, by=by)

    resumed = mg.Campaign(X, path=tmp_path / "team.db")
    assert resumed.ask(10, by="cy") == []
    work(resumed, y, rates, rng, list(rates), n=10)
    assert resumed.done and not is_false(resumed, y)


def test_a_slip_stays_on_its_row_and_does_not_spread():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    X = np.column_stack([rng.uniform(0, 20, 400), 3 * y + rng.normal(0, 0.3, 400)])
    labels = {row: y[row] for row in range(30)} | {4: 1}
    frames = [mg.Campaign(X, labels, recheck=recheck).to_frame() for recheck in (True, False)]
    weighed, trusted = ((frame["prediction"] != y).sum() for frame in frames)
    assert weighed == 1 < trusted and frames[0].loc[4, "labeled"]
    campaign = mg.Campaign(X, labels)
    assert campaign.result().loc[4, "label"] == 1 and 4 in campaign.ask(10)
    assert mg.suspect_labels(campaign) == [4]


@pytest.mark.filterwarnings("error:People disagree")
def test_old_labels_are_cleaned_with_few_answers(tmp_path):
    X, y = clusters(1200)
    old = y ^ (np.arange(1200) % 10 == 3)
    campaign = mg.Campaign(X, old, target=0.97, path=tmp_path / "a.db", random_state=0)
    log = work(campaign, y, 0.0, np.random.default_rng(0))
    assert campaign.done and not is_false(campaign, y) and len(log) < len(y) / 2
    corrections = mg.Campaign(X, old, path=tmp_path / "a.db").corrections()
    assert len(corrections) >= 90
    assert (corrections["was"] == old[corrections.index]).all()
    assert (corrections["label"] == y[corrections.index]).all()


def test_a_changed_starting_label_replaces_the_old_one_but_no_persons_answer(blobs, tmp_path):
    mg.Campaign(blobs[0], {0: "a", 1: "a", 2: "b"}, path=tmp_path / "a.db").label(
        {1: "c"}, by="ann"
    )
    with pytest.warns(UserWarning, match="other labels for 1 row"):
        again = mg.Campaign(blobs[0], {0: "b", 1: "b", 2: "b"}, path=tmp_path / "a.db")
    assert again.result()["label"][:3].tolist() == ["b", "c", "b"]
    assert again.corrections().to_dict("index") == {1: {"was": "a", "label": "c"}}


def test_it_says_early_that_people_disagree_too_much_and_ends_with_the_unclear_rows():
    X, y = clusters(800)
    campaign = mg.Campaign(X, random_state=0)
    rng = np.random.default_rng(0)
    with (
        warnings.catch_warnings(action="error"),
        pytest.raises(UserWarning, match=r"about [5-9]\d%"),
    ):
        warnings.filterwarnings("ignore", "Only about")
        work(campaign, y, 0.35, rng)
    n_early = campaign.result()["answers"].sum()
    with warnings.catch_warnings(action="ignore"):
        n_late = len(work(campaign, y, 0.35, rng))
    assert n_early < n_late / 3 and not campaign.done and not is_false(campaign, y)
    unclear = campaign.unclear()
    assert unclear and set(unclear) <= set(campaign.disagreements().index)
    assert f"{len(unclear)} unclear rows" in str(campaign)


@pytest.mark.parametrize(("n", "target", "most"), [(6, 0.95, 4), (12, 0.8, 2), (40, 1, 4)])
def test_a_tiny_set_or_a_target_of_all_rows_is_finished(n, target, most):
    X, y = clusters(n)
    campaign = mg.Campaign(X, target=target, random_state=0)
    assert len(work(campaign, y, 0.0, np.random.default_rng(0))) <= most * n and campaign.done


def test_a_review_that_finds_nothing_gives_way_to_a_new_audit(stubborn):
    y = np.arange(4000) % 2
    campaign = stubborn(y.copy(), {0: 0, 1: 1}, sureness=0.98, recheck=True, random_state=0)
    n_answers = 0
    n_unlucky = 0
    while rows := campaign.ask(20):
        # The learner's only errors all lie in the first sample.
        if n_unlucky < 8 and "Auditing" in str(campaign):
            y[rows[-1]] ^= 1
            n_unlucky += 1
        campaign.label({row: y[row] for row in rows})
        n_answers += len(rows)
    assert n_unlucky == 8
    assert campaign.done
    assert n_answers < len(y) / 2


def test_exact_answers_are_never_asked_twice():
    X, y = clusters(300, 0.03)
    campaign = mg.Campaign(X, recheck=False, random_state=0)
    rows = [row for row, _ in work(campaign, y, 0.0, np.random.default_rng(0), ["ann", "bob"])]
    assert len(rows) == len(set(rows)) and "takes the answers" in str(campaign.guarantee())


def test_an_audit_by_hand_accepts_rows_and_says_what_it_shows():
    X, y = clusters(400)
    campaign = mg.Campaign(X, {0: 0, 1: 1})
    campaign.label({row: y[row] for row in campaign.audit(100)})
    assert len(campaign.accept(0.9)) == 298 and campaign.guarantee().low == 0
    for shown in campaign, campaign.guarantee(), campaign.accuracy():
        assert "single answer" in str(shown)


@pytest.mark.entropy
def test_an_audit_is_drawn_afresh_unless_it_is_seeded_and_is_stored(tmp_path):
    X, _ = clusters(200)

    def drawn(**options):
        return mg.Campaign(X, {0: 0, 1: 1}, **options).audit(30)

    assert drawn() != drawn() and drawn(random_state=1) == drawn(random_state=1)
    assert drawn(path=tmp_path / "a.db") == drawn(path=tmp_path / "a.db")


def test_a_search_is_kept_on_resume_until_it_is_dropped(tmp_path):
    X, _ = clusters(50)
    mg.Campaign(X, {0: "rare", 1: "other"}, find="rare", path=tmp_path / "a.db")
    assert "'rare' found" in str(mg.Campaign(X, target=0.9, path=tmp_path / "a.db"))
    assert "rows right" in str(mg.Campaign(X, find=[], path=tmp_path / "a.db"))


@pytest.mark.parametrize("recheck", [True, False])
def test_a_class_that_is_split_after_the_audit_is_asked_again(recheck, finish):
    X, y = clusters(300)
    campaign = mg.Campaign(X, {0: 0, 1: 1}, recheck=recheck, random_state=0)
    first = finish(campaign, y)
    y = np.where((y == 0) & (X[:, 3] > 0), 2, y)
    row = next(row for row in range(2, 300) if y[row] == 2 and row not in first)
    campaign.label({row: 2})
    assert not campaign.done
    campaign.label({row: None})  # If it was a slip, nothing is lost.
    assert campaign.done
    campaign.label({row: 2})
    again = set(finish(campaign, y)) & set(first)
    assert campaign.done and not is_false(campaign, y)
    assert recheck or set(y[list(again)]) == {0, 2}


@pytest.mark.parametrize("recheck", [True, False])
def test_answers_to_rows_that_changed_after_the_audit_prove_nothing_of_others(
    recheck, finish, tmp_path
):
    X, y = clusters(300, 0.03)
    options = {"path": tmp_path / "a.db", "recheck": recheck, "target": 0.9, "random_state": 0}
    campaign = mg.Campaign(X, **options)
    finish(campaign, y)
    before, result = campaign.guarantee().low, campaign.result()
    rows = result.index[(result["source"] == "predicted") & (result["label"] == y)][:12]
    X[rows] = X[rows][:, [1, 0, 2, 3]]
    y[rows] = 1 - y[rows]
    again = mg.Campaign(X, **options)
    again.label(dict(zip(rows, y[rows], strict=True)))
    assert again.guarantee().low <= before


def test_a_merge_earns_the_checked_guarantee_nothing(finished):
    campaign = finished[0]
    before = campaign.guarantee().low
    campaign.rename({1: 0})
    merged = campaign.guarantee().low
    assert before <= merged < 0.97
    campaign.label({0: "a slip"}, by="zed")
    campaign.label({0: None}, by="zed")
    assert campaign.guarantee().low == merged


def test_a_new_class_that_is_outvoted_splits_nothing(finished):
    campaign = finished[0]
    row = campaign.result().query("source == 'predicted'").index[0]
    label = campaign.result()["label"][row]
    before = campaign.guarantee().low
    campaign.label({row: "a slip"}, by="zed")
    assert campaign.guarantee().low < before and "typing slip" in str(campaign)
    for by in "ann", "bob":
        campaign.label({row: label}, by=by)
    assert campaign.guarantee().low == before


def test_finds_that_nobody_confirms_still_count_in_what_a_search_claims():
    X, y = clusters(200)
    campaign = mg.Campaign(X, y, find=0, target=0.9, random_state=0)
    while rows := campaign.ask(50):
        campaign.skip([row for row in rows if row % 4 == 0])
        campaign.label({row: y[row] for row in rows if row % 4})
    assert campaign.done and "The 100 rows" in str(campaign.guarantee())


@pytest.mark.skipif(not RELEASE.exists(), reason="the samples are not beside this checkout")
def test_a_finished_file_of_an_earlier_release_stays_done_until_it_is_rechecked(tmp_path):
    table = pd.read_csv(RELEASE / "table.csv", index_col="name")
    truth = table.pop("truth").replace("x", "w")
    path = shutil.copyfile(RELEASE / "team.db", tmp_path / "team.db")
    campaign = mg.Campaign(table, path=path)
    result = campaign.result()
    assert campaign.done and "takes the answers to be right" in str(campaign.guarantee())
    assert campaign.ask(5) == [] and path.read_bytes() == (RELEASE / "team.db").read_bytes()

    checked = mg.Campaign(table, path=path, recheck=True, random_state=0)
    assert not checked.done and checked.result()["label"].equals(result["label"])
    while rows := checked.ask(20):
        checked.label(truth[rows])
    assert "vote it down" in str(mg.Campaign(table, path=path).guarantee()) and checked.done
