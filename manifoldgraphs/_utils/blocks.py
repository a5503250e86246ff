"""Run blocks of work on threads, with one BLAS thread each."""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Protocol, TypeVar

import joblib
from tqdm import tqdm

from .process import blas_threads
from .process import one_blas_thread as one_blas_thread

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_CELLS = 2**20  # 8 MB of floats: enough to hide Python's overhead, and near the cache's size.

_this_thread = threading.local()  # On a team's threads, its `team` is that team.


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


class _Team:
    """The threads of an outermost `map`. The maps within it share them, and start no more."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.is_stopped = False
        self.threads = ThreadPoolExecutor(size, initializer=self._join)

    def _join(self) -> None:
        _this_thread.team = self

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        waiting = deque(range(len(items)))
        results: dict[int, Result] = {}
        errors: dict[int, BaseException] = {}

        def work() -> None:
            while not (errors or self.is_stopped):
                try:
                    position = waiting.popleft()
                except IndexError:
                    return
                try:
                    results[position] = function(items[position])
                except BaseException as error:
                    errors[position] = error

        n_threads = min(self.size, len(items))
        if hasattr(_this_thread, "team"):
            # The other threads may all be busy, so this one works too, and then waits only for
            # those that have begun.
            # A cancelled offer stays in the queue until a thread is free, so it must not keep
            # the items and results alive.
            offer = weakref.proxy(work)
            offered = [self.threads.submit(offer) for _ in range(n_threads - 1)]
            work()
            running = [future for future in offered if not future.cancel()]
        else:
            running = [self.threads.submit(work) for _ in range(n_threads)]
        for future in running:
            future.result()

        if errors:
            raise errors[min(errors)]  # The first item's, as on one thread.
        if waiting:  # Only an interrupt of the outermost map stops a team that has items left.
            raise KeyboardInterrupt
        return [results[position] for position in range(len(items))]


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
