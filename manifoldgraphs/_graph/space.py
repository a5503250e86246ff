"""The coordinates in which distances are measured: centred, and of a size near 1."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._inputs.types import Matrix
from .._inputs.weights import compact

METRICS = ("euclidean", "cosine")
SAMPLE_ROWS = 4096  # Gives means and variances to about 2%.

# Below this many numbers, float64 costs nothing and makes every input type give one graph.
_LARGE_CELLS = 2**24

# How many times the size of the other rows a value may be, if both are to be squared.
_MOST_RANGE: dict[type, float] = {np.float32: 2.0**56, np.float64: 1e120}


@dataclass(frozen=True)
class Space:
    """The map ``((x - centre) * scale) @ basis``, after unit length for the cosine metric.

    A matrix product loses the distances of data far from the origin, hence the centre. Sparse rows
    have none. `scale` is one number, or one for each column. `bounds` holds the lowest and highest
    value of each column, to which fill values are clipped first.
    """

    cosine: bool
    centre: np.ndarray | None
    scale: float | np.ndarray
    dtype: type = np.float64
    basis: np.ndarray | None = None
    bounds: np.ndarray | None = None

    @classmethod
    def fit(
        cls, sample: Matrix, metric: str, n_rows: int, bounds: np.ndarray | None = None
    ) -> "Space":
        """Choose the map from a sample of the `n_rows` rows."""
        if bounds is not None:
            sample = np.clip(sample, bounds[0], bounds[1])
        is_single = sample.dtype.itemsize <= 4
        cosine = metric == "cosine"
        sample = unit_rows(sample) if cosine else sample.astype(np.float64, copy=False)

        few = sample[:: max(sample.shape[0] // 128, 1)]
        if sparse.issparse(sample):
            centre = None
            extent = abs(sample).max()
            usual = _usual_size(few)
        else:
            centre = np.median(few, axis=0)  # Unlike the mean, it resists outliers.
            extent = max((sample.max(axis=0) - centre).max(), (centre - sample.min(axis=0)).max())
            usual = _usual_size(few - centre)
        _check_range(extent, usual, np.float64)

        is_large = centre is not None and n_rows * sample.shape[1] > _LARGE_CELLS
        # Beside a far outlier, the usual rows' squares would vanish in float32.
        suits_float32 = is_large and is_single and extent <= 1e10 * usual
        dtype = np.float32 if suits_float32 else np.float64
        scale = 2.0 ** -int(np.frexp(extent)[1])  # With a power of two, whole numbers stay exact.
        return cls(cosine, centre, scale, dtype, bounds=bounds)

    def transform(self, X: Matrix) -> Matrix:
        """New rows in this space, sparse if and only if the fitted rows were."""
        if self.bounds is not None:
            X = np.clip(as_dense(X), self.bounds[0], self.bounds[1])
        if self.cosine:
            X = unit_rows(X)
        if self.centre is None:
            points = compact(sparse.csr_array(X, dtype=np.float64) * self.scale)
            values = points.data
        else:
            points = np.subtract(as_dense(X), self.centre, order="C")
            points *= self.scale
            values = points
        peak = max(values.max(initial=0), -values.min(initial=0))
        _check_range(peak, 1, self.dtype)
        if self.basis is not None:
            # This product is in float64, so that equal rows stay equal wherever they fall in it.
            points = points @ self.basis
        return points.astype(self.dtype, copy=False)

    def is_blank(self, X: Matrix) -> np.ndarray:
        """A mask of the rows that have no distance to any other: zeros, under the cosine metric."""
        if self.cosine:
            return zero_rows(X)
        return np.zeros(X.shape[0], bool)

    def to_metric(self, distances: np.ndarray) -> np.ndarray:
        """Distances of a space from `fit`, in the units of the user's metric."""
        distances = distances / self.scale
        if self.cosine:
            return distances**2 / 2
        return distances


def _check_range(peak: float, usual: float, dtype: type) -> None:
    most = _MOST_RANGE[dtype]
    if not peak / most <= usual:
        raise ValueError(
            f"X has a value over {most:.0e} times the spread of the other rows, too far out to "
            "measure distances. If it marks missing data, fill it or drop its row."
        )


def _usual_size(offsets: Matrix) -> float:
    """The largest entry of a typical row that is not all zeros."""
    peaks = _row_peaks(offsets)
    if not peaks.any():
        return np.inf
    return float(np.median(peaks[peaks > 0]))


def _row_peaks(X: Matrix) -> np.ndarray:
    return as_dense(abs(X).max(axis=1)).ravel()


def as_dense(X: Matrix) -> np.ndarray:
    """X as an array, which is X itself unless it is sparse."""
    return X if isinstance(X, np.ndarray) else X.toarray()


def zero_rows(X: Matrix) -> np.ndarray:
    """A mask of the rows that are all zeros."""
    return np.ravel((X != 0).sum(axis=1)) == 0


def unit_rows(X: Matrix) -> Matrix:
    """Rows scaled to length 1. A row of zeros stays so."""
    X = X.astype(np.float64, copy=False)
    # Each row is first divided by its peak, or its squares could overflow or vanish.
    peaks = _row_peaks(X)
    X = _scale_rows(X, 1 / np.where(peaks, peaks, 1))
    squares = np.where(peaks, squared_norms(X), 1)
    return _scale_rows(X, squares**-0.5)


def _scale_rows(X: Matrix, factors: np.ndarray) -> Matrix:
    if sparse.issparse(X):
        return sparse.diags_array(factors) @ X
    return X * factors[:, None]


def squared_norms(X: Matrix) -> np.ndarray:
    """The squared length of each row."""
    if isinstance(X, np.ndarray):
        return np.einsum("ij,ij->i", X, X)
    return X.multiply(X).sum(axis=1)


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
    if not len(positive):
        return squares <= 0
    usual = np.sort(positive)[int(usual_share * (len(positive) - 1))]  # `quantile` is far slower.
    return squares <= factor**2 * usual


def without_outliers(sample: Matrix, usual_share: float = 0.99) -> Matrix:
    """The `inliers` among centred rows."""
    is_inlier = inliers(squared_norms(sample), usual_share)
    return sample[np.flatnonzero(is_inlier)]
