"""CSV and TSV files."""

import csv
import io
import re
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ..._utils.options import warn
from .sheet import (
    HEADER_ADVICE,
    Edits,
    ReadOptions,
    Sheet,
    check_size,
    filled_length,
    flat,
    split_at_header,
)

_BYTE_ORDER_MARK = "\ufeff"
_FORMULA = re.compile(r"(?![+-][\d.,]+(e[+-]?\d+| ?%)?\Z)\s*[=+\-@].", re.DOTALL | re.IGNORECASE)


class Record(NamedTuple):
    """One row: its cells, and its text with the line end. A quoted cell may span lines."""

    cells: list[str]
    text: str
    line_number: int


class DelimitedFile(Sheet):
    """A file of text, with a separator between the cells."""

    advice_on_names = HEADER_ADVICE

    def __init__(self, path: Path, options: ReadOptions) -> None:
        text = path.read_bytes().decode(options.encoding)
        self._options = options
        self._mark = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else ""
        lines = list(io.StringIO(text.removeprefix(_BYTE_ORDER_MARK), newline=""))
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))

        self._separator = options.separator or _separator_of(path, lines)
        self._skips_spaces = self._has_spaced_quotes(text, lines)
        self._records = self._read_records(lines, self._skips_spaces)
        grid = split_at_header([record.cells for record in self._records], options.header_row)
        super().__init__(path, grid.names, grid.columns, grid.titles)
        self._check_rows()

    def _has_spaced_quotes(self, text: str, lines: list[str]) -> bool:
        """Whether cells are quoted after a space, as in `1, "Bath, UK"`. People type them so."""
        spaced_quote = re.compile(re.escape(self._separator) + ' +"')
        if not (self._options.skips_spaces and self._options.has_quotes):
            return False
        if not spaced_quote.search(text):
            return False
        try:
            records = self._read_records(lines, skips_spaces=True)
        except ValueError:  # The quotes enclose no cell, as in `1, "No" she said`.
            return False
        suspects = (record for record in records if spaced_quote.search(record.text))
        fields = (field for record in suspects for field in self._fields(record, skips_spaces=True))
        return any(re.match(' +"', field) for field in fields)

    def _read_records(self, lines: list[str], skips_spaces: bool) -> list[Record]:
        reader = csv.reader(
            lines,
            delimiter=self._separator,
            quotechar='"' if self._options.has_quotes else None,
            skipinitialspace=skips_spaces,
            strict=True,
        )
        records = []
        start = 0
        try:
            for cells in reader:
                records.append(Record(cells, "".join(lines[start : reader.line_num]), start + 1))
                start = reader.line_num
                check_size(len(records), len(cells))
        except csv.Error as error:
            raise ValueError(
                f"a quote in line {start + 1} is left open, or does not end its cell. If quotes "
                "are just text in this file, add --no-quotes."
            ) from error
        return records

    def _check_rows(self) -> None:
        """Refuse rows whose cells may stand in the wrong columns, and point out stray quotes."""
        header, *rows = self._records[len(self.titles) :]
        width = len(header.cells)
        n_named = filled_length(header.cells)
        for row in rows:
            if len(row.cells) == width:
                continue
            n_filled = filled_length(row.cells)
            if n_filled > width or (n_filled and len(row.cells) < n_named):
                raise ValueError(
                    f"line {row.line_number} has another number of cells than the header in line "
                    f"{header.line_number}. Give every row all its separators, and put quotes "
                    "around a cell that holds one. Or name the --separator or the --header-row."
                )
        quoted = (row for row in rows if '"' in row.text)
        suspects = [row.line_number for row in quoted if self._looks_like_rows(row, width)]
        if suspects:
            warn(
                f"The quoted cell that starts in line {suspects[0]} holds what look like whole "
                "rows. If quotes are just text in this file, add --no-quotes."
            )

    def _looks_like_rows(self, record: Record, width: int) -> bool:
        """Whether a record has several lines, each with the separators of a whole row."""
        lines = record.text.splitlines()
        # Prose has commas but no tabs, so two lines with a comma each prove little.
        fewest_lines = 2 if self._separator == "\t" else 4
        if width == 1 or len(lines) < fewest_lines:
            return False
        return all(line.count(self._separator) == width - 1 for line in lines)

    @cached_property
    def own_cells(self) -> set[object]:
        """Texts that may be written as they are: they are no more of a risk than they were."""
        return set[object](self.names).union(*self.columns)

    def edited_file(self, edits: Edits) -> bytes:
        texts = [record.text for record in self._records]
        top = len(self.titles)
        new_names = dict(enumerate(edits.new_names, len(self.names)))
        width = len(self.names) + len(new_names)
        for number in range(top, len(texts)):
            record = self._records[number]
            changes = new_names if number == top else edits.cells.get(number - top - 1, {})
            if changes or (new_names and len(record.cells) > 1):
                texts[number] = self._edited_record(record, dict(changes), width)
        try:
            return (self._mark + "".join(texts)).encode(self._options.encoding)
        except UnicodeEncodeError as error:
            raise ValueError(
                f"A label has {error.object[error.start]!r}, which {self._options.encoding} text "
                "cannot hold. Write an .xlsx file."
            ) from error

    def _fields(self, record: Record, skips_spaces: bool) -> list[str]:
        """The record's cells as the file has them, with their quotes and spaces."""
        fields = []
        start = 0
        for cell in record.cells:
            end = start
            while skips_spaces and record.text.startswith(" ", end):
                end += 1
            if self._options.has_quotes and record.text.startswith('"', end):
                end += 2 + cell.count('"')
            end += len(cell)
            fields.append(record.text[start:end])
            start = end + 1
        return fields

    def _edited_record(self, record: Record, changes: dict[int, object], width: int) -> str:
        """The record's text with some cells replaced. The others keep their quotes and spaces."""
        fields = self._fields(record, self._skips_spaces)
        line_end = record.text.removeprefix(self._separator.join(fields))

        fields += [""] * (width - len(fields))
        for position, value in changes.items():
            fields[position] = self._field(value)
        return self._separator.join(fields) + line_end

    def _field(self, value: object) -> str:
        value = flat(value)
        if value not in self.own_cells:
            value = no_formula(value)
        text = "" if value is None else str(value)
        if self._options.has_quotes:
            return _as_text([[text]], self._separator).removesuffix("\r\n") if text else ""
        if set(text) & {self._separator, "\r", "\n"}:
            raise ValueError(f"A file without quotes cannot hold the cell {text!r}.")
        return text


