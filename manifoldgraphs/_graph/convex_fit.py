"""The convex fits behind the N-fitted and SIS graphs, each solved exactly as one NNLS problem."""

import numpy as np
from scipy import sparse
from scipy.optimize import nnls

from .._inputs.features import Matrix
from .offsets import local_offsets

RIDGE = 1e-6
"""Makes a fit unique where neighbours outnumber dimensions; a share of their mean square."""

_NOISE = 1e-7  # A coefficient under this share of the largest comes from the ridge.


def fit_neighborhood(origins: Matrix, points: Matrix, indices: np.ndarray) -> tuple[np.ndarray]:
    """Weights of zero or more that sum to 1 and best rebuild each origin from its neighbours."""
    offsets = local_offsets(origins, points, indices)
    gram = offsets @ offsets.transpose(0, 2, 1)
    size = np.einsum("ijj->i", gram) / indices.shape[1]
    gram /= np.where(size > 0, size, 1)[:, None, None]
    return (_shares(_minimize(gram, np.ones(indices.shape))),)


def fit_l1(
    origins: Matrix, points: Matrix, indices: np.ndarray, *, noise: float, height: float
) -> tuple[np.ndarray]:
    """Shares of the ``a >= 0`` that minimizes ``|x - D a|^2 / 2 + noise * |a|_1``.

    x and the columns of D are rows with `height` appended, scaled to length 1. The extra
    coordinate keeps the difference between a row and its multiples.
    """
    n_rows, width = indices.shape
    if sparse.issparse(points):
        rows = sparse.vstack([origins, points[indices.ravel()]], format="csr")
        zeros = sparse.csr_array(origins.shape)
    else:
        rows, zeros = np.vstack([origins, points[indices.ravel()]]), np.zeros(origins.shape)
    members = np.column_stack(
        [np.arange(n_rows), n_rows + np.arange(indices.size).reshape(n_rows, width)]
    )
    vectors = local_offsets(zeros, rows, members)
    gram = vectors @ vectors.transpose(0, 2, 1) + height**2
    lengths = np.sqrt(np.einsum("ijj->ij", gram))
    gram /= lengths[:, :, None] * lengths[:, None, :]
    return (_shares(_minimize(gram[:, 1:, 1:], gram[:, 0, 1:] - noise)),)


def _minimize(gram: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """For each row, the ``a >= 0`` that minimizes ``a' gram a / 2 - linear' a``."""
    from_factor = np.linalg.cholesky(gram + RIDGE * np.eye(gram.shape[1]))
    # Up to scale, that is the NNLS solution of [factor'; linear'] a = [0; 1].
    systems = np.concatenate([from_factor.transpose(0, 2, 1), linear[:, None, :]], axis=1)
    target = np.zeros(systems.shape[1])
    target[-1] = 1
    return np.array([nnls(system, target, maxiter=100 * len(target))[0] for system in systems])


def _shares(coefficients: np.ndarray) -> np.ndarray:
    """Rows that sum to 1. A fit that chose nothing falls back on the nearest neighbour."""
    coefficients[coefficients < _NOISE * coefficients.max(axis=1, keepdims=True)] = 0
    coefficients[~coefficients.any(axis=1), 0] = 1
    return coefficients / coefficients.sum(axis=1, keepdims=True)
