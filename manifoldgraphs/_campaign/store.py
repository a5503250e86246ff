"""Where a campaign's steps are kept: in memory, or in SQLite. docs/storage.md gives the format."""

import json
import os
import re
import sqlite3
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

import numpy as np

from .._utils.stored import Stored

FORMAT_VERSION = 3
_APPLICATION_ID = int.from_bytes(b"mgcp")
_PATIENCE = 60  # Seconds to wait for another process, which may be writing a large audit.
_SURROGATE = re.compile("[\ud800-\udfff]")  # Half of an emoji, which UTF-8 cannot hold.

# The statements that lead from each version to the next. `row` and `label` have no type, so that
# SQLite keeps 7 and "7" apart.
_MIGRATIONS = (
    (
        f"PRAGMA application_id = {_APPLICATION_ID}",
        "CREATE TABLE steps (id INTEGER PRIMARY KEY, time TEXT NOT NULL, action TEXT NOT NULL, "
        "round INTEGER NOT NULL)",
        "CREATE TABLE entries (step INTEGER NOT NULL REFERENCES steps, place INTEGER NOT NULL, "
        "row NOT NULL, label, confidence REAL, fingerprint INTEGER, PRIMARY KEY (step, place)) "
        "WITHOUT ROWID",
        "CREATE VIEW labels AS SELECT NULL AS row, NULL AS label, NULL AS time WHERE 0",
    ),
    (
        "ALTER TABLE steps ADD COLUMN author TEXT",
        "ALTER TABLE steps ADD COLUMN details TEXT",
        "CREATE TABLE decided (row PRIMARY KEY NOT NULL, label NOT NULL, time TEXT NOT NULL)",
        "INSERT INTO decided SELECT row, label, time FROM labels",
        "DROP VIEW labels",
        "CREATE VIEW labels AS SELECT row, label, time FROM decided",
        "CREATE TABLE cache (name TEXT, key BLOB, value BLOB NOT NULL, PRIMARY KEY (name, key))",
    ),
    (),  # Version 3 has the same tables, with more kinds of step.
)


@dataclass(frozen=True, eq=False)
class Step(Stored):
    """One thing that was done, mostly to some rows. `State.apply` says what each action does."""

    action: str
    round: int
    rows: tuple[Hashable, ...] = ()
    labels: tuple[Hashable, ...] = ()
    confidences: tuple[float | None, ...] = ()
    fingerprints: tuple[int | None, ...] = ()
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="microseconds"))
    author: str | None = None
    details: Any = None


class Transaction:
    """The steps that others have added, and a way to add more. Without a file it does nothing."""

    def __init__(self, new_steps: Sequence[Step], db: sqlite3.Connection | None) -> None:
        self.new_steps = new_steps
        self._db = db

    def write(self, number: int, step: Step, decided: Mapping[Hashable, Hashable]) -> None:
        """Add a step, and the labels that rows have because of it."""
        db = self._db
        if db is None:
            return
        _migrate(db)
        details = None if step.details is None else json.dumps(step.details, default=_plain)
        head = number, step.time, step.action, step.round, _to_sql(step.author), details
        db.execute("INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?)", head)
        entries = zip(step.rows, step.labels, step.confidences, step.fingerprints, strict=True)
        db.executemany(
            "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)",
            (
                (number, place, _to_sql(row), _to_sql(label), confidence, fingerprint)
                for place, (row, label, confidence, fingerprint) in enumerate(entries)
            ),
        )
        for row, label in decided.items():
            db.execute("DELETE FROM decided WHERE row = ?", (_to_sql(row),))
            if label is not None:
                line = _to_sql(row), _to_sql(label), step.time
                db.execute("INSERT INTO decided VALUES (?, ?, ?)", line)


class MemoryStore:
    """The steps that the campaign already knows are all there are."""

    @contextmanager
    def begin(self, known: Sequence[Step], writes: bool = False) -> Iterator[Transaction]:
        """All or nothing. If it `writes`, no other process can cut in."""
        yield Transaction((), None)

    def steps(self) -> Sequence[Step]:
        """All the steps that are stored."""
        with self.begin(()) as transaction:
            return transaction.new_steps

    def recall(self, name: str) -> dict[bytes, bytes]:
        """Work that was kept so that it need not be done again."""
        return {}

    def keep(self, name: str, values: Mapping[bytes, bytes]) -> None:
        """Keep such work, unless the file is read-only."""


