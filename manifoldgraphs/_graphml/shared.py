"""The rows of X that annotations point into, stored once a file."""

from typing import Any

import numpy as np
from scipy import sparse

from .._inputs.features import Matrix
from .arrays import check_size, pack_array, pack_sparse, unpack_array, unpack_sparse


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
