"""Names for the types of what users give, and of what the package makes of it."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

if TYPE_CHECKING:
    import pandas as pd

Matrix: TypeAlias = np.ndarray | sparse.csr_array
"""Checked rows of numbers, in two dimensions."""

Nodes: TypeAlias = Sequence[Hashable]
"""The rows' names: a ``range`` if they have none of their own."""

Table: TypeAlias = "pd.DataFrame"
"""A data frame in memory. Those of Polars and Arrow serve too."""

RowsLike: TypeAlias = "ArrayLike | sparse.sparray | sparse.spmatrix | Table | Sequence[object]"
"""X as a user gives it: an array, a table, or a sequence of texts or pictures."""

# A mapping's type of keys is invariant, so only Any admits both dict[int, ...] and dict[str, ...].
LabelsLike: TypeAlias = "ArrayLike | Sequence[object] | Mapping[Any, object] | pd.Series | Table"
"""y as a user gives it: a class or a target for each row, or a mapping from some rows to theirs."""

ClassesLike: TypeAlias = Iterable[Hashable] | Mapping[Any, str | ArrayLike]
"""``classes=``: names, or a mapping from each to a description or a vector."""

GuessesLike: TypeAlias = "LabelsLike | tuple[LabelsLike, LabelsLike]"
"""``guesses=``: labels, labels with confidences, a frame of probabilities, or several by name."""


class HasEncode(Protocol):
    """A model that turns texts or pictures into vectors, as those of sentence-transformers do."""

    def encode(self, items: list, /) -> ArrayLike: ...


class HasTransform(Protocol):
    """A transformer, as those of scikit-learn are."""

    def transform(self, items: list, /) -> object: ...


ColumnEncoderLike: TypeAlias = (
    str | PathLike[str] | HasEncode | HasTransform | Callable[[list], ArrayLike]
)
"""How to read one column: a kind such as "category", a model's name, or an encoder."""

EncoderLike: TypeAlias = ColumnEncoderLike | Mapping[Any, ColumnEncoderLike]
"""``encoder=``: one for all texts and pictures, or one for each of some columns."""


class VectorCache(Protocol):
    """Vectors that have been encoded already, under keys of 16 bytes. A dictionary is one."""

    def get(self, key: bytes, /) -> np.ndarray | None: ...

    def update(self, vectors: dict[bytes, np.ndarray], /) -> None: ...
