"""Pictures of a whole graph: its classes or values, and the paths behind one prediction."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .._inspection.explanation import Explanation
from .._inspection.shares import SMALL
from .._networkx.source import Source, positions_of, read_source
from .._utils.options import check_between, check_count
from .._utils.process import thread_safe
from .colors import (
    DARK,
    GREY,
    MOST_FIXED_COLORS,
    Coloring,
    class_markers,
    fixed_colors,
    read_coloring,
    short_name,
)
from .layers import MAX_EDGES, default_node_size, draw_edges, draw_nodes
from .layout import Positions, choose_dim, node_positions
from .local_geometry import tangent_strokes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .canvas import Canvas

_ATTRIBUTE_GROUPS = {
    "decision_set": "sets",
    "dimension": "dimensions",
    "manifold": "manifolds",
    "subspace": "subspaces",
}


@thread_safe
def draw(
    G: object,
    labels: object = None,
    *,
    color: str = "class",
    tangents: bool | int = False,
    pos: Positions | None = None,
    dim: int | None = None,
    ax: Axes | None = None,
    max_edges: int | None = MAX_EDGES,
    node_size: float | None = None,
    legend: bool = True,
    unlabeled: object = "auto",
    direction: str | None = None,
    weight: str | None = "weight",
) -> Axes:
    """Draw a graph, coloured by class, confidence, novelty or any node attribute.

    Labelled nodes are ringed, unreached ones are crosses, and edges between classes are dashed.
    Beyond 20 classes, their names stand on the picture instead of in the legend.

    Parameters
    ----------
    G : networkx.Graph, sparse matrix, fitted affinity or fitted model
        The graph. It is not changed.
    labels : PropagationResult, mapping, Series, array or str, optional
        The result of `propagate`, or labels as for it, which are shown as they are. By default,
        the nodes' ``prediction``, ``labeled`` and ``reached``, if they have them.
    color : str, default="class"
        "class", "confidence", "novelty", "decision_set", "dimension", or the name of another node
        attribute.
    tangents : bool or int, default=False
        Draw the ``tangent`` of so many nodes, or of 150 if true, as a stroke along each of its
        first three axes. The nodes then lie as in the "pca" `layout`, which keeps directions
        straight, so `pos` cannot be given.
    pos : mapping or array, optional
        Each node's 2 or 3 coordinates; by default those of `layout`.
    dim : {2, 3}, optional
        By default that of `ax` or `pos`, or else 2.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    max_edges : int or None, default=10000
        Beyond this count only the strongest edges are drawn, and the legend says so. None draws
        all.
    node_size : float, optional
        A marker's area in square points. By default it shrinks as the graph grows.
    legend : bool, default=True
        Show the legend, and the colour bar or the classes' names if there are any.
    unlabeled : object, default="auto"
        The value that marks an unlabelled node, as for `propagate`.
    direction, weight
        As for `propagate`.

    Returns
    -------
    matplotlib.axes.Axes

    See Also
    --------
    layout : The positions that it uses.
    explore : A map to search, hover and click.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> G = mg.knn_graph([[0, 0], [1, 0], [5, 1], [6, 1]], n_neighbors=1)
    >>> ax = mg.draw(G, mg.propagate(G, {0: "cat", 3: "dog"}))
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['cat', 'dog', 'labelled']
    """
    from .canvas import Canvas

    if max_edges is not None:
        check_count("max_edges", max_edges, 0)
    if node_size is not None:
        check_between("node_size", node_size, 0)
    source = read_source(G, direction, weight, several=True)
    coloring = read_coloring(source, labels, color, unlabeled)
    strokes = None
    if tangents:
        if pos is not None:
            raise ValueError("Tangents are drawn in the data's own coordinates, so leave out pos.")
        points, strokes = tangent_strokes(source, tangents, choose_dim(ax, dim))
    else:
        points = node_positions(source, pos, ax, dim)

    # Names on the picture need a larger figure, which in turn has room for larger markers.
    is_large = ax is None and coloring.has_many_classes
    if node_size is None:
        node_size = default_node_size(len(points))
        if is_large:
            node_size *= 2
    crossing_name = f"between {_kind_of_groups(source, coloring)}"

    canvas = Canvas(ax, points.shape[1], large=is_large)
    draw_edges(canvas, source.graph.adjacency, points, coloring.classes, max_edges, crossing_name)
    draw_nodes(canvas, points, coloring, node_size, legend)
    if strokes is not None:
        canvas.lines("tangents", strokes, colors=DARK, linewidths=0.9)
        canvas.legend_entry("tangent", color=DARK, linewidth=0.9)
    return canvas.finish(legend)


def _kind_of_groups(source: Source, coloring: Coloring) -> str:
    """The word for the groups that dashed edges join. Under a colour scale, those are classes."""
    if coloring.values is None and coloring.name not in ("", "prediction"):
        return _ATTRIBUTE_GROUPS.get(coloring.name, "colours")
    is_clusterer = "prediction" in source.columns and "labeled" not in source.columns
    if is_clusterer and coloring.name:
        return "clusters"
    return "classes"


@thread_safe
def draw_explanation(
    G: object,
    explanation: Explanation,
    *,
    n_sources: int = 5,
    pos: Positions | None = None,
    dim: int | None = None,
    ax: Axes | None = None,
    legend: bool = True,
    direction: str | None = None,
    weight: str | None = "weight",
) -> Axes:
    """Draw the main sources of a prediction, and the strongest path from each.

    A source has its class's colour, and its marker and path grow with its share.

    Parameters
    ----------
    G : networkx.Graph, sparse matrix, fitted affinity or fitted model
        What was explained.
    explanation : Explanation
        The result of `explain`.
    n_sources : int, default=5
        The most sources to show. Shares under 0.5% are left out.
    pos, dim, ax, legend
        As for `draw`.
    direction, weight
        As for `propagate`.

    Returns
    -------
    matplotlib.axes.Axes

    See Also
    --------
    explain : Make the explanation.

    Examples
    --------
    >>> import networkx as nx
    >>> import manifoldgraphs as mg
    >>> G = nx.path_graph(5)
    >>> ax = mg.draw_explanation(G, mg.explain(G, {0: "cat", 4: "dog"}, 1, method="gfhf"))
    >>> [text.get_text() for text in ax.texts]
    ['0: 75%', '4: 25%']
    """
    from .canvas import Canvas

    if not isinstance(explanation, Explanation):
        raise TypeError(f"Expected the result of explain; got {type(explanation).__name__}.")
    check_count("n_sources", n_sources)
    source = read_source(G, direction, weight)
    nodes = source.graph.nodes

    # The first source is shown however small its share is.
    largest = list(explanation.sources)[:n_sources]
    shown = largest[:1] + [node for node in largest[1:] if explanation.sources[node] >= SMALL]
    subject = _subject_node(explanation, shown)
    path_nodes = [step for node in shown for step in explanation.paths[node]]
    positions_of([subject, *path_nodes], nodes)  # This refuses the explanation of another graph.
    points = node_positions(source, pos, ax, dim)
    point_of = dict(zip(nodes, points, strict=True))

    canvas = Canvas(ax, points.shape[1])
    draw_edges(canvas, source.graph.adjacency, points)
    canvas.points("nodes", points, color=GREY, s=default_node_size(len(nodes)) / 2)
    _draw_sources(canvas, explanation, shown, point_of)
    captions = [f"{short_name(node)}: {explanation.sources[node]:.0%}" for node in shown]
    canvas.captions(np.array([point_of[node] for node in shown]), captions, point_of[subject])
    _draw_subject(canvas, explanation, point_of[subject])
    return canvas.finish(legend)


def _subject_node(explanation: Explanation, sources: list[Hashable]) -> Hashable:
    """The explained node. A new row has no position, so the end of its main path stands for it."""
    if not explanation.is_new:
        return explanation.node
    if not sources:
        raise ValueError(
            "No label has a part in this new row's answer, so there is nothing to draw."
        )
    return explanation.paths[sources[0]][-1]


def _draw_sources(
    canvas: Canvas,
    explanation: Explanation,
    sources: list[Hashable],
    point_of: dict[Hashable, NDArray[np.float64]],
) -> None:
    """Draw some labelled nodes and their paths, in the colours of their labels."""
    label_of = explanation.source_labels
    shown_labels = list(dict.fromkeys(label_of[node] for node in sources))
    # A few classes keep the colours that `draw` gives them. Among many classes, or a regressor's
    # targets, only those in the picture get a colour.
    styled = shown_labels
    if 0 < len(explanation.classes) <= MOST_FIXED_COLORS:
        styled = list(explanation.classes)
    color_of = dict(zip(styled, fixed_colors(len(styled)), strict=True))
    marker_of = dict(zip(styled, class_markers(len(styled)), strict=True))

    # The strongest path comes last, so that it lies on top.
    for node in reversed(sources):
        path = [point_of[step] for step in explanation.paths[node]]
        width = 1.2 + 3 * explanation.sources[node]
        canvas.lines("path", np.array([path]), colors=color_of[label_of[node]], linewidths=width)
    if explanation.follows in point_of:
        leap = [point_of[explanation.follows], point_of[explanation.node]]
        canvas.lines("follows", np.array([leap]), colors=DARK, linestyles="dotted", linewidths=1.2)
        canvas.legend_entry("to the nearest reached row", color=DARK, linestyle="dotted")

    for node in sources:
        canvas.points(
            "source",
            point_of[node][None],
            s=40 + 160 * explanation.sources[node],
            color=color_of[label_of[node]],
            marker=marker_of[label_of[node]],
            edgecolors="black",
            linewidths=1,
        )
    for label in shown_labels:
        if explanation.classes:
            text = f"{short_name(label)}: {explanation.class_shares[label]:.0%}"
        else:
            text = f"{label:.4g}"
        canvas.legend_entry(text, color=color_of[label], marker=marker_of[label])


def _draw_subject(canvas: Canvas, explanation: Explanation, point: NDArray[np.float64]) -> None:
    """Mark the explained node with a star, and give its answer in the title."""
    canvas.points(
        "node", point[None], color=DARK, s=200, marker="*", edgecolors="white", linewidths=0.6
    )
    name = short_name(explanation.node)
    if explanation.is_new:
        kind = "new row"
        meaning = f"nearest to new row {name}"
    else:
        kind = "node"
        meaning = f"node {name}"
    canvas.legend_entry(meaning, color=DARK, marker="*", markersize=11)

    if explanation.label is None:
        canvas.title(f"{kind.capitalize()} {name} has no class: no label reaches it")
    else:
        canvas.title(f"Why {kind} {name} is {short_name(explanation.label)}")
