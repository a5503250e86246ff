"""A pandas, Polars or Arrow table, or one column of texts or pictures, as rows of numbers."""

import os
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import narwhals.stable.v2 as nw
import numpy as np

from .._utils.options import check_memory, warn
from .._utils.stored import Stored
from .column_encoders import CategoryEncoder, NumberEncoder, TextEncoder, fit_column
from .columns import Column, is_arrow_index, is_identifier, is_missing
from .embedding import EmbeddingEncoder, Encoding, as_dense, kinds_taken
from .list_encoders import TagEncoder, VectorEncoder
from .nested import LISTS, is_list
from .pictures import Pixels, is_picture, unwrapped
from .plans import Choice, Plan, plan_columns
from .pretrained import is_pretrained
from .records import field_of, find_fields, warn_of_strays
from .types import EncoderLike, Matrix, Table, VectorCache

ColumnEncoder: TypeAlias = (
    NumberEncoder | CategoryEncoder | TextEncoder | VectorEncoder | TagEncoder | EmbeddingEncoder
)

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
    """X as one column, if it holds texts, pictures, records or lists, or anything for an encoder.

    A plain list of lists is a matrix, unless it has a gap or their lengths differ.
    """
    if is_table(X) or isinstance(X, str | bytes):
        return None
    name = None
    items: Any = nw.from_native(X, series_only=True, pass_through=True)
    is_column = isinstance(items, nw.Series) or getattr(items, "ndim", 0) == 1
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
    if isinstance(first, LISTS):
        is_item = is_column or _is_ragged(items)
    else:
        is_item = isinstance(first, str | os.PathLike | Mapping) or is_picture(first)
    if not (has_encoder or is_item):
        return None
    if isinstance(first, np.str_) and isinstance(items, np.ndarray):
        items = items.tolist()
    column = Column(name, given=items)
    if not name:
        column.name = "text"
        if column.holds_pictures:
            column.name = "image"
        elif not has_encoder and not isinstance(first, str | os.PathLike):
            column.name = "X"
    return column


