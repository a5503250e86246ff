"""Conjugate gradients (Hestenes and Stiefel, 1952) on all right-hand sides at once.

The preconditioner is an aggregation multigrid. The matrix is cut into strips of rows, which the
threads share and which multiply within the processor's cache.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from .._utils.blocks import Runner, one_blas_thread, row_blocks
from .coarsen import Level, coarsen, membership, nested_order

MAX_ITERATIONS = 2000  # A sound graph takes under a hundred.

_STRIP_ROWS = 2**13  # The part of a product that so many rows give fits the cache.

# A solve with so rough a tolerance and so many columns starts in float32, which halves the traffic
# to memory. With 77 classes, propagation takes a fifth less time for it.
_ROUGH_TOLERANCE = 1e-3
_MANY_COLUMNS = 16
_FLOAT32_ITERATIONS = 50

_COARSEST = 200  # The dense inverse for so many groups takes milliseconds.
_DAMPING = 0.5  # The levels' corrections overlap, so each takes less than a full Jacobi step.
_CYCLED_SHARE = 0.12  # A level with at most this share of the entries is cheap enough for a cycle.
_SMOOTHING = 1.6  # A cycle's Jacobi step, over the row's absolute sum. It is stable below 2.
_STRETCH = 1.5  # A correction that is constant on each group falls short, so it is stretched.


class Strip(NamedTuple):
    """Some consecutive rows of a matrix, with their entries in the order of the columns.

    A product then reads its dense operand once, front to back, and writes within the cache. Row by
    row it would jump about that operand, which takes twice as long at a million nodes.
    """

    block: slice
    rows: sparse.coo_array

    @classmethod
    def of(cls, block: slice, rows: sparse.csr_array) -> "Strip":
        """The strip of the `rows` that are found at `block`."""
        return cls(block, rows.tocsc().tocoo(copy=False))


def strip_blocks(n_rows: int) -> list[slice]:
    """The rows of each strip of a square matrix."""
    # Ordering a strip costs a pass over all the columns, so strips grow with the matrix.
    most_rows = max(_STRIP_ROWS, int(20 * n_rows**0.5))
    n_strips = 1
    if 2 * n_rows > most_rows:
        n_strips = 2 * ceil(n_rows / (2 * most_rows))  # Two threads share an even count evenly.
    return row_blocks(n_rows, 1, ceil(n_rows / n_strips))


class ConjugateGradients:
    """Solves with a symmetric positive definite matrix."""

    def __init__(self, matrix: sparse.csr_array, runner: Runner) -> None:
        n_nodes = matrix.shape[0]
        # All nodes get the same size. Sized by its degree, a faint node would attract both sides
        # of a weak cut, and hide the cut from the coarser levels.
        levels = coarsen(matrix, np.ones(n_nodes), min(_COARSEST, n_nodes - 1), runner)
        order = nested_order(levels, n_nodes, runner)
        positions = np.argsort(order).astype(matrix.indices.dtype)

        def reordered_strip(block: slice) -> Strip:
            rows = matrix[order[block]]
            columns = positions[rows.indices]
            return Strip.of(block, sparse.csr_array((rows.data, columns, rows.indptr), rows.shape))

        self._runner = runner
        self._order = order
        self._positions = positions
        self._strips = runner.map(reordered_strip, strip_blocks(n_nodes))
        self._multigrid = _Multigrid(matrix, levels, order)

    def solve(self, rhs: np.ndarray, tolerance: float) -> tuple[np.ndarray, bool]:
        """The solution, and whether every column's residual fell by `tolerance`."""
        residual = rhs[self._order]
        start = None
        goal = None
        with self._runner.pool(len(self._strips)) as mapped, self._runner.bar("Solving") as bar:
            if tolerance >= _ROUGH_TOLERANCE and rhs.shape[1] >= _MANY_COLUMNS:
                with np.errstate(all="ignore"):
                    rough = self._begin(residual.astype(np.float32), mapped)
                    if np.isfinite(rough.norms).all():
                        goal = tolerance**2 * rough.norms
                    # It aims a little lower, so that float64 mostly has nothing left to do.
                    rough.run((0.9 * tolerance) ** 2 * rough.norms, _FLOAT32_ITERATIONS, bar.update)
                start = np.where(np.isfinite(rough.solution), rough.solution, 0).astype(np.float64)
                del rough
                # Faint edges vanish in float32. What it got wrong stays in the exact residual.
                residual -= np.concatenate(mapped(lambda strip: strip.rows @ start, self._strips))

            exact = self._begin(residual, mapped)
            if goal is None:
                goal = tolerance**2 * exact.norms
            converged = exact.run(goal, MAX_ITERATIONS, bar.update)

        solution = exact.solution
        del exact  # Its work arrays are freed before the solution is copied.
        if start is not None:
            solution += start
        return solution[self._positions], converged

    def _begin(self, residual: np.ndarray, mapped: Callable[..., list]) -> "_Iteration":
        return _Iteration(self._strips, self._multigrid, residual, mapped)


