"""Cells that hold several values: vectors, lists of words, and records."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Real
from typing import TypeGuard

import numpy as np

LISTS = (list, tuple, set, frozenset, np.ndarray)
CONTAINERS = (*LISTS, Mapping)

_SHORTEST_EMBEDDING = 8
_BRACKETED = re.compile(r"(?:array\(|tensor\()?\[([^\[\]]*)\](?:(?:,\s*dtype=[\w.]+)?\))?")
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_CUT_SHORT = re.compile(r"(?:array\()?\[[-+\d.e,\s]+\s\.\.\.,?\s[-+\d.e,\s]+\]")


def is_empty(cell: object) -> bool:
    """Whether a cell is a list or a record with nothing in it."""
    if isinstance(cell, np.ndarray):
        return not cell.size
    return isinstance(cell, CONTAINERS) and not cell


def is_list(cell: object) -> TypeGuard[Sequence[object]]:
    """Whether a cell is a list, a tuple, a set, or an array of one dimension."""
    return isinstance(cell, LISTS) and getattr(cell, "ndim", 1) == 1


def items_of(cell: object) -> list[object]:
    """What a list holds, without gaps. Any other cell is one item."""
    if not is_list(cell):
        return [] if cell is None else [cell]
    items = [item for item in cell if item is not None]
    if isinstance(cell, set | frozenset):  # Its order differs from one run to the next.
        items.sort(key=str)
    return items


def is_list_of_words(cell: object) -> bool:
    """Whether a cell is a list of texts alone."""
    return is_list(cell) and all(isinstance(item, str) for item in items_of(cell))


def as_text(cell: object) -> str:
    """A cell's text. That of a list is its items', with spaces between them."""
    if is_list(cell):
        return " ".join(map(str, items_of(cell)))
    return str(cell)


def as_vector(cell: object) -> np.ndarray | None:
    """The numbers in a list, or in its text as JSON, Python or NumPy write it; or else None."""
    if isinstance(cell, str):
        return _parse_vector(cell)
    if not is_list(cell) or isinstance(cell, set | frozenset):
        return None
    if isinstance(cell, np.ndarray) and cell.dtype.kind in "biuf":
        return cell
    if all(issubclass(kind, Real | np.bool_ | None) for kind in set(map(type, cell))):
        return np.array(cell, float)
    return None


def _parse_vector(text: str) -> np.ndarray | None:
    bracketed = _BRACKETED.fullmatch(text.strip())
    if not bracketed:
        return None
    numbers = _NUMPY_SCALAR.sub(r"\1", bracketed[1]).replace("null", "nan").replace("None", "nan")
    try:
        return np.array(numbers.replace(",", " ").split(), float)
    except ValueError:
        return None


def check_not_cut_short(name: Hashable, cells: Iterable[object]) -> None:
    """Refuse NumPy's text of long arrays, which has only the first and the last few numbers."""
    for cell in cells:
        if isinstance(cell, str) and _CUT_SHORT.match(cell):
            raise ValueError(
                f"Column {name!r} holds vectors that were cut short when they were written, such "
                f"as {cell[:100]!r}. Save them again, as lists or in a Parquet file, or pass "
                f"encoder={{{name!r}: 'drop'}}."
            )


def look_like_embeddings(vectors: list[np.ndarray]) -> bool:
    """Whether lists of numbers have one length, or most have one and are long or hold fractions.

    The others are lists of codes or of measurements, whose places mean nothing.
    """
    counts = Counter(map(len, vectors))
    if len(counts) <= 1:
        return True
    [(length, count)] = counts.most_common(1)
    if count < len(vectors) / 2:
        return False
    return length >= _SHORTEST_EMBEDDING or any((vector % 1 > 0).any() for vector in vectors)
