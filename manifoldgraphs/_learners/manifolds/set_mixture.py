"""Multi-manifold learning (Goldberg, Zhu, Singh, Xu and Nowak, 2009): a learner a decision set."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, is_classifier, is_regressor
from sklearn.manifold import Isomap
from sklearn.pipeline import Pipeline, make_pipeline

from ..._graph.fitted import FittedGraph
from ..._graph.index import Index
from ..._graph.space import sample_rows
from ..._inputs.features import Rows, check_features, take_rows
from ..._inputs.labels import Labels, Targets
from ..._inputs.types import RowsLike
from ..._utils.blocks import one_blas_thread, row_blocks
from ..._utils.options import check_choice, check_count, check_flag, warn
from ..attached import Attached
from ..learner import Learner
from ..prediction import Prediction
from ..systems import reach
from .bounds import SizeBounds, check_bounds
from .decision_sets import (
    CandidateGraphs,
    Routing,
    Split,
    as_shares,
    nodes_to_cut,
    spectral_splits,
    split_by_class,
)
from .kernel_ridge import TUNING_ROWS, TunedKernelClassifier, TunedKernelRegressor
from .set_search import SetLearner, SplitRanker, Validation, cross_validate, is_constant, set_counts

_MOST_LABELED_NODES = 2000  # More labelled nodes would undo the cover's saving.

# The bound counts nodes, so a larger one could fail on a cover that the user never asked for.
_SAFE_UNLABELED_MIN = 50

_FEWEST_TO_CHART = 50  # Fewer distinct rows do not outline a manifold.
_CHART_LANDMARKS = 800  # Isomap is cubic in its landmarks.
_CHART_NEIGHBORS = 12  # So many neighbours keep a sheet connected without short cuts.
_MOST_COORDINATES = 10  # The landmarks cannot fill more dimensions.


@dataclass(frozen=True, eq=False)
class FittedSets:
    """The state of a `SetMixture`'s prediction."""

    graphs: CandidateGraphs
    learner: SetLearner
    routing: Routing
    sets: np.ndarray
    models: list[BaseEstimator]


