"""Parquet files."""

import io
import json
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

from ..._utils.extras import import_extra
from ..class_names import plain_text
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
        table = self._table
        columns = self.edited_columns(edits)
        changed = set().union(*edits.cells.values())
        for position in changed & set(range(len(self.names))):
            field = table.field(position)
            array = _edited_array(columns[position], field)
            if array.type != field.type:
                table = _without_pandas_type(table, field.name)
            table = table.set_column(position, field.with_type(array.type), array)
        for position, name in enumerate(edits.new_names, len(self.names)):
            table = table.append_column(name, _as_array(columns[position]))
        return _as_parquet(table)


def _edited_array(cells: list[object], field: "pa.Field") -> "pa.Array":
    """A column in its old type, if that holds the new cells, and otherwise in one that does."""
    import pyarrow as pa

    if pa.types.is_decimal(field.type):
        places = field.type.scale
        cells = [round(Decimal(cell), places) if type(cell) is float else cell for cell in cells]
    array = _as_array(cells)
    if pa.types.is_nested(field.type) and not pa.types.is_nested(array.type):
        raise ValueError(
            f"The labels do not fit the type of the column {field.name!r}. Write a .jsonl file."
        )
    with suppress(pa.ArrowException):
        in_old_type = array.cast(field.type)
        # Arrow also casts text to numbers, which would make 7 of the class 007.
        pairs = zip(cells, in_old_type.to_pylist(), strict=True)
        if all(plain_text(cell) == plain_text(cast) for cell, cast in pairs if type(cell) is str):
            return in_old_type
    return array


def _without_pandas_type(table: "pa.Table", name: str) -> "pa.Table":
    """The table without pandas' note of a column's old type, with which pandas cannot open it."""
    note = table.schema.pandas_metadata
    if note is None:
        return table
    for column in note["columns"]:
        if column.get("field_name") == name:
            column.update(pandas_type="object", numpy_type="object", metadata=None)
    return table.replace_schema_metadata(table.schema.metadata | {b"pandas": json.dumps(note)})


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
