"""Check the labels that a user hands to a campaign."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from .._base.options import warn
from .._inputs.labels import Labels
from .._report.tables import counted, some
from .record import Record, encode_answers


def read_answers(record: Record, labels: Any) -> dict[int, Any]:
    """The class, or None, at each position that a mapping or Series names."""
    if not (isinstance(labels, Mapping) or (hasattr(labels, "iloc") and labels.ndim == 1)):
        raise TypeError(
            "labels must be a mapping or Series from row to class, such as "
            f"dict(zip(rows, classes)); got {type(labels).__name__}."
        )
    pairs, pool = list(labels.items()), record.pool
    positions = pool.positions(row for row, _ in pairs)
    is_auto = isinstance(pool.unlabeled, str) and pool.unlabeled == "auto"
    found = encode_answers((label for _, label in pairs), None if is_auto else pool.unlabeled)
    classes = [None] * len(pairs) if found is None else found.decode(found.codes).tolist()
    answers: dict[int, Any] = {}
    for position, label in zip(positions, classes, strict=True):
        if answers.setdefault(position, label) != label:
            raise ValueError(f"The labels give {pool.graph.nodes[position]!r} two classes.")
    return answers


def first_answers(record: Record, labels: Labels) -> dict[int, Any]:
    """Those of a campaign's first labels that are news, so that resuming undoes no correction."""
    earlier = defaultdict(set)
    for step in record.of_kind("label"):
        for position, label in zip(record.pool.find(step.rows).tolist(), step.labels, strict=True):
            earlier[position].add(label)
    positions = labels.labeled.nonzero()[0]
    given = dict(
        zip(positions.tolist(), labels.decode(labels.codes[positions]).tolist(), strict=True)
    )
    clashes = [at for at, label in given.items() if at in earlier and label not in earlier[at]]
    if clashes:
        warn(
            f"The file has other labels for {counted(len(clashes), 'row')}, and they are kept: "
            f"{some([record.pool.graph.nodes[at] for at in clashes])}. Correct them with label()."
        )
    return {position: label for position, label in given.items() if position not in earlier}


def warn_of_misspellings(known: Iterable[Any], given: Iterable[Any]) -> None:
    """Warn of a new class that differs from another only by case or spaces, or as 1 from "1"."""
    classes = dict.fromkeys(known)
    spellings = {_spelling(name): name for name in classes}
    for name in dict.fromkeys(given):
        if name is not None and name not in classes:
            other = spellings.setdefault(_spelling(name), name)
            if other != name:
                warn(
                    f"The new class {name!r} differs from {other!r} only by case, spaces or type. "
                    "If they are one class, label those rows again."
                )


def _spelling(name: Any) -> str:
    return "".join(str(name).casefold().split())
