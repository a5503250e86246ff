"""Positions from the edges alone, for graphs whose nodes have no features."""

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, shortest_path

_PIVOTS = 40  # Each costs a search of the graph.
_SPRING_NODES = 400  # The spring layout is quadratic.
_GAP = 1.15  # A visible margin between components.


def edge_layout(weights: sparse.csr_array, dim: int, seed: int) -> np.ndarray:
    """Each component on its own, in a box that grows with its size. The boxes stand in rows."""
    _, components = connected_components(weights, connection="strong")
    sizes = np.bincount(components)
    members = np.split(np.argsort(components, kind="stable"), np.cumsum(sizes)[:-1])
    points = np.zeros((len(components), dim))
    left = top = height = 0.0
    for group in sorted(members, key=len, reverse=True):
        side = np.sqrt(len(group))
        if left + side > _GAP**3 * np.sqrt(len(components)):
            left, top, height = 0.0, top - height * _GAP, 0.0
        if len(group) > 1:
            points[group] = side * _unit_box(weights[group][:, group], dim, seed)
        points[group, :2] += left + side / 2, top - side / 2
        left, height = left + side * _GAP, max(height, side)
    return points


def _unit_box(weights: sparse.csr_array, dim: int, seed: int) -> np.ndarray:
    points = _pivot_scaling(weights, dim, seed)
    if len(points) <= _SPRING_NODES:
        G = nx.from_scipy_sparse_array(weights / weights.max())
        nudges = np.random.default_rng(seed).normal(0, 0.01, points.shape)
        start = dict(enumerate(points / np.abs(points).max() + nudges))
        points = np.array(list(nx.spring_layout(G, pos=start, dim=dim, seed=seed).values()))
    points = points - (points.min(axis=0) + points.max(axis=0)) / 2
    return points / np.ptp(points, axis=0).max()


def _pivot_scaling(weights: sparse.csr_array, dim: int, seed: int) -> np.ndarray:
    """Classical scaling of the hop counts to a few nodes, which costs one search for each."""
    pivots = np.random.default_rng(seed).permutation(weights.shape[0])[:_PIVOTS]
    squares = shortest_path(weights, "D", unweighted=True, indices=pivots).T ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    vectors, values, _ = np.linalg.svd(squares, full_matrices=False)
    points = (vectors * np.sqrt(values))[:, :dim]
    return np.pad(points, ((0, 0), (0, dim - points.shape[1])))
