"""The one way in: whatever a user hands over becomes a fitted graph, and what it knows besides."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from statistics import mode
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._graph.fitted import FittedGraph
from .._inputs.containers import are_named, is_frame
from .._inputs.features import node_names, read_rows
from .._inputs.labels import Labels, NoLabelError, Targets, encode_labels, encode_targets
from .._inputs.types import LabelsLike, Matrix, Nodes, RowsLike
from .._inputs.weights import check_adjacency, compact
from .._learners.default.classes import ClassEnsemble
from .._learners.default.method_table import make_method, usable_options
from .._learners.methods.method import Method
from .._learners.methods.one_way import OneWayGraph
from .._learners.prediction import Prediction
from .._utils.blocks import Runner
from .._utils.extras import import_extra, row_index
from .._utils.options import warn
from .._utils.process import thread_safe
from .annotations import (
    SparseRow,
    geometry_columns,
    graph_attributes,
    node_columns,
    rows_in_memory,
    x_column,
)
from .convert import Adjacency, Columns, directed_graph, graph_weights, read_directed, read_weights

if TYPE_CHECKING:
    import pandas as pd


class HasSource(Protocol):
    """A fitted model, a campaign or a result of `propagate`."""

    def _as_source(self) -> Source: ...


GraphLike: TypeAlias = (
    nx.Graph | np.ndarray | sparse.sparray | sparse.spmatrix | BaseEstimator | HasSource
)
"""A graph as a user gives it: a Graph, a matrix of weights, or something fitted that has one."""


@dataclass(frozen=True, eq=False)
class Source:
    """A fitted graph, with the user's Graph `G` or the model's `prediction` if there is one.

    A model also lends the `columns` of its frame, and its marker of `unlabeled` rows. One of
    `several` tags or targets lends no prediction.
    """

    graph: FittedGraph
    G: nx.Graph | None = None
    prediction: Prediction | None = None
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    unlabeled: object = "auto"
    several: bool = False

    @property
    def attributes(self) -> dict[str, Any]:
        """What is said of the graph as a whole, such as its ``builder`` and ``metric``."""
        return graph_attributes(self.graph.affinity) if self.G is None else self.G.graph

    @property
    def texts(self) -> np.ndarray | None:
        """The raw text of each fitted row, if the rows had any."""
        return getattr(self.graph.affinity, "_texts", None)

    @property
    def images(self) -> np.ndarray | None:
        """Each fitted row's picture as it was given, if the rows had any."""
        return getattr(self.graph.affinity, "_images", None)

    @cached_property
    def _annotations(self) -> Columns:
        """What the builder found at each node."""
        return node_columns(self.graph.affinity, annotate=rows_in_memory(self.graph) is not None)

    @cached_property
    def _geometry(self) -> Columns:
        """Each node's dimension and tangent."""
        return geometry_columns(self.graph, self.columns.get("manifold"))

    def column(self, name: str) -> list:
        """A node attribute, as ``to_graph`` would set it, with None where a node lacks it."""
        if self.G is not None:
            return [self.G.nodes[node].get(name) for node in self.G]
        if name in self.columns:
            return self.columns[name].tolist()
        if name == "row":
            return list(range(len(self.graph.nodes)))
        data = rows_in_memory(self.graph)
        if name == "x" and data is not None:
            return x_column(data)
        if name in ("dimension", "tangent") and self._geometry:
            return self._geometry[name]
        if name in self._annotations:
            return self._annotations[name]
        return [None] * len(self.graph.nodes)

    def to_frame(self) -> pd.DataFrame:
        """A model's columns as a pandas DataFrame, indexed by node."""
        pandas = import_extra("pandas", "pandas")
        return pandas.DataFrame(self.columns, row_index(self.graph.nodes))

    def warn_if_changed(self, rows: np.ndarray) -> None:
        """Warn if a stored model, which this release fitted again, now gives rows other classes."""
        prediction = self.prediction
        if prediction is None or "prediction" not in self.columns:
            return
        if not isinstance(prediction.labels, Labels):
            return
        rows = rows[prediction.answered[rows]]
        classes = prediction.labels.classes[prediction.values_at(rows).argmax(axis=1)]
        changed = rows[classes != self.columns["prediction"][rows]]
        if len(changed):
            warn(
                f"This model was stored by another release, and this one gives {len(changed):,} of "
                f"these rows another class, such as {self.graph.nodes[changed[0]]!r}. The reasons "
                "shown are for the new classes. Call refit to replace the stored results."
            )

    def points(self, name: str = "x") -> Matrix | None:
        """The nodes' rows, or None unless all have a vector `name` of one length, in memory."""
        if self.G is None and name == "x":
            return rows_in_memory(self.graph)
        vectors = self.column(name)
        if not vectors or any(vector is None for vector in vectors):
            return None
        if all(isinstance(vector, SparseRow) for vector in vectors):
            return _stack_sparse_rows(vectors)
        try:
            points = np.array(vectors, dtype=np.float64)
        except (TypeError, ValueError):
            return None
        return points if points.ndim == 2 else None

    def with_features(self, features: RowsLike) -> FittedGraph:
        """The graph with other rows: in node order, a frame by node name, or a node attribute."""
        nodes = self.graph.nodes
        if isinstance(features, str):
            features = self._attribute_as_rows(features)
        elif is_frame(features):
            features = _in_node_order(features, nodes)
        rows = read_rows(features).values
        if rows.shape[0] != len(nodes):
            raise ValueError(f"features has {rows.shape[0]} rows, for {len(nodes)} nodes.")
        return FittedGraph(self.graph.weights, nodes, rows)

    def _attribute_as_rows(self, name: str) -> Matrix:
        points = self.points(name)
        if points is not None:
            return points
        values = self.column(name)
        if not all(isinstance(value, Real) for value in values):
            raise ValueError(
                f"features={name!r} needs a number, or a vector of one length, on every node."
            )
        return np.array(values, np.float64)[:, None]

    def named_by(self, labels: object) -> Source:
        """With unnamed nodes named by a Series that has one label a node, and an index of names."""
        nodes = self.graph.nodes
        if are_named(nodes) or self.prediction is not None or not hasattr(labels, "iloc"):
            return self
        series: pd.Series = labels
        if series.shape != (len(nodes),) or series.index.isin(nodes).all():
            return self
        names = node_names(series.to_frame(), len(nodes))
        return replace(self, graph=replace(self.graph, nodes=names))

    def labels(
        self, labels: LabelsLike | None, unlabeled: object = "auto", real: bool = False
    ) -> Any:
        """The given `Labels`, or else the model's own. They are `Targets` if `real`.

        Give a mapping, a Series, an array or the name of a node attribute.
        """
        if labels is None:
            if self.prediction is None:
                raise NoLabelError("There is no label at all: pass labels, or a fitted model.")
            return self.prediction.labels
        if isinstance(labels, str):
            values = self.column(labels)
            if all(value is None for value in values):
                raise ValueError(f"There is no label at all: no node has the attribute {labels!r}.")
            labels = np.fromiter(values, object)
        if real:
            return encode_targets(labels, self.graph.nodes)
        if isinstance(unlabeled, str) and unlabeled == "auto":
            unlabeled = self.unlabeled
        return encode_labels(labels, self.graph.nodes, unlabeled=unlabeled)

    def classes(self, labels: LabelsLike | None, unlabeled: object = "auto") -> Labels | None:
        """Like `labels`, but None if no node has one. A regressor's targets make one class."""
        try:
            known = self.labels(labels, unlabeled)
        except NoLabelError:
            return None
        if isinstance(known, Labels):
            return known
        return Labels(np.array(["target"]), np.where(known.labeled, 0, -1))

    def predict_quietly(self, labels: LabelsLike | None, unlabeled: object = "auto") -> Prediction:
        """`predict` with default settings, and no warning of the nodes that are unreached."""
        fitted = self.prediction
        if fitted is None or labels is None:
            return self.predict(labels, unlabeled)
        known = self.labels(labels, unlabeled, real=isinstance(fitted.labels, Targets))
        fitted.learner.check(known)
        return fitted.learner.refit(fitted, known)

    def predict(
        self,
        labels: LabelsLike | None,
        unlabeled: object = "auto",
        method: str = "auto",
        runner: Runner | None = None,
        features: RowsLike | None = None,
        **options: object,
    ) -> Prediction:
        """Propagate labels. A model lends its labels, and the settings that are left at default."""
        options = {name: value for name, value in options.items() if value is not None}
        has_defaults = method == "auto" and not options and features is None
        if self.prediction is not None and has_defaults:
            if labels is None:
                return self.prediction
            return self.predict_quietly(labels, unlabeled).completed()

        learner = self._learner(method, runner or Runner(), options)
        known = self.labels(labels, unlabeled)
        if not isinstance(known, Labels):
            raise ValueError(
                "method and its options apply to classes, not to a regressor's targets."
            )
        learner.check(known)
        if features is None:
            return learner.fit(self.graph, known)
        if isinstance(learner, ClassEnsemble):
            return learner.fit(self.with_features(features), known)
        warn("features has no effect: only method='auto' uses it, on edges that go both ways.")
        return learner.fit(self.graph, known)

    def _learner(self, method: str, runner: Runner, options: dict[str, object]) -> Method:
        """The model's own method with these options, or else the one that `method` names."""
        own = None if self.prediction is None else self.prediction.learner
        if method == "auto" and isinstance(own, Method):
            return replace(own, runner=runner, **usable_options(own.name, options))
        return make_method(method, runner, isinstance(self.graph, OneWayGraph), **options)


