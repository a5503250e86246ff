"""Between a ``networkx.Graph`` and a sparse adjacency. Nothing is cached on a graph."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice, repeat
from operator import methodcaller
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

from .._graph.fitted import FittedGraph
from .._inputs.features import Nodes
from .._inputs.weights import (
    check_adjacency,
    check_new_edges,
    check_weights,
    compact,
    entry_rows,
    without_loops,
)
from .._learners.methods.one_way import OneWayGraph
from .._utils.options import check_choice, warn

_WEIGHT_LIKE = ("weight", "weights", "similarity", "distance", "dist", "length", "cost")
_SAMPLED_EDGES = 100  # Edges mostly all have the same attributes.


def graph_weights(G: nx.Graph) -> sparse.csr_array:
    """A Graph's checked weights in the order of ``list(G)``, self-loops included."""
    if G.is_directed():
        raise ValueError(
            "The graph is directed, and an estimator's is not. Pass adjacency(G, direction='both'),"
            " or use propagate, whose direction may also be 'forward' or 'backward'."
        )
    if found := read_arrows(G, None, "weight"):  # It is a multigraph.
        return found[1]
    nodes = list(G)
    # A view lists its nodes and its adjacency in different orders, so look each node up.
    with collector_paused():
        neighborhoods = list(map(dict(G.adjacency()).__getitem__, nodes))
    starts = np.zeros(len(nodes) + 1, dtype=np.int64)
    np.cumsum(np.fromiter(map(len, neighborhoods), np.int64, len(nodes)), out=starts[1:])
    position_of = dict(zip(nodes, range(len(nodes)), strict=True))
    ends: Iterable[Any] = chain.from_iterable(neighborhoods)
    if set(map(type, nodes)) != {int} or nodes != list(range(len(nodes))):
        ends = map(position_of.__getitem__, ends)
    columns = np.fromiter(ends, np.int64, starts[-1])

    edges = chain.from_iterable(map(methodcaller("values"), neighborhoods))
    try:
        weights = np.fromiter([edge.get("weight", 1) for edge in edges], np.float64, starts[-1])
    except (TypeError, ValueError) as error:
        raise ValueError(f"Every edge's weight must be a number: {error}.") from error
    matrix = sparse.csr_array((weights, columns, starts), shape=(len(nodes), len(nodes)))
    check_weights(matrix, nodes)
    matrix = compact(matrix)
    if nx.is_frozen(G) and (matrix != matrix.T).nnz:
        raise ValueError(
            "The graph is an undirected view of a directed one, whose edges weigh differently each "
            "way. Pass the directed graph itself, with direction='both'."
        )
    if (matrix.data == 1).all():
        _warn_of_unused_weights(G)
    return matrix


def _warn_of_unused_weights(G: nx.Graph) -> None:
    names = {name for *_, edge in islice(G.edges(data=True), _SAMPLED_EDGES) for name in edge}
    unused = sorted(name for name in map(str, names) if name.lower() in _WEIGHT_LIKE)
    if unused and "weight" not in names:
        warn(
            f"The edges have {unused[0]!r} but no 'weight', so each counts 1. Set 'weight' to a "
            "similarity, such as exp(-(distance / typical)**2), or to 1 to confirm."
        )


def read_weights(graph: Any) -> tuple[Nodes, sparse.csr_array]:
    """The nodes and checked weights of a Graph or matrix, without self-loops."""
    if isinstance(graph, nx.Graph):
        return list(graph), without_loops(graph_weights(graph))
    weights = check_adjacency(graph)
    return range(weights.shape[0]), without_loops(weights)


def write_columns(G: nx.Graph, nodes: Nodes, columns: dict[str, np.ndarray]) -> nx.Graph:
    """Set one node attribute for each column, and return G."""
    for name, values in columns.items():
        nx.set_node_attributes(G, dict(zip(nodes, values.tolist(), strict=True)), name)
    return G


@contextmanager
def collector_paused() -> Iterator[None]:
    """Spare millions of new dictionaries from being searched for cycles again and again."""
    was_enabled = gc.isenabled()
    if was_enabled:  # Or else another thread has paused it, and may resume it at any moment.
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def upper_edges(weights: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each edge once: its lower end, its upper end and its weight."""
    rows = entry_rows(weights)
    upper = rows < weights.indices
    return rows[upper], weights.indices[upper], weights.data[upper]


def build_graph(
    nodes: Nodes,
    weights: sparse.csr_array,
    node_columns: dict[str, list[Any]],
    edge_columns: dict[str, list[Any]],
) -> nx.Graph:
    """A Graph with the edges of `weights`. Edge columns follow the order of `upper_edges`."""
    rows, columns, _ = upper_edges(weights)
    numbered = sparse.csr_array((np.arange(1, len(rows) + 1), (rows, columns)), weights.shape)
    numbered = compact(numbered + numbered.T)
    names = np.fromiter(nodes, dtype=object, count=len(nodes))
    edges = np.fromiter(_records(edge_columns, len(rows)), dtype=object, count=len(rows))
    pairs = zip(names[numbered.indices].tolist(), edges[numbered.data - 1].tolist(), strict=True)
    neighborhoods = map(dict, map(islice, repeat(pairs), np.diff(numbered.indptr).tolist()))

    # Filling the graph's own dictionaries is several times faster than add_edges_from.
    G = nx.Graph()
    G._node.update(zip(names.tolist(), _records(node_columns, len(nodes)), strict=True))
    G._adj.update(zip(names.tolist(), neighborhoods, strict=True))
    return G


def _records(columns: dict[str, list[Any]], count: int) -> list[dict[str, Any]]:
    template = dict.fromkeys(columns)
    records = list(map(dict.copy, repeat(template, count)))
    for name, values in columns.items():
        for record, value in zip(records, values, strict=True):
            record[name] = value
    return records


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
