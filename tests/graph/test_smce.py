import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

import manifoldgraphs as mg


def optimum(offsets, penalty):
    """The paper's program by a general optimizer, in the positive and negative parts of c."""
    distances = np.linalg.norm(offsets, axis=1)
    directions = np.vstack([offsets, -offsets]) / np.tile(distances, 2)[:, None]
    costs, signs = np.tile(penalty * distances / distances.sum(), 2), np.repeat([1, -1], 8)
    parts = minimize(
        lambda a: costs @ a + np.sum((a @ directions) ** 2) / 2,
        (signs > 0) / 8,
        jac=lambda a: costs + directions @ (a @ directions),
        bounds=[(0, None)] * 16,
        constraints={"type": "eq", "fun": lambda a: signs @ a - 1, "jac": lambda a: signs},
        options={"ftol": 1e-15, "maxiter": 1000},
    ).x
    return (parts[:8] - parts[8:]) / distances


@pytest.mark.parametrize(("dimension", "penalty"), [(2, 10), (3, 0.1), (20, 1), (20, 200)])
def test_the_weights_come_from_the_papers_program(dimension, penalty):
    X = np.random.default_rng(0).normal(size=(40, dimension))
    signed = np.zeros((40, 40))
    for row, near in enumerate(np.argsort(cdist(X, X), axis=1)[:, 1:9]):
        signed[row, near] = optimum(X[near] - X[row], penalty)
    assert (signed.min() < -1e-3) == (penalty < 1)
    shares = abs(signed) / abs(signed).sum(axis=1, keepdims=True)
    found = mg.SMCEAffinity(8, penalty=penalty).fit(X).adjacency_.toarray()
    np.testing.assert_allclose(found, np.maximum(shares, shares.T), atol=1e-3)


def test_it_parts_two_lines_that_are_closer_than_their_rows():
    steps = np.arange(20.0)
    X = np.column_stack([np.tile(steps, 2), np.repeat([0, 0.9], 20)])
    inner = np.r_[2:18]
    across = mg.SMCEAffinity(penalty=1).fit(X).adjacency_[inner][:, 20:].sum(axis=1)
    assert across.max() < 0.02
    assert mg.KNNAffinity(2).fit(X).adjacency_[inner][:, 20:].sum(axis=1).min() > 0.5


@pytest.mark.parametrize("penalty", [0, -1, np.inf, None])
def test_the_penalty_is_positive(penalty):
    with pytest.raises(ValueError, match="penalty must be a number above 0"):
        mg.smce_graph(np.eye(30), penalty=penalty)