def _stack_sparse_rows(vectors: list[SparseRow]) -> sparse.csr_array | None:
    """One matrix of the rows, or None if their lengths differ."""
    data = vectors[0].data
    if all(vector.data is data for vector in vectors):
        return data[np.array([vector.row for vector in vectors])]
    # The nodes come from several graphs that were composed.
    if any(vector.data.shape[1] != data.shape[1] for vector in vectors):
        return None
    return sparse.vstack([vector.data[[vector.row]] for vector in vectors], "csr")


def _in_node_order(features: pd.DataFrame, nodes: Nodes) -> pd.DataFrame:
    """A frame's rows by their index, or as they are if the nodes or the rows have no names."""
    names = node_names(features, len(features))
    has_every_node = set(nodes) <= set(names)
    both_have_names = are_named(nodes) and list(names) != list(range(len(nodes)))
    if has_every_node or both_have_names:
        return features.iloc[positions_of(nodes, names, "the index of features")]
    return features


def read_source(
    given: GraphLike,
    direction: str | None = None,
    weight: str | None = "weight",
    several: bool = False,
) -> Source:
    """Read a Graph, a matrix, a fitted affinity or model, or a Pipeline that ends in one.

    A `direction` other than "both" may give a `OneWayGraph`, which the caller must respect. A model
    of `several` tags or targets is refused, unless the caller needs no prediction.
    """
    directed = read_directed(given, direction, weight)
    if directed is not None:
        return Source(directed_graph(directed), G=given if isinstance(given, nx.Graph) else None)

    while isinstance(given, Pipeline | FrozenEstimator):
        given = given[-1] if isinstance(given, Pipeline) else given.estimator
    if hasattr(given, "_as_source"):
        source = given._as_source()
        if source.several and not several:
            raise ValueError(
                "This model has several tags or targets, and this call takes one at a time. Pass "
                "copy.copy(model).refit(column), with one column of y. It reuses the graph."
            )
        return source
    is_affinity = hasattr(given, "fit") and hasattr(given, "extend")
    if is_affinity:
        return Source(FittedGraph.of(given))

    if hasattr(given, "to_graph"):
        given = given.to_graph()
    nodes, weights = read_weights(given)
    return Source(FittedGraph(weights, nodes), G=given if isinstance(given, nx.Graph) else None)


