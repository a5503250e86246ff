"""Find rows that are the same up to rounding, and rows that are nearly so."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._inputs.features import Matrix
from .neighbors import Neighbors
from .space import squared_norms

SAME = 1e-13
"""Rows closer than this share of their length are one point."""

_JUMP = 2  # Other rows are at least this many times as far from near-copies as those lie apart.
_LEAST_ODDS = 200  # Against a jump by chance. Along a line, they are the jump to the power m.
_LEAST_SHARE = 0.1  # Fewer rows with near-copies change too little to be worth a second search.


def fingerprints(points: Matrix) -> np.ndarray:
    """For each row, its position along one fixed direction, and its length."""
    direction = np.random.default_rng(0).standard_normal(points.shape[1])
    points = points.astype(np.float64, copy=False)
    lengths = np.sqrt(squared_norms(points))
    return np.column_stack([points @ (direction / np.linalg.norm(direction)), lengths])


def group_duplicates(
    prints: np.ndarray,
    slack: float,
    pair_distances: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each group of equal rows, and each row's group.

    `slack` is added to each length, for rounding that happened before centring.
    """
    order = np.argsort(prints[:, 0], kind="stable")
    positions, lengths = prints[order].T
    tolerance = SAME * (lengths[1:] + slack)
    close = np.flatnonzero(np.diff(positions) <= tolerance)
    if len(close):
        close = close[pair_distances(order[close], order[close + 1]) <= tolerance[close]]
    starts = np.ones(len(order), dtype=bool)
    starts[close + 1] = False
    leaders = np.empty_like(order)
    leaders[order] = np.minimum.reduceat(order, np.flatnonzero(starts))[np.cumsum(starts) - 1]
    return _numbered(leaders)


def copy_radius(distances: np.ndarray) -> float:
    """The distance that parts near-copies from other rows, or 0 if there are few.

    Each row of `distances` is sorted, and jumps after the m-th if a point has m near-copies.
    """
    logs = np.log(np.maximum(distances, np.finfo(np.float64).tiny))
    jumps = np.diff(logs, axis=1)
    jumps[jumps < np.log(np.maximum(_JUMP, _LEAST_ODDS ** (1 / np.arange(1, logs.shape[1]))))] = 0
    rows = np.flatnonzero(jumps.any(axis=1))
    if len(rows) < _LEAST_SHARE * len(distances):
        return 0.0
    places = jumps[rows].argmax(axis=1)
    return float(np.exp(np.median(logs[rows, places] + jumps[rows, places] / 2)))


def group_near_copies(found: Neighbors, radius: float, most: int) -> np.ndarray:
    """A key for each point, shared by at most `most` that `radius` links and that stand apart."""
    n_points, close = len(found.indices), found.distances < radius
    links = np.ones(close.sum(), bool), (np.nonzero(close)[0], found.indices[close])
    count, groups = connected_components(sparse.coo_array(links, (n_points, n_points)))
    outside = groups[found.indices] != groups[:, None]
    widths, gaps = np.zeros(count), np.full(count, np.inf)
    np.maximum.at(widths, groups, found.distances.max(axis=1, where=close, initial=0))
    np.minimum.at(gaps, groups, found.distances.min(axis=1, where=outside, initial=np.inf))
    apart = (gaps >= _JUMP * widths) & (np.bincount(groups) <= most)
    return np.where(apart[groups], groups, count + np.arange(n_points))


def regrouped(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row with each key, and each row's group, numbered in the order of those."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return _numbered(first[inverse])


def _numbered(leaders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_first = leaders == np.arange(len(leaders))
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[leaders]
