"""Pictures of what a builder found at the nodes: chosen directions, covariances and tangents.

All are drawn through a linear `Projection` of the features, since no other layout keeps a
direction straight.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._graph.space import unit_rows
from .._networkx.annotations import Covariance, Directions, dense_rows
from .._networkx.source import Source, positions_of, read_source
from .._utils.options import check_between, check_count
from .._utils.process import thread_safe
from .colors import BLUE, DARK, GREY, ORANGE, read_coloring, short_name
from .layers import default_node_size, draw_nodes
from .layout import Projection, choose_dim, node_features

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .canvas import Canvas

_TANGENTS = 150
_MOST_STROKES = 3  # More axes at one node would only make a star.
_STROKE_SHARE = 0.05  # A stroke that faces the viewer has this share of the picture's width.


@thread_safe
def draw_directions(
    G: object,
    node: Hashable,
    *,
    dim: int | None = None,
    ax: Axes | None = None,
    legend: bool = True,
    direction: str | None = None,
    weight: str | None = "weight",
) -> Axes:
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
    from .canvas import Canvas

    source = read_source(G, direction, weight, several=True)
    dim = choose_dim(ax, dim)
    (position,) = positions_of([node], source.graph.nodes)
    directions = source.column("directions")[position]
    if not isinstance(directions, Directions):
        raise ValueError(
            f"The node {node!r} has no directions. They come from manifold_fitted_graph, with "
            "annotate=True."
        )

    # The neighbourhood is the node, then the rows that it chose, then its other candidates.
    n_chosen = len(directions)
    other_rows = np.setdiff1d(directions.candidates, directions.rows)
    features = dense_rows(directions.data, [directions.row, *directions.rows, *other_rows])
    if directions.cosine:
        features = unit_rows(features)
    projection = Projection.fit(features, dim)
    centre, chosen, others = np.split(projection.transform(features), [1, 1 + n_chosen])
    coefficients = directions.coefficients
    unit_directions = np.asarray(directions)

    canvas = Canvas(ax, dim)
    canvas.points("node", centre, color=DARK, marker="*", s=180, zorder=50)
    canvas.legend_entry(f"node {short_name(node)}", color=DARK, marker="*", markersize=11)
    is_edge = coefficients > 0
    _draw_rays(canvas, "candidates", "candidate", centre, others, GREY, width=0.6)
    _draw_rays(canvas, "chosen", "chosen", centre, chosen[is_edge], BLUE, width=1.8)
    _draw_rays(
        canvas, "negative", "chosen, with no weight", centre, chosen[~is_edge], ORANGE, width=1.2
    )
    if n_chosen > 1:
        distances = np.linalg.norm(features[1 : 1 + n_chosen] - features[0], axis=1)
        common_length = distances.mean() / 2
        _draw_flat(canvas, centre, common_length * unit_directions @ projection.basis)

    # The largest coefficients are the first to get a place for their captions.
    order = np.argsort(-np.abs(coefficients), kind="stable")
    canvas.captions(chosen[order], [f"{value:.2f}" for value in coefficients[order]], centre)
    residual = np.square(coefficients @ unit_directions).sum()
    canvas.title(f"{n_chosen} of {len(directions.candidates)} candidates, residual {residual:.3f}")
    return canvas.finish(legend)


def _draw_rays(
    canvas: Canvas,
    gid: str,
    meaning: str,
    centre: NDArray[np.float64],
    ends: NDArray[np.float64],
    color: str,
    width: float,
) -> None:
    """Draw some points, each with a line from the centre."""
    if len(ends) == 0:
        return
    starts = np.broadcast_to(centre, ends.shape)
    canvas.lines(f"{gid} rays", np.stack([starts, ends], axis=1), colors=color, linewidths=width)
    canvas.points(gid, ends, color=color, s=40)
    canvas.legend_entry(meaning, color=color, marker="o")


def _draw_flat(canvas: Canvas, centre: NDArray[np.float64], offsets: NDArray[np.float64]) -> None:
    """Join the tips of some offsets, in the order of their angles around the centre."""
    angles = np.arctan2(offsets[:, 1], offsets[:, 0])
    outline = centre + offsets[np.argsort(angles)]
    if len(outline) > 2:
        outline = np.vstack([outline, outline[:1]])
    canvas.lines("flat", outline[None], colors=DARK, linestyles="dashed", linewidths=1)
    canvas.legend_entry("fitted flat", color=DARK, linestyle="dashed", linewidth=1)


@thread_safe
def draw_covariances(
    G: object,
    labels: object = None,
    *,
    nodes: int | Iterable[Hashable] = 60,
    n_std: float = 2.0,
    color: str = "class",
    dim: int | None = None,
    ax: Axes | None = None,
    legend: bool = True,
    unlabeled: object = "auto",
    direction: str | None = None,
    weight: str | None = "weight",
) -> Axes:
    """Draw the nodes, with an ellipse for the local covariance of some of them.

    Covariances are projected as the nodes are. In 3-D, each shows its three principal ellipses.

    Parameters
    ----------
    G : networkx.Graph, fitted affinity or fitted model
        A graph whose nodes carry ``x`` and ``covariance``, as those of `hellinger_graph` do.
    labels : PropagationResult, mapping, Series, array or str, optional
        As for `draw`.
    nodes : int or iterable, default=60
        The nodes that get an ellipse, or how many to spread evenly over the picture.
    n_std : float, default=2.0
        An ellipse's radius, in standard deviations.
    color, dim, ax, legend, unlabeled
        As for `draw`.
    direction, weight
        As for `propagate`.

    Returns
    -------
    matplotlib.axes.Axes

    See Also
    --------
    hellinger_graph : The graph that has covariances.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> X, _ = mg.datasets.make_dollar_sign(300, random_state=0)
    >>> ax = mg.draw_covariances(mg.hellinger_graph(X), nodes=[0, 1, 2])
    >>> len(ax.collections[-1].get_segments())
    3
    """
    from .canvas import Canvas

    check_between("n_std", n_std, 0)
    source = read_source(G, direction, weight, several=True)
    dim = choose_dim(ax, dim)
    names = source.graph.nodes
    features = node_features(source)
    covariances = source.column("covariance")
    row_of = {name: row for row, name in enumerate(names) if covariances[row] is not None}
    if features is None or not row_of:
        raise ValueError(
            "The nodes must carry x and covariance. They come from hellinger_graph, with "
            "annotate=True."
        )
    coloring = read_coloring(source, labels, color, unlabeled)
    projection = Projection.fit(features, dim)
    points = projection.transform(features)

    ellipses = []
    for row in _rows_with_ellipses(nodes, row_of, points):
        covariance = _project_covariance(covariances[row], projection.basis, names[row])
        for ellipse in _principal_ellipses(covariance):
            ellipses.append(points[row] + n_std * ellipse)

    canvas = Canvas(ax, dim)
    draw_nodes(canvas, points, coloring, default_node_size(len(names)) / 2, legend)
    canvas.lines("ellipses", np.array(ellipses), colors=DARK, linewidths=0.8 if dim == 2 else 0.5)
    canvas.legend_entry(f"{n_std:g} standard deviations", color=DARK, linewidth=1)
    return canvas.finish(legend)


def _rows_with_ellipses(
    nodes: int | Iterable[Hashable], row_of: dict[Hashable, int], points: NDArray[np.float64]
) -> list[int]:
    """The rows of the listed nodes, or so many rows spread over the picture."""
    if not isinstance(nodes, Iterable):
        check_count("nodes, unless a list,", nodes)
        candidates = np.array(list(row_of.values()))
        return candidates[_farthest_points(points[candidates], nodes)].tolist()
    if isinstance(nodes, str):
        raise ValueError(f"nodes must be a count or a list of nodes; got {nodes!r}.")
    rows = []
    for node in nodes:
        if node not in row_of:
            raise ValueError(f"{node!r} is not a node with a covariance.")
        rows.append(row_of[node])
    return rows


class TangentPicture(NamedTuple):
    """Where all nodes lie, and the two ends of each stroke."""

    points: NDArray[np.float64]
    strokes: NDArray[np.float64]


def tangent_strokes(source: Source, count: bool | int, dim: int) -> TangentPicture:
    """The nodes on their principal axes, and the tangents of some that are spread over them."""
    if isinstance(count, bool | np.bool_):
        count = _TANGENTS
    check_count("tangents, unless a flag,", count)
    features = node_features(source)
    tangents = source.column("tangent")
    candidates = np.flatnonzero([tangent is not None for tangent in tangents])
    if features is None or not len(candidates):
        raise ValueError(
            "The nodes must carry x and tangent. Every builder sets them, with annotate=True and "
            "a metric that has coordinates."
        )
    projection = Projection.fit(features, dim)
    points = projection.transform(features)
    half_length = _STROKE_SHARE * np.ptp(points, axis=0).max() / 2

    strokes = []
    n_columns = features.shape[1]
    for row in candidates[_farthest_points(points[candidates], count)]:
        basis = np.asarray(tangents[row], dtype=np.float64)
        if basis.shape[1:] != (n_columns,):
            node = source.graph.nodes[row]
            raise ValueError(f"The tangent of {node!r} must have {n_columns} columns, like x.")
        for step in half_length * basis[:_MOST_STROKES] @ projection.basis:
            strokes.append([points[row] - step, points[row] + step])
    return TangentPicture(points, np.array(strokes))


def _farthest_points(points: NDArray[np.float64], count: int) -> list[int]:
    """Up to `count` points, each as far as possible from those before it."""
    gaps = np.full(len(points), np.inf)
    chosen = []
    for _ in range(min(count, len(points))):
        farthest = int(gaps.argmax())
        chosen.append(farthest)
        gaps = np.minimum(gaps, np.linalg.norm(points - points[farthest], axis=1))
        gaps[farthest] = -1  # It is not chosen again, even if all the others lie on top of it.
    return chosen


def _project_covariance(
    covariance: Covariance | ArrayLike, basis: NDArray[np.float64], node: Hashable
) -> NDArray[np.float64]:
    """A node's covariance along the picture's axes."""
    if isinstance(covariance, Covariance):
        # The thin factor avoids a square matrix as wide as the data.
        factor = covariance.factor() @ basis
        return factor.T @ factor + covariance.ridge * basis.T @ basis
    n_columns = len(basis)
    if np.shape(covariance) != (n_columns, n_columns):
        raise ValueError(f"The covariance of {node!r} must be {n_columns} by {n_columns}, like x.")
    return basis.T @ np.asarray(covariance, dtype=np.float64) @ basis


def _principal_ellipses(covariance: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    """The ellipse at one standard deviation in the plane of each two principal axes."""
    variances, axes = np.linalg.eigh(covariance)
    semi_axes = (axes * np.sqrt(np.maximum(variances, 0))).T
    angles = np.linspace(0, 2 * np.pi, 49)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return [circle @ np.array(pair) for pair in combinations(semi_axes, 2)]