class _Choice(NamedTuple):
    """The split to use, and the cross-validation that decided it, if there was one."""

    split: Split
    validation: Validation | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class SetMixture(Learner):
    """Chooses a graph and its decision sets, fits a learner to each, and mixes their answers."""

    estimator: BaseEstimator | None
    n_sets: int | str
    labeled_min: int | None
    unlabeled_min: int | None
    routing: str
    geodesic: bool
    seed: int

    def check(self, labels: Labels | Targets) -> None:
        check_flag("geodesic", self.geodesic)
        check_choice("routing", self.routing, ("soft", "nearest"))
        if isinstance(self.n_sets, str):
            check_choice("n_sets", self.n_sets, ("auto",))
            self._bounds(1, labels.labeled)
        else:
            check_count("n_sets", self.n_sets)
            self._bounds(self.n_sets, labels.labeled)
        if self.estimator is not None:
            _check_estimator(self.estimator, classifies=isinstance(labels, Labels))

    def fit(self, graph: CandidateGraphs, labels: Labels | Targets) -> Prediction:
        learner = self._set_learner(labels)
        # This comes first, so that a fault of the estimator shows before any graph is built.
        overall = self._fit_overall(graph.rows, labels)
        targets = labels.as_matrix()[labels.labeled]
        if learner.classes is None and is_constant(overall) and np.ptp(targets):
            warn(
                f"{len(targets)} targets are too few for a learner, so every row gets their mean. "
                "GraphRegressor can interpolate between them."
            )

        split, validation = self._choose_split(graph, labels)
        routing = Routing(split, self.routing == "nearest")
        memberships = as_shares(routing.votes)
        sets = memberships.argmax(axis=1)
        models = self._fit_models(graph.rows, labels, split, sets, overall)
        values = learner.mix(models, self._table(graph.rows), memberships)

        choices: dict[str, object] = {}
        if validation is not None:
            choices["evidence"] = validation.evidence
            choices["needed_evidence"] = validation.needed_evidence
        choices["n_sets"] = split.n_sets
        state = FittedSets(graph, learner, routing, sets, models)
        return self._prediction(state, labels, values, choices)

    def fit_to_sets(
        self,
        graphs: CandidateGraphs,
        graph: FittedGraph,
        labels: Labels | Targets,
        values: np.ndarray,
        sets: np.ndarray,
        n_sets: int,
        models: list[BaseEstimator] | None,
    ) -> Prediction:
        """The prediction of a stored model, which keeps its graph, values, sets and models."""
        nodes = nodes_to_cut(graph, np.flatnonzero(labels.labeled))
        split = Split.given(graph, nodes, sets[nodes], n_sets)
        if models is None:
            overall = self._fit_overall(graphs.rows, labels)
            models = self._fit_models(graphs.rows, labels, split, sets, overall)
        routing = Routing(split, self.routing == "nearest")
        state = FittedSets(graphs, self._set_learner(labels), routing, sets, models)
        return self._prediction(state, labels, values, {"n_sets": n_sets})

    def refit(self, last: Prediction, labels: Labels | Targets) -> Prediction:
        return self.fit(last.state.graphs, labels)

    def predict(self, prediction: Prediction, new: Attached) -> np.ndarray:
        fitted: FittedSets = prediction.state
        memberships = fitted.routing.shares(new.rows)
        return fitted.learner.mix(fitted.models, self._table(new.rows), memberships)

    def _prediction(
        self,
        state: FittedSets,
        labels: Labels | Targets,
        values: np.ndarray,
        choices: dict[str, object],
    ) -> Prediction:
        graph = state.routing.graph
        reached = reach(graph.adjacency, labels.labeled).reached
        answered = np.ones(len(values), bool)
        return Prediction(graph, labels, self, values, reached, answered, choices, state=state)

    def _set_learner(self, labels: Labels | Targets) -> SetLearner:
        default: BaseEstimator = TunedKernelRegressor()
        classes = None
        if isinstance(labels, Labels):
            default = TunedKernelClassifier()
            classes = labels.classes
            if classes.dtype == object and not all(isinstance(name, str) for name in classes):
                classes = np.arange(len(classes))  # scikit-learn refuses classes of mixed types.
        estimator = default if self.estimator is None else self.estimator
        return SetLearner(estimator, classes, self.seed)

    def _table(self, rows: Rows) -> RowsLike:
        """What the sets' learners see. A pipeline may pick a DataFrame's columns by name."""
        if self.estimator is None:
            return rows.values
        if rows.encoded and not isinstance(self.estimator, Pipeline):
            return rows.values
        if rows.table is None:
            raise ValueError(
                "The estimator learns from the table's own cells, and a pickle holds no raw text. "
                "Call fit with the table."
            )
        return rows.table

    def _fit_overall(self, rows: Rows, labels: Labels | Targets) -> BaseEstimator:
        labeled = np.flatnonzero(labels.labeled)
        X = take_rows(self._table(rows), labeled)
        return self._set_learner(labels).fit(X, labels.as_matrix()[labeled])

    def _fit_models(
        self,
        rows: Rows,
        labels: Labels | Targets,
        split: Split,
        sets: np.ndarray,
        overall: BaseEstimator,
    ) -> list[BaseEstimator]:
        """A model for each set, given every row's set."""
        learner = self._set_learner(labels)
        targets = labels.as_matrix()
        labeled = np.flatnonzero(labels.labeled)
        X = take_rows(self._table(rows), labeled)
        models, refusals = learner.fit_sets(
            X, targets[labeled], sets[labeled], split.n_sets, overall
        )
        if refusals:
            warn(
                f"The estimator refused the labelled rows of {len(refusals)} of {split.n_sets} "
                f"decision sets, which predict a constant. Raise labeled_min. {refusals[0]}"
            )
        if not self.geodesic:
            return models

        for number, model in enumerate(models):
            members = np.flatnonzero(sets == number)
            labeled_members = labeled[sets[labeled] == number]
            n_distinct = len(np.unique(split.graph.copies[members]))
            if len(labeled_members) and n_distinct >= _FEWEST_TO_CHART and not is_constant(model):
                chart = GeodesicChart().fit(rows.values[members])
                coordinates = chart.transform(rows.values[labeled_members])
                charted_model = learner.fit(coordinates, targets[labeled_members])
                models[number] = make_pipeline(chart, charted_model)
        return models

    def _choose_split(self, graphs: CandidateGraphs, labels: Labels | Targets) -> _Choice:
        """The best split that the labels accept, or else one set for all rows."""
        rng = np.random.RandomState(self.seed)
        searching = self.n_sets == "auto"
        targets = labels.as_matrix()
        labeled = np.flatnonzero(labels.labeled)
        if not self.labeled_min:
            labeled = labeled[sample_rows(len(labeled), _MOST_LABELED_NODES)]

        may_cover = (self.unlabeled_min or 0) <= _SAFE_UNLABELED_MIN
        candidates = graphs.each(labeled, may_cover)
        first = next(candidates)
        nodes = nodes_to_cut(first, labeled)
        whole = Split.given(first, nodes, np.zeros(len(nodes), np.intp), 1)
        targets_vary = np.ptp(targets[labeled], axis=0).any()
        if self.n_sets == 1 or (searching and not targets_vary):
            return _Choice(whole)

        # Copies of a row would vouch for each other in cross-validation.
        _, first_copies = np.unique(first.copies[labeled], return_index=True)
        distinct = labeled[np.sort(first_copies)]

        # Sets that follow the classes obey no bound, and are no cut of the user's graph.
        may_move_labels = self.routing == "soft" and not self.labeled_min
        is_unconstrained = may_move_labels and graphs.option is None and not self.unlabeled_min
        by_class = None
        if searching and is_unconstrained and isinstance(labels, Labels):
            by_class = split_by_class(whole, distinct, targets)

        if by_class is not None:
            finalists = [by_class]
        else:
            judged = distinct[sample_rows(len(distinct), TUNING_ROWS)]
            ranker = SplitRanker(graphs.rows.values, judged, targets[judged])
            finalists = ranker.best(self._splits(chain([first], candidates), labeled, labels, rng))
            if may_move_labels:
                finalists = [ranker.reassign(split) for split in finalists]
        if not finalists:
            return _Choice(whole)
        if not searching:
            return _Choice(finalists[0])

        learner = self._set_learner(labels)
        table = self._table(graphs.rows)
        validations = cross_validate(learner, finalists, table, distinct, targets[distinct], rng)
        return self._first_accepted(validations, whole)

    def _first_accepted(self, validations: Iterable[Validation], whole: Split) -> _Choice:
        # The ranker's order suits the default learner. For another, the validations give the order.
        if self.estimator is not None:
            validations = sorted(validations, key=lambda validation: validation.cost)
        rejected = []
        for validation in validations:
            if validation.accepted:
                return _Choice(validation.split, validation)
            rejected.append(validation)
        return _Choice(whole, rejected[0])

    def _splits(
        self,
        graphs: Iterable[FittedGraph],
        kept_rows: np.ndarray,
        labels: Labels | Targets,
        rng: np.random.RandomState,
    ) -> Iterator[Split]:
        """Cut each graph into each count of sets. Its nodes include the `kept_rows`."""
        searching = self.n_sets == "auto"
        soft = self.routing == "soft"
        n_classes = len(labels.classes) if isinstance(labels, Labels) else 0
        for graph in graphs:
            nodes = nodes_to_cut(graph, kept_rows)
            is_labeled = labels.labeled[nodes]
            counts = self._set_counts(is_labeled, n_classes)
            if counts:
                bounds = {count: self._bounds(count, is_labeled) for count in counts}
                yield from spectral_splits(
                    graph, nodes, bounds, labels.labeled, rng, searching=searching, soft=soft
                )

    def _set_counts(self, is_labeled: np.ndarray, n_classes: int) -> list[int]:
        """The user's count of sets, or else those worth trying that the minimums allow."""
        if not isinstance(self.n_sets, str):
            return [self.n_sets]
        n_labeled = int(is_labeled.sum())
        n_unlabeled = len(is_labeled) - n_labeled
        counts = set_counts(len(is_labeled), n_labeled, n_classes)
        if self.labeled_min:
            counts = [count for count in counts if count * self.labeled_min <= n_labeled]
        if self.unlabeled_min:
            counts = [count for count in counts if count * self.unlabeled_min <= n_unlabeled]
        return counts

    def _bounds(self, n_sets: int, labeled: np.ndarray) -> SizeBounds:
        return check_bounds(
            n_sets, labeled, labeled_min=self.labeled_min, unlabeled_min=self.unlabeled_min
        )


