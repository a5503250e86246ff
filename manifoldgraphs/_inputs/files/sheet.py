"""A file's table as columns of cells, whatever its format, and the edits that can be made to it."""

import json
import math
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

MOST_TITLE_ROWS = 10
HEADER_ADVICE = "If another row names them, give --header-row."

# The whole table is held in memory, where a file at these limits takes some 10 GB.
MOST_BYTES = 4 * 10**9
MOST_CELLS = 10**8
LONGEST_CELL = 5 * 10**7  # Characters.


@dataclass(frozen=True)
class ReadOptions:
    """What a file's ending does not say. Each is an option of the command."""

    encoding: str = "utf-8"
    sheet: str | None = None
    header_row: int | None = None  # Counted from 1, as a spreadsheet does.
    separator: str | None = None
    has_quotes: bool = True
    # Jobs of 0.3.0 know their rows by texts in which Excel's _x000D_ still stands.
    unescapes: bool = True
    # They also know them by texts that keep the quotes which follow a separator and a space.
    skips_spaces: bool = True


class Edits(NamedTuple):
    """The columns to add on the right, and the new value of each of some cells, by row and column.

    Row 0 is the first below the header.
    """

    new_names: list[str]
    cells: dict[int, dict[int, object]]


@dataclass
class Sheet:
    """The `columns` of a file under their `names`. Text stays text, so 007 keeps its zeros.

    `titles` are the rows above the header. `left_out` has the files of a folder that are no rows,
    each with the reason. `bookkeeping` names the columns that tell of the labelling and not of the
    rows. Each format has a subclass, which keeps the file as it was read.
    """

    path: Path
    names: list[str]
    columns: list[list[object]]
    titles: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    bookkeeping: list[str] = field(default_factory=list)
    advice_on_names = ""  # What to do if the columns are not the ones expected.

    @property
    def n_rows(self) -> int:
        return len(self.columns[0])

    def find(self, name: str) -> int | None:
        """A column's position. Case and outer spaces count only where they tell two apart."""
        found = [position for position, own in enumerate(self.names) if own == name]
        if not found:
            plain_names = [own.strip().casefold() for own in self.names]
            plain = name.strip().casefold()
            found = [position for position, own in enumerate(plain_names) if own == plain]
        if len(found) > 1:
            raise ValueError(f"{len(found)} columns are named {name!r}. Rename all but one.")
        return found[0] if found else None

    def position(self, name: str) -> int:
        """The position of a column that must be there."""
        position = self.find(name)
        if position is None:
            raise ValueError(
                f"There is no column {name!r}. The columns are {self.names[:100]}. "
                f"{self.advice_on_names}".strip()
            )
        return position

    def edited_columns(self, edits: Edits) -> list[list[object]]:
        """A copy of the columns, with the edits made."""
        columns = [list(column) for column in self.columns]
        columns += [[None] * self.n_rows for _ in edits.new_names]
        for row, changes in edits.cells.items():
            for position, value in changes.items():
                columns[position][row] = value
        return columns

    def edited_file(self, edits: Edits) -> bytes:
        """The file as it was read, with only these cells changed."""
        raise NotImplementedError


class Grid(NamedTuple):
    """Rows of cells, cut into titles, a header and columns."""

    names: list[str]
    columns: list[list[object]]
    titles: list[str]


def split_at_header(rows: Sequence[Sequence[object]], header_row: int | None) -> Grid:
    """Cut the rows of a CSV file or a worksheet. Empty rows and columns at the end are no data."""
    lengths = [filled_length(row) for row in rows]
    if not any(lengths):
        raise ValueError("it is empty.")
    end = 1 + max(number for number, length in enumerate(lengths) if length)
    n_columns = max(lengths)
    check_size(end, n_columns)
    used: set[int] = set()
    for row in rows[:end]:
        used |= _filled_positions(row)
        if len(used) == n_columns:
            break
    top = _find_header(rows, used) if header_row is None else header_row - 1
    if not 0 <= top < end:
        raise ValueError(f"--header-row must be from 1 to {end}; got {header_row}.")

    header, *body = rows[top:end]
    width = max(lengths[top:])
    names = ["" if cell is None else str(cell) for cell in header[:width]]
    names += [""] * (width - len(names))
    # The unused columns share one list, so that a note far to the right costs nothing.
    unused: list[object] = [None] * len(body)
    columns = [unused] * width
    for position in used & set(range(width)):
        columns[position] = [row[position] if position < len(row) else None for row in body]
    titles = [" ".join(str(cell) for cell in row if not is_blank(cell)) for row in rows[:top]]
    return Grid(names, columns, titles)


