"""What an audit's sample shows of each class's errors. docs/guarantee.md has the argument."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from .answers import Label
from .audit import Audit, most_errors, most_in_all
from .checks import errors_behind, most_wrong
from .guarantee import best_bound, target_of
from .state import State


class Errors(NamedTuple):
    """For each class, the ends of an interval for some kind of error, and what the sample saw.

    It `found` so many in the part of the list that was not reviewed, where it checked one row for
    every `weight` that are unchecked. About so many more are `hidden` in rows that were checked.
    """

    low: np.ndarray
    high: np.ndarray
    found: np.ndarray
    weight: float
    hidden: np.ndarray


class BatchErrors(NamedTuple):
    """Both kinds of error that are left in a batch, and a mask of the rows that may hold them."""

    false_positives: Errors
    false_negatives: Errors
    unchecked: np.ndarray


class _Findings(NamedTuple):
    """What answers have shown at each place of an audit's list, whatever the kind of audit.

    Attributes
    ----------
    is_error : ndarray of bool
        Whether the frozen label is known to be wrong.
    is_judged : ndarray of bool
        Whether the row has had its check.
    strikes : ndarray
        What a drawn row counts against the result. One that has had no check counts as an error.
    weights : ndarray
        How many errors a found one stands for.
    most : function
        The most errors that the list can hold, given the sample's strikes.
    """

    is_error: np.ndarray
    is_judged: np.ndarray
    strikes: np.ndarray
    weights: np.ndarray
    most: Callable[[int, int, int, float], int]


def class_codes(state: State, labels: Iterable[Label]) -> np.ndarray:
    """Positions in `state.classes`. One past the last stands for no class."""
    code_of = {name: code for code, name in enumerate(state.classes)}
    return np.array([code_of.get(name, len(code_of)) for name in labels], np.intp)


def telling_audit(state: State) -> Audit | None:
    """The audit that tells most of the classes. One with checks in a search tells of none."""
    audits = [each for each in state.own_audits or state.audits if each.is_begun]
    audits = [each for each in audits if each.checks is None or each.find is None]
    best = best_bound(state).audit
    return best if best in audits else next(reversed(audits), None)


def certain_rows(state: State, audit: Audit | None) -> np.ndarray:
    """A mask of the rows whose labels count as right."""
    if audit is not None and audit.checks is not None:
        return audit.checks.is_settled & state.labeled
    if audit is None and state.settings.recheck:
        return np.zeros(state.n_rows, bool)
    return state.labeled & ~state.mask(state.stale)


def count_by_class(
    state: State, codes: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """For each of `state.classes`, how often it is among some `class_codes`, or their weights."""
    return np.bincount(codes, weights, len(state.classes) + 1)[:-1]


def batch_errors(state: State, codes: np.ndarray, risk_share: float) -> BatchErrors:
    """Bound the errors in the batch's labels, which have these `class_codes`.

    Each end of each interval is wrong with at most `risk_share` of the campaign's risk.
    """
    audit = telling_audit(state)
    in_doubt = state.in_batch & ~certain_rows(state, audit)
    at_worst = _all_wrong(state, codes, in_doubt)
    if audit is None:
        return BatchErrors(_unaudited(at_worst.extra), _unaudited(at_worst.missed), in_doubt)

    evidence = _Evidence(state, audit, codes, in_doubt, risk_share)
    uncovered = _all_wrong(state, codes, evidence.is_uncovered)
    strikes = evidence.strikes_by_class()
    return BatchErrors(
        evidence.errors(evidence.frozen, strikes.extra, uncovered.extra, at_worst.extra),
        evidence.errors(evidence.truths, strikes.missed, uncovered.missed, at_worst.missed),
        evidence.is_unchecked,
    )


class _Counts(NamedTuple):
    """For each class, a count for the rows that have it wrongly, and for those that lack it."""

    extra: np.ndarray
    missed: np.ndarray


def _all_wrong(state: State, codes: np.ndarray, weights: np.ndarray) -> _Counts:
    """The worst case for some rows: each has its class wrongly, and lacks any other wrongly."""
    extra = count_by_class(state, codes, weights)
    return _Counts(extra, weights.sum() - extra)


def _unaudited(most: np.ndarray) -> Errors:
    zeros = np.zeros(len(most))
    return Errors(low=zeros, high=most, found=zeros, weight=np.inf, hidden=zeros)


class _Evidence:
    """An audit's findings, set against the labels that its batch has now.

    Attributes
    ----------
    frozen, truths : ndarray
        At each place, the code of the frozen label, and of the true class if that is certain.
    is_uncovered : ndarray of bool
        By position, the rows in doubt of which the sample says nothing.
    is_unchecked : ndarray of bool
        By position, those rows, and the covered ones that have had no check.
    """

    def __init__(
        self, state: State, audit: Audit, codes: np.ndarray, in_doubt: np.ndarray, risk_share: float
    ) -> None:
        self._state = state
        self._audit = audit
        self._risk = target_of(state).risk(audit.number) * risk_share
        self._findings = findings = _findings(audit)

        positions = audit.positions  # It turns an array by position into one by place.
        is_here = (positions >= 0) & state.in_batch[positions]
        self._is_certain = is_here & ~in_doubt[positions]
        self.frozen = class_codes(state, audit.predictions)
        self.truths = np.where(self._is_certain, codes[positions], len(state.classes))

        # The sample speaks of the rows that keep their frozen labels, and of no others.
        keeps_label = (codes[positions] == self.frozen) & ~findings.is_error
        is_covered = is_here & in_doubt[positions] & keeps_label
        self.is_uncovered = in_doubt & ~state.mask(positions[is_covered])
        # The list's errors may lie in these rows, which have since changed or gone.
        self._n_elsewhere = np.sum(~is_covered & ~self._is_certain)

        awaits_check = is_covered & ~findings.is_judged
        self.is_unchecked = self.is_uncovered | state.mask(positions[awaits_check])
        # A review goes from the end of the list to its start. Only the drawn rows that it has not
        # reached are like those that are left.
        is_unreviewed = np.arange(len(positions)) <= np.flatnonzero(awaits_check).max(initial=-1)
        self._is_telling = audit.drawn & findings.is_judged & is_unreviewed
        self._weight = awaits_check.sum() / max(self._is_telling.sum(), 1)

    def strikes_by_class(self) -> _Counts:
        """The sample's strikes that count towards each class's two kinds of error."""
        strikes = self._findings.strikes * self._audit.drawn
        # A row whose class is not certain may belong to any but its frozen one.
        vague = _all_wrong(self._state, self.frozen, strikes * ~self._is_certain)
        return _Counts(
            extra=count_by_class(self._state, self.frozen, strikes),
            missed=count_by_class(self._state, self.truths, strikes) + vague.missed,
        )

    def errors(
        self, blamed: np.ndarray, strikes: np.ndarray, uncovered: np.ndarray, at_worst: np.ndarray
    ) -> Errors:
        """One kind of error: that of the whole list, less what was found and mended.

        An error at a place counts for the class `blamed` there. The others are counts by class.
        """

        def count(weights: np.ndarray) -> np.ndarray:
            return count_by_class(self._state, blamed, weights)

        findings = self._findings
        n_drawn = len(self._audit.sample)
        n_listed = len(blamed)
        most_in_list = np.array(
            [findings.most(int(total), n_drawn, n_listed, self._risk) for total in strikes]
        )
        # A bound from above on the rows without the error is one from below on those with it.
        n_drawn_without = n_drawn - count(findings.is_error & self._audit.drawn).astype(int)
        least_in_list = n_listed - most_in_all(n_drawn_without, n_drawn, n_listed, self._risk)

        n_mended = count(findings.is_error)
        high = np.minimum(np.maximum(most_in_list - n_mended, 0) + uncovered, at_worst)
        return Errors(
            low=np.clip(least_in_list - n_mended - self._n_elsewhere, 0, high),
            high=high,
            found=count(findings.weights * (findings.is_error & self._is_telling)),
            weight=self._weight,
            hidden=count((findings.weights - 1) * findings.is_error),
        )


def _findings(audit: Audit) -> _Findings:
    checks = audit.checks
    if checks is None:
        strikes = (~audit.right).astype(int)
        is_judged = audit.right | audit.wrong
        return _Findings(audit.wrong, is_judged, strikes, np.ones(len(strikes)), most_errors)
    weights = errors_behind(checks.strikes)
    return _Findings(checks.is_overturned, checks.is_final, checks.strikes, weights, most_wrong)
