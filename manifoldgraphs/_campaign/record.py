"""What a campaign's steps add up to, for the rows of its pool."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from .._inputs.labels import UNLABELED, Labels, NoLabelError, encode_labels
from .._inspection.tables import counted, some
from .audit import Audit
from .pool import Pool
from .store import Step

Answers = dict[str | None, Any]
"""One row's classes, by who gave them."""

SETTINGS = {"target": 0.95, "confidence": 0.9, "find": None, "overlap": 0.1, "classes": ()}
HOLD = timedelta(minutes=15)


class Round(NamedTuple):
    """How the record stood at the end of a round of labels."""

    time: str
    n_steps: int
    n_changes: int
    n_labels: int
    n_classes: int


def decide(answers: Answers) -> Any:
    """An answer without a name settles a row, and otherwise the majority does. A tie is None."""
    if None in answers or not answers:
        return answers.get(None)
    (first, votes), *rest = Counter(answers.values()).most_common(2)
    return None if rest and rest[0][1] == votes else first


class Record:
    """Takes one step at a time, at a cost that does not grow with the steps before it.

    Steps name rows by their keys, and some of those rows may be absent from the pool.

    Attributes
    ----------
    answers, decided : dict
        By key, each row's answers, and the label that they come to.
    given, tied, labeled
        By position, the labels, the rows whose answers are tied, and a mask of those with a label.
    counts : Counter
        The labels of each class, in the order of first use.
    renamed : dict
        Today's name of each class that had another.
    n_changes : int
        How often a row's label has changed, which tells when a fit is out of date.
    """

    def __init__(self, pool: Pool, steps: Iterable[Step] = ()) -> None:
        self.pool, self.settings, self.n_changes = pool, dict[str, Any](SETTINGS), 0
        self.steps: list[Step] = []
        self.answers: dict[Hashable, Answers] = {}
        self.decided: dict[Hashable, Any] = {}
        self.given: dict[int, Any] = {}
        self.tied: set[int] = set()
        self.labeled = np.zeros(len(pool.nodes), bool)
        self.counts: Counter[Any] = Counter()
        self.skippers: dict[int, set[str | None]] = {}
        self.audits: list[Audit] = []
        self.renamed: dict[Any, Any] = {}
        self.rounds: dict[int, Round] = {}
        self._holds: dict[str | None, Step] = {}
        self._changed: set[int] = set()
        for step in steps:
            self.apply(step)

    def step(
        self,
        action: str,
        positions: Any = (),
        labels: Any = None,
        confidences: Any = None,
        **fields: Any,
    ) -> Step:
        """A step on some rows of the pool."""
        keys, blank = self.pool.keys, (None,) * len(positions)
        rows = tuple(keys[position] for position in positions)
        labels, confidences = (blank if x is None else tuple(x) for x in (labels, confidences))
        number, prints = fields.pop("round", self.n_rounds), self.pool.prints_at(positions)
        return Step(action, number, rows, labels, confidences, prints, **fields)

    def apply(self, step: Step) -> dict[Hashable, Any]:
        """Take a step, and return the labels that it changed."""
        self.steps.append(step)
        changes = getattr(self, f"_{step.action}")(step) or {}
        if step.action in ("label", "rename") and step.round:
            counts = len(self.steps), self.n_changes, len(self.given), len(self.counts)
            self.rounds[step.round] = Round(step.time, *counts)
        return changes

    def check(self) -> "Record":
        """Refuse labels whose rows have changed."""
        if self._changed:
            names = [self.pool.nodes[position] for position in sorted(self._changed)[:4]]
            raise ValueError(
                f"The contents of {len(self._changed):,} of the "
                f"{counted(len(self.answers), 'labelled row')} "
                f"have changed since they were labelled: {some(names)}. Rows are matched by name, "
                "and an array's by position, so this happens if it was shuffled, or if a column "
                "was added or edited. Pass the data as it was. If the labels do still fit, read "
                "the file's view 'labels', and pass them to a campaign with a new path."
            )
        return self

    @property
    def n_rounds(self) -> int:
        """The number of the last round of labels."""
        return self.steps[-1].round if self.steps else 0

    @property
    def absent(self) -> list[Hashable]:
        """The answered rows that are not in the pool."""
        found = zip(self.answers, self.pool.find(self.answers), strict=True)
        return [row for row, position in found if position < 0]

    @property
    def classes(self) -> list[Any]:
        """The classes that were declared, and then the others that some row has."""
        return list(dict.fromkeys([*self.settings["classes"], *self.counts]))

    @property
    def labels(self) -> Labels | None:
        """The labels as a learner takes them, or None if there is none."""
        if (found := encode_answers(self.given.values())) is None:
            return None
        codes = np.full(len(self.labeled), UNLABELED)
        codes[list(self.given)] = found.codes
        return Labels(found.classes, codes)

    @property
    def skipped(self) -> np.ndarray:
        """A mask of the rows that were skipped, and have no label."""
        return self.mask(self.skippers) & ~self.labeled

    @property
    def free(self) -> np.ndarray:
        """A mask of the rows that nobody has answered or skipped."""
        return ~self.labeled & ~self.mask([*self.skippers, *self.tied])

    @property
    def audited(self) -> np.ndarray:
        """A mask of the rows that any audit drew."""
        return self.mask(self._drawn())

    @property
    def pending(self) -> np.ndarray:
        """Where the audited rows stand that still need an answer, in the order of their draw."""
        drawn = np.array(list(dict.fromkeys(self._drawn())), np.intp)
        return drawn[self.free[drawn]]

    @property
    def audit(self) -> Audit | None:
        """The last audit that got an answer, or else the only one."""
        return next((a for a in self.audits[::-1] if a.is_begun), next(iter(self.audits), None))

    def holds(self) -> dict[str | None, list[int]]:
        """The rows that each person was handed lately, and has not dealt with."""
        found = {}
        for person, step in self._holds.items():
            if datetime.now(UTC) - datetime.fromisoformat(step.time) < HOLD:
                rows = zip(step.rows, self._positions(step).tolist(), strict=True)
                found[person] = [
                    position
                    for row, position in rows
                    if position >= 0
                    and position not in self.skippers
                    and person not in self.answers.get(row, ())
                ]
        return found

    def current(self, name: Any) -> Any:
        """Today's name of a class that a program still calls as it did when it began."""
        return name if name in self.classes else self.renamed.get(name, name)

    def answers_at(self, position: int) -> Answers:
        """A row's classes, by who gave them."""
        return self.answers.get(self.pool.keys[position], {})

    def mask(self, positions: Iterable[int]) -> np.ndarray:
        """A mask of some rows."""
        mask = np.zeros(len(self.labeled), bool)
        mask[positions if isinstance(positions, np.ndarray) else list(positions)] = True
        return mask

    def _label(self, step: Step) -> dict[Hashable, Any]:
        positions = self.pool.find(step.rows)
        differs = self.pool.differ(positions, step.fingerprints)
        for row, label, at, differ in zip(step.rows, step.labels, positions, differs, strict=True):
            answers = self.answers.setdefault(row, {})
            answers[step.author] = label
            if label is None:
                del answers[step.author]
            if not answers:
                del self.answers[row]
            (self._changed.add if differ and answers else self._changed.discard)(int(at))
            self._begin(row)
        return self._decide(step.rows)

    def _skip(self, step: Step) -> None:
        for row, position in zip(step.rows, self._positions(step).tolist(), strict=True):
            self._begin(row)
            if position >= 0:
                self.skippers.setdefault(position, set()).add(step.author)

    def _unskip(self, step: Step) -> None:
        for position in self.skippers.keys() & self._positions(step).tolist():
            self.skippers[position].discard(step.author)
            if not self.skippers[position]:
                del self.skippers[position]

    def _hold(self, step: Step) -> None:
        self._holds[step.author] = step

    def _settings(self, step: Step) -> None:
        self.settings |= step.details

    def _rename(self, step: Step) -> dict[Hashable, Any]:
        names = dict(step.details["classes"])
        for answers in self.answers.values():
            answers.update({person: names.get(old, old) for person, old in answers.items()})
        self.renamed = names | {old: names.get(now, now) for old, now in self.renamed.items()}
        find, classes = self.settings["find"], self.settings["classes"]
        self.settings["find"] = names.get(find, find)
        self.settings["classes"] = tuple(dict.fromkeys(names.get(old, old) for old in classes))
        for audit in self.audits:
            audit.rename(names)
        return self._decide(self.answers)

    def _predict(self, step: Step) -> None:
        # Version 1 replaced an audit that had got no answer. That one told nothing, and is free.
        self.audits = [audit for audit in self.audits if audit.is_begun]
        number, confidences = len(self.audits) + 1, np.array(step.confidences)
        self.audits.append(
            Audit(number, step.rows, self._positions(step), step.labels, confidences)
        )

    def _audit(self, step: Step) -> None:
        self.audits[-1].draw(step.rows, **step.details or {})

    def _begin(self, row: Hashable) -> None:
        for audit in self.audits:
            audit.begin(row)

    def _decide(self, rows: Iterable[Hashable]) -> dict[Hashable, Any]:
        """Bring the labels of some rows up to date with their answers."""
        changes = {}
        for row, position in zip(rows, self.pool.find(rows).tolist(), strict=True):
            label, old = decide(self.answers.get(row, {})), self.decided.get(row)
            if label != old:
                changes[row] = self.decided[row] = label
                self.n_changes += 1
                for audit in self.audits:
                    audit.judge(row, label)
            if position >= 0:
                is_tied = label is None and row in self.answers
                (self.tied.add if is_tied else self.tied.discard)(position)
                self._give(position, label)
        return changes

    def _give(self, position: int, label: Any) -> None:
        old, self.labeled[position] = self.given.pop(position, None), label is not None
        if label is not None:
            self.given[position] = label
            self.counts[label] += 1
        if old is not None:
            self.counts[old] -= 1
            if not self.counts[old]:
                del self.counts[old]

    def _drawn(self) -> list[int]:
        return [at for a in self.audits for at in a.positions[a.sample].tolist() if at >= 0]

    def _positions(self, step: Step) -> np.ndarray:
        """Where a step's rows stand. One that has changed counts as absent."""
        positions = self.pool.find(step.rows)
        return np.where(self.pool.differ(positions, step.fingerprints), -1, positions)


def encode_answers(answers: Iterable[Any], unlabeled: Any = None) -> Labels | None:
    """Some labels by the library's rules for gaps and classes, or None if all are gaps."""
    by_place: Mapping[int, Any] = dict(enumerate(answers))
    try:
        return encode_labels(by_place, range(len(by_place)), unlabeled=unlabeled)
    except NoLabelError:
        return None
