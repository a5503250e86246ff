"""What a random sample proves about the predictions from which it was drawn.

The count of drawn rows among any fixed set, such as the wrong predictions, is hypergeometric. All
bounds come from that alone, so they hold for any data and any learner.
"""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import gamma, hypergeom

from .._inspection.tables import counted
from .._utils.options import warn

_FIRST_SHARE = 0.8  # Of the risk. Most campaigns audit once, and the rest is for all later audits.
_INTERVAL_RISK = 0.1
_MOST_TESTS = 200  # The accepted rows then grow by about half a percent a test.


class Accuracy(NamedTuple):
    """The share of predictions that are right, and the ends of its 90% interval."""

    estimate: float
    low: float
    high: float


class Audit:
    """Predictions that were frozen, the surest first, and a uniform sample of them.

    Attributes
    ----------
    number : int
        1 for a campaign's first audit.
    positions, predictions, confidences
        Where each row now stands in the data, or -1, and what was predicted for it then.
    sample, drawn
        The places of the rows that were drawn, in the order of the draw, and their mask.
    answers, right, wrong
        Each row's label now, and whether that confirms or refutes the prediction.
    merged : ndarray of bool
        Whether a row is right only because classes were merged after it was answered.
    allowed, find
        How many errors the target let the sample have, and the class that it was to find. Both
        were fixed before any answer was read.
    """

    def __init__(
        self,
        number: int,
        rows: Sequence[Hashable],
        positions: np.ndarray,
        predictions: Sequence[Any],
        confidences: np.ndarray,
    ) -> None:
        self.number, self.positions, self.confidences = number, positions, confidences
        self.predictions, self.is_begun = np.fromiter(predictions, object), False
        self.answers, self._classes = np.full(len(rows), None), set(predictions)
        self.right, self.wrong, self.merged = np.zeros((3, len(rows)), bool)
        self._place_of = dict(zip(rows, range(len(rows)), strict=True))
        self.draw(())

    def draw(self, rows: Sequence[Hashable], allowed: int | None = None, find: Any = None) -> None:
        """Set the sample."""
        self.sample = np.array([self._place_of[row] for row in rows], np.intp)
        self.drawn = np.zeros(len(self.positions), bool)
        self.drawn[self.sample] = True
        self.allowed, self.find = allowed, find

    def begin(self, row: Hashable) -> None:
        """Note that a row was answered or skipped."""
        self.is_begun |= row in self._place_of and bool(self.drawn[self._place_of[row]])

    def judge(self, row: Hashable, label: Any) -> None:
        """Note a row's new label, or None."""
        if (place := self._place_of.get(row)) is not None:
            is_right = label == self.predictions[place]
            self.merged[place] &= is_right
            self.answers[place], self.right[place] = label, is_right
            self.wrong[place] = label is not None and not is_right

    def rename(self, names: Mapping[Any, Any]) -> None:
        """Give the predictions and the answers their classes' new names."""
        self.find = names.get(self.find, self.find)
        self.predictions, self.answers = (
            np.fromiter((names.get(name, name) for name in old), object)
            for old in (self.predictions, self.answers)
        )
        self._classes = set(self.predictions)
        now_right = self.wrong & (self.predictions == self.answers)
        self.merged |= now_right
        self.right |= now_right
        self.wrong &= ~now_right

    def stands(self, classes: Iterable[Any]) -> np.ndarray:
        """A mask of the rows that are still there, and whose predicted class is too."""
        stands = self.positions >= 0
        if gone := self._classes.difference(classes):
            stands &= np.array([name not in gone for name in self.predictions])
        return stands

    @property
    def n_unknown(self) -> int:
        """The drawn rows without a label. Hard rows get skipped, so they may all be wrong."""
        return int((self.drawn & ~self.right & ~self.wrong).sum())

    def accept(self, precision: float, confidence: float, stands: np.ndarray) -> np.ndarray:
        """As `accepted`, but say why if the audit is too small, or shows too little."""
        n, n_rows, risk = int(self.drawn.sum()), len(self.drawn), 1 - confidence
        places = self.accepted(precision, confidence, stands)
        if len(places) or n == n_rows:
            return places
        needed = rows_needed(precision, risk, self.number + 1)
        if n < least_rows(precision, risk_of(self.number, risk)):
            raise ValueError(f"An audit of {counted(n, 'row')} is too small. {needed}")
        causes = [f"{self.wrong[self.drawn].sum():,} of its {n:,} predictions were wrong"]
        if self.n_unknown:
            causes.append(f"{self.n_unknown:,} more have no label, and count as wrong")
        if n_absent := (self.positions < 0).sum():
            causes.append(f"{n_absent:,} of the rows that it was drawn from are gone or changed")
        warn(
            f"The audit cannot show a precision of {precision:g} for any rows: "
            f"{'; '.join(causes)}. Label more rows, and audit again. {needed}"
        )
        return places

    def accuracy(self) -> Accuracy:
        """The exact interval, with each end taking the worst view of the rows without a label."""
        n_rows, n = len(self.drawn), int(self.drawn.sum())
        n_right, n_wrong = int(self.right[self.drawn].sum()), int(self.wrong[self.drawn].sum())
        risk = min(_INTERVAL_RISK / 2, risk_of(self.number, _INTERVAL_RISK))
        most_wrong, most_right = most_in_all(np.array([n - n_right, n - n_wrong]), n, n_rows, risk)
        estimate = n_right / (n_right + n_wrong)
        low, high = float(1 - most_wrong / n_rows), float(most_right / n_rows)
        return Accuracy(estimate, min(low, estimate), max(high, estimate))

    def accepted(self, precision: float, confidence: float, stands: np.ndarray) -> np.ndarray:
        """The places of the rows to accept, among those whose prediction `stands`.

        Ever longer lists of the surest rows are tested, in an order fixed before any answer is
        read, until one fails. That needs no correction for the number of tests (Angelopoulos et
        al., "Learn then Test").
        """
        risk = risk_of(self.number, 1 - confidence)
        lengths, limits, bounds = plan(len(self.drawn), int(self.drawn.sum()), precision, risk)
        if not len(lengths):
            return np.empty(0, int)
        # A short list fails by bad luck and a long one by its errors, so begin halfway.
        means = np.cumsum(self.confidences) / np.arange(1, len(self.drawn) + 1)
        start = np.abs(lengths - (means >= precision).sum() / 2).argmin()
        lengths, limits, bounds = lengths[start:], limits[start:], bounds[start:]

        def count(mask: np.ndarray) -> np.ndarray:
            return np.cumsum(mask)[lengths - 1]

        passed = np.logical_and.accumulate(count(self.drawn & ~self.right) <= limits)
        # The promise is for the rows that are handed over, not for the whole list.
        offered = ~self.drawn & ~self.wrong & stands
        passed &= bounds - count(self.wrong) <= (1 - precision) * count(offered) + 1e-9
        return np.flatnonzero(offered[: lengths[passed].max(initial=0)])


