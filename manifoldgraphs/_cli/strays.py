"""Warnings of what stands in a file without being data: totals, repeated headers and notes.

Each is still read as data, since leaving out a real row would be the greater harm.
"""

import re
from itertools import pairwise

from .._inputs.files.sheet import is_blank
from .._utils.options import warn

_TOTAL = re.compile(r"\s*(grand )?(totals?|sum)\W*", re.IGNORECASE)
_LONGEST_NOTE = 10  # Rows.


def warn_of_stray_rows(names: list[str], columns: list[list[object]], rows: list[int]) -> None:
    """Point out a total, a note below, and the headers of joined files, among the filled `rows`."""
    note = _note_below(columns, rows)
    if any(_TOTAL.fullmatch(str(column[rows[-1]])) for column in columns):
        warn("The last row looks like a total, but is taken for data. If it is one, delete it.")
    elif note is not None:
        warn(
            f"Row {note + 1:,} of the data stands apart from the table, like a note, but is taken "
            f"for data: {_first_cell([column[note] for column in columns])!r}. If it is a note, "
            "delete it."
        )

    headers = rows
    for name, column in zip(names, columns, strict=True):
        headers = [row for row in headers if str(column[row]).lstrip("\ufeff") == name]
    if headers:
        warn(f"Row {headers[0] + 1:,} of the data repeats the header. Delete each such row.")


def _note_below(columns: list[list[object]], rows: list[int]) -> int | None:
    """The first of a few last rows that follow an empty one, and are at most half filled."""
    after_gaps = {row for above, row in pairwise(rows) if row > above + 1}
    if not after_gaps or 2 * len(after_gaps) >= len(rows):  # Some files are double-spaced.
        return None
    used = [column for column in columns if not all(map(is_blank, column))]
    note = None
    for row in reversed(rows[-_LONGEST_NOTE:]):
        n_filled = sum(not is_blank(column[row]) for column in used)
        if n_filled > max(1, len(used) / 2):
            break
        if row in after_gaps:
            note = row
    return note


def warn_of_notes_beside(names: list[str], columns: list[list[object]]) -> None:
    """Point out a column of a few cells that has no name, or follows an unnamed, empty one."""
    is_apart = False
    for position, (name, column) in enumerate(zip(names, columns, strict=True)):
        if name.strip() and not is_apart:
            continue
        n_filled = 0
        if column.count(None) < len(column):  # This is quick, and thousands may be unused.
            n_filled = sum(not is_blank(cell) for cell in column)
        if not n_filled and not name.strip():
            is_apart = True
        elif 0 < n_filled <= _LONGEST_NOTE and 2 * n_filled < len(column):
            warn(
                f"Column {position + 1:,} looks like a note beside the table, but is taken for "
                f"data: {_first_cell(column)!r}. If it is a note, delete it, or name the others "
                "with --columns."
            )
            return
        elif n_filled:
            is_apart = False


def _first_cell(cells: list[object]) -> str:
    return next(str(cell)[:60] for cell in cells if not is_blank(cell))
