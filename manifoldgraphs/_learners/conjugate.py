"""Conjugate gradients on all right-hand sides at once, with a multilevel preconditioner."""

from collections.abc import Callable
from math import ceil
from typing import Any

import numpy as np
from scipy import linalg, sparse

from .._utils.blocks import Runner, one_blas_thread, row_blocks
from .coarsen import coarsen, membership, nested_order

_STRIP_ROWS = 2**13  # Their part of a product fits the cache.


def strip_blocks(n_rows: int) -> list[slice]:
    """The rows of each strip."""
    # Turning a strip costs a pass over all the columns, so strips grow with the matrix.
    most = max(_STRIP_ROWS, int(20 * n_rows**0.5))
    count = 1 if 2 * n_rows <= most else 2 * ceil(n_rows / (2 * most))  # Threads share them evenly.
    return row_blocks(n_rows, 1, ceil(n_rows / count))


def by_column(rows: sparse.csr_array) -> sparse.coo_array:
    """A strip with its entries in the order of their columns.

    A product then reads its dense operand once, front to back, and writes within the cache. Row by
    row it would jump about that operand, which takes twice as long at a million nodes.
    """
    return rows.tocsc().tocoo(copy=False)


MAX_ITERATIONS = 2000  # A sound graph takes under a hundred.

# A solve this rough and this wide starts in single precision.
_ROUGH, _MANY_COLUMNS, _SINGLE_ITERATIONS = 1e-3, 16, 50

_COARSEST = 200  # Its dense inverse takes milliseconds.

# The levels overlap, so each takes less than a full step.
_DAMPING = 0.5

# A level with at most this share of the entries is cheap enough for a multigrid cycle.
_CYCLED_SHARE = 0.12
_SMOOTHING = 1.6
# A correction that is constant on each group falls short, so it is stretched.
_STRETCH = 1.5


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)


