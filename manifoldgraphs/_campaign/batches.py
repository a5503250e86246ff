"""The part of a campaign's state that keeps delivered labels as they are."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from .answers import Label
from .store import Step

_GROWTH = 1.25  # A late class's predictions are made again when its labels have grown so much.


class Kept(NamedTuple):
    """A row's prediction that is on record."""

    label: Label
    confidence: float


class ClassErrors(NamedTuple):
    """The rows that the learner expects to have a class wrongly, and to lack it wrongly."""

    false_positives: float
    false_negatives: float


class Batches:
    """Which batch each row is in, and what was put on record when they were delivered.

    A job that is done closes its batch. Rows that come later are the next batch.

    Attributes
    ----------
    numbers : ndarray
        Each row's batch, from 0.
    unchecked : set
        The batches that have changed since they were last seen to be done.
    kept : dict
        By position, the predictions that are delivered in place of an audit's or the latest fit's.
    revised : dict
        By position, the predictions that a late class has put in place of all those.
    expected_errors : dict
        Each class's `ClassErrors` at the last delivery.
    is_delivered : bool
        Whether nothing has changed since that delivery.
    known_classes : set or None
        The classes that all the predictions on record knew of. Any other is *late*.
    classes_at_close : dict
        For each closed batch, the classes that had been named when it was first done.
    probes : set
        The delivered rows that are asked to see whether a late class was split off theirs.
    """

    def __init__(self, n_rows: int) -> None:
        self.numbers = np.zeros(n_rows, int)
        self.n_closed = 0
        self.unchecked = {0}
        self.kept: dict[int, Kept] = {}
        self.revised: dict[int, Kept] = {}
        self.expected_errors: dict[Label, ClassErrors] = {}
        self.is_delivered = False
        self.known_classes: set[Label] | None = None
        self.classes_at_close: dict[int, set[Label]] = {}
        self.probes: set[int] = set()
        self.counts_at_revision: dict[Label, int] = {}

    @property
    def present(self) -> list[int]:
        """The batches that have rows."""
        return np.flatnonzero(np.bincount(self.numbers)).tolist()

    def touch_all(self) -> None:
        """Note a change that may have reopened any batch."""
        self.unchecked = set(range(self.n_closed + 1))

    def close(self, members: np.ndarray, classes: set[Label]) -> None:
        """End the open batch with the rows of this mask. Its other rows came later."""
        self.numbers[(self.numbers == self.n_closed) & ~members] += 1
        self.classes_at_close[self.n_closed] = classes
        self.n_closed += 1

    def keep(self, step: Step, positions: np.ndarray) -> None:
        """Put a step's predictions on record. A revision hides the older ones, and erases none."""
        record = self.revised if step.action == "revise" else self.kept
        entries = zip(positions.tolist(), step.labels, step.confidences, strict=True)
        for position, label, confidence in entries:
            if position >= 0 and confidence is not None:
                record[position] = Kept(label, confidence)

    def forget(self, positions: np.ndarray) -> None:
        """Take some rows' predictions off the record, since an audit has frozen newer ones."""
        for record in self.kept, self.revised:
            for position in record.keys() & positions.tolist():
                del record[position]

    def on_record(self, classes: Collection[Label]) -> dict[int, Kept]:
        """By position, the latest prediction on record whose class is one of these."""
        entries = [*self.kept.items(), *self.revised.items()]
        return {position: kept for position, kept in entries if kept.label in classes}

    def late_classes(self, counts: Mapping[Label, int]) -> list[Label]:
        """The late ones among the classes that have labels."""
        if self.known_classes is None:
            return []
        return [name for name in counts if name not in self.known_classes]

    def needs_revision(self, counts: Mapping[Label, int]) -> bool:
        """Whether some late class has enough new labels for a fit to tell more of it."""
        late = self.late_classes(counts)
        return any(counts[name] >= _GROWTH * self.counts_at_revision.get(name, 0) for name in late)

    def rename(self, names: Mapping[Label, Label]) -> None:
        """Give all that is on record the classes' new names."""

        def new(name: Label) -> Label:
            return names.get(name, name)

        def renamed(record: dict[int, Kept]) -> dict[int, Kept]:
            return {at: Kept(new(label), sure) for at, (label, sure) in record.items()}

        if self.known_classes is not None:
            known = set(map(new, self.known_classes))
            # A late class that joins a known one was a slip, so its revisions are taken back.
            slips = {name for name in names.keys() - self.known_classes if new(name) in known}
            self.revised = {
                at: kept for at, kept in self.revised.items() if kept.label not in slips
            }
            self.known_classes = known
        self.kept = renamed(self.kept)
        self.revised = renamed(self.revised)
        self.classes_at_close = {
            batch: set(map(new, classes)) for batch, classes in self.classes_at_close.items()
        }
        self.counts_at_revision = {new(name): n for name, n in self.counts_at_revision.items()}
        self.expected_errors = {}  # Errors between merged classes are none any more.
