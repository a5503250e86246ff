"""What to ask next. These are pure functions of the state, and of the plan that a fit gave."""

from datetime import datetime, timedelta
from typing import Literal
from zlib import crc32

import numpy as np

from .answers import Person
from .audit import Audit, surprise
from .checks import LEAD, MOST_ANSWERS
from .guarantee import Bound, RecallTarget, best_bound, target_of
from .plan import Plan
from .state import State

Stage = Literal["learn", "draw", "audit", "review", "done"]
"""At "draw", learning has ended and an audit is due."""

_OVERLAP = 0.1
_GAP = 20  # A row comes again only after so many answers, while there is anything else to ask.
_LEAST_GAP = 5  # At the very end, other rows are put between to keep this much of it.
_SECOND_AUDIT = 1.3  # A review's cost is known and a new audit's is a guess, so it must be cheaper.
_AWAY = timedelta(seconds=20)  # A person who has done nothing for so long may have left.
_FORECASTS = 9
_NO_ROWS = np.empty(0, np.intp)


def next_rows(state: State, plan: Plan | None, n: int, by: Person, now: datetime) -> list[int]:
    """Up to n rows for a person: their own, then second opinions, then those of the stage."""
    return _rows_beside(state, plan, n, by, state.holds(now))


def rows_to_take_over(
    state: State, plan: Plan | None, n: int, by: Person, now: datetime
) -> list[int]:
    """Rows in other people's hands. A person's own come back only if their holder has left."""
    at_work = set()
    for step in reversed(state.steps):
        if now - datetime.fromisoformat(step.time) >= _AWAY:
            break
        at_work.add(step.author)
    kept = {
        person: [at for at in rows if by in state.votes_at(at)]
        for person, rows in state.holds(now).items()
        if person in at_work
    }
    rows = _rows_beside(state, plan, n, by, kept)
    repeats = [at for at in rows if by in state.votes_at(at)]
    # The holder works from the front, so the two meet as late as can be.
    return [at for at in reversed(rows) if at not in repeats] + repeats


def is_stuck(state: State, plan: Plan | None) -> bool:
    """Whether the target is not shown, and there is nothing to ask of anybody."""
    stage = stage_of(state, plan)
    if state.needs_revision or stage in ("draw", "done"):
        return False
    if stage == "learn" and plan is None and state.askable.any():  # A plan would ask for them.
        return False
    return not _rows_beside(state, plan, 1, None, {})


def _rows_beside(
    state: State, plan: Plan | None, n: int, by: Person, holds: dict[Person, list[int]]
) -> list[int]:
    stage = stage_of(state, plan)
    if stage == "done" or by in people_left_out(state, stage):
        return []
    own = [at for at in holds.pop(by, []) if state.in_batch[at]]
    taken = state.mask(at for rows in holds.values() for at in rows)
    opinions = [at for at in _second_opinions(state, by) if not taken[at]]

    if stage in ("audit", "review"):
        wanted = np.append(_due_rows(state), _audit_rows(state, taken))
    else:
        wanted = np.concatenate([_due_rows(state), _ties(state), _learning_rows(state, plan)])
    wanted = wanted[~taken[wanted]]
    rows = own + opinions
    if state.settings.recheck:
        wanted = _in_turn(state, wanted, by, has_colleagues=bool(holds), may_wait=bool(rows))
    return list(dict.fromkeys(rows + wanted[: 3 * n].tolist()))[:n]


def people_left_out(state: State, stage: Stage) -> list[Person]:
    """Every answer in a check is a full vote, so careless people sit out audits and reviews."""
    if stage not in ("audit", "review") or not state.own_audits:
        return []
    return state.own_audits[-1].careless


def stage_of(state: State, plan: Plan | None) -> Stage:
    """Where the job stands."""
    if stage := stage_without_plan(state):
        return stage
    if plan is not None and not plan.fits(state):
        plan = None
    bound = best_bound(state)
    if bound.audit is not None:
        cost_anew = plan.more + plan.ending.cost if plan else np.inf
        if _review_cost(state, bound) <= _reluctance(state) * cost_anew:
            return "review"
    if plan is None or plan.more or not plan.ending.size or len(_due_rows(state)):
        return "learn"
    return "draw"


def stage_without_plan(state: State) -> Stage | None:
    """The stage, if it takes no fit to know it."""
    if len(state.pending):
        return "audit"
    target = target_of(state)
    budget = target.budget(state)
    bound = best_bound(state)
    if bound.errors <= budget:
        awaits_late_class = state.needs_revision or state.late_class_rows
        return "review" if awaits_late_class else "done"
    n_listed = state.n_in_batch if state.settings.recheck else state.free.sum()
    if not n_listed:
        return "review"
    if bound.audit is None:
        return None
    # No audit can be smaller than one that may find no error.
    next_risk = target.risk(len(state.own_audits) + 1)
    smallest_audit = (1 - next_risk ** (1 / (budget + 1))) * n_listed
    return "review" if _review_cost(state, bound) <= _reluctance(state) * smallest_audit else None


