"""The one place where a campaign's state changes, and where it is decided what to ask."""

import json
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._estimators.graph_classifier import GraphClassifier
from .._graph.fitted import FittedGraph
from .._graph.saved import SavedGraph
from .._inputs.features import Rows
from .._learners.methods.method import Method
from .._learners.prediction import Prediction
from .._networkx.source import Source
from .._utils.options import warn
from .._utils.process import thread_safe
from .._utils.stored import own_fields
from .answers import warn_of_new_classes
from .audit import allowance
from .people import is_open_to, own_answers, second_opinions
from .plan import Ending, Plan, Planner
from .pool import GraphWithCopies, Pool
from .progress import Progress, Question
from .record import Record
from .saved import SavedCampaign
from .stages import next_rows, remaining, settled_stage, stage_of
from .status import is_too_early, notes, rare_class
from .store import FileStore, MemoryStore, Step
from .targets import target_of

LARGE = 20_000  # With fewer rows, nobody minds waiting for the graph and a fit.


class Desk:
    """Many threads may use it at once. No fit runs while the record or the file is locked.

    A labelling screen needs only the members from `source` on, none of which waits for a fit.
    """

    def __init__(self, store: MemoryStore, record: Record, seed: int) -> None:
        self.store, self.seed = store, seed
        self._pool, self._steps, self._record = record.pool, record.steps, record
        self._batch: tuple[set[int], int] = set(), 0
        _ = self._lock, self._planning, self.progress  # Before two threads can each make one.

    _size = 20  # How many rows were last asked for at once.

    __getstate__ = own_fields

    # These are not pickled.
    _lock = cached_property(lambda _: threading.RLock())
    _planning = cached_property(lambda _: threading.Lock())
    _failures = cached_property(lambda _: list[Exception]())
    plan: Any = cached_property(lambda _: None)
    progress = cached_property(lambda _: Progress())

    @cached_property
    def _record(self) -> Record:
        record = Record(self._pool, self._steps)
        self._steps = record.steps
        return record

    def saved(self) -> SavedCampaign:
        """What a pickle records."""
        pool = self._pool
        if pool.built is None:
            assert pool.rows is not None
            graph = SavedGraph(pool.nodes, pool.rows.values)
        else:
            graph = SavedGraph.of(pool.built)
        # A campaign that began from a result or a model learns with the settings that it was lent.
        estimator, learner = pool.estimator, getattr(pool.learner, "blend", pool.learner)
        if isinstance(estimator, GraphClassifier) and isinstance(learner, Method):
            estimator = copy(estimator)
            estimator.method = learner.name
            estimator.class_prior = learner.class_prior
            estimator.alpha = getattr(learner, "alpha", None)
        return SavedCampaign(
            steps=self._steps,
            seed=self.seed,
            path=getattr(self.store, "path", None),
            batch=self._batch[0],
            batch_round=self._batch[1],
            graph=graph,
            estimator=estimator,
            reader=pool.reader,
            hints=getattr(learner, "hints", {}),
            unlabeled=pool.unlabeled,
            fingerprints=pool.fingerprints,
            empty=getattr(pool.rows, "empty", None),
            copies=getattr(pool.built, "groups", None),
            data=pool.data if pool.keeps_data else None,
        )

    @classmethod
    def open(cls, saved: SavedCampaign) -> "Desk":
        """The desk of a pickle whose cache was dropped."""
        learner, nodes = saved.estimator._learner(), saved.graph.nodes
        if saved.hints:
            learner = replace(learner, hints=saved.hints)
        filed = saved.path is not None
        reader = saved.reader or saved.estimator
        pool = Pool(nodes, learner, saved.reader, saved.unlabeled, filed, saved.fingerprints)
        pool.estimator = saved.estimator
        pool.data = saved.data
        pool.keeps_data = saved.data is not None
        if saved.graph.weights is None:
            values = saved.graph.rows
            pool.rows = Rows(values, values, nodes, getattr(reader, "_encoder", None), saved.empty)
        else:
            pool.built = saved.graph.open()
        if saved.copies is not None:
            kept = {each.name: getattr(pool.built, each.name) for each in fields(FittedGraph)}
            pool.built = GraphWithCopies(**kept, groups=saved.copies)
        store = MemoryStore() if saved.path is None else FileStore(saved.path)
        desk = cls(store, Record(pool, saved.steps), saved.seed)
        desk._batch = saved.batch, saved.batch_round
        return desk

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
            question = Question.of(record)
        return self.progress.prediction(question)

    def audit_steps(
        self, record: Record, prediction: Prediction, ranked: np.ndarray, n: int
    ) -> Iterator[Step]:
        """Freeze the predictions of the free rows, in the order `ranked`, and draw n of those."""
        if len(ranked := ranked[record.free[ranked]]):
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
        self._size = n
        self.refresh(wait)
        rows: list[int] = []

        def hold(record: Record) -> list[Step]:
            rows.extend(next_rows(record, self.plan, n, by))
            return [record.step("hold", rows, author=by)] if rows else []

        with self.reading() as record:
            if stage_of(record, self.plan) == "draw":
                self.commit(self._due_audit)
            if by is None:
                return self.hand_out(next_rows(record, self.plan, n, by))
            self.commit(hold)
            return self.hand_out(rows)

    def _due_audit(self, record: Record) -> Iterable[Step]:
        plan, prediction = self.plan, self.progress.last
        if stage_of(record, plan) != "draw" or prediction is None:  # Another process was first.
            return ()
        if warning := rare_class(record, prediction):
            warn(warning)
        return self.audit_steps(record, prediction, plan.queue[::-1], plan.ending.size)

    def refresh(self, wait: bool = True) -> None:
        """Make a new plan if one is due. While another thread is at it, the last plan serves."""
        if self._planning.acquire(blocking=self.plan is None):
            if wait or self.plan is None:
                self._replan()
            else:
                threading.Thread(target=self._replan_aside, daemon=True).start()

    def _replan_aside(self) -> None:
        try:
            thread_safe(self._replan)()
        except Exception as error:  # The next call raises it.
            self._failures.append(error)

    def _replan(self) -> None:
        try:
            with self.reading() as record:
                plan, pool = self.plan, record.pool
                is_fresh = (
                    plan and max(record.n_changes - plan.n_changes + 1, self._size) <= plan.batch
                )
                if (is_fresh and plan.fits(record)) or settled_stage(record):
                    return
                planner, question = Planner(record), Question.of(record)
            prediction = self.progress.prediction(question)
            self.plan = plan = planner.plan(pool.graph, prediction, self._size, self.seed)
            if len(pool.nodes) >= LARGE and plan.more:
                kept = vars(plan) | {"queue": plan.queue[: 10 * plan.batch].tolist()}
                self.store.keep("plan", {pool.digest: json.dumps(kept).encode()})
        finally:
            self._planning.release()

    def start(self) -> None:
        """Build the graph. A large campaign that resumes asks one more batch by its last plan."""
        pool, record = self._pool, self._record
        if len(pool.nodes) < LARGE or not (kept := self.store.recall("plan").get(pool.digest)):
            _ = pool.graph
            return
        fields = json.loads(kept)
        fields |= {"queue": np.array(fields["queue"], np.intp), "ending": Ending(*fields["ending"])}
        if record.n_changes - fields["n_changes"] < 3 * fields["batch"]:
            self.plan = Plan(**fields | {"n_changes": record.n_changes})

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
            stage = stage_of(record, self.plan).replace("draw", "audit")
            is_early = stage == "learn" and (self.plan is None or is_too_early(record))
            n_answers = sum(map(len, record.answers.values()))
            left = None if is_early else remaining(record, self.plan)
            return stage, n_answers, left, notes(record, stage, self.progress.last)