@dataclass(frozen=True)
class FileStore(MemoryStore):
    """Each call is one transaction on a connection of its own, so nothing is ever left open.

    An older file is brought up to date by the first write, so reading never changes it.
    """

    path: Path

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "FileStore":
        """Make the file if it is missing or empty."""
        if isinstance(path, FileStore):
            return path
        store = cls(Path(path).expanduser().absolute())
        if not store.path.parent.is_dir():
            raise FileNotFoundError(f"There is no folder {store.path.parent} for the labels.")
        with store._transaction("DEFERRED", "rwc") as db:
            is_new = store._is_empty(db)
        if is_new:
            with store._transaction("IMMEDIATE") as db:
                if store._is_empty(db):
                    _migrate(db)
        return store

    def __fspath__(self) -> str:
        return str(self.path)

    @contextmanager
    def begin(self, known: Sequence[Step], writes: bool = False) -> Iterator[Transaction]:
        with self._transaction("IMMEDIATE" if writes else "DEFERRED") as db:
            yield Transaction(self._read(db, known), db)

    def recall(self, name: str) -> dict[bytes, bytes]:
        with self._transaction("DEFERRED") as db:
            query = "SELECT key, value FROM cache WHERE name = ?"
            return dict(db.execute(query, (name,))) if self._version(db) > 1 else {}

    def keep(self, name: str, values: Mapping[bytes, bytes]) -> None:
        with suppress(PermissionError), self._transaction("IMMEDIATE") as db:
            self._version(db)
            _migrate(db)
            rows = ((name, *pair) for pair in values.items())
            db.executemany("INSERT OR REPLACE INTO cache VALUES (?, ?, ?)", rows)

    def _is_empty(self, db: sqlite3.Connection) -> bool:
        db.execute("PRAGMA application_id").fetchone()  # Takes a lock, and undoes a torn write.
        return self.path.stat().st_size == 0

    def _version(self, db: sqlite3.Connection) -> int:
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise self._foreign()
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise ValueError(
                f"{self.path} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade manifoldgraphs to open this newer file."
            )
        return version

    def _read(self, db: sqlite3.Connection, known: Sequence[Step]) -> list[Step]:
        """The steps after the `known` ones. The last of those must still be the same."""
        later_columns = "author, details" if self._version(db) > 1 else "NULL, NULL"
        query = f"SELECT id, time, action, round, {later_columns} FROM steps WHERE id >= ?"
        heads = db.execute(f"{query} ORDER BY id", (len(known),)).fetchall()
        if known:
            if not heads or heads[0][1] != known[-1].time:
                raise ValueError(f"{self.path} was replaced while it was in use. Open it again.")
            heads = heads[1:]
        query = "SELECT row, label, confidence, fingerprint FROM entries WHERE step = ?"
        steps = []
        for number, time, action, round_number, author, details in heads:
            entries = db.execute(f"{query} ORDER BY place", (number,)).fetchall()
            if details is not None:
                details = {name: _tuples(value) for name, value in json.loads(details).items()}
            rows, labels, confidences, fingerprints = (
                zip(*entries, strict=True) if entries else [()] * 4
            )
            step = Step(
                action,
                round_number,
                rows=tuple(map(row_from_sql, rows)),
                labels=tuple(map(from_sql, labels)),
                confidences=confidences,
                fingerprints=fingerprints,
                time=time,
                author=None if author is None else str(from_sql(author)),
                details=details,
            )
            steps.append(step)
        return steps

    @contextmanager
    def _transaction(self, kind: str, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        address = f"{address_of(self.path)}?mode={mode}"
        if self._is_at_rest_and_read_only():  # SQLite could not make its log, or not remove it.
            address = f"{address_of(self.path)}?mode=ro&immutable=1"
        try:
            with closing(
                sqlite3.connect(address, timeout=_PATIENCE, isolation_level=None, uri=True)
            ) as db:
                db.execute("PRAGMA synchronous = EXTRA")  # A commit then outlasts a power cut.
                db.execute(f"BEGIN {kind}")
                yield db
                db.execute("COMMIT")
                if kind == "IMMEDIATE":
                    _use_write_ahead_log(db)
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorname", "")
            if code == "SQLITE_NOTADB":
                raise self._foreign() from error
            if code.startswith("SQLITE_READONLY"):
                message = f"{self.path} or its folder is read-only. Nothing was changed."
                raise PermissionError(message) from error
            hint = " The disk may be full." if code.startswith("SQLITE_IOERR") else ""
            raise OSError(f"Cannot use {self.path}: {error}.{hint} Nothing was changed.") from error

    def _is_at_rest_and_read_only(self) -> bool:
        is_writable = os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)
        if is_writable or not self.path.exists():
            return False
        return not any(os.path.exists(f"{self.path}-{log}") for log in ("wal", "journal"))

    def _foreign(self) -> ValueError:
        return ValueError(f"{self.path} is not a campaign file. It was left as it is.")


