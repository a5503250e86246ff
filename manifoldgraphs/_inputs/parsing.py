"""Numbers and dates, from the text that people and spreadsheets write for them."""

import re
import unicodedata
from collections import Counter
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from numbers import Number
from typing import Any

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
_IN_ENGLISH = {"de": "", "er": ""} | {
    name[:length]: f" {names[:3]} "
    for names in _MONTHS
    for name in names.split()
    for length in (3, 4, None)
}
_YEARS = parser.parserinfo()


class ParsedCells:
    """What each of a column's distinct cells could mean. The whole column decides which it does."""

    def __init__(self, name: Any, cells: np.ndarray) -> None:
        places: dict[Any, int] = {}
        self.inverse = np.array([places.setdefault(cell, len(places)) for cell in cells], np.intp)
        self.name, self.cells = name, np.fromiter(places, object, len(places))
        self.counts = np.bincount(self.inverse)
        kinds, units, readings = zip(*map(parse_cell, places), strict=True)
        self.kinds, self.units, self.readings = np.array(kinds), np.array(units), np.array(readings)

    def commonest(self, values: np.ndarray, among: np.ndarray) -> str:
        """The kind or unit that most rows have, of the cells in a mask, or "" if it is empty."""
        votes: Counter[str] = Counter()
        for value in np.unique(values[among]).tolist():
            votes[value] = self.counts[among & (values == value)].sum()
        return votes.most_common(1)[0][0] if votes else ""

    def unit(self) -> str:
        """The column's currency, or the unit that most of its numbers have."""
        numbers = self.kinds == "number"
        unit = self.commonest(self.units, numbers & (self.units != ""))
        return unit if re.fullmatch(_MONEY, unit) else self.commonest(self.units, numbers)

    def options(self, kind: str, unit: str) -> np.ndarray:
        """The cells' values in each spelling, with NaN for those of another kind or unit."""
        kinds = ["number", "boolean", "code"] if kind in ("number", "boolean") else [kind]
        fits = np.isin(self.kinds, kinds) & np.isin(self.units, [unit, ""])
        n_spellings = len(SPELLINGS.get(kind, [None]))
        return np.where(fits[:, None], self.readings[:, :n_spellings], np.nan)

    def values(self, kind: str, unit: str, spelling: str | None) -> np.ndarray:
        """The distinct cells' values in one spelling."""
        return self.options(kind, unit)[:, SPELLINGS[kind].index(spelling) if spelling else 0]

    def spelling(self, kind: str, unit: str) -> str | None:
        """The spelling that reads most rows, or None if all agree. A tie gets a warning."""
        options = self.options(kind, unit)
        if all(np.array_equal(option, options[:, 0], equal_nan=True) for option in options.T):
            return None
        names, scores = SPELLINGS[kind], self.counts @ ~np.isnan(options)
        tied = np.flatnonzero(scores == scores.max()).tolist()
        if len(tied) > 1 and kind == "number":  # Beside 950, 1.200 is likelier 1200 than 1.2.
            spreads = np.nanstd(np.log(abs(options) + 1e-9), axis=0)
            tied.sort(key=lambda option: round(spreads[option], 3))
        elif len(tied) > 1 and tied[-1] == 2:  # Days that are taken for years span decades.
            spans = np.nanstd(options[:, tied], axis=0)
            tied = [2, *tied[:-1]] if spans[-1] < spans[0] else tied[:-1]
        best, rival = tied[0], tied[-1]
        doubtful = self.cells[abs(options[:, best] - options[:, rival]) > 0]
        if len(doubtful) and tied == [0, 1]:
            if kind == "date" and re.match(r"\d+\.", doubtful[0]):
                return "day first"  # No country writes dots with the month first.
            if unit in ("$", "£"):
                return "decimal point"
        if len(doubtful):
            warn(
                f"Column {self.name!r} is ambiguous: {doubtful[0]!r} could be written "
                f"{names[best]!r} or {names[rival]!r}, and no row shows which. It is read as "
                f"{names[best]!r}. Settle it with encoder={{{self.name!r}: {names[rival]!r}}} or "
                f"{names[best]!r}, or convert the column first."
            )
        return names[best]


