"""The likeliest walks from a node to the labels."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from .._inputs.weights import entry_rows
from .._propagation.systems import degrees_of

# A certain step still costs something, so that the shorter of two equal walks wins.
_STEP = 1e-12


def strongest_paths(
    weights: sparse.csr_array, node: int, sources: list[int], stops: np.ndarray
) -> list[list[int]]:
    """For each source, the path to `node` that a random walk from `node` most likely takes back.

    A path crosses a node in the mask `stops` only if there is no way round.
    """
    rows = entry_rows(weights)
    costs = np.log(degrees_of(weights))[rows] - np.log(weights.data)
    costs = np.maximum(costs, 0) + _STEP
    parents = _parents(weights, np.where(stops[rows], np.inf, costs), node)
    paths = [_trace(parents, source) for source in sources]
    if any(path[-1] != node for path in paths):
        parents = _parents(weights, costs, node)
        paths = [path if path[-1] == node else _trace(parents, path[0]) for path in paths]
    return paths


def _parents(weights: sparse.csr_array, costs: np.ndarray, node: int) -> list[int]:
    steps = sparse.csr_array((costs, weights.indices, weights.indptr), weights.shape)
    return dijkstra(steps, indices=node, return_predecessors=True)[1].tolist()


def _trace(parents: list[int], source: int) -> list[int]:
    path = [source]
    while parents[path[-1]] >= 0:
        path.append(parents[path[-1]])
    return path
