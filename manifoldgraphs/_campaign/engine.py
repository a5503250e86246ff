"""The thin layer around the state: locks, the file, and refits. It decides nothing itself."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np

from .._utils.options import warn
from .._utils.process import thread_safe
from .answers import Label, Person
from .asking import next_rows, open_batch, rows_to_take_over, stage_of, stage_without_plan
from .delivery import delivery_step, keeping_step, missed_delivery, revision_step
from .plan import Plan, Snapshot
from .predictor import Predictor
from .reading import warn_of_new_classes
from .state import State
from .status import rare_class_warning, reach_warning
from .steps import Intent, answer_steps, audit_steps, choice_step, split_steps
from .store import MemoryStore, Step

if TYPE_CHECKING:
    from .._learners.prediction import Prediction
    from .dataset import Dataset

LARGE = 20_000  # With fewer rows, nobody minds waiting for the graph and a fit.

Write = Callable[[Step], None]


class Engine:
    """Many threads may use it at once. No fit runs while the state or the file is locked."""

    def __init__(self, store: MemoryStore, state: State, seed: int, seeds_audits: bool) -> None:
        self.store = store
        self.seed = seed
        self.seeds_audits = seeds_audits
        self._has_warned_of_reach = False
        self.plan: Plan | None = None
        self._kept_plan: Plan | None = None
        self.predictor = Predictor()
        self.descriptions: dict[Label, str] = {}
        self._state = state
        self._lock = threading.RLock()
        self._planning = threading.Lock()
        self._failure: Exception | None = None
        self._batch_size = 20  # How many rows were last asked for at once.
        self.batch: set[int] = set()
        self.batch_round = 0

    @property
    def dataset(self) -> Dataset:
        """The rows."""
        return self._state.dataset

    @property
    def steps(self) -> list[Step]:
        """The steps that this process knows of."""
        with self._lock:
            return list(self._state.steps)

    @property
    def audit_seed(self) -> int | None:
        """None draws from fresh entropy, so that a second campaign cannot know its audit."""
        return self.seed if self.seeds_audits else None

    @contextmanager
    def reading(self) -> Iterator[State]:
        """The state, with what other processes have written. Nothing changes it meanwhile."""
        with self._lock:
            with self.store.begin(self._state.steps) as transaction:
                self._catch_up(transaction.new_steps)
            yield self._state

    @contextmanager
    def writing(self) -> Iterator[tuple[State, Write]]:
        """The latest state, and a function that takes a step. All steps are kept, or none."""

        def write(step: Step) -> None:
            if not state.has_stored_recheck:  # The default must not change once steps rest on it.
                take(state.step("settings", details={"recheck": state.settings.recheck}))
            take(step)

        def take(step: Step) -> None:
            changed_labels = state.apply(step)
            transaction.write(len(state.steps), step, changed_labels)
            _view_open_batch(state)

        with self._lock:
            state = self._state
            n_kept = None
            try:
                with self.store.begin(state.steps, writes=True) as transaction:
                    self._catch_up(transaction.new_steps)
                    n_kept = len(state.steps)
                    recheck = state.settings.recheck
                    yield state, write
            except BaseException:
                if n_kept is not None and len(state.steps) > n_kept:
                    self._state = State(state.dataset, state.steps[:n_kept], recheck)
                raise

    def _catch_up(self, new_steps: Iterable[Step]) -> None:
        for step in new_steps:
            self._state.apply(step)
        self._state.check_rows()
        _view_open_batch(self._state)

    def use_rows(self, dataset: Dataset) -> None:
        """Fold the same steps over other rows."""
        with self.reading() as old:
            state = State(dataset, old.steps, old.settings.recheck)
            state.check_rows()
            self._state = state

    def ask(self, n: int, by: Person = None, wait: bool = True) -> list[int]:
        """The positions of up to n rows for a person. Unless it may `wait`, a fit runs aside."""
        if self._failure is not None:
            failure = self._failure
            self._failure = None
            raise failure
        self._revise()
        if self.deliver():
            return []
        self._batch_size = n
        self.refresh_plan(wait)
        rows = self._hand_out(n, by)
        if wait and not rows:
            # The last plan may have run out while another thread was making the next.
            self._planning.acquire()
            self._replan()
            rows = self._hand_out(n, by)
        return rows

    def _revise(self) -> None:
        """Give a late class fresh predictions, if they are due."""
        with self.reading() as state:
            if not state.needs_revision:
                return
        prediction = self.predict()
        with self.writing() as (state, write):
            if prediction and state.needs_revision and prediction.graph is state.dataset.graph:
                write(revision_step(state, prediction))

    def deliver(self, may_upgrade: bool = False) -> bool:
        """Tell whether the job is done. If so, put its result on record, so that it stays.

        Reading a file that an old release finished does not change it, unless it `may_upgrade`.
        """
        with self.reading() as state:
            if stage_without_plan(state) != "done":
                return False
            if state.batches.is_delivered or not (state.has_stored_recheck or may_upgrade):
                return True
            must_fit = not state.labeled.all()
        prediction = self.predict() if must_fit else None
        # A finished file may well be read-only.
        with suppress(PermissionError), self.writing() as (state, write):
            if stage_without_plan(state) != "done":  # Someone has changed it during the fit.
                return False
            if not state.batches.is_delivered:
                write(delivery_step(state, prediction))
        return True

    def take_over(self, n: int, by: Person) -> list[int]:
        """Up to n rows that other people hold, for one to whom `ask` had nothing to give."""
        with self.writing() as (state, write):
            by = state.person(by)
            rows = rows_to_take_over(state, self.plan, n, by, datetime.now(UTC))
            if rows:
                write(state.step("hold", rows, author=by))
        return rows

    def _hand_out(self, n: int, by: Person) -> list[int]:
        """Draw an audit if one is due, and hold the next rows for a person."""
        with self.writing() as (state, write):
            plan = self.plan
            if plan and plan.ranking and stage_of(state, plan) == "draw":
                if warning := rare_class_warning(state, plan.ranking.prediction):
                    warn(warning)
                for step in audit_steps(state, plan, self.audit_seed):
                    write(step)
            if not self._has_warned_of_reach and (warning := reach_warning(state, plan)):
                self._has_warned_of_reach = True
                warn(warning)
            rows = next_rows(state, plan, n, state.person(by), datetime.now(UTC))
            if rows and (by is not None or state.settings.recheck):
                write(state.step("hold", rows, author=by))
            self.start_round(rows)
        self._keep_forecast(state)
        return rows

    def start_round(self, positions: Sequence[int] | np.ndarray) -> None:
        """Note that these rows were handed out together, so their answers make one round."""
        self.batch = set(map(int, positions))
        self.batch_round = self._state.n_rounds + 1

    def label(self, answers: dict[int, Label], by: Person = None) -> None:
        """Take one person's answers. None withdraws their answer, or else their skip."""
        if not answers:
            return
        with self.writing() as (state, write):
            warn_of_new_classes(state, answers)
            splits = split_steps(state, answers)
            for step in answer_steps(state, answers, state.person(by), self._round_of(answers)):
                write(step)
            for step in splits:
                write(replace(step, round=state.n_rounds))

    def choose(self, position: int, label: Label, by: Person, intent: Intent) -> None:
        """Take a choice from the screen, where a class is only made on purpose."""
        with self.writing() as (state, write):
            splits = split_steps(state, {position: label})
            round_number = self._round_of([position])
            write(choice_step(state, position, label, state.person(by), intent, round_number))
            for step in splits:
                write(replace(step, round=state.n_rounds))

    def start_from(self, labels: dict[int, Label]) -> None:
        """Set the starting labels of some rows."""
        if not labels:
            return
        with self.writing() as (state, write):
            warn_of_new_classes(state, labels)
            splits = split_steps(state, labels)
            number = state.n_rounds + 1
            write(state.step("start", list(labels), labels.values(), round_number=number))
            for step in splits:
                write(replace(step, round=number))

    def _round_of(self, positions: Iterable[int]) -> int:
        n_rounds = self._state.n_rounds
        if self.batch.issuperset(positions) and self.batch_round >= n_rounds:
            return self.batch_round
        return n_rounds + 1

    def names(self, positions: Sequence[int] | np.ndarray) -> list[Hashable]:
        """The names that the user knows some rows by."""
        return [self.dataset.nodes[position] for position in map(int, positions)]

    def predict(self) -> Prediction | None:
        """The prediction from all the labels so far. Call it while the state is not locked."""
        return self.predictor.predict(self.snapshot())

    def snapshot(self) -> Snapshot:
        """A copy of what a fit needs."""
        with self.reading() as state:
            return Snapshot.of(state)

    def refresh_plan(self, wait: bool = True) -> None:
        """Make a new plan if one is due. While another thread is at it, the last plan serves."""
        has_plan = self.plan is not None
        if not self._planning.acquire(blocking=not has_plan):
            return
        if has_plan and not wait:
            threading.Thread(target=self._replan_aside, daemon=True).start()
        else:
            self._replan()

    def _replan_aside(self) -> None:
        try:
            thread_safe(self._replan)()
        except Exception as error:  # The next `ask` raises it.
            self._failure = error

    def _replan(self) -> None:
        from .planning import make_plan  # To tell where a job stands needs no scikit-learn.

        try:
            with self.reading() as state:
                if self.plan and self.plan.serves(state, self._batch_size):
                    return
                if stage_without_plan(state):
                    return
                snapshot = Snapshot.of(state)
            belief = self.predictor.believe(snapshot)
            self.plan = make_plan(snapshot, belief, self._batch_size, self.seed)
            if len(snapshot.free) >= LARGE and self.plan.more:
                self.store.keep("next rows", {snapshot.dataset.digest: self.plan.to_json()})
        finally:
            self._planning.release()

    def _keep_forecast(self, state: State) -> None:
        """Note a new plan in the file, which can then tell the answers to go without a fit."""
        plan = self.plan
        if plan is not None and plan is not self._kept_plan and state.has_stored_recheck:
            self.store.keep("forecast", {b"last": plan.to_json()})
            self._kept_plan = plan

    def last_forecast(self) -> Plan | None:
        """The plan by which any process last asked, unless much has happened since."""
        kept = self.store.recall("forecast").get(b"last")
        if kept is None:
            return None
        plan = Plan.from_json(kept)
        with self.reading() as state:
            is_recent = 0 <= state.n_taken - plan.n_taken < 3 * plan.batch
            return plan if is_recent and plan.fits(state) else None

    def close_finished_batch(self) -> bool:
        """If the job was done before the data grew, start a batch of the added rows, and say so."""
        if missed_delivery(self._state):
            with suppress(PermissionError), self.writing() as (state, write):
                if step := missed_delivery(state):
                    write(step)
                    return True
        return False

    def start(self) -> None:
        """Build the graph. A large campaign that resumes asks one more batch by its last plan."""
        if self.close_finished_batch():
            # The new rows' answers must not move the old predictions that no audit has frozen.
            prediction = self.predict()
            with self.writing() as (state, write):
                write(keeping_step(state, prediction))
        state = self._state
        kept = (
            self.store.recall("next rows").get(self.dataset.digest)
            if state.n_rows >= LARGE
            else None
        )
        if kept is None:
            self.dataset.build_graph()
            return
        plan = Plan.from_json(kept)
        if state.n_taken - plan.n_taken < 3 * plan.batch:
            self.plan = replace(plan, queue=plan.open_rows(state), n_taken=state.n_taken)


def _view_open_batch(state: State) -> None:
    batch = open_batch(state)
    state.batches.unchecked -= set(range(batch))
    if batch != state.batch:
        state.view(batch)


def open_state(dataset: Dataset, steps: Sequence[Step]) -> State:
    """Fold stored steps. A job that a release without `recheck` finished stays done."""
    state = State(dataset, steps, recheck=False)
    if not state.has_stored_recheck:
        is_done = bool(steps) and (stage_without_plan(state) == "done" or missed_delivery(state))
        state.settings = replace(state.settings, recheck=not is_done)
    return state
