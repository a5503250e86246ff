"""A number for the contents of each row, by which a file knows that a label still fits its row.

Files hold these numbers, so the rule must never change. It reads cells as the user gave them, and
depends on no other row, nor on the order of named columns, nor on how numbers are stored.
"""

from collections.abc import Sequence
from hashlib import blake2b
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._base.blocks import row_blocks
from .features import in_memory
from .table import is_table, open_table

_EXACT_FROM = 2**24  # Larger numbers are often times or serial numbers, whose last digits matter.


def fingerprints(table: Any, columns: Sequence[Any] | None = None) -> np.ndarray:
    """For each row of a frame or matrix, the sum of its cells' hashes, as int64."""
    if is_table(table):
        names, frame = open_table(table)
        total = np.zeros(len(frame), np.uint64)
        for name, column in zip(names, frame.iter_columns(), strict=True):
            total += _hashes(_column_bits(column), _text_bits([name]))
        return total.view(np.int64)
    if hasattr(table, "sparse"):  # A sparse pandas frame.
        table, columns = table.sparse.to_coo(), table.columns
    salts = _text_bits(range(table.shape[1]) if columns is None else columns)
    return np.concatenate([_matrix_sums(part, salts) for part in in_memory(table)]).view(np.int64)


def _matrix_sums(matrix: Any, salts: np.ndarray) -> np.ndarray:
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix)
        hashes = _hashes(_number_bits(matrix.data), salts[matrix.indices])
        return np.diff(np.concatenate([np.zeros(1, np.uint64), hashes.cumsum()])[matrix.indptr])
    blocks = row_blocks(len(matrix), matrix.shape[1], 2**16)
    return np.concatenate([_hashes(_number_bits(matrix[rows]), salts).sum(1) for rows in blocks])


def _column_bits(column: nw.Series) -> np.ndarray:
    missing = column.is_null().to_numpy()
    present = column.drop_nulls()
    bits = _number_bits(np.full(len(column), np.nan))
    if column.dtype.is_numeric() or column.dtype == nw.Boolean:
        bits[~missing] = _number_bits(present.to_numpy())
        return bits
    # A gap can turn a column of numbers or booleans into objects.
    cells = present.to_list()
    numbers = _number_bits(np.array([c if isinstance(c, Real) else np.nan for c in cells], float))
    bits[~missing] = np.where([isinstance(c, Real) for c in cells], numbers, _text_bits(cells))
    return bits


def _number_bits(values: np.ndarray) -> np.ndarray:
    """Rounded as by float32, so that a trip through text or through float32 changes nothing."""
    values = values.astype(np.float64)
    fractions, exponents = np.frexp(values)
    rounded = np.ldexp(fractions.astype(np.float32).astype(np.float64), np.minimum(exponents, 64))
    rounded = np.where(np.abs(values) < _EXACT_FROM, rounded, values) + 0.0  # -0.0 becomes 0.0.
    return np.where(np.isnan(values), np.nan, rounded).view(np.uint64)


def _text_bits(values: Any) -> np.ndarray:
    texts = [str(value) for value in values]
    bits = {
        text: int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest())
        for text in set(texts)
    }
    return np.array([bits[text] for text in texts], np.uint64)


def _hashes(bits: np.ndarray, salts: np.ndarray) -> np.ndarray:
    """SplitMix64's mixing. A zero adds nothing, so sparse rows equal dense ones."""
    mixed = bits ^ salts
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed * (bits != 0)
