"""The likeliest walks from a node to the labels."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from .._inputs.weights import entry_rows
from .._learners.systems import degrees_of

# A certain step still costs something, so that the shorter of two equal walks wins.
_STEP = 1e-12


def step_costs(weights: sparse.csr_array) -> np.ndarray:
    """For each entry, minus the logarithm of the chance that a walk takes that step."""
    costs = np.log(degrees_of(weights))[entry_rows(weights)] - np.log(weights.data)
    return np.maximum(costs, 0) + _STEP


def strongest_paths(
    weights: sparse.csr_array, node: int, sources: list[int], stops: np.ndarray
) -> list[list[int]]:
    """For each source, the path to `node` that a random walk from `node` most likely takes back.

    A path crosses a node in the mask `stops` only if there is no way round.
    """
    rows, costs = entry_rows(weights), step_costs(weights)
    parents = _parents(weights, np.where(stops[rows], np.inf, costs), node)
    paths = [_trace(parents, source) for source in sources]
    if any(path[-1] != node for path in paths):
        parents = _parents(weights, costs, node)
        paths = [path if path[-1] == node else _trace(parents, path[0]) for path in paths]
    return paths


def paths_to_new_row(
    weights: sparse.csr_array, edges: sparse.csr_array, sources: list[int], stops: np.ndarray
) -> list[list[int]]:
    """The `strongest_paths` to one more node with these `edges`, each up to its last step."""
    joined = sparse.csr_array(sparse.vstack([weights, edges], "csr"))
    joined.resize(len(stops) + 1, len(stops) + 1)
    paths = strongest_paths(joined, len(stops), sources, np.append(stops, False))
    return [path[:-1] or path for path in paths]


def _parents(weights: sparse.csr_array, costs: np.ndarray, node: int) -> list[int]:
    steps = sparse.csr_array((costs, weights.indices, weights.indptr), weights.shape)
    return dijkstra(steps, indices=node, return_predecessors=True)[1].tolist()


def _trace(parents: list[int], source: int) -> list[int]:
    path = [source]
    while parents[path[-1]] >= 0:
        path.append(parents[path[-1]])
    return path