def _find_header(rows: Sequence[Sequence[object]], used: set[int]) -> int:
    """The first row that names at least half of the `used` columns.

    The first column is not counted, since a title stands there and an index has no name.
    """
    counted = used - {min(used)} or used
    for top, row in enumerate(rows[: MOST_TITLE_ROWS + 1]):
        if 2 * len(_filled_positions(row) & counted) < len(counted):
            continue
        if top > 0 and len(_filled_positions(rows[top - 1])) > 1:
            raise ValueError(
                f"row {top} has too few cells to name the columns, and too many for a title. Say "
                "which row names them, with --header-row."
            )
        return top
    raise ValueError("none of its first rows names the columns. Give the one with --header-row.")


def check_size(n_rows: int, n_columns: int) -> None:
    """Refuse a table that is past the limit."""
    if n_rows * n_columns > MOST_CELLS:
        raise ValueError(
            f"it is too large: it reaches to row {n_rows:,} and column {n_columns:,}, and the "
            f"limit is {MOST_CELLS:,} cells. Delete any stray cell far out, or split the file."
        )


def check_bytes(n_bytes: int) -> None:
    """Refuse a file that is past the limit, by its size when unpacked."""
    if n_bytes > MOST_BYTES:
        raise ValueError(
            f"it is too large: it holds {n_bytes / 1e9:,.1f} GB, and the limit is "
            f"{MOST_BYTES / 1e9:g} GB. Split the file."
        )


def check_lengths(sheet: Sheet) -> None:
    """Refuse a cell that is past the limit."""
    for name, column in zip(sheet.names, sheet.columns, strict=True):
        for cell in filter(None, column):
            if isinstance(cell, str) and len(cell) > LONGEST_CELL:
                raise ValueError(
                    f"the cell of {name!r} in row {column.index(cell) + 1:,} of the data is too "
                    f"long: it has {len(cell):,} characters, and the limit is {LONGEST_CELL:,}."
                )


def check_distinct(names: list[str]) -> None:
    """Refuse repeated names, in a format that knows columns by their names."""
    if len(set(names)) < len(names):
        raise ValueError(f"The output's format cannot hold two columns of one name: {names}.")


def _filled_positions(row: Sequence[object]) -> set[int]:
    return {position for position, cell in enumerate(row) if not is_blank(cell)}


def filled_length(row: Sequence[object]) -> int:
    """The length of a row without the empty cells at its end."""
    length = len(row)
    while length and is_blank(row[length - 1]):
        length -= 1
    return length


def is_blank(cell: object) -> bool:
    """Whether a cell is empty, or looks it."""
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def as_json(cell: object) -> str:
    """A cell as JSON, which has no NaN or infinity. Dates and the like become text."""
    return json.dumps(_finite(cell), ensure_ascii=False, default=_as_text)


def _as_text(cell: object) -> str:
    return b64encode(cell).decode() if isinstance(cell, bytes) else str(cell)


def _finite(cell: object) -> object:
    if isinstance(cell, dict):
        return {key: _finite(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple):
        return [_finite(value) for value in cell]
    if isinstance(cell, float) and not math.isfinite(cell):
        return None
    return cell


def flat(cell: object) -> object:
    """A cell for a format that has no lists, records, bytes or NaN, nor half of an emoji."""
    if isinstance(cell, bytes):
        return _as_text(cell)
    if isinstance(cell, list | dict):
        cell = as_json(cell)
    if isinstance(cell, str):
        return cell.encode(errors="backslashreplace").decode()
    if isinstance(cell, float) and math.isnan(cell):
        return None
    return cell
