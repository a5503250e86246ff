"""What `label` last saw of the file. It tells which rows are new, and spares `status` the file."""

import json
import os
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import file_digest, sha256
from typing import NamedTuple
from zlib import crc32

import numpy as np

from .._campaign.row_names import RowNames
from .._campaign.state import State
from .._campaign.store import MemoryStore
from .._inputs.containers import are_named
from .._inputs.pictures import file_hash
from .._inputs.types import Nodes
from .._inspection.tables import counted
from .job import Job
from .options import READING_OPTIONS


class SeenFile(NamedTuple):
    """A file's `digest_of`, and for each row its name, a checksum, and the library's fingerprints.

    Fingerprints take pandas and the encoders to compute, while a checksum takes only the cells.
    """

    digest: bytes
    names: Nodes
    checksums: np.ndarray
    fingerprints: np.ndarray

    @classmethod
    def of(cls, job: Job, digest: bytes, rows: RowNames) -> "SeenFile":
        """What there is to keep of a file that a campaign has read."""
        assert rows.fingerprints is not None
        return cls(digest, job.row_names, _checksums(job), rows.fingerprints)

    def keep(self, store: MemoryStore) -> None:
        """Put it into the cache of the campaign's file."""
        parts = {
            b"digest": self.digest,
            b"names": json.dumps(self.names if are_named(self.names) else None).encode(),
            b"checksums": self.checksums.astype("<u4").tobytes(),
            b"fingerprints": self.fingerprints.astype("<i8").tobytes(),
        }
        store.keep("seen file", parts)

    @classmethod
    def recall(cls, store: MemoryStore) -> "SeenFile | None":
        """What was kept, or None in a job that only Python or an older release has run."""
        parts = store.recall("seen file")
        if not parts:
            return None
        checksums = np.frombuffer(parts[b"checksums"], "<u4")
        names = json.loads(parts[b"names"]) or range(len(checksums))
        fingerprints = np.frombuffer(parts[b"fingerprints"], "<i8").reshape(len(names), -1)
        return cls(parts[b"digest"], names, checksums, fingerprints)

    def rows(self, unlabeled: object) -> RowNames:
        """The rows as they were."""
        return RowNames(
            self.names, unlabeled=unlabeled, has_file=True, fingerprints=self.fingerprints
        )

    def rows_of(self, job: Job, unlabeled: object) -> RowNames:
        """The rows of the file as it is now. An edited one gets other fingerprints."""
        places = self.rows(unlabeled).locate(job.row_names)
        fingerprints = self.fingerprints[places]
        is_edited = self.checksums[places] != _checksums(job)
        fingerprints[is_edited] = ~fingerprints[is_edited]
        return _PartlySeenRows(
            job.row_names,
            places >= 0,
            unlabeled=unlabeled,
            has_file=True,
            fingerprints=fingerprints,
        )


@dataclass(eq=False)
class _PartlySeenRows(RowNames):
    """Only a row that `was_seen` has fingerprints that mean anything."""

    was_seen: np.ndarray

    def differ(self, positions: np.ndarray, stored: Iterable[int | None]) -> np.ndarray:
        return super().differ(positions, stored) & self.was_seen[positions]


def _checksums(job: Job) -> np.ndarray:
    contents: Iterable[object]
    if job.is_folder:
        contents = (file_hash(job.file.path / str(name)) for name in job.row_names)
    else:
        contents = zip(*(job.columns[name] for name in sorted(job.columns)), strict=True)
    return np.array([crc32(repr(row).encode()) for row in contents], np.uint32)


def digest_of(options: Namespace) -> bytes:
    """The same as long as the file's bytes, or a folder's listing, and the way to read it are."""
    path = options.file
    names = (*READING_OPTIONS, "label", "unlabeled", "columns", "guesses")
    digest = sha256(repr([getattr(options, name) for name in names]).encode())
    if path.is_file():
        with path.open("rb") as file:
            digest.update(file_digest(file, sha256).digest())
    for folder, _, files in sorted(os.walk(path)):
        for name in sorted(files):
            full_name = os.path.join(folder, name)
            details = os.lstat(full_name)
            digest.update(repr((full_name, details.st_size, details.st_mtime_ns)).encode())
    return digest.digest()


def growth_note(state: State, seen: SeenFile | None) -> str | None:
    """A sentence on the rows that have come since `label` last ran, if there are any."""
    if seen is not None:
        is_new = seen.rows(None).locate(state.dataset.nodes) < 0
    else:  # Only a batch that nobody has begun can be told from the rows that were there.
        is_new = ~state.is_closed
        if is_new.all() or (state.last_answer[is_new] >= 0).any():
            return None
    if not is_new.any():
        return None
    growth = f"The file has {counted(int(is_new.sum()), 'new row')}"
    if not state.batches.numbers[is_new].any():
        return f"{growth}, which the job takes in."
    number = len(state.batches.present)
    return f"{growth}, in batch {number}, which gets a guarantee of its own."
