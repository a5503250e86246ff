"""What a campaign must show, and the bound that shows it. docs/campaign.md has the argument.

A target says which unanswered rows are errors, how many errors the result may hold, and what to
ask while learning. The audit, the bound and the review are the same for all targets.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._model.prediction import Prediction
from .audit import Audit, allowance, most_errors, risk_of
from .record import SETTINGS, Record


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
    find: Any = None

    def budget(self, record: Record) -> int:
        """How many errors the result may hold."""
        return math.floor((1 - self.share) * len(record.labeled) + 1e-9)

    def low(self, record: Record, errors: int) -> float:
        """The share that is shown, if the result holds at most so many errors."""
        return (len(record.labeled) - errors) / len(record.labeled)

    def claim(self, record: Record, percent: str) -> str:
        """What the guarantee says."""
        return f"At least {percent} of the {len(record.labeled):,} labels are right"

    def errors(self, audit: Audit) -> np.ndarray:
        """A mask of an audit's rows that an answer has shown to be errors."""
        # Classes may have been merged because the sample confused them, so that earns nothing.
        return audit.wrong | audit.merged

    def doubts(self, prediction: Prediction) -> np.ndarray:
        """Each row's chance of being an error, as the learner sees it."""
        return 1 - prediction.confidence.astype(np.float64)

    def risk(self, number: int) -> float:
        """The chance that a campaign's audit of this number may mislead."""
        return risk_of(number, 1 - self.confidence)


class Recall(Target):
    """A share of one class's rows must be found. An error is a row of it that nobody has read."""

    def budget(self, record: Record) -> int:
        return math.floor(record.counts[self.find] * (1 - self.share) / self.share + 1e-9)

    def low(self, record: Record, errors: int) -> float:
        return record.counts[self.find] / (record.counts[self.find] + errors) if errors else 1.0

    def claim(self, record: Record, percent: str) -> str:
        return (
            f"The {record.counts[self.find]:,} rows that were answered {self.find!r} are at least "
            f"{percent} of all such rows"
        )

    def errors(self, audit: Audit) -> np.ndarray:
        return np.fromiter((answer == self.find for answer in audit.answers), bool)

    def doubts(self, prediction: Prediction) -> np.ndarray:
        classes = prediction.labels.classes.tolist()
        if self.find not in classes:
            return np.zeros(len(prediction.graph.nodes))
        return prediction.values[:, classes.index(self.find)].astype(np.float64)


def target_of(record: Record) -> Target:
    """The target that is in force."""
    share, confidence, find = (record.settings[key] for key in ("target", "confidence", "find"))
    return (Target if find is None else Recall)(share, confidence, find)


@dataclass(frozen=True)
class Bound:
    """The most `errors` among the unlabelled rows, and the `audit` that shows it, if one does.

    `vouched` has the audit's places of the unlabelled rows that keep its predictions. Every other
    unlabelled row counts as an error.
    """

    errors: int
    audit: Audit | None
    vouched: np.ndarray

    @property
    def positions(self) -> np.ndarray:
        """Where the vouched rows stand, the surest first."""
        return self.vouched if self.audit is None else self.audit.positions[self.vouched]


def best_bound(record: Record, target: Target, hoped: np.ndarray | None = None) -> Bound:
    """The lowest bound of any audit. All hold at once, so the choice among them is free.

    For planning, the rows at the positions `hoped` count as no errors, and not as errors.
    """
    bounds = [Bound(int((~record.labeled).sum()), None, np.empty(0, np.intp))]
    for audit in record.audits:
        if audit.find == target.find and (bound := _bound(record, target, audit, hoped)):
            bounds.append(bound)
    return min(bounds[::-1], key=lambda bound: bound.errors)


def _bound(record: Record, target: Target, audit: Audit, hoped: np.ndarray | None) -> Bound | None:
    n, n_rows, risk = len(audit.sample), len(audit.drawn), target.risk(audit.number)
    allowed = audit.allowed
    if allowed is None:  # An audit of version 1. Any number will do that does not depend on it.
        allowed = allowance(n, n_rows, int((1 - SETTINGS["target"]) * n_rows), risk)  # type: ignore[operator]
    errors, unknown = target.errors(audit), ~audit.right & ~audit.wrong
    if hoped is not None:
        unknown &= ~np.isin(audit.positions, hoped)
    strikes = np.flatnonzero(audit.drawn & (errors | unknown))
    cut = strikes[allowed] if len(strikes) > allowed else n_rows
    left = most_errors(min(len(strikes), allowed), n, n_rows, risk) - int(errors[:cut].sum())
    if left < 0:  # Answers have since shown that this was one of the samples that mislead.
        return None
    vouched = np.flatnonzero(
        (audit.stands(record.classes) & ~record.labeled[audit.positions])[:cut]
    )
    others = int((~record.labeled).sum()) - len(vouched)
    return Bound(min(left, len(vouched)) + others, audit, vouched)
