"""Neighbours that the user supplies, as a transformer or a graph of distances."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from .._inputs.features import Matrix, is_dask
from .._inputs.weights import entry_rows
from .._utils.options import warn
from .exact import ExhaustiveSearch
from .neighbors import Neighbors, drop_self, measure, rank
from .stores import pair_distances, take

NAMES = ("auto", "exact", "approximate")

_FEW_LISTED = 5  # With fewer neighbours a graph tends to fall apart.


def check_neighbors(neighbors: Any, X: Matrix) -> None:
    """Check the `neighbors` option."""
    n_rows = X.shape[0]
    if is_dask(X) and hasattr(neighbors, "transform"):
        raise ValueError("A neighbours transformer needs X in memory, not as a Dask array.")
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


class SuppliedSearch:
    """The user's choice of neighbours, measured in our space."""

    def __init__(self, option: Any, X: Matrix, first: np.ndarray) -> None:
        self.graph = sparse.csr_array(option)[first] if sparse.issparse(option) else None
        self.transformer: Any = option if self.graph is None else None
        # A transformer with a metric of its own needs the rows as the user knows them.
        self.rows = X[first] if self.graph is None and not is_euclidean(option) else None

    def neighbors(
        self, k: int, store: Any, inverse: np.ndarray, exact: ExhaustiveSearch
    ) -> Neighbors:
        """The k nearest other points of each point of the store."""
        if self.graph is None:
            rows = store.points if self.rows is None else self.rows
            self.transformer, graph = fit_transformer(self.transformer, rows, k)
            listed = nearest_listed(graph, k, own=True)
        else:
            if (self.graph.data == 1).all() and np.diff(self.graph.indptr).max() > k + 1:
                warn(
                    f"Every distance in the neighbors graph is 1, so its {k} nearest are an "
                    "arbitrary choice. Build it with mode='distance'."
                )
            listed = nearest_listed(self.graph, k, inverse, own=True)
        # Copies of one row can fill a list; such rows get our own search.
        short = np.flatnonzero(listed[:, -1] < 0)
        if len(short):
            listed[short] = drop_self(exact.query(take(store, short), k + 1), short).indices
        distances = pair_distances(store, np.repeat(np.arange(len(listed)), k), listed.ravel())
        return rank(listed, distances.reshape(listed.shape) ** 2)

    def query(
        self, queries: Matrix, rows: Matrix, k: int, points: Matrix, exact: ExhaustiveSearch
    ) -> Neighbors:
        """The transformer's k nearest points of new `rows`, which are `queries` in our space."""
        graph = self.transformer.transform(queries if self.rows is None else rows)
        listed = nearest_listed(sparse.csr_array(graph), k)
        short = np.flatnonzero(listed[:, -1] < 0)
        if len(short):
            listed[short] = exact.query(queries[short], k).indices
        return measure(queries, points, listed)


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
    if hasattr(transformer, "set_output"):  # A global choice of pandas would refuse a sparse graph.
        transformer.set_output(transform="default")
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
