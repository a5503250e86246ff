"""The predictions of each round, which are made only when they are asked for."""

import threading
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._inputs.labels import Labels
from .._learners.prediction import Prediction
from .pool import Pool
from .record import Record

COLUMNS = ("round", "time", "labels", "classes", "expected_accuracy", "changed", "novel")
_MOST_FITS = 4  # For one history. Rows that are labelled one by one make thousands of rounds.
_NOVEL = 0.5  # The novelty from which a row looks like no known class.


@dataclass(frozen=True, eq=False)
class Outcome:
    """What is kept of a round: each row's predicted class, which rows are free, and two figures."""

    predicted: Labels
    free: np.ndarray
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
            if len(labels.classes) > 1 and prediction.choices.get("calibrated", True):
                expected = prediction.choices.get("expected_accuracy", np.nan)
        return cls(Labels(labels.classes, codes), free, float(expected), float(novel))

    def changes_since(self, earlier: "Outcome") -> float:
        """How many unlabelled rows have another prediction now. Added rows do not count."""
        code_of = {name: code for code, name in enumerate(self.predicted.classes.tolist())}
        recoded = np.array([code_of.get(name, -1) for name in earlier.predicted.classes.tolist()])
        n = min(len(earlier.predicted.codes), len(self.predicted.codes))
        changed = recoded[earlier.predicted.codes[:n]] != self.predicted.codes[:n]
        return float(changed[self.free[:n]].sum())


class Question(NamedTuple):
    """What a fit needs of a record. It stays as it is when the record changes."""

    pool: Pool
    labels: Labels | None
    renamed: dict[Any, Any]
    n_changes: int

    @classmethod
    def of(cls, record: Record) -> "Question":
        """Copy it out."""
        return cls(record.pool, record.labels, record.renamed, record.n_changes)


class Progress:
    """A cache: the `last` prediction, from which the next one starts, and each round's outcome."""

    def __init__(self) -> None:
        self.last: Prediction | None = None
        self._outcomes: dict[int, Outcome] = {}  # By the record's count of changes.
        self._fitting = threading.Lock()

    def prediction(self, question: Question) -> Prediction | None:
        """The prediction from the latest labels, or None if there are none."""
        with self._fitting:
            self.last = self._fit(question)
            return self.last

    def history(self, record: Record) -> list[dict[str, Any]]:
        """The figures of each round. If many rounds were never fitted, those have none."""
        unknown = [r for r in record.rounds.values() if r.n_changes not in self._outcomes]
        for each in unknown if len(unknown) <= _MOST_FITS else ():
            self._fit(Question.of(Record(record.pool, record.steps[: each.n_steps])))
        rows, earlier = [], None
        for number, each in record.rounds.items():
            figures = np.nan, np.nan, np.nan
            if (now := self._outcomes.get(each.n_changes)) is not None:
                changed = np.nan if earlier is None else now.changes_since(earlier)
                figures, earlier = (now.expected_accuracy, changed, now.novel), now
            counts = number, each.time, each.n_labels, each.n_classes
            rows.append(dict(zip(COLUMNS, counts + figures, strict=True)))
        return rows

    def _fit(self, question: Question) -> Prediction | None:
        pool, n_changes = question.pool, question.n_changes
        learner, labels = pool.posed(question.labels, question.renamed)
        if labels is None:
            return None
        found = last = self.last if self.last and self.last.graph is pool.graph else None
        if found is None or not _same(found.labels, labels):
            learner.check(labels)
            found = (
                learner.refit(last, labels) if last else learner.fit(pool.graph, labels)
            ).filled()
        if found is not last or n_changes not in self._outcomes:
            self._outcomes[n_changes] = Outcome.of(found)
        return found


def _same(left: Labels, right: Labels) -> bool:
    return left.classes.tolist() == right.classes.tolist() and (left.codes == right.codes).all()
