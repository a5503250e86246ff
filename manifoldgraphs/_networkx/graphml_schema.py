"""Between a graph and a document, which has only what GraphML can hold.

An attribute gets a plain key of one type, for other programs. Wherever that key cannot hold the
value exactly, a second key holds it as JSON. docs/graphml.md describes the format.
"""

import math
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy import sparse

from .annotations import Annotation
from .graphml_keys import Fields, add_extra
from .graphml_values import DataRow, Decoder, Encoder, python_scalar
from .graphml_view import Positions, readable_columns, view_columns
from .graphml_xml import Document, Edge, Node, xml_safe

Attributes = dict[Hashable, object]
"""The attributes of a NetworkX graph, node or edge."""

_VERSION = 1

# The keys that this library adds, and the prefixes of their names.
_VERSION_KEY = "mg:version"
_ID_KEY = "mg:id"
_MULTIGRAPH_KEY = "mg:multigraph"
_EDGE_KEY = "mg:key"
_VIEW_KEY = "mg:view"
_DATA_PREFIX = "mg:data:"
_JSON_PREFIX = "json:"
_JSON_NAME_PREFIX = "json-named:"  # Here the attribute's name is JSON too.
_OWN_PREFIXES = ("mg:", _JSON_PREFIX, _JSON_NAME_PREFIX)

_DATA_CHUNK = 4_000_000  # libxml2 refuses a text of over 10 MB.

# Names that NetworkX or igraph would take for their own.
_RESERVED_IN_GRAPH = ("id", "node_default", "edge_default")
_RESERVED_IN_NODES = ("id", "self", "node_for_adding")

_INTEGER = re.compile("0|-?[1-9][0-9]{0,99}")


def to_document(G: nx.Graph, annotate: bool, pos: Positions | None, readable: bool) -> Document:
    """The document that stands for G. It shares nothing with G."""
    encoder = Encoder()
    ids = _node_ids(G)
    view: dict[str, list] = {}
    if pos is not None:
        view.update(view_columns(G, pos))
    if readable:
        view.update(readable_columns(G, ids))

    nodes = _write_nodes(G, ids, view, annotate, encoder)
    edges = _write_edges(G, ids, annotate, encoder)
    [graph_fields] = _flatten([G.graph], ["the graph"], _RESERVED_IN_GRAPH, encoder)
    graph: Fields = {_VERSION_KEY: _VERSION, **graph_fields}
    if G.is_multigraph():
        graph[_MULTIGRAPH_KEY] = True
    if view:
        graph[_VIEW_KEY] = " ".join(view)
    shared = encoder.dump_shared()
    for number, start in enumerate(range(0, len(shared), _DATA_CHUNK)):
        graph[f"{_DATA_PREFIX}{number}"] = shared[start : start + _DATA_CHUNK]
    return Document(G.is_directed(), G.is_multigraph(), graph, nodes, edges)


def _write_nodes(
    G: nx.Graph, ids: dict[Hashable, str], view: dict[str, list], annotate: bool, encoder: Encoder
) -> list[Node]:
    select = _with_shared_x if annotate else _without_arrays
    attributes = [select(G.nodes[node]) for node in G]
    flat = _flatten(attributes, G, (*_RESERVED_IN_NODES, *view), encoder)
    nodes = []
    for position, (node, fields) in enumerate(zip(G, flat, strict=True)):
        for name, column in view.items():
            if column[position] is not None:
                fields[name] = column[position]
        if not _is_plain_name(python_scalar(node)):
            fields[_ID_KEY] = _dump_name("node", node, encoder)
        nodes.append(Node(ids[node], fields))
    return nodes


def _write_edges(
    G: nx.Graph, ids: dict[Hashable, str], annotate: bool, encoder: Encoder
) -> list[Edge]:
    select = _with_shared_x if annotate else _without_arrays
    attributes = [select(data) for _, _, data in G.edges(data=True)]
    names = list(G.edges)  # The two ends of each edge, and in a multigraph its key.
    flat = _flatten(attributes, names, (), encoder)
    is_multigraph = G.is_multigraph()
    edges = []
    for position, (name, fields) in enumerate(zip(names, flat, strict=True)):
        edge_id = None
        if is_multigraph:
            # Without ids, NetworkX can merge parallel edges. Their keys will not do as ids, since
            # keys repeat, and Gephi drops an edge whose id it has seen.
            edge_id = str(position)
            fields[_EDGE_KEY] = _dump_name("edge key", name[2], encoder)
        edges.append(Edge(ids[name[0]], ids[name[1]], edge_id, fields))
    return edges


