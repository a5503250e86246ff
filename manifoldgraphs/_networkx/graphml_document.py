"""What a GraphML document holds, and its text."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from xml.sax.saxutils import escape, quoteattr

Record = dict[Any, Any]

NAMESPACE = "http://graphml.graphdrawing.org/xmlns"

_TYPES = {bool: "boolean", int: "long", float: "double", str: "string"}
# GraphML's values are spelled as in Java.
_SPELLINGS = {
    "True": "true",
    "False": "false",
    "nan": "NaN",
    "inf": "Infinity",
    "-inf": "-Infinity",
}
# Gephi misplaces nodes unless their coordinates come in this order.
_AXES = {"x": 1, "y": 2, "z": 3}
# Some releases of Gephi take the key with the id "d3" for the label.
_FIRST_KEY = 4


@dataclass
class Document:
    """One graph. A node is (id, record), and an edge is (source, target, id or None, record)."""

    directed: bool
    multigraph: bool
    graph: Record
    nodes: Iterable[tuple[str, Record]]
    edges: Iterable[tuple[str, str, str | None, Record]]


def keep(record: Record, name: str, value: Any) -> None:
    """Add what a file says outside its data, under another name if the data has taken this one."""
    if str(record.setdefault(name, value)) != str(value):
        keep(record, f"graphml:{name}", value)


def document_lines(document: Document) -> Iterator[str]:
    """The XML of a document whose attributes are scalars, of one type for each name."""
    nodes, edges = list(document.nodes), list(document.edges)
    records = {
        "graph": [document.graph],
        "node": [record for _, record in nodes],
        "edge": [record for *_, record in edges],
    }
    keys: dict[tuple[str, str], str] = {}

    def data(scope: str, record: Record, indent: str = "      ") -> str:
        return "".join(
            f'{indent}<data key="{keys[scope, name]}">{_text(record[name])}</data>\n'
            for name in (_in_order(record) if scope == "node" else record)
        )

    yield '<?xml version="1.0" encoding="utf-8"?>\n'
    yield (
        f'<graphml xmlns="{NAMESPACE}" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" '
        f'xsi:schemaLocation="{NAMESPACE} {NAMESPACE}/1.0/graphml.xsd">\n'
    )
    for scope, found in records.items():
        types = {name: type(value) for record in found for name, value in record.items()}
        for name in _in_order(types):
            keys[scope, name] = key = f"d{_FIRST_KEY + len(keys)}"
            yield (
                f'  <key id="{key}" for="{scope}" attr.name={quoteattr(name)} '
                f'attr.type="{_TYPES[types[name]]}"/>\n'
            )
    yield f'  <graph edgedefault="{"directed" if document.directed else "undirected"}">\n'
    yield data("graph", document.graph, "    ")
    quoted = {node: quoteattr(node) for node, _ in nodes}
    for node, record in nodes:
        yield f"    <node id={quoted[node]}>\n{data('node', record)}    </node>\n"
    for source, target, edge, record in edges:
        start = "edge" if edge is None else f"edge id={quoteattr(edge)}"
        yield f"    <{start} source={quoted[source]} target={quoted[target]}>\n"
        yield f"{data('edge', record)}    </edge>\n"
    yield "  </graph>\n</graphml>\n"


def _in_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: _AXES.get(name, 0))


def _text(value: Any) -> str:
    text = str(value)
    return escape(text) if type(value) is str else _SPELLINGS.get(text, text)
