"""The exact search: by a tree, by matrix products, or a block of points at a time.

A finder proposes a few more neighbours than asked for, with a bound on its error. Distances that
the bound leaves imprecise are measured again, and queries that it leaves in doubt get a wider
search.
"""

from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from scipy.spatial import KDTree

from .._inputs.types import Matrix
from .._utils.blocks import Runner, row_blocks
from .neighbors import TIE, Neighbors, cells_per_row, pair_squares, rank, smallest
from .space import squared_norms
from .stores import LocalStore, Store, take

# Precisions of a squared distance. A float32 product mostly reaches ROUGH without measuring again.
FINE = TIE / 10
ROUGH = 1e-3

_SPARE = 4  # Extra proposals, so that few queries need a second search.
_COMMON = 0.1  # A sparse column in this share of the rows is quicker to multiply as a dense one.
_FLOAT32_SQUARES = 1e28  # Leaves room for sums below float32's 3e38.
_TREE_DIMENSIONS = 7  # Past this a k-d tree visits most leaves, and products are faster.
_POINTS_PER_NEIGHBOR = 60  # With fewer, measuring each neighbour again outweighs the search.


class Proposal(NamedTuple):
    """For each query: points, nearest first, their squared distances, and the error of those."""

    indices: np.ndarray
    squares: np.ndarray
    error: np.ndarray


class Finder(Protocol):
    """Proposes neighbours among `points`."""

    points: Matrix

    def cost(self, width: int) -> int:
        """The numbers held in memory for one query."""

    def propose(self, queries: Matrix, width: int) -> Proposal:
        """`width` neighbours for each query."""


class TreeFinder:
    """A k-d tree, for few dimensions."""

    def __init__(self, points: np.ndarray) -> None:
        self.points: Matrix = points
        self._tree = KDTree(points, balanced_tree=False)
        self.order = self._tree.indices

    def cost(self, width: int) -> int:
        return 8 * width

    def propose(self, queries: Matrix, width: int) -> Proposal:
        distances, indices = self._tree.query(queries, width)
        shape = (len(queries), width)
        squares = distances.reshape(shape) ** 2
        return Proposal(indices.reshape(shape), squares, error=np.zeros(len(queries)))


