"""The graph classifier."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from .._learning.methods import make_method
from .._propagation.learner import Learner
from .base import Classifier


@dataclass(eq=False, repr=False)
class GraphClassifier(Classifier):
    """Label all rows from a few, by spreading the labels over a graph.

    Parameters
    ----------
    graph : affinity or "precomputed", optional
        How to build the graph; by default ``AdaptiveAffinity()``. It is cloned, unless it is
        a ``FrozenEstimator``. With "precomputed", X is the weights.
    method : {"auto", "balanced", "lgc", "lnp", "gfhf", "poisson", "wnll", "mbo", "p_laplace"}
        How to spread the labels, by default "auto"; see `propagate`.
    class_prior : {"uniform", "labels", "auto"} or mapping, optional
        The classes' shares. By default "auto" and "mbo" estimate them, and the rest apply none.
    alpha : float, optional
        For "lgc" and "lnp", how far labels spread, between 0 and 1; by default 0.99.
    unlabeled : object, default="auto"
        The value that marks an unlabelled row, besides None, NaN and "". With "auto" it is -1,
        unless a label is missing or the labels are exactly -1 and 1.
    n_jobs : int, optional
        Threads. None uses as many as BLAS does, which is normally all cores.
    random_state : int or RandomState, optional
        Seeds the approximate search on large data. None is a fixed seed.
    progress : bool, default=False
        Show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, in the type that they were given in.
    transduction_ : ndarray of shape (n_rows,)
        The class of each fitted row. A given label is kept.
    label_distributions_ : ndarray of shape (n_rows, n_classes)
        The class probabilities of each fitted row.
    reached_ : ndarray of bool
        False where no path joins a row to a label. Such a row follows the nearest reached row.
    affinity_ : affinity
        The fitted graph, with its ``adjacency_``.
    choices_ : dict
        The settings that the graph and the method used or chose.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> X = [[0], [1], [2], [10], [11], [12]]
    >>> model = mg.GraphClassifier().fit(X, ["low", None, None, None, None, "high"])
    >>> model.transduction_.tolist()
    ['low', 'low', 'low', 'high', 'high', 'high']
    >>> model.predict([[9]]).tolist()
    ['high']
    """

    graph: Any = None
    _: KW_ONLY
    method: str = "auto"
    class_prior: Any = None
    alpha: float | None = None

    _takes_dask = True

    def _learner(self) -> Learner:
        return make_method(self.method, self._runner(), **self._options("class_prior", "alpha"))
