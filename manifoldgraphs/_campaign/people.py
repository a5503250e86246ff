"""Several people on one campaign: whose second opinion a row needs, and who agrees with whom."""

from collections import Counter
from itertools import permutations
from typing import Any
from zlib import crc32

import numpy as np

from .._utils.extras import import_extra
from .record import Record


def check_person(by: Any) -> str | None:
    """Require a name or None."""
    if by is not None and not (isinstance(by, str) and by.strip()):
        raise ValueError(f"by must be a person's name, as text; got {by!r}.")
    return by and by.strip()


def second_opinions(record: Record, by: str | None) -> list[int]:
    """The rows for this person that others have answered: ties, and then the share of overlap."""
    rows = sorted(record.tied)
    if by is not None:
        limit, keys = record.settings["overlap"] * 2**32, record.pool.keys
        lone = (at for at in record.given if len(record.answers_at(at)) == 1)
        # By a hash of the name, so that every process picks the same rows.
        rows += [at for at in lone if crc32(repr(keys[at]).encode()) < limit]
    return [at for at in rows if is_open_to(record, at, by)]


def is_open_to(record: Record, position: int, by: str | None) -> bool:
    """Whether this person's answer to a row would count."""
    answers = record.answers_at(position)
    return position not in record.skippers and by not in answers and None not in answers


def own_answers(record: Record, by: str | None) -> dict[int, Any]:
    """A person's standing answers by position, with None for a skip. The oldest come first."""
    steps = (s for s in record.steps if s.author == by and s.action in ("label", "skip"))
    latest_first = dict.fromkeys(record.pool.find(r for s in steps for r in s.rows).tolist()[::-1])
    return {
        at: record.answers_at(at).get(by)
        for at in reversed(latest_first)
        if at >= 0 and (by in record.answers_at(at) or by in record.skippers.get(at, ()))
    }


def disagreement(record: Record) -> tuple[int, int]:
    """How many rows have answers that differ, and how many have more than one."""
    shared = [set(answers.values()) for answers in record.answers.values() if len(answers) > 1]
    return sum(len(classes) > 1 for classes in shared), len(shared)


def disagreements(record: Record) -> Any:
    """The frame of `Campaign.disagreements`."""
    pd = import_extra("pandas", "pandas")
    rows = sorted(record.tied)
    rows += sorted(at for at in record.given if len(set(record.answers_at(at).values())) > 1)
    columns = {
        "label": np.fromiter(map(record.given.get, rows), object),
        "answers": np.fromiter((dict(record.answers_at(at)) for at in rows), object),
    }
    return pd.DataFrame(columns, pd.Index([record.pool.nodes[at] for at in rows]), dtype=object)


def annotators(record: Record) -> Any:
    """The frame of `Campaign.annotators`."""
    pd = import_extra("pandas", "pandas")
    counts, compared, agreed = Counter[Any](), Counter[Any](), Counter[Any]()
    for answers in record.answers.values():
        counts.update(person for person in answers if person is not None)
        for person, other in permutations(answers, 2):
            compared[person] += 1
            agreed[person] += answers[person] == answers[other]
    people = sorted(counts)
    columns = {
        "answers": np.array([counts[person] for person in people], int),
        "compared": np.array([compared[person] for person in people], int),
        "agreement": np.array([agreed[person] / (compared[person] or np.nan) for person in people]),
    }
    return pd.DataFrame(columns, pd.Index(people, name="person"))
