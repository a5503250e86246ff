"""One row's answers, and the label that they come to."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from .._inputs.labels import Labels, NoLabelError, encode_labels

Label = Hashable
"""A class as the user names it. None stands for no class."""

Person = str | None
"""Who answers. None is whoever gave no name."""


class Answer(NamedTuple):
    """What one person said of a row."""

    person: Person
    label: Label


def with_answer(answers: list[Answer], new: Answer) -> list[Answer]:
    """The answers after a person has given or corrected theirs, or withdrawn it with None."""
    others = [answer for answer in answers if answer.person != new.person]
    if new.label is None:
        return others
    return [*others, new]


def majority(answers: list[Answer]) -> Label:
    """An answer without a name settles a row, and otherwise the majority does. A tie is None."""
    for answer in answers:
        if answer.person is None:
            return answer.label
    leaders = Counter(answer.label for answer in answers).most_common(2)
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
