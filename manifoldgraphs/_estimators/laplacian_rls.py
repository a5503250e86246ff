"""The estimators of manifold regularization."""

from dataclasses import KW_ONLY, dataclass

from .._learners.manifolds.laplacian_rls import LaplacianRLS
from .._utils.options import draw_seed
from .base import Classifier, GraphOption, Regressor, SemiSupervised


@dataclass(eq=False, repr=False)
class _LaplacianRLS(SemiSupervised):
    graph: GraphOption = None
    _: KW_ONLY
    intrinsic: float | str = "auto"
    ambient: float = 1e-8
    bandwidth: float | None = None
    ridge: float | None = None
    n_landmarks: int = 200

    def _learner(self) -> LaplacianRLS:
        return LaplacianRLS(
            intrinsic=self.intrinsic,
            ambient=self.ambient,
            bandwidth=self.bandwidth,
            ridge=self.ridge,
            n_landmarks=self.n_landmarks,
            seed=draw_seed(self.random_state),
            runner=self._runner(),
        )


class LaplacianRLSRegressor(Regressor, _LaplacianRLS):
    """Kernel regression that is also smooth along a graph: manifold regularization.

    It minimizes ``sum((f - y)**2) + intrinsic * f'Lf + ambient * |f|_K**2``, where L is the
    graph's Laplacian over its mean degree. The kernel K is a Gaussian one over `ridge`, plus 1
    between a row and itself. That last term lets f jump where manifolds cross, which the
    Gaussian alone cannot. Memory grows as rows times `n_landmarks`.

    Parameters
    ----------
    graph : affinity or "precomputed", optional
        How to build the graph; by default ``AdaptiveAffinity()``. It is cloned, unless it is
        a ``FrozenEstimator``. With "precomputed", X is the weights.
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

    See Also
    --------
    LaplacianRLSClassifier : For classes.

    References
    ----------
    Belkin, Niyogi and Sindhwani, "Manifold Regularization: A Geometric Framework for Learning from
    Labeled and Unlabeled Examples", 2006.

    Examples
    --------
    >>> import numpy as np
    >>> import manifoldgraphs as mg
    >>> X, truth = mg.datasets.make_dollar_sign(3000, random_state=0)
    >>> y = np.where(np.arange(3000) < 80, truth, np.nan)
    >>> mg.LaplacianRLSRegressor(mg.HellingerAffinity()).fit(X, y).score(X, truth) > 0.8
    True
    """


@dataclass(eq=False, repr=False)
class LaplacianRLSClassifier(Classifier, _LaplacianRLS):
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

    See Also
    --------
    LaplacianRLSRegressor : For real targets.

    References
    ----------
    Belkin, Niyogi and Sindhwani, "Manifold Regularization: A Geometric Framework for Learning from
    Labeled and Unlabeled Examples", 2006.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> X = [[0], [1], [2], [10], [11], [12]]
    >>> model = mg.LaplacianRLSClassifier().fit(X, ["low", None, None, None, None, "high"])
    >>> model.predict([[3], [9]]).tolist()
    ['low', 'high']
    """
