"""What the estimators share: they check input, call a learner, and set their attributes last."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._graph.deferred import DeferredGraph, deferred_graph
from .._graph.fitted import FittedGraph, fit_graph, is_precomputed
from .._graph.saved import SavedGraph
from .._inputs.containers import are_named, is_dask, is_frame
from .._inputs.embedding import Encoding
from .._inputs.features import (
    Rows,
    check_features,
    encode_rows,
    in_memory,
    node_names,
    read_distances,
    read_rows,
    record_rows,
)
from .._inputs.hints import Hints
from .._inputs.labels import (
    encode_for_scoring,
    encode_labels,
    encode_targets,
    warn_if_one_class,
)
from .._inputs.multi_output import AnyLabels
from .._inputs.types import (
    LabelsLike,
    Matrix,
    Nodes,
    RowsLike,
)
from .._learners.default.classes import ClassEnsemble
from .._learners.default.sample import loaded, loaded_if_small, sample_size
from .._learners.default.sampled import SampledPrediction, Sampling
from .._learners.learner import Learner
from .._learners.prediction import Prediction
from .._networkx.annotations import to_graph
from .._networkx.convert import read_weights
from .._networkx.source import Source
from .._utils.blocks import Runner
from .._utils.extras import import_extra, row_index
from .._utils.options import Seed, quietly
from .._utils.process import thread_safe
from .._utils.stored import Recorded, State
from .saved import SavedFit

if TYPE_CHECKING:
    import pandas as pd


class Affinity(Protocol):
    """A builder of graphs, ours or the user's. Once it is fitted, it has an ``adjacency_``."""

    def fit(self, X: RowsLike, /) -> object: ...

    def extend(self, X: RowsLike, /) -> Matrix: ...


GraphOption: TypeAlias = Affinity | str | None
"""``graph=``: an affinity, "precomputed", or None for the default."""


@dataclass(eq=False, repr=False, kw_only=True)
class GraphEstimator(Recorded, BaseEstimator):
    """An estimator with a ``graph`` option."""

    n_jobs: int | None = None
    random_state: Seed = None
    progress: bool = False

    _takes_dask = False

    @property
    def _takes_distances(self) -> bool:
        affinity = getattr(self, "graph", None)
        return is_precomputed(getattr(affinity, "metric", None))

    def _run_options(self) -> dict[str, Any]:
        """The options that the estimator lends to its graph."""
        return {"n_jobs": self.n_jobs, "random_state": self.random_state, "progress": self.progress}

    def _runner(self) -> Runner:
        return Runner(self.n_jobs, self.progress)

    def _read(self, X: RowsLike, precomputed: bool) -> Rows:
        """The rows to fit. If X is weights, they serve as rows, under their nodes' names."""
        encoder = getattr(self, "encoder", None)
        if encoder is not None and (precomputed or self._takes_distances):
            raise ValueError("encoder needs rows, so nothing can be 'precomputed' beside it.")
        if precomputed:
            return _weights_as_rows(X)
        if self._takes_distances:
            return read_distances(X)
        return loaded_if_small(encode_rows(X, encoder, self._takes_dask, Encoding(self.progress)))

    def _read_new(self, X: RowsLike) -> Rows:
        check_is_fitted(self)
        if self._takes_distances:
            return read_distances(X, self, reset=False)
        return read_rows(X, self, reset=False, dask=self._takes_dask)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        option = getattr(self, "graph", None)
        tags.input_tags.pairwise = is_precomputed(option) or self._takes_distances
        return tags


def _weights_as_rows(X: RowsLike) -> Rows:
    if isinstance(X, nx.Graph):
        nodes, weights = read_weights(X)
    else:
        nodes, weights = read_weights(check_features(X))
    if is_frame(X):
        nodes = node_names(X, len(nodes))
    return Rows(weights, weights, nodes)


