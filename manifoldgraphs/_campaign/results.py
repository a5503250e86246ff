"""What a campaign hands over: each row's label, each class's share, and who said what."""

from __future__ import annotations

from collections import Counter
from itertools import permutations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._utils.extras import import_extra, row_index
from .._utils.options import warn
from .answers import Answer, Person
from .consensus import Consensus, Source
from .guarantee import best_bound, exact_bound
from .quality import Quality, class_counts, expected_errors, quality
from .state import State

if TYPE_CHECKING:
    from pandas import DataFrame

    from .._learners.prediction import Prediction


class Delivered(NamedTuple):
    """Each row's class, or None, and the confidence in it."""

    labels: np.ndarray
    confidences: np.ndarray

    @property
    def has_label(self) -> np.ndarray:
        """A mask of the rows that have a class."""
        return ~np.isnan(self.confidences)


def needs_prediction(state: State) -> bool:
    """Whether some row has neither a label nor a prediction on record."""
    return not delivered(state, None).has_label.all()


def delivered(state: State, prediction: Prediction | None) -> Delivered:
    """Each row's class: as given, or else as it is on record, or else as predicted now."""
    labels = np.full(state.n_rows, None)
    confidences = np.full(state.n_rows, np.nan)
    if prediction is not None:
        n_fitted = len(prediction.graph.nodes)  # Another thread may have added rows since.
        labels[:n_fitted] = prediction.answers
        confidences[:n_fitted] = prediction.confidence
    for position, kept in state.on_record.items():
        labels[position], confidences[position] = kept
    for view in state.batch_views():
        bound = best_bound(view)
        if bound.audit is None:  # Until an audit checks the labels, one that did not serves.
            bound = exact_bound(view)
        if bound.audit is not None:
            labels[bound.positions] = bound.audit.predictions[bound.vouched]
            confidences[bound.positions] = bound.audit.confidences[bound.vouched]
    given = list(state.given)
    labels[given] = np.fromiter(state.given.values(), object)
    confidences[given] = 1.0
    return Delivered(labels, confidences)


def result(state: State, prediction: Prediction | None) -> DataFrame:
    """The frame of `Campaign.result`."""
    pd = import_extra("pandas", "pandas")
    labels, confidences = delivered(state, prediction)
    sources = np.where(state.labeled, "given", "predicted").astype(object)
    sources[pd.isna(labels)] = None
    columns = {"label": labels, "source": sources, "confidence": confidences}
    columns["answers"] = state.n_answers.copy()
    return pd.DataFrame(columns, row_index(state.dataset.nodes)).infer_objects()


def columns(state: State, prediction: Prediction | None, final: bool) -> dict[str, np.ndarray]:
    """What is shown of each row. If `final`, its prediction is the one that is delivered."""
    if prediction is None:
        shown = {
            "prediction": np.full(state.n_rows, None),
            "confidence": np.full(state.n_rows, np.nan),
            "novelty": np.ones(state.n_rows),
            "reached": np.zeros(state.n_rows, bool),
            "labeled": np.zeros(state.n_rows, bool),
        }
    else:
        shown = prediction.columns()
        # The learner may not have been taught a label, but it never replaces one.
        untaught = np.flatnonzero(state.labeled[: len(shown["labeled"])] & ~shown["labeled"])
        shown = shown | {"prediction": shown["prediction"].copy(), "labeled": state.labeled.copy()}
        for position in untaught.tolist():
            shown["prediction"][position] = state.given[position]
    if final and (state.all_audits or state.on_record):
        shown["prediction"], shown["confidence"] = delivered(state, prediction)
    return shown | {"skipped": state.skipped, "audited": state.audited}


def shares(state: State, prediction: Prediction | None) -> DataFrame:
    """The frame of `Campaign.shares`."""
    if state.settings.recheck and not any(audit.checks for audit in state.all_audits):
        warn("These shares take single answers to be right. Go on with ask() to have them checked.")
    counts = class_counts(state, delivered(state, prediction).labels)
    scaled = counts.estimate * state.n_rows / max(counts.estimate.sum(), 1)
    counts = counts._replace(estimate=np.clip(scaled, counts.low, counts.high))
    return _by_class(state, counts._asdict()) / state.n_rows


