"""One pass over a document's XML, which lets go of each element once it is read."""

import sys
from array import array
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any
from xml.etree.ElementTree import Element, iterparse, tostring
from xml.sax.saxutils import escape

import numpy as np

from .graphml_document import NAMESPACE, Document, Record
from .graphml_keys import EXTRA, Keys, Markup
from .graphml_literals import parse_boolean

MAX_DEPTH = 64

_YED = "{http://www.yworks.com/xml/graphml}"


def read_document(stream: Any, note: Callable[[str], None]) -> Document:
    """The first graph, with nested ones merged in. Its nodes and edges can be gone through once.

    `note` is told of whatever cannot be kept as the file has it.
    """
    return _Reader(stream, note).read()


class _Reader:
    """Collects texts. They get their types at the end, since a key may follow its data."""

    def __init__(self, stream: Any, note: Callable[[str], None]) -> None:
        self._events = iterparse(stream, ("start", "end"))
        self._note = note
        self._keys = Keys(note)
        self._n_graphs = 0
        self._edge_default = False
        self._nodes: dict[str, Record] = {}
        # The edges, compactly: their ends by number, their directions and their texts.
        self._numbers: dict[str, int] = {}
        self._ends = array("I")
        self._directed = bytearray()
        self._edges: deque[Record] = deque()

    def read(self) -> Document:
        _, root = next(self._events)
        texts: Record = {}
        # JUNG and yFiles have namespaces of their own, and Cytoscape has none.
        self._namespaces = ("", "{" + NAMESPACE, root.tag.rpartition("}")[0])
        if self._tag(root) == "graphml":
            self._read_children(root, texts, 1, False, None)
            next(self._events, None)  # Faults can follow the root.
        if not self._n_graphs:
            raise ValueError("it holds no GraphML graph")
        if self._n_graphs > 1:
            self._note(f"it holds {self._n_graphs} graphs; only the first is read")

        directed = any(self._directed) if self._edges else self._edge_default
        if directed and not all(self._directed):
            self._note(
                "it mixes directed and undirected edges; each undirected one is read as an edge "
                "each way, with directed=False"
            )
        names = list(self._numbers)
        graph = self._keys.record("graph", None, texts)
        multigraph = self._has_parallel_edges(directed)
        edges = self._typed_edges(names, directed)
        return Document(directed, multigraph, graph, self._typed_nodes(names), edges)

    def _tag(self, element: Element) -> str:
        namespace, _, name = element.tag.rpartition("}")
        return name if namespace in self._namespaces else element.tag

    def _read_children(
        self, parent: Element, texts: Record, depth: int, directed: bool, group: str | None
    ) -> None:
        """Read up to the end of `parent`. `directed` is its edge default, and `group` its node."""
        _check_depth(depth)
        for event, element in self._events:
            if event == "end":
                return
            match tag := self._tag(element):
                case "data" | "desc":
                    self._read_value(tag, element, texts, depth + 1)
                case "edge":
                    self._read_edge(element, depth + 1, directed, group)
                case "node":
                    self._read_node(element, depth + 1, directed, group)
                case "graph":
                    self._read_graph(element, texts, depth + 1, directed, group)
                case "key":
                    self._read_key(element, depth + 1)
                case "hyperedge":
                    raise ValueError("it has hyperedges, which a NetworkX graph cannot hold")
                case _:
                    self._note(f"<{tag}> elements are dropped")
                    self._read_children(element, {}, depth + 1, directed, group)
            del parent[0]

    def _read_whole(self, depth: int, *, discard: bool = False) -> None:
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
        self._read_whole(depth)
        default = None
        for child in element:
            if self._tag(child) == "default":
                default = self._content(child)
            else:
                self._note("the descriptions of keys are dropped")
        self._keys.declare(element.attrib, default)

    def _read_graph(
        self, element: Element, texts: Record, depth: int, directed: bool, group: str | None
    ) -> None:
        if word := element.attrib.pop("edgedefault", "").strip().lower():
            if word not in ("directed", "undirected"):
                raise ValueError(f"edgedefault is {word!r}, not 'directed' or 'undirected'")
            directed = word == "directed"
        self._n_graphs += depth == 2
        if depth > 2:
            inner: Record = {}
            self._read_children(element, inner, depth, directed, group)
            if any(inner.values()):
                self._note("the data of nested graphs is dropped; their nodes and edges are kept")
        elif self._n_graphs == 1:
            self._edge_default = directed
            texts.update(_extras(element))
            self._read_children(element, texts, depth, directed, group)
        else:
            self._read_whole(depth, discard=True)

    def _read_node(self, element: Element, depth: int, directed: bool, group: str | None) -> None:
        name = element.attrib.pop("id", None)
        if name is None:
            raise ValueError("a node has no id")
        if name in self._nodes:
            raise ValueError(f"the node {name!r} occurs twice")
        self._numbers.setdefault(name, len(self._numbers))
        self._nodes[name] = texts = _extras(element)
        if group is not None:
            texts[EXTRA + "parent"] = group
        self._read_children(element, texts, depth, directed, name)

    def _read_edge(self, element: Element, depth: int, directed: bool, group: str | None) -> None:
        for name in element.attrib.pop("source", None), element.attrib.pop("target", None):
            if name is None:
                raise ValueError("an edge lacks its source or its target")
            self._ends.append(self._numbers.setdefault(name, len(self._numbers)))
        word = element.attrib.pop("directed", None)
        try:
            self._directed.append(parse_boolean(word) if word else directed)
        except KeyError:
            raise ValueError(f"an edge has directed={word!r}, not 'true' or 'false'") from None
        self._edges.append(texts := _extras(element))
        self._read_children(element, texts, depth, directed, group)

    def _read_value(self, tag: str, element: Element, texts: Record, depth: int) -> None:
        key = element.get("key") if tag == "data" else EXTRA + tag
        if key is None:
            raise ValueError("a <data> element has no key")
        self._read_whole(depth)
        text = self._content(element)
        if texts.get(key, text) != text:
            self._note(f"where {key.lstrip(EXTRA)!r} is given twice, the first value is dropped")
        texts[sys.intern(key)] = text if tag == "data" else str(text)
        if len(element):
            texts.update(_yed_extras(element))

    def _content(self, element: Element) -> str:
        if not len(element):
            return element.text or ""
        for inner in element.iter():
            inner.tag = self._tag(inner)
        children = "".join(tostring(child, "unicode") for child in element)
        return Markup((escape(element.text or "") + children).strip())

    def _has_parallel_edges(self, directed: bool) -> bool:
        pairs = np.array(self._ends, np.uint32).reshape(-1, 2)
        if directed:
            both_ways = ~np.array(self._directed, bool) & (pairs[:, 0] != pairs[:, 1])
            pairs = np.concatenate([pairs, pairs[both_ways, ::-1]])
        else:
            pairs.sort(axis=1)
        codes = np.sort(np.ascontiguousarray(pairs).view(np.uint64), axis=None)
        return bool((codes[1:] == codes[:-1]).any())

    def _typed_nodes(self, names: list[str]) -> Iterator[tuple[str, Record]]:
        self._numbers.clear()
        undeclared = [name for name in names if name not in self._nodes]
        for name in [*self._nodes, *undeclared]:
            yield name, self._keys.record("node", name, self._nodes.pop(name, {}))

    def _typed_edges(
        self, names: list[str], directed: bool
    ) -> Iterator[tuple[str, str, str | None, Record]]:
        ends = map(names.__getitem__, self._ends)
        for source, target, one_way in zip(ends, ends, self._directed, strict=True):
            texts = self._edges.popleft()
            id_ = texts.pop(EXTRA + "id", None)
            if both_ways := directed and not one_way:
                texts[EXTRA + "directed"] = False
            yield source, target, id_, self._keys.record("edge", (source, target), texts)
            if both_ways and source != target:
                yield target, source, id_, self._keys.record("edge", (source, target), texts)


def _extras(element: Element) -> Record:
    """The XML attributes that are left once those of the structure are taken out."""
    return {
        sys.intern(EXTRA + name): value
        for name, value in element.items()
        if not name.startswith("parse.")
    }


def _yed_extras(data: Element) -> Record:
    """The caption, place and shape that yEd's graphics give."""
    found: Record = {}
    for element in data.iter():
        tag = element.tag.removeprefix(_YED) if element.tag.startswith(_YED) else None
        if tag in ("NodeLabel", "EdgeLabel") and (element.text or "").strip():
            found.setdefault(EXTRA + "label", element.text)
        elif tag == "Geometry":
            for axis in filter(element.get, "xy"):
                found.setdefault(EXTRA + axis, float(element.attrib[axis]))
        elif tag in ("Shape", "GenericNode"):
            found[EXTRA + "shape_type"] = element.get("type", element.get("configuration"))
    return found


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"its elements are nested more than {MAX_DEPTH} levels deep")
