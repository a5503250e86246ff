"""A number for the contents of each row, by which a file knows that a label still fits its row.

It reads cells as the user gave them, and depends on no other row, nor on the order of named
columns, nor on how numbers are stored. Files hold these numbers, so no rule may ever change. There
are two: the first is written, and the second is that of release 0.2.0.
"""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from hashlib import blake2b
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._utils.blocks import row_blocks
from .features import in_memory
from .table import is_table, open_table

_ROUNDED_BELOW = 2**24  # Larger whole numbers are often times or serials, whose last digits matter.
_SERIALS_BELOW = 2**41  # Larger floats are too often whole by chance.


def fingerprints(table: Any, columns: Sequence[Any] | None = None) -> np.ndarray:
    """For each row of a frame or matrix, the sum of its cells' hashes by both rules, as int64."""
    if is_table(table):
        names, frame = open_table(table)
        salts, total = _text_bits(names), np.zeros((len(frame), 2), np.uint64)
        # One block of plain numbers is much faster to hash than its columns are.
        plain = [j for j, t in enumerate(frame.schema.dtypes()) if t.is_float() or t.is_integer()]
        if plain and (block := frame[:, plain].to_numpy()).dtype.kind in "iuf":
            total += _matrix_sums(block, salts[plain])
        else:
            plain = []
        for j in set(range(len(names))).difference(plain):
            total += _hashes(_column_bits(frame[str(j)]), salts[j]).T
        return total.view(np.int64)
    if hasattr(table, "sparse"):  # A sparse pandas frame.
        table, columns = table.sparse.to_coo(), table.columns
    salts = _text_bits(range(table.shape[1]) if columns is None else columns)
    return np.concatenate([_matrix_sums(part, salts) for part in in_memory(table)]).view(np.int64)


def _matrix_sums(matrix: Any, salts: np.ndarray) -> np.ndarray:
    sums = np.empty((matrix.shape[0], 2), np.uint64)
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix)
        totals = _hashes(_number_bits(matrix.data), salts[matrix.indices]).cumsum(axis=1)
        sums[:] = np.diff(np.pad(totals, [(0, 0), (1, 0)])[:, matrix.indptr]).T
        return sums
    for rows in row_blocks(len(matrix), matrix.shape[1], 2**15):
        sums[rows] = _hashes(_number_bits(matrix[rows]), salts).sum(axis=2).T
    return sums


def _column_bits(column: nw.Series) -> np.ndarray:
    missing, present = column.is_null().to_numpy(), column.drop_nulls()
    bits = np.full((2, len(column)), np.nan).view(np.uint64)
    if column.dtype.is_numeric() or column.dtype == nw.Boolean:
        bits[:, ~missing] = _number_bits(present.to_numpy())
        return bits
    cells = present.to_list()
    bits[:, ~missing] = _cell_bits(cells)
    if any(isinstance(cell, date | timedelta | Decimal) for cell in cells):
        bits[0, ~missing] = _cell_bits(list(map(_alike, cells)))[0]
    return bits


def _cell_bits(cells: list[Any]) -> np.ndarray:
    # A gap can turn a column of numbers or booleans into objects.
    numbers = _number_bits(np.array([c if isinstance(c, Real) else np.nan for c in cells], float))
    return np.where([isinstance(c, Real) for c in cells], numbers, _text_bits(cells))


def _alike(cell: Any) -> Any:
    """One form for what pandas, Polars and Arrow each print in their own way."""
    if isinstance(cell, datetime):
        return f"{cell.astimezone(UTC) if cell.tzinfo else cell:%Y-%m-%d %H:%M:%S.%f}"
    if isinstance(cell, date):
        return f"{cell:%Y-%m-%d} 00:00:00.000000"
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    return float(cell) if isinstance(cell, Decimal) else cell


def _number_bits(values: np.ndarray) -> np.ndarray:
    """Rounded as by float32, so that a trip through text or through float32 changes nothing.

    A new first axis has the result of each rule, or just one if they agree.
    """
    found = exact = values.astype(np.float64)[None]
    if not np.can_cast(values.dtype, np.float32):
        fractions, exponents = np.frexp(exact)
        found = np.ldexp(fractions.astype(np.float32).astype(np.float64), exponents.clip(max=1000))
        if (is_large := np.abs(exact) >= _ROUNDED_BELOW).any():
            is_serial = is_large & (np.abs(exact) < _SERIALS_BELOW) & (exact == np.floor(exact))
            found = np.where(np.concatenate([is_serial, is_large]), exact, found)
    return np.where(np.isnan(found), np.nan, found + 0.0).view(np.uint64)  # -0.0 becomes 0.0.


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
