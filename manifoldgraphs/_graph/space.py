"""The coordinates in which distances are measured: centred, and of size near 1."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._inputs.features import Matrix

METRICS = ("euclidean", "cosine")
SAMPLE_ROWS = 4096  # Gives means and variances to about 2%.

# Below this many numbers, float64 costs nothing and makes every input type give one graph.
_LARGE_CELLS = 2**24

# How many times the size of the other rows a value may be, if both are to be squared.
_MOST_RANGE = {np.float32: 2.0**56, np.float64: 1e120}


def _check_range(peak: float, usual: float, dtype: Any) -> None:
    if not peak / _MOST_RANGE[dtype] <= usual:
        raise ValueError(
            f"X has a value over {_MOST_RANGE[dtype]:.0e} times the spread of the other rows, too "
            "far out to measure distances. If it marks missing data, fill it or drop its row."
        )


def _row_peaks(X: Matrix) -> np.ndarray:
    peaks = abs(X).max(axis=1)
    return peaks.toarray().ravel() if sparse.issparse(peaks) else peaks


def _usual_size(offsets: Matrix) -> float:
    """The largest entry of a typical row that is not all zeros."""
    peaks = _row_peaks(offsets)
    return float(np.median(peaks[peaks > 0])) if peaks.any() else np.inf


def unit_rows(X: Matrix) -> Matrix:
    """Rows scaled to length 1. A row of zeros stays so."""
    X = X.astype(np.float64, copy=False)
    peaks = _row_peaks(X)
    X = _scale_rows(X, 1 / np.where(peaks, peaks, 1))
    return _scale_rows(X, np.where(peaks, squared_norms(X), 1) ** -0.5)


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


def inliers(squares: np.ndarray, usual_share: float, factor: float = 10) -> np.ndarray:
    """A mask of the squared lengths within `factor` times the length that `usual_share` keep to.

    The others are so far out that they alone would set means and variances.
    """
    positive = squares[squares > 0]
    usual = np.quantile(positive, usual_share, method="lower") if len(positive) else 0
    return squares <= factor**2 * usual


def without_outliers(sample: Matrix, usual_share: float = 0.99) -> Matrix:
    """The `inliers` among centred rows."""
    return sample[np.flatnonzero(inliers(squared_norms(sample), usual_share))]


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
    bounds: np.ndarray | None = None
    """The lowest and highest value of each column, to which fill values are clipped first."""

    @classmethod
    def fit(cls, sample: Matrix, metric: str, n_rows: int, bounds: Any = None) -> "Space":
        """Choose the map from a sample of the `n_rows` rows."""
        large = n_rows * sample.shape[1] > _LARGE_CELLS and not sparse.issparse(sample)
        sample = sample if bounds is None else np.clip(sample, *bounds)
        dtype = np.float32 if large and sample.dtype.itemsize <= 4 else np.float64
        cosine = metric == "cosine"
        sample = unit_rows(sample) if cosine else sample.astype(np.float64, copy=False)
        few = sample[:: max(sample.shape[0] // 128, 1)]
        if sparse.issparse(sample):
            centre, extent, usual = None, abs(sample).max(), _usual_size(few)
        else:
            # A median resists outliers; with a power of two, whole numbers stay exact.
            centre = np.median(few, axis=0)
            extent = max((sample.max(axis=0) - centre).max(), (centre - sample.min(axis=0)).max())
            usual = _usual_size(few - centre)
        _check_range(extent, usual, np.float64)
        if extent > 1e10 * usual:  # The usual rows' squares would vanish in float32.
            dtype = np.float64
        return cls(cosine, centre, 2.0 ** -int(np.frexp(extent)[1]), dtype, bounds=bounds)

    def transform(self, X: Matrix) -> Matrix:
        """New rows in this space, sparse if and only if the fitted rows were."""
        if self.bounds is not None:
            X = np.clip(X.toarray() if sparse.issparse(X) else X, *self.bounds)
        if self.cosine:
            X = unit_rows(X)
        if self.centre is None:
            points = sparse.csr_array(X, dtype=np.float64) * self.scale
        else:
            points = np.subtract(X.toarray() if sparse.issparse(X) else X, self.centre, order="C")
            points *= self.scale
        values = points.data if sparse.issparse(points) else points
        _check_range(max(values.max(initial=0), -values.min(initial=0)), 1, self.dtype)
        # In float64, so that equal rows stay equal wherever they fall in the product.
        points = points if self.basis is None else points @ self.basis
        return points.astype(self.dtype, copy=False)

    def is_blank(self, X: Matrix) -> np.ndarray:
        """A mask of the rows that have no distance to any other: zeros, under the cosine metric."""
        return np.ravel((X != 0).sum(axis=1)) == 0 if self.cosine else np.zeros(X.shape[0], bool)

    def to_metric(self, distances: np.ndarray) -> np.ndarray:
        """Distances of a space from `fit`, in the units of the user's metric."""
        distances = distances / self.scale
        return distances**2 / 2 if self.cosine else distances
