"""The edges and the nodes of a picture."""

from typing import Any

import numpy as np
from scipy import sparse

from .._graphs.convert import upper_edges
from .._inputs.labels import UNLABELED, Labels
from .._propagation.systems import degrees_of
from .canvas import BLUE, DARK, GREY, Canvas, class_styles, shortened
from .coloring import Coloring

MAX_EDGES = 10_000  # More would be a grey wash, and slow.

_MOST_LEGEND_CLASSES = 38  # Two columns, with room for the other entries.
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

    def draw(gid: str, chosen: np.ndarray, grey: float, faintest: float, **style: Any) -> None:
        colors = np.full((chosen.sum(), 4), grey)
        colors[:, 3] = faintest + (0.9 - faintest) * shade[chosen]
        segments = np.stack([points[rows[chosen]], points[columns[chosen]]], axis=1)
        if canvas.dim == 2 and len(segments) > _MOST_SINGLE_EDGES:
            segments, colors = _bundled(segments, colors)
        canvas.lines(gid, segments, colors=colors, **style)

    draw("edges", kept & ~across, 0.6, 0.12, linewidths=width)
    dashed = {"linewidths": 1.3 * width, "linestyles": [(0, (4, 1.5))], "zorder": _ABOVE_NODES}
    draw("cross-class edges", kept & across, 0.0, 0.2, **dashed)
    if across.any():
        canvas.entry(across_name, color=DARK, linestyle="dashed", linewidth=1)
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
        palette, shapes = class_styles(len(known.classes))
        colors = to_rgba_array([*palette, GREY])[known.codes]
        markers, blank = np.array([*shapes, "o"])[known.codes], ~known.labeled
        entries = list(zip(_names(known.classes.tolist()), palette, shapes, strict=True))
        for name, color, shape in entries[:_MOST_LEGEND_CLASSES]:
            canvas.entry(prefix + name, color=color, marker=shape)
        if rest := entries[_MOST_LEGEND_CLASSES:]:
            canvas.entry(f"and {len(rest):,} more", marker="none")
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
        untinted = blank | (coloring.name == "confidence")
        tints = np.where(untinted[lost, None], to_rgba_array(DARK), colors[lost])
        cross = {"s": max(size, 8), "marker": "x", "linewidths": 0.9}
        canvas.points("unreached", points[lost], c=tints, **cross)
        canvas.entry("unreached", color=DARK, marker="x")
    if ringed.any():
        area = max(min(max(3 * size, 55), 6000 / ringed.sum()), 1.5 * size)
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


def _names(classes: list[Any]) -> list[str]:
    """Names for the legend. Classes that print alike, such as 1 and "1", are told apart."""
    are_distinct = len(set(map(str, classes))) == len(classes)
    return [shortened(name if are_distinct else repr(name)) for name in classes]


def _value_colors(canvas: Canvas, coloring: Coloring, legend: bool) -> np.ndarray:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    values = np.asarray(coloring.values)
    shown = values[~np.isnan(values) & ~coloring.unreached]
    low, high = (shown.min(), shown.max()) if len(shown) else (0, 1)
    if coloring.name == "confidence":
        low, high = min(low, 0.5), 1
    scale = ScalarMappable(Normalize(low, high), "viridis")
    if legend:
        bar = canvas.ax.figure.colorbar(
            scale, ax=canvas.ax, location="bottom", shrink=0.5, pad=0.02
        )
        bar.set_label(shortened(coloring.name), parse_math=False, usetex=False)
    return scale.to_rgba(values)
