"""What the semi-supervised estimators share: inputs, the affinity, and scoring."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from .._affinities.adaptive import AdaptiveAffinity
from .._inputs.features import in_memory, is_frame, node_names
from .._inputs.labels import encode_for_scoring, encode_targets
from .._inputs.options import warn
from .._search.index import Index


def fit_affinity(estimator: Any, X: Any, default: Any = None) -> Any:
    """Fit a clone of ``estimator.graph``, which inherits the run options that it leaves unset."""
    graph = estimator.graph
    if graph is None:
        graph = AdaptiveAffinity() if default is None else default
    if isinstance(graph, type) or not hasattr(graph, "extend"):
        raise TypeError(
            f"graph must be an affinity, such as KNNAffinity(); got {graph!r}. "
            "To spread labels over a networkx.Graph, use propagate."
        )
    affinity = clone(graph)
    for name, unset in ("n_jobs", None), ("random_state", None), ("progress", False):
        if getattr(affinity, name, "absent") is unset and hasattr(estimator, name):
            affinity.set_params(**{name: getattr(estimator, name)})
    return affinity.fit(X)


def nearest_reached(affinity: Any, reached: np.ndarray) -> np.ndarray:
    """For each unreached row, the nearest row that is reached."""
    rows = np.flatnonzero(reached)
    index = Index(affinity._data[rows], space=affinity._index.space, runner=affinity._index.runner)
    parts = in_memory(affinity._data[np.flatnonzero(~reached)])
    found = [index.query(index.transform(part), 1).indices[:, 0] for part in parts]
    return rows[index.first[np.concatenate(found)]]


def fill_unreached(affinity: Any, values: np.ndarray, reached: np.ndarray) -> None:
    """Give each unreached row the values of the nearest reached one, with one warning."""
    if not reached.all():
        warn(
            f"{(~reached).sum()} of {len(reached)} rows are unreached: no path joins them to a "
            "label. They follow the nearest reached rows, and are flagged in reached_."
        )
        values[~reached] = values[nearest_reached(affinity, reached)]


def pool_copies(affinity: Any, values: np.ndarray) -> np.ndarray:
    """Values with each row's replaced by the mean over the rows that equal it.

    `extend` joins a new row only to the first of equal rows, which must speak for them all.
    """
    points = affinity._index.inverse
    if len(affinity._index.first) == len(points):
        return values
    members = sparse.csr_array((1 / np.bincount(points)[points], (points, np.arange(len(points)))))
    return (members @ values)[points]


def _test_rows(X: Any, y: Any, n_rows: int) -> Any:
    """The names of the test rows, needed only if y is to be matched by key."""
    same_index = is_frame(X) and hasattr(y, "iloc") and X.index.equals(y.index)
    return X.index.tolist() if same_index else node_names(X, n_rows)


def _kept_weights(sample_weight: Any, kept: np.ndarray) -> np.ndarray | None:
    return None if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)[kept]


class _GraphParameterMixin:
    """Explains why the parameters of a graph that was never given cannot be set."""

    def set_params(self, **params: Any) -> Any:
        """Set parameters, such as ``graph__n_neighbors``, and return the estimator."""
        nested = [name for name in params if name.startswith("graph__")]
        if nested and params.get("graph", getattr(self, "graph", None)) is None:
            raise ValueError(
                f"{nested[0]} needs a graph to belong to. Give one, such as "
                f"{type(self).__name__}(graph=AdaptiveAffinity())."
            )
        return super().set_params(**params)  # type: ignore[misc]


class SemiSupervisedClassifierMixin(_GraphParameterMixin, ClassifierMixin):
    """Scores labelled rows only."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure the accuracy on the labelled rows.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            Test rows.
        y : array, Series or mapping
            Their labels, with unlabelled rows marked as in `fit`.
        sample_weight : array of shape (n_rows,), optional
            Each row's weight.

        Returns
        -------
        float
        """
        check_is_fitted(self)
        predicted = self.predict(X)
        truth = encode_for_scoring(
            y,
            _test_rows(X, y, len(predicted)),
            self.classes_,
            unlabeled=self.unlabeled,
            by_key=is_frame(X),
        )
        kept = truth.labeled
        right = predicted[kept].astype(object) == truth.classes[truth.codes[kept]].astype(object)
        return float(np.average(right, weights=_kept_weights(sample_weight, kept)))


class SemiSupervisedRegressorMixin(_GraphParameterMixin, RegressorMixin):
    """Scores labelled rows only."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure R squared on the labelled rows.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            Test rows.
        y : array, Series or mapping
            Their targets, NaN where unknown.
        sample_weight : array of shape (n_rows,), optional
            Each row's weight.

        Returns
        -------
        float
        """
        predicted = self.predict(X)
        truth = encode_targets(y, _test_rows(X, y, len(predicted)), by_key=is_frame(X))
        kept = ~np.isnan(truth)
        weights = _kept_weights(sample_weight, kept)
        return float(r2_score(truth[kept], predicted[kept], sample_weight=weights))
