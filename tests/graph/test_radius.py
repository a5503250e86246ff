import os
import pickle

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons
from sklearn.neighbors import KNeighborsTransformer, kneighbors_graph
from sklearn.utils.estimator_checks import check_estimator

import manifoldgraphs as mg


def uneven_rows(seed, dimension):
    """A tight clump in a loose cloud, so that some rows need a wider search than most."""
    rng = np.random.default_rng(seed)
    return 1 + rng.normal(size=(300, dimension)) * np.repeat([0.01, 1], [60, 240])[:, None]


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.integers(0, 999),
    st.sampled_from([2, 12]),
    st.sampled_from(["euclidean", "cosine"]),
    st.sampled_from([0.01, 0.05, 0.6, 1]),
    st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_it_joins_the_pairs_within_the_radius(seed, dimension, metric, share, form):
    X, new = uneven_rows(seed, dimension), uneven_rows(seed + 1, dimension)[::10]
    distances, to_new = cdist(X, X, metric), cdist(new, X, metric)
    radius = np.quantile(distances, share) * 1.0001
    fitted = mg.RadiusAffinity(radius, metric=metric).fit(form(X))
    expected = (distances <= radius) * np.exp(-2 * (distances / radius) ** 2) - np.eye(300)
    assert_allclose(fitted.adjacency_.toarray(), expected, atol=1e-5)
    expected = (to_new <= radius) * np.exp(-2 * (to_new / radius) ** 2)
    lonely = ~expected.any(axis=1)
    expected[lonely, to_new[lonely].argmin(axis=1)] = 1
    assert_allclose(fitted.extend(form(new)).toarray(), expected, atol=1e-5)


@pytest.mark.parametrize("unit", [1, 0.1, 1e-200, 1e200])
def test_rows_exactly_a_radius_apart_are_joined(unit):
    grid = nx.grid_2d_graph(9, 7)
    G = mg.radius_graph(np.array(grid) * unit, unit, weights="unit")
    assert_array_equal(nx.to_numpy_array(G), nx.to_numpy_array(grid))
    assert (G.graph["builder"], G.graph["radius"]) == ("radius_graph", unit)
    assert_allclose([distance for *_, distance in G.edges(data="distance")], unit)


@pytest.mark.parametrize("neighbors", ["exact", "approximate", "transformer", "graph"])
def test_any_search_serves(neighbors):
    X = uneven_rows(0, 8)
    supplied = {"transformer": KNeighborsTransformer(), "graph": kneighbors_graph(X, 8)}
    found = mg.RadiusAffinity(1.5, neighbors=supplied.get(neighbors, neighbors)).fit(X).adjacency_
    expected = mg.RadiusAffinity(1.5).fit(X).adjacency_
    assert abs(found - expected).sum() <= 0.01 * expected.sum()


def test_copies_are_tied_and_a_known_row_is_joined_to_itself():
    fitted = mg.RadiusAffinity(1.5).fit([[0], [0], [1], [9]])
    assert list(nx.Graph(fitted.adjacency_).edges) == [(0, 1), (0, 2)]
    assert_array_equal(fitted.extend([[1], [9]]).toarray(), [[0, 0, 1, 0], [0, 0, 0, 1]])


def test_a_row_of_zeros_has_no_cosine_neighbours():
    fitted = mg.RadiusAffinity(0.9, metric="cosine", weights="unit").fit([[0, 0], [1, 0], [1, 1]])
    assert list(nx.Graph(fitted.adjacency_).edges) == [(1, 2)]
    new = fitted.extend([[0, 0], [2, 1], [-1, 0]]).toarray()
    assert_array_equal(new, [[0, 0, 0], [0, 1, 1], [0, 0, 1]])


def test_a_classifier_learns_on_it():
    X, truth = make_moons(400, noise=0.05, random_state=0)
    model = mg.GraphClassifier(mg.RadiusAffinity(0.2)).fit(X, dict(enumerate(truth[:8])))
    assert pickle.loads(pickle.dumps(model)).score(X + 0.01, truth) > 0.99


@pytest.mark.filterwarnings("ignore:radius=")
def test_follows_scikit_learns_rules():
    results = check_estimator(mg.RadiusAffinity(), on_skip=None)
    assert {result["status"] for result in results} <= {"passed", "skipped"}


@pytest.fixture
def small_machine(monkeypatch):
    """Have the system report one megabyte of memory."""
    sizes = {"SC_PAGE_SIZE": 1024, "SC_PHYS_PAGES": 1024}
    real = os.sysconf
    monkeypatch.setattr(os, "sysconf", lambda name: sizes.get(name) or real(name))


def test_too_many_edges_are_refused_before_the_search(small_machine):
    # Three quarters of all pairs lie within half the range of each other.
    with pytest.raises(MemoryError, match=r"radius=0.5 joins about 3[67],\d\d\d,\d\d\d pairs"):
        mg.radius_graph(np.random.default_rng(0).random((10_000, 1)), 0.5)


def test_a_graph_is_refused_sooner_than_a_matrix(small_machine):
    X = np.random.default_rng(0).random((90, 1))
    assert mg.RadiusAffinity(2).fit(X).adjacency_.nnz == 90 * 89
    with pytest.raises(MemoryError, match="Lower radius"):
        mg.radius_graph(X, 2)


def test_a_radius_that_joins_nothing_warns_with_the_scale():
    with pytest.warns(UserWarning, match="joins no rows. A typical row is 5 from"):
        assert not mg.radius_graph([[0], [5], [10]], 1).edges


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radius": 0}, "radius must be a number above 0"),
        ({"radius": np.nan}, "radius must be a number above 0"),
        ({"weights": "self_tuning"}, "weights must be one of"),
        ({"weights": "unit", "bandwidth": 1}, "bandwidth needs"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        mg.RadiusAffinity(**options).fit(np.eye(3))
