"""The one place where a campaign's state changes, and where it is decided what to ask."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from .._base.options import warn
from .._base.process import thread_safe
from .._base.stored import Stored
from .._graphs.source import Source
from .._model.prediction import Prediction
from .._selection.suggest import choose_rows
from .answers import warn_of_new_classes
from .audit import allowance
from .people import is_open_to, own_answers, second_opinions
from .plan import Plan, cheapest_ending, learning_left
from .pool import Pool
from .progress import Progress
from .record import Record
from .status import is_too_early, notes, rare_class
from .store import MemoryStore, Step
from .targets import Bound, Target, best_bound, target_of

_LEAST_BATCH = 10
_GROWTH = 0.1  # Of the labels, before the next fit.
_SECOND_AUDIT = 1.5  # A review's cost is known and a new audit's is a guess, so it must be cheaper.
_EXPECTED_ERRORS = 3  # The weight of the learner's own view, beside what the audits found.


class Desk(Stored):
    """Many threads may use it at once. No fit runs while the record or the file is locked.

    A labelling screen needs only the members from `source` on, none of which waits for a fit.
    """

    def __init__(self, store: MemoryStore, record: Record, seed: int) -> None:
        self.store, self.seed = store, seed
        self._pool, self._steps, self._record = record.pool, record.steps, record
        self._batch: tuple[set[int], int] = set(), 0

    # These are not pickled.
    _lock = cached_property(lambda _: threading.RLock())
    _planning = cached_property(lambda _: threading.Lock())
    _failures = cached_property(lambda _: list[Exception]())
    _plan: Any = cached_property(lambda _: None)
    progress = cached_property(lambda _: Progress())

    @cached_property
    def _record(self) -> Record:
        record = Record(self._pool, self._steps)
        self._steps = record.steps
        return record

    @contextmanager
    def reading(self) -> Iterator[Record]:
        """The record, with what other processes have written. Nothing changes it meanwhile."""
        with self._lock:
            with self.store.begin(self._steps) as transaction:
                self._catch_up(transaction.news)
            yield self._record.check()

    def commit(self, make: Callable[[Record], Iterable[Step]]) -> None:
        """Take the steps that `make` gives for the latest record: all of them, or none."""
        with self._lock:
            n_before = None
            try:
                with self.store.begin(self._steps, writes=True) as transaction:
                    record = self._catch_up(transaction.news).check()
                    steps, n_before = list(make(record)), len(record.steps)
                    for number, step in enumerate(steps, n_before + 1):
                        transaction.write(number, step, record.apply(step))
            except BaseException:
                if n_before is not None:
                    self.replay(self._pool, self._steps[:n_before])
                raise

    def replay(self, pool: Pool, steps: Iterable[Step]) -> None:
        """Make the record anew."""
        record = Record(pool, steps).check()
        self._pool, self._steps, self._record = pool, record.steps, record

    def _catch_up(self, news: Iterable[Step]) -> Record:
        for step in news:
            self._record.apply(step)
        return self._record

    def label(self, answers: dict[int, Any], by: str | None = None) -> None:
        """Set one person's answers. None withdraws their answer, or else their skip."""

        def steps(record: Record) -> Iterator[Step]:
            news = {at: new for at, new in answers.items() if record.answers_at(at).get(by) != new}
            blank = (at for at, new in answers.items() if new is None and at not in news)
            if back := [at for at in blank if by in record.skippers.get(at, ())]:
                yield record.step("unskip", back, author=by)
            warn_of_new_classes(record, news)
            batch, number = self._batch
            if not batch.issuperset(news) or number < record.n_rounds:
                number = record.n_rounds + 1
            if news:
                yield record.step("label", list(news), news.values(), round=number, author=by)

        if answers:
            self.commit(steps)

    def hand_out(self, positions: Any) -> list[Hashable]:
        """Some rows' names. The answers to them will make one round."""
        self._batch = set(np.asarray(positions).tolist()), self._record.n_rounds + 1
        return [self._pool.nodes[position] for position in np.asarray(positions).tolist()]

    def predict(self) -> Prediction | None:
        """The prediction from all the labels so far. Call it while the record is not locked."""
        with self.reading() as record:
            asked = record.pool, record.labels, record.n_changes
        return self.progress.prediction(*asked)

    def audit_steps(self, record: Record, prediction: Prediction, n: int) -> Iterator[Step]:
        """Freeze the predictions of the free rows, and draw n of those rows."""
        ranked = np.argsort(target_of(record).doubts(prediction), kind="stable")
        ranked = ranked[record.free[ranked]]
        if len(ranked):
            classes = prediction.labels.classes[prediction.codes[ranked]].tolist()
            yield record.step("predict", ranked, classes, prediction.confidence[ranked].tolist())
            number = sum(audit.is_begun for audit in record.audits) + 1
            yield self.sample_step(record, number, ranked, n)

    def sample_step(
        self, record: Record, number: int, frozen: np.ndarray, n: int, kept: Any = ()
    ) -> Step:
        """Draw n of the `frozen` rows, beginning with those that were drawn before."""
        order = np.random.default_rng([self.seed, number]).permutation(np.sort(frozen))
        drawn = np.append(np.array(kept, np.intp), order[~np.isin(order, kept)])[:n]
        target, others = target_of(record), int((~record.labeled & ~record.mask(frozen)).sum())
        budget = max(target.budget(record) - others, 0)
        allowed = allowance(len(drawn), len(frozen), budget, target.risk(number))
        return record.step("audit", drawn, details={"allowed": allowed, "find": target.find})

    def ask(self, n: int, by: str | None = None, wait: bool = True) -> list[Hashable]:
        """Up to n rows for a person. Unless asked to `wait`, a fit runs in a thread of its own."""
        if self._failures:
            raise self._failures.pop()
        self.refresh(n, wait)
        with self.reading() as record:
            is_due = self.stage(record) == "draw"
        if is_due:
            self._draw()
        with self.reading() as record:
            if by is None:
                return self.hand_out(self._choose(record, n, by))
            rows: list[int] = []

            def hold(record: Record) -> list[Step]:
                rows.extend(self._choose(record, n, by))
                return [record.step("hold", rows, author=by)] if rows else []

            self.commit(hold)
            return self.hand_out(rows)

    def refresh(self, n: int = _LEAST_BATCH, wait: bool = True) -> None:
        """Make a new plan if one is due. While another thread is at it, the last plan serves."""
        if self._planning.acquire(blocking=self._plan is None):
            if wait or self._plan is None:
                self._replan(n)
            else:
                threading.Thread(target=self._replan_aside, args=(n,), daemon=True).start()

    def _replan_aside(self, n: int) -> None:
        try:
            thread_safe(self._replan)(n)
        except Exception as error:  # The next call raises it.
            self._failures.append(error)

    def _replan(self, n: int) -> None:
        try:
            with self.reading() as record:
                if self._is_fresh(record) or self._settled_stage(record):
                    return
                target, pool, labels, free = (
                    target_of(record),
                    record.pool,
                    record.labels,
                    record.free,
                )
                budget = target.budget(record) - int((~record.labeled & ~free).sum())
                risk, surprise = target.risk(len(record.audits) + 1), _surprise(record, target)
                basis, n_changes = _basis(record), record.n_changes
            prediction = self.progress.prediction(pool, labels, n_changes)
            n_labels = 0 if labels is None else int(labels.labeled.sum())
            batch = max(n, _LEAST_BATCH, int(_GROWTH * n_labels))
            doubts = np.ones(len(free))
            if prediction is not None and len(prediction.labels.classes) > 1:
                doubts = np.minimum(surprise * target.doubts(prediction), 1)
            ending = cheapest_ending(doubts[free], budget, risk)
            more = learning_left(n_labels, 0, ending) if ending.size else 0
            queue = np.argsort(-doubts, kind="stable")
            if more or not ending.size:
                graph = pool.graph
                size = min(batch, len(np.setdiff1d(graph.copies, graph.copies[~free])))
                first = choose_rows(graph, graph.copies, prediction, size, ~free, self.seed)
                queue = np.append(first, queue[~np.isin(queue, first)])
            self._plan = Plan(queue, batch, more, ending, n_changes, basis)
        finally:
            self._planning.release()

    def _is_fresh(self, record: Record) -> bool:
        plan = self._plan
        return (
            plan is not None
            and plan.basis == _basis(record)
            and record.n_changes - plan.n_changes < plan.batch
        )

    def _settled_stage(self, record: Record) -> str | None:
        """The stage, if it takes no fit to know it."""
        if len(record.pending):
            return "audit"
        target = target_of(record)
        bound = best_bound(record, target)
        if bound.errors <= target.budget(record):
            return "done"
        # No audit can be smaller than one that finds no error.
        least = -np.log(target.risk(len(record.audits) + 1)) * record.free.sum()
        least /= target.budget(record) + 1
        is_short = bound.audit is not None and len(_review(record, target, bound)) <= 2 * least
        return "review" if is_short or not record.free.any() else None

    def stage(self, record: Record) -> str:
        """One of "learn", "draw" (an audit is due), "audit", "review" and "done"."""
        if stage := self._settled_stage(record):
            return stage
        plan, target = self._plan, target_of(record)
        bound, is_usable = best_bound(record, target), plan and plan.basis == _basis(record)
        if bound.audit is not None:
            anew = _SECOND_AUDIT * (plan.more + plan.ending.cost) if is_usable else np.inf
            if len(_review(record, target, bound)) <= anew:
                return "review"
        return "draw" if is_usable and plan.ending.size and not plan.more else "learn"

    def _draw(self) -> None:
        def steps(record: Record) -> Iterable[Step]:
            prediction = self.progress.last
            if self.stage(record) != "draw" or prediction is None:  # Another was first.
                return ()
            if warning := rare_class(record, prediction):
                warn(warning)
            return self.audit_steps(record, prediction, self._plan.ending.size)

        self.commit(steps)

    def _choose(self, record: Record, n: int, by: str | None) -> list[int]:
        """A person's own rows, then those that want a second opinion, then new ones."""
        stage, target, holds = self.stage(record), target_of(record), record.holds()
        if stage == "done":
            return []
        opinions = second_opinions(record, by)
        own = [at for at in holds.pop(by, ()) if record.free[at] or at in opinions]
        taken = record.mask(at for rows in holds.values() for at in rows)
        pending = record.pending
        bound = best_bound(record, target, hoped=pending)
        if stage in ("audit", "review"):  # Behind an audit's rows come those that are due anyway.
            new = _review(record, target, bound) if stage == "review" or by else pending[:0]
        else:
            new = self._plan.queue if self._plan else np.empty(0, np.intp)
            new = np.append(new, np.arange(len(new), len(taken)))  # Rows that were added since.
            new = new[record.free[new]][: bound.errors - target.budget(record)]
        wanted = np.concatenate([np.array(opinions, np.intp), pending, new])
        return list(dict.fromkeys(own + wanted[~taken[wanted]][: 2 * n].tolist()))[:n]

    def remaining(self, record: Record) -> int:
        """The answers that the job is expected to take yet, by the last plan."""
        stage, target, plan = self.stage(record), target_of(record), self._plan
        if stage in ("done", "audit", "review"):
            pending = record.pending
            review = _review(record, target, best_bound(record, target, hoped=pending))
            count = len(np.union1d(pending, review))
            if stage == "audit" and plan is not None:
                count = max(count, len(pending) + plan.ending.cost - plan.ending.size)
            return 0 if stage == "done" else max(round(count), 1)
        if plan is None:
            return int(record.free.sum())
        since = record.n_changes - plan.n_changes
        return max(round(plan.more + plan.ending.cost - min(since, plan.batch)), 1)

    @property
    def source(self) -> Source:
        """The rows' graph."""
        return Source(self._pool.graph)

    @property
    def data(self) -> Any:
        """The table that the user gave, if they gave one."""
        return self._pool.data

    def positions(self, rows: Iterable[Any]) -> list[int]:
        """Where the rows of some names stand."""
        return self._pool.positions(rows)

    def classes(self) -> list[Any]:
        """The classes that were declared, and then the others that some answer names."""
        with self.reading() as record:
            tied = (name for at in record.tied for name in record.answers_at(at).values())
            return list(dict.fromkeys([*record.classes, *tied]))

    def answers(self, by: str | None) -> dict[int, Any]:
        """A person's standing answers by position, with None for a skip. The oldest come first."""
        with self.reading() as record:
            return own_answers(record, by)

    def ties(self) -> dict[int, dict[Any, Any]]:
        """By position, the answers that are tied."""
        with self.reading() as record:
            return {at: dict(record.answers_at(at)) for at in sorted(record.tied)}

    def chances(self, position: int) -> dict[Any, float] | None:
        """A row's classes by the last fit, or None in an audit, where a hint would sway people."""
        with self.reading() as record:
            if record.audited[position]:
                return None
            last, classes = self.progress.last, set(record.classes)
        if last is None or position >= len(last.graph.nodes):
            return {}
        found = last.values_at(np.array([position]))[0].tolist()
        pairs = zip(last.labels.classes.tolist(), found, strict=True)
        return {name: chance for name, chance in pairs if name in classes}

    def wanted(self, position: int, by: str | None) -> bool:
        """Whether a row is still worth showing to a person."""
        with self.reading() as record:
            holds = record.holds()
            is_own = position in holds.pop(by, ())
            if not is_own and any(position in rows for rows in holds.values()):
                return False
            if not record.labeled[position]:
                return is_open_to(record, position, by)
            return position in second_opinions(record, by)

    def standing(self) -> tuple[str, int, int | None, list[str]]:
        """The stage, the answers so far and to come, and some sentences on where the job stands."""
        with self.reading() as record:
            stage = self.stage(record).replace("draw", "audit")
            is_early = stage == "learn" and (self._plan is None or is_too_early(record))
            n_answers = sum(map(len, record.answers.values()))
            remaining = None if is_early else self.remaining(record)
            return stage, n_answers, remaining, notes(record, stage, self.progress.last)


