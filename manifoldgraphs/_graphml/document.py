"""GraphML documents, through NetworkX's reader and writer."""

from collections import Counter
from typing import IO
from xml.etree.ElementTree import Element, iterparse

import networkx as nx
from networkx.readwrite.graphml import GraphMLReader, GraphMLWriter

from .._inputs.options import warn

MAX_DEPTH = 64

_NS = "{http://graphml.graphdrawing.org/xmlns}"


def write_document(plain: nx.Graph, stream: IO[bytes]) -> None:
    """Write a graph whose attributes are all plain."""
    writer = GraphMLWriter()
    # Gephi takes the key with the id "d3" for the label, so the ids start at "d4".
    writer.keys.update(dict.fromkeys(range(4)))
    writer.add_graph_element(plain)
    writer.dump(stream)


def read_document(stream: IO[bytes]) -> nx.Graph:
    """The first graph of a document, with its defaults applied and nested graphs merged in."""
    root = _parse(stream)
    graphs = root.findall(_NS + "graph")
    if root.tag != _NS + "graphml" or not graphs:
        raise ValueError("it holds no GraphML graph")
    if len(graphs) > 1:
        warn(f"The file holds {len(graphs)} graphs; only the first is read.")
    _merge_nested(graphs[0])
    _tidy_keys(root)

    reader = GraphMLReader()
    keys, defaults = reader.find_graphml_keys(root)
    G = reader.make_graph(graphs[0], keys, {})
    del G.graph["node_default"], G.graph["edge_default"]
    records = {"graph": [G.graph], "node": G.nodes.values(), "edge": G.edges.values()}
    for key, value in defaults.items():
        for scope, found in records.items():
            for record in found if keys[key]["for"] in (scope, "all", None) else ():
                record.setdefault(keys[key]["name"], value)
    return G


def _parse(stream: IO[bytes]) -> Element:
    depth = 0
    for event, element in iterparse(stream, ("start", "end")):
        depth += 1 if event == "start" else -1
        if depth > MAX_DEPTH:
            raise ValueError(f"its elements are nested more than {MAX_DEPTH} levels deep")
        if not element.tag.startswith("{"):  # Cytoscape leaves the namespace out.
            element.tag = _NS + element.tag
    return element


def _merge_nested(graph: Element) -> None:
    """Lift all nodes and edges to the top. NetworkX would drop most nested ones in silence."""
    nodes, edges = list(graph.iter(_NS + "node")), list(graph.iter(_NS + "edge"))
    for name, count in Counter(node.get("id") for node in nodes).items():
        if name is None or count > 1:
            raise ValueError(
                "a node has no id" if name is None else f"the node {name!r} occurs twice"
            )
    if any(None in (edge.get("source"), edge.get("target")) for edge in edges):
        raise ValueError("an edge lacks its source or its target")
    for node in nodes:
        node.attrib.pop("yfiles.foldertype", None)
    graph[:] = [*graph.findall(_NS + "data"), *graph.iter(_NS + "hyperedge"), *nodes, *edges]


def _tidy_keys(root: Element) -> None:
    """Mend what GraphML allows and NetworkX misreads: nameless keys, and blank or padded values."""
    kinds = {}
    for key in root.findall(_NS + "key"):
        key.attrib.setdefault("attr.name", key.get("id", ""))
        kinds[key.get("id")] = key.attrib.setdefault("attr.type", "string")
        key[:] = [default for default in key.findall(_NS + "default") if _strip(default)]
    for owner in root.iter():
        for data in owner.findall(_NS + "data") if len(owner) else ():
            kind = kinds.get(data.get("key"), "string")
            if kind != "string" and not _strip(data) and not len(data):
                owner.remove(data)
            elif kind == "boolean" and _strip(data).lower() not in GraphMLReader.convert_bool:
                raise ValueError(f"the boolean key {data.get('key')!r} holds {data.text!r}")


def _strip(element: Element) -> str:
    element.text = (element.text or "").strip()
    return element.text
