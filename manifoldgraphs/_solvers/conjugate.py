"""Conjugate gradients on all right-hand sides at once, with a multilevel preconditioner."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, sparse

from .._inputs.blocks import Runner, one_blas_thread, row_blocks
from .coarsen import coarsen, membership

MAX_ITERATIONS = 2000

_COARSEST = 200
_BLOCK_ROWS = 2**14


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right).astype(np.float64)


class ConjugateGradients:
    """Solves with a symmetric positive definite matrix.

    Jacobi steps alone are slow to move a whole cluster, so the preconditioner adds one for every
    level of ever coarser groups of nodes, and an exact solve on the coarsest.
    """

    def __init__(self, matrix: sparse.csr_array, runner: Runner, dtype: type = np.float64) -> None:
        self._runner, self._dtype = runner, dtype
        self._blocks = row_blocks(matrix.shape[0], 1, _BLOCK_ROWS)
        self._rows = [matrix[block].astype(dtype, copy=False) for block in self._blocks]
        self._inverse_diagonals = [(1 / matrix.diagonal()).astype(dtype)[:, None]]
        self._groups, self._sums = [], []
        coarse = matrix
        for groups, coarse in coarsen(matrix, min(_COARSEST, matrix.shape[0] - 1) or 1):
            self._groups.append(groups)
            self._sums.append(membership(groups, dtype).T.tocsr())
            self._inverse_diagonals.append((1 / np.abs(coarse.diagonal())).astype(dtype)[:, None])
        scale = self._inverse_diagonals[-1].astype(np.float64) ** 0.5
        with one_blas_thread():
            inverse = linalg.pinvh(scale * coarse.toarray() * scale.T, atol=1e-9)
        self._coarsest = scale * inverse * scale.T

    def _correction(self, residual: np.ndarray, level: int = 1) -> np.ndarray:
        """The preconditioner's part from `level` down, one row a group."""
        summed = self._sums[level - 1] @ residual
        if level == len(self._sums):
            return (self._coarsest @ summed).astype(self._dtype)
        coarser = self._correction(summed, level + 1)
        summed *= self._inverse_diagonals[level]
        summed += coarser.take(self._groups[level], axis=0)
        return summed

    def solve(self, rhs: np.ndarray, tolerance: float) -> tuple[np.ndarray, bool]:
        """The solution, and whether every column's residual fell by `tolerance`."""
        with self._runner.pool(len(self._blocks)) as mapped, self._runner.bar("Solving") as bar:
            return self._iterate(rhs.astype(self._dtype, order="C"), tolerance, mapped, bar)

    def _iterate(
        self, residual: np.ndarray, tolerance: float, mapped: Callable[..., Any], bar: Any
    ) -> tuple[np.ndarray, bool]:
        solution, direction, work = (np.zeros_like(residual) for _ in range(3))

        def each(function: Callable[..., Any], shared: Any = None) -> Any:
            parts = mapped(
                lambda rows, block: function(rows, block, shared), self._rows, self._blocks
            )
            return sum(parts)

        def precondition(_: Any, block: slice, correction: np.ndarray) -> np.ndarray:
            np.multiply(residual[block], self._inverse_diagonals[0][block], out=work[block])
            work[block] += correction.take(self._groups[0][block], axis=0)
            return _dots(residual[block], work[block])

        def turn(_: Any, block: slice, keep: np.ndarray) -> int:
            direction[block] *= keep
            direction[block] += work[block]
            return 0

        def multiply(rows: sparse.csr_array, block: slice, _: Any) -> np.ndarray:
            work[block] = rows @ direction
            return _dots(direction[block], work[block])

        def advance(_: Any, block: slice, step: np.ndarray) -> int:
            solution[block] += step * direction[block]
            residual[block] -= step * work[block]
            return 0

        def ratio(top: np.ndarray, bottom: np.ndarray, active: np.ndarray) -> np.ndarray:
            return np.divide(top, bottom, out=np.zeros(len(top)), where=active).astype(self._dtype)

        size = previous = each(precondition, self._correction(residual))
        goal = tolerance**2 * size
        for _ in range(MAX_ITERATIONS):
            active = size > goal
            if not active.any():
                return solution.astype(np.float64), bool(np.isfinite(size).all())
            each(turn, ratio(size, previous, active))
            each(advance, ratio(size, each(multiply), active))
            size, previous = each(precondition, self._correction(residual)), size
            bar.update()
        return solution.astype(np.float64), False
