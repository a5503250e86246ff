"""Sparse linear systems, each solved by factorization or by iteration, whichever is cheaper."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, SuperLU, gcrotmk, splu
from sklearn.exceptions import ConvergenceWarning

from .._utils.blocks import Runner, one_blas_thread
from .._utils.options import warn
from .coarsen import permuted
from .conjugate import MAX_ITERATIONS, ConjugateGradients

TOLERANCE = 1e-11  # A solution then agrees with a dense solve to about 1e-8.

_FACTOR_WORK = 1000  # The iteration takes about this many operations for each entry of the matrix.

# The factors of a flat graph hold about ten times its entries. Past this many, they take gigabytes.
_FILL = 10
_MODEST_ENTRIES = 1e8

# A factorization rescues a stalled iteration, unless it would hold more entries than this.
_FACTOR_ENTRIES = 2e8

_MOST_ROUNDS = 100  # A round of GCROT has about twenty steps. Most graphs take under ten rounds.

_TOO_WIDE = (
    "The graph's equations have no solution in floating point, as its weights span too many "
    "orders of magnitude. Widen their bandwidth, or remove the lightest edges."
)


class Solver:
    """Solves ``matrix @ x = b`` for a symmetric positive definite matrix, and many b.

    A graph of few intrinsic dimensions has a narrow band and is factorized, if that takes little
    memory. Any other would fill in, and is solved by conjugate gradients.
    """

    def __init__(self, matrix: sparse.csr_array, runner: Runner | None = None) -> None:
        matrix = sparse.csr_array(matrix)
        n_nodes = matrix.shape[0]
        self._matrix = matrix
        self._runner = runner or Runner()
        self._order = reverse_cuthill_mckee(matrix, symmetric_mode=True)
        self._positions = np.empty_like(self._order)
        self._positions[self._order] = np.arange(n_nodes)

        first_neighbors = np.minimum.reduceat(self._positions[matrix.indices], matrix.indptr[:-1])
        row_widths = self._positions - first_neighbors
        self._bandwidth = float(np.sqrt(np.mean(row_widths**2.0)))

        # A factorization's work is mostly one dense block, which is as wide as the band.
        is_flat = self._bandwidth**3 <= _FACTOR_WORK * matrix.nnz
        factor_entries = min(self._bandwidth * n_nodes, _FILL * matrix.nnz)
        self.factorizes = is_flat and factor_entries <= _MODEST_ENTRIES

    def solve(self, rhs: np.ndarray, tolerance: float = TOLERANCE) -> np.ndarray:
        """The solution for each column of `rhs`. One that has not converged warns."""
        columns = rhs.reshape(len(rhs), -1).astype(np.float64, copy=False)
        if self.factorizes:
            solution = self._by_factorization(columns)
        else:
            solution = self._by_iteration(columns, tolerance)
        if not np.isfinite(solution).all():
            raise ValueError(_TOO_WIDE)
        return solution.reshape(rhs.shape)

    def _by_factorization(self, columns: np.ndarray) -> np.ndarray:
        with one_blas_thread():
            return self._factors.solve(columns[self._order])[self._positions]

    def _by_iteration(self, columns: np.ndarray, tolerance: float) -> np.ndarray:
        solution, converged = self._iteration.solve(columns, tolerance)
        if converged:
            return solution
        if self._bandwidth**2 < _FACTOR_ENTRIES:
            self.factorizes = True
            return self._by_factorization(columns)
        warn(
            f"The solve did not converge in {MAX_ITERATIONS} iterations, so scores may be "
            "off. Weights that span many orders of magnitude are the usual cause.",
            ConvergenceWarning,
        )
        return solution

    @cached_property
    def _factors(self) -> SuperLU:
        # The matrix is symmetric, so its rows serve as the columns that SuperLU asks for.
        by_column = permuted(self._matrix, self._order).T
        try:
            return _factorize(by_column)
        except RuntimeError as error:
            raise ValueError(_TOO_WIDE) from error

    @cached_property
    def _iteration(self) -> ConjugateGradients:
        return ConjugateGradients(self._matrix, self._runner)


class AsymmetricSolver:
    """Like `Solver`, for a diagonally dominant matrix that need not be symmetric.

    With the strong components in topological order, a graph without cycles is triangular, and
    takes one sweep. On any other, that sweep preconditions the Krylov method GCROT.
    """

    def __init__(self, matrix: sparse.csr_array) -> None:
        # SciPy numbers the components in topological order. Only speed depends on that.
        _, components = connected_components(matrix, connection="strong")
        self._order = np.argsort(components, kind="stable")
        self._diagonal = matrix.diagonal()[self._order]
        ordered = matrix[self._order][:, self._order]
        self._matrix = sparse.csr_array(sparse.diags_array(1 / self._diagonal) @ ordered)
        self._is_acyclic = sparse.triu(self._matrix, 1).nnz == 0
        self.factorizes = self._is_acyclic or Solver(abs(matrix) + abs(matrix).T).factorizes

    def solve(self, rhs: np.ndarray, tolerance: float = TOLERANCE) -> np.ndarray:
        """The solution for each column of `rhs`."""
        columns = rhs[self._order] / self._diagonal[:, None]
        solution = np.empty(columns.shape)
        with one_blas_thread():
            if self.factorizes:
                solution[self._order] = self._factors.solve(columns)
            else:
                for number, column in enumerate(columns.T):
                    solution[self._order, number] = self._by_iteration(column, tolerance)
        return solution

    def _by_iteration(self, column: np.ndarray, tolerance: float) -> np.ndarray:
        sweep = LinearOperator(self._matrix.shape, self._lower_triangle.solve, dtype=np.float64)
        solution, failed = gcrotmk(
            self._matrix, column, rtol=tolerance, atol=0, maxiter=_MOST_ROUNDS, M=sweep
        )
        if failed:
            warn(
                "The solve did not converge, so scores may be off. Cycles of heavy edges that only "
                "very light ones enter are the usual cause; method='lnp' is not troubled by them.",
                ConvergenceWarning,
            )
        return solution

    @cached_property
    def _lower_triangle(self) -> SuperLU:
        triangle = sparse.tril(self._matrix, format="csc")
        return splu(triangle, permc_spec="NATURAL", diag_pivot_thresh=0)

    @cached_property
    def _factors(self) -> SuperLU:
        if self._is_acyclic:
            return self._lower_triangle
        return _factorize(self._matrix.tocsc())


def _factorize(matrix: sparse.csc_array) -> SuperLU:
    """LU factors in an order of minimum degree. A dominant diagonal needs no pivoting."""
    options = {"SymmetricMode": True}
    return splu(matrix, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
