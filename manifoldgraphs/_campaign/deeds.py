"""What each person has done, with all that it takes to undo it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from .answers import Answer, Label, Person
from .store import Step


@dataclass
class Deed:
    """One person's step on one row, or their rename, which has no row.

    Attributes
    ----------
    number : int
        The step's place among all steps.
    key : Hashable
        The row's key.
    added : Answer or None
        The answer that it gave.
    replaced : list
        The answers that it removed.
    questions : dict
        The open questions that it closed: whom the row was handed to, and when.
    skippers : set
        The people whose skips it lifted.
    """

    step: Step
    number: int
    key: Hashable = None
    added: Answer | None = None
    replaced: list[Answer] = field(default_factory=list)
    questions: dict[Person, int] = field(default_factory=dict)
    skippers: set[Person] = field(default_factory=set)

    def answers_before(self, answers: list[Answer]) -> list[Answer]:
        """A row's answers without this deed. Those that others have given since stay."""
        kept = [answer for answer in answers if answer != self.added]
        # A check reads the answers in their order, so the old ones go back to their places.
        return sorted(kept + self.replaced, key=lambda each: (each.kind != "start", each.number))


class Deeds:
    """Each named person's deeds that still stand, the oldest first."""

    def __init__(self) -> None:
        self._by_person: dict[Person, list[Deed]] = {}

    def of(self, person: Person) -> list[Deed]:
        """One person's deeds."""
        return self._by_person.get(person, [])

    def add(self, deed: Deed) -> None:
        """Note a deed. Only the screen has an undo, and there everybody has a name."""
        if deed.step.author is not None:
            self._by_person.setdefault(deed.step.author, []).append(deed)

    def last(self, person: Person, key: Hashable) -> Deed | None:
        """A person's last deed on a row, or for None their last rename."""
        return next((deed for deed in reversed(self.of(person)) if deed.key == key), None)

    def pop(self, person: Person, key: Hashable, action: str | None = None) -> Deed | None:
        """Remove that deed, or the last one with this `action`."""
        deeds = self.of(person)
        for place in reversed(range(len(deeds))):
            if deeds[place].key == key and action in (None, deeds[place].step.action):
                return deeds.pop(place)
        return None

    def rename(self, names: Mapping[Label, Label]) -> None:
        """Give the answers their classes' new names."""

        def renamed(answer: Answer) -> Answer:
            return answer._replace(label=names.get(answer.label, answer.label))

        for deeds in self._by_person.values():
            for deed in deeds:
                deed.replaced = list(map(renamed, deed.replaced))
                if deed.added is not None:
                    deed.added = renamed(deed.added)
