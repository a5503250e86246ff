import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

from manifoldgraphs._learners.manifolds.bounds import check_bounds
from manifoldgraphs._learners.manifolds.weighted import weighted_assignment


def planted(seed, k, size, slack):
    """Costs, and bounds around the totals of a split that ignores them."""
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(k * size, 2)), rng.integers(1, 10, k * size) * 1.0
    totals = np.bincount(np.arange(k * size) % k, weights)
    bounds = check_bounds(
        k,
        np.arange(k * size) < k,
        size_min=totals * (1 - slack),
        size_max=totals * (1 + slack),
        labeled_min=seed % 2,
        weights=weights,
    )
    return cdist(X, X[-k:], "sqeuclidean"), bounds, totals


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(2, 7), st.integers(5, 30), st.sampled_from([0, 0.05]))
def test_it_meets_bounds_that_can_be_met(seed, k, size, slack):
    costs, bounds, totals = planted(seed, k, size, slack)
    labels = weighted_assignment(costs, bounds, np.zeros(k))
    np.testing.assert_allclose(np.bincount(labels, bounds.weights), totals, rtol=slack + 1e-9)
    assert seed % 2 == 0 or len(set(labels[:k])) == k


@pytest.mark.parametrize("seed", [0, 2, 4])
def test_it_costs_little_more_than_if_rows_could_be_split(seed):
    costs, bounds, _ = planted(seed, 6, 60, 0.002)
    sizes, weighted = sparse.kron(bounds.weights[None], np.eye(6)), costs * bounds.weights[:, None]
    least = linprog(
        weighted.ravel(),
        sparse.vstack([sizes, -sizes]),
        np.r_[bounds.high, -bounds.low],
        sparse.kron(sparse.eye(360), np.ones((1, 6))),
        np.ones(360),
    ).fun
    labels = weighted_assignment(costs, bounds, np.zeros(6))
    assert least <= weighted[np.arange(360), labels].sum() <= 1.01 * least
