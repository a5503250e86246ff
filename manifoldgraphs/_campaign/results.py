"""What a campaign hands over: each row's label, each class's share, and who said what."""

from collections import Counter
from itertools import permutations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._learners.prediction import Prediction
from .._utils.extras import import_extra
from .answers import Person
from .audit import Audit, most_in_all
from .guarantee import best_bound, target_of
from .state import State

if TYPE_CHECKING:
    from pandas import DataFrame


class Delivered(NamedTuple):
    """Each row's class, or None, and the confidence in it."""

    labels: np.ndarray
    confidences: np.ndarray


class Counts(NamedTuple):
    """For each class, an estimate of some count of rows, and the ends of its interval."""

    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray


def needs_prediction(state: State) -> bool:
    """Whether some row has neither a label nor an audited prediction."""
    return len(state.given) + len(best_bound(state).vouched) < state.n_rows


def delivered(state: State, prediction: Prediction | None) -> Delivered:
    """Each row's class: as given, or else as audited, or else as predicted now."""
    labels = np.full(state.n_rows, None)
    confidences = np.full(state.n_rows, np.nan)
    if prediction is not None:
        n_fitted = len(prediction.graph.nodes)  # Another thread may have added rows since.
        labels[:n_fitted] = prediction.answers
        confidences[:n_fitted] = prediction.confidence
    bound = best_bound(state)
    if bound.audit is not None:
        labels[bound.positions] = bound.audit.predictions[bound.vouched]
        confidences[bound.positions] = bound.audit.confidences[bound.vouched]
    given = list(state.given)
    labels[given] = np.fromiter(state.given.values(), object)
    confidences[given] = 1.0
    return Delivered(labels, confidences)


def result(state: State, prediction: Prediction | None) -> "DataFrame":
    """The frame of `Campaign.result`."""
    pd = import_extra("pandas", "pandas")
    labels, confidences = delivered(state, prediction)
    sources = np.where(state.labeled, "given", "predicted").astype(object)
    sources[pd.isna(labels)] = None
    columns = {"label": labels, "source": sources, "confidence": confidences}
    return pd.DataFrame(columns, pd.Index(state.dataset.nodes)).infer_objects()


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
    if final and state.audits:
        shown["prediction"], shown["confidence"] = delivered(state, prediction)
    return shown | {"skipped": state.skipped, "audited": state.audited}


def shares(state: State) -> "DataFrame":
    """The frame of `Campaign.shares`."""
    pd = import_extra("pandas", "pandas")
    given = np.array([state.counts[name] for name in state.classes])
    counts = Counts(given.astype(float), given, given + (~state.labeled).sum())
    if state.audit is not None:
        counts = _audited_counts(state, state.audit, counts)
    scaled = counts.estimate * state.n_rows / max(counts.estimate.sum(), 1)
    counts = counts._replace(estimate=np.clip(scaled, counts.low, counts.high))
    index = pd.Index(state.classes, tupleize_cols=False)
    return pd.DataFrame(counts._asdict(), index) / state.n_rows


def _audited_counts(state: State, audit: Audit, certain: Counts) -> Counts:
    """A class has the rows predicted for it, plus its false negatives, less its false positives.

    The sample bounds both kinds of error from both sides, each with a quarter of the risk.
    """
    code_of = {name: code for code, name in enumerate(state.classes)}
    n_classes = len(code_of)
    predicted = np.array([code_of.get(name, n_classes) for name in audit.predictions])
    answered = np.array([code_of.get(name, n_classes) for name in audit.answers])
    n_drawn = len(audit.sample)
    n_listed = len(predicted)
    risk = target_of(state).risk(audit.number) / 4
    is_known = audit.right | audit.wrong
    drawn_errors = audit.drawn & audit.wrong
    drawn_unknown = audit.drawn & ~is_known
    unlabeled = (audit.positions >= 0) & ~state.labeled[audit.positions]
    n_gone = (~unlabeled & ~is_known).sum()

    def count(codes: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return np.bincount(codes[mask], minlength=n_classes + 1)[:-1]

    def unfound_errors(codes: np.ndarray, maybe: np.ndarray) -> Counts:
        """The errors with each code that no answer has shown. The sample `maybe` has more."""
        drawn = count(codes, drawn_errors)
        known = count(codes, audit.wrong)
        least = n_listed - most_in_all(n_drawn - drawn, n_drawn, n_listed, risk) - n_gone
        most = most_in_all(drawn + maybe, n_drawn, n_listed, risk)
        # Rows past the last unlabelled one were reviewed, so their errors are all known.
        unreviewed = np.arange(n_listed) <= np.flatnonzero(unlabeled).max(initial=-1)
        weight = unlabeled.sum() / max((audit.drawn & is_known & unreviewed).sum(), 1)
        estimate = weight * count(codes, drawn_errors & unreviewed)
        return Counts(estimate, np.maximum(least - known, 0), np.maximum(most - known, 0))

    maybe_false_positive = count(predicted, drawn_unknown)
    false_positives = unfound_errors(predicted, maybe_false_positive)
    false_negatives = unfound_errors(answered, drawn_unknown.sum() - maybe_false_positive)
    plain = certain.low + count(predicted, unlabeled)
    n_unlisted = (~state.labeled).sum() - unlabeled.sum()
    estimate = plain + false_negatives.estimate - false_positives.estimate
    low = np.clip(plain + false_negatives.low - false_positives.high, certain.low, certain.high)
    high = plain + false_negatives.high - false_positives.low + n_unlisted
    return Counts(np.maximum(estimate, certain.low), low, np.clip(high, low, certain.high))


def disagreements(state: State) -> "DataFrame":
    """The frame of `Campaign.disagreements`."""
    pd = import_extra("pandas", "pandas")
    outvoted = [at for at in state.given if len(set(state.votes_at(at).values())) > 1]
    rows = sorted(state.tied) + sorted(outvoted)
    columns = {
        "label": np.fromiter(map(state.given.get, rows), object),
        "answers": np.fromiter(map(state.votes_at, rows), object),
    }
    return pd.DataFrame(columns, pd.Index([state.dataset.nodes[at] for at in rows]), dtype=object)


def annotators(state: State) -> "DataFrame":
    """The frame of `Campaign.annotators`."""
    pd = import_extra("pandas", "pandas")
    n_answers: Counter[Person] = Counter()
    n_compared: Counter[Person] = Counter()
    n_agreed: Counter[Person] = Counter()
    for answers in state.answers.values():
        n_answers.update(answer.person for answer in answers)
        for answer, other in permutations(answers, 2):
            n_compared[answer.person] += 1
            n_agreed[answer.person] += answer.label == other.label
    people = sorted(person for person in n_answers if person is not None)
    columns = {
        "answers": np.array([n_answers[person] for person in people], int),
        "compared": np.array([n_compared[person] for person in people], int),
        "agreement": np.array([n_agreed[each] / (n_compared[each] or np.nan) for each in people]),
    }
    return pd.DataFrame(columns, pd.Index(people, name="person"))
