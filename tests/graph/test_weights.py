import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.linear_model import Lasso

import manifoldgraphs as mg

AFFINITIES = [
    mg.KNNAffinity,
    mg.NeighborhoodFittedAffinity,
    mg.SparsityInducedAffinity,
    mg.ManifoldFittedAffinity,
    mg.AdaptiveAffinity,
    mg.SMCEAffinity,
    mg.SubspaceAffinity,
]
X = np.random.default_rng(0).normal(size=(60, 8))
DISTANCES = cdist(X, X)
NEAREST = np.argsort(DISTANCES, axis=1)[:, 1:7]
CHOSEN = np.zeros((60, 60), dtype=bool)
np.put_along_axis(CHOSEN, NEAREST, True, axis=1)
RADII = np.sort(DISTANCES, axis=1)[:, 6]


def assert_weights(affinity, directed, atol=1e-9):
    found = affinity.fit(X).adjacency_.toarray()
    np.testing.assert_allclose(found, (directed + directed.T) / 2, atol=atol)


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, np.exp(-(DISTANCES**2) / (2 * np.median(RADII) ** 2))),
        ({"bandwidth": 3}, np.exp(-(DISTANCES**2) / 18)),
        ({"weights": "self_tuning"}, np.exp(-(DISTANCES**2) / np.outer(RADII, RADII))),
        ({"weights": "unit"}, 1.0),
    ],
)
def test_knn_follows_its_formula(options, weights):
    assert_weights(mg.KNNAffinity(**options), CHOSEN * weights)


@pytest.mark.parametrize(
    ("how", "one_sided"), [("mean", 0.5), ("max", 1), ("mutual", 0), ("soft_mutual", 0.0005)]
)
def test_symmetrize(how, one_sided):
    expected = np.where(CHOSEN & CHOSEN.T, 1, one_sided * (CHOSEN | CHOSEN.T))
    assert_weights(mg.KNNAffinity(weights="unit", symmetrize=how), expected)


def test_neighborhood_fit_equals_a_general_optimizer():
    directed = np.zeros((60, 60))
    for i, near in enumerate(NEAREST):
        directed[i, near] = minimize(
            lambda w, i=i, near=near: np.sum((X[i] - w @ X[near]) ** 2),
            np.full(6, 1 / 6),
            bounds=[(0, 1)] * 6,
            constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
            tol=1e-12,
        ).x
    assert_weights(mg.NeighborhoodFittedAffinity(), directed, atol=1e-4)


def test_sis_equals_a_lasso():
    centred = X - np.median(X, axis=0)
    lifted = np.column_stack([centred, np.full(60, np.sqrt((centred**2).sum(axis=1).mean()))])
    lifted /= np.linalg.norm(lifted, axis=1, keepdims=True)
    lasso = Lasso(0.05 / 9, fit_intercept=False, positive=True, tol=1e-12, max_iter=10**5)
    directed = np.zeros((60, 60))
    for i, near in enumerate(NEAREST):
        coefficients = lasso.fit(lifted[near].T, lifted[i]).coef_
        directed[i, near] = coefficients / coefficients.sum()
    assert_weights(mg.SparsityInducedAffinity(6), directed, atol=1e-4)


def test_adaptive_follows_its_formula():
    own = np.sort(DISTANCES, axis=1)[:, None, 1:7]
    d = DISTANCES[:, :, None] + np.eye(60)[:, :, None]
    ranks = 1 + np.clip((d - own) / (0.02 * d), 0, 1).sum(axis=2)
    exponents = 8 * DISTANCES**2 / np.outer(RADII, RADII)
    weights = np.exp(-np.minimum(exponents, 10)) / np.maximum(exponents / 10, 1) ** 3
    expected = (CHOSEN | CHOSEN.T) * weights / np.sqrt(ranks * ranks.T)
    hubs = np.maximum(CHOSEN.sum(axis=0) / 18, 1) ** 2
    expected /= np.outer(hubs, hubs)
    found = mg.AdaptiveAffinity(n_neighbors=6).fit(X).adjacency_.toarray()
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("affinity", AFFINITIES)
def test_cosine_ignores_the_length_of_rows(affinity):
    stretched = X * np.random.default_rng(1).uniform(1e-3, 1e3, size=(60, 1))
    plain, long = (affinity(metric="cosine").fit(rows).adjacency_ for rows in (X, stretched))
    assert abs(plain - long).max() < 1e-5


@pytest.mark.filterwarnings("ignore:n_")
@given(
    st.sampled_from(AFFINITIES),
    st.integers(0, 999),
    st.integers(1, 70),
    st.sampled_from([1, 2, 12]),
    st.sampled_from([0, 1, 9]),
)
def test_invariants(affinity, seed, n_rows, dimension, decimals):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n_rows, dimension)).round(decimals)
    fitted = affinity().fit(rows)
    W = fitted.adjacency_
    assert (W != W.T).nnz == 0
    assert not W.diagonal().any()
    assert ((W.data > 0) & np.isfinite(W.data)).all()
    assert W.indices.dtype == W.indptr.dtype == np.int32
    assert n_rows == 1 or W.sum(axis=1).min() > 0

    new = np.vstack([rows[-1], rng.normal(size=dimension), np.full(dimension, 1e6)])
    weights = fitted.extend(new).toarray()
    assert np.isfinite(weights).all()
    assert weights.sum(axis=1).min() > 0
    (same,) = np.flatnonzero(weights[0])
    np.testing.assert_array_equal(rows[same], rows[-1])
    np.testing.assert_allclose(fitted.extend(new[1:2]).toarray()[0], weights[1], atol=1e-6)
