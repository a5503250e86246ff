"""A file and the command's options, as the library's arguments; and its answers as columns."""

import json
import re
from argparse import Namespace
from pathlib import Path
from typing import Any

from .._inputs.class_names import is_gap_text
from .._inspection.details import unused_name
from .._utils.extras import import_extra
from .._utils.options import warn
from .sheet import is_blank, read_sheet, write_sheet

_TOTAL = re.compile(r"\s*(grand )?(totals?|sum)\W*", re.IGNORECASE)


def read_classes(given: str) -> list[str] | dict[str, str]:
    """Names between commas, or a file: JSON, or a name a line with perhaps ": description"."""
    path = Path(given)
    if "," in given and path.suffix.lower() not in (".txt", ".csv", ".json"):
        return [name.strip() for name in given.split(",") if name.strip()]
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix.lower() == ".json":
        return json.loads(text)
    lines = [line.partition(": ") for line in text.splitlines() if line.strip()]
    found = {name.strip(): (words or name).strip() for name, _, words in lines}
    if len(found) < len(lines):
        raise ValueError(f"{path} names a class twice. A line is a name, or name: description.")
    return found if any(words for _, _, words in lines) else list(found)


def read_encoder(given: list[str]) -> str | dict[str, str]:
    """One model's name, or COLUMN=ENCODER for some columns."""
    if all("=" in each for each in given):
        return dict(each.rsplit("=", 1) for each in given)
    if len(given) > 1:
        raise ValueError("With several --encoder options, write each as COLUMN=MODEL.")
    return given[0]


def as_class(cell: Any) -> str | None:
    """A cell as a class. 3, 3.0 and " 3" are one, since a gap changes a column's type."""
    if is_blank(cell) or is_gap_text(cell):
        return None
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


class Job:
    """The file's rows that are not empty, as `features`: a frame, or a Series of pictures."""

    def __init__(self, options: Namespace) -> None:
        self._pd, self._options = import_extra("pandas", "cli"), options
        self.sheet = sheet = read_sheet(options.file, options.encoding or "utf-8", options.sheet)
        self._label = sheet.place(options.label) if options.label else sheet.find("label")
        self._guesses = [list(map(sheet.place, names)) for names in options.guesses or []]
        if any(len(places) > 2 for places in self._guesses):
            raise ValueError("--guesses takes a column, and perhaps its confidence. Repeat it.")
        answers = {self._label, *(at for places in self._guesses for at in places)}
        places = [at for at in range(len(sheet.names)) if at not in answers]
        if options.columns:
            places = list(dict.fromkeys(map(sheet.place, options.columns)))
            if answers & set(places):
                raise ValueError("--columns must leave out the labels and the guesses.")
        cells = zip(*sheet.columns, strict=True)
        self._rows = [row for row, each in enumerate(cells) if not all(map(is_blank, each))]
        if any(_TOTAL.fullmatch(str(column[self._rows[-1]])) for column in sheet.columns):
            warn("The last row looks like a total, but is taken for data. If it is one, delete it.")
        features: dict[str, list[Any]] = {}
        for at in places:
            column = [None if is_blank(cell) else cell for cell in self._column(at)]
            if any(cell is not None for cell in column):
                features[unused_name(sheet.names[at].strip() or "unnamed", features)] = column
        if not features:
            raise ValueError(f"{options.file} has no column to learn from, beside the labels.")
        self.features = self._pd.DataFrame(features)
        if sheet.format == "pictures":  # Named, so that labels stay when pictures are added.
            files = sheet.columns[0]
            paths = [options.file.resolve() / name for name in files]
            self.features = self._pd.Series(paths, files, name="picture")

    def _column(self, at: int) -> list[Any]:
        return [self.sheet.columns[at][row] for row in self._rows]

    def _classes(self, at: int | None) -> Any:
        found = None if at is None else list(map(as_class, self._column(at)))
        return self._pd.Series(found, self.features.index, object)

    def labels(self) -> Any:
        """The label column's classes, with gaps."""
        return self._classes(self._label)

    def guesses(self) -> dict[str, Any] | None:
        """Each source of guesses, by its column's name."""
        found = {}
        for at, *sure in self._guesses:
            guessed = self._classes(at)
            pair = sure and (guessed, self._pd.to_numeric(self._classes(sure[0])))
            found[self.sheet.names[at]] = pair or guessed
        return found or None

    def write(self, labels: Any, details: dict[str, Any]) -> None:
        """Write the file with its label column filled, and with more columns of `details`."""
        sheet, at = self.sheet, self._label
        name = "label" if at is None else sheet.names[at]
        old = [None] * len(sheet.columns[0]) if at is None else sheet.columns[at]
        # A class is written as the file has it, such as a number among numbers.
        cells = {as_class(cell): cell for cell in old if not isinstance(cell, str | None)}
        filled = {name: list(old)}
        for row, label in zip(self._rows, labels, strict=True):
            if not is_blank(label) and label != as_class(old[row]):
                filled[name][row] = cells.get(label, label)
        for kind, values in details.items():
            known = dict(zip(self._rows, values, strict=True))
            column = [None if is_blank(known.get(row)) else known[row] for row in range(len(old))]
            filled[unused_name(kind, [*sheet.names, *filled])] = column
        write_sheet(sheet, filled, self._options.output)
