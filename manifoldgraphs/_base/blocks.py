"""Run blocks of work on threads, with one BLAS thread each."""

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
from .stored import Stored

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_CELLS = 2**20  # 8 MB of floats: enough to hide Python's overhead, and near the cache's size.


def row_blocks(n_rows: int, cells_per_row: float, cells: int = BLOCK_CELLS) -> list[slice]:
    """Cut rows into blocks of about `cells` numbers. The cut never depends on `n_jobs`."""
    step = max(1, int(cells // max(cells_per_row, 1)))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


@dataclass(frozen=True)
class Runner(Stored):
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
    def pool(self, n_items: int) -> Iterator[Callable[..., Iterator[Any]]]:
        """A `map` that runs on the threads. Ctrl-C drops the items that have not begun."""
        n_threads = min(self.n_threads, n_items)
        executor = ThreadPoolExecutor(max(n_threads, 1))
        with one_blas_thread():
            try:
                yield executor.map if n_threads > 1 else map
            finally:
                executor.shutdown(cancel_futures=True)

    def map(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        description: str | None = None,
    ) -> list[Result]:
        """Apply `function` to each item, under a progress bar if there is a description."""
        results = []
        with self.pool(len(items)) as mapped, self.bar(description, len(items)) as bar:
            for result in mapped(function, items):
                results.append(result)
                bar.update()
        return results
