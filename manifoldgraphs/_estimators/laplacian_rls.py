"""Laplacian regularized least squares (Belkin, Niyogi and Sindhwani, 2006)."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._inputs.blocks import Runner, one_blas_thread
from .._inputs.features import Matrix, check_features, is_frame, node_names, record_columns
from .._inputs.labels import encode_labels, encode_targets
from .._inputs.options import (
    check_between,
    check_choice,
    check_count,
    check_memory,
    draw_seed,
    warn,
)
from .._propagation.spread import reach
from .._search.space import sample_rows
from .base import (
    SemiSupervisedClassifierMixin,
    SemiSupervisedRegressorMixin,
    fill_unreached,
    fit_affinity,
    pool_copies,
)
from .fitted_graph import GraphLearner, neighbor_means
from .kernel_ridge import TUNING_ROWS, GaussianKernel, as_probabilities, tune, within_reach
from .regularizer import Regularizer, scaled_laplacian
from .set_learners import losses

_INTRINSIC = 0.1
_FOLDS = 4
_FEWEST_TO_VALIDATE = 20
_CLEAR_EVIDENCE = 2.0


class _LaplacianRLS(GraphLearner):
    """What the classifier and the regressor share."""

    def __init__(
        self,
        graph: Any = None,
        *,
        intrinsic: float | str = "auto",
        ambient: float = 1e-8,
        bandwidth: float | None = None,
        ridge: float | None = None,
        n_landmarks: int = 200,
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool = False,
    ) -> None:
        self.graph = graph
        self.intrinsic = intrinsic
        self.ambient = ambient
        self.bandwidth = bandwidth
        self.ridge = ridge
        self.n_landmarks = n_landmarks
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress

    def _fit(self, X: Any, rows: Matrix, labeled: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Fit to `targets`, which has a row for each labelled row, and return the fitted values."""
        self._check_options(rows.shape[0])
        runner, seed = Runner(self.n_jobs, self.progress), draw_seed(self.random_state)
        affinity = fit_affinity(self, X if is_frame(X) else rows)
        known, mean = np.flatnonzero(labeled), targets.mean(axis=0)
        scale = abs(targets - mean).max() or 1.0
        centred = (targets - mean) / scale
        with one_blas_thread():
            kernel, ridge = self._choose_kernel(rows, known, centred, seed)
            basis = kernel.orthonormal_coefficients()
            features = kernel.times(rows, basis)
        laplacian = scaled_laplacian(affinity.adjacency_)
        regularizer = Regularizer(laplacian, features, self.ambient, ridge, runner)
        if isinstance(self.intrinsic, str):
            intrinsic = self._choose_intrinsic(regularizer, known, targets / scale, seed)
        else:
            intrinsic = self.intrinsic
        values, weights = regularizer.solve(intrinsic, known, centred)
        values = mean + scale * pool_copies(affinity, values)
        reached = reach(affinity.adjacency_, labeled)[0]
        if intrinsic:
            fill_unreached(affinity, values, reached)

        record_columns(self, X, rows)
        self._labeled, self._kernel = labeled, kernel
        self._extremes = np.array([targets.min(axis=0), targets.max(axis=0)])
        self._coefficients = scale * basis @ weights
        self._offsets = values - kernel.times(rows, self._coefficients)
        self.affinity_, self.reached_ = affinity, reached
        self.choices_ = {
            **getattr(affinity, "choices_", {}),
            "intrinsic": intrinsic,
            "bandwidth": float((2 * kernel.gamma) ** -0.5 / kernel.space.scale),
            "ridge": ridge,
        }
        return within_reach(values, self._extremes)

    def _check_options(self, n_rows: int) -> None:
        if isinstance(self.intrinsic, str):
            check_choice("intrinsic", self.intrinsic, ("auto",))
        elif self.intrinsic != 0:
            check_between("intrinsic", self.intrinsic, 0)
        check_between("ambient", self.ambient, 0)
        for name in "bandwidth", "ridge":
            if getattr(self, name) is not None:
                check_between(name, getattr(self, name), 0)
        check_count("n_landmarks", self.n_landmarks)
        n_landmarks = min(self.n_landmarks, n_rows)
        check_memory(
            16 * n_rows * n_landmarks,
            f"The kernel between {n_rows:,} rows and {n_landmarks:,} landmarks",
            "Lower n_landmarks.",
        )

    def _choose_kernel(
        self, rows: Matrix, known: np.ndarray, targets: np.ndarray, seed: int
    ) -> tuple[GaussianKernel, float]:
        """The given bandwidth and ridge, or else those that suit the labelled rows alone."""
        sample = sample_rows(len(known), TUNING_ROWS)
        labeled = rows[known[sample]]
        tuning = tune(
            GaussianKernel.on_sample(labeled, TUNING_ROWS, 1.0).squares(labeled), targets[sample]
        )
        kernel = GaussianKernel.on_sample(rows, self.n_landmarks, tuning.sharpness, seed)
        if self.bandwidth is not None:
            kernel = replace(kernel, gamma=0.5 / (self.bandwidth * kernel.space.scale) ** 2)
        return kernel, float(tuning.penalty if self.ridge is None else self.ridge)

    def _choose_intrinsic(
        self, regularizer: Regularizer, known: np.ndarray, targets: np.ndarray, seed: int
    ) -> float:
        """Trust the graph, unless cross-validation is clearly better without it."""
        if len(known) < _FEWEST_TO_VALIDATE:
            return _INTRINSIC
        folds = np.random.default_rng(seed).permutation(len(known)) % _FOLDS
        harms = np.zeros(len(known))
        for held in (folds == fold for fold in range(_FOLDS)):
            for sign, intrinsic in (1, _INTRINSIC), (-1, 0.0):
                mean = targets[~held].mean(axis=0)
                values, _ = regularizer.solve(intrinsic, known[~held], targets[~held] - mean)
                harms[held] += sign * losses(mean + values[known[held]], targets[held])
        return 0.0 if harms.sum() > _CLEAR_EVIDENCE * np.linalg.norm(harms) else _INTRINSIC

    def _values(self, X: Any) -> np.ndarray:
        """The smooth part at each new row, plus its neighbours' offsets."""
        check_is_fitted(self)
        rows = check_features(X, self, reset=False)
        offsets = neighbor_means(self.affinity_, rows, self._offsets)
        return within_reach(self._kernel.times(rows, self._coefficients) + offsets, self._extremes)


