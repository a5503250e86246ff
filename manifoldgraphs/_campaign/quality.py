"""Each class's share of the rows, and its precision and recall in the result."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from .._utils.blocks import row_blocks
from .answers import Label
from .batches import ClassErrors
from .class_errors import BatchErrors, Errors, batch_errors, class_codes, count_by_class
from .guarantee import RecallTarget, guarantee, most_errors_in_all, target_of
from .state import State

if TYPE_CHECKING:
    from .._learners.prediction import Prediction

WEAK = 0.8  # A class with a lower precision or recall is called weak.
_PRIOR_ERRORS = 1.0  # The learner's view of a class counts as much as so many errors in a sample.


class Interval(NamedTuple):
    """For each class, an estimate, and the ends of its interval."""

    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Quality(NamedTuple):
    """For each of `state.classes`, its rows in the result, and their precision and recall."""

    rows: np.ndarray
    precision: Interval
    recall: Interval

    @property
    def weak(self) -> list[Literal["audit", "model"] | None]:
        """Whether the audit shows each class to be weak, or only the estimate says so."""
        is_shown = np.fmin(self.precision.high, self.recall.high) < WEAK
        is_likely = np.fmin(self.precision.estimate, self.recall.estimate) < WEAK
        marks = np.full(len(self.rows), None)
        marks[is_likely] = "model"
        marks[is_shown] = "audit"
        return marks.tolist()


def expected_errors(
    state: State, labels: np.ndarray, prediction: Prediction | None
) -> dict[Label, ClassErrors]:
    """What a fit expects of the rows that nobody has answered, if they have these `labels`."""
    if prediction is None:
        return {}
    classes = prediction.labels.classes.tolist()
    code_of = {name: code for code, name in enumerate(classes)}
    positions = np.flatnonzero(~state.labeled[: len(prediction.graph.nodes)])
    totals = np.zeros((2, len(classes)))
    for block in row_blocks(len(positions), len(classes)):
        chances = prediction.values_at(positions[block])
        codes = np.array([code_of.get(name, -1) for name in labels[positions[block]]])
        has_class = codes[:, None] == np.arange(len(classes))
        totals[0] += np.sum((1 - chances) * has_class, axis=0)
        totals[1] += np.sum(chances * ~has_class, axis=0)
    pairs = totals.T.round(2).tolist()
    return {name: ClassErrors(*pair) for name, pair in zip(classes, pairs, strict=True)}


def quality(state: State, labels: np.ndarray, expected: Mapping[Label, ClassErrors]) -> Quality:
    """The quality of the delivered `labels`, by the audits and by the `expected` errors."""
    codes = class_codes(state, labels)
    rows = count_by_class(state, codes)
    # Precision has two ends that may be wrong, and recall rests on four.
    for_precision = _errors_by_batch(state, codes, n_ends=2)
    for_recall = _errors_by_batch(state, codes, n_ends=4)
    extra = _total([batch.false_positives for batch in for_precision])
    extra_for_recall = _total([batch.false_positives for batch in for_recall])
    missed = _total([batch.false_negatives for batch in for_recall])

    n_extra, n_missed = _estimates(state, codes, for_recall, expected)
    n_right = rows - np.clip(n_extra, extra.low, extra.high)
    with np.errstate(invalid="ignore"):  # A class without rows has no precision.
        precision = Interval(n_right / rows, 1 - extra.high / rows, 1 - extra.low / rows)
    right = Interval(n_right, rows - extra_for_recall.high, rows - extra_for_recall.low)
    missed = missed._replace(estimate=np.clip(n_missed, missed.low, missed.high))
    return Quality(rows, precision, _recall(state, right, missed))


def _recall(state: State, right: Interval, missed: Interval) -> Interval:
    """Each class's recall, from how many of its true rows have its label, and how many lack it."""
    with np.errstate(invalid="ignore"):  # A class may have no true rows.
        estimate = right.estimate / (right.estimate + missed.estimate)
        low = np.nan_to_num(right.low / (right.low + missed.high), nan=0)
        high = np.nan_to_num(right.high / (right.high + missed.low), nan=1)
    if state.settings.find in state.classes:  # A search's guarantee is this very bound.
        sought = state.classes.index(state.settings.find)
        low[sought] = guarantee(state).low
        high[sought] = 1
    return Interval(np.clip(estimate, low, high), low, high)


