"""The edges and the nodes of a picture."""

from typing import Any

import numpy as np
from scipy import sparse

from .._inputs.labels import UNLABELED, Labels
from .._learners.systems import degrees_of
from .._networkx.convert import upper_edges
from .canvas import Canvas, shortened
from .coloring import MEASURES, Coloring
from .palette import (
    BLUE,
    DARK,
    GREY,
    MOST_DISTINCT,
    class_anchors,
    class_colors,
    class_names,
    class_styles,
)

MAX_EDGES = 10_000  # More would be a grey wash, and slow.

_MOST_NAMES = 200  # More could not be read.
_BOLD_EDGES = 25  # Up to this many edges between classes can be followed one by one.
_MOST_INK = 50  # Of all edges together, in lines across the picture. More, and all fade.
_SHORT = 0.04  # Of the picture's width. A longer edge fades, or its ink would outweigh its ends.
_ABOVE_NODES = 40  # A zorder above every layer of nodes.
_MOST_SINGLE_EDGES = 2000  # See _bundled.
_BUNDLE = 32  # Few enough edges to share one shade.


def default_size(n_nodes: int) -> float:
    """A marker's area, such that the nodes cover a small part of the picture."""
    return min(40.0, 330 / max(n_nodes, 1) ** 0.5)


def draw_edges(
    canvas: Canvas,
    weights: sparse.csr_array,
    points: np.ndarray,
    classes: Labels | None,
    max_edges: int | None,
    across_name: str = "between classes",
) -> None:
    """Draw the edges, darker as they are stronger, with those that join two classes dashed."""
    rows, columns, values = upper_edges(weights)
    roots = np.sqrt(degrees_of(weights))
    strength = values / roots[rows] / roots[columns]
    across = np.zeros(len(rows), bool)
    if classes is not None:
        ends = classes.codes[rows], classes.codes[columns]
        across = (ends[0] != ends[1]) & (np.minimum(*ends) != UNLABELED)
    kept = _thinned(strength, across, max_edges)
    if not kept.any():
        return
    shade = np.minimum(strength / np.quantile(strength[kept], 0.9), 1)
    width = float(np.clip(25 / np.sqrt(len(points)), 0.3, 1))

    lengths = np.linalg.norm(points[rows] - points[columns], axis=1)
    side = np.ptp(points, axis=0).max() or 1
    short = max(_SHORT * side, 2 * np.median(lengths[kept]))
    fading = short / np.maximum(lengths, short)
    ink = width * (lengths * fading * (0.25 + 0.75 * shade))[kept].sum() / side
    fading *= _MOST_INK / max(ink, _MOST_INK)

    def draw(gid: str, chosen: np.ndarray, grey: float, opacity: np.ndarray, **style: Any) -> None:
        colors = np.full((chosen.sum(), 4), grey)
        colors[:, 3] = (opacity * (0.25 + 0.75 * shade))[chosen]
        segments = np.stack([points[rows[chosen]], points[columns[chosen]]], axis=1)
        if canvas.dim == 2 and len(segments) > _MOST_SINGLE_EDGES:
            segments, colors = _bundled(segments, colors)
        canvas.lines(gid, segments, colors=colors, **style)

    draw("edges", kept & ~across, 0.6, 0.7 * fading, linewidths=width)
    dashed: dict[str, Any] = {"linewidths": width, "linestyles": [(0, (4, 2))]}
    if across.sum() <= _BOLD_EDGES:
        grey, opacity, dashed["zorder"] = 0.1, np.ones(len(rows)), _ABOVE_NODES
    else:
        grey, opacity = 0.4, 0.6 * fading
    draw("cross-class edges", kept & across, grey, opacity, **dashed)
    if across.any():
        canvas.entry(across_name, color=str(grey), linestyle="dashed", linewidth=1)
    if not kept.all():
        canvas.entry(f"{kept.sum():,} of {len(kept):,} edges", color=GREY, linewidth=1)


