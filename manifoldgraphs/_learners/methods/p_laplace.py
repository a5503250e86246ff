"""Learning by the game-theoretic p-Laplacian (Flores, Calder and Lerman, 2022).

The equation is solved by Gauss-Seidel sweeps, with Anderson acceleration (Walker and Ni, 2011).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from ..._utils.blocks import Runner, row_blocks
from ..._utils.options import warn
from ..learner import Problem
from ..linear import Solver
from ..systems import component_means
from .method import Method, Solution

_P = 10  # This is GraphLearning's default. 2 would be GFHF, which a few labels hardly bend.
_MEAN_PART = 1 / (_P - 1)
_TOLERANCE = 1e-5  # Once a step moves no score by more, the scores are within about 1e-4.

_CLASSES_AT_ONCE = 8  # NumPy gathers rows of up to 32 bytes three times faster than longer ones.
_BLOCK_EDGES = 2**14  # The scores along so many edges fit the processor's cache.
_PADDING = 1.4  # The edge counts within a block differ by this factor at most.

_SWEEPS = 4  # So many sweeps share one weighted mean, which costs more and matters less.
_QUICK_STEPS = 60  # After so many steps of sweeps alone, a linear correction is added.
_MAX_STEPS = 1000
_CORRECTION = 0.2  # The whole correction would overshoot, and even half of it slows convergence.

_MEMORY = 5  # Anderson's method gains little from more past steps, and each costs a pass.
_RIDGE = 1e-6  # Past steps are nearly parallel, so their least-squares problem needs a ridge.


class PLaplace(Method):
    """Each score mixes its neighbours' weighted mean with the midpoint of their extremes."""

    def solve(self, problem: Problem) -> Solution:
        labeled = problem.labels.labeled
        given = problem.labels.as_matrix()
        if labeled.all():
            return Solution(given, given)
        start = component_means(given, problem.components, labeled)
        start[labeled] = given[labeled]

        equation = _Equation(problem.weights, labeled)
        starts = [start[:, block] for block in row_blocks(start.shape[1], 1, _CLASSES_AT_ONCE)]
        results = problem.runner.map(equation.solve, starts, "Solving")
        if not all(result.converged for result in results):
            warn("p-Laplace learning did not converge, so scores may be off.", ConvergenceWarning)

        scores = np.hstack([result.values for result in results])
        scores = scores.clip(np.finfo(np.float32).tiny, 1)
        scores[start == 0] = 0  # A class has no score in a component that lacks its labels.
        return Solution(scores, scores / scores.sum(axis=1, keepdims=True))


class _FixedPoint(NamedTuple):
    values: np.ndarray
    converged: bool


class _NeighborTable(NamedTuple):
    """A block of nodes, and a column of neighbours for each of them."""

    block: slice
    neighbors: np.ndarray


