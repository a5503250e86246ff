"""Excel workbooks.

openpyxl reads them, and makes new ones. It cannot save a workbook without losing the values of its
formulas and much else, so cells are edited in the worksheet's XML, and all other parts are copied.
"""

import io
import math
import re
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time
from pathlib import Path
from typing import TYPE_CHECKING
from xml.sax.saxutils import escape
from zipfile import ZipFile, is_zipfile

from ..._utils.extras import import_extra
from ..._utils.options import warn
from .sheet import (
    HEADER_ADVICE,
    Edits,
    ReadOptions,
    Sheet,
    check_bytes,
    check_size,
    flat,
    is_blank,
    split_at_header,
)

if TYPE_CHECKING:
    import openpyxl

_LONGEST_CELL = 32_767
_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f])_")  # Excel's spelling of a control character.
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Workbook(Sheet):
    """One worksheet of an .xlsx file. A formula is read as its stored value."""

    advice_on_names = HEADER_ADVICE

    def __init__(self, path: Path, options: ReadOptions) -> None:
        excel = import_extra("openpyxl.reader.excel", "cli")
        self._content = path.read_bytes()
        if not is_zipfile(path):
            raise ValueError(
                "it is damaged, has a password, or is of another format. Save it again as an .xlsx "
                "file without a password."
            )
        reader = excel.ExcelReader(io.BytesIO(self._content), read_only=True, data_only=True)
        check_bytes(sum(entry.file_size for entry in reader.archive.infolist()))
        reader.read()
        with closing(reader.wb) as book:
            name = _choose_sheet(book, options.sheet)
            rows = _read_rows(book, name)
        if options.unescapes:
            rows = [[_unescaped(cell) for cell in row] for row in rows]
        parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
        self._sheet_part = parts[name]
        self._book_part = reader.parser.workbook_part_name
        with ZipFile(io.BytesIO(self._content)) as archive:
            _warn_of_bare_formulas(archive.read(self._sheet_part).decode(errors="replace"))

        grid = split_at_header(rows, options.header_row)
        super().__init__(path, grid.names, grid.columns, grid.titles)

    def edited_file(self, edits: Edits) -> bytes:
        _check_fits(self.n_rows, len(self.names) + len(edits.new_names))
        header = len(self.titles) + 1  # A worksheet counts its rows and columns from 1.
        changes = {
            header + 1 + row: {position + 1: value for position, value in cells.items()}
            for row, cells in edits.cells.items()
        }
        if edits.new_names:
            changes[header] = dict(enumerate(edits.new_names, len(self.names) + 1))

        result = io.BytesIO()
        with ZipFile(io.BytesIO(self._content)) as old, ZipFile(result, "w") as new:
            parts = {name: old.read(name) for name in old.namelist()}
            worksheet = _edited_worksheet(parts[self._sheet_part].decode(), changes)
            parts[self._sheet_part] = worksheet.encode()
            if any(re.search(rb"<(\w+:)?f[ >]", part) for part in parts.values()):
                parts[self._book_part] = _recalculating(parts[self._book_part].decode()).encode()
            for entry in old.infolist():
                new.writestr(entry, parts[entry.filename])
        return result.getvalue()


def _choose_sheet(book: "openpyxl.Workbook", name: str | None) -> str:
    """The sheet that is named, or else the only one that has anything below its first row."""
    names = [page.title for page in book.worksheets]
    if name is not None and name in names:
        return name
    used = [each for each in names if any(row > 1 for row, _ in _filled_rows(book, each))]
    if name is not None or len(used) > 1:
        raise ValueError(f"choose one of its sheets with --sheet: {used or names}.")
    return (used or names)[0]


def _read_rows(book: "openpyxl.Workbook", name: str) -> list[list[object]]:
    """A worksheet's rows, each as far as its last value."""
    rows: list[list[object]] = []
    width = 0
    for number, values in _filled_rows(book, name):
        width = max(width, *values)
        check_size(number, width)
        rows += [[]] * (number - len(rows))
        rows[number - 1] = [values.get(column) for column in range(1, max(values) + 1)]
    return rows


