"""What a campaign must show, and the bound that shows it. docs/guarantee.md has the argument.

A target says which rows are errors, and how many errors the result may hold. The audit, the bound
and the review are the same for all targets.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._inspection.tables import counted
from .answers import Label
from .audit import Audit, allowance, most_errors, risk_of
from .checks import LEAD, lead_of, most_wrong
from .state import State


class _Figures(NamedTuple):
    low: float
    confidence: float


class Guarantee(_Figures):
    """A lower bound, and the confidence with which it holds. It prints as a sentence.

    `batches` has the guarantee of each batch of rows by itself.
    """

    sentence = ""
    batches: tuple["Guarantee", ...] = ()

    def __repr__(self) -> str:
        return self.sentence or super().__repr__()


@dataclass(frozen=True)
class Target:
    """A `share` of all rows must be right. An error is a wrong prediction."""

    share: float
    confidence: float
    find: Label = None
    recheck: bool = False

    def budget(self, state: State) -> int:
        """How many errors the result may hold."""
        return math.floor((1 - self.share) * state.n_in_batch + 1e-9)

    def low(self, state: State, errors: int) -> float:
        """The share that is shown, if the result holds at most so many errors."""
        return (state.n_in_batch - errors) / state.n_in_batch

    def claim(self, state: State, percent: str) -> str:
        """What the guarantee says."""
        return f"At least {percent} of the {state.n_in_batch:,} labels are right"

    def errors(self, audit: Audit) -> np.ndarray:
        """A mask of an audit's rows that an answer has shown to be errors."""
        # Classes may have been merged because the sample confused them, so that earns nothing.
        return audit.wrong | audit.merged

    def risk(self, number: int) -> float:
        """The chance that a campaign's audit of this number may mislead."""
        # A review of exact answers always ends the job cheaply, so a second audit is rare there.
        return risk_of(number, 1 - self.confidence, first_share=0.8 if self.recheck else 0.9)


class RecallTarget(Target):
    """A share of one class's rows must be found. An error is a row of it that nobody has read."""

    def labeled(self, state: State) -> list[int]:
        """The batch's rows that are labelled as the class."""
        return [
            at for at, label in state.given.items() if label == self.find and state.in_batch[at]
        ]

    def found(self, state: State) -> list[int]:
        """The rows that are known to be of the class. One answer may be a slip, if people err."""
        rows = self.labeled(state)
        if not state.settings.recheck:
            return rows
        said = ([answer.label for answer in state.answers_at(at)] for at in rows)
        leads = (lead_of(self.find, labels) for labels in said)
        return [at for at, lead in zip(rows, leads, strict=True) if lead >= LEAD]

    def budget(self, state: State) -> int:
        n_found = len(self.found(state))
        return math.floor(n_found * (1 - self.share) / self.share + 1e-9)

    def low(self, state: State, errors: int) -> float:
        n_found = len(self.found(state))
        return n_found / (n_found + errors) if errors else 1.0

    def claim(self, state: State, percent: str) -> str:
        return (
            f"The {len(self.labeled(state)):,} rows that were answered {self.find!r} hold at least "
            f"{percent} of all such rows"
        )

    def errors(self, audit: Audit) -> np.ndarray:
        answered = audit.right | audit.wrong
        errors = np.zeros(len(answered), bool)
        errors[answered] = [answer == self.find for answer in audit.answers[answered]]
        return errors


def target_of(state: State) -> Target:
    """The target that is in force."""
    settings = state.settings
    kind = Target if settings.find is None else RecallTarget
    return kind(settings.target, settings.confidence, settings.find, settings.recheck)


class Bound(NamedTuple):
    """The most `errors` in the result, and the `audit` that shows it, if one does.

    Attributes
    ----------
    vouched : ndarray
        The audit's places of the rows whose frozen labels its sample covers, the surest first.
    unproven : ndarray of bool
        A mask of the rows that count as errors, since nothing covers them.
    """

    errors: int
    audit: Audit | None
    vouched: np.ndarray
    unproven: np.ndarray

    @property
    def positions(self) -> np.ndarray:
        """Where the vouched rows stand."""
        if self.audit is None:
            return self.vouched
        return self.audit.positions[self.vouched]


