"""The exact search by any `Metric`: it measures all pairs a block at a time, or asks a tree."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import BallTree

from .._inputs.features import Matrix
from .._inputs.weights import entry_rows
from .._utils.blocks import Runner, row_blocks
from .copies import fingerprints, group_duplicates
from .index import Index
from .metrics import Measure, Metric, Precomputed, SetMetric
from .neighbors import TIE, Neighbors, drop_self, pair_squares, rank, smallest

_BLOCK_CELLS = 2**23  # Enough queries at once that reading the points is a small part of the work.
_FIRST_WIDTH = 32  # The search that finds the copies also serves any usual number of neighbours.
ZERO = 1e-12  # Rows closer than this share of a typical distance are one point.

# A tree needs the triangle inequality and few dimensions, and pays off beyond a few rows.
_TREE_METRICS = ("manhattan", "cityblock", "l1", "chebyshev", "haversine")
_TREE_DIMENSIONS = 7
_TREE_POINTS = 2000


class MeasuredIndex(Index):
    """An `Index` whose `space` is a `Metric`. It has no store of coordinates."""

    space: Any

    def __init__(
        self, X: Matrix, metric: Metric, runner: Runner, among: np.ndarray | None = None
    ) -> None:
        """`among` restricts the search to some rows, which it then numbers from 0."""
        self.space, self.runner, self._rows = metric, runner, metric.transform(X)
        self._among = np.arange(X.shape[0]) if among is None else among
        self.report = {"method": "exact", "recall": 1.0}
        self.first = self.inverse = np.arange(len(self._among))
        if not isinstance(metric, Precomputed):
            self.first, self.inverse = _equal_rows(self._rows[self._among])
        if len(blank := np.flatnonzero(metric.is_blank(X)[self._among])):
            self.blank = int(self.inverse[blank[0]])

    @property
    def has_coordinates(self) -> bool:
        return self.space.has_coordinates

    @property
    def points(self) -> Matrix:
        whole = len(self) == self._rows.shape[0]
        return self._rows if whole else self._rows[self._positions]

    @property
    def _positions(self) -> np.ndarray:
        return self._among[self.first]

    def transform(self, X: Matrix) -> Matrix:
        queries = self.space.transform(X)
        if sparse.issparse(self._rows):
            return sparse.csr_array(queries)
        return queries.toarray() if sparse.issparse(queries) else queries

    def of_rows(self, X: Matrix) -> "MeasuredIndex":
        return MeasuredIndex(X, self.space, self.runner)

    def among(self, positions: np.ndarray) -> "MeasuredIndex":
        """The search among some of the rows."""
        return MeasuredIndex(self._rows, self.space, self.runner, positions)

    def merge_copies(self) -> None:
        """Make one point of rows that differ, but are at distance zero. It takes a search."""
        while True:
            found = self._first_search
            rows, places = np.nonzero((found.distances <= self._zero) & (found.indices >= 0))
            links = np.ones(len(rows), bool), (rows, found.indices[rows, places])
            count, groups = connected_components(sparse.coo_array(links, (len(self),) * 2))
            if count == len(self):
                return
            leaders = np.unique(groups, return_index=True)[1][groups]
            kept, merged = np.unique(leaders, return_inverse=True)
            self.first, self.inverse = self.first[kept], merged[self.inverse]
            for stale in "_first_search", "_measure", "_tree":
                self.__dict__.pop(stale, None)

    def matches(self, queries: Matrix, found: Neighbors) -> np.ndarray:
        return (found.distances[:, 0] <= self._zero) & (found.indices[:, 0] >= 0)

    def pair_distances(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        positions = self._positions
        distances = self.space.paired(self._rows, positions[points], self._rows, positions[others])
        return np.where(points == others, 0, distances)

    def distances_to(self, queries: Matrix, points: np.ndarray) -> np.ndarray:
        which = np.arange(len(points))
        return self.space.paired(queries, which, self._rows, self._positions[points])

    def squares_from(self, points: np.ndarray) -> np.ndarray:
        return np.square(self._measure(self._rows[self._positions[points]]), dtype=np.float64)

    @cached_property
    def _zero(self) -> float:
        distances = self.space.against(self._rows, self._among)(self._rows[:1])
        return ZERO * float(np.median(distances[distances > 0])) if distances.any() else 0.0

    @cached_property
    def _measure(self) -> Measure:
        return self.space.against(self._rows, self._positions)

    @cached_property
    def _tree(self) -> BallTree | None:
        suits = self.space.option in _TREE_METRICS and self._rows.shape[1] <= _TREE_DIMENSIONS
        if not suits or len(self) < _TREE_POINTS or sparse.issparse(self._rows):
            return None
        return BallTree(self.points, metric=self.space.option)

    @cached_property
    def _first_search(self) -> Neighbors:
        return self._query(self.points, min(_FIRST_WIDTH, len(self)), None)

    def _neighbors(self, k: int, rough: bool) -> Neighbors:
        found = self._first_search if k < _FIRST_WIDTH else self._query(self.points, k + 1, None)
        return drop_self(
            Neighbors(*(part[:, : k + 1].copy() for part in found)), np.arange(len(self))
        )

    def _query(self, queries: Matrix, k: int, rows: Matrix | None) -> Neighbors:
        search = self._scan if self._tree is None else self._descend
        cost = len(self) if self._tree is None else 2**8 * k
        if sparse.issparse(queries) and not isinstance(self.space, SetMetric):
            cost = max(cost, queries.shape[1])  # They are measured as dense rows.
        blocks = row_blocks(queries.shape[0], cost, _BLOCK_CELLS)
        return Neighbors.join(self.runner.map(lambda b: search(queries[b], k), blocks, "Searching"))

    def _scan(self, queries: Matrix, k: int) -> Neighbors:
        distances = self._measure(queries)
        if distances.dtype == np.float32:
            indices = smallest(distances, k)
            which, others = np.arange(len(indices)).repeat(k), self._positions[indices.ravel()]
            exact = self.space.paired(queries, which, self._rows, others)
            return _ranked(indices, exact.reshape(indices.shape))
        # Of the rows tied with the k-th, the earliest fill the places that are left.
        last = np.partition(distances, k - 1, axis=1)[:, k - 1, None]
        nearer = distances < last * (1 - TIE / 2)
        tied = (distances <= last * (1 + TIE / 2)) & ~nearer
        left = k - nearer.sum(axis=1)
        crowded = np.flatnonzero(tied.sum(axis=1) > left)
        tied[crowded] &= tied[crowded].cumsum(axis=1, dtype=np.int32) <= left[crowded, None]
        indices = np.flatnonzero(nearer | tied).reshape(-1, k) % len(self)
        return _ranked(indices, np.take_along_axis(distances, indices, axis=1))

    def _descend(self, queries: np.ndarray, k: int, width: int = 0) -> Neighbors:
        """A tree breaks ties as it likes, so it is asked until the k-th's ties are all in."""
        assert self._tree is not None
        width = min(2 * (width or k), len(self))
        distances, indices = self._tree.query(queries, width)
        ranked = _ranked(indices, distances)
        found = Neighbors(ranked.indices[:, :k], ranked.distances[:, :k])
        doubtful = ranked.distances[:, k - 1] >= ranked.distances[:, -1]
        if doubtful.any() and width < len(self):
            again = self._descend(queries[doubtful], k, width)
            found.indices[doubtful], found.distances[doubtful] = again
        return found


