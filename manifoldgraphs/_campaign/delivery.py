"""The steps that deliver a job that is done, and that revise it when a class comes late.

These are pure functions of the state and a fit.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._utils.blocks import row_blocks
from .asking import stage_without_plan
from .quality import expected_errors
from .results import delivered
from .state import State
from .store import Step

if TYPE_CHECKING:
    from .._learners.prediction import Prediction

_PROBES = 5


def delivery_step(state: State, prediction: Prediction | None) -> Step:
    """Close the batch, and put on record the predictions that no audit has frozen."""
    result = delivered(state, prediction)
    is_kept = result.has_label & ~delivered(state, None).has_label
    is_open = ~state.is_closed
    # The rows in the audit's list are known to be of the batch, and need not be named again.
    positions = np.flatnonzero(is_kept | (is_open & ~state.audited_list)).tolist()
    errors = expected_errors(state, result.labels, prediction)
    return state.step(
        "deliver",
        positions,
        [result.labels[at] if is_kept[at] else None for at in positions],
        [float(result.confidences[at]) if is_kept[at] else None for at in positions],
        details={
            "closes": bool(is_open.any()),
            "errors": tuple((name, *counts) for name, counts in errors.items()),
        },
    )


def missed_delivery(state: State) -> Step | None:
    """Close a batch that was done before rows were added, if no step says so.

    Its rows were those that its audit listed, and those that had been answered or skipped.
    """
    view = state.in_view_of(state.batches.n_closed)
    is_named = view.in_batch & ((view.n_answers > 0) | view.mask(view.skippers))
    members = is_named | view.audited_list
    if not view.audits or members[view.in_batch].all():
        return None
    view.in_batch = members
    if stage_without_plan(view) != "done":
        return None
    positions = np.flatnonzero(is_named & ~view.audited_list)
    return state.step("deliver", positions, details={"closes": True, "errors": ()})


def keeping_step(state: State, prediction: Prediction | None) -> Step:
    """Put on record the predictions of closed batches that nothing has frozen."""
    result = delivered(state, prediction)
    positions = np.flatnonzero(
        state.is_closed & result.has_label & ~delivered(state, None).has_label
    )
    labels = result.labels[positions].tolist()
    confidences = result.confidences[positions].tolist()
    details = {"closes": False, "errors": ()}
    return state.step("deliver", positions, labels, confidences, details=details)


def revision_step(state: State, prediction: Prediction) -> Step:
    """Fresh predictions for the rows on record that a late class gains or loses.

    No audit vouches for a changed prediction, so these are asked if the target needs it.
    """
    late = state.batches.late_classes(state.counts)
    result = delivered(state, None)
    on_record = result.labels
    is_predicted = result.has_label & ~state.labeled
    fresh = prediction.answers
    changed = [
        position
        for position in np.flatnonzero(is_predicted).tolist()
        if fresh[position] != on_record[position]
        and (fresh[position] in late or on_record[position] in late)
    ]
    probes = _probes(state, prediction, is_predicted)
    return state.step(
        "revise",
        changed,
        fresh[changed].tolist(),
        prediction.confidence[changed].tolist(),
        details={"probes": tuple(state.dataset.keys[position] for position in probes)},
    )


def _probes(state: State, prediction: Prediction, is_predicted: np.ndarray) -> list[int]:
    """For each class that a later batch has just brought, the delivered rows most like it.

    With few labels the learner gives it no such row, even if it is a part of an old class.
    """
    batches = state.batches
    has_split = {split.new for split in state.splits}
    late = set(batches.late_classes(state.counts)) - has_split - batches.counts_at_revision.keys()
    classes = prediction.labels.classes.tolist()
    codes = [code for code, name in enumerate(classes) if name in late]
    candidates = np.flatnonzero(is_predicted & state.is_closed & ~state.mask(state.skippers))
    if not codes or not len(candidates):
        return []
    blocks = row_blocks(len(candidates), len(classes))
    chances = np.vstack([prediction.values_at(candidates[rows])[:, codes] for rows in blocks])
    likeliest = np.argsort(-chances, axis=0, kind="stable")[:_PROBES]
    return np.unique(candidates[likeliest]).tolist()
