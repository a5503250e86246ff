"""Between a graph and its plain twin, which has only what GraphML can hold."""

import json
from collections.abc import Hashable
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

from .._graphs.annotations import Annotation
from .columns import OWN, Record, flatten, is_name, restore
from .positions import view_columns
from .shared import SharedReader
from .values import DataRow, Decoder, Encoder, python_scalar, to_json

VERSION = 1

_VERSION_KEY = OWN + "version"
_ID_KEY = OWN + "id"
_VIEW_KEY = OWN + "view"
_DATA_KEY = OWN + "data:"

# libxml2 refuses a text of over 10 MB.
_DATA_CHUNK = 4_000_000

# Names that NetworkX or igraph would take for their own.
_RESERVED_IN_GRAPH = ("id", "node_default", "edge_default")
_RESERVED_IN_NODES = ("id", "self", "node_for_adding")


def to_plain(G: nx.Graph, annotate: bool, pos: Any) -> nx.Graph:
    """The twin of G. It shares nothing with G."""
    encoder = Encoder()
    kept = _with_data_rows if annotate else _without_bulk
    ids, records = _ids(G), [kept(G.nodes[node]) for node in G]
    view = {} if pos is None else view_columns(G, pos)
    rows = flatten(records, (*_RESERVED_IN_NODES, *view), encoder, G)
    for position, (node, row) in enumerate(zip(G, rows, strict=True)):
        row.update({name: values[position] for name, values in view.items()})
        if not is_name(python_scalar(node)):
            try:
                row[_ID_KEY] = encoder.dumps(node)
            except TypeError as error:
                raise TypeError(f"Cannot write the node {node!r}: {error}. Relabel it.") from error

    plain = nx.DiGraph() if G.is_directed() else nx.Graph()
    plain.add_nodes_from(zip(ids.values(), rows, strict=True))
    edges = list(G.edges)
    rows = flatten([kept(G.adj[u][v]) for u, v in edges], (), encoder, edges)
    plain.add_edges_from((ids[u], ids[v], row) for (u, v), row in zip(edges, rows, strict=True))

    plain.graph[_VERSION_KEY] = VERSION
    plain.graph.update(flatten([G.graph], _RESERVED_IN_GRAPH, encoder, ["the graph"])[0])
    if view:
        plain.graph[_VIEW_KEY] = " ".join(view)
    if shared := encoder.shared.pack():
        text = to_json(shared)
        for number, start in enumerate(range(0, len(text), _DATA_CHUNK)):
            plain.graph[f"{_DATA_KEY}{number}"] = text[start : start + _DATA_CHUNK]
    return plain


def from_plain(plain: nx.Graph) -> nx.Graph:
    """The graph that a twin stands for. Another program's graph is returned as it is."""
    if _VERSION_KEY not in plain.graph:
        return plain
    if plain.graph[_VERSION_KEY] != VERSION:
        raise ValueError(
            f"its format version is {plain.graph[_VERSION_KEY]!r}, and this release reads up to "
            f"version {VERSION}; upgrade manifoldgraphs to open a newer file"
        )
    n_chunks = sum(key.startswith(_DATA_KEY) for key in plain.graph)
    text = "".join(plain.graph[f"{_DATA_KEY}{number}"] for number in range(n_chunks))
    decoder = Decoder(SharedReader(json.loads(text or "[]")))
    view = plain.graph.get(_VIEW_KEY, "").split()

    G, nodes = type(plain)(), {}
    G.graph.update(restore(plain.graph, decoder))
    for name, row in plain.nodes(data=True):
        nodes[name] = node = decoder.loads(row[_ID_KEY]) if row.get(_ID_KEY) else name
        if node in G:
            raise ValueError(f"the node {node!r} occurs twice")
        G.add_node(node)
        G.nodes[node].update(restore({k: v for k, v in row.items() if k not in view}, decoder))
    G.add_edges_from(
        (nodes[u], nodes[v], restore(row, decoder)) for u, v, row in plain.edges(data=True)
    )
    return G


def _ids(G: nx.Graph) -> dict[Hashable, str]:
    """A distinct id for each node: its own text where that is free."""
    taken = {node for node in map(python_scalar, G) if is_name(node)}
    ids = {}
    for position, node in enumerate(G):
        text = str(python_scalar(node))
        if not is_name(python_scalar(node)):
            text = text if is_name(text) else f"#{position}"
            while text in taken:
                text += f"#{position}"
            taken.add(text)
        ids[node] = text
    return ids


def _without_bulk(record: Record) -> Record:
    return {
        name: value
        for name, value in record.items()
        if not (isinstance(value, np.ndarray | Annotation) or sparse.issparse(value))
    }


def _with_data_rows(record: Record) -> Record:
    """The record, with an ``x`` that is also in its annotations' data as a pointer to it."""
    x, row = record.get("x"), record.get("row")
    if type(x) is np.ndarray and type(row) is int:
        for value in record.values():
            data = getattr(value, "data", None) if isinstance(value, Annotation) else None
            if isinstance(data, np.ndarray) and 0 <= row < len(data):
                stored = data[row]
                if (x.dtype, x.shape, x.tobytes()) == (
                    stored.dtype,
                    stored.shape,
                    stored.tobytes(),
                ):
                    return {**record, "x": DataRow(data, row)}
    return record