def _check_estimator(estimator: object, classifies: bool) -> None:
    is_usable = hasattr(estimator, "predict") and not isinstance(estimator, type)
    is_other_kind = is_regressor if classifies else is_classifier
    if not is_usable or (isinstance(estimator, BaseEstimator) and is_other_kind(estimator)):
        kind = "classifier" if classifies else "regressor"
        raise TypeError(f"estimator must be a scikit-learn {kind}; got {estimator!r}.")


class GeodesicChart(TransformerMixin, BaseEstimator):
    """Coordinates in which distances follow a decision set's own manifold.

    They come from Isomap on a sample of the distinct rows, so the cost does not grow with the rows.
    """

    def fit(self, X: RowsLike, y: None = None) -> Self:
        """Unroll the rows."""
        index = Index(check_features(X), neighbors="exact")
        landmarks = index.points[sample_rows(len(index), _CHART_LANDMARKS)].astype(np.float64)
        self._space = index.space
        self.isomap_ = Isomap(
            n_neighbors=_CHART_NEIGHBORS,
            n_components=min(landmarks.shape[1], _MOST_COORDINATES),
            eigen_solver="dense",
        )
        with one_blas_thread(), warnings.catch_warnings():
            # A set may be in pieces. Isomap warns of that, and bridges them as it should.
            warnings.filterwarnings("ignore", "The number of connected|Changing the sparsity")
            self.isomap_.fit(landmarks)
        return self

    def transform(self, X: RowsLike) -> np.ndarray:
        """Give the rows' coordinates, in the units of X."""
        points = self._space.transform(check_features(X)).astype(np.float64)
        blocks = row_blocks(points.shape[0], _CHART_LANDMARKS)
        coordinates = np.vstack([self.isomap_.transform(points[block]) for block in blocks])
        return coordinates / self._space.scale
