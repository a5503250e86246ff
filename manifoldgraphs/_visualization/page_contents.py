"""The explorer's rows and graph: texts and columns, the map, edges and local geometry.

The page holds some `rows` of the graph, in rising order, and names each by its place among them.
Each public function returns a part of the page's JSON, whose keys the scripts in ``static/`` read.
"""

from collections.abc import Hashable
from itertools import pairwise
from typing import NamedTuple

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from .._inspection.details import Details, NodeValues, as_text, unused_name
from .._networkx.annotations import Covariance, Directions
from .._networkx.source import Source
from .colors import (
    MOST_FIXED_COLORS,
    SCORE_COLORMAPS,
    class_anchors,
    class_colors,
    distinct_names,
    fixed_colors,
)
from .edge_layout import strongest_edges
from .page_predictions import NodePredictions, nan_to_none

_MOST_ATTRIBUTE_CELLS = 200_000  # These take about a megabyte.
_MOST_EDGES = 30_000  # Up to here, the page holds every edge.
_MOST_DESCRIBED_EDGES = 5000  # Up to here, it holds their attributes too.
_STRONGEST_NEIGHBORS = 8  # Of a larger graph, it holds this many edges for each row.


def row_contents(
    source: Source, predicted: NodePredictions, details: Details, rows: NDArray[np.intp]
) -> dict[str, object]:
    """The rows' names, text and columns, and the marks that a campaign gave them."""
    marks = {}
    for name in "audited", "skipped":
        if name in source.columns:
            marks[name] = np.flatnonzero(source.columns[name][rows]).tolist()

    # The page's CSV has columns of its own, and no column of the user's may share their names.
    reserved = ["row", "prediction", "labeled", "given", "proposed", *predicted.numbers, *marks]
    if marks:
        reserved.append("source")
    text = None
    if details.text is not None:
        text = _cells(details.text, rows)
        reserved.append("text")

    columns: dict[str, list[str]] = {}
    for name, values in details.columns.items():
        columns[unused_name(name, [*reserved, *columns])] = _cells(values, rows)

    attributes = []
    every_node = np.arange(len(source.graph.nodes))
    for name in _attribute_names(source, predicted, rows):
        cells = _cells(NodeValues(source.column(name), every_node), rows)
        is_shown_already = cells in (text, columns.get(str(name)))
        if not is_shown_already:
            heading = unused_name(str(name), [*reserved, *columns])
            columns[heading] = cells
            attributes.append(heading)

    nodes = source.graph.nodes
    return {
        "total": len(nodes),
        "names": distinct_names([nodes[row] for row in rows.tolist()]),
        "text": text,
        "columns": list(columns.items()),
        "attributes": attributes,
        "marks": marks,
    }


