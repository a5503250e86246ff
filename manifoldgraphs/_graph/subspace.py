"""The principal subspace in which local covariances can be estimated."""

import numpy as np
from scipy import linalg, sparse
from sklearn.decomposition import PCA

from .._inputs.features import Matrix
from .space import inliers, squared_norms

_NO_VARIANCE = 1e-10  # Of the largest variance: rounding.
_DENSE_COLUMNS = 1500  # Past this a dense decomposition takes seconds.

# A noise floor is a run of near-equal variances, far below the one before it.
_FLOOR_LENGTH = 3
_FLOOR_RANGE = 2
_FLOOR_DROP = 10


def principal_basis(sample: Matrix, max_dimension: int) -> np.ndarray | None:
    """Orthonormal columns that span the rows' main directions; None if all are needed."""
    offsets = sample if sparse.issparse(sample) else sample - np.median(sample, axis=0)
    usual = sample[np.flatnonzero(inliers(squared_norms(offsets), 0.9))]
    variances, basis = _leading_components(usual, max_dimension)
    kept = max(int(np.count_nonzero(variances > _NO_VARIANCE * variances[0])), 1)
    for start in range(2, kept - _FLOOR_LENGTH + 1):
        if (
            variances[start] < _FLOOR_RANGE * variances[kept - 1]
            and variances[start - 1] > _FLOOR_DROP * variances[start]
        ):
            kept = start
            break
    if kept == sample.shape[1] and not sparse.issparse(sample):
        return None
    return np.ascontiguousarray(basis[:, :kept])


def _leading_components(sample: Matrix, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Exact components, since a randomized sketch would depend on the rotation of the rows."""
    n_rows, n_columns = sample.shape
    sample = sample.astype(np.float64, copy=False)
    if abs(sample[1:] - sample[:-1]).sum() == 0:
        return np.zeros(1), np.eye(n_columns, 1)
    if n_columns > _DENSE_COLUMNS and count < min(n_rows, n_columns) - 1:
        pca = PCA(count, svd_solver="arpack", random_state=0).fit(sample)
        return pca.explained_variance_, pca.components_.T
    dense = sample.toarray() if sparse.issparse(sample) else sample
    centred = dense - dense.mean(axis=0)
    if n_rows < n_columns:
        _, lengths, components = linalg.svd(centred, full_matrices=False)
        return lengths[:count] ** 2, components[:count].T
    leading = max(n_columns - count, 0), n_columns - 1
    variances, basis = linalg.eigh(centred.T @ centred, subset_by_index=leading)
    return variances[::-1], basis[:, ::-1]
