"""The rows as the screen shows them, and as its download lists them."""

import csv
import io
from typing import Any

import numpy as np

from .._inputs.files.delimited import no_formula
from .._inspection.details import Thumbnails, as_text, read_details, unused_name
from .._networkx.source import Source


class RowDisplay:
    """Each row's text, picture and columns."""

    def __init__(self, source: Source, text: Any, images: Any, data: Any) -> None:
        self._nodes, details = source.graph.nodes, read_details(source, text, data)
        self._text, self._columns = details.text, details.columns
        self._images = Thumbnails.of(source, images)

    def describe(self, position: int, side: int) -> dict[str, Any]:
        """A row as JSON, with its picture at most `side` pixels wide and high, or none for 0."""
        if position >= len(self._nodes):  # It was added after the screen was opened.
            return {"text": None, "image": None, "columns": []}
        at = np.array([position])
        columns = [(name, as_text(cells.take(at)[0])) for name, cells in self._columns.items()]
        try:
            image = self._images.uri(position, side) if self._images and side else None
        except ValueError as error:  # One bad file must not end the labelling.
            image, columns = None, [("image", str(error)), *columns]
        text = self._text and as_text(self._text.take(at)[0])
        return {"text": text, "image": image, "columns": columns}

    def csv(self, result: Any) -> str:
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
