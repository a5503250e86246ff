"""Find the decision sets, fit a learner to each, and route rows among them."""

from collections.abc import Iterator
from copy import copy
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

from .._affinities.hellinger import HellingerAffinity
from .._clustering.bounds import SizeBounds, check_bounds
from .._clustering.decision_sets import as_shares, one_hot
from .._inputs.blocks import Runner
from .._inputs.features import Matrix, check_features, is_frame, record_columns
from .._inputs.options import check_choice, check_count, check_flag, draw_seed, warn
from .._search.index import Index
from .._search.space import sample_rows
from . import set_search
from .base import fit_affinity
from .chart import FEWEST_POINTS, GeodesicChart
from .fitted_graph import GraphLearner
from .kernel_ridge import TUNING_ROWS, TunedKernelClassifier, TunedKernelRegressor
from .set_learners import Task, is_constant, take
from .set_search import Split

_MOST_LABELED_NODES = 2000

# The bound counts nodes, so a larger one could fail on a cover that the user never asked for.
_SAFE_UNLABELED_MIN = 50


class SetMixture(GraphLearner):
    """What the multi-manifold classifier and regressor share."""

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_sets: int | str = "auto",
        graph: Any = None,
        labeled_min: int | None = None,
        unlabeled_min: int | None = None,
        routing: str = "soft",
        geodesic: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_sets = n_sets
        self.graph = graph
        self.labeled_min = labeled_min
        self.unlabeled_min = unlabeled_min
        self.routing = routing
        self.geodesic = geodesic
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress

    def _fit(
        self,
        X: Any,
        rows: Matrix,
        labeled: np.ndarray,
        targets: np.ndarray,
        classes: np.ndarray | None,
    ) -> np.ndarray:
        """Fit to `targets`, which has a row for each row of X, and return the fitted outputs."""
        self._check_options(labeled)
        seed = draw_seed(self.random_state)
        default = TunedKernelRegressor() if classes is None else TunedKernelClassifier()
        task = Task(default if self.estimator is None else self.estimator, classes, seed)
        table = self._table(X, rows)
        known = np.flatnonzero(labeled)
        # This comes first, so that a fault of the estimator shows before the graph is built.
        overall = task.fit(take(table, known), targets[known])
        if classes is None and is_constant(overall) and np.ptp(targets[known]):
            warn(
                f"{len(known)} targets are too few for a learner, so every row gets their mean. "
                "GraphRegressor can interpolate between them."
            )

        self.choices_: dict[str, Any] = {}
        split = self._find_split(X, rows, labeled, targets, task)
        self.choices_ |= {**getattr(split.affinity, "choices_", {}), "n_sets": split.n_sets}
        record_columns(self, X, rows)
        self._task, self._labeled = task, labeled
        self.affinity_ = split.affinity
        self.n_sets_ = split.n_sets
        self._fit_routing(split, rows)
        memberships = as_shares(self._votes)
        self.decision_sets_ = memberships.argmax(axis=1)
        refusals: list[str] = []
        self.estimators_ = task.fit_sets(
            take(table, known),
            targets[known],
            self.decision_sets_[known],
            self.n_sets_,
            overall,
            refusals,
        )
        if self.geodesic:
            self._refit_on_charts(rows, targets)
        if refusals:
            warn(
                f"The estimator refused the labelled rows of {len(refusals)} of {self.n_sets_} "
                f"decision sets, which predict a constant. Raise labeled_min. {refusals[0]}"
            )
        return task.mix(self.estimators_, table, memberships)

    def _refit_on_charts(self, rows: Matrix, targets: np.ndarray) -> None:
        """Put a chart of its own set before each learner that is fitted to that set."""
        for number, model in enumerate(self.estimators_):
            inside = self.decision_sets_ == number
            known = np.flatnonzero(inside & self._labeled)
            n_points = len(np.unique(self.affinity_._index.inverse[inside]))
            if len(known) and n_points >= FEWEST_POINTS and not is_constant(model):
                chart = GeodesicChart().fit(rows[np.flatnonzero(inside)])
                model = self._task.fit(chart.transform(rows[known]), targets[known])
                self.estimators_[number] = make_pipeline(chart, model)

    def _check_options(self, labeled: np.ndarray) -> None:
        Runner(self.n_jobs, self.progress)
        check_flag("geodesic", self.geodesic)
        check_choice("routing", self.routing, ("soft", "nearest"))
        if isinstance(self.n_sets, str):
            check_choice("n_sets", self.n_sets, ("auto",))
        else:
            check_count("n_sets", self.n_sets)
        self._bounds(1 if isinstance(self.n_sets, str) else self.n_sets, labeled)
        if self.estimator is not None:
            wrong_kind = is_regressor if is_classifier(self) else is_classifier
            if (
                isinstance(self.estimator, type)
                or not hasattr(self.estimator, "predict")
                or (isinstance(self.estimator, BaseEstimator) and wrong_kind(self.estimator))
            ):
                kind = "classifier" if is_classifier(self) else "regressor"
                raise TypeError(f"estimator must be a scikit-learn {kind}; got {self.estimator!r}.")

    def _bounds(self, n_sets: int, labeled: np.ndarray) -> SizeBounds:
        return check_bounds(
            n_sets, labeled, labeled_min=self.labeled_min, unlabeled_min=self.unlabeled_min
        )

    def _table(self, X: Any, rows: Matrix) -> Any:
        """What the sets' learners see. A pipeline may pick a DataFrame's columns by name."""
        return X if is_frame(X) and self.estimator is not None else rows

    def _find_split(
        self, X: Any, rows: Matrix, labeled: np.ndarray, targets: np.ndarray, task: Task
    ) -> Split:
        rng = np.random.RandomState(task.seed)
        known = np.flatnonzero(labeled)
        if not self.labeled_min:
            known = known[sample_rows(len(known), _MOST_LABELED_NODES)]
        affinities = self._fit_graphs(X if is_frame(X) else rows, known)
        first = next(affinities)
        if self.n_sets == 1 or (self.n_sets == "auto" and not np.ptp(targets[known], axis=0).any()):
            return Split.whole(first)

        # Copies of a row would vouch for each other in cross-validation.
        known = known[np.sort(np.unique(first._index.inverse[known], return_index=True)[1])]
        n_classes = 0 if task.classes is None else len(task.classes)
        splits = (
            split
            for affinity in chain([first], affinities)
            for split in self._splits(affinity, labeled, n_classes, rng)
        )
        judged = known[sample_rows(len(known), TUNING_ROWS)]
        referee = set_search.Referee(rows, judged, targets[judged])
        finalists = referee.finalists(splits)
        if not finalists:
            return Split.whole(first)
        if self.routing == "soft" and not self.labeled_min:
            finalists = [referee.settle(split) for split in finalists]
        if self.n_sets != "auto":
            return finalists[0]

        table = self._table(X, rows)
        verdicts = set_search.cross_validate(task, finalists, table, known, targets[known], rng)
        if self.estimator is not None:  # The referee's order is that of the default learner.
            verdicts = iter(sorted(verdicts, key=attrgetter("cost")))
        best = next(verdicts)
        if not best.stands:
            best = next((verdict for verdict in verdicts if verdict.stands), best)
        self.choices_ |= {"evidence": best.evidence, "needed_evidence": best.needed_evidence}
        return best.split if best.stands else Split.whole(first)

    def _fit_graphs(self, X: Any, known: np.ndarray) -> Iterator[Any]:
        """The given graph, or else each one that is worth a try."""

        def fit(graph: Any) -> Any:
            settings = copy(self)
            is_covered = isinstance(graph, HellingerAffinity) and graph.cover
            settings.graph = graph._also_keeping(known, X.shape[0]) if is_covered else graph
            return fit_affinity(settings, X)

        if self.graph is not None:
            yield fit(self.graph)
            return
        may_cover = (self.unlabeled_min or 0) <= _SAFE_UNLABELED_MIN
        first = fit(HellingerAffinity(may_cover and set_search.cover_for(X.shape[0])))
        cover = may_cover and set_search.cover_for(len(first._index))
        if cover != first.cover:  # Many rows were copies.
            first = fit(HellingerAffinity(cover))
        yield first
        yield from map(fit, set_search.other_graphs(first))

    def _splits(
        self, affinity: Any, labeled: np.ndarray, n_classes: int, rng: np.random.RandomState
    ) -> Iterator[Split]:
        is_labeled = labeled[set_search.node_rows(affinity)]
        n_labeled = int(is_labeled.sum())
        if isinstance(self.n_sets, str):
            counts = [
                count
                for count in set_search.set_counts(len(is_labeled), n_labeled, n_classes)
                if count * (self.labeled_min or 0) <= n_labeled
                and count * (self.unlabeled_min or 0) <= len(is_labeled) - n_labeled
            ]
        else:
            counts = [self.n_sets]
        if counts:
            yield from set_search.propose_splits(
                affinity,
                {count: self._bounds(count, is_labeled) for count in counts},
                labeled,
                rng,
                searching=self.n_sets == "auto",
                soft=self.routing == "soft",
            )

    def _fit_routing(self, split: Split, rows: Matrix) -> None:
        """A node votes for its own set alone. Any other row is routed as a new one would be."""
        self._votes = np.zeros((rows.shape[0], split.n_sets))
        self._votes[split.nodes] = split.voices[:, None] * one_hot(split.sets)
        self._nearest: tuple[Index, np.ndarray] | None = None
        if self.routing == "nearest":
            fitted = split.affinity._index
            index = Index(rows[split.nodes], space=fitted.space, runner=fitted.runner)
            self._nearest = index, split.nodes[index.first]
        others = np.setdiff1d(np.arange(rows.shape[0]), split.nodes)
        if len(others) and split.n_sets > 1 and self._nearest is None:
            self._votes[others] = as_shares(split.affinity._explain_rows(others) @ self._votes)
        elif len(others):
            self._votes[others] = self._route(rows[others])

    def _route(self, rows: Matrix) -> np.ndarray:
        """Each row's shares in the sets."""
        if self.n_sets_ == 1:
            return np.ones((rows.shape[0], 1))
        if self._nearest is None:
            return as_shares(self.affinity_._extend(rows) @ self._votes)
        index, nodes = self._nearest
        return self._votes[nodes[index.query(index.transform(rows), 1).indices[:, 0]]]

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "estimators_")
        rows = check_features(X, self, reset=False)
        return self._task.mix(self.estimators_, self._table(X, rows), self._route(rows))

    def assign(self, X: Any) -> np.ndarray:
        """Find the likeliest decision set of each row.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_new, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_new,)
            Positions in `estimators_`.
        """
        check_is_fitted(self, "estimators_")
        return self._route(check_features(X, self, reset=False)).argmax(axis=1)
