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


def batch_errors(state: State, codes: np.ndarray, risk_share: float) -> BatchErrors:
    """Bound the errors in the batch's labels, which have these `class_codes`.

    Each end of each interval is wrong with at most `risk_share` of the campaign's risk.
    """
    n_classes = len(state.classes)

    def count(classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(classes, weights, n_classes + 1)[:-1]

    audit = telling_audit(state)
    is_certain = certain_rows(state, audit)
    in_doubt = state.in_batch & ~is_certain
    # Any row in doubt may have its class wrongly, and lack any other wrongly.
    most_gained = count(codes, in_doubt)
    most_lost = in_doubt.sum() - most_gained
    zeros = np.zeros(n_classes)
    if audit is None:
        nothing_shown = Errors(zeros, most_gained, zeros, np.inf, zeros)
        return BatchErrors(nothing_shown, nothing_shown._replace(high=most_lost), in_doubt)

    findings = _findings(audit)
    positions = audit.positions
    frozen = class_codes(state, audit.predictions)
    is_here = (positions >= 0) & state.in_batch[positions]
    truths = np.where(is_here & is_certain[positions], codes[positions], n_classes)
    # The sample speaks of the rows that keep their frozen labels, and of no others.
    is_covered = is_here & in_doubt[positions] & (codes[positions] == frozen) & ~findings.is_error
    is_uncovered = in_doubt & ~state.mask(positions[is_covered])
    n_elsewhere = np.sum(~is_covered & (truths == n_classes))

    is_unchecked = is_covered & ~findings.is_judged
    # A review goes from the end of the list to its start.
    is_unreviewed = np.arange(len(frozen)) <= np.flatnonzero(is_unchecked).max(initial=-1)
    is_telling = audit.drawn & findings.is_judged & is_unreviewed
    weight = is_unchecked.sum() / max(is_telling.sum(), 1)
    sizes = len(audit.sample), len(frozen), target_of(state).risk(audit.number) * risk_share

    def bounded(
        classes: np.ndarray, strikes: np.ndarray, unseen: np.ndarray, most: np.ndarray
    ) -> Errors:
        """The errors of each class in the whole list, less those that were found and mended."""
        n_mended = count(classes, findings.is_error)
        n_drawn = count(classes, findings.is_error & audit.drawn).astype(int)
        least_in_list = len(frozen) - most_in_all(len(audit.sample) - n_drawn, *sizes)
        most_in_list = np.array([findings.most(int(total), *sizes) for total in strikes])
        high = np.minimum(np.maximum(most_in_list - n_mended, 0) + unseen, most)
        low = np.clip(least_in_list - n_mended - n_elsewhere, 0, high)
        found = count(classes, findings.weights * (findings.is_error & is_telling))
        hidden = count(classes, (findings.weights - 1) * findings.is_error)
        return Errors(low, high, found, weight, hidden)

    strikes = findings.strikes * audit.drawn
    uncovered = count(codes, is_uncovered)
    false_positives = bounded(frozen, count(frozen, strikes), uncovered, most_gained)
    # A row whose class is not known may belong to any but its frozen one.
    vague = strikes * (truths == n_classes)
    strikes_for = count(truths, strikes) + vague.sum() - count(frozen, vague)
    false_negatives = bounded(truths, strikes_for, is_uncovered.sum() - uncovered, most_lost)
    unchecked = is_uncovered | state.mask(positions[is_unchecked])
    return BatchErrors(false_positives, false_negatives, unchecked)


def _findings(audit: Audit) -> _Findings:
    checks = audit.checks
    if checks is None:
        strikes = (~audit.right).astype(int)
        is_judged = audit.right | audit.wrong
        return _Findings(audit.wrong, is_judged, strikes, np.ones(len(strikes)), most_errors)
    weights = errors_behind(checks.strikes)
    return _Findings(checks.is_overturned, checks.is_final, checks.strikes, weights, most_wrong)
