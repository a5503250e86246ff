"""Exact nearest neighbours, with ties going to the earlier row.

A finder proposes a few more neighbours than asked for, with a bound on its error. Distances that
the bound leaves imprecise are measured again, and rows that it leaves in doubt get a wider search.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from scipy.spatial import KDTree

from .._inputs.features import Matrix
from .._utils.blocks import row_blocks
from .space import squared_norms

TIE = 1e-10
"""Squared distances that differ by less than this share are equal."""

# Precisions of a squared distance. A float32 product mostly gives ROUGH unaided.
FINE = TIE / 10
ROUGH = 1e-3

_SPARE = 4  # Extra proposals, so that few rows need a second search.
_MOST_POPS = 10  # Past this, repeated minima are slower than a selection.
_FOLDED_DIMENSIONS = 128  # See ProductFinder.
_COMMON = 0.1  # A sparse column in this share of the rows is quicker to multiply as a dense one.
_CACHE_CELLS = 2**16  # Fits the processor's cache.
_FLOAT32_SQUARES = 1e28  # Leaves room for sums below float32's 3e38.
_LOW_BITS = 2**32 - 1  # A sort key holds a position there.


class Neighbors(NamedTuple):
    """For each query, its neighbours' positions and distances, nearest first."""

    indices: np.ndarray
    distances: np.ndarray

    @classmethod
    def join(cls, parts: list["Neighbors"]) -> "Neighbors":
        """Stack the answers for consecutive blocks of queries."""
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def cells_per_row(points: Matrix) -> float:
    """How many numbers a row holds, on average."""
    return points.nnz / points.shape[0] if sparse.issparse(points) else points.shape[1]


def pair_squares(left: Matrix, rows: np.ndarray, right: Matrix, others: np.ndarray) -> np.ndarray:
    """Squared distances from ``left[rows]`` to ``right[others]``, by subtraction."""
    squares = np.empty(len(rows))
    for block in row_blocks(len(rows), cells_per_row(right), _CACHE_CELLS):
        if sparse.issparse(right):
            differences = right[others[block]] - left[rows[block]]
        else:
            differences = right.take(others[block], axis=0)
            differences -= left.take(rows[block], axis=0)
        squares[block] = squared_norms(differences)
    return squares


def rank(indices: np.ndarray, squares: np.ndarray) -> Neighbors:
    """Sort each row by distance. Ties get one and the same distance, and go by position."""
    order = np.argsort(squares, axis=1, kind="stable")  # The fastest on nearly sorted rows.
    order += np.arange(len(order))[:, None] * order.shape[1]
    indices, squares = indices.take(order), squares.take(order)
    steps = np.ones(squares.shape, dtype=bool)
    steps[:, 1:] = squares[:, :-1] < squares[:, 1:] * (1 - TIE)
    tied = np.flatnonzero(~steps.all(axis=1))
    if len(tied):
        starts = np.maximum.accumulate(steps[tied] * np.arange(squares.shape[1]), axis=1)
        squares[tied] = np.take_along_axis(squares[tied], starts, axis=1)
        indices[tied] = np.sort((starts.astype(np.int64) << 32) + indices[tied]) & _LOW_BITS
    return Neighbors(indices.astype(np.int32), np.sqrt(squares))


def measure(queries: Matrix, points: Matrix, indices: np.ndarray) -> Neighbors:
    """Measure and sort the given neighbours of each query."""
    rows = np.repeat(np.arange(len(indices)), indices.shape[1])
    squares = pair_squares(queries, rows, points, indices.ravel())
    return rank(indices, squares.reshape(indices.shape))


def drop_self(found: Neighbors, rows: np.ndarray) -> Neighbors:
    """Remove each query's own row, or else its farthest neighbour. It reuses `found`'s memory."""
    width, flat = found.indices.shape[1] - 1, [array.ravel() for array in found]
    for block in row_blocks(len(rows), width, _CACHE_CELLS):
        keep = found.indices[block] != rows[block, None]
        keep[keep.all(axis=1), -1] = False
        for array, kept in zip(found, flat, strict=True):
            kept[block.start * width : block.stop * width] = array[block][keep]
    return Neighbors(*(kept[: len(rows) * width].reshape(len(rows), width) for kept in flat))


def recall(found: np.ndarray, truth: np.ndarray) -> float:
    """The share of the true neighbours that are among those found."""
    return float((found[:, :, None] == truth[:, None, :]).any(axis=1).mean())


def smallest(values: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` smallest values, smallest first."""
    n_rows, n_columns = values.shape
    # A minimum is far cheaper than a partition. Deal the columns into piles: at least `count`
    # values, and seldom many more, lie at or below the minimum that comes in place `count`.
    depth = int(np.sqrt(n_columns / count))
    n_piles = n_columns // depth
    minima = values[:, : depth * n_piles].reshape(n_rows, depth, n_piles).min(axis=1)
    minima.partition(count - 1, axis=1)
    beyond = values > minima[:, count - 1, None]
    finalists = np.flatnonzero(np.logical_not(beyond, out=beyond))

    row_starts = n_columns * np.arange(n_rows + 1)
    sizes = np.diff(np.searchsorted(finalists, row_starts))
    filled = np.arange(sizes.max(initial=count)) < sizes[:, None]
    keys = np.full(filled.shape, np.iinfo(np.int64).max)
    keys[filled] = _sort_keys(values.take(finalists), finalists)
    keys.sort(axis=1)
    return (keys[:, :count] & _LOW_BITS) - row_starts[:-1, None]


def pop_smallest(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`smallest`, and the values there. Faster for a few, but spoils `values`; they are finite."""
    if count > _MOST_POPS:
        columns = smallest(values, count).astype(np.int32)
        return columns, np.take_along_axis(values, columns, axis=1)
    rows = np.arange(len(values))
    columns = np.empty((len(values), count), np.int32)
    popped = np.empty(columns.shape, values.dtype)
    for place in range(count):
        columns[:, place] = best = values.argmin(axis=1)
        popped[:, place], values[rows, best] = values[rows, best], np.inf
    return columns, popped


def _sort_keys(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Integers in the order of the values, with the positions as their low bits."""
    if values.dtype == np.float32:
        bits = values.view(np.int32)
        ranks = (bits ^ ((bits >> 31) & (2**31 - 1))).astype(np.int64)
    else:
        ranks = np.empty(len(values), np.int64)
        ranks[np.argsort(values)] = np.arange(len(values))
    return (ranks << 32) | positions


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