def result_quality(state: State, prediction: Prediction | None) -> Quality:
    """The quality of each class. That of a delivered result is on record, and needs no fit."""
    labels = delivered(state, prediction).labels
    expected = state.batches.expected_errors
    if not state.batches.is_delivered:
        expected = expected_errors(state, labels, prediction)
    return quality(state, labels, expected)


def quality_frame(state: State, prediction: Prediction | None) -> DataFrame:
    """The frame of `Campaign.quality`."""
    found = result_quality(state, prediction)
    columns = {"rows": found.rows}
    for name, (estimate, low, high) in ("precision", found.precision), ("recall", found.recall):
        columns |= {name: estimate, f"{name}_low": low, f"{name}_high": high}
    return _by_class(state, columns | {"weak": np.array(found.weak, object)})


def _by_class(state: State, columns: dict[str, np.ndarray]) -> DataFrame:
    pd = import_extra("pandas", "pandas")
    return pd.DataFrame(columns, pd.Index(state.classes, tupleize_cols=False))


def corrections(state: State) -> DataFrame:
    """The frame of `Campaign.corrections`."""
    pd = import_extra("pandas", "pandas")
    positions = state.dataset.locate(state.starting).tolist()
    changed = {
        position: was
        for position, was in zip(positions, state.starting.values(), strict=True)
        if state.given.get(position, was) != was
    }
    rows = sorted(changed)
    columns = {"was": [changed[at] for at in rows], "label": [state.given[at] for at in rows]}
    return pd.DataFrame(columns, row_index([state.dataset.nodes[at] for at in rows]))


def disagreements(state: State) -> DataFrame:
    """The frame of `Campaign.disagreements`."""
    pd = import_extra("pandas", "pandas")
    repeated = np.flatnonzero(state.n_answers > 1).tolist()
    said = {at: _by_people(state.answers_at(at)) for at in repeated}
    disputed = [at for at in repeated if len({answer.label for answer in said[at]}) > 1]
    rows = list(dict.fromkeys([*sorted(state.tied), *state.unclear, *disputed]))
    columns = {
        "label": np.fromiter(map(state.given.get, rows), object),
        "answers": np.fromiter((_by_person(said[at]) for at in rows), object),
    }
    return pd.DataFrame(columns, row_index([state.dataset.nodes[at] for at in rows]), dtype=object)


def _by_people(answers: list[Answer]) -> list[Answer]:
    return [answer for answer in answers if answer.kind != "start"]


def _by_person(answers: list[Answer]) -> dict[Person, object]:
    """Each person's answer, or a list of them if they answered several times."""
    lists: dict[Person, list[object]] = {}
    for answer in answers:
        lists.setdefault(answer.person, []).append(answer.label)
    return {person: said[0] if len(said) == 1 else said for person, said in lists.items()}


def annotators(state: State, consensus: Consensus | None) -> DataFrame:
    """The frame of `Campaign.annotators`."""
    pd = import_extra("pandas", "pandas")
    n_answers: Counter[Person] = Counter()
    n_compared: Counter[Person] = Counter()
    n_agreed: Counter[Person] = Counter()
    for answers in map(_by_people, state.answers.values()):
        n_answers.update(answer.person for answer in answers)
        for answer, other in permutations(answers, 2):
            if answer.person != other.person:
                n_compared[answer.person] += 1
                n_agreed[answer.person] += answer.label == other.label
    people = sorted(person for person in n_answers if person is not None)
    error_rates = consensus.error_rates if consensus else {}
    columns = {
        "answers": np.array([n_answers[person] for person in people], int),
        "compared": np.array([n_compared[person] for person in people], int),
        "agreement": np.array([n_agreed[each] / (n_compared[each] or np.nan) for each in people]),
        "accuracy": np.array([1 - error_rates.get(Source(each), np.nan) for each in people]),
    }
    return pd.DataFrame(columns, pd.Index(people, name="person"))
