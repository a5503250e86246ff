"""Run blocks of work on threads, with one BLAS thread each."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Generic, Protocol, TypeVar

import joblib
from tqdm import tqdm

from .process import blas_threads
from .process import one_blas_thread as one_blas_thread

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_CELLS = 2**20  # 8 MB of floats: enough to hide Python's overhead, and near the cache's size.

_this_thread = threading.local()  # On a team's threads, it has the `team` and the `jobs` in hand.


def row_blocks(n_rows: int, cells_per_row: float, cells: int = BLOCK_CELLS) -> list[slice]:
    """Cut rows into blocks of about `cells` numbers. The cut never depends on `n_jobs`."""
    step = max(1, int(cells // max(cells_per_row, 1)))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


class Mapper(Protocol):
    """A function like the built-in ``map``, which gives a list."""

    def __call__(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]: ...


def _map_in_turn(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [function(item) for item in items]


class _Job(Generic[Item, Result]):
    """The items of one `map`. Its `outer` jobs are those of the maps that it was called within."""

    def __init__(self, function: Callable[[Item], Result], items: Sequence[Item]) -> None:
        self._function = function
        self._items = items
        self.outer: tuple[_Job, ...] = getattr(_this_thread, "jobs", ())
        self.waiting = deque(range(len(items)))
        self.n_running = 0
        self.results: dict[int, Result] = {}
        self.errors: dict[int, BaseException] = {}

    def run(self, position: int) -> None:
        """Run one item on this thread."""
        jobs_before = _this_thread.jobs
        _this_thread.jobs = (*self.outer, self)
        try:
            self.results[position] = self._function(self._items[position])
        except BaseException as error:
            self.errors[position] = error
        finally:
            _this_thread.jobs = jobs_before


class _Team:
    """The threads of an outermost `map`. The maps within it share them, and start no more."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.is_stopped = False
        self.threads = ThreadPoolExecutor(size, initializer=self._join)
        self._jobs: list[_Job] = []
        self._changed = threading.Condition()

    def _join(self) -> None:
        _this_thread.team = self
        _this_thread.jobs = ()

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        job = _Job(function, items)
        with self._changed:
            self._jobs.append(job)
            self._changed.notify_all()

        # The other threads may all be busy, so a thread of the team works on its own job too.
        is_member = bool(job.outer)
        for _ in range(min(self.size, len(items)) - is_member):
            self.threads.submit(self._work)
        if is_member:
            self._work(job)
        with self._changed:
            self._changed.wait_for(lambda: self._has_ended(job))
            self._jobs.remove(job)

        if job.errors:
            raise job.errors[min(job.errors)]  # The first item's, as on one thread.
        if job.waiting:  # Only an interrupt of the outermost map stops a team that has items left.
            raise KeyboardInterrupt
        return [job.results.pop(position) for position in range(len(items))]

    def _work(self, own: _Job | None = None) -> None:
        """Run items while there are any. A thread that has its `own` job stays until that ends."""
        while True:
            with self._changed:
                while (job := self._next_job(own)) is None:
                    if own is None or self._has_ended(own):
                        return
                    self._changed.wait()
                position = job.waiting.popleft()
                job.n_running += 1
            job.run(position)
            with self._changed:
                job.n_running -= 1
                if self._has_ended(job):
                    self._changed.notify_all()

    def _next_job(self, own: _Job | None) -> _Job | None:
        """Beside its `own`, a thread helps only the jobs within it. Others may need its locks."""
        for job in self._jobs:
            if self._has_items(job) and (own is None or own is job or own in job.outer):
                return job
        return None

    def _has_items(self, job: _Job) -> bool:
        return bool(job.waiting) and not job.errors and not self.is_stopped

    def _has_ended(self, job: _Job) -> bool:
        return not job.n_running and not self._has_items(job)


@dataclass(frozen=True)
class Runner:
    """How to run blocks: on how many threads, and whether to show a bar."""

    n_jobs: int | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise ValueError(f"n_jobs must be None or a non-zero integer; got {self.n_jobs!r}.")

    @property
    def n_threads(self) -> int:
        """The thread count. None follows BLAS, which joblib and Dask limit in their workers."""
        if self.n_jobs is None:
            return blas_threads()
        if self.n_jobs > 0:
            return self.n_jobs
        return max(joblib.cpu_count() + 1 + self.n_jobs, 1)

    def bar(self, description: str | None, total: int | None = None) -> tqdm:
        """A progress bar, hidden unless asked for."""
        return tqdm(desc=description, total=total, disable=not (self.progress and description))

    @contextmanager
    def pool(self, n_items: int) -> Iterator[Mapper]:
        """A `map` that runs on the threads. Ctrl-C drops the items that have not begun."""
        with one_blas_thread():
            if n_items < 2 or self.n_threads == 1:
                yield _map_in_turn
            elif hasattr(_this_thread, "team"):
                yield _this_thread.team.map
            else:
                team = _Team(self.n_threads)
                try:
                    yield team.map
                finally:
                    team.is_stopped = True
                    team.threads.shutdown(cancel_futures=True)

    def map(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        description: str | None = None,
    ) -> list[Result]:
        """Apply `function` to each item, under a progress bar if there is a description."""
        with self.pool(len(items)) as mapped, self.bar(description, len(items)) as bar:

            def run_and_count(item: Item) -> Result:
                result = function(item)
                bar.update()
                return result

            return mapped(run_and_count, items)

    def together(self, *works: Callable[[], Any]) -> list[Any]:
        """The results of some calls that need nothing from each other."""
        return self.map(lambda work: work(), works)
