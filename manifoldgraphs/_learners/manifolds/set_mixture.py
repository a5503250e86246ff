"""Multi-manifold learning (Goldberg, Zhu, Singh, Xu and Nowak, 2009): a learner a decision set."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.pipeline import Pipeline, make_pipeline

from ..._graph.fitted import FittedGraph
from ..._graph.space import sample_rows
from ..._inputs.features import Rows, take_rows
from ..._inputs.labels import Labels
from ..._utils.options import check_choice, check_count, check_flag, warn
from ..._utils.stored import Stored
from ..learner import Learner
from ..prediction import Prediction
from ..systems import reach
from .bounds import SizeBounds, check_bounds
from .chart import FEWEST_POINTS, GeodesicChart
from .decision_sets import as_shares
from .kernel_ridge import TUNING_ROWS, TunedKernelClassifier, TunedKernelRegressor
from .routing import Routing
from .set_graphs import CandidateGraphs, nodes_to_cut
from .set_learners import Task, is_constant
from .set_search import (
    Split,
    SplitRanker,
    cross_validate,
    propose_splits,
    set_counts,
    split_by_class,
)

_MOST_LABELED_NODES = 2000  # More would undo the cover's saving.

# The bound counts nodes, so a larger one could fail on a cover that the user never asked for.
_SAFE_UNLABELED_MIN = 50


@dataclass(frozen=True, eq=False)
class FittedSets(Stored):
    """The state of a `SetMixture`'s prediction."""

    graphs: CandidateGraphs
    task: Task
    routing: Routing
    sets: np.ndarray
    models: list[Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class SetMixture(Learner):
    """Chooses a graph and its decision sets, fits a learner to each, and mixes their answers."""

    estimator: Any
    n_sets: int | str
    labeled_min: int | None
    unlabeled_min: int | None
    routing: str
    geodesic: bool
    seed: int

    def check(self, labels: Any) -> None:
        check_flag("geodesic", self.geodesic)
        check_choice("routing", self.routing, ("soft", "nearest"))
        if isinstance(self.n_sets, str):
            check_choice("n_sets", self.n_sets, ("auto",))
        else:
            check_count("n_sets", self.n_sets)
        self._bounds(1 if isinstance(self.n_sets, str) else self.n_sets, labels.labeled)
        classifies, estimator = isinstance(labels, Labels), self.estimator
        wrong_kind = is_regressor if classifies else is_classifier
        if estimator is not None and (
            isinstance(estimator, type)
            or not hasattr(estimator, "predict")
            or (isinstance(estimator, BaseEstimator) and wrong_kind(estimator))
        ):
            kind = "classifier" if classifies else "regressor"
            raise TypeError(f"estimator must be a scikit-learn {kind}; got {estimator!r}.")

    def fit(self, graph: CandidateGraphs, labels: Any) -> Prediction:
        task, targets, known = (
            self._task(labels),
            labels.as_matrix(),
            np.flatnonzero(labels.labeled),
        )
        table = self._table(graph.rows)
        # This comes first, so that a fault of the estimator shows before the graph is built.
        overall = task.fit(take_rows(table, known), targets[known])
        if task.classes is None and is_constant(overall) and np.ptp(targets[known]):
            warn(
                f"{len(known)} targets are too few for a learner, so every row gets their mean. "
                "GraphRegressor can interpolate between them."
            )
        split, choices = self._find_split(graph, labels.labeled, targets, task)
        routing = Routing(split, self.routing == "nearest")
        memberships = as_shares(routing.votes)
        sets = memberships.argmax(axis=1)
        refusals: list[str] = []
        models = task.fit_sets(
            take_rows(table, known), targets[known], sets[known], split.n_sets, overall, refusals
        )
        for number, model in enumerate(models if self.geodesic else []):
            inside, own = np.flatnonzero(sets == number), known[sets[known] == number]
            n_points = len(np.unique(split.graph.copies[inside]))
            if len(own) and n_points >= FEWEST_POINTS and not is_constant(model):
                chart = GeodesicChart().fit(graph.rows.values[inside])
                charted = task.fit(chart.transform(graph.rows.values[own]), targets[own])
                models[number] = make_pipeline(chart, charted)
        if refusals:
            warn(
                f"The estimator refused the labelled rows of {len(refusals)} of {split.n_sets} "
                f"decision sets, which predict a constant. Raise labeled_min. {refusals[0]}"
            )
        values, choices = task.mix(models, table, memberships), choices | {"n_sets": split.n_sets}
        reached, answered = (
            reach(split.graph.adjacency, labels.labeled)[0],
            np.ones(len(sets), bool),
        )
        state = FittedSets(graph, task, routing, sets, models)
        return Prediction(
            split.graph, labels, self, values, reached, answered, choices, state=state
        )

    def refit(self, last: Prediction, labels: Any) -> Prediction:
        return self.fit(last.state.graphs, labels)

    def predict(self, prediction: Prediction, new: Rows) -> np.ndarray:
        fitted = prediction.state
        return fitted.task.mix(fitted.models, self._table(new), fitted.routing.shares(new))

    def _task(self, labels: Any) -> Task:
        default, classes = TunedKernelRegressor(), None
        if isinstance(labels, Labels):
            default, classes = TunedKernelClassifier(), labels.classes
            if classes.dtype == object and not all(isinstance(name, str) for name in classes):
                classes = np.arange(len(classes))  # scikit-learn refuses classes of mixed types.
        return Task(default if self.estimator is None else self.estimator, classes, self.seed)

    def _bounds(self, n_sets: int, labeled: np.ndarray) -> SizeBounds:
        return check_bounds(
            n_sets, labeled, labeled_min=self.labeled_min, unlabeled_min=self.unlabeled_min
        )

    def _table(self, rows: Rows) -> Any:
        """What the sets' learners see. A pipeline may pick a DataFrame's columns by name."""
        by_name = isinstance(self.estimator, Pipeline) or not (
            self.estimator is None or rows.encoded
        )
        return rows.table if by_name else rows.values

    def _find_split(
        self, graphs: CandidateGraphs, labeled: np.ndarray, targets: np.ndarray, task: Task
    ) -> tuple[Split, dict[str, Any]]:
        """The best split that the labels accept, and the evidence for it."""
        rng, known = np.random.RandomState(task.seed), np.flatnonzero(labeled)
        if not self.labeled_min:
            known = known[sample_rows(len(known), _MOST_LABELED_NODES)]
        candidates = graphs.each(known, (self.unlabeled_min or 0) <= _SAFE_UNLABELED_MIN)
        first = next(candidates)
        whole = Split.whole(first, nodes_to_cut(first, known))
        if self.n_sets == 1 or (self.n_sets == "auto" and not np.ptp(targets[known], axis=0).any()):
            return whole, {}

        n_classes = 0 if task.classes is None else len(task.classes)
        splits = (
            split
            for graph in chain([first], candidates)
            for split in self._splits(graph, nodes_to_cut(graph, known), labeled, n_classes, rng)
        )
        # Copies of a row would vouch for each other in cross-validation.
        distinct = known[np.sort(np.unique(first.copies[known], return_index=True)[1])]
        movable = self.routing == "soft" and not self.labeled_min
        free = (
            movable and self.n_sets == "auto" and graphs.option is None and not self.unlabeled_min
        )
        best = split_by_class(whole, distinct, targets) if free and n_classes else []
        if not best:
            judged = distinct[sample_rows(len(distinct), TUNING_ROWS)]
            ranker = SplitRanker(graphs.rows.values, judged, targets[judged])
            best = [ranker.reassign(split) if movable else split for split in ranker.best(splits)]
        if not best or self.n_sets != "auto":
            return best[0] if best else whole, {}

        tried = cross_validate(
            task, best, self._table(graphs.rows), distinct, targets[distinct], rng
        )
        if self.estimator is not None:  # The ranker's order is that of the default learner.
            tried = iter(sorted(tried, key=attrgetter("cost")))
        leader = next(tried)
        leader = next((other for other in chain([leader], tried) if other.accepted), leader)
        evidence = {"evidence": leader.evidence, "needed_evidence": leader.needed_evidence}
        return leader.split if leader.accepted else whole, evidence

    def _splits(
        self,
        graph: FittedGraph,
        nodes: np.ndarray,
        labeled: np.ndarray,
        n_classes: int,
        rng: np.random.RandomState,
    ) -> Iterator[Split]:
        n_labeled = int(labeled[nodes].sum())
        if isinstance(self.n_sets, str):
            counts = [
                count
                for count in set_counts(len(nodes), n_labeled, n_classes)
                if count * (self.labeled_min or 0) <= n_labeled
                and count * (self.unlabeled_min or 0) <= len(nodes) - n_labeled
            ]
        else:
            counts = [self.n_sets]
        if bounds := {count: self._bounds(count, labeled[nodes]) for count in counts}:
            searching, soft = self.n_sets == "auto", self.routing == "soft"
            yield from propose_splits(
                graph, nodes, bounds, labeled, rng, searching=searching, soft=soft
            )
