"""The edges and the nodes of a picture."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._inputs.labels import Labels
from .._learners.systems import degrees_of
from .._networkx.convert import upper_edges
from .colors import (
    BLUE,
    DARK,
    GREY,
    SCORE_COLORMAPS,
    Coloring,
    class_anchors,
    class_colors,
    class_markers,
    distinct_names,
    short_name,
)

if TYPE_CHECKING:
    from .canvas import Canvas

MAX_EDGES = 10_000  # More edges would be a grey wash, and slow to draw.

_MOST_BOLD_EDGES = 25  # So many edges between classes can still be followed one by one.
_MOST_INK = 50  # All edges together may weigh as much as this many lines across the picture.
_MOST_UNBATCHED_EDGES = 2000  # Up to here each edge is a line of its own, which is fast enough.
_MOST_CLASS_NAMES = 200  # More names on one picture could not be read.
_DARKEST_UNDER_RING = 0.15  # The least mean of red, green and blue on which black shows.
_ABOVE_NODES = 40  # A zorder above every ordinary layer.


def draw_edges(
    canvas: Canvas,
    weights: sparse.csr_array,
    points: NDArray[np.float64],
    classes: Labels | None = None,
    max_edges: int | None = MAX_EDGES,
    crossing_name: str = "between classes",
) -> None:
    """Draw the edges, darker as they are stronger, with those that join two classes dashed."""
    rows, columns, edge_weights = upper_edges(weights)
    root_degrees = np.sqrt(degrees_of(weights))
    strengths = edge_weights / root_degrees[rows] / root_degrees[columns]
    is_crossing = np.zeros(len(rows), bool)
    if classes is not None:
        have_classes = classes.labeled[rows] & classes.labeled[columns]
        is_crossing = have_classes & (classes.codes[rows] != classes.codes[columns])

    kept = _thin_edges(strengths, is_crossing, max_edges)
    if not kept.any():
        return
    segments = np.stack([points[rows[kept]], points[columns[kept]]], axis=1)
    dashed = is_crossing[kept]
    width = float(np.clip(25 / np.sqrt(len(points)), 0.3, 1))

    # The strongest tenth of the edges are opaque, and the weakest keep a quarter of that.
    relative_strengths = strengths[kept] / np.quantile(strengths[kept], 0.9)
    opacity = 0.25 + 0.75 * np.minimum(relative_strengths, 1)
    faded = opacity * _fading(segments, width * opacity, np.ptp(points, axis=0).max())
    _draw_segments(canvas, "edges", segments[~dashed], 0.6, 0.7 * faded[~dashed], linewidths=width)

    # A few edges between classes stand out above the nodes. Many would hide them, so they recede.
    style = {"linewidths": width, "linestyles": [(0, (4, 2))]}
    if is_crossing.sum() <= _MOST_BOLD_EDGES:
        grey = 0.1
        style["zorder"] = _ABOVE_NODES
    else:
        grey = 0.4
        opacity = 0.6 * faded
    _draw_segments(canvas, "cross-class edges", segments[dashed], grey, opacity[dashed], **style)

    if is_crossing.any():
        canvas.legend_entry(crossing_name, color=str(grey), linestyle="dashed", linewidth=1)
    if not kept.all():
        canvas.legend_entry(f"{kept.sum():,} of {len(kept):,} edges", color=GREY, linewidth=1)


def _thin_edges(
    strengths: NDArray[np.float64], is_crossing: NDArray[np.bool_], max_edges: int | None
) -> NDArray[np.bool_]:
    """A mask of the strongest edges, in which those between classes keep their share."""
    n_edges = len(strengths)
    if max_edges is None or n_edges <= max_edges:
        return np.ones(n_edges, bool)

    # Ties are broken at random, so that equal weights thin evenly and not from one end.
    order = np.random.default_rng(0).permutation(n_edges)
    order = order[np.argsort(-strengths[order], kind="stable")]
    crossing = order[is_crossing[order]]
    within = order[~is_crossing[order]]
    n_crossing = int(np.ceil(max_edges * len(crossing) / n_edges))

    kept = np.zeros(n_edges, bool)
    kept[crossing[:n_crossing]] = True
    kept[within[: max_edges - n_crossing]] = True
    return kept


def _fading(
    segments: NDArray[np.float64], ink_per_length: NDArray[np.float64], picture_width: float
) -> NDArray[np.float64]:
    """A factor on each edge's opacity, which fades long edges and all those of a dense graph."""
    if picture_width == 0:
        return np.ones(len(segments))
    lengths = np.linalg.norm(segments[:, 0] - segments[:, 1], axis=1)
    # A long edge gets no more ink in all than a short one, or it would outweigh its ends.
    short_length = max(0.04 * picture_width, 2 * np.median(lengths))
    fading = short_length / np.maximum(lengths, short_length)
    ink = (lengths * fading * ink_per_length).sum() / picture_width
    return fading * _MOST_INK / max(ink, _MOST_INK)


