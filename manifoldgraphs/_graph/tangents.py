"""Each row's local dimension and tangent space, from the principal axes of its neighbourhood.

A neighbourhood is read off the graph's edges, so it takes no second search. The dimensions are
found for all rows at once. A tangent is as wide as the data, so it is made only when asked for.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._inputs.types import Matrix
from .._inputs.weights import entry_rows
from .._utils.blocks import Runner, row_blocks

NEIGHBORS = 20  # More would see further past noise, but also further round a bend.

_FOLLOWED = 5  # A neighbourhood that is too small grows along so many edges of each member.
_MOST_COLUMNS = 32  # A random projection on so many keeps the shape of a neighbourhood.
_FARTHEST = 2.5  # A neighbour counts as at most this many times the median distance away.
_NEGLIGIBLE = 0.02  # Variances below this share of the largest all count as that share.
_CLEAR_GAP = 4  # A variance that is so many times the next one is the last along the manifold.
_KEPT_VARIANCE = 0.9  # Without such a gap, the dimension is the count of axes that hold this share.


class LocalGeometry(NamedTuple):
    """For each row, its dimension, and the rows of its neighbourhood with itself first.

    A row with too few others in reach has some of them more than once.
    """

    dimensions: np.ndarray
    neighborhoods: np.ndarray


def local_geometry(
    weights: sparse.csr_array, points: Matrix, runner: Runner, clusters: np.ndarray | None = None
) -> LocalGeometry:
    """The geometry of distinct points, along a graph's edges among them.

    With a number for each point in `clusters`, only neighbours of the same cluster count. A point
    that has none has the dimension 0.
    """
    neighborhoods = _grown(_heaviest_edges(weights, clusters), runner)
    narrow = _with_few_columns(points)

    def estimate(block: slice) -> np.ndarray:
        members = narrow.take(neighborhoods[block], axis=0)
        return dimensions_of(members - members[:, :1])

    blocks = row_blocks(len(narrow), neighborhoods.shape[1] * narrow.shape[1], 2**17)
    estimates = np.concatenate(runner.map(estimate, blocks))
    # One estimate errs now and then, so each point takes the median of its neighbourhood's.
    medians = np.sort(estimates[neighborhoods], axis=1)[:, NEIGHBORS // 2]
    return LocalGeometry(medians, neighborhoods)


def dimensions_of(offsets: np.ndarray) -> np.ndarray:
    """The dimension of each neighbourhood, from its members' offsets from its own point.

    `offsets` has the shape (n_neighbourhoods, n_members, n_columns).
    """
    centred = _centred(offsets)
    if centred.shape[2] < centred.shape[1]:
        centred = centred.transpose(0, 2, 1)  # Either product has the same eigenvalues.
    variances = np.linalg.eigvalsh(centred @ centred.transpose(0, 2, 1))[:, ::-1]
    has_extent = variances[:, 0] > 0
    shares = variances / np.where(has_extent, variances[:, 0], 1)[:, None]

    floored = np.maximum(np.pad(shares, [(0, 0), (0, 1)]), _NEGLIGIBLE)
    gaps = floored[:, :-1] / floored[:, 1:]
    before_gap = 1 + gaps.argmax(axis=1)
    held = np.cumsum(shares, axis=1)
    holding_most = 1 + np.count_nonzero(held < _KEPT_VARIANCE * held[:, -1:], axis=1)
    dimensions = np.where(gaps.max(axis=1) >= _CLEAR_GAP, before_gap, holding_most)
    return np.where(has_extent, dimensions, 0).astype(np.int32)


def tangent_basis(members: np.ndarray, dimension: int, scale: float | np.ndarray = 1) -> np.ndarray:
    """Orthonormal rows that span the tangent space at the first of a neighbourhood's `members`.

    The axes are found after the columns are multiplied by `scale`, and are then mapped back.
    """
    offsets = (members - members[0]) * scale
    _, _, axes = np.linalg.svd(_centred(offsets[None])[0], full_matrices=False)
    basis = np.linalg.qr((axes[:dimension] / scale).T)[0].T
    # An axis has no sign of its own, so its largest entry is made positive.
    largest = np.take_along_axis(basis, abs(basis).argmax(axis=1)[:, None], axis=1)
    return basis * np.sign(largest)


def _centred(offsets: np.ndarray) -> np.ndarray:
    """Each neighbourhood about its mean, once outliers are drawn in so that they set no axis."""
    lengths = np.sqrt(np.einsum("ijk,ijk->ij", offsets, offsets))
    limits = _FARTHEST * np.sort(lengths, axis=1)[:, [lengths.shape[1] // 2]]
    is_far = (lengths > limits) & (limits > 0)
    factors = np.divide(limits, lengths, out=np.ones(lengths.shape), where=is_far)
    drawn_in = offsets * factors[:, :, None]
    drawn_in -= np.einsum("ijk->ik", drawn_in)[:, None] / lengths.shape[1]
    return drawn_in


def _with_few_columns(points: Matrix) -> np.ndarray:
    """Dense points with about the same local shape, and at most `_MOST_COLUMNS` columns."""
    if sparse.issparse(points):
        points = points[:, np.unique(sparse.csr_array(points).indices)]
    if points.shape[1] > _MOST_COLUMNS:
        directions = np.random.default_rng(0).standard_normal((points.shape[1], _MOST_COLUMNS))
        points = points @ directions.astype(np.result_type(points.dtype, np.float32))
    if not points.shape[1]:
        return np.zeros((points.shape[0], 1))
    if sparse.issparse(points):
        points = sparse.csr_array(points).toarray()
    return np.asarray(points, np.float64)


def _heaviest_edges(weights: sparse.csr_array, clusters: np.ndarray | None) -> np.ndarray:
    """Each point, and then its neighbours by falling weight. A short list is padded with -1."""
    n_points = weights.shape[0]
    rows = entry_rows(weights)
    counts = weights.data > 0
    if clusters is not None:
        counts &= clusters[rows] == clusters[weights.indices]
    rows = rows[counts]
    columns = weights.indices[counts]

    # The bits of a positive float sort as it does, so one sort orders by row and then by weight.
    relative = (weights.data[counts] / weights.data.max(initial=0)).astype(np.float32)
    order = np.argsort((rows.astype(np.int64) << 32) - relative.view(np.int32), kind="stable")
    degrees = np.bincount(rows, minlength=n_points)
    places = np.arange(len(rows)) - (np.cumsum(degrees) - degrees)[rows]
    fits = places < NEIGHBORS

    table = np.full((n_points, 1 + NEIGHBORS), -1, np.int32)
    table[:, 0] = np.arange(n_points)
    table[rows[fits], 1 + places[fits]] = columns[order[fits]]
    return table


def _grown(table: np.ndarray, runner: Runner) -> np.ndarray:
    """Fill the short lists with their members' neighbours, or failing that with repeats."""
    width = table.shape[1]
    # The padding of -1 reads the added last row, and so leads nowhere.
    steps = np.pad(table[:, 1 : 1 + _FOLLOWED], [(0, 1), (0, 0)], constant_values=-1)

    def grow(block: slice) -> np.ndarray:
        lists = table[block].copy()
        growing = np.flatnonzero(lists[:, -1] < 0)
        while len(growing):
            before = lists[growing]
            # All members' heaviest edges come first, so that a list grows on every side.
            reached = steps.take(before, axis=0).transpose(0, 2, 1).reshape(len(growing), -1)
            after = _first_distinct(np.hstack([before, reached]), width)
            lists[growing] = after
            growing = growing[(after[:, -1] < 0) & (after != before).any(axis=1)]
        sizes = np.count_nonzero(lists >= 0, axis=1)
        short = np.flatnonzero(sizes < width)
        lists[short] = lists[short[:, None], np.arange(width) % sizes[short, None]]
        return lists

    return np.concatenate(runner.map(grow, row_blocks(len(table), width * _FOLLOWED, 2**17)))


def _first_distinct(lists: np.ndarray, count: int) -> np.ndarray:
    """The first `count` different points of each list, padded with -1."""
    n_lists, width = lists.shape
    bits = width.bit_length()
    # A key holds a point and then its place. Those of 32 bits sort twice as fast.
    keys: np.ndarray = lists.astype(np.int32 if lists.max() < 2 ** (31 - bits) else np.int64)
    keys <<= bits
    keys += np.arange(width, dtype=keys.dtype)
    keys.sort(axis=1)
    points = keys >> bits
    is_new = points >= 0
    is_new[:, 1:] &= points[:, 1:] != points[:, :-1]
    places = np.where(is_new, keys & (2**bits - 1), width)
    places.sort(axis=1)
    padded = np.hstack([lists, np.full((n_lists, 1), -1, lists.dtype)])
    return np.take_along_axis(padded, places[:, :count], axis=1)
