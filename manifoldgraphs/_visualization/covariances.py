"""Local covariances as ellipses."""

from collections.abc import Hashable, Iterable
from itertools import combinations
from typing import Any

import numpy as np

from .._networkx.annotations import Covariance
from .._networkx.source import read_source
from .._utils.options import check_between, check_count
from .._utils.process import thread_safe
from .canvas import Canvas, choose_dim
from .coloring import read_coloring
from .layers import default_size, draw_nodes
from .layout import Projection, features_of
from .palette import DARK

_ANGLES = np.linspace(0, 2 * np.pi, 49)  # Enough for an ellipse to look smooth.


@thread_safe
def draw_covariances(
    G: Any,
    labels: Any = None,
    *,
    nodes: int | Iterable[Hashable] = 60,
    n_std: float = 2.0,
    color: str = "class",
    dim: int | None = None,
    ax: Any = None,
    legend: bool = True,
    unlabeled: Any = "auto",
    direction: str | None = None,
    weight: str | None = "weight",
) -> Any:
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
    check_between("n_std", n_std, 0)
    source, dim = read_source(G, direction, weight, several=True), choose_dim(ax, dim)
    names, features, covariances = (
        source.graph.nodes,
        features_of(source),
        source.column("covariance"),
    )
    annotated = {n: row for row, n in enumerate(names) if covariances[row] is not None}
    if features is None or not annotated:
        raise ValueError(
            "The nodes must carry x and covariance. They come from hellinger_graph, with "
            "annotate=True."
        )
    coloring = read_coloring(source, labels, color, unlabeled)
    project = Projection.fit(features, dim)
    points = project(features)
    rings = [
        points[row] + n_std * ring
        for row in _chosen(nodes, annotated, points)
        for ring in _rings(_projected(covariances[row], names[row], project.basis))
    ]

    canvas = Canvas(ax, dim)
    draw_nodes(canvas, points, coloring, default_size(len(names)) / 2, legend)
    canvas.lines("ellipses", np.array(rings), colors=DARK, linewidths=0.8 if dim == 2 else 0.5)
    canvas.entry(f"{n_std:g} standard deviations", color=DARK, linewidth=1)
    return canvas.finish(legend)


def _chosen(nodes: Any, annotated: dict[Hashable, int], points: np.ndarray) -> list[int]:
    if isinstance(nodes, Iterable) and not isinstance(nodes, str):
        nodes = list(nodes)
        for node in nodes:
            if node not in annotated:
                raise ValueError(f"{node!r} is not a node with a covariance.")
        return [annotated[node] for node in nodes]
    check_count("nodes, unless a list,", nodes)
    rows = np.array(list(annotated.values()))
    gaps, chosen = np.full(len(rows), np.inf), []
    for _ in range(min(nodes, len(rows))):
        farthest = int(gaps.argmax())
        chosen.append(int(rows[farthest]))
        gaps = np.minimum(gaps, np.linalg.norm(points[rows] - points[chosen[-1]], axis=1))
        gaps[farthest] = -1
    return chosen


def _projected(covariance: Any, node: Hashable, basis: np.ndarray) -> np.ndarray:
    if isinstance(covariance, Covariance):
        factor = covariance.factor() @ basis
        return factor.T @ factor + covariance.ridge * basis.T @ basis
    if np.shape(covariance) != (len(basis), len(basis)):
        raise ValueError(
            f"The covariance of {node!r} must be {len(basis)} by {len(basis)}, like x."
        )
    return basis.T @ np.asarray(covariance, dtype=np.float64) @ basis


def _rings(covariance: np.ndarray) -> list[np.ndarray]:
    """The ellipse at one standard deviation in the plane of each two principal axes."""
    variances, axes = np.linalg.eigh(covariance)
    radii = (axes * np.sqrt(np.maximum(variances, 0))).T
    circle = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
    return [circle @ np.array(pair) for pair in combinations(radii, 2)]
