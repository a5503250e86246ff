"""A file and the command's options as the library's arguments, and the results as cells."""

import csv
import json
import math
import re
from argparse import Namespace
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._inputs.class_names import ClassSpellings, as_value, find_markers
from .._inputs.files.delimited import DelimitedFile
from .._inputs.files.fields import Fields
from .._inputs.files.formats import PictureFolder, edited_content, format_of, read_sheet
from .._inputs.files.sheet import Edits, ReadOptions, is_blank
from .._inputs.hints import read_labels
from .._inputs.parsing import SPELLINGS, read_numbers
from .._inspection.tables import unused_name
from .._utils.extras import import_extra, row_index
from .._utils.options import warn

if TYPE_CHECKING:
    import pandas as pd

_TOTAL = re.compile(r"\s*(grand )?(totals?|sum)\W*", re.IGNORECASE)


def read_classes(given: str) -> list[str] | dict[str, str]:
    """Names between commas, or a file: JSON, or a name a line with perhaps ": description"."""
    path = Path(given)
    if "," in given and path.suffix.lower() not in (".txt", ".csv", ".json"):
        names = next(csv.reader([given], skipinitialspace=True))
        return [name.strip() for name in names if name.strip()]
    if not path.exists():
        raise ValueError(
            f"There is no file {given}. --classes takes a file, or names with plain commas between."
        )
    try:
        return _classes_in(path)
    except ValueError as error:
        raise ValueError(f"Cannot read the classes in {path}: {error}") from error


