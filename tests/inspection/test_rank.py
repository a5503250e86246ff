import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons
from sklearn.metrics import average_precision_score

import manifoldgraphs as mg
from manifoldgraphs._learners.methods import ranking

X, y = make_moons(300, noise=0.15, random_state=0)


def reference(W, positives, negatives, points=None):
    W = np.sqrt(W.toarray())
    degrees = W.sum(axis=1)

    def score(rows):
        sources = np.isin(np.arange(len(W)), rows) / len(rows)
        walk = np.linalg.solve(np.diag(degrees) - 0.99 * W, sources)
        if points is None:
            return walk
        squares = cdist(points, points[rows], "sqeuclidean")
        own = smooth = np.log(squares.mean(axis=1) + np.sort(squares.min(axis=1))[len(rows) + 9])
        for _ in range(10):
            smooth = 0.8 * W @ smooth / degrees + 0.2 * own
        return walk / np.exp(smooth)

    scores = score(positives)
    scores = scores**2 / (scores + score(negatives)) if negatives else scores
    kept = np.setdiff1d(np.arange(len(W)), positives + negatives)
    return dict(zip(kept, scores[kept] / scores[kept].max(), strict=True))


@pytest.mark.parametrize("negatives", [[], [7, 200]])
@pytest.mark.parametrize("rows", [False, True])
def test_matches_the_dense_formula(rows, negatives):
    affinity = mg.KNNAffinity(10).fit(X)
    found = mg.rank(affinity if rows else affinity.adjacency_, [1, 2, 3], negatives)
    expected = reference(affinity.adjacency_, [1, 2, 3], negatives, X if rows else None)
    assert found == pytest.approx(expected, rel=1e-6)
    assert list(found.values()) == sorted(found.values(), reverse=True)


def test_order_is_pagerank_over_degree():
    G = nx.les_miserables_graph()
    nx.set_edge_attributes(G, 1, "weight")
    peer = nx.pagerank(G, 0.99, {"Myriel": 1}, max_iter=5000, tol=1e-13)
    found = mg.rank(G, "Myriel")
    ratios = [found[node] * G.degree[node] / peer[node] for node in found]
    assert np.ptp(ratios) < 1e-6 * ratios[0]


def test_every_source_gives_one_ranking(digits):
    frame = pd.DataFrame(digits[0][:300]).rename(index="r{}".format)
    model = mg.GraphClassifier(method="gfhf").fit(frame, {"r0": "a", "r1": "b"})
    expected = mg.rank(model, ["r3", "r13"])
    for source in model.affinity_, model.to_graph():
        assert mg.rank(source, ["r3", "r13"]) == pytest.approx(expected)
    mask = pd.Series(frame.index.isin(["r3", "r13"]), frame.index)
    for positives in mask[::-1], mask.to_numpy(), mask.astype(int), {"r3", "r13"}, ("r13", "r3"):
        assert mg.rank(model, positives) == expected


def test_sparse_and_dask_rows():
    import dask.array as da

    expected = mg.rank(mg.KNNAffinity(10).fit(X), [1, 2])
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((300, 2000))])
    for rows in wide, da.from_array(X, chunks=100):
        assert mg.rank(mg.KNNAffinity(10).fit(rows), [1, 2]) == pytest.approx(expected)


def test_rows_order_what_no_walk_reaches():
    affinity = mg.KNNAffinity(1).fit([[0], [1], [30], [31], [10], [11]])
    assert list(mg.rank(affinity, 0)) == [1, 4, 5, 2, 3]
    assert mg.rank(affinity.adjacency_, 0) == {1: 1, 2: 0, 3: 0, 4: 0, 5: 0}
    assert mg.rank(nx.empty_graph(2), 0) == {1: 0}
    assert mg.rank(nx.path_graph(2), [0, 1]) == {}


def test_a_long_path_stays_in_order_and_a_tuple_can_be_a_node():
    assert list(mg.rank(nx.path_graph(2000), 0)) == list(range(1, 2000))
    assert list(mg.rank(nx.grid_2d_graph(1, 3), (0, 2))) == [(0, 1), (0, 0)]


def test_a_region_keeps_the_top_of_the_ranking(monkeypatch, digits):
    affinity, positives = mg.AdaptiveAffinity().fit(digits[0]), [3, 13, 23]
    whole = mg.rank(affinity, positives, [5])
    monkeypatch.setattr(ranking, "REGION", 600)
    local = mg.rank(affinity, positives, [5])
    assert local.keys() == whole.keys() and list(local) != list(whole)
    assert len(set(list(local)[:150]) & set(list(whole)[:150])) > 135


@given(st.lists(st.integers(0, 3), min_size=3, max_size=12), st.booleans())
def test_copies_and_tiny_sets_get_finite_scores(values, negative):
    with pytest.warns(UserWarning, match="n_neighbors"):
        affinity = mg.KNNAffinity(5).fit(np.array(values)[:, None])
    found = mg.rank(affinity, 0, [1] * negative)
    assert sorted(found) == list(range(1 + negative, len(values)))
    assert max(found.values()) == 1 and min(found.values()) >= 0


@pytest.mark.parametrize(
    ("positives", "negatives", "message"),
    [
        ([], None, "positives is empty"),
        ([9], None, "9 is not a node"),
        ([0, 1], [1], "both the positives and the negatives"),
        ([True, False], None, "mask of 2 values for 4 nodes"),
        ({0: 1, 1: 0}, None, "must be nodes"),
        (np.zeros((1, 2)), None, "must be nodes"),
    ],
)
def test_bad_examples(positives, negatives, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mg.rank(nx.path_graph(4), positives, negatives)


@pytest.mark.slow
def test_beats_the_centroid_on_text(load_set):
    rows, classes = load_set("text/banking77")
    rows, rng, found = rows.astype(np.float32), np.random.default_rng(5), []
    affinity = mg.AdaptiveAffinity().fit(rows)
    for name in range(0, 77, 5):
        positives = rng.choice(np.flatnonzero(classes == name), 3, replace=False)
        ranked = mg.rank(affinity, positives)
        order, centroid = list(ranked), rows @ rows[positives].mean(axis=0)
        both = list(ranked.values()), centroid[order]
        found.append([average_precision_score(classes[order] == name, s) for s in both])
    ours, theirs = np.mean(found, axis=0)
    assert ours > max(0.78, theirs + 0.03)
