"""The multi-manifold classifier and regressor."""

from typing import Any, Self

import numpy as np

from .._inputs.features import check_features, is_frame, node_names
from .._inputs.labels import encode_labels, encode_targets
from .base import SemiSupervisedClassifierMixin, SemiSupervisedRegressorMixin
from .set_mixture import SetMixture


class MultiManifoldClassifier(SemiSupervisedClassifierMixin, SetMixture):
    """Cut the data into decision sets, such as manifolds that cross, and classify within each.

    The sets come from size-constrained spectral clustering of the Hellinger graph of all rows.
    The labels choose their number, and one global learner is used if a split does not pay.

    Parameters
    ----------
    estimator : classifier, optional
        Cloned for each set. By default Gaussian kernel ridge regression on one-hot classes, tuned
        by leave-one-out error.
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
    affinity_ : affinity
        The fitted graph.
    choices_ : dict
        The graph's settings, and the ``evidence`` for the best split with the ``needed_evidence``.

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
        unlabeled: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool = False,
    ) -> None:
        super().__init__(
            estimator,
            n_sets=n_sets,
            graph=graph,
            labeled_min=labeled_min,
            unlabeled_min=unlabeled_min,
            routing=routing,
            geodesic=geodesic,
            n_jobs=n_jobs,
            random_state=random_state,
            progress=progress,
        )
        self.unlabeled = unlabeled

    def fit(self, X: Any, y: Any) -> Self:
        """Find the decision sets, and fit a classifier to the labelled rows of each.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            All rows, labelled or not.
        y : array, Series or mapping
            Labels, with None, NaN or -1 at unlabelled rows.

        Returns
        -------
        self
        """
        rows = check_features(X)
        nodes = node_names(X, rows.shape[0])
        labels = encode_labels(y, nodes, unlabeled=self.unlabeled, by_key=is_frame(X))
        classes = labels.classes
        if classes.dtype == object and not all(isinstance(name, str) for name in classes):
            classes = np.arange(len(classes))  # scikit-learn refuses classes of mixed types.
        self.label_distributions_ = self._fit(X, rows, labels.labeled, labels.one_hot(), classes)
        self.classes_ = labels.classes
        self.transduction_ = self.classes_[self.label_distributions_.argmax(axis=1)]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give class probabilities. An `estimator` that has none casts votes instead.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_new, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_new, n_classes)
            Rows that sum to 1, in the order of `classes_`.
        """
        return self._outputs(X)

    def predict(self, X: Any) -> np.ndarray:
        """Classify new rows by the learners of their decision sets.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_new, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_new,)
        """
        probabilities = self._outputs(X)
        return self.classes_[probabilities.argmax(axis=1)]


class MultiManifoldRegressor(SemiSupervisedRegressorMixin, SetMixture):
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
    n_sets_, decision_sets_, affinity_, choices_
        As in `MultiManifoldClassifier`.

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

    def fit(self, X: Any, y: Any) -> Self:
        """Find the decision sets, and fit a regressor to the labelled rows of each.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            All rows, labelled or not.
        y : array, Series or mapping
            Targets, with NaN at unlabelled rows.

        Returns
        -------
        self
        """
        rows = check_features(X)
        targets = encode_targets(y, node_names(X, rows.shape[0]), by_key=is_frame(X))
        self.transduction_ = self._fit(X, rows, ~np.isnan(targets), targets[:, None], None)[:, 0]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict new rows by the learners of their decision sets.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_new, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_new,)
        """
        return self._outputs(X)[:, 0]
