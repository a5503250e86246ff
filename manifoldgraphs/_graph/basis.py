"""Standardized principal axes: the coordinates in which a supervised learner sees the rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from .._inputs.magnitudes import differ
from .._inputs.types import Matrix
from .._utils.blocks import Runner, row_blocks
from .space import SAMPLE_ROWS, as_dense, sample_rows, squared_norms

_CLIP = 4  # Values are clipped to this many deviations, so that a wild one cannot rule its row.
_TAIL = 0.01  # The share of a column's values at each end that is left out of its deviation.

# There are as many axes as fit in `_CELLS` numbers, up to the width of a small embedding.
_CELLS = 2**23
_LEAST_AXES = 64
_MOST_AXES = 384
_LARGE_CELLS = 2**24  # With more numbers in the rows, single precision saves much time.

_EXACT_COLUMNS = 1024  # Past this, a sketch is cheaper than the covariance, and keeps fewer axes.
_SKETCHED_AXES = 256
_SPARE_AXES = 10
_SKETCH_STEPS = 3

# Rows this wide and this empty are counts of terms. Standardizing would blow up the rare ones.
_WIDE = 256
_MOSTLY_EMPTY = 0.1
_COUNTED_ROWS = 20_000  # A sample of the usual size would miss most terms.

# A column with two values, neither of them rare, is a category. One alone may be a corner pixel.
_LEAST_MINORITY = 0.05
_LEAST_CATEGORIES = 2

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
        sample = rows[sample_rows(n_rows, SAMPLE_ROWS)]
        if _are_counts(sample):
            sample = sparse.csr_array(rows[sample_rows(n_rows, _COUNTED_ROWS)], dtype=np.float64)
            columns = _Columns(None, _inverse_frequencies(sample), n_categories=0)
        else:
            sample = sample.astype(np.float64)
            columns = _measure_columns(sample, runner)
        standard = _standardized(sample, columns.centre, columns.scales)

        n_axes = int(np.clip(_CELLS // n_rows, _LEAST_AXES, _MOST_AXES))
        dtype: type = np.float32 if n_rows * n_columns > _LARGE_CELLS else np.float64
        axes: np.ndarray = _principal_axes(standard, n_axes, runner).astype(dtype, order="C")
        points = (standard.astype(dtype, copy=False) @ axes).astype(np.float64, copy=False)
        variances = points.var(axis=0)

        if columns.centre is None:
            is_table = False
        elif tabular is not None:
            is_table = bool(tabular.any())
        else:
            is_table = _looks_like_a_table(sample, standard, columns, variances)

        length = np.sqrt(variances.sum()) or 1.0
        axes /= length
        offset = points.mean(axis=0) / length
        return cls(columns.centre, columns.scales, axes, offset, is_table, tabular)

    def standardize(self, rows: Matrix) -> Matrix:
        """The columns in deviations, or 0 to 1 if two-valued. Counts become TF-IDF."""
        return _standardized(rows, self.centre, self.scales)

    def transform(self, rows: Matrix) -> np.ndarray:
        """The rows along the axes, widest first."""
        points = self.standardize(rows).astype(self.axes.dtype, copy=False) @ self.axes
        points -= self.offset
        return points.astype(np.float32, copy=False)


class _Columns(NamedTuple):
    """How to standardize each column, and how many of them look like categories."""

    centre: np.ndarray | None
    scales: np.ndarray
    n_categories: int


def _standardized(rows: Matrix, centre: np.ndarray | None, scales: np.ndarray) -> Matrix:
    if centre is None:
        weighted = sparse.csr_array(rows, dtype=np.float64) @ sparse.diags_array(scales)
        lengths = np.sqrt(squared_norms(weighted))
        return sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ weighted
    values = as_dense(rows) - centre
    values *= scales
    return np.clip(values, -_CLIP, _CLIP, out=values)


def _are_counts(sample: Matrix) -> bool:
    if sparse.issparse(sample):
        return True
    is_mostly_empty = np.count_nonzero(sample) < _MOSTLY_EMPTY * sample.size
    return sample.shape[1] >= _WIDE and bool(is_mostly_empty)


def _inverse_frequencies(sample: sparse.csr_array) -> np.ndarray:
    """Inverse document frequencies, scaled so that the largest value counts as 1."""
    counts = (sample != 0).sum(axis=0)
    peak = abs(sample).max() or 1.0
    return (1 + np.log((1 + sample.shape[0]) / (1 + counts))) / peak


def _measure_columns(sample: np.ndarray, runner: Runner) -> _Columns:
    n_rows, n_columns = sample.shape
    centre = np.empty(n_columns)
    scales = np.empty(n_columns)
    is_category = np.empty(n_columns, bool)

    def measure(block: slice) -> None:
        columns = _winsorized_columns(sample[:, block])
        lowest = columns[:, 0].copy()
        varies = differ(lowest, columns[:, -1])
        spans = np.where(varies, columns[:, -1] - lowest, 1)
        # From 0 to 1, squares cannot overflow.
        columns -= lowest[:, None]
        columns /= spans[:, None]
        means = columns.mean(axis=1)
        is_two_valued = ((columns == 0) | (columns == 1)).all(axis=1)
        deviations = np.where(is_two_valued, 1, columns.std(axis=1))
        centre[block] = lowest + spans * means
        scales[block] = varies / (spans * deviations)
        is_category[block] = is_two_valued & (np.minimum(means, 1 - means) >= _LEAST_MINORITY)

    runner.map(measure, row_blocks(n_columns, n_rows, 2**17))
    return _Columns(centre, scales, int(is_category.sum()))


def _winsorized_columns(sample: np.ndarray) -> np.ndarray:
    """Each column as a sorted row, with its tails clipped unless that would leave it constant."""
    columns = np.sort(np.ascontiguousarray(sample.T), axis=1)
    cut = int(_TAIL * len(sample))
    low = columns[:, [cut]]
    high = columns[:, [-1 - cut]]
    return np.clip(columns, low, high, out=columns, where=high > low)


def _looks_like_a_table(
    sample: np.ndarray, standard: np.ndarray, columns: _Columns, variances: np.ndarray
) -> bool:
    """A guess for an array, which does not say what its columns are."""
    if sample.shape[1] > _EXACT_COLUMNS:
        return False
    if columns.n_categories >= _LEAST_CATEGORIES:
        return True
    total = standard.var(axis=0).sum()
    n_independent = total**2 / (variances @ variances or 1)  # The participation ratio.
    n_redundant = np.count_nonzero(columns.scales) - n_independent
    return bool(n_redundant < _REDUNDANT_COLUMNS) and not _have_one_length(sample)


def _have_one_length(sample: np.ndarray) -> bool:
    """Whether the rows are about equally long, as those of most embeddings are."""
    lengths = np.linalg.norm(sample / (abs(sample).max() or 1), axis=1)
    short, long = np.quantile(lengths, [_TAIL, 1 - _TAIL])
    return sample.shape[1] > 3 and bool(long < 1.01 * short)


def _principal_axes(standard: Matrix, count: int, runner: Runner) -> np.ndarray:
    """At most `count` axes as columns, widest first."""
    n_rows, n_columns = standard.shape
    if n_columns <= _EXACT_COLUMNS:
        _, axes = np.linalg.eigh(as_dense(standard.T @ standard))
        return np.ascontiguousarray(axes[:, ::-1][:, : min(count, n_rows)])
    count = min(count, _SKETCHED_AXES)
    if sparse.issparse(standard):
        return _sparse_axes(standard, count, runner)
    _, _, components = randomized_svd(standard, count, n_iter=2, random_state=0)
    return components.T


def _sparse_axes(rows: sparse.csr_array, count: int, runner: Runner) -> np.ndarray:
    """Subspace iteration (Halko, Martinsson and Tropp, 2011), on threads and in single precision.

    `randomized_svd` spends most of its time factorizing tall matrices. This needs only their Gram
    matrices, which is accurate enough because the variances of terms span few orders.
    """
    rows = rows.astype(np.float32)
    width = min(count + _SPARE_AXES, rows.shape[0])

    def times(matrix: Matrix, dense: np.ndarray) -> np.ndarray:
        blocks = row_blocks(width, 1, 64)
        return np.hstack(runner.map(lambda block: matrix @ dense[:, block], blocks))

    points = np.random.default_rng(0).standard_normal((rows.shape[0], width), np.float32)
    for _ in range(_SKETCH_STEPS):
        axes = times(rows.T, points)
        rotation, lengths = _orthogonalizing_rotation(axes)
        axes = axes @ (rotation / lengths)
        points = times(rows, axes)
    rotation, _ = _orthogonalizing_rotation(points)
    return axes @ rotation[:, :count]


def _orthogonalizing_rotation(tall: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rotation that makes the columns orthogonal, and their lengths then, longest first."""
    tall = tall.astype(np.float64)
    squares, vectors = np.linalg.eigh(tall.T @ tall)
    lengths = np.sqrt(np.maximum(squares, 1e-10 * squares[-1] + 1e-30))
    return vectors[:, ::-1].astype(np.float32), lengths[::-1].astype(np.float32)
