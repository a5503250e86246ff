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

from .._inputs.features import Matrix
from .._utils.options import check_memory
from .annotations import Covariance, Directions, SparseRow

_KINDS = "biufcmMSU"
_SPARSE_FORMATS = ("csr", "csc", "coo", "lil", "dok", "dia", "bsr")


def pack_array(array: np.ndarray) -> dict[str, Any]:
    """An array of a plain type: its little-endian bytes in base 64."""
    # The bytes of a long double mean different numbers on different machines.
    if array.dtype.kind not in _KINDS or array.dtype.char in "gG":
        raise TypeError(f"an array of type {array.dtype} cannot be stored")
    array = array.astype(array.dtype.newbyteorder("<"), copy=False)
    text = base64.b64encode(array.tobytes()).decode()
    return {"dtype": array.dtype.str, "shape": list(array.shape), "base64": text}


def unpack_array(packed: dict[str, Any]) -> np.ndarray:
    """The inverse of `pack_array`."""
    dtype = np.dtype(packed["dtype"])
    if dtype.kind not in _KINDS:
        raise ValueError(f"an array of type {dtype} cannot be read")
    values = np.frombuffer(base64.b64decode(packed["base64"], validate=True), dtype)
    return values.reshape(packed["shape"]).copy()


def pack_sparse(matrix: Any) -> dict[str, Any]:
    """A sparse array or matrix, by its entries."""
    entries = matrix.tocoo()
    return {
        "format": matrix.format,
        "matrix": sparse.isspmatrix(matrix),
        "shape": [int(length) for length in matrix.shape],
        "coords": [pack_array(axis) for axis in entries.coords],
        "values": pack_array(entries.data),
    }


def unpack_sparse(packed: dict[str, Any]) -> Any:
    """The inverse of `pack_sparse`."""
    if packed["format"] not in _SPARSE_FORMATS:
        raise ValueError(f"{packed['format']!r} is no sparse format")
    shape = tuple(packed["shape"])
    check_size(8.0 * shape[packed["format"] == "csc"])
    build = sparse.coo_matrix if packed["matrix"] else sparse.coo_array
    coords = tuple(map(unpack_array, packed["coords"]))
    return build((unpack_array(packed["values"]), coords), shape).asformat(packed["format"])


def check_size(n_bytes: float) -> None:
    """Refuse an array that the file declares, if it cannot fit."""
    check_memory(n_bytes, "An array in the file", "Write the file with annotate=False.")


class SharedWriter:
    """Numbers the matrices that it meets, and notes which of their rows are in use."""

    def __init__(self) -> None:
        self._matrices: dict[int, tuple[int, Matrix, np.ndarray]] = {}

    def refer(self, data: Matrix, *rows: Any) -> int:
        """The number of a matrix, of which these rows must be stored."""
        if id(data) not in self._matrices:
            self._matrices[id(data)] = len(self._matrices), data, np.zeros(data.shape[0], bool)
        number, _, used = self._matrices[id(data)]
        for some in rows:
            used[np.asarray(some, dtype=np.intp)] = True
        return number

    def pack(self) -> list[dict[str, Any]]:
        """The rows in use of each matrix."""
        return [_pack(data, np.flatnonzero(used)) for _, data, used in self._matrices.values()]


class SharedReader:
    """The matrices of a file. Rows that no annotation uses are zero."""

    def __init__(self, packed: list[dict[str, Any]]) -> None:
        self._matrices = dict(enumerate(map(_unpack, packed)))

    def look_up(self, number: int, *rows: Any) -> Matrix:
        """A matrix, of which these rows must have been stored."""
        data, stored = self._matrices[number]
        if not all(stored[np.asarray(some, dtype=np.intp)].all() for some in rows):
            raise ValueError("an annotation points to a row that the file lacks")
        return data


def _pack(data: Matrix, rows: np.ndarray) -> dict[str, Any]:
    kind, pack = ("sparse", pack_sparse) if sparse.issparse(data) else ("dense", pack_array)
    return {"n_rows": data.shape[0], "rows": pack_array(rows), kind: pack(data[rows])}


def _unpack(packed: dict[str, Any]) -> tuple[Matrix, np.ndarray]:
    rows, n_rows = unpack_array(packed["rows"]), packed["n_rows"]
    check_size(8.0 * n_rows)
    stored = np.zeros(n_rows, bool)
    stored[rows] = True
    if "sparse" in packed:
        part = unpack_sparse(packed["sparse"]).tocoo()
        shape = n_rows, part.shape[1]
        return sparse.csr_array((part.data, (rows[part.row], part.col)), shape), stored
    values = unpack_array(packed["dense"])
    check_size(float(n_rows) * values.shape[1] * values.itemsize)
    data = np.zeros((n_rows, values.shape[1]), values.dtype)
    data[rows] = values
    return data, stored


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
