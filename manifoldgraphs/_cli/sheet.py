"""A user's file as columns of cells, and back again with some columns filled in."""

import csv
import io
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .._campaign.display import no_formula
from .._utils.extras import import_extra

FORMATS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".xlsx": "excel",
    ".parquet": "parquet",
    ".jsonl": "json",
    ".ndjson": "json",
}
_PICTURES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 10
_LONGEST_EXCEL_CELL = 32_767


@dataclass(frozen=True)
class Sheet:
    """The `columns` of a file, under their `names`, below `n_titles` rows that are no data.

    `original` is what a file of the same `format` needs to look the same: a separator, a
    worksheet, an Arrow table or the records.
    """

    format: str
    names: list[str]
    columns: list[list[Any]]
    original: Any = None
    n_titles: int = 0

    def find(self, name: str) -> int | None:
        """A column's place. Case and outer spaces count only where they tell two apart."""
        for plain in str, lambda text: text.strip().casefold():
            found = [at for at, own in enumerate(self.names) if plain(own) == plain(name)]
            if len(found) > 1:
                raise ValueError(f"{len(found)} columns are named {name!r}. Rename all but one.")
            if found:
                return found[0]
        return None

    def place(self, name: str) -> int:
        """The place of a column that must be there."""
        if (at := self.find(name)) is None:
            raise ValueError(f"There is no column {name!r}. The columns are {self.names}.")
        return at


def is_blank(cell: Any) -> bool:
    """Whether a cell is empty, or looks it."""
    return cell is None or (
        isinstance(cell, str | float) and (cell != cell or not str(cell).strip())
    )


def format_of(path: Path) -> str:
    """A file's format, by its ending."""
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"{path} must end in one of {', '.join(FORMATS)}. Save it as one of them.")
    return FORMATS[path.suffix.lower()]


def read_sheet(path: Path, encoding: str, sheet: str | None) -> Sheet:
    """Read a table, or list a folder's pictures. Text stays text, so 007 keeps its zeros."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    try:
        match "pictures" if path.is_dir() else format_of(path):
            case "pictures":
                found = _list_pictures(path)
            case "csv":
                found = _read_csv(path.read_bytes().decode(encoding))
            case "json":
                found = _read_json(path.read_bytes().decode(encoding))
            case "excel":
                found = _read_excel(path, sheet)
            case _:
                table = import_extra("pyarrow.parquet", "cli").ParquetFile(path).read()
                found = Sheet("parquet", table.column_names, [c.to_pylist() for c in table], table)
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text. Save it as UTF-8, or give its --encoding, such as "
            "cp1252 or utf-16."
        ) from error
    except Exception as error:  # Each library has errors of its own.
        raise ValueError(f"Cannot read {path}: {error}") from error
    if all(is_blank(cell) for column in found.columns for cell in column):
        raise ValueError(f"{path} has no {'pictures' if path.is_dir() else 'rows of data'}.")
    return found


def _list_pictures(folder: Path) -> Sheet:
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    shown = (path for path in paths if not any(part.startswith(".") for part in path.parts))
    files = sorted(path.as_posix() for path in shown if path.suffix.lower() in _PICTURES)
    return Sheet("pictures", ["file", "folder"], [files, [f.rpartition("/")[0] for f in files]])


def _read_csv(text: str) -> Sheet:
    duckdb = import_extra("duckdb", "cli")
    if not text.strip():
        raise ValueError("it is empty.")
    # DuckDB takes a path for a pattern, and must download most encodings, so it reads a copy.
    with TemporaryDirectory() as folder, duckdb.connect() as db:
        (copy := Path(folder, "table.csv")).write_bytes(text.encode())
        call = """(?, header=false, all_varchar=true, quote='"', escape='"', comment='',
            sample_size=-1)"""
        try:
            query = f"SELECT Delimiter, SkipRows FROM sniff_csv{call}"
            separator, n_skipped = db.execute(query, [str(copy)]).fetchone()
            rows = db.execute(f"FROM read_csv{call}", [str(copy)]).fetchall()
        except duckdb.Error as error:
            raise ValueError("a quote is left open, or its line ends are mixed.") from error
    # Given rows of unequal length, DuckDB takes each line for one cell, or most for titles.
    is_unsplit = len(rows[0]) == 1 and any(mark in (rows[0][0] or "") for mark in _SEPARATORS)
    if is_unsplit or n_skipped > _MOST_TITLE_ROWS:
        mark = max(_SEPARATORS, key=text.partition("\n")[0].count)
        lines = csv.reader(io.StringIO(text, newline=""), delimiter=mark)
        width = len(next(lines))
        odd = next((f"line {lines.line_num}" for r in lines if r and len(r) != width), "a line")
        raise ValueError(
            f"{odd} has another number of cells than the first. Give every row all its "
            "separators, and put quotes around a cell that holds one."
        )
    return _below_titles("csv", rows, separator if len(rows[0]) > 1 else ",", n_skipped)


def _read_excel(path: Path, name: str | None) -> Sheet:
    book = import_extra("openpyxl", "cli").load_workbook(path, data_only=True)
    used = [page.title for page in book.worksheets if page.max_row > 1] or book.sheetnames[:1]
    if name not in book.sheetnames and (name or len(used) > 1):
        raise ValueError(f"choose one of its sheets with --sheet: {used}.")
    page = book[name or used[0]]
    return _below_titles("excel", list(page.values), page)


def _below_titles(format: str, rows: list[Any], original: Any, n_skipped: int = 0) -> Sheet:
    """A spreadsheet pads its title to the table's width. The header names most of the columns."""
    columns = list(zip(*rows, strict=True))
    used = [column for column in columns if not all(map(is_blank, column))]
    named = used[1:] or used  # A title stands in the first column, and an index has no name.
    for top in range(min(len(rows), _MOST_TITLE_ROWS + 1)):
        if 2 * sum(not is_blank(column[top]) for column in named) >= len(named):
            names = ["" if name is None else str(name) for name in rows[top]]
            cells = [list(column[top + 1 :]) for column in columns]
            return Sheet(format, names, cells, original, n_skipped + top)
    raise ValueError("none of its first rows names the columns.")


