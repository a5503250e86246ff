"""The explorer's rows and graph: texts and columns, colours, edges and chosen directions.

The page holds some `rows` of the graph, in rising order, and names each by its place among them.
Each public function returns a part of the page's JSON, whose keys the scripts in ``static/`` read.
"""

from collections.abc import Hashable
from itertools import pairwise

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from .._inputs.weights import entry_rows
from .._inspection.details import Details, NodeValues, as_text, read_column
from .._inspection.tables import unused_name
from .._networkx.annotations import Directions
from .._networkx.source import Source
from .colors import (
    MOST_DISTINCT_COLORS,
    MOST_FIXED_COLORS,
    NUMBERED_SETS,
    SCORE_COLORMAPS,
    class_colors,
    distinct_names,
    fixed_colors,
)
from .edge_layout import strongest_edges
from .page_predictions import NodePredictions, nan_to_none

_MOST_ATTRIBUTE_CELLS = 500_000  # These take a few megabytes.
_MOST_EDGE_CELLS = 2_500_000  # Enough for three attributes of the largest page's edges.
_MOST_EDGES = 30_000  # Up to here, the page holds every edge.
_STRONGEST_NEIGHBORS = 8  # Of a larger graph, it holds this many edges for each row.
_FOUND_ATTRIBUTES = (*NUMBERED_SETS, "dimension")  # Those that a model can have.


