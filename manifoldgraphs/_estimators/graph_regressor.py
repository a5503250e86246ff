"""The graph regressor."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from .._learners.default.numbers import NumberEnsemble
from .._learners.learner import Learner
from .._learners.methods.diffusion import HarmonicRegression
from .._utils.options import check_choice
from .multi_output import MultiOutputRegressor

_METHODS = {"auto": NumberEnsemble, "gfhf": HarmonicRegression}


@dataclass(eq=False, repr=False)
class GraphRegressor(MultiOutputRegressor):
    """Extend a few real targets to all rows.

    By default it takes a weighted mean of the graph's answer and those of learners on the rows,
    by how well each predicts held-out targets. No prediction lies outside the range of the given
    targets.

    A 2-D y holds several targets, each of which gets the answer that it would get alone.

    Parameters
    ----------
    graph : affinity or "precomputed", optional
        How to build the graph; by default ``AdaptiveAffinity()``. It is cloned, unless it is
        a ``FrozenEstimator``. With "precomputed", X is the weights.
    method : {"auto", "gfhf"}, default="auto"
        "gfhf" uses the graph alone: each unlabelled row gets the weighted mean of its neighbours.
    encoder : str, transformer, callable or mapping, optional
        What turns texts or pictures into vectors, or how to read columns; see `GraphClassifier`.
    n_jobs : int, optional
        Threads. None uses as many as BLAS does, which is normally all cores.
    random_state : int or RandomState, optional
        Seeds the approximate search on large data. None is a fixed seed.
    progress : bool, default=False
        Show progress bars.

    Attributes
    ----------
    transduction_ : ndarray of shape (n_rows,) or (n_rows, n_targets)
        The value of each fitted row. A given target is kept.
    reached_ : ndarray of bool
        False where no path joins a row to a target. The graph then follows the nearest row.
    affinity_ : affinity
        The fitted graph, with its ``adjacency_``.
    choices_ : dict
        The settings of the graph, and the learners' ``weights``.

    See Also
    --------
    GraphClassifier : For classes.
    MultiManifoldRegressor : For targets that jump where manifolds cross.

    References
    ----------
    Zhu, Ghahramani and Lafferty, "Semi-Supervised Learning Using Gaussian Fields and Harmonic
    Functions", 2003.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> model = mg.GraphRegressor(mg.KNNAffinity(1, weights="unit", symmetrize="max"))
    >>> model.fit([[0], [1], [2], [3]], [0, None, None, 6]).transduction_.round(6).tolist()
    [0.0, 2.0, 4.0, 6.0]
    """

    graph: Any = None
    _: KW_ONLY
    method: str = "auto"
    encoder: Any = None

    def _learner(self) -> Learner:
        check_choice("method", self.method, _METHODS)
        return _METHODS[self.method](runner=self._runner())