def _dump_name(what: str, name: Hashable, encoder: Encoder) -> str:
    try:
        return encoder.dumps(name)
    except TypeError as error:
        raise TypeError(f"Cannot write the {what} {name!r}: {error}. Relabel it.") from error


def _is_plain_name(value: object) -> bool:
    """Whether a value can stand, as it is, as the name of a node or a key."""
    return type(value) is str and value.isprintable() and value != "" and value == value.strip()


def _node_ids(G: nx.Graph) -> dict[Hashable, str]:
    """A distinct id for each node: its own text where that is free."""
    names = [python_scalar(node) for node in G]
    taken = {name for name in names if _is_plain_name(name)}
    ids = {}
    for position, (node, name) in enumerate(zip(G, names, strict=True)):
        node_id = str(name)
        if not _is_plain_name(name):
            if not _is_plain_name(node_id):
                node_id = f"#{position}"
            while node_id in taken:
                node_id += f"#{position}"
            taken.add(node_id)
        ids[node] = node_id
    return ids


def _without_arrays(attributes: Attributes) -> Attributes:
    return {
        name: value
        for name, value in attributes.items()
        if not (isinstance(value, np.ndarray | Annotation) or sparse.issparse(value))
    }


def _with_shared_x(attributes: Attributes) -> Attributes:
    """Replace ``x`` by a pointer, if an annotation's data holds the same row bit for bit."""
    x = attributes.get("x")
    row = attributes.get("row")
    if type(x) is not np.ndarray or type(row) is not int:
        return attributes
    for value in attributes.values():
        if not isinstance(value, Annotation):
            continue
        data = value.data
        if isinstance(data, np.ndarray) and 0 <= row < len(data) and _same_bits(x, data[row]):
            return {**attributes, "x": DataRow(data, row)}
    return attributes


def _same_bits(left: np.ndarray, right: np.ndarray) -> bool:
    same_layout = left.dtype == right.dtype and left.shape == right.shape
    return same_layout and left.tobytes() == right.tobytes()


class _Column(NamedTuple):
    """The two keys of an attribute. Without a `plain_type`, only the JSON key is used."""

    plain_key: str
    plain_type: type | None
    json_key: str


def _flatten(
    elements: list[Attributes],
    owners: Iterable[object],
    reserved: Collection[str],
    encoder: Encoder,
) -> list[Fields]:
    """Fields that GraphML can hold. `reserved` names get no plain key; `owners` is for errors."""
    types: dict[Hashable, set[type]] = defaultdict(set)
    for attributes in elements:
        for name, value in attributes.items():
            types[name].add(type(python_scalar(value)))
    columns = {name: _column(python_scalar(name), types[name], reserved, encoder) for name in types}

    flat = []
    for attributes, owner in zip(elements, owners, strict=True):
        fields: Fields = {}
        for name, value in attributes.items():
            plain_key, plain_type, json_key = columns[name]
            value = python_scalar(value)
            plain = _nearest_plain(value, plain_type)
            if plain is not None:
                fields[plain_key] = plain
                if type(value) is plain_type and (plain == value or _is_nan(plain)):
                    continue
            try:
                fields[json_key] = encoder.dumps(value)
            except (TypeError, ValueError) as error:
                raise type(error)(
                    f"Cannot write the attribute {name!r} of {owner!r}: {error}. "
                    "Convert it to text, numbers or arrays, or delete it."
                ) from error
        flat.append(fields)
    return flat


def _column(name: object, types: set[type], reserved: Collection[str], encoder: Encoder) -> _Column:
    """The keys for an attribute whose values have these types."""
    if not _is_plain_name(name):
        return _Column("", None, _JSON_NAME_PREFIX + encoder.dumps(name))
    key = str(name)
    if key in reserved or key.startswith(_OWN_PREFIXES):
        return _Column("", None, _JSON_PREFIX + key)
    widest = next((kind for kind in (str, float, int, bool) if kind in types), None)
    return _Column(key, widest, _JSON_PREFIX + key)


def _nearest_plain(value: object, plain_type: type | None) -> object:
    """The nearest value that a key of this type holds for every reader, or None."""
    if plain_type is None or type(value) not in (float, int, str, bool):
        return None
    if plain_type is str:
        return xml_safe(str(value)) or None
    if isinstance(value, float):
        if plain_type is not float:
            return None
        if 0 < abs(value) < sys.float_info.min:  # igraph refuses a file with a subnormal number.
            return math.copysign(sys.float_info.min, value)
        return value
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return plain_type(value)
    return None


