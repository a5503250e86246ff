"""Find rows that are the same up to rounding."""

from collections.abc import Callable

import numpy as np

from .._inputs.features import Matrix
from .space import squared_norms

SAME = 1e-13
"""Rows closer than this share of their length are one point."""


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


def regrouped(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row with each key, and each row's group, numbered in the order of those."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return _numbered(first[inverse])


def _numbered(leaders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_first = leaders == np.arange(len(leaders))
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[leaders]
