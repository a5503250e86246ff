"""The fitted graph, of which every question is asked, and the way to it from any affinity."""

from collections.abc import Callable, Hashable, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator

from .._inputs.containers import is_dask
from .._inputs.features import Rows, in_memory
from .._inputs.types import Matrix, Nodes
from .._inputs.weights import (
    check_adjacency,
    check_new_edges,
    entry_rows,
    normalized_weights,
    without_loops,
)
from .._inputs.words import Words
from .._utils.blocks import Runner
from .._utils.stored import own_fields
from .adaptive import AdaptiveAffinity
from .affinity import BaseAffinity
from .copies import move_columns
from .index import Index
from .measured import MeasuredIndex
from .space import as_dense
from .tangents import LocalGeometry, local_geometry

Derived = TypeVar("Derived")


class _Labels(Protocol):
    """Classes or targets for some rows."""

    @property
    def labeled(self) -> np.ndarray: ...

    def subset(self, rows: np.ndarray, /) -> Self: ...

    def as_matrix(self) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class FittedGraph:
    """Symmetric weights with no diagonal, their nodes, and the rows behind them if known.

    Nothing that takes one knows which builder made it, and nothing changes it.
    """

    weights: sparse.csr_array
    nodes: Nodes
    rows: Matrix | None = None
    index: Index | None = None
    affinity: Any = None  # A user's own affinity may be of any class.

    is_deferred = False
    """Whether the weights are built only when they are asked for. A pickle leaves those out."""

    __getstate__ = own_fields  # What is derived holds locks, and is made again on demand.

    @classmethod
    def of(cls, affinity: object, rows: Rows | None = None) -> "FittedGraph":
        """The graph of a fitted affinity, ours or the user's. `rows` must be those of its fit."""
        if not hasattr(affinity, "adjacency_"):
            raise NotFittedError(f"This {type(affinity).__name__} has no adjacency_: fit it first.")
        weights = affinity.adjacency_
        if not isinstance(affinity, BaseAffinity):
            weights = without_loops(check_adjacency(weights))
        nodes = rows.nodes if rows else getattr(affinity, "nodes_", range(weights.shape[0]))
        if len(nodes) != weights.shape[0]:
            raise ValueError(
                f"X has {len(nodes)} rows, but the affinity's adjacency_ has {weights.shape[0]}. "
                "A frozen affinity must get the rows that it was fitted on."
            )

        if not isinstance(affinity, BaseAffinity):
            if rows is None:
                return cls(weights, nodes, affinity=affinity)
            return cls(weights, nodes, rows.values.copy(), Index(rows.values), affinity)
        affinity._restore_cache()
        if not is_precomputed(affinity.metric):
            return cls(weights, nodes, affinity._data, affinity._index, affinity)
        # Distances are no rows to learn from, and sparse ones cannot measure every pair.
        index = None if affinity._has_sparse_distances else affinity._index
        return cls(weights, nodes, None, index, affinity)

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        """The weights to compute with. `weights` are as the user or the affinity gave them."""
        weights = self.weights.astype(np.float64, copy=False)
        if isinstance(self.affinity, BaseAffinity):  # Those are of a safe size as built.
            return weights
        return normalized_weights(weights)

    @cached_property
    def inflow(self) -> sparse.csr_array:
        """At [i, j], the weight with which i takes labels from j. Only a `OneWayGraph`'s differ."""
        return self.adjacency

    @property
    def runner(self) -> Runner:
        """The threads that built it, for work that is `derived` from it."""
        return Runner() if self.index is None else self.index.runner

    @property
    def features(self) -> Matrix:
        """What a supervised learner sees: the rows, or else each node's weights."""
        return self.weights if self.rows is None else self.rows

    @property
    def words(self) -> Words | None:
        """The words of the rows' texts, whose ``tfidf`` is computed once; None without texts."""
        return self.affinity._words if isinstance(self.affinity, BaseAffinity) else None

    @cached_property
    def _derived(self) -> dict[Hashable, Any]:
        return vars(self).setdefault("_derived", {})  # Two threads that come at once get the same.

    def derived(self, make: Callable[["FittedGraph"], Derived]) -> Derived:
        """``make(graph)``, computed once: for work that other labels need not repeat."""
        lock = self._derived.setdefault((make, "lock"), Lock())
        with lock:
            if make not in self._derived:
                self._derived[make] = make(self)
            return self._derived[make]

    @cached_property
    def copies(self) -> np.ndarray:
        """A number for each node, shared by equal rows."""
        if self.index is None:
            return np.arange(len(self.nodes))
        return self.index.inverse

    @cached_property
    def near_copies(self) -> np.ndarray:
        """A number for each node, from 0 without gaps, shared by rows that are all but equal."""
        if isinstance(self.affinity, AdaptiveAffinity):
            self.affinity._restore_cache()  # A cluster's workers may run other code.
            if self.affinity._groups is not None:
                return self.affinity._groups.inverse
        return self.copies

    @cached_property
    def blank(self) -> np.ndarray:
        """A mask of the rows that are near no other: empty ones, and zeros under the cosine."""
        return self.copies == (-1 if self.index is None else self.index.blank)

    @cached_property
    def _label_groups(self) -> np.ndarray:
        """As `copies`, but blank rows have nothing in common, so they share no label."""
        own_numbers = -1 - np.arange(len(self.nodes))
        return np.where(self.blank, own_numbers, self.copies)

    def given(self, labels: _Labels) -> tuple[np.ndarray, np.ndarray]:
        """The mask of the rows that have a label or equal one that has, and those rows' values."""
        groups = self._label_groups
        labeled = labels.labeled
        known = np.isin(groups, groups[labeled])
        own_values = labels.subset(known).as_matrix()
        shared_values = _group_means(own_values, groups[known], labeled[known])
        return known, np.where(labeled[known, None], own_values, shared_values)

    def copy_means(self, values: np.ndarray) -> np.ndarray:
        """For each row, the mean of `values` over the rows that equal it."""
        if _all_differ(self.copies):
            return values
        return _group_means(values, self._label_groups, np.ones(len(values)))

    @property
    def neighborhoods(self) -> sparse.csr_array:
        """The weights to average over. Near-copies all have their first's edges to other groups."""
        if self.index is None or _all_differ(self.near_copies):
            return self.adjacency
        _, first_rows = np.unique(self.near_copies, return_index=True)
        return self.outward(first_rows)[self.near_copies]

    def outward(self, nodes: np.ndarray) -> sparse.csr_array:
        """Some nodes' weights, without those to their own near-copies."""
        groups = self.near_copies
        edges = self.weights[nodes].astype(np.float64)
        own_groups = groups[nodes][entry_rows(edges)]
        edges.data[groups[edges.indices] == own_groups] = 0
        edges.eliminate_zeros()
        return edges

    def geometry(self, clusters: np.ndarray | None = None) -> LocalGeometry | None:
        """Each row's dimension and neighbourhood, or None without coordinates in memory.

        With a number for each row in `clusters`, only neighbours of the same cluster count.
        Near-copies count once, and all get the answer of their first row.
        """
        index = self.index
        if self.rows is None or is_dask(self.rows):
            return None
        if index is not None and not index.has_coordinates:
            return None
        _, first, groups = np.unique(self.near_copies, return_index=True, return_inverse=True)
        points = self.rows if index is None else index.points
        weights = self.weights
        if len(first) < len(groups):
            points = points[self.copies[first]]
            weights = move_columns(self.outward(first), groups, len(first))
        if isinstance(self.affinity, BaseAffinity) and self.affinity._joins_far_rows:
            rows, columns = weights.nonzero()
            lengths = self.affinity._edge_distances(first[rows], first[columns])
            closeness = 1 / np.maximum(lengths, np.finfo(np.float32).tiny)
            weights = sparse.csr_array((closeness, (rows, columns)), shape=weights.shape)
        if clusters is not None:
            clusters = clusters[first]
        found = local_geometry(weights, points, self.runner, clusters)
        neighborhoods = first.astype(np.int32)[found.neighborhoods[groups]]
        return LocalGeometry(found.dimensions[groups], neighborhoods)

    def extend(self, new: Rows) -> sparse.csr_array:
        """The weights from new rows to the nodes. Without an affinity, the rows are those."""
        if isinstance(self.affinity, BaseAffinity):
            self.affinity._restore_cache()  # A cluster's workers may run other code.
            edges = self.affinity._extend(new.values)
            if new.empty is None:
                return edges
            return sparse.diags_array(1.0 - new.empty) @ edges
        edges = new.values if self.affinity is None else self.affinity.extend(new.table)
        return check_new_edges(edges, (new.values.shape[0], len(self.nodes)))

    def neighbor_means(self, new: Rows, values: np.ndarray) -> np.ndarray:
        """For each new row, its neighbours' weighted mean of `values`; with none, all nodes'.

        A new row is joined only to the first of equal rows, so pass the `copy_means`.
        """
        return edge_means(self.extend(new), values)

    def index_of(self, positions: np.ndarray) -> Index:
        """A search among some rows, by the graph's own measure of distance."""
        if isinstance(self.index, MeasuredIndex):
            return self.index.among(positions)
        rows = self.features[positions]
        if self.index is None:
            return Index(rows)
        return Index(rows, space=self.index.space, runner=self.runner, empty=self.blank[positions])

    def nearest(self, among: np.ndarray) -> np.ndarray:
        """For each row outside the mask `among`, the nearest row in it."""
        inside = np.flatnonzero(among)
        index = self.index_of(inside)
        rows = self.affinity._data if self.rows is None else self.rows
        points = []
        for part in in_memory(rows[np.flatnonzero(~among)]):
            points.append(index.query(index.transform(part), 1).indices[:, 0])
        return inside[index.first[np.concatenate(points)]]


