"""One column of a table: what kind it is, and its values as numbers.

An encoder's `read` gives a column's checked cells, and `encode` turns those into a matrix. It is
`tabular` if each column of that matrix means something alone.
"""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, OneHotEncoder

from .._utils.options import warn
from .._utils.process import one_blas_thread
from .._utils.stored import Stored
from .class_names import find_twins
from .magnitudes import clear_empty_axes, differ, usual_values
from .parsing import SPELLINGS, ParsedCells, parse_cell

KINDS = ("number", "date", "duration", "category", "text", *SPELLINGS["number"], *SPELLINGS["date"])
"""The ways of reading that a user can ask for."""

TEXT_VARIANCE = 8  # A text says more than one number does, but must not drown a table.

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key|index|row|no|number|unnamed))\b|[a-z]I[dD]$")
# Two words, or a run of a script that needs no spaces. "Order 5521" has one word.
_PROSE = re.compile(r"[^\W\d_].*\s[^\W\d_]|[^\x00-\u024f]{4}", re.DOTALL)
_CONTAINERS = list, tuple, dict, set, np.ndarray

_FEWEST_ROWS = 20  # Fewer values may all differ by chance.
_EXPECTED_TIES = 10  # Whole numbers that chance would tie this often, yet never do, were dealt out.
_STRAY_SHARE = 0.05  # More cells that are no numbers, among few that differ, are categories.
_PROBED_CELLS = 200  # Enough to see that a column holds no numbers, or holds prose.
_MOST_CATEGORIES = 100  # Each is a dense column. The rarest share one.
_TEXT_AXES = 64  # As many as the default graph keeps.
_TEXT_SAMPLE = 10_000  # Enough texts to find those axes.
_TEXT_LENGTH = 20_000  # Listing a text's runs of characters takes 100 times its size.


