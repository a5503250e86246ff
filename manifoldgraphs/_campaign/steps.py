"""The steps that a call comes to. These are pure functions of the state."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

import numpy as np

from .._inspection.tables import counted
from .._utils.options import warn
from .answers import Label, Person
from .audit import allowance
from .checks import most_wrong
from .deeds import Deed
from .guarantee import target_of
from .plan import Plan, listed_rows
from .state import Split, State
from .store import Step

if TYPE_CHECKING:
    from .._learners.prediction import Prediction

Intent = Literal["answer", "correct", "settle"]
"""Why a row is on the screen. Only an "answer" is given without seeing what was said before."""


def answer_steps(
    state: State, answers: Mapping[int, Label], by: Person, round_number: int
) -> list[Step]:
    """One person's replies, corrections and withdrawals. An answer that comes twice counts once."""
    replies = {}
    corrections: dict[int, Label] = {}
    unskipped = []
    for position, label in answers.items():
        own = state.votes_at(position).get(by)
        is_reply = position in state.stale
        if state.settings.recheck:
            is_reply = state.is_reply(position, by)
        if label is None:
            if own is not None:
                corrections[position] = None
            elif by in state.skippers.get(position, ()):
                unskipped.append(position)
        elif is_reply:
            replies[position] = label
        elif label != own or (by is None and label != state.given.get(position)):
            corrections[position] = label

    steps = [state.step("unskip", unskipped, author=by)] if unskipped else []
    for action, rows in ("answer", replies), ("label", corrections):
        if rows:
            labels = rows.values()
            steps.append(
                state.step(action, list(rows), labels, author=by, round_number=round_number)
            )
    return steps


def choice_step(
    state: State, position: int, label: Label, by: Person, intent: Intent, round_number: int
) -> Step:
    """A choice on the screen. One that changes nothing is a step too, which an undo takes back."""
    is_question = (
        state.is_reply(position, by) if state.settings.recheck else position in state.stale
    )
    if intent == "settle":
        action = "settle"
    elif intent == "answer" and (is_question or position in state.skippers):
        action = "answer"
    elif label != state.votes_at(position).get(by):
        action = "label"
    else:
        return state.step("keep", [position], author=by)
    return state.step(action, [position], [label], author=by, round_number=round_number)


def skip_step(state: State, position: int, by: Person, intent: Intent) -> Step:
    """A skip on the screen. A row that was only opened to be looked at stays as it is."""
    is_new = intent == "answer" and by not in state.skippers.get(position, ())
    return state.step("skip" if is_new else "keep", [position], author=by)


def undo_step(state: State, deed: Deed) -> Step:
    """The step that takes a deed back."""
    by = deed.step.author
    if deed.step.action != "rename":
        action = "unskip" if deed.step.action == "skip" else "undo"
        return state.step(action, state.dataset.locate([deed.key]), author=by)
    [(old, new)] = deed.step.details["classes"]
    if deed.step.details["merges"]:
        raise ValueError("A merge cannot be undone.")
    if state.current_name(new) != new or old in state.classes or state.is_named(old):
        raise ValueError("The classes have changed since. Rename this one under Classes.")
    details = {"classes": ((new, old),), "merges": False, "undoes": True}
    return state.step("rename", author=by, details=details)


def split_steps(state: State, answers: Mapping[int, Label]) -> list[Step]:
    """Note each class that loses a row to one that was first seen after the audit or delivery.

    The new class may have been split off, so the old one's earlier answers are in doubt.
    """
    pairs = []
    for position, new in answers.items():
        old = _class_before(state, position, new)
        if old not in (None, new):
            pairs.append((new, old))
    found = [Split(new, old, _first_named(state, new)) for new, old in dict.fromkeys(pairs)]
    return [
        state.step("split", details=each._asdict()) for each in found if each not in state.splits
    ]


def _class_before(state: State, position: int, new: Label) -> Label:
    """The class that a row had, if its batch was audited or delivered without the `new` in mind."""
    if new is None:
        return None
    batches = state.batches
    batch = int(batches.numbers[position])
    # A search for the new class does not look again at the answers from before the search.
    audits = [audit for audit in state.all_audits if audit.batch == batch and audit.find != new]
    known = audits[-1].known_classes if audits else batches.classes_at_close.get(batch)
    if known is None or new in known:
        return None
    if position in state.given:
        return state.given[position]
    if audits:
        return audits[-1].prediction_for(state.dataset.keys[position])
    return batches.kept[position].label if position in batches.kept else None


