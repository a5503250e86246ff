"""Between a ``networkx.Graph`` and a sparse adjacency. Nothing is cached on a graph."""

import gc
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy import sparse

from .._graph.fitted import FittedGraph
from .._inputs.types import Nodes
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

Columns = dict[str, list]
"""Attributes by name, each with one value for every node or for every edge."""


class Adjacency(NamedTuple):
    """Nodes, and at [i, j] the weight with which node i passes labels to node j."""

    nodes: Nodes
    weights: sparse.csr_array


class EdgeList(NamedTuple):
    """Edges by the positions of their ends."""

    rows: np.ndarray
    columns: np.ndarray
    weights: np.ndarray


def read_weights(graph: object) -> Adjacency:
    """The checked weights of an undirected Graph or a symmetric matrix, without self-loops."""
    if isinstance(graph, nx.Graph):
        return Adjacency(list(graph), without_loops(graph_weights(graph)))
    weights = check_adjacency(graph)
    return Adjacency(range(weights.shape[0]), without_loops(weights))


def graph_weights(G: nx.Graph) -> sparse.csr_array:
    """An undirected Graph's checked weights in the order of ``list(G)``, self-loops included."""
    if G.is_directed():
        raise ValueError(
            "The graph is directed, and an estimator's is not. Pass adjacency(G, direction='both'),"
            " or use propagate, whose direction may also be 'forward' or 'backward'."
        )
    nodes = list(G)
    if G.is_multigraph():
        return _symmetrized(_edge_weights(G, "weight"), nodes)

    weights = _simple_graph_weights(G, nodes)
    check_weights(weights, nodes)
    weights = compact(weights)
    if nx.is_frozen(G) and not _is_symmetric(weights):
        raise ValueError(
            "The graph is an undirected view of a directed one, whose edges weigh differently each "
            "way. Pass the directed graph itself, with direction='both'."
        )
    if (weights.data == 1).all():
        _warn_of_unused_weights(G)
    return weights


def _simple_graph_weights(G: nx.Graph, nodes: Nodes) -> sparse.csr_array:
    """Each node's dictionary of neighbours becomes a row, with no loop over the edge view."""
    # A view lists its nodes and its adjacency in different orders, so look each node up.
    with collector_paused():
        neighbors_of = dict(G.adjacency())
        neighborhoods = [neighbors_of[node] for node in nodes]
    degrees = np.fromiter(map(len, neighborhoods), np.int64, len(nodes))
    starts = np.concatenate([[0], np.cumsum(degrees)])
    n_entries = starts[-1]

    neighbors: Iterable[Hashable] = chain.from_iterable(neighborhoods)
    are_positions = set(map(type, nodes)) == {int} and nodes == list(range(len(nodes)))
    if not are_positions:
        position_of = {node: position for position, node in enumerate(nodes)}
        neighbors = map(position_of.__getitem__, neighbors)
    columns = np.fromiter(neighbors, np.int64, n_entries)

    values = [edge.get("weight", 1) for edges in neighborhoods for edge in edges.values()]
    weights = _as_numbers(values, "weight")
    return sparse.csr_array((weights, columns, starts), shape=(len(nodes), len(nodes)))


def _as_numbers(values: list[object], attribute: str | None) -> np.ndarray:
    try:
        return np.fromiter(values, np.float64, len(values))
    except (TypeError, ValueError) as error:
        raise ValueError(f"Every edge's {attribute} must be a number: {error}.") from error


def _warn_of_unused_weights(G: nx.Graph) -> None:
    first_edges = islice(G.edges(data=True), 100)  # Edges mostly all have the same attributes.
    names = {str(name) for _, _, attributes in first_edges for name in attributes}
    weight_like = ("weight", "weights", "similarity", "distance", "dist", "length", "cost")
    unused = sorted(name for name in names if name.lower() in weight_like)
    if unused and "weight" not in names:
        warn(
            f"The edges have {unused[0]!r} but no 'weight', so each counts 1. Set 'weight' to a "
            "similarity, such as exp(-(distance / typical)**2), or to 1 to confirm."
        )


def read_directed(given: object, direction: str | None, weight: str | None) -> Adjacency | None:
    """The weights that the options `direction` and `weight` ask for, self-loops included.

    It is None for what the options do not concern, such as a model or a plain undirected graph.
    """
    if direction is not None:
        check_choice("direction", direction, ("both", "forward", "backward"))
    if isinstance(given, nx.Graph):
        if not given.is_directed():
            if weight == "weight":
                return None
            direction = "both"
        if direction is None:
            raise ValueError(
                "The graph is directed. Say how labels travel: direction='both' ignores the "
                "arrows, direction='forward' goes along them, from an edge's source to its target, "
                "and direction='backward' goes against them. Where there is no such option, pass "
                "G.to_undirected()."
            )
        return _oriented(list(given), _edge_weights(given, weight), direction)

    if weight != "weight":
        raise ValueError(
            f"weight={weight!r} names an edge attribute, which only a NetworkX graph has; "
            f"got {type(given).__name__}."
        )
    if direction is None or not isinstance(given, np.ndarray | sparse.sparray | sparse.spmatrix):
        return None
    is_square = given.ndim == 2 and given.shape[0] == given.shape[1]
    if not is_square or given.dtype.kind not in "biuf":
        return None
    weights = compact(check_new_edges(given, given.shape))
    if _is_symmetric(weights):
        return None
    return _oriented(range(weights.shape[0]), weights, direction)


