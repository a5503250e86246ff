"""The exact search by any `Metric`, and the search in a sparse matrix of distances."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import BallTree

from .._inputs.types import Matrix
from .._utils.blocks import Runner, row_blocks
from .copies import Copies, find_copies, fingerprints, linked_groups
from .index import Index
from .metrics import MANHATTAN, Measure, Metric, Precomputed, SetMetric
from .neighbors import TIE, Neighbors, Pairs, drop_self, pair_squares, rank, smallest
from .space import as_dense

_BLOCK_CELLS = 2**23  # Enough queries at once that reading the points is a small part of the work.
_FIRST_WIDTH = 32  # The search that finds the copies also serves any usual number of neighbours.
_ZERO = 1e-12  # Rows closer than this share of a typical distance are one point.

# A tree needs the triangle inequality and few dimensions, and pays off beyond a few rows.
_TREE_METRICS = (*MANHATTAN, "chebyshev", "haversine")
_TREE_DIMENSIONS = 7
_TREE_POINTS = 2000


class MeasuredIndex(Index):
    """An `Index` without coordinates. It measures all pairs a block at a time, or asks a tree.

    `among` restricts the search to some rows of X, which it then numbers from 0.
    """

    space: Any  # A `Metric`, which has the methods of a `Space` that a search needs.

    def __init__(
        self, X: Matrix, metric: Metric, runner: Runner, among: np.ndarray | None = None
    ) -> None:
        self.space = metric
        self.runner = runner
        self.report = {"method": "exact", "recall": 1.0}
        self._rows = metric.transform(X)
        self._among = np.arange(X.shape[0]) if among is None else among
        if isinstance(metric, Precomputed):
            copies = Copies.of_leaders(np.arange(len(self._among)))
        else:
            copies = _equal_rows(self._rows[self._among])
        self.copies = copies.with_blank(metric.is_blank(X)[self._among])

    @property
    def has_coordinates(self) -> bool:
        return self.space.has_coordinates

    @property
    def points(self) -> Matrix:
        if len(self) == self._rows.shape[0]:
            return self._rows
        return self._rows[self._positions]

    @property
    def _positions(self) -> np.ndarray:
        """The row of X that stands for each point."""
        return self._among[self.first]

    def transform(self, X: Matrix) -> Matrix:
        queries = self.space.transform(X)
        if sparse.issparse(self._rows):
            return sparse.csr_array(queries)
        return as_dense(queries)

    def of_rows(self, X: Matrix) -> "MeasuredIndex":
        return MeasuredIndex(X, self.space, self.runner)

    def among(self, positions: np.ndarray) -> "MeasuredIndex":
        """The search among some of the rows."""
        return MeasuredIndex(self._rows, self.space, self.runner, positions)

    def merge_copies(self) -> None:
        """Make one point of rows that differ, but are at distance zero. It takes a search."""
        # A group that is larger than the search is wide needs several rounds.
        while True:
            found = self._first_search
            is_copy = (found.distances <= self._zero) & (found.indices >= 0)
            merged = self.copies.merged(linked_groups(found.indices, is_copy))
            if merged.n_points == len(self):
                return
            self.copies = merged
            for stale in "_first_search", "_measure", "_tree":
                vars(self).pop(stale, None)

    def pair_distances(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        positions = self._positions
        distances = self.space.paired(self._rows, positions[points], self._rows, positions[others])
        return np.where(points == others, 0, distances)

    def distances_to(self, queries: Matrix, points: np.ndarray) -> np.ndarray:
        each_query = np.arange(len(points))
        return self.space.paired(queries, each_query, self._rows, self._positions[points])

    def squares_from(self, points: np.ndarray) -> np.ndarray:
        distances = self._measure(self._rows[self._positions[points]])
        return np.square(distances, dtype=np.float64)

    def _zero_distance(self, queries: Matrix) -> float:
        return self._zero

    @cached_property
    def _zero(self) -> float:
        from_first_row = self.space.against(self._rows, self._among)(self._rows[:1])
        if not from_first_row.any():
            return 0.0
        return _ZERO * float(np.median(from_first_row[from_first_row > 0]))

    @cached_property
    def _measure(self) -> Measure:
        return self.space.against(self._rows, self._positions)

    @cached_property
    def _tree(self) -> BallTree | None:
        if self.space.option not in _TREE_METRICS or sparse.issparse(self._rows):
            return None
        if self._rows.shape[1] > _TREE_DIMENSIONS or len(self) < _TREE_POINTS:
            return None
        return BallTree(self.points, metric=self.space.option)

    @cached_property
    def _first_search(self) -> Neighbors:
        return self._query(self.points, min(_FIRST_WIDTH, len(self)), None)

    def _neighbors(self, k: int, rough: bool) -> Neighbors:
        if k < _FIRST_WIDTH:
            kept = self._first_search.head(k + 1)
            found = Neighbors(kept.indices.copy(), kept.distances.copy())
        else:
            found = self._query(self.points, k + 1, None)
        return drop_self(found, np.arange(len(self)))

    def _query(self, queries: Matrix, k: int, rows: Matrix | None) -> Neighbors:
        tree = self._tree
        cost = len(self) if tree is None else 2**8 * k
        if sparse.issparse(queries) and not isinstance(self.space, SetMetric):
            cost = max(cost, queries.shape[1])  # They are measured as dense rows.

        def search(block: slice) -> Neighbors:
            if tree is None:
                return self._scan(queries[block], k)
            return self._ask_tree(tree, queries[block], k, 2 * k)

        blocks = row_blocks(queries.shape[0], cost, _BLOCK_CELLS)
        return Neighbors.join(self.runner.map(search, blocks, "Searching"))

    def _scan(self, queries: Matrix, k: int) -> Neighbors:
        distances = self._measure(queries)
        if distances.dtype == np.float32:
            # Such a measure has the right order, but the chosen pairs need all their digits.
            indices = smallest(distances, k)
            which = np.arange(len(indices)).repeat(k)
            exact = self.space.paired(queries, which, self._rows, self._positions[indices.ravel()])
            return _ranked(indices, exact.reshape(indices.shape))

        # Of the points that are tied with the k-th, the earliest fill the places that are left.
        kth = np.partition(distances, k - 1, axis=1)[:, k - 1, None]
        is_nearer = distances < kth * (1 - TIE / 2)
        is_tied = (distances <= kth * (1 + TIE / 2)) & ~is_nearer
        places_left = k - is_nearer.sum(axis=1)
        crowded = np.flatnonzero(is_tied.sum(axis=1) > places_left)
        tied_so_far = is_tied[crowded].cumsum(axis=1, dtype=np.int32)
        is_tied[crowded] &= tied_so_far <= places_left[crowded, None]
        indices = np.flatnonzero(is_nearer | is_tied).reshape(-1, k) % len(self)
        return _ranked(indices, np.take_along_axis(distances, indices, axis=1))

    def _ask_tree(self, tree: BallTree, queries: np.ndarray, k: int, width: int) -> Neighbors:
        """A tree breaks ties as it likes, so it is asked for more until the k-th's are all in."""
        distances, indices = tree.query(queries, min(width, len(self)))
        wider = _ranked(indices, distances)
        found = wider.head(k)
        doubtful = np.flatnonzero(found.distances[:, -1] >= wider.distances[:, -1])
        if len(doubtful) and width < len(self):
            found.put(doubtful, self._ask_tree(tree, queries[doubtful], k, 2 * width))
        return found