def _bundled(segments: np.ndarray, colors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Edges of like shade as one line, broken by NaN. Matplotlib's time goes by the line."""
    order = np.argsort(colors[:, 3], kind="stable")
    lines = np.full((len(order) + -len(order) % _BUNDLE, 3, 2), np.nan)
    lines[: len(order), :2] = segments[order]
    return lines.reshape(-1, 3 * _BUNDLE, 2), colors[order[::_BUNDLE]]


def _thinned(strength: np.ndarray, across: np.ndarray, most: int | None) -> np.ndarray:
    """A mask of the strongest edges, in which those across classes keep their share."""
    if most is None or len(strength) <= most:
        return np.ones(len(strength), bool)
    # Ties fall at random, so that equal weights thin evenly and not from one end.
    order = np.random.default_rng(0).permutation(len(strength))
    order = order[np.argsort(-strength[order], kind="stable")]
    n_across = int(np.ceil(most * across.sum() / len(across)))
    kept = np.zeros(len(strength), bool)
    kept[order[across[order]][:n_across]] = kept[order[~across[order]][: most - n_across]] = True
    return kept


def needs_names(coloring: Coloring) -> bool:
    """Whether the classes are too many for a legend, so that their names go on the picture."""
    known = coloring.classes
    return coloring.values is None and known is not None and len(known.classes) > MOST_DISTINCT


def draw_nodes(
    canvas: Canvas, points: np.ndarray, coloring: Coloring, size: float, legend: bool
) -> None:
    """Draw the nodes, with the labelled ones ringed and the unreached ones as crosses."""
    from matplotlib.colors import to_rgba_array

    known, prefix = coloring.classes, "set " if coloring.name == "decision_set" else ""
    markers = np.full(len(points), "o")
    if coloring.values is not None:
        colors, blank = _value_colors(canvas, coloring, legend), np.isnan(coloring.values)
    elif known is not None:
        palette, shapes = class_colors(points, known), class_styles(len(known.classes))[1]
        colors = to_rgba_array([*palette, GREY])[known.codes]
        markers, blank = np.array([*shapes, "o"])[known.codes], ~known.labeled
        names = [prefix + shortened(name) for name in class_names(known.classes.tolist())]
        if not needs_names(coloring):
            for name, color, shape in zip(names, palette, shapes, strict=True):
                canvas.entry(name, color=color, marker=shape)
        elif legend:
            anchors = class_anchors(points, known)
            named = list(anchors)[:_MOST_NAMES]
            spots = points[[anchors[code] for code in named]]
            canvas.names(spots, [names[c] for c in named], [palette[c] for c in named])
            canvas.entry(f"{len(anchors):,} classes", marker="none")
    else:
        colors, blank = to_rgba_array([BLUE] * len(points)), np.zeros(len(points), bool)

    # Where every node has a label, rings would say nothing.
    ringed = coloring.labeled & ~coloring.labeled.all()
    lost = coloring.unreached
    # In the data's order, the last class would cover the others.
    order = np.random.default_rng(0).permutation(len(points))

    def draw(gid: str, chosen: np.ndarray, **style: Any) -> None:
        for marker in np.unique(markers[chosen]).tolist():
            some = order[(chosen & (markers == marker))[order]]
            canvas.points(gid, points[some], c=colors[some], marker=marker, **style)

    if (blank & ~lost).any():
        canvas.points("nodes", points[blank & ~lost], color=GREY, s=size)
        canvas.entry(
            "no label" if coloring.name in ("", "prediction") else "none", color=GREY, marker="o"
        )
    draw("nodes", ~blank & ~lost & ~ringed, s=size)
    if lost.any():
        untinted = blank | (coloring.name in MEASURES)
        tints = np.where(untinted[lost, None], to_rgba_array(DARK), colors[lost])
        cross = {"s": max(size, 8), "marker": "x", "linewidths": 0.9}
        canvas.points("unreached", points[lost], c=tints, **cross)
        canvas.entry("unreached", color=DARK, marker="x")
    if ringed.any():
        area = max(min(max(3 * size, 55), 3500 / ringed.sum()), 1.5 * size)
        ring = min(np.sqrt(area) / 6, 1.2)
        draw(
            "halos",
            ringed,
            s=area,
            edgecolors="white",
            linewidths=3 * ring,
            zorder=_ABOVE_NODES + 1,
        )
        draw(
            "labeled", ringed, s=area, edgecolors="black", linewidths=ring, zorder=_ABOVE_NODES + 2
        )
        canvas.entry("labelled", color="black", marker="o", markerfacecolor="white", markersize=8)


def _value_colors(canvas: Canvas, coloring: Coloring, legend: bool) -> np.ndarray:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    values = np.asarray(coloring.values)
    shown = values[~np.isnan(values) & ~coloring.unreached]
    low, high = (shown.min(), shown.max()) if len(shown) else (0, 1)
    if coloring.name == "confidence":
        low, high = min(low, 0.5), 1
    if coloring.name == "novelty":
        low, high = 0, 1
    scale = ScalarMappable(Normalize(low, high), MEASURES.get(coloring.name, "viridis"))
    if legend:
        bar = canvas.ax.figure.colorbar(
            scale, ax=canvas.ax, location="bottom", shrink=0.5, pad=0.02
        )
        bar.set_label(shortened(coloring.name), parse_math=False, usetex=False)
    return scale.to_rgba(values)
