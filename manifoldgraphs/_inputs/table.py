"""A pandas, Polars or Arrow table, or one column of texts or pictures, as rows of numbers."""

import os
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from difflib import get_close_matches
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import narwhals.stable.v2 as nw
import numpy as np

from .._utils.options import check_memory, warn
from .._utils.stored import Stored
from .column_encoders import KINDS, CategoryEncoder, NumberEncoder, TextEncoder, fit_column
from .columns import Column, find_kind, is_arrow_index, is_identifier, is_missing
from .embedding import EmbeddingEncoder, Encoding, as_dense
from .pictures import Pixels
from .types import ColumnEncoderLike, EncoderLike, Matrix, Table, VectorCache

ColumnEncoder: TypeAlias = NumberEncoder | CategoryEncoder | TextEncoder | EmbeddingEncoder

_MEDIAN_ROWS = 4096  # Enough for the value that fills a gap.


class Encoded(NamedTuple):
    """Rows as numbers, and what `Rows` keeps beside them."""

    values: Matrix
    empty: np.ndarray | None = None
    texts: np.ndarray | None = None
    images: np.ndarray | None = None


class OpenTable(NamedTuple):
    """A table's column names, and the table in narwhals, with columns called "0", "1" and so on."""

    names: list[Hashable]
    frame: nw.DataFrame


class _Choice(NamedTuple):
    """A built-in way to read a column, and whether the user asked for it."""

    kind: str
    is_asked: bool


def is_table(X: object) -> TypeGuard[Table]:
    """Whether X is a data frame in memory, of any library. A sparse one counts as a matrix."""
    if not nw.dependencies.is_into_dataframe(X):
        return False
    table: Table = X
    return not (hasattr(table, "sparse") and table.shape[1])


def open_table(X: Table) -> OpenTable:
    """Number the columns, since pandas allows names that repeat, or are no text."""
    numbers = [str(position) for position in range(X.shape[1])]
    if hasattr(X, "set_axis"):
        frame = nw.from_native(X.set_axis(numbers, axis=1), eager_only=True)
        return OpenTable(list(X.columns), frame)
    frame = nw.from_native(X, eager_only=True)
    renamed = frame.rename(dict(zip(frame.columns, numbers, strict=True)))
    return OpenTable(list(frame.columns), renamed)


def as_items(X: object, has_encoder: bool) -> Column | None:
    """X as one column, if it is a sequence of texts or pictures, or of anything for an encoder."""
    if is_table(X) or isinstance(X, str | bytes):
        return None
    name = None
    items: Any = nw.from_native(X, series_only=True, pass_through=True)
    if isinstance(items, nw.Series):
        name = getattr(X, "name", None)
        items = items.to_list()
    elif not isinstance(items, Sequence | np.ndarray):
        is_vector = hasattr(items, "tolist") and getattr(items, "ndim", 0) == 1
        if not is_vector or items.dtype.kind not in "OU":
            return None
        items = items.tolist()  # It is a pandas Index, or the array within a Series.

    first = None
    if np.iterable(items):
        first = next((cell for cell in items if not is_missing(cell)), None)
    if not (has_encoder or isinstance(first, str | os.PathLike) or hasattr(first, "getpixel")):
        return None
    if isinstance(first, np.str_) and isinstance(items, np.ndarray):
        items = items.tolist()
    column = Column(name, given=items)
    if not name:
        column.name = "image" if column.holds_pictures else "text"
    return column


def as_numbers(X: Table, fills: np.ndarray | float = np.nan) -> np.ndarray:
    """A table that must be all numbers, with `fills` in its columns' gaps."""
    columns, values = _open_columns(X)
    if values is not None:
        return values
    values = np.column_stack([NumberEncoder("number").read(column) for column in columns])
    return np.where(np.isnan(values), fills, values)


def _open_columns(X: "Table | Column") -> tuple[list[Column], np.ndarray | None]:
    """The columns; and the table as an array of its own type, if it is finite numbers alone."""
    if isinstance(X, Column):
        return [X], None
    names, frame = open_table(X)
    dtypes = frame.schema.dtypes()
    columns = [Column(name, dtypes[at], frame, str(at)) for at, name in enumerate(names)]

    # Wide tables are common, and taking their columns one by one is slow.
    numeric = [
        column
        for column in columns
        if column.kind == "number" and column.dtype not in (nw.Decimal, nw.Int128)
    ]
    if not numeric:
        return columns, None
    is_all_numeric = len(numeric) == len(columns)
    block = frame if is_all_numeric else frame[:, [int(column.key) for column in numeric]]
    values = _as_array(block)
    if values.dtype.kind not in "iuf":
        return columns, None
    for column, numbers in zip(numeric, values.T, strict=True):
        column.block = numbers
    if is_all_numeric and np.isfinite(values).all():
        return columns, values
    return columns, None


