"""The one way in: whatever a user hands over becomes a fitted graph, and what it knows besides."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, Protocol, TypeAlias

import networkx as nx
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._graph.fitted import FittedGraph
from .._inputs.features import Matrix, Nodes, are_named, is_dask, is_frame, node_names, read_rows
from .._inputs.labels import Labels, NoLabelError, Targets, encode_labels, encode_targets
from .._learners.default.classes import ClassEnsemble
from .._learners.default.method_table import make_method, usable_options
from .._learners.methods.method import Method
from .._learners.methods.one_way import OneWayGraph
from .._learners.prediction import Prediction
from .._utils.blocks import Runner
from .._utils.extras import import_extra
from .._utils.options import warn
from .annotate import graph_attributes, node_attributes
from .annotations import SparseRow
from .convert import directed_graph, read_directed, read_weights


class HasSource(Protocol):
    """A fitted model, a campaign or a result of `propagate`."""

    def _as_source(self) -> "Source": ...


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
    unlabeled: Any = "auto"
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
    def _annotations(self) -> dict[str, list[Any]]:
        return node_attributes(self.graph, True)

    def column(self, name: str) -> list[Any]:
        """A node attribute, as ``to_graph`` would set it, with None where a node lacks it."""
        if self.G is not None:
            return [self.G.nodes[node].get(name) for node in self.G]
        if name in self.columns:
            return self.columns[name].tolist()
        return self._annotations.get(name) or [None] * len(self.graph.nodes)

    def to_frame(self) -> Any:
        """A model's columns as a pandas DataFrame, indexed by node."""
        pd = import_extra("pandas", "pandas")
        return pd.DataFrame(self.columns, pd.Index(self.graph.nodes))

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
            return None if is_dask(self.graph.rows) else self.graph.rows
        values = self.column(name)
        if values and all(isinstance(x, SparseRow) and x.data is values[0].data for x in values):
            return values[0].data[np.array([x.row for x in values])]
        if not values or any(x is None for x in values):
            return None
        if all(isinstance(x, SparseRow) for x in values):
            same_width = len({x.data.shape[1] for x in values}) == 1
            return sparse.vstack([x.data[[x.row]] for x in values], "csr") if same_width else None
        try:
            points = np.array(values, dtype=np.float64)
        except (TypeError, ValueError):
            return None
        return points if points.ndim == 2 else None

    def with_features(self, features: Any) -> FittedGraph:
        """The graph with other rows: in node order, a frame by node name, or a node attribute."""
        nodes = self.graph.nodes
        if isinstance(features, str):
            name, features = features, self.points(features)
            column = self.column(name)
            if features is None and all(isinstance(value, Real) for value in column):
                features = np.array(column, np.float64)[:, None]
            if features is None:
                raise ValueError(
                    f"features={name!r} needs a number, or a vector of one length, on every node."
                )
        elif is_frame(features):
            names = node_names(features, len(features))
            by_position = not are_named(nodes) or list(names) == list(range(len(nodes)))
            if set(nodes) <= set(names) or not by_position:
                features = features.iloc[positions_of(nodes, names, "the index of features")]
        rows = read_rows(features).values
        if rows.shape[0] != len(nodes):
            raise ValueError(f"features has {rows.shape[0]} rows, for {len(nodes)} nodes.")
        return FittedGraph(self.graph.weights, nodes, rows)

    def named_by(self, labels: Any) -> "Source":
        """With unnamed nodes named by a Series that has one label a node, and an index of names."""
        nodes = self.graph.nodes
        if are_named(nodes) or not (hasattr(labels, "iloc") and labels.shape == (len(nodes),)):
            return self
        if self.prediction is not None or labels.index.isin(nodes).all():
            return self
        return replace(
            self, graph=replace(self.graph, nodes=node_names(labels.to_frame(), len(nodes)))
        )

    def labels(self, labels: Any, unlabeled: Any = "auto", real: bool = False) -> Any:
        """The given labels, or else the model's own. They are `Targets` if `real`.

        Give a mapping, a Series, an array or the name of a node attribute.
        """
        if labels is None and self.prediction is not None:
            return self.prediction.labels
        if labels is None:
            raise NoLabelError("There is no label at all: pass labels, or a fitted model.")
        if isinstance(labels, str):
            name, labels = labels, self.column(labels)
            if all(label is None for label in labels):
                raise ValueError(f"There is no label at all: no node has the attribute {name!r}.")
            labels = np.fromiter(labels, object)
        if real:
            return encode_targets(labels, self.graph.nodes)
        lent = isinstance(unlabeled, str) and unlabeled == "auto"
        return encode_labels(
            labels, self.graph.nodes, unlabeled=self.unlabeled if lent else unlabeled
        )

    def classes(self, labels: Any, unlabeled: Any = "auto") -> Labels | None:
        """Like `labels`, but None if no node has one. A regressor's targets make one class."""
        try:
            known = self.labels(labels, unlabeled)
        except NoLabelError:
            return None
        return (
            known if isinstance(known, Labels) else Labels(np.array(["target"]), known.labeled - 1)
        )

    def predict_quietly(self, labels: Any, unlabeled: Any = "auto") -> Prediction:
        """`predict` with default settings, and no warning of the nodes that are unreached."""
        lent = self.prediction
        if lent is None or labels is None:
            return self.predict(labels, unlabeled)
        known = self.labels(labels, unlabeled, real=isinstance(lent.labels, Targets))
        lent.learner.check(known)
        return lent.learner.refit(lent, known)

    def predict(
        self,
        labels: Any,
        unlabeled: Any = "auto",
        method: str = "auto",
        runner: Runner | None = None,
        features: Any = None,
        **options: Any,
    ) -> Prediction:
        """Propagate labels. A model lends its labels, and the settings that are left at default."""
        lent, runner = self.prediction, runner or Runner()
        options = {name: value for name, value in options.items() if value is not None}
        if lent is not None and method == "auto" and not options and features is None:
            if labels is None:
                return lent
            return self.predict_quietly(labels, unlabeled).completed()
        if lent is not None and method == "auto" and isinstance(lent.learner, Method):
            learner = replace(
                lent.learner, runner=runner, **usable_options(lent.learner.name, options)
            )
        else:
            learner = make_method(method, runner, isinstance(self.graph, OneWayGraph), **options)
        known = self.labels(labels, unlabeled)
        if not isinstance(known, Labels):
            raise ValueError(
                "method and its options apply to classes, not to a regressor's targets."
            )
        learner.check(known)
        if features is not None and not isinstance(learner, ClassEnsemble):
            warn("features has no effect: only method='auto' uses it, on edges that go both ways.")
            features = None
        return learner.fit(self.graph if features is None else self.with_features(features), known)


