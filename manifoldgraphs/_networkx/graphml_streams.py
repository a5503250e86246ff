"""Named files, compressed or not, and open ones."""

import bz2
import gzip
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

# NetworkX's suffixes, and yEd's.
_COMPRESSION: dict[str, Any] = {".gz": gzip, ".gzip": gzip, ".graphmlz": gzip, ".bz2": bz2}
_LINES_PER_WRITE = 1000


class InputFile:
    """A file to read, which refuses to give more than `max_bytes`."""

    def __init__(self, path: Any, max_bytes: int) -> None:
        self._path, self._max_bytes = path, int(max_bytes)
        self._is_open = hasattr(path, "read")
        self.name = getattr(path, "name", "the file") if self._is_open else os.fsdecode(path)
        self._compression = None if self._is_open else _compression(self.name)
        self._size: int | None = None
        self._n_read = 0

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Open a named file for a while. A file that came open stays so."""
        opener: Any = self._compression.open if self._compression else open
        with nullcontext(self._path) if self._is_open else opener(self._path, "rb") as self._stream:
            yield

    def check_size(self) -> None:
        """Refuse a named file that is too large before any of it is parsed."""
        if self._compression:
            while self.read(2**20):
                pass
            self._size, self._n_read = self._n_read, self._stream.seek(0)
        elif not self._is_open and os.path.isfile(self._path):
            self._size = os.path.getsize(self._path)
            self._check(self._size)

    def read(self, size: int) -> Any:
        """The next bytes, or characters if the file was opened as text."""
        chunk = self._stream.read(size)
        self._n_read += len(chunk)
        self._check(self._n_read)
        return chunk

    def size(self) -> str:
        """What is known of the size once decompressed, in words."""
        return f"{self._size:,} bytes" if self._size else f"at least {self._n_read:,} bytes"

    def _check(self, size: int) -> None:
        if size > self._max_bytes:
            raise ValueError(
                f"at {self.size()}, it is larger than max_bytes={self._max_bytes:,}; "
                "raise that limit"
            )


def write_lines(lines: Iterator[str], path: Any) -> None:
    """Write XML, whose first line declares UTF-8, to a named file or an open one."""
    if not hasattr(path, "write"):
        with _replacing(Path(path)) as stream, _compressing(stream, _compression(path)) as packed:
            _write_bytes(lines, packed)
    elif hasattr(path, "encoding"):
        # Undeclared ASCII is right in whatever encoding the file was opened.
        for line in islice(lines, 1, None):
            path.write(line.encode("ascii", "xmlcharrefreplace").decode())
    else:
        _write_bytes(lines, path)


def _write_bytes(lines: Iterator[str], stream: IO[bytes]) -> None:
    while batch := list(islice(lines, _LINES_PER_WRITE)):
        stream.write("".join(batch).encode())


def _compression(path: str | os.PathLike[str]) -> Any:
    return _COMPRESSION.get(Path(path).suffix.lower())


def _compressing(stream: IO[bytes], compression: Any) -> Any:
    if compression is gzip:
        # With no name or time in its header, the same graph gives the same bytes.
        return gzip.GzipFile("", "wb", 6, stream, mtime=0)
    return compression.open(stream, "wb") if compression else nullcontext(stream)


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path` if all goes well."""
    target = path.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: it is read-only, or not a regular file.")
    draft = target.with_name(f".{uuid4().hex}.tmp")
    try:
        with open(draft, "xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
