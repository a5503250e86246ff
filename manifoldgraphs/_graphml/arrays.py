"""Dense and sparse arrays as JSON, bit for bit."""

import base64
from typing import Any

import numpy as np
from scipy import sparse

from .._base.options import check_memory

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
