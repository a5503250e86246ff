"""A row beside the labelled rows that decided it, in the user's own columns."""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from numbers import Real
from typing import Any

import numpy as np

from .._graph.space import sample_rows
from .._utils.stored import Stored
from .details import NodeValues, as_text
from .tables import Table, counted

_CLOSE = 0.1  # Numbers agree within this share of their column's rows, and of its range.
_RANGE = 4  # A column's range, in standard deviations.
_SAMPLE = 2000  # Rows that show a column's kind and spread.
_MOST_CATEGORIES = 20  # More strings than this, if most differ, are text or names.
_LONG = 30  # Characters, beyond which a string is no category.
_SHOWN_COLUMNS = 12
_TEXT_WIDTH, _CELL_WIDTH = 200, 22


class Column:
    """A column of the fitted rows, which knows how far apart two of its values are."""

    def __init__(self, cells: NodeValues, alone: bool, *, is_identifier: bool) -> None:
        self.cells = cells
        sample = cells.take(sample_rows(len(cells.order), _SAMPLE))
        known = [value for value in sample if value is not None]
        numbers = np.array([_as_number(value) for value in known], float)
        self._numbers = numbers[np.isfinite(numbers)]
        self.is_text = bool(known) and all(isinstance(value, str) for value in known)
        if self.is_text and not alone:
            is_long = sum(map(len, known)) > _LONG * len(known)
            self.is_text = is_long or len(set(known)) > max(len(known) / 2, _MOST_CATEGORIES)
        self.is_text |= is_identifier  # It names the row, and is no evidence.

    def gap(self, one: Any, other: Any) -> float:
        """From 0 for equal values to 1, or NaN if one is missing."""
        if one is None or other is None:
            return np.nan
        pair = np.sort([_as_number(one), _as_number(other)])
        if not np.isfinite(pair).all() or not len(self._numbers):
            return float(str(one) != str(other))
        if pair[0] == pair[1]:
            return 0.0
        between = ((self._numbers > pair[0]) & (self._numbers < pair[1])).mean()
        return min(max(between, np.ptp(pair) / (_RANGE * self._numbers.std() or 1)), 1)


def _as_number(value: Any) -> float:
    if isinstance(value, datetime):
        return (value.replace(tzinfo=None) - datetime(1970, 1, 1)).total_seconds()
    if isinstance(value, date):
        return _as_number(datetime(value.year, value.month, value.day))
    if isinstance(value, timedelta):
        return value.total_seconds()
    return float(value) if isinstance(value, Real) else np.nan


@dataclass(frozen=True)
class Beside(Stored):
    """The row's `own` values, some sources' `theirs`, and the `gaps` in all but the `texts`.

    If there are `pictures`, the row's comes first.
    """

    own: dict[str, Any]
    theirs: dict[Hashable, dict[str, Any]]
    gaps: dict[Hashable, dict[str, float]]
    texts: list[str]
    pictures: tuple[str | None, ...] = ()

    @classmethod
    def of(
        cls, columns: dict[str, Column], own: dict[str, Any], sources: dict[Hashable, int]
    ) -> "Beside":
        """Compare a row's values with those of some sources, given with their positions."""
        theirs = {
            source: {name: column.cells.take([position])[0] for name, column in columns.items()}
            for source, position in sources.items()
        }
        texts = [name for name, column in columns.items() if column.is_text]
        gaps = {
            source: {n: columns[n].gap(own.get(n), row[n]) for n in columns if n not in texts}
            for source, row in theirs.items()
        }
        return cls(own, theirs, gaps, texts)

    def columns_that(self, *, agree: bool) -> dict[Hashable, list[str]]:
        """For each source, the columns in which it agrees with the row, or else differs."""
        return {
            source: [n for n, gap in gaps.items() if (gap <= _CLOSE if agree else gap > _CLOSE)]
            for source, gaps in self.gaps.items()
        }

    def tables(
        self, heads: list[tuple[str, str, str]], backers: list[Hashable], kind: str
    ) -> list[Table]:
        """The texts, a row a line, and then the other columns, with the rows side by side.

        `heads` has the name, class and share of the row and of each source. The `backers` are
        the sources of the row's class. `kind` is "class" or "target".
        """
        rows, tables = [self.own, *self.theirs.values()], []
        if self.texts:
            lines = [
                (*head, *(_cut(row.get(name), _TEXT_WIDTH) for name in self.texts))
                for head, row in zip(heads, rows, strict=True)
            ]
            tables.append(
                Table("", lines, ("row", kind, "share", *self.texts), pictures=self.pictures)
            )
        names = [name for name in rows[-1] if name not in self.texts]
        if names:
            header, *lines = zip(("row", kind, "share"), *heads, strict=True)
            chosen = self._most_telling(names, backers)
            lines = ([] if self.texts else lines) + [self._line(name) for name in chosen]
            notes = self._verdicts(chosen, backers[0]) if backers else []
            notes += ["Marks: = equal to the row's value, ~ close to it."] if self.gaps else []
            if hidden := len(names) - len(chosen):
                notes.append(f"Not shown: {counted(hidden, 'column')}.")
            tables.append(Table("", lines, header, notes))
        return tables

    def _line(self, name: str) -> tuple[str, ...]:
        def cell(source: Hashable) -> str:
            gap = self.gaps[source][name]
            mark = "= " if gap == 0 else "~ " if gap <= _CLOSE else "  "
            return mark + _cut(self.theirs[source][name], _CELL_WIDTH)

        own = _cut(self.own.get(name), _CELL_WIDTH)
        return _cut(name, _LONG), own, *map(cell, self.theirs)

    def _mean_gaps(self, names: list[str], sources: list[Hashable]) -> np.ndarray:
        gaps = np.array([[self.gaps[source][name] for name in names] for source in sources])
        return np.ma.masked_invalid(gaps.reshape(-1, len(names))).mean(axis=0).filled(np.nan)

    def _most_telling(self, names: list[str], backers: list[Hashable]) -> list[str]:
        """All columns, or those that most side with the row's class, and a few that least do."""
        if len(names) <= _SHOWN_COLUMNS:
            return names
        rivals = [source for source in self.theirs if source not in backers]
        leads = np.nan_to_num(self._mean_gaps(names, rivals), nan=1)
        leads = np.nan_to_num(leads - self._mean_gaps(names, backers))
        order, against = np.argsort(-leads, kind="stable"), _SHOWN_COLUMNS // 4
        return [names[at] for at in [*order[: _SHOWN_COLUMNS - against], *order[-against:]]]

    def _verdicts(self, shown: list[str], source: Hashable) -> list[str]:
        verdicts = []
        for verb, agree in ("agrees with", True), ("differs from", False):
            found = sorted(self.columns_that(agree=agree)[source], key=lambda n: n not in shown)
            listed = ", ".join(found[:_SHOWN_COLUMNS])
            more = f" and {len(found) - _SHOWN_COLUMNS:,} more" if found[_SHOWN_COLUMNS:] else ""
            verdicts += [f"It {verb} {source!r} in {listed}{more}."] if found else []
        return verdicts


def _cut(value: Any, width: int) -> str:
    text = " ".join("".join(c if c.isprintable() else " " for c in as_text(value)).split())
    return text if len(text) <= width else f"{text[: width - 3]}..."
