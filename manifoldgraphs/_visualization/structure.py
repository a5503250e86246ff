"""The graph on a page: its edges, and the directions or covariances that it was built from."""

from typing import Any

import numpy as np

from .._inputs.features import is_dask
from .._inspection.details import as_text
from .._networkx.annotate import node_columns
from .._networkx.annotations import Covariance, Directions
from .._networkx.source import Source
from .contents import is_plain
from .embedding import strongest_edges

_NEIGHBORS = 8  # Of each row of a large graph.
_MOST_EDGES = 30_000  # Up to here, the page holds every edge.
_MOST_DESCRIBED = 5000  # Up to here, it holds their attributes too.
_AXES = 5  # Of a covariance: enough to see how flat it is.
_WHOLE_MATRIX = 3  # Up to this many columns, its entries are shown too.


def edge_contents(source: Source, rows: np.ndarray) -> dict[str, Any]:
    """Each row's neighbours, strongest first, and what is known of a small graph's edges."""
    weights = source.graph.adjacency[rows][:, rows]
    near = strongest_edges(weights, len(rows) if weights.nnz <= 2 * _MOST_EDGES else _NEIGHBORS)
    ends, starts = near.indices.tolist(), near.indptr.tolist()
    neighbors = [ends[starts[row] : starts[row + 1]] for row in range(len(rows))]
    found = {"neighbors": neighbors, "strongest": _NEIGHBORS if near.nnz < weights.nnz else None}
    if weights.nnz <= 2 * _MOST_DESCRIBED:
        found["edges"] = [
            [_described(source, row, end) for end in rows[own]]
            for row, own in zip(rows, neighbors, strict=True)
        ]
    return found


def _described(source: Source, row: int, end: int) -> str:
    G, one, other = source.G, source.graph.nodes[row], source.graph.nodes[end]
    if G is None:
        return f"weight {source.graph.weights[row, end]:.3g}"
    arrows = {"→ ": (one, other), "← ": (other, one)} if G.is_directed() else {"": (one, other)}
    return "; ".join(
        arrow + ", ".join(f"{name} {as_text(v)}" for name, v in record.items() if is_plain(v))
        for arrow, pair in arrows.items()
        if G.has_edge(*pair)
        for record in (G[pair[0]][pair[1]].values() if G.is_multigraph() else [G.edges[pair]])
    )


def annotation_contents(source: Source, points: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
    """The rows' chosen directions and local covariances, where the graph has them."""
    if source.G is None:
        columns = node_columns(source.graph.affinity, not is_dask(source.graph.rows))
        node_of = {row: row for row in range(len(points))}
    else:
        columns = {name: source.column(name) for name in ("directions", "covariance")}
        numbered = enumerate(source.column("row"))
        node_of = {int(row): node for node, row in numbered if isinstance(row, int | np.integer)}
    found: dict[str, Any] = {}
    fits = _of_kind(columns.get("directions"), rows, Directions)
    if any(fit is not None for fit in fits):
        place = {(id(fit.data), fit.row): at for at, fit in enumerate(fits) if fit is not None}
        found["directions"] = [
            [] if fit is None else [place.get((id(fit.data), row)) for row in fit.rows.tolist()]
            for fit in fits
        ]
        found["hundredths"] = [
            [] if fit is None else np.rint(100 * fit.coefficients).astype(int).tolist()
            for fit in fits
        ]
    covariances = _of_kind(columns.get("covariance"), rows, Covariance)
    if distinct := {id(c): c for c in covariances if c is not None}:
        number = {key: at for at, key in enumerate(distinct)}
        found["covarianceOf"] = [number.get(id(c)) for c in covariances]
        found["covariances"] = [
            _shape(c, points[[node_of[row] for row in c.rows.tolist() if row in node_of]])
            for c in distinct.values()
        ]
    return found


def _of_kind(values: list[Any] | None, rows: np.ndarray, kind: type) -> list[Any]:
    return (
        [values[row] if isinstance(values[row], kind) else None for row in rows] if values else []
    )


def _shape(covariance: Covariance, spots: np.ndarray) -> list[Any]:
    """The deviations along its main axes, that of its rows' `spots` on the map, and its entries."""
    factor = covariance.factor()
    variances = np.linalg.eigvalsh(factor @ factor.T)[::-1][: min(_AXES, factor.shape[1])]
    drawn = np.cov(spots.T)[[0, 0, 1], [0, 1, 1]] if len(spots) > 1 else np.zeros(3)
    entries: Any = np.asarray(covariance) if factor.shape[1] <= _WHOLE_MATRIX else np.empty(0)
    return [
        _brief(np.sqrt(np.maximum(variances, 0) + covariance.ridge)),
        np.rint(drawn).astype(int).tolist(),
        list(map(_brief, entries)),
    ]


def _brief(values: np.ndarray) -> list[float]:
    return [float(f"{value:.3g}") for value in values.tolist()]
