"""What an audit says by itself: the predictions' accuracy, and which of them can be accepted."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammainccinv

from .._inspection.tables import counted
from .._utils.options import warn
from .audit import Audit, most_in_all, risk_of
from .state import State

_INTERVAL_RISK = 0.1
_MOST_TESTS = 200  # The accepted rows then grow by about half a percent a test.


class Accuracy(NamedTuple):
    """The share of predictions that an audit's answers agree with, and its 90% interval."""

    estimate: float
    low: float
    high: float

    def __str__(self) -> str:
        return (
            f"{self.estimate:.1%} of the predictions ({self.low:.1%} to {self.high:.1%}) agree "
            "with a single answer, which is taken to be right."
        )


class _Tests(NamedTuple):
    """For each list of the surest rows: its length, the errors allowed in its sample, and the
    most errors that the whole list then has."""

    lengths: np.ndarray
    allowed: np.ndarray
    bounds: np.ndarray


def answered_audit(state: State, advice: str) -> Audit:
    """The audit to judge by. The `advice` ends the error if there is none."""
    audit = state.audit
    if audit is None:
        raise ValueError(f"There is no audit yet: label the rows that audit(n) gives. {advice}")
    if audit.n_unknown == len(audit.sample):
        raise ValueError(f"None of the audit's {audit.n_unknown:,} rows has a label. {advice}")
    if n_pending := np.isin(state.pending, audit.positions[audit.sample]).sum():
        warn(
            f"The audit still needs {counted(n_pending, 'row')}. Until then they count as "
            "wrong in accept() and in the low end of accuracy()."
        )
    return audit


def accuracy_of(audit: Audit) -> Accuracy:
    """The exact interval, with each end taking the worst view of the rows without a label."""
    n_rows = len(audit.drawn)
    n = len(audit.sample)
    n_right = int(audit.right[audit.drawn].sum())
    n_wrong = int(audit.wrong[audit.drawn].sum())
    risk = min(_INTERVAL_RISK / 2, _risk_by_hand(audit.number, _INTERVAL_RISK))
    most_wrong, most_right = most_in_all(np.array([n - n_right, n - n_wrong]), n, n_rows, risk)
    estimate = n_right / (n_right + n_wrong)
    low = min(float(1 - most_wrong / n_rows), estimate)
    high = max(float(most_right / n_rows), estimate)
    return Accuracy(estimate, low, high)


def accepted(audit: Audit, precision: float, confidence: float, stands: np.ndarray) -> np.ndarray:
    """The places of the rows to accept, among those whose prediction `stands`.

    Ever longer lists of the surest rows are tested, in an order fixed before any answer is read,
    until one fails. That needs no correction for the number of tests (Angelopoulos et al., "Learn
    then Test").
    """
    n_rows = len(audit.drawn)
    risk = _risk_by_hand(audit.number, 1 - confidence)
    tests = _tests(n_rows, len(audit.sample), precision, risk)
    if not len(tests.lengths):
        return np.empty(0, int)
    # A short list fails by bad luck and a long one by its errors, so begin halfway.
    mean_confidences = np.cumsum(audit.confidences) / np.arange(1, n_rows + 1)
    expected_length = (mean_confidences >= precision).sum()
    start = np.abs(tests.lengths - expected_length / 2).argmin()
    lengths, allowed, bounds = (column[start:] for column in tests)

    def in_each_list(mask: np.ndarray) -> np.ndarray:
        return np.cumsum(mask)[lengths - 1]

    passed = np.logical_and.accumulate(in_each_list(audit.drawn & ~audit.right) <= allowed)
    # The promise is for the rows that are handed over, not for the whole list.
    offered = ~audit.drawn & ~audit.wrong & stands
    unfound = bounds - in_each_list(audit.wrong)
    passed &= unfound <= (1 - precision) * in_each_list(offered) + 1e-9
    return np.flatnonzero(offered[: lengths[passed].max(initial=0)])


def explain_refusal(audit: Audit, precision: float, confidence: float) -> None:
    """Say why nothing was accepted: with an error if the audit is too small, or else a warning."""
    n = len(audit.sample)
    risk = 1 - confidence
    if n == len(audit.drawn):
        return
    advice = rows_needed(precision, risk, audit.number + 1)
    if n < _least_rows(precision, _risk_by_hand(audit.number, risk)):
        raise ValueError(f"An audit of {counted(n, 'row')} is too small. {advice}")
    causes = [f"{audit.wrong[audit.drawn].sum():,} of its {n:,} predictions were wrong"]
    if audit.n_unknown:
        causes.append(f"{audit.n_unknown:,} more have no label, and count as wrong")
    if n_absent := (audit.positions < 0).sum():
        causes.append(f"{n_absent:,} of the rows that it was drawn from are gone or changed")
    warn(
        f"The audit cannot show a precision of {precision:g} for any rows: "
        f"{'; '.join(causes)}. Label more rows, and audit again. {advice}"
    )


def rows_needed(precision: float, risk: float, number: int) -> str:
    """A sentence on the size that a campaign's audit of this number needs."""
    own_risk = _risk_by_hand(number, risk)
    least = _least_rows(precision, own_risk)
    usual = 10 * math.ceil(2 * gammainccinv(3, own_risk) / (1 - precision) / 10)
    return (
        f"To show a precision of {precision:g} with confidence {1 - risk:g}, "
        f"{'an' if number == 1 else 'a new'} audit takes at least {least:,} "
        f"rows if none is wrong, and about {usual:,} to accept half of the rows despite two errors."
    )


def _risk_by_hand(number: int, risk: float) -> float:
    """No review follows here, so more is kept for later audits than the guarantee keeps."""
    return risk_of(number, risk, first_share=0.8)


def _tests(n_rows: int, n: int, precision: float, risk: float) -> _Tests:
    """Each list is the shortest whose errors are few enough. The last has all the rows."""
    allowed = np.unique(np.linspace(0, n * (1 - precision), _MOST_TESTS).astype(int))
    bounds = most_in_all(allowed, n, n_rows, risk)
    # The drawn rows leave a list, and they may be two deviations more than is usual.
    rate = n / n_rows
    every_length = np.arange(1, n_rows + 1)
    deviations = np.sqrt(every_length * rate * (1 - rate) * (1 - every_length / n_rows))
    undrawn = np.maximum.accumulate(every_length * (1 - rate) - 2 * deviations)
    lengths = np.searchsorted(undrawn * (1 - precision) + 1e-9, bounds) + 1
    usable = np.flatnonzero(lengths <= n_rows)
    if not len(usable):
        return _Tests(usable, usable, usable)
    last_twice = np.append(usable, usable[-1])
    return _Tests(np.append(lengths[usable], n_rows), allowed[last_twice], bounds[last_twice])


def _least_rows(precision: float, risk: float) -> int:
    """An audit that shows a precision if it finds no error; in a large set, nearly the least."""
    return math.ceil(-math.log(risk) / (1 - precision))
