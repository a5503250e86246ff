"""The state of a campaign, which is folded from its steps and from nothing else."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple, TypedDict

import numpy as np

from .._inputs.labels import UNLABELED, Labels
from .._inspection.tables import counted, some
from .answers import Answer, Label, Person, encode_classes, majority, plain_name, with_answer
from .audit import Audit
from .batches import Batches, ClassErrors, Kept
from .checks import LEAD, MOST_ANSWERS, Checks, lead_of
from .deeds import Deed, Deeds
from .store import Step

if TYPE_CHECKING:
    from .dataset import Dataset

HOLD = timedelta(minutes=15)
MOST_VOTES = 5  # Before an audit, a row with this many answers is not asked again.


@dataclass(frozen=True)
class Settings:
    """The options that a campaign's file remembers."""

    target: float = 0.95
    confidence: float = 0.9
    find: Label = None
    overlap: float | None = None
    classes: tuple[Label, ...] = ()
    recheck: bool = True


class NewSettings(TypedDict, total=False):
    """The settings that a step changes."""

    target: float
    confidence: float
    find: Label
    overlap: float
    classes: tuple[Label, ...]
    recheck: bool


class Split(NamedTuple):
    """A `new` class that took a row of an `old` one after an audit.

    The answers of the old class `before` that number were given without the new one in mind.
    """

    new: Label
    old: Label
    before: int


class Round(NamedTuple):
    """How the state stood at the end of a round of answers."""

    time: str
    n_steps: int
    n_changes: int
    n_labels: int
    n_classes: int