def _ranked(indices: np.ndarray, distances: np.ndarray) -> Neighbors:
    """`rank`, in a unit in which the squares of any distances neither overflow nor vanish."""
    _, exponents = np.frexp(distances.max(axis=1, keepdims=True))
    units = np.ldexp(1.0, exponents)
    found = rank(indices, (distances / units) ** 2)
    return Neighbors(found.indices, found.distances * units)


def _equal_rows(rows: Matrix) -> Copies:
    """The rows that are exactly equal."""
    rows = rows.astype(np.float64) / (abs(rows).max() or 1)

    def zero_if_equal(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.where(pair_squares(rows, left, rows, right) > 0, np.inf, 0)

    return find_copies(fingerprints(rows), 0.0, zero_if_equal)


class ListedIndex(MeasuredIndex):
    """The search in a sparse matrix of distances, where a pair that is not listed is out of reach.

    A row that lists too few neighbours is padded with -1, at the distance of its last.
    """

    _rows: sparse.csr_array

    def transform(self, X: Matrix) -> sparse.csr_array:
        if sparse.issparse(X):
            return X
        # A dense row lists every distance, and its zeros too.
        n_rows, n_columns = X.shape
        columns = np.tile(np.arange(n_columns), n_rows)
        starts = np.arange(n_rows + 1) * n_columns
        return sparse.csr_array((X.ravel().astype(np.float64), columns, starts), X.shape)

    def pair_distances(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The distances from the list of either point; infinite if neither has the other."""
        if not len(points):
            return np.zeros(0)
        pairs = Pairs.listed_in(self.points, self.inverse)
        # Pairs are numbered from 1, so that looking up a missing one gives the infinity at 0.
        distances = np.append(np.inf, pairs.distances)
        numbers = np.arange(1, len(distances))
        number_of = sparse.csr_array((numbers, (pairs.queries, pairs.points)), (len(self),) * 2)
        forward = distances[number_of[points, others]]
        backward = distances[number_of[others, points]]
        return np.where(points == others, 0, np.minimum(forward, backward))

    @cached_property
    def _typical(self) -> float:
        positive = self._rows.data[self._rows.data > 0]
        return float(np.median(positive)) if len(positive) else 1.0

    @cached_property
    def _zero(self) -> float:
        return _ZERO * self._typical

    def _neighbors(self, k: int, rough: bool) -> Neighbors:
        pairs = Pairs.listed_in(self.points, self.inverse).without_loops()
        return self._padded(pairs, len(self), k)

    def _query(self, queries: Matrix, k: int, rows: Matrix | None) -> Neighbors:
        return self._padded(Pairs.listed_in(queries, self.inverse), queries.shape[0], k)

    def _padded(self, pairs: Pairs, n_queries: int, k: int) -> Neighbors:
        indices, distances = pairs.padded(n_queries, k)
        farthest = distances.max(axis=1, keepdims=True, initial=0)
        padding = np.where(farthest > 0, farthest, self._typical)
        return Neighbors(indices, np.where(indices < 0, padding, distances))
