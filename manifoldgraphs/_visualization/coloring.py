"""What a picture says of each node: its class or value, and whether it is labelled or reached."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from .._inputs.features import Nodes
from .._inputs.labels import ContinuousLabelError, Labels, NoLabelError, encode_labels
from .._learners.systems import reach
from .._networkx.propagate import PropagationResult
from .._networkx.source import Source, positions_of

_MOST_NUMBERED_CLASSES = 30  # More whole numbers than this are likelier counts.

# What a prediction says of its own trust, with colour maps in which dark calls for a look.
MEASURES = {"confidence": "viridis", "novelty": "plasma_r"}


@dataclass(frozen=True)
class Coloring:
    """Nodes are coloured by `values` if there are any, and else by `classes`."""

    name: str
    classes: Labels | None
    values: np.ndarray | None
    labeled: np.ndarray
    unreached: np.ndarray


def read_coloring(source: Source, labels: Any, color: str, unlabeled: Any) -> Coloring:
    """The colouring by `labels`, or without them by the predictions that the source has."""
    if not isinstance(color, str):
        raise TypeError(f'color must be "class" or the name of a node attribute; got {color!r}.')
    nodes = source.graph.nodes
    columns = result_columns(labels, nodes) if isinstance(labels, PropagationResult) else {}

    def column(name: str) -> list[Any]:
        return columns[name] if name in columns else source.column(name)

    if labels is None or columns:
        labeled = np.array([flag is not None and bool(flag) for flag in column("labeled")], bool)
        unreached = np.array([flag is not None and not flag for flag in column("reached")], bool)
        classes, values = _classes_or_values(column("prediction"), counts=False)
    else:
        classes, values = _given(source, labels, unlabeled)
        labeled = np.zeros(len(nodes), bool) if values is None else ~np.isnan(values)
        labeled = labeled if classes is None else classes.labeled
        unreached = ~reach(source.graph.adjacency, labeled)[0] & labeled.any()
    if color == "class":
        return Coloring("prediction" if labels is None else "", classes, values, labeled, unreached)

    shown = column(color)
    if nodes and all(value is None for value in shown):
        hint = " Pass the result of propagate as labels." if color in MEASURES else ""
        raise ValueError(f"Cannot colour by {color!r}: no node has that attribute.{hint}")
    if not all(isinstance(value, Hashable) for value in shown):
        raise ValueError(f"Cannot colour by {color!r}: it must be one number or name a node.")
    if color in MEASURES and all(isinstance(value, Real | None) for value in shown):
        return Coloring(color, classes, np.array(shown, dtype=np.float64), labeled, unreached)
    groups, values = _classes_or_values(shown, counts=color != "decision_set")
    return Coloring(color, classes if groups is None else groups, values, labeled, unreached)


def _given(source: Source, labels: Any, unlabeled: Any) -> tuple[Labels | None, np.ndarray | None]:
    try:
        return source.classes(labels, unlabeled), None
    except ContinuousLabelError:
        return None, source.labels(labels, real=True).values[:, 0]


def result_columns(result: PropagationResult, nodes: Nodes) -> dict[str, list[Any]]:
    """What a result says of each of these nodes."""
    order = positions_of(nodes, result.nodes, "the result. Run propagate on this graph")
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
    try:
        return encode_labels(np.fromiter(values, object), range(len(values)), unlabeled=None), None
    except NoLabelError:
        return None, None
