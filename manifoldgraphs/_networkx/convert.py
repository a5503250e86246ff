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

from .._inputs.features import Nodes
from .._inputs.weights import check_adjacency, check_weights, compact, entry_rows, without_loops
from .._utils.options import warn
from .directed import read_arrows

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
