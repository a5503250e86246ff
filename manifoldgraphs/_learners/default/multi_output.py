"""Several tags or targets on one graph, each with the answer that it would get alone."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._graph.fitted import FittedGraph
from ..._inputs.features import Rows
from ..._inputs.labels import Targets, encode_labels
from ..._inputs.multi_output import MultiOutput
from ..._utils.options import check_memory
from ..attached import Attached
from ..learner import Learner
from ..methods.diffusion import HarmonicRegression
from ..methods.method import Method
from ..prediction import Prediction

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
class EachColumn(Learner):
    """One `learner` for every column, or `together` for the columns known on the same rows."""

    learner: Learner
    together: bool = False

    def check(self, labels: MultiOutput) -> None:
        check_memory(
            labels.values.size * _BYTES_PER_VALUE,
            f"{len(labels.names):,} columns of y at {len(labels.values):,} nodes",
            "Fit some of them, and refit on the others.",
        )

    def fit(self, graph: FittedGraph, labels: MultiOutput) -> Prediction:
        parts: list[Prediction] = []
        each: dict[int, Any] = {}
        for columns, targets in self._groups(labels):
            if isinstance(self.learner, Method):
                targets = encode_labels(targets.values[:, 0], range(len(targets.values)))
            parts.append(self.learner.fit(graph, targets).completed())
            each |= dict.fromkeys(columns, parts[-1].choices)
        names = labels.names.tolist()
        choices: dict[str, Any] = {"each": {name: each[i] for i, name in enumerate(names)}}
        if labels.are_tags and not isinstance(self.learner, Method | HarmonicRegression):
            weights = sum((Counter(own["weights"]) for own in each.values()), Counter())
            shares = {name: weight / weights.total() for name, weight in weights.items()}
            choices = {"method": "auto", "weights": shares}
        values = self._joined(labels, parts, [part.values for part in parts])
        reached = np.all([part.reached for part in parts], axis=0)
        # Where new rows only average their neighbours, one search serves all the columns.
        state = parts if any(part.state is not None for part in parts) else None
        return MultiOutputPrediction(
            graph, labels, self, values, reached, np.ones_like(reached), choices, state=state
        )

    def predict(self, prediction: Prediction, new: Rows) -> np.ndarray:
        if prediction.state is None:
            return super().predict(prediction, new)
        attached, parts = Attached.of(prediction.graph, new), prediction.state
        found = [part.learner.predict_attached(part, new, attached) for part in parts]
        return self._joined(prediction.labels, parts, found)

    def _groups(self, labels: MultiOutput) -> list[tuple[list[int], Any]]:
        if self.together:
            return list(labels.groups())
        return [([i], Targets(column[:, None])) for i, column in enumerate(labels.values.T)]

    def _joined(self, labels: MultiOutput, parts: Any, found: list[np.ndarray]) -> np.ndarray:
        """Each target, or each tag's probability of the class 1."""
        joined = np.empty((len(found[0]), len(labels.names)))
        for (columns, _), part, values in zip(self._groups(labels), parts, found, strict=True):
            is_target = isinstance(part.labels, Targets)
            joined[:, columns] = values if is_target else (values @ part.labels.classes)[:, None]
        return joined