class FrozenStore(FileStore):
    """A file as it is when its `steps` are read. It is never written to, and never read again."""

    def steps(self) -> Sequence[Step]:
        return FileStore(self.path).steps()

    @contextmanager
    def begin(self, known: Sequence[Step], writes: bool = False) -> Iterator[Transaction]:
        yield Transaction((), None)

    def keep(self, name: str, values: Mapping[bytes, bytes]) -> None:
        pass


class Vectors:
    """What an encoder made of each cell, kept so that resuming encodes nothing twice."""

    def __init__(self, store: MemoryStore) -> None:
        self._store = store

    @cached_property
    def _kept(self) -> dict[bytes, bytes]:
        return self._store.recall("vectors")

    def get(self, key: bytes) -> np.ndarray | None:
        """The vector of a key that covers both the encoder and the cell."""
        return np.frombuffer(self._kept[key], "<f4") if key in self._kept else None

    def update(self, vectors: Mapping[bytes, np.ndarray]) -> None:
        """Commit a batch."""
        batch = {key: vector.astype("<f4").tobytes() for key, vector in vectors.items()}
        self._store.keep("vectors", batch)
        self._kept.update(batch)


def _migrate(db: sqlite3.Connection) -> None:
    for version in range(db.execute("PRAGMA user_version").fetchone()[0], FORMAT_VERSION):
        for statement in (*_MIGRATIONS[version], f"PRAGMA user_version = {version + 1}"):
            db.execute(statement)


def _use_write_ahead_log(db: sqlite3.Connection) -> None:
    """With it, no reader holds up a writer. If one is in the way now, a later write does it."""
    db.execute("PRAGMA busy_timeout = 0")
    with suppress(sqlite3.OperationalError):
        db.execute("PRAGMA journal_mode = WAL")


def address_of(path: PurePath) -> str:
    """SQLite's URI of a file. It takes a Windows server as part of the path, and not as a host."""
    return "file://" + quote(os.fsencode("/" * path.drive.endswith(":") + path.as_posix()), "/:")


def portable(name: object) -> Hashable:
    """A row's name as the file gives it back. Such a thing as a date is known by its text."""
    if isinstance(name, np.number | np.bool_) and not isinstance(name, np.timedelta64):
        name = name.item()
    if isinstance(name, str | int | float) and name == name:
        return name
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


def _to_sql(value: object) -> Hashable:
    """What SQLite has no type for becomes JSON, in a blob so that it cannot pass for text."""
    if value is None or isinstance(value, float):
        return value
    if isinstance(value, str) and not _SURROGATE.search(value):
        return value
    if isinstance(value, int) and not isinstance(value, bool) and abs(value) < 2**63:
        return value
    return json.dumps(value, default=_plain).encode()


def _plain(value: object) -> Hashable:
    if isinstance(value, np.number | np.bool_):
        return value.item()
    raise TypeError(f"A file cannot hold the class {value!r}. Use strings or whole numbers.")


def from_sql(value: object) -> Hashable:
    """A class as it was before it was stored."""
    return _tuples(json.loads(value)) if isinstance(value, bytes) else value


def row_from_sql(value: object) -> Hashable:
    """A row's portable name. Version 1 stored a gap in a name as NaN, which equals nothing."""
    return portable(from_sql(value)) if isinstance(value, bytes) else value


def _tuples(value: object) -> Hashable:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
