"""Standardized principal axes: the coordinates in which a supervised learner sees the rows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from .._inputs.features import Matrix
from .._inputs.magnitudes import differ
from .._utils.blocks import Runner, row_blocks
from .space import SAMPLE_ROWS, sample_rows

_CLIP = 4  # In deviations, so that one wild value cannot rule a row.
_TAIL = 0.01  # Of a column's values, left out of its deviation at each end.

# As many axes as fit in `_CELLS` numbers, within these bounds. The upper is a small embedding.
_AXES = 64, 384
_CELLS = 2**23
_LARGE_CELLS = 2**24  # Of the rows. Past this, single precision saves much time.
_EXACT_COLUMNS = 1024  # Past this, a sketch is cheaper than the covariance, and keeps fewer axes.
_SKETCHED_AXES = 256
_SPARE_AXES, _SKETCH_STEPS = 10, 3

# Rows this wide and this empty are counts of terms. Standardizing would blow up the rare ones.
_WIDE = 256
_MOSTLY_EMPTY = 0.1
_COUNTED_ROWS = 20_000  # A sample of the usual size would miss most terms.

_TWO_VALUED_COLUMNS = 2  # A stray one may be a corner pixel.
_LEAST_MINORITY = 0.05

# Pixels and embeddings have hundreds more columns than independent directions. Tables do not.
_REDUNDANT_COLUMNS = 200


@dataclass(frozen=True, eq=False)
class Basis:
    """The map ``standardize(x) @ axes - offset``, to points with a mean squared length of 1.

    Counts of terms have no `centre`. `is_table` tells rows whose columns each mean something from
    pixels, embeddings and counts, whose columns do only together.
    """

    centre: np.ndarray | None
    scales: np.ndarray
    axes: np.ndarray
    offset: np.ndarray
    is_table: bool
    tabular: np.ndarray | None = None

    @classmethod
    def fit(cls, rows: Matrix, runner: Runner, tabular: np.ndarray | None = None) -> "Basis":
        """Choose the map from a sample. `tabular` marks the columns that each mean something."""
        n_rows, n_columns = rows.shape
        n_axes = int(np.clip(_CELLS // n_rows, *_AXES))
        sample = rows[sample_rows(n_rows, SAMPLE_ROWS)]
        is_empty = (sample != 0).sum() < _MOSTLY_EMPTY * sample.shape[0] * n_columns
        if sparse.issparse(rows) or (n_columns >= _WIDE and is_empty):
            sample = sparse.csr_array(rows[sample_rows(n_rows, _COUNTED_ROWS)], dtype=np.float64)
            centre, scales, n_two_valued = None, _rarities(sample), 0
        else:
            sample = sample.astype(np.float64)
            blocks = row_blocks(n_columns, len(sample), 2**17)
            parts = runner.map(lambda block: _column_scales(sample[:, block]), blocks)
            centre, scales, is_category = map(np.concatenate, zip(*parts, strict=True))
            n_two_valued = is_category.sum()
        standard = _standardized(sample, centre, scales)
        axes = _principal_axes(standard, n_axes, runner)
        axes = axes.astype(np.float32 if n_rows * n_columns > _LARGE_CELLS else np.float64, "C")
        points = (standard.astype(axes.dtype, copy=False) @ axes).astype(np.float64, copy=False)
        variances = points.var(axis=0)
        if centre is None or tabular is not None:
            is_table = centre is not None and tabular is not None and bool(tabular.any())
        else:  # An array does not say what its columns are.
            total = standard.var(axis=0).sum()
            redundant = np.count_nonzero(scales) - total**2 / (variances @ variances or 1)
            is_table = n_columns <= _EXACT_COLUMNS and (
                n_two_valued >= _TWO_VALUED_COLUMNS
                or (redundant < _REDUNDANT_COLUMNS and not _have_one_length(sample))
            )
        length = np.sqrt(variances.sum()) or 1.0
        axes /= length
        return cls(centre, scales, axes, points.mean(axis=0) / length, bool(is_table), tabular)

    def standardize(self, rows: Matrix) -> Matrix:
        """The columns in deviations, or 0 to 1 if two-valued. Counts become TF-IDF."""
        return _standardized(rows, self.centre, self.scales)

    def transform(self, rows: Matrix) -> np.ndarray:
        """The rows along the axes, widest first."""
        points = self.standardize(rows).astype(self.axes.dtype, copy=False) @ self.axes
        points -= self.offset
        return points.astype(np.float32, copy=False)


def _standardized(rows: Matrix, centre: np.ndarray | None, scales: np.ndarray) -> Matrix:
    if centre is None:
        weighted = sparse.csr_array(rows, dtype=np.float64) @ sparse.diags_array(scales)
        lengths = np.sqrt(weighted.multiply(weighted).sum(axis=1))
        return sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ weighted
    values = (rows.toarray() if sparse.issparse(rows) else rows) - centre
    values *= scales
    return np.clip(values, -_CLIP, _CLIP, out=values)


def _have_one_length(sample: np.ndarray) -> bool:
    """As most embeddings do."""
    lengths = np.linalg.norm(sample / (abs(sample).max() or 1), axis=1)
    low, high = np.quantile(lengths, [_TAIL, 1 - _TAIL])
    return sample.shape[1] > 3 and bool(high < 1.01 * low)


def _rarities(sample: sparse.csr_array) -> np.ndarray:
    """Inverse document frequencies, for values that peak at 1."""
    counts = (sample != 0).sum(axis=0)
    return (1 + np.log((1 + sample.shape[0]) / (1 + counts))) / (abs(sample).max() or 1.0)


def _column_scales(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's centre and factor, and whether it looks like a category."""
    columns = np.sort(np.ascontiguousarray(sample.T), axis=1)
    cut = int(_TAIL * len(sample))
    low, high = columns[:, [cut]], columns[:, [-1 - cut]]
    np.clip(columns, low, high, out=columns, where=high > low)
    low, span = columns[:, 0].copy(), columns[:, -1] - columns[:, 0]
    varies = differ(low, columns[:, -1])
    span = np.where(varies, span, 1)
    # From 0 to 1, where squares cannot overflow.
    columns -= low[:, None]
    columns /= span[:, None]
    means = columns.mean(axis=1)
    two_valued = ((columns == 0) | (columns == 1)).all(axis=1)
    deviations = np.where(two_valued, 1, columns.std(axis=1))
    is_category = two_valued & (np.minimum(means, 1 - means) >= _LEAST_MINORITY)
    return low + span * means, varies / (span * deviations), is_category


