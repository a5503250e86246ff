"""The rows as the screen shows them, and as its download lists them."""

import csv
import io
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._inputs.files.delimited import no_formula
from .._inspection.details import NodeValues, Thumbnails, as_text, read_details
from .._inspection.tables import unused_name
from .._networkx.source import Source

if TYPE_CHECKING:
    from pandas import DataFrame

_LONGEST_LIST = 20  # More numbers in one cell are an embedding, which nobody reads.


class Row(NamedTuple):
    """What the screen shows of a row. The image is a data URI."""

    text: str | None
    image: str | None
    columns: list[tuple[str, str]]


class RowDisplay:
    """Each row's text, picture and columns."""

    def __init__(self, source: Source, text: object, images: object, data: object) -> None:
        details = read_details(source, text, data)
        self._nodes = source.graph.nodes
        self._text = details.text
        self._is_models_text = text is None
        self._columns = details.columns
        self._images = Thumbnails.of(source, images)

    def describe(self, position: int, side: int) -> Row:
        """A row as JSON, with its picture at most `side` pixels wide and high, or none for 0."""
        if position >= len(self._nodes):  # It was added after the screen was opened.
            return Row(None, None, [])
        at = np.array([position])
        columns = [(name, _as_typed(cells, at)[0]) for name, cells in self._columns.items()]
        try:
            image = self._images.uri(position, side) if self._images and side else None
        except ValueError as error:  # One bad file must not end the labelling.
            image, columns = None, [("image", str(error)), *columns]
        if self._text is None:
            return Row(None, image, columns)
        [text] = _as_typed(self._text, at)
        # A model's text may be several columns in one, and nothing must show twice.
        words_in_cells = {word for _, cell in columns for word in cell.split()}
        if self._is_models_text and columns and words_in_cells.issuperset(text.split()):
            return Row(None, image, columns)
        return Row(text, image, [pair for pair in columns if not text or pair[1] != text])

    def searched_text(self, position: int) -> str:
        """A row's name and cells, in lower case."""
        return self._searched_texts[position] if position < len(self._nodes) else ""

    @cached_property
    def _searched_texts(self) -> list[str]:
        every_row = np.arange(len(self._nodes))
        columns = [cells for cells in (self._text, *self._columns.values()) if cells is not None]
        texts = [_as_typed(cells, every_row) for cells in columns]
        return [" ".join(row).casefold() for row in zip(map(str, self._nodes), *texts, strict=True)]

    def csv(self, result: "DataFrame") -> str:
        """A campaign's result, beside what the screen shows of each row."""
        columns = {"row": result.index.tolist()}
        for name, values in result.items():
            columns[name] = values.astype(object).where(values.notna(), None).tolist()
        n_known = len(self._nodes)
        for name, cells in ({"text": self._text} | self._columns).items():
            if cells is not None:
                added = [None] * (len(result) - n_known)
                columns[unused_name(name, columns)] = cells.take(np.arange(n_known)) + added
        file, lines = io.StringIO(), [list(columns), *zip(*columns.values(), strict=True)]
        csv.writer(file).writerows(map(no_formula, line) for line in lines)
        return file.getvalue()


def _as_typed(cells: NodeValues, positions: np.ndarray) -> list[str]:
    """Some cells as text. A person may decide by any digit, so none is rounded away."""
    is_single = "float32" in str(getattr(cells.values, "dtype", "")).lower()
    texts = []
    for cell in cells.take(positions):
        if isinstance(cell, float | np.floating):
            texts.append(str(np.float32(cell) if is_single else cell).removesuffix(".0"))
        elif _is_vector(cell):
            texts.append(f"{len(cell):,} numbers")
        else:
            texts.append(as_text(cell))
    return texts


def _is_vector(cell: object) -> bool:
    if not isinstance(cell, list | np.ndarray):
        return False
    return len(cell) > _LONGEST_LIST and isinstance(cell[0], Real)