def positions_of(wanted: Sequence[object], nodes: Nodes, owner: str = "the graph") -> list[int]:
    """Where some nodes stand among `nodes`."""
    position_of: dict[Hashable, int]
    integers = [int(node) for node in wanted if isinstance(node, int | np.integer)]
    if isinstance(nodes, range) and len(integers) == len(wanted):
        # A range finds its members at once, which spares a dictionary of millions of nodes.
        position_of = {node: nodes.index(node) for node in integers if node in nodes}
    else:
        position_of = {node: position for position, node in enumerate(nodes)}
    for node in wanted:
        if not isinstance(node, Hashable) or node not in position_of:
            raise ValueError(f"{node!r} is not a node of {owner}.")
    return [position_of[node] for node in wanted]


def copy_groups(source: Source) -> np.ndarray:
    """A number for each node, shared by nodes with the same ``x`` or at a ``distance`` of 0."""
    G = source.G
    if G is None:
        return source.graph.copies
    position_of = {node: position for position, node in enumerate(G)}
    pairs = [
        (position_of[u], position_of[v])
        for u, v, distance in G.edges(data="distance")
        if isinstance(distance, Real) and distance == 0
    ]
    points = source.points()
    if points is not None:
        first_with: dict[bytes, int] = {}
        for row, key in enumerate(_row_bytes(points)):
            pairs.append((first_with.setdefault(key, row), row))
    ends = np.array(pairs, dtype=np.int32).reshape(-1, 2)
    links = sparse.coo_array((np.ones(len(ends)), (ends[:, 0], ends[:, 1])), (len(G), len(G)))
    return connected_components(links, directed=False)[1]