_NO_ROWS = np.empty(0, np.intp)


def best_bound(state: State, hoped: np.ndarray = _NO_ROWS, feared: np.ndarray = _NO_ROWS) -> Bound:
    """The lowest bound of any audit. All hold at once, so the choice among them is free.

    A forecast may ask what follows if some open rows, `hoped`, prove to be no errors, while the
    `feared` ones are.
    """
    if state.settings.recheck:
        nothing_shown = state.in_batch & ~_cannot_be_errors(state)
        best = Bound(int(nothing_shown.sum()), None, _NO_ROWS, nothing_shown)
        for audit in state.own_audits:
            if audit.find == state.settings.find:
                bound = _checked_bound(state, audit, hoped, feared)
                best = bound if bound.errors <= best.errors else best
        return best
    return exact_bound(state, hoped, feared)


def exact_bound(state: State, hoped: np.ndarray = _NO_ROWS, feared: np.ndarray = _NO_ROWS) -> Bound:
    """The lowest bound that holds if every answer is right."""
    unanswered = _unanswered(state)
    best = Bound(int(unanswered.sum()), None, _NO_ROWS, unanswered)
    for audit in state.audits:
        if audit.checks is None and audit.find == state.settings.find:
            bound = _cut_bound(state, audit, hoped, feared)
            best = bound if bound and bound.errors <= best.errors else best
    return best


def _unanswered(state: State) -> np.ndarray:
    return state.in_batch & (~state.labeled | state.mask(state.stale))


