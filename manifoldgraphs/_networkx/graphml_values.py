"""Any attribute as JSON. A value that JSON lacks is an object with one tag from a fixed list.

Arrays are stored bit for bit. The rows of X that annotations share are stored once for the file.
Files keep these tags and field names for good: add to them, but never change one.
"""

import base64
import datetime
import json
import math
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .._inputs.types import Matrix
from .._utils.options import check_memory
from .annotations import Covariance, Directions, SparseRow, Tangent

_MAX_DEPTH = 32
_ARRAY_KINDS = "biufcmMSU"  # Flags, numbers, times and text, but no objects or records.


class _AnnotationFormat(NamedTuple):
    cls: type
    row_fields: tuple[str, ...]  # The fields that point to rows of the shared data.
    other_fields: tuple[str, ...]


_ANNOTATIONS = {
    "sparse_row": _AnnotationFormat(SparseRow, ("row",), ()),
    "directions": _AnnotationFormat(
        Directions, ("row", "rows", "candidates"), ("coefficients", "cosine")
    ),
    "covariance": _AnnotationFormat(Covariance, ("rows",), ("ridge", "cosine")),
    "tangent": _AnnotationFormat(Tangent, ("rows",), ("dimension", "scale", "cosine")),
}


class _TextFormat(NamedTuple):
    cls: type
    to_text: Callable[..., str]
    from_text: Callable[[str], object]


def _to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