def open_batch(state: State) -> int:
    """The first batch that is not done, or else the last."""
    *earlier, last = state.batches.present
    for batch in earlier:
        if (
            batch in state.batches.unchecked
            and stage_without_plan(state.in_view_of(batch)) != "done"
        ):
            return batch
    return last


def _reluctance(state: State) -> float:
    """How much cheaper a new audit must seem. Checked rows stay listed, so this alone ends them."""
    return _SECOND_AUDIT ** (len(state.own_audits) if state.settings.recheck else 1)


def _second_opinions(state: State, by: Person) -> list[int]:
    """The rows that only other people have answered: ties, and then the share of overlap."""
    settings = state.settings
    if settings.recheck and state.own_audits:  # The audit then says what needs another answer.
        return []
    rows = sorted(state.tied)
    overlap = _OVERLAP * settings.recheck if settings.overlap is None else settings.overlap
    if by is not None and overlap:
        # A hash of the row's name decides, so that every process picks the same rows.
        keys = state.dataset.keys
        answered_once = np.flatnonzero((state.n_answers == 1) & (state.last_answer >= 0)).tolist()
        rows += [at for at in answered_once if crc32(repr(keys[at]).encode()) < overlap * 2**32]
    unasked = (at for at in rows if not state.votes_at(at).keys() & {by, None})
    return [at for at in unasked if state.in_batch[at] and at not in state.skippers]


def _due_rows(state: State) -> np.ndarray:
    """The rows that need another answer in any stage: for a late class, and to confirm a find."""
    rows = state.late_class_rows
    if state.settings.recheck:
        target = target_of(state)
        if isinstance(target, RecallTarget):
            unconfirmed = set(target.labeled(state)).difference(target.found(state))
            rows += sorted(at for at in unconfirmed if state.n_answers[at] < MOST_ANSWERS)
    return np.array([at for at in rows if at not in state.skippers], np.intp)


def _ties(state: State) -> np.ndarray:
    ties = np.array(sorted(state.tied), np.intp)
    return ties[state.askable[ties]]


def _learning_rows(state: State, plan: Plan | None) -> np.ndarray:
    """The plan's queue and then all other free rows, but no more than would end the job."""
    queue = plan.open_rows(state) if plan else _NO_ROWS
    rows = np.append(queue, np.flatnonzero(state.free & ~state.mask(queue)))
    return rows[: best_bound(state).errors - target_of(state).budget(state)]


def _audit_rows(state: State, taken: np.ndarray) -> np.ndarray:
    """The open rows of the sample, and the rows that are due whatever it finds."""
    pending = state.pending
    audit = state.audits[-1] if state.audits else None
    if audit is not None and (audit.find is not None or audit.checks is not None):
        # Finds and disputes then come early, and the surer rows lie between their repeats.
        doubtful_first = audit.positions[::-1]
        ranked = doubtful_first[np.isin(doubtful_first, pending)]
        pending = np.append(ranked, pending[~np.isin(pending, ranked)])
    if not state.settings.recheck and not taken[pending].all():
        return pending
    return np.append(pending, review_rows(state, best_bound(state, hoped=pending)))


def _in_turn(
    state: State, wanted: np.ndarray, by: Person, has_colleagues: bool, may_wait: bool
) -> np.ndarray:
    """Keep a repeated question far from the last, and for another person, where that can be done.

    One who is asked again soon will only repeat what they said.
    """
    ages = state.n_taken - state.last_answer[wanted]
    is_own = np.zeros(len(wanted), bool)
    answered = np.flatnonzero(np.isfinite(ages))
    is_own[answered] = [state.answers_at(at)[-1].person == by for at in wanted[answered].tolist()]
    is_ready = (ages > _GAP) & ~(is_own & has_colleagues)
    if is_ready.any() or may_wait:
        return wanted[is_ready]
    if not is_own.all():
        wanted, ages = wanted[~is_own], ages[~is_own]
    order = np.argsort(-ages, kind="stable")
    # The rows before one in the same batch lie between its answers too.
    least_gap = (ages[order] + np.arange(len(order))).min(initial=np.inf) - 1
    if least_gap >= _LEAST_GAP or not is_own.all():
        return wanted[order]
    bound = best_bound(state)
    if bound.audit is None or bound.audit.checks is None:
        return wanted[order]
    unchecked = bound.positions[bound.audit.checks.n_fresh[bound.positions] == 0]
    fillers = unchecked[state.free[unchecked]][: int(_LEAST_GAP - least_gap)]
    return np.append(fillers, wanted[order])


def review_rows(state: State, bound: Bound) -> np.ndarray:
    """The rows that are expected to need an answer, the most doubtful first."""
    excess = bound.errors - target_of(state).budget(state)
    audit = bound.audit
    if excess <= 0 or (audit is None and state.settings.recheck):
        return _NO_ROWS
    if audit is not None and audit.checks is not None:
        return _rows_to_check(state, bound, audit, excess)
    can_ask = state.free | state.mask(state.stale - state.skippers.keys())
    unproven = np.flatnonzero(bound.unproven & can_ask)
    if audit is None:
        return unproven[:excess]
    places = np.full(state.n_rows, state.n_rows)  # Rows that are not in the list come first.
    listed = np.flatnonzero(audit.positions >= 0)
    places[audit.positions[listed]] = listed
    unproven = unproven[np.argsort(-places[unproven], kind="stable")]
    if excess <= len(unproven):
        return unproven[:excess]
    vouched = bound.vouched[can_ask[bound.positions]][::-1]
    count = _rows_to_find(state, audit, vouched, excess - len(unproven))
    return np.append(unproven, audit.positions[vouched[:count]])


