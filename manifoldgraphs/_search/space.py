"""The coordinates in which distances are measured: centred, and of size near 1."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._inputs.features import Matrix

METRICS = ("euclidean", "cosine")
SAMPLE_ROWS = 4096

# Below this many numbers, float64 costs nothing and makes every input type give one graph.
_LARGE_CELLS = 2**24


def unit_rows(X: Matrix) -> Matrix:
    """Rows scaled to length 1."""
    X = X.astype(np.float64, copy=False)
    peaks = abs(X).max(axis=1)
    peaks = peaks.toarray().ravel() if sparse.issparse(peaks) else peaks
    if not peaks.all():
        raise ValueError(
            "X has a row of zeros, such as an empty document, which has no cosine distance. "
            "Keep the others with X[np.ravel(abs(X).sum(axis=1)) > 0]."
        )
    X = _scale_rows(X, 1 / peaks)
    return _scale_rows(X, squared_norms(X) ** -0.5)


def _scale_rows(X: Matrix, factors: np.ndarray) -> Matrix:
    return sparse.diags_array(factors) @ X if sparse.issparse(X) else X * factors[:, None]


def squared_norms(X: Matrix) -> np.ndarray:
    """The squared length of each row."""
    return X.multiply(X).sum(axis=1) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)


def sample_rows(n_rows: int, size: int, seed: int = 0) -> np.ndarray:
    """Sorted positions of at most `size` rows."""
    if n_rows <= size:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=False))


@dataclass(frozen=True)
class Space:
    """The map ``((x - centre) * scale) @ basis``, after unit length for the cosine metric.

    A matrix product loses the distances of data far from the origin, hence the centre.
    """

    cosine: bool
    centre: np.ndarray | None
    scale: Any
    dtype: Any = np.float64
    basis: np.ndarray | None = None

    @classmethod
    def fit(cls, sample: Matrix, metric: str, n_rows: int) -> "Space":
        """Choose the map from a sample of the `n_rows` rows."""
        large = n_rows * sample.shape[1] > _LARGE_CELLS and not sparse.issparse(sample)
        dtype = np.float32 if large and sample.dtype.itemsize <= 4 else np.float64
        cosine = metric == "cosine"
        sample = unit_rows(sample) if cosine else sample.astype(np.float64, copy=False)
        if sparse.issparse(sample):
            centre, extent = None, abs(sample).max()
        else:
            # A median resists outliers; with a power of two, whole numbers stay exact.
            centre = np.median(sample[:: max(len(sample) // 128, 1)], axis=0)
            extent = max((sample.max(axis=0) - centre).max(), (centre - sample.min(axis=0)).max())
        return cls(cosine, centre, 2.0 ** -int(np.frexp(extent)[1]), dtype)

    def transform(self, X: Matrix) -> Matrix:
        """New rows in this space, sparse if and only if the fitted rows were."""
        if self.cosine:
            X = unit_rows(X)
        if self.centre is None:
            points = sparse.csr_array(X, dtype=np.float64) * self.scale
        else:
            points = np.subtract(X.toarray() if sparse.issparse(X) else X, self.centre, order="C")
            points *= self.scale
        # In float64, so that equal rows stay equal wherever they fall in the product.
        points = points if self.basis is None else points @ self.basis
        return points.astype(self.dtype, copy=False)

    def to_metric(self, distances: np.ndarray) -> np.ndarray:
        """Distances of a space from `fit`, in the units of the user's metric."""
        distances = distances / self.scale
        return distances**2 / 2 if self.cosine else distances