def _is_nan(value: object) -> bool:
    return bool(value != value)


def from_document(document: Document) -> nx.Graph:
    """The graph that a document stands for, whichever program wrote it."""
    if _VERSION_KEY in document.graph:
        return _read_own(document)
    G = _empty_graph(document.directed, document.multigraph)
    G.graph.update(document.graph)
    G.add_nodes_from(document.nodes)
    edges = (_edge_to_add(G, u, v, fields, edge_id) for u, v, edge_id, fields in document.edges)
    G.add_edges_from(edges)
    return G


def _read_own(document: Document) -> nx.Graph:
    """The graph of a file that this library wrote, and that another program may have edited."""
    graph = document.graph
    if graph[_VERSION_KEY] != _VERSION:
        raise ValueError(
            f"its format version is {graph[_VERSION_KEY]!r}, and this release reads up to "
            f"version {_VERSION}; upgrade manifoldgraphs to open a newer file"
        )
    n_chunks = sum(key.startswith(_DATA_PREFIX) for key in graph)
    decoder = Decoder("".join(str(graph.pop(f"{_DATA_PREFIX}{n}")) for n in range(n_chunks)))
    G = _empty_graph(document.directed, document.multigraph or bool(graph.get(_MULTIGRAPH_KEY)))
    G.graph.update(_restore(graph, decoder))

    view = str(graph.get(_VIEW_KEY, "")).split()
    node_of = {}
    for node_id, fields in document.nodes:
        node = decoder.loads(fields[_ID_KEY]) if fields.get(_ID_KEY) else node_id
        if node in G:
            raise ValueError(f"the node {node!r} occurs twice")
        node_of[node_id] = node
        for name in view:
            fields.pop(name, None)
        G.add_node(node)
        G.nodes[node].update(_restore(fields, decoder))

    def edges() -> Iterator[tuple[object, ...]]:
        for source, target, edge_id, fields in document.edges:
            key = None
            if fields.get(_EDGE_KEY):
                key = decoder.loads(fields[_EDGE_KEY])
                edge_id = None  # It was only written for other programs.
            attributes = _restore(fields, decoder)
            yield _edge_to_add(G, node_of[source], node_of[target], attributes, edge_id, key)

    G.add_edges_from(edges())
    return G


def _empty_graph(directed: bool, multigraph: bool) -> nx.Graph:
    if multigraph:
        return nx.MultiDiGraph() if directed else nx.MultiGraph()
    return nx.DiGraph() if directed else nx.Graph()


def _edge_to_add(
    G: nx.Graph, u: object, v: object, attributes: dict, edge_id: str | None, key: object = None
) -> tuple[object, ...]:
    """An item for ``add_edges_from``. As in NetworkX, an id is a key, or else an attribute."""
    if not G.is_multigraph():
        if edge_id:
            add_extra(attributes, "id", edge_id)
        return u, v, attributes

    if key is None:
        if edge_id:
            key = int(edge_id) if _INTEGER.fullmatch(edge_id) else edge_id
        elif isinstance(attributes.get("key"), str | int):
            key = attributes["key"]
    if G.has_edge(u, v, key):
        key = None  # NetworkX then picks a new one, so that no two edges are merged.
    if edge_id and key is None:
        add_extra(attributes, "id", edge_id)
    return u, v, key, attributes


def _restore(fields: Fields, decoder: Decoder) -> Attributes:
    """The inverse of `_flatten`. A plain value that another program has edited wins."""
    attributes: Attributes = {
        key: value for key, value in fields.items() if not key.startswith(_OWN_PREFIXES)
    }
    for key, text in fields.items():
        if not key.startswith((_JSON_PREFIX, _JSON_NAME_PREFIX)) or text == "":
            continue
        name: Hashable = key.partition(":")[2]
        if key.startswith(_JSON_NAME_PREFIX):
            name = decoder.loads(name)
        value = decoder.loads(text)
        plain = attributes.get(name)
        # Programs that have no missing values fill the gaps with NaN or empty text.
        is_missing = plain in (None, "") or _is_nan(plain)
        if is_missing or plain == _nearest_plain(value, type(plain)):
            attributes[name] = value
    return attributes
