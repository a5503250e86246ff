"""Files whose values have types and whose columns have names of their own: JSON Lines, Parquet."""

import io
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ..._utils.extras import import_extra
from .sheet import Edits, ReadOptions, Sheet, as_json, flat

if TYPE_CHECKING:
    import pyarrow as pa

_PUNCTUATION = re.compile(r"[\s\ufeff]*[{:,]?\s*")  # All that stands before a key or a value.


class JsonLines(Sheet):
    """A file with one JSON object on each line."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._encoding = options.encoding
        self._lines = path.read_bytes().decode(options.encoding).split("\n")
        self._line_of_row = []
        records = []
        for number, line in enumerate(self._lines):
            text = line.removeprefix("\ufeff")
            if not text.strip():
                continue
            try:
                records.append({**json.loads(text)})
            except (ValueError, TypeError) as error:
                raise ValueError(f"line {number + 1} is not one JSON object.") from error
            self._line_of_row.append(number)
        names = list(dict.fromkeys(name for record in records for name in record))
        super().__init__(path, names, [[record.get(name) for record in records] for name in names])

    def edited_file(self, edits: Edits) -> bytes:
        names = [*self.names, *edits.new_names]
        lines = list(self._lines)
        for row, changes in edits.cells.items():
            number = self._line_of_row[row]
            for position, value in changes.items():
                lines[number] = self._with_value(lines[number], names[position], value)
        return "\n".join(lines).encode(self._encoding)

    def _with_value(self, line: str, name: str, value: object) -> str:
        """A line with one field set. Parsing and dumping it would respell the other fields."""
        text = as_json(value)
        if text.encode(self._encoding, "replace").decode(self._encoding) != text:
            text = json.dumps(json.loads(text))  # JSON's escapes fit any encoding.

        decoder = json.JSONDecoder()
        spans = {}
        end = 0
        while line[_next_token(line, end)] != "}":
            key, end = decoder.raw_decode(line, _next_token(line, end))
            start = _next_token(line, end)
            _, end = decoder.raw_decode(line, start)
            spans[key] = slice(start, end)
        if name in spans:
            return line[: spans[name].start] + text + line[spans[name].stop :]
        return f"{line[:end]}, {json.dumps(name)}: {text}{line[end:]}"


def _next_token(line: str, start: int) -> int:
    punctuation = _PUNCTUATION.match(line, start)
    return punctuation.end() if punctuation else start


def new_json_lines(names: list[str], columns: list[list[object]]) -> bytes:
    """A table as JSON Lines."""
    _check_distinct(names)
    records = (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))
    # Half of a surrogate pair becomes \ud83d, which is JSON's own escape for it.
    return "".join(as_json(record) + "\n" for record in records).encode(errors="backslashreplace")


class ParquetFile(Sheet):
    """A Parquet file. Its columns keep their types, and pandas' note of which one is the index."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        with import_extra("pyarrow.parquet", "cli").ParquetFile(path) as file:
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
    _check_distinct(names)
    pyarrow = import_extra("pyarrow", "cli")
    return _as_parquet(pyarrow.table([_as_array(column) for column in columns], names))


def _as_array(cells: list[object]) -> "pa.Array":
    """A column in the type of its cells, or as text if they have no one type."""
    import pyarrow as pa

    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if cell is None else str(cell) for cell in map(flat, cells)])


def _as_parquet(table: "pa.Table") -> bytes:
    result = io.BytesIO()
    import_extra("pyarrow.parquet", "cli").write_table(table, result)
    return result.getvalue()


def _check_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise ValueError(f"The output's format cannot hold two columns of one name: {names}.")
