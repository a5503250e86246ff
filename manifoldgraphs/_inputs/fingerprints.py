"""A number for the contents of each row, by which a file knows that a label still fits its row.

It reads cells as the user gave them, and depends on no other row, nor on the order of named
columns, nor on how numbers are stored. Files hold these numbers, so no rule may ever change. There
are two: the first is written, and the second is that of release 0.2.0. Both know a picture's file
by its path, so rows with pictures have a third in front, which reads the file. Both know a list
or a record by its text, which NumPy cuts short, so rows with those have a rule in front that reads
them whole.
"""

from collections.abc import Hashable, Iterable, Mapping
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from hashlib import blake2b
from numbers import Real

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._utils.blocks import row_blocks
from .columns import Column, is_missing
from .features import Rows, in_memory
from .nested import CONTAINERS, as_vector, items_of
from .pictures import file_hash, unwrapped
from .table import is_table, open_table
from .types import Matrix, Table

_ROUNDED_BELOW = 2**24  # Larger whole numbers are often times or serials, whose last digits matter.
_SERIALS_BELOW = 2**41  # Larger floats are too often whole by chance.


def row_fingerprints(rows: Rows, columns: Iterable[Hashable] | None = None) -> np.ndarray:
    """The `fingerprints` of rows that were read, with a column for each rule."""
    if rows.encoder is not None and rows.encoder.is_nested:
        prints = _nested_fingerprints(rows, columns)
    else:
        prints = fingerprints(rows.contents, columns)
    if rows.images is None:
        return prints
    by_contents = prints[:, 0].copy().view(np.uint64)
    for name, cells in _picture_columns(rows).items():
        hashes = np.array([file_hash(unwrapped(cell)) for cell in cells])
        is_file = hashes != ""
        if isinstance(rows.given, Column):  # The path is left out, so the files may move.
            by_contents[is_file] = 0
        by_contents[is_file] += _hashes(_text_bits(hashes[is_file]), _text_bits([name]))
    return np.column_stack([by_contents.view(np.int64), prints])


def _nested_fingerprints(rows: Rows, columns: Iterable[Hashable] | None) -> np.ndarray:
    """The rule that reads lists and records whole, in front of the two that read their text."""
    assert rows.encoder is not None
    if isinstance(rows.given, Column) and rows.images is None:
        whole = _hashes(_whole_bits(rows.given.cells), _text_bits([None])).view(np.int64)
    elif is_table(rows.contents):
        whole = _table_sums(rows.contents, is_whole=True)[:, 0].view(np.int64)
    else:  # Pictures in memory stand for the rows.
        return fingerprints(rows.contents, columns)
    if "vector" in rows.encoder.kinds.values():  # Their text is slow to make, and no file has it.
        return whole[:, None]
    return np.column_stack([whole, fingerprints(rows.contents, columns)])


def _picture_columns(rows: Rows) -> dict[Hashable, Iterable[object]]:
    """The cells of each column that is read as pictures. A lone column's name does not matter."""
    assert rows.encoder is not None and rows.images is not None
    if not is_table(rows.given):
        return {None: rows.images}
    names, frame = open_table(rows.given)
    kinds = rows.encoder.kinds
    return {
        name: frame[str(position)].to_list()
        for position, name in enumerate(names)
        if kinds.get(name) == "image"
    }


def fingerprints(table: "Table | Matrix", columns: Iterable[Hashable] | None = None) -> np.ndarray:
    """For each row, the sum of its cells' hashes by each of the two rules, as int64.

    A cell's hash is salted with its column's name. A matrix's `columns` are numbered by default.
    """
    if is_table(table):
        return _table_sums(table).view(np.int64)
    if hasattr(table, "sparse") and hasattr(table, "columns"):  # A sparse pandas frame.
        columns = table.columns
        table = table.sparse.to_coo()
    salts = _text_bits(range(table.shape[1]) if columns is None else columns)
    sums = [_matrix_sums(chunk, salts) for chunk in in_memory(table)]
    return np.concatenate(sums).view(np.int64)


def _table_sums(table: Table, is_whole: bool = False) -> np.ndarray:
    names, frame = open_table(table)
    salts = _text_bits(names)
    sums = np.zeros((len(frame), 2), np.uint64)
    remaining = set(range(len(names)))

    # One block of plain numbers is much faster to hash than its columns are.
    dtypes = enumerate(frame.schema.dtypes())
    numeric = [position for position, dtype in dtypes if dtype.is_float() or dtype.is_integer()]
    if numeric:
        block = frame[:, numeric].to_numpy()
        if block.dtype.kind in "iuf":
            sums += _matrix_sums(block, salts[numeric])
            remaining -= set(numeric)
    for position in remaining:
        column = Column(names[position], frame.schema[str(position)], frame, str(position))
        if is_whole and column.is_nested:
            bits = _whole_bits(column.vectors if column.kind else column.cells)[None]
        else:
            bits = _column_bits(frame[str(position)])
        sums += _hashes(bits, salts[position]).T
    return sums


