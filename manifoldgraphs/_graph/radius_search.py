"""All the points within a radius, by ever wider searches for the nearest."""

import numpy as np

from .._inputs.features import Matrix
from .._utils.blocks import row_blocks
from .exact import TIE, Neighbors
from .index import Index

_PAIRS = 2**14  # The fewest to sample; one a point is enough to count edges by the million.
_GROWTH = 4  # Each search may read all the points, so few must do.


def mean_count(index: Index, radius: float) -> float:
    """About how many others a point has within `radius`, from a sample of pairs."""
    size = max(len(index), min(_PAIRS, len(index) ** 2))
    rows, others = np.random.default_rng(0).integers(len(index), size=(2, size))
    distances = index.space.to_metric(index.pair_distances(rows, others))
    return len(index) * float(np.mean((distances <= radius) & (rows != others)))


def within(
    index: Index, queries: Matrix, radius: float, found: Neighbors
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The query, the point and the distance of each pair that is at most `radius` apart.

    `found` holds each query's nearest few. Distances are in the units of the user's metric.
    """
    parts = []

    def keep(rows: np.ndarray, found: Neighbors) -> np.ndarray:
        """Keep the pairs of the queries that have found all theirs, and return the others."""
        distances = index.space.to_metric(found.distances)
        inside = (distances <= radius * (1 + TIE)) & (found.indices >= 0)
        full = inside.all(axis=1) & (inside.shape[1] < len(index))
        inside[full] = False
        parts.append((rows.repeat(inside.sum(axis=1)), found.indices[inside], distances[inside]))
        return rows[full]

    pending = keep(np.arange(queries.shape[0], dtype=np.int32), found)
    width = max(found.indices.shape[1], 1)
    while len(pending):
        width = min(_GROWTH * width, len(index))
        blocks = [pending[block] for block in row_blocks(len(pending), width, 2**22)]
        pending = np.concatenate([keep(rows, index.query(queries[rows], width)) for rows in blocks])
    rows, others, distances = map(np.concatenate, zip(*parts, strict=True))
    return rows, others, distances
