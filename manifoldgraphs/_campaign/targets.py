"""What a campaign must show, and the bound that shows it. docs/campaign.md has the argument.

A target says which unanswered rows are errors, how many errors the result may hold, and what to
ask while learning. The audit, the bound and the review are the same for all targets.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._graph.fitted import FittedGraph
from .._inspection.rank import screening_scores
from .._learners.prediction import Prediction
from .audit import Audit, allowance, most_errors, risk_of
from .record import Record

_FIRST_SHARE = 0.9  # Of the risk. A review always ends the job, so a second audit is rare.
_RECENT = 20  # The fewest answers that show a trend.
_NEW_CLASSES = 0.15  # While the latest answers bring new classes this often, learning goes on.


class _Figures(NamedTuple):
    low: float
    confidence: float


class Guarantee(_Figures):
    """A lower bound, and the confidence with which it holds. It prints as a sentence."""

    sentence = ""

    def __repr__(self) -> str:
        return self.sentence or super().__repr__()


class Evidence(NamedTuple):
    """The labels by position, oldest first, and the `errors` that an audit suggests are left."""

    given: dict[int, Any]
    errors: float

    @classmethod
    def of(cls, record: Record) -> "Evidence":
        """A copy, which stays as it is when the record changes."""
        errors = 0.0
        if (audit := record.audit) is not None and audit.n_unknown < len(audit.sample):
            rate = audit.wrong[audit.drawn].sum() / (len(audit.sample) - audit.n_unknown)
            errors = rate * len(audit.drawn) - audit.wrong.sum()
        return cls(dict(record.given), errors)


@dataclass(frozen=True)
class Target:
    """A `share` of all rows must be right. An error is a wrong prediction."""

    share: float
    confidence: float
    find: Any = None

    spreads = True  # A batch to learn from is spread out, and not simply the most doubtful rows.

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

    def doubts(
        self, graph: FittedGraph, prediction: Prediction | None, evidence: Evidence
    ) -> np.ndarray | None:
        """Each row's chance of being an error, or None if nothing can be said yet."""
        if prediction is None:
            return None
        doubts = 1 - prediction.confidence.astype(np.float64)
        if len(prediction.labels.classes) == 1:  # The labels bound what else there may be.
            doubts = (0.5 + prediction.novelty) / (len(evidence.given) + 1)
        # A learner that an audit has just refuted is as sure of itself as ever.
        factor = max(evidence.errors / (doubts.sum() + 1e-9), 1)
        return factor * doubts / (1 + (factor - 1) * doubts)

    def is_early(self, answers: list[Any], budget: int) -> bool:
        """Whether to go on whatever the doubts say. They know nothing of classes to come."""
        n_recent = max(len(answers) // 5, _RECENT)
        n_new = len(set(answers)) - len(set(answers[:-n_recent]))
        return len(answers) <= _RECENT or n_new >= _NEW_CLASSES * n_recent

    def risk(self, number: int) -> float:
        """The chance that a campaign's audit of this number may mislead."""
        return risk_of(number, 1 - self.confidence, _FIRST_SHARE)


class Recall(Target):
    """A share of one class's rows must be found. An error is a row of it that nobody has read."""

    spreads = False

    def budget(self, record: Record) -> int:
        return math.floor(record.counts[self.find] * (1 - self.share) / self.share + 1e-9)

    def low(self, record: Record, errors: int) -> float:
        return record.counts[self.find] / (record.counts[self.find] + errors) if errors else 1.0

    def claim(self, record: Record, percent: str) -> str:
        return (
            f"The {record.counts[self.find]:,} rows that were answered {self.find!r} are at least "
            f"{percent} of all such rows"
        )

    def is_early(self, answers: list[Any], budget: int) -> bool:
        return answers[-max(len(answers) // 3, _RECENT) :].count(self.find) >= max(budget, 1)

    def errors(self, audit: Audit) -> np.ndarray:
        errors, known = np.zeros(len(audit.drawn), bool), audit.right | audit.wrong
        errors[known] = [answer == self.find for answer in audit.answers[known]]
        return errors

    def doubts(
        self, graph: FittedGraph, prediction: Prediction | None, evidence: Evidence
    ) -> np.ndarray | None:
        classes = [] if prediction is None else prediction.labels.classes.tolist()
        if prediction is None or self.find not in classes:
            return None
        hits = np.array([label == self.find for label in evidence.given.values()], bool)
        read, found = np.zeros((2, len(graph.nodes)), bool)
        read[list(evidence.given)], found[list(evidence.given)] = True, hits
        scores = prediction.values[:, classes.index(self.find)]
        if hits.any():
            scores = screening_scores(graph, found, read, scores)
        # Scores are no chances. The rate of late finds is one, and it fades down the list.
        ranks = np.argsort(np.argsort(np.where(read, np.inf, -scores), kind="stable"))
        late, scale = hits[len(hits) // 2 :], len(hits) + _RECENT
        return (late.sum() + 1) / (len(late) + 2) / (1 + ranks / scale) ** 3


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


def best_bound(record: Record, hoped: Any = (), found: Any = ()) -> Bound:
    """The lowest bound of any audit. All hold at once, so the choice among them is free.

    A plan may ask what follows if some open rows of an audit, `hoped`, prove to be no errors,
    while others are `found` to be.
    """
    target, n_unlabeled = target_of(record), int((~record.labeled).sum())
    best = Bound(n_unlabeled, None, np.empty(0, np.intp))
    for audit in record.audits:
        if audit.find != target.find:
            continue
        n, n_rows, risk = len(audit.sample), len(audit.drawn), target.risk(audit.number)
        allowed = audit.allowed
        if allowed is None:  # An audit of version 1. Any number will do that was fixed before it.
            allowed = allowance(n, n_rows, n_rows // 20, risk)
        errors = target.errors(audit) | np.isin(audit.positions, found)
        is_clear = (audit.right | audit.wrong | np.isin(audit.positions, hoped)) & ~errors
        strikes = np.flatnonzero(audit.drawn & ~is_clear)
        cut = strikes[allowed] if len(strikes) > allowed else n_rows
        left = most_errors(min(len(strikes), allowed), n, n_rows, risk) - int(errors[:cut].sum())
        is_open = audit.stands(record.classes) & ~record.labeled[audit.positions]
        vouched = np.flatnonzero(is_open[:cut])
        total = min(left, len(vouched)) + n_unlabeled - len(vouched)
        # Below zero, answers have shown that this was one of the samples that mislead.
        if left >= 0 and total <= best.errors:
            best = Bound(total, audit, vouched)
    return best