class ConjugateGradients:
    """Solves with a symmetric positive definite matrix.

    Jacobi steps alone are slow to move a whole cluster, so the preconditioner adds one for every
    level of ever coarser groups of nodes, and an exact solve on the coarsest. The small levels are
    visited in a multigrid cycle, which keeps the iterations from growing with the graph.
    """

    def __init__(self, matrix: sparse.csr_array, runner: Runner) -> None:
        self._runner = runner
        diagonal = matrix.diagonal()
        # Sized by its degree, a faint node would attract both sides of a weak cut, and hide it.
        levels = coarsen(matrix, np.ones(len(diagonal)), min(_COARSEST, len(diagonal) - 1), runner)
        self._order = nested_order(levels, len(diagonal), runner)[0]
        self._position = np.argsort(self._order).astype(matrix.indices.dtype)
        self._blocks = strip_blocks(len(diagonal))
        self._rows = runner.map(lambda block: self._reordered(matrix, block), self._blocks)

        self._groups = [levels[0].groups[self._order], *(level.groups for level in levels[1:])]
        self._sums = [membership(groups).T.tocsr() for groups in self._groups]
        self._steps = [1 / diagonal[self._order, None]]
        self._steps += [_DAMPING / np.abs(level.matrix.diagonal())[:, None] for level in levels]
        self._cycled = {
            number: level.matrix
            for number, level in enumerate(levels[:-1], start=1)
            if level.matrix.nnz <= _CYCLED_SHARE * matrix.nnz
        }
        for number, coarse in self._cycled.items():
            self._steps[number] = _SMOOTHING / abs(coarse).sum(axis=1)[:, None]
        scale = self._steps[-1] ** 0.5
        with one_blas_thread():
            inverse = linalg.pinvh(scale * levels[-1].matrix.toarray() * scale.T, atol=1e-9)
        self._coarsest = scale * inverse * scale.T

    def _reordered(self, matrix: sparse.csr_array, block: slice) -> sparse.coo_array:
        rows = matrix[self._order[block]]
        columns = self._position[rows.indices]
        return by_column(sparse.csr_array((rows.data, columns, rows.indptr), rows.shape))

    def _correction(self, summed: np.ndarray, level: int = 1) -> np.ndarray:
        """The preconditioner's part from `level` down, given each group's `summed` residual."""
        if level == len(self._sums):
            return self._coarsest @ summed
        if level in self._cycled:
            matrix, step = self._cycled[level], self._steps[level]
            guess = step * summed
            coarser = self._correction(self._sums[level] @ (summed - matrix @ guess), level + 1)
            guess += _STRETCH * coarser.take(self._groups[level], axis=0)
            return guess + step * (summed - matrix @ guess)
        coarser = self._correction(self._sums[level] @ summed, level + 1)
        summed *= self._steps[level]
        summed += coarser.take(self._groups[level], axis=0)
        return summed

    def solve(self, rhs: np.ndarray, tolerance: float) -> tuple[np.ndarray, bool]:
        """The solution, and whether every column's residual fell by `tolerance`."""
        residual, goal = rhs[self._order], None
        start: Any = 0.0
        with self._runner.pool(len(self._blocks)) as mapped, self._runner.bar("Solving") as bar:
            if tolerance >= _ROUGH and rhs.shape[1] >= _MANY_COLUMNS:
                # Single precision halves the traffic. What it gets wrong stays in the residual.
                with np.errstate(all="ignore"):
                    single = residual.astype(np.float32)
                    start, _, goal = self._iterate(single, 0.9 * tolerance, None, mapped, bar)
                start = np.where(np.isfinite(start), start, 0).astype(np.float64)
                residual -= np.concatenate(mapped(lambda rows: rows @ start, self._rows))
                goal = goal / 0.9**2 if np.isfinite(goal).all() else None
            solution, converged, _ = self._iterate(residual, tolerance, goal, mapped, bar)
        solution += start
        return solution[self._position], converged

    def _iterate(
        self, residual: np.ndarray, tolerance: float, goal: Any, mapped: Any, bar: Any
    ) -> tuple[Any, bool, Any]:
        """Until each column's size is down to its `goal`, or by `tolerance` if there is none."""
        solution, direction, work = (np.zeros(residual.shape, residual.dtype) for _ in range(3))
        dtype, exact = residual.dtype, residual.dtype == np.float64
        strips = [
            sparse.coo_array((rows.data.astype(dtype, copy=False), rows.coords), rows.shape)
            for rows in self._rows
        ]
        jobs = list(zip(strips, self._blocks, strict=True))
        steps, sums = self._steps[0].astype(dtype), self._sums[0].astype(dtype)

        def precondition_all() -> np.ndarray:
            correction = self._correction((sums @ residual).astype(np.float64, copy=False))
            return each(precondition, correction.astype(dtype, copy=False))

        def each(function: Callable[..., Any], shared: Any = None) -> Any:
            return sum(mapped(lambda job: function(*job, shared), jobs))

        def precondition(_: Any, block: slice, correction: np.ndarray) -> np.ndarray:
            np.multiply(residual[block], steps[block], out=work[block])
            work[block] += correction.take(self._groups[0][block], axis=0)
            return _dots(residual[block], work[block])

        def turn(_: Any, block: slice, keep: np.ndarray) -> int:
            direction[block] *= keep
            direction[block] += work[block]
            return 0

        def multiply(rows: sparse.coo_array, block: slice, _: Any) -> np.ndarray:
            work[block] = rows @ direction
            return _dots(direction[block], work[block])

        def advance(_: Any, block: slice, step: np.ndarray) -> int:
            solution[block] += step * direction[block]
            residual[block] -= step * work[block]
            return 0

        def ratio(top: np.ndarray, bottom: np.ndarray, active: np.ndarray) -> np.ndarray:
            return np.divide(top, bottom, out=np.zeros(len(top), dtype), where=active)

        size = previous = precondition_all()
        goal = tolerance**2 * size if goal is None else goal
        for _ in range(MAX_ITERATIONS if exact else _SINGLE_ITERATIONS):
            active = size > goal
            if not active.any():
                return solution, bool(np.isfinite(size).all()), goal
            each(turn, ratio(size, previous, active))
            each(advance, ratio(size, each(multiply), active))
            size, previous = precondition_all(), size
            bar.update()
        return solution, False, goal
