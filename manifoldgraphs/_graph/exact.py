"""Exact nearest neighbours, with ties going to the earlier row.

A finder proposes a few more neighbours than asked for, with a bound on its error. Distances that
the bound leaves imprecise are measured again, and rows that it leaves in doubt get a wider search.
"""

from functools import cached_property, partial
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from scipy.spatial import KDTree

from .._inputs.features import Matrix
from .._utils.blocks import Runner, row_blocks
from .neighbors import TIE, Neighbors, cells_per_row, pair_squares, rank, smallest
from .space import squared_norms
from .stores import LocalStore, Store, take

# Precisions of a squared distance. A float32 product mostly gives ROUGH unaided.
FINE = TIE / 10
ROUGH = 1e-3

_SPARE = 4  # Extra proposals, so that few rows need a second search.
_FOLDED_DIMENSIONS = 128  # See ProductFinder.
_COMMON = 0.1  # A sparse column in this share of the rows is quicker to multiply as a dense one.
_FLOAT32_SQUARES = 1e28  # Leaves room for sums below float32's 3e38.


class Finder(Protocol):
    """Proposes neighbours among `points`."""

    points: Matrix

    def cost(self, width: int) -> int:
        """The numbers held in memory for one query."""

    def propose(self, queries: Matrix, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`width` neighbours a query, nearest first, their squares, and each query's error."""


class TreeFinder:
    """A k-d tree, for few dimensions."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self._tree = KDTree(points, balanced_tree=False)
        self.order = self._tree.indices

    def cost(self, width: int) -> int:
        return 8 * width

    def propose(self, queries: Matrix, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        distances, indices = self._tree.query(queries, width)
        shape = (len(queries), width)
        return indices.reshape(shape), distances.reshape(shape) ** 2, np.zeros(len(queries))


def _cast(rows: Matrix, dtype: DTypeLike) -> tuple[Matrix, np.ndarray]:
    """The rows and their squared lengths, in `dtype` unless those would overflow or vanish."""
    with np.errstate(over="ignore"):
        cast = rows.astype(dtype, copy=False)
        norms = squared_norms(cast)
    vanish = 2 * np.count_nonzero(norms < 1 / _FLOAT32_SQUARES) > len(norms)
    if cast.dtype == np.float32 and (vanish or norms.max() > _FLOAT32_SQUARES):
        return _cast(rows, np.float64)
    return cast, norms


class ProductFinder:
    """All distances by one matrix product, in `dtype`."""

    def __init__(self, points: Matrix, dtype: type = np.float64) -> None:
        self.points = points
        # Sparse rows cannot be centred, and need float64's digits.
        cast, self.norms = _cast(points, np.float64 if sparse.issparse(points) else dtype)
        self._dtype = cast.dtype
        self.rounding = np.finfo(cast.dtype).eps * (4 + np.sqrt(cells_per_row(points)))
        # In few dimensions, the norms as one more column are cheaper than a pass to add them.
        self._folded = not sparse.issparse(cast) and cast.shape[1] <= _FOLDED_DIMENSIONS
        self._transposed: Matrix = (np.column_stack([cast, self.norms]) if self._folded else cast).T
        if sparse.issparse(cast):
            columns = sparse.csr_array(self._transposed)
            self._common = np.diff(columns.indptr) > _COMMON * len(self.norms)
            self._transposed, self._dense = columns[~self._common], columns[self._common].toarray()

    def cost(self, width: int) -> int:
        # A product with few queries would spend its time reading the points.
        return min(self.points.shape[0], max(2**13, self.points.shape[0] // 16, width))

    def scores(self, queries: Matrix) -> np.ndarray:
        """The squared distance from each query to each point, less the query's squared length."""
        if self._folded:
            ones: np.ndarray = np.ones(len(queries), self._dtype)
            return np.column_stack([queries * -2, ones]) @ self._transposed
        if sparse.issparse(queries := queries * -2):
            partial = (queries[:, ~self._common] @ self._transposed).toarray()
            partial += queries[:, self._common].toarray() @ self._dense
        else:
            partial = queries @ self._transposed
        partial += self.norms
        return partial

    def propose(self, queries: Matrix, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        queries, norms = _cast(queries, self._dtype)
        partial = self.scores(queries)
        indices = smallest(partial, width)
        norms = norms.astype(np.float64)
        squares = np.maximum(np.take_along_axis(partial, indices, axis=1) + norms[:, None], 0)
        # No row that matters is longer than the query plus its farthest proposal.
        longest = (np.sqrt(norms) + np.sqrt(squares[:, -1])) ** 2
        return indices, squares, self.rounding * (norms + longest)


def nearest(finder: Finder, queries: Matrix, k: int, precision: float = FINE) -> Neighbors:
    """The k nearest points of each query, in exact order, with squares good to `precision`."""
    n_points, n_queries = finder.points.shape[0], queries.shape[0]
    found = Neighbors(np.empty((n_queries, k), np.int32), np.empty((n_queries, k)))
    pending, width = np.arange(n_queries), min(k + _SPARE + k // 32, n_points)
    while len(pending):
        doubtful = []
        for block in row_blocks(len(pending), finder.cost(width)):
            rows = pending[block]
            batch = queries[rows]
            indices, squares, error = finder.propose(batch, width)
            horizon = squares[:, -1] - error
            imprecise = error[:, None] > precision * squares
            if precision > TIE:
                close = np.diff(squares, axis=1) <= 2 * error[:, None]
                imprecise[:, 1:] |= close
                imprecise[:, :-1] |= close
            i, j = np.divmod(np.flatnonzero(imprecise), width)
            squares[i, j] = pair_squares(batch, i, finder.points, indices[i, j])
            ranked = rank(indices, squares)
            found.indices[rows], found.distances[rows] = (part[:, :k] for part in ranked)
            doubtful.append(rows[ranked.distances[:, k - 1] ** 2 * (1 + 2 * TIE) >= horizon])
        if width == n_points:
            break
        pending, width = np.concatenate(doubtful), min(2 * width, n_points)
    return found


_TREE_DIMENSIONS = 7  # Past this a k-d tree visits most leaves, and products are faster.
_POINTS_PER_NEIGHBOR = 60  # With fewer, measuring each neighbour again outweighs the search.


class ExhaustiveSearch:
    """Finds the true nearest points."""

    def __init__(self, store: Store, runner: Runner) -> None:
        self._store, self._runner = store, runner
        dense = isinstance(store, LocalStore) and isinstance(store.points, np.ndarray)
        self.suits_tree = dense and store.shape[1] <= _TREE_DIMENSIONS

    @cached_property
    def _tree(self) -> TreeFinder:
        assert isinstance(self._store, LocalStore)
        return TreeFinder(self._store.points)

    def search(self, k: int, rough: bool = False) -> Neighbors:
        """The k nearest points of each point, itself included."""
        store = self._store
        if isinstance(store, LocalStore):
            return self.query(store.points, k, rough)
        blocks = (np.arange(block.start, block.stop) for block in row_blocks(*store.shape, 2**22))
        return Neighbors.join([self.scan(take(store, rows), k) for rows in blocks])

    def query(self, queries: Matrix, k: int, rough: bool = False) -> Neighbors:
        """The k nearest points of each query. `rough` says that only their order matters."""
        if not isinstance(self._store, LocalStore):
            return self.scan(queries, k)
        finder: Finder
        points, order = self._store.points, np.arange(queries.shape[0])
        few = points.shape[0] > _POINTS_PER_NEIGHBOR * k
        if few and self.suits_tree:
            finder = self._tree
            # In the tree's own order, one query after another visits the same leaves.
            order = self._tree.order if queries is points else order
        else:
            # float32 halves the product, but each neighbour must then be measured again.
            finder = ProductFinder(points, np.float32 if few or rough else np.float64)
        found = Neighbors(np.empty((len(order), k), np.int32), np.empty((len(order), k)))

        def search(block: slice) -> None:
            rows = order[block]
            part = nearest(finder, queries[rows], k, ROUGH if rough else FINE)
            found.indices[rows], found.distances[rows] = part

        self._runner.map(search, row_blocks(len(order), finder.cost(k)), "Searching")
        return found

    def scan(self, queries: Matrix, k: int, precision: float = FINE) -> Neighbors:
        """An exact search that brings the queries to each block of points in turn."""
        sizes, parts = zip(
            *self._store.map_blocks(
                partial(_search_block, queries=queries, k=k, precision=precision)
            ),
            strict=True,
        )
        starts = np.cumsum([0, *sizes[:-1]])
        indices = np.hstack([part.indices + s for part, s in zip(parts, starts, strict=True)])
        found = rank(indices, np.hstack([part.distances for part in parts]) ** 2)
        return Neighbors(found.indices[:, :k], found.distances[:, :k])


def _search_block(
    points: Matrix, queries: Matrix, k: int, precision: float
) -> tuple[int, Neighbors]:
    size = points.shape[0]
    return size, nearest(ProductFinder(points, np.float32), queries, min(k, size), precision)