@dataclass(frozen=True, eq=False)
class GrownGraph(FittedGraph):
    """A graph with added rows. Its affinity knows only the first rows, those of the `base`."""

    base: FittedGraph = field(kw_only=True)

    def extend(self, new: Rows) -> sparse.csr_array:
        edges = self.base.extend(new)
        shape = edges.shape[0], len(self.nodes)
        return sparse.csr_array((edges.data, edges.indices, edges.indptr), shape)


def edge_means(edges: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    """For each row of `edges`, the weighted mean of `values`; with no edge, their plain mean."""
    if edges.nnz:
        # Each row is divided by its heaviest weight, or its sums could overflow or vanish.
        heaviest = as_dense(edges.max(axis=1)).ravel()
        edges = edges.copy()
        edges.data /= heaviest[entry_rows(edges)]
    totals = edges.sum(axis=1)[:, None]
    has_edges = totals > 0
    means = (edges @ values) / np.where(has_edges, totals, 1)
    if has_edges.all():
        return means
    return np.where(has_edges, means, values.mean(axis=0))


def _all_differ(groups: np.ndarray) -> bool:
    """Whether each row is alone in its group, where groups are numbered from 0 without gaps."""
    return groups.max() == len(groups) - 1


def _group_means(values: np.ndarray, groups: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """For each row, the mean of `values` over the `counted` rows of its group."""
    names, groups = np.unique(groups, return_inverse=True)
    shares = counted / np.bincount(groups, counted)[groups]
    rows = np.arange(len(groups))
    averaging = sparse.csr_array((shares, (groups, rows)), (len(names), len(rows)))
    return (averaging @ values)[groups]


def is_precomputed(option: object) -> bool:
    """Whether an option such as ``graph=`` or ``metric=`` is "precomputed"."""
    return isinstance(option, str) and option == "precomputed"


def fit_graph(option: object, rows: Rows, run_options: Mapping[str, object]) -> FittedGraph:
    """The graph that a ``graph=`` option asks for.

    An affinity is cloned, and takes those `run_options`, such as ``n_jobs``, that it leaves unset.
    """
    if is_precomputed(option):
        return FittedGraph(rows.values, rows.nodes)
    if option is None:
        option = AdaptiveAffinity()
    if isinstance(option, type) or not (hasattr(option, "fit") and hasattr(option, "extend")):
        raise TypeError(
            f"graph must be an affinity, with fit and extend, such as KNNAffinity(); got {option!r}"
            ". To use a Graph or weights of your own, pass them as X with graph='precomputed', "
            "or use propagate."
        )
    if isinstance(option, FrozenEstimator):
        return _frozen_graph(option.estimator, rows)

    affinity = unfitted_copy(option, run_options)
    if rows.encoded and isinstance(affinity, BaseAffinity):
        affinity.fit(rows)  # Reading the table again would take time, and repeat its warnings.
    else:
        affinity.fit(rows.table)
    return FittedGraph.of(affinity, rows)


def unfitted_copy(option: object, run_options: Mapping[str, object]) -> Any:
    """A clone of an affinity of any class, with those `run_options` that it leaves unset."""
    affinity = clone(option, safe=False)
    for name, value in run_options.items():
        own_value = getattr(affinity, name, True)
        if own_value is None or own_value is False:
            setattr(affinity, name, value)
    return affinity


def _frozen_graph(affinity: object, rows: Rows) -> FittedGraph:
    """The graph of an affinity that was fitted already, to the same rows."""
    graph = FittedGraph.of(copy(affinity), rows)  # The user may fit theirs again.
    if graph.index is not None and not graph.index.in_memory:
        return graph  # Comparing the rows would read them all.
    fitted = graph.affinity._data if graph.rows is None else graph.rows
    if fitted.shape != rows.values.shape or (fitted != rows.values).sum():
        raise ValueError("A frozen affinity must get the rows of its fit, in the same order.")
    return graph
