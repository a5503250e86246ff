"""Neighbours that the user supplies, as a transformer or a graph of distances."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from .._inputs.features import Matrix
from .._inputs.options import warn
from .._inputs.weights import entry_rows

NAMES = ("auto", "exact", "approximate")

_FEW_LISTED = 5


def check_neighbors(neighbors: Any, n_rows: int) -> None:
    """Check the `neighbors` option."""
    if sparse.issparse(neighbors):
        if neighbors.shape != (n_rows, n_rows):
            raise ValueError(
                f"A precomputed neighbors graph must have one row and one column for each of the "
                f"{n_rows} rows of X; got shape {neighbors.shape}."
            )
        distances = sparse.csr_array(neighbors).data
        if not (np.isfinite(distances) & (distances >= 0)).all():
            raise ValueError("A precomputed neighbors graph must hold finite distances, 0 or more.")
    elif not (
        neighbors in NAMES if isinstance(neighbors, str) else hasattr(neighbors, "transform")
    ):
        raise ValueError(
            f"neighbors must be one of {', '.join(map(repr, NAMES))}, a neighbours transformer or "
            f"a sparse graph of distances; got {neighbors!r:.80}."
        )


def listed_count(neighbors: Any, asked: int, option: str | None) -> int:
    """Lower a count to what a precomputed graph lists for most rows.

    `option` names the count, if the user set it. One left to us may fall a little unremarked.
    """
    if not sparse.issparse(neighbors):
        return asked
    graph = sparse.csr_array(neighbors)
    rows = entry_rows(graph)
    listed = int(np.median(np.bincount(rows, rows != graph.indices, graph.shape[0])))
    if listed < (asked if option else min(asked, _FEW_LISTED)):
        warn(
            f"The neighbors graph lists {listed} neighbours for most rows, and "
            f"{option or 'the default'} asks for {asked}; using {max(listed, 1)}."
        )
    return min(asked, max(listed, 1))


def is_euclidean(transformer: Any) -> bool:
    """Whether a transformer is a plain Euclidean search, which can work in any coordinates."""
    metric = getattr(transformer, "metric", None)
    if getattr(transformer, "metric_params", None) or getattr(transformer, "radius", None):
        return False
    return metric in ("euclidean", "l2") or (
        metric == "minkowski" and getattr(transformer, "p", 0) == 2
    )


def fit_transformer(transformer: Any, rows: Matrix, k: int) -> tuple[Any, sparse.csr_array]:
    """A clone that finds at least k neighbours among the rows, and its graph of them."""
    transformer = clone(transformer)
    parameters = transformer.get_params()
    if "n_neighbors" in parameters:
        wanted = max(parameters["n_neighbors"], k + 1)
        transformer.set_params(n_neighbors=min(wanted, max(rows.shape[0] - 1, 1)))
    if "mode" in parameters:
        transformer.set_params(mode="distance")
    if parameters.get("metric") == "precomputed":
        raise ValueError(
            "A neighbours transformer is given the rows of X, so its metric cannot be "
            "'precomputed'. Pass the sparse graph of distances itself as neighbors."
        )
    graph = transformer.fit_transform(rows)
    if np.shape(graph) != (rows.shape[0],) * 2:
        raise ValueError(
            f"neighbors={type(transformer).__name__}() is not a neighbours transformer: it must "
            f"give a distance for pairs of rows, and gave shape {np.shape(graph)}."
        )
    return transformer, sparse.csr_array(graph)


def nearest_listed(
    graph: sparse.csr_array, k: int, points: np.ndarray | None = None, own: bool = False
) -> np.ndarray:
    """The k nearest points in each row of a distance graph, padded with -1.

    `points` maps its columns to points. With `own`, row i is point i and is no neighbour of itself.
    """
    rows = entry_rows(graph).astype(np.int64)
    ends = graph.indices if points is None else points[graph.indices]
    order = np.lexsort((ends, graph.data, rows))
    rows, ends = rows[order], ends[order]
    kept = np.sort(np.unique(rows * graph.shape[1] + ends, return_index=True)[1])
    kept = kept[rows[kept] != ends[kept]] if own else kept
    rows, ends = rows[kept], ends[kept]
    places = np.arange(len(rows)) - np.searchsorted(rows, rows)
    listed = np.full((graph.shape[0], k), -1, dtype=np.int32)
    listed[rows[places < k], places[places < k]] = ends[places < k]
    return listed