class LaplacianRLSRegressor(SemiSupervisedRegressorMixin, _LaplacianRLS):
    """Kernel regression that is also smooth along a graph: manifold regularization.

    It minimizes ``sum((f - y)**2) + intrinsic * f'Lf + ambient * |f|_K**2``, where L is the
    graph's Laplacian over its mean degree. The kernel K is a Gaussian one over `ridge`, plus 1
    between a row and itself. That last term lets f jump where manifolds cross, which the
    Gaussian alone cannot. Memory grows as rows times `n_landmarks`.

    Parameters
    ----------
    graph : affinity, optional
        How to build the graph; by default ``AdaptiveAffinity()``. It is cloned.
    intrinsic : float or "auto", default="auto"
        The weight of smoothness along the graph; 0 is kernel ridge regression. "auto" is 0.1,
        or 0 if cross-validation is clearly better so.
    ambient : float, default=1e-8
        The weight of the kernel's norm. As it nears `intrinsic`, the kernel takes the lead.
    bandwidth : float, optional
        The Gaussian is ``exp(-d**2 / (2 * bandwidth**2))``, in the units of X.
    ridge : float, optional
        The penalty on the Gaussian part. By default both are tuned on the labelled rows.
    n_landmarks : int, default=200
        The random rows that span the Gaussian part (Nystroem's method).
    n_jobs : int, optional
        Threads. None uses as many as BLAS does, which is normally all cores.
    random_state : int or RandomState, optional
        Seeds the landmarks, the folds and the graph. None is a fixed seed.
    progress : bool, default=False
        Show progress bars.

    Attributes
    ----------
    transduction_ : ndarray of shape (n_rows,)
        The value of each fitted row, within the targets' range widened by a quarter.
    reached_ : ndarray of bool
        False where no path joins a row to a label. Unless `intrinsic` is 0, such a row follows
        the nearest reached row.
    affinity_ : affinity
        The fitted graph, with its ``adjacency_``.
    choices_ : dict
        The ``intrinsic``, ``bandwidth`` and ``ridge`` that were used, and the graph's settings.

    Examples
    --------
    >>> import numpy as np
    >>> import manifoldgraphs as mg
    >>> X, truth = mg.datasets.make_dollar_sign(3000, random_state=0)
    >>> y = np.where(np.arange(3000) < 80, truth, np.nan)
    >>> mg.LaplacianRLSRegressor(mg.HellingerAffinity()).fit(X, y).score(X, truth) > 0.8
    True
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Build the graph of X and fit the function.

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
        labeled = ~np.isnan(targets)
        self.transduction_ = self._fit(X, rows, labeled, targets[labeled, None])[:, 0]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict new rows, without refitting.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_new, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_new,)
        """
        return self._values(X)[:, 0]


