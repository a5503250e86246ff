"""Each point's neighbours, as offsets from it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._inputs.features import Matrix
from .._inputs.weights import entry_rows
from .._utils.blocks import row_blocks
from .space import squared_norms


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
    flat = points[indices.ravel()] - origins[np.repeat(np.arange(n_rows), width)]
    # With columns of their own, the neighbourhoods' Gram matrices are one block-diagonal product.
    keys = entry_rows(flat).astype(np.int64) // width * flat.shape[1] + flat.indices
    used, columns = np.unique(keys, return_inverse=True)
    apart = sparse.csr_array((flat.data, columns, flat.indptr), (flat.shape[0], len(used) + 1))
    products = (apart @ apart.T).tocoo()
    gram = np.zeros((n_rows * width, width))
    gram[products.row, products.col % width] = products.data
    gram = gram.reshape(n_rows, width, width)
    lengths = np.sqrt(np.einsum("ijj->ij", gram))[:, :, None]
    safe = np.where(lengths > 0, lengths, 1)
    values, vectors = np.linalg.eigh(gram / safe / safe.transpose(0, 2, 1))
    return vectors * np.sqrt(np.maximum(values, 0))[:, None, :] * lengths


TIE = 1e-10
"""Squared distances that differ by less than this share are equal."""
_MOST_POPS = 10  # Past this, repeated minima are slower than a selection.
_CACHE_CELLS = 2**16  # Fits the processor's cache.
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
