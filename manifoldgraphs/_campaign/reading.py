"""Read and check the names, labels and classes that a user hands to a campaign."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from numbers import Real
from typing import TYPE_CHECKING

from .._inputs.class_names import is_gap_text, spelling, warn_of_joined, warn_of_markers
from .._inputs.containers import are_named
from .._inputs.labels import Labels, NoLabelError, encode_labels
from .._inspection.tables import counted, some
from .._utils.options import check_between, check_flag, warn
from .answers import Label, Person, encode_classes
from .state import NewSettings, State
from .store import from_sql, portable, row_from_sql

_SHORTEST_SLIP = 4  # Shorter names, such as "cat" and "car", differ by a letter on purpose.

if TYPE_CHECKING:
    from .dataset import Dataset


def read_person(by: object) -> Person:
    """Require a name or None."""
    if by is None:
        return None
    if not isinstance(by, str) or not by.strip():
        raise ValueError(f"by must be a person's name, as text; got {by!r}.")
    return by.strip()


def read_settings(
    target: float | None, confidence: float | None, overlap: float | None, recheck: bool | None
) -> NewSettings:
    """Those of these settings that were given."""
    settings: NewSettings = {}
    if target is not None:
        if target != 1:
            check_between("target", target, 0, 1)
        settings["target"] = float(target)
    if confidence is not None:
        check_between("confidence", confidence, 0, 1)
        settings["confidence"] = float(confidence)
    if overlap is not None:
        if not (isinstance(overlap, Real) and 0 <= overlap <= 1):
            raise ValueError(f"overlap must be a share from 0 to 1; got {overlap!r}.")
        settings["overlap"] = float(overlap)
    if recheck is not None:
        check_flag("recheck", recheck)
        settings["recheck"] = bool(recheck)
    return settings


def read_classes(dataset: Dataset, cells: Iterable[object]) -> list[Label]:
    """Classes as plain values, with None for a gap."""
    marker = dataset.unlabeled
    if marker is not None:
        cells = [None if is_gap_text(cell) else cell for cell in cells]
    if isinstance(marker, str) and marker == "auto":
        marker = None  # Among a few answers, nothing can tell whether -1 is a gap.
    cells = list(cells)
    encoded = encode_classes(cells, marker)
    if encoded is None:
        return [None] * len(cells)
    return encoded.decode(encoded.codes).tolist()


def read_class_names(dataset: Dataset, names: Iterable[object], option: str) -> list[Label]:
    """As `read_classes`, where a gap is a mistake in that `option`."""
    classes = read_classes(dataset, names)
    if None in classes:
        raise ValueError(f"{option} holds a blank, and each class needs a name.")
    return classes


def read_descriptions(classes: object) -> dict[Label, str]:
    """The classes that are described in words, which the screen shows."""
    if not isinstance(classes, Mapping):
        return {}
    return {name: text for name, text in classes.items() if isinstance(text, str)}


def read_find(state: State, find: Label, settings: NewSettings, starting: Labels | None) -> Label:
    """The class to find, which must be known if the `settings` to come declare the classes."""
    if isinstance(find, list) and not find:
        return None
    [name] = read_class_names(state.dataset, [find], "find")
    name = state.current_name(name)
    declared = replace(state.settings, **settings).classes
    if declared and name not in (*declared, *state.counts):
        raise ValueError(f"find={find!r} is not among the classes: {some(declared, 10)}.")
    known = [*declared, *state.counts]
    if starting is not None:
        known += starting.classes.tolist()
    twins = [other for other in known if _is_slip_for(name, other)]
    if twins and name not in known and not state.is_named(name):
        warn(f"No label is {name!r}, the class to find. Did you mean {twins[0]!r}?")
    return name


def _is_slip_for(name: Label, other: Label) -> bool:
    """Whether two names differ by one letter at most.

    More would not do, since a search for "relevant" often starts from "irrelevant" alone.
    """
    one = spelling(name)
    two = spelling(other)
    is_short = max(len(one), len(two)) < _SHORTEST_SLIP
    if is_short or re.findall(r"\d", one) != re.findall(r"\d", two):
        return one == two
    return not _without_a_letter(one).isdisjoint(_without_a_letter(two))


def _without_a_letter(text: str) -> set[str]:
    """The text itself, and each way to leave one letter out."""
    return {text[:place] + text[place + 1 :] for place in range(len(text) + 1)}


def read_answers(state: State, labels: object, by: Person) -> dict[int, Label]:
    """The class, or None, at each position that a mapping or Series names."""
    if not hasattr(labels, "items") or getattr(labels, "ndim", 1) != 1:
        raise TypeError(
            "labels must be a mapping or Series from row to class, such as "
            f"dict(zip(rows, classes)); got {type(labels).__name__}."
        )
    dataset = state.dataset
    pairs = list(labels.items())
    positions = dataset.positions(row for row, _ in pairs)
    cells = [cell for _, cell in pairs]
    answers: dict[int, Label] = {}
    erased = []
    for position, cell, label in zip(positions, cells, read_classes(dataset, cells), strict=True):
        if answers.setdefault(position, label) != label:
            raise ValueError(f"The labels give {dataset.nodes[position]!r} two classes.")
        is_meant = isinstance(labels, Mapping) and cell is None
        if label is None and not is_meant and state.person(by) in state.votes_at(position):
            erased.append(dataset.nodes[position])
    if erased:
        warn(
            f"Blank cells withdraw the answers of {counted(len(erased), 'row')}: {some(erased)}. "
            "To keep answers, drop the blank cells first, as with dropna()."
        )
    return answers


def read_renames(state: State, mapping: Mapping[Label, Label]) -> dict[Label, Label]:
    """From old names to new ones, without those that change nothing or were made before."""
    pairs = list(mapping.items())
    old_names = read_class_names(state.dataset, [old for old, _ in pairs], "mapping")
    new_names = read_class_names(state.dataset, [new for _, new in pairs], "mapping")
    known = {answer.label for answers in state.answers.values() for answer in answers}
    known |= {*state.classes, state.settings.find}
    renames = {}
    for old, new in zip(old_names, new_names, strict=True):
        if old not in known and state.renamed.get(old) != new:
            raise ValueError(f"{old!r} is no class. They are {some(state.classes, 10)}.")
        if old in known and old != new:
            renames[old] = new
    return renames


def read_starting_labels(dataset: Dataset, labels: object) -> Labels | None:
    """The labels that a campaign is given at its start, or None if all are gaps."""
    by_key = are_named(dataset.nodes)
    labels = _from_file(dataset, labels)
    try:
        return encode_labels(labels, dataset.nodes, unlabeled=dataset.unlabeled, by_key=by_key)
    except NoLabelError:
        return None


def _from_file(dataset: Dataset, labels: object) -> object:
    """Labels that were selected from a campaign's file, with the names that they had before."""
    pairs = list(labels.items()) if hasattr(labels, "items") else []
    if not any(isinstance(value, bytes) for pair in pairs for value in pair):
        return labels
    name_of = {portable(name): name for name in dataset.nodes}
    try:
        return {name_of.get(row_from_sql(row), row): from_sql(label) for row, label in pairs}
    except ValueError:  # Bytes that are no JSON are the user's own names.
        return labels