class State:
    """What the steps add up to. Taking a step costs the same however many came before it.

    Steps name rows by their keys, and some of those rows may be absent from the data. So answers
    are kept by key, and whatever only concerns the rows that are present is kept by position.

    One `batch` of rows is in view at a time. The rows to ask, the audits and so the bound are that
    batch's alone, while the answers and classes are those of all.

    Attributes
    ----------
    batch, in_batch
        The number of the batch in view, and a mask of its rows.
    answers : dict
        By key, each row's answers, oldest first.
    given : dict
        By position, the label that a row's answers come to.
    labeled : ndarray of bool
        The rows in `given`.
    tied : set
        The positions of the rows that have answers, but no majority.
    stale : set
        The positions of the rows whose answers all came before a split of their class.
    starting : dict
        By key, the starting labels.
    asked : dict
        For each person, the rows that await their reply, and `n_taken` when each was asked.
    last_answer, n_answers : ndarray
        For each row, the number of the last answer that a person gave, or -inf, and their count.
    n_taken : int
        A clock, which each answer, correction, withdrawal and freeze moves on by one.
    counts : Counter
        The labels of each class, in the order of first use.
    deeds : Deeds
        What each person can undo.
    renamed : dict
        Today's name of each class that had another.
    n_changes : int
        How often a row's label has changed, which tells when a fit is out of date.
    """

    def __init__(self, dataset: Dataset, steps: Iterable[Step] = (), recheck: bool = True) -> None:
        """`recheck` holds until a step sets it."""
        self.dataset = dataset
        self.n_rows = len(dataset.nodes)
        self.settings = Settings(recheck=recheck)
        self.has_stored_recheck = False
        self.steps: list[Step] = []
        self.answers: dict[Hashable, list[Answer]] = {}
        self.given: dict[int, Label] = {}
        self.labeled = np.zeros(self.n_rows, bool)
        self.tied: set[int] = set()
        self.stale: set[int] = set()
        self.splits: list[Split] = []
        self.splits_in_force: list[Split] = []
        self.starting: dict[Hashable, Label] = {}
        self.asked: dict[Person, dict[int, int]] = {}
        self.last_answer = np.full(self.n_rows, -np.inf)
        self.n_answers = np.zeros(self.n_rows, int)
        self.n_taken = 0
        self.counts: Counter[Label] = Counter()
        self.skippers: dict[int, set[Person]] = {}
        self.deeds = Deeds()
        self.all_audits: list[Audit] = []
        self.batches = Batches(self.n_rows)
        self.view(0)
        self.renamed: dict[Label, Label] = {}
        self.rounds: dict[int, Round] = {}
        self.n_changes = 0
        self._label_by_key: dict[Hashable, Label] = {}
        self._spellings: dict[str, str] = {}
        self._last_holds: dict[Person, Step] = {}
        self._edited_rows: set[int] = set()
        for step in steps:
            self.apply(step)

    def apply(self, step: Step) -> dict[Hashable, Label]:
        """Take a step, and return the labels that it changed, by key."""
        if step.author is not None:
            author = self._spellings.setdefault(plain_name(step.author), step.author)
            step = replace(step, author=author)
        self.steps.append(step)
        if step.action not in ("hold", "keep"):
            self.batches.is_delivered = False
        if step.action in ("settings", "predict", "audit", "skip", "unskip", "deliver", "revise"):
            self.batches.touch_all()
        match step.action:
            case "start" if not self.answers and not self.all_audits:
                return self._begin(step)
            case "start" | "answer" | "label" | "settle" | "undo":
                self._take_answers(step)
                return self._end_round(step, step.rows)
            case "rename":
                self._rename(dict(step.details["classes"]))
                if step.details.get("undoes"):
                    self.deeds.pop(step.author, None)
                else:
                    self.deeds.add(Deed(step, len(self.steps)))
                return self._end_round(step, list(self.answers))
            case "split":
                self.splits.append(Split(**step.details))
                if self.batches.known_classes:  # Its predictions are to be made again.
                    self.batches.known_classes.discard(self.splits[-1].new)
                return self._follow_splits()
            case "keep":
                self.deeds.add(Deed(step, len(self.steps), step.rows[0]))
            case "skip":
                self._skip(step)
            case "unskip":
                self._unskip(step)
            case "hold":
                self._hold(step)
            case "settings":
                self.settings = replace(self.settings, **step.details)
                self.has_stored_recheck |= "recheck" in step.details
                return self._follow_splits()
            case "predict":
                self._freeze(step)
            case "audit":
                self._draw(step)
            case "deliver":
                self._deliver(step)
            case "revise":
                self._revise(step)
        return {}

    def view(self, batch: int) -> None:
        """Turn to a batch."""
        self.batch = batch
        self.in_batch = self.batches.numbers == batch

    def in_view_of(self, batch: int) -> State:
        """The same state, turned to a batch. It must take no step."""
        twin = copy(self)
        twin.view(batch)
        return twin

    def in_view_of_all(self) -> State:
        """The same state, in which all rows count, whatever their batch."""
        twin = copy(self)
        twin.in_batch = np.ones(self.n_rows, bool)
        return twin

    def batch_views(self) -> list[State]:
        """The state in view of each batch that has rows."""
        return [self.in_view_of(batch) for batch in self.batches.present]

    def step(
        self,
        action: str,
        positions: Sequence[int] | np.ndarray = (),
        labels: Iterable[Label] | None = None,
        confidences: Iterable[float | None] | None = None,
        *,
        author: Person = None,
        details: Mapping[str, object] | None = None,
        round_number: int | None = None,
    ) -> Step:
        """Describe a step on some rows. It is not taken yet."""
        blanks = (None,) * len(positions)
        keys = self.dataset.keys
        return Step(
            action,
            self.n_rounds if round_number is None else round_number,
            rows=tuple(keys[position] for position in positions),
            labels=blanks if labels is None else tuple(labels),
            confidences=blanks if confidences is None else tuple(confidences),
            fingerprints=self.dataset.fingerprints_at(positions),
            author=author,
            details=details,
        )

    def check_rows(self) -> None:
        """Refuse answers whose rows now have other contents."""
        if not self._edited_rows:
            return
        names = [self.dataset.nodes[position] for position in sorted(self._edited_rows)[:4]]
        raise ValueError(
            f"The contents of {len(self._edited_rows):,} of the "
            f"{counted(len(self.answers), 'labelled row')} "
            f"have changed since they were labelled: {some(names)}. Rows are matched by name, "
            "and an array's by position, so this happens if it was shuffled, or if a column "
            "was added or edited. Pass the data as it was. If the labels do still fit, read "
            "the file's view 'labels', and pass them to a campaign with a new path."
        )

    @property
    def n_rounds(self) -> int:
        """The number of the last round of answers."""
        return self.steps[-1].round if self.steps else 0

    @property
    def n_in_batch(self) -> int:
        """The number of rows in view."""
        return int(self.in_batch.sum())

    @property
    def is_closed(self) -> np.ndarray:
        """A mask of the rows whose batch has been delivered."""
        return self.batches.numbers < self.batches.n_closed

    @property
    def audits(self) -> list[Audit]:
        """The batch's audits."""
        return [audit for audit in self.all_audits if audit.batch == self.batch]

    @property
    def audited_list(self) -> np.ndarray:
        """A mask of the rows that the open batch's last audit drew from."""
        audits = [audit for audit in self.all_audits if audit.batch == self.batches.n_closed]
        positions = audits[-1].positions if audits else np.empty(0, np.intp)
        return self.mask(positions[positions >= 0])

    @property
    def on_record(self) -> dict[int, Kept]:
        """By position, the predictions that were delivered or revised, beside those of audits."""
        return self.batches.on_record(set(self.classes))

    @property
    def needs_revision(self) -> bool:
        """Whether a late class awaits fresh predictions. A job of an old release stays as it is."""
        return self.has_stored_recheck and self.batches.needs_revision(self.counts)

    @property
    def open_probes(self) -> list[int]:
        """The positions of the probes that still need an answer."""
        if not self.batches.late_classes(self.counts):
            return []
        return sorted(
            at for at in self.batches.probes - self.skippers.keys() if not self.n_answers[at]
        )

    @property
    def late_class_rows(self) -> list[int]:
        """The positions of the rows that a late class needs answered: probes, and stale rows."""
        stale = sorted(self.stale - self.skippers.keys())
        if self.settings.recheck:  # Old labels were never trusted.
            stale = [at for at in stale if self.last_answer[at] >= 0]
        return self.open_probes + stale

    @property
    def absent(self) -> list[Hashable]:
        """The keys of the answered rows that the data lacks."""
        positions = self.dataset.locate(self.answers)
        return [key for key, position in zip(self.answers, positions, strict=True) if position < 0]

    @property
    def classes(self) -> list[Label]:
        """The classes that were declared, and then the others that some row has."""
        return list(dict.fromkeys([*self.settings.classes, *self.counts]))

    @property
    def labels(self) -> Labels | None:
        """The labels as a learner takes them, or None if there is none."""
        encoded = encode_classes(self.given.values())
        if encoded is None:
            return None
        codes = np.full(self.n_rows, UNLABELED)
        codes[list(self.given)] = encoded.codes
        return Labels(encoded.classes, codes)

    @property
    def skipped(self) -> np.ndarray:
        """A mask of the batch's rows that were skipped, and have no label."""
        return self.in_batch & self.mask(self.skippers) & ~self.labeled

    @property
    def free(self) -> np.ndarray:
        """A mask of the batch's rows that nobody has answered or skipped."""
        return self.in_batch & ~self.labeled & ~self.mask([*self.skippers, *self.tied])

    @property
    def askable(self) -> np.ndarray:
        """A mask of the rows that may be asked while learning."""
        if not self.settings.recheck:
            return self.free
        return self.in_batch & (self.n_answers < MOST_VOTES) & ~self.mask(self.skippers)

    @property
    def unclear(self) -> list[int]:
        """The positions of the rows on which people could not agree, however often asked."""
        unclear = []
        for position in np.flatnonzero(self.n_answers >= MOST_VOTES).tolist():
            said = [answer.label for answer in self.answers_at(position)]
            lead = lead_of(self.given.get(position), said)
            if lead < (LEAD if len(said) >= MOST_ANSWERS else 2):
                unclear.append(position)
        return unclear

    @property
    def own_audits(self) -> list[Audit]:
        """The audits that count for the guarantee: with checks if `recheck`, and else without."""
        recheck = self.settings.recheck
        return [audit for audit in self.audits if (audit.checks is not None) == recheck]

    @property
    def audited(self) -> np.ndarray:
        """A mask of the rows that any audit drew."""
        return self.mask(self._drawn())

    @property
    def pending(self) -> np.ndarray:
        """The positions of the drawn rows that still need an answer, in the order of the draw."""
        needs_answer = self.free | self.mask(self.stale - self.skippers.keys())
        pending = [np.empty(0, np.intp)]
        for audit in self.audits:
            sample = audit.sample[audit.positions[audit.sample] >= 0]
            drawn = audit.positions[sample]
            if audit.checks is None:
                pending.append(drawn[needs_answer[drawn]])
            elif self.settings.recheck and audit.find == self.settings.find:
                is_open = ~audit.checks.is_final[sample] & ~self.mask(self.skippers)[drawn]
                pending.append(drawn[is_open])
        return np.array(list(dict.fromkeys(np.concatenate(pending).tolist())), np.intp)

    @property
    def audit(self) -> Audit | None:
        """The last audit that got an answer, or else the only one."""
        for audit in reversed(self.all_audits):
            if audit.is_begun:
                return audit
        return self.all_audits[0] if self.all_audits else None

    def stands(self, audit: Audit) -> np.ndarray:
        """A mask of an audit's rows that are still there, and whose prediction is too."""
        positions = audit.positions
        stands = audit.stands(self.classes) & (self.batches.numbers[positions] == audit.batch)
        on_record = self.on_record
        has_record = self.mask(on_record) & ~self.labeled
        for place in np.flatnonzero(stands & has_record[positions]).tolist():
            stands[place] = on_record[positions[place]].label == audit.predictions[place]
        return stands

    def next_audit_number(self, with_checks: bool) -> int:
        """Each kind of audit makes a claim of its own, and so has the whole risk to share out."""
        begun = [audit for audit in self.audits if audit.is_begun]
        return 1 + sum((audit.checks is not None) == with_checks for audit in begun)

    def person(self, name: Person) -> Person:
        """A person's name as it was first spelled, since "ann" and "Ann" are one person."""
        if name is None:
            return None
        return self._spellings.get(plain_name(name), name)

    def holds(self, now: datetime) -> dict[Person, list[int]]:
        """The rows that each person was handed lately, and has not dealt with."""
        holds = {}
        for person, step in self._last_holds.items():
            if now - datetime.fromisoformat(step.time) < HOLD:
                positions = self._positions(step).tolist()
                holds[person] = [at for at in positions if self.awaits(at, person)]
        return holds

    def awaits(self, position: int, person: Person) -> bool:
        """Whether a person was asked for a row, and nobody has answered or skipped it since."""
        asked_at = self.asked.get(person, {}).get(position)
        if asked_at is None or position in self.skippers:
            return False
        return bool(self.last_answer[position] < asked_at)

    def is_reply(self, position: int, person: Person) -> bool:
        """Whether this person's answer to a row would be the reply to a question."""
        return position in self.asked.get(person, ()) or position in self.asked.get(None, ())

    def is_named(self, name: Label) -> bool:
        """Whether any answer names a class, even one that lost its vote."""
        if name in self.counts:
            return True
        return any(each.label == name for answers in self.answers.values() for each in answers)

    def current_name(self, name: Label) -> Label:
        """Today's name of a class that a program still calls as it did when it began."""
        if name in self.classes:
            return name
        return self.renamed.get(name, name)

    def answers_at(self, position: int) -> list[Answer]:
        """A row's answers, oldest first."""
        return self.answers.get(self.dataset.keys[position], [])

    def votes_at(self, position: int) -> dict[Person, Label]:
        """Each person's latest answer to a row."""
        return {answer.person: answer.label for answer in self.answers_at(position)}

    def mask(self, positions: Iterable[int]) -> np.ndarray:
        """A mask of some rows."""
        mask = np.zeros(self.n_rows, bool)
        mask[positions if isinstance(positions, np.ndarray) else list(positions)] = True
        return mask

    def _hold(self, step: Step) -> None:
        asked = self.asked.setdefault(step.author, {})
        # A row that is still in hand may have been on view since before an audit, with a hint.
        # So it keeps the time of its first question, and its answer does not pass for a fresh one.
        in_hand = self.holds(datetime.fromisoformat(step.time)).get(step.author, [])
        for position in set(self._positions(step).tolist()) - {-1, *in_hand}:
            asked[position] = self.n_taken
        if step.author is not None:
            self._last_holds[step.author] = step

    def _begin(self, step: Step) -> dict[Hashable, Label]:
        """Take the first starting labels all at once, since a file to clean has one in each row."""
        positions = self.dataset.locate(step.rows)
        if None in step.labels or (positions < 0).any() or self.splits:
            self._take_answers(step)
            return self._end_round(step, step.rows)
        labels = dict(zip(step.rows, step.labels, strict=True))
        for number, (key, label) in enumerate(labels.items(), self.n_taken):
            self.answers[key] = [Answer(None, label, "start", number)]
        self.starting |= labels
        self._label_by_key |= labels
        self.given |= zip(positions.tolist(), step.labels, strict=True)
        self.counts.update(step.labels)
        self.labeled[positions] = True
        self.n_answers[positions] = 1
        self.n_taken += len(labels)
        self.n_changes += len(labels)
        is_edited = self.dataset.differ(positions, step.fingerprints)
        self._edited_rows.update(positions[is_edited].tolist())
        self.batches.touch_all()
        self._end_round(step, ())
        return labels

    def _take_answers(self, step: Step) -> None:
        positions = self.dataset.locate(step.rows)
        edited = self.dataset.differ(positions, step.fingerprints)
        entries = zip(step.rows, step.labels, positions.tolist(), edited, strict=True)
        for key, label, position, is_edited in entries:
            answers = self._answers_after(step, key, label, position)
            self.n_taken += 1
            if answers:
                self.answers[key] = answers
            else:
                self.answers.pop(key, None)
            if is_edited and answers:
                self._edited_rows.add(position)
            else:
                self._edited_rows.discard(position)
            if position >= 0:
                numbers = [answer.number for answer in answers if answer.kind != "start"]
                self.last_answer[position] = max(numbers, default=-np.inf)
                self.n_answers[position] = len(answers)
            for audit in self.all_audits:
                audit.begin(key)

    def _answers_after(
        self, step: Step, key: Hashable, label: Label, position: int
    ) -> list[Answer]:
        answers = self.answers.get(key, [])
        person = step.author
        if step.action == "start":
            self.starting[key] = label
            if label is None:
                del self.starting[key]
            return with_answer(answers, Answer(None, label, "start", self.n_taken))
        if step.action == "undo":
            return self._undo(person, key, position)

        deed = Deed(step, len(self.steps), key)
        for asker in person, None:
            if position in self.asked.get(asker, ()):
                deed.questions[asker] = self.asked[asker].pop(position)
        answer = Answer(person, label, "given", self.n_taken)
        if step.action == "answer":
            asked_at = min(deed.questions.values(), default=self.n_taken)
            answer = answer._replace(kind="asked", asked_at=asked_at)
        elif step.action == "settle":
            answer = answer._replace(kind="settled")
        if label is not None:
            deed.added = answer
            # The row can be answered after all, so an audit must be able to ask for it.
            deed.skippers = self.skippers.pop(position, set())
        after = with_answer(answers, answer)
        deed.replaced = [each for each in answers if each not in after]
        self.deeds.add(deed)
        return after

    def _undo(self, person: Person, key: Hashable, position: int) -> list[Answer]:
        answers = self.answers.get(key, [])
        deed = self.deeds.pop(person, key)
        if deed is None:
            return answers
        # The question is open again with its old time, so an undo makes no answer fresh.
        for asker, asked_at in deed.questions.items():
            self.asked[asker][position] = asked_at
        if deed.skippers:
            self.skippers.setdefault(position, set()).update(deed.skippers)
        return deed.answers_before(answers)

    def _end_round(self, step: Step, keys: Sequence[Hashable]) -> dict[Hashable, Label]:
        changes = self._decide(keys) | self._follow_splits()
        if step.round:
            self.rounds[step.round] = Round(
                step.time, len(self.steps), self.n_changes, len(self.given), len(self.counts)
            )
        return changes

    def _follow_splits(self) -> dict[Hashable, Label]:
        """A split is in force only while its new class is a label, which a typing slip is not.

        One between two other classes does not concern a search, and waits until that has ended.
        """
        find = self.settings.find
        real = (each for each in self.splits if each.new in self.counts and each.new != each.old)
        in_force = [each for each in real if find in (None, each.new, each.old)]
        if in_force == self.splits_in_force:
            return {}
        self.splits_in_force = in_force
        return self._decide(list(self.answers))

    def _decide(self, keys: Sequence[Hashable]) -> dict[Hashable, Label]:
        """Bring the labels of some rows up to date with their answers, and return the changes."""
        changes = {}
        for key, position in zip(keys, self.dataset.locate(keys).tolist(), strict=True):
            answers = self.answers.get(key, [])
            current = [answer for answer in answers if not self._predates_split(answer)]
            label = majority(current or answers)
            if label != self._label_by_key.get(key):
                changes[key] = label
                self._label_by_key[key] = label
                self.n_changes += 1
            if position < 0:  # An audit may have listed it.
                self.batches.touch_all()
            else:
                self.batches.unchecked.add(int(self.batches.numbers[position]))
                self._set_label(position, label, has_answers=bool(answers))
                self.stale.discard(position)
                if answers and not current:
                    self.stale.add(position)
            for audit in self.all_audits:
                if audit.checks is None:
                    audit.judge(key, label if current else None)
                else:
                    audit.check(key, position, label, current)
        return changes

    def _predates_split(self, answer: Answer) -> bool:
        splits = self.splits_in_force
        return any(answer.label == old and answer.number < before for _, old, before in splits)

    def _set_label(self, position: int, label: Label, has_answers: bool) -> None:
        old = self.given.pop(position, None)
        self.labeled[position] = label is not None
        self.tied.discard(position)
        if label is not None:
            self.given[position] = label
            self.counts[label] += 1
        elif has_answers:
            self.tied.add(position)
        if old is not None:
            self.counts[old] -= 1
            if not self.counts[old]:
                del self.counts[old]
                self.batches.touch_all()

    def _skip(self, step: Step) -> None:
        for key, position in zip(step.rows, self._positions(step).tolist(), strict=True):
            self.deeds.add(Deed(step, len(self.steps), key))
            for audit in self.all_audits:
                audit.begin(key)
            if position >= 0:
                self.skippers.setdefault(position, set()).add(step.author)

    def _unskip(self, step: Step) -> None:
        for key in step.rows:
            self.deeds.pop(step.author, key, "skip")
        for position in self.skippers.keys() & self._positions(step).tolist():
            self.skippers[position].discard(step.author)
            if not self.skippers[position]:
                del self.skippers[position]

    def _rename(self, names: dict[Label, Label]) -> None:
        def new(name: Label) -> Label:
            return names.get(name, name)

        for key, answers in self.answers.items():
            self.answers[key] = [answer._replace(label=new(answer.label)) for answer in answers]
        self.deeds.rename(names)
        self.starting = {key: new(label) for key, label in self.starting.items()}
        # A class of one row that joins another was a typing slip, and split nothing.
        staying = set(self.classes) - names.keys()
        slips = {name for name in names if new(name) in staying and self.counts[name] <= 1}
        self.splits = [
            Split(new(each.new), new(each.old), each.before)
            for each in self.splits
            if each.new not in slips
        ]
        self.renamed = names | {first: new(last) for first, last in self.renamed.items()}
        classes = tuple(dict.fromkeys(map(new, self.settings.classes)))
        self.settings = replace(self.settings, find=new(self.settings.find), classes=classes)
        self.batches.rename(names)
        for audit in self.all_audits:
            audit.rename(names)

    def _freeze(self, step: Step) -> None:
        # An audit that never got an answer has told nothing, so it uses up none of the risk.
        details = step.details or {}
        self.view(details.get("batch", 0))
        unused = [audit for audit in self.audits if not audit.is_begun]
        self.all_audits = [audit for audit in self.all_audits if audit not in unused]
        checks = None
        if details.get("recheck"):
            checks = Checks(len(step.rows), self.n_rows)
        number = self.next_audit_number(with_checks=checks is not None)
        self.n_taken += 1  # So that no question from before the freeze has the audit's number.
        positions = self._positions(step)
        confidences = np.array(step.confidences)
        audit = Audit(
            number, step.rows, positions, step.labels, confidences, checks, self.n_taken, self.batch
        )
        is_edited = (positions < 0) & (self.dataset.locate(step.rows) >= 0)
        audit.forget(step.rows[place] for place in np.flatnonzero(is_edited))
        audit.known_classes = self._named_classes()
        self.all_audits.append(audit)
        self.batches.forget(positions)
        if self.batches.known_classes is None or len(self.batches.present) == 1:
            self.batches.known_classes = set(audit.known_classes)

    def _draw(self, step: Step) -> None:
        details = dict(step.details or {})
        self.in_view_of(details.pop("batch", 0)).audits[-1].draw(step.rows, **details)

    def _deliver(self, step: Step) -> None:
        batches = self.batches
        positions = self._positions(step)
        named = self._named_classes()
        if step.details["closes"]:
            members = self.audited_list | self.mask(positions[positions >= 0])
            batches.close(members, named | {self.settings.find})
            batches.touch_all()
        batches.keep(step, positions)
        batches.expected_errors = {
            name: ClassErrors(*pair) for name, *pair in step.details["errors"]
        }
        if batches.known_classes is not None:
            # A class that was only declared since is still late when it gets its first label.
            named -= set(self.settings.classes) - self.counts.keys() - batches.known_classes
        batches.known_classes = named
        batches.counts_at_revision = {}
        batches.is_delivered = bool(self.is_closed.all())
        self.view(self.batch)

    def _revise(self, step: Step) -> None:
        batches = self.batches
        batches.keep(step, self._positions(step))
        batches.probes |= set(self.dataset.locate(step.details["probes"]).tolist()) - {-1}
        late = batches.late_classes(self.counts)
        batches.counts_at_revision = {name: self.counts[name] for name in late}

    def _named_classes(self) -> set[Label]:
        """The classes, and all else that an answer names, even one that lost its vote."""
        return {
            *self.classes,
            *(each.label for answers in self.answers.values() for each in answers),
        }

    def _drawn(self) -> list[int]:
        samples = (audit.positions[audit.sample].tolist() for audit in self.all_audits)
        return [position for sample in samples for position in sample if position >= 0]

    def _positions(self, step: Step) -> np.ndarray:
        """Where a step's rows stand, or -1. A row whose contents have changed counts as absent."""
        positions = self.dataset.locate(step.rows)
        return np.where(self.dataset.differ(positions, step.fingerprints), -1, positions)