class SemiSupervised(GraphEstimator):
    """A subclass has its options as fields, and makes its `Learner` from them."""

    _recorded = ("_encoder", "_fit_parameters")
    _saved: SavedFit | None = None
    """The record of the fit, if the model came from a pickle. Its results take precedence."""

    @property
    def affinity_(self) -> object:
        """The fitted graph."""
        check_is_fitted(self)
        if self._saved is not None and self._saved.graph.weights is not None:
            return self._saved.graph.affinity
        return self._prediction.graph.affinity

    @property
    def _last_fit(self) -> SavedFit | Prediction:
        """Whichever has the fit's labels and nodes at hand, so that nothing is fitted for those."""
        return self._saved or self._prediction

    def _learner(self) -> Learner:
        """The learner that the options ask for. Making it checks them."""
        raise NotImplementedError

    def _encode(self, y: LabelsLike, nodes: Nodes) -> AnyLabels:
        """The labels or targets, in the order of the nodes."""
        raise NotImplementedError

    def _build(self, rows: Rows) -> Any:
        """What the learner fits on: the graph of the rows, or several to choose from."""
        return fit_graph(self.graph, loaded_if_small(rows), self._run_options())

    def _learn(self, learner: Learner, rows: Rows, labels: AnyLabels) -> Prediction:
        learner.check(labels)
        if isinstance(learner, Sampling):
            if sample_size(len(rows.nodes), labels) is None:
                return learner.fit(self._build(loaded(rows)), labels)
            graph = deferred_graph(self.graph, rows, self._run_options())
            if graph is not None:
                return learner.fit(graph, labels)
        return learner.fit(self._build(rows), labels)

    def _relearn(self, learner: Learner, labels: AnyLabels) -> Prediction:
        learner.check(labels)
        return learner.refit(self._prediction, labels)

    def _attributes(self, prediction: Prediction) -> dict[str, Any]:
        """The fitted attributes."""
        affinity = prediction.for_new_rows.graph.affinity
        return {
            "_prediction": prediction,
            "_saved": None,
            "_fit_parameters": self.get_params(deep=False),
            "transduction_": prediction.answers,
            "reached_": prediction.reached,
            "choices_": getattr(affinity, "choices_", {}) | prediction.choices,
        }

    @thread_safe
    def fit(self, X: RowsLike, y: LabelsLike) -> Self:
        """Build the graph of X, and learn on it from the labelled rows.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            All rows, labelled or not. A list or Series of texts will do, or of pictures if there
            is an `encoder`. With ``graph="precomputed"``, a Graph or symmetric weights.
        y : array, Series or mapping
            Labels or targets, with None or NaN at unlabelled rows; for classes, -1 too. A mapping
            is matched to the rows by key, and so is a Series if the rows have names.
            `GraphRegressor` takes a column for each of several targets.

        Returns
        -------
        self
        """
        learner = self._learner()
        rows = self._read(X, is_precomputed(self.graph))
        labels = self._encode(y, rows.nodes)
        prediction = self._learn(learner, rows, labels)
        return self._set_fitted(rows, prediction)

    def _set_fitted(self, rows: Rows, prediction: Prediction) -> Self:
        # Completing may warn, and a warning that is an error must leave the last fit whole.
        attributes = self._attributes(prediction.completed())
        record_rows(self, rows)
        self.__dict__.update(attributes)
        return self

    @thread_safe
    def refit(self, y: LabelsLike) -> Self:
        """Learn from other labels on the same graph, with the result that `fit` would give.

        Parameters
        ----------
        y : array, Series or mapping
            All the labels, as in `fit`. The earlier ones are forgotten.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        learner = self._learner()
        labels = self._encode(y, self._prediction.graph.nodes)
        prediction = self._relearn(learner, labels).completed()
        self.__dict__.update(self._attributes(prediction))
        return self

    def _new_parts(self, X: RowsLike) -> Iterable[Rows]:
        """New rows, in parts that fit in memory."""
        new = self._read_new(X)
        if is_dask(new.values):
            return (Rows(part, part) for part in in_memory(new.values))
        return [new]

    def _values(self, X: RowsLike) -> np.ndarray:
        """The probabilities or targets of new rows."""
        parts = self._new_parts(X)
        prediction = self._prediction
        attached = (prediction.attach(part) for part in parts)
        return np.concatenate([prediction.learner.predict(prediction, new) for new in attached])

    def _columns(self) -> dict[str, np.ndarray]:
        if self._saved is None:
            return self._prediction.columns()
        if self._saved.has_all_columns:
            return self._saved.columns
        return self._prediction.columns() | self._saved.columns

    def _as_source(self) -> Source:
        check_is_fitted(self)
        unlabeled = getattr(self, "unlabeled", "auto")
        return Source(self._prediction.graph, None, self._prediction, self._columns(), unlabeled)

    @thread_safe
    def to_frame(self) -> "pd.DataFrame":
        """Make a table of the fitted rows' predictions. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by the rows' names: ``prediction``, a classifier's ``confidence`` and
            ``novelty``, ``reached``, ``labeled``, and ``decision_set`` if the estimator has those.
        """
        check_is_fitted(self)
        pandas = import_extra("pandas", "pandas")
        return pandas.DataFrame(self._columns(), row_index(self._last_fit.graph.nodes))

    @thread_safe
    def to_graph(self, *, annotate: bool = True) -> nx.Graph:
        """Make a new Graph of the fitted rows, with the predictions on its nodes.

        Parameters
        ----------
        annotate : bool, default=True
            If false, all attributes are numbers or text, which ``networkx.write_graphml`` takes.
            A row without an answer then has no ``prediction``.

        Returns
        -------
        networkx.Graph
            The builder's graph, whose nodes also carry the columns of `to_frame`.
        """
        check_is_fitted(self)
        return to_graph(self._fitted_graph(), annotate, self._columns())

    def _fitted_graph(self) -> FittedGraph:
        """The graph. One that is recorded is opened without fitting the learner again."""
        saved = self._saved
        if "_prediction" in vars(self) or saved is None or saved.graph.weights is None:
            return self._prediction.graph
        return saved.graph.open()

    def _record(self) -> State:
        if "transduction_" not in vars(self):
            return super()._record()
        return super()._record() | {"_saved": self._saved or self._save_fit()}

    def _save_fit(self) -> SavedFit:
        prediction = self._prediction
        learnt = prediction.for_new_rows
        saved = SavedFit(
            graph=SavedGraph.of(prediction.graph),
            labels=prediction.labels,
            hints=getattr(prediction.learner, "hints", {}),
            values=prediction.values if prediction.has_values else None,
            columns=self._columns() if prediction.has_columns else {},
            has_all_columns=prediction.has_columns,
        )
        saved.columns["reached"] = self.reached_
        if self.transduction_.ndim == 1:
            saved.columns["prediction"] = self.transduction_
        if isinstance(prediction.graph, DeferredGraph):
            saved = replace(saved, empty=prediction.graph.source.empty)
        if not isinstance(prediction, SampledPrediction):
            return saved
        sample = SavedGraph.of(learnt.graph)
        return replace(saved, sample=sample, sample_positions=prediction.model.positions)

    @cached_property
    def _prediction(self) -> Prediction:
        """`fit` sets it, so this runs only after a pickle's cache was dropped."""
        check_is_fitted(self, "transduction_")
        assert self._saved is not None
        as_fitted = copy(self)  # The parameters may have been set again since the fit.
        as_fitted.__dict__.update(vars(self).get("_fit_parameters", {}))
        learner = as_fitted._learner()
        if self._saved.hints:
            learner = with_hints(learner, self._saved.hints)
        with quietly():
            prediction = as_fitted._learn_again(learner, self._saved)
        if self._saved.values is None or not prediction.has_values:
            return prediction
        return replace(prediction, values=self._saved.values)

    def _learn_again(self, learner: Learner, saved: SavedFit) -> Prediction:
        """The prediction that today's learner makes from a record."""
        graph: FittedGraph | None
        if saved.graph.weights is None:
            values = saved.graph.rows
            nodes = saved.graph.nodes
            rows = Rows(values, values, nodes, self._encoder, saved.empty, words=saved.graph.words)
            graph = deferred_graph(self.graph, rows, self._run_options())
        else:
            graph = saved.graph.open()
        assert graph is not None
        if saved.sample is None or saved.sample_positions is None:
            return learner.fit(graph, saved.labels).filled()
        assert isinstance(learner, Sampling)
        sample = saved.sample.open()
        return learner.reopen(graph, saved.labels, sample, saved.sample_positions).filled()

    def set_params(self, **params: object) -> Self:
        """Set parameters, such as ``graph__n_neighbors``, and return the estimator."""
        nested = [name for name in params if name.startswith("graph__")]
        if nested and params.get("graph", self.graph) is None:
            raise ValueError(
                f"{nested[0]} needs a graph to belong to. Give one, such as "
                f"{type(self).__name__}(graph=AdaptiveAffinity())."
            )
        return super().set_params(**params)


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMixin, SemiSupervised):
    """Learns classes."""

    unlabeled: object = "auto"

    @property
    def label_distributions_(self) -> np.ndarray:
        """The class probabilities of each fitted row. A large model makes them on first use."""
        check_is_fitted(self)
        if self._saved is not None and self._saved.values is not None:
            return self._saved.values
        return self._prediction.values

    def _encode(self, y: LabelsLike, nodes: Nodes) -> AnyLabels:
        labels = encode_labels(y, nodes, unlabeled=self.unlabeled, by_key=are_named(nodes))
        warn_if_one_class(labels)
        return labels

    def _attributes(self, prediction: Prediction) -> dict[str, Any]:
        return super()._attributes(prediction) | {"classes_": prediction.labels.classes}

    @thread_safe
    def predict_proba(self, X: RowsLike) -> np.ndarray:
        """Give class probabilities for new rows, without refitting.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_new, n_features)
            New rows. With ``graph="precomputed"``, their weights to the fitted rows.

        Returns
        -------
        ndarray of shape (n_new, n_classes)
            Rows that sum to 1, in the order of `classes_`. With tags, each one's own probability.
        """
        return self._values(X)

    @thread_safe
    def predict(self, X: RowsLike) -> np.ndarray:
        """Classify new rows, without refitting.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_new, n_features)
            New rows, as for `predict_proba`.

        Returns
        -------
        ndarray of shape (n_new,)
            With tags, 0 or 1 in a column for each.
        """
        return self._decide(self.predict_proba(X))

    def _decide(self, probabilities: np.ndarray) -> np.ndarray:
        return self.classes_[probabilities.argmax(axis=1)]

    @thread_safe
    def score(self, X: RowsLike, y: LabelsLike, sample_weight: ArrayLike | None = None) -> float:
        """Measure the accuracy on the labelled rows. With tags, all known ones must be right.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            Test rows.
        y : array, Series or mapping
            Their labels, with unlabelled rows marked as in `fit`.
        sample_weight : array of shape (n_rows,), optional
            Each row's weight.

        Returns
        -------
        float
        """
        return self._score(X, y, self.predict(X), sample_weight)

    def _score(
        self, X: RowsLike, y: LabelsLike, predicted: np.ndarray, sample_weight: ArrayLike | None
    ) -> float:
        nodes = names_for_scoring(X, y, len(predicted))
        truth = encode_for_scoring(
            y, nodes, self.classes_, unlabeled=self.unlabeled, by_key=are_named(nodes)
        )
        kept = truth.labeled
        true_classes = truth.classes[truth.codes[kept]]
        # As objects, classes of different types compare one by one.
        is_right = predicted[kept].astype(object) == true_classes.astype(object)
        return float(np.average(is_right, weights=kept_weights(sample_weight, kept)))