def _classes_in(path: Path) -> list[str] | dict[str, str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError("save it as UTF-8.") from error
    if path.suffix.lower() == ".json":
        classes = json.loads(text)
        if not isinstance(classes, list | dict) or any(
            isinstance(name, list | dict) for name in classes
        ):
            raise ValueError("it must hold a list of names, or map each name to a description.")
        return classes

    lines = [line.partition(": ") for line in text.splitlines() if line.strip()]
    descriptions = {name.strip(): (words or name).strip() for name, _, words in lines}
    if len(descriptions) < len(lines):
        raise ValueError("it names a class twice. A line is a name, or name: description.")
    if any(words for _, _, words in lines):
        return descriptions
    return list(descriptions)


def read_encoder(given: list[str]) -> str | dict[str, str]:
    """One model's name, or COLUMN=ENCODER for some columns."""
    if all("=" in each for each in given):
        return dict(each.rsplit("=", 1) for each in given)
    if len(given) > 1:
        raise ValueError("With several --encoder options, write each as COLUMN=MODEL.")
    return given[0]


class Job:
    """The file's rows that are not empty, as `features`: a frame, or a Series of pictures.

    `is_predicted` marks the rows whose label the command itself wrote earlier.
    """

    def __init__(self, options: Namespace) -> None:
        self._pandas = import_extra("pandas", "cli")
        self._options = options
        self.file = read_sheet(options.file, _read_options(options))
        self.sheet = sheet = Fields(self.file)

        self._label = sheet.position(options.label) if options.label else sheet.find("label")
        self._guesses = [list(map(sheet.position, names)) for names in options.guesses or []]
        if any(len(positions) > 2 for positions in self._guesses):
            raise ValueError("--guesses takes a column, and perhaps its confidence. Repeat it.")

        rows = enumerate(zip(*sheet.columns, strict=True))
        self._rows = [row for row, cells in rows if not all(map(is_blank, cells))]
        self._warn_of_odd_rows()
        self._details = self._find_details()
        self.is_predicted = np.zeros(len(self._rows), bool)
        for position in self._details["source"]:
            self.is_predicted |= self._says(position, "predicted")
        self.features = self._read_features()
        self._spellings = ClassSpellings(options.classes or ())
        self._has_decimal_comma = False

    @property
    def has_labels(self) -> bool:
        """Whether the file has a column for them."""
        return self._label is not None

    @property
    def label_name(self) -> str:
        return "label" if self._label is None else self.sheet.names[self._label]

    @property
    def unlabeled(self) -> str | None:
        """The library's ``unlabeled=``. An empty marker confirms that all labels are classes."""
        if self._options.unlabeled is None:
            return "auto"
        return self._options.unlabeled or None

    def _warn_of_odd_rows(self) -> None:
        """Point out a row of totals, and the headers of files that were joined."""
        sheet = self.sheet
        if any(_TOTAL.fullmatch(str(column[self._rows[-1]])) for column in sheet.columns):
            warn("The last row looks like a total, but is taken for data. If it is one, delete it.")
        for row in self._rows:
            pairs = zip(sheet.names, sheet.columns, strict=True)
            if all(str(column[row]).lstrip("\ufeff") == name for name, column in pairs):
                warn(f"Row {row + 1:,} of the data repeats the header. Delete each such row.")
                break

    def _says(self, position: int, word: str) -> np.ndarray:
        return np.array([str(cell).strip() == word for cell in self._cells(position)])

    def _find_details(self) -> dict[str, list[int]]:
        """Where the columns stand that `fill --details` or `export` added to this file."""
        details: dict[str, list[int]] = {"source": [], "confidence": []}
        # `fill` never replaces a label, and the details may be of another column that it filled.
        if self._label is None or self._options.verb == "fill":
            return details
        names = [name.strip().rstrip("_") for name in self.sheet.names]
        for position, name in enumerate(names):
            if name != "source" or position == self._label:
                continue
            if self._says(position, "predicted").any() or self._says(position, "given").all():
                details["source"].append(position)
                if names[position + 1 : position + 2] == ["confidence"]:
                    details["confidence"].append(position + 1)
        return details

    def _read_features(self) -> "pd.DataFrame | pd.Series":
        sheet = self.sheet
        answers = {self._label}.union(*self._guesses)
        hidden = set(answers)
        if self._options.hides_details:
            hidden = hidden.union(*self._details.values(), map(sheet.find, self.file.bookkeeping))
        positions = [position for position in range(len(sheet.names)) if position not in hidden]
        if self._options.columns:
            if (answers - {None}) & set(map(sheet.find, self._options.columns)):
                raise ValueError("--columns must leave out the labels and the guesses.")
            named = (at for name in self._options.columns for at in sheet.positions(name))
            positions = [position for position in dict.fromkeys(named) if position not in answers]

        # Pictures are named, so that their labels stay when others are added.
        if isinstance(self.file, PictureFolder):
            files = list(map(str, sheet.columns[0]))
            folder = sheet.path.resolve()
            return self._pandas.Series(
                [folder / file for file in files], row_index(files), name="picture"
            )

        features: dict[str, list[object]] = {}
        for position in positions:
            cells = list(map(_encodable, self._cells(position)))
            if any(cell is not None for cell in cells):
                features[unused_name(sheet.names[position].strip() or "unnamed", features)] = cells
        if not features:
            raise ValueError(f"{sheet.path} has no column to learn from, beside the labels.")
        return self._pandas.DataFrame(features)

    def _cells(self, position: int | None) -> list[object]:
        """A column in the rows that are not empty, with None at gaps."""
        if position is None:
            return [None] * len(self._rows)
        cells = (self.sheet.columns[position][row] for row in self._rows)
        return [None if is_blank(cell) else cell for cell in cells]

    def _series(self, values: Sequence[object] | np.ndarray) -> "pd.Series":
        return self._pandas.Series(values, self.features.index, object)

    def _classes(self, position: int | None) -> "pd.Series":
        """A column's classes, with None wherever the library finds no label."""
        names = self._series([self._spellings.class_of(cell) for cell in self._cells(position)])
        labels = read_labels(
            names.to_numpy(), range(len(names)), self._options.classes, self.unlabeled
        )
        return names.where(np.zeros(len(names), bool) if labels is None else labels.labeled, None)

    def class_named(self, name: str | None) -> Hashable:
        """The class that an option names, as --classes or the file spells it."""
        return self._spellings.class_of(name)

    def labels(self) -> "pd.Series":
        """The label column's classes, with gaps. An earlier prediction is a gap too."""
        return self._classes(self._label).where(~self.is_predicted, None)

    def check_markers(self, labels: "pd.Series") -> None:
        """Refuse a label that reads like "no label" and that --classes lacks."""
        if self._options.unlabeled is not None:
            return
        for marker in find_markers(labels.value_counts().to_dict()):
            if marker not in (self._options.classes or ()):
                raise ValueError(
                    f'The label {marker!r} may be no class. Add --unlabeled "{marker}" if it marks '
                    'rows without a label, or --unlabeled "" if it is a class.'
                )

    def guesses(self) -> dict[str, object] | None:
        """Each source of guesses, by its column's name."""
        sources: dict[str, object] = {}
        for position, *others in self._guesses:
            source = self._classes(position)
            if others:
                confidences = read_numbers(self.sheet.names[others[0]], self._cells(others[0]))
                source = source, self._series(confidences.values)
            sources[self.sheet.names[position]] = source
        return sources or None

    def numbers(self, spelling: str | None) -> np.ndarray:
        """The label column's numbers, with NaN at gaps."""
        if spelling not in (None, *SPELLINGS["number"]):
            raise ValueError(
                f"Numbers are spelled as one of {SPELLINGS['number']}; got {spelling!r}."
            )
        cells = self._cells(self._label)
        marker = self._spellings.class_of(self._options.unlabeled)
        if marker is not None:
            cells = [None if self._spellings.class_of(cell) == marker else cell for cell in cells]
        numbers = read_numbers(self.label_name, cells, spelling)
        self._has_decimal_comma = numbers.spelling == "decimal comma"
        return numbers.values

    def number_cells(self, values: np.ndarray, known: np.ndarray) -> list[object]:
        """Predictions as cells, with six digits of the range of the `known` numbers."""
        spread = np.ptp(known) or abs(known[0]) or 1.0
        decimals = 5 - math.floor(math.log10(spread))
        rounded = [round(value, decimals) for value in values.tolist()]
        cells = np.clip(rounded, known.min(), known.max()).tolist()
        if self._has_decimal_comma and format_of(self._options.output) is DelimitedFile:
            return [str(cell).replace(".", ",") for cell in cells]
        return cells

    def class_cells(self, classes: Sequence[object]) -> list[object]:
        """Classes as the file writes them: a number among numbers, or a list among lists."""
        old_cells = self._cells(self._label)
        cell_of: dict[object, object] = {}
        # Of a class's spellings, the shortest comes last and wins, as it has no stray spaces.
        for cell in sorted(old_cells, key=lambda cell: -len(str(cell))):
            cell_of[self._spellings.class_of(cell)] = cell
        are_lists = any(isinstance(cell, list) for cell in old_cells)
        types = set(map(type, old_cells)) - {type(None)}
        are_numbers = bool(types) and types <= {int, float, bool}

        cells: list[object] = []
        for name, old in zip(classes, old_cells, strict=True):
            if is_blank(name) or name == self._spellings.class_of(old):
                cells.append(None)
            elif name in cell_of:
                cells.append(cell_of[name])
            elif are_lists:
                cells.append([name])
            else:
                cells.append(as_value(name) if are_numbers else name)
        return cells

    def content(
        self, labels: Sequence[object], details: Mapping[str, Sequence[object]], path: Path
    ) -> bytes:
        """The file with the `labels` that are not None, and with columns of `details`.

        It is in the format of `path`. Details that the file has already are brought up to date.
        """
        names = list(self.sheet.names)
        if self._label is None:
            names.append(self.label_name)
        columns = {len(names) - 1 if self._label is None else self._label: labels}
        for name, values in details.items():
            if self._details[name]:
                columns |= dict.fromkeys(self._details[name], values)
            else:
                columns[len(names)] = values
                names.append(unused_name(name, names))

        cells: dict[int, dict[int, object]] = {}
        for position, values in columns.items():
            for row, value in zip(self._rows, values, strict=True):
                if not is_blank(value):
                    cells.setdefault(row, {})[position] = value
        edits = self.sheet.file_edits(Edits(names[len(self.sheet.names) :], cells))
        return edited_content(self.file, edits, path)


def _encodable(cell: object) -> object:
    """A cell that pandas can hold. JSON may have half of an emoji, which UTF-8 cannot."""
    return cell.encode(errors="replace").decode() if isinstance(cell, str) else cell


def _read_options(options: Namespace) -> ReadOptions:
    separator = "\t" if options.separator in ("tab", r"\t") else options.separator
    if separator is not None and len(separator) != 1:
        raise ValueError(f"--separator takes one character, or tab; got {separator!r}.")
    return ReadOptions(
        encoding=options.encoding or "utf-8",
        sheet=options.sheet,
        header_row=options.header_row,
        separator=separator,
        has_quotes=not options.no_quotes,
        unescapes=options.unescapes,
    )
