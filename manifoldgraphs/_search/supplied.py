"""Neighbours that the user supplies, as a transformer or a graph of distances."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from .._inputs.features import Matrix
from .._inputs.weights import entry_rows

NAMES = ("auto", "exact", "approximate")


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


def most_listed(neighbors: Any) -> float:
    """How many neighbours a precomputed graph lists for most rows; infinite for other options."""
    if not sparse.issparse(neighbors):
        return np.inf
    graph = sparse.csr_array(neighbors)
    rows = entry_rows(graph)
    return max(int(np.median(np.bincount(rows, rows != graph.indices, graph.shape[0]))), 1)


def fit_transformer(transformer: Any, rows: Matrix, k: int) -> tuple[Any, sparse.csr_array]:
    """A clone that finds at least k neighbours among the rows, and its graph of them."""
    transformer = clone(transformer)
    parameters = transformer.get_params()
    if "n_neighbors" in parameters:
        wanted = max(parameters["n_neighbors"], k + 1)
        transformer.set_params(n_neighbors=min(wanted, max(rows.shape[0] - 1, 1)))
    if "mode" in parameters:
        transformer.set_params(mode="distance")
    return transformer, sparse.csr_array(transformer.fit_transform(rows))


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
