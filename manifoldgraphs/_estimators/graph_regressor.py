"""The graph regressor."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from .._inputs.blocks import Runner
from .._inputs.features import check_features, is_frame, node_names, record_columns
from .._inputs.labels import encode_targets
from .._propagation.spread import reach
from .._propagation.systems import harmonic
from .base import SemiSupervisedRegressorMixin, fill_unreached, fit_affinity
from .fitted_graph import GraphLearner, neighbor_means


class GraphRegressor(SemiSupervisedRegressorMixin, GraphLearner):
    """Extend a few real targets to all rows, by the harmonic solution on a graph.

    Each unlabelled row gets the weighted mean of its neighbours' values, so no prediction lies
    outside the range of the given targets.

    Parameters
    ----------
    graph : affinity, optional
        How to build the graph; by default ``AdaptiveAffinity()``. It is cloned.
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

    def __init__(
        self,
        graph: Any = None,
        *,
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool = False,
    ) -> None:
        self.graph = graph
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Any, y: Any) -> Self:
        """Build the graph of X and extend the targets over it.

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
        runner = Runner(self.n_jobs, self.progress)
        rows = check_features(X)
        targets = encode_targets(y, node_names(X, rows.shape[0]), by_key=is_frame(X))
        labeled = ~np.isnan(targets)

        affinity = fit_affinity(self, X if is_frame(X) else rows)
        reached = reach(affinity.adjacency_, labeled)[0]
        values = _with_copies(targets, affinity._index.inverse)
        values[reached] = _harmonic(
            affinity.adjacency_[reached][:, reached], values[reached], runner
        )
        fill_unreached(affinity, values, reached)

        record_columns(self, X, rows)
        self._labeled = labeled
        self.affinity_, self.transduction_, self.reached_ = affinity, values, reached
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict new rows from their neighbours among the fitted rows, without refitting.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_new, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_new,)
        """
        check_is_fitted(self)
        rows = check_features(X, self, reset=False)
        return neighbor_means(self.affinity_, rows, self.transduction_[:, None])[:, 0]


def _with_copies(targets: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The targets, with an unlabelled row given the mean of the labelled rows that equal it."""
    labeled = ~np.isnan(targets)
    sums = np.bincount(points, np.where(labeled, targets, 0))[points]
    counts = np.bincount(points, labeled)[points]
    return np.divide(sums, counts, out=targets.copy(), where=~labeled & (counts > 0))


def _harmonic(weights: sparse.csr_array, targets: np.ndarray, runner: Runner) -> np.ndarray:
    """Fill in the NaN targets. Each target is a mix of the two extremes, as if of two classes."""
    labeled = ~np.isnan(targets)
    low, high = np.nanmin(targets), np.nanmax(targets)
    shares = (targets[labeled] - low) / ((high - low) or 1.0)
    mixes = harmonic(weights, labeled, np.column_stack([shares, 1 - shares]), runner)
    return np.where(labeled, targets, low + (high - low) * mixes[:, 0])