def _attribute_names(
    source: Source, predicted: NodePredictions, rows: NDArray[np.intp]
) -> list[str]:
    """The nodes' own attributes, as many as fit, less those that the page shows in other ways."""
    if source.G is None:
        names = [name for name in source.columns if name == "decision_set"]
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

    names = [name for name in dict.fromkeys(names) if name not in shown_otherwise]
    return names[: _MOST_ATTRIBUTE_CELLS // len(rows)]


def _is_plain(value: object) -> bool:
    """Whether an attribute's value can be read as text, as an array or an annotation cannot."""
    return isinstance(value, np.generic) or not hasattr(value, "__array__")


def _cells(values: NodeValues, rows: NDArray[np.intp]) -> list[str]:
    return ["" if value is None else str(value) for value in values.take(rows)]


def map_contents(
    predicted: NodePredictions, points: NDArray[np.float64], rows: NDArray[np.intp]
) -> dict[str, object]:
    """Where the rows lie, and how they can be coloured."""
    points = points[rows]
    labels = predicted.classes.subset(rows)
    x, y = np.rint(points).astype(int).T.tolist()

    numbers = {}
    shades = {}
    for name, all_values in predicted.numbers.items():
        values = all_values[rows]
        if name in SCORE_COLORMAPS:
            values = values.round(4)
        numbers[name] = nan_to_none(values)
        shades[name] = _shades(SCORE_COLORMAPS.get(name, "viridis"))

    return {
        "x": x,
        "y": y,
        "classes": distinct_names(labels.classes.tolist()),
        "colors": class_colors(points, labels),
        "palettes": [fixed_colors(count) for count in range(MOST_FIXED_COLORS + 1)],
        "anchors": list(class_anchors(points, labels).values()),
        "codes": labels.codes.tolist(),
        "labeled": np.flatnonzero(predicted.labeled[rows]).tolist(),
        "numbers": numbers,
        "shades": shades,
    }


def _shades(colormap_name: str) -> list[str]:
    """Evenly spaced colours of one of Matplotlib's colour maps."""
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    colormap = colormaps[colormap_name]
    return [to_hex(colormap(level)) for level in np.linspace(0, 1, 64)]


def edge_contents(source: Source, rows: NDArray[np.intp]) -> dict[str, object]:
    """Each row's neighbours, strongest first, and what is known of a small graph's edges."""
    weights = source.graph.adjacency[rows][:, rows]
    n_edges = weights.nnz / 2
    most_neighbors = len(rows)
    if n_edges > _MOST_EDGES:
        most_neighbors = _STRONGEST_NEIGHBORS
    kept = strongest_edges(weights, most_neighbors)
    ends = kept.indices.tolist()
    neighbors = [ends[start:stop] for start, stop in pairwise(kept.indptr.tolist())]

    contents: dict[str, object] = {"neighbors": neighbors, "strongest": None}
    if kept.nnz < weights.nnz:
        contents["strongest"] = most_neighbors
    if n_edges <= _MOST_DESCRIBED_EDGES:
        contents["edges"] = [
            [_describe_edge(source, row, end) for end in rows[places]]
            for row, places in zip(rows, neighbors, strict=True)
        ]
    return contents


def _describe_edge(source: Source, row: int, end: int) -> str:
    """The attributes of every edge between two nodes, with an arrow if it has a direction."""
    G = source.G
    if G is None:
        return f"weight {source.graph.weights[row, end]:.3g}"
    node = source.graph.nodes[row]
    neighbor = source.graph.nodes[end]
    outgoing = _edge_attributes(G, node, neighbor)
    if not G.is_directed():
        return "; ".join(outgoing)
    incoming = _edge_attributes(G, neighbor, node)
    return "; ".join([f"→ {text}" for text in outgoing] + [f"← {text}" for text in incoming])


def _edge_attributes(G: nx.Graph, start: Hashable, end: Hashable) -> list[str]:
    """One text for each edge from `start` to `end`. Only a multigraph has more than one."""
    if not G.has_edge(start, end):
        return []
    records = [G[start][end]]
    if G.is_multigraph():
        records = list(G[start][end].values())
    texts = []
    for record in records:
        cells = [f"{name} {as_text(value)}" for name, value in record.items() if _is_plain(value)]
        texts.append(", ".join(cells))
    return texts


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
    for place, fit in fits.items():
        chosen[place] = [place_of.get((id(fit.data), row)) for row in fit.rows.tolist()]
        hundredths[place] = np.rint(100 * fit.coefficients).astype(int).tolist()
    return {"directions": chosen, "hundredths": hundredths}


class _CovarianceSummary(NamedTuple):
    """What the page shows of a local covariance.

    Attributes
    ----------
    deviations : list
        The standard deviations along its first five axes, which show how flat it is.
    on_map : list
        The entries xx, xy and yy of the covariance of its rows' positions on the map.
    entries : list
        The matrix itself, if the data has at most three columns.
    """

    deviations: list[float]
    on_map: list[int]
    entries: list[list[float]]


def covariance_contents(
    source: Source, points: NDArray[np.float64], rows: NDArray[np.intp]
) -> dict[str, object]:
    """The local covariances of a Hellinger graph. Rows that share one refer to the same entry."""
    column = source.column("covariance")
    covariances = [column[row] for row in rows.tolist()]
    distinct = {id(each): each for each in covariances if isinstance(each, Covariance)}
    if not distinct:
        return {}

    # A covariance names rows of the data, of which a part of a Graph has only some as nodes.
    node_of = {}
    for node, data_row in enumerate(source.column("row")):
        if isinstance(data_row, int | np.integer):
            node_of[int(data_row)] = node
    summaries = []
    for covariance in distinct.values():
        members = [node_of[row] for row in covariance.rows.tolist() if row in node_of]
        summaries.append(_summarize_covariance(covariance, points[members]))

    entry_of = {key: entry for entry, key in enumerate(distinct)}
    return {
        "covarianceOf": [entry_of.get(id(covariance)) for covariance in covariances],
        "covariances": summaries,
    }


def _summarize_covariance(
    covariance: Covariance, member_points: NDArray[np.float64]
) -> _CovarianceSummary:
    factor = covariance.factor()
    n_columns = factor.shape[1]
    # The small Gram matrix of the rows has the same leading eigenvalues as the covariance.
    variances = np.linalg.eigvalsh(factor @ factor.T)[::-1][: min(5, n_columns)]
    deviations = np.sqrt(np.maximum(variances, 0) + covariance.ridge)

    on_map = np.zeros(3)
    if len(member_points) > 1:
        on_map = np.cov(member_points.T)[np.triu_indices(2)]
    entries = []
    if n_columns <= 3:
        entries = [_three_digits(row) for row in np.asarray(covariance)]
    return _CovarianceSummary(
        _three_digits(deviations), np.rint(on_map).astype(int).tolist(), entries
    )


def _three_digits(values: NDArray[np.float64]) -> list[float]:
    return [float(f"{value:.3g}") for value in values.tolist()]