def _basis(record: Record) -> tuple[object, ...]:
    """If any of this changes, a plan is void."""
    return len(record.labeled), target_of(record), len(record.audits), dict(record.renamed)


def _review(record: Record, target: Target, bound: Bound) -> np.ndarray:
    """The rows that are expected to need an answer, the most doubtful first."""
    excess, free, audit = bound.errors - target.budget(record), record.free, bound.audit
    vouched, rank = bound.positions[::-1], np.full(len(free), len(free))
    if audit is not None:
        rank[audit.positions[audit.positions >= 0]] = np.flatnonzero(audit.positions >= 0)
    others = np.flatnonzero(free & ~record.mask(vouched))
    others = others[np.argsort(-rank[others], kind="stable")]
    if audit is None or excess <= len(others):
        return others[: max(excess, 0)]
    # An answer to a vouched row helps only if it turns out to be an error.
    doubts = (1 - audit.confidences[bound.vouched[::-1]]) * _surprise(record, target)
    count = np.searchsorted(np.cumsum(doubts[free[vouched]]), excess - len(others)) + 1
    return np.append(others, vouched[free[vouched]][:count])


def _surprise(record: Record, target: Target) -> float:
    """How many times more errors the audits found than the learner expected."""
    found = expected = float(_EXPECTED_ERRORS)
    for audit in record.audits:
        answered = audit.drawn & (audit.right | audit.wrong)
        found += audit.wrong[answered].sum()
        expected += (1 - audit.confidences[answered]).sum()
    return found / expected
