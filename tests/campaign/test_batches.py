"""Rows that come after a job is done, and classes that come late."""

import pickle
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import manifoldgraphs as mg

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
BOTH = pytest.mark.parametrize("recheck", [False, True])


def clusters(n, seed=0, distance=3.0):
    """Two classes that overlap a little, so that each refit changes some predictions."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    return rng.normal(size=(n, 4)) + distance * np.eye(4)[y], y


X, Y = clusters(700)


def finished(finish, n=400, y=Y, **options):
    campaign = mg.Campaign(X[:n], **{"target": 0.9, "random_state": 0} | options)
    finish(campaign, y)
    assert campaign.done
    return campaign


@BOTH
def test_each_batch_has_its_own_guarantee_and_leaves_the_others_alone(finish, recheck):
    campaign = finished(finish, recheck=recheck)
    n_first = campaign.result().answers.sum()
    for end in 550, 700:
        before = campaign.result()
        lows = [batch.low for batch in campaign.guarantee().batches]
        new = campaign.add_rows(X[len(before) : end])
        assert not campaign.done
        pd.testing.assert_frame_equal(campaign.result()[: len(before)], before)
        asked = finish(campaign, Y)
        assert campaign.done and set(asked) < set(new) and len(asked) < n_first
        pd.testing.assert_frame_equal(campaign.result()[: len(before)], before)
        *earlier, latest = campaign.guarantee().batches
        assert [batch.low for batch in earlier] == lows and latest.low >= 0.9
    shown = campaign.guarantee()
    assert shown.low < np.average([batch.low for batch in shown.batches], weights=[400, 150, 150])
    assert "3 batches" in str(shown) and "One in 10" in str(shown)
    assert campaign.quality()["rows"].sum() == 700
    assert campaign.shares().eval("low < 0.5 < high").all()
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(campaign)).result(), campaign.result())


@pytest.mark.parametrize(("n", "recheck"), [(400, False), (400, True), (25, False)])
def test_a_file_that_is_opened_on_more_rows_keeps_what_it_delivered(finish, tmp_path, n, recheck):
    path = tmp_path / "a.db"
    before = finished(finish, n, path=path, recheck=recheck).result()
    grown = mg.Campaign(X, path=path)
    assert min(finish(grown, Y)) >= n
    again = mg.Campaign(X, path=path)
    assert again.done and len(again.guarantee().batches) == 2
    pd.testing.assert_frame_equal(again.result()[:n], before)


def test_a_job_that_ended_without_a_delivery_is_found_to_be_a_batch(finish, tmp_path):
    path = tmp_path / "a.db"
    campaign = mg.Campaign(X[:400], path=path, target=0.9, recheck=False, random_state=0)
    # No audit freezes the predictions of skipped rows, and a refit may move the closest calls.
    campaign.skip(np.argsort(abs(X[:400, 0] - X[:400, 1]))[:15].tolist())
    finish(campaign, Y)
    low = campaign.guarantee().low
    with closing(sqlite3.connect(path)) as db, db:  # As earlier releases left it.
        db.execute("DELETE FROM entries WHERE step = (SELECT max(id) FROM steps)")
        assert db.execute("DELETE FROM steps WHERE action = 'deliver'").rowcount == 1
    grown = mg.Campaign(X, path=path)
    before = grown.result()[:400]
    assert min(finish(grown, Y)) >= 400 and grown.guarantee().batches[0].low == low
    pd.testing.assert_frame_equal(grown.result()[:400], before)


def test_rows_join_a_batch_that_is_under_way(finish):
    campaign = mg.Campaign(X[:400], target=0.9)
    campaign.label({row: Y[row] for row in campaign.ask(20)})
    campaign.add_rows(X[400:500])
    finish(campaign, Y)
    assert len(campaign.guarantee().batches) == 1


def test_a_higher_target_reopens_every_batch(finish, tmp_path):
    path = tmp_path / "a.db"
    campaign = finished(finish, path=path, recheck=False)
    campaign.add_rows(X[400:])
    finish(campaign, Y)
    stricter = mg.Campaign(X, path=path, target=0.99)
    finish(stricter, Y)
    assert stricter.done and all(batch.low >= 0.99 for batch in stricter.guarantee().batches)


def test_a_batch_whose_rows_are_all_gone_is_no_hindrance(finish, tmp_path):
    frame = pd.DataFrame(X).add_prefix("x")
    finish(mg.Campaign(frame[:400], path=tmp_path / "a.db", target=0.9), Y)
    later = mg.Campaign(frame[400:], path=tmp_path / "a.db")
    finish(later, Y)
    assert later.done and "of the 300 labels" in str(later.guarantee())


@BOTH
def test_a_batch_that_has_drifted_is_noticed_and_learnt(finish, recheck):
    campaign = finished(finish, recheck=recheck)
    before = campaign.result()
    drifted = X[400:, [1, 0, 2, 3]] + [0, 0, 8, 0]  # The old model is sure, and wrong.
    campaign.add_rows(drifted)
    assert "like no known class, against" in str(campaign)
    asked = finish(campaign, Y)
    assert len(set(asked)) < 200 and np.mean(campaign.result().label[400:] == Y[400:]) >= 0.9
    pd.testing.assert_frame_equal(campaign.result()[:400], before)


@BOTH
def test_a_new_class_in_a_batch_is_learnt_and_costs_the_old_rows_little(finish, recheck):
    campaign = finished(finish, recheck=recheck)
    before = campaign.result().label
    later, y = X[400:].copy(), Y.copy()
    later[::4, 3] += 9
    y[400::4] = 2
    campaign.add_rows(later)
    asked = finish(campaign, y)
    labels = campaign.result().label
    assert campaign.done and np.mean(labels[y == 2] == 2) > 0.9
    assert sum(row < 400 for row in asked) <= 10 and np.sum(labels[:400] != before) <= 2


@BOTH
@pytest.mark.parametrize("in_a_batch", [False, True])
def test_a_class_that_is_split_late_gets_fresh_predictions(finish, recheck, in_a_batch):
    points = X.copy()
    y = np.where((Y == 0) & (X[:, 3] > 0.8), 2, Y)  # Few enough for the target to ignore.
    points[y == 2, 3] += 3
    campaign = mg.Campaign(points[:500], target=0.85, recheck=recheck, random_state=0)
    first = finish(campaign, Y)
    if in_a_batch:
        campaign.add_rows(points[500:])
    campaign.label({next(row for row in campaign.result().index[::-1] if y[row] == 2): 2})
    again = finish(campaign, y)
    labels = campaign.result().label
    y = y[: len(labels)]
    assert campaign.done and np.mean(labels[:500][y[:500] == 2] == 2) > 0.8
    assert np.mean(labels == y) >= campaign.guarantee().low
    assert recheck or not Y[list(set(first) & set(again))].any()


def test_the_figure_for_all_batches_holds_where_their_own_need_not(stubborn, finish):
    """Each batch is worse than its target, so that a lucky audit makes a false claim."""
    n, n_batches, n_runs = 200, 3, 60
    says = np.arange(n * n_batches) % 2
    y = np.where(np.random.default_rng(0).random(len(says)) < 0.25, 1 - says, says)
    n_false = np.zeros(1 + n_batches)
    for seed in range(n_runs):
        options = {"target": 0.9, "confidence": 0.7, "random_state": seed}
        campaign = stubborn(says, {0: y[0], 1: y[1]}, n_rows=n, **options)
        finish(campaign, y, 100)
        for _ in range(n_batches - 1):
            campaign.add_rows(np.arange(n)[:, None] + len(campaign.result()))
            finish(campaign, y, 100)
        is_right = campaign.result().label.to_numpy() == y
        shown = campaign.guarantee()
        shares = [is_right.mean(), *is_right.reshape(n_batches, n).mean(axis=1)]
        n_false += np.less(shares, [each.low - 1e-9 for each in (shown, *shown.batches)])
    assert n_false[1:].any() and (n_false <= binom.isf(0.01, n_runs, 0.3)).all()
    assert n_false[0] < n_false[1:].mean()


def test_a_batch_is_planned_by_what_earlier_audits_found(stubborn, finish):
    """The learner is as sure in both jobs, but in one it has been wrong far more often."""
    says = np.arange(800) % 2
    forecasts = []
    for error_rate in 0.0, 0.3:
        y = np.where(np.random.default_rng(0).random(800) < error_rate, 1 - says, says)
        options = {"sureness": 0.96, "n_rows": 400, "target": 0.9, "random_state": 0}
        campaign = stubborn(says, {0: 0, 1: 1}, **options)
        finish(campaign, y, 100)
        campaign.add_rows(np.arange(400, 800)[:, None])
        forecasts.append(campaign.remaining())
    assert forecasts[1] > 1.5 * forecasts[0]


def with_a_part_of_class_0():
    """The rows, with a part of class 0 set apart, and the classes if that part is class 2."""
    points = X.copy()
    y = np.where((Y == 0) & (X[:, 3] > 0.5), 2, Y)
    points[y == 2, 3] += 3
    return points, y


def test_a_class_is_split_in_a_job_that_needed_no_audit(finish):
    points, y = with_a_part_of_class_0()
    campaign = mg.Campaign(points[:60], Y[:60], recheck=False)
    campaign.label({np.flatnonzero(y == 2)[0]: 2})
    assert not campaign.done
    asked = finish(campaign, y)
    assert sorted([*asked, np.flatnonzero(y == 2)[0]]) == np.flatnonzero(Y[:60] == 0).tolist()
    assert np.mean(campaign.result().label == y[:60]) >= campaign.guarantee().low >= 0.95


@pytest.mark.parametrize("how", ["starting label", "search", "during another search"])
def test_a_class_is_split_on_resuming(finish, tmp_path, how):
    points, y = with_a_part_of_class_0()
    options = {"path": tmp_path / "a.db", "target": 0.9, "recheck": False, "random_state": 0}
    finish(mg.Campaign(points[:300], Y[:300], **options), Y)
    row = np.flatnonzero(y == 2)[0]
    if how == "search":
        campaign = mg.Campaign(points[:300], find=2, classes=[0, 1, 2], **options)
        campaign.label({row: 2})
    elif how == "during another search":
        search = mg.Campaign(points[:300], find=1, **options)
        search.label({row: 2})
        assert not search.ask(20)
        campaign = mg.Campaign(points[:300], find=[], **options)
    else:
        campaign = mg.Campaign(points[:300], {row: 2}, **options)
    finish(campaign, y)
    is_right = campaign.result().label == y[:300]
    if how == "search":
        is_right = is_right[y[:300] == 2]
    assert campaign.done and is_right.mean() >= campaign.guarantee().low >= 0.9


def test_a_class_that_is_declared_after_the_job_is_still_late_in_the_next_batch(finish, tmp_path):
    points, y = with_a_part_of_class_0()
    options = {"path": tmp_path / "a.db", "target": 0.9, "recheck": False, "random_state": 0}
    finish(mg.Campaign(points[:400], **options), Y)
    campaign = mg.Campaign(points[:400], classes=[0, 1, 2], **options)
    campaign.add_rows(points[400:])
    campaign.label({np.flatnonzero(y == 2)[-1]: 2})
    campaign.ask(1)
    assert "A few delivered rows are asked" in str(campaign)
    assert "no longer meets" not in str(campaign)
    finish(campaign, y)
    assert np.mean(campaign.result().label[:400][y[:400] == 2] == 2) > 0.8


@BOTH
@pytest.mark.parametrize("mend", ["correct", "rename"])
def test_a_typing_slip_that_is_mended_costs_nothing(finish, recheck, mend):
    # Each row has a copy, to which a slip is sure to spread.
    campaign = mg.Campaign(np.tile(X[:200], (2, 1)), target=0.85, recheck=recheck, random_state=0)
    finish(campaign, np.tile(Y[:200], 2))
    before = campaign.result()
    # The row is meant to go from class 0 to class 1.
    rows = before.query("source == 'predicted' and label == 0").index
    row = next(row for row in rows if row + 200 in rows)
    campaign.label({row: 11})
    campaign.ask(1)
    assert (campaign.result().label == 11).sum() > 1
    if mend == "rename":
        campaign.rename({11: 1})
    else:
        campaign.label({row: 1})
    assert "asked again" not in str(campaign)
    pd.testing.assert_frame_equal(campaign.result().drop(row), before.drop(row))