def _as_array(block: nw.DataFrame) -> np.ndarray:
    native = block.to_native()
    if hasattr(native, "iloc") and any(hasattr(dtype, "na_value") for dtype in set(native.dtypes)):
        return native.to_numpy(np.float64, na_value=np.nan)  # pandas' own types would give objects.
    return block.to_numpy()


class TableEncoder(Stored):
    """How each column is read.

    A table of numbers alone keeps its units, like an array, and is `plain` if it needs no encoder
    at all. In a `mixed` one, units cannot be compared, so numbers become z-scores. `encoders` has
    the columns that are used, by position, and `kinds` tells of all, by name.
    """

    names: list[Hashable]
    plain: bool
    mixed: bool
    encoders: dict[int, ColumnEncoder]
    kinds: dict[Hashable, str]
    output_names: list[Hashable]

    def fit(self, X: "Table | Column", option: EncoderLike | None, encoding: Encoding) -> Encoded:
        """Choose for each column, where ``encoder=`` leaves the choice, and encode the rows."""
        columns, values = _open_columns(X)
        self.names = [column.name for column in columns]
        shape = X.cells.shape if isinstance(X, Column) else X.shape
        if 0 in shape:
            raise ValueError("X is an empty table: it needs rows and columns.")
        if values is not None and option is None and _are_measurements(columns, values):
            self._fit_plain(values)
            return Encoded(values)

        plans = _plan(columns, option, is_alone=isinstance(X, Column))
        cells = self._fit_columns(columns, plans, encoding)
        self._weigh_columns(cells)
        return self._joined(dict(enumerate(columns)), cells)

    def _fit_plain(self, values: np.ndarray) -> None:
        self.plain = True
        self.mixed = False
        self.encoders = {}
        self.kinds = dict.fromkeys(self.names, "number")
        self.output_names = self.names
        self.medians = np.median(values[:: len(values) // _MEDIAN_ROWS + 1], axis=0)

    def _fit_columns(
        self, columns: list[Column], plans: list[_Choice | EmbeddingEncoder], encoding: Encoding
    ) -> dict[int, Matrix]:
        """Set `encoders` and `kinds`, and give the cells that each encoder has read."""
        encoders: dict[int, ColumnEncoder] = {}
        cells: dict[int, Matrix] = {}
        kinds = ["empty"] * len(columns)
        # The built-in encoders go first, so that a fault is found before a model spends minutes.
        for position, plan in enumerate(plans):
            if isinstance(plan, _Choice):
                fitted = fit_column(columns[position], plan.kind, plan.is_asked)
                if isinstance(fitted, str):
                    kinds[position] = fitted
                else:
                    encoders[position], cells[position] = fitted
        for position, plan in enumerate(plans):
            if isinstance(plan, EmbeddingEncoder):
                cells[position] = plan.read(columns[position], encoding)
                if plan.width:
                    encoders[position] = plan
        for position, encoder in encoders.items():
            kinds[position] = encoder.kind

        self.plain = False
        self.encoders = {position: encoders[position] for position in sorted(encoders)}
        self.kinds = dict(zip(self.names, kinds, strict=True))
        if not encoders:
            raise ValueError(f"X has no usable column; they were read as {self.kinds}.")
        identifiers = [name for name, kind in self.kinds.items() if kind == "identifier"]
        if identifiers:
            warn(
                f"These columns are left out, as identifiers that differ in every row: "
                f"{identifiers}. To learn from one, set its encoder to 'number', 'text' or a "
                f"model's name, as in encoder={{{identifiers[0]!r}: 'number'}}."
            )
        return cells

    def _weigh_columns(self, cells: dict[int, Matrix]) -> None:
        """Settle each encoder's scale and width, which depend on what other columns there are."""
        self.mixed = any(encoder.kind != "number" for encoder in self.encoders.values())
        self.output_names = []
        for position, encoder in self.encoders.items():
            if isinstance(encoder, NumberEncoder) and not self.mixed:
                encoder.centre = 0.0
                encoder.scale = 1.0
            elif isinstance(encoder, EmbeddingEncoder) and len(self.encoders) > 1:
                encoder.fit_beside_others(cells[position])
            self.output_names += [self.names[position]] * encoder.width

    @property
    def tabular(self) -> np.ndarray | None:
        """Which encoded columns mean something alone. Of numbers alone, nobody knows."""
        if not self.mixed:
            return None
        masks = [np.full(encoder.width, encoder.tabular) for encoder in self.encoders.values()]
        return np.concatenate(masks)

    @property
    def embeds(self) -> bool:
        """Whether a column has an encoder of the user's."""
        return any(isinstance(encoder, EmbeddingEncoder) for encoder in self.encoders.values())

    def select(self, X: Table) -> "Table | None":
        """The fitted columns of a table, in their order; or None if it shares no name with them."""
        names = open_table(X).names
        if names == self.names:
            return X
        given = set(names)
        if (_are_positions(names) and _are_positions(self.names)) or given.isdisjoint(self.names):
            return None
        used = self.names if self.plain else [self.names[position] for position in self.encoders]
        missing = [name for name in used if name not in given]
        if missing:
            raise ValueError(f"X lacks {missing}, of the feature names that the fit used.")

        kept = [name for name in self.names if name in given]
        selected = X[kept] if hasattr(X, "iloc") else nw.from_native(X).select(kept).to_native()
        if selected.shape[1] > len(set(kept)):
            raise ValueError("Columns' names repeat, so X must have those of the fit, in order.")
        return selected

    def transform(self, X: "Table | Column | Matrix", encoding: Encoding) -> Encoded:
        """New rows: what `select` gives, a table or an array of the fitted width, or a `Column`."""
        if isinstance(X, Column):
            columns = dict.fromkeys(self.encoders, X)
        elif not is_table(X):
            if self.mixed:
                raise TypeError(f"X must be a table with the columns {self.names}, as in fit.")
            return Encoded(X if self.plain else np.asarray(X)[:, list(self.encoders)])
        elif self.plain:
            return Encoded(as_numbers(X, self.medians))
        else:
            columns = self._columns_of(X)
        cells = {
            position: _read(encoder, columns[position], encoding)
            for position, encoder in self.encoders.items()
        }
        return self._joined(columns, cells)

    def _columns_of(self, X: Table) -> dict[int, Column]:
        """A new table's columns by their positions in the fit. It may lack those left out then."""
        columns, _ = _open_columns(X)
        if len(columns) >= len(self.names):
            return dict(enumerate(columns))
        by_name = {column.name: column for column in columns}
        return {position: by_name[self.names[position]] for position in self.encoders}

    def encode_texts(
        self, texts: Sequence[str], cache: VectorCache | None = None
    ) -> tuple[Matrix, np.ndarray]:
        """Rows that hold a text in each column of texts or pictures, and a mask of those columns.

        The rest is zeros. A model of pictures must be one that takes texts too.
        """
        encoders = list(self.encoders.values())
        take_text = [encoder.kind in ("text", "image") for encoder in encoders]
        if not any(take_text):
            raise ValueError(f"No column of X is text; they were read as {self.kinds}.")
        column = Column("classes", given=list(texts))
        encoding = Encoding() if cache is None else Encoding(cache=cache)
        parts: list[Matrix] = []
        for encoder, takes_text in zip(encoders, take_text, strict=True):
            if takes_text:
                reader = copy(encoder)
                reader.kind = "text"
                parts.append(reader.encode(_read(reader, column, encoding)))
            else:
                parts.append(np.zeros((len(texts), encoder.width)))
        return _side_by_side(parts), np.repeat(take_text, [encoder.width for encoder in encoders])

    def _joined(self, columns: dict[int, Column], cells: dict[int, Matrix]) -> Encoded:
        """Encode the cells that were read, and put the columns side by side."""
        n_rows = cells[next(iter(self.encoders))].shape[0]
        width = len(self.output_names)
        if len(self.encoders) > 1:
            check_memory(
                16 * n_rows * width,
                f"{n_rows:,} rows of {width:,} encoded columns",
                "Drop some columns of text or of many categories.",
            )
        parts, texts, images = [], [], []
        is_empty = np.ones(n_rows, bool)
        for position, encoder in self.encoders.items():
            parts.append(encoder.encode(cells[position]))
            if is_empty.any():
                is_empty &= _gaps(cells[position])
            if encoder.kind == "text":
                texts.append(columns[position].texts)
            elif encoder.kind == "image":
                images.append(columns[position].cells)

        joined_texts = ("\n".join(filter(None, row)) for row in zip(*texts, strict=True))
        return Encoded(
            _side_by_side(parts),
            empty=is_empty if is_empty.any() else None,
            texts=np.fromiter(joined_texts, object) if texts else None,
            images=images[0] if images else None,
        )


def _read(encoder: ColumnEncoder, column: Column, encoding: Encoding) -> Matrix:
    if isinstance(encoder, EmbeddingEncoder):
        return encoder.read(column, encoding)
    return encoder.read(column)


def _gaps(cells: Matrix) -> np.ndarray:
    """A mask of the gaps among vectors, texts or numbers."""
    if cells.ndim == 2:
        return abs(cells).sum(axis=1) == 0
    if cells.dtype == object:
        return cells == ""
    return np.isnan(cells)


def _side_by_side(parts: list[Matrix]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    return np.hstack([as_dense(part) for part in parts])


def _are_positions(names: list[Hashable]) -> bool:
    return names == list(range(len(names)))


def _are_measurements(columns: list[Column], values: np.ndarray) -> bool:
    """Whether a table of numbers has no column to leave out."""
    if len(columns) == 1:
        return True
    return not any(
        is_arrow_index(column) or is_identifier(column.name, numbers, column.dtype.is_integer())
        for column, numbers in zip(columns, values.T, strict=True)
    )


def _plan(
    columns: list[Column], option: EncoderLike | None, is_alone: bool
) -> list[_Choice | EmbeddingEncoder]:
    """How to read each column. One that `is_alone` was given as a sequence, and not in a table."""
    asked = _asked_encoders(columns, option, is_alone)
    return [
        _plan_unasked(column, is_alone) if choice is None else _plan_asked(column, choice)
        for column, choice in zip(columns, asked, strict=True)
    ]


def _asked_encoders(
    columns: list[Column], option: EncoderLike | None, is_alone: bool
) -> list[ColumnEncoderLike | None]:
    """What ``encoder=`` says of each column."""
    names = [column.name for column in columns]
    if isinstance(option, Mapping):
        unknown = [name for name in option if name not in names]
        if unknown:
            raise ValueError(f"encoder names {unknown}, but the columns of X are {names[:50]}.")
        return [option.get(name) for name in names]
    if option is None or is_alone:
        return [option] * len(columns)

    kinds = ["image" if column.holds_pictures else find_kind(column) for column in columns]
    chosen = [position for position, kind in enumerate(kinds) if kind in ("text", "image")]
    if not chosen:
        # Too few rows, or too many repeats, hide a text: it is then the column of longest values.
        words = [at for at, kind in enumerate(kinds) if kind in ("category", "identifier")]
        if not words:
            raise ValueError(
                "encoder is for texts and pictures, and no column of X holds any. To encode "
                "another column, name it: encoder={column: encoder}."
            )
        chosen = [max(words, key=lambda position: sum(map(len, columns[position].texts)))]
    return [option if position in chosen else None for position in range(len(columns))]


def _plan_unasked(column: Column, is_alone: bool) -> _Choice | EmbeddingEncoder:
    # A table's file names are not opened unless the user asks, as they may be just names.
    if column.holds_pictures and (is_alone or not isinstance(column.probe[0], str | os.PathLike)):
        warn(
            "Pictures are compared by their pixels, which suits only small, aligned ones. For "
            "photographs, name a model, such as encoder='facebook/dinov2-small'."
        )
        return EmbeddingEncoder(Pixels(), "image")
    kind = find_kind(column)
    if is_alone and kind in ("category", "identifier"):
        kind = "text"
    return _Choice(kind, is_asked=False)


def _plan_asked(column: Column, choice: ColumnEncoderLike) -> _Choice | EmbeddingEncoder:
    if isinstance(choice, str):
        if choice in (*KINDS, "drop"):
            return _Choice(choice, is_asked=True)
        near = get_close_matches(choice, KINDS, 1, 0.7)
        if near:
            raise ValueError(f"{choice!r} is no way to read a column. Did you mean {near[0]!r}?")
    if column.holds_pictures:
        return EmbeddingEncoder(choice, "image")
    if not column.probe or any(isinstance(cell, str) for cell in column.probe):
        return EmbeddingEncoder(choice, "text")
    if isinstance(choice, str):
        raise ValueError(
            f"encoder={choice!r} needs texts or pictures, but {column.name!r} holds "
            f"{str(column.probe[0])[:80]}. Give pictures a height and a width. The ways of reading "
            f"a column are {[*KINDS, 'drop']}."
        )
    return EmbeddingEncoder(choice, "encoded")
