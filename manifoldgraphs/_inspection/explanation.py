"""The answer of `explain`, and how it shows: as paths, or as rows side by side."""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from numbers import Real
from typing import NamedTuple

import numpy as np

from .._graph.space import sample_rows
from .._utils.stored import Stored
from .details import NodeValues, as_text
from .shares import SMALL, main_labels
from .tables import Report, Table, counted

# So much fits a screen.
_SHOWN_SOURCES = 8
_SHOWN_STEPS = 8
_SHOWN_COLUMNS = 12
_TEXT_WIDTH = 200
_CELL_WIDTH = 22

_CLOSE = 0.1  # Numbers agree within this share of their column's rows, and of its range.
_RANGE = 4  # A column's range, in standard deviations.
_SAMPLE_ROWS = 2000  # So many show a column's kind and spread.
_MOST_CATEGORIES = 20  # More strings than this, if most differ, are text or names.
_LONG = 30  # A string of more characters is no category.


@dataclass(frozen=True, repr=False)
class Explanation(Report):
    """The labelled nodes behind one prediction. It shows as a table.

    Attributes
    ----------
    node : hashable
        The node that is explained.
    label : object
        Its class, or None if it got none. For a regressor, its value.
    confidence : float
        The probability of that class; NaN for a regressor.
    reached : bool
        Whether a path joins the node to a label.
    sources : dict
        Each labelled node that has a part in the prediction, with its share, largest first. The
        shares sum to 1, less the probability of any class that has no label. It is empty if the
        node got no class.
    source_labels : dict
        The class of each source.
    classes : list
        All classes of the labels, in the order of `propagate`.
    class_shares : dict
        The sources' shares summed by class, largest first.
    paths : dict
        For each source, the strongest path as a list of nodes, from the source to `node`, or to
        `follows` if that is set. For a new row, it ends at the row's neighbour. A source that
        counts by its features alone has a path of just itself.
    follows : hashable or None
        For a model's unreached row, the nearest reached row, whose answer the graph gave it.
    method : str
        How the labels were spread.
    runner_up : object
        The second likeliest class, or None if no other has a chance.
    runner_up_confidence : float
        Its probability, or NaN.
    is_new : bool
        Whether the row was given as ``new``, and so is no node of the graph.
    evidence : dict or None
        For the class names and for the guesses, the class that they favour here, or None, and
        their weight in the ensemble. It is None if the model has neither.
    guesses : dict or None
        What each source guessed for this very row, or None where it left a gap.
    result_label : object
        For a campaign's row, its label in ``result()`` if that is not `label`, and otherwise None.
        The result keeps audited predictions, while the explanation is of a fit on all the labels.
    agrees, differs : dict
        With ``data``, for each source that is shown, the columns in which it is equal or close to
        the row, and those in which it is not.

    Examples
    --------
    >>> import networkx as nx
    >>> import manifoldgraphs as mg
    >>> why = mg.explain(nx.path_graph(5), {0: "cat", 4: "dog"}, 1, method="gfhf")
    >>> why.label, round(why.sources[0], 2), why.paths[4]
    ('cat', 0.75, [4, 3, 2, 1])
    """

    node: Hashable
    label: object
    confidence: float
    reached: bool
    sources: dict[Hashable, float]
    source_labels: dict[Hashable, object]
    classes: list[object]
    class_shares: dict[object, float]
    paths: dict[Hashable, list[Hashable]]
    follows: Hashable | None
    method: str
    runner_up: object = None
    runner_up_confidence: float = np.nan
    is_new: bool = False
    _beside: "SideBySide | None" = None
    evidence: dict[str, tuple[object, float]] | None = None
    guesses: dict[Hashable, object] | None = None
    result_label: object = None

    @property
    def agrees(self) -> dict[Hashable, list[str]]:
        return self._beside.columns_that(agree=True) if self._beside else {}

    @property
    def differs(self) -> dict[Hashable, list[str]]:
        return self._beside.columns_that(agree=False) if self._beside else {}

    def _main_sources(self) -> list[Hashable]:
        """The few sources that are shown beside the row, as they are in the explorer."""
        others = [source for source in self.sources if self.is_new or source != self.node]
        shares = np.array([[self.sources[source] for source in others]])
        is_own = np.array([self._supports(source) for source in others])
        is_rival = np.array([self.source_labels[source] == self.runner_up for source in others])
        (chosen,) = main_labels(shares, is_own, is_rival)
        return [others[place] for place in chosen]

    def _supports(self, source: Hashable) -> bool:
        return not self.classes or self.source_labels[source] == self.label

    def _table(self) -> Table:
        table = self._table_of_paths()
        shown = self._beside
        if shown is None:
            return table
        headings = [_Heading("new" if self.is_new else repr(self.node), as_text(self.label), "")]
        for source in shown.theirs:
            share = self.sources[source]
            percent = f"{share:.0%}" if share >= SMALL else "<1%"
            headings.append(_Heading(repr(source), as_text(self.source_labels[source]), percent))
        supporters = [source for source in shown.theirs if self._supports(source)]
        tables = shown.tables(headings, supporters, "class" if self.classes else "target")

        title = table.title
        if self.runner_up is not None:
            title += f", ahead of {self.runner_up!r} ({self.runner_up_confidence:.2f})"
        notes = [note for note in table.notes if not note.startswith("By class")]
        return Table(title, [], (), notes, tables)

    def _table_of_paths(self) -> Table:
        if self.is_new:
            subject = f"New row {self.node!r}"
        elif self._beside:
            subject = f"Row {self.node!r}"
        else:
            subject = f"Node {self.node!r}"
        if self.label is None:
            advice = "Label a node in its component, or add an edge to one that has a label."
            return Table(f"{subject} has no class: no label reaches it", [], (), [advice])
        if self.node in self.sources and not self.is_new:
            given = self.source_labels[self.node]
            verb = "was given" if given == self.label else f"was given as {given!r}"
            return Table(f"{subject} is {self.label!r}: its label {verb}", [])

        shares = list(self.sources.items())
        rows = [
            (repr(source), repr(self.source_labels[source]), f"{share:.1%}", self._route(source))
            for source, share in shares[:_SHOWN_SOURCES]
        ]
        hidden = [share for _, share in shares[_SHOWN_SOURCES:]]
        if hidden:
            rows.append((f"{len(hidden):,} more", "", f"{sum(hidden):.1%}", ""))
        if self.classes:
            title = f"{subject} is {self.label!r} (confidence {self.confidence:.2f}, {self.method})"
        else:
            title = f"{subject} is {as_text(self.label)}"
        header = "source", "class" if self.classes else "target", "share", "strongest path"
        return Table(title, rows, header, self._notes())

    def _notes(self) -> list[str]:
        notes = []
        if self.result_label is not None:
            notes.append(
                f"The campaign's result() has {self.result_label!r} for it, from another fit. "
                "These reasons are those of a fit on all the labels so far."
            )
        if self.class_shares:
            largest = list(self.class_shares.items())[:3]
            by_class = ", ".join(f"{name!r} {share:.1%}" for name, share in largest)
            notes.append(f"By class: {by_class}.")
        if self.follows is not None:
            notes.append(
                f"No label reaches it, so the graph follows the nearest row, {self.follows!r}."
            )
        elif not self.reached and self.sources:
            notes.append("No path joins it to a label, so no share comes from the edges.")
        if self.classes and self.label not in self.class_shares:
            notes.append(f"No label of {self.label!r} has a part in it.")
        for name, (favored, weight) in (self.evidence or {}).items():
            says = "no class" if favored is None else repr(favored)
            notes.append(f"Evidence from {name}, with a weight of {weight:.0%}: {says}.")
        for source, guess in (self.guesses or {}).items():
            notes.append(f"Guess of {source!r}: {'none' if guess is None else repr(guess)}.")
        return notes

    def _route(self, source: Hashable) -> str:
        steps = [repr(step) for step in self.paths[source]]
        if len(steps) == 1 and not self.is_new and source != self.follows:
            return "none"
        if len(steps) > _SHOWN_STEPS:
            steps[3:-3] = [f"({counted(len(steps) - 6, 'node')})"]
        if self.is_new:
            steps.append("new")
        return " > ".join(steps)