class _Equation:
    """The unlabelled nodes come first, by edge count, so a block's neighbours form a table."""

    def __init__(self, weights: sparse.csr_array, labeled: np.ndarray) -> None:
        self._order = np.lexsort((np.diff(weights.indptr), labeled))
        self._positions = np.argsort(self._order)
        self._n_unlabeled = np.count_nonzero(~labeled)

        rows = weights[self._order[: self._n_unlabeled]]
        self._edge_counts = np.diff(rows.indptr)
        shares = rows.data / np.repeat(rows.sum(axis=1), self._edge_counts) * _MEAN_PART
        columns = self._positions[rows.indices]
        self._means = sparse.csr_array((shares, columns, rows.indptr), rows.shape)
        self._tables = _neighbor_tables(columns, rows.indptr)

    def solve(self, start: np.ndarray) -> _FixedPoint:
        """The scores of some classes."""
        scores = start[self._order].astype(np.float32)
        converged = self._iterate(scores, _QUICK_STEPS, solver=None)
        scores = scores.astype(np.float64)
        if not converged:
            # Sweeps cross a long graph so slowly that a small step proves nothing there.
            converged = self._iterate(scores, _MAX_STEPS, self._unweighted_solver())
        return _FixedPoint(scores[self._positions], converged)

    def _unweighted_solver(self) -> Solver:
        """A solver for the Laplacian of the bare edges, since the extremes ignore the weights."""
        edges = self._means.copy()
        edges.data[:] = 1
        degrees = sparse.diags_array(self._edge_counts.astype(np.float64))
        return Solver(degrees - edges[:, : self._n_unlabeled], Runner(1))

    def _iterate(self, scores: np.ndarray, max_steps: int, solver: Solver | None) -> bool:
        """Improve the `scores` in place, and say whether they converged."""
        unlabeled_scores = scores[: self._n_unlabeled]
        means = self._means.astype(scores.dtype, copy=False)

        def step(guess: np.ndarray) -> np.ndarray:
            unlabeled_scores[:] = guess
            if solver is not None:
                target = means @ scores
                self._sweep(scores, target, out=target)
                errors = (target - guess) * self._edge_counts[:, None]
                unlabeled_scores[:] += _CORRECTION * solver.solve(errors, 1e-3)
            mean_parts = means @ scores
            for _ in range(_SWEEPS):
                self._sweep(scores, mean_parts, out=unlabeled_scores)
            return unlabeled_scores.copy()

        result = _anderson(step, unlabeled_scores.copy(), max_steps)
        unlabeled_scores[:] = result.values
        return result.converged

    def _sweep(self, scores: np.ndarray, mean_parts: np.ndarray, out: np.ndarray) -> None:
        """Write the equation's right-hand side to `out`, block by block."""
        for block, neighbors in self._tables:
            neighbor_scores = scores.take(neighbors, axis=0)
            extremes = np.maximum.reduce(neighbor_scores)
            extremes += np.minimum.reduce(neighbor_scores)
            extremes *= (1 - _MEAN_PART) / 2
            np.add(extremes, mean_parts[block], out=out[block])


def _neighbor_tables(columns: np.ndarray, row_starts: np.ndarray) -> list[_NeighborTable]:
    """Cut the rows of a sparse matrix, which are in order of length, into dense tables."""
    counts = np.diff(row_starts)
    tables = []
    first = 0
    while first < len(counts):
        end_of_alike = int(np.searchsorted(counts, counts[first] * _PADDING, side="right"))
        most_rows = max(_BLOCK_EDGES // counts[first], 1)
        block = slice(first, min(end_of_alike, first + most_rows))
        # A shorter row repeats its last neighbour, which changes neither extreme.
        longest = counts[block][-1]
        offsets = np.minimum(np.arange(longest)[:, None], counts[block] - 1)
        tables.append(_NeighborTable(block, columns[row_starts[block] + offsets]))
        first = block.stop
    return tables


def _anderson(
    step: Callable[[np.ndarray], np.ndarray], start: np.ndarray, max_steps: int
) -> _FixedPoint:
    """Seek ``step(x) = x`` by Anderson acceleration. Each column is a problem of its own.

    The next guess is the mix of the last few results whose residuals cancel best.
    """
    n_rows, n_columns = start.shape
    # These hold the differences between successive steps, in a ring of slots for each column.
    residual_changes = np.zeros((n_columns, _MEMORY, n_rows), start.dtype)
    value_changes = np.zeros((n_columns, _MEMORY, n_rows), start.dtype)
    gram = np.zeros((n_columns, _MEMORY, _MEMORY))

    guess = start
    previous_residuals = None
    previous_values = None
    for count in range(max_steps):
        result = step(guess)
        residuals = np.subtract(result.T, guess.T, order="C")
        if abs(residuals).max() <= _TOLERANCE:
            return _FixedPoint(result, converged=True)

        values = result.T.copy()
        if previous_residuals is not None and previous_values is not None:
            slot = count % _MEMORY
            np.subtract(residuals, previous_residuals, out=residual_changes[:, slot])
            np.subtract(values, previous_values, out=value_changes[:, slot])
            products = (residual_changes @ residual_changes[:, slot, :, None])[..., 0]
            gram[:, slot, :] = products
            gram[:, :, slot] = products
        previous_residuals = residuals
        previous_values = values

        ridge = np.eye(_MEMORY) * (_RIDGE * gram + np.finfo(start.dtype).tiny)
        mix = np.linalg.solve(gram + ridge, residual_changes @ residuals[:, :, None])
        mix = mix.astype(start.dtype).transpose(0, 2, 1)
        guess = (values - (mix @ value_changes)[:, 0]).T
    return _FixedPoint(result, converged=False)
