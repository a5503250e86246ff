"""A file's table as columns of cells, whatever its format, and the edits that can be made to it."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

MOST_TITLE_ROWS = 10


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


class Edits(NamedTuple):
    """The columns to add on the right, and the new value of each of some cells, by row and column.

    Row 0 is the first below the header.
    """

    new_names: list[str]
    cells: dict[int, dict[int, object]]


@dataclass
class Sheet:
    """The `columns` of a file under their `names`. Text stays text, so 007 keeps its zeros.

    `titles` are the rows above the header, and `left_out` the files of a folder that are no
    pictures. Each format has a subclass, which keeps the file as it was read.
    """

    path: Path
    names: list[str]
    columns: list[list[object]]
    titles: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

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
            raise ValueError(f"There is no column {name!r}. The columns are {self.names}.")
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
    top = _find_header(rows) if header_row is None else header_row - 1
    if not 0 <= top < end:
        raise ValueError(f"--header-row must be from 1 to {end}; got {header_row}.")

    width = max(lengths[top:])
    columns = [
        [row[position] if position < len(row) else None for row in rows[top:end]]
        for position in range(width)
    ]
    names = ["" if column[0] is None else str(column[0]) for column in columns]
    titles = [" ".join(str(cell) for cell in row if not is_blank(cell)) for row in rows[:top]]
    return Grid(names, [column[1:] for column in columns], titles)


def _find_header(rows: Sequence[Sequence[object]]) -> int:
    """The first row that names at least half of the columns.

    The first column is not counted, since a title stands there and an index has no name.
    """
    used = {
        position
        for position in range(max(map(len, rows)))
        if any(position < len(row) and not is_blank(row[position]) for row in rows)
    }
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
    return json.dumps(_finite(cell), ensure_ascii=False, default=str)


def _finite(cell: object) -> object:
    if isinstance(cell, dict):
        return {key: _finite(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple):
        return [_finite(value) for value in cell]
    if isinstance(cell, float) and not math.isfinite(cell):
        return None
    return cell


def flat(cell: object) -> object:
    """A cell for a format that has no lists, records or NaN."""
    if isinstance(cell, list | dict):
        return as_json(cell)
    if isinstance(cell, float) and math.isnan(cell):
        return None
    return cell
