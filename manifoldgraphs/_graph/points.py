"""Rows as the points of a space, in memory or on a cluster."""

import numpy as np

from .._inputs.features import Matrix, is_dask
from .._utils.blocks import Runner, row_blocks
from .dask_store import DaskStore
from .exact import pair_squares
from .space import SAMPLE_ROWS, Space, sample_rows
from .stores import LocalStore, Store, identity, stack, take


def draw_sample(X: Matrix) -> Matrix:
    """A few thousand rows of X, in memory."""
    rows = sample_rows(X.shape[0], SAMPLE_ROWS)
    return take(DaskStore(X, identity), rows) if is_dask(X) else X[rows]


def open_store(X: Matrix, space: Space, runner: Runner) -> Store:
    """The rows of X as points of a space."""
    if is_dask(X):
        return DaskStore(X, space.transform)
    return LocalStore(to_points(X, space, runner), runner)


def to_points(X: Matrix, space: Space, runner: Runner) -> Matrix:
    """Rows in memory as points of a space, a block at a time."""
    if space.centre is None:
        return stack(LocalStore(X, runner).map_blocks(space.transform))
    points = np.empty((X.shape[0], space.transform(X[:1]).shape[1]), space.dtype)

    def fill(block: slice) -> None:
        points[block] = space.transform(X[block])

    runner.map(fill, row_blocks(*X.shape))
    return points


def pair_distances(store: Store, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The distance within each pair of points."""
    return np.concatenate([[], *store.map_pairs(_pair_distances, rows, others[:, None])])


def _pair_distances(origins: Matrix, points: Matrix, indices: np.ndarray) -> np.ndarray:
    return np.sqrt(pair_squares(origins, np.arange(len(indices)), points, indices[:, 0]))