_TEXTS = {
    "float": _TextFormat(float, repr, float),
    "complex": _TextFormat(complex, repr, complex),
    "bytes": _TextFormat(bytes, _to_base64, base64.b64decode),
    "date": _TextFormat(datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "datetime": _TextFormat(
        datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat
    ),
    "decimal": _TextFormat(Decimal, str, Decimal),
    "uuid": _TextFormat(UUID, str, UUID),
}


class DataRow(NamedTuple):
    """Stands for an array that equals a row of the shared data."""

    data: np.ndarray
    row: int


class _SharedMatrix(NamedTuple):
    number: int
    data: Matrix
    is_stored: np.ndarray  # A file holds only the rows that some value points to.


def python_scalar(value: object) -> object:
    """A NumPy number, flag or text as Python's own; anything else as it is."""
    if not isinstance(value, np.generic):
        return value
    if isinstance(value, np.str_):
        return str.__str__(value)  # Unlike item(), this keeps null characters at the end.
    if value.dtype.kind in "biufcS":
        return value.item()
    return value


class Encoder:
    """Writes values as JSON, and collects the rows that they share."""

    def __init__(self) -> None:
        self._shared: dict[int, _SharedMatrix] = {}

    def dumps(self, value: object) -> str:
        """The value as JSON in ASCII, which XML can always hold."""
        return _to_json(self._encode(value, 0))

    def dump_shared(self) -> str:
        """The rows that the values so far point to, as JSON. It is empty if there are none."""
        if not self._shared:
            return ""
        return _to_json([_pack_shared(matrix) for matrix in self._shared.values()])

    def _share(self, data: Matrix, selections: Iterable[ArrayLike]) -> int:
        """The number of a matrix, of which these rows must be stored."""
        if id(data) not in self._shared:
            is_stored = np.zeros(data.shape[0], bool)
            self._shared[id(data)] = _SharedMatrix(len(self._shared), data, is_stored)
        matrix = self._shared[id(data)]
        for rows in selections:
            matrix.is_stored[np.asarray(rows, dtype=np.intp)] = True
        return matrix.number

    def _encode(self, value: object, depth: int) -> object:
        _check_depth(depth)
        value = python_scalar(value)
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if type(value) is float and math.isfinite(value):
            return value
        if type(value) is np.ndarray and value.dtype != object:
            return {"array": _pack_array(value)}
        if type(value) is DataRow:
            return {"data_row": [self._share(value.data, [value.row]), value.row]}
        for tag, annotation_format in _ANNOTATIONS.items():
            if kind is annotation_format.cls:
                return {tag: self._encode_annotation(value, annotation_format, depth + 1)}
        for tag, text_format in _TEXTS.items():
            if kind is text_format.cls:
                return {tag: text_format.to_text(value)}
        if isinstance(value, np.datetime64 | np.timedelta64):
            return {"scalar": _pack_array(np.asarray(value))}
        is_pandas = kind.__module__.startswith("pandas")
        if is_pandas and kind.__name__ in ("Timestamp", "NaTType", "NAType"):
            return {"pandas": str(value)}
        if sparse.issparse(value):
            return {"sparse": _pack_sparse(value)}
        return self._encode_container(value, depth + 1)

    def _encode_annotation(self, value: Any, layout: _AnnotationFormat, depth: int) -> object:
        selections = [getattr(value, name) for name in layout.row_fields]
        body: dict[str, object] = {"data": self._share(value.data, selections)}
        for name in layout.row_fields + layout.other_fields:
            body[name] = self._encode(getattr(value, name), depth)
        return body

    def _encode_container(self, value: object, depth: int) -> object:
        def encode_each(items: Iterable[object]) -> list[object]:
            return [self._encode(item, depth) for item in items]

        if isinstance(value, list):
            return encode_each(value)
        if isinstance(value, dict):
            return {"dict": [encode_each(pair) for pair in value.items()]}
        if type(value) is np.ndarray:
            return {"objects": {"shape": list(value.shape), "items": encode_each(value.flat)}}
        if isinstance(value, tuple):
            return {"tuple": encode_each(value)}
        if isinstance(value, set | frozenset):
            tag = "set" if isinstance(value, set) else "frozenset"
            # Sorted, the same set always gives the same bytes.
            return {tag: sorted(encode_each(value), key=_to_json)}
        raise TypeError(f"a value of type {type(value).__name__} cannot be stored")


class Decoder:
    """Reads what `Encoder` wrote. It builds only the types named in this module."""

    def __init__(self, shared: str) -> None:
        """`shared` is the text of `Encoder.dump_shared`."""
        self._shared = {}
        for number, packed in enumerate(json.loads(shared or "[]")):
            self._shared[number] = _unpack_shared(number, packed)

    def loads(self, text: object) -> object:
        """The value of some JSON."""
        if not isinstance(text, str):
            raise ValueError(f"a key that must hold JSON as text holds {text!r}")
        return self._decode(json.loads(text), 0)

    def _look_up(self, number: int, selections: Iterable[object]) -> Matrix:
        """A shared matrix, of which these rows must have been stored."""
        matrix = self._shared[number]
        for rows in selections:
            if not matrix.is_stored[np.asarray(rows, dtype=np.intp)].all():
                raise ValueError("an annotation points to a row that the file lacks")
        return matrix.data

    def _decode_each(self, items: Iterable[object], depth: int) -> list[object]:
        return [self._decode(item, depth + 1) for item in items]

    def _decode(self, value: object, depth: int) -> object:
        _check_depth(depth)
        if isinstance(value, list):
            return self._decode_each(value, depth)
        if not isinstance(value, dict):
            return value

        [(tag, body)] = value.items()
        if tag in _ANNOTATIONS:
            cls, row_fields, other_fields = _ANNOTATIONS[tag]
            names = row_fields + other_fields
            fields = {name: self._decode(body[name], depth + 1) for name in names}
            data = self._look_up(body["data"], [fields[name] for name in row_fields])
            return cls(data, **fields)
        if tag in _TEXTS:
            return _TEXTS[tag].from_text(body)
        match tag:
            case "array":
                return _unpack_array(body)
            case "scalar":
                return _unpack_array(body)[()]
            case "sparse":
                return _unpack_sparse(body)
            case "data_row":
                number, row = body
                return self._look_up(number, [row])[row].copy()
            case "tuple":
                return tuple(self._decode_each(body, depth))
            case "set":
                return set(self._decode_each(body, depth))
            case "frozenset":
                return frozenset(self._decode_each(body, depth))
            case "dict":
                return {self._decode(k, depth + 1): self._decode(v, depth + 1) for k, v in body}
            case "objects":
                items = self._decode_each(body["items"], depth)
                return np.fromiter(items, dtype=object).reshape(body["shape"])
            case "pandas":
                import pandas as pd

                return pd.NA if body == "<NA>" else pd.Timestamp(body)
        raise ValueError(f"{tag!r} is no known kind of value")


def _pack_array(array: np.ndarray) -> dict[str, object]:
    """An array of a plain type, as its little-endian bytes in base 64."""
    # The bytes of a long double mean different numbers on different machines.
    if array.dtype.kind not in _ARRAY_KINDS or array.dtype.char in "gG":
        raise TypeError(f"an array of type {array.dtype} cannot be stored")
    array = array.astype(array.dtype.newbyteorder("<"), copy=False)
    text = _to_base64(array.tobytes())
    return {"dtype": array.dtype.str, "shape": list(array.shape), "base64": text}


def _unpack_array(packed: dict[str, Any]) -> np.ndarray:
    dtype = np.dtype(packed["dtype"])
    if dtype.kind not in _ARRAY_KINDS:
        raise ValueError(f"an array of type {dtype} cannot be read")
    values = np.frombuffer(base64.b64decode(packed["base64"], validate=True), dtype)
    return values.reshape(packed["shape"]).copy()


def _pack_sparse(matrix: sparse.sparray | sparse.spmatrix) -> dict[str, object]:
    """A sparse array or matrix, by its entries."""
    entries = matrix.tocoo()
    return {
        "format": matrix.format,
        "matrix": sparse.isspmatrix(matrix),
        "shape": [int(length) for length in matrix.shape],
        "coords": [_pack_array(axis) for axis in entries.coords],
        "values": _pack_array(entries.data),
    }


def _unpack_sparse(packed: dict[str, Any]) -> sparse.sparray | sparse.spmatrix:
    layout = packed["format"]
    if layout not in ("csr", "csc", "coo", "lil", "dok", "dia", "bsr"):
        raise ValueError(f"{layout!r} is no sparse format")
    shape = tuple(packed["shape"])
    # Even an empty matrix takes a pointer for each row, or for each column.
    n_pointers = shape[1] if layout == "csc" else shape[0]
    _check_size(8.0 * n_pointers)
    coords = tuple(_unpack_array(axis) for axis in packed["coords"])
    values = _unpack_array(packed["values"])
    build = sparse.coo_matrix if packed["matrix"] else sparse.coo_array
    return build((values, coords), shape).asformat(layout)


def _pack_shared(matrix: _SharedMatrix) -> dict[str, object]:
    rows = np.flatnonzero(matrix.is_stored)
    packed = {"n_rows": matrix.data.shape[0], "rows": _pack_array(rows)}
    if sparse.issparse(matrix.data):
        packed["sparse"] = _pack_sparse(matrix.data[rows])
    else:
        packed["dense"] = _pack_array(matrix.data[rows])
    return packed


def _unpack_shared(number: int, packed: dict[str, Any]) -> _SharedMatrix:
    """The matrix at its full size, with zeros in the rows that were not stored."""
    rows = _unpack_array(packed["rows"])
    n_rows = packed["n_rows"]
    _check_size(8.0 * n_rows)
    is_stored = np.zeros(n_rows, bool)
    is_stored[rows] = True

    if "sparse" in packed:
        stored = _unpack_sparse(packed["sparse"]).tocoo()
        coords = (rows[stored.row], stored.col)
        data = sparse.csr_array((stored.data, coords), shape=(n_rows, stored.shape[1]))
    else:
        stored = _unpack_array(packed["dense"])
        _check_size(float(n_rows) * stored.shape[1] * stored.itemsize)
        data = np.zeros((n_rows, stored.shape[1]), stored.dtype)
        data[rows] = stored
    return _SharedMatrix(number, data, is_stored)


def _to_json(value: object) -> str:
    """Strict, compact JSON."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _check_size(n_bytes: float) -> None:
    """Refuse an array that the file declares, if it cannot fit in memory."""
    check_memory(n_bytes, "An array in the file", "Write the file with annotate=False.")


def _check_depth(depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise ValueError(f"a value is nested more than {_MAX_DEPTH} levels deep")
