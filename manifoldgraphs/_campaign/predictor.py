"""The campaign's predictions, which are fitted only when they are needed, and their history."""

import threading
from typing import NamedTuple

import numpy as np

from .._inputs.labels import Labels
from .._learners.prediction import Prediction
from .plan import Snapshot
from .state import State

_MOST_FITS = 4  # For one history. Rows that are labelled one by one make thousands of rounds.
_NOVEL = 0.5  # The novelty from which a row looks like no known class.


class Outcome(NamedTuple):
    """What is kept of a fit: each row's predicted class, the unlabelled rows, and two figures."""

    predicted: Labels
    unlabeled: np.ndarray
    expected_accuracy: float
    novel: float

    @classmethod
    def of(cls, prediction: Prediction) -> "Outcome":
        """Sum a prediction up."""
        classes = prediction.labels.classes
        unlabeled = ~prediction.labels.labeled
        codes = prediction.codes.astype(np.min_scalar_type(-len(classes)))
        expected_accuracy = np.nan
        novel = np.nan
        if unlabeled.any():
            novel = float(np.mean(prediction.novelty[unlabeled] > _NOVEL))
            if len(classes) > 1 and prediction.choices.get("calibrated", True):
                expected_accuracy = prediction.choices.get("expected_accuracy", np.nan)
        return cls(Labels(classes, codes), unlabeled, expected_accuracy, novel)

    def changes_since(self, earlier: "Outcome") -> float:
        """How many unlabelled rows have another prediction now. Added rows do not count."""
        now = self.predicted
        then = earlier.predicted
        code_of = {name: code for code, name in enumerate(now.classes.tolist())}
        recoded = np.array([code_of.get(name, -1) for name in then.classes.tolist()])
        n_rows = min(len(then.codes), len(now.codes))
        changed = recoded[then.codes[:n_rows]] != now.codes[:n_rows]
        return float(changed[self.unlabeled[:n_rows]].sum())


class HistoryLine(NamedTuple):
    """A line of `Campaign.history`."""

    round: int
    time: str
    labels: int
    classes: int
    expected_accuracy: float = np.nan
    changed: float = np.nan
    novel: float = np.nan


class Predictor:
    """A cache of the `last` prediction, and of each fit's outcome."""

    def __init__(self) -> None:
        self.last: Prediction | None = None
        self._outcomes: dict[int, Outcome] = {}  # By the state's count of changes.
        self._fitting = threading.Lock()

    def predict(self, snapshot: Snapshot) -> Prediction | None:
        """The prediction from the latest labels, or None if there is nothing to learn from."""
        with self._fitting:
            self.last = self._fit(snapshot)
            return self.last

    def history(self, state: State) -> list[HistoryLine]:
        """The figures of each round. If many rounds were never fitted, those have none."""
        unfitted = [each for each in state.rounds.values() if each.n_changes not in self._outcomes]
        if len(unfitted) <= _MOST_FITS:
            for each in unfitted:
                self._fit(Snapshot.of(State(state.dataset, state.steps[: each.n_steps])))
        lines = []
        earlier = None
        for number, each in state.rounds.items():
            line = HistoryLine(number, each.time, each.n_labels, each.n_classes)
            if outcome := self._outcomes.get(each.n_changes):
                line = line._replace(
                    expected_accuracy=outcome.expected_accuracy,
                    changed=outcome.changes_since(earlier) if earlier else np.nan,
                    novel=outcome.novel,
                )
                earlier = outcome
            lines.append(line)
        return lines

    def _fit(self, snapshot: Snapshot) -> Prediction | None:
        prediction = snapshot.dataset.fit(snapshot.labels, snapshot.renamed, self.last)
        if prediction is None:
            return None
        if prediction is not self.last or snapshot.n_changes not in self._outcomes:
            self._outcomes[snapshot.n_changes] = Outcome.of(prediction)
        return prediction
