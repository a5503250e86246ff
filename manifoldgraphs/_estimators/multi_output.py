"""What `GraphClassifier` and `GraphRegressor` do with a 2-D y."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from .._inputs.features import Nodes, Rows, is_frame
from .._inputs.multi_output import MultiOutput, check_learnable, has_several_columns, read_several
from .._learners.default.method_table import for_multi_output
from .._learners.default.multi_output import decide
from .._learners.learner import Learner
from .._learners.prediction import Prediction
from .._networkx.source import Source
from .base import Classifier, Regressor, SemiSupervised, kept_weights, names_for_scoring
from .saved import SavedFit

_LEAST_DOUBT = 1e-12  # scikit-learn wants a tag's probability strictly between 0 and 1.


def _suited(learner: Learner, labels: Any) -> Learner:
    return for_multi_output(learner) if isinstance(labels, MultiOutput) else learner


class MultiOutputEstimator(SemiSupervised):
    """It goes before `Classifier` or `Regressor` among the bases."""

    @property
    def _several(self) -> MultiOutput | None:
        labels = (self._saved or self._prediction).labels
        return labels if isinstance(labels, MultiOutput) else None

    def _read_several(self, y: Any, nodes: Nodes) -> MultiOutput:
        return read_several(
            y, nodes, isinstance(self, Classifier), getattr(self, "unlabeled", None)
        )

    def _encode(self, y: Any, nodes: Nodes) -> Any:
        if not has_several_columns(y):
            return super()._encode(y, nodes)
        labels = self._read_several(y, nodes)
        check_learnable(labels)
        return labels

    def _learn(self, learner: Learner, rows: Rows, labels: Any) -> Prediction:
        return super()._learn(_suited(learner, labels), rows, labels)

    def _relearn(self, learner: Learner, labels: Any) -> Prediction:
        return super()._relearn(_suited(learner, labels), labels)

    def _learn_again(self, learner: Learner, saved: SavedFit) -> Prediction:
        return super()._learn_again(_suited(learner, saved.labels), saved)

    def _as_source(self) -> Source:
        source = super()._as_source()
        return replace(source, prediction=None, several=True) if self._several else source

    def _truth(self, X: Any, y: Any, predicted: np.ndarray) -> MultiOutput:
        """The test rows' values, in the columns of the fit."""
        fitted = self._prediction.labels.names.tolist()
        if is_frame(y) and y.columns.is_unique and set(y.columns) == set(fitted):
            y = y[fitted]
        if has_several_columns(y):
            truth = self._read_several(y, names_for_scoring(X, y, len(predicted)))
            names, numbers = truth.names.tolist(), list(range(len(fitted)))
            if len(names) == len(fitted) and (names == fitted or numbers in (names, fitted)):
                return truth
        raise ValueError(f"y must have the columns of the fit: {fitted}.")


class TagClassifier(MultiOutputEstimator, Classifier):
    """Learns classes, or several tags a row."""

    def _values(self, X: Any) -> np.ndarray:
        values = super()._values(X)
        return np.clip(values, _LEAST_DOUBT, 1 - _LEAST_DOUBT) if self._several else values

    def _decide(self, probabilities: np.ndarray) -> np.ndarray:
        return decide(probabilities) if self._several else super()._decide(probabilities)

    def _score(self, X: Any, y: Any, predicted: np.ndarray, sample_weight: Any) -> float:
        if not self._several:
            return super()._score(X, y, predicted, sample_weight)
        truth = self._truth(X, y, predicted)
        right, kept = ((predicted == truth.values) | ~truth.known).all(axis=1), truth.labeled
        return float(np.average(right[kept], weights=kept_weights(sample_weight, kept)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class MultiOutputRegressor(MultiOutputEstimator, Regressor):
    """Learns one real target, or several."""

    def _score(self, X: Any, y: Any, predicted: np.ndarray, sample_weight: Any) -> float:
        if not self._several:
            return super()._score(X, y, predicted, sample_weight)
        truth = self._truth(X, y, predicted)
        scores = [
            r2_score(given[kept], found[kept], sample_weight=kept_weights(sample_weight, kept))
            for given, found, kept in zip(truth.values.T, predicted.T, truth.known.T, strict=True)
            if kept.any()
        ]
        return float(np.mean(scores))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
