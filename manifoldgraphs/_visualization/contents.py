"""The rows that a page holds, where they lie and what they say. All of it is plain lists."""

from typing import Any

import numpy as np

from .._inspection.details import Details, NodeValues, unused_name
from .._networkx.source import Source
from .coloring import MEASURES
from .palette import MOST_FIXED, class_anchors, class_colors, class_names, class_styles
from .shown import Shown

_SHADES = 64
_GRID = 100_000  # Positions are whole numbers up to this: short, and fine enough to zoom far.
_MOST_ATTRIBUTE_CELLS = 200_000  # About a megabyte.
_MARKS = "audited", "skipped"
_CSV_COLUMNS = "row", "prediction", "labeled", "given", "proposed"


def choose_rows(shown: Shown, most: int) -> np.ndarray:
    """All rows, or the labelled ones, the least sure, the most novel, and others at random."""
    n_rows, n_labeled = len(shown.labeled), shown.labeled.sum()
    ranks, free = np.random.default_rng(0).random(n_rows), np.flatnonzero(~shown.labeled)
    for name, sign in ("confidence", 1), ("novelty", -1):
        if name in shown.numbers:
            order = np.argsort(sign * shown.numbers[name][free], kind="stable")
            ranks[free[order[: most // 20]]] = -1
    ranks[shown.labeled] = -2
    return np.sort(np.argsort(ranks, kind="stable")[: max(most, n_labeled + most // 10)])


def on_grid(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """All points, on the scale at which the page's rows fill the grid."""
    return (points - points[rows].min(axis=0)) / (np.ptp(points[rows], axis=0).max() or 1) * _GRID


def map_contents(shown: Shown, points: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
    """Where some rows lie, and how they can be coloured."""
    points, known = points[rows], shown.classes.subset(rows)
    x, y = np.rint(points).astype(int).T.tolist()
    return {
        "x": x,
        "y": y,
        "classes": class_names(known.classes.tolist()),
        "colors": class_colors(points, known),
        "palettes": [class_styles(count)[0] for count in range(MOST_FIXED + 1)],
        "anchors": list(class_anchors(points, known).values()),
        "codes": known.codes.tolist(),
        "labeled": np.flatnonzero(shown.labeled[rows]).tolist(),
        "numbers": {
            name: with_gaps(values[rows].round(4) if name in MEASURES else values[rows])
            for name, values in shown.numbers.items()
        },
        "shades": {name: _shades(MEASURES.get(name, "viridis")) for name in shown.numbers},
    }


def row_contents(
    source: Source, shown: Shown, details: Details, rows: np.ndarray
) -> dict[str, Any]:
    """Some rows' names, text, columns and marks. No column has a name that the CSV adds."""
    nodes = source.graph.nodes
    columns: dict[str, list[str]] = {}
    marks = {name: source.columns[name][rows] for name in _MARKS if name in source.columns}
    taken = [*_CSV_COLUMNS, *shown.numbers, *marks, *(["source"] if marks else [])]
    taken += ["text"] if details.text else []
    text = details.text and _strings(details.text, rows)
    for name, values in details.columns.items():
        columns[unused_name(name, [*taken, *columns])] = _strings(values, rows)
    n_own = len(columns)
    for name, values in _attributes(source, shown, rows).items():
        if (cells := _strings(values, rows)) not in (text, columns.get(name)):
            columns[unused_name(name, [*taken, *columns])] = cells
    return {
        "total": len(nodes),
        "names": class_names([nodes[row] for row in rows.tolist()]),
        "text": text,
        "columns": list(columns.items()),
        "attributes": list(columns)[n_own:],
        "marks": {name: np.flatnonzero(flags).tolist() for name, flags in marks.items()},
    }


def is_plain(value: Any) -> bool:
    """Whether an attribute's value can be read as text, as an array or an annotation cannot."""
    return isinstance(value, np.generic) or not hasattr(value, "__array__")


def with_gaps(values: np.ndarray) -> list[Any]:
    """A list with None for NaN, which JSON lacks."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def _attributes(source: Source, shown: Shown, rows: np.ndarray) -> dict[str, NodeValues]:
    """The nodes' own attributes, as many as fit, less those that the page shows in other ways."""
    names = [name for name in source.columns if name == "decision_set"]
    if source.G is not None:
        records = list(source.G.nodes.values())
        names = list({n: 0 for row in rows for n, v in records[row].items() if is_plain(v)})
    known = {"row"} if "builder" in source.attributes else set()
    known |= {n for n in shown.numbers if not any(isinstance(v, str) for v in source.column(n))}
    known |= {"prediction", "labeled", "reached"} if shown.labeled.any() else set()
    names = [name for name in names if name not in known][: _MOST_ATTRIBUTE_CELLS // len(rows)]
    order = np.arange(len(shown.labeled))
    return {str(name): NodeValues(source.column(name), order) for name in names}


def _strings(values: NodeValues, rows: np.ndarray) -> list[str]:
    return ["" if value is None else str(value) for value in values.take(rows)]


def _shades(name: str) -> list[str]:
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    return [to_hex(colormaps[name](level)) for level in np.linspace(0, 1, _SHADES)]