def _read_json(text: str) -> Sheet:
    records = []
    for number, line in enumerate(text.removeprefix("\ufeff").split("\n"), 1):
        try:
            records += [{**json.loads(line)}] if line.strip() else []
        except (ValueError, TypeError) as error:
            raise ValueError(f"line {number} is not one JSON object.") from error
    names = list(dict.fromkeys(name for record in records for name in record))
    return Sheet("json", names, [[each.get(name) for each in records] for name in names], records)


def write_sheet(sheet: Sheet, filled: dict[str, list[Any]], path: Path) -> None:
    """Write the sheet with some columns replaced or added. The file appears whole or not at all."""
    names = [*sheet.names, *(name for name in filled if name not in sheet.names)]
    columns = [filled.get(name) or sheet.columns[at] for at, name in enumerate(names)]
    format = format_of(path)
    original = sheet.original if format == sheet.format else None
    if format in ("json", "parquet") and len(set(names)) < len(names):
        raise ValueError(f"{path} cannot hold two columns of one name: {names}.")
    with TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        if format == "csv":
            _write_csv(draft, names, columns, sheet)
        elif format == "excel":
            _write_excel(draft, names, columns, original, sheet.n_titles if original else 0)
        elif format == "parquet":
            _write_parquet(draft, dict(zip(names, columns, strict=True)), original, filled)
        else:
            new = filled if original else dict(zip(names, columns, strict=True))
            _write_json(draft, new, original or [{}] * len(columns[0]))
        os.replace(draft, path)


def _write_csv(path: Path, names: list[str], columns: list[list[Any]], sheet: Sheet) -> None:
    separator, kept = ",", set()
    if sheet.format == "csv":  # Its own cells stay as they are, whatever they hold.
        kept = {cell for column in [sheet.names, *sheet.columns] for cell in column}
        separator = sheet.original
    separator = "\t" if path.suffix.lower() == ".tsv" else separator
    if path.suffix.lower() == ".csv" and separator == "\t":
        separator = ","
    rows = (map(_flat, row) for row in [names, *zip(*columns, strict=True)])
    # Without the byte order mark, Excel does not read accents as UTF-8.
    is_ascii = all(str(cell).isascii() for column in [names, *columns] for cell in column)
    with path.open("w", encoding="utf-8" if is_ascii else "utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerows([cell if cell in kept else no_formula(cell) for cell in r] for r in rows)


def _write_excel(
    path: Path, names: list[str], columns: list[list[Any]], page: Any, n_titles: int
) -> None:
    openpyxl = import_extra("openpyxl", "cli")
    page = page or openpyxl.Workbook().active
    for across, (name, column) in enumerate(zip(names, columns, strict=True), 1):
        for down, value in enumerate(map(_flat, [name, *column]), n_titles + 1):
            cell = page.cell(down, across)
            if cell.value == value or (cell.value is None and is_blank(value)):
                continue
            if isinstance(value, int) and abs(value) >= 10**15:  # Excel keeps 15 digits.
                value = str(value)
            if isinstance(value, str) and (
                len(value) > _LONGEST_EXCEL_CELL
                or openpyxl.cell.cell.ILLEGAL_CHARACTERS_RE.search(value)
            ):
                raise ValueError(
                    f"Excel cannot hold cell {cell.coordinate}: it is too long, or has a control "
                    "character. Write a .csv file."
                )
            cell.value = value
            if isinstance(value, str):
                cell.data_type = "s"  # Or a text that starts with = would be a formula.
    page.parent.save(path)


def _write_parquet(path: Path, columns: dict[str, list[Any]], table: Any, filled: Any) -> None:
    arrow, parquet = import_extra("pyarrow", "cli"), import_extra("pyarrow.parquet", "cli")
    arrays = {
        name: table[name] if table and name not in filled else arrow.array(cells)
        for name, cells in columns.items()
    }
    for name in filled.keys() & set(table.column_names if table else ()):
        with suppress(arrow.ArrowException):  # The old type may not hold the new cells.
            arrays[name] = arrays[name].cast(table[name].type)
    # The metadata tells pandas which column is the index.
    parquet.write_table(arrow.table(arrays, metadata=table and table.schema.metadata), path)


def _write_json(path: Path, columns: dict[str, list[Any]], records: list[Any]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for at, record in enumerate(records):
            record = record | {name: cells[at] for name, cells in columns.items()}
            print(json.dumps(record, ensure_ascii=False, default=str), file=file)


def _flat(cell: Any) -> Any:
    is_nested = isinstance(cell, list | dict)
    return json.dumps(cell, ensure_ascii=False, default=str) if is_nested else cell
