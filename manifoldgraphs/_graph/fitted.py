"""The fitted graph, of which every question is asked, and the way to it from any affinity."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator

from .._inputs.features import Matrix, Nodes, Rows, in_memory, is_dask
from .._inputs.weights import (
    check_adjacency,
    check_new_edges,
    entry_rows,
    normalized_weights,
    without_loops,
)
from .._utils.blocks import Runner
from .._utils.stored import own_fields
from .adaptive import AdaptiveAffinity
from .affinity import BaseAffinity
from .index import Index
from .measured import MeasuredIndex

Derived = TypeVar("Derived")


@dataclass(frozen=True, eq=False)
class FittedGraph:
    """Symmetric weights with no diagonal, their nodes, and the rows behind them if known.

    Nothing that takes one knows which builder made it, and nothing changes it.
    """

    weights: sparse.csr_array
    nodes: Nodes
    rows: Matrix | None = None
    index: Index | None = None
    affinity: Any = None

    is_deferred = False
    """Whether the weights are built only when they are asked for. A pickle leaves those out."""

    __getstate__ = own_fields  # What is derived holds locks, and is made again on demand.

    @classmethod
    def of(cls, affinity: Any, rows: Rows | None = None) -> "FittedGraph":
        """The graph of a fitted affinity, ours or the user's. `rows` must be those of its fit."""
        if not hasattr(affinity, "adjacency_"):
            raise NotFittedError(f"This {type(affinity).__name__} has no adjacency_: fit it first.")
        ours = isinstance(affinity, BaseAffinity)
        if ours:
            affinity._restore_cache()
        weights = affinity.adjacency_
        weights = weights if ours else without_loops(check_adjacency(weights))
        nodes = rows.nodes if rows else getattr(affinity, "nodes_", range(weights.shape[0]))
        if len(nodes) != weights.shape[0]:
            raise ValueError(
                f"X has {len(nodes)} rows, but the affinity's adjacency_ has {weights.shape[0]}. "
                "A frozen affinity must get the rows that it was fitted on."
            )
        if ours and is_precomputed(affinity.metric):  # Distances are no rows to learn from.
            complete = not sparse.issparse(affinity._data)
            return cls(weights, nodes, None, affinity._index if complete else None, affinity)
        if ours:
            return cls(weights, nodes, affinity._data, affinity._index, affinity)
        if rows is None:
            return cls(weights, nodes, affinity=affinity)
        return cls(weights, nodes, rows.values.copy(), Index(rows.values), affinity)

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        """The weights to compute with. `weights` are as the user or the affinity gave them."""
        ours = isinstance(self.affinity, BaseAffinity)  # Those are of a safe size as built.
        weights = self.weights.astype(np.float64, copy=False)
        return weights if ours else normalized_weights(weights)

    @cached_property
    def inflow(self) -> sparse.csr_array:
        """At [i, j], the weight with which i takes labels from j. Only a `OneWayGraph`'s differ."""
        return self.adjacency

    @cached_property
    def blank(self) -> np.ndarray:
        """A mask of the rows that are near no other: empty ones, and zeros under the cosine."""
        return self.copies == (self.index.blank if self.index else -1)

    @property
    def runner(self) -> Runner:
        """The threads that built it, for work that is `derived` from it."""
        return Runner() if self.index is None else self.index.runner

    @property
    def features(self) -> Matrix:
        """What a supervised learner sees: the rows, or else each node's weights."""
        return self.weights if self.rows is None else self.rows

    @cached_property
    def copies(self) -> np.ndarray:
        """A number for each node, shared by equal rows."""
        return np.arange(len(self.nodes)) if self.index is None else self.index.inverse

    @cached_property
    def near_copies(self) -> np.ndarray:
        """A number for each node, from 0 without gaps, shared by rows that are all but equal."""
        groups = self.affinity._groups if isinstance(self.affinity, AdaptiveAffinity) else None
        return self.copies if groups is None else groups[1]

    @property
    def neighborhoods(self) -> sparse.csr_array:
        """The weights to average over. Near-copies all have their first's edges to other groups."""
        if self.index is None:
            return self.adjacency
        groups = self.near_copies
        if groups.max() == len(groups) - 1:
            return self.adjacency
        return self.outward(np.unique(groups, return_index=True)[1])[groups]

    def outward(self, nodes: np.ndarray) -> sparse.csr_array:
        """Some nodes' weights, without those to their own near-copies."""
        edges, groups = self.weights[nodes].astype(np.float64), self.near_copies
        edges.data *= groups[edges.indices] != groups[nodes][entry_rows(edges)]
        edges.eliminate_zeros()
        return edges

    @cached_property
    def _sharing(self) -> np.ndarray:
        """As `copies`, but blank rows have nothing in common, so they share no label."""
        return np.where(self.blank, -1 - np.arange(len(self.nodes)), self.copies)

    @cached_property
    def _derived(self) -> dict[Any, Any]:
        return vars(self).setdefault("_derived", {})  # The same one, if two threads come at once.

    def derived(self, make: Callable[["FittedGraph"], Derived]) -> Derived:
        """``make(graph)``, computed once: for work that other labels need not repeat."""
        with self._derived.setdefault((make, Lock), Lock()):
            if make not in self._derived:
                self._derived[make] = make(self)
            return self._derived[make]

    def given(self, labels: Any) -> tuple[np.ndarray, np.ndarray]:
        """The mask of the rows that have a label or equal one that has, and those rows' values."""
        labeled = labels.labeled
        known = np.isin(self._sharing, self._sharing[labeled])
        own = labels.subset(known).as_matrix()
        means = _group_means(own, self._sharing[known], labeled[known])
        return known, np.where(labeled[known, None], own, means)

    def copy_means(self, values: np.ndarray) -> np.ndarray:
        """For each row, the mean of `values` over the rows that equal it."""
        if self.copies.max() == len(values) - 1:
            return values
        return _group_means(values, self._sharing, np.ones(len(values)))

    def extend(self, new: Rows) -> sparse.csr_array:
        """The weights from new rows to the nodes. Without an affinity, the rows are those."""
        if isinstance(self.affinity, BaseAffinity):
            self.affinity._restore_cache()  # A cluster's workers may run other code.
            edges = self.affinity._extend(new.values)
            return edges if new.empty is None else sparse.diags_array(1.0 - new.empty) @ edges
        edges = new.values if self.affinity is None else self.affinity.extend(new.table)
        return check_new_edges(edges, (new.values.shape[0], len(self.nodes)))

    def neighbor_means(self, new: Rows, values: np.ndarray) -> np.ndarray:
        """For each new row, its neighbours' weighted mean of `values`; with none, all nodes'.

        A new row is joined only to the first of equal rows, so pass the `copy_means`.
        """
        return edge_means(self.extend(new), values)

    def index_of(self, positions: np.ndarray) -> Index:
        """A search among some rows, by the graph's own measure of distance."""
        if self.index is None:
            return Index(self.features[positions])
        if isinstance(self.index, MeasuredIndex):
            return self.index.among(positions)
        rows, empty = self.features[positions], self.blank[positions]
        return Index(rows, space=self.index.space, runner=self.index.runner, empty=empty)

    def nearest(self, among: np.ndarray) -> np.ndarray:
        """For each row outside the mask `among`, the nearest row in it."""
        positions = np.flatnonzero(among)
        rows = self.affinity._data if self.rows is None else self.rows
        index, parts = self.index_of(positions), in_memory(rows[np.flatnonzero(~among)])
        found = [index.query(index.transform(part), 1).indices[:, 0] for part in parts]
        return positions[index.first[np.concatenate(found)]]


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
    if edges.nnz:  # Each row on its own scale, or its sums could overflow or vanish.
        edges = edges.copy()
        edges.data /= edges.max(axis=1).toarray().ravel()[entry_rows(edges)]
    totals = edges.sum(axis=1)[:, None]
    means = (edges @ values) / np.where(totals > 0, totals, 1)
    return means if totals.all() else np.where(totals > 0, means, values.mean(axis=0))


