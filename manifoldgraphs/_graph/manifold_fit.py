"""Sparse manifold fitting: Algorithm 1 of Zhang et al. (2013), for a block of points at once."""

from typing import NamedTuple

import numpy as np

from .._inputs.features import Matrix
from .directions import CandidateDirections

RIDGE = 1e-8
"""Keeps eq. 9 solvable when the support outnumbers the dimensions. Directions have length 1."""

EPSILON = 1e-6  # Algorithm 1's threshold for stopping.

# Below these, cosines and coefficients differ by rounding alone; the nearer row then wins.
_COSINE_NOISE = 1e-13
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
    distances: np.ndarray,
    *,
    sparsity: int,
    max_iter: int | None = None,
) -> ManifoldFit:
    """Choose `sparsity` of each origin's candidates, which come nearest first.

    `distances` need only be as good as `CandidateDirections` asks.
    """
    around = CandidateDirections(origins, points, candidates, distances)
    n_rows, n_candidates = candidates.shape
    sparsity = min(sparsity, n_candidates)
    support = np.tile(np.arange(sparsity), (n_rows, 1))
    units, lengths = around.units(np.arange(n_rows), support)
    gram = units @ units.transpose(0, 2, 1)
    coefficients, cost = _affine_fit(gram)
    n_iter = np.zeros(n_rows, dtype=np.int32)

    # From here on, `units` and `gram` hold the active rows alone.
    active = np.arange(n_rows if sparsity < n_candidates else 0)
    while len(active) and (max_iter is None or n_iter[active[0]] < max_iter):
        n_iter[active] += 1
        residuals = (coefficients[active, None, :] @ units)[:, 0]
        noise = _COSINE_NOISE * np.abs(coefficients[active]).sum(axis=1)
        added = around.most_aligned(active, residuals, support[active], noise)
        new_unit, new_length = around.units(active, added[:, None])
        wider = np.empty((len(active), sparsity + 1, sparsity + 1))
        wider[:, :-1, :-1] = gram
        wider[:, -1, :-1] = wider[:, :-1, -1] = (units @ new_unit.transpose(0, 2, 1))[:, :, 0]
        wider[:, -1, -1] = np.einsum("ijd,ijd->i", new_unit, new_unit)
        dropped = _backward(wider, np.column_stack([support[active], added]))

        # The added direction takes the place of the dropped one, unless it is that one.
        rows = np.flatnonzero(dropped < sparsity)
        kept = np.where(np.arange(sparsity) == dropped[rows, None], sparsity, np.arange(sparsity))
        gram = wider[rows[:, None, None], kept[:, :, None], kept[:, None, :]]
        fitted, new_cost = _affine_fit(gram)
        gain = cost[active[rows]] - new_cost
        accepted = gain >= -_COSINE_NOISE * np.abs(fitted).sum(axis=1) ** 2
        swaps = rows[accepted]
        support[active[swaps], dropped[swaps]] = added[swaps]
        lengths[active[swaps], dropped[swaps]] = new_length[swaps, 0]
        coefficients[active[swaps]], cost[active[swaps]] = fitted[accepted], new_cost[accepted]

        going = rows[gain > EPSILON]
        active, units, gram = active[going], units[going], gram[gain > EPSILON]
        units[np.arange(len(going)), dropped[going]] = new_unit[going, 0]

    order = np.argsort(support, axis=1)
    support, coefficients, lengths = (
        np.take_along_axis(array, order, axis=1) for array in (support, coefficients, lengths)
    )
    # Equations 5 and 6 in one: eq. 5 alone would flip every sign when its denominator is negative.
    weights = np.where(coefficients > _COEFFICIENT_NOISE, coefficients, 0)
    weights /= lengths
    weights /= weights.sum(axis=1, keepdims=True)
    return ManifoldFit(support.astype(np.int32), coefficients, weights, cost, n_iter)


def _affine_fit(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equation 9: the coefficients that sum to 1 and cost least, and that cost."""
    size = gram.shape[1]
    solved = np.linalg.solve(gram + RIDGE * np.eye(size), np.ones((len(gram), size, 1)))[:, :, 0]
    solved /= solved.sum(axis=1, keepdims=True)
    return solved, np.maximum(np.einsum("is,ist,it->i", solved, gram, solved), 0)


def _backward(gram: np.ndarray, support: np.ndarray) -> np.ndarray:
    """The place in the support of the smallest absolute coefficient."""
    magnitudes = np.abs(_affine_fit(gram)[0])
    smallest = magnitudes <= magnitudes.min(axis=1, keepdims=True) + _COEFFICIENT_NOISE
    return np.where(smallest, support, -1).argmax(axis=1)
