"""Checks of single options, with errors that name the option."""

import math
import os
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real
from pathlib import Path
from typing import TypeAlias

import numpy as np

Seed: TypeAlias = int | np.random.RandomState | None
"""``random_state=``."""

_PACKAGE = str(Path(__file__).parents[1]) + os.sep
_is_quiet = ContextVar("is_quiet", default=False)


class TooLargeError(MemoryError, ValueError):
    """A request that cannot fit in memory, refused before it starts."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of the user's code that called the package."""
    if _is_quiet.get():
        return
    frame = sys._getframe()
    level = 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def quietly() -> Iterator[None]:
    """Silence `warn` on this thread, for work that is repeated and has warned the first time."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Require one of some strings."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_flag(name: str, value: object) -> None:
    """Require True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")


def check_count(name: str, value: object, minimum: int = 1) -> None:
    """Require a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}; got {value!r}.")


def check_between(name: str, value: object, low: float, high: float = math.inf) -> None:
    """Require a number strictly between two bounds."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        bounds = f"above {low}"
        if high < math.inf:
            bounds += f" and below {high}"
        raise ValueError(f"{name} must be a number {bounds}; got {value!r}.")


def draw_seed(random_state: Seed) -> int:
    """Turn `random_state` into a seed. None is a fixed seed, so that defaults repeat."""
    from sklearn.utils import check_random_state

    if random_state is None:
        random_state = 0
    return int(check_random_state(random_state).randint(2**31 - 1))


def clamp_count(name: str, asked: int, available: int) -> int:
    """Lower a neighbour count to what the data has, with a warning."""
    if asked > available:
        warn(
            f"{name}={asked}, but each row has only {available} other distinct rows to "
            f"choose from; using {available}."
        )
    return min(int(asked), available)


def check_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse work that needs more than the machine's memory."""
    if not hasattr(os, "sysconf"):  # Windows refuses the allocation itself.
        return
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if n_bytes > memory:
        raise TooLargeError(
            f"{what} would need about {n_bytes / 1e9:,.0f} GB of memory, and this machine has "
            f"{memory / 1e9:,.0f} GB. {remedy}"
        )