def _draw_segments(
    canvas: Canvas,
    gid: str,
    segments: NDArray[np.float64],
    grey: float,
    opacity: NDArray[np.float64],
    **style: object,
) -> None:
    """Draw straight lines of one grey, each with its own opacity."""
    if canvas.dim == 2 and len(segments) > _MOST_UNBATCHED_EDGES:
        # Matplotlib's time goes by the number of lines. So a batch of edges of about the same
        # opacity becomes one line, in which a point of NaN lifts the pen after each edge.
        batch_size = 32
        order = np.argsort(opacity, kind="stable")
        opacity = opacity[order[::batch_size]]
        strokes = np.full((len(opacity) * batch_size, 3, 2), np.nan)
        strokes[: len(order), :2] = segments[order]
        segments = strokes.reshape(len(opacity), 3 * batch_size, 2)
    colors = np.full((len(segments), 4), grey)
    colors[:, 3] = opacity
    canvas.lines(gid, segments, colors=colors, **style)


class _NodeStyles(NamedTuple):
    """Each node's RGBA colour and marker, and whether it lacks what the picture is coloured by."""

    colors: NDArray[np.float64]
    markers: NDArray[np.str_]
    is_missing: NDArray[np.bool_]


def default_node_size(n_nodes: int) -> float:
    """A marker's area, such that the nodes cover a small part of the picture."""
    return min(40.0, 330 / max(n_nodes, 1) ** 0.5)


def draw_nodes(
    canvas: Canvas, points: NDArray[np.float64], coloring: Coloring, size: float, legend: bool
) -> None:
    """Draw the nodes, with the labelled ones ringed and the unreached ones as crosses."""
    from matplotlib.colors import to_rgba

    if coloring.values is not None:
        styles = _style_by_value(canvas, coloring, coloring.values, legend)
    elif coloring.classes is not None:
        styles = _style_by_class(canvas, points, coloring, coloring.classes, legend)
    else:
        styles = _NodeStyles(
            colors=np.tile(to_rgba(BLUE), (len(points), 1)),
            markers=np.full(len(points), "o"),
            is_missing=np.zeros(len(points), bool),
        )
    unreached = coloring.unreached
    # Where every node has a label, rings would say nothing.
    ringed = coloring.labeled & ~coloring.labeled.all()

    grey = styles.is_missing & ~unreached
    if grey.any():
        canvas.points("nodes", points[grey], color=GREY, s=size)
        meaning = "no label" if coloring.name in ("", "prediction") else "none"
        canvas.legend_entry(meaning, color=GREY, marker="o")

    plain = ~(styles.is_missing | unreached | ringed)
    _scatter(canvas, "nodes", points, styles, plain, s=size)

    if unreached.any():
        # The score of an unreached node rests on no label, so its cross takes no colour from it.
        is_dark = styles.is_missing[unreached] | (coloring.name in SCORE_COLORMAPS)
        colors = np.where(is_dark[:, None], to_rgba(DARK), styles.colors[unreached])
        area = max(size, 8)
        canvas.points("unreached", points[unreached], c=colors, s=area, marker="x", linewidths=0.9)
        canvas.legend_entry("unreached", color=DARK, marker="x")

    if ringed.any():
        _draw_rings(canvas, points, styles, ringed, size)