def risk_of(number: int, risk: float, first: float = _FIRST_SHARE) -> float:
    """An audit's part of the risk. The parts sum to it, so auditing until one passes is safe."""
    return risk * (first if number == 1 else (1 - first) / (number * (number - 1)))


def most_in_all(found: np.ndarray, n: int, n_rows: int, risk: float) -> np.ndarray:
    """The most rows of a kind that there can be, but for `risk`, if n drawn rows held `found`."""
    low, high = found.copy(), n_rows - n + found
    while (low < high).any():
        middle = (low + high + 1) // 2
        possible = hypergeom.cdf(found, n_rows, middle, n) > risk
        low, high = np.where(possible, middle, low), np.where(possible, high, middle - 1)
    return low


@lru_cache(256)
def most_errors(found: int, n: int, n_rows: int, risk: float) -> int:
    """`most_in_all` for one count, which a campaign needs again after every answer."""
    return int(most_in_all(np.array([found]), n, n_rows, risk)[0])


def allowance(n: int, n_rows: int, budget: int, risk: float) -> int:
    """The most errors that n drawn rows may hold, if at most `budget` are to be left elsewhere."""
    found = np.arange(min(n, int(2 * n * budget / max(n_rows - n, 1))) + 1)
    passes = hypergeom.cdf(found, n_rows, np.minimum(budget + found + 1, n_rows), n) <= risk
    return int(found[passes].max(initial=0))


def plan(
    n_rows: int, n: int, precision: float, risk: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The tests: a list's length, the errors that the audit may find in it, and the most it has.

    Each length is the shortest at which its errors are few enough. The last is all the rows.
    """
    limits = np.unique(np.linspace(0, n * (1 - precision), _MOST_TESTS).astype(int))
    bounds = most_in_all(limits, n, n_rows, risk)
    share, lengths = n / n_rows, np.arange(1, n_rows + 1)
    # The drawn rows leave the list, and they may be two deviations more than is usual.
    spread = np.sqrt(lengths * share * (1 - share) * (1 - lengths / n_rows))
    left = np.maximum.accumulate(lengths * (1 - share) - 2 * spread)
    lengths = np.searchsorted(left * (1 - precision) + 1e-9, bounds) + 1
    usable = np.flatnonzero(lengths <= n_rows)
    if not len(usable):
        return usable, usable, usable
    again = np.append(usable, usable[-1])
    return np.append(lengths[usable], n_rows), limits[again], bounds[again]


def least_rows(precision: float, risk: float) -> int:
    """An audit that shows a precision if it finds no error; in a large set, nearly the least."""
    return math.ceil(-math.log(risk) / (1 - precision))


def rows_needed(precision: float, risk: float, number: int) -> str:
    """A sentence on the size of a campaign's next audit."""
    part = risk_of(number, risk)
    usual = 10 * math.ceil(2 * gamma.isf(part, 3) / (1 - precision) / 10)
    return (
        f"To show a precision of {precision:g} with confidence {1 - risk:g}, "
        f"{'an' if number == 1 else 'a new'} audit takes at least {least_rows(precision, part):,} "
        f"rows if none is wrong, and about {usual:,} to accept half of the rows despite two errors."
    )
