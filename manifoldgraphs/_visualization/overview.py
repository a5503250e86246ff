"""The picture of a whole graph."""

from typing import Any

import numpy as np

from .._networkx.graphml_view import read_positions
from .._networkx.source import Source, read_source
from .._utils.options import check_between, check_count
from .._utils.process import thread_safe
from .canvas import Canvas, choose_dim
from .coloring import read_coloring
from .layers import MAX_EDGES, default_size, draw_edges, draw_nodes, needs_names
from .layout import coordinates


def place(source: Source, pos: Any, ax: Any, dim: int | None) -> np.ndarray:
    """The nodes' coordinates, as given or by the default layout."""
    if pos is None or not source.graph.nodes:
        return coordinates(source, choose_dim(ax, dim))
    points = read_positions(source.graph.nodes, pos)
    choose_dim(ax, dim, points.shape[1])
    return points


@thread_safe
def draw(
    G: Any,
    labels: Any = None,
    *,
    color: str = "class",
    pos: Any = None,
    dim: int | None = None,
    ax: Any = None,
    max_edges: int | None = MAX_EDGES,
    node_size: float | None = None,
    legend: bool = True,
    unlabeled: Any = "auto",
    direction: str | None = None,
    weight: str | None = "weight",
) -> Any:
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
        "class", "confidence", "novelty", "decision_set", or the name of another node attribute.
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
    if max_edges is not None:
        check_count("max_edges", max_edges, 0)
    if node_size is not None:
        check_between("node_size", node_size, 0)
    source = read_source(G, direction, weight, several=True)
    coloring = read_coloring(source, labels, color, unlabeled)
    points = place(source, pos, ax, dim)

    large = ax is None and needs_names(coloring)
    canvas = Canvas(ax, points.shape[1], large=large)
    groups = "sets" if color == "decision_set" else "classes"
    draw_edges(
        canvas, source.graph.adjacency, points, coloring.classes, max_edges, f"between {groups}"
    )
    size = node_size or default_size(len(points)) * (2 if large else 1)
    draw_nodes(canvas, points, coloring, size, legend)
    return canvas.finish(legend)