class Regressor(RegressorMixin, SemiSupervised):
    """Learns real targets."""

    def _encode(self, y: LabelsLike, nodes: Nodes) -> AnyLabels:
        return encode_targets(y, nodes, by_key=are_named(nodes))

    @thread_safe
    def predict(self, X: RowsLike) -> np.ndarray:
        """Predict new rows, without refitting.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_new, n_features)
            New rows. With ``graph="precomputed"``, their weights to the fitted rows.

        Returns
        -------
        ndarray of shape (n_new,)
            With several targets, a column for each.
        """
        values = self._values(X)
        if values.shape[1] == 1:
            return values[:, 0]
        return values

    @thread_safe
    def score(self, X: RowsLike, y: LabelsLike, sample_weight: ArrayLike | None = None) -> float:
        """Measure R squared on the labelled rows. With several targets, take its mean.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            Test rows.
        y : array, Series or mapping
            Their targets, NaN where unknown.
        sample_weight : array of shape (n_rows,), optional
            Each row's weight.

        Returns
        -------
        float
        """
        return self._score(X, y, self.predict(X), sample_weight)

    def _score(
        self, X: RowsLike, y: LabelsLike, predicted: np.ndarray, sample_weight: ArrayLike | None
    ) -> float:
        nodes = names_for_scoring(X, y, len(predicted))
        truth = encode_targets(y, nodes, by_key=are_named(nodes))
        kept = truth.labeled
        weights = kept_weights(sample_weight, kept)
        return float(r2_score(truth.values[kept, 0], predicted[kept], sample_weight=weights))


def with_hints(learner: Learner, hints: Hints) -> Learner:
    """The default classifier, given class names or guesses to learn from."""
    assert isinstance(learner, ClassEnsemble)
    return replace(learner, hints=hints)


def names_for_scoring(X: Any, y: Any, n_rows: int) -> Nodes:
    """The names of the test rows, which may repeat if y has the same index."""
    if hasattr(X, "iloc") and hasattr(y, "iloc") and X.index.equals(y.index):
        return X.index.tolist()
    return node_names(X, n_rows)


def kept_weights(sample_weight: ArrayLike | None, kept: np.ndarray) -> np.ndarray | None:
    """The weights of the test rows in the mask `kept`."""
    if sample_weight is None:
        return None
    return np.asarray(sample_weight, dtype=np.float64)[kept]
