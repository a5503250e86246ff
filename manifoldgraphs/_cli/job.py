"""A file and the command's options as the library's arguments, and the results as cells."""

import csv
import json
import math
from argparse import Namespace
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from decimal import Decimal
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from .._inputs.class_names import ClassSpellings, as_value, find_markers
from .._inputs.files.delimited import DelimitedFile
from .._inputs.files.fields import Fields
from .._inputs.files.formats import PictureFolder, edited_content, format_of, read_sheet
from .._inputs.files.sheet import Edits, ReadOptions, is_blank
from .._inputs.hints import read_labels
from .._inputs.parsing import SPELLINGS, read_numbers
from .._inputs.types import Nodes
from .._inspection.tables import some, unused_name
from .._utils.extras import import_extra, row_index
from .strays import warn_of_notes_beside, warn_of_stray_rows

if TYPE_CHECKING:
    import pandas as pd

ANSWER_DETAILS = ["answers", "answered_by", "agreement"]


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


def marker_of(options: Namespace) -> str | None:
    """The library's ``unlabeled=``. An empty marker confirms that all labels are classes."""
    if options.unlabeled is None:
        return "auto"
    return options.unlabeled or None


class Job:
    """The file's rows that are not empty, as `features`: a frame, or a Series of pictures.

    `is_predicted` marks the rows whose label the command itself wrote earlier. New rows are read
    `like` those of a job: by the names of its columns, and with its spelling of the classes.
    """

    def __init__(self, options: Namespace, like: "Job | None" = None) -> None:
        self._options = options
        self._like = like
        self.file = read_sheet(options.file, _read_options(options))
        self.sheet = sheet = Fields(self.file)

        self.label_name: str = "label" if like is None else like.label_name
        if options.label and like is None:
            self._label: int | None = sheet.position(options.label)
        else:
            self._label = sheet.find(self.label_name)
        if self._label is not None:
            self.label_name = sheet.names[self._label]
        self._guesses = [list(map(sheet.position, names)) for names in options.guesses or []]
        if any(len(positions) > 2 for positions in self._guesses):
            raise ValueError("--guesses takes a column, and perhaps its confidence. Repeat it.")

        rows = enumerate(zip(*sheet.columns, strict=True))
        self._rows = [row for row, cells in rows if not all(map(is_blank, cells))]
        warn_of_stray_rows(sheet.names, sheet.columns, self._rows)
        if not options.columns and like is None:
            warn_of_notes_beside(self.file.names, self.file.columns)
        self._details = self._find_details()
        self.is_predicted = np.zeros(len(self._rows), bool)
        for position in self._details["source"]:
            self.is_predicted |= self._says(position, "predicted")
        self._spellings: ClassSpellings = (
            ClassSpellings(options.classes or ()) if like is None else like._spellings
        )
        self._has_decimal_comma = False

    @property
    def has_labels(self) -> bool:
        """Whether the file has a column for them."""
        return self._label is not None

    @property
    def has_sources(self) -> bool:
        """Whether the file has the column in which the command says where each label came from."""
        return bool(self._details["source"])

    @property
    def is_folder(self) -> bool:
        """Whether the rows are the pictures in a folder."""
        return isinstance(self.file, PictureFolder)

    @property
    def row_names(self) -> Nodes:
        """Pictures are named, so that their labels stay when others are added."""
        if self.is_folder:
            return list(map(str, self.sheet.columns[0]))
        return range(len(self._rows))

    def row_for_people(self, position: int) -> str:
        """A picture's name, or a row's number below the header."""
        row = self._rows[position]
        return str(self.sheet.columns[0][row] if self.is_folder else row + 1)

    @property
    def _pandas(self) -> ModuleType:
        return import_extra("pandas", "cli")

    def _says(self, position: int, word: str) -> np.ndarray:
        return np.array([str(cell).strip() == word for cell in self._cells(position)])

    def _find_details(self) -> dict[str, list[int]]:
        """Where the columns stand that the command added to this file."""
        details: dict[str, list[int]] = defaultdict(list)
        names = [name.strip().rstrip("_") for name in self.sheet.names]
        for start in range(len(names)):
            if names[start : start + len(ANSWER_DETAILS)] == ANSWER_DETAILS:
                for position, name in enumerate(ANSWER_DETAILS, start):
                    details[name].append(position)
        if self._label is None:
            return details
        for position, name in enumerate(names):
            if position == self._label:
                continue
            if name == "source" and self._tells_sources(position):
                details["source"].append(position)
                if names[position + 1 : position + 2] == ["confidence"]:
                    details["confidence"].append(position + 1)
            elif name == "novel" and details["source"] and self._tells_novelty(position):
                details["novel"].append(position)
        return details

    def _tells_sources(self, position: int) -> bool:
        is_given = self._says(position, "given")
        has_source = np.array([cell is not None for cell in self._cells(position)])
        if self._options.verb == "fill":
            # A source beside a gap is of another column, which was filled earlier.
            is_gap = np.array([cell is None for cell in self._cells(self._label)])
            if (has_source & is_gap).any():
                return False
            if is_given.any():
                is_given |= ~has_source  # Rows that were appended since have none.
        return bool(self._says(position, "predicted").any() or is_given.all())

    def _tells_novelty(self, position: int) -> bool:
        return all(cell in ("yes", "no", None) for cell in self._cells(position))

    @cached_property
    def _candidates(self) -> dict[int, list[object]]:
        """By position, the cells of each column that may be learned from."""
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
        return {position: list(map(_encodable, self._cells(position))) for position in positions}

    @cached_property
    def empty_columns(self) -> list[str]:
        """The columns that had no value when the job began. Using them would change its rows."""
        if self._options.empty_columns is not None:
            return self._options.empty_columns
        names = self.sheet.names
        filled = {names[at] for at, cells in self._candidates.items() if _has_values(cells)}
        return [names[at] for at in self._candidates if names[at] not in filled]

    @property
    def late_columns(self) -> list[str]:
        """Those of the `empty_columns` that have values now."""
        names = self.sheet.names
        filled = {names[at] for at, cells in self._candidates.items() if _has_values(cells)}
        return [name for name in self.empty_columns if name in filled]

    @cached_property
    def columns(self) -> dict[str, list[object]]:
        """The cells of a table's columns to learn from."""
        columns: dict[str, list[object]] = {}
        for position, cells in self._candidates.items():
            name = self.sheet.names[position]
            if self._like or (_has_values(cells) and name not in self.empty_columns):
                columns[unused_name(name.strip() or "unnamed", columns)] = cells
        if self._like:
            return self._columns_like(self._like, columns)
        if not columns:
            raise ValueError(f"{self.sheet.path} has no column to learn from, beside the labels.")
        return columns

    def _columns_like(self, job: "Job", own: dict[str, list[object]]) -> dict[str, list[object]]:
        """The job's columns among these. The model tells if it needs one that is missing."""
        by_name = {name.casefold(): cells for name, cells in own.items()} | own
        columns = {}
        for name in job.columns:
            if cells := by_name.get(name) or by_name.get(name.casefold()):
                columns[name] = cells
        if not columns:
            raise ValueError(
                f"{self.sheet.path} has none of the job's columns: {some(list(job.columns), 10)}."
            )
        return columns

    @cached_property
    def features(self) -> "pd.DataFrame | pd.Series":
        """The rows as the library takes them."""
        if not self.is_folder:
            return self._pandas.DataFrame(self.columns)
        files = self.row_names
        folder = self.sheet.path.resolve()
        paths = [folder / str(file) for file in files]
        return self._pandas.Series(paths, row_index(files), name="picture")

    def _cells(self, position: int | None) -> list[object]:
        """A column in the rows that are not empty, with None at gaps."""
        if position is None:
            return [None] * len(self._rows)
        cells = (self.sheet.columns[position][row] for row in self._rows)
        return [None if is_blank(cell) else cell for cell in cells]

    def _series(self, values: Sequence[object] | np.ndarray) -> "pd.Series":
        return self._pandas.Series(values, self.features.index, object)

    def _classes(self, position: int | None) -> np.ndarray:
        """A column's classes, with None wherever the library finds no label."""
        class_of = self._spellings.class_of
        class_of_text = cache(class_of)
        cells = self._cells(position)
        found = (class_of_text(cell) if isinstance(cell, str) else class_of(cell) for cell in cells)
        names = np.fromiter(found, object)
        options = self._options
        labels = read_labels(names, range(len(names)), options.classes, marker_of(options))
        if labels is None:
            return np.full(len(names), None)
        names[~labels.labeled] = None
        return names

    def class_named(self, name: str | None) -> Hashable:
        """The class that an option names, as --classes or the file spells it."""
        return self._spellings.class_of(name)

    @cached_property
    def label_array(self) -> np.ndarray:
        """The label column's classes, with None at gaps. An earlier prediction is a gap too."""
        classes = self._classes(self._label)
        classes[self.is_predicted] = None
        return classes

    def labels(self) -> "pd.Series":
        """The same, by the rows' names."""
        return self._series(self.label_array)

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
            source = self._series(self._classes(position))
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
        sign = self._percent_sign(len(known))
        if sign:
            cells = [f"{Decimal(repr(cell)).scaleb(2):f}{sign}" for cell in cells]
        is_text = bool(sign) or format_of(self._options.output) is DelimitedFile
        if self._has_decimal_comma and is_text:
            return [str(cell).replace(".", ",") for cell in cells]
        return cells

    def _percent_sign(self, n_numbers: int) -> str:
        """The sign with the space before it, if at least half of the numbers have one, or ""."""
        texts = (str(cell).strip() for cell in self._cells(self._label))
        percents = [text for text in texts if text.endswith("%")]
        if 2 * len(percents) < n_numbers:
            return ""
        number = percents[0].removesuffix("%").rstrip()
        return percents[0].removeprefix(number)

    def class_cells(self, classes: Sequence[object]) -> list[object]:
        """Classes as the file writes them: a number among numbers, or a list among lists."""
        old_cells = self._cells(self._label)
        examples = old_cells
        if self._like and not _has_values(old_cells):
            examples = self._like._cells(self._like._label)
        cell_of: dict[object, object] = {}
        # Of a class's spellings, the shortest comes last and wins, as it has no stray spaces.
        for cell in sorted(examples, key=lambda cell: -len(str(cell))):
            cell_of[self._spellings.class_of(cell)] = cell
        are_lists = any(isinstance(cell, list) for cell in examples)
        types = set(map(type, examples)) - {type(None)}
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


def _has_values(cells: list[object]) -> bool:
    return any(cell is not None for cell in cells)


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
        skips_spaces=options.skips_spaces,
    )
