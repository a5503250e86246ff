"""Standardized principal axes: the coordinates in which a supervised learner sees the rows."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from sklearn.utils.extmath import randomized_svd

from .._base.stored import Stored
from .._inputs.features import Matrix
from .._search.space import SAMPLE_ROWS, sample_rows

_CLIP = 4  # In deviations, so that one wild value cannot rule a row.
_TAIL = 0.01  # Of a column's values, left out of its deviation at each end.

# As many axes as fit in `_CELLS` numbers, within these bounds. The upper is a small embedding.
_AXES = 64, 384
_CELLS = 2**23
_EXACT_COLUMNS = 1024  # Past this, a sketch is cheaper than the covariance, and keeps fewer axes.
_SKETCHED_AXES = 256

# Rows this wide and this empty are counts of terms. Standardizing would blow up the rare ones.
_WIDE = 256
_MOSTLY_EMPTY = 0.1
_COUNTED_ROWS = 20_000  # A sample of the usual size would miss most terms.

_TWO_VALUED_COLUMNS = 2  # A stray one may be a corner pixel.
_LEAST_MINORITY = 0.05

# Pixels and embeddings have hundreds more columns than independent directions. Tables do not.
_REDUNDANT_COLUMNS = 200


@dataclass(frozen=True, eq=False)
class Basis(Stored):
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
    def fit(cls, rows: Matrix, tabular: np.ndarray | None = None) -> "Basis":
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
            centre, scales, n_two_valued = _column_scales(sample)
        standard = _standardized(sample, centre, scales)
        axes = _principal_axes(standard, n_axes)
        points = standard @ axes
        variances = points.var(axis=0)
        if centre is None or tabular is not None:
            is_table = centre is not None and np.any(tabular)
        else:  # An array does not say what its columns are.
            total = standard.var(axis=0).sum()
            redundant = np.count_nonzero(scales) - total**2 / (variances @ variances or 1)
            is_table = n_columns <= _EXACT_COLUMNS and (
                n_two_valued >= _TWO_VALUED_COLUMNS
                or (redundant < _REDUNDANT_COLUMNS and not _have_one_length(sample))
            )
        length = np.sqrt(variances.sum()) or 1.0
        return cls(
            centre, scales, axes / length, points.mean(axis=0) / length, bool(is_table), tabular
        )

    def standardize(self, rows: Matrix) -> Matrix:
        """The columns in deviations, or 0 to 1 if two-valued. Counts become TF-IDF."""
        return _standardized(rows, self.centre, self.scales)

    def transform(self, rows: Matrix) -> np.ndarray:
        """The rows along the axes, widest first."""
        return (self.standardize(rows) @ self.axes - self.offset).astype(np.float32)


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


def _column_scales(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Each column's centre and factor, and how many columns look like categories."""
    columns = np.sort(sample.T, axis=1)
    cut = int(_TAIL * len(sample))
    low, high = columns[:, [cut]], columns[:, [-1 - cut]]
    np.clip(columns, low, high, out=columns, where=high > low)
    low, span = columns[:, 0].copy(), columns[:, -1] - columns[:, 0]
    varies = span > 0
    span = np.where(varies, span, 1)
    # From 0 to 1, where squares cannot overflow.
    columns -= low[:, None]
    columns /= span[:, None]
    means = columns.mean(axis=1)
    two_valued = ((columns == 0) | (columns == 1)).all(axis=1)
    deviations = np.where(two_valued, 1, columns.std(axis=1))
    is_category = two_valued & (np.minimum(means, 1 - means) >= _LEAST_MINORITY)
    return low + span * means, varies / (span * deviations), int(is_category.sum())


def _principal_axes(standard: Matrix, count: int) -> np.ndarray:
    if standard.shape[1] > _EXACT_COLUMNS:
        return randomized_svd(standard, min(count, _SKETCHED_AXES), n_iter=2, random_state=0)[2].T
    products = standard.T @ standard
    products = products.toarray() if sparse.issparse(products) else products
    axes = linalg.eigh(products, driver="evd")[1]
    return np.ascontiguousarray(axes[:, ::-1][:, : min(count, standard.shape[0])])