def directed_graph(adjacency: Adjacency) -> FittedGraph:
    """The graph of `read_directed`. It is one-way unless each edge has its equal the other way."""
    nodes = adjacency.nodes
    weights = without_loops(adjacency.weights)
    if _is_symmetric(weights):
        return FittedGraph(weights, nodes)
    return OneWayGraph(_symmetrized(weights, nodes), nodes, arrows=weights)


def _oriented(nodes: Nodes, weights: sparse.csr_array, direction: str) -> Adjacency:
    if direction == "both":
        return Adjacency(nodes, _symmetrized(weights, nodes))
    if direction == "backward":
        return Adjacency(nodes, compact(weights.T))
    return Adjacency(nodes, weights)


def _symmetrized(weights: sparse.csr_array, nodes: Nodes) -> sparse.csr_array:
    """The sum of both directions, with each self-loop counted once."""
    summed = compact(weights + without_loops(weights).T)
    check_weights(summed, nodes)  # A sum may have overflowed.
    return summed


def _is_symmetric(matrix: sparse.csr_array) -> bool:
    return (matrix != matrix.T).nnz == 0


def _edge_weights(G: nx.Graph, weight: str | None) -> sparse.csr_array:
    """Each edge once, from its first end to its second, with parallel edges summed."""
    if not isinstance(weight, str | int | None):
        raise TypeError(f"weight must be the name of an edge attribute, or None; got {weight!r}.")
    nodes = list(G)
    position_of = {node: position for position, node in enumerate(nodes)}
    sources = []
    targets = []
    values = []
    for source, target, attributes in G.edges(data=True):
        sources.append(position_of[source])
        targets.append(position_of[target])
        values.append(attributes.get(weight, 1))
    is_custom = weight not in ("weight", None)
    if is_custom and values and not any(weight in edge for _, _, edge in G.edges(data=True)):
        raise ValueError(f"No edge has the attribute {weight!r}. weight=None counts each as 1.")
    weights = _as_numbers(values, weight)

    # Built row by row, the matrix keeps parallel edges apart. They are checked before they are
    # summed, or a negative one could hide, and after, since a sum may overflow.
    rows = np.array(sources, np.int64)
    order = np.argsort(rows, kind="stable")
    starts = np.searchsorted(rows[order], np.arange(len(nodes) + 1))
    columns = np.array(targets, np.int64)[order]
    matrix = sparse.csr_array((weights[order], columns, starts), shape=(len(nodes), len(nodes)))
    check_weights(matrix, nodes)
    matrix = compact(matrix)
    check_weights(matrix, nodes)
    return matrix


def upper_edges(weights: sparse.csr_array) -> EdgeList:
    """Each edge of a symmetric matrix once, from its lower end to its upper end."""
    rows = entry_rows(weights)
    is_upper = rows < weights.indices
    return EdgeList(rows[is_upper], weights.indices[is_upper], weights.data[is_upper])


def build_graph(
    nodes: Nodes, edges: EdgeList, node_columns: Columns, edge_columns: Columns
) -> nx.Graph:
    """A Graph with these attributes. It is several times faster than ``add_edges_from``."""
    n_nodes = len(nodes)
    n_edges = len(edges.rows)
    # Each edge's number, from 1, stands at both its ends, so that they share one dictionary.
    coords = (edges.rows, edges.columns)
    numbers = sparse.csr_array((np.arange(1, n_edges + 1), coords), shape=(n_nodes, n_nodes))
    numbers = compact(numbers + numbers.T)
    names = np.fromiter(nodes, dtype=object, count=n_nodes)
    attributes = np.fromiter(_dictionaries(edge_columns, n_edges), dtype=object, count=n_edges)

    neighbors = names[numbers.indices].tolist()
    entries = zip(neighbors, attributes[numbers.data - 1].tolist(), strict=True)
    degrees = np.diff(numbers.indptr).tolist()
    neighborhoods = [dict(islice(entries, degree)) for degree in degrees]

    G = nx.Graph()
    G._node.update(zip(names.tolist(), _dictionaries(node_columns, n_nodes), strict=True))
    G._adj.update(zip(names.tolist(), neighborhoods, strict=True))
    return G


def _dictionaries(columns: Columns, count: int) -> list[dict[str, object]]:
    """One dictionary of attributes for each of `count` nodes or edges."""
    template: dict[str, object] = dict.fromkeys(columns)
    dictionaries = [template.copy() for _ in range(count)]
    for name, values in columns.items():
        for dictionary, value in zip(dictionaries, values, strict=True):
            dictionary[name] = value
    return dictionaries


def write_columns(G: nx.Graph, nodes: Nodes, columns: dict[str, np.ndarray]) -> nx.Graph:
    """Set one node attribute for each column, and return G."""
    for name, values in columns.items():
        nx.set_node_attributes(G, dict(zip(nodes, values.tolist(), strict=True)), name)
    return G


@contextmanager
def collector_paused() -> Iterator[None]:
    """Spare millions of new dictionaries from being searched for cycles again and again."""
    # If it is off already, another thread has paused it, and that thread will resume it.
    was_enabled = gc.isenabled()
    if was_enabled:
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