def _is_ragged(rows: Sequence[object] | np.ndarray) -> bool:
    if getattr(rows, "ndim", 0) > 1:
        return False
    return len({len(row) if is_list(row) else None for row in rows}) > 1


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
    the columns that are used, by position, and `kinds` tells of all, by name. The `fields` of
    records follow the table's own columns, each as its record's position and its key. A table
    `is_nested` if any cell is a list or a record.
    """

    names: list[Hashable]
    plain: bool
    mixed: bool
    encoders: dict[int, ColumnEncoder]
    kinds: dict[Hashable, str]
    output_names: list[Hashable]
    fields: Sequence[tuple[int, object]] = ()
    is_nested = False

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

        self.is_nested = any(column.is_nested for column in columns)
        cells = self._fit_columns(columns, self._plan(columns, option, X, encoding), encoding)
        self._weigh_columns(columns, cells)
        return self._joined(dict(enumerate(columns)), cells)

    def _plan(
        self,
        columns: list[Column],
        option: EncoderLike | None,
        X: "Table | Column",
        encoding: Encoding,
    ) -> list[Plan]:
        """Append the fields of records to the columns, and choose how to read each."""
        kept_whole = list(option) if isinstance(option, Mapping) else []
        is_own_code = not (isinstance(option, Mapping | None) or is_pretrained(option))
        if isinstance(X, Column) and is_own_code:
            kept_whole = [X.name]
        self.fields = find_fields(columns, kept_whole)
        is_alone = isinstance(X, Column) and not self.fields
        plans = plan_columns(columns, option, is_alone, encoding.cache)
        for position, _ in self.fields:
            plans[position] = Choice("record", is_asked=False)
        return plans

    def _fit_plain(self, values: np.ndarray) -> None:
        self.plain = True
        self.mixed = False
        self.encoders = {}
        self.kinds = dict.fromkeys(self.names, "number")
        self.output_names = self.names
        self.medians = np.median(values[:: len(values) // _MEDIAN_ROWS + 1], axis=0)

    def _fit_columns(
        self, columns: list[Column], plans: list[Plan], encoding: Encoding
    ) -> dict[int, Matrix]:
        """Set `encoders` and `kinds`, and give the cells that each encoder has read."""
        encoders: dict[int, ColumnEncoder] = {}
        cells: dict[int, Matrix] = {}
        kinds = ["empty"] * len(columns)
        # The built-in encoders go first, so that a fault is found before a model spends minutes.
        for position, plan in enumerate(plans):
            if isinstance(plan, Choice):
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
        self.kinds = {column.name: kind for column, kind in zip(columns, kinds, strict=True)}
        unreadable = [name for name, kind in self.kinds.items() if kind == "unreadable"]
        if unreadable:
            warn(
                f"These columns are left out, since they hold lists of different lengths, lists "
                f"of lists or of records, or records with too many fields: {unreadable}. If a "
                f"list's items are codes, pass encoder={{{unreadable[0]!r}: 'tags'}}."
            )
        if not encoders:
            reason = " Lists of numbers must all have one length." if unreadable else ""
            raise ValueError(f"X has no usable column; they were read as {self.kinds}.{reason}")
        identifiers = [name for name, kind in self.kinds.items() if kind == "identifier"]
        if identifiers:
            warn(
                f"These columns are left out, as identifiers that differ in every row: "
                f"{identifiers}. To learn from one, set its encoder to 'number', 'text' or a "
                f"model's name, as in encoder={{{identifiers[0]!r}: 'number'}}."
            )
        return cells

    def _weigh_columns(self, columns: list[Column], cells: dict[int, Matrix]) -> None:
        """Settle each encoder's scale and width, which depend on what other columns there are."""
        self.mixed = any(encoder.kind != "number" for encoder in self.encoders.values())
        self.output_names = []
        for position, encoder in self.encoders.items():
            if isinstance(encoder, NumberEncoder) and not self.mixed:
                encoder.centre = 0.0
                encoder.scale = 1.0
            elif isinstance(encoder, EmbeddingEncoder | VectorEncoder) and len(self.encoders) > 1:
                encoder.fit_beside_others(cells[position])
            self.output_names += [columns[position].name] * encoder.width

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

    @property
    def takes_items(self) -> bool:
        """Whether new rows may come as one column."""
        if self.fields and len(self.names) == 1:
            return True
        return self.mixed and len(self.encoders) == 1

    def _name_in_table(self, position: int) -> Hashable:
        """The name of the table's column that is at a position, or that holds the field there."""
        while position >= len(self.names):
            position, _ = self.fields[position - len(self.names)]
        return self.names[position]

    def select(self, X: Table) -> "Table | None":
        """The fitted columns of a table, in their order; or None if it shares no name with them."""
        names = open_table(X).names
        if names == self.names:
            return X
        given = set(names)
        if (_are_positions(names) and _are_positions(self.names)) or given.isdisjoint(self.names):
            return None
        used = self.names if self.plain else dict.fromkeys(map(self._name_in_table, self.encoders))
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
            if self.fields and (X.holds_records or len(self.encoders) > 1):
                columns = self._with_fields(dict.fromkeys(range(len(self.names)), X))
        elif not is_table(X):
            if self.mixed or self.fields:
                raise TypeError(f"X must be a table with the columns {self.names}, as in fit.")
            return Encoded(X if self.plain else np.asarray(X)[:, list(self.encoders)])
        elif self.plain:
            return Encoded(as_numbers(X, self.medians))
        else:
            columns = self._with_fields(self._columns_of(X))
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
        return {at: by_name[name] for at, name in enumerate(self.names) if name in by_name}

    def _with_fields(self, columns: dict[int, Column]) -> dict[int, Column]:
        """A new table's columns, and the fit's fields of the records among them."""
        columns = {at: column for at, column in columns.items() if at < len(self.names)}
        for position, (record, key) in enumerate(self.fields, len(self.names)):
            if record in columns:
                columns[position] = field_of(columns[record], key)
        for record in sorted({record for record, _ in self.fields} & columns.keys()):
            warn_of_strays(columns[record])
        return columns

    def encode_texts(
        self, texts: Sequence[str], cache: VectorCache | None = None
    ) -> tuple[Matrix, np.ndarray]:
        """Rows that hold a text in each column of texts or pictures, and a mask of those columns.

        The rest is zeros. That includes pictures whose model takes no texts.
        """
        encoders = list(self.encoders.values())
        encoding = Encoding() if cache is None else Encoding(cache=cache)
        take_text = [_takes_text(encoder, encoding.cache) for encoder in encoders]
        if not any(take_text):
            raise ValueError(
                f"No column of X is text, or has a model that reads texts too; they were read as "
                f"{self.kinds}."
            )
        column = Column("classes", given=list(texts))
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
                is_empty &= _gaps(encoder, cells[position])
            if encoder.kind == "text":
                texts.append(columns[position].texts)
            elif encoder.kind == "image":
                images.append(np.fromiter(map(unwrapped, columns[position].cells), object))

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


def _takes_text(encoder: ColumnEncoder, cache: VectorCache) -> bool:
    if not isinstance(encoder, EmbeddingEncoder) or encoder.kind != "image":
        return encoder.kind == "text"
    if is_pretrained(encoder.model):
        return "text" in kinds_taken(encoder.model, cache)
    return not isinstance(encoder.model, Pixels)


def _gaps(encoder: ColumnEncoder, cells: Matrix) -> np.ndarray:
    """A mask of the gaps among vectors, texts or numbers."""
    if isinstance(encoder, VectorEncoder):
        return np.asarray(np.isnan(cells).all(axis=1))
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