class Explanations(list[Explanation]):
    """A list that shows each of its explanations."""

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self))

    def _repr_html_(self) -> str:
        return "<hr>".join(why._repr_html_() for why in self)


class ComparedColumn:
    """A column of the fitted rows, which knows how far apart two of its values are.

    A column that `is_text` is shown but not compared. An identifier counts as one.
    """

    def __init__(self, cells: NodeValues, *, is_only: bool, is_identifier: bool) -> None:
        self.cells = cells
        sample = cells.take(sample_rows(len(cells.order), _SAMPLE_ROWS))
        known = [value for value in sample if value is not None]
        numbers = np.array([_as_number(value) for value in known], float)
        self._numbers = numbers[np.isfinite(numbers)]

        strings = [value for value in known if isinstance(value, str)]
        are_strings = bool(known) and len(strings) == len(known)
        are_long = sum(map(len, strings)) > _LONG * len(strings)
        are_many = len(set(strings)) > max(len(strings) / 2, _MOST_CATEGORIES)
        self.is_text = is_identifier or (are_strings and (is_only or are_long or are_many))

    def gap(self, one: object, other: object) -> float:
        """From 0 for equal values to 1, or NaN if one is missing."""
        if one is None or other is None:
            return np.nan
        low, high = np.sort([_as_number(one), _as_number(other)])
        if not np.isfinite([low, high]).all() or not len(self._numbers):
            return float(str(one) != str(other))
        if low == high:
            return 0.0
        share_of_rows = ((self._numbers > low) & (self._numbers < high)).mean()
        share_of_range = (high - low) / (_RANGE * self._numbers.std() or 1)
        return min(max(share_of_rows, share_of_range), 1)


