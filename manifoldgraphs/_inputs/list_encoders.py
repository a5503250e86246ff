"""The built-in ways to turn a column of lists into numbers; see `column_encoders`."""

from collections import Counter

import numpy as np

from .._utils.options import warn
from .._utils.stored import Stored
from .columns import MOST_CATEGORIES, Column
from .nested import check_not_cut_short

TEXT_VARIANCE = 8  # A text says more than one number does, but must not drown a table.


class VectorEncoder(Stored):
    """Takes a column of embeddings as it is. A gap, or a gap within a vector, takes the mean."""

    kind = "vector"
    tabular = False

    def __init__(self, width: int) -> None:
        self.width = width
        self.mean = np.zeros(width)
        self.scale = 1.0

    def read(self, column: Column) -> np.ndarray:
        """A matrix with NaN at the gaps."""
        dtypes = {vector.dtype for vector in column.vectors if vector is not None}
        dtype = np.float32 if dtypes == {np.dtype(np.float32)} else np.float64
        values = np.full((len(column.vectors), self.width), np.nan, dtype)
        strays = []
        for row, vector in enumerate(column.vectors):
            if vector is None:
                strays.append(column.cells[row])
            elif len(vector) == self.width:
                values[row] = vector
            elif len(vector):
                raise ValueError(
                    f"Column {column.name!r} holds lists of different lengths: {len(vector):,} "
                    f"numbers at position {row:,}, where {self.width:,} are expected. Give all "
                    f"its vectors one length, or pass encoder={{{column.name!r}: 'drop'}}."
                )
        if np.isinf(values).any():
            raise ValueError(f"Column {column.name!r} contains infinity. Use NaN for a gap.")
        if strays:
            check_not_cut_short(column.name, strays)
            example = str(strays[0])[:80]
            if np.isnan(values).all():
                raise ValueError(
                    f"Column {column.name!r} must hold a list of numbers in each row; got "
                    f"{example!r}."
                )
            warn(
                f"Column {column.name!r} is read as vectors, so {len(strays):,} other cells, such "
                f"as {example!r}, count as gaps."
            )
        return values

    def fit(self, values: np.ndarray) -> None:
        n_known = (~np.isnan(values)).sum(axis=0)
        self.mean = np.nansum(values, axis=0, dtype=float) / np.maximum(n_known, 1)

    def fit_beside_others(self, values: np.ndarray) -> None:
        """Weigh the vectors as a column of text is weighed."""
        variance = self.encode(values).var(axis=0, dtype=float).sum()
        self.scale = float(np.sqrt(variance / min(TEXT_VARIANCE, self.width))) or 1.0

    def encode(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), self.mean.astype(values.dtype), values) / self.scale


class TagEncoder(Stored):
    """One column of 0 and 1 for each of the commonest tags. A gap or a new tag has none."""

    kind = "tags"
    tabular = True

    def __init__(self, counts: Counter[str]) -> None:
        commonest = sorted(counts, key=lambda tag: (-counts[tag], tag))
        self.tags = sorted(commonest[:MOST_CATEGORIES])
        self.width = len(self.tags)

    def read(self, column: Column) -> np.ndarray:
        place_of = {tag: place for place, tag in enumerate(self.tags)}
        values = np.zeros((len(column.tags), self.width))
        for row, tags in enumerate(column.tags):
            values[row, [place_of[tag] for tag in tags if tag in place_of]] = 1
        return values

    def encode(self, values: np.ndarray) -> np.ndarray:
        return values
