"""Between a graph and a document, which has only what GraphML can hold."""

import json
import re
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

from .annotations import Annotation
from .graphml_columns import OWN, flatten, is_name, restore
from .graphml_document import Document, Record, keep
from .graphml_values import DataRow, Decoder, Encoder, SharedReader, python_scalar, to_json
from .graphml_view import readable_columns, view_columns

VERSION = 1

_VERSION_KEY = OWN + "version"
_ID_KEY = OWN + "id"
_MULTIGRAPH_KEY = OWN + "multigraph"
_EDGE_KEY = OWN + "key"
_VIEW_KEY = OWN + "view"
_DATA_KEY = OWN + "data:"

# libxml2 refuses a text of over 10 MB.
_DATA_CHUNK = 4_000_000

# Names that NetworkX or igraph would take for their own.
_RESERVED_IN_GRAPH = ("id", "node_default", "edge_default")
_RESERVED_IN_NODES = ("id", "self", "node_for_adding")

_WHOLE = re.compile("0|-?[1-9][0-9]{0,99}")
# By whether edges are directed, and whether they can be parallel.
_CLASSES = {
    (False, False): nx.Graph,
    (True, False): nx.DiGraph,
    (False, True): nx.MultiGraph,
    (True, True): nx.MultiDiGraph,
}


def to_document(G: nx.Graph, annotate: bool, pos: Any, readable: bool) -> Document:
    """The document that stands for G. It shares nothing with G."""
    encoder = Encoder()
    kept = _with_data_rows if annotate else _without_bulk
    ids, records = _ids(G), [kept(G.nodes[node]) for node in G]
    view = {} if pos is None else view_columns(G, pos)
    view |= readable_columns(G, ids) if readable else {}
    rows = flatten(records, (*_RESERVED_IN_NODES, *view), encoder, G)
    for position, (node, row) in enumerate(zip(G, rows, strict=True)):
        row.update({name: v[position] for name, v in view.items() if v[position] is not None})
        if not is_name(python_scalar(node)):
            row[_ID_KEY] = _dump_name("node", node, encoder)
    nodes = list(zip(ids.values(), rows, strict=True))

    multigraph, ends, edges = G.is_multigraph(), list(G.edges), []
    rows = flatten([kept(record) for *_, record in G.edges(data=True)], (), encoder, ends)
    for position, (edge, row) in enumerate(zip(ends, rows, strict=True)):
        if multigraph:
            row[_EDGE_KEY] = _dump_name("edge key", edge[2], encoder)
        # Keys repeat, and Gephi drops an edge whose id does. Without ids NetworkX can merge edges.
        edges.append((ids[edge[0]], ids[edge[1]], str(position) if multigraph else None, row))

    graph: Record = {_VERSION_KEY: VERSION}
    graph.update(flatten([G.graph], _RESERVED_IN_GRAPH, encoder, ["the graph"])[0])
    if multigraph:
        graph[_MULTIGRAPH_KEY] = True
    if view:
        graph[_VIEW_KEY] = " ".join(view)
    if shared := encoder.shared.pack():
        text = to_json(shared)
        for number, start in enumerate(range(0, len(text), _DATA_CHUNK)):
            graph[f"{_DATA_KEY}{number}"] = text[start : start + _DATA_CHUNK]
    return Document(G.is_directed(), multigraph, graph, nodes, edges)


def from_document(document: Document) -> nx.Graph:
    """The graph that a document stands for, whichever program wrote it."""
    graph = document.graph
    is_ours = _VERSION_KEY in graph
    multigraph = document.multigraph or (is_ours and bool(graph.get(_MULTIGRAPH_KEY)))
    G = _CLASSES[document.directed, multigraph]()
    if not is_ours:
        G.graph.update(graph)
        G.add_nodes_from(document.nodes)
        G.add_edges_from(_edges(G, ((u, v, id_, None, row) for u, v, id_, row in document.edges)))
        return G

    if graph[_VERSION_KEY] != VERSION:
        raise ValueError(
            f"its format version is {graph[_VERSION_KEY]!r}, and this release reads up to "
            f"version {VERSION}; upgrade manifoldgraphs to open a newer file"
        )
    chunks = [f"{_DATA_KEY}{n}" for n in range(sum(key.startswith(_DATA_KEY) for key in graph))]
    decoder = Decoder(SharedReader(json.loads("".join(map(graph.pop, chunks)) or "[]")))
    view, nodes = graph.get(_VIEW_KEY, "").split(), {}
    G.graph.update(restore(graph, decoder))
    for name, row in document.nodes:
        nodes[name] = node = decoder.loads(row[_ID_KEY]) if row.get(_ID_KEY) else name
        if node in G:
            raise ValueError(f"the node {node!r} occurs twice")
        G.add_node(node)
        G.nodes[node].update(restore({k: v for k, v in row.items() if k not in view}, decoder))
    edges = (
        (nodes[u], nodes[v], None, decoder.loads(row[_EDGE_KEY]), restore(row, decoder))
        if row.get(_EDGE_KEY)
        else (nodes[u], nodes[v], id_, None, restore(row, decoder))
        for u, v, id_, row in document.edges
    )
    G.add_edges_from(_edges(G, edges))
    return G


def _edges(G: nx.Graph, edges: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    """Edges to add to G. As in NetworkX, an id is a multigraph's key, or else an attribute."""
    multigraph = G.is_multigraph()
    for u, v, id_, key, record in edges:
        if multigraph and key is None:
            key = int(id_) if id_ and _WHOLE.fullmatch(id_) else id_ or record.get("key")
            key = key if isinstance(key, str | int) else None
        # An edge whose key is taken gets a new one, so that no two are merged.
        if not multigraph or G.has_edge(u, v, key):
            key = None
        if id_ and key is None:
            keep(record, "id", id_)
        yield (u, v, key, record) if multigraph else (u, v, record)


def _dump_name(what: str, name: Hashable, encoder: Encoder) -> str:
    try:
        return encoder.dumps(name)
    except TypeError as error:
        raise TypeError(f"Cannot write the {what} {name!r}: {error}. Relabel it.") from error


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
