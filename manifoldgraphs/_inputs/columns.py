"""One column of a table: what kind it is, and its values as numbers."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, OneHotEncoder

from .._base.process import one_blas_thread
from .._base.stored import Stored
from .fills import usual_values

_GAPS = {"", "?", "-", "na", "n/a", "nan", "null", "none"}  # As files spell them among numbers.
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key|index|row|no|number|unnamed))\b|[a-z]I[dD]$")
# Two words, or a run of a script that needs no spaces. "Order 5521" has one word.
_PROSE = re.compile(r"[^\W\d_].*\s[^\W\d_]|[^\x00-\u024f]{4}")

_FEWEST_ROWS = 20  # Fewer values may all differ by chance.
_EXPECTED_TIES = 10  # Whole numbers that chance would tie this often, yet never do, were dealt out.
_MOST_CATEGORIES = 100  # Each is a dense column. The rarest share one.
_TEXT_AXES = 64  # As many as the default graph keeps.
_TEXT_VARIANCE = 8  # A text says more than one number does, but must not drown a table.
_TEXT_SAMPLE = 10_000  # Enough texts to find those axes.


def read_column(series: Any, name: Any, parse: bool = False) -> tuple[str, np.ndarray]:
    """The column's kind, and its values: floats with NaN at gaps, or else text with "" there.

    A column that is declared categorical stays so, unless asked to `parse`.
    """
    dtype = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        return "number" if dtype.is_numeric() else "boolean", _floats(series)
    if dtype == nw.Datetime:
        return "date", _floats(series.dt.timestamp("us")) / 1e6
    values: Any = [
        None if gap else v for v, gap in zip(series.to_list(), series.is_null(), strict=True)
    ]
    if any(np.ndim(value) or isinstance(value, dict | set) for value in values[:_FEWEST_ROWS]):
        raise ValueError(f"Column {name!r} holds lists or records. Give each part a column.")
    if parse or dtype not in (nw.Categorical, nw.Enum):
        with suppress(TypeError, ValueError):
            parsed = {value: _parse(value) for value in set(values)}
            kinds = {kind for kind, number in parsed.values() if number == number}
            if len(kinds) <= 1:
                numbers = np.array([parsed[value][1] for value in values], np.float64)
                return kinds.pop() if kinds else "number", numbers
    return "category", as_text(series)


def read_numbers(series: Any, name: Any, expected: str = "number") -> np.ndarray:
    """A column that must be of the `expected` kind, as floats with NaN at gaps."""
    kind, values = read_column(series, name, parse=True)
    times = {kind, expected} & {"date", "duration"}
    if kind == "category" or (times and kind != expected and not np.isnan(values).all()):
        raise ValueError(f"Column {name!r} must hold a {expected} in each row, as it did in fit.")
    if np.isinf(values).any():
        raise ValueError(f"Column {name!r} contains infinity. Use NaN for a missing value.")
    return values


def as_text(series: Any) -> np.ndarray:
    """The values as text. 1, 1.0 and "1 " are one category, since a gap changes a column's type."""
    values = zip(series.to_list(), series.is_null(), strict=True)
    texts = (
        "" if gap or v != v else re.sub(r"^(-?\d+)\.0$", r"\1", str(v).strip()) for v, gap in values
    )
    return np.fromiter(texts, object, len(series))


def _floats(series: Any) -> np.ndarray:
    return np.array(series.cast(nw.Float64).to_numpy(), np.float64)


def _parse(value: Any) -> tuple[str, float]:
    """A value's kind and number, also from the text that a CSV file has for it."""
    if value is None or (isinstance(value, str) and value.strip().lower() in _GAPS):
        return "number", np.nan
    if isinstance(value, str):
        if re.match(r"\s*\d{4}-\d\d-", value):
            value = datetime.fromisoformat(value.strip())
        elif re.match(r"\s*0\d|.*_", value):
            raise ValueError("A code, such as a postal one.")
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        return "date", moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if isinstance(value, time):
        value = datetime.combine(date.min, value.replace(tzinfo=None)) - datetime.min
    if isinstance(value, timedelta):
        return "duration", value.total_seconds()
    return "boolean" if isinstance(value, bool | np.bool_) else "number", float(value)


def is_identifier(name: Any, values: np.ndarray, is_integer: bool) -> bool:
    """Whether a column of numbers only names the rows."""
    n_rows, named = len(values), bool(_ID_NAME.search(str(name)))
    if n_rows < _FEWEST_ROWS or not (named or is_integer):
        return False
    if any((part % 1).any() or len(np.unique(part)) < len(part) for part in (values[:999], values)):
        return False
    return named or n_rows**2 / 2 > _EXPECTED_TIES * (float(values.max()) - float(values.min()))


class NumberEncoder(Stored):
    """Fills gaps with the median, and gives z-scores. Booleans stay 0 and 1."""

    width, tabular = 1, True

    def __init__(self, kind: str, values: np.ndarray) -> None:
        known = values[~np.isnan(values)]
        self.kind, self.median, self.centre, self.scale = kind, np.median(known), 0.0, 1.0
        if kind != "boolean":
            middle, spread = usual_values(known)
            usual = known[abs(known - middle) <= 1e6 * spread] if spread else known
            size = abs(usual).max() or 1.0
            self.centre, self.scale = (usual / size).mean() * size, (usual / size).std() * size or 1

    def transform(self, series: Any, name: Any) -> np.ndarray:
        values = read_numbers(series, name, self.kind)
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

    def transform(self, series: Any, name: Any) -> np.ndarray:
        return self.encoder.transform(as_text(series)[:, None])


class TextEncoder(Stored):
    """Latent semantic analysis of the TF-IDF of a text's runs of characters, in any language."""

    kind, tabular = "text", False

    def __init__(self, distinct: np.ndarray) -> None:
        sample = distinct[:: len(distinct) // _TEXT_SAMPLE + 1]
        self.counter = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True)
        counts = self.counter.fit_transform(sample)
        self.width = max(min(_TEXT_AXES, min(counts.shape) // 2), 1)
        self.reducer = make_pipeline(TruncatedSVD(self.width, random_state=0), Normalizer())
        with one_blas_thread():
            points = self.reducer.set_output(transform="default").fit_transform(counts)
        self.scale = np.sqrt(points.var(axis=0).sum() / _TEXT_VARIANCE) or 1.0

    def transform(self, series: Any, name: Any) -> np.ndarray:
        distinct, inverse = np.unique(as_text(series), return_inverse=True)
        return self.reducer.transform(self.counter.transform(distinct))[inverse] / self.scale


def fit_column(series: Any, name: Any) -> Any:
    """The column's encoder, or else why it is left out: "identifier" or "empty"."""
    kind, values = read_column(series, name)
    if kind != "category":
        values = read_numbers(series, name, kind)
        if np.isnan(values).all():
            return "empty"
        if kind == "number" and is_identifier(name, values, not series.dtype.is_float()):
            return "identifier"
        return NumberEncoder(kind, values)
    n_known, distinct = int((values != "").sum()), np.unique(values[values != ""])
    if n_known >= _FEWEST_ROWS and len(distinct) > min(n_known / 2, _MOST_CATEGORIES):
        if np.mean([bool(_PROSE.search(text)) for text in distinct]) > 0.5:
            return TextEncoder(distinct)
        if len(distinct) > 0.9 * n_known:
            return "identifier"
    return CategoryEncoder(values) if n_known else "empty"