class ProductFinder:
    """All distances by one matrix product, in `dtype` if that can hold them."""

    def __init__(self, points: Matrix, dtype: DTypeLike = np.float64) -> None:
        self.points = points
        if sparse.issparse(points):
            dtype = np.float64  # Sparse rows cannot be centred, so they need the digits.
        cast, self.norms = _cast(points, dtype)
        self.rounding = np.finfo(cast.dtype).eps * (4 + np.sqrt(cells_per_row(points)))
        self._dtype = cast.dtype
        if isinstance(cast, np.ndarray):
            self._columns = cast.T
        else:
            columns = sparse.csr_array(cast.T)
            self._is_common = np.diff(columns.indptr) > _COMMON * len(self.norms)
            self._rare_columns = columns[~self._is_common]
            self._columns = columns[self._is_common].toarray()

    def cost(self, width: int) -> int:
        # This understates a large search, whose blocks would otherwise have so few queries that
        # a product spent its time reading the points.
        n_points = self.points.shape[0]
        return min(n_points, max(2**13, n_points // 16, width))

    def scores(self, queries: Matrix) -> np.ndarray:
        """The squared distance from each query to each point, less the query's squared length."""
        doubled = queries * -2
        if isinstance(doubled, np.ndarray):
            scores = doubled @ self._columns
        else:
            scores = (doubled[:, ~self._is_common] @ self._rare_columns).toarray()
            scores += doubled[:, self._is_common].toarray() @ self._columns
        scores += self.norms
        return scores

    def propose(self, queries: Matrix, width: int) -> Proposal:
        queries, norms = _cast(queries, self._dtype)
        norms = norms.astype(np.float64)
        scores = self.scores(queries)
        indices = smallest(scores, width)
        squares = np.maximum(np.take_along_axis(scores, indices, axis=1) + norms[:, None], 0)
        # No point that matters is longer than the query plus the way to its farthest proposal.
        longest = (np.sqrt(norms) + np.sqrt(squares[:, -1])) ** 2
        return Proposal(indices, squares, error=self.rounding * (norms + longest))


def _cast(rows: Matrix, dtype: DTypeLike) -> tuple[Matrix, np.ndarray]:
    """The rows and their squared lengths, in `dtype` unless those would overflow or vanish."""
    with np.errstate(over="ignore"):
        cast = rows.astype(dtype, copy=False)
        norms = squared_norms(cast)
    if cast.dtype == np.float32:
        most_vanish = 2 * np.count_nonzero(norms < 1 / _FLOAT32_SQUARES) > len(norms)
        if most_vanish or norms.max() > _FLOAT32_SQUARES:
            return _cast(rows, np.float64)
    return cast, norms


def nearest(finder: Finder, queries: Matrix, k: int, precision: float = FINE) -> Neighbors:
    """The k nearest points of each query, in exact order, with squares good to `precision`."""
    n_points = finder.points.shape[0]
    found = Neighbors.empty(queries.shape[0], k)
    pending = np.arange(queries.shape[0])
    width = min(k + _SPARE + k // 32, n_points)
    while len(pending):
        doubtful = []
        for block in row_blocks(len(pending), finder.cost(width)):
            rows = pending[block]
            batch = queries[rows]
            proposal = finder.propose(batch, width)
            # Every point that was not proposed is at least this far, as a square.
            horizon = proposal.squares[:, -1] - proposal.error
            best = _refined(proposal, batch, finder.points, precision).head(k)
            found.put(rows, best)
            reach = best.distances[:, -1] ** 2 * (1 + 2 * TIE)
            doubtful.append(rows[reach >= horizon])
        if width == n_points:
            break
        pending = np.concatenate(doubtful)
        width = min(2 * width, n_points)
    return found


def _refined(proposal: Proposal, queries: Matrix, points: Matrix, precision: float) -> Neighbors:
    """Rank a proposal, measuring again where its error could spoil a distance or the order."""
    indices, squares, error = proposal
    imprecise = error[:, None] > precision * squares
    if precision > TIE:
        may_swap = np.diff(squares, axis=1) <= 2 * error[:, None]
        imprecise[:, 1:] |= may_swap
        imprecise[:, :-1] |= may_swap
    rows, places = np.divmod(np.flatnonzero(imprecise), squares.shape[1])
    squares[rows, places] = pair_squares(queries, rows, points, indices[rows, places])
    return rank(indices, squares)


class ExhaustiveSearch:
    """Finds the true nearest points of a store."""

    def __init__(self, store: Store, runner: Runner) -> None:
        self._store = store
        self._runner = runner
        self._points = store.points if isinstance(store, LocalStore) else None
        is_dense = isinstance(self._points, np.ndarray)
        self.suits_tree = is_dense and store.shape[1] <= _TREE_DIMENSIONS

    @cached_property
    def _tree(self) -> TreeFinder:
        return TreeFinder(np.asarray(self._points))

    def search(self, k: int, rough: bool = False) -> Neighbors:
        """The k nearest points of each point, itself included."""
        if self._points is not None:
            return self.query(self._points, k, rough)
        parts = []
        for block in row_blocks(*self._store.shape, 2**22):
            queries = take(self._store, np.arange(block.start, block.stop))
            parts.append(self.scan(queries, k))
        return Neighbors.join(parts)

    def query(self, queries: Matrix, k: int, rough: bool = False) -> Neighbors:
        """The k nearest points of each query. `rough` says that only their order matters."""
        points = self._points
        if points is None:
            return self.scan(queries, k)
        order = np.arange(queries.shape[0])
        wants_few = points.shape[0] > _POINTS_PER_NEIGHBOR * k
        finder: Finder
        if wants_few and self.suits_tree:
            finder = self._tree
            if queries is points:
                # In the tree's own order, one query after another visits the same leaves.
                order = self._tree.order
        elif wants_few or rough:
            # float32 halves the product's time, but each neighbour may be measured again.
            finder = ProductFinder(points, np.float32)
        else:
            finder = ProductFinder(points, np.float64)
        precision = ROUGH if rough else FINE
        found = Neighbors.empty(len(order), k)

        def search(block: slice) -> None:
            rows = order[block]
            found.put(rows, nearest(finder, queries[rows], k, precision))

        self._runner.map(search, row_blocks(len(order), finder.cost(k)), "Searching")
        return found

    def scan(self, queries: Matrix, k: int, precision: float = FINE) -> Neighbors:
        """An exact search that brings the queries to each block of points in turn."""
        search = partial(_search_block, queries=queries, k=k, precision=precision)
        indices = []
        distances = []
        start = 0
        for n_points, found in self._store.map_blocks(search):
            indices.append(found.indices.astype(np.int64) + start)
            distances.append(found.distances)
            start += n_points
        return rank(np.hstack(indices), np.hstack(distances) ** 2).head(k)


def _search_block(
    points: Matrix, queries: Matrix, k: int, precision: float
) -> tuple[int, Neighbors]:
    """The size of a block of points, and each query's nearest in it."""
    n_points = points.shape[0]
    finder = ProductFinder(points, np.float32)
    return n_points, nearest(finder, queries, min(k, n_points), precision)
