"""One column of a table: its cells in several forms, and what kind of column it is."""

import re
import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dtypes import DType

from .parsing import ParsedCells, parse_cell
from .pictures import is_picture

FEWEST_ROWS = 20  # Fewer values may all differ by chance.
MOST_CATEGORIES = 100  # Each is a dense column. The rarest share one.

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key|index|row|no|number|unnamed))\b|[a-z]I[dD]$")
# Two words, or a run of a script that needs no spaces. "Order 5521" has one word.
_PROSE = re.compile(r"[^\W\d_].*\s[^\W\d_]|[^\x00-\u024f]{4}", re.DOTALL)
_EXPECTED_TIES = 10  # Whole numbers that chance would tie this often, yet never do, were dealt out.
_STRAY_SHARE = 0.05  # More cells that are no numbers, among few that differ, are categories.
_PROBED_CELLS = 200  # Enough to see that a column holds no numbers, or holds prose.


@dataclass
class Column:
    """A column of a narwhals `frame` under its `key`, or else `given` as a sequence of objects.

    `block` holds its numbers, if they were taken together with other columns'.
    """

    name: Hashable
    dtype: DType = field(default_factory=nw.Object)
    frame: nw.DataFrame | None = None
    key: str = ""
    given: Sequence[object] | np.ndarray = ()
    block: np.ndarray | None = None

    @cached_property
    def cells(self) -> np.ndarray:
        """Python objects, with None at gaps."""
        values = self.given if self.frame is None else self.frame[self.key].to_list()
        cells = (None if is_missing(value) else value for value in values)
        return np.fromiter(cells, object, len(values))

    @cached_property
    def texts(self) -> np.ndarray:
        """With "" at gaps. 1, 1.0 and "1 " are one text, since a gap changes a column's type."""
        texts = ("" if cell is None else str(cell).strip() for cell in self.cells)
        return np.fromiter((re.sub(r"^(-?\d+)\.0$", r"\1", text) for text in texts), object)

    @cached_property
    def normalized(self) -> np.ndarray:
        """The texts, with one form for an accent, a space or a full-width letter."""
        return np.fromiter((unicodedata.normalize("NFKC", text) for text in self.texts), object)

    @cached_property
    def kind(self) -> str | None:
        """What its type says, if that is "number", "boolean" or "date"."""
        if self.dtype.is_numeric():
            return "number"
        if self.dtype == nw.Boolean:
            return "boolean"
        if self.dtype == nw.Datetime:
            return "date"
        return None

    @cached_property
    def numbers(self) -> np.ndarray:
        """For a column that has a `kind`: floats, with NaN at gaps. Dates are in seconds."""
        if self.block is not None:
            return self.block.astype(np.float64)
        assert self.frame is not None  # Only a frame's columns have types.
        series = self.frame[self.key]
        if self.kind == "date":
            return _as_floats(series.dt.timestamp("us")) / 1e6
        return _as_floats(series)

    @cached_property
    def parsed(self) -> ParsedCells:
        """Its cells, as the numbers or dates that they might be."""
        self.check_scalars()
        return ParsedCells(self.name, self.cells)

    @cached_property
    def probe(self) -> list[object]:
        """Some cells from all over the column, none of them a gap."""
        present = (cell for cell in self.cells if cell is not None)
        known = [cell for cell in present if not isinstance(cell, str) or cell != ""]
        return known[:: len(known) // _PROBED_CELLS + 1]

    @property
    def holds_pictures(self) -> bool:
        """Whether most cells are pictures, or the names of their files."""
        if self.kind:
            return False
        return sum(map(is_picture, self.probe)) > len(self.probe) / 2

    def check_scalars(self) -> None:
        """Refuse cells that hold several values."""
        containers = list, tuple, dict, set, np.ndarray
        if any(issubclass(kind, containers) for kind in set(map(type, self.cells))):
            raise ValueError(
                f"Column {self.name!r} holds lists or records. Give each part a column, or pass "
                f"encoder={{{self.name!r}: function}}, from a list of its cells to their vectors."
            )


def _as_floats(series: nw.Series) -> np.ndarray:
    present = series.drop_nulls()
    if present.dtype not in (nw.Int64, nw.UInt64):  # Arrow refuses to round those.
        present = present.cast(nw.Float64)
    values = np.full(len(series), np.nan)
    values[~series.is_null().to_numpy().astype(bool)] = present.to_numpy()
    return values


def is_missing(value: object) -> bool:
    """Whether a value is None, or any library's NaN."""
    if isinstance(value, float | np.floating | np.datetime64):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def is_identifier(name: Hashable, values: np.ndarray, is_integer: bool) -> bool:
    """Whether a column of numbers only names the rows."""
    n_rows = len(values)
    is_named_so = bool(_ID_NAME.search(str(name)))
    if n_rows < FEWEST_ROWS or not (is_named_so or is_integer):
        return False
    if is_named_so and values.min() > 2**53:  # Floats cannot tell those apart.
        return True
    for part in values[:999], values:  # The first rows settle most columns quickly.
        if (part % 1).any() or len(np.unique(part)) < len(part):
            return False
    n_pairs = n_rows**2 / 2
    span = float(values.max()) - float(values.min())
    return is_named_so or n_pairs > _EXPECTED_TIES * span


def is_arrow_index(column: Column) -> bool:
    """Whether a column is Arrow's copy of a pandas index."""
    return bool(re.fullmatch(r"__index_level_\d+__", str(column.name)))


def find_kind(column: Column) -> str:
    """How a column should be read, unless the user says: a kind, or why it is left out."""
    if is_arrow_index(column):
        return "index"
    if column.kind:
        return column.kind
    column.check_scalars()
    if column.dtype not in (nw.Categorical, nw.Enum):
        kind = _numeric_kind(column)
        if kind:
            return kind

    known = column.texts[column.texts != ""]
    distinct = list(dict.fromkeys(known))
    if len(known) < FEWEST_ROWS or len(distinct) <= min(len(known) / 2, MOST_CATEGORIES):
        return "category"
    sample = distinct[:: len(distinct) // _PROBED_CELLS + 1]
    if np.mean([bool(_PROSE.search(text[:1000])) for text in sample]) > 0.5:
        return "text"
    if len(distinct) > 0.9 * len(known):
        return "identifier"
    return "category"


def _numeric_kind(column: Column) -> str | None:
    """The kind of number that the cells spell, if they do, but for a few strays."""
    if column.probe and all(parse_cell(cell).kind == "other" for cell in column.probe):
        return None
    parsed = column.parsed
    if (parsed.kinds == "code").any():  # Postal codes look like numbers, but have no order.
        return None
    kind = parsed.commonest(parsed.kinds, ~np.isin(parsed.kinds, ["gap", "other"])) or "number"
    is_read = ~np.isnan(parsed.options(kind, parsed.unit())).all(axis=1)
    is_stray = ~is_read & (parsed.kinds != "gap")
    n_read = parsed.counts[is_read].sum()
    n_strays = parsed.counts[is_stray].sum()

    has_few_strays = n_strays <= max(_STRAY_SHARE * n_read, min(2, n_read / 4))
    has_many_numbers = is_read.sum() > max(is_stray.sum(), FEWEST_ROWS)
    return kind if has_few_strays or has_many_numbers else None
