"""Sparse symmetric positive definite systems, by factorization or conjugate gradients."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu
from sklearn.exceptions import ConvergenceWarning

from .._inputs.blocks import Runner, one_blas_thread
from .._inputs.options import warn

TOLERANCE = 1e-11
MAX_ITERATIONS = 5000

# Fill-in grows with the bandwidth; past this many entries a factorization is no way out.
_FACTOR_ENTRIES = 2e8


class Solver:
    """Solves ``matrix @ x = b`` for many right-hand sides."""

    def __init__(self, matrix: sparse.csr_array, runner: Runner | None = None) -> None:
        self._runner = runner or Runner()
        # A unit diagonal is the Jacobi preconditioner, and frees both ways from the weights' scale.
        self._scale = matrix.diagonal() ** -0.5
        scaling = sparse.diags_array(self._scale)
        self._matrix = sparse.csr_array(scaling @ matrix @ scaling)
        order = reverse_cuthill_mckee(self._matrix, symmetric_mode=True)
        position = np.argsort(order)
        reach = position - np.minimum.reduceat(
            position[self._matrix.indices], self._matrix.indptr[:-1]
        )
        self._bandwidth = float(np.sqrt(np.mean(reach.astype(np.float64) ** 2)))
        self.factorizes = self._bandwidth**3 < 2000 * self._matrix.nnz

    @cached_property
    def _factor(self) -> Any:
        return splu(
            self._matrix.tocsc(),
            permc_spec="MMD_AT_PLUS_A",
            diag_pivot_thresh=0,
            options={"SymmetricMode": True},
        )

    def solve(self, rhs: np.ndarray, tolerance: float = TOLERANCE) -> np.ndarray:
        """The solution for each column of `rhs`. One that has not converged warns."""
        scaled = rhs.reshape(len(rhs), -1) * self._scale[:, None]
        if not self.factorizes:
            solution, converged = self._iterate(scaled, tolerance)
            self.factorizes = not converged and self._bandwidth**2 < _FACTOR_ENTRIES
            if not converged and not self.factorizes:
                warn(
                    f"The solve did not converge in {MAX_ITERATIONS} iterations, so scores may be "
                    "off. Weights that span many orders of magnitude are the usual cause.",
                    ConvergenceWarning,
                )
        if self.factorizes:
            with one_blas_thread():
                solution = self._factor.solve(scaled)
        return (solution * self._scale[:, None]).reshape(rhs.shape)

    def _iterate(self, rhs: np.ndarray, tolerance: float) -> tuple[np.ndarray, bool]:
        solution, residual, direction = np.zeros_like(rhs), rhs.copy(), rhs.copy()
        size = np.einsum("ij,ij->j", residual, residual)
        goal = tolerance**2 * size
        for _ in range(MAX_ITERATIONS):
            active = size > goal
            if not active.any():
                return solution, True
            image = self._matrix @ direction
            step = active * size / np.where(active, np.einsum("ij,ij->j", direction, image), 1)
            solution += step * direction
            residual -= step * image
            size, previous = np.einsum("ij,ij->j", residual, residual), size
            direction *= active * size / np.where(active, previous, 1)
            direction += residual
        return solution, False
