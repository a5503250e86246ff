"""What a campaign must show, and the bound that shows it. docs/campaign.md has the argument.

A target says which rows are errors, and how many errors the result may hold. The audit, the bound
and the review are the same for all targets.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._inspection.tables import counted
from .answers import Label
from .audit import Audit, allowance, most_errors, risk_of
from .state import State


class _Figures(NamedTuple):
    low: float
    confidence: float


class Guarantee(_Figures):
    """A lower bound, and the confidence with which it holds. It prints as a sentence."""

    sentence = ""

    def __repr__(self) -> str:
        return self.sentence or super().__repr__()


@dataclass(frozen=True)
class Target:
    """A `share` of all rows must be right. An error is a wrong prediction."""

    share: float
    confidence: float
    find: Label = None

    def budget(self, state: State) -> int:
        """How many errors the result may hold."""
        return math.floor((1 - self.share) * state.n_rows + 1e-9)

    def low(self, state: State, errors: int) -> float:
        """The share that is shown, if the result holds at most so many errors."""
        return (state.n_rows - errors) / state.n_rows

    def claim(self, state: State, percent: str) -> str:
        """What the guarantee says."""
        return f"At least {percent} of the {state.n_rows:,} labels are right"

    def errors(self, audit: Audit) -> np.ndarray:
        """A mask of an audit's rows that an answer has shown to be errors."""
        # Classes may have been merged because the sample confused them, so that earns nothing.
        return audit.wrong | audit.merged

    def risk(self, number: int) -> float:
        """The chance that a campaign's audit of this number may mislead."""
        return risk_of(number, 1 - self.confidence)


class RecallTarget(Target):
    """A share of one class's rows must be found. An error is a row of it that nobody has read."""

    def budget(self, state: State) -> int:
        n_found = state.counts[self.find]
        return math.floor(n_found * (1 - self.share) / self.share + 1e-9)

    def low(self, state: State, errors: int) -> float:
        n_found = state.counts[self.find]
        return n_found / (n_found + errors) if errors else 1.0

    def claim(self, state: State, percent: str) -> str:
        return (
            f"The {state.counts[self.find]:,} rows that were answered {self.find!r} are at least "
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
    return kind(settings.target, settings.confidence, settings.find)


class Bound(NamedTuple):
    """The most `errors` among the unlabelled rows, and the `audit` that shows it, if one does.

    `vouched` has the audit's places of the unlabelled rows that keep its predictions, the surest
    first. Every other unlabelled row counts as an error.
    """

    errors: int
    audit: Audit | None
    vouched: np.ndarray

    @property
    def positions(self) -> np.ndarray:
        """Where the vouched rows stand."""
        if self.audit is None:
            return self.vouched
        return self.audit.positions[self.vouched]


def best_bound(
    state: State, hoped: Sequence[int] | np.ndarray = (), feared: Sequence[int] | np.ndarray = ()
) -> Bound:
    """The lowest bound of any audit. All hold at once, so the choice among them is free.

    A forecast may ask what follows if some open rows, `hoped`, prove to be no errors, while the
    `feared` ones are.
    """
    target = target_of(state)
    n_unlabeled = int((~state.labeled).sum())
    best = Bound(n_unlabeled, None, np.empty(0, np.intp))
    for audit in state.audits:
        if audit.find != target.find:
            continue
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
        if unfound < 0:  # Answers have shown that this was one of the samples that mislead.
            continue
        is_predicted = audit.stands(state.classes) & ~state.labeled[audit.positions]
        vouched = np.flatnonzero(is_predicted[:cut])
        total = min(unfound, len(vouched)) + n_unlabeled - len(vouched)
        if total <= best.errors:
            best = Bound(total, audit, vouched)
    return best


def guarantee(state: State) -> Guarantee:
    """What is shown of the result as it stands."""
    target = target_of(state)
    shown = Guarantee(target.low(state, best_bound(state).errors), target.confidence)
    percent = f"{math.floor(1000 * shown.low + 1e-9) / 10:g}%"
    shown.sentence = (
        f"{target.claim(state, percent)}, with {100 * target.confidence:g}% confidence. "
        "This takes the answers to be right."
    )
    shared = [answers for answers in state.answers.values() if len(answers) > 1]
    if shared:
        n_disputed = sum(len({answer.label for answer in answers}) > 1 for answers in shared)
        shown.sentence += (
            f" People disagreed on {n_disputed:,} of the {counted(len(shared), 'row')} that more "
            "than one answered."
        )
    return shown
