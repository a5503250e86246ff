import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression

import manifoldgraphs as mg


def answer(campaign, rows, y):
    campaign.label({row: y[row] for row in rows})


def test_a_campaign_starts_from_nothing_and_labels_every_row(blobs):
    X, y = blobs
    campaign = mg.Campaign(X)
    before = campaign.to_frame()
    assert before["prediction"].isna().all() and not before["labeled"].any()
    assert campaign.history().empty and campaign.suspects().empty
    answer(campaign, campaign.suggest(1), y)
    answer(campaign, campaign.suggest(2), y)
    after = campaign.to_frame()
    assert list(after.columns) == list(before.columns)
    assert (after["prediction"] == y).all() and after["labeled"].sum() == 3


@pytest.mark.parametrize(
    "model",
    [None, mg.GraphClassifier(mg.KNNAffinity(8), method="gfhf"), mg.LaplacianRLSClassifier()],
)
def test_predictions_are_those_of_a_fresh_fit(digits, model):
    X, y = digits[0][:300], digits[1]
    campaign = mg.Campaign(X, {row: y[row] for row in range(15)}, model=model, recheck=False)
    campaign.to_frame()
    answer(campaign, range(15, 40), y)
    campaign.label({0: None})
    fresh = (model or mg.GraphClassifier()).fit(X, {row: y[row] for row in range(1, 40)}).to_frame()
    pd.testing.assert_frame_equal(campaign.to_frame()[fresh.columns], fresh, atol=1e-3)


@pytest.mark.slow
def test_every_kind_of_data_serves(blobs):
    X, y = blobs
    affinity = mg.AdaptiveAffinity().fit(X)
    first = {row: y[row] for row in range(12)}
    campaigns = [
        mg.Campaign(data, first)
        for data in (X.tolist(), sparse.csr_array(X), pd.DataFrame(X), affinity)
    ]
    G = mg.adaptive_graph(X)
    nx.set_node_attributes(G, first, "kind")
    campaigns += [
        mg.Campaign(G, "kind"),
        mg.Campaign(mg.GraphClassifier().fit(X, first)),
        mg.Campaign(affinity.adjacency_, first, model=mg.GraphClassifier("precomputed")),
        mg.Campaign(X, np.where(np.arange(120) < 12, y, -1)),
    ]
    for campaign in campaigns:
        frame = campaign.to_frame()
        assert (frame["prediction"] == y).all() and frame["labeled"].sum() == 12


def test_a_campaign_is_a_source(blobs):
    X, y = blobs
    campaign = mg.Campaign(X)
    assert mg.summary(campaign).n_nodes == 120
    answer(campaign, range(12), y)
    assert mg.explain(campaign, 50).label == y[50]
    assert (mg.propagate(campaign).labels == y).all()
    assert mg.suggest_labels(campaign, 4) == campaign.suggest(4)
    pyplot.close(mg.draw(campaign).figure)


@pytest.mark.slow
@settings(max_examples=8)
@given(st.integers(0, 1000), st.booleans())
def test_no_row_is_suggested_twice_nor_its_copy(seed, as_graph):
    X, y = make_blobs(40, random_state=seed)
    X, y = np.tile(X, (3, 1)), np.tile(y, 3)
    campaign = mg.Campaign(mg.adaptive_graph(X) if as_graph else X, {0: y[0]}, random_state=seed)
    seen = {0} | {row % 40 for row in campaign.audit(5)}
    for _ in range(3):
        batch = campaign.suggest(8)
        assert len({row % 40 for row in batch} - seen) == 8
        seen |= {row % 40 for row in batch}
        answer(campaign, batch[:5], y)
        campaign.skip(batch[5:])
    with pytest.warns(UserWarning, match=f"only {40 - len(seen)} "):
        assert len(campaign.suggest(30)) == 40 - len(seen)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda c: c.label({5: "a", 999: "b"}), ValueError, "999 is not a row"),
        (lambda c: c.label({5: "a", "6": "b"}), ValueError, "'6' is not a row"),
        (lambda c: c.label({5: "a", 6: 0.5}), ValueError, "continuous"),
        (lambda c: c.label({5: "a", 6: ["a", "b"]}), ValueError, "single value"),
        (lambda c: c.label(pd.Series(["a", "b"], [5, 5])), ValueError, "5 two classes"),
        (lambda c: c.label([5, 6]), TypeError, "mapping"),
        (lambda c: c.skip([5, -1]), ValueError, "-1 is not a row"),
        (lambda c: c.skip([5, [6]]), ValueError, r"\[6\] is not a row"),
        (lambda c: c.suggest(-1), ValueError, "n must be"),
        (lambda c: c.audit(0), ValueError, "n must be"),
        (lambda c: c.accept(95), ValueError, "precision must be"),
        (lambda c: c.add_rows(np.ones((3, 2))), ValueError, "features"),
    ],
)
def test_a_refused_call_changes_nothing(blobs, call, error, message):
    campaign = mg.Campaign(blobs[0], dict(enumerate(blobs[1][:4])))
    before = pickle.dumps(campaign)
    with pytest.raises(error, match=message):
        call(campaign)
    assert pickle.dumps(campaign) == before


def test_a_model_that_cannot_serve_is_refused(blobs):
    for model in LogisticRegression(), mg.GraphRegressor(), mg.MultiManifoldClassifier():
        with pytest.raises(TypeError, match="Classifier"):
            mg.Campaign(blobs[0], model=model)


def test_a_class_that_is_nearly_a_known_one_gets_a_warning(blobs):
    campaign = mg.Campaign(blobs[0], {0: "credit card", 1: 7})
    for row, name in enumerate(["Credit card", "credit  card ", "7"], 2):
        with pytest.warns(UserWarning, match=f"new class {name!r} differs"):
            campaign.label({row: name})
    with pytest.warns(UserWarning, match="'Loan' differs from 'loan'"):
        campaign.label({8: "loan", 9: "Loan"})


