"""Lists of neighbours: selecting, measuring and ranking them. Ties go to the earlier row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._inputs.types import Matrix
from .._inputs.weights import compact, entry_rows
from .._utils.blocks import row_blocks
from .space import squared_norms

TIE = 1e-10  # Squared distances that differ by less than this share are equal.
CACHE_CELLS = 2**16  # Several passes over so few numbers stay in the processor's cache.

_MOST_POPS = 10  # Past this count, repeated minima are slower than a selection.
_LOW_BITS = 2**32 - 1  # The part of a 64-bit sort key that holds a position.


class Neighbors(NamedTuple):
    """For each query, its neighbours' positions and distances, nearest first.

    Only a list that a user supplied can be short. It is padded with the position -1.
    """

    indices: np.ndarray
    distances: np.ndarray

    @classmethod
    def empty(cls, n_queries: int, k: int) -> "Neighbors":
        """Room for k neighbours of each query."""
        return cls(np.empty((n_queries, k), np.int32), np.empty((n_queries, k)))

    @classmethod
    def join(cls, parts: Sequence["Neighbors"]) -> "Neighbors":
        """Stack the answers for consecutive blocks of queries."""
        indices = np.concatenate([part.indices for part in parts])
        distances = np.concatenate([part.distances for part in parts])
        return cls(indices, distances)

    def head(self, k: int) -> "Neighbors":
        """A view of each query's k nearest."""
        return Neighbors(self.indices[:, :k], self.distances[:, :k])

    def put(self, rows: np.ndarray, answers: "Neighbors") -> None:
        """Overwrite the lists of some queries."""
        self.indices[rows] = answers.indices
        self.distances[rows] = answers.distances


class Pairs(NamedTuple):
    """Neighbours as a flat list, for queries that have different numbers of them."""

    queries: np.ndarray
    points: np.ndarray
    distances: np.ndarray

    @classmethod
    def listed_in(cls, graph: sparse.csr_array, point_of: np.ndarray | None = None) -> "Pairs":
        """The entries of a sparse graph of distances, row by row and nearest first.

        `point_of` maps its columns to points. Of several columns of one point, the nearest counts.
        """
        queries = entry_rows(graph).astype(np.int64)
        points = graph.indices if point_of is None else point_of[graph.indices]
        order = np.lexsort((points, graph.data, queries))
        keys = queries * graph.shape[1] + points
        _, first_mentions = np.unique(keys[order], return_index=True)
        return cls(queries, points, graph.data).subset(order[np.sort(first_mentions)])

    def subset(self, kept: np.ndarray) -> "Pairs":
        """The pairs at some positions, or under a mask."""
        return Pairs(self.queries[kept], self.points[kept], self.distances[kept])

    def without_loops(self) -> "Pairs":
        """The pairs of two different points, where the queries are the points themselves."""
        return self.subset(self.queries != self.points)

    def padded(self, n_queries: int, k: int) -> Neighbors:
        """Each query's first k pairs. A shorter list is padded with -1, at distance 0."""
        places = np.arange(len(self.queries)) - np.searchsorted(self.queries, self.queries)
        fits = places < k
        slots = self.queries[fits], places[fits]
        found = Neighbors(np.full((n_queries, k), -1, np.int32), np.zeros((n_queries, k)))
        found.indices[slots] = self.points[fits]
        found.distances[slots] = self.distances[fits]
        return found


def choices_matrix(indices: np.ndarray, weights: np.ndarray, n_columns: int) -> sparse.csr_array:
    """Row i holds ``weights[i]`` at the columns ``indices[i]``. The column -1 gives no entry."""
    n_rows, width = indices.shape
    starts = np.arange(n_rows + 1) * width
    if starts[-1] < 2**31:
        starts = starts.astype(np.int32)
    values = np.where(indices < 0, 0, weights).ravel()
    columns = np.maximum(indices, 0).ravel()
    return compact(sparse.csr_array((values, columns, starts), (n_rows, n_columns)))


def cells_per_row(points: Matrix) -> float:
    """How many numbers a row holds, on average."""
    if isinstance(points, sparse.csr_array):
        return points.nnz / points.shape[0]
    return points.shape[1]


def pair_squares(left: Matrix, rows: np.ndarray, right: Matrix, others: np.ndarray) -> np.ndarray:
    """Squared distances from ``left[rows]`` to ``right[others]``, by subtraction."""
    squares = np.empty(len(rows))
    for block in row_blocks(len(rows), cells_per_row(right), CACHE_CELLS):
        if sparse.issparse(right):
            differences = right[others[block]] - left[rows[block]]
        else:
            differences = right.take(others[block], axis=0)
            differences -= left.take(rows[block], axis=0)
        squares[block] = squared_norms(differences)
    return squares


def rank(indices: np.ndarray, squares: np.ndarray) -> Neighbors:
    """Sort each row by distance. Ties get one and the same distance, and go by position."""
    n_rows, width = squares.shape
    # The rows are nearly sorted already, and on those the stable sort is the fastest.
    order = np.argsort(squares, axis=1, kind="stable")
    order += np.arange(n_rows)[:, None] * width
    indices = indices.take(order)
    squares = squares.take(order)

    starts_a_run = np.ones(squares.shape, dtype=bool)
    starts_a_run[:, 1:] = squares[:, :-1] < squares[:, 1:] * (1 - TIE)
    tied = np.flatnonzero(~starts_a_run.all(axis=1))
    if len(tied):
        run_starts = np.maximum.accumulate(starts_a_run[tied] * np.arange(width), axis=1)
        squares[tied] = np.take_along_axis(squares[tied], run_starts, axis=1)
        keys = (run_starts.astype(np.int64) << 32) + indices[tied]
        indices[tied] = np.sort(keys) & _LOW_BITS
    return Neighbors(indices.astype(np.int32), np.sqrt(squares))


