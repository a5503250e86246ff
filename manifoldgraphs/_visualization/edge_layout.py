"""Positions from the edges alone, so that a picture shows what the learner sees."""

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, shortest_path

from .._utils.blocks import one_blas_thread
from .embedding import embed

_PIVOTS = 20  # Each costs a search of the graph.
_SPRING_NODES = 100  # Up to here single edges are read, and springs keep them clear.
_ORBIT = 3.0  # In standard deviations of the starting positions.
_GAP = 1.15  # A visible margin between components.


def edge_layout(weights: sparse.csr_array, dim: int, seed: int) -> np.ndarray:
    """Springs for a small graph, and t-SNE of the weights for any other."""
    _, components = connected_components(weights, connection="strong")
    rng = np.random.default_rng(seed)
    with one_blas_thread():
        if len(components) <= _SPRING_NODES:
            return _boxes(weights, components, dim, rng)
        # The smaller components start around the largest, which would otherwise enclose them.
        start, sizes = _hop_scaling(weights, dim, rng), np.bincount(components)
        shifts = rng.normal(size=(len(sizes), dim))
        shifts += _ORBIT * shifts / np.linalg.norm(shifts, axis=1, keepdims=True)
        shifts[sizes.argmax()] = 0
        return embed(weights, start + shifts[components])


def _boxes(
    weights: sparse.csr_array, components: np.ndarray, dim: int, rng: np.random.Generator
) -> np.ndarray:
    """Each component on its own, in a box that grows with its size. The boxes stand in rows."""
    members = [np.flatnonzero(components == component) for component in np.unique(components)]
    points = np.zeros((len(components), dim))
    left = top = height = 0.0
    for group in sorted(members, key=len, reverse=True):
        side = np.sqrt(len(group))
        if left + side > _GAP**3 * np.sqrt(len(components)):
            left, top, height = 0.0, top - height * _GAP, 0.0
        if len(group) > 1:
            points[group] = side * _springs(weights[group][:, group], dim, rng)
        points[group, :2] += left + side / 2, top - side / 2
        left, height = left + side * _GAP, max(height, side)
    return points


def _springs(weights: sparse.csr_array, dim: int, rng: np.random.Generator) -> np.ndarray:
    G = nx.from_scipy_sparse_array(weights / weights.max())
    start = dict(enumerate(_hop_scaling(weights, dim, rng) / 2))
    points = np.array(list(nx.spring_layout(G, pos=start, dim=dim, seed=0).values()))
    points = points - (points.min(axis=0) + points.max(axis=0)) / 2
    return points / np.ptp(points, axis=0).max()


def _hop_scaling(weights: sparse.csr_array, dim: int, rng: np.random.Generator) -> np.ndarray:
    """Classical scaling of the hop counts to a few nodes, with a spread of about 1."""
    pivots = rng.permutation(weights.shape[0])[:_PIVOTS]
    hops = shortest_path(weights, "D", unweighted=True, indices=pivots).T
    squares = np.minimum(hops, hops[np.isfinite(hops)].max() + 1) ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    vectors, values, _ = np.linalg.svd(squares, full_matrices=False)
    points = (vectors * np.sqrt(values))[:, :dim]
    points = np.pad(points, ((0, 0), (0, dim - points.shape[1])))
    # The nudges part nodes that have the same hop counts.
    return points / points.std() + rng.normal(0, 0.01, points.shape)
