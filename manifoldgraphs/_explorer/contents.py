"""Everything that the page shows, as plain lists. It holds no other data."""

from typing import Any

import numpy as np
from scipy import sparse

from .._drawing.coloring import MEASURES
from .._drawing.palette import class_anchors, class_colors, class_names
from .._drawing.strongest import strongest_edges
from .._explain.walks import main_sources
from .._inputs.labels import UNLABELED, Labels
from .._report.details import Details, NodeValues, unused_name
from .._selection.suspect import find_suspects
from .answers import Answers

LISTED = 200  # The length of the lists of the least sure and the most novel rows.
_NEIGHBORS = 8  # What fits beside the map.
_SOURCES = 3
_SHADES = 64
_GRID = 100_000  # Positions are whole numbers up to this: short, and fine enough to zoom far.
_OWN_COLUMNS = "row prediction confidence novelty labeled given proposed text".split()  # noqa: SIM905


def choose_rows(answers: Answers, most: int) -> np.ndarray:
    """All rows, or the labelled ones, the heads of the page's lists, and others at random."""
    n_rows, n_labeled = len(answers.labeled), answers.labeled.sum()
    ranks, free = np.random.default_rng(0).random(n_rows), np.flatnonzero(~answers.labeled)
    for name, sign in ("confidence", 1), ("novelty", -1):
        if name in answers.numbers:
            order = np.argsort(sign * answers.numbers[name][free], kind="stable")
            ranks[free[order[: min(LISTED, most // 10)]]] = -1
    ranks[answers.labeled] = -2
    return np.sort(np.argsort(ranks, kind="stable")[: max(most, n_labeled + most // 10)])


def map_contents(answers: Answers, points: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
    """Where some rows lie, and how they can be coloured."""
    points, known = points[rows] - points[rows].min(axis=0), answers.classes.subset(rows)
    spots = np.rint(points / (points.max() or 1) * _GRID).astype(int)
    return {
        "x": spots[:, 0].tolist(),
        "y": spots[:, 1].tolist(),
        "classes": class_names(known.classes.tolist()),
        "colors": class_colors(points, known),
        "anchors": list(class_anchors(points, known).values()),
        "codes": known.codes.tolist(),
        "labeled": np.flatnonzero(answers.labeled[rows]).tolist(),
        "numbers": {name: _rounded(values[rows], name) for name, values in answers.numbers.items()},
        "shades": {name: _shades(MEASURES.get(name, "viridis")) for name in answers.numbers},
        "listed": LISTED,
    }


def reasons(answers: Answers, weights: sparse.csr_array, rows: np.ndarray) -> dict[str, Any]:
    """Some rows' neighbours, sources, runners-up and suspect labels. All refer to those rows."""
    near, prediction = strongest_edges(weights[rows][:, rows], _NEIGHBORS), answers.prediction
    found: dict[str, Any] = {
        "neighbors": [ends.tolist() for ends in np.split(near.indices, near.indptr[1:-1])],
        "suspects": [],
    }
    if prediction is None:
        return found
    place = np.cumsum(np.isin(np.arange(len(answers.labeled)), rows)) - 1
    sources = main_sources(prediction, answers.classes.codes, _SOURCES)[rows]
    found["sources"] = [place[some[some >= 0]].tolist() for some in sources]
    if isinstance(prediction.labels, Labels):
        found["given"] = prediction.labels.codes[answers.labeled].tolist()
        suspects, proposed, _ = find_suspects(prediction)
        code_of = {name: code for code, name in enumerate(prediction.labels.classes.tolist())}
        pairs = zip(place[suspects].tolist(), proposed.tolist(), strict=True)
        found["suspects"] = [(row, code_of[name]) for row, name in pairs]
    if isinstance(prediction.labels, Labels) and answers.is_shown:
        rivals, codes = prediction.values_at(rows), answers.classes.codes[rows]
        rivals[np.arange(len(rows)), codes] = 0
        chances = rivals.max(axis=1).round(2)
        is_named = (chances > 0) & (codes != UNLABELED)
        found["runnersUp"] = np.where(is_named, rivals.argmax(axis=1), UNLABELED).tolist()
        found["runnerUpChances"] = chances.tolist()
    return found


def row_contents(nodes: Any, details: Details, rows: np.ndarray) -> dict[str, Any]:
    """Some rows' names, text and columns. The columns' names differ from those the CSV adds."""
    columns: dict[str, list[str]] = {}
    taken = [name for name in _OWN_COLUMNS if name != "text" or details.text]
    for name, cells in details.columns.items():
        columns[unused_name(name, [*taken, *columns])] = _strings(cells, rows)
    return {
        "total": len(nodes),
        "names": class_names([nodes[row] for row in rows.tolist()]),
        "text": details.text and _strings(details.text, rows),
        "columns": list(columns.items()),
    }


def _strings(cells: NodeValues, rows: np.ndarray) -> list[str]:
    return ["" if value is None else str(value) for value in cells.take(rows)]


def _rounded(values: np.ndarray, name: str) -> list[float | None]:
    values = values.round(4) if name in MEASURES else values
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def _shades(name: str) -> list[str]:
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    return [to_hex(colormaps[name](level)) for level in np.linspace(0, 1, _SHADES)]
