"""Multi-manifold learning (Goldberg, Zhu, Singh, Xu and Nowak, 2009): a learner a decision set."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, is_classifier, is_regressor
from sklearn.manifold import Isomap
from sklearn.pipeline import Pipeline, make_pipeline

from ..._graph.fitted import FittedGraph
from ..._graph.index import Index
from ..._graph.space import sample_rows
from ..._inputs.features import Rows, check_features, take_rows
from ..._inputs.labels import Labels
from ..._utils.blocks import one_blas_thread, row_blocks
from ..._utils.options import check_choice, check_count, check_flag, warn
from ..attached import Attached
from ..learner import Learner
from ..prediction import Prediction
from ..systems import reach
from .bounds import SizeBounds, check_bounds
from .decision_sets import CandidateGraphs, as_shares, nodes_to_cut
from .kernel_ridge import TUNING_ROWS, TunedKernelClassifier, TunedKernelRegressor
from .set_search import (
    Split,
    SplitRanker,
    Task,
    cross_validate,
    is_constant,
    propose_splits,
    set_counts,
    split_by_class,
)

FEWEST_POINTS = 50  # Fewer do not outline a manifold.

_LANDMARKS = 800  # Isomap is cubic in them.
_NEIGHBORS = 12  # Keeps a sheet connected without short cuts.
_MOST_COORDINATES = 10  # The landmarks cannot fill more dimensions.


class GeodesicChart(TransformerMixin, BaseEstimator):
    """Isomap on a sample of the distinct rows, whose cost therefore does not grow with them."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Unroll the rows, of which at least `FEWEST_POINTS` must be distinct."""
        index = Index(check_features(X), neighbors="exact")
        landmarks = index.points[sample_rows(len(index), _LANDMARKS)].astype(np.float64)
        self._space = index.space
        self.isomap_ = Isomap(
            n_neighbors=_NEIGHBORS,
            n_components=min(landmarks.shape[1], _MOST_COORDINATES),
            eigen_solver="dense",
        )
        with one_blas_thread(), warnings.catch_warnings():
            # A set may be in pieces. Isomap warns of that, and bridges them as it should.
            warnings.filterwarnings("ignore", "The number of connected|Changing the sparsity")
            self.isomap_.fit(landmarks)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Give the rows' coordinates, in the units of X."""
        points = self._space.transform(check_features(X)).astype(np.float64)
        blocks = row_blocks(points.shape[0], _LANDMARKS)
        return np.vstack([self.isomap_.transform(points[b]) for b in blocks]) / self._space.scale


class Routing:
    """A node votes for its own set alone. Any other row is routed as a new one would be."""

    def __init__(self, split: Split, nearest: bool) -> None:
        self.graph = graph = split.graph
        self.votes = np.zeros((len(graph.nodes), split.n_sets))
        self.votes[split.nodes] = split.vote_weights[:, None] * np.eye(split.n_sets)[split.sets]
        self.nearest = None
        if nearest:
            index = graph.index_of(split.nodes)
            self.nearest = index, split.nodes[index.first]
        others = np.setdiff1d(np.arange(len(graph.nodes)), split.nodes)
        if len(others) and split.n_sets > 1 and not nearest:
            self.votes[others] = as_shares(graph.affinity._leave_one_out_edges(others) @ self.votes)
        elif len(others):
            self.votes[others] = self.shares(Rows(graph.features[others], None))

    def shares(self, new: Rows) -> np.ndarray:
        """Each row's shares in the sets."""
        if self.votes.shape[1] == 1:
            return np.ones((new.values.shape[0], 1))
        if self.nearest is None:
            return as_shares(self.graph.neighbor_means(new, self.votes))
        index, nodes = self.nearest
        return self.votes[nodes[index.query(index.transform(new.values), 1).indices[:, 0]]]


_MOST_LABELED_NODES = 2000  # More would undo the cover's saving.

# The bound counts nodes, so a larger one could fail on a cover that the user never asked for.
_SAFE_UNLABELED_MIN = 50


@dataclass(frozen=True, eq=False)
class FittedSets:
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
        models = self._fit_models(graph, labels, split, sets, overall)
        values, choices = task.mix(models, table, memberships), choices | {"n_sets": split.n_sets}
        return self._prediction(
            FittedSets(graph, task, routing, sets, models), labels, values, choices
        )

    def fit_to_sets(
        self,
        graphs: CandidateGraphs,
        graph: FittedGraph,
        labels: Any,
        values: np.ndarray,
        sets: np.ndarray,
        n_sets: int,
        models: list[Any] | None,
    ) -> Prediction:
        """The prediction of a stored model, which keeps its graph, values, sets and models."""
        task, known = self._task(labels), np.flatnonzero(labels.labeled)
        nodes = nodes_to_cut(graph, known)
        split = Split(
            graph, nodes, sets[nodes], np.ones(len(nodes)), 0.0, np.eye(n_sets)[sets[nodes]]
        )
        if models is None:
            overall = task.fit(
                take_rows(self._table(graphs.rows), known), labels.as_matrix()[known]
            )
            models = self._fit_models(graphs, labels, split, sets, overall)
        state = FittedSets(graphs, task, Routing(split, self.routing == "nearest"), sets, models)
        return self._prediction(state, labels, values, {"n_sets": n_sets})

    def _fit_models(
        self, graph: CandidateGraphs, labels: Any, split: Split, sets: np.ndarray, overall: Any
    ) -> list[Any]:
        task, table = self._task(labels), self._table(graph.rows)
        targets, known = labels.as_matrix(), np.flatnonzero(labels.labeled)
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
        return models

    def _prediction(
        self, state: FittedSets, labels: Any, values: np.ndarray, choices: dict[str, Any]
    ) -> Prediction:
        graph = state.routing.graph
        reached = reach(graph.adjacency, labels.labeled)[0]
        answered = np.ones(len(values), bool)
        return Prediction(graph, labels, self, values, reached, answered, choices, state=state)

    def refit(self, last: Prediction, labels: Any) -> Prediction:
        return self.fit(last.state.graphs, labels)

    def predict(self, prediction: Prediction, new: Attached) -> np.ndarray:
        fitted = prediction.state
        return fitted.task.mix(
            fitted.models, self._table(new.rows), fitted.routing.shares(new.rows)
        )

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
        if by_name and rows.table is None:
            raise ValueError(
                "The estimator learns from the table's own cells, and a pickle holds no raw text. "
                "Call fit with the table."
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
