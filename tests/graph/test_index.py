import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import KNeighborsTransformer, NearestNeighbors, kneighbors_graph
from sklearn.preprocessing import StandardScaler

import manifoldgraphs as mg
from manifoldgraphs._graph.index import Index
from manifoldgraphs._graph.inverted_file import GOAL_RECALL, reverse_count, search_both_ways
from manifoldgraphs._graph.space import SAMPLE_ROWS, Space, sample_rows


def slow_neighbors(X, k):
    distances = cdist(X, X)
    np.fill_diagonal(distances, np.inf)
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return order, np.take_along_axis(distances, order, axis=1)


def true_neighbors(X, k):
    """The neighbours of rows that are too many for `slow_neighbors`, by scikit-learn."""
    return NearestNeighbors(n_neighbors=k, algorithm="brute").fit(X).kneighbors()[1]


def curved(n_rows, seed=0, n_columns=90):
    mixing = np.random.default_rng(9).normal(size=(6, n_columns)) / 4
    return np.tanh(np.random.default_rng(seed).normal(size=(n_rows, 6)) @ mixing)


@given(st.integers(0, 999), st.sampled_from([1, 3, 12, 40]), st.integers(1, 9), st.booleans())
def test_exact_search_equals_a_sort_of_all_distances(seed, dimension, k, ties):
    rng = np.random.default_rng(seed)
    X = rng.integers(3, size=(400, dimension)) if ties else rng.normal(size=(400, dimension))
    index = Index(X)
    assert sorted(np.unique(X, axis=0, return_index=True)[1]) == index.first.tolist()
    np.testing.assert_array_equal(X[index.first[index.inverse]], X)
    k = min(k, len(index) - 1)
    found, (indices, distances) = index.neighbors(k), slow_neighbors(X[index.first], k)
    np.testing.assert_array_equal(found.indices, indices)
    np.testing.assert_array_equal(index.neighbors(k, rough=True).indices, indices)
    np.testing.assert_allclose(index.space.to_metric(found.distances), distances, rtol=1e-9)


@pytest.mark.parametrize("far", [slice(1), slice(300)])
def test_far_rows_do_not_blur_near_ones(far):
    X = np.random.default_rng(0).normal(size=(700, 12))
    X[far] += 1e9
    near = slice(1, None)  # A lone far row is equally far from all.
    found = Index(X).neighbors(5).indices
    np.testing.assert_array_equal(found[near], slow_neighbors(X, 5)[0][near])


@pytest.mark.slow
@pytest.mark.parametrize("n_columns", [90, 300])
def test_approximate_search_reports_its_recall_and_serves_new_rows(n_columns):
    X, new = curved(5000, 0, n_columns), curved(300, 1, n_columns)
    index = Index(X, neighbors="approximate")
    (found, distances), truth = index.neighbors(10), true_neighbors(X, 10)
    measured = np.linalg.norm(X[found] - X[:, None], axis=2)
    np.testing.assert_allclose(index.space.to_metric(distances), measured, rtol=1e-3)
    assert (np.diff(distances) >= 0).all()
    assert (np.diff(np.sort(found)) > 0).all()
    recall = (found[:, :, None] == truth[:, None, :]).any(axis=1).mean()
    assert GOAL_RECALL <= index.report["recall"] < 1
    assert index.report == {"method": "approximate", "recall": pytest.approx(recall, abs=0.02)}
    nearest = index.query(index.transform(new), 1).indices[:, 0]
    assert np.mean(nearest == pairwise_distances_argmin(new, X)) > 0.95
    own = index.transform(X[:50])
    assert index.equal_points(own, index.query(own, 1)).tolist() == list(range(50))


@pytest.mark.slow
@pytest.mark.parametrize("n_columns", [90, 300])
def test_the_true_recall_averages_over_95_percent(n_columns):
    # The listings are chosen on a sample, so a single seed can fall just short.
    X = curved(5000, 0, n_columns)
    truth = true_neighbors(X, 10)
    searches = (Index(X, neighbors="approximate", seed=seed).neighbors(10) for seed in range(5))
    recalls = [(found[:, :, None] == truth[:, None, :]).any(axis=1).mean() for found, _ in searches]
    assert 0.95 < np.mean(recalls) < 1