def _cut_bound(state: State, audit: Audit, hoped: np.ndarray, feared: np.ndarray) -> Bound | None:
    """The bound of an audit of exact answers, or None if answers have shown it to mislead."""
    target = target_of(state)
    n_drawn = len(audit.sample)
    n_listed = len(audit.drawn)
    risk = target.risk(audit.number)
    allowed = audit.allowed
    if allowed is None:  # Files of version 1 lack it. Any number fixed beforehand will do.
        allowed = allowance(n_drawn, n_listed, n_listed // 20, risk)

    errors = target.errors(audit) | np.isin(audit.positions, feared)
    is_clear = (audit.right | audit.wrong | np.isin(audit.positions, hoped)) & ~errors
    strikes = np.flatnonzero(audit.drawn & ~is_clear)
    cut = strikes[allowed] if len(strikes) > allowed else n_listed
    before_cut = most_errors(min(len(strikes), allowed), n_drawn, n_listed, risk)
    unfound = before_cut - int(errors[:cut].sum())
    if unfound < 0:
        return None
    is_predicted = state.stands(audit) & ~state.labeled[audit.positions]
    vouched = np.flatnonzero(is_predicted[:cut])
    unproven = _unanswered(state) & ~state.mask(audit.positions[vouched])
    return Bound(min(unfound, len(vouched)) + int(unproven.sum()), audit, vouched, unproven)


def _checked_bound(state: State, audit: Audit, hoped: np.ndarray, feared: np.ndarray) -> Bound:
    """The bound that holds when people err. The numbers are the steps of docs/guarantee.md."""
    checks = audit.checks
    assert checks is not None
    positions = audit.positions  # It turns an array by position into one by place.
    is_hoped = state.mask(hoped)[positions]
    is_feared = state.mask(feared)[positions]

    # 2. The sample's strikes bound the wrong labels in the whole list.
    is_passed_over = state.mask(state.skippers) & (checks.n_fresh == 0)
    strikes = np.select([is_hoped, is_feared | is_passed_over[positions]], [0, 1], checks.strikes)
    risk = target_of(state).risk(audit.number)
    n_wrong = most_wrong(int(strikes[audit.drawn].sum()), len(audit.sample), len(positions), risk)

    # 3. Those that people have overturned are taken off.
    is_overturned = checks.is_overturned | is_feared
    n_unfound = n_wrong - int(is_overturned.sum())

    # 4. The rest of the bound covers the rows that keep their frozen labels, and no others.
    is_safe = checks.is_settled | state.mask(feared) | _cannot_be_errors(state)
    is_in_doubt = (checks.is_changed & ~state.mask(hoped)) | checks.is_unclear
    is_covered = state.stands(audit) & ~is_overturned & ~(is_safe | is_in_doubt)[positions]
    vouched = np.flatnonzero(is_covered)
    unproven = state.in_batch & ~is_safe & ~state.mask(positions[vouched])
    if not 0 <= n_unfound < len(vouched):  # Below 0, the sample has proved to be a misleading one.
        n_unfound = len(vouched)
    return Bound(n_unfound + int(unproven.sum()), audit, vouched, unproven)


def _cannot_be_errors(state: State) -> np.ndarray:
    """In a search, a row that is labelled as found is not a missed one, whatever it really is."""
    find = state.settings.find
    if find is None:
        return np.zeros(state.n_rows, bool)
    return state.mask(position for position, label in state.given.items() if label == find)


def most_errors_in_all(state: State) -> int:
    """The most errors in all batches together. They share the risk, so each shows a little less."""
    views = state.batch_views()
    confidence = 1 - (1 - state.settings.confidence) / len(views)
    total = 0
    for view in views:
        bound = best_bound(view)
        audit = bound.audit  # It is the one whose frozen labels are delivered.
        if audit is not None and len(views) > 1:
            view.settings = replace(view.settings, confidence=confidence)
            bound_of = _cut_bound if audit.checks is None else _checked_bound
            bound = bound_of(view, audit, _NO_ROWS, _NO_ROWS) or bound
        total += bound.errors
    return total


def guarantee(state: State) -> Guarantee:
    """What is shown of the result as it stands."""
    shown = _claim(state.in_view_of_all(), most_errors_in_all(state))
    views = state.batch_views()
    shown.batches = tuple(_claim(view, best_bound(view).errors) for view in views)
    find = state.settings.find
    sentences: list[str | None]
    if find is not None and find not in state.counts:
        sentences = [f"No row has been answered {find!r}, so there is no share to state."]
    else:
        sentences = [shown.sentence, _assumption(state), _batches_sentence(shown)]
    shown.sentence = " ".join(filter(None, [*sentences, _disagreement_sentence(state)]))
    return shown


def _claim(state: State, errors: int) -> Guarantee:
    target = target_of(state)
    shown = Guarantee(target.low(state, errors), target.confidence)
    claim = target.claim(state, _floored(shown.low))
    shown.sentence = f"{claim}, with {100 * target.confidence:g}% confidence."
    return shown


def _floored(share: float) -> str:
    return f"{math.floor(1000 * share + 1e-9) / 10:g}%"


def _assumption(state: State) -> str:
    if not state.settings.recheck:
        return "This takes the answers to be right."
    if any(audit.checks for audit in state.all_audits):
        return "A label is right if people, asked afresh, would not vote it down."
    if state.all_audits:
        return "The audit so far shows only agreement with single answers, which may be wrong."
    return "No label has been checked yet."


def _batches_sentence(shown: Guarantee) -> str | None:
    *earlier, latest = shown.batches
    if not earlier:
        return None
    lowest = min(batch.low for batch in earlier)
    return (
        f"Each of the {len(shown.batches)} batches has a guarantee of its own: at least "
        f"{_floored(latest.low)} for the latest, and {_floored(lowest)} for "
        f"{'each' if len(earlier) > 1 else 'the one'} before it. One in "
        f"{1 / (1 - shown.confidence):.3g} such guarantees may be false."
    )


def _disagreement_sentence(state: State) -> str | None:
    by_people = (
        [answer.label for answer in answers if answer.kind != "start"]
        for answers in state.answers.values()
        if len(answers) > 1
    )
    repeated = [labels for labels in by_people if len(labels) > 1]
    if not repeated:
        return None
    n_disputed = sum(len(set(labels)) > 1 for labels in repeated)
    return (
        f"People disagreed on {n_disputed:,} of the {counted(len(repeated), 'row')} that got more "
        "than one answer."
    )
