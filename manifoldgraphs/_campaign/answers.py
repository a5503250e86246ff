"""Check the labels and classes that a user hands to a campaign."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from .._inputs.class_names import is_gap_text, spelling, warn_of_joined, warn_of_markers
from .._inputs.labels import Labels
from .._inspection.tables import counted, some
from .._utils.options import warn
from .pool import Pool
from .record import Record, encode_answers
from .store import from_sql, portable, row_from_sql


def read_classes(pool: Pool, names: Iterable[Any]) -> list[Any]:
    """Classes as plain values, with None for a gap."""
    names = [None if pool.unlabeled is not None and is_gap_text(n) else n for n in names]
    is_auto = isinstance(pool.unlabeled, str) and pool.unlabeled == "auto"
    found = encode_answers(names, None if is_auto else pool.unlabeled)
    return [None] * len(names) if found is None else found.decode(found.codes).tolist()


def read_answers(record: Record, labels: Any, by: str | None) -> dict[int, Any]:
    """The class, or None, at each position that a mapping or Series names."""
    is_mapping = isinstance(labels, Mapping)
    if not (is_mapping or (hasattr(labels, "iloc") and labels.ndim == 1)):
        raise TypeError(
            "labels must be a mapping or Series from row to class, such as "
            f"dict(zip(rows, classes)); got {type(labels).__name__}."
        )
    pairs, pool = list(labels.items()), record.pool
    positions, cells = pool.positions(row for row, _ in pairs), [cell for _, cell in pairs]
    answers, erased = dict[int, Any](), []
    for position, cell, label in zip(positions, cells, read_classes(pool, cells), strict=True):
        if answers.setdefault(position, label) != label:
            raise ValueError(f"The labels give {pool.nodes[position]!r} two classes.")
        is_blank = label is None and not (is_mapping and cell is None)
        if is_blank and by in record.answers_at(position):
            erased.append(pool.nodes[position])
    if erased:
        warn(
            f"Blank cells withdraw the answers of {counted(len(erased), 'row')}: {some(erased)}. "
            "To keep answers, drop the blank cells first, as with dropna()."
        )
    return answers


def unpack(pool: Pool, labels: Any) -> Any:
    """Labels that were selected from a campaign's file, with the names that they had before."""
    pairs = list(labels.items()) if hasattr(labels, "items") else []
    if not any(isinstance(value, bytes) for pair in pairs for value in pair):
        return labels
    name_of = {portable(name): name for name in pool.nodes}
    try:
        return {name_of.get(row_from_sql(row), row): from_sql(label) for row, label in pairs}
    except ValueError:  # Bytes that are no JSON are the user's own names.
        return labels


def first_answers(record: Record, labels: Labels) -> dict[int, Any]:
    """Those of a campaign's first labels that are news, so that resuming undoes no correction."""
    earlier = defaultdict[int, set[Any]](set)
    for step in (step for step in record.steps if step.action == "label"):
        for position, label in zip(record.pool.find(step.rows).tolist(), step.labels, strict=True):
            earlier[position] |= {label, record.renamed.get(label, label)}
    positions = labels.labeled.nonzero()[0]
    given = dict(
        zip(positions.tolist(), labels.decode(labels.codes[positions]).tolist(), strict=True)
    )
    clashes = [at for at, label in given.items() if at in earlier and label not in earlier[at]]
    if clashes:
        warn(
            f"The file has other labels for {counted(len(clashes), 'row')}, and they are kept: "
            f"{some([record.pool.nodes[at] for at in clashes])}. Correct them with label()."
        )
    return {at: record.current(label) for at, label in given.items() if at not in earlier}


def warn_of_new_classes(record: Record, answers: Mapping[int, Any]) -> None:
    """Warn of a new class that may be a slip, or that may split an audited one."""
    classes, declared = set(record.classes), record.settings["classes"]
    new = {name: at for at, name in answers.items() if name is not None and name not in classes}
    spellings = {spelling(name): name for name in record.classes} if new else {}
    if new:
        warn_of_joined(new, record.classes)
        if record.pool.unlabeled is not None:
            warn_of_markers(Counter(name for name in answers.values() if name in new))
    for name, position in new.items():
        if (other := spellings.setdefault(spelling(name), name)) != name:
            warn(
                f"The new class {name!r} differs from {other!r} only by case, spaces or type. "
                f"If they are one class, call rename({{{name!r}: {other!r}}})."
            )
        elif declared:
            [nearest] = get_close_matches(str(name), list(map(str, declared)), 1, 0)
            warn(f"{name!r} is not among the classes, so it is added. Did you mean {nearest!r}?")
        if record.audits and (old := record.given.get(position)) is not None:
            warn(
                f"A row moves from {old!r} to the new class {name!r} after an audit. The guarantee "
                f"takes every other answer of {old!r} to be right still, so check those. To give "
                "a whole class a new name, use rename()."
            )
