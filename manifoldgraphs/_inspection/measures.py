"""The figures of a summary that come from the nodes' and edges' attributes."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._graph.space import unit_rows
from .._inputs.features import Matrix
from .._networkx.annotations import Directions, dense_rows
from .._networkx.covariance import Covariance
from .._networkx.source import Source

_SAMPLED_NODES = 500  # Enough for a median and a range.
_EXPLAINED = 0.97  # Leaves out the little variance that curvature and noise add.


def range_of(values: Any) -> tuple[float, float, float] | None:
    """The least, the median and the most, or None if there are no values."""
    if not len(values):
        return None
    return float(np.min(values)), float(np.median(values)), float(np.max(values))


def copy_groups(source: Source) -> np.ndarray:
    """A number for each node, shared by nodes with the same ``x`` or at a ``distance`` of 0."""
    if (G := source.G) is None:
        return source.graph.copies
    position = dict(zip(G, range(len(G)), strict=True))
    pairs = [
        (position[u], position[v])
        for u, v, distance in G.edges(data="distance")
        if isinstance(distance, Real) and distance == 0
    ]
    if (points := source.points()) is not None:
        first: dict[bytes, int] = {}
        pairs += [(first.setdefault(key, row), row) for row, key in enumerate(_row_keys(points))]
    ends = np.array(pairs, dtype=np.int32).reshape(-1, 2)
    links = sparse.coo_array((np.ones(len(ends)), tuple(ends.T)), (len(G), len(G)))
    return connected_components(links, directed=False)[1]


def _row_keys(points: Matrix) -> list[bytes]:
    if not sparse.issparse(points):
        return [row.tobytes() for row in points + 0.0]  # The sum turns -0.0 into 0.0.
    cuts = points.indptr[1:-1]
    rows = zip(np.split(points.indices, cuts), np.split(points.data, cuts), strict=True)
    return [columns.tobytes() + values.tobytes() for columns, values in rows]


def residuals(source: Source) -> list[float]:
    """The fit's residual at each node that has one."""
    values = (float(value) for value in source.column("residual") if isinstance(value, Real))
    return [value for value in values if np.isfinite(value)]


def local_dimensions(source: Source) -> list[int]:
    """At a sample of annotated nodes, the axes that hold 97% of the neighbourhood's variance."""
    pairs = zip(source.column("covariance"), source.column("directions"), strict=True)
    found = [directions if covariance is None else covariance for covariance, directions in pairs]
    found = [value for value in found if isinstance(value, Covariance | Directions)]
    sample = np.random.default_rng(0).permutation(len(found))[:_SAMPLED_NODES]
    return [_dimension(_centred_neighborhood(found[position])) for position in sample]


def _centred_neighborhood(annotation: Covariance | Directions) -> np.ndarray:
    if isinstance(annotation, Covariance):
        return annotation.factor()
    points = dense_rows(annotation.data, [annotation.row, *annotation.candidates])
    points = unit_rows(points) if annotation.cosine else points
    return points - points.mean(axis=0)


def _dimension(offsets: np.ndarray) -> int:
    if not offsets.any():
        return 0
    offsets = offsets / np.abs(offsets).max()
    variances = np.linalg.eigvalsh(offsets @ offsets.T)[::-1]
    return int(np.searchsorted(np.cumsum(variances), _EXPLAINED * variances.sum())) + 1
