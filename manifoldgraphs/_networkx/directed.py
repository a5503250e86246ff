"""Read directed graphs, multigraphs, and weights under another name."""

from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

from .._graph.fitted import FittedGraph
from .._inputs.features import Nodes
from .._inputs.weights import check_new_edges, check_weights, compact, without_loops
from .._learners.methods.one_way import OneWayGraph
from .._utils.options import check_choice

DIRECTIONS = ("both", "forward", "backward")

_NEEDS_DIRECTION = (
    "Say how labels travel: direction='both' ignores the arrows, direction='forward' goes along "
    "them, from an edge's source to its target, and direction='backward' goes against them. "
    "Where there is no such option, pass G.to_undirected()."
)


def read_arrows(given: Any, direction: Any, weight: Any) -> tuple[Nodes, sparse.csr_array] | None:
    """The nodes, and at [i, j] the weight with which i passes labels to j, self-loops included.

    It is None for what the options do not concern, such as a simple undirected graph.
    """
    if direction is not None:
        check_choice("direction", direction, DIRECTIONS)
    if isinstance(given, nx.Graph):
        if given.is_directed() and direction is None:
            raise ValueError(f"The graph is directed. {_NEEDS_DIRECTION}")
        if weight == "weight" and not (given.is_directed() or given.is_multigraph()):
            return None
        nodes: Nodes = list(given)
        arrows = _edge_weights(given, weight)
        direction = direction if given.is_directed() else "both"
    elif weight != "weight":
        raise ValueError(
            f"weight={weight!r} names an edge attribute, which only a NetworkX graph has; "
            f"got {type(given).__name__}."
        )
    elif direction is not None and _is_square(given):
        nodes, arrows = range(given.shape[0]), compact(check_new_edges(given, given.shape))
        if _is_symmetric(arrows):
            return None
    else:
        return None
    if direction == "both":
        return nodes, _both_ways(arrows, nodes)
    return nodes, arrows if direction == "forward" else compact(arrows.T)


def graph_of_arrows(nodes: Nodes, arrows: sparse.csr_array) -> FittedGraph:
    """The graph of `read_arrows`. It is one-way unless every arrow has its equal the other way."""
    arrows = without_loops(arrows)
    if _is_symmetric(arrows):
        return FittedGraph(arrows, nodes)
    return OneWayGraph(_both_ways(arrows, nodes), nodes, arrows=arrows)


def _both_ways(arrows: sparse.csr_array, nodes: Nodes) -> sparse.csr_array:
    summed = compact(arrows + without_loops(arrows).T)
    check_weights(summed, nodes)  # A sum may have overflowed.
    return summed


def _edge_weights(G: nx.Graph, weight: Any) -> sparse.csr_array:
    """Each edge once, from its first end to its second, with parallel edges summed."""
    if callable(weight) or not isinstance(weight, str | int | None):
        raise TypeError(f"weight must be the name of an edge attribute, or None; got {weight!r}.")
    nodes = list(G)
    position_of = dict(zip(nodes, range(len(nodes)), strict=True))
    starts, ends, values, found = [], [], [], False
    for start, end, edge in G.edges(data=True):
        starts.append(position_of[start])
        ends.append(position_of[end])
        values.append(edge.get(weight, 1))
        found = found or weight in edge
    if values and not found and weight not in ("weight", None):
        raise ValueError(f"No edge has the attribute {weight!r}. weight=None counts each as 1.")
    try:
        weights = np.fromiter(values, np.float64, len(values))
    except (TypeError, ValueError) as error:
        raise ValueError(f"Every edge's {weight} must be a number: {error}.") from error
    # Parallel edges are checked before they are summed, or a negative one could hide.
    order, shape = np.argsort(starts, kind="stable"), (len(nodes), len(nodes))
    bounds = np.searchsorted(np.array(starts)[order], np.arange(len(nodes) + 1))
    matrix = sparse.csr_array((weights[order], np.array(ends, np.int64)[order], bounds), shape)
    check_weights(matrix, nodes)
    matrix = compact(matrix)
    check_weights(matrix, nodes)
    return matrix


def _is_square(given: Any) -> bool:
    is_matrix = sparse.issparse(given) or isinstance(given, np.ndarray)
    return is_matrix and given.dtype.kind in "biuf" and given.shape == given.shape[:1] * 2


def _is_symmetric(matrix: sparse.csr_array) -> bool:
    return not (matrix != matrix.T).nnz
