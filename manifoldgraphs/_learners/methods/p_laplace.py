"""Learning by the game-theoretic p-Laplacian (Flores, Calder and Lerman, 2022)."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from ..._utils.blocks import Runner
from ..._utils.options import warn
from ..learner import Problem
from ..linear import Solver
from ..systems import component_means
from .method import Method, Solution

_P = 10  # GraphLearning's default. 2 would be GFHF, which a few labels hardly bend.
_MEAN_PART = 1 / (_P - 1)
_TOLERANCE = 1e-5  # For a step of several sweeps. The scores come within about 1e-4.

_CLASSES = 8  # NumPy gathers rows of up to 32 bytes three times faster than longer ones.
_BLOCK_EDGES = 2**14  # Their scores fit the processor's cache.
_PADDING = 1.4  # The most that the edge counts within a block differ by.

_SWEEPS = 4  # For each weighted mean, which costs more and matters less than the extremes.
_QUICK_STEPS, _MAX_STEPS = 60, 1000
_CORRECTION = 0.2  # A whole step of the linear correction overshoots; from 0.5 it slows.


class PLaplace(Method):
    """Each score mixes its neighbours' weighted mean with the midpoint of their extremes."""

    def solve(self, problem: Problem) -> Solution:
        labeled, given = problem.labels.labeled, problem.labels.as_matrix()
        if labeled.all():
            return Solution(given, given)
        equation = _Equation(problem.weights, labeled)
        start = component_means(given, problem.components, labeled)
        start[labeled] = given[labeled]
        groups = [start[:, first : first + _CLASSES] for first in range(0, len(start.T), _CLASSES)]
        parts, converged = zip(*problem.runner.map(equation.solve, groups, "Solving"), strict=True)
        if not all(converged):
            warn("p-Laplace learning did not converge, so scores may be off.", ConvergenceWarning)
        scores = np.hstack(parts).clip(np.finfo(np.float32).tiny, 1) * (start > 0)
        return Solution(scores, scores / scores.sum(axis=1, keepdims=True))


class _Equation:
    """The unlabelled nodes come first, by edge count, so a block's neighbours form a table."""

    def __init__(self, weights: sparse.csr_array, labeled: np.ndarray) -> None:
        self._order = np.lexsort((np.diff(weights.indptr), labeled))
        self._position = np.argsort(self._order)
        self._n_free = n_free = np.count_nonzero(~labeled)
        rows = weights[self._order[:n_free]]
        self._counts = counts = np.diff(rows.indptr)
        shares = rows.data / np.repeat(rows.sum(axis=1), counts) * _MEAN_PART
        columns = self._position[rows.indices]
        self._means = sparse.csr_array((shares, columns, rows.indptr), rows.shape)
        self._blocks, first = [], 0
        while first < n_free:
            alike = np.searchsorted(counts, counts[first] * _PADDING, side="right")
            block = slice(first, min(alike, first + max(_BLOCK_EDGES // counts[first], 1)))
            # A shorter row repeats its last neighbour, which changes neither extreme.
            places = np.minimum(np.arange(counts[block][-1])[:, None], counts[block] - 1)
            self._blocks.append((block, columns[rows.indptr[block] + places]))
            first = block.stop

    def solve(self, start: np.ndarray) -> tuple[np.ndarray, bool]:
        """The scores of some classes, and whether they converged."""
        scores, converged = self._iterate(start[self._order].astype(np.float32), None)
        scores = scores.astype(np.float64)
        if not converged:
            # Sweeps cross a long graph slowly, and a small step there proves nothing.
            scores, converged = self._iterate(scores, self._solver())
        return scores[self._position], converged

    def _solver(self) -> Solver:
        """For the Laplacian of the edges alone, since the extremes ignore the weights."""
        edges = self._means.copy()
        edges.data[:] = 1
        matrix = sparse.diags_array(self._counts.astype(np.float64)) - edges[:, : self._n_free]
        return Solver(matrix, Runner(1))

    def _iterate(self, scores: np.ndarray, solver: Solver | None) -> tuple[np.ndarray, bool]:
        free, means = scores[: self._n_free], self._means.astype(scores.dtype, copy=False)

        def step(guess: np.ndarray) -> np.ndarray:
            free[:] = guess
            if solver:
                target = means @ scores
                self._sweep(scores, target, target)
                errors = (target - guess) * self._counts[:, None]
                free[:] += _CORRECTION * solver.solve(errors, 1e-3)
            mean = means @ scores
            for _ in range(_SWEEPS):
                self._sweep(scores, mean, free)
            return free.copy()

        n_steps = _MAX_STEPS if solver else _QUICK_STEPS
        free[:], converged = fixed_point(step, free.copy(), _TOLERANCE, n_steps)
        return scores, converged

    def _sweep(self, scores: np.ndarray, mean: np.ndarray, out: np.ndarray) -> None:
        for block, table in self._blocks:
            neighbors = scores.take(table, axis=0)
            extremes = np.maximum.reduce(neighbors)
            extremes += np.minimum.reduce(neighbors)
            extremes *= (1 - _MEAN_PART) / 2
            np.add(extremes, mean[block], out=out[block])


_MEMORY = 5  # More past steps save few iterations, and cost a pass each.
_RIDGE = 1e-6  # Past steps are nearly parallel.


def fixed_point(
    step: Callable[[np.ndarray], np.ndarray], start: np.ndarray, tolerance: float, max_steps: int
) -> tuple[np.ndarray, bool]:
    """Seek ``step(x) = x``, where each column is a problem of its own.

    Returns the last result of `step`, and whether it moved no entry by more than `tolerance`.
    """
    n_rows, n_columns = start.shape
    change_gaps, result_gaps = np.zeros((2, n_columns, _MEMORY, n_rows), start.dtype)
    gram = np.zeros((n_columns, _MEMORY, _MEMORY))
    guess, last = start, None
    for count in range(max_steps):
        result = step(guess)
        change, values = np.subtract(result.T, guess.T, order="C"), result.T.copy()
        if abs(change).max() <= tolerance:
            return result, True
        if last is not None:
            slot = count % _MEMORY
            np.subtract(change, last[0], out=change_gaps[:, slot])
            np.subtract(values, last[1], out=result_gaps[:, slot])
            gram[:, slot] = gram[:, :, slot] = (change_gaps @ change_gaps[:, slot, :, None])[..., 0]
        last = change, values
        # The mix of past steps that best cancels the change.
        ridge = np.eye(_MEMORY) * (_RIDGE * gram + np.finfo(start.dtype).tiny)
        mix = np.linalg.solve(gram + ridge, change_gaps @ change[:, :, None]).astype(start.dtype)
        guess = (values - (mix.transpose(0, 2, 1) @ result_gaps)[:, 0]).T
    return result, False
