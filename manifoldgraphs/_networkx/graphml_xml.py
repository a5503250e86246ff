"""What a GraphML document holds, and the way to its XML and back.

NetworkX's reader keeps the whole tree in memory, and refuses or misreads several programs' files.
This one makes a single pass, and lets go of each element once it is read.
"""

from __future__ import annotations

import re
import sys
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple
from xml.etree.ElementTree import Element, iterparse, tostring
from xml.sax.saxutils import escape, quoteattr

import numpy as np

from .graphml_keys import Fields, Keys, Markup, extra_key, parse_boolean

if TYPE_CHECKING:
    from _typeshed import SupportsRead

_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"
_YED = "{http://www.yworks.com/xml/graphml}"
_MAX_DEPTH = 64

_TYPE_NAMES = {bool: "boolean", int: "long", float: "double", str: "string"}
_JAVA_SPELLINGS = {
    "True": "true",
    "False": "false",
    "nan": "NaN",
    "inf": "Infinity",
    "-inf": "-Infinity",
}
_AXES = {"x": 1, "y": 2, "z": 3}
# What XML cannot hold, and the carriage return, which a parser turns into a line feed.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


class Node(NamedTuple):
    id: str
    fields: Fields


class Edge(NamedTuple):
    source: str
    target: str
    id: str | None
    fields: Fields


class Document(NamedTuple):
    """One graph, in the terms of a file."""

    directed: bool
    multigraph: bool
    graph: Fields
    nodes: Iterable[Node]
    edges: Iterable[Edge]


def xml_safe(text: str) -> str:
    """The text, with a replacement mark for each character that XML cannot hold."""
    return _UNSAFE.sub("\ufffd", text)


def document_lines(document: Document) -> Iterator[str]:
    """The XML of a document whose fields are scalars, of one type for each name."""
    nodes = list(document.nodes)
    edges = list(document.edges)
    yield '<?xml version="1.0" encoding="utf-8"?>\n'
    yield (
        f'<graphml xmlns="{_NAMESPACE}" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" '
        f'xsi:schemaLocation="{_NAMESPACE} {_NAMESPACE}/1.0/graphml.xsd">\n'
    )

    scopes = {
        "graph": [document.graph],
        "node": [node.fields for node in nodes],
        "edge": [edge.fields for edge in edges],
    }
    key_ids: dict[str, dict[str, str]] = {scope: {} for scope in scopes}
    number = 4  # Some releases of Gephi take the key with the id "d3" for the label.
    for scope, elements in scopes.items():
        types = {name: type(value) for fields in elements for name, value in fields.items()}
        for name in _axes_last(types):
            key_ids[scope][name] = f"d{number}"
            yield (
                f'  <key id="d{number}" for="{scope}" attr.name={quoteattr(name)} '
                f'attr.type="{_TYPE_NAMES[types[name]]}"/>\n'
            )
            number += 1

    edge_default = "directed" if document.directed else "undirected"
    yield f'  <graph edgedefault="{edge_default}">\n'
    yield _data_lines(document.graph, document.graph, key_ids["graph"], indent="    ")
    quoted = {node.id: quoteattr(node.id) for node in nodes}
    for node_id, fields in nodes:
        data = _data_lines(fields, _axes_last(fields), key_ids["node"])
        yield f"    <node id={quoted[node_id]}>\n{data}    </node>\n"
    for source, target, edge_id, fields in edges:
        start = "edge" if edge_id is None else f"edge id={quoteattr(edge_id)}"
        data = _data_lines(fields, fields, key_ids["edge"])
        yield f"    <{start} source={quoted[source]} target={quoted[target]}>\n{data}    </edge>\n"
    yield "  </graph>\n</graphml>\n"


def _axes_last(names: Iterable[str]) -> list[str]:
    """Gephi misplaces nodes unless their coordinates come in the order x, y, z."""
    return sorted(names, key=lambda name: _AXES.get(name, 0))


def _data_lines(
    fields: Fields, names: Iterable[str], key_ids: dict[str, str], indent: str = "      "
) -> str:
    lines = []
    for name in names:
        value = fields[name]
        if type(value) is str:
            text = escape(value)
        else:
            text = str(value)
            text = _JAVA_SPELLINGS.get(text, text)
        lines.append(f'{indent}<data key="{key_ids[name]}">{text}</data>\n')
    return "".join(lines)


def read_document(stream: SupportsRead[bytes], note: Callable[[str], None]) -> Document:
    """The first graph, with nested ones merged in. Its nodes and edges can be gone through once.

    `note` is told of whatever cannot be kept as the file has it.
    """
    return _Reader(stream, note).read()


