"""Libraries that only some users need."""

from collections.abc import Hashable, Sequence
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def import_extra(name: str, extra: str) -> ModuleType:
    """Import a library, or say which extra of this package brings it."""
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(
            f"This needs {name}, which comes with the extra manifoldgraphs[{extra}]. In a clone, "
            f'run: pip install ".[{extra}]"'
        ) from error


def row_index(names: Sequence[Hashable]) -> "pd.Index":
    """Rows' names as the index of a frame."""
    pandas = import_extra("pandas", "pandas")
    try:
        return pandas.Index(names)
    except UnicodeEncodeError:  # pandas keeps text as UTF-8, which cannot hold half of an emoji.
        return pandas.Index(names, dtype=object)
