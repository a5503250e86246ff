"""Parquet files."""

import io
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ..._utils.extras import import_extra
from .sheet import Edits, ReadOptions, Sheet, check_bytes, check_distinct, check_size, flat

if TYPE_CHECKING:
    import pyarrow as pa


class ParquetFile(Sheet):
    """A Parquet file. Its columns keep their types, and pandas' note of which one is the index."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        with import_extra("pyarrow.parquet", "cli").ParquetFile(path) as file:
            facts = file.metadata
            check_size(facts.num_rows, facts.num_columns)
            groups = map(facts.row_group, range(facts.num_row_groups))
            check_bytes(sum(group.total_byte_size for group in groups))
            self._table = file.read()
        columns = [column.to_pylist() for column in self._table.columns]
        super().__init__(path, self._table.column_names, columns)

    def edited_file(self, edits: Edits) -> bytes:
        import pyarrow as pa

        table = self._table
        columns = self.edited_columns(edits)
        changed = set().union(*edits.cells.values())
        for position in changed & set(range(len(self.names))):
            field = table.field(position)
            array = _as_array(columns[position])
            with suppress(pa.ArrowException):  # The old type may not hold the new cells.
                array = array.cast(field.type)
            table = table.set_column(position, field.with_type(array.type), array)
        for position, name in enumerate(edits.new_names, len(self.names)):
            table = table.append_column(name, _as_array(columns[position]))
        return _as_parquet(table)


def new_parquet_file(names: list[str], columns: list[list[object]]) -> bytes:
    """A table as Parquet."""
    check_distinct(names)
    pyarrow = import_extra("pyarrow", "cli")
    return _as_parquet(pyarrow.table([_as_array(column) for column in columns], names))


def _as_array(cells: list[object]) -> "pa.Array":
    """A column in the type of its cells, or as text if they have no one type."""
    import pyarrow as pa

    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError, UnicodeEncodeError):
        return pa.array([None if cell is None else str(cell) for cell in map(flat, cells)])


def _as_parquet(table: "pa.Table") -> bytes:
    result = io.BytesIO()
    import_extra("pyarrow.parquet", "cli").write_table(table, result)
    return result.getvalue()