class _Reader:
    """Collects each element's texts. They get their types at the end: a key may follow its data.

    In the methods, `depth` is that of the element at hand, `directed` is the edge default in force,
    and `group` is the node that the element is nested in.
    """

    def __init__(self, stream: SupportsRead[bytes], note: Callable[[str], None]) -> None:
        self._events = iterparse(stream, ("start", "end"))
        self._note = note
        self._keys = Keys(note)
        self._namespaces = {"", "{" + _NAMESPACE}  # Cytoscape uses none.
        self._n_graphs = 0
        self._edge_default = False
        self._node_contents: dict[str, Fields] = {}
        # To save memory, the edges are held in columns, with their ends as numbers.
        self._node_numbers: dict[str, int] = {}
        self._edge_ends = array("I")
        self._edge_is_directed = bytearray()
        self._edge_contents: deque[Fields] = deque()

    def read(self) -> Document:
        _, root = next(self._events)
        self._namespaces.add(root.tag.rpartition("}")[0])  # JUNG and yFiles use their own.
        content: Fields = {}
        if self._tag(root) == "graphml":
            self._read_children(root, content, depth=1, directed=False, group=None)
            next(self._events, None)  # This raises if anything malformed follows the root.
        if not self._n_graphs:
            raise ValueError("it holds no GraphML graph")
        if self._n_graphs > 1:
            self._note(f"it holds {self._n_graphs} graphs; only the first is read")

        directed = any(self._edge_is_directed) if self._edge_contents else self._edge_default
        if directed and not all(self._edge_is_directed):
            self._note(
                "it mixes directed and undirected edges; each undirected one is read as an edge "
                "each way, with directed=False"
            )
        node_ids = list(self._node_numbers)
        self._node_numbers.clear()
        return Document(
            directed=directed,
            multigraph=self._has_parallel_edges(directed),
            graph=self._keys.parse("graph", None, content),
            nodes=self._typed_nodes(node_ids),
            edges=self._typed_edges(node_ids, directed),
        )

    def _tag(self, element: Element) -> str:
        """The element's tag, without its namespace if that is GraphML's."""
        namespace, _, name = element.tag.rpartition("}")
        return name if namespace in self._namespaces else element.tag

    def _read_children(
        self, parent: Element, content: Fields, depth: int, directed: bool, group: str | None
    ) -> None:
        """Read up to the end of `parent`, and put its own data in `content`."""
        _check_depth(depth)
        for event, element in self._events:
            if event == "end":
                return
            tag = self._tag(element)
            match tag:
                case "data" | "desc":
                    self._read_value(tag, element, content, depth + 1)
                case "edge":
                    self._read_edge(element, depth + 1, directed, group)
                case "node":
                    self._read_node(element, depth + 1, directed, group)
                case "graph":
                    self._read_graph(element, content, depth + 1, directed, group)
                case "key":
                    self._read_key(element, depth + 1)
                case "hyperedge":
                    raise ValueError("it has hyperedges, which a NetworkX graph cannot hold")
                case _:
                    self._note(f"<{tag}> elements are dropped")
                    self._read_children(element, {}, depth + 1, directed, group)
            del parent[0]  # The element has been read, so its memory can go.

    def _read_to_end(self, depth: int, *, discard: bool = False) -> None:
        """Read up to the end of the element that has just started."""
        level = 0
        for event, element in self._events:
            level += 1 if event == "start" else -1
            if level < 0:
                return
            _check_depth(depth + level)
            if discard:
                element.clear()

    def _read_key(self, element: Element, depth: int) -> None:
        self._read_to_end(depth)
        default = None
        for child in element:
            if self._tag(child) == "default":
                default = self._inner_text(child)
            else:
                self._note("the descriptions of keys are dropped")
        self._keys.declare(element.attrib, default)

    def _read_graph(
        self, element: Element, content: Fields, depth: int, directed: bool, group: str | None
    ) -> None:
        edge_default = element.attrib.pop("edgedefault", "").strip().lower()
        if edge_default not in ("directed", "undirected", ""):
            raise ValueError(f"edgedefault is {edge_default!r}, not 'directed' or 'undirected'")
        if edge_default:
            directed = edge_default == "directed"

        is_nested = depth > 2
        if is_nested:
            nested_content: Fields = {}
            self._read_children(element, nested_content, depth, directed, group)
            if any(nested_content.values()):
                self._note("the data of nested graphs is dropped; their nodes and edges are kept")
            return

        self._n_graphs += 1
        if self._n_graphs == 1:
            self._edge_default = directed
            content.update(_xml_attributes(element))
            self._read_children(element, content, depth, directed, group)
        else:
            self._read_to_end(depth, discard=True)

    def _read_node(self, element: Element, depth: int, directed: bool, group: str | None) -> None:
        node_id = element.attrib.pop("id", None)
        if node_id is None:
            raise ValueError("a node has no id")
        if node_id in self._node_contents:
            raise ValueError(f"the node {node_id!r} occurs twice")
        self._node_numbers.setdefault(node_id, len(self._node_numbers))
        content = _xml_attributes(element)
        if group is not None:
            content[extra_key("parent")] = group
        self._node_contents[node_id] = content
        self._read_children(element, content, depth, directed, node_id)

    def _read_edge(self, element: Element, depth: int, directed: bool, group: str | None) -> None:
        for end in ("source", "target"):
            node_id = element.attrib.pop(end, None)
            if node_id is None:
                raise ValueError("an edge lacks its source or its target")
            self._edge_ends.append(self._node_numbers.setdefault(node_id, len(self._node_numbers)))
        flag = element.attrib.pop("directed", None)
        try:
            self._edge_is_directed.append(parse_boolean(flag) if flag else directed)
        except KeyError:
            raise ValueError(f"an edge has directed={flag!r}, not 'true' or 'false'") from None
        content = _xml_attributes(element)
        self._edge_contents.append(content)
        self._read_children(element, content, depth, directed, group)

    def _read_value(self, tag: str, element: Element, content: Fields, depth: int) -> None:
        """Read a <data> or a <desc>."""
        name = element.get("key") if tag == "data" else tag
        if name is None:
            raise ValueError("a <data> element has no key")
        self._read_to_end(depth)
        text = self._inner_text(element)
        if tag == "data":
            key = sys.intern(name)
        else:
            key = extra_key(name)
            text = str(text)
        if content.get(key, text) != text:
            self._note(f"where {name!r} is given twice, the first value is dropped")
        content[key] = text
        if len(element):
            content.update(_yed_graphics(element))

    def _inner_text(self, element: Element) -> str:
        """The element's text, or its inner XML if it has children."""
        if not len(element):
            return element.text or ""
        for inner in element.iter():
            inner.tag = self._tag(inner)
        children = "".join(tostring(child, "unicode") for child in element)
        return Markup((escape(element.text or "") + children).strip())

    def _has_parallel_edges(self, directed: bool) -> bool:
        pairs = np.array(self._edge_ends, np.uint32).reshape(-1, 2)
        if directed:
            is_loop = pairs[:, 0] == pairs[:, 1]
            goes_both_ways = ~np.array(self._edge_is_directed, bool) & ~is_loop
            pairs = np.concatenate([pairs, pairs[goes_both_ways, ::-1]])
        else:
            pairs.sort(axis=1)
        # Seen as one number, each pair sorts much faster.
        codes = np.sort(np.ascontiguousarray(pairs).view(np.uint64), axis=None)
        return bool((codes[1:] == codes[:-1]).any())

    def _typed_nodes(self, node_ids: list[str]) -> Iterator[Node]:
        """The declared nodes, and then those that only edges name."""
        undeclared = [node_id for node_id in node_ids if node_id not in self._node_contents]
        for node_id in [*self._node_contents, *undeclared]:
            content = self._node_contents.pop(node_id, {})
            yield Node(node_id, self._keys.parse("node", node_id, content))

    def _typed_edges(self, node_ids: list[str], directed: bool) -> Iterator[Edge]:
        """The edges. In a directed graph, an undirected one comes once each way."""
        id_key = extra_key("id")
        for number, is_directed in enumerate(self._edge_is_directed):
            source = node_ids[self._edge_ends[2 * number]]
            target = node_ids[self._edge_ends[2 * number + 1]]
            content = self._edge_contents.popleft()
            edge_id = str(content.pop(id_key)) if id_key in content else None
            goes_both_ways = directed and not is_directed
            if goes_both_ways:
                content[extra_key("directed")] = False
            owner = (source, target)
            yield Edge(source, target, edge_id, self._keys.parse("edge", owner, content))
            if goes_both_ways and source != target:
                yield Edge(target, source, edge_id, self._keys.parse("edge", owner, content))


def _xml_attributes(element: Element) -> Fields:
    """The element's XML attributes that have not been taken out, less the hints for parsers."""
    return {
        extra_key(name): value for name, value in element.items() if not name.startswith("parse.")
    }


def _yed_graphics(data: Element) -> Fields:
    """The caption, place and shape that yEd's graphics give."""
    found: Fields = {}
    for element in data.iter():
        if not element.tag.startswith(_YED):
            continue
        tag = element.tag.removeprefix(_YED)
        if tag in ("NodeLabel", "EdgeLabel") and (element.text or "").strip():
            found.setdefault(extra_key("label"), element.text)
        elif tag == "Geometry":
            for axis in "xy":
                if element.get(axis):
                    found.setdefault(extra_key(axis), float(element.attrib[axis]))
        elif tag in ("Shape", "GenericNode"):
            found[extra_key("shape_type")] = element.get("type", element.get("configuration"))
    return found


def _check_depth(depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise ValueError(f"its elements are nested more than {_MAX_DEPTH} levels deep")
