"""Classes that are likely not what their author meant: no label at all, or another class."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from .._utils.options import warn

_GAP_TEXTS = {"nan", "NaN", "NAN", "<NA>", "NaT", "#N/A"}  # Programs write these, not people.
_MARKER = re.compile(
    r"\W*(n/a|n\.a|null|nil|missing|tbd|todo|unknown|un(label+ed|assigned|annotated)|no.?label)\W*"
    r"|\?+|[-.\u2013\u2014]"
)
_JOINS = r"\s*[#|;,+&/]\s*"


def is_gap_text(value: Any) -> bool:
    """Whether a label is what a missing value becomes when a program turns it into text."""
    return isinstance(value, str) and value.strip() in _GAP_TEXTS


def warn_of_markers(counts: Mapping[Any, int]) -> None:
    """Warn of classes, given with their counts of rows, that read like "no label"."""
    names = [name for name in counts if isinstance(name, str)]
    for name in names:
        text = name.strip().lower()
        # These two are real classes too often to doubt, unless most labels are that.
        if text in ("none", "na") and counts[name] > sum(counts.values()) / 2:
            text = "null"
        if _MARKER.fullmatch(text) and not (text == "-" and "+" in names):
            warn(
                f"The label {name!r}, which {counts[name]:,} rows have, is read as a class. Pass "
                f"unlabeled={name!r} if it marks unlabelled rows, or unlabeled=None to confirm."
            )


def find_twins(names: Iterable[Any]) -> str:
    """Some pairs of names that are spelled nearly alike, as text; or "" if there are none."""
    first: dict[str, Any] = {}
    pairs = [(first.setdefault(spelling(name), name), name) for name in names]
    twins = [f"{other!r} and {name!r}" for other, name in pairs if other is not name]
    return "; ".join(twins[:5]) + "; ..." * (len(twins) > 5)


def warn_of_joined(new: Collection[Any], known: Iterable[Any] = ()) -> None:
    """Warn of a new class that lists other classes, or another's parts in a new order."""
    classes = set(map(spelling, [*known, *new]))
    orders: dict[frozenset[str], str] = {}
    for name in new:
        tags = frozenset(map(spelling, re.split(_JOINS, name) if isinstance(name, str) else ()))
        if len(tags) > 1 and "" not in tags:
            reordered = spelling(orders.setdefault(tags, name)) != spelling(name)
            if reordered or tags <= classes:
                warn(
                    f"The label {name!r} looks like several tags, but is read as one class. For "
                    "tags, give y a column of 0 and 1 for each, as pandas' str.get_dummies does."
                )
                return


def spelling(name: Any) -> str:
    """The same text for names that differ by case, spaces, dashes or type, as 1.0 and "1" do."""
    text = unicodedata.normalize("NFKC", str(name)).casefold().strip(" \t\r\n\ufeff\u200b")
    text = re.sub(r"^(-?\d+)[.,]0*$|(?<=\w)\.$", r"\1", text)
    return re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)|(?<=\d)[\s_-]+(?=[^\W\d])|\s", "", text)
