"""Sparse symmetric positive definite systems, by factorization or conjugate gradients."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, gcrotmk, splu
from sklearn.exceptions import ConvergenceWarning

from .._utils.blocks import Runner, one_blas_thread
from .._utils.options import warn
from .coarsen import permuted
from .conjugate import MAX_ITERATIONS, ConjugateGradients

TOLERANCE = 1e-11  # Agrees with a dense solve to about 1e-8.

_FACTOR_WORK = 1000  # Operations an entry, about what the iteration takes.

# The factors of a flat graph hold about ten times its entries. Past this many, they take gigabytes.
_FILL = 10
_MODEST_ENTRIES = 1e8

# Fill-in grows with the bandwidth; past this many entries a factorization is no way out.
_FACTOR_ENTRIES = 2e8

_TOO_WIDE = (
    "The graph's equations have no solution in floating point, as its weights span too many "
    "orders of magnitude. Widen their bandwidth, or remove the lightest edges."
)


class Solver:
    """Solves ``matrix @ x = b`` for many right-hand sides.

    A graph of few intrinsic dimensions has a narrow band and is factorized, if that takes little
    memory. Any other would fill in, and is solved by iteration.
    """

    def __init__(self, matrix: sparse.csr_array, runner: Runner | None = None) -> None:
        self._runner = runner or Runner()
        self._matrix = matrix = sparse.csr_array(matrix)
        self._order = reverse_cuthill_mckee(matrix, symmetric_mode=True)
        self._position = np.empty_like(self._order)
        self._position[self._order] = np.arange(len(self._order))
        first = np.minimum.reduceat(self._position[matrix.indices], matrix.indptr[:-1])
        self._bandwidth = float(np.sqrt(np.mean((self._position - first) ** 2.0)))
        flat = self._bandwidth**3 <= _FACTOR_WORK * matrix.nnz
        entries = min(self._bandwidth * matrix.shape[0], _FILL * matrix.nnz)
        self.factorizes = flat and entries <= _MODEST_ENTRIES

    @cached_property
    def _factor(self) -> Any:
        # The matrix is symmetric, so its rows serve as the columns that SuperLU asks for.
        try:
            return splu(
                permuted(self._matrix, self._order).T,
                permc_spec="MMD_AT_PLUS_A",
                diag_pivot_thresh=0,
                options={"SymmetricMode": True},
            )
        except RuntimeError as error:
            raise ValueError(_TOO_WIDE) from error

    @cached_property
    def _iteration(self) -> ConjugateGradients:
        return ConjugateGradients(self._matrix, self._runner)

    def solve(self, rhs: np.ndarray, tolerance: float = TOLERANCE) -> np.ndarray:
        """The solution for each column of `rhs`. One that has not converged warns."""
        columns = rhs.reshape(len(rhs), -1).astype(np.float64, copy=False)
        if not self.factorizes:
            solution, converged = self._iteration.solve(columns, tolerance)
            self.factorizes = not converged and self._bandwidth**2 < _FACTOR_ENTRIES
            if not converged and not self.factorizes:
                warn(
                    f"The solve did not converge in {MAX_ITERATIONS} iterations, so scores may be "
                    "off. Weights that span many orders of magnitude are the usual cause.",
                    ConvergenceWarning,
                )
        if self.factorizes:
            with one_blas_thread():
                solution = self._factor.solve(columns[self._order])[self._position]
        if not np.isfinite(solution).all():
            raise ValueError(_TOO_WIDE)
        return solution.reshape(rhs.shape)


_MOST_ROUNDS = 100  # Of about twenty steps each. A graph that is not flat takes under ten.


class AsymmetricSolver:
    """Like `Solver`, for a diagonally dominant matrix that need not be symmetric.

    With the strong components in topological order, a graph without cycles is triangular, and
    takes one sweep. On any other, that sweep is the preconditioner.
    """

    def __init__(self, matrix: sparse.csr_array, runner: Runner | None = None) -> None:
        # SciPy numbers the components as it finishes them. Only speed depends on that.
        self._order = np.argsort(
            connected_components(matrix, connection="strong")[1], kind="stable"
        )
        self._diagonal = matrix.diagonal()[self._order]
        ordered = matrix[self._order][:, self._order]
        self._matrix = sparse.csr_array(sparse.diags_array(1 / self._diagonal) @ ordered)
        self._acyclic = not sparse.triu(self._matrix, 1).nnz
        self.factorizes = self._acyclic or Solver(abs(matrix) + abs(matrix).T).factorizes

    @cached_property
    def _sweep(self) -> Any:
        return splu(sparse.tril(self._matrix, format="csc"), "NATURAL", diag_pivot_thresh=0)

    @cached_property
    def _factor(self) -> Any:
        if self._acyclic:
            return self._sweep
        options = {"SymmetricMode": True}
        return splu(self._matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)

    def solve(self, rhs: np.ndarray, tolerance: float = TOLERANCE) -> np.ndarray:
        """The solution for each column of `rhs`."""
        columns = rhs[self._order] / self._diagonal[:, None]
        solution = np.empty(columns.shape)
        with one_blas_thread():
            if self.factorizes:
                solution[self._order] = self._factor.solve(columns)
            else:
                for place, column in enumerate(columns.T):
                    solution[self._order, place] = self._iterate(column, tolerance)
        return solution

    def _iterate(self, column: np.ndarray, tolerance: float) -> np.ndarray:
        sweep = LinearOperator(self._matrix.shape, self._sweep.solve, dtype=np.float64)
        found, failed = gcrotmk(
            self._matrix, column, rtol=tolerance, atol=0, maxiter=_MOST_ROUNDS, M=sweep
        )
        if failed:
            warn(
                "The solve did not converge, so scores may be off. Cycles of heavy edges that only "
                "very light ones enter are the usual cause; method='lnp' is not troubled by them.",
                ConvergenceWarning,
            )
        return found
