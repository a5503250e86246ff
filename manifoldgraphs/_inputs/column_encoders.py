"""The built-in ways to turn one column into numbers.

An encoder's `read` gives a column's checked cells, and `encode` turns those into a matrix of its
`width`. It is `tabular` if each column of that matrix means something alone.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, OneHotEncoder

from .._utils.options import warn
from .._utils.process import one_blas_thread
from .._utils.stored import Stored
from .class_names import find_twins
from .columns import FEWEST_ROWS, MOST_CATEGORIES, Column, is_identifier
from .list_encoders import TEXT_VARIANCE, TagEncoder, VectorEncoder
from .magnitudes import clear_empty_axes, differ, usual_values
from .parsing import SPELLINGS
from .texts import LONGEST_TEXT, excerpts, runs_of_characters, warn_of_long_texts

KINDS = (
    *("number", "date", "duration", "category", "text", "vector", "tags"),
    *SPELLINGS["number"],
    *SPELLINGS["date"],
)
"""The ways of reading that a user can ask for."""

_TEXT_AXES = 64  # As many as the default graph keeps.
_TEXT_SAMPLE = 10_000  # Enough texts to find those axes.


class NumberEncoder(Stored):
    """Fills gaps with the median, and gives z-scores. Booleans stay 0 and 1.

    Text is read in the `spelling` and `unit` of the fit, whose `strays` count as gaps.
    """

    width = 1
    tabular = True
    spelling: str | None = None
    unit = ""
    strays: frozenset[object] = frozenset()

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.median = np.nan
        self.centre = 0.0
        self.scale = 1.0

    def fit(self, known: np.ndarray) -> None:
        known = np.sort(known)
        # Here and below, dividing first keeps huge values from overflowing.
        self.median = known[(len(known) - 1) // 2] / 2 + known[len(known) // 2] / 2
        if self.kind == "boolean":
            return
        middle, spread = usual_values(known)
        if spread:  # A fill value, such as 1e30, must not set the scale.
            known = known[abs(known - middle) <= 1e6 * spread]
        low, high = known[0], known[-1]
        size = max(-low, high) or 1.0
        if low < high and not differ(low, high):
            # The column varies only by rounding. Left uncentred, it still shows as such.
            self.scale = size
        else:
            self.centre = (known / size).mean() * size
            self.scale = (known / size).std() * size or 1

    def read(self, column: Column, fitting: bool = False) -> np.ndarray:
        is_typed = column.kind == self.kind or {column.kind, self.kind} == {"number", "boolean"}
        values = column.numbers if is_typed else self._parse(column, fitting)
        if np.isinf(values).any():
            raise ValueError(f"Column {column.name!r} contains infinity. Use NaN for a gap.")
        return values

    def _parse(self, column: Column, fitting: bool) -> np.ndarray:
        parsed = column.parsed
        unit = self.unit or parsed.unit()
        spelling = self.spelling or parsed.spelling(self.kind, unit)
        values = parsed.values(self.kind, unit, spelling)
        was_stray = np.array([cell in self.strays for cell in parsed.cells], bool)
        is_stray = np.isnan(values) & (parsed.kinds != "gap") & ~was_stray

        if is_stray.any():
            examples = [str(cell)[:80] for cell in parsed.cells[is_stray][:3]]
            expected = self.kind
            if unit:
                expected += f" in {unit}"
            if spelling:
                expected += f" written {spelling!r}"
            # One new cell in another spelling means that its neighbours may be misread.
            is_respelled = not np.isnan(parsed.options(self.kind, unit)[is_stray]).all()
            if np.isnan(values).all() or (is_respelled and not fitting):
                raise ValueError(
                    f"Column {column.name!r} must hold a {expected} in each row"
                    f"{'' if fitting else ', as it did in fit'}; got {examples[0]!r}."
                )
            warn(
                f"Column {column.name!r} is read as a {expected}, so "
                f"{parsed.counts[is_stray].sum():,} other cells, such as {examples}, count as "
                f"gaps. Correct them, or pass encoder={{{column.name!r}: 'category'}}."
            )
        if fitting:
            self.unit = unit
            self.spelling = spelling
            self.strays = frozenset(parsed.cells[is_stray])
        return values[parsed.inverse]

    def encode(self, values: np.ndarray) -> np.ndarray:
        filled = np.where(np.isnan(values), self.median, values)
        return (filled[:, None] - self.centre) / self.scale


class CategoryEncoder(Stored):
    """One column of 0 and 1 a category. A gap is a category, and a new one is all zeros."""

    kind = "category"
    tabular = True

    def __init__(self, values: np.ndarray) -> None:
        self.encoder = OneHotEncoder(
            sparse_output=False, handle_unknown="ignore", max_categories=MOST_CATEGORIES
        )
        self.encoder.set_output(transform="default").fit(values[:, None])
        self.width = len(self.encoder.get_feature_names_out())

    def read(self, column: Column) -> np.ndarray:
        return column.normalized

    def encode(self, texts: np.ndarray) -> np.ndarray:
        return self.encoder.transform(texts[:, None])


class TextEncoder(Stored):
    """Latent semantic analysis of the TF-IDF of a text's runs of characters, in any language."""

    kind = "text"
    tabular = False

    def __init__(self, distinct: np.ndarray) -> None:
        self.length: int | None = LONGEST_TEXT
        sample = distinct[:: len(distinct) // _TEXT_SAMPLE + 1]
        self.counter = TfidfVectorizer(analyzer=list, sublinear_tf=True)
        counts = self.counter.fit_transform(self._documents(sample))

        n_axes = min(counts.shape)
        if len(sample) >= FEWEST_ROWS // 2:  # Fewer texts need all their axes to stay apart.
            n_axes //= 2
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
        counts = self.counter.transform(self._documents(distinct))
        return self.reducer.transform(counts)[inverse] / self.scale

    def _documents(self, texts: Iterable[str]) -> Iterator[str | list[str]]:
        """What the counter takes. It holds no function of ours, whose path a pickle would name."""
        if self.counter.analyzer == "char_wb":  # It was stored by a release up to 0.3.0.
            return (text[: self.length] for text in texts)
        return (runs_of_characters(excerpts(text, self.length or len(text))) for text in texts)


class FittedColumn(NamedTuple):
    """A column's encoder, and the cells that it has read."""

    encoder: NumberEncoder | CategoryEncoder | TextEncoder | VectorEncoder | TagEncoder
    cells: np.ndarray


def fit_column(column: Column, kind: str, is_asked: bool) -> FittedColumn | str:
    """Fit the encoder of a kind, or give the reason to leave the column out, such as "empty".

    A kind that the user has asked for is not doubted.
    """
    if kind in ("index", "identifier", "drop", "record", "unreadable"):
        return kind
    if kind == "vector":
        return _fit_vectors(column)
    if kind == "tags":
        return _fit_tags(column)
    if kind in ("category", "text"):
        return _fit_texts(column, kind, is_asked)
    return _fit_numbers(column, kind, is_asked)


def _fit_vectors(column: Column) -> FittedColumn | str:
    lengths = Counter(len(vector) for vector in column.vectors if vector is not None)
    del lengths[0]
    encoder = VectorEncoder(max(lengths, key=lengths.__getitem__, default=0))
    values = encoder.read(column)
    if np.isnan(values).all():
        return "empty"
    encoder.fit(values)
    return FittedColumn(encoder, values)


def _fit_tags(column: Column) -> FittedColumn | str:
    encoder = TagEncoder(Counter(tag for tags in column.tags for tag in tags))
    if not encoder.width:
        return "empty"
    return FittedColumn(encoder, encoder.read(column))


def _fit_texts(column: Column, kind: str, is_asked: bool) -> FittedColumn | str:
    texts = column.normalized
    distinct, counts = np.unique(texts[texts != ""], return_counts=True)
    if not len(distinct):
        return "empty"
    if kind == "text" and len(distinct) > 1:
        warn_of_long_texts(column.name, texts)
        return FittedColumn(TextEncoder(distinct), texts)
    if kind == "category" and not is_asked:
        _warn_of_categories(column.name, distinct, counts)
    return FittedColumn(CategoryEncoder(texts), texts)


def _fit_numbers(column: Column, kind: str, is_asked: bool) -> FittedColumn | str:
    encoder = NumberEncoder(kind)
    for spelled_kind, spellings in SPELLINGS.items():
        if kind in spellings:  # To ask for "day first" is to ask for dates.
            encoder.kind = spelled_kind
            encoder.spelling = kind
    values = encoder.read(column, fitting=True)
    known = values[~np.isnan(values)]
    if not len(known):
        return "empty"
    is_integer = not (column.dtype.is_float() or encoder.unit or encoder.spelling)
    if kind == "number" and not is_asked and is_identifier(column.name, known, is_integer):
        return "identifier"
    encoder.fit(known)
    return FittedColumn(encoder, values)


def _warn_of_categories(name: Hashable, distinct: np.ndarray, counts: np.ndarray) -> None:
    n_rare_rows = np.sort(counts)[: 1 - MOST_CATEGORIES].sum()
    if n_rare_rows > counts.sum() / 2:
        warn(
            f"Column {name!r} is read as a category, but most of its rows are outside its "
            f"{MOST_CATEGORIES - 1} commonest values, and those rows all look alike. To compare "
            f"their spellings, pass encoder={{{name!r}: 'text'}}; or 'number', 'date' or 'drop'."
        )
        return
    twins = find_twins(text for text in distinct if len(text) > 2)  # Short codes differ by case.
    if twins:
        warn(
            f"Column {name!r} has categories that differ only by case, spaces or a full stop: "
            f"{twins}. Give them one spelling, or confirm with encoder={{{name!r}: 'category'}}."
        )