@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 12), st.booleans())
def test_a_cell_offers_each_guest_its_nearest_own_points(seed, n_own, k, twins):
    rng = np.random.default_rng(seed)
    members = rng.normal(size=(40, 5))
    if twins:  # Too close for float32.
        members[20:] = members[:20] + 1e-6 * rng.normal(size=(20, 5))
    own = np.sort(rng.choice(40, n_own, replace=False))
    check_offers(members, own, k)


def test_a_large_cell_makes_its_offers_block_by_block():
    check_offers(np.random.default_rng(0).normal(size=(2500, 5)), np.arange(0, 2500, 2), 10)


def check_offers(members, own, k):
    found, candidates = search_both_ways(members, own, k)
    squares = cdist(members, members, "sqeuclidean")
    np.testing.assert_array_equal(found.indices, np.argsort(squares[own])[:, :k])
    assert sorted([*candidates.guests, *own]) == list(range(len(members)))
    assert np.isin(candidates.indices, own).all()
    best = np.sort(squares[np.ix_(candidates.guests, own)])[:, : reverse_count(k)]
    np.testing.assert_allclose(candidates.squares, best, rtol=1e-3)
    np.testing.assert_allclose(
        squares[candidates.guests[:, None], candidates.indices], best, rtol=1e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize("n_columns", [9, 300])
def test_approximate_search_fills_cells_that_are_too_small(n_columns):
    # The cells are made for a search of one neighbour, and then asked for far more.
    X = curved(500, 0, n_columns)
    index = Index(X, neighbors="approximate")
    index.neighbors(1)
    found = index.query(index.transform(X[:50]), 490).indices
    assert (np.diff(np.sort(found), axis=1) > 0).all()
    found = index.neighbors(490).indices
    assert (np.diff(np.sort(found), axis=1) > 0).all()


def test_poor_recall_warns():
    noise = np.random.default_rng(0).normal(size=(6000, 200))
    with pytest.warns(UserWarning, match="neighbors='exact'"):
        fitted = mg.KNNAffinity(neighbors="approximate").fit(noise)
    assert fitted.search_["recall"] < 0.8


@pytest.mark.slow
@pytest.mark.parametrize("affinity", [mg.ManifoldFittedAffinity, mg.AdaptiveAffinity])
@pytest.mark.parametrize("neighbors", ["exact", "approximate"])
def test_n_jobs_changes_nothing(affinity, neighbors):
    X = curved(2500, n_columns=300)
    one, many = (affinity(neighbors=neighbors, n_jobs=n).fit(X).adjacency_ for n in (1, 3))
    assert (one != many).nnz == 0


@pytest.mark.parametrize("copies", [0, 12])
@pytest.mark.parametrize("kind", ["transformer", "graph", "graph with diagonal"])
def test_supplied_neighbours_give_the_exact_graph(kind, copies):
    X = curved(200)
    X = np.vstack([X, np.repeat(X[:1], copies, axis=0)])
    neighbors = KNeighborsTransformer(n_neighbors=2)
    if kind != "transformer":
        neighbors = kneighbors_graph(X, 8, mode="distance", include_self=kind != "graph")
    exact, supplied = mg.KNNAffinity().fit(X), mg.KNNAffinity(neighbors=neighbors).fit(X)
    assert abs(exact.adjacency_ - supplied.adjacency_).max() < 1e-9
    assert abs(exact.extend(curved(9, 1)) - supplied.extend(curved(9, 1))).max() < 1e-9
    assert supplied.search_ == {"method": "supplied", "recall": 1.0}


def test_a_supplied_graph_decides_the_edges():
    X = curved(100)
    graph = kneighbors_graph(X, 4, mode="distance", metric="chebyshev")
    with pytest.warns(UserWarning, match="using 4"):
        weights = mg.KNNAffinity(neighbors=graph).fit(X).adjacency_
    np.testing.assert_array_equal(weights.toarray() > 0, (graph + graph.T).toarray() > 0)
    with pytest.warns(UserWarning, match="mode='distance'"):
        mg.KNNAffinity(neighbors=kneighbors_graph(X, 30)).fit(X)
    with pytest.raises(ValueError, match="99 rows"):
        mg.KNNAffinity(neighbors=graph).fit(X[1:])


def test_a_euclidean_transformer_searches_the_rescaled_rows():
    X, new = (curved(300, seed, 12) * np.logspace(0, 4, 12) for seed in (0, 1))
    own, supplied = (
        mg.AdaptiveAffinity(neighbors=n).fit(X) for n in ("auto", KNeighborsTransformer())
    )
    assert own.choices_["rescaled"]
    assert abs(own.adjacency_ - supplied.adjacency_).max() < 1e-6
    assert abs(own.extend(new) - supplied.extend(new)).max() < 1e-6


def test_a_transformer_with_its_own_metric_searches_the_rows_as_given():
    X = curved(200) + 1
    weights = mg.KNNAffinity(5, neighbors=KNeighborsTransformer(metric="cosine")).fit(X).adjacency_
    graph = kneighbors_graph(X, 5, metric="cosine")
    np.testing.assert_array_equal(weights.toarray() > 0, (graph + graph.T).toarray() > 0)


def test_mistaken_neighbours_are_named():
    X = curved(200)
    with pytest.warns(UserWarning, match="X's order"):
        mg.KNNAffinity(neighbors=kneighbors_graph(X[::-1], 10, mode="distance")).fit(X)
    with pytest.warns(UserWarning, match="lists 2 neighbours"):
        mg.AdaptiveAffinity(neighbors=kneighbors_graph(X, 2, mode="distance")).fit(X)
    with pytest.raises(ValueError, match="not a neighbours transformer"):
        mg.KNNAffinity(neighbors=StandardScaler()).fit(X)
    with pytest.raises(ValueError, match="graph of distances itself"):
        mg.KNNAffinity(neighbors=KNeighborsTransformer(metric="precomputed")).fit(X)


@pytest.mark.slow
@pytest.mark.parametrize("n_columns", [20, 300])
@pytest.mark.parametrize("far", [(slice(None, None, 2), 1e4), (0, 1e22), (0, 1e100)])
def test_far_rows_cost_the_approximate_search_no_recall(far, n_columns):
    X = curved(4000, 0, n_columns)
    X[far[0]] += far[1]
    assert mg.KNNAffinity(neighbors="approximate").fit(X).search_["recall"] > 0.94


@pytest.mark.parametrize("neighbors", ["exact", "approximate"])
@pytest.mark.parametrize(
    "affinity", [mg.KNNAffinity, mg.AdaptiveAffinity, mg.ManifoldFittedAffinity]
)
def test_a_value_too_large_to_square_in_float32_is_measured(affinity, neighbors):
    X = curved(4500, 0, 12)
    unsampled = np.setdiff1d(np.arange(len(X)), sample_rows(len(X), SAMPLE_ROWS))[0]
    X[unsampled, 0] = -3.4e38
    fitted = affinity(neighbors=neighbors).fit(X)
    assert np.isfinite(fitted.adjacency_.data).all()
    weights = fitted.extend(np.vstack([X[1] + 0.01, X[1] * 1e30])).toarray()
    assert np.isfinite(weights).all()
    assert weights.any(axis=1).all()
    np.testing.assert_allclose(weights[:1], fitted.extend([X[1] + 0.01]).toarray())


def test_a_value_too_large_to_square_at_all_is_refused():
    X = curved(100)
    far = np.vstack([X, X[0] * [[1e200], [2e200], [3e200]]])
    with pytest.raises(ValueError, match="marks missing data"):
        mg.KNNAffinity().fit(far)
    with pytest.raises(ValueError, match="marks missing data"):
        mg.KNNAffinity().fit(X).extend(far)


def test_a_space_in_float32_refuses_a_value_too_large_to_square():
    X = curved(100).astype(np.float32)
    space = Space.fit(X, "euclidean", n_rows=10**6)
    assert space.transform(X).dtype == np.float32
    with pytest.raises(ValueError, match="marks missing data"):
        space.transform(X * 1e30)


def test_the_approximate_search_leaves_a_curve_in_one_piece():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 4000)
    X = np.column_stack([np.cos(angles), np.sin(angles)]) @ rng.normal(size=(2, 12))
    weights = mg.KNNAffinity(20, neighbors="approximate").fit(X).adjacency_
    assert connected_components(weights)[0] == 1
