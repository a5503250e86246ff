"""Share the process among threads: BLAS's thread count and the warning filters are global."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial, wraps
from typing import ParamSpec, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_lock = threading.Lock()


class _SharedBlock:
    """A block that threads enter in any order. The first in saves, and the last out restores."""

    def __init__(self, save: Callable[[], Callable[[], object]]) -> None:
        self._save = save
        self.depth = 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with _lock:
            if not self.depth:
                self._restore = self._save()
            self.depth += 1
        try:
            yield
        finally:
            with _lock:
                self.depth -= 1
                if not self.depth:
                    self._restore()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _set_blas(limits: int | list[dict[str, object]]) -> None:
    _blas().limit(limits=limits)
    # From threadpoolctl 3.8 on, other threads cannot set a limit until this one leaves a block.
    with _blas().limit():
        pass


def _limit_blas() -> Callable[[], object]:
    """Hold BLAS to one thread, and return the function that undoes that."""
    global _usual_threads
    _usual_threads = _count_threads()
    limits = _blas().info()
    _set_blas(1)
    return partial(_set_blas, limits)


def _count_threads() -> int:
    return min((pool["num_threads"] for pool in _blas().info()), default=joblib.cpu_count())


def _save_process() -> Callable[[], object]:
    """Return the function that restores the warning filters and BLAS's limits as they are now."""
    filters = warnings.filters
    entries = list(filters)
    limits = _blas().info()
    _callers.clear()

    def restore() -> None:
        # A call on one thread leaves nothing behind, and any change meanwhile is the user's own.
        if len(_callers) > 1:
            warnings.filters = filters
            filters[:] = entries  # type: ignore[index]
            _set_blas(limits)

    return restore


_usual_threads = 1
_callers: set[int] = set()
_public_call = _SharedBlock(_save_process)

one_blas_thread = _SharedBlock(_limit_blas)
"""Holds BLAS to one thread, which also fixes the order of its sums."""


def blas_threads() -> int:
    """How many threads BLAS has when we are not holding it to one."""
    with _lock:
        if one_blas_thread.depth:
            return _usual_threads
        return _count_threads()


def thread_safe(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a public call, after which the process is as it was.

    scikit-learn, SciPy and pandas save and restore global state around their own work. When two
    threads do so at once, one restores what the other had set only for a moment.
    """

    @wraps(function)
    def guarded(*args: Arguments.args, **options: Arguments.kwargs) -> Result:
        with _public_call():
            _callers.add(threading.get_ident())
            return function(*args, **options)

    return guarded