def measure(queries: Matrix, points: Matrix, indices: np.ndarray) -> Neighbors:
    """Measure and sort the given neighbours of each query."""
    rows = np.repeat(np.arange(len(indices)), indices.shape[1])
    squares = pair_squares(queries, rows, points, indices.ravel())
    return rank(indices, squares.reshape(indices.shape))


def drop_self(found: Neighbors, rows: np.ndarray) -> Neighbors:
    """Remove ``rows[i]`` from query i's list, or else its farthest neighbour.

    The lists may fill much of the memory, so the result is written over `found`.
    """
    n_queries = len(rows)
    width = found.indices.shape[1] - 1
    indices = found.indices.ravel()[: n_queries * width]
    distances = found.distances.ravel()[: n_queries * width]
    for block in row_blocks(n_queries, width, CACHE_CELLS):
        kept = found.indices[block] != rows[block, None]
        kept[kept.all(axis=1), -1] = False
        target = slice(block.start * width, block.stop * width)
        indices[target] = found.indices[block][kept]
        distances[target] = found.distances[block][kept]
    return Neighbors(indices.reshape(n_queries, width), distances.reshape(n_queries, width))


def recall(found: np.ndarray, truth: np.ndarray) -> float:
    """The share of the true neighbours that are among those found."""
    is_found = (found[:, :, None] == truth[:, None, :]).any(axis=1)
    return float(is_found.mean())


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

    # Sort the finalists in a table whose shorter rows are padded with the largest key.
    row_starts = n_columns * np.arange(n_rows + 1)
    sizes = np.diff(np.searchsorted(finalists, row_starts))
    filled = np.arange(sizes.max(initial=count)) < sizes[:, None]
    keys = np.full(filled.shape, np.iinfo(np.int64).max)
    keys[filled] = _sort_keys(values.take(finalists), finalists)
    keys.sort(axis=1)
    return (keys[:, :count] & _LOW_BITS) - row_starts[:-1, None]


def _sort_keys(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Integers in the order of the values, with the positions as their low bits."""
    if values.dtype == np.float32:
        # The bits of a float sort like an integer, once those of a negative one are flipped.
        bits = values.view(np.int32)
        flips = (bits >> 31) & (2**31 - 1)
        ranks = (bits ^ flips).astype(np.int64)
    else:
        ranks = np.empty(len(values), np.int64)
        ranks[np.argsort(values)] = np.arange(len(values))
    return (ranks << 32) | positions


def pop_smallest(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns that `smallest` gives, and the values there.

    It is faster for a small count, but overwrites `values`, which must be finite.
    """
    if count > _MOST_POPS:
        columns = smallest(values, count).astype(np.int32)
        return columns, np.take_along_axis(values, columns, axis=1)
    rows = np.arange(len(values))
    columns = np.empty((len(values), count), np.int32)
    popped = np.empty(columns.shape, values.dtype)
    for place in range(count):
        best = values.argmin(axis=1)
        columns[:, place] = best
        popped[:, place] = values[rows, best]
        values[rows, best] = np.inf
    return columns, popped


def local_offsets(origins: Matrix, points: Matrix, indices: np.ndarray) -> np.ndarray:
    """``points[indices[i, j]] - origins[i]``, as a float64 array of shape (rows, neighbours, d).

    Sparse rows come back in a basis of each neighbourhood's own span, which keeps every length
    and angle and needs no more dimensions than there are neighbours.
    """
    if not sparse.issparse(points):
        offsets = points.take(indices, axis=0).astype(np.float64, copy=False)
        offsets -= origins[:, None, :]
        return offsets
    n_rows, width = indices.shape
    offsets = points[indices.ravel()] - origins[np.repeat(np.arange(n_rows), width)]
    gram = _gram_matrices(offsets, width)
    # Factor the cosines and not the products, or short offsets would be lost beside long ones.
    lengths = np.sqrt(np.einsum("ijj->ij", gram))[:, :, None]
    divisors = np.where(lengths > 0, lengths, 1)
    cosines = gram / divisors / divisors.transpose(0, 2, 1)
    values, vectors = np.linalg.eigh(cosines)
    return vectors * np.sqrt(np.maximum(values, 0))[:, None, :] * lengths


def _gram_matrices(rows: sparse.csr_array, width: int) -> np.ndarray:
    """The products among each `width` consecutive rows."""
    # If each group has columns of its own, one block-diagonal product gives them all.
    groups = entry_rows(rows).astype(np.int64) // width
    used, columns = np.unique(groups * rows.shape[1] + rows.indices, return_inverse=True)
    apart = sparse.csr_array((rows.data, columns, rows.indptr), (rows.shape[0], len(used) + 1))
    products = (apart @ apart.T).tocoo()
    gram = np.zeros((rows.shape[0], width))
    gram[products.row, products.col % width] = products.data
    return gram.reshape(-1, width, width)
