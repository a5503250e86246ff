"""The multi-manifold classifier and regressor."""

from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from .._inputs.features import Rows
from .._inputs.labels import Labels, Targets
from .._inputs.types import (
    RowsLike,
)
from .._learners.learner import Learner
from .._learners.manifolds.decision_sets import CandidateGraphs
from .._learners.manifolds.set_mixture import SetMixture
from .._learners.prediction import Prediction
from .._utils.options import draw_seed
from .._utils.process import thread_safe
from .base import Classifier, GraphOption, Regressor, SemiSupervised
from .saved import SavedFit


@dataclass(eq=False, repr=False)
class _MultiManifold(SemiSupervised):
    estimator: BaseEstimator | None = None
    _: KW_ONLY
    n_sets: int | str = "auto"
    graph: GraphOption = None
    labeled_min: int | None = None
    unlabeled_min: int | None = None
    routing: str = "soft"
    geodesic: bool = False

    def _learner(self) -> SetMixture:
        return SetMixture(
            estimator=self.estimator,
            n_sets=self.n_sets,
            labeled_min=self.labeled_min,
            unlabeled_min=self.unlabeled_min,
            routing=self.routing,
            geodesic=self.geodesic,
            seed=draw_seed(self.random_state),
            runner=self._runner(),
        )

    def _build(self, rows: Rows) -> CandidateGraphs:
        # The graphs are built later, and by then the user may have changed their rows or affinity.
        option = clone(self.graph, safe=False)
        return CandidateGraphs(deepcopy(rows), option, self._run_options())

    def _attributes(self, prediction: Prediction) -> dict[str, Any]:
        state = prediction.state
        own = {"decision_sets_": state.sets, "n_sets_": len(state.models)}
        return super()._attributes(prediction) | own

    @property
    def estimators_(self) -> list[BaseEstimator]:
        """Each decision set's learner."""
        check_is_fitted(self)
        return self._prediction.state.models

    def _save_fit(self) -> SavedFit:
        saved = super()._save_fit()
        if self._fit_parameters["estimator"] is None:
            return saved
        state = self._prediction.state
        # A geodesic model wraps the user's estimator in a chart, which is not frozen.
        set_models = None if self._fit_parameters["geodesic"] else state.models
        return replace(saved, set_models=set_models, table=state.graphs.rows.table_to_pickle)

    def _learn_again(self, learner: Learner, saved: SavedFit) -> Prediction:
        assert isinstance(learner, SetMixture) and saved.values is not None
        assert isinstance(saved.labels, Labels | Targets)
        graph = saved.graph.open()
        encoder = getattr(self, "_encoder", None)
        table = saved.table
        if table is None and (self.estimator is None or encoder is None):
            table = graph.features
        empty = getattr(graph.affinity, "_empty", None)
        candidates = self._build(Rows(graph.features, table, graph.nodes, encoder, empty))
        return learner.fit_to_sets(
            candidates,
            graph,
            saved.labels,
            saved.values,
            self.decision_sets_,
            self.n_sets_,
            saved.set_models,
        )

    def _columns(self) -> dict[str, np.ndarray]:
        return super()._columns() | {"decision_set": self.decision_sets_}

    @thread_safe
    def assign(self, X: RowsLike) -> np.ndarray:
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
        new = self._read_new(X)
        return self._prediction.state.routing.shares(new).argmax(axis=1)


