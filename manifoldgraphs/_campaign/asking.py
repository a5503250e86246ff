"""What to ask next. These are pure functions of the state, and of the plan that a fit gave."""

from datetime import datetime
from typing import Literal
from zlib import crc32

import numpy as np

from .._learners.prediction import Prediction
from .answers import Person
from .audit import allowance
from .guarantee import Bound, best_bound, target_of
from .plan import Plan
from .state import State
from .store import Step

Stage = Literal["learn", "draw", "audit", "review", "done"]
"""At "draw", learning has ended and an audit is due."""

_EXPECTED_ERRORS = 3  # The weight of the learner's own view, beside the errors that audits found.
_SECOND_AUDIT = 1.3  # A review's cost is known and a new audit's is a guess, so it must be cheaper.
_FORECASTS = 9


def next_rows(state: State, plan: Plan | None, n: int, by: Person, now: datetime) -> list[int]:
    """Up to n rows for a person: their own, then second opinions, then those of the stage."""
    stage = stage_of(state, plan)
    if stage == "done":
        return []
    opinions = second_opinions(state, by)
    holds = state.holds(now)
    free = state.free
    own = [at for at in holds.pop(by, ()) if free[at] or at in opinions]
    taken = state.mask(at for rows in holds.values() for at in rows)

    if stage in ("audit", "review"):
        new = _audit_rows(state, taken)
    else:
        new = _learning_rows(state, plan)
    wanted = np.concatenate([np.array(opinions, np.intp), new])
    available = wanted[~taken[wanted]][: 2 * n].tolist()
    return list(dict.fromkeys(own + available))[:n]


def stage_of(state: State, plan: Plan | None) -> Stage:
    """Where the job stands."""
    if stage := stage_without_plan(state):
        return stage
    if plan is not None and not plan.fits(state):
        plan = None
    bound = best_bound(state)
    if bound.audit is not None:
        cost_anew = _SECOND_AUDIT * (plan.more + plan.ending.cost) if plan else np.inf
        if len(review_rows(state, bound)) <= cost_anew:
            return "review"
    if plan is not None and plan.ending.size and not plan.more:
        return "draw"
    return "learn"


def stage_without_plan(state: State) -> Stage | None:
    """The stage, if it takes no fit to know it."""
    if len(state.pending):
        return "audit"
    target = target_of(state)
    budget = target.budget(state)
    bound = best_bound(state)
    if bound.errors <= budget:
        return "done"
    n_free = state.free.sum()
    if not n_free:
        return "review"
    # No audit can be smaller than one that may find no error.
    next_risk = target.risk(len(state.audits) + 1)
    smallest_audit = (1 - next_risk ** (1 / (budget + 1))) * n_free
    if bound.audit is not None and len(review_rows(state, bound)) <= _SECOND_AUDIT * smallest_audit:
        return "review"
    return None


def _learning_rows(state: State, plan: Plan | None) -> np.ndarray:
    """The plan's queue and then all other free rows, but no more than would end the job."""
    free = state.free
    queue = plan.queue if plan else np.empty(0, np.intp)
    rows = np.append(queue[free[queue]], np.flatnonzero(free & ~state.mask(queue)))
    return rows[: best_bound(state).errors - target_of(state).budget(state)]


def _audit_rows(state: State, taken: np.ndarray) -> np.ndarray:
    """The open rows of the sample. If others have them all, the rows that are due in any case."""
    pending = state.pending
    if taken[pending].all():
        return review_rows(state, best_bound(state, hoped=pending))
    if state.settings.find is None:
        return pending
    likeliest_first = state.audits[-1].positions[::-1]
    return np.append(likeliest_first[np.isin(likeliest_first, pending)], pending)


def review_rows(state: State, bound: Bound) -> np.ndarray:
    """The rows that are expected to need an answer, the most doubtful first."""
    excess = bound.errors - target_of(state).budget(state)
    free = state.free
    unvouched = np.flatnonzero(free & ~state.mask(bound.positions))
    audit = bound.audit
    if audit is None:
        return unvouched[: max(excess, 0)]
    places = np.full(state.n_rows, state.n_rows)  # Rows that are not in the list come first.
    listed = np.flatnonzero(audit.positions >= 0)
    places[audit.positions[listed]] = listed
    unvouched = unvouched[np.argsort(-places[unvouched], kind="stable")]
    if excess <= len(unvouched):
        return unvouched[: max(excess, 0)]

    # An answer to a vouched row helps only if that row turns out to be an error.
    vouched = bound.vouched[free[bound.positions]][::-1]
    expected_errors = np.cumsum((1 - audit.confidences[vouched]) * _surprise(state))
    count = np.searchsorted(expected_errors, excess - len(unvouched)) + 1
    return np.append(unvouched, audit.positions[vouched[:count]])