def test_labels_can_be_withdrawn_and_minus_one_is_a_class(blobs):
    campaign = mg.Campaign(blobs[0])
    campaign.label({0: -1, 1: 1, 2: 3})
    campaign.skip(7)
    with pytest.warns(UserWarning, match="Blank cells withdraw the answers of 1 row: 2"):
        campaign.label({1: None, 2: np.nan, 3: np.nan})
    frame = campaign.to_frame()
    assert set(frame["prediction"]) == {-1} and frame.index[frame["skipped"]].tolist() == [7]
    campaign.label({0: None})
    assert not campaign.to_frame()["labeled"].any()
    assert campaign.history()["labels"].tolist() == [3, 1, 0]


def test_history_is_the_same_whether_or_not_each_round_was_looked_at(digits):
    X, y = digits[0][:300], digits[1]
    watched, unwatched, frames = mg.Campaign(X, recheck=False), mg.Campaign(X, recheck=False), []
    for start in 0, 5, 20:
        for campaign in watched, unwatched:
            answer(campaign, range(start, 2 * start + 5), y)
        frames.append(watched.to_frame())
    history = watched.history().drop(columns="time")
    pd.testing.assert_frame_equal(history, unwatched.history().drop(columns="time"), atol=1e-3)
    assert history["labels"].tolist() == [5, 15, 40] and history["classes"].tolist() == [5, 10, 10]
    changed = (frames[1]["prediction"] != frames[2]["prediction"]) & ~frames[2]["labeled"]
    assert history.loc[3, "changed"] == changed.sum() > 0
    ax = watched.plot()
    assert ax.lines[0].get_xdata().tolist() == [5, 15, 40]
    pyplot.close(ax.figure)


def test_a_batch_answered_row_by_row_is_one_round(blobs):
    campaign = mg.Campaign(blobs[0])
    for _ in range(2):
        for row in campaign.suggest(4):
            campaign.label({row: blobs[1][row]})
    assert campaign.history()["labels"].tolist() == [4, 8]


def test_a_pickle_carries_on_alone(blobs):
    X, y = blobs
    campaign = mg.Campaign(X[:100], dict(enumerate(y[:9])))
    campaign.add_rows(X[100:])
    answer(campaign, campaign.audit(60), y)
    copy = pickle.loads(pickle.dumps(campaign))
    assert copy.accept(0.8) == campaign.accept(0.8) and copy.suggest(3) == campaign.suggest(3)
    answer(copy, copy.suggest(3), y)
    assert copy.to_frame()["labeled"].sum() == campaign.to_frame()["labeled"].sum() + 3


def test_threads_lose_no_label(blobs):
    campaign = mg.Campaign(blobs[0])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: campaign.label({row: blobs[1][row]}), range(100)))
    assert campaign.to_frame()["labeled"].sum() == 100


def test_a_mask_names_no_rows(blobs):
    with pytest.raises(TypeError, match="no mask"):
        mg.Campaign(blobs[0]).skip(np.arange(120) > 100)


def test_a_column_may_be_named_as_a_method_is(blobs):
    assert len(mg.Campaign(pd.DataFrame(blobs[0][:, :2], columns=["fit", "extend"])).ask(3)) == 3


def test_labels_that_mean_none_are_gaps_or_get_a_warning(blobs):
    campaign = mg.Campaign(blobs[0])
    campaign.label({0: "a", 1: "nan", 2: "<NA>"})
    assert set(campaign.result()["label"]) == {"a"}
    with pytest.warns(UserWarning, match="'N/A'"):
        campaign.label({3: "N/A"})
    with pytest.warns(UserWarning, match="differs from"):
        mg.Campaign(blobs[0], {0: "card_arrival", 1: "card arrival"})


def test_the_history_of_many_single_labels_takes_one_fit(blobs):
    campaign = mg.Campaign(blobs[0])
    for row in range(30):
        campaign.label({row: blobs[1][row]})
    history = campaign.history()
    assert history["labels"].tolist() == list(range(1, 31))
    assert history["novel"].notna().tolist() == [False] * 29 + [True]


def test_no_row_is_called_predicted_before_there_is_a_prediction():
    result = mg.Campaign(np.arange(20.0)[:, None]).result()
    assert not result.pop("answers").any() and result.isna().all(axis=None)


def test_ask_waits_for_another_threads_plan_if_its_own_has_run_out():
    campaign = mg.Campaign([[0.0], [9.0]], {0: "cat", 1: "dog"})
    campaign.ask(2, by="Ann")
    campaign.label({0: "fox", 1: "dog"}, by="Ann")
    planning = campaign._engine._planning
    planning.acquire()
    threading.Timer(0.2, planning.release).start()
    assert campaign.ask(2, by="Ann")


@pytest.mark.parametrize("find, label", [("relevnat", "relevant"), ("Spam", "spam"), ("1", 1)])
def test_a_class_to_find_that_looks_mistyped_gets_a_warning(blobs, find, label, tmp_path):
    path = tmp_path / "labels.db"
    for labels in {0: label}, None:  # The second time, the file has the label.
        with pytest.warns(UserWarning, match=f"No label is {find!r}.* Did you mean {label!r}"):
            mg.Campaign(blobs[0], labels, find=find, path=path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "find, labels",
    [("relevant", ["irrelevant"]), ("type 1", ["type 2"]), (1, [0]), ("spam", ["spam", "scam"])],
)
def test_a_class_to_find_may_be_new_or_resemble_another(blobs, find, labels):
    assert not mg.Campaign(blobs[0], dict(enumerate(labels)), find=find).done