def _matrix_sums(matrix: Matrix, salts: np.ndarray) -> np.ndarray:
    sums = np.empty((matrix.shape[0], 2), np.uint64)
    if sparse.issparse(matrix):
        entries = sparse.csr_array(matrix)
        hashes = _hashes(_number_bits(entries.data), salts[entries.indices])
        running_totals = np.pad(hashes.cumsum(axis=1), [(0, 0), (1, 0)])
        sums[:] = np.diff(running_totals[:, entries.indptr]).T
        return sums
    for rows in row_blocks(len(matrix), matrix.shape[1], 2**15):
        sums[rows] = _hashes(_number_bits(matrix[rows]), salts).sum(axis=2).T
    return sums


def _column_bits(column: nw.Series) -> np.ndarray:
    """64 bits for each rule and cell. A gap has those of NaN."""
    is_present = ~column.is_null().to_numpy()
    present = column.drop_nulls()
    bits = np.full((2, len(column)), np.nan).view(np.uint64)
    if column.dtype.is_numeric() or column.dtype == nw.Boolean:
        bits[:, is_present] = _number_bits(present.to_numpy())
        return bits
    cells = present.to_list()
    bits[:, is_present] = _cell_bits(cells)
    if any(isinstance(cell, date | timedelta | Decimal) for cell in cells):
        bits[0, is_present] = _cell_bits([_in_one_form(cell) for cell in cells])[0]
    return bits


def _cell_bits(cells: list[object]) -> np.ndarray:
    # A gap can turn a column of numbers or booleans into objects.
    are_numbers = [isinstance(cell, Real) for cell in cells]
    numbers = np.array([cell if isinstance(cell, Real) else np.nan for cell in cells], float)
    return np.where(are_numbers, _number_bits(numbers), _text_bits(cells))


def _whole_bits(cells: Iterable[object]) -> np.ndarray:
    """64 bits for each cell. Those of a single value or a gap are the first rule's."""
    return np.array([_bits_of(cell) for cell in cells], np.uint64)


def _bits_of(cell: object) -> np.uint64:
    """The same for a list, a tuple and an array, and for any order of a record's keys."""
    if isinstance(cell, np.ndarray) and cell.ndim != 1:
        cell = cell.tolist()
    if not isinstance(cell, CONTAINERS):
        value = np.nan if is_missing(cell) else _in_one_form(cell)
        return _cell_bits([bool(value) if isinstance(value, np.bool_) else value])[0, 0]

    gap = np.float64(np.nan).view(np.uint64)
    if isinstance(cell, Mapping):
        # Arrow gives every record all the fields of its column, so a missing one adds nothing.
        values = _whole_bits(cell.values())
        keys = _text_bits(cell)
        parts = np.sort((_hashes(values, keys) ^ keys)[values != gap])
    else:
        vector = as_vector(cell)
        parts = _whole_bits(items_of(cell)) if vector is None else _number_bits(vector)[0]
    if (parts == gap).all():
        return gap
    return np.uint64(int.from_bytes(blake2b(parts.astype("<u8").tobytes(), digest_size=8).digest()))


def _in_one_form(cell: object) -> object:
    """One form for what pandas, Polars and Arrow each print in their own way."""
    if isinstance(cell, datetime):
        moment = cell.astimezone(UTC) if cell.tzinfo else cell
        return f"{moment:%Y-%m-%d %H:%M:%S.%f}"
    if isinstance(cell, date):
        return f"{cell:%Y-%m-%d} 00:00:00.000000"
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, Decimal):
        return float(cell)
    return cell


def _number_bits(values: np.ndarray) -> np.ndarray:
    """Rounded as by float32, so that a trip through text or through float32 changes nothing.

    A new first axis has the result of each rule, or just one if they agree.
    """
    exact = values.astype(np.float64)[None]
    rounded = exact
    if not np.can_cast(values.dtype, np.float32):
        # Only the mantissa goes through float32, whose range of exponents is too small.
        mantissas, exponents = np.frexp(exact)
        mantissas = mantissas.astype(np.float32).astype(np.float64)
        rounded = np.ldexp(mantissas, exponents.clip(max=1000))
        is_large = np.abs(exact) >= _ROUNDED_BELOW
        if is_large.any():
            is_serial = is_large & (np.abs(exact) < _SERIALS_BELOW) & (exact == np.floor(exact))
            rounded = np.where(np.concatenate([is_serial, is_large]), exact, rounded)
    # Every NaN gets the same bits, and adding zero turns -0.0 into 0.0.
    return np.where(np.isnan(rounded), np.nan, rounded + 0.0).view(np.uint64)


def _text_bits(values: Iterable[object]) -> np.ndarray:
    texts = [str(value) for value in values]
    bits_of = {
        text: int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest())
        for text in set(texts)
    }
    return np.array([bits_of[text] for text in texts], np.uint64)


def _hashes(bits: np.ndarray, salts: np.ndarray) -> np.ndarray:
    """SplitMix64's mixing. A zero adds nothing, so sparse rows equal dense ones."""
    mixed = bits ^ salts
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed = mixed ^ (mixed >> np.uint64(31))
    return mixed * (bits != 0)
