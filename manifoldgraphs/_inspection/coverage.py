"""Choose points that say most about all the others, as a Gaussian process would measure it.

This is greedy V-optimal design (Ji and Han, "A Variance Minimization Criterion to Active Learning
on Graphs"), with each point's variance weighted by its need of a label.
"""

from functools import partial

import numpy as np
from scipy import linalg

from .._graph.space import sample_rows, squared_norms
from .._utils.blocks import Runner, row_blocks

_NOISE = 0.1  # The part of a label that says nothing of its neighbours.
_WIDTH = 1.0  # Of the kernel, in squared distances to the edge of a label's fair share of points.
_MOST_LABELS = 1000  # Beyond this, only each point's nearest label is taken into account.
_PROBED_POINTS = 200  # Enough for a median distance.


def covariance_given(
    points: np.ndarray, known: np.ndarray, n_more: int, runner: Runner
) -> np.ndarray:
    """The covariance among `points` once the `known` ones have labels.

    The kernel narrows as labels grow dense, so the choice moves from large groups to details.
    """
    rank = min(max(len(points) // (len(known) + n_more), 2), len(points) - 1)
    probed = _squares(points[sample_rows(len(points), _PROBED_POINTS)], points)
    # The floor lies above rounding, for graphs whose groups are single points.
    width = _WIDTH * np.median(np.partition(probed, rank, axis=1)[:, rank]) + 1e-4

    def kernel(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        values = _squares(left, right)
        values /= width
        np.sqrt(np.minimum(values, 400, out=values), out=values)
        return np.exp(np.negative(values, out=values), out=values)

    def explained() -> np.ndarray | float:
        if not len(known):
            return 0.0
        among = kernel(known, known) + _NOISE * np.eye(len(known), dtype=points.dtype)
        factor = linalg.cholesky(among.T, lower=True, overwrite_a=True)
        told = linalg.solve_triangular(factor, kernel(points, known).T, lower=True)
        return told.T @ told

    if len(known) > _MOST_LABELS:
        blocks = row_blocks(len(points), len(known), 2**23)
        nearest = [_squares(points[block], known).argmin(axis=1) for block in blocks]
        known = known[np.unique(np.concatenate(nearest))]
    less, covariance = runner.together(explained, partial(kernel, points, points))
    covariance -= less
    return covariance


def most_telling(
    covariance: np.ndarray, needs: np.ndarray, merits: np.ndarray, n: int, owed: np.ndarray
) -> np.ndarray:
    """In turn, the point whose label most lowers the variance, weighted by `needs`.

    `merits` are factors on the gains. `owed` numbers groups that must each get a point, at most n
    of them, and is -1 elsewhere.
    """
    needs = (needs / needs.max()).astype(covariance.dtype)
    variances, told = covariance.diagonal().copy(), np.zeros((n, len(needs)), covariance.dtype)
    overlaps = np.square(covariance) @ needs
    chosen, free, owed = [], np.ones(len(needs), bool), owed.copy()
    for turn in range(n):
        must_pay = len(np.unique(owed[owed >= 0])) >= n - turn
        gains = merits * overlaps / (np.maximum(variances, 0) + _NOISE)
        best = np.where(owed >= 0 if must_pay else free, gains, -np.inf).argmax()
        chosen.append(best)
        free[best], owed[owed == owed[best]] = False, -1
        # The covariance falls by one outer product, so the gains follow without rebuilding it.
        column = covariance[best] - told[:turn, best] @ told[:turn]
        column /= np.sqrt(max(variances[best], 0) + _NOISE)
        weighted = needs * column
        product = covariance @ weighted - (told[:turn] @ weighted) @ told[:turn]
        overlaps += column * (column * (column @ weighted) - 2 * product)
        variances -= column**2
        told[turn] = column
    return np.array(chosen)


def _squares(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    squares = -2 * left @ right.T
    squares += squared_norms(left)[:, None]
    squares += squared_norms(right)
    return np.maximum(squares, 0, out=squares)