def _as_number(value: object) -> float:
    if isinstance(value, datetime):
        return (value.replace(tzinfo=None) - datetime(1970, 1, 1)).total_seconds()
    if isinstance(value, date):
        return _as_number(datetime(value.year, value.month, value.day))
    if isinstance(value, timedelta):
        return value.total_seconds()
    return float(value) if isinstance(value, Real) else np.nan


class _Heading(NamedTuple):
    """What stands before a row's own cells."""

    name: str
    label: str
    share: str


@dataclass(frozen=True)
class SideBySide(Stored):
    """The row's `own` values, some sources' `theirs`, and the `gaps` in all but the `texts`.

    If there are `pictures`, the row's comes first.
    """

    own: dict[str, object]
    theirs: dict[Hashable, dict[str, object]]
    gaps: dict[Hashable, dict[str, float]]
    texts: list[str]
    pictures: tuple[str | None, ...] = ()

    @classmethod
    def of(
        cls,
        columns: dict[str, ComparedColumn],
        own: dict[str, object],
        sources: dict[Hashable, int],
    ) -> "SideBySide":
        """Compare a row's values with those of some sources, given with their positions."""
        texts = [name for name, column in columns.items() if column.is_text]
        compared = [name for name in columns if name not in texts]
        theirs = {}
        gaps = {}
        for source, position in sources.items():
            row = {name: column.cells.take([position])[0] for name, column in columns.items()}
            theirs[source] = row
            gaps[source] = {name: columns[name].gap(own.get(name), row[name]) for name in compared}
        return cls(own, theirs, gaps, texts)

    def columns_that(self, *, agree: bool) -> dict[Hashable, list[str]]:
        """For each source, the columns in which it agrees with the row, or else differs."""
        found = {}
        for source, gaps in self.gaps.items():
            known = [name for name, gap in gaps.items() if not np.isnan(gap)]
            found[source] = [name for name in known if (gaps[name] <= _CLOSE) == agree]
        return found

    def tables(
        self, headings: list[_Heading], supporters: list[Hashable], kind: str
    ) -> list[Table]:
        """The texts, a row a line, and then the other columns, with the rows side by side.

        There are `headings` for the row and for each source. The `supporters` are the sources of
        the row's class. `kind` is "class" or "target".
        """
        rows = [self.own, *self.theirs.values()]
        titles = _Heading("row", kind, "share")
        tables = []
        if self.texts:
            lines = [
                (*heading, *(_cut(row.get(name), _TEXT_WIDTH) for name in self.texts))
                for heading, row in zip(headings, rows, strict=True)
            ]
            tables.append(Table("", lines, (*titles, *self.texts), pictures=self.pictures))

        names = [name for name in rows[-1] if name not in self.texts]
        if not names:
            return tables
        header, labels, shares = zip(titles, *headings, strict=True)
        shown = self._most_telling(names, supporters)
        lines = [] if self.texts else [labels, shares]
        lines += [self._line(name) for name in shown]
        notes = self._verdicts(shown, supporters[0]) if supporters else []
        if self.gaps:
            notes.append("Marks: = equal to the row's value, ~ close to it.")
        if len(shown) < len(names):
            notes.append(f"Not shown: {counted(len(names) - len(shown), 'column')}.")
        return [*tables, Table("", lines, header, notes)]

    def _line(self, name: str) -> tuple[str, ...]:
        cells = [_cut(name, _LONG), _cut(self.own.get(name), _CELL_WIDTH)]
        for source, row in self.theirs.items():
            gap = self.gaps[source][name]
            if gap == 0:
                mark = "="
            elif gap <= _CLOSE:
                mark = "~"
            else:
                mark = " "
            cells.append(f"{mark} {_cut(row[name], _CELL_WIDTH)}")
        return tuple(cells)

    def _most_telling(self, names: list[str], supporters: list[Hashable]) -> list[str]:
        """All columns, or those that most side with the row's class, and a few that least do."""
        if len(names) <= _SHOWN_COLUMNS:
            return names
        rivals = [source for source in self.theirs if source not in supporters]
        to_rivals = np.nan_to_num(self._mean_gaps(names, rivals), nan=1)
        leads = np.nan_to_num(to_rivals - self._mean_gaps(names, supporters))
        ranked = [names[place] for place in np.argsort(-leads, kind="stable")]
        n_against = _SHOWN_COLUMNS // 4
        return ranked[: _SHOWN_COLUMNS - n_against] + ranked[-n_against:]

    def _mean_gaps(self, names: list[str], sources: list[Hashable]) -> np.ndarray:
        gaps = np.array([[self.gaps[source][name] for name in names] for source in sources])
        return np.ma.masked_invalid(gaps.reshape(-1, len(names))).mean(axis=0).filled(np.nan)

    def _verdicts(self, shown: list[str], source: Hashable) -> list[str]:
        verdicts = []
        for verb, agree in ("agrees with", True), ("differs from", False):
            names = self.columns_that(agree=agree)[source]
            if not names:
                continue
            names.sort(key=lambda name: name not in shown)
            listed = ", ".join(names[:_SHOWN_COLUMNS])
            if len(names) > _SHOWN_COLUMNS:
                listed += f" and {len(names) - _SHOWN_COLUMNS:,} more"
            verdicts.append(f"It {verb} {source!r} in {listed}.")
        return verdicts


def _cut(value: object, width: int) -> str:
    """A cell on one line, of at most `width` characters."""
    printable = "".join(char if char.isprintable() else " " for char in as_text(value))
    text = " ".join(printable.split())
    return text if len(text) <= width else f"{text[: width - 3]}..."
