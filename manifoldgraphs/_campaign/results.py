"""What a campaign hands over: each row's label, each class's share, and who said what."""

from collections import Counter
from itertools import permutations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._learners.prediction import Prediction
from .._utils.extras import import_extra, row_index
from .._utils.options import warn
from .answers import Answer, Person
from .audit import Audit, most_in_all
from .checks import errors_behind, most_wrong
from .consensus import Consensus, Source
from .guarantee import Bound, RecallTarget, best_bound, exact_bound, target_of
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
    bound = _delivering_bound(state)
    return not (state.labeled | state.mask(bound.positions)).all()


def _delivering_bound(state: State) -> Bound:
    """Until an audit checks the labels, the predictions of one that did not are kept."""
    bound = best_bound(state)
    return exact_bound(state) if bound.audit is None else bound


def delivered(state: State, prediction: Prediction | None) -> Delivered:
    """Each row's class: as given, or else as audited, or else as predicted now."""
    labels = np.full(state.n_rows, None)
    confidences = np.full(state.n_rows, np.nan)
    if prediction is not None:
        n_fitted = len(prediction.graph.nodes)  # Another thread may have added rows since.
        labels[:n_fitted] = prediction.answers
        confidences[:n_fitted] = prediction.confidence
    bound = _delivering_bound(state)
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
    if final and state.audits:
        shown["prediction"], shown["confidence"] = delivered(state, prediction)
    return shown | {"skipped": state.skipped, "audited": state.audited}


def shares(state: State) -> "DataFrame":
    """The frame of `Campaign.shares`."""
    pd = import_extra("pandas", "pandas")
    given = np.array([state.counts[name] for name in state.classes])
    counts = Counts(given.astype(float), given, given + (~state.labeled).sum())
    checked = [audit for audit in state.own_audits if audit.checks and audit.is_begun]
    unchecked = [audit for audit in state.audits if not audit.checks and audit.is_begun]
    if checked and checked[-1].find is not None:
        counts = _found_counts(state, counts)
    elif checked:
        counts = _checked_counts(state, checked[-1])
    elif unchecked:
        counts = _audited_counts(state, unchecked[-1], counts)
    if state.settings.recheck and not checked:
        warn("These shares take single answers to be right. Go on with ask() to have them checked.")
    scaled = counts.estimate * state.n_rows / max(counts.estimate.sum(), 1)
    counts = counts._replace(estimate=np.clip(scaled, counts.low, counts.high))
    index = pd.Index(state.classes, tupleize_cols=False)
    return pd.DataFrame(counts._asdict(), index) / state.n_rows


def _checked_counts(state: State, audit: Audit) -> Counts:
    """As `_audited_counts`, where the errors are the frozen labels that checks overturn."""
    checks = audit.checks
    assert checks is not None
    code_of = {name: code for code, name in enumerate(state.classes)}
    n_classes = len(code_of)
    n_drawn = len(audit.sample)
    n_listed = len(audit.drawn)
    risk = target_of(state).risk(audit.number) / 4
    frozen = np.array([code_of.get(name, n_classes) for name in audit.predictions])
    drawn = audit.positions[audit.sample]
    now = np.array([code_of.get(state.given.get(at), n_classes) for at in drawn.tolist()])
    strikes = checks.strikes[audit.sample]
    is_overturned = checks.is_overturned[audit.sample]
    has_class = is_overturned & checks.is_settled[drawn] & (drawn >= 0)

    def count(codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(codes, weights, n_classes + 1)[:-1].astype(int)

    def errors(codes: np.ndarray, is_seen: np.ndarray, most_strikes: np.ndarray) -> Counts:
        likely = np.bincount(codes, is_seen * errors_behind(strikes), n_classes + 1)[:-1]
        low = n_listed - most_in_all(n_drawn - count(codes, is_seen), n_drawn, n_listed, risk)
        high = [most_wrong(total, n_drawn, n_listed, risk) for total in most_strikes.tolist()]
        return Counts(likely * n_listed / n_drawn, low, np.array(high))

    before = frozen[audit.sample]
    strikes_against = count(before, strikes)
    lost = errors(before, is_overturned, strikes_against)

    # A row that has settled on no class may belong to any.
    unsettled_strikes = strikes[~has_class].sum()
    strikes_for = count(now, strikes * has_class) + unsettled_strikes
    gained = errors(now, has_class, strikes_for)

    is_here = audit.positions >= 0
    plain = count(frozen, is_here)
    n_gone = (~is_here).sum()
    n_unlisted = state.n_rows - is_here.sum()
    # The errors may have been among the rows that are gone.
    surely_gained = np.maximum(gained.low - n_gone, 0)
    surely_lost = np.maximum(lost.low - n_gone, 0)
    low = np.maximum(plain + surely_gained - lost.high, 0)
    high = plain + gained.high - surely_lost + n_unlisted
    estimate = np.maximum(plain + gained.estimate - lost.estimate, 0)
    return Counts(estimate, low, np.clip(high, low, state.n_rows))


def _found_counts(state: State, given: Counts) -> Counts:
    """A search checks only whether rows are of its class, so it cannot tell the others apart."""
    target = target_of(state)
    if not isinstance(target, RecallTarget):
        return Counts(given.estimate, 0 * given.low, 0 * given.low + state.n_rows)
    is_sought = np.array([name == target.find for name in state.classes])
    least = len(target.found(state))
    most = state.counts[target.find] + best_bound(state).errors
    least_of_others = state.n_rows - most if len(is_sought) == 2 else 0
    others = given.estimate * (state.n_rows - least) / max(given.estimate[~is_sought].sum(), 1)
    return Counts(
        estimate=np.where(is_sought, least, others),
        low=np.where(is_sought, least, least_of_others),
        high=np.where(is_sought, most, state.n_rows - least),
    )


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


def corrections(state: State) -> "DataFrame":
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


def disagreements(state: State) -> "DataFrame":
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


def annotators(state: State, consensus: Consensus | None) -> "DataFrame":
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