def is_precomputed(option: Any) -> bool:
    """Whether a ``graph=`` option says that X is the weights."""
    return isinstance(option, str) and option == "precomputed"


def fit_graph(option: Any, rows: Rows, run_options: dict[str, Any]) -> FittedGraph:
    """The graph that a ``graph=`` option asks for.

    An affinity is cloned, and takes those `run_options`, such as ``n_jobs``, that it leaves unset.
    """
    if is_precomputed(option):
        return FittedGraph(rows.values, rows.nodes)
    option = AdaptiveAffinity() if option is None else option
    if isinstance(option, type) or not (hasattr(option, "fit") and hasattr(option, "extend")):
        raise TypeError(
            f"graph must be an affinity, with fit and extend, such as KNNAffinity(); got {option!r}"
            ". To use a Graph or weights of your own, pass them as X with graph='precomputed', "
            "or use propagate."
        )
    if isinstance(option, FrozenEstimator):
        # A copy, since the user may fit theirs again.
        graph = FittedGraph.of(copy(option.estimator), rows)
        fitted = getattr(graph.affinity, "_data", None) if graph.rows is None else graph.rows
        if not is_dask(fitted) and not _equal(fitted, rows.values):
            raise ValueError("A frozen affinity must get the rows of its fit, in the same order.")
        return graph
    affinity = clone(option, safe=False)
    for name, value in run_options.items():
        if any(getattr(affinity, name, True) is unset for unset in (None, False)):
            setattr(affinity, name, value)
    # Ours need not read a table again, and repeat its warnings.
    affinity.fit(rows if rows.encoded and isinstance(affinity, BaseAffinity) else rows.table)
    return FittedGraph.of(affinity, rows)


def _equal(left: Matrix, right: Matrix) -> bool:
    return left.shape == right.shape and not (left != right).sum()


def _group_means(values: np.ndarray, groups: np.ndarray, counted: np.ndarray) -> np.ndarray:
    groups = np.unique(groups, return_inverse=True)[1]
    shares = counted / np.bincount(groups, counted)[groups]
    shape = groups.max(initial=-1) + 1, len(groups)
    return (sparse.csr_array((shares, (groups, np.arange(len(groups)))), shape) @ values)[groups]