def row_contents(
    source: Source,
    predicted: NodePredictions,
    details: Details,
    color: object,
    rows: NDArray[np.intp],
) -> dict[str, object]:
    """The rows' names, text and columns, what first colours them, and a campaign's marks."""
    marks = {}
    for name in "audited", "skipped":
        if name in source.columns:
            marks[name] = np.flatnonzero(source.columns[name][rows]).tolist()

    # The page's CSV has columns of its own, and no column of the user's may share their names.
    reserved = ["row", "prediction", "labeled", "given", "proposed", "latest_confidence"]
    reserved.extend([*predicted.numbers, *marks])
    if marks:
        reserved.append("source")
    text = None
    if details.text is not None:
        text = _cells(details.text, rows)
        reserved.append("text")

    columns: dict[str, list[str]] = {}
    colorings: dict[str, str] = {}  # For each name that `color` may be, its key in the page's menu.

    def add_column(name: str, cells: list[str]) -> str:
        heading = unused_name(name, [*reserved, *columns])
        columns[heading] = cells
        key = f"column:{heading}"
        colorings.setdefault(name, key)
        return key

    for name, values in details.columns.items():
        add_column(name, _cells(values, rows))

    attributes = _attribute_names(source, predicted, rows)
    # What is to colour the map comes first, and so always finds room.
    wanted = color if isinstance(color, str) else "manifold"
    attributes.sort(key=lambda name: name != wanted)
    n_kept = max(_MOST_ATTRIBUTE_CELLS // len(rows), 1)
    every_node = np.arange(len(source.graph.nodes))
    for attribute in attributes[:n_kept]:
        cells = _cells(NodeValues(source.column(attribute), every_node), rows)
        is_shown_already = cells in (text, columns.get(str(attribute)))
        if not is_shown_already:
            add_column(str(attribute), cells)

    colorings.update({name: name for name in predicted.numbers})
    if len(predicted.classes.classes):
        colorings["class"] = "class"
    if color is None:
        first_coloring = None if predicted.labeled.any() else colorings.get("manifold")
    elif not isinstance(color, str):
        values = read_column(color, source.graph.nodes, "color")
        name = getattr(color, "name", None) or "color"
        first_coloring = add_column(str(name), _cells(values, rows))
    elif color in colorings:
        first_coloring = colorings[color]
    else:
        raise ValueError(
            f"Cannot colour by {color!r}. Give one value a row, or a name among {list(colorings)}."
        )

    nodes = source.graph.nodes
    return {
        "total": len(nodes),
        "names": distinct_names([nodes[row] for row in rows.tolist()]),
        "text": text,
        "columns": list(columns.items()),
        "omittedColumns": [str(name) for name in attributes[n_kept:]],
        "color": first_coloring,
        "marks": marks,
    }


def _attribute_names(
    source: Source, predicted: NodePredictions, rows: NDArray[np.intp]
) -> list[str]:
    """The nodes' own attributes, less those that the page shows in other ways."""
    if source.G is None:
        names = [name for name in _FOUND_ATTRIBUTES if source.column(name)[0] is not None]
    else:
        records = list(source.G.nodes.values())
        names = [name for row in rows for name, value in records[row].items() if _is_plain(value)]

    shown_otherwise = set()
    if "builder" in source.attributes:
        shown_otherwise.add("row")
    if predicted.labeled.any():
        shown_otherwise.update(["prediction", "labeled", "reached"])
    for name in predicted.numbers:
        # A Graph's own "confidence" in words is not the number that the page has under that name.
        if not any(isinstance(value, str) for value in source.column(name)):
            shown_otherwise.add(name)

    return [name for name in dict.fromkeys(names) if name not in shown_otherwise]


def _is_plain(value: object) -> bool:
    """Whether an attribute's value can be read as text, as an array or an annotation cannot."""
    return isinstance(value, np.generic) or not hasattr(value, "__array__")


def _cells(values: NodeValues, rows: NDArray[np.intp]) -> list[str]:
    return ["" if value is None else str(value) for value in values.take(rows)]


def color_contents(
    predicted: NodePredictions, points: NDArray[np.float64], rows: NDArray[np.intp]
) -> dict[str, object]:
    """The rows' classes and numbers, and the colours for those and for any column."""
    labels = predicted.classes.subset(rows)
    numbers = {}
    for name, all_values in predicted.numbers.items():
        values = all_values[rows]
        if name in SCORE_COLORMAPS:
            values = values.round(4)
        numbers[name] = nan_to_none(values)

    colormaps = {**SCORE_COLORMAPS, "other": "viridis"}
    palette_sizes = [*range(1, MOST_FIXED_COLORS + 1), MOST_DISTINCT_COLORS]
    return {
        "classes": distinct_names(labels.classes.tolist()),
        "codes": labels.codes.tolist(),
        "colors": class_colors(points[rows], labels),
        "labeled": np.flatnonzero(predicted.labeled[rows]).tolist(),
        "numbers": numbers,
        "palettes": [fixed_colors(size) for size in palette_sizes],
        "shades": {name: _shades(colormap) for name, colormap in colormaps.items()},
    }


def _shades(colormap_name: str) -> list[str]:
    """Evenly spaced colours of one of Matplotlib's colour maps."""
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    colormap = colormaps[colormap_name]
    return [to_hex(colormap(level)) for level in np.linspace(0, 1, 64)]


def edge_contents(source: Source, rows: NDArray[np.intp]) -> dict[str, object]:
    """Each row's neighbours, strongest first, and the attributes of the edges to them.

    A row and one of its neighbours make a link. Each attribute is one list, in the links' order.
    """
    from_rows = source.graph.adjacency[rows]
    weights = from_rows[:, rows]
    most_neighbors = len(rows)
    if weights.nnz / 2 > _MOST_EDGES:
        most_neighbors = _STRONGEST_NEIGHBORS
    kept = strongest_edges(weights, most_neighbors)
    places = kept.indices.tolist()
    contents: dict[str, object] = {
        "neighbors": [places[start:stop] for start, stop in pairwise(kept.indptr.tolist())],
        "degrees": np.diff(from_rows.indptr).tolist(),
        "strongest": most_neighbors if kept.nnz < weights.nnz else None,
        "edgeColumns": [],
        "omittedEdgeColumns": [],
        "edgeCounts": None,
        "arrows": "",
    }
    if kept.nnz == 0:
        return contents

    starts = rows[entry_rows(kept)]
    ends = rows[kept.indices]
    if source.G is None:
        values = np.ravel(source.graph.weights[starts, ends]).tolist()
        contents["edgeColumns"] = [["weight", [f"{value:.3g}" for value in values]]]
        return contents
    nodes = source.graph.nodes
    links = [(nodes[start], nodes[end]) for start, end in zip(starts, ends, strict=True)]
    return contents | _edge_attributes(source.G, links)


def _edge_attributes(G: nx.Graph, links: list[tuple[Hashable, Hashable]]) -> dict[str, object]:
    """The attributes of every edge of each link, and which way each edge points if it does."""
    records = []
    counts = []
    arrows = []
    for node, neighbor in links:
        outgoing = _edges_between(G, node, neighbor)
        incoming = []
        if G.is_directed():
            incoming = _edges_between(G, neighbor, node)
            arrows.append("→" * len(outgoing) + "←" * len(incoming))
        records.extend(outgoing + incoming)
        counts.append(len(outgoing) + len(incoming))

    plain_names = (name for record in records for name in record if _is_plain(record[name]))
    names = list(dict.fromkeys(plain_names))
    n_kept = _MOST_EDGE_CELLS // len(records)
    columns = []
    for name in names[:n_kept]:
        values = [record.get(name) for record in records]
        cells = [as_text(value) if _is_plain(value) else "" for value in values]
        columns.append([str(name), cells])
    return {
        "edgeColumns": columns,
        "omittedEdgeColumns": [str(name) for name in names[n_kept:]],
        "edgeCounts": None if set(counts) == {1} else counts,
        "arrows": "".join(arrows),
    }


def _edges_between(G: nx.Graph, start: Hashable, end: Hashable) -> list[dict[Hashable, object]]:
    """The attributes of each edge from `start` to `end`. Only a multigraph has more than one."""
    found = G.get_edge_data(start, end)
    if found is None:
        return []
    if G.is_multigraph():
        return list(found.values())
    return [found]


def direction_contents(source: Source, rows: NDArray[np.intp]) -> dict[str, object]:
    """The rows that each row of an M-fitted graph chose, and their coefficients in hundredths."""
    column = source.column("directions")
    fits = {}
    for place, row in enumerate(rows.tolist()):
        if isinstance(column[row], Directions):
            fits[place] = column[row]
    if not fits:
        return {}

    # A fit names rows of its own data, and a Graph may join nodes that come from several.
    place_of = {(id(fit.data), fit.row): place for place, fit in fits.items()}
    chosen: list[list[int | None]] = [[] for _ in rows]
    hundredths: list[list[int]] = [[] for _ in rows]
    joined: list[list[bool]] = [[] for _ in rows]
    weights = source.graph.adjacency[rows][:, rows]
    for place, fit in fits.items():
        chosen[place] = [place_of.get((id(fit.data), row)) for row in fit.rows.tolist()]
        hundredths[place] = np.rint(100 * fit.coefficients).astype(int).tolist()
        # The coefficient does not tell whether there is an edge, which either row may have made.
        neighbors = weights.indices[weights.indptr[place] : weights.indptr[place + 1]].tolist()
        joined[place] = [end in neighbors for end in chosen[place]]
    return {"directions": chosen, "hundredths": hundredths, "joined": joined}
