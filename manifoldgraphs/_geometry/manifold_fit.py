"""Sparse manifold fitting: Algorithm 1 of Zhang et al. (2013), for a block of points at once."""

from typing import NamedTuple

import numpy as np

from .._inputs.features import Matrix
from .offsets import local_offsets

RIDGE = 1e-8
"""Keeps eq. 9 solvable when the support outnumbers the dimensions. Directions have length 1."""

EPSILON = 1e-6

# Below these, correlations and coefficients differ by rounding alone; the nearer row then wins.
_CORRELATION_NOISE = 1e-13
_COEFFICIENT_NOISE = 1e-7


class ManifoldFit(NamedTuple):
    """For each point: its chosen candidates, and what Algorithm 1 found for them."""

    chosen: np.ndarray
    coefficients: np.ndarray
    weights: np.ndarray
    residuals: np.ndarray
    n_iter: np.ndarray


def fit_manifold(
    origins: Matrix,
    points: Matrix,
    candidates: np.ndarray,
    *,
    sparsity: int,
    max_iter: int | None = None,
) -> ManifoldFit:
    """Choose `sparsity` of each origin's candidates, which come nearest first."""
    offsets = local_offsets(origins, points, candidates)
    lengths = np.sqrt(np.einsum("imd,imd->im", offsets, offsets))
    lengths = np.maximum(lengths, np.finfo(np.float64).tiny ** 0.5)
    n_rows, n_candidates = candidates.shape
    sparsity = min(sparsity, n_candidates)

    support = np.tile(np.arange(sparsity), (n_rows, 1))
    directions = offsets[:, :sparsity] / lengths[:, :sparsity, None]
    coefficients = _affine_fit(directions @ directions.transpose(0, 2, 1))
    residuals = (coefficients[:, None, :] @ directions)[:, 0]
    cost = np.einsum("id,id->i", residuals, residuals)
    n_iter = np.zeros(n_rows, dtype=np.int32)

    active = np.arange(n_rows if sparsity < n_candidates else 0)
    while len(active) and (max_iter is None or n_iter[active[0]] < max_iter):
        n_iter[active] += 1
        wider = _forward(offsets, lengths, residuals, support, active)
        directions = offsets[active[:, None], wider]
        directions /= lengths[active[:, None], wider, None]
        kept, fitted = _backward(directions @ directions.transpose(0, 2, 1))
        new_residuals = (fitted[:, None, :] @ directions)[:, 0]
        new_cost = np.einsum("id,id->i", new_residuals, new_residuals)

        improved = cost[active] - new_cost > EPSILON
        accepted = np.sqrt(new_cost) <= np.sqrt(cost[active]) + _CORRELATION_NOISE
        rows = active[accepted]
        support[rows] = wider[kept].reshape(-1, sparsity)[accepted]
        coefficients[rows] = fitted[kept].reshape(-1, sparsity)[accepted]
        residuals[rows], cost[rows] = new_residuals[accepted], new_cost[accepted]
        active = active[improved]

    # Equations 5 and 6 in one: eq. 5 alone would flip every sign when its denominator is negative.
    weights = np.where(coefficients > _COEFFICIENT_NOISE, coefficients, 0)
    weights /= np.take_along_axis(lengths, support, axis=1)
    weights /= weights.sum(axis=1, keepdims=True)
    return ManifoldFit(support.astype(np.int32), coefficients, weights, cost, n_iter)


def _affine_fit(gram: np.ndarray) -> np.ndarray:
    """Equation 9: the coefficients that sum to 1 and leave the shortest residual."""
    size = gram.shape[1]
    solved = np.linalg.solve(gram + RIDGE * np.eye(size), np.ones((len(gram), size, 1)))[:, :, 0]
    return solved / solved.sum(axis=1, keepdims=True)


def _forward(
    offsets: np.ndarray,
    lengths: np.ndarray,
    residuals: np.ndarray,
    support: np.ndarray,
    active: np.ndarray,
) -> np.ndarray:
    """Each active support, with the direction of largest absolute correlation added."""
    if 3 * len(active) > len(offsets):  # Cheaper than copying the active offsets out.
        products = (offsets @ residuals[:, :, None])[active, :, 0]
    else:
        products = (offsets[active] @ residuals[active, :, None])[:, :, 0]
    correlations = np.abs(products) / lengths[active]
    np.put_along_axis(correlations, support[active], -1, axis=1)
    best = correlations.max(axis=1, keepdims=True)
    added = np.argmax(correlations >= best - _CORRELATION_NOISE, axis=1)
    return np.sort(np.column_stack([support[active], added]), axis=1)


def _backward(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drop the smallest coefficient and fit again: a mask of the rest, and their coefficients."""
    n_rows, size, _ = gram.shape
    magnitudes = np.abs(_affine_fit(gram))[:, ::-1]
    smallest = magnitudes <= magnitudes.min(axis=1, keepdims=True) + _COEFFICIENT_NOISE
    kept = np.arange(size) != size - 1 - np.argmax(smallest, axis=1)[:, None]
    narrower = gram[kept[:, :, None] & kept[:, None, :]].reshape(n_rows, size - 1, size - 1)
    coefficients = np.zeros((n_rows, size))
    coefficients[kept] = _affine_fit(narrower).ravel()
    return kept, coefficients