@dataclass(eq=False, repr=False)
class MultiManifoldClassifier(Classifier, _MultiManifold):
    """Cut the data into decision sets, such as manifolds that cross, and classify within each.

    The sets come from size-constrained spectral clustering of the Hellinger graph of all rows.
    The labels choose their number, and one global learner is used if a split does not pay.

    Parameters
    ----------
    estimator : classifier, optional
        Cloned for each set. By default Gaussian kernel ridge regression on one-hot classes, tuned
        by leave-one-out error. One that has no probabilities casts votes.
    n_sets : int or "auto", default="auto"
        The number of sets. 1 is the global learner.
    graph : affinity, optional
        The graph to cut. By default `HellingerAffinity` is tried at several scales, and in
        more than 10 dimensions so is `AdaptiveAffinity`.
    labeled_min, unlabeled_min : int, optional
        The fewest labelled, and unlabelled, nodes in a set.
    routing : {"soft", "nearest"}, default="soft"
        "soft" mixes the sets' predictions by how well their local Gaussians explain a row.
        "nearest" follows the nearest node, and leaves the clusters exactly as they were cut.
    geodesic : bool, default=False
        Give each set's learner Isomap coordinates of that set in place of X. This helps with few
        labels on curved sheets. A set of under 50 distinct rows keeps X.
    unlabeled : object, default="auto"
        The value that marks an unlabelled row, as in `GraphClassifier`.
    n_jobs : int, optional
        Threads. None uses as many as BLAS does, which is normally all cores.
    random_state : int or RandomState, optional
        Seeds the cover, k-means, the folds and an unseeded `estimator`. None is a fixed seed.
    progress : bool, default=False
        Show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, in the type that they were given in.
    n_sets_ : int
        The number of decision sets.
    decision_sets_ : ndarray of shape (n_rows,)
        The set of each fitted row.
    estimators_ : list
        Each set's learner: a constant if it has one class, the global one if it has no label.
    transduction_ : ndarray of shape (n_rows,)
        The predicted class of each fitted row.
    label_distributions_ : ndarray of shape (n_rows, n_classes)
        The class probabilities of each fitted row.
    reached_ : ndarray of bool
        False where no path joins a row to a label. Its set's learner answers all the same.
    affinity_ : affinity
        The fitted graph.
    choices_ : dict
        The graph's settings, and the ``evidence`` for the best split with the ``needed_evidence``.

    See Also
    --------
    MultiManifoldRegressor : For real targets.
    HellingerAffinity : The graph that it cuts.

    References
    ----------
    Goldberg, Zhu, Singh, Xu and Nowak, "Multi-Manifold Semi-Supervised Learning", 2009.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> X, truth = mg.datasets.make_surface_helix(4000, random_state=0)
    >>> y = truth.copy()
    >>> y[60:] = -1
    >>> model = mg.MultiManifoldClassifier().fit(X, y)
    >>> model.score(X, truth) > 0.95
    True
    """


class MultiManifoldRegressor(Regressor, _MultiManifold):
    """Cut the data into decision sets, such as manifolds that cross, and regress within each.

    The sets come from size-constrained spectral clustering of the Hellinger graph of all rows.
    The labels choose their number, and one global learner is used if a split does not pay.

    Parameters
    ----------
    estimator : regressor, optional
        Cloned for each set. By default Gaussian kernel ridge regression, tuned by leave-one-out
        error and clipped to the targets' range widened by a quarter.
    n_sets, graph, labeled_min, unlabeled_min, routing, geodesic, n_jobs, random_state, progress
        As in `MultiManifoldClassifier`.

    Attributes
    ----------
    estimators_ : list
        Each set's learner: a constant if it has under three labels, the global one if none.
    transduction_ : ndarray of shape (n_rows,)
        The predicted target of each fitted row.
    n_sets_, decision_sets_, reached_, affinity_, choices_
        As in `MultiManifoldClassifier`.

    See Also
    --------
    MultiManifoldClassifier : For classes.
    HellingerAffinity : The graph that it cuts.

    References
    ----------
    Goldberg, Zhu, Singh, Xu and Nowak, "Multi-Manifold Semi-Supervised Learning", 2009.

    Examples
    --------
    >>> import numpy as np
    >>> import manifoldgraphs as mg
    >>> X, truth = mg.datasets.make_dollar_sign(4000, random_state=0)
    >>> y = np.where(np.arange(4000) < 80, truth, np.nan)
    >>> mg.MultiManifoldRegressor().fit(X, y).score(X, truth) > 0.9
    True
    >>> mg.MultiManifoldRegressor(n_sets=1).fit(X, y).score(X, truth) > 0.7
    False
    """
