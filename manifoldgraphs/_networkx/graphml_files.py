"""Write and read GraphML files."""

import os
import zlib
from collections.abc import Callable
from typing import IO, Any
from xml.etree.ElementTree import ParseError
from xml.parsers import expat

import networkx as nx

from .._utils.options import TooLargeError, check_count, check_flag, warn
from .._utils.process import thread_safe
from .graphml_document import document_lines
from .graphml_parsing import read_document
from .graphml_schema import from_document, to_document
from .graphml_streams import InputFile, write_lines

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
