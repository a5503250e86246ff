"""Each person's next rows. More are fetched while they work, so that nobody waits for a fit."""

import threading
import time
from collections.abc import Iterable
from datetime import UTC, datetime

from .._utils.process import thread_safe
from .asking import is_wanted, stage_without_plan
from .engine import Engine

_PATIENCE = 0.15  # Seconds to wait for rows, before the screen is told to come back.
_IDLE = 3.0  # Seconds before a campaign that had no row is asked again.


class Queue:
    """One person's next rows, and the thread that is fetching more.

    `error` says why the last fetch failed.
    """

    def __init__(self, engine: Engine, by: str, batch_size: int) -> None:
        self.error: str | None = None
        self._engine = engine
        self._by = by
        self._batch_size = batch_size
        self._rows: list[int] = []
        self._fetching: threading.Thread | None = None
        self._idle_until = 0.0
        self._is_woken = False
        self._lock = threading.Lock()

    @property
    def is_busy(self) -> bool:
        """Whether rows are there, on their way, or yet to be asked for."""
        with self._lock:
            return bool(self._rows) or time.monotonic() > self._idle_until

    def first(self) -> int | None:
        """The row to show now."""
        with self._lock:
            self._rows = self._still_wanted(self._rows)
            is_low = len(self._rows) <= self._batch_size // 2
            if is_low and self._fetching is None and time.monotonic() > self._idle_until:
                self._is_woken = False
                is_empty = not self._rows
                self._fetching = threading.Thread(target=self._fetch, args=[is_empty], daemon=True)
                self._fetching.start()
            fetching = self._fetching
        if fetching and not self._rows:
            fetching.join(_PATIENCE)
        return next(iter(self._still_wanted(self._rows[:1])), None)

    def put_back(self, position: int) -> None:
        """Make a row the first."""
        with self._lock:
            self._rows = list(dict.fromkeys([position, *self._rows]))

    def wake(self) -> None:
        """Ask again without delay, since something has changed."""
        with self._lock:
            self._idle_until = 0
            self._is_woken = True  # A fetch that is under way may not have seen the change.

    def _fetch(self, is_empty: bool) -> None:
        self.error = None
        try:
            fetched = self._ask(is_empty)
        except Exception as error:
            fetched = []
            self.error = str(error) or type(error).__name__
        with self._lock:
            on_screen = self._rows[:1]
            self._rows = list(dict.fromkeys(on_screen + fetched))
            self._fetching = None
            is_idle = is_empty and not fetched and not self._is_woken
            self._idle_until = time.monotonic() + _IDLE if is_idle else 0

    @thread_safe
    def _ask(self, is_empty: bool) -> list[int]:
        rows = self._engine.ask(self._batch_size, self._by, wait=False)
        if rows or not is_empty:
            return rows
        # The person has nothing to do anyway, so it costs nothing to wait for the next plan.
        rows = self._engine.ask(self._batch_size, self._by)
        return rows or self._engine.take_over(self._batch_size, self._by)

    def _still_wanted(self, positions: Iterable[int]) -> list[int]:
        with self._engine.reading() as state:
            if stage_without_plan(state) == "done":
                return []
            by = state.person(self._by)
            now = datetime.now(UTC)
            return [at for at in positions if is_wanted(state, at, by, now)]
