"""What a campaign's steps add up to, for the rows of its pool."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from .._base.stored import Stored
from .._inputs.labels import UNLABELED, Labels, NoLabelError, encode_labels
from .._report.tables import counted, some
from .audit import Audit
from .pool import Pool
from .store import Step, Steps


@dataclass(frozen=True, eq=False)
class Record(Stored):
    """Nothing changes a record: each call makes the next one, or fails and leaves this one."""

    pool: Pool
    steps: Steps = ()

    def step(
        self,
        action: str,
        positions: Any,
        labels: Any = None,
        confidences: Any = None,
        *,
        round: int,
    ) -> Step:
        """A step on some rows of the pool."""
        keys, blank = self.pool.keys, (None,) * len(positions)
        rows = tuple(keys[position] for position in positions)
        labels, confidences = (blank if x is None else tuple(x) for x in (labels, confidences))
        return Step(action, round, rows, labels, confidences, self.pool.prints_at(positions))

    def of_kind(self, *actions: str) -> list[Step]:
        """The steps of some actions, in order."""
        return [step for step in self.steps if step.action in actions]

    @property
    def n_rounds(self) -> int:
        """The number of the last round of labels."""
        return self.steps[-1].round if self.steps else 0

    def after_round(self, number: int) -> "Record":
        """The record as it stood then."""
        if number == self.n_rounds:
            return self
        return Record(self.pool, tuple(step for step in self.steps if step.round <= number))

    @cached_property
    def _latest(self) -> dict[Hashable, tuple[Any, int | None]]:
        """Each labelled row's label and fingerprint, whether or not the row is in the pool."""
        latest: dict[Hashable, tuple[Any, int | None]] = {}
        for step in self.of_kind("label"):
            pairs = zip(step.labels, step.fingerprints, strict=True)
            latest.update(zip(step.rows, pairs, strict=True))
        return {row: pair for row, pair in latest.items() if pair[0] is not None}

    @cached_property
    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the labelled rows stand, and a mask of those that have changed."""
        positions = self.pool.find(self._latest)
        return positions, self.pool.differ(positions, (p for _, p in self._latest.values()))

    def check(self) -> "Record":
        """Refuse labels whose rows have changed."""
        positions, changed = self._places
        if changed.any():
            names = [self.pool.graph.nodes[position] for position in positions[changed][:4]]
            raise ValueError(
                f"The contents of {changed.sum():,} of the {counted(len(changed), 'labelled row')} "
                f"have changed since they were labelled: {some(names)}. Rows are matched by name, "
                "and an array's by position, so this happens if it was shuffled, or if a column "
                "was added or edited. Pass the data as it was. If the labels do still fit, read "
                "the file's view 'labels', and pass them to a campaign with a new path."
            )
        return self

    @property
    def absent(self) -> list[Hashable]:
        """The labelled rows that are not in the pool."""
        return [row for row, at in zip(self._latest, self._places[0], strict=True) if at < 0]

    @cached_property
    def given(self) -> dict[int, Any]:
        """The label at each labelled position."""
        positions, changed = self._places
        found = zip(np.where(changed, -1, positions).tolist(), self._latest.values(), strict=True)
        return {position: label for position, (label, _) in found if position >= 0}

    @cached_property
    def labels(self) -> Labels | None:
        """The labels as a learner takes them, or None if there is none."""
        if (found := encode_answers(self.given.values())) is None:
            return None
        codes = np.full(len(self.pool.keys), UNLABELED)
        codes[list(self.given)] = found.codes
        return Labels(found.classes, codes)

    @cached_property
    def labeled(self) -> np.ndarray:
        """A mask of the rows that have a label."""
        return self._mask([np.fromiter(self.given, np.intp)])

    @cached_property
    def skipped(self) -> np.ndarray:
        """A mask of the rows that were skipped, and have no label."""
        return self._mask(map(self._positions, self.of_kind("skip"))) & ~self.labeled

    @cached_property
    def audited(self) -> np.ndarray:
        """A mask of the rows that any audit drew."""
        return self._mask(map(self._positions, self.of_kind("audit")))

    @cached_property
    def _audits(self) -> list[tuple[int, set[Hashable]]]:
        """For each audit, where its step stands, and those of its rows that were dealt with."""
        found: list[tuple[int, set[Hashable]]] = []
        drawn: set[Hashable] = set()
        for place, step in enumerate(self.steps):
            if step.action == "audit":
                found.append((place, set()))
                drawn = set(step.rows)
            elif found and step.action != "predict":
                found[-1][1].update(drawn.intersection(step.rows))
        return found

    @property
    def n_audits(self) -> int:
        """The audits that were begun. One that got no answer has told nothing, and is free."""
        return sum(bool(done) for _, done in self._audits)

    @property
    def pending(self) -> np.ndarray:
        """Where the last audit's rows stand that were never labelled or skipped."""
        if not self._audits:
            return np.empty(0, np.intp)
        place, done = self._audits[-1]
        positions = self._positions(self.steps[place])
        return positions[(positions >= 0) & [row not in done for row in self.steps[place].rows]]

    @property
    def audit_is_begun(self) -> bool:
        """Whether a row of the last audit was labelled or skipped."""
        return bool(self._audits and self._audits[-1][1])

    @cached_property
    def audit(self) -> Audit | None:
        """The last audit, with the labels of today."""
        if not self._audits:
            return None
        place = self._audits[-1][0]
        predicted, drawn = self.steps[place - 1], set(self.steps[place].rows)
        positions = self.pool.find(predicted.rows)
        changed = self.pool.differ(positions, predicted.fingerprints)
        answers = [label for label, _ in map(self._latest.get, predicted.rows, repeat((None, 0)))]
        known = np.array([answer is not None for answer in answers]) & ~changed
        equal = np.array([a == b for a, b in zip(answers, predicted.labels, strict=True)])
        return Audit(
            number=self.n_audits + (not self.audit_is_begun),
            positions=np.where(changed, -1, positions),
            predictions=predicted.labels,
            confidences=np.array(predicted.confidences),
            drawn=np.array([row in drawn for row in predicted.rows]),
            right=known & equal,
            wrong=known & ~equal,
        )

    @property
    def n_labels_since_audit(self) -> int:
        """How many rows outside the last audit were labelled after it was drawn."""
        place = self._audits[-1][0]
        later = {row for s in self.steps[place:] if s.action == "label" for row in s.rows}
        return len(later.difference(self.steps[place].rows))

    def _positions(self, step: Step) -> np.ndarray:
        """Where a step's rows stand. One that has changed counts as absent."""
        positions = self.pool.find(step.rows)
        return np.where(self.pool.differ(positions, step.fingerprints), -1, positions)

    def _mask(self, groups: Iterable[np.ndarray]) -> np.ndarray:
        mask = np.zeros(len(self.pool.keys), bool)
        for positions in groups:
            mask[positions[positions >= 0]] = True
        return mask


def encode_answers(answers: Iterable[Any], unlabeled: Any = None) -> Labels | None:
    """Some labels by the library's rules for gaps and classes, or None if all are gaps."""
    by_place: Mapping[int, Any] = dict(enumerate(answers))
    try:
        return encode_labels(by_place, range(len(by_place)), unlabeled=unlabeled)
    except NoLabelError:
        return None
