import warnings

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import kneighbors_graph

import manifoldgraphs as mg

METHODS = ["auto", "balanced", "lgc", "lnp", "gfhf", "poisson", "wnll", "mbo", "p_laplace"]


def path(weights):
    return sparse.diags_array([weights, weights], offsets=[1, -1]).tocsr()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("weight", [1e-320, 1e-300, 1e300, 1e308])
def test_the_scale_of_the_weights_means_nothing(method, weight):
    found, usual = (mg.propagate(path([w] * 9), {0: 0, 9: 1}, method) for w in (weight, 1.0))
    assert found.labels.tolist() == [0] * 5 + [1] * 5
    assert_allclose(found.probabilities, usual.probabilities)
    assert np.isfinite(found.scores).all()


@pytest.mark.parametrize("method", METHODS)
def test_weights_that_underflow_give_labels(method):
    with pytest.warns(UserWarning, match="span 310 orders"):
        labels = mg.propagate(path([1, 1e-310, 1e-310, 1]), {0: "a", 4: "b"}, method).labels
    assert labels[[0, 1, 3, 4]].tolist() == list("aabb")


def test_gaussian_weights_of_too_small_a_width_still_label_digits(digits):
    X, y = digits
    W = kneighbors_graph(X, 10, mode="distance")
    W.data = np.exp(-(W.data**2))
    with pytest.warns(UserWarning, match="orders of magnitude|unreached"):
        result = mg.propagate(W.maximum(W.T), dict(enumerate(y[:50])))
    assert (result.labels == y).mean() > 0.8


@st.composite
def wild_graphs(draw):
    """Weights, and a factor that keeps them between 1e-300 and 1e300."""
    rng, n_nodes = np.random.default_rng(draw(st.integers(0, 999))), draw(st.integers(4, 40))
    low, high = sorted(draw(st.tuples(st.integers(-300, 300), st.integers(-300, 300))))
    weights = 10 ** rng.uniform(low, high, (n_nodes, n_nodes))
    weights = np.triu(weights * (rng.random(weights.shape) < 4 / n_nodes), 1)
    orders = np.clip(rng.uniform(-300 - low, 300 - high), -300, 300)
    return weights + weights.T, 10**orders


LABELS = {0: "a", 1: "b", 2: "a"}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("method", METHODS)
@given(wild_graphs())
def test_any_weights_give_probabilities_whatever_their_factor(method, case):
    weights, factor = case
    found, scaled = (mg.propagate(W, LABELS, method) for W in (weights, weights * factor))
    assert np.isfinite(found.scores).all()
    assert_allclose(found.probabilities.sum(axis=1), 1)
    assert_allclose(scaled.probabilities, found.probabilities, atol=1e-9)
    why, again = (mg.explain(W, LABELS, 3, method) for W in (weights, weights * factor))
    assert sum(why.sources.values()) == pytest.approx(int(found.reached[3]))
    assert again.sources == pytest.approx(why.sources)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
@settings(max_examples=15)
@given(wild_graphs())
def test_any_weights_can_be_inspected_whatever_their_factor(case):
    def answers(W):
        report, points = mg.summary(W, LABELS), list(mg.layout(W).values())
        clusters = mg.SizeConstrainedSpectralClustering(2, graph="precomputed").fit_predict(W)
        values = mg.GraphRegressor("precomputed").fit(W, {0: 1.0, 1: 2.0}).predict(W[:4])
        suggested, suspects = mg.suggest_labels(W, 1, LABELS), mg.suspect_labels(W, LABELS)
        figures = report.n_edges, report.cross_class_share or 0
        return np.concatenate([figures, *points, clusters, values, suggested, suspects])

    weights, factor = case
    assert_allclose(answers(weights * factor), answers(weights), atol=1e-6, equal_nan=False)


def test_distances_given_as_weights_are_noticed_and_similarities_are_not(digits):
    X, labels = digits[0][:400], dict(enumerate(digits[1][:30]))
    distances, near = pairwise_distances(X), kneighbors_graph(X, 15, mode="distance")
    for weights in distances, distances**2:
        with pytest.warns(UserWarning, match="look like distances"):
            mg.propagate(weights, labels, "gfhf")
    near.data = 1 / near.data
    with warnings.catch_warnings(action="error"):
        for weights in np.exp(-distances / 20), X @ X.T, near + near.T, mg.adaptive_graph(X):
            mg.propagate(weights, labels, "gfhf")
        mg.propagate(nx.les_miserables_graph(), {"Valjean": 0, "Marius": 1}, "gfhf")


@pytest.mark.parametrize("name", ["distance", "length", "Weight"])
def test_edges_without_a_weight_are_noticed(name):
    G = nx.path_graph(4)
    nx.set_edge_attributes(G, 2.5, name)
    with pytest.warns(UserWarning, match=f"'{name}' but no 'weight'"):
        mg.propagate(G, {0: "a", 3: "b"})


def test_a_view_whose_weights_differ_each_way_is_refused():
    D = nx.DiGraph([(0, 1, {"weight": 1}), (1, 0, {"weight": 5})])
    with pytest.raises(ValueError, match="weigh differently each way"):
        mg.adjacency(D.to_undirected(as_view=True))
