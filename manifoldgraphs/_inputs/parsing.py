"""Numbers and dates, from the text that people and spreadsheets write for them."""

import math
import re
import unicodedata
from collections.abc import Hashable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import NamedTuple

import numpy as np
from dateutil import parser  # It comes with Matplotlib.

from .._utils.options import warn

SPELLINGS = {
    "number": ("decimal point", "decimal comma"),
    "date": ("month first", "day first", "year first"),
}
Readings = tuple[float, ...]
"""A cell's value in each of its kind's spellings, with NaN where it has none."""

_UNREAD = (np.nan,) * 3
_LONGEST = 64  # No number or date takes more characters.
_GAP = re.compile(r"|[-?.\u2013\u2014]+|#?n[/.]?a\.?|<na>|nan|nat|null|none|\\n", re.I)
# Typographic and Arabic signs become plain ones, and marks of direction are dropped.
_SIGNS = str.maketrans("\u2212\u2013\u2019\u066b\u066c\u066a", "--'.,%", "\u200e\u200f")
_MONEY = (
    r"[A-Z]{0,2}[$¢-¥\u20a0-\u20bf]|kr\.?|R[sp]\.?|"
    r"USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|SEK|NOK|DKK"
)
_NUMBER = re.compile(
    rf"(?P<sign>[-+(]?) ?(?P<money>{_MONEY})? ?(?P<inner>[-(]?)(?P<digits>[\d.,' ]*\d\.?)"
    r"(?P<power>[eE][-+]?\d+)?(?:(?P<times>[kKMB]|bn| [mb]illion| thousand)\b|st|nd|rd|th)? ?"
    rf"(?P<unit>{_MONEY}|%|°?[^\W\d_]+(?:/\w+|[\d.])?|°)??(?P<minus>-)?\)?"
)
_DIGITS = (  # Whole numbers and fractions, with a decimal point and with a decimal comma.
    re.compile(r"(\d*|[1-9]\d{0,2}(?:,\d\d)*(?:[,' ]\d{3})+)(?:\.(\d*))?"),
    re.compile(r"(\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,(\d+))?"),
)
_UNGROUP = str.maketrans("", "", ".,' ")
_TIMES = {"k": 3, "K": 3, "M": 6, "B": 9, "bn": 9, " thousand": 3, " million": 6, " billion": 9}
_CLOCK = re.compile(
    r"(?:^|T|,? (?:at )?)(\d\d?:\d\d[\d:.]* ?(?:[ap]m)? ?[a-z]{0,4} ?(?:[-+][\d:]+)?)$", re.I
)
_SPAN = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):(\d\d)(?::(\d\d\.?\d*))?")
_DAY = re.compile(r"(\d{1,4})(?:[-/年년]|\. ?) ?(?:(\d\d?)(?:[-/月월]|\. ?) ?)?(\d{1,4})[.日月일]?")
_MONTHS = (  # In English, German, French, Spanish, Italian, Portuguese and Dutch.
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
# A month's name or abbreviation in English. "de" and the "er" of "1er" are dropped.
_IN_ENGLISH = {"de": "", "er": ""} | {
    name[:length]: f" {names[:3]} "
    for names in _MONTHS
    for name in names.split()
    for length in (3, 4, None)
}
_YEARS = parser.parserinfo()


class ParsedCell(NamedTuple):
    """What one cell could mean.

    The kind is "number", "boolean", "date", "duration", "gap", "code" for digits with a leading
    zero, or "other". Dates and durations are in seconds.
    """

    kind: str
    readings: Readings = _UNREAD
    unit: str = ""


class Numbers(NamedTuple):
    """A column's values, with NaN at gaps, and its spelling if that matters."""

    values: np.ndarray
    spelling: str | None


class ParsedCells:
    """What each of a column's distinct cells could mean. The whole column decides which it does.

    Row i holds ``cells[inverse[i]]``, and the other arrays have an entry for each distinct cell.
    """

    def __init__(self, name: Hashable, cells: Sequence[object] | np.ndarray) -> None:
        position_of: dict[object, int] = {}
        inverse = [position_of.setdefault(cell, len(position_of)) for cell in cells]
        parsed = [parse_cell(cell) for cell in position_of]
        self.name = name
        self.cells = np.fromiter(position_of, object, len(position_of))
        self.inverse = np.array(inverse, np.intp)
        self.counts = np.bincount(self.inverse)
        self.kinds = np.array([cell.kind for cell in parsed])
        self.units = np.array([cell.unit for cell in parsed])
        self.readings = np.array([cell.readings for cell in parsed])

    def commonest(self, values: np.ndarray, among: np.ndarray) -> str:
        """The kind or unit that most rows have, of the cells in a mask, or "" if it is empty."""
        candidates = np.unique(values[among]).tolist()
        return max(
            candidates, key=lambda value: self.counts[among & (values == value)].sum(), default=""
        )

    def unit(self) -> str:
        """The column's currency, or the unit that most of its numbers have."""
        are_numbers = self.kinds == "number"
        unit = self.commonest(self.units, are_numbers & (self.units != ""))
        if re.fullmatch(_MONEY, unit):  # People often write the currency in only some rows.
            return unit
        return self.commonest(self.units, are_numbers)

    def options(self, kind: str, unit: str) -> np.ndarray:
        """The cells' values in each spelling, with NaN for those of another kind or unit."""
        kinds = ["number", "boolean", "code"] if kind in ("number", "boolean") else [kind]
        fits = np.isin(self.kinds, kinds) & np.isin(self.units, [unit, ""])
        n_spellings = len(SPELLINGS[kind]) if kind in SPELLINGS else 1
        return np.where(fits[:, None], self.readings[:, :n_spellings], np.nan)

    def values(self, kind: str, unit: str, spelling: str | None) -> np.ndarray:
        """The distinct cells' values in one spelling."""
        option = SPELLINGS[kind].index(spelling) if spelling else 0
        return self.options(kind, unit)[:, option]

    def spelling(self, kind: str, unit: str) -> str | None:
        """The spelling that reads most rows, or None if all agree. A tie gets a warning."""
        options = self.options(kind, unit)
        if all(np.array_equal(option, options[:, 0], equal_nan=True) for option in options.T):
            return None
        n_read = self.counts @ ~np.isnan(options)
        tied = _likeliest_first(np.flatnonzero(n_read == n_read.max()).tolist(), options, kind)
        best, rival = SPELLINGS[kind][tied[0]], SPELLINGS[kind][tied[-1]]
        ambiguous = self.cells[abs(options[:, tied[0]] - options[:, tied[-1]]) > 0]
        if not len(ambiguous):
            return best
        if tied == [0, 1]:
            if kind == "date" and re.match(r"\d+\.", ambiguous[0]):
                return "day first"  # No country writes dots with the month first.
            if unit in ("$", "£"):
                return "decimal point"
        warn(
            f"Column {self.name!r} is ambiguous: {ambiguous[0]!r} could be written {best!r} or "
            f"{rival!r}, and no row shows which. It is read as {best!r}. Settle it with "
            f"encoder={{{self.name!r}: {rival!r}}} or {best!r}, or convert the column first."
        )
        return best


def _likeliest_first(tied: list[int], options: np.ndarray, kind: str) -> list[int]:
    """Order the spellings that read equally many rows. A wrong one scatters the values."""
    if len(tied) == 1:
        return tied
    if kind == "number":  # Beside 950, 1.200 is likelier 1200 than 1.2.
        spreads = np.nanstd(np.log(abs(options) + 1e-9), axis=0)
        return sorted(tied, key=lambda option: round(spreads[option], 3))
    *others, last = tied
    if SPELLINGS[kind][last] != "year first":
        return tied
    spans = np.nanstd(options[:, tied], axis=0)  # Days that are taken for years span decades.
    return [last, *others] if spans[-1] < spans[0] else others


def read_numbers(name: Hashable, cells: Sequence[object], spelling: str | None = None) -> Numbers:
    """A column in which every cell must be a number or a gap."""
    if any(isinstance(cell, list | tuple | dict | set | np.ndarray) for cell in cells):
        raise ValueError(f"The cells of {name!r} must be numbers, and not lists or records.")
    parsed = ParsedCells(name, cells)
    unit = parsed.unit()
    spelling = spelling or parsed.spelling("number", unit)
    values = parsed.values("number", unit, spelling)
    strays = parsed.cells[np.isnan(values) & (parsed.kinds != "gap")]
    if len(strays):
        raise ValueError(
            f"The cells of {name!r} must be numbers; got {str(strays[0])[:80]!r}. All need the "
            "same unit and spelling."
        )
    return Numbers(values[parsed.inverse], spelling)


def is_fraction(cell: object) -> bool:
    """Whether a cell can be read as a number that is not whole."""
    parsed = parse_cell(cell)
    return parsed.kind == "number" and any(reading % 1 > 0 for reading in parsed.readings)


def parse_cell(cell: object) -> ParsedCell:
    """A cell of any type, as the number, date or duration that it might be."""
    cell = getattr(cell, "start_time", cell)  # A pandas Period counts as its start.
    if isinstance(cell, str):
        try:
            return _parse_text(cell.strip())
        except (ValueError, OverflowError):
            return ParsedCell("other")
    if cell is None or cell != cell:
        return ParsedCell("gap")
    if isinstance(cell, datetime):
        return _certain("date", _seconds(cell))
    if isinstance(cell, date):
        return _certain("date", _seconds(datetime.combine(cell, time())))
    if isinstance(cell, time):
        return _parse_text(cell.replace(tzinfo=None).isoformat())
    if isinstance(cell, timedelta):
        return _certain("duration", cell.total_seconds())
    if isinstance(cell, bool | np.bool_):
        return _certain("boolean", float(cell))
    if isinstance(cell, Real | Decimal):
        return _certain("number", float(cell))
    return ParsedCell("other")


def _certain(kind: str, value: float) -> ParsedCell:
    """A cell that has the same value in every spelling."""
    return ParsedCell(kind, (value, value, value))


def _parse_text(text: str) -> ParsedCell:
    """Try each kind in turn, the cheapest first. A text of no kind raises a ValueError."""
    if len(text) > _LONGEST:
        return ParsedCell("other")
    text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
    text = " ".join(text.lstrip("'").split())  # A spreadsheet marks text with an apostrophe.

    if _GAP.fullmatch(text):
        return ParsedCell("gap")
    if text.lower() in ("true", "false"):
        return _certain("boolean", float(text.lower() == "true"))
    if not re.search(r"\d", text):
        return _certain("number", float(text))  # Only infinity is a number without digits.
    if re.match(r"\d{4}-\d\d-", text):
        with suppress(ValueError):
            return _certain("date", _seconds(datetime.fromisoformat(text)))

    span = _SPAN.fullmatch(text)
    if span:
        days, hours, minutes, seconds = (float(part or 0) for part in span.groups())
        return _certain("duration", ((days * 24 + hours) * 60 + minutes) * 60 + seconds)

    parts = _NUMBER.fullmatch(text)
    if parts:
        number = _read_number(parts)
        if not all(map(math.isnan, number.readings)):
            return number

    day, *clock = _CLOCK.split(text)
    seconds = _read_clock(clock[0]) if clock else 0
    if not day:
        return _certain("duration", seconds)
    return ParsedCell("date", tuple(midnight + seconds for midnight in _read_day(day)))


def _read_number(parts: re.Match[str]) -> ParsedCell:
    singular = re.sub(r"(?<=\w\w)s$", "", parts["unit"] or "")  # "day" and "days" are one unit.
    unit = (parts["money"] or "") + singular
    power = int((parts["power"] or "e0")[1:]) + _TIMES.get(parts["times"], 0)
    if unit == "%":
        unit = ""
        power -= 2
    is_negative = {"-", "("} & {parts["sign"], parts["inner"], parts["minus"]}
    sign = "-" if is_negative else ""

    readings = list(_UNREAD)
    for option, pattern in enumerate(_DIGITS):
        digits = pattern.fullmatch(parts["digits"])
        if digits:
            whole = digits[1].translate(_UNGROUP)
            readings[option] = float(f"{sign}{whole}.{digits[2] or 0}e{power}")
    kind = "code" if re.match(r"0\d", parts.string) else "number"
    return ParsedCell(kind, tuple(readings), unit)


@lru_cache(2**12)
def _read_clock(text: str) -> float:
    """Seconds since midnight in UTC. A zone that is only named counts as UTC."""
    epoch = datetime(1970, 1, 1)
    return _seconds(parser.parse(text, default=epoch, tzinfos=lambda _, offset: offset or 0))


@lru_cache(2**14)
def _read_day(text: str) -> Readings:
    """The day's midnight, if the month comes first, if the day does, and if the year does."""
    parts = _DAY.fullmatch(text)
    if parts is None:
        return (_read_day_in_words(text),) * 3
    first, middle, last = parts.groups()
    if middle is None:
        year, month = (first, last) if len(first) == 4 else (last, first)
        return (_midnight(year, month, "1"),) * 3 if len(year) == 4 else _UNREAD
    year_first = _midnight(first, middle, last)
    if len(first) == 4:
        return (year_first,) * 3
    return _midnight(last, first, middle), _midnight(last, middle, first), year_first


def _read_day_in_words(text: str) -> float:
    """The start of a quarter, or of a day whose month is named."""
    quarter = re.fullmatch(r"(\d{4})?[- ]?Q([1-4])[- ]?(\d{4})?", text)
    if quarter:
        first_month = 3 * int(quarter[2]) - 2
        return _midnight(quarter[1] or quarter[3] or "", str(first_month), "1")

    text = re.sub(r"[^\W\d_]+", lambda word: _IN_ENGLISH.get(word[0].lower(), word[0]), text)
    if not re.search(r"\b(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)\b", text):
        raise ValueError("It names no month.")
    text = re.sub(r"^[\w-]*[^\W\d]\.?,? (?=\d.* \d{4}$)", "", text)  # A weekday, in any language.
    text = re.sub(r"^ (\w+) \.?-(\d\d)$", r"1 \1 \2", text)  # A spreadsheet's Mar-20 is a month.
    moment = parser.parse(re.sub("[-./]", " ", text), default=datetime(4, 1, 1), ignoretz=True)
    if moment.year < 1000:
        raise ValueError("It names no year.")
    return _seconds(moment)


def _midnight(year: str, month: str, day: str) -> float:
    """NaN if there is no such day."""
    if len(year) not in (2, 4):
        return np.nan
    try:
        return _seconds(datetime(_YEARS.convertyear(int(year)), int(month), int(day)))
    except ValueError:
        return np.nan


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
