"""Neighbours that the user supplies, as a transformer or as a sparse graph of distances."""

from typing import TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone

from .._inputs.types import Matrix
from .._inputs.weights import entry_rows
from .._utils.options import warn
from .copies import Copies
from .exact import ExhaustiveSearch
from .neighbors import Neighbors, Pairs, drop_self, measure, rank
from .stores import LocalStore, Store, pair_distances, take

NeighborsOption: TypeAlias = str | BaseEstimator | sparse.sparray | sparse.spmatrix

_NAMES = ("auto", "exact", "approximate")
_FEW_LISTED = 5  # With fewer neighbours a graph tends to fall apart.


def check_neighbors(neighbors: NeighborsOption, n_rows: int) -> None:
    """Check the `neighbors` option."""
    if sparse.issparse(neighbors):
        if np.shape(neighbors) != (n_rows, n_rows):
            raise ValueError(
                f"A precomputed neighbors graph must have one row and one column for each of the "
                f"{n_rows} rows of X; got shape {np.shape(neighbors)}."
            )
        distances = sparse.csr_array(neighbors).data
        if not (np.isfinite(distances) & (distances >= 0)).all():
            raise ValueError("A precomputed neighbors graph must hold finite distances, 0 or more.")
        return
    is_name = isinstance(neighbors, str) and neighbors in _NAMES
    if not is_name and not hasattr(neighbors, "transform"):
        raise ValueError(
            f"neighbors must be one of {', '.join(map(repr, _NAMES))}, a neighbours transformer or "
            f"a sparse graph of distances; got {neighbors!r:.80}."
        )


def listed_count(neighbors: object, asked: int, option: str | None) -> int:
    """Lower a count to what `neighbors` lists for most rows, if that is a sparse graph.

    `option` names the count if the user set it. A default count may fall a little without warning.
    """
    if not sparse.issparse(neighbors):
        return asked
    graph = sparse.csr_array(neighbors)
    rows = entry_rows(graph)
    counts = np.bincount(rows, rows != graph.indices, graph.shape[0])
    listed = int(np.median(counts))
    expected = asked if option else min(asked, _FEW_LISTED)
    if listed < expected:
        warn(
            f"The neighbors graph lists {listed} neighbours for most rows, and "
            f"{option or 'the default'} asks for {asked}; using {max(listed, 1)}."
        )
    return min(asked, max(listed, 1))


class SuppliedSearch:
    """The user's choice of neighbours, measured in the index's space.

    It has either a `graph` or a `transformer`. Where the copies of one row fill a list and leave
    it short, the exact search answers instead.
    """

    def __init__(self, option: NeighborsOption, X: Matrix, store: Store, copies: Copies) -> None:
        self.graph: sparse.csr_array | None = None
        self.transformer: BaseEstimator | None = None
        self.rows: Matrix | None = None
        if sparse.issparse(option):
            self.graph = sparse.csr_array(option)[copies.first]
            return
        if not isinstance(store, LocalStore):
            raise ValueError("A neighbours transformer needs X in memory, not as a Dask array.")
        self.transformer = option
        if not _is_euclidean(option):
            # A transformer with a metric of its own needs the rows as the user knows them.
            self.rows = X[copies.first]

    def neighbors(self, k: int, store: Store, copies: Copies, exact: ExhaustiveSearch) -> Neighbors:
        """The k nearest other points of each point of the store."""
        if self.graph is None:
            assert isinstance(store, LocalStore)
            rows = store.points if self.rows is None else self.rows
            self.transformer, graph = _fit_transformer(self.transformer, rows, k)
            pairs = Pairs.listed_in(graph)
        else:
            if (self.graph.data == 1).all() and np.diff(self.graph.indptr).max() > k + 1:
                warn(
                    f"Every distance in the neighbors graph is 1, so its {k} nearest are an "
                    "arbitrary choice. Build it with mode='distance'."
                )
            pairs = Pairs.listed_in(self.graph, copies.inverse)
        listed = pairs.without_loops().padded(copies.n_points, k).indices
        short = np.flatnonzero(listed[:, -1] < 0)
        if len(short):
            listed[short] = drop_self(exact.query(take(store, short), k + 1), short).indices
        origins = np.repeat(np.arange(copies.n_points), k)
        distances = pair_distances(store, origins, listed.ravel())
        return rank(listed, distances.reshape(listed.shape) ** 2)

    def query(
        self, queries: Matrix, rows: Matrix, k: int, points: Matrix, exact: ExhaustiveSearch
    ) -> Neighbors:
        """The transformer's k nearest points of new `rows`, which are `queries` in the space."""
        assert self.transformer is not None
        graph = self.transformer.transform(queries if self.rows is None else rows)
        listed = Pairs.listed_in(sparse.csr_array(graph)).padded(rows.shape[0], k).indices
        short = np.flatnonzero(listed[:, -1] < 0)
        if len(short):
            listed[short] = exact.query(queries[short], k).indices
        return measure(queries, points, listed)


def _is_euclidean(transformer: object) -> bool:
    """Whether a transformer is a plain Euclidean search, which can work in any coordinates."""
    if getattr(transformer, "metric_params", None) or getattr(transformer, "radius", None):
        return False
    metric = getattr(transformer, "metric", None)
    if metric == "minkowski":
        return getattr(transformer, "p", None) == 2
    return metric in ("euclidean", "l2")


def _fit_transformer(
    transformer: BaseEstimator, rows: Matrix, k: int
) -> tuple[BaseEstimator, sparse.csr_array]:
    """A clone that finds at least k neighbours among the rows, and its graph of them."""
    n_rows = rows.shape[0]
    transformer = clone(transformer)
    if hasattr(transformer, "set_output"):
        # A global setting of pandas output would refuse a sparse graph.
        transformer.set_output(transform="default")
    parameters = transformer.get_params()
    if "n_neighbors" in parameters:
        wanted = max(parameters["n_neighbors"], k + 1)
        transformer.set_params(n_neighbors=min(wanted, max(n_rows - 1, 1)))
    if "mode" in parameters:
        transformer.set_params(mode="distance")
    if parameters.get("metric") == "precomputed":
        raise ValueError(
            "A neighbours transformer is given the rows of X, so its metric cannot be "
            "'precomputed'. Pass the sparse graph of distances itself as neighbors."
        )
    graph = transformer.fit_transform(rows)
    if np.shape(graph) != (n_rows, n_rows):
        raise ValueError(
            f"neighbors={type(transformer).__name__}() is not a neighbours transformer: it must "
            f"give a distance for pairs of rows, and gave shape {np.shape(graph)}."
        )
    return transformer, sparse.csr_array(graph)
