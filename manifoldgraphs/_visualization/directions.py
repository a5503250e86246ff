"""The picture of one node's fit: Figure 1 of the M-fitted paper."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._graph.space import unit_rows
from .._networkx.annotations import Directions, dense_rows
from .._networkx.source import positions_of, read_source
from .._utils.process import thread_safe
from .canvas import Canvas, choose_dim, shortened
from .layout import Projection
from .palette import BLUE, DARK, GREY, ORANGE


@thread_safe
def draw_directions(
    G: Any,
    node: Hashable,
    *,
    dim: int | None = None,
    ax: Any = None,
    legend: bool = True,
    direction: str | None = None,
    weight: str | None = "weight",
) -> Any:
    """Draw a node's candidates, and the directions that the M-fitted graph chose among them.

    Each chosen row shows its coefficient. The dashed shape joins the tips of the unit directions,
    drawn to a common length: the fit makes the flat through them pass as near the node as it can.
    The view is the neighbourhood's own principal axes, if the data has more than `dim`.

    Parameters
    ----------
    G : networkx.Graph, fitted affinity or fitted model
        A graph from `manifold_fitted_graph`, or a part of one.
    node : hashable
        The node.
    dim, ax, legend
        As for `draw`.
    direction, weight
        As for `propagate`.

    Returns
    -------
    matplotlib.axes.Axes

    See Also
    --------
    manifold_fitted_graph : The graph that has directions.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> G = mg.manifold_fitted_graph([[0, 0], [-2, 0], [2, 0], [1, 1]], 3, 2)
    >>> [text.get_text() for text in mg.draw_directions(G, 0).texts]
    ['0.50', '0.50']
    """
    source, dim = read_source(G, direction, weight, several=True), choose_dim(ax, dim)
    fit = source.column("directions")[positions_of([node], source.graph.nodes)[0]]
    if not isinstance(fit, Directions):
        raise ValueError(
            f"The node {node!r} has no directions. They come from manifold_fitted_graph, with "
            "annotate=True."
        )
    others = np.setdiff1d(fit.candidates, fit.rows)
    rows = dense_rows(fit.data, [fit.row, *fit.rows, *others])
    rows = unit_rows(rows) if fit.cosine else rows
    project = Projection.fit(rows, dim)
    centre, chosen, passed = np.split(project(rows), [1, 1 + len(fit)])

    canvas = Canvas(ax, dim)
    canvas.points("node", centre, color=DARK, marker="*", s=180, zorder=50)
    canvas.entry(f"node {shortened(node)}", color=DARK, marker="*", markersize=11)
    _rays(canvas, "candidates", "candidate", centre, passed, GREY, 0.6)
    is_edge = fit.coefficients > 0
    _rays(canvas, "chosen", "chosen", centre, chosen[is_edge], BLUE, 1.8)
    _rays(canvas, "negative", "chosen, but no edge", centre, chosen[~is_edge], ORANGE, 1.2)
    if len(fit) > 1:
        length = np.linalg.norm(rows[1 : 1 + len(fit)] - rows[0], axis=1).mean() / 2
        tips = length * np.asarray(fit) @ project.basis
        tips = centre + tips[np.argsort(np.arctan2(tips[:, 1], tips[:, 0]))]
        outline = np.vstack([tips, tips[:1]]) if len(tips) > 2 else tips
        canvas.lines("flat", outline[None], colors=DARK, linestyles="dashed", linewidths=1)
        canvas.entry("fitted flat", color=DARK, linestyle="dashed", linewidth=1)
    order = np.argsort(-np.abs(fit.coefficients), kind="stable")
    canvas.captions(chosen[order], [f"{value:.2f}" for value in fit.coefficients[order]], centre)
    residual = np.square(fit.coefficients @ np.asarray(fit)).sum()
    canvas.title(f"{len(fit)} of {len(fit.candidates)} candidates, residual {residual:.3f}")
    return canvas.finish(legend)


def _rays(
    canvas: Canvas,
    gid: str,
    name: str,
    centre: np.ndarray,
    ends: np.ndarray,
    color: str,
    width: float,
) -> None:
    if len(ends):
        rays = np.stack(np.broadcast_arrays(centre, ends), axis=1)
        canvas.lines(f"{gid} rays", rays, colors=color, linewidths=width)
        canvas.points(gid, ends, color=color, s=40)
        canvas.entry(name, color=color, marker="o")
