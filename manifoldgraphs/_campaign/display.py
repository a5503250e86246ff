"""The rows as the screen shows them, and as its download lists them."""

import csv
import io
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._inputs.files.delimited import no_formula
from .._inspection.details import Thumbnails, as_text, read_details, unused_name
from .._networkx.source import Source

if TYPE_CHECKING:
    from pandas import DataFrame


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
        self._columns = details.columns
        self._images = Thumbnails.of(source, images)

    def describe(self, position: int, side: int) -> Row:
        """A row as JSON, with its picture at most `side` pixels wide and high, or none for 0."""
        if position >= len(self._nodes):  # It was added after the screen was opened.
            return Row(None, None, [])
        at = np.array([position])
        columns = [(name, as_text(cells.take(at)[0])) for name, cells in self._columns.items()]
        try:
            image = self._images.uri(position, side) if self._images and side else None
        except ValueError as error:  # One bad file must not end the labelling.
            image, columns = None, [("image", str(error)), *columns]
        text = None if self._text is None else as_text(self._text.take(at)[0])
        return Row(text, image, columns)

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
