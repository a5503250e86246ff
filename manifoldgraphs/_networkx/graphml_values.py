"""Any attribute as JSON. A value that JSON lacks is an object with one tag from a fixed list.

Files keep these tags and field names for good: add to them, but never change one.
"""

import base64
import datetime
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
from scipy import sparse

from .annotations import Directions, SparseRow
from .covariance import Covariance
from .graphml_arrays import (
    SharedReader,
    SharedWriter,
    pack_array,
    pack_sparse,
    unpack_array,
    unpack_sparse,
)

MAX_DEPTH = 32

# For each annotation: its class, the fields that index its data, and its other fields.
ANNOTATIONS: dict[str, tuple[type, tuple[str, ...], tuple[str, ...]]] = {
    "sparse_row": (SparseRow, ("row",), ()),
    "directions": (Directions, ("row", "rows", "candidates"), ("coefficients", "cosine")),
    "covariance": (Covariance, ("rows",), ("ridge", "cosine")),
}

# For each scalar that is stored as text: its class, and the ways there and back.
_TEXTS: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "complex": (complex, repr, complex),
    "bytes": (bytes, lambda value: base64.b64encode(value).decode(), base64.b64decode),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
}
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_PANDAS = ("Timestamp", "NaTType", "NAType")


@dataclass(frozen=True)
class DataRow:
    """Stands for an array that equals a row of the shared data."""

    data: np.ndarray
    row: int


def python_scalar(value: Any) -> Any:
    """A NumPy number, flag or text as Python's own; anything else as it is."""
    if isinstance(value, np.str_):
        return str.__str__(value)
    if isinstance(value, np.generic) and value.dtype.kind in "biufcS":
        return value.item()
    return value


class Encoder:
    """Writes values as JSON, and collects the data that they share."""

    def __init__(self) -> None:
        self.shared = SharedWriter()

    def dumps(self, value: Any) -> str:
        """The value as JSON in ASCII, which XML can always hold."""
        return to_json(self._encode(value, 0))

    def _encode(self, value: Any, depth: int) -> Any:
        _check_depth(depth)
        value = python_scalar(value)
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is np.ndarray and value.dtype != object:
            return {"array": pack_array(value)}
        if kind is DataRow:
            return {"data_row": [self.shared.refer(value.data, value.row), value.row]}
        for tag, (cls, indices, others) in ANNOTATIONS.items():
            if kind is cls:
                number = self.shared.refer(value.data, *(getattr(value, name) for name in indices))
                fields = {n: self._encode(getattr(value, n), depth + 1) for n in indices + others}
                return {tag: {"data": number, **fields}}
        for tag, (cls, to_text, _) in _TEXTS.items():
            if kind is cls:
                return {tag: to_text(value)}
        if isinstance(value, np.datetime64 | np.timedelta64):
            return {"scalar": pack_array(np.asarray(value))}
        if kind.__name__ in _PANDAS and kind.__module__.startswith("pandas"):
            return {"pandas": str(value)}
        if sparse.issparse(value):
            return {"sparse": pack_sparse(value)}
        return self._encode_container(value, depth + 1)

    def _encode_container(self, value: Any, depth: int) -> Any:
        def each(items: Any) -> list[Any]:
            return [self._encode(item, depth) for item in items]

        if isinstance(value, list):
            return each(value)
        if isinstance(value, dict):
            return {"dict": list(map(each, value.items()))}
        if type(value) is np.ndarray:
            return {"objects": {"shape": list(value.shape), "items": each(value.flat)}}
        for tag, cls in _COLLECTIONS.items():
            if isinstance(value, cls):
                return {tag: each(value) if cls is tuple else sorted(each(value), key=to_json)}
        raise TypeError(f"a value of type {type(value).__name__} cannot be stored")


class Decoder:
    """Reads what `Encoder` wrote. It builds only the types named in this module."""

    def __init__(self, shared: SharedReader) -> None:
        self._shared = shared

    def loads(self, text: str) -> Any:
        """The value of some JSON."""
        return self._decode(json.loads(text), 0)

    def _decode(self, value: Any, depth: int) -> Any:
        def each(items: Any) -> list[Any]:
            return [self._decode(item, depth + 1) for item in items]

        _check_depth(depth)
        if not isinstance(value, dict):
            return each(value) if isinstance(value, list) else value
        ((tag, body),) = value.items()
        if tag in ANNOTATIONS:
            cls, indices, others = ANNOTATIONS[tag]
            fields = {name: self._decode(body[name], depth + 1) for name in indices + others}
            return cls(self._shared.look_up(body["data"], *map(fields.get, indices)), **fields)
        if tag in _TEXTS:
            return _TEXTS[tag][2](body)
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](each(body))
        match tag:
            case "array":
                return unpack_array(body)
            case "scalar":
                return unpack_array(body)[()]
            case "sparse":
                return unpack_sparse(body)
            case "data_row":
                return self._shared.look_up(*body)[body[1]].copy()
            case "dict":
                return dict(map(each, body))
            case "objects":
                return np.fromiter(each(body["items"]), dtype=object).reshape(body["shape"])
            case "pandas":
                import pandas as pd

                return pd.NA if body == "<NA>" else pd.Timestamp(body)
        raise ValueError(f"{tag!r} is no known kind of value")


def to_json(value: Any) -> str:
    """Strict, compact JSON."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"a value is nested more than {MAX_DEPTH} levels deep")