def _ranked(indices: np.ndarray, distances: np.ndarray) -> Neighbors:
    """`rank`, on a scale where the squares of any distances are safe."""
    unit = np.ldexp(1.0, np.frexp(distances.max(axis=1, keepdims=True))[1])
    found = rank(indices, (distances / unit) ** 2)
    return Neighbors(found.indices, found.distances * unit)


def _equal_rows(rows: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """The first of each group of rows that are exactly equal, and each row's group."""
    rows = rows.astype(np.float64) / (abs(rows).max() or 1)

    def differ(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.where(pair_squares(rows, left, rows, right) > 0, np.inf, 0)

    return group_duplicates(fingerprints(rows), 0.0, differ)


class ListedIndex(MeasuredIndex):
    """A row that lists too few neighbours is padded with -1, at the distance of its last."""

    def transform(self, X: Matrix) -> Matrix:
        if sparse.issparse(X):
            return X
        # A dense row lists every distance, and its zeros too.
        columns, starts = np.tile(np.arange(X.shape[1]), len(X)), np.arange(len(X) + 1) * X.shape[1]
        return sparse.csr_array((X.ravel().astype(np.float64), columns, starts), X.shape)

    def pair_distances(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        """From the list of either point; infinite if neither has the other."""
        rows, ends, listed = self._entries(self.points)
        places = sparse.csr_array((np.arange(1, len(rows) + 1), (rows, ends)), (len(self),) * 2)
        listed = np.append(np.inf, listed)
        if not len(points):
            return np.zeros(0)
        either = np.minimum(listed[places[points, others]], listed[places[others, points]])
        return np.where(points == others, 0, either)

    @cached_property
    def _typical(self) -> float:
        listed = self._rows.data[self._rows.data > 0]
        return float(np.median(listed)) if len(listed) else 1.0

    @cached_property
    def _zero(self) -> float:
        return ZERO * self._typical

    def _entries(self, queries: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each query's points and distances, nearest first. Of copies, the nearest counts."""
        rows, ends = entry_rows(queries).astype(np.int64), self.inverse[queries.indices]
        order = np.lexsort((ends, queries.data, rows))
        order = order[np.sort(np.unique((rows * len(self) + ends)[order], return_index=True)[1])]
        return rows[order], ends[order], queries.data[order]

    def _neighbors(self, k: int, rough: bool) -> Neighbors:
        rows, ends, distances = self._entries(self.points)
        apart = rows != ends
        return self._padded(rows[apart], ends[apart], distances[apart], (len(self), k))

    def _query(self, queries: Matrix, k: int, rows: Matrix | None) -> Neighbors:
        return self._padded(*self._entries(queries), (queries.shape[0], k))

    def _padded(
        self, rows: np.ndarray, ends: np.ndarray, listed: np.ndarray, shape: tuple[int, int]
    ) -> Neighbors:
        places = np.arange(len(rows)) - np.searchsorted(rows, rows)
        kept = places < shape[1]
        indices, distances = np.full(shape, -1, np.int32), np.zeros(shape)
        indices[rows[kept], places[kept]] = ends[kept]
        distances[rows[kept], places[kept]] = listed[kept]
        last = distances.max(axis=1, keepdims=True, initial=0)
        pads = np.where(last > 0, last, self._typical)
        return Neighbors(indices, np.where(indices < 0, pads, distances))