def parse_cell(cell: Any) -> tuple[str, str, Readings]:
    """A cell's kind, unit and readings. A "code" has a leading zero, and "other" is no number."""
    cell = getattr(cell, "start_time", cell)  # A pandas Period.
    if isinstance(cell, str):
        with suppress(ValueError, OverflowError):
            return _parse_text(cell.strip())
    elif cell is None or cell != cell:
        return "gap", "", _UNREAD
    elif isinstance(cell, date):
        moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
        return "date", "", (_seconds(moment),) * 3
    elif isinstance(cell, time):
        return _parse_text(cell.replace(tzinfo=None).isoformat())
    elif isinstance(cell, timedelta):
        return "duration", "", (cell.total_seconds(),) * 3
    elif isinstance(cell, Number | np.bool_) and not isinstance(cell, complex):
        kind = "boolean" if isinstance(cell, bool | np.bool_) else "number"
        return kind, "", (float(cell),) * 3  # type: ignore[arg-type]
    return "other", "", _UNREAD


def _parse_text(text: str) -> tuple[str, str, Readings]:
    if len(text) > _LONGEST:
        raise ValueError
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_SIGNS).lstrip("'").split())
    if _GAP.fullmatch(text):
        return "gap", "", _UNREAD
    if text.lower() in ("true", "false"):
        return "boolean", "", (float(text.lower() == "true"),) * 3
    if not re.search(r"\d", text):
        return "number", "", (float(text),) * 3  # Infinity, or else no number.
    if re.match(r"\d{4}-\d\d-", text):
        with suppress(ValueError):
            return "date", "", (_seconds(datetime.fromisoformat(text)),) * 3
    if span := _SPAN.fullmatch(text):
        days, hours, minutes, seconds = (float(part or 0) for part in span.groups())
        return "duration", "", (((days * 24 + hours) * 60 + minutes) * 60 + seconds,) * 3
    if number := _NUMBER.fullmatch(text):
        unit, readings = _read_number(number)
        if readings[0] == readings[0] or readings[1] == readings[1]:
            return "code" if re.match(r"0\d", text) else "number", unit, readings
    day, clock, *_ = *_CLOCK.split(text), ""
    seconds = _read_clock(clock) if clock else 0
    if not day:
        return "duration", "", (seconds,) * 3
    return "date", "", tuple(midnight + seconds for midnight in _read_day(day))


def _read_number(parts: re.Match[str]) -> tuple[str, Readings]:
    unit = (parts["money"] or "") + re.sub(r"(?<=\w\w)s$", "", parts["unit"] or "")  # Day or days.
    power = int((parts["power"] or "e0")[1:]) + _TIMES.get(parts["times"], 0) - 2 * (unit == "%")
    sign = "-" if {"-", "("} & {parts["sign"], parts["inner"], parts["minus"]} else ""
    found = (pattern.fullmatch(parts["digits"]) for pattern in _DIGITS)
    texts = (d and f"{sign}{d[1].translate(_UNGROUP)}.{d[2] or 0}e{power}" for d in found)
    return "" if unit == "%" else unit, (*(float(text or "nan") for text in texts), np.nan)


@lru_cache(2**12)
def _read_clock(text: str) -> float:
    epoch = datetime(1970, 1, 1)
    return _seconds(parser.parse(text, default=epoch, tzinfos=lambda _, offset: offset or 0))


@lru_cache(2**14)
def _read_day(text: str) -> Readings:
    if parts := _DAY.fullmatch(text):
        a, b, c = parts.groups()
        if b is None:  # A month and a year.
            return (_midnight(*((a, c) if len(a) == 4 else (c, a)), "1", digits=(4,)),) * 3
        if len(a) == 4:
            return (_midnight(a, b, c),) * 3
        return _midnight(c, a, b), _midnight(c, b, a), _midnight(a, b, c)
    if quarter := re.fullmatch(r"(\d{4})?[- ]?Q([1-4])[- ]?(\d{4})?", text):
        return (_midnight(quarter[1] or quarter[3] or "", str(3 * int(quarter[2]) - 2), "1"),) * 3
    text = re.sub(r"[^\W\d_]+", lambda word: _IN_ENGLISH.get(word[0].lower(), word[0]), text)
    if not re.search(r"\b(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)\b", text):
        raise ValueError
    text = re.sub(r"^[\w-]*[^\W\d]\.?,? (?=\d.* \d{4}$)", "", text)  # A weekday, in any language.
    text = re.sub(r"^ (\w+) \.?-(\d\d)$", r"1 \1 \2", text)  # A spreadsheet's Mar-20 is a month.
    moment = parser.parse(re.sub("[-./]", " ", text), default=datetime(4, 1, 1), ignoretz=True)
    if moment.year < 1000:  # It names no year.
        raise ValueError
    return (_seconds(moment),) * 3


def _midnight(year: str, month: str, day: str, digits: tuple[int, ...] = (2, 4)) -> float:
    with suppress(ValueError):
        if len(year) in digits:
            return _seconds(datetime(_YEARS.convertyear(int(year)), int(month), int(day)))
    return np.nan


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
