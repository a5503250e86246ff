"""The Laplacian systems of one-way graphs, by factorization or a Krylov method."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, gcrotmk, splu
from sklearn.exceptions import ConvergenceWarning

from .._utils.blocks import Runner, one_blas_thread
from .._utils.options import warn
from .linear import TOLERANCE, Solver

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