def _estimates(
    state: State,
    codes: np.ndarray,
    batches: list[BatchErrors],
    expected: Mapping[Label, ClassErrors],
) -> tuple[np.ndarray, np.ndarray]:
    """About how many rows have each class wrongly, and how many lack it wrongly."""
    by_class = [expected.get(name, ClassErrors(0, 0)) for name in state.classes]
    is_unchecked = np.any([batch.unchecked for batch in batches], axis=0)
    n_extra = _estimate(
        [batch.false_positives for batch in batches],
        expected=np.array([each.false_positives for each in by_class], float),
        exposure=count_by_class(state, codes, is_unchecked),
    )
    n_missed = _estimate(
        [batch.false_negatives for batch in batches],
        expected=np.array([each.false_negatives for each in by_class], float),
        # A large class misses more rows than a small one, but a smaller share of its own.
        exposure=np.sqrt(count_by_class(state, codes)),
    )
    return n_extra, n_missed


def _errors_by_batch(state: State, codes: np.ndarray, n_ends: int) -> list[BatchErrors]:
    views = state.batch_views()
    return [batch_errors(view, codes, 1 / (n_ends * len(views))) for view in views]


def _total(batches: list[Errors]) -> Interval:
    """The errors of all batches, with the estimate that their samples alone give."""
    found = [each.found * each.weight + each.hidden for each in batches if np.isfinite(each.weight)]
    low = np.sum([each.low for each in batches], axis=0)
    high = np.sum([each.high for each in batches], axis=0)
    return Interval(np.clip(np.sum(found, axis=0), low, high), low, high)


def _estimate(batches: list[Errors], expected: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """The errors of each class: the learner's count, moved towards what the samples found.

    The learner cannot see the errors of which it is sure. So only half of those that the samples
    suggest follow its view, and the others follow each class's `exposure`.
    """
    weights = [each.weight for each in batches if 0 < each.weight < np.inf]
    if not weights:
        return expected
    weight = np.mean(weights)
    found = np.sum([each.found for each in batches], axis=0)
    total = (found.sum() + _PRIOR_ERRORS) / (
        1 / weight + _PRIOR_ERRORS / max(expected.sum(), weight)
    )
    prior = total * _as_shares(_as_shares(expected) + _as_shares(exposure))
    # This is the mean of a Poisson count with a gamma prior.
    estimate = prior * (found + _PRIOR_ERRORS) / (prior / weight + _PRIOR_ERRORS)
    # A small sample that happens to hold none of a class's errors must not hide the learner's view.
    return np.maximum(estimate, total * _as_shares(expected))


def _as_shares(counts: np.ndarray) -> np.ndarray:
    return counts / (counts.sum() or 1)


def class_counts(state: State, labels: np.ndarray) -> Interval:
    """A class has the rows with its label, plus its false negatives, less its false positives."""
    if any(audit.checks and audit.find is not None for audit in state.own_audits[-1:]):
        return _found_counts(state)
    codes = class_codes(state, labels)
    rows = count_by_class(state, codes)
    batches = _errors_by_batch(state, codes, n_ends=4)
    extra = _total([batch.false_positives for batch in batches])
    missed = _total([batch.false_negatives for batch in batches])
    return Interval(
        estimate=rows + missed.estimate - extra.estimate,
        low=rows + missed.low - extra.high,
        high=rows + missed.high - extra.low,
    )


def _found_counts(state: State) -> Interval:
    """A search checks only whether rows are of its class, so it cannot tell the others apart."""
    given = np.array([state.counts[name] for name in state.classes], float)
    target = target_of(state)
    if not isinstance(target, RecallTarget):
        return Interval(given, 0 * given, 0 * given + state.n_rows)
    is_sought = np.array([name == target.find for name in state.classes])
    least = len(target.found(state.in_view_of_all()))
    most = state.counts[target.find] + most_errors_in_all(state)
    least_of_others = state.n_rows - most if len(is_sought) == 2 else 0
    others = given * (state.n_rows - least) / max(given[~is_sought].sum(), 1)
    return Interval(
        estimate=np.where(is_sought, least, others),
        low=np.where(is_sought, least, least_of_others),
        high=np.where(is_sought, most, state.n_rows - least),
    )
