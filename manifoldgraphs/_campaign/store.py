"""Where a campaign's steps are kept: in memory, or in SQLite. See docs/campaign-file.md."""

import json
import sqlite3
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import repeat
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .._base.stored import Stored

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"mgcp")
_PATIENCE = 60  # Seconds to wait for another process, which may be writing a large audit.

# `row` and `label` have no type, so that SQLite keeps 7 and "7" apart.
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    "CREATE TABLE steps (id INTEGER PRIMARY KEY, time TEXT NOT NULL, action TEXT NOT NULL, "
    "round INTEGER NOT NULL)",
    "CREATE TABLE entries (step INTEGER NOT NULL REFERENCES steps, place INTEGER NOT NULL, "
    "row NOT NULL, label, confidence REAL, fingerprint INTEGER, PRIMARY KEY (step, place)) "
    "WITHOUT ROWID",
    "CREATE VIEW labels AS SELECT row, label, time FROM (SELECT row, label, time, "
    "row_number() OVER (PARTITION BY row ORDER BY step DESC) AS age "
    "FROM entries JOIN steps ON step = id WHERE action = 'label') "
    "WHERE age = 1 AND label IS NOT NULL",
)


@dataclass(frozen=True, eq=False)
class Step(Stored):
    """One thing that was done to some rows: "label", "skip", "predict" or "audit".

    An audit is two steps: the predictions, surest first, and then the rows that were drawn.
    """

    action: str
    round: int
    rows: tuple[Hashable, ...]
    labels: tuple[Any, ...]
    confidences: tuple[float | None, ...]
    fingerprints: tuple[int | None, ...]
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="microseconds"))


Steps: TypeAlias = tuple[Step, ...]


class MemoryStore(Stored):
    """The steps that the campaign already knows are all there are."""

    def read(self, known: Steps) -> Steps:
        """The known steps, and those that others have added."""
        return known

    def append(self, known: Steps, make: Callable[[Steps], Steps]) -> Steps:
        """Add, all or nothing, the steps that `make` gives for those so far; return them all."""
        return known + make(known)


@dataclass(frozen=True)
class FileStore(MemoryStore):
    """Each call is one transaction on a connection of its own, so nothing is ever left open."""

    path: Path

    @classmethod
    def open(cls, path: Any) -> "FileStore":
        """Make the file if it is missing or empty."""
        store = cls(Path(path).expanduser().absolute())
        if not store.path.parent.is_dir():
            raise FileNotFoundError(f"There is no folder {store.path.parent} for the labels.")
        with store._transaction("DEFERRED", "rwc") as db:
            is_new = store._is_empty(db)
        if is_new:
            with store._transaction("IMMEDIATE") as db:
                for statement in _SCHEMA if store._is_empty(db) else ():
                    db.execute(statement)
        return store

    def read(self, known: Steps) -> Steps:
        with self._transaction("DEFERRED") as db:
            return self._read(db, known)

    def append(self, known: Steps, make: Callable[[Steps], Steps]) -> Steps:
        with self._transaction("IMMEDIATE") as db:
            known = self._read(db, known)
            new = make(known)
            for number, step in enumerate(new, len(known) + 1):
                head = number, step.time, step.action, step.round
                db.execute("INSERT INTO steps VALUES (?, ?, ?, ?)", head)
                names = map(_to_sql, step.rows), map(_to_sql, step.labels)
                places = repeat(number), range(len(step.rows))
                entries = zip(*places, *names, step.confidences, step.fingerprints, strict=False)
                db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)", entries)
        return known + new

    def _is_empty(self, db: sqlite3.Connection) -> bool:
        db.execute("PRAGMA application_id").fetchone()  # Takes a lock, and undoes a torn write.
        return self.path.stat().st_size == 0

    def _read(self, db: sqlite3.Connection, known: Steps) -> Steps:
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise self._foreign()
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise ValueError(
                f"{self.path} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade manifoldgraphs to open this newer file."
            )
        query = "SELECT id, time, action, round FROM steps WHERE id >= ? ORDER BY id"
        heads = db.execute(query, (len(known),)).fetchall()
        if known and (not heads or heads.pop(0)[1] != known[-1].time):
            raise ValueError(f"{self.path} was replaced while it was in use. Open it again.")
        query = (
            "SELECT row, label, confidence, fingerprint FROM entries WHERE step = ? ORDER BY place"
        )
        new = []
        for number, time, action, in_round in heads:
            rows, labels, confidences, prints = zip(*db.execute(query, (number,)), strict=True)
            rows, labels = tuple(map(_from_sql, rows)), tuple(map(_from_sql, labels))
            new.append(Step(action, in_round, rows, labels, confidences, prints, time))
        return known + tuple(new)

    @contextmanager
    def _transaction(self, kind: str, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        address = f"{self.path.as_uri()}?mode={mode}"
        try:
            with closing(sqlite3.connect(address, _PATIENCE, isolation_level=None, uri=True)) as db:
                db.execute("PRAGMA synchronous = EXTRA")  # A commit then outlasts a power cut.
                db.execute(f"BEGIN {kind}")
                yield db
                db.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorname", "")
            if code == "SQLITE_NOTADB":
                raise self._foreign() from error
            if code.startswith("SQLITE_READONLY"):
                message = f"{self.path} or its folder is read-only. Nothing was changed."
                raise PermissionError(message) from error
            hint = " The disk may be full." if code == "SQLITE_IOERR_WRITE" else ""
            raise OSError(f"Cannot use {self.path}: {error}.{hint} Nothing was changed.") from error

    def _foreign(self) -> ValueError:
        return ValueError(f"{self.path} is not a campaign file. It was left as it is.")


def portable(name: Any) -> Hashable:
    """A row's name as the file gives it back. Such a thing as a date is known by its text."""
    if isinstance(name, str | int | float):
        return name
    if isinstance(name, np.number | np.bool_):
        return name.item()
    if isinstance(name, tuple):
        return tuple(map(portable, name))
    if isinstance(name, frozenset):
        return "frozenset", *sorted(map(portable, name), key=repr)
    if type(name).__repr__ is object.__repr__ and type(name).__str__ is object.__str__:
        raise TypeError(
            f"A file cannot name the row {name!r}, as it has no text that would be the same next "
            "time. Name the rows with numbers or strings."
        )
    return "text", str(name)


def _to_sql(value: Any) -> Any:
    """What SQLite has no type for becomes JSON, in a blob so that it cannot pass for text."""
    if value is None or isinstance(value, str | float):
        return value
    if isinstance(value, int) and not isinstance(value, bool) and abs(value) < 2**63:
        return value
    return json.dumps(value, default=_plain).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, np.number | np.bool_):
        return value.item()
    raise TypeError(f"A file cannot hold the class {value!r}. Use strings or whole numbers.")


def _from_sql(value: Any) -> Any:
    return _tuples(json.loads(value)) if isinstance(value, bytes) else value


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
