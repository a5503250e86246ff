"""What a person knows a row by: its text and its columns, matched to the nodes."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._graph.space import sample_rows
from .._inputs.features import Nodes, are_named, is_frame
from .._inputs.table import is_table
from .._networkx.source import Source
from .._utils.options import warn

_DIGITS = 6  # Significant digits of a fraction that are worth reading.
_COMPARED = 100  # Rows that tell one column from another.


@dataclass(frozen=True)
class NodeValues:
    """One value a node. They stay in the user's container until some are asked for."""

    values: Any
    order: np.ndarray

    def take(self, nodes: Any) -> list[Any]:
        """The values at some nodes' positions, with None where one is missing."""
        values, rows = self.values, self.order[nodes]
        if hasattr(values, "iloc"):
            found = values.iloc[rows]
            return found.astype(object).where(found.notna(), None).tolist()
        found = (
            values[rows].to_list() if isinstance(values, nw.Series) else [values[r] for r in rows]
        )
        return [None if isinstance(v, float | np.floating) and np.isnan(v) else v for v in found]


@dataclass(frozen=True)
class Details:
    """The rows' text, if there is one, and their other columns."""

    text: NodeValues | None
    columns: dict[str, NodeValues]


def read_details(source: Source, text: Any, data: Any) -> Details:
    """`text` may name a column of `data` or a node attribute. By default it is the model's own."""
    nodes = source.graph.nodes
    columns = {} if data is None else read_columns(data, nodes)
    if text is None and source.texts is not None:
        text = column_of(source.texts, columns) or source.texts
    if isinstance(text, str):
        if text in columns:
            return Details(columns.pop(text), columns)
        name, text = text, source.column(text)
        if all(value is None for value in text):
            raise ValueError(
                f"text={name!r} names no column of data and no node attribute. Give such a name, "
                "or one text a row."
            )
    return Details(None if text is None else read_column(text, nodes, "text"), columns)


def column_of(texts: np.ndarray, columns: dict[str, NodeValues]) -> str | None:
    """The name of the column that holds a model's own texts, so that they are not shown twice."""
    rows = sample_rows(len(texts), _COMPARED)
    for name, column in columns.items():
        if [as_text(value).strip() for value in column.take(rows)] == texts[rows].tolist():
            return name
    return None


def read_columns(data: Any, nodes: Nodes) -> dict[str, NodeValues]:
    """The columns of a table or a 2-D array. Anything else is one column."""
    columns: Any
    if is_frame(data):
        columns = data.items()
    elif is_table(data):
        data = nw.from_native(data, eager_only=True)
        columns = zip(data.columns, data.iter_columns(), strict=True)
    elif isinstance(data, np.ndarray) and data.ndim == 2:
        columns = enumerate(data.T)
    else:
        return {str(getattr(data, "name", None) or "text"): read_column(data, nodes, "data")}
    found: dict[str, NodeValues] = {}
    order = row_order(data, nodes, "data")
    for name, values in columns:
        found[unused_name(str(name), found)] = NodeValues(values, order)
    return found


def read_column(values: Any, nodes: Nodes, name: str) -> NodeValues:
    """One value a node, from a mapping, a Series or a sequence."""
    if isinstance(values, Mapping):
        if not any(node in values for node in nodes):
            raise ValueError(f"No key of {name} is a row. Rows have names such as {nodes[0]!r}.")
        values = [values.get(node) for node in nodes]
    if len(getattr(values, "shape", ())) > 1:
        raise ValueError(f"{name} must be one column; got the shape {values.shape}.")
    order = row_order(values, nodes, name)
    if not hasattr(values, "iloc"):
        values = nw.from_native(values, allow_series=True, pass_through=True)
        values = values if isinstance(values, nw.Series | np.ndarray) else list(values)
    return NodeValues(values, order)


def row_order(values: Any, nodes: Nodes, name: str) -> np.ndarray:
    """Where each node stands in `values`: by name if both have names, and else by position."""
    if isinstance(values, str | bytes | set) or not hasattr(values, "__len__"):
        raise TypeError(f"{name} must have one entry a row; got {type(values).__name__}.")
    keys = values.index.tolist() if hasattr(values, "iloc") else None
    if keys is not None and keys != list(nodes):
        if are_named(nodes):
            return _order_by_name(values.index, nodes, name)
        if len(keys) == len(nodes) and set(keys) == set(nodes):
            warn(
                f"The index of {name} is shuffled and the rows have no names, so they are matched "
                "by position. Use reset_index(drop=True) to keep that, or else sort_index()."
            )
    if len(values) != len(nodes):
        raise ValueError(f"{name} has {len(values):,} entries for {len(nodes):,} rows.")
    return np.arange(len(nodes))


def _order_by_name(index: Any, nodes: Nodes, name: str) -> np.ndarray:
    if index.has_duplicates:
        raise ValueError(f"The index of {name} repeats {index[index.duplicated()].tolist()[0]!r}.")
    position_of = {key: position for position, key in enumerate(index.tolist())}
    for node in nodes:
        if node not in position_of:
            raise ValueError(
                f"The index of {name} lacks the row {node!r}. It is matched to the rows by name; "
                "a list or an array is matched by position."
            )
    return np.array([position_of[node] for node in nodes], np.intp)


def unused_name(name: str, taken: Any) -> str:
    """The name, with a mark added until it is not among those taken."""
    while name in taken:
        name += "_"
    return name


def as_text(value: Any) -> str:
    """A cell, as a person would write it."""
    if isinstance(value, float | np.floating):
        is_large = 10**_DIGITS <= abs(float(value)) < 2**53
        return f"{value:.0f}" if is_large else f"{value:.{_DIGITS}g}"
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)
