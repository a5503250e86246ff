"""A pandas, Polars or Arrow table, or one column of texts or pictures, as rows of numbers."""

import os
from collections.abc import Mapping, Sequence
from copy import copy
from difflib import get_close_matches
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._utils.options import check_memory, warn
from .._utils.stored import Stored
from .columns import KINDS, Column, NumberEncoder, find_kind, fit_column, is_identifier, is_missing
from .embedding import EmbeddingEncoder, Encoding, Pixels, holds_pictures

_MEDIAN_ROWS = 4096  # Enough for the value that fills a gap.


class Encoded(NamedTuple):
    """Rows as numbers, and what `Rows` keeps beside them."""

    values: Any
    empty: np.ndarray | None = None
    texts: np.ndarray | None = None
    images: np.ndarray | None = None


def is_table(X: Any) -> bool:
    """Whether X is a data frame in memory, of any library. A sparse one counts as a matrix."""
    return nw.dependencies.is_into_dataframe(X) and not (hasattr(X, "sparse") and X.shape[1])


def as_items(X: Any, encoded: bool) -> Column | None:
    """X as one column, if it is a sequence of texts, or of anything if it is to be `encoded`."""
    if is_table(X):
        return None
    series = nw.from_native(X, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        name, X = getattr(X, "name", None), series.to_list()
    elif isinstance(X, Sequence | np.ndarray) and not isinstance(X, str | bytes):
        name = None
    elif hasattr(X, "tolist") and getattr(X, "ndim", 0) == 1 and X.dtype.kind in "OU":
        name, X = None, X.tolist()  # A pandas Index, or the array within a Series.
    else:
        return None
    first = next((cell for cell in X if not is_missing(cell)), None) if np.iterable(X) else None
    if not (encoded or isinstance(first, str | os.PathLike) or hasattr(first, "getpixel")):
        return None
    column = Column(
        name, given=X.tolist() if isinstance(first, np.str_) and hasattr(X, "tolist") else X
    )
    column.name = name or ("image" if holds_pictures(column) else "text")
    return column


def open_table(X: Any) -> tuple[list[Any], Any]:
    """A table's column names, and the table in narwhals with its columns numbered."""
    numbers = [str(position) for position in range(X.shape[1])]
    if hasattr(X, "set_axis"):  # pandas allows names that repeat, or are no text.
        return list(X.columns), nw.from_native(X.set_axis(numbers, axis=1), eager_only=True)
    frame = nw.from_native(X, eager_only=True)
    return frame.columns, frame.rename(dict(zip(frame.columns, numbers, strict=True)))


def _open_columns(X: Any) -> tuple[list[Column], np.ndarray | None]:
    """The columns; and the table as an array of its own type, if it is finite numbers alone."""
    if isinstance(X, Column):
        return [X], None
    names, frame = open_table(X)
    dtypes = frame.schema.dtypes()
    columns = [Column(name, dtypes[j], frame, str(j)) for j, name in enumerate(names)]
    # Wide tables are common, and taking their columns one by one is slow.
    numeric = [c for c in columns if c.kind == "number" and c.dtype not in (nw.Decimal, nw.Int128)]
    whole = len(numeric) == len(columns)
    block = frame if whole else frame[:, [int(column.key) for column in numeric]]
    native = block.to_native()
    if hasattr(native, "iloc") and any(hasattr(dtype, "na_value") for dtype in set(native.dtypes)):
        values = native.to_numpy(np.float64, na_value=np.nan)  # pandas' own types give objects.
    elif not numeric or (values := block.to_numpy()).dtype.kind not in "iuf":
        return columns, None
    for column, numbers in zip(numeric, values.T, strict=True):
        column.block = numbers
    return columns, values if whole and np.isfinite(values).all() else None


class TableEncoder(Stored):
    """How each column is read.

    A table of numbers alone keeps its units, like an array. In a `mixed` one, units cannot be
    compared, so numbers become z-scores.
    """

    names: list[Any]
    plain: bool
    encoders: dict[int, Any]

    def fit(self, X: Any, option: Any, encoding: Encoding) -> Encoded:
        """Choose for each column of a table or `Column`, where ``encoder=`` leaves the choice."""
        columns, values = _open_columns(X)
        self.names = [column.name for column in columns]
        if not len(X.cells) if isinstance(X, Column) else 0 in X.shape:
            raise ValueError("X is an empty table: it needs rows and columns.")
        if values is None or option is not None or not _are_measurements(columns):
            return self._fit_columns(columns, option, encoding, isinstance(X, Column))
        self.plain, self.mixed, self.encoders = True, False, {}
        self.medians = np.median(values[:: len(values) // _MEDIAN_ROWS + 1], axis=0)
        self.kinds, self.output_names = dict.fromkeys(self.names, "number"), self.names
        return Encoded(values)

    def _fit_columns(
        self, columns: list[Column], option: Any, encoding: Encoding, bare: bool
    ) -> Encoded:
        self.plain, self.encoders, self.kinds, cells = False, {}, {}, {}
        plans = _plan(columns, option, bare)
        # Whatever can be refused is, before a model spends minutes.
        for j in sorted(range(len(columns)), key=lambda j: not isinstance(plans[j], tuple)):
            if isinstance(encoder := plans[j], tuple):
                encoder, cells[j] = fit_column(columns[j], *encoder)
            else:
                cells[j] = encoder.read(columns[j], encoding)
                encoder = encoder if encoder.width else "empty"
            plans[j] = encoder
        self.kinds = {n: getattr(e, "kind", e) for n, e in zip(self.names, plans, strict=True)}
        self.encoders = {j: e for j, e in enumerate(plans) if not isinstance(e, str)}
        self.mixed = any(encoder.kind != "number" for encoder in self.encoders.values())
        for j, encoder in self.encoders.items():
            if not self.mixed:
                encoder.centre, encoder.scale = 0.0, 1.0
            elif isinstance(encoder, EmbeddingEncoder) and len(self.encoders) > 1:
                encoder.fit_beside_others(cells[j])
        self.output_names = [
            self.names[j] for j, e in self.encoders.items() for _ in range(e.width)
        ]
        if not self.encoders:
            raise ValueError(f"X has no usable column; they were read as {self.kinds}.")
        if identifiers := [name for name, kind in self.kinds.items() if kind == "identifier"]:
            warn(
                f"These columns are left out, as identifiers that differ in every row: "
                f"{identifiers}. To learn from one, set its encoder to 'number', 'text' or a "
                f"model's name, as in encoder={{{identifiers[0]!r}: 'number'}}."
            )
        return self._joined(dict(enumerate(columns)), cells)

    @property
    def tabular(self) -> np.ndarray | None:
        """Which encoded columns mean something alone. Of numbers alone, nobody knows."""
        masks = [np.full(encoder.width, encoder.tabular) for encoder in self.encoders.values()]
        return np.concatenate(masks) if self.mixed else None

    @property
    def embeds(self) -> bool:
        """Whether a column has an encoder of the user's."""
        return any(isinstance(encoder, EmbeddingEncoder) for encoder in self.encoders.values())

    def select(self, X: Any) -> Any:
        """The fitted columns of a table, in their order; or None if it shares no name with them."""
        names = open_table(X)[0]
        if names == self.names:
            return X
        numbered = names == list(range(len(names))) and self.names == list(range(len(self.names)))
        if numbered or not (given := set(names)) & set(self.names):
            return None
        used = self.names if self.plain else [self.names[j] for j in self.encoders]
        if missing := [name for name in used if name not in given]:
            raise ValueError(f"X lacks {missing}, of the feature names that the fit used.")
        kept = [name for name in self.names if name in given]
        X = X[kept] if hasattr(X, "iloc") else nw.from_native(X).select(kept).to_native()
        if X.shape[1] > len(set(kept)):
            raise ValueError("Columns' names repeat, so X must have those of the fit, in order.")
        return X

    def transform(self, X: Any, encoding: Encoding) -> Encoded:
        """New rows: what `select` gives, a table or an array of the fitted width, or a `Column`."""
        if not (is_table(X) or isinstance(X, Column)):
            if self.mixed:
                raise TypeError(f"X must be a table with the columns {self.names}, as in fit.")
            return Encoded(X if self.plain else np.asarray(X)[:, list(self.encoders)])
        if self.plain:
            return Encoded(as_numbers(X, self.medians))
        given = _open_columns(X)[0]
        columns = dict(enumerate(given))
        if isinstance(X, Column):
            columns = dict.fromkeys(self.encoders, X)
        elif len(given) < len(self.names):  # It lacks some that were left out.
            by_name = {column.name: column for column in given}
            columns = {j: by_name[self.names[j]] for j in self.encoders}
        cells = {
            j: e.read(columns[j], encoding)
            if isinstance(e, EmbeddingEncoder)
            else e.read(columns[j])
            for j, e in self.encoders.items()
        }
        return self._joined(columns, cells)

    def encode_texts(self, texts: Sequence[str], cache: Any = None) -> tuple[Any, np.ndarray]:
        """Rows that hold a text in each column of texts or pictures, and a mask of those columns.

        The rest is zeros. A model of pictures must be one that takes texts too.
        """
        parts, column = [], Column("classes", given=list(texts))
        raw = [e.kind in ("text", "image") for e in self.encoders.values()]
        if not any(raw):
            raise ValueError(f"No column of X is text; they were read as {self.kinds}.")
        for encoder, is_raw in zip(self.encoders.values(), raw, strict=True):
            if not is_raw:
                parts.append(np.zeros((len(texts), encoder.width)))
            elif isinstance(encoder, EmbeddingEncoder):
                (encoder := copy(encoder)).kind = "text"
                encoding = Encoding(cache={} if cache is None else cache)
                parts.append(encoder.encode(encoder.read(column, encoding)))
            else:
                parts.append(encoder.encode(encoder.read(column)))
        return _side_by_side(parts), np.repeat(raw, [e.width for e in self.encoders.values()])

    def _joined(self, columns: dict[int, Column], cells: dict[int, Any]) -> Encoded:
        n_rows, width = cells[next(iter(self.encoders))].shape[0], len(self.output_names)
        check_memory(
            16 * n_rows * width * (len(self.encoders) > 1),
            f"{n_rows:,} rows of {width:,} encoded columns",
            "Drop some columns of text or of many categories.",
        )
        values = _side_by_side([e.encode(cells[j]) for j, e in self.encoders.items()])
        empty = np.ones(n_rows, bool)
        for j in self.encoders:
            empty &= _gaps(cells[j]) if empty.any() else False
        texts = [columns[j].texts for j, e in self.encoders.items() if e.kind == "text"]
        images = [columns[j].cells for j, e in self.encoders.items() if e.kind == "image"]
        lines = ("\n".join(filter(None, parts)) for parts in zip(*texts, strict=True))
        return Encoded(
            values,
            empty if empty.any() else None,
            np.fromiter(lines, object) if texts else None,
            images[0] if images else None,
        )


def _are_measurements(columns: list[Column]) -> bool:
    return len(columns) == 1 or not any(
        find_kind(column) == "index"
        or is_identifier(column.name, column.block, column.dtype.is_integer())
        for column in columns
    )


def _plan(columns: list[Column], option: Any, bare: bool) -> list[Any]:
    """For each column, the user's encoder, or else its kind and whether the user asked for that."""
    names = [column.name for column in columns]
    if isinstance(option, Mapping):
        if unknown := [name for name in option if name not in names]:
            raise ValueError(f"encoder names {unknown}, but the columns of X are {names[:50]}.")
        asked, option = [option.get(name) for name in names], None
    else:
        asked = [option if bare else None] * len(columns)
    kinds = [
        (None if choice is not None else "image" if holds_pictures(c) else find_kind(c))
        for c, choice in zip(columns, asked, strict=True)
    ]
    if option is not None and not bare:
        chosen = [j for j, kind in enumerate(kinds) if kind in ("text", "image")]
        # Too few rows, or too many repeats, hide a text: it is then the column of longest values.
        words = [j for j, kind in enumerate(kinds) if kind in ("category", "identifier")]
        if not (chosen or words):
            raise ValueError(
                "encoder is for texts and pictures, and no column of X holds any. To encode "
                "another column, name it: encoder={column: encoder}."
            )
        for j in chosen or [max(words, key=lambda j: sum(map(len, columns[j].texts)))]:
            asked[j] = option
    plans: list[Any] = []
    for column, choice, kind in zip(columns, asked, kinds, strict=True):
        if isinstance(choice, str) and choice in (*KINDS, "drop"):
            plans.append((choice, True))
        elif isinstance(choice, str) and (near := get_close_matches(choice, KINDS, 1, 0.7)):
            raise ValueError(f"{choice!r} is no way to read a column. Did you mean {near[0]!r}?")
        elif choice is not None:
            plans.append(EmbeddingEncoder(choice, _kind_of_items(column, choice)))
        elif kind == "image" and (bare or not isinstance(column.probe[0], str | os.PathLike)):
            warn(
                "Pictures are compared by their pixels, which suits only small, aligned ones. For "
                "photographs, name a model, such as encoder='facebook/dinov2-small'."
            )
            plans.append(EmbeddingEncoder(Pixels(), kind))
        else:
            kind = find_kind(column) if kind == "image" else kind
            plans.append(("text" if bare and kind in ("category", "identifier") else kind, False))
    return plans


def _kind_of_items(column: Column, model: Any) -> str:
    if holds_pictures(column):
        return "image"
    if not column.probe or any(isinstance(cell, str) for cell in column.probe):
        return "text"
    if isinstance(model, str):
        raise ValueError(
            f"encoder={model!r} needs texts or pictures, but {column.name!r} holds "
            f"{str(column.probe[0])[:80]}. Give pictures a height and a width. The ways of reading "
            f"a column are {[*KINDS, 'drop']}."
        )
    return "encoded"


def _gaps(cells: Any) -> np.ndarray:
    if cells.ndim == 2:
        return abs(cells).sum(axis=1) == 0
    return cells == "" if cells.dtype == object else np.isnan(cells)


def _side_by_side(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    return np.hstack([part.toarray() if sparse.issparse(part) else part for part in parts])


def as_numbers(X: Any, fills: Any = np.nan) -> np.ndarray:
    """A table that must be all numbers, with `fills` in its columns' gaps."""
    columns, values = _open_columns(X)
    if values is not None:
        return values
    values = np.column_stack([NumberEncoder("number").read(column) for column in columns])
    return np.where(np.isnan(values), fills, values)
