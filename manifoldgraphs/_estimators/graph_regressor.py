"""The graph regressor."""

from dataclasses import dataclass
from typing import Any

from .._propagation.gfhf import HarmonicRegression
from .._propagation.learner import Learner
from .base import Regressor


@dataclass(eq=False, repr=False)
class GraphRegressor(Regressor):
    """Extend a few real targets to all rows, by the harmonic solution on a graph.

    Each unlabelled row gets the weighted mean of its neighbours' values, so no prediction lies
    outside the range of the given targets.

    Parameters
    ----------
    graph : affinity or "precomputed", optional
        How to build the graph; by default ``AdaptiveAffinity()``. It is cloned, unless it is
        a ``FrozenEstimator``. With "precomputed", X is the weights.
    n_jobs : int, optional
        Threads. None uses as many as BLAS does, which is normally all cores.
    random_state : int or RandomState, optional
        Seeds the approximate search on large data. None is a fixed seed.
    progress : bool, default=False
        Show progress bars.

    Attributes
    ----------
    transduction_ : ndarray of shape (n_rows,)
        The value of each fitted row. A given target is kept.
    reached_ : ndarray of bool
        False where no path joins a row to a target. Such a row follows the nearest reached row.
    affinity_ : affinity
        The fitted graph, with its ``adjacency_``.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> model = mg.GraphRegressor(mg.KNNAffinity(1, weights="unit", symmetrize="max"))
    >>> model.fit([[0], [1], [2], [3]], [0, None, None, 6]).transduction_.round(6).tolist()
    [0.0, 2.0, 4.0, 6.0]
    """

    graph: Any = None

    def _learner(self) -> Learner:
        return HarmonicRegression(runner=self._runner())
