"""Run blocks of work on threads, with one BLAS thread each."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeVar

import joblib
from tqdm import tqdm

from .process import blas_threads
from .process import one_blas_thread as one_blas_thread

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_CELLS = 2**20  # 8 MB of floats: enough to hide Python's overhead, and near the cache's size.


def row_blocks(n_rows: int, cells_per_row: float, cells: int = BLOCK_CELLS) -> list[slice]:
    """Cut rows into blocks of about `cells` numbers. The cut never depends on `n_jobs`."""
    step = max(1, int(cells // max(cells_per_row, 1)))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


class _Team:
    """The threads of an outermost `map`. The maps within it share them, and start no more."""

    own = threading.local()  # On a team's threads, `team` is that team.

    def __init__(self, size: int) -> None:
        self.size, self.is_stopped = size, False
        self.threads = ThreadPoolExecutor(size, "", setattr, (self.own, "team", self))

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        results: list[Any] = [None] * len(items)
        waiting, errors = deque(range(len(items))), dict[int, BaseException]()

        def work() -> None:
            while not (errors or self.is_stopped):
                try:
                    place = waiting.popleft()
                except IndexError:
                    return
                try:
                    results[place] = function(items[place])
                except BaseException as error:
                    errors[place] = error

        is_within = hasattr(self.own, "team")
        helpers = [self.threads.submit(work) for _ in range(min(self.size, len(items)) - is_within)]
        if is_within:  # The other threads may all be busy, so it waits only for those that came.
            work()
            helpers = [helper for helper in helpers if not helper.cancel()]
        for helper in helpers:
            helper.result()
        if errors or waiting:
            raise errors[min(errors)] if errors else KeyboardInterrupt
        return results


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
        return self.n_jobs if self.n_jobs > 0 else max(joblib.cpu_count() + 1 + self.n_jobs, 1)

    def bar(self, description: str | None, total: int | None = None) -> Any:
        """A progress bar, hidden unless asked for."""
        return tqdm(desc=description, total=total, disable=not (self.progress and description))

    @contextmanager
    def pool(self, n_items: int) -> Iterator[Callable[[Any, Sequence[Any]], list[Any]]]:
        """A `map` that runs on the threads. Ctrl-C drops the items that have not begun."""
        with one_blas_thread():
            if n_items < 2 or (n_threads := self.n_threads) == 1:
                yield lambda function, items: [function(item) for item in items]
            elif hasattr(_Team.own, "team"):
                yield _Team.own.team.map
            else:
                team = _Team(n_threads)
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
            return mapped(lambda item: (function(item), bar.update())[0], items)

    def together(self, *works: Callable[[], Any]) -> list[Any]:
        """The results of some calls that need nothing from each other."""
        return self.map(lambda work: work(), works)
