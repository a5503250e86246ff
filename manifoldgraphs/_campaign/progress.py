"""The predictions of each round, which are made only when they are asked for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._inputs.labels import Labels
from .._model.prediction import Prediction
from .record import Record

COLUMNS = ("round", "time", "labels", "classes", "expected_accuracy", "changed", "novel")
_MOST_ROUNDS = 100  # Each may cost a fit, and rows that are labelled one by one make thousands.
_NOVEL = 0.5  # The novelty from which a row looks like no known class.


@dataclass(frozen=True, eq=False)
class Outcome:
    """What is kept of a round: the labels' number, each row's predicted class, and two figures."""

    n_labels: int
    predicted: Labels
    expected_accuracy: float
    novel: float

    @classmethod
    def of(cls, prediction: Prediction) -> "Outcome":
        """Sum a prediction up."""
        labels, free = prediction.labels, ~prediction.labels.labeled
        codes = prediction.codes.astype(np.min_scalar_type(-len(labels.classes)))
        expected = novel = np.nan
        if free.any():
            novel = np.mean(prediction.novelty[free] > _NOVEL)
            expected = expected_accuracy(prediction)
        return cls(int((~free).sum()), Labels(labels.classes, codes), expected, float(novel))

    def changes_since(self, earlier: "Outcome", free: np.ndarray) -> float:
        """How many of the `free` rows have another prediction now. Added rows do not count."""
        code_of = {name: code for code, name in enumerate(self.predicted.classes.tolist())}
        recoded = np.array([code_of.get(name, -1) for name in earlier.predicted.classes.tolist()])
        n = min(len(earlier.predicted.codes), len(self.predicted.codes))
        changed = recoded[earlier.predicted.codes[:n]] != self.predicted.codes[:n]
        return float(changed[free[:n]].sum())


def expected_accuracy(prediction: Prediction) -> float:
    """The learner's own figure, if it has one."""
    found = prediction.choices.get("expected_accuracy")
    return np.nan if found is None or len(prediction.labels.classes) < 2 else float(found)


class Progress:
    """A cache: the last prediction, from which the next one starts, and each round's outcome."""

    def __init__(self) -> None:
        self._last: Prediction | None = None
        self._outcomes: dict[int, tuple[int, Outcome | None]] = {}

    def prediction(self, record: Record) -> Prediction | None:
        """The prediction from a record's labels, or None if it has none."""
        self._last = self._fit(record)
        if self._last is not None and not self._is_known(record):
            self._keep(record, self._last)
        return self._last

    def outcome(self, record: Record) -> Outcome | None:
        """The outcome of a record's last round."""
        if not self._is_known(record):
            self._keep(record, self._fit(record))
        return self._outcomes[record.n_rounds][1]

    def history(self, record: Record, last: int = _MOST_ROUNDS) -> list[dict[str, Any]]:
        """The figures of the `last` rounds, among rounds that are evenly spaced if many."""
        self.prediction(record)
        count = min(record.n_rounds, _MOST_ROUNDS)
        numbers = np.linspace(record.n_rounds, 1, count).round().astype(int)[: last + 1][::-1]
        rows, earlier = [], None
        for number in numbers.tolist():
            then = record.after_round(number)
            now = self.outcome(then)
            figures: tuple[float, ...] = 0, 0, np.nan, np.nan, np.nan
            if now is not None:
                changed = np.nan if earlier is None else now.changes_since(earlier, ~then.labeled)
                n_classes = len(now.predicted.classes)
                figures = now.n_labels, n_classes, now.expected_accuracy, changed, now.novel
            time = then.of_kind("label")[-1].time
            rows.append(dict(zip(COLUMNS, (number, time, *figures), strict=True)))
            earlier = now
        return rows[-last:]

    def _fit(self, record: Record) -> Prediction | None:
        labels, pool, last = record.labels, record.pool, self._last
        if labels is None:
            return None
        if last is None or last.graph is not pool.graph:
            last = None
        elif _same(last.labels, labels):
            return last
        pool.learner.check(labels)
        found = pool.learner.refit(last, labels) if last else pool.learner.fit(pool.graph, labels)
        return found.filled()

    def _is_known(self, record: Record) -> bool:
        return self._outcomes.get(record.n_rounds, (-1,))[0] == len(record.of_kind("label"))

    def _keep(self, record: Record, prediction: Prediction | None) -> None:
        outcome = None if prediction is None else Outcome.of(prediction)
        self._outcomes[record.n_rounds] = len(record.of_kind("label")), outcome


def _same(left: Labels, right: Labels) -> bool:
    return left.classes.tolist() == right.classes.tolist() and (left.codes == right.codes).all()
