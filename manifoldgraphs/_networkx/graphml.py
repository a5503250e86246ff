"""Named files, compressed or not, and open ones."""

import bz2
import gzip
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import IO, Any
from uuid import uuid4
from xml.etree.ElementTree import ParseError
from xml.parsers import expat

import networkx as nx

from .._utils.options import TooLargeError, check_count, check_flag, warn
from .._utils.process import thread_safe
from .graphml_document import document_lines
from .graphml_parsing import read_document
from .graphml_schema import from_document, to_document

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


# A warning lists no more than this many of the things that were not kept.
_MAX_NOTES = 10

_NO_MEMORY = expat.errors.codes[expat.errors.XML_ERROR_NO_MEMORY]


@thread_safe
def write_graphml(
    G: nx.Graph,
    path: str | os.PathLike[str] | IO[Any],
    *,
    annotate: bool = True,
    pos: Any = None,
    readable: bool = False,
) -> None:
    """Write a graph as GraphML that `read_graphml` restores and other programs open.

    A named file is replaced only once it is complete, and the graph is never changed.

    Parameters
    ----------
    G : networkx.Graph
        Directed or not, with or without parallel edges. Node ids and attributes may be numbers,
        text, None, dates, arrays, annotations, and lists, tuples, sets or dicts of those.
        Anything else is refused before writing.
    path : str, path or open file
        A name that ends in ``.gz``, ``.gzip``, ``.graphmlz`` or ``.bz2`` is compressed.
        An open file is written as it is, and left open.
    annotate : bool, default=True
        If false, leave out the nodes' and edges' arrays, such as ``x``, ``directions`` and
        ``covariance``. With them, the file holds the rows of X.
    pos : mapping, data frame or array, optional
        Positions, such as those from `layout`. They are written for viewers as ``x`` and ``y``,
        with each node's name as ``label``. `read_graphml` drops them again.
    readable : bool, default=False
        Also write each node's ``directions`` and ``covariance`` as lists of numbers, which
        programs such as Gephi and igraph can show. `read_graphml` needs none of them. More than
        about 250 MB of such numbers is refused before writing.

    See Also
    --------
    read_graphml : Read the file back.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import manifoldgraphs as mg
    >>> G = mg.knn_graph([[0, 0], [1, 0], [3, 1]], n_neighbors=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "graph.graphml")
    ...     mg.write_graphml(G, path, pos=mg.layout(G))
    ...     mg.read_graphml(path).nodes[2]["x"]
    array([3, 1])
    """
    if not isinstance(G, nx.Graph):
        raise TypeError(f"Expected a networkx.Graph; got {type(G).__name__}.")
    check_flag("readable", readable)
    write_lines(document_lines(to_document(G, annotate, pos, readable)), path)


@thread_safe
def read_graphml(path: str | os.PathLike[str] | IO[Any], *, max_bytes: int = 10**9) -> nx.Graph:
    """Read a GraphML file from `write_graphml` or from another program. It runs no code.

    Parameters
    ----------
    path : str, path or open file
        A name that ends in ``.gz``, ``.gzip``, ``.graphmlz`` or ``.bz2`` is decompressed.
        An open file is read as it is, and left open.
    max_bytes : int, default=10**9
        Refuse a file that is larger than this once decompressed.

    Returns
    -------
    networkx.Graph
        Another program's file gives nodes named by text, and a DiGraph, a MultiGraph or a
        MultiDiGraph if its edges are directed or parallel.

    Raises
    ------
    ValueError
        If the file is damaged, too large, nested too deeply, or of a newer format version.

    Warns
    -----
    UserWarning
        If the file says something that the graph cannot keep as it is.

    See Also
    --------
    write_graphml : Write such a file.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import networkx as nx
    >>> import manifoldgraphs as mg
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "graph.graphml.gz")
    ...     mg.write_graphml(nx.Graph([(0, "0"), (0, ("a", 1))]), path)
    ...     list(mg.read_graphml(path))
    [0, '0', ('a', 1)]
    """
    check_count("max_bytes", max_bytes)
    source = InputFile(path, max_bytes)
    notes: dict[str, None] = {}
    with source.opened():
        G = _read(source, notes.setdefault)
    if G is None:
        raise TooLargeError(
            f"Cannot read {source.name}: memory ran out. It holds {source.size()}, and a graph "
            f"takes several times that. Lower max_bytes={max_bytes:,} to refuse it at once."
        )
    if notes:
        more = f"; and {len(notes) - _MAX_NOTES} more" if len(notes) > _MAX_NOTES else ""
        warn(f"Reading {source.name}: {'; '.join(list(notes)[:_MAX_NOTES])}{more}.")
    return G


def _read(source: InputFile, note: Callable[[str], None]) -> nx.Graph | None:
    """The graph, or None if memory runs out: a traceback would hold on to what was read."""
    try:
        source.check_size()
        return from_document(read_document(source, note))
    except TooLargeError as error:
        raise TooLargeError(f"Cannot read {source.name}: {error}") from error
    except MemoryError:
        return None
    except Exception as error:
        if isinstance(error, ParseError) and error.code == _NO_MEMORY:
            return None
        if isinstance(error, OSError) and error.errno is not None:  # The disk's fault.
            raise
        raise ValueError(f"Cannot read {source.name}: {_cause(error)}.") from error


def _cause(error: Exception) -> str:
    if isinstance(error, ParseError | EOFError | zlib.error | OSError):
        return f"it is truncated, damaged or not GraphML ({error})"
    if isinstance(error, RecursionError):
        return "a value is nested too deeply"
    if isinstance(error, ValueError | ImportError):
        return str(error).rstrip(".")
    return f"a key or a value is malformed ({error!r})"