def _row_bytes(points: Matrix) -> list[bytes]:
    """Bytes for each row, which are equal where the rows are."""
    if isinstance(points, np.ndarray):
        return [row.tobytes() for row in points + 0.0]  # The sum turns -0.0 into 0.0.
    starts = points.indptr[1:-1]
    rows = zip(np.split(points.indices, starts), np.split(points.data, starts), strict=True)
    return [columns.tobytes() + values.tobytes() for columns, values in rows]


@thread_safe
def adjacency(
    G: GraphLike,
    nodelist: Iterable[Hashable] | None = None,
    *,
    direction: str | None = None,
    weight: str | None = "weight",
) -> sparse.csr_array:
    """Read a graph's weights into a sparse matrix.

    Parameters
    ----------
    G : networkx.Graph, sparse matrix, fitted affinity or fitted model
        The graph. An edge without a weight counts 1.
    nodelist : iterable, optional
        The nodes to keep, in the order of the rows. By default ``list(G)``.
    direction, weight
        As for `propagate`.

    Returns
    -------
    scipy.sparse.csr_array
        With int32 indices where they fit. It is symmetric, except that for "forward" an edge from
        i to j stands at [i, j] alone, and for "backward" at [j, i].

    See Also
    --------
    propagate : It takes the matrix as it takes the Graph.

    Examples
    --------
    >>> import networkx as nx
    >>> import manifoldgraphs as mg
    >>> mg.adjacency(nx.Graph([("a", "b", {"weight": 2})])).toarray()
    array([[0., 2.],
           [2., 0.]])
    """
    nodes, weights = read_directed(G, direction, weight) or _read_with_loops(G)
    if nodelist is None:
        return weights
    kept = positions_of(list(nodelist), nodes)
    if len(set(kept)) < len(kept):
        raise ValueError(f"nodelist names {nodes[mode(kept)]!r} more than once.")
    return compact(weights[kept][:, kept])


def _read_with_loops(given: GraphLike) -> Adjacency:
    """A copy of an undirected graph's weights. Unlike a fitted graph, it keeps self-loops."""
    if isinstance(given, nx.Graph):
        return Adjacency(list(given), graph_weights(given))
    graph = read_source(given, several=True).graph
    is_matrix = hasattr(given, "ndim")
    return Adjacency(graph.nodes, check_adjacency(given if is_matrix else graph.weights))
