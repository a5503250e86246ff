"""Dense and sparse arrays as JSON, bit for bit, and the rows of X that annotations share."""

import base64
from typing import Any

import numpy as np
from scipy import sparse

from .._inputs.features import Matrix
from .._utils.options import check_memory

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
