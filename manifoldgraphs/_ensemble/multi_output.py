"""Several tags or targets on one graph, each with the answer that it would get alone."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._affinities.fitted import FittedGraph
from .._base.options import check_memory
from .._inputs.features import Rows
from .._inputs.labels import Targets, encode_labels
from .._inputs.multi_output import MultiOutput
from .._model.learner import Learner
from .._model.prediction import Prediction
from .._propagation.gfhf import HarmonicRegression

_BYTES_PER_VALUE = 100  # A solve holds about ten arrays of values.


class MultiOutputPrediction(Prediction):
    """Its `values` have one column a target, or for each tag its probability."""

    @property
    def answers(self) -> np.ndarray:
        return decide(self.values) if self.labels.are_tags else self.values

    def columns(self) -> dict[str, np.ndarray]:
        columns, answers = {}, self.answers
        for place, name in enumerate(self.labels.names):
            columns[f"prediction({name})"] = answers[:, place]
            if self.labels.are_tags:
                columns[f"p({name})"] = self.values[:, place]
        return columns | {"reached": self.reached, "labeled": self.labels.labeled}


def decide(probabilities: np.ndarray) -> np.ndarray:
    """1 for each tag that is likelier than not."""
    return (probabilities > 0.5).astype(int)


@dataclass(frozen=True, eq=False, kw_only=True)
class MultiOutputLearner(Learner):
    """A learner of `MultiOutput` columns."""

    def check(self, labels: MultiOutput) -> None:
        check_memory(
            labels.values.size * _BYTES_PER_VALUE,
            f"{len(labels.names):,} columns of y at {len(labels.values):,} nodes",
            "Fit some of them, and refit on the others.",
        )

    def _prediction(
        self, graph: FittedGraph, labels: MultiOutput, values: np.ndarray, parts: Any, **more: Any
    ) -> MultiOutputPrediction:
        """A row counts as reached if it is in all the `parts`."""
        reached = np.all([part.reached for part in parts], axis=0)
        return MultiOutputPrediction(
            graph, labels, self, values, reached, np.ones_like(reached), **more
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class EachColumn(MultiOutputLearner):
    """One `learner` for every column. A harmonic one solves for many at once."""

    learner: Learner

    def fit(self, graph: FittedGraph, labels: MultiOutput) -> Prediction:
        parts: list[Any] = [None] * len(labels.names)
        for columns, targets in labels.groups():
            for column, part in zip(columns, self._fit_group(graph, targets), strict=True):
                parts[column] = part.completed()
        values = np.column_stack([_column(part, part.values) for part in parts])
        choices = dict(zip(labels.names.tolist(), (part.choices for part in parts), strict=True))
        # Where new rows only average their neighbours, one search serves all the columns.
        state = parts if any(part.state is not None for part in parts) else None
        return self._prediction(
            graph, labels, values, parts, choices={"each": choices}, state=state
        )

    def _fit_group(self, graph: FittedGraph, targets: Targets) -> list[Prediction]:
        if not isinstance(self.learner, HarmonicRegression):
            each = (encode_labels(tag, range(len(tag))) for tag in targets.values.T)
            return [self.learner.fit(graph, labels) for labels in each]
        whole = HarmonicRegression(runner=self.runner).fit(graph, targets)
        pairs = zip(targets.values.T[:, :, None], whole.values.T[:, :, None], strict=True)
        parts = (
            replace(whole, labels=Targets(y), values=v, learner=self.learner) for y, v in pairs
        )
        return [self.learner.refine(part) for part in parts]

    def predict(self, prediction: Prediction, new: Rows) -> np.ndarray:
        if prediction.state is None:
            return super().predict(prediction, new)
        return np.column_stack([_column(p, p.learner.predict(p, new)) for p in prediction.state])


def _column(part: Prediction, values: np.ndarray) -> np.ndarray:
    """The target, or the probability of the class 1."""
    return values[:, 0] if isinstance(part.labels, Targets) else values @ part.labels.classes
