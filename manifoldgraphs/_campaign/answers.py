"""One row's answers, and the label that they come to."""

import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Literal, NamedTuple

from .._inputs.labels import Labels, NoLabelError, encode_labels

Label = Hashable
"""A class as the user names it. None stands for no class."""

Person = str | None
"""Who answers. None is whoever gave no name."""


class Answer(NamedTuple):
    """What one person said of a row. `number` and `asked_at` are times by `State.n_taken`.

    Its `kind` is "asked" if it was the reply to a question, "given" if it came unasked, as a
    correction does, "settled" if it ends a disagreement, and "start" if it is a starting label.
    """

    person: Person
    label: Label
    kind: Literal["asked", "given", "settled", "start"]
    number: int
    asked_at: int = -1


def plain_name(name: str) -> str:
    """The same text for names that differ only by case or by the width of their spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def with_answer(answers: list[Answer], new: Answer) -> list[Answer]:
    """A row's answers after one more. A reply or a settlement adds, and all else replaces."""
    if new.kind in ("asked", "settled"):
        return [*answers, new]
    if new.kind == "start":
        by_people = [answer for answer in answers if answer.kind != "start"]
        return by_people if new.label is None else [new, *by_people]
    if new.label is None:
        return [answer for answer in answers if answer.person != new.person]
    kept = [answer for answer in answers if answer.person != new.person or answer.kind == "start"]
    return [*kept, new]


def majority(answers: list[Answer]) -> Label:
    """The class with most votes, or None in a tie. A starting label only breaks ties.

    An unasked answer without a name overrules all votes but the replies that came after it. A
    settlement overrules all that came before it.
    """
    if len(answers) == 1:
        return answers[0].label
    for place in reversed(range(len(answers))):
        if answers[place].kind == "settled":
            answers = answers[place:]
            break
        if answers[place].kind == "given" and answers[place].person is None:
            replies = [answer for answer in answers[place:] if answer.kind == "asked"]
            answers = [answers[place], *replies]
            break
    votes: Counter[Label] = Counter()
    for answer in answers:
        votes[answer.label] += 1 if answer.kind == "start" else 2
    leaders = votes.most_common(2)
    if not leaders or (len(leaders) == 2 and leaders[0][1] == leaders[1][1]):
        return None
    return leaders[0][0]


def encode_classes(names: Iterable[object], unlabeled: object = None) -> Labels | None:
    """Some labels by the library's rules for gaps and classes, or None if all are gaps."""
    by_place = dict(enumerate(names))
    try:
        return encode_labels(by_place, range(len(by_place)), unlabeled=unlabeled)
    except NoLabelError:
        return None
