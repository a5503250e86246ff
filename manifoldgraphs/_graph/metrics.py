"""Metrics that no change of coordinates makes Euclidean, so that each pair must be measured."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric
from sklearn.metrics.pairwise import manhattan_distances

from .._inputs.types import Matrix
from .._inputs.weights import entry_rows
from .._utils.blocks import row_blocks
from .neighbors import CACHE_CELLS, cells_per_row
from .space import as_dense, unit_rows, zero_rows

MetricOption: TypeAlias = str | Callable[[np.ndarray, np.ndarray], float]

Measure: TypeAlias = Callable[[Matrix], np.ndarray]
"""From some queries to their distances from fixed points, one row a query."""

MANHATTAN = ("manhattan", "cityblock", "l1")


@dataclass(frozen=True)
class Metric:
    """A distance by name, or a function of two rows. It stands where a `Space` would."""

    option: MetricOption
    scale = 1.0
    cosine = False

    @property
    def has_coordinates(self) -> bool:
        """Whether rows that are near as plain vectors are near by this distance too."""
        return self.option in (*MANHATTAN, "chebyshev", "sqeuclidean", "jaccard", "dice")

    def transform(self, X: Matrix) -> Matrix:
        """Checked rows, in the form that is measured."""
        X = X.astype(np.float64, copy=False)
        if self.option == "haversine":
            _check_radians(X)
        if self.option == "correlation":
            constant = np.flatnonzero(as_dense(X.max(axis=1)) == as_dense(X.min(axis=1)))
            if len(constant):
                raise ValueError(f"Row {constant[0]} of X is constant, so it has no correlation.")
        return X

    def is_blank(self, X: Matrix) -> np.ndarray:
        """A mask of the rows that are near no other."""
        return np.zeros(X.shape[0], bool)

    def to_metric(self, distances: np.ndarray) -> np.ndarray:
        """The distances as they are, since they are in the user's units already."""
        return distances

    def against(self, rows: Matrix, chosen: np.ndarray) -> Measure:
        """The measure of distances from ``rows[chosen]``."""
        return partial(self._between, rows[chosen])

    def paired(
        self, queries: Matrix, which: np.ndarray, rows: Matrix, others: np.ndarray
    ) -> np.ndarray:
        """The distance from each of ``queries[which]`` to its one of ``rows[others]``."""
        distances = np.empty(len(which))
        if not len(which):
            return distances
        # All the pairs of one query are measured at once.
        order = np.argsort(which, kind="stable")
        changes = np.flatnonzero(np.diff(which[order])) + 1
        for pairs in np.split(order, changes):
            query = queries[which[pairs[:1]]]
            distances[pairs] = self._between(rows[others[pairs]], query)[0]
        return distances

    def _between(self, points: Matrix, queries: Matrix) -> np.ndarray:
        if self.option in MANHATTAN and sparse.issparse(points):
            distances = manhattan_distances(queries, points)
        else:
            queries = as_dense(queries)
            blocks = row_blocks(*points.shape)
            parts = [self._between_arrays(queries, as_dense(points[block])) for block in blocks]
            distances = np.hstack(parts)
        if not (distances.min() >= 0 and distances.max() < np.inf):
            is_valid = (distances >= 0) & (distances < np.inf)
            name = getattr(self.option, "__name__", self.option)
            raise ValueError(
                f"metric={name!r} gave {distances[~is_valid][0]} for two rows of X. A distance "
                "must be a finite number of zero or more."
            )
        return distances

    def _between_arrays(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if self.option == "haversine":
            return DistanceMetric.get_metric("haversine").pairwise(left, right)
        if self.option == "correlation":
            # As a matrix product, this is many times faster than cdist.
            left = unit_rows(left - left.mean(axis=1, keepdims=True))
            right = unit_rows(right - right.mean(axis=1, keepdims=True))
            return np.maximum(1 - left @ right.T, 0)
        if self.option in MANHATTAN:
            return cdist(left, right, "cityblock")
        distances = cdist(left, right, self.option)
        if callable(self.option):
            # A formula such as 1 - cosine may round to just below zero.
            distances[(distances < 0) & (distances > -1e-12)] = 0
        return distances


def _check_radians(X: Matrix) -> None:
    limits = np.array([0.5, 2]) * np.pi * (1 + 1e-6)
    if X.shape[1] != 2 or (abs(X) > limits).any():
        raise ValueError(
            "metric='haversine' needs two columns, latitude and then longitude, in radians. "
            "From degrees, pass np.radians(X)."
        )


class SetMetric(Metric):
    """Jaccard's and Dice's distances between rows as sets of their columns that are not zero."""

    def transform(self, X: Matrix) -> sparse.csr_array:
        return sparse.csr_array(X != 0, dtype=np.uint8)

    def is_blank(self, X: Matrix) -> np.ndarray:
        return zero_rows(X)

    def against(self, rows: sparse.csr_array, chosen: np.ndarray) -> Measure:
        """A measure in float32, which keeps the order of such fractions."""
        points = rows[chosen]
        sizes = np.diff(points.indptr).astype(np.float32)
        ones = np.ones(points.nnz, np.uint64)
        count_type = np.min_scalar_type(int(sizes.max()))

        def measure(queries: sparse.csr_array) -> np.ndarray:
            n_queries = queries.shape[0]
            shared = _intersection_sizes(points, ones, queries, count_type)
            query_sizes = np.diff(queries.indptr).astype(np.float32)[:, None]
            distances = np.empty((n_queries, len(sizes)), np.float32)
            for block in row_blocks(len(sizes), n_queries, CACHE_CELLS):
                counts = shared[block].T.astype(np.float32, order="C")
                distances[:, block] = self._of_counts(counts, query_sizes + sizes[block])
            return distances

        return measure

    def paired(
        self,
        queries: sparse.csr_array,
        which: np.ndarray,
        rows: sparse.csr_array,
        others: np.ndarray,
    ) -> np.ndarray:
        shared = np.empty(len(which))
        for block in row_blocks(len(which), cells_per_row(rows)):
            intersections = queries[which[block]].multiply(rows[others[block]])
            shared[block] = np.diff(intersections.indptr)
        totals = np.diff(queries.indptr)[which] + np.diff(rows.indptr)[others]
        return self._of_counts(shared, totals.astype(np.float64))

    def _of_counts(self, shared: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """The distance, from the size of two sets' intersection and the sum of their own sizes."""
        union = totals - shared
        unshared = union - shared
        divisor = union if self.option == "jaccard" else totals
        np.maximum(divisor, 1, out=divisor)
        return np.divide(unshared, divisor, out=unshared)


def _intersection_sizes(
    points: sparse.csr_array, ones: np.ndarray, queries: sparse.csr_array, count_type: np.dtype
) -> np.ndarray:
    """How many columns each point shares with each query. `ones` has a uint64 for each entry.

    The counts fit the small `count_type`, so one sum of 64 bits adds those of several queries.
    """
    n_queries = queries.shape[0]
    queries_per_sum = 8 // count_type.itemsize
    n_padded = n_queries + -n_queries % queries_per_sum

    # Only the columns that these queries use are laid out. All others share row 0, of zeros.
    used = np.unique(queries.indices)
    places = np.zeros(points.shape[1], points.indices.dtype)
    places[used] = np.arange(1, len(used) + 1)
    members = np.zeros((len(used) + 1, n_padded), count_type)
    members[places[queries.indices], entry_rows(queries)] = 1

    arrays = ones, places.take(points.indices), points.indptr
    narrow = sparse.csr_array(arrays, (points.shape[0], len(members)))
    sums = narrow @ members.view(np.uint64)
    return sums.view(count_type)[:, :n_queries]


class Precomputed(Metric):
    """A row is its distances from all the fitted rows."""

    def transform(self, X: Matrix) -> Matrix:
        return X

    def against(self, rows: Matrix, chosen: np.ndarray) -> Measure:
        return lambda queries: queries[:, chosen].astype(np.float64)

    def paired(
        self, queries: Matrix, which: np.ndarray, rows: Matrix, others: np.ndarray
    ) -> np.ndarray:
        return queries[which, others].astype(np.float64)


MEASURED: dict[str, type[Metric]] = {
    **dict.fromkeys(MANHATTAN, Metric),
    "chebyshev": Metric,
    "sqeuclidean": Metric,
    "canberra": Metric,
    "braycurtis": Metric,
    "correlation": Metric,
    "hamming": Metric,
    "haversine": Metric,
    "jaccard": SetMetric,
    "dice": SetMetric,
    "precomputed": Precomputed,
}


def make_metric(option: MetricOption) -> Metric:
    """The metric of a function, or of a name in `MEASURED`."""
    if isinstance(option, str):
        return MEASURED[option](option)
    return Metric(option)
