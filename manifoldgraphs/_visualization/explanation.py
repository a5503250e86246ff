"""The picture of an explanation."""

from typing import Any

import numpy as np

from .._inspection.explanation import Explanation
from .._inspection.shares import SMALL
from .._networkx.source import positions_of, read_source
from .._utils.options import check_count
from .._utils.process import thread_safe
from .canvas import Canvas, shortened
from .layers import MAX_EDGES, default_size, draw_edges
from .overview import place
from .palette import DARK, GREY, MOST_FIXED, class_styles


@thread_safe
def draw_explanation(
    G: Any,
    explanation: Explanation,
    *,
    n_sources: int = 5,
    pos: Any = None,
    dim: int | None = None,
    ax: Any = None,
    legend: bool = True,
    direction: str | None = None,
    weight: str | None = "weight",
) -> Any:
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
    if not isinstance(explanation, Explanation):
        raise TypeError(f"Expected the result of explain; got {type(explanation).__name__}.")
    check_count("n_sources", n_sources)
    drawn, why = read_source(G, direction, weight), explanation
    nodes = drawn.graph.nodes
    shown = list(why.sources)[:n_sources]
    shown = shown[:1] + [source for source in shown[1:] if why.sources[source] >= SMALL]
    if why.is_new and not shown:
        raise ValueError(
            "No label has a part in this new row's answer, so there is nothing to draw."
        )
    # A new row has no position, so it is drawn at the neighbour that its main path comes through.
    goal = why.paths[shown[0]][-1] if why.is_new else why.node
    positions_of([goal, *(step for source in shown for step in why.paths[source])], nodes)
    points = place(drawn, pos, ax, dim)
    point_of = dict(zip(nodes, points, strict=True))

    canvas = Canvas(ax, points.shape[1])
    draw_edges(canvas, drawn.graph.adjacency, points, None, MAX_EDGES)
    canvas.points("nodes", points, color=GREY, s=default_size(len(nodes)) / 2)
    # Few classes keep the colours of `draw`. For a regressor, each target stands for a class.
    met = list(dict.fromkeys(why.source_labels[source] for source in shown))
    names = why.classes if 0 < len(why.classes) <= MOST_FIXED else met
    palette, shapes = class_styles(len(names))
    styles = dict(zip(names, zip(palette, shapes, strict=True), strict=True))
    for source in reversed(shown):
        path, color = why.paths[source], styles[why.source_labels[source]][0]
        width = 1.2 + 3 * why.sources[source]
        canvas.lines(
            "path", np.array([[point_of[n] for n in path]]), colors=color, linewidths=width
        )
    if why.follows in point_of:
        leap = np.array([[point_of[why.follows], point_of[why.node]]])
        canvas.lines("follows", leap, colors=DARK, linestyles="dotted", linewidths=1.2)
        canvas.entry("to the nearest reached row", color=DARK, linestyle="dotted")
    for source in shown:
        (color, shape), share = styles[why.source_labels[source]], why.sources[source]
        style = {"color": color, "marker": shape, "edgecolors": "black", "linewidths": 1}
        canvas.points("source", point_of[source][None], s=40 + 160 * share, **style)
    captions = [f"{shortened(source)}: {why.sources[source]:.0%}" for source in shown]
    canvas.captions(np.array([point_of[source] for source in shown]), captions, point_of[goal])
    for name in met:
        text = f"{shortened(name)}: {why.class_shares[name]:.0%}" if why.classes else f"{name:.4g}"
        canvas.entry(text, color=styles[name][0], marker=styles[name][1])
    star = {"marker": "*", "edgecolors": "white", "linewidths": 0.6}
    canvas.points("node", point_of[goal][None], color=DARK, s=200, **star)
    subject = f"{'new row' if why.is_new else 'node'} {shortened(why.node)}"
    canvas.entry(
        f"nearest to {subject}" if why.is_new else subject, color=DARK, marker="*", markersize=11
    )
    if why.label is None:
        canvas.title(f"N{subject[1:]} has no class: no label reaches it")
    else:
        canvas.title(f"Why {subject} is {shortened(why.label)}")
    return canvas.finish(legend)
