"""Run a local fit on each point and its neighbours, wherever the points are."""

from collections.abc import Callable

import numpy as np

from .._inputs.features import Matrix
from .exact import cells_per_row
from .index import Index
from .stores import neighborhood_blocks


def map_neighborhoods(
    index: Index,
    function: Callable[..., tuple[np.ndarray, ...]],
    indices: np.ndarray,
    *tables: np.ndarray,
    queries: Matrix | None = None,
    held: int | None = None,
) -> tuple[np.ndarray, ...]:
    """Call ``function(origins, points, indices, *tables)`` on blocks, and join its arrays.

    The origins are `queries`, or else the points themselves. The function may be handed only
    the points that it needs, renumbered, so it must not return their indices. `held` is as
    in `Store.map_pairs`.
    """
    if queries is None:
        # Cell by cell, a block needs few points, and finds them in the cache.
        order = index.cells.order if index.cells else np.arange(len(index))
        ordered = [table[order] if index.cells else table for table in (indices, *tables)]
        parts = index.store.map_pairs(function, order, *ordered, held=held, description="Fitting")
        back = np.argsort(order)
        return tuple(np.concatenate(arrays)[back] for arrays in zip(*parts, strict=True))

    def run(points: Matrix, own: list[Matrix]) -> tuple[np.ndarray, ...]:
        origins, *others = own
        local = np.arange(points.shape[0]).reshape(origins.shape[0], -1)
        return function(origins, points, local, *others)

    blocks = neighborhood_blocks(indices, cells_per_row(queries))
    jobs = [(indices[b].ravel(), [table[b] for table in (queries, *tables)]) for b in blocks]
    parts = index.store.map_jobs(run, jobs, "Fitting")
    return tuple(np.concatenate(arrays) for arrays in zip(*parts, strict=True))
