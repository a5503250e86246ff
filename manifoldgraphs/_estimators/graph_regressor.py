"""The graph regressor."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from .._inputs.types import (
    EncoderLike,
    LabelsLike,
    RowsLike,
)
from .._learners.default.sampled import DefaultRegressor
from .._learners.learner import Learner
from .._learners.methods.diffusion import HarmonicRegression
from .._utils.options import check_choice
from .base import GraphOption, Regressor, kept_weights
from .multi_output import MultiOutputEstimator

_METHODS = {"auto": DefaultRegressor, "gfhf": HarmonicRegression}


@dataclass(eq=False, repr=False)
class GraphRegressor(MultiOutputEstimator, Regressor):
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

    _takes_dask = True

    graph: GraphOption = None
    _: KW_ONLY
    method: str = "auto"
    encoder: EncoderLike | None = None

    def _learner(self) -> Learner:
        check_choice("method", self.method, _METHODS)
        return _METHODS[self.method](runner=self._runner())

    def _score(
        self, X: RowsLike, y: LabelsLike, predicted: np.ndarray, sample_weight: ArrayLike | None
    ) -> float:
        if not self._is_multi_output:
            return super()._score(X, y, predicted, sample_weight)
        truth = self._read_truth(X, y, len(predicted))
        scores = []
        for column, known in enumerate(truth.known.T):
            if known.any():
                weights = kept_weights(sample_weight, known)
                given = truth.values[known, column]
                scores.append(r2_score(given, predicted[known, column], sample_weight=weights))
        return float(np.mean(scores))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