@dataclass
class Column:
    """A column of a narwhals `frame` under its `key`, or else `given` as a sequence of objects."""

    name: Any
    dtype: Any = nw.Object
    frame: Any = None
    key: str = ""
    given: Any = None
    block: Any = None  # Its numbers, if they were taken together with other columns'.

    @cached_property
    def cells(self) -> np.ndarray:
        """Python objects, with None at gaps."""
        values = self.given if self.frame is None else self.frame[self.key].to_list()
        return np.fromiter((None if is_missing(v) else v for v in values), object, len(values))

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
        return (
            "boolean" if self.dtype == nw.Boolean else "date" if self.dtype == nw.Datetime else None
        )

    @cached_property
    def numbers(self) -> np.ndarray:
        """For a column that has a `kind`: floats, with NaN at gaps."""
        if self.block is not None:
            return self.block.astype(np.float64)
        series = self.frame[self.key]
        series = series.dt.timestamp("us") if self.kind == "date" else series
        present, values = series.drop_nulls(), np.full(len(series), np.nan)
        if present.dtype not in (nw.Int64, nw.UInt64):  # Arrow refuses to round those.
            present = present.cast(nw.Float64)
        values[~series.is_null().to_numpy().astype(bool)] = present.to_numpy()
        return values / 1e6 if self.kind == "date" else values

    @cached_property
    def parsed(self) -> ParsedCells:
        """Its cells, as the numbers or dates that they might be."""
        self.check_scalars()
        return ParsedCells(self.name, self.cells)

    @cached_property
    def probe(self) -> list[Any]:
        """Some cells from all over the column, none of them a gap."""
        known = [c for c in self.cells if c is not None and not (isinstance(c, str) and c == "")]
        return known[:: len(known) // _PROBED_CELLS + 1]

    def check_scalars(self) -> None:
        """Refuse cells that hold several values."""
        if any(issubclass(kind, _CONTAINERS) for kind in set(map(type, self.cells))):
            raise ValueError(
                f"Column {self.name!r} holds lists or records. Give each part a column, or pass "
                f"encoder={{{self.name!r}: function}}, from a list of its cells to their vectors."
            )


def is_missing(value: Any) -> bool:
    """Whether a value is None, or any library's NaN."""
    if isinstance(value, float | np.floating | np.datetime64):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def is_identifier(name: Any, values: np.ndarray, is_integer: bool) -> bool:
    """Whether a column of numbers only names the rows."""
    n_rows, named = len(values), bool(_ID_NAME.search(str(name)))
    if n_rows < _FEWEST_ROWS or not (named or is_integer):
        return False
    if named and values.min() > 2**53:  # Floats cannot tell those apart.
        return True
    if any((part % 1).any() or len(np.unique(part)) < len(part) for part in (values[:999], values)):
        return False
    return named or n_rows**2 / 2 > _EXPECTED_TIES * (float(values.max()) - float(values.min()))


class NumberEncoder(Stored):
    """Fills gaps with the median, and gives z-scores. Booleans stay 0 and 1.

    Text is read in the `spelling` and `unit` of the fit, whose `strays` count as gaps.
    """

    width, tabular = 1, True
    spelling: str | None = None
    unit = ""
    strays: frozenset[Any] = frozenset()

    def __init__(self, kind: str) -> None:
        self.kind, self.median, self.centre, self.scale = kind, np.nan, 0.0, 1.0

    def fit(self, known: np.ndarray) -> None:
        known = np.sort(known)
        self.median = known[(len(known) - 1) // 2] / 2 + known[len(known) // 2] / 2
        if self.kind != "boolean":
            middle, spread = usual_values(known)
            usual = known[abs(known - middle) <= 1e6 * spread] if spread else known
            size = max(-usual[0], usual[-1]) or 1.0
            self.centre, self.scale = (usual / size).mean() * size, (usual / size).std() * size or 1
            if usual[0] < usual[-1] and not differ(usual[0], usual[-1]):
                self.centre, self.scale = 0.0, size  # Uncentred, it still shows as rounding.

    def read(self, column: Column, fitting: bool = False) -> np.ndarray:
        typed = column.kind == self.kind or {column.kind, self.kind} == {"number", "boolean"}
        values = column.numbers if typed else self._parse(column, fitting)
        if np.isinf(values).any():
            raise ValueError(f"Column {column.name!r} contains infinity. Use NaN for a gap.")
        return values

    def _parse(self, column: Column, fitting: bool) -> np.ndarray:
        parsed = column.parsed
        unit = self.unit or parsed.unit()
        spelling = self.spelling or parsed.spelling(self.kind, unit)
        values = parsed.values(self.kind, unit, spelling)
        seen = np.array([cell in self.strays for cell in parsed.cells], bool)
        strays = np.isnan(values) & (parsed.kinds != "gap") & ~seen
        n_strays, examples = parsed.counts[strays].sum(), parsed.cells[strays][:3].tolist()
        what = self.kind + f" in {unit}" * bool(unit) + f" written {spelling!r}" * bool(spelling)
        # One new cell in another spelling means that its neighbours may be misread.
        respelled = not fitting and not np.isnan(parsed.options(self.kind, unit)[strays]).all()
        if respelled or (n_strays and np.isnan(values).all()):
            raise ValueError(
                f"Column {column.name!r} must hold a {what} in each row"
                f"{'' if fitting else ', as it did in fit'}; got {str(examples[0])[:80]!r}."
            )
        if n_strays:
            warn(
                f"Column {column.name!r} is read as a {what}, so {n_strays:,} other cells, "
                f"such as {[str(cell)[:80] for cell in examples]}, count as gaps. Correct them, or "
                f"pass encoder={{{column.name!r}: 'category'}}."
            )
        if fitting:
            self.unit, self.spelling, self.strays = unit, spelling, frozenset(parsed.cells[strays])
        return values[parsed.inverse]

    def encode(self, values: np.ndarray) -> np.ndarray:
        return (np.where(np.isnan(values), self.median, values)[:, None] - self.centre) / self.scale


class CategoryEncoder(Stored):
    """One column of 0 and 1 a category. A gap is a category, and a new one is all zeros."""

    kind, tabular = "category", True

    def __init__(self, values: np.ndarray) -> None:
        self.encoder = (
            OneHotEncoder(
                sparse_output=False, handle_unknown="ignore", max_categories=_MOST_CATEGORIES
            )
            .set_output(transform="default")
            .fit(values[:, None])
        )
        self.width = len(self.encoder.get_feature_names_out())

    def read(self, column: Column) -> np.ndarray:
        return column.normalized

    def encode(self, texts: np.ndarray) -> np.ndarray:
        return self.encoder.transform(texts[:, None])


class TextEncoder(Stored):
    """Latent semantic analysis of the TF-IDF of a text's runs of characters, in any language."""

    kind, tabular = "text", False

    def __init__(self, distinct: np.ndarray) -> None:
        self.length: int | None = _TEXT_LENGTH
        sample = distinct[:: len(distinct) // _TEXT_SAMPLE + 1]
        self.counter = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True)
        counts = self.counter.fit_transform(text[: self.length] for text in sample)
        # A handful of texts need all their axes to stay apart.
        n_axes = min(counts.shape) // (1 if len(sample) < _FEWEST_ROWS // 2 else 2)
        self.width = max(min(_TEXT_AXES, n_axes), 1)
        self.reducer = make_pipeline(TruncatedSVD(self.width, random_state=0), Normalizer())
        with one_blas_thread(), np.errstate(all="ignore"):
            points = self.reducer.set_output(transform="default").fit_transform(counts)
        clear_empty_axes(self.reducer[0])
        self.scale = np.sqrt(points.var(axis=0).sum() / TEXT_VARIANCE) or 1.0

    def read(self, column: Column) -> np.ndarray:
        return column.normalized

    def encode(self, texts: np.ndarray) -> np.ndarray:
        distinct, inverse = np.unique(texts, return_inverse=True)
        counts = self.counter.transform(text[: self.length] for text in distinct)
        return self.reducer.transform(counts)[inverse] / self.scale


def find_kind(column: Column) -> str:
    """How a column should be read, unless the user says: a kind, or why it is left out."""
    if re.fullmatch(r"__index_level_\d+__", str(column.name)):  # Arrow's copy of a pandas index.
        return "index"
    if column.kind:
        return column.kind
    column.check_scalars()
    if column.dtype not in (nw.Categorical, nw.Enum) and (kind := _numeric_kind(column)):
        return kind
    known = column.texts[column.texts != ""]
    n_distinct = len(set(known))
    if len(known) >= _FEWEST_ROWS and n_distinct > min(len(known) / 2, _MOST_CATEGORIES):
        distinct = list(dict.fromkeys(known))[:: n_distinct // _PROBED_CELLS + 1]
        if np.mean([bool(_PROSE.search(text[:1000])) for text in distinct]) > 0.5:
            return "text"
        if n_distinct > 0.9 * len(known):
            return "identifier"
    return "category"


def _numeric_kind(column: Column) -> str | None:
    """The kind of number that the cells spell, if they do, but for a few strays."""
    if column.probe and all(parse_cell(cell)[0] == "other" for cell in column.probe):
        return None
    parsed = column.parsed
    if (parsed.kinds == "code").any():  # Such as postal ones.
        return None
    kind = parsed.commonest(parsed.kinds, ~np.isin(parsed.kinds, ["gap", "other"])) or "number"
    read = ~np.isnan(parsed.options(kind, parsed.unit())).all(axis=1)
    strays = ~read & (parsed.kinds != "gap")
    n_read, n_strays = parsed.counts[read].sum(), parsed.counts[strays].sum()
    few = n_strays <= max(_STRAY_SHARE * n_read, min(2, n_read / 4))
    return kind if few or read.sum() > max(strays.sum(), _FEWEST_ROWS) else None


def fit_column(column: Column, kind: str, asked: bool) -> tuple[Any, Any]:
    """The column's encoder and cells, or else why it is left out, such as "empty", and None."""
    if kind in ("index", "identifier", "drop"):
        return kind, None
    if kind in ("category", "text"):
        texts = column.normalized
        distinct, counts = np.unique(texts[texts != ""], return_counts=True)
        if not len(distinct):
            return "empty", None
        if kind == "category" and not asked:
            _warn_of_categories(column.name, distinct, counts)
        is_text = kind == "text" and len(distinct) > 1
        return TextEncoder(distinct) if is_text else CategoryEncoder(texts), texts
    spelled = [name for name, spellings in SPELLINGS.items() if kind in spellings]
    encoder = NumberEncoder(spelled[0] if spelled else kind)
    encoder.spelling = kind if spelled else None
    values = encoder.read(column, fitting=True)
    if not len(known := values[~np.isnan(values)]):
        return "empty", None
    is_integer = not (column.dtype.is_float() or encoder.unit or encoder.spelling)
    if kind == "number" and not asked and is_identifier(column.name, known, is_integer):
        return "identifier", None
    encoder.fit(known)
    return encoder, values


def _warn_of_categories(name: Any, distinct: np.ndarray, counts: np.ndarray) -> None:
    if np.sort(counts)[: 1 - _MOST_CATEGORIES].sum() > counts.sum() / 2:
        warn(
            f"Column {name!r} is read as a category, but most of its rows are outside its "
            f"{_MOST_CATEGORIES - 1} commonest values, and those rows all look alike. To compare "
            f"their spellings, pass encoder={{{name!r}: 'text'}}; or 'number', 'date' or 'drop'."
        )
    elif twins := find_twins(text for text in distinct if len(text) > 2):  # Codes may differ so.
        warn(
            f"Column {name!r} has categories that differ only by case, spaces or a full stop: "
            f"{twins}. Give them one spelling, or confirm with encoder={{{name!r}: 'category'}}."
        )