def unseen_labels(state: State, labels: Labels) -> dict[int, Label]:
    """The starting labels that are new or changed, at the rows that no person has answered."""
    answered: dict[int, set[Label]] = defaultdict(set)
    for step in state.steps:
        if step.action in ("label", "answer", "settle"):
            positions = state.dataset.locate(step.rows).tolist()
            for position, label in zip(positions, step.labels, strict=True):
                answered[position] |= {label, state.renamed.get(label, label)}
    labeled = labels.labeled.nonzero()[0]
    classes = labels.decode(labels.codes[labeled]).tolist()
    current = {name: state.current_name(name) for name in set(classes)}
    unseen = {}
    clashes = []
    for position, label in zip(labeled.tolist(), classes, strict=True):
        earlier = state.starting.get(state.dataset.keys[position])
        if earlier is not None and earlier in (label, state.renamed.get(label)):
            continue
        if position not in answered:
            unseen[position] = current[label]
        elif label not in answered[position]:
            clashes.append(state.dataset.nodes[position])
    if clashes:
        warn(
            f"The file has other labels for {counted(len(clashes), 'row')}, and they are kept: "
            f"{some(clashes)}. Correct them with label()."
        )
    return unseen


def warn_of_new_classes(state: State, answers: Mapping[int, Label]) -> None:
    """Warn of a new class that may be a typing slip."""
    known = {None, *state.classes}
    new = [name for name in dict.fromkeys(answers.values()) if name not in known]
    if not new:
        return
    warn_of_joined(new, state.classes)
    if state.dataset.unlabeled is not None:
        warn_of_markers(Counter(name for name in answers.values() if name in new))
    spellings = {spelling(name): name for name in state.classes}
    declared = [str(name) for name in state.settings.classes]
    for name in new:
        twin = spellings.setdefault(spelling(name), name)
        if twin != name:
            warn(
                f"The new class {name!r} differs from {twin!r} only by case, spaces or type. "
                f"If they are one class, call rename({{{name!r}: {twin!r}}})."
            )
        elif declared:
            [nearest] = get_close_matches(str(name), declared, n=1, cutoff=0)
            warn(f"{name!r} is not among the classes, so it is added. Did you mean {nearest!r}?")