def read_source(
    given: Any, direction: str | None = None, weight: str | None = "weight", several: bool = False
) -> Source:
    """Read a Graph, a matrix, a fitted affinity or model, or a Pipeline that ends in one.

    A `direction` other than "both" may give a `OneWayGraph`, which the caller must respect. A model
    of `several` tags or targets is refused, unless the caller needs no prediction.
    """
    if found := read_directed(given, direction, weight):
        return Source(directed_graph(found), given if isinstance(given, nx.Graph) else None)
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
    if hasattr(given, "fit") and hasattr(given, "extend"):
        return Source(FittedGraph.of(given))
    given = given.to_graph() if hasattr(given, "to_graph") else given
    nodes, weights = read_weights(given)
    return Source(FittedGraph(weights, nodes), given if isinstance(given, nx.Graph) else None)


def positions_of(wanted: Sequence[Any], nodes: Nodes, owner: str = "the graph") -> list[int]:
    """Where some nodes stand among `nodes`."""
    if isinstance(nodes, range) and all(isinstance(n, int | np.integer) for n in wanted):
        positions = {node: nodes.index(int(node)) for node in wanted if int(node) in nodes}
    else:
        positions = dict(zip(nodes, range(len(nodes)), strict=True))
    for node in wanted:
        if not isinstance(node, Hashable) or node not in positions:
            raise ValueError(f"{node!r} is not a node of {owner}.")
    return [positions[node] for node in wanted]
