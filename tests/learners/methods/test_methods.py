import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import manifoldgraphs as mg
from benchmarks.protocol import draw_labels, error
from manifoldgraphs._learners import linear

METHODS = ["auto", "lgc", "lnp", "gfhf", "poisson"]
each_method = pytest.mark.parametrize("method", METHODS)


@pytest.fixture(params=["factorized", "iterated"])
def both_solvers(request, monkeypatch):
    monkeypatch.setattr(linear, "_FACTOR_WORK", np.inf if request.param == "factorized" else 0)


def dense_scores(W, given, method, alpha=0.99):
    n, d, known = len(W), W.sum(axis=1), given >= 0
    Y, L = (given[:, None] == np.arange(given.max() + 1)).astype(float), np.diag(d) - W
    if method == "lgc":
        return (1 - alpha) * np.linalg.solve(np.eye(n) - alpha * W / np.sqrt(np.outer(d, d)), Y)
    if method == "lnp":
        return (1 - alpha) * np.linalg.solve(np.eye(n) - alpha * W / d[:, None], Y)
    if method == "gfhf":
        return np.linalg.solve(np.where(known[:, None], np.eye(n), L), Y)
    u = np.linalg.pinv(L) @ ((Y - Y[known].mean(axis=0)) * known[:, None])
    return u - d @ u / d.sum()


@pytest.fixture(scope="module")
def problem(digits):
    X, y = digits[0][:400], digits[1][:400]
    return mg.KNNAffinity(15).fit(X).adjacency_, draw_labels(y, 3, 0)


@pytest.mark.parametrize("method", METHODS[1:])
def test_equals_a_dense_solve(problem, method, both_solvers):
    W, given = problem
    expected = dense_scores(W.toarray(), given, method)
    result = mg.propagate(W, given, method)
    np.testing.assert_allclose(result.scores, expected, atol=1e-8)
    np.testing.assert_array_equal(
        result.labels, np.where(given < 0, expected.argmax(axis=1), given)
    )


@pytest.mark.parametrize("prior", ["uniform", "labels", dict(enumerate(range(1, 11)))])
def test_class_mass_normalization(problem, prior):
    W, given = problem
    shares = {"uniform": np.ones(10), "labels": np.bincount(given[given >= 0])}.get(
        str(prior), np.arange(1, 11)
    )
    F = dense_scores(W.toarray(), given, "gfhf")[given < 0]
    F *= shares / F.sum(axis=0)
    found = mg.propagate(W, given, "gfhf", class_prior=prior).probabilities[given < 0]
    np.testing.assert_allclose(found, F / F.sum(axis=1, keepdims=True), atol=1e-8)


@each_method
def test_a_path_splits_in_the_middle(method, both_solvers):
    labels = mg.propagate(nx.path_graph(200), {0: "a", 199: "b"}, method).labels
    assert labels.tolist() == ["a"] * 100 + ["b"] * 100


def test_scores_that_underflow_still_decide(both_solvers):
    labels = mg.propagate(nx.path_graph(600), {0: "a", 599: "b"}, "lgc", alpha=0.1).labels
    assert labels.tolist() == ["a"] * 300 + ["b"] * 300


@pytest.mark.parametrize("method", ["auto", "gfhf", "lgc"])
@pytest.mark.parametrize("weight", [1e-8, 1e-30])
def test_a_cluster_on_a_faint_edge_takes_that_edges_class(method, weight, both_solvers):
    G = nx.disjoint_union(nx.path_graph(10), nx.complete_graph(5))
    G.add_edge(8, 10, weight=weight)
    result = mg.propagate(G, {0: "a", 1: "a", 7: "b", 9: "b"}, method)
    assert result.labels[10:].tolist() == ["b"] * 5


@each_method
@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_the_scale_of_weights_does_not_matter(problem, method, scale, both_solvers):
    W, given = problem
    plain, scaled = (mg.propagate(M, given, method).probabilities for M in (W, W * scale))
    np.testing.assert_allclose(scaled, plain, atol=5e-3 if method == "auto" else 1e-6)


