"""The classes that the screen offers, each with its digit key and its description."""

from collections.abc import Iterable, Mapping
from numbers import Integral

from .answers import Label, plain_name
from .reading import read_classes
from .state import State
from .store import Step

_DIGITS = tuple("1234567890")


class Menu:
    """The keys follow from the steps, so they are the same for everyone, and after a restart.

    Use it only while the state is locked.
    """

    def __init__(self, offered: Iterable[Label], descriptions: Mapping[Label, str]) -> None:
        self._offered = list(offered)
        self._descriptions = dict(descriptions)
        self._n_steps = 0
        # A class that is gone stays here, so that a habit of the fingers gives no other class.
        self._digits: dict[Label, str | None] = {}
        self._add(self._offered)

    def classes(self, state: State) -> dict[str, Label]:
        """The classes on offer, by their text."""
        for step in state.steps[self._n_steps :]:
            self._follow(step)
        self._n_steps = len(state.steps)

        find = state.settings.find
        in_ties = [answer.label for at in state.tied for answer in state.answers_at(at)]
        offered = [*self._offered, *state.classes, *in_ties]
        if find is not None:
            offered.append(find)
        if isinstance(find, str) and set(offered) == {find}:
            offered.append("other" if find != "other" else "not other")
        self._add(offered)
        on_offer = set(offered)
        return {str(name): name for name in self._digits if name in on_offer}

    def describe(self, state: State) -> dict[str, object]:
        """The part of a view that lists the classes."""
        classes = self.classes(state)
        return {
            "classes": list(classes),
            "keys": self._keys(list(classes.values())),
            "descriptions": [self._descriptions.get(name, "") for name in classes.values()],
        }

    def existing(self, state: State, text: str) -> Label:
        """The class behind a button, which a colleague may have renamed since it was drawn."""
        classes = self.classes(state)
        if text in classes:
            return classes[text]
        for old, new in state.renamed.items():
            if str(old) == text and str(new) in classes:
                return new
        raise ValueError(f"The class “{text}” was removed. Choose again.")

    def typed(self, state: State, text: str, but: Label = None) -> Label:
        """The class that a person has typed: one that is spelled alike, or else a new one."""
        classes = self.classes(state)
        if text in classes:
            return classes[text]
        for other, name in classes.items():
            if name != but and _spelling(other) == _spelling(text):
                return name
        are_numbers = bool(classes) and all(isinstance(name, Integral) for name in classes.values())
        if are_numbers and text.removeprefix("-").isdecimal():
            return int(text)
        return text

    def _keys(self, names: list[Label]) -> list[str | None]:
        digits = [self._digits[name] for name in names]
        if len(names) > len(_DIGITS):
            return [None] * len(names)
        spare = (digit for digit in _DIGITS if digit not in digits)
        keys: list[str | None] = [digit or next(spare) for digit in digits]
        texts = map(str, names)
        if any(text.isdecimal() and text != key for text, key in zip(texts, keys, strict=True)):
            return [None] * len(names)  # Key 2 must not give class 7.
        return keys

    def _follow(self, step: Step) -> None:
        if step.action in ("start", "answer", "label", "settle"):
            self._add(step.labels)
        elif step.action == "settings":
            self._add([*step.details.get("classes", ()), step.details.get("find")])
        elif step.action == "rename":
            self._rename(dict(step.details["classes"]), step.details.get("merges"))

    def _add(self, names: Iterable[Label]) -> None:
        new = [
            name for name in dict.fromkeys(names) if name not in self._digits and name is not None
        ]
        taken = set(self._digits.values())
        own_digits = {str(name) for name in new}.intersection(_DIGITS) - taken
        free = (digit for digit in _DIGITS if digit not in taken | own_digits)
        for name in new:
            self._digits[name] = str(name) if str(name) in own_digits else next(free, None)

    def _rename(self, names: dict[Label, Label], merges: bool | None) -> None:
        """A renamed class takes its key along. In a merge, the class that stays keeps its own."""
        self._offered = [names.get(name, name) for name in self._offered]
        staying = self._digits.keys() - names.keys()
        moved = {old: new for old, new in names.items() if merges is False or new not in staying}
        digits: dict[Label, str | None] = {}
        for name, digit in self._digits.items():
            if name in moved or name not in moved.values():
                digits.setdefault(moved.get(name, name), digit)
        self._digits = digits
        described = self._descriptions
        self._descriptions = {moved.get(name, name): text for name, text in described.items()}


def storable(state: State, name: Label) -> Label:
    """A class as the campaign would keep it. It would take some names for no answer at all."""
    [label] = read_classes(state.dataset, [name])
    if label is None:
        raise ValueError(f"“{name}” stands for a missing label here. Give the class another name.")
    return label


def _spelling(text: str) -> str:
    return plain_name(text.replace("_", " "))
