"""The linear algebra of manifold regularization, with no n by n kernel.

A function is ``f = features @ w + h``: a smooth part, and one free offset a row. It minimizes

    sum over labelled rows (f - y)**2 + intrinsic f'Lf + ambient (|h|**2 + ridge |w|**2)

With the sparse ``A = J + intrinsic L + ambient I``, where J marks the labelled rows, the best h
for a given w makes ``f = A^-1 (J y + ambient features @ w)``. That leaves a small system in w.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.exceptions import ConvergenceWarning

from ..._utils.blocks import Runner, one_blas_thread
from ..._utils.options import warn
from ..linear import Solver

_TOLERANCE = 1e-8  # Far below any target's noise.
_MAX_ITERATIONS = 1000  # A sound problem takes a handful.


def scaled_laplacian(adjacency: sparse.csr_array) -> sparse.csr_array:
    """``D - W`` over the mean degree, so that the scale of the weights does not matter."""
    degrees = adjacency.sum(axis=1)
    return sparse.csr_array(sparse.diags_array(degrees) - adjacency) / (degrees.mean() or 1.0)


@dataclass(frozen=True)
class Regularizer:
    """The terms that do not depend on the labels."""

    laplacian: sparse.csr_array
    features: np.ndarray
    ambient: float
    ridge: float
    runner: Runner

    def solve(
        self, intrinsic: float, rows: np.ndarray, targets: np.ndarray, tolerance: float = _TOLERANCE
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values f of all rows, and the weights w, for the `targets` of some `rows`."""
        n_rows = len(self.features)
        marks, sources = np.zeros(n_rows), np.zeros((n_rows, targets.shape[1]))
        marks[rows], sources[rows] = 1, targets
        with one_blas_thread():
            if not intrinsic:
                return self._without_graph(rows, sources)
            matrix = sparse.diags_array(marks + self.ambient) + intrinsic * self.laplacian
            solver = Solver(sparse.csr_array(matrix), self.runner)
            solved = solver.solve(np.column_stack([sources, np.ones(n_rows)]), tolerance)
            # The last column bounds the smooth part's share in any value. That share is mostly
            # tiny, and the solves for it may be as much rougher.
            values, share = solved[:, :-1], self.ambient * solved[:, -1].max()

            def pulled(smooth: np.ndarray) -> np.ndarray:
                if share <= tolerance:
                    return np.zeros(smooth.shape)
                return self.ambient * solver.solve(smooth, min(tolerance / share, 0.1))

            weights = self._weights(pulled, self.features.T @ values, tolerance)
            return values + pulled(self.features @ weights), weights

    def _without_graph(
        self, rows: np.ndarray, sources: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        known = self.features[rows]
        normal = known.T @ known + self.ridge * (1 + self.ambient) * np.eye(known.shape[1])
        weights = np.linalg.solve(normal, known.T @ sources[rows])
        values = self.features @ weights
        values[rows] += (sources[rows] - values[rows]) / (1 + self.ambient)
        return values, weights

    def _weights(
        self, pulled: Callable[[np.ndarray], np.ndarray], pull: np.ndarray, tolerance: float
    ) -> np.ndarray:
        """Solve ``(F'F + ridge I - ambient F' A^-1 F) w = pull`` by conjugate gradients.

        The last term is small but for a few directions, so the rest is a good preconditioner,
        and a handful of sparse solves stand in for one a feature.
        """
        features, shape = self.features, pull.shape
        normal = features.T @ features + self.ridge * np.eye(shape[0])
        factor = linalg.cho_factor(normal + 1e-13 * np.trace(normal) * np.eye(shape[0]))

        def apply(flat: np.ndarray) -> np.ndarray:
            weights = flat.reshape(shape)
            smooth = features @ weights
            resisted = smooth - pulled(smooth)
            return (features.T @ resisted + self.ridge * weights).ravel()

        def precondition(flat: np.ndarray) -> np.ndarray:
            return linalg.cho_solve(factor, flat.reshape(shape)).ravel()

        size = pull.size, pull.size
        weights, failed = cg(
            LinearOperator(size, apply, dtype=np.float64),
            pull.ravel(),
            M=LinearOperator(size, precondition, dtype=np.float64),
            rtol=tolerance,
            maxiter=_MAX_ITERATIONS,
        )
        if failed:
            warn("The kernel's weights did not converge. Raise ridge.", ConvergenceWarning)
        return weights.reshape(shape)
