"""Write and read GraphML files."""

import gzip
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from uuid import uuid4
from xml.etree.ElementTree import ParseError

import networkx as nx

from .._graphs.convert import collector_paused
from .._inputs.options import check_count
from .document import read_document, write_document
from .schema import from_plain, to_plain

_GZIP_SUFFIXES = (".gz", ".graphmlz")


def write_graphml(
    G: nx.Graph, path: str | os.PathLike[str], *, annotate: bool = True, pos: Any = None
) -> None:
    """Write a graph as GraphML that `read_graphml` restores and other programs open.

    The file is replaced only once it is complete, and the graph is never changed.

    Parameters
    ----------
    G : networkx.Graph
        Node ids and attributes may be numbers, text, None, dates, arrays, annotations, and lists,
        tuples, sets or dicts of those. Anything else is refused before writing.
    path : str or path
        The file. A name that ends in ``.gz`` is compressed.
    annotate : bool, default=True
        If false, leave out the nodes' and edges' arrays, such as ``x``, ``directions`` and
        ``covariance``. With them, the file holds the rows of X.
    pos : mapping or array, optional
        Positions, such as those from `layout`. They are written for viewers as ``x`` and ``y``,
        with each node's name as ``label``. `read_graphml` drops them again.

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
    if G.is_multigraph():
        raise ValueError("The graph is a multigraph. Merge its parallel edges into a Graph first.")
    with collector_paused(), _replacing(Path(path)) as stream:
        plain = to_plain(G, annotate, pos)
        if _is_gzip(path):
            # With no name or time in its header, the same graph gives the same bytes.
            with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
                write_document(plain, packed)  # type: ignore[arg-type]
        else:
            write_document(plain, stream)


def read_graphml(path: str | os.PathLike[str], *, max_bytes: int = 10**9) -> nx.Graph:
    """Read a GraphML file from `write_graphml` or from another program. It runs no code.

    Parameters
    ----------
    path : str or path
        The file. A name that ends in ``.gz`` is decompressed.
    max_bytes : int, default=10**9
        Refuse a file that is larger than this once decompressed.

    Returns
    -------
    networkx.Graph
        Another program's file gives nodes named by text, and a DiGraph or a MultiGraph if its
        edges are directed or parallel.

    Raises
    ------
    ValueError
        If the file is damaged, too large, nested too deeply, or of a newer format version.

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
    opener: Any = gzip.open if _is_gzip(path) else open
    with opener(path, "rb") as stream, collector_paused(), _naming_faults(path):
        stream.seek(max_bytes if opener is gzip.open else min(max_bytes, os.path.getsize(path)))
        if stream.read(1):
            raise ValueError(f"it is larger than max_bytes={max_bytes:,}; raise that limit")
        stream.seek(0)
        return from_plain(read_document(stream))


def _is_gzip(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in _GZIP_SUFFIXES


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


@contextmanager
def _naming_faults(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn whatever a bad file causes into one kind of error."""
    start = f"Cannot read {os.fspath(path)}:"
    try:
        yield
    except (ParseError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{start} it is truncated, damaged or not GraphML ({error}).") from error
    except RecursionError as error:
        raise ValueError(f"{start} a value is nested too deeply.") from error
    except (ValueError, nx.NetworkXError) as error:
        raise ValueError(f"{start} {str(error).rstrip('.')}.") from error
    except (LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"{start} a key or a value is malformed ({error!r}).") from error