def _draw_rings(
    canvas: Canvas,
    points: NDArray[np.float64],
    styles: _NodeStyles,
    ringed: NDArray[np.bool_],
    size: float,
) -> None:
    """Draw the labelled nodes on top, each with a black ring inside a white halo."""
    # A few rings are large. Many share a fixed area, but each stays larger than a plain node.
    area = max(3 * size, 55)
    area = min(area, 3500 / ringed.sum())
    area = max(area, 1.5 * size)
    width = min(np.sqrt(area) / 6, 1.2)
    halo = {"s": area, "linewidths": 3 * width, "zorder": _ABOVE_NODES + 1}
    ring = {"s": area, "linewidths": width, "zorder": _ABOVE_NODES + 2}

    # A black ring would vanish on a node that is nearly black, so there the two colours swap.
    is_dark = styles.colors[:, :3].mean(axis=1) < _DARKEST_UNDER_RING
    for chosen, halo_color, ring_color in [
        (ringed & ~is_dark, "white", "black"),
        (ringed & is_dark, "black", "white"),
    ]:
        _scatter(canvas, "halos", points, styles, chosen, edgecolors=halo_color, **halo)
        _scatter(canvas, "labeled", points, styles, chosen, edgecolors=ring_color, **ring)
    canvas.legend_entry(
        "labelled", color="black", marker="o", markerfacecolor="white", markersize=8
    )


def _scatter(
    canvas: Canvas,
    gid: str,
    points: NDArray[np.float64],
    styles: _NodeStyles,
    chosen: NDArray[np.bool_],
    **style: object,
) -> None:
    """Draw the chosen nodes, in one layer for each shape of marker."""
    # The nodes are shuffled, since in sorted data the last class would cover the others.
    shuffled = np.random.default_rng(0).permutation(len(points))
    shuffled = shuffled[chosen[shuffled]]
    markers = styles.markers[shuffled]
    for marker in np.unique(markers).tolist():
        nodes = shuffled[markers == marker]
        canvas.points(gid, points[nodes], c=styles.colors[nodes], marker=marker, **style)


def _style_by_value(
    canvas: Canvas, coloring: Coloring, values: NDArray[np.float64], legend: bool
) -> _NodeStyles:
    """Colours from a colour map, whose bar is added to the picture."""
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    is_missing = np.isnan(values)
    shown = values[~is_missing & ~coloring.unreached]
    low = 0.0
    high = 1.0
    if len(shown) and coloring.name == "confidence":
        low = min(shown.min(), 0.5)
    elif len(shown) and coloring.name != "novelty":
        low = shown.min()
        high = shown.max()

    scale = ScalarMappable(Normalize(low, high), SCORE_COLORMAPS.get(coloring.name, "viridis"))
    if legend:
        canvas.colorbar(scale, short_name(coloring.name))
    return _NodeStyles(scale.to_rgba(values), np.full(len(values), "o"), is_missing)


def _style_by_class(
    canvas: Canvas, points: NDArray[np.float64], coloring: Coloring, labels: Labels, legend: bool
) -> _NodeStyles:
    """The colours and markers of the classes, whose names go in the legend or on the picture."""
    from matplotlib.colors import to_rgba_array

    colors = class_colors(points, labels)
    markers = class_markers(len(labels.classes))
    names = [short_name(name) for name in distinct_names(labels.classes.tolist())]
    if coloring.name == "decision_set":
        names = [f"set {name}" for name in names]

    if not coloring.has_many_classes:
        for name, color, marker in zip(names, colors, markers, strict=True):
            canvas.legend_entry(name, color=color, marker=marker)
    elif legend:
        anchors = class_anchors(points, labels)
        named = list(anchors)[:_MOST_CLASS_NAMES]
        canvas.class_names(
            points[[anchors[code] for code in named]],
            [names[code] for code in named],
            [colors[code] for code in named],
        )
        canvas.legend_entry(f"{len(anchors):,} classes", marker="none")

    # A node without a class has the code -1, which picks the last entry.
    return _NodeStyles(
        colors=to_rgba_array([*colors, GREY])[labels.codes],
        markers=np.array([*markers, "o"])[labels.codes],
        is_missing=~labels.labeled,
    )
