"""Sparse manifold fitting: Algorithm 1 of Zhang et al. (2013), for a block of points at once."""

from typing import NamedTuple

import numpy as np

from .._inputs.features import Matrix
from .offsets import local_offsets

RIDGE = 1e-8
"""Keeps eq. 9 solvable when the support outnumbers the dimensions. Directions have length 1."""

EPSILON = 1e-6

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

    # Of the m by m cosines between directions, only the support's rows are ever formed.
    support = np.tile(np.arange(sparsity), (n_rows, 1))
    cosines = offsets[:, :sparsity] @ offsets.transpose(0, 2, 1)
    cosines /= lengths[:, :sparsity, None]
    cosines /= lengths[:, None, :]
    coefficients, cost = _affine_fit(cosines[:, :, :sparsity])
    n_iter = np.zeros(n_rows, dtype=np.int32)

    active = np.arange(n_rows if sparsity < n_candidates else 0)
    while len(active) and (max_iter is None or n_iter[active[0]] < max_iter):
        n_iter[active] += 1
        rows = np.arange(len(active))
        added = _forward(cosines, coefficients[active], support[active])
        new_cosines = _cosines_of(offsets, lengths, active, added)
        wider = np.column_stack([support[active], added])
        gram = np.empty((len(active), sparsity + 1, sparsity + 1))
        gram[:, :-1] = np.take_along_axis(cosines, wider[:, None, :], axis=2)
        gram[:, -1] = new_cosines[rows[:, None], wider]

        # The added direction takes the place of the dropped one.
        dropped = _backward(gram, wider)
        kept = np.where(np.arange(sparsity) == dropped[:, None], sparsity, np.arange(sparsity))
        fitted, new_cost = _affine_fit(
            gram[rows[:, None, None], kept[:, :, None], kept[:, None, :]]
        )
        gain = cost[active] - new_cost
        accepted = gain >= -_COSINE_NOISE * np.abs(fitted).sum(axis=1) ** 2
        changed = active[accepted]
        support[changed] = wider[rows[:, None], kept][accepted]
        coefficients[changed], cost[changed] = fitted[accepted], new_cost[accepted]

        going = np.flatnonzero(gain > EPSILON)
        active, cosines = active[going], cosines[going]
        cosines[np.arange(len(going)), dropped[going]] = new_cosines[going]

    order = np.argsort(support, axis=1)
    support, coefficients = (np.take_along_axis(a, order, axis=1) for a in (support, coefficients))
    # Equations 5 and 6 in one: eq. 5 alone would flip every sign when its denominator is negative.
    weights = np.where(coefficients > _COEFFICIENT_NOISE, coefficients, 0)
    weights /= np.take_along_axis(lengths, support, axis=1)
    weights /= weights.sum(axis=1, keepdims=True)
    return ManifoldFit(support.astype(np.int32), coefficients, weights, cost, n_iter)


def _affine_fit(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equation 9: the coefficients that sum to 1 and cost least, and that cost."""
    size = gram.shape[1]
    solved = np.linalg.solve(gram + RIDGE * np.eye(size), np.ones((len(gram), size, 1)))[:, :, 0]
    solved /= solved.sum(axis=1, keepdims=True)
    return solved, np.maximum(np.einsum("is,ist,it->i", solved, gram, solved), 0)


def _forward(cosines: np.ndarray, coefficients: np.ndarray, support: np.ndarray) -> np.ndarray:
    """The direction outside the support of largest absolute correlation with the residual."""
    correlations = np.abs((coefficients[:, None, :] @ cosines)[:, 0])
    correlations[np.arange(len(support))[:, None], support] = -1
    noise = _COSINE_NOISE * np.abs(coefficients).sum(axis=1)
    return np.argmax(correlations >= (correlations.max(axis=1) - noise)[:, None], axis=1)


def _cosines_of(
    offsets: np.ndarray, lengths: np.ndarray, active: np.ndarray, added: np.ndarray
) -> np.ndarray:
    """At each active point, the cosines between the added direction and all."""
    directions = offsets[active, added] / lengths[active, added, None]
    if 3 * len(active) < len(offsets):
        products = offsets[active] @ directions[:, :, None]
    else:  # Cheaper than copying the active offsets out.
        padded = np.zeros((len(offsets), offsets.shape[2], 1))
        padded[active, :, 0] = directions
        products = (offsets @ padded)[active]
    return products[:, :, 0] / lengths[active]


def _backward(gram: np.ndarray, support: np.ndarray) -> np.ndarray:
    """The place in the support of the smallest absolute coefficient."""
    magnitudes = np.abs(_affine_fit(gram)[0])
    smallest = magnitudes <= magnitudes.min(axis=1, keepdims=True) + _COEFFICIENT_NOISE
    return np.where(smallest, support, -1).argmax(axis=1)