def _filled_rows(book: "openpyxl.Workbook", name: str) -> Iterator[tuple[int, dict[int, object]]]:
    """The number of each row that has values, and those by column.

    `iter_rows` would pad the rows out to each empty cell that has a format, however far away.
    """
    from openpyxl.worksheet._reader import WorkSheetParser

    page = book[name]
    with page._get_source() as source:
        parser = WorkSheetParser(
            source,
            page._shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        for number, cells in parser.parse():
            values = {cell["column"]: cell["value"] for cell in cells if cell["value"] is not None}
            last = max((column for column in values if not is_blank(values[column])), default=0)
            values = {column: value for column, value in values.items() if column <= last}
            if values:
                yield number, values


def _warn_of_bare_formulas(xml: str) -> None:
    """Point out formulas without a value, which programs other than spreadsheets write."""
    if not any(_elements("f", xml)):
        return
    addresses = []
    for cell in _elements("c", xml):
        content = cell["content"] or ""
        if not any(_elements("f", content)):
            continue
        attributes = _attributes(cell)
        value = next(_elements("v", content), None)
        # A formula whose value is the empty text has the type "str".
        if value is None or not (value["content"] or attributes.get("t") == "str"):
            addresses.append(attributes.get("r", "a cell"))
    if addresses:
        warn(
            f"Formulas with no stored value are read as empty: {len(addresses):,}, the first in "
            f"{addresses[0]}. To use them, open the workbook in a spreadsheet and save it."
        )


def _unescaped(cell: object) -> object:
    if isinstance(cell, str):
        return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), cell)
    return cell


def _elements(tag: str, xml: str) -> Iterator[re.Match[str]]:
    """The elements of one name, which must not nest. Text cannot hide one, as it has no <."""
    start = rf"<(?P<prefix>(?:\w+:)?){tag}(?P<attributes>(?:\s[^>]*?)?)"
    return re.finditer(rf"{start}(?:/>|>(?P<content>.*?)</(?P=prefix){tag}>)", xml, re.DOTALL)


def _attributes(element: re.Match[str]) -> dict[str, str]:
    pairs = re.findall(r"""([\w:]+)\s*=\s*(["'])(.*?)\2""", element["attributes"])
    return {name: value for name, _, value in pairs}


def _edited_worksheet(xml: str, changes: dict[int, dict[int, object]]) -> str:
    """A worksheet's XML with new values, which are given by the numbers of row and column."""
    _check_not_merged(xml, changes)
    changed_columns = set().union(*changes.values())
    column_styles = {
        column: span["style"]
        for span in map(_attributes, _elements("col", xml))
        for column in changed_columns
        if "style" in span and int(span["min"]) <= column <= int(span["max"])
    }
    pieces = []
    end = 0
    number = 0
    waiting = dict(changes)
    for row in _elements("row", xml):
        number = int(_attributes(row).get("r", number + 1))
        if number in waiting:
            edited = _edited_row(row, number, waiting.pop(number), column_styles)
            pieces += [xml[end : row.start()], edited]
            end = row.end()
    if waiting:
        raise ValueError(f"Row {min(waiting)} of the workbook cannot be edited. Write a .csv file.")
    return _widened("".join(pieces) + xml[end:], max(changed_columns, default=1))


def _edited_row(
    row: re.Match[str], number: int, changes: dict[int, object], column_styles: dict[int, str]
) -> str:
    from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter

    old_cells = {}
    column = 0
    for cell in _elements("c", row["content"] or ""):
        address = _attributes(cell).get("r")
        column = coordinate_to_tuple(address)[1] if address else column + 1
        old_cells[column] = cell

    cells = {column: cell[0] for column, cell in old_cells.items()}
    for column, value in changes.items():
        address = f"{get_column_letter(column)}{number}"
        # A cell that is not stored shows the style of its row, or else of its column.
        style = _attributes(row).get("s", column_styles.get(column))
        if column in old_cells:
            style = _attributes(old_cells[column]).get("s")
            if any(_elements("f", cells[column])):
                raise ValueError(
                    f"Cell {address} holds a formula, which a label would replace. Clear the "
                    "cell, or write a .csv file."
                )
        cells[column] = _cell_xml(row["prefix"], address, style, _excel_value(value, address))

    # The span of a row's columns is only a hint, which new cells would make wrong.
    attributes = re.sub(r"""\sspans=["'].*?["']""", "", row["attributes"])
    content = "".join(cells[column] for column in sorted(cells))
    return f"<{row['prefix']}row{attributes}>{content}</{row['prefix']}row>"


