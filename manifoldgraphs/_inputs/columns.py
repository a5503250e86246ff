"""One column of a table: its cells in several forms, and what kind of column it is."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dtypes import DType

from . import nested
from .parsing import ParsedCells, parse_cell
from .pictures import is_picture
from .texts import SYLLABLE

FEWEST_ROWS = 20  # Fewer values may all differ by chance.
MOST_CATEGORIES = 100  # Each is a dense column. The rarest share one.

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key|index|row|no|number|unnamed))\b|[a-z]I[dD]$")
# Two words, a run of a script that needs no spaces, or two syllables that do not head a number.
# "Order 5521" has one word.
_PROSE = re.compile(
    r"[^\W\d_].*\s[^\W\d_]|[^\x00-\u024f]{4}|"
    rf"{SYLLABLE}{{2}}(?!{SYLLABLE}?[\s#:-]*[A-Z]*\d\d)",
    re.DOTALL,
)
_GAP_TEXTS = ("", "nan", "none", "null", "na", "n/a")  # As programs write a missing vector.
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
        """Python objects, with None at gaps, of which an empty list or record is one."""
        values = self.given if self.frame is None else self.frame[self.key].to_list()
        cells = (None if is_missing(value) else value for value in values)
        if _has_containers(values):
            cells = (None if nested.is_empty(cell) else cell for cell in cells)
        return np.fromiter(cells, object, len(values))

    @cached_property
    def is_nested(self) -> bool:
        """Whether any cell is a list or a record, even an empty one."""
        if self.kind:
            return self.kind == "vector"
        return _has_containers(self.given if self.frame is None else self.frame[self.key].to_list())

    @cached_property
    def scalars(self) -> np.ndarray:
        """The cells, with a text in place of each list or record."""
        if not self.is_nested:
            return self.cells
        cells = (nested.as_text(c) if isinstance(c, nested.CONTAINERS) else c for c in self.cells)
        return np.fromiter(cells, object, len(self.cells))

    @cached_property
    def texts(self) -> np.ndarray:
        """With "" at gaps. 1, 1.0 and "1 " are one text, since a gap changes a column's type."""
        return np.fromiter(("" if cell is None else _text(cell) for cell in self.scalars), object)

    @cached_property
    def tags(self) -> list[list[str]]:
        """The texts of each cell's items."""
        texts = (map(_text, nested.items_of(cell)) for cell in self.cells)
        return [[unicodedata.normalize("NFKC", tag) for tag in row if tag] for row in texts]

    @cached_property
    def vectors(self) -> list[np.ndarray | None]:
        """Each cell's numbers, of which a gap has none; or None for a cell that is no vector."""
        if self.kind == "vector":  # As Python objects, they would take eight times the memory.
            assert self.frame is not None
            cells = self.frame[self.key].to_numpy()
        else:
            cells = self.cells
        return [np.empty(0, np.float32) if _is_gap(c) else nested.as_vector(c) for c in cells]

    @cached_property
    def normalized(self) -> np.ndarray:
        """The texts, with one form for an accent, a space or a full-width letter."""
        return np.fromiter((unicodedata.normalize("NFKC", text) for text in self.texts), object)

    @cached_property
    def kind(self) -> str | None:
        """What its type says, if that is "number", "boolean", "date" or "vector"."""
        if self.dtype.is_numeric():
            return "number"
        if self.dtype == nw.Boolean:
            return "boolean"
        if self.dtype == nw.Datetime:
            return "date"
        if isinstance(self.dtype, nw.List | nw.Array) and self.dtype.inner in (
            nw.Float32,
            nw.Float64,
        ):
            is_flat = len(getattr(self.dtype, "shape", ())) < 2
            return "vector" if is_flat else None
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
        if self.holds_lists or self.holds_records:
            raise ValueError(f"Column {self.name!r} holds lists or records, and not single values.")
        return ParsedCells(self.name, self.scalars)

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

    @property
    def holds_records(self) -> bool:
        """Whether most cells are records, other than those of pictures."""
        if self.kind or not self.is_nested or self.holds_pictures:
            return False
        return sum(isinstance(cell, Mapping) for cell in self.probe) > len(self.probe) / 2

    @property
    def holds_lists(self) -> bool:
        """Whether lists are more than strays. A file may have a lone tag without its brackets."""
        if not self.is_nested:
            return False
        n_lists = sum(isinstance(cell, nested.LISTS) for cell in self.probe)
        return n_lists > _STRAY_SHARE * len(self.probe)


def _has_containers(values: Sequence[object] | np.ndarray) -> bool:
    return any(issubclass(kind, nested.CONTAINERS) for kind in set(map(type, values)))


def _text(cell: object) -> str:
    return re.sub(r"^(-?\d+)\.0$", r"\1", str(cell).strip())


def _is_gap(cell: object) -> bool:
    return is_missing(cell) or (isinstance(cell, str) and cell.strip().lower() in _GAP_TEXTS)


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
    if column.kind and column.kind != "vector":
        return column.kind
    if column.kind or _holds_vectors(column):
        vectors = [vector for vector in column.vectors if vector is not None and len(vector)]
        if nested.look_like_embeddings(vectors):
            return "vector"
        if column.is_nested:
            return "unreadable"
    if column.holds_records:  # It has too many fields to be read as those.
        return "unreadable"
    if column.holds_lists:
        return _kind_of_lists(column)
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


def _holds_vectors(column: Column) -> bool:
    """Whether most cells are lists of numbers, or the texts of such lists."""
    nested.check_not_cut_short(column.name, column.probe)
    known = [cell for cell in column.probe if not _is_gap(cell)]
    vectors = [vector for vector in map(nested.as_vector, known) if vector is not None]
    if not column.is_nested and all(len(vector) < 2 for vector in vectors):
        return False  # "[1]" is likelier a footnote or a code.
    return len(vectors) > len(known) / 2


def _kind_of_lists(column: Column) -> str:
    """Words are tags if a few of them make up most of the lists, and otherwise a text."""
    readable = (isinstance(cell, str) or nested.is_list_of_words(cell) for cell in column.probe)
    if sum(readable) <= len(column.probe) / 2:
        return "unreadable"
    counts = Counter(tag for tags in column.tags for tag in tags)
    n_covered = sum(count for _, count in counts.most_common(MOST_CATEGORIES) if count > 1)
    return "tags" if n_covered >= 0.9 * counts.total() else "text"


def _numeric_kind(column: Column) -> str | None:
    """The kind of number that the cells spell, if they do, but for a few strays."""
    single = [cell for cell in column.probe if not isinstance(cell, nested.CONTAINERS)]
    if column.probe and all(parse_cell(cell).kind == "other" for cell in single):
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