def _rows_to_check(state: State, bound: Bound, audit: Audit, excess: int) -> np.ndarray:
    """Changed labels to confirm, then disputes, then the unchecked rows that may be wrong."""
    checks = audit.checks
    assert checks is not None
    can_ask = (checks.n_fresh < MOST_ANSWERS) & ~state.mask(state.skippers)
    unproven = np.flatnonzero(bound.unproven & can_ask)
    unproven = unproven[np.argsort(checks.n_fresh[unproven] == 0, kind="stable")]
    is_hopeless = (bound.unproven & ~can_ask).sum() > target_of(state).budget(state)
    if excess <= len(unproven) or is_hopeless:
        return unproven[:excess]

    vouched = bound.vouched[can_ask[bound.positions]][::-1]
    disputed = vouched[checks.is_disputed[vouched]]
    is_new = checks.n_fresh[audit.positions[vouched]] == 0
    # A label in dispute is overturned about one time in two.
    n_begun = checks.is_changed[unproven].sum() + len(disputed)
    n_to_find = excess - len(unproven) - n_begun / 2
    count = _rows_to_find(state, audit, vouched[is_new], n_to_find) if n_to_find > 0 else 0
    places = np.append(disputed, vouched[is_new][:count])
    if count > is_new.sum():  # The last resort is to settle every row.
        places = np.append(places, vouched[~is_new & ~checks.is_disputed[vouched]])
    return np.append(unproven, audit.positions[places])


def _rows_to_find(state: State, audit: Audit, places: np.ndarray, n_errors: float) -> int:
    """How many of these vouched rows should hold so many errors. Only finding one helps."""
    chances = (1 - audit.confidences[places]) * surprise(state.own_audits, for_review=True)
    return int(np.searchsorted(np.cumsum(chances), n_errors)) + 1


def _review_cost(state: State, bound: Bound) -> float:
    return _cost(state, bound, review_rows(state, bound))


def _cost(state: State, bound: Bound, rows: np.ndarray) -> float:
    """The answers that some rows are expected to take after an audit."""
    audit = bound.audit
    if audit is None or audit.checks is None:
        return len(rows)
    n_fresh = audit.checks.n_fresh
    is_listed = state.mask(audit.positions[audit.positions >= 0])
    is_plain = (is_listed & (n_fresh == 0) & ~audit.checks.is_changed)[rows]
    # The latest checks tell best what the next will take, and ten of one answer each start it off.
    checked = np.flatnonzero(n_fresh)
    latest = checked[np.argsort(state.last_answer[checked])[-100:]]
    usual = (n_fresh[latest].sum() + 10) / (len(latest) + 10)
    to_settle = np.maximum(LEAD - n_fresh[rows], 1)
    return float(np.where(is_plain, usual, to_settle).sum())


def is_wanted(state: State, position: int, by: Person, now: datetime) -> bool:
    """Whether a row that a person was handed still needs their answer."""
    holds = state.holds(now)
    is_own = position in holds.pop(by, ())
    if not is_own and any(position in rows for rows in holds.values()):
        return False
    return state.awaits(position, by)


def remaining(state: State, plan: Plan | None) -> int:
    """The answers that the job is expected to take yet."""
    stage = stage_of(state, plan)
    if stage == "done":
        return 0
    if stage in ("audit", "review"):
        n_left_over = len(state.tied) + int(state.skipped.sum()) + state.needs_revision
        n_due = len(state.late_class_rows)
        return max(_remaining_after_draw(state) + len(state.open_probes), n_due) or n_left_over
    if plan is None:
        return int(state.askable.sum())
    answered_since = min(state.n_taken - plan.n_taken, plan.batch)
    return max(round(plan.more + plan.ending.cost - answered_since), 1)


def _remaining_after_draw(state: State) -> int:
    """Play the rest of the audit out a few times, with errors at the learner's own chances."""
    pending = state.pending
    chances = np.zeros(state.n_rows)
    if state.audits and state.settings.find is None:
        audit = state.audits[-1]
        chances[audit.positions] = (1 - audit.confidences) * surprise(
            state.own_audits, for_review=True
        )
    rng = np.random.default_rng(0)
    costs = []
    for _ in range(_FORECASTS if len(pending) else 1):
        is_wrong = rng.random(len(pending)) < chances[pending]
        bound = best_bound(state, hoped=pending[~is_wrong], feared=pending[is_wrong])
        costs.append(_cost(state, bound, np.union1d(pending, review_rows(state, bound))))
    return round(np.mean(costs))
