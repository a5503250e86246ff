import networkx as nx
import numpy as np
import pytest

import manifoldgraphs as mg
from manifoldgraphs._inputs.labels import encode_labels
from manifoldgraphs._inspection.suspect import held_out_votes


def dense_votes(W, y):
    labeled, degrees = np.flatnonzero(y >= 0), W.sum(axis=1)
    inverse = np.linalg.inv(np.diag(degrees * (1 + 0.3 * (y >= 0))) - 0.99 * W) * degrees.mean()
    np.fill_diagonal(inverse, 0)
    return inverse[np.ix_(labeled, labeled)] @ np.eye(y.max() + 1)[y[labeled]]


@pytest.mark.parametrize(("n_labels", "tolerance"), [(40, 1e-8), (400, 0.03)])
def test_votes_equal_a_dense_inverse_exactly_with_few_labels_and_nearly_with_many(
    n_labels, tolerance
):
    rng = np.random.default_rng(0)
    W = mg.KNNAffinity().fit(rng.random((400, 3))).adjacency_
    y = np.where(np.arange(400) < n_labels, rng.integers(0, 3, 400), -1)
    expected = dense_votes(W.toarray(), y)
    found = held_out_votes(W, encode_labels(y, range(400)), np.ones(n_labels))
    assert np.abs(found - expected).mean() < tolerance * expected.mean()


@pytest.mark.parametrize("per_class", [20, 170])
def test_most_flipped_labels_are_the_top_suspects(digits, per_class):
    X, y = digits
    rng = np.random.default_rng(0)
    rows = np.concatenate([rng.permutation(np.flatnonzero(y == c))[:per_class] for c in range(10)])
    labels = dict(zip(rows.tolist(), y[rows], strict=True))
    flipped = rng.choice(rows, per_class, replace=False)
    labels |= {row: (y[row] + rng.integers(1, 10)) % 10 for row in flipped}
    suspects = mg.suspect_labels(mg.AdaptiveAffinity().fit(X).adjacency_, labels)
    assert np.isin(flipped, suspects[:per_class]).mean() >= 0.8


def test_sound_labels_raise_no_suspicion():
    G = nx.ring_of_cliques(3, 10)
    assert mg.suspect_labels(G, [node // 10 for node in G]) == []
    assert mg.suspect_labels(G, {3: "a", 13: "b", 23: "c"}) == []
    assert mg.suspect_labels(G, {3: "a", 4: "a", 13: "a"}) == []


def test_a_lone_class_is_suspect_inside_another_but_not_on_its_own():
    G = nx.disjoint_union(nx.ring_of_cliques(2, 10), nx.path_graph(3))
    labels = {2: "cat", 3: "cat", 4: "cat", 5: "Cat", 12: "dog", 13: "dog", 14: "dog", 21: "owl"}
    assert mg.suspect_labels(G, labels) == [5]


def test_votes_cross_long_gaps_between_few_labels():
    labels = dict(zip(range(0, 300, 40), "aabaaaaa", strict=True))
    assert mg.suspect_labels(nx.path_graph(300), labels) == [80]