def _first_named(state: State, name: Label) -> int:
    """When a class was first an answer, by `State.n_taken`, or else now."""
    answers = (answer for answers in state.answers.values() for answer in answers)
    times = [answer.number for answer in answers if answer.label == name]
    if not times:  # If it was named before and taken back, people have not had it in mind since.
        return state.n_taken
    # The very first answer may have been corrected since, but the latest split has its time.
    return max((each.before for each in state.splits if each.new == name), default=min(times))


def audit_steps(state: State, plan: Plan, seed: int | None) -> list[Step]:
    """Freeze the labels in the order of a plan's ranking, and draw its sample."""
    assert plan.ranking is not None
    prediction, surest_first, confidences, careless = plan.ranking
    if not state.settings.recheck:
        return exact_audit_steps(state, prediction, surest_first, plan.ending.size, seed)
    listed = surest_first[listed_rows(state, with_checks=True)[surest_first]]
    if not len(listed):
        return []
    predicted = prediction.labels.classes[prediction.codes[listed]].tolist()
    labels = map(state.given.get, listed.tolist(), predicted)
    details = {"recheck": True, "batch": state.batch}
    freeze = state.step("predict", listed, labels, confidences[listed].tolist(), details=details)

    target = target_of(state)
    number = state.next_audit_number(with_checks=True)
    risk = target.risk(number)
    budget = max(target.budget(state) - int(state.skipped.sum()), 0)
    # The plan's bound is an approximation, and a sample without a strike must pass.
    n = min(plan.ending.size, len(listed))
    while n < len(listed) and most_wrong(0, n, len(listed), risk) > budget:
        n = min(math.ceil(1.05 * n), len(listed))
    drawn = _shuffled(listed, state.batch, number, seed)[:n]
    terms = {"find": target.find, "careless": careless, "batch": state.batch}
    return [freeze, state.step("audit", drawn, details=terms)]


def exact_audit_steps(
    state: State, prediction: Prediction, surest_first: np.ndarray, n: int, seed: int | None
) -> list[Step]:
    """Freeze the predictions of the free rows, and draw n whose answers are taken to be right."""
    listed = surest_first[state.free[surest_first]]
    if not len(listed):
        return []
    classes = prediction.labels.classes[prediction.codes[listed]].tolist()
    confidences = prediction.confidence[listed].tolist()
    freeze = state.step("predict", listed, classes, confidences, details={"batch": state.batch})
    number = state.next_audit_number(with_checks=False)
    return [
        freeze,
        _sample_step(state, number, listed, _shuffled(listed, state.batch, number, seed)[:n]),
    ]


def resize_steps(state: State, n: int, seed: int | None) -> list[Step]:
    """Give an open audit another size. It is never drawn anew, or one could wait for luck."""
    audit = state.audits[-1]
    if audit.is_begun or audit.checks is not None or (audit.positions < 0).any():
        warn(
            f"The last audit still needs {counted(len(state.pending), 'row')}, so those are "
            "returned. Label or skip them before you draw another."
        )
        return []
    if len(audit.sample) == min(n, len(audit.drawn)):
        return []
    warn(f"An audit of {len(audit.sample):,} rows was handed out. It now has {n:,}.")
    drawn = audit.positions[audit.sample]
    others = _shuffled(audit.positions[~audit.drawn], audit.batch, audit.number, seed)
    return [_sample_step(state, audit.number, audit.positions, np.append(drawn, others)[:n])]


def _shuffled(listed: np.ndarray, batch: int, number: int, seed: int | None) -> np.ndarray:
    rng = np.random.default_rng(None if seed is None else [seed, number, batch])
    return rng.permutation(np.sort(listed))


def _sample_step(state: State, number: int, listed: np.ndarray, drawn: np.ndarray) -> Step:
    target = target_of(state)
    n_unlisted = int((state.in_batch & ~state.labeled & ~state.mask(listed)).sum())
    budget = max(target.budget(state) - n_unlisted, 0)
    allowed = allowance(len(drawn), len(listed), budget, target.risk(number))
    terms = {"allowed": allowed, "find": target.find, "batch": state.batch}
    return state.step("audit", drawn, details=terms)