def second_opinions(state: State, by: Person) -> list[int]:
    """The rows for this person that others have answered: ties, and then the share of overlap."""
    rows = sorted(state.tied)
    if by is not None:
        # A hash of the row's name decides, so that every process picks the same rows.
        limit = state.settings.overlap * 2**32
        keys = state.dataset.keys
        answered_once = (at for at in state.given if len(state.answers_at(at)) == 1)
        rows += [at for at in answered_once if crc32(repr(keys[at]).encode()) < limit]
    return [at for at in rows if _would_count(state, at, by)]


def is_wanted(state: State, position: int, by: Person, now: datetime) -> bool:
    """Whether a row that a person was handed still needs their answer."""
    holds = state.holds(now)
    is_own = position in holds.pop(by, ())
    if not is_own and any(position in rows for rows in holds.values()):
        return False
    if state.labeled[position]:
        return position in second_opinions(state, by)
    return _would_count(state, position, by)


def _would_count(state: State, position: int, by: Person) -> bool:
    votes = state.votes_at(position)
    return position not in state.skippers and by not in votes and None not in votes


def audit_steps(
    state: State, prediction: Prediction, surest_first: np.ndarray, n: int, seed: int
) -> list[Step]:
    """The steps that freeze the predictions of the free rows, in this order, and draw n of them."""
    listed = surest_first[state.free[surest_first]]
    if not len(listed):
        return []
    classes = prediction.labels.classes[prediction.codes[listed]].tolist()
    freeze = state.step("predict", listed, classes, prediction.confidence[listed].tolist())
    number = sum(audit.is_begun for audit in state.audits) + 1
    return [freeze, sample_step(state, number, listed, n, seed)]


def sample_step(
    state: State,
    number: int,
    listed: np.ndarray,
    n: int,
    seed: int,
    drawn_before: np.ndarray | None = None,
) -> Step:
    """The step that draws n of the `listed` rows, beginning with those that were drawn before."""
    order = np.random.default_rng([seed, number]).permutation(np.sort(listed))
    if drawn_before is not None:
        order = np.append(drawn_before, order[~np.isin(order, drawn_before)])
    drawn = order[:n]
    target = target_of(state)
    n_unlisted = int((~state.labeled & ~state.mask(listed)).sum())
    budget = max(target.budget(state) - n_unlisted, 0)
    allowed = allowance(len(drawn), len(listed), budget, target.risk(number))
    return state.step("audit", drawn, details={"allowed": allowed, "find": target.find})


def remaining(state: State, plan: Plan | None) -> int:
    """The answers that the job is expected to take yet."""
    stage = stage_of(state, plan)
    if stage == "done":
        return 0
    if stage in ("audit", "review"):
        return _remaining_after_draw(state) or len(state.tied) + int(state.skipped.sum())
    if plan is None:
        return int(state.free.sum())
    answered_since = min(state.n_changes - plan.n_changes, plan.batch)
    return max(round(plan.more + plan.ending.cost - answered_since), 1)


def _remaining_after_draw(state: State) -> int:
    """Play the rest of the audit out a few times, with errors at the learner's own chances."""
    pending = state.pending
    chances = np.zeros(state.n_rows)
    if state.audits and state.settings.find is None:
        audit = state.audits[-1]
        chances[audit.positions] = (1 - audit.confidences) * _surprise(state)
    rng = np.random.default_rng(0)
    counts = []
    for _ in range(_FORECASTS if len(pending) else 1):
        is_wrong = rng.random(len(pending)) < chances[pending]
        bound = best_bound(state, hoped=pending[~is_wrong], feared=pending[is_wrong])
        counts.append(len(np.union1d(pending, review_rows(state, bound))))
    return round(np.mean(counts))


def _surprise(state: State) -> float:
    """How many times more errors the audits found than the learner expected."""
    found = float(_EXPECTED_ERRORS)
    expected = float(_EXPECTED_ERRORS)
    for audit in state.audits:
        answered = audit.drawn & (audit.right | audit.wrong)
        found += audit.wrong[answered].sum()
        expected += (1 - audit.confidences[answered]).sum()
    return found / expected
