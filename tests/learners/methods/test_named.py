"""WNLL, Poisson MBO and p-Laplace learning, against their papers' formulas on dense arrays."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs
from sklearn.exceptions import ConvergenceWarning

import manifoldgraphs as mg
from manifoldgraphs._learners.methods import p_laplace

named = pytest.mark.parametrize("method", ["wnll", "mbo", "p_laplace"])

X, TRUTH = (part[:400] for part in load_digits(return_X_y=True))
W = mg.KNNAffinity(10, weights="self_tuning").fit(X).adjacency_
Y = np.where(np.arange(400) < 20, TRUTH, -1)


def random_graph(seed):
    """A connected graph with uneven degrees and weights, and up to 11 classes."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(14, 60))
    G = nx.barabasi_albert_graph(n, int(rng.integers(1, 4)), seed=seed)
    weights = np.triu(nx.to_numpy_array(G) * rng.lognormal(size=(n, n)))
    labels = np.full(n, -1)
    labels[rng.choice(n, 12, replace=False)] = np.arange(12) % rng.integers(2, 12)
    return weights + weights.T, labels


def one_hot(labels):
    return (labels[:, None] == np.arange(labels.max() + 1)) * 1.0


def wnll_terms(weights, labels):
    """What each label adds at each unlabelled node, by the paper's linear system."""
    known = labels >= 0
    free, ratio = ~known, len(labels) / known.sum()
    pull = (1 + ratio) * weights[free][:, known]
    inner = 2 * weights[free][:, free]
    return np.linalg.solve(np.diag(inner.sum(axis=1) + pull.sum(axis=1)) - inner, pull)


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_wnll_solves_its_system(seed):
    weights, labels = random_graph(seed)
    scores = mg.propagate(sparse.csr_array(weights), labels, "wnll").scores
    expected = wnll_terms(weights, labels) @ one_hot(labels)[labels >= 0]
    assert_allclose(scores[labels < 0], expected, atol=1e-4)


def test_wnll_is_explained_by_its_own_terms():
    why, terms = mg.explain(W, Y, 99, method="wnll"), wnll_terms(W.toarray(), Y)[99 - 20]
    assert_allclose(list(why.sources.values()), terms[list(why.sources)], atol=1e-4)


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_p_laplace_is_the_limit_of_the_plain_iteration(seed):
    weights, labels = random_graph(seed)
    edges, walk = weights[:, :, None] > 0, weights / weights.sum(axis=1, keepdims=True)
    u, previous = one_hot(labels), np.inf
    while abs(u - previous).max() > 1e-8:
        extremes = np.where(edges, u, 0).max(axis=1) + np.where(edges, u, 1).min(axis=1)
        u, previous = np.where(labels[:, None] < 0, walk @ u / 9 + extremes * 4 / 9, u), u
    scores = mg.propagate(sparse.csr_array(weights), labels, "p_laplace").scores
    assert_allclose(scores, u, atol=2e-4)


def test_p_laplace_crosses_a_long_graph():
    scores = mg.propagate(nx.path_graph(2000), {0: 0, 1999: 1}, "p_laplace").scores
    assert_allclose(scores[:, 1], np.linspace(0, 1, 2000), atol=1e-4)


def test_p_laplace_says_when_it_has_not_converged(monkeypatch):
    monkeypatch.setattr(p_laplace, "_MAX_STEPS", 1)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        mg.propagate(nx.path_graph(500), {0: 0, 499: 1}, "p_laplace")


def test_mbo_follows_the_papers_algorithm():
    weights, prior = W.toarray() / W.max(), np.bincount(TRUTH) / 400
    laplacian = np.diag(weights.sum(axis=1)) - weights
    sources = (one_hot(Y) - one_hot(Y)[:20].mean(axis=0)) * (Y >= 0)[:, None]
    u = np.linalg.pinv(laplacian) @ sources
    codes = start = (u - np.average(u, axis=0, weights=laplacian.diagonal())).argmax(axis=1)
    factors = np.ones(10)
    for _ in range(20):
        u = np.eye(10)[codes]
        for _ in range(40):
            u -= (laplacian @ u - sources) / laplacian.max()
        for step in np.geomspace(5, 0.05, 300):
            codes = ((u - u.min()) * factors).argmax(axis=1)
            factors *= np.exp(step * (prior - np.bincount(codes, minlength=10) / 400))
    found = mg.propagate(W, Y, "mbo", class_prior=dict(enumerate(prior))).labels
    assert np.mean(found == codes) > 0.98
    assert np.mean(start == codes) < 0.96


@pytest.mark.parametrize("share", [0.03, 0.3, 0.5, 0.9])
def test_mbo_gives_each_class_its_share(share):
    rows = np.random.default_rng(0).random((600, 5))
    labels = {int(rows[:, 0].argmin()): "a", int(rows[:, 0].argmax()): "b"}
    prior = {"a": share, "b": 1 - share}
    found = mg.propagate(mg.KNNAffinity(10).fit(rows), labels, "mbo", class_prior=prior).labels
    assert np.mean(found == "a") == pytest.approx(share, abs=0.005)


def test_mbo_moves_a_boundary_in_one_piece():
    found = mg.propagate(nx.path_graph(800), {0: 0, 799: 1}, "mbo", class_prior={0: 1, 1: 3}).labels
    assert_array_equal(found, np.arange(800) >= 200)


@named
def test_a_prior_moves_the_answer(method):
    def share(weight):
        prior = dict.fromkeys(range(10), 1) | {3: weight}
        return np.mean(mg.propagate(W, Y, method, class_prior=prior).labels == 3)

    assert share(0.3) < share(1) < share(3)


@named
@pytest.mark.parametrize("factor", [1e-100, 0.3, 1e100])
def test_a_common_factor_on_the_weights_changes_nothing(method, factor):
    plain, scaled = mg.propagate(W, Y, method), mg.propagate(W * factor, Y, method, n_jobs=2)
    assert_array_equal(scaled.labels, plain.labels)
    assert_allclose(scaled.probabilities, plain.probabilities, atol=1e-4)


@named
def test_a_class_stays_in_the_components_that_have_its_labels(method):
    rows, blob = make_blobs([90, 20, 10], centers=[[0, 0], [50, 0], [0, 50]], random_state=0)
    labels = {int(np.argmax(blob == c)): c for c in range(3)}
    result = mg.propagate(mg.KNNAffinity().fit(rows), labels, method)
    assert_allclose(result.probabilities, one_hot(blob), atol=1e-12)


@named
@pytest.mark.parametrize("G", [nx.path_graph(3), nx.empty_graph(3), nx.star_graph(2)], ids=str)
@pytest.mark.parametrize("labels", ["aab", "aaa"])
def test_all_nodes_may_have_labels(method, G, labels):
    assert mg.propagate(G, list(labels), method).labels.tolist() == list(labels)