def _separator_of(path: Path, lines: list[str]) -> str:
    """A tab in a TSV file. In others, the separator that splits most of the first rows.

    `csv.Sniffer` gives up on titles, and on files of one column.
    """
    if path.suffix.lower() == ".tsv":
        return "\t"

    def share_split(separator: str) -> float:
        rows = islice(filter(None, csv.reader(lines, delimiter=separator)), 100)
        are_split = [len(row) > 1 for row in rows]
        return sum(are_split) / max(len(are_split), 1)

    # A tie goes against the comma, which also stands in texts and in numbers.
    best = max("\t;|,", key=share_split)
    return best if share_split(best) > 0.5 else ","


def new_delimited_file(
    names: list[str], columns: list[list[object]], separator: str, verbatim: Collection[object]
) -> bytes:
    """A table as CSV or TSV. No text can become a formula, unless it is among those `verbatim`."""
    rows = (map(flat, row) for row in [names, *zip(*columns, strict=True)])
    safe_rows = ([cell if cell in verbatim else no_formula(cell) for cell in row] for row in rows)
    text = _as_text(safe_rows, separator)
    # Without the byte order mark, Excel does not read accents as UTF-8.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def _as_text(rows: Iterable[Iterable[object]], separator: str) -> str:
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows(rows)
    return file.getvalue()


def no_formula(cell: object) -> object:
    """A CSV file's cell, with an apostrophe in front if a spreadsheet would run it."""
    if isinstance(cell, str) and _FORMULA.match(cell):
        return f"'{cell}"
    return cell