class LaplacianRLSClassifier(SemiSupervisedClassifierMixin, _LaplacianRLS):
    """Classify by manifold regularization: `LaplacianRLSRegressor` on one-hot classes.

    Parameters
    ----------
    graph, intrinsic, ambient, bandwidth, ridge, n_landmarks, n_jobs, random_state, progress
        As in `LaplacianRLSRegressor`.
    unlabeled : object, default="auto"
        The value that marks an unlabelled row, as in `GraphClassifier`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, in the type that they were given in.
    transduction_ : ndarray of shape (n_rows,)
        The predicted class of each fitted row.
    label_distributions_ : ndarray of shape (n_rows, n_classes)
        The class probabilities of each fitted row.
    reached_, affinity_, choices_
        As in `LaplacianRLSRegressor`.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> X = [[0], [1], [2], [10], [11], [12]]
    >>> model = mg.LaplacianRLSClassifier().fit(X, ["low", None, None, None, None, "high"])
    >>> model.predict([[3], [9]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        graph: Any = None,
        *,
        intrinsic: float | str = "auto",
        ambient: float = 1e-8,
        bandwidth: float | None = None,
        ridge: float | None = None,
        n_landmarks: int = 200,
        unlabeled: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool = False,
    ) -> None:
        super().__init__(
            graph,
            intrinsic=intrinsic,
            ambient=ambient,
            bandwidth=bandwidth,
            ridge=ridge,
            n_landmarks=n_landmarks,
            n_jobs=n_jobs,
            random_state=random_state,
            progress=progress,
        )
        self.unlabeled = unlabeled

    def fit(self, X: Any, y: Any) -> Self:
        """Build the graph of X and fit one function a class.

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
        scores = self._fit(X, rows, labels.labeled, labels.one_hot()[labels.labeled])
        self.classes_ = labels.classes
        self.label_distributions_ = as_probabilities(scores)
        winners = self.label_distributions_.argmax(axis=1)
        self.transduction_ = self.classes_[winners]
        _warn_if_collapsed(winners, labels.codes[labels.labeled])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the classes' positive scores as shares.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_new, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_new, n_classes)
            Rows that sum to 1, in the order of `classes_`.
        """
        return as_probabilities(self._values(X))

    def predict(self, X: Any) -> np.ndarray:
        """Classify new rows, without refitting.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_new, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_new,)
        """
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]


def _warn_if_collapsed(winners: np.ndarray, given: np.ndarray) -> None:
    """Warn if one class takes nearly all rows, though the labels give it no majority."""
    largest = np.bincount(winners).argmax()
    share = np.mean(winners == largest)
    if share > 0.9 and np.mean(given == largest) <= 0.5:
        warn(
            f"One class takes {share:.0%} of the rows, as often happens with few labels in many "
            "dimensions. GraphClassifier balances the classes."
        )