class _Iteration:
    """One run of conjugate gradients from zero, in the precision of `residual`, which it updates.

    Each column is a problem of its own. Each step works a strip at a time, on `mapped`'s threads.
    """

    def __init__(
        self,
        strips: Sequence[Strip],
        multigrid: "_Multigrid",
        residual: np.ndarray,
        mapped: Callable[..., list],
    ) -> None:
        dtype = residual.dtype
        self._strips = []
        for block, rows in strips:
            entries = rows.data.astype(dtype, copy=False)
            self._strips.append(Strip(block, sparse.coo_array((entries, rows.coords), rows.shape)))
        self._mapped = mapped
        self._multigrid = multigrid
        self._jacobi_steps = multigrid.steps[0].astype(dtype)
        self._group_sums = multigrid.sums[0].astype(dtype)

        self._residual = residual
        self._direction = np.zeros(residual.shape, dtype)
        # This holds the preconditioned residual and the matrix times the direction, in turn.
        self._work = np.zeros(residual.shape, dtype)
        self.solution = np.zeros(residual.shape, dtype)
        self.norms = self._precondition()
        """Each column's squared residual, as the preconditioner measures it."""

    def run(self, goal: np.ndarray, max_iterations: int, on_step: Callable[[], object]) -> bool:
        """Iterate until the `norms` are down to the `goal`, and say whether they got there."""
        previous_norms = self.norms
        for _ in range(max_iterations):
            active = self.norms > goal
            if not active.any():
                return bool(np.isfinite(self.norms).all())
            kept = _ratios(self.norms, previous_norms, active)
            self._mapped(partial(self._turn, kept), self._strips)
            curvatures = np.sum(self._mapped(self._multiply, self._strips), axis=0)
            step_lengths = _ratios(self.norms, curvatures, active)
            self._mapped(partial(self._advance, step_lengths), self._strips)
            previous_norms = self.norms
            self.norms = self._precondition()
            on_step()
        return False

    def _precondition(self) -> np.ndarray:
        """Put the preconditioned residual in the work array, and return the new norms."""
        summed = (self._group_sums @ self._residual).astype(np.float64, copy=False)
        correction = self._multigrid.correction(summed).astype(self._work.dtype, copy=False)
        groups = self._multigrid.groups[0]

        def precondition_strip(strip: Strip) -> np.ndarray:
            residual = self._residual[strip.block]
            work = self._work[strip.block]
            np.multiply(residual, self._jacobi_steps[strip.block], out=work)
            work += correction.take(groups[strip.block], axis=0)
            return _column_dots(residual, work)

        return np.sum(self._mapped(precondition_strip, self._strips), axis=0)

    def _turn(self, kept: np.ndarray, strip: Strip) -> None:
        direction = self._direction[strip.block]
        direction *= kept
        direction += self._work[strip.block]

    def _multiply(self, strip: Strip) -> np.ndarray:
        self._work[strip.block] = strip.rows @ self._direction
        return _column_dots(self._direction[strip.block], self._work[strip.block])

    def _advance(self, step_lengths: np.ndarray, strip: Strip) -> None:
        self.solution[strip.block] += step_lengths * self._direction[strip.block]
        self._residual[strip.block] -= step_lengths * self._work[strip.block]


def _column_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)


def _ratios(top: np.ndarray, bottom: np.ndarray, active: np.ndarray) -> np.ndarray:
    """The quotients, with zero for a column that has converged, so that it stays as it is."""
    return np.divide(top, bottom, out=np.zeros_like(top), where=active)


class _Multigrid:
    """The preconditioner. Level 0 is the nodes, and each further level groups the one before.

    Jacobi steps alone are slow to move a whole cluster, so it adds one for every level, and an
    exact solve on the coarsest. The small levels are visited in a V-cycle, which keeps the count
    of iterations from growing with the graph.

    At each level, `steps` are the Jacobi steps' lengths, `groups` name each member's group at the
    next level, and the matrix in `sums` adds up each group's members.
    """

    def __init__(self, matrix: sparse.csr_array, levels: list[Level], order: np.ndarray) -> None:
        self.groups = [level.groups for level in levels]
        self.groups[0] = self.groups[0][order]
        self.sums = [membership(groups).T.tocsr() for groups in self.groups]

        self.steps = [1 / matrix.diagonal()[order, None]]
        self._cycled: dict[int, sparse.csr_array] = {}
        for number, level in enumerate(levels, start=1):
            if number < len(levels) and level.matrix.nnz <= _CYCLED_SHARE * matrix.nnz:
                self._cycled[number] = level.matrix
                self.steps.append(_SMOOTHING / abs(level.matrix).sum(axis=1)[:, None])
            else:
                self.steps.append(_DAMPING / np.abs(level.matrix.diagonal())[:, None])

        # With an even diagonal, the pseudo-inverse's cut-off treats faint groups like the others.
        scale = self.steps[-1] ** 0.5
        with one_blas_thread():
            inverse = linalg.pinvh(scale * levels[-1].matrix.toarray() * scale.T, atol=1e-9)
        self._coarsest_inverse = scale * inverse * scale.T

    def correction(self, residual: np.ndarray, level: int = 1) -> np.ndarray:
        """The part of the preconditioner from `level` on. It may overwrite the `residual`."""
        if level == len(self.sums):
            return self._coarsest_inverse @ residual
        steps = self.steps[level]
        groups = self.groups[level]

        if level not in self._cycled:
            coarser = self.correction(self.sums[level] @ residual, level + 1)
            residual *= steps
            residual += coarser.take(groups, axis=0)
            return residual

        matrix = self._cycled[level]
        guess = steps * residual
        remainder = residual - matrix @ guess
        coarser = self.correction(self.sums[level] @ remainder, level + 1)
        guess += _STRETCH * coarser.take(groups, axis=0)
        return guess + steps * (residual - matrix @ guess)