@each_method
def test_unreached_nodes_are_flagged(method):
    G = mg.knn_graph([[0], [1], [10], [11], [90], [91]], 1)
    with pytest.warns(UserWarning, match="2 of 6 nodes are unreached") as caught:
        result = mg.propagate(G, [0, -1, 1, -1, -1, -1], method)
    assert len(caught) == 1
    assert result.labels.tolist() == [0, 0, 1, 1, None, None]
    assert result.reached.tolist() == [True] * 4 + [False] * 2


@each_method
def test_components_are_solved_apart(method, both_solvers):
    G = nx.disjoint_union_all([nx.path_graph(4), nx.path_graph(30), nx.empty_graph(1)])
    result = mg.propagate(G, {0: "b", 3: "c", 4: "c", 34: "a"}, method)
    assert "".join(result.labels) == "bbcc" + "c" * 30 + "a"
    assert abs(result.scores).max() < 2


def test_poisson_is_damped_where_a_faint_edge_would_swamp_it(both_solvers):
    G = nx.disjoint_union(nx.path_graph(20), nx.path_graph(20))
    G.add_edge(19, 20, weight=1e-9)
    labels = {0: "a", 1: "a", 18: "b", 21: "c", 22: "c", 39: "d"}
    result = mg.propagate(G, labels, "poisson")
    assert result.choices["damped"]
    assert "".join(result.labels[[3, 17, 19, 24, 38]]) == "abbcd"

    W = nx.to_numpy_array(G)
    effects = np.linalg.inv(np.diag(W.sum(axis=1)) - 0.99 * W)[:, list(labels)]
    Y = np.eye(4)[[0, 0, 1, 2, 2, 3]]
    np.testing.assert_allclose(result.scores, effects @ (Y - Y.mean(axis=0)), atol=1e-5)
    pulls = np.maximum(effects[3] - effects[3].mean(), 0)
    sources = mg.explain(G, labels, 3, "poisson").sources
    assert sources == pytest.approx({0: pulls[0] / pulls.sum(), 1: pulls[1] / pulls.sum()})


@pytest.mark.slow
def test_poisson_labels_the_nearly_separate_curves_of_coil20(load_set):
    X, y = load_set("coil20")
    given = draw_labels(y, 2, 0)
    assert error(mg.propagate(mg.AdaptiveAffinity().fit(X), given, "poisson").labels, y, given) < 10


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*unreached")
@given(st.sampled_from(METHODS), st.integers(0, 999), st.integers(3, 40))
def test_the_order_of_nodes_does_not_matter(method, seed, n):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.random((n, n)) * (rng.random((n, n)) < 0.15), 1)
    W, order = upper + upper.T, rng.permutation(n)
    given = np.concatenate([[0, 1, 2], rng.choice([-1, -1, -1, -1, 0, 2], n - 3)])
    first = mg.propagate(sparse.csr_array(W), given, method)
    second = mg.propagate(sparse.coo_matrix(W[order][:, order]), given[order], method)
    np.testing.assert_allclose(second.probabilities, first.probabilities[order], atol=1e-5)
    np.testing.assert_allclose(first.probabilities.sum(axis=1), 1)
    assert first.probabilities.min() >= 0
    assert (first.labels[given >= 0] == given[given >= 0]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "method must be one of"),
        ({"method": "lgc", "alpha": 1}, "alpha"),
        ({"class_prior": "equal"}, "class_prior"),
        ({"class_prior": {"a": 1}}, "no share for the class 'b'"),
        ({"class_prior": {"a": 1, "b": 1, "z": 1}}, "'z'"),
        ({"class_prior": {"a": 1, "b": -1}}, "above 0"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        mg.propagate(nx.path_graph(3), {0: "a", 2: "b"}, **options)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*unreached")
@pytest.mark.parametrize(
    ("name", "per_class", "paper"),
    [("usps_test", 2, 38.05), ("mfeat", 2, 26.97), ("car", 20, 28.12), ("wave", 2, 63.17)],
)
def test_gfhf_on_knn_is_near_the_paper(load_set, name, per_class, paper):
    X, y = load_set(name)
    W = mg.KNNAffinity().fit(X).adjacency_
    draws = [draw_labels(y.astype(int), per_class, seed) for seed in range(12)]
    errors = [error(mg.propagate(W, given, "gfhf").labels, y, given) for given in draws]
    assert np.mean(errors) == pytest.approx(paper, abs=4)
