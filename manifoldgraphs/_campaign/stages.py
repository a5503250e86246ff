"""Which stage a campaign is in, which rows that stage asks for, and how many are to come."""

import numpy as np

from .people import second_opinions
from .plan import Plan
from .record import Record
from .targets import Bound, best_bound, target_of

_EXPECTED_ERRORS = 3  # The weight of the learner's own view, beside what the audits found.
_SECOND_AUDIT = 1.3  # A review's cost is known and a new audit's is a guess, so it must be cheaper.


def settled_stage(record: Record) -> str | None:
    """The stage, if it takes no plan to know it."""
    if len(record.pending):
        return "audit"
    target, bound = target_of(record), best_bound(record)
    if bound.errors <= (budget := target.budget(record)):
        return "done"
    # No audit can be smaller than one that may find no error.
    least = (1 - target.risk(len(record.audits) + 1) ** (1 / (budget + 1))) * record.free.sum()
    is_short = bound.audit is not None and len(review(record, bound)) <= _SECOND_AUDIT * least
    return "review" if is_short or not record.free.any() else None


def stage_of(record: Record, plan: Plan | None) -> str:
    """One of "learn", "draw" (an audit is due), "audit", "review" and "done"."""
    if stage := settled_stage(record):
        return stage
    plan = plan if plan and plan.fits(record) else None
    if (bound := best_bound(record)).audit is not None:
        anew = _SECOND_AUDIT * (plan.more + plan.ending.cost) if plan else np.inf
        if len(review(record, bound)) <= anew:
            return "review"
    return "draw" if plan and plan.ending.size and not plan.more else "learn"


def review(record: Record, bound: Bound) -> np.ndarray:
    """The rows that are expected to need an answer, the most doubtful first."""
    excess, free, audit = bound.errors - target_of(record).budget(record), record.free, bound.audit
    vouched, places = bound.positions[::-1], np.full(len(free), len(free))
    if audit is not None:
        places[audit.positions[audit.positions >= 0]] = np.flatnonzero(audit.positions >= 0)
    others = np.flatnonzero(free & ~record.mask(vouched))
    others = others[np.argsort(-places[others], kind="stable")]
    if audit is None or excess <= len(others):
        return others[: max(excess, 0)]
    # An answer to a vouched row helps only if it turns out to be an error.
    doubts = (1 - audit.confidences[bound.vouched[::-1]]) * _surprise(record)
    count = np.searchsorted(np.cumsum(doubts[free[vouched]]), excess - len(others)) + 1
    return np.append(others, vouched[free[vouched]][:count])


def next_rows(record: Record, plan: Plan | None, n: int, by: str | None) -> list[int]:
    """A person's own rows, then those that want a second opinion, then new ones."""
    if (stage := stage_of(record, plan)) == "done":
        return []
    opinions, holds, free = second_opinions(record, by), record.holds(), record.free
    own = [at for at in holds.pop(by, ()) if free[at] or at in opinions]
    taken = record.mask(at for rows in holds.values() for at in rows)
    pending, target = record.pending, target_of(record)
    bound = best_bound(record, hoped=pending)
    if stage in ("audit", "review"):
        if target.find is not None and len(pending):  # The likeliest first, here too.
            order = record.audits[-1].positions[::-1]
            pending = np.append(order[np.isin(order, pending)], pending)
        # Rows that are due whatever the audit finds keep people busy who have none of its rows.
        new = pending[:0] if (~taken[pending]).any() else review(record, bound)
    else:
        queue = plan.queue if plan else pending
        new = np.append(queue[free[queue]], np.flatnonzero(free & ~record.mask(queue)))
        new = new[: bound.errors - target.budget(record)]
    wanted = np.concatenate([np.array(opinions, np.intp), pending, new])
    return list(dict.fromkeys(own + wanted[~taken[wanted]][: 2 * n].tolist()))[:n]


def remaining(record: Record, plan: Plan | None) -> int:
    """The answers that the job is expected to take yet."""
    stage, pending = stage_of(record, plan), record.pending
    if stage == "done":
        return 0
    if stage in ("learn", "draw"):
        if plan is None:
            return int(record.free.sum())
        since = min(record.n_changes - plan.n_changes, plan.batch)
        return max(round(plan.more + plan.ending.cost - since), 1)
    # Play the rest of the audit out a few times, with errors at the learner's own chances.
    audit, rng, counts = record.audits[-1] if record.audits else None, np.random.default_rng(0), []
    chances = np.zeros(len(record.labeled))
    if audit is not None and target_of(record).find is None:
        chances[audit.positions] = (1 - audit.confidences) * _surprise(record)
    for _ in range(9 if len(pending) else 1):
        is_wrong = rng.random(len(pending)) < chances[pending]
        bound = best_bound(record, hoped=pending[~is_wrong], found=pending[is_wrong])
        counts.append(len(np.union1d(pending, review(record, bound))))
    return round(np.mean(counts)) or len(record.tied) + int(record.skipped.sum())


def _surprise(record: Record) -> float:
    """How many times more errors the audits found than the learner expected."""
    found = expected = float(_EXPECTED_ERRORS)
    for audit in record.audits:
        answered = audit.drawn & (audit.right | audit.wrong)
        found += audit.wrong[answered].sum()
        expected += (1 - audit.confidences[answered]).sum()
    return found / expected
