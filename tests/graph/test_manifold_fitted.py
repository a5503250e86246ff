import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist, pdist, squareform

import manifoldgraphs as mg
from manifoldgraphs._graph.exact import ROUGH
from manifoldgraphs._graph.manifold_fitted import DISTANCE_ERROR, CandidateDirections


def algorithm_1(U, s):
    """The paper's listing, line by line: c, its cost, and the iterations."""

    def g(S):
        c = np.zeros(U.shape[1])
        c[S] = np.linalg.solve(U[:, S].T @ U[:, S], np.ones(len(S)))
        return c / c.sum()

    S = list(range(s))
    c = g(S)
    for t in range(1, 1000):
        r = -U @ c
        b = np.abs(U.T @ r)
        b[S] = -1
        S = list(np.argsort(-np.abs(g([*S, b.argmax()])))[:s])
        new = g(S)
        before, after = r @ r, np.sum((U @ new) ** 2)
        if after > before:
            return c, before, t
        if before - after <= 1e-6:
            return new, after, t
        c = new
    raise AssertionError("Algorithm 1 did not stop")


def literal_graph(X, m, s):
    distances = squareform(pdist(X))
    W, costs, iterations = np.zeros(distances.shape), [], []
    for i, x in enumerate(X):
        near = np.argsort(distances[i], kind="stable")[1 : m + 1]
        c, cost, t = algorithm_1(((X[near] - x) / distances[i, near, None]).T, s)
        w = np.maximum(c / distances[i, near], 0)
        W[i, near] = w / w.sum()
        costs.append(cost)
        iterations.append(t)
    return (W + W.T) / 2, costs, iterations


def assert_literal(X, m, s):
    fitted = mg.ManifoldFittedAffinity(m, s).fit(X)
    W, costs, iterations = literal_graph(X.astype(float), m, s)
    np.testing.assert_allclose(fitted.adjacency_.toarray(), W, atol=1e-6)
    np.testing.assert_allclose(fitted.residuals_, costs, atol=1e-9)
    np.testing.assert_array_equal(fitted.n_iter_, iterations)
    return fitted


@pytest.mark.parametrize(("m", "s"), [(20, 6), (60, 3), (4, 2)])
def test_equals_the_literal_algorithm_on_digits(digits, m, s):
    assert_literal(digits[0][:500], m, s)


@pytest.mark.slow
def test_equals_the_literal_algorithm_on_usps_and_stops_within_five(load_set):
    fitted = assert_literal(load_set("usps_test")[0], 50, 6)
    assert np.mean(fitted.n_iter_ <= 5) >= 0.95


def test_a_support_larger_than_the_dimension_fits_exactly():
    X = np.random.default_rng(0).normal(size=(200, 2))
    fitted = mg.ManifoldFittedAffinity(6, 3).fit(X)
    assert np.quantile(fitted.residuals_, 0.9) < 1e-8
    assert fitted.adjacency_.sum() == pytest.approx(200)


@pytest.mark.parametrize(("dimension", "sparsity"), [(1, 2), (2, 3), (3, 4), (9, 6)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_default_sparsity_follows_the_dimension(dimension, sparsity, form):
    rng = np.random.default_rng(0)
    X = form(rng.random((300, dimension)) @ np.linalg.qr(rng.normal(size=(12, dimension)))[0].T)
    fitted = mg.ManifoldFittedAffinity().fit(X)
    assert fitted.choices_ == {"sparsity": sparsity}
    plain = mg.ManifoldFittedAffinity(20, sparsity).fit(X)
    np.testing.assert_array_equal(fitted.residuals_, plain.residuals_)
    assert abs(fitted.adjacency_ - plain.adjacency_).max() <= (0.01 if sparsity < 6 else 0)


def test_the_default_keeps_a_curve_whole():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 300)
    X = np.column_stack([np.cos(angles), np.sin(angles)])
    assert connected_components(mg.ManifoldFittedAffinity().fit(X).adjacency_)[0] == 1
    assert connected_components(mg.ManifoldFittedAffinity(sparsity=2).fit(X).adjacency_)[0] > 10


def test_max_iter_stops_early(digits):
    fitted = [mg.ManifoldFittedAffinity(max_iter=t).fit(digits[0][:200]) for t in (0, 1, None)]
    assert [fit.n_iter_.max() for fit in fitted[:2]] == [0, 1]
    assert (np.diff([fit.residuals_ for fit in fitted], axis=0) <= 1e-12).all()
    assert fitted[0].residuals_.mean() > fitted[1].residuals_.mean() > fitted[2].residuals_.mean()


def test_a_rough_search_is_good_enough():
    assert np.sqrt(1 + ROUGH) - 1 < DISTANCE_ERROR


@pytest.mark.parametrize("dimension", [2, 40])
@pytest.mark.parametrize(("spread", "shift"), [(1, 0), (1e-4, 1), (1e-9, 1), (1e-44, 0), (1e45, 0)])
def test_the_estimate_never_changes_the_choice(dimension, spread, shift):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, dimension)) * spread + shift
    candidates = np.argsort(cdist(X, X), axis=1)[:, 1:41]
    offsets = X[candidates] - X[:, None]
    distances = np.linalg.norm(offsets, axis=2)
    vectors, excluded = rng.normal(size=X.shape), np.tile([0, 7], (200, 1))
    products = np.abs(np.einsum("imd,id->im", offsets, vectors)) / distances
    products[:, [0, 7]] = -1

    rough = distances * (1 + DISTANCE_ERROR * rng.uniform(-0.9, 0.9, distances.shape))
    chosen = CandidateDirections(X, X, candidates, rough).most_aligned(
        np.arange(200), vectors, excluded, np.zeros(200)
    )
    np.testing.assert_array_equal(chosen, products.argmax(axis=1))
