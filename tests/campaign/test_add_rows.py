import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import manifoldgraphs as mg


@pytest.mark.parametrize("graph", [None, mg.KNNAffinity(8)])
def test_added_rows_give_the_graph_and_labels_of_a_campaign_on_all_rows(digits, graph):
    X, y = digits[0][:300], digits[1]
    model, labels = mg.GraphClassifier(graph), dict(enumerate(y[:50]))
    whole = mg.Campaign(X, labels, model=model)
    campaign = mg.Campaign(X[:150], labels, model=model)
    assert campaign.add_rows(X[150:200]) == list(range(150, 200))
    campaign.add_rows(X[200:])
    assert (mg.adjacency(campaign) != mg.adjacency(whole)).nnz == 0
    pd.testing.assert_frame_equal(campaign.result(), whole.result())


@pytest.mark.parametrize("graph", [None, mg.KNNAffinity(8)])
def test_a_class_that_comes_late_is_found_and_takes_one_label(blobs, graph):
    X, y = blobs
    campaign = mg.Campaign(X, dict(enumerate(y[:12])), model=mg.GraphClassifier(graph))
    late = np.random.default_rng(0).normal(30, 0.5, (40, 5))
    new = campaign.add_rows(late[:20]) + campaign.add_rows(late[20:])
    found = [row for row in campaign.suggest(3) if row in new]
    campaign.label({found[0]: 9})
    assert campaign.to_frame()["prediction"].tolist() == [*y, *[9] * 40]


def test_added_copies_take_the_label_and_are_not_suggested(blobs):
    X, y = blobs
    campaign = mg.Campaign(X[:20], {0: "odd", 1: y[1], 2: y[2]})
    campaign.add_rows(X[[0, 5, 30, 30]])
    campaign.add_rows(X[[30]])
    assert campaign.to_frame().loc[20, "prediction"] == "odd"
    assert sorted(campaign.suggest(18)) == [*range(3, 20), 22]


def test_wide_sparse_rows_can_be_added(blobs):
    X, y = blobs
    X = sparse.hstack([sparse.csr_array(X), sparse.csr_array((120, 2000))], format="csr")
    campaign = mg.Campaign(X[:80], dict(enumerate(y[:12])))
    campaign.add_rows(X[80:100])
    campaign.add_rows(X[100:].toarray())
    assert (campaign.to_frame()["prediction"] == y).all()


def test_named_rows_need_new_names_and_a_graph_takes_none(blobs):
    frame = pd.DataFrame(blobs[0], [f"r{row}" for row in range(120)], list("abcde"))
    campaign = mg.Campaign(frame[:100], {"r0": "x", "r1": "y"})
    with pytest.raises(ValueError, match="'r99' already"):
        campaign.add_rows(frame[99:])
    with pytest.raises(ValueError, match="lacks"):
        campaign.add_rows(frame[100:].rename(columns={"a": "z"}))
    assert campaign.add_rows(frame[100:]) == frame.index[100:].tolist()
    assert campaign.to_frame().index.equals(frame.index)
    assert mg.explain(campaign, "r110").label in ("x", "y")
    with pytest.raises(ValueError, match="began with rows"):
        mg.Campaign(mg.knn_graph(frame)).add_rows(frame)
