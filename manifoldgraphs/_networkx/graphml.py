"""Write and read GraphML files: named ones, compressed or not, and open ones.

Writing goes from a graph to a document (graphml_schema.py) to XML (graphml_xml.py), and reading
goes back.
"""

import bz2
import gzip
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from io import BufferedIOBase
from itertools import islice
from pathlib import Path
from typing import IO, cast
from uuid import uuid4
from xml.etree.ElementTree import ParseError
from xml.parsers import expat

import networkx as nx

from .._utils.options import TooLargeError, check_count, check_flag, warn
from .._utils.process import thread_safe
from .graphml_schema import from_document, to_document
from .graphml_view import Positions
from .graphml_xml import document_lines, read_document

FileName = str | os.PathLike[str]

_COMPRESSION = {".gz": gzip, ".gzip": gzip, ".graphmlz": gzip, ".bz2": bz2}  # NetworkX's and yEd's.
_MAX_NOTES = 10  # A warning lists no more than this many of the things that were not kept.


@thread_safe
def write_graphml(
    G: nx.Graph,
    path: FileName | IO,
    *,
    annotate: bool = True,
    pos: Positions | None = None,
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
        If false, leave out the nodes' and edges' arrays, such as ``x``, ``tangent`` and
        ``covariance``. With them, the file holds the rows of X.
    pos : mapping, data frame or array, optional
        Positions, such as those from `layout`. They are written for viewers as ``x`` and ``y``,
        with each node's name as ``label``. `read_graphml` drops them again.
    readable : bool, default=False
        Also write each node's ``tangent``, ``directions`` and ``covariance`` as lists of numbers,
        which programs such as Gephi and igraph can show. `read_graphml` needs none of them. More
        than about 250 MB of such numbers is refused before writing.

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
    lines = document_lines(to_document(G, annotate, pos, readable))

    if not hasattr(path, "write"):
        target = Path(path)
        with _replacing(target) as file, _compressing(file, target) as stream:
            _write_bytes(lines, stream)
    elif hasattr(path, "encoding"):
        # The first line declares UTF-8. Without it, ASCII is right in whatever encoding is open.
        for line in islice(lines, 1, None):
            path.write(line.encode("ascii", "xmlcharrefreplace").decode())
    else:
        _write_bytes(lines, cast(IO[bytes], path))


def _write_bytes(lines: Iterator[str], stream: IO[bytes] | BufferedIOBase) -> None:
    while batch := list(islice(lines, 1000)):
        stream.write("".join(batch).encode())


def _compressing(file: IO[bytes], path: Path) -> AbstractContextManager[IO[bytes] | BufferedIOBase]:
    """A stream into the file, compressed as the suffix of `path` says."""
    compression = _COMPRESSION.get(path.suffix.lower())
    if compression is gzip:
        # With no name or time in its header, the same graph gives the same bytes.
        return gzip.GzipFile(filename="", mode="wb", compresslevel=6, fileobj=file, mtime=0)
    if compression is bz2:
        return bz2.BZ2File(file, "wb")
    return nullcontext(file)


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


@thread_safe
def read_graphml(path: FileName | IO, *, max_bytes: int = 10**9) -> nx.Graph:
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
    notes: dict[str, None] = {}  # A set that keeps its order.
    with _opened(path, int(max_bytes)) as file:
        G = _read_graph(file, notes.setdefault)
    if G is None:
        raise TooLargeError(
            f"Cannot read {file.name}: memory ran out. It holds {file.describe_size()}, and a "
            f"graph takes several times that. Lower max_bytes={max_bytes:,} to refuse it at once."
        )
    if notes:
        shown = list(notes)[:_MAX_NOTES]
        if len(notes) > len(shown):
            shown.append(f"and {len(notes) - len(shown)} more")
        warn(f"Reading {file.name}: {'; '.join(shown)}.")
    return G


class _LimitedFile:
    """A file to read, which refuses to give more than `max_bytes`."""

    def __init__(
        self,
        stream: IO,
        name: str,
        max_bytes: int,
        size: int | None = None,
        is_compressed: bool = False,
    ) -> None:
        self.name = name
        self._stream = stream
        self._max_bytes = max_bytes
        self._size = size
        self._is_compressed = is_compressed
        self._n_read = 0

    def check_size(self) -> None:
        """Refuse a named file that is too large, before any of it is parsed."""
        if self._is_compressed:
            # Only a pass over the whole tells its true size.
            while self.read(2**20):
                pass
            self._size = self._n_read
            self._n_read = 0
            self._stream.seek(0)
        elif self._size is not None:
            self._refuse_if_over(self._size)

    def read(self, size: int = -1) -> bytes:
        """The next bytes. A file opened as text gives characters, which the parser takes too."""
        chunk = self._stream.read(size)
        self._n_read += len(chunk)
        self._refuse_if_over(self._n_read)
        return chunk

    def describe_size(self) -> str:
        """What is known of the size once decompressed, in words."""
        if self._size:
            return f"{self._size:,} bytes"
        return f"at least {self._n_read:,} bytes"

    def _refuse_if_over(self, size: int) -> None:
        if size > self._max_bytes:
            raise ValueError(
                f"at {self.describe_size()}, it is larger than max_bytes={self._max_bytes:,}; "
                "raise that limit"
            )


@contextmanager
def _opened(path: FileName | IO, max_bytes: int) -> Iterator[_LimitedFile]:
    """Open a named file for a while. A file that came open stays so."""
    if hasattr(path, "read"):
        yield _LimitedFile(cast(IO, path), getattr(path, "name", "the file"), max_bytes)
        return
    name = os.fsdecode(path)
    compression = _COMPRESSION.get(Path(name).suffix.lower())
    if compression:
        with compression.open(name, "rb") as stream:
            yield _LimitedFile(stream, name, max_bytes, is_compressed=True)
    else:
        with open(name, "rb") as stream:
            yield _LimitedFile(stream, name, max_bytes, size=os.path.getsize(name))


def _read_graph(file: _LimitedFile, note: Callable[[str], None]) -> nx.Graph | None:
    """The graph, or None if memory runs out: a traceback would hold on to what was read."""
    try:
        file.check_size()
        return from_document(read_document(file, note))
    except TooLargeError as error:
        raise TooLargeError(f"Cannot read {file.name}: {error}") from error
    except MemoryError:
        return None
    except Exception as error:
        no_memory = expat.errors.codes[expat.errors.XML_ERROR_NO_MEMORY]
        if isinstance(error, ParseError) and error.code == no_memory:
            return None
        # An error number means a fault of the disk. A damaged archive gives none.
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise ValueError(f"Cannot read {file.name}: {_cause(error)}.") from error


def _cause(error: Exception) -> str:
    if isinstance(error, ParseError | EOFError | zlib.error | OSError):
        return f"it is truncated, damaged or not GraphML ({error})"
    if isinstance(error, RecursionError):
        return "a value is nested too deeply"
    if isinstance(error, ValueError | ImportError):
        return str(error).rstrip(".")
    return f"a key or a value is malformed ({error!r})"
