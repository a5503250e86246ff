"""A pandas, Polars or Arrow table as rows of numbers."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._base.options import check_memory, warn
from .._base.stored import Stored
from .columns import NumberEncoder, as_text, fit_column, is_identifier, read_numbers

_MEDIAN_ROWS = 4096  # Enough for the value that fills a gap.


def is_table(X: Any) -> bool:
    """Whether X is a data frame in memory, of any library. A sparse one counts as a matrix."""
    return nw.dependencies.is_into_dataframe(X) and not (hasattr(X, "sparse") and X.shape[1])


def open_table(X: Any) -> tuple[list[Any], Any]:
    """A table's column names, and the table in narwhals with its columns numbered."""
    numbers = [str(position) for position in range(X.shape[1])]
    if hasattr(X, "set_axis"):  # pandas allows names that repeat, or are no text.
        return list(X.columns), nw.from_native(X.set_axis(numbers, axis=1), eager_only=True)
    frame = nw.from_native(X, eager_only=True)
    return frame.columns, frame.rename(dict(zip(frame.columns, numbers, strict=True)))


def _plain_numbers(frame: Any) -> np.ndarray | None:
    """The table as an array of its own type, if it is finite numbers throughout."""
    if not all(dtype.is_numeric() for dtype in frame.schema.dtypes()):
        return None
    values = frame.to_numpy()
    return values if values.dtype.kind in "iuf" and np.isfinite(values).all() else None


class TableEncoder(Stored):
    """How each column is read.

    A table of numbers alone keeps its units, like an array. In a `mixed` one, units cannot be
    compared, so numbers become z-scores.
    """

    def __init__(self, X: Any) -> None:
        self.names, frame = open_table(X)
        if 0 in frame.shape:
            raise ValueError(f"X is an empty table, of shape {frame.shape}.")
        values = _plain_numbers(frame)
        # Wide tables of plain numbers are common, and need no look at each column.
        self.plain = values is not None and not any(
            is_identifier(name, column, dtype.is_integer())
            for name, column, dtype in zip(self.names, values.T, frame.schema.dtypes(), strict=True)
        )
        if values is not None and (self.plain or len(self.names) == 1):
            self.plain, self.mixed, self.encoders = True, False, {}
            self.medians = np.median(values[:: len(values) // _MEDIAN_ROWS + 1], axis=0)
            self.kinds, self.output_names = dict.fromkeys(self.names, "number"), self.names
            return

        found = [fit_column(frame[str(j)], name) for j, name in enumerate(self.names)]
        self.kinds = {n: getattr(e, "kind", e) for n, e in zip(self.names, found, strict=True)}
        self.encoders = {j: e for j, e in enumerate(found) if not isinstance(e, str)}
        self.output_names = [
            self.names[j] for j, e in self.encoders.items() for _ in range(e.width)
        ]
        self.mixed = any(encoder.kind != "number" for encoder in self.encoders.values())
        for encoder in () if self.mixed else self.encoders.values():
            encoder.centre, encoder.scale = 0.0, 1.0
        if not self.encoders:
            raise ValueError(f"X has no usable column; they were read as {self.kinds}.")
        if identifiers := [name for name, kind in self.kinds.items() if kind == "identifier"]:
            warn(
                f"These columns of X are left out, as identifiers that differ in every row: "
                f"{identifiers}. Drop them before the fit, or make one the index. Give a "
                "measurement as floats, under a name that is no identifier's."
            )

    @property
    def tabular(self) -> np.ndarray | None:
        """Which encoded columns mean something alone. Of numbers alone, nobody knows."""
        encoders = self.encoders.values()
        masks = [np.full(encoder.width, encoder.tabular) for encoder in encoders]
        return np.concatenate(masks) if self.mixed else None

    def empty(self, X: Any) -> np.ndarray | None:
        """A mask of the rows that have a gap in every column that is used, or None if none has."""
        if self.plain or not is_table(X):
            return None
        names, frame = open_table(X)
        empty = np.ones(len(frame), bool)
        for j, encoder in self.encoders.items():
            if isinstance(encoder, NumberEncoder):
                empty &= np.isnan(read_numbers(frame[str(j)], names[j], encoder.kind))
            else:
                empty &= as_text(frame[str(j)]) == ""
            if not empty.any():
                return None
        return empty

    def check_names(self, X: Any) -> None:
        """Require the fitted columns. Names that are all new are matched by position."""
        names = open_table(X)[0]
        if names != self.names and set(names) & set(self.names):
            missing = [name for name in self.names if name not in names]
            lacks = f" It lacks {missing}." if missing else ""
            raise ValueError(f"X must have the columns of the fit, in the same order.{lacks}")

    def transform(self, X: Any) -> Any:
        """The rows of a table with the same columns. Rows for plain numbers may be an array."""
        if not is_table(X):
            if self.plain:
                return X
            if self.mixed:
                raise TypeError(f"X must be a table with the columns {self.names}, as in fit.")
            return np.asarray(X)[:, list(self.encoders)]
        names, frame = open_table(X)
        if self.plain:
            return as_numbers(X, self.medians)
        check_memory(
            16 * len(frame) * len(self.output_names),
            f"{len(frame):,} rows of {len(self.output_names):,} encoded columns",
            "Drop some columns of text or of many categories.",
        )
        return np.hstack([e.transform(frame[str(j)], names[j]) for j, e in self.encoders.items()])


def as_numbers(X: Any, fills: Any = np.nan) -> np.ndarray:
    """A table that must be all numbers, with `fills` in its columns' gaps."""
    names, frame = open_table(X)
    if (values := _plain_numbers(frame)) is not None:
        return values
    values = np.column_stack([read_numbers(frame[str(j)], name) for j, name in enumerate(names)])
    return np.where(np.isnan(values), fills, values)