def _cell_xml(prefix: str, address: str, style: str | None, value: object) -> str:
    def element(tag: str, content: object, attributes: str = "") -> str:
        return f"<{prefix}{tag}{attributes}>{content}</{prefix}{tag}>"

    attributes = f' r="{address}"'
    if style is not None:
        attributes += f' s="{style}"'
    if value is None:
        return element("c", "", attributes)
    if isinstance(value, bool):
        return element("c", element("v", int(value)), attributes + ' t="b"')
    if isinstance(value, int | float):
        return element("c", element("v", value), attributes)
    text = element("t", escape(str(value)), ' xml:space="preserve"')
    return element("c", element("is", text), attributes + ' t="inlineStr"')


def _check_not_merged(xml: str, changes: dict[int, dict[int, object]]) -> None:
    from openpyxl.utils.cell import range_boundaries

    for merge in _elements("mergeCell", xml):
        area = _attributes(merge)["ref"]
        left, top, right, bottom = range_boundaries(area)
        for row in range(top, bottom + 1):
            for column in changes.get(row, ()):
                if left <= column <= right and (row, column) != (top, left):
                    raise ValueError(
                        f"The cells {area} are merged, so they cannot hold a value for each row. "
                        "Unmerge them, or write a .csv file."
                    )


def _widened(xml: str, n_columns: int) -> str:
    """The worksheet with a stated size that takes in new columns. Some readers stop there."""
    from openpyxl.utils.cell import column_index_from_string, get_column_letter

    def widen(size: re.Match[str]) -> str:
        return size[1] + get_column_letter(max(column_index_from_string(size[2]), n_columns))

    return re.sub(r"""(<(?:\w+:)?dimension\s+ref=["']\w+:)([A-Z]+)""", widen, xml, count=1)


def _recalculating(xml: str) -> str:
    """A workbook's XML that has Excel compute on opening, since formulas may count the labels."""
    settings = next(_elements("calcPr", xml), None)
    if settings is None:
        # The schema puts the settings after the last of these.
        before = "sheets|functionGroups|externalReferences|definedNames"
        *_, last = re.finditer(rf"</((?:\w+:)?)(?:{before})>|<((?:\w+:)?)(?:{before}) ?/>", xml)
        added = f'<{last[1] or last[2] or ""}calcPr fullCalcOnLoad="1"/>'
        return xml[: last.end()] + added + xml[last.end() :]
    if "fullCalcOnLoad" in settings["attributes"]:
        return xml
    end = settings.end("attributes")
    return xml[:end] + ' fullCalcOnLoad="1"' + xml[end:]


def new_workbook(names: list[str], columns: list[list[object]]) -> bytes:
    """A table as a workbook of one sheet."""
    _check_fits(len(columns[0]), len(names))
    book = import_extra("openpyxl", "cli").Workbook()
    for across, (name, column) in enumerate(zip(names, columns, strict=True), 1):
        for down, value in enumerate([name, *column], 1):
            if value is None or value == "":
                continue
            cell = book.active.cell(down, across)
            cell.value = _excel_value(value, cell.coordinate)
            if isinstance(cell.value, str):
                cell.data_type = "s"  # Otherwise a text that starts with = would be a formula.
    result = io.BytesIO()
    book.save(result)
    return result.getvalue()


def _check_fits(n_rows: int, n_columns: int) -> None:
    """Refuse a table that, with its header, makes a workbook which Excel calls damaged."""
    if n_rows + 1 > 2**20 or n_columns > 2**14:
        raise ValueError(
            f"Excel cannot hold {n_rows:,} rows of {n_columns:,} columns. Write a .csv file."
        )


def _excel_value(value: object, address: str) -> object:
    """A value that Excel can hold. It keeps 15 digits, and knows no infinity or time zone."""
    value = flat(value)
    if isinstance(value, int) and abs(value) >= 10**15:
        return str(value)
    if isinstance(value, float) and math.isinf(value):
        return str(value)
    if isinstance(value, datetime | time) and value.tzinfo is not None:
        return value.isoformat()
    if isinstance(value, str) and (len(value) > _LONGEST_CELL or _NOT_IN_XML.search(value)):
        raise ValueError(
            f"Excel cannot hold cell {address}: it is too long, or has a control character. "
            "Write a .csv file."
        )
    return value
