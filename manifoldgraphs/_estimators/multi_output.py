"""What `GraphClassifier` and `GraphRegressor` do with a 2-D y."""

from dataclasses import replace
from typing import Any

from .._inputs.containers import is_frame
from .._inputs.features import Rows
from .._inputs.multi_output import (
    AnyLabels,
    MultiOutput,
    check_learnable,
    has_several_columns,
    read_several,
)
from .._inputs.types import (
    LabelsLike,
    Nodes,
    RowsLike,
)
from .._learners.default.method_table import for_multi_output
from .._learners.learner import Learner
from .._learners.prediction import Prediction
from .._networkx.source import Source
from .base import Classifier, SemiSupervised, names_for_scoring
from .saved import SavedFit


class MultiOutputEstimator(SemiSupervised):
    """It goes before `Classifier` or `Regressor` among the bases."""

    @property
    def _is_multi_output(self) -> bool:
        return isinstance(self._last_fit.labels, MultiOutput)

    def _read_columns(self, y: LabelsLike, nodes: Nodes) -> MultiOutput:
        are_tags = isinstance(self, Classifier)
        return read_several(y, nodes, are_tags, getattr(self, "unlabeled", None))

    def _encode(self, y: LabelsLike, nodes: Nodes) -> AnyLabels:
        if not has_several_columns(y):
            return super()._encode(y, nodes)
        labels = self._read_columns(y, nodes)
        check_learnable(labels)
        return labels

    def _learn(self, learner: Learner, rows: Rows, labels: AnyLabels) -> Prediction:
        return super()._learn(_learner_for(labels, learner), rows, labels)

    def _relearn(self, learner: Learner, labels: AnyLabels) -> Prediction:
        return super()._relearn(_learner_for(labels, learner), labels)

    def _learn_again(self, learner: Learner, saved: SavedFit) -> Prediction:
        return super()._learn_again(_learner_for(saved.labels, learner), saved)

    def _as_source(self) -> Source:
        source = super()._as_source()
        if self._is_multi_output:
            return replace(source, prediction=None, several=True)
        return source

    def _read_truth(self, X: RowsLike, y: Any, n_rows: int) -> MultiOutput:
        """The test rows' values, in the columns of the fit."""
        labels = self._last_fit.labels
        assert isinstance(labels, MultiOutput)
        fitted_names = labels.names.tolist()
        if is_frame(y) and y.columns.is_unique and set(y.columns) == set(fitted_names):
            y = y[fitted_names]
        if has_several_columns(y):
            truth = self._read_columns(y, names_for_scoring(X, y, n_rows))
            if _columns_match(truth.names.tolist(), fitted_names):
                return truth
        raise ValueError(f"y must have the columns of the fit: {fitted_names}.")


def _learner_for(labels: AnyLabels, learner: Learner) -> Learner:
    if isinstance(labels, MultiOutput):
        return for_multi_output(learner)
    return learner


def _columns_match(names: list[object], fitted_names: list[object]) -> bool:
    """An array's columns are numbered, and match by position."""
    if len(names) != len(fitted_names):
        return False
    numbers = list(range(len(names)))
    return names == fitted_names or numbers in (names, fitted_names)
