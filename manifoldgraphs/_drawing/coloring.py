"""What a picture says of each node: its class or value, and whether it is labelled or reached."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

from .._graphs.propagate import PropagationResult
from .._inputs.labels import Labels, encode_targets
from .._inspection.given import labels_if_any, node_values
from .._propagation.spread import reach

_MOST_NUMBERED_CLASSES = 30


@dataclass(frozen=True)
class Coloring:
    """Nodes are coloured by `values` if there are any, and else by `classes`."""

    name: str
    classes: Labels | None
    values: np.ndarray | None
    labeled: np.ndarray
    unreached: np.ndarray


def read_coloring(
    G: nx.Graph, weights: sparse.csr_array, labels: Any, color: str, unlabeled: Any
) -> Coloring:
    """The colouring by `labels`, or without them by the predictions that G carries."""
    if not isinstance(color, str):
        raise TypeError(f'color must be "class" or the name of a node attribute; got {color!r}.')
    nodes = list(G)
    columns = _result_columns(labels, nodes) if isinstance(labels, PropagationResult) else {}

    def column(name: str) -> list[Any]:
        return columns[name] if name in columns else node_values(G, name)

    if labels is None or columns:
        labeled = np.array([flag is not None and bool(flag) for flag in column("labeled")], bool)
        unreached = np.array([flag is not None and not flag for flag in column("reached")], bool)
        classes, values = _classes_or_values(column("prediction"), counts=False)
    else:
        classes, values = _given(G, nodes, labels, unlabeled)
        labeled = np.zeros(len(nodes), bool) if values is None else ~np.isnan(values)
        labeled = labeled if classes is None else classes.labeled
        unreached = ~reach(weights, labeled)[0] & labeled.any()
    if color == "class":
        return Coloring("prediction" if labels is None else "", classes, values, labeled, unreached)

    shown = column(color)
    if nodes and all(value is None for value in shown):
        hint = " Pass the result of propagate as labels." if color == "confidence" else ""
        raise ValueError(f"Cannot colour by {color!r}: no node has that attribute.{hint}")
    if not all(isinstance(value, Hashable) for value in shown):
        raise ValueError(f"Cannot colour by {color!r}: it must be one number or name a node.")
    if color == "confidence":
        return Coloring(color, classes, np.array(shown, dtype=np.float64), labeled, unreached)
    groups, values = _classes_or_values(shown, counts=color != "decision_set")
    return Coloring(color, classes if groups is None else groups, values, labeled, unreached)


def _given(
    G: nx.Graph, nodes: list[Any], labels: Any, unlabeled: Any
) -> tuple[Labels | None, np.ndarray | None]:
    try:
        return labels_if_any(G, nodes, labels, unlabeled), None
    except ValueError as error:
        if not str(error).startswith("Unknown label type: continuous"):
            raise
    labels = nx.get_node_attributes(G, labels) if isinstance(labels, str) else labels
    return None, encode_targets(labels, nodes)


def _result_columns(result: PropagationResult, nodes: list[Any]) -> dict[str, list[Any]]:
    position_of = dict(zip(result.nodes, range(len(result.nodes)), strict=True))
    for node in nodes:
        if node not in position_of:
            raise ValueError(f"The result lacks the node {node!r}. Run propagate on this graph.")
    order = np.array([position_of[node] for node in nodes], dtype=np.intp)
    return {name: values[order].tolist() for name, values in result._columns().items()}


def _classes_or_values(values: list[Any], counts: bool) -> tuple[Labels | None, np.ndarray | None]:
    """Fractions are values. So are many different whole numbers, if they may be `counts`."""
    present = [value for value in values if value is not None]
    if present and all(isinstance(value, Real) for value in present):
        numbers = np.array(values, dtype=np.float64)
        distinct = np.unique(numbers[np.isfinite(numbers)])
        are_many = len(distinct) > _MOST_NUMBERED_CLASSES and (counts or type(present[0]) is float)
        if are_many or (distinct % 1).any():
            return None, np.where(np.isfinite(numbers), numbers, np.nan)
    column = np.fromiter(values, dtype=object, count=len(values))
    return labels_if_any(None, range(len(values)), column, None), None
