"""Distances that are no Euclidean ones in disguise, so that only measuring can find them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric
from sklearn.metrics.pairwise import manhattan_distances

from .._inputs.features import Matrix
from .._inputs.weights import entry_rows
from .._utils.blocks import row_blocks
from .neighbors import cells_per_row
from .space import unit_rows

_CACHE_CELLS = 2**16  # Several passes over so few numbers stay in the processor's cache.

Measure = Callable[[Matrix], np.ndarray]
"""From some queries to their distances from fixed points, one row a query."""


@dataclass(frozen=True)
class Metric:
    """A distance by name, or a function of two rows. It stands where a `Space` would."""

    option: Any
    scale = 1.0
    cosine = False

    @property
    def has_coordinates(self) -> bool:
        """Whether rows that are near as plain vectors are near by this distance too."""
        return self.option in (*_MANHATTAN, "chebyshev", "sqeuclidean", "jaccard", "dice")

    def transform(self, X: Matrix) -> Matrix:
        """Checked rows, in the form that is measured."""
        X = X.astype(np.float64, copy=False)
        if self.option == "haversine" and (
            X.shape[1] != 2 or (abs(X) > np.array([0.5, 2]) * np.pi * (1 + 1e-6)).any()
        ):
            raise ValueError(
                "metric='haversine' needs two columns, latitude and then longitude, in radians. "
                "From degrees, pass np.radians(X)."
            )
        if self.option == "correlation":
            flat = np.flatnonzero(_dense(X.max(axis=1)) == _dense(X.min(axis=1)))
            if len(flat):
                raise ValueError(f"Row {flat[0]} of X is constant, so it has no correlation.")
        return X

    def is_blank(self, X: Matrix) -> np.ndarray:
        """A mask of the rows that are near no other."""
        return np.zeros(X.shape[0], bool)

    def to_metric(self, distances: np.ndarray) -> np.ndarray:
        """Distances are in the user's units already."""
        return distances

    def against(self, rows: Matrix, chosen: np.ndarray) -> Measure:
        """The measure of distances from ``rows[chosen]``."""
        return partial(self._between, rows[chosen])

    def paired(self, queries: Matrix, which: np.ndarray, rows: Matrix, others: np.ndarray) -> Any:
        """The distance from each of ``queries[which]`` to its one of ``rows[others]``."""
        distances, order = np.empty(len(which)), np.argsort(which, kind="stable")
        for pairs in filter(len, np.split(order, np.flatnonzero(np.diff(which[order])) + 1)):
            distances[pairs] = self._between(rows[others[pairs]], queries[which[pairs[:1]]])[0]
        return distances

    def _between(self, points: Matrix, queries: Matrix) -> np.ndarray:
        if self.option in _MANHATTAN and sparse.issparse(points):
            distances = manhattan_distances(queries, points)
        else:
            blocks, queries = row_blocks(*points.shape), _dense(queries)
            distances = np.hstack([self._of_dense(queries, _dense(points[b])) for b in blocks])
        if not (distances.min() >= 0 and distances.max() < np.inf):
            bad = distances[~((distances >= 0) & (distances < np.inf))][0]
            raise ValueError(
                f"metric={getattr(self.option, '__name__', self.option)!r} gave {bad} for two rows "
                "of X. A distance must be a finite number of zero or more."
            )
        return distances

    def _of_dense(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if self.option == "haversine":
            return DistanceMetric.get_metric("haversine").pairwise(left, right)
        if self.option == "correlation":  # As a product it is many times faster than cdist.
            left, right = (unit_rows(X - X.mean(axis=1, keepdims=True)) for X in (left, right))
            return np.maximum(1 - left @ right.T, 0)
        if callable(self.option):  # A formula such as 1 - cosine may round to just below zero.
            distances = cdist(left, right, self.option)
            return np.where((distances < 0) & (distances > -1e-12), 0, distances)
        return cdist(left, right, "cityblock" if self.option in _MANHATTAN else self.option)


class SetMetric(Metric):
    """Jaccard's and Dice's distances between rows as sets of their columns that are not zero."""

    def transform(self, X: Matrix) -> Matrix:
        return sparse.csr_array(X != 0, dtype=np.uint8)

    def is_blank(self, X: Matrix) -> np.ndarray:
        return np.ravel((X != 0).sum(axis=1)) == 0

    def against(self, rows: Matrix, chosen: np.ndarray) -> Measure:
        """It gives float32, which keeps the order of such fractions."""
        points = rows[chosen]
        sizes = np.diff(points.indptr).astype(np.float32)
        ones = np.ones(points.nnz, np.uint64)
        # Counts are small, so one sum of 64 bits adds those of several queries at once.
        count_type = np.min_scalar_type(int(sizes.max()))
        lanes = 8 // count_type.itemsize

        def measure(queries: Matrix) -> np.ndarray:
            used, n_queries = np.unique(queries.indices), queries.shape[0]
            places = np.zeros(points.shape[1], points.indices.dtype)  # 0 is any unused column.
            places[used] = np.arange(1, len(used) + 1)
            bits = np.zeros((len(used) + 1, n_queries + -n_queries % lanes), count_type)
            bits[places[queries.indices], entry_rows(queries)] = 1
            arrays = ones, places.take(points.indices), points.indptr
            narrow = sparse.csr_array(arrays, (len(sizes), len(bits)))
            shared = (narrow @ bits.view(np.uint64)).view(count_type)
            own = np.diff(queries.indptr).astype(np.float32)[:, None]
            distances = np.empty((n_queries, len(sizes)), np.float32)
            for block in row_blocks(len(sizes), n_queries, _CACHE_CELLS):
                counts = shared[block, :n_queries].T.astype(np.float32, order="C")
                distances[:, block] = self._of_counts(counts, own + sizes[block])
            return distances

        return measure

    def paired(self, queries: Matrix, which: np.ndarray, rows: Matrix, others: np.ndarray) -> Any:
        shared = np.empty(len(which))
        for block in row_blocks(len(which), cells_per_row(rows)):
            shared[block] = np.diff(queries[which[block]].multiply(rows[others[block]]).indptr)
        totals = np.diff(queries.indptr)[which] + np.diff(rows.indptr)[others]
        return self._of_counts(shared, totals.astype(np.float64))

    def _of_counts(self, shared: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """From the size of two sets' intersection, and the sum of their own sizes."""
        union = totals - shared
        whole = union if self.option == "jaccard" else totals
        apart = union - shared
        return np.divide(apart, np.maximum(whole, 1, out=whole), out=apart)


class Precomputed(Metric):
    """A row is its distances from all the fitted rows."""

    def transform(self, X: Matrix) -> Matrix:
        return X

    def against(self, rows: Matrix, chosen: np.ndarray) -> Measure:
        return lambda queries: queries[:, chosen].astype(np.float64)

    def paired(self, queries: Matrix, which: np.ndarray, rows: Matrix, others: np.ndarray) -> Any:
        return queries[which, others].astype(np.float64)


def _dense(X: Matrix) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X


_MANHATTAN = ("manhattan", "cityblock", "l1")
_PLAIN = "chebyshev", "sqeuclidean", "canberra", "braycurtis", "correlation", "hamming", "haversine"

MEASURED: dict[str, type[Metric]] = {
    **dict.fromkeys(_MANHATTAN + _PLAIN, Metric),
    "jaccard": SetMetric,
    "dice": SetMetric,
    "precomputed": Precomputed,
}


def make_metric(option: Any) -> Metric:
    """The metric of a function, or of a name in `MEASURED`."""
    return Metric(option) if callable(option) else MEASURED[option](option)
