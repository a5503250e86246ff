"""The campaign's predictions, which are fitted only when they are needed, and their history."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._inputs.labels import UNLABELED, Labels
from .answers import Label
from .consensus import Consensus, weigh_answers
from .plan import Belief, Snapshot
from .state import State

if TYPE_CHECKING:
    from .._learners.prediction import Prediction

_MOST_FITS = 4  # For one history. Rows that are labelled one by one make thousands of rounds.
_DISTRUSTED = 0.9  # At a half, right labels that surprise the learner would be lost too often.
NOVEL = 0.5  # The novelty from which a row looks like no known class.


class Outcome(NamedTuple):
    """What is kept of a fit: each row's predicted class, the unlabelled rows, and two figures."""

    predicted: Labels
    unlabeled: np.ndarray
    expected_accuracy: float
    novel: float

    @classmethod
    def of(cls, prediction: Prediction) -> Outcome:
        """Sum a prediction up."""
        classes = prediction.labels.classes
        unlabeled = ~prediction.labels.labeled
        codes = prediction.codes.astype(np.min_scalar_type(-len(classes)))
        expected_accuracy = np.nan
        novel = np.nan
        if unlabeled.any():
            novel = float(np.mean(prediction.novelty[unlabeled] > NOVEL))
            if len(classes) > 1 and prediction.choices.get("calibrated", True):
                expected_accuracy = prediction.choices.get("expected_accuracy", np.nan)
        return cls(Labels(classes, codes), unlabeled, expected_accuracy, novel)

    def changes_since(self, earlier: Outcome) -> float:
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


class _Priors(NamedTuple):
    """For some answered rows, the classes' probabilities without the row's own label.

    `prediction` gives those of any row that is answered later. `n_labels` made the oldest.
    """

    by_position: dict[int, np.ndarray]
    prediction: Prediction
    n_labels: int


class Predictor:
    """A cache of the `last` prediction, and of each fit's outcome.

    If answers may be wrong, the learner is not taught those that are probably wrong.
    """

    def __init__(self) -> None:
        self.last: Prediction | None = None
        self._from_all: Prediction | None = None
        self._priors: _Priors | None = None
        self._outcomes: dict[int, Outcome] = {}  # By the state's count of changes.
        self._fitting = threading.RLock()

    def from_all_labels(self, snapshot: Snapshot) -> Prediction | None:
        """The prediction that takes every label as it is, or None if there is nothing to learn."""
        with self._fitting:
            fit = snapshot.dataset.fit
            self._from_all = fit(snapshot.labels, snapshot.renamed, self._from_all or self.last)
            return self._from_all

    def predict(self, snapshot: Snapshot) -> Prediction | None:
        """The prediction from the answers so far. It depends on no earlier fit."""
        with self._fitting:
            self.last = self._fit(snapshot)
            return self.last

    def consensus(self, snapshot: Snapshot) -> Consensus | None:
        """What the answers say of each other.

        It depends on no earlier fit, unless the labels are so many that holding them out takes
        further fits. The last plan's priors then serve.
        """
        if not snapshot.given:
            return None
        with self._fitting:
            priors = self._carried_priors(snapshot)
        if priors is None or priors.prediction.known_held_out is not None:
            prediction = self.from_all_labels(snapshot)
            assert prediction is not None
            priors = _held_out_priors(snapshot, prediction)
        return _weigh(snapshot, priors)

    def believe(self, snapshot: Snapshot) -> Belief:
        """Both, for a plan. It takes one fit, since the last plan's priors say what to teach."""
        if not snapshot.recheck or not snapshot.given:
            return Belief(self.predict(snapshot))
        with self._fitting:
            priors = self._carried_priors(snapshot)
            if priors is None:
                prediction = self.from_all_labels(snapshot)
                assert prediction is not None
                priors = _held_out_priors(snapshot, prediction)
            consensus = _weigh(snapshot, priors)
            prediction = priors.prediction
            # Once all of very many rows have answers, another fit would change no doubt.
            if snapshot.free.any() or prediction.known_held_out is not None:
                prediction = self._teach(snapshot, consensus)
            if prediction.known_held_out is not None:  # Newer priors then cost no further fit.
                priors = _held_out_priors(snapshot, prediction)
                consensus = _weigh(snapshot, priors)
            self._priors = priors._replace(prediction=prediction)
            self.last = self._remember(snapshot, prediction)
            return Belief(prediction, consensus)

    def _carried_priors(self, snapshot: Snapshot) -> _Priors | None:
        """The last plan's priors, with those of the rows answered since, unless out of date."""
        priors = self._priors
        if priors is None or priors.prediction.graph is not snapshot.dataset.graph:
            return None
        classes = set(priors.prediction.labels.classes.tolist())
        if len(snapshot.given) > 2 * priors.n_labels or classes != _classes_of(snapshot):
            return None
        new = [position for position in snapshot.answers if position not in priors.by_position]
        if not new:
            return priors
        values = priors.prediction.values_at(np.array(new))
        return priors._replace(by_position=priors.by_position | dict(zip(new, values, strict=True)))

    def _teach(self, snapshot: Snapshot, consensus: Consensus) -> Prediction:
        labels = snapshot.labels
        assert labels is not None
        codes = labels.codes.copy()
        codes[consensus.positions[consensus.doubts > _DISTRUSTED]] = UNLABELED
        # No class may lose all of its labels.
        codes = np.where(np.isin(labels.codes, codes), codes, labels.codes)
        is_whole = np.array_equal(codes, labels.codes)
        last = self._from_all if is_whole else self.last
        prediction = snapshot.dataset.fit(Labels(labels.classes, codes), snapshot.renamed, last)
        assert prediction is not None
        if is_whole:
            self._from_all = prediction
        return prediction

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
        prediction = self.from_all_labels(snapshot)
        if prediction is None:
            return None
        # Holding many labels out takes further fits, and among so many a slip matters little.
        if snapshot.recheck and snapshot.given and prediction.known_held_out is not None:
            consensus = _weigh(snapshot, _held_out_priors(snapshot, prediction))
            prediction = self._teach(snapshot, consensus)
        return self._remember(snapshot, prediction)

    def _remember(self, snapshot: Snapshot, prediction: Prediction) -> Prediction:
        if prediction is not self.last or snapshot.n_changes not in self._outcomes:
            self._outcomes[snapshot.n_changes] = Outcome.of(prediction)
        return prediction


def _held_out_priors(snapshot: Snapshot, prediction: Prediction) -> _Priors:
    positions = np.array(list(snapshot.answers))
    values = prediction.values_at(positions).astype(np.float64)
    # The only label of a class cannot be held out, and so has nothing against it.
    held_out = np.nan_to_num(prediction.held_out, nan=1 / values.shape[1])
    values[prediction.labels.labeled[positions]] = held_out
    by_position = dict(zip(positions.tolist(), values, strict=True))
    return _Priors(by_position, prediction, len(snapshot.given))


def _weigh(snapshot: Snapshot, priors: _Priors) -> Consensus:
    values = np.array([priors.by_position[position] for position in snapshot.answers])
    classes = priors.prediction.labels.classes.tolist()
    return weigh_answers(snapshot.answers, snapshot.given, classes, values)


def _classes_of(snapshot: Snapshot) -> set[Label]:
    """The classes that a fit will have."""
    hinted = {snapshot.renamed.get(name, name) for name in snapshot.dataset.hinted_classes}
    return hinted | set(snapshot.given.values())