def _sparse_axes(rows: sparse.csr_array, count: int, runner: Runner) -> np.ndarray:
    """Subspace iteration (Halko, Martinsson and Tropp, 2011), on threads and in single precision.

    `randomized_svd` spends most of its time factorizing tall matrices. This needs only their Gram
    matrices, which is accurate enough because the variances of terms span few orders.
    """
    rows, width = rows.astype(np.float32), min(count + _SPARE_AXES, rows.shape[0])

    def times(matrix: Matrix, dense: np.ndarray) -> np.ndarray:
        blocks = row_blocks(width, 1, 64)
        return np.hstack(runner.map(lambda block: matrix @ dense[:, block], blocks))

    def turn(dense: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rotation that makes the columns orthogonal, and their lengths then, longest first."""
        dense = dense.astype(np.float64)
        squares, vectors = np.linalg.eigh(dense.T @ dense)
        lengths = np.sqrt(np.maximum(squares, 1e-10 * squares[-1] + 1e-30))
        return vectors[:, ::-1].astype(np.float32), lengths[::-1].astype(np.float32)

    points = np.random.default_rng(0).standard_normal((rows.shape[0], width), np.float32)
    for _ in range(_SKETCH_STEPS):
        axes = times(rows.T, points)
        axes = axes @ np.divide(*turn(axes))
        points = times(rows, axes)
    return axes @ turn(points)[0][:, :count]


def _principal_axes(standard: Matrix, count: int, runner: Runner) -> np.ndarray:
    if standard.shape[1] > _EXACT_COLUMNS and sparse.issparse(standard):
        return _sparse_axes(standard, min(count, _SKETCHED_AXES), runner)
    if standard.shape[1] > _EXACT_COLUMNS:
        return randomized_svd(standard, min(count, _SKETCHED_AXES), n_iter=2, random_state=0)[2].T
    products = standard.T @ standard
    products = products.toarray() if sparse.issparse(products) else products
    axes = np.linalg.eigh(products)[1]
    return np.ascontiguousarray(axes[:, ::-1][:, : min(count, standard.shape[0])])
