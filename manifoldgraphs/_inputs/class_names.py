"""Classes that are likely not what their author meant: no label at all, or another class."""

import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence

from .._utils.options import warn

_GAP_TEXTS = {"nan", "NaN", "NAN", "<NA>", "NaT", "#N/A"}  # Programs write these, not people.
_MARKER = re.compile(
    r"\W*(n/a|n\.a|null|nil|missing|tbd|todo|unknown|un(label+ed|assigned|annotated)|no.?label)\W*"
    r"|\?+|[-.\u2013\u2014]"
    r'|\\n|""|#(ref!|value!|div/0!|name\?|num!)'  # From databases and spreadsheets.
)
_QUOTED = r"""(?:"[^"]*"|'[^']*')"""
_LIST_OF_NAMES = re.compile(rf"\[\s*(?:{_QUOTED}[,\s]*)*\]")
# Neither 007 nor 1.000 is among these: one is a code, and the other may be a thousand.
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]*)(?:[.,]00?)?")


class ClassSpellings:
    """Gives the cells of a file one name for each class.

    A gap changes a column's type, so 3, 3.0 and " 3.0" are one class. So are true and TRUE, and a
    name and the text of its list, "['a']". A class's name is the one among those `declared`, or
    else the text of its first cell.
    """

    def __init__(self, declared: Iterable[Hashable]) -> None:
        self._declared = {str(name): name for name in declared}
        self._names = {_class_key(name): name for name in self._declared.values()}

    def class_of(self, cell: object) -> Hashable:
        """The cell's class, or None. Labelling tools write a label as a list of one."""
        if isinstance(cell, list):
            return self.class_of(_only_label(cell))
        if cell is None:
            return None
        text = cell.strip() if isinstance(cell, str) else plain_text(cell)
        if text in self._declared:
            return self._declared[text]
        label: object = text
        if _LIST_OF_NAMES.fullmatch(text):
            label = _only_label([quoted[1:-1] for quoted in re.findall(_QUOTED, text)])
        return None if label is None else self._names.setdefault(_class_key(label), text)


def _only_label(labels: Sequence[object]) -> object:
    if len(labels) > 1:
        raise ValueError(f"A row has several labels, {labels}, but can have only one class.")
    return labels[0] if labels else None


def _class_key(label: object) -> str:
    text = plain_text(label)
    return text.lower() if text.lower() in ("true", "false") else text


def as_value(name: object) -> object:
    """The whole number or the truth value that a class's name spells, or else the name."""
    key = _class_key(name)
    if key in ("true", "false"):
        return key == "true"
    return int(key) if _WHOLE_NUMBER.fullmatch(key) else name


def plain_text(label: object) -> str:
    """A label's text, which is the same for 1, 1.0 and "1,00"."""
    if isinstance(label, float) and label.is_integer():
        return str(int(label))
    text = str(label).strip()
    number = _WHOLE_NUMBER.fullmatch(text)
    return number[1] if number else text


def spelling(name: object) -> str:
    """The same text for names that differ by case, spaces, dashes or type, as 1.0 and "1" do."""
    text = unicodedata.normalize("NFKC", str(name)).casefold().strip(" \t\r\n\ufeff\u200b")
    # Zeros after a whole number go, and so does a full stop after a word.
    text = re.sub(r"^(-?\d+)[.,]0*$|(?<=\w)\.$", r"\1", text)
    # So do spaces, and dashes beside a letter. Between digits a dash tells 1-2 from 12.
    return re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)|(?<=\d)[\s_-]+(?=[^\W\d])|\s", "", text)


def is_gap_text(value: object) -> bool:
    """Whether a label is what a missing value becomes when a program turns it into text."""
    return isinstance(value, str) and value.strip() in _GAP_TEXTS


def find_markers(counts: Mapping[Hashable, int]) -> list[str]:
    """The classes, given with their counts of rows, that read like "no label"."""
    markers = []
    for name, count in counts.items():
        if not isinstance(name, str):
            continue
        text = name.strip().lower()
        if text in ("none", "na"):  # These are often real classes, unless most labels are that.
            is_marker = count > sum(counts.values()) / 2
        elif text == "-":
            is_marker = "+" not in counts
        else:
            is_marker = bool(_MARKER.fullmatch(text))
        if is_marker:
            markers.append(name)
    return markers


def warn_of_markers(counts: Mapping[Hashable, int]) -> None:
    """Warn of each class that `find_markers` gives."""
    for name in find_markers(counts):
        warn(
            f"The label {name!r}, which {counts[name]:,} rows have, is read as a class. Pass "
            f"unlabeled={name!r} if it marks unlabelled rows, or unlabeled=None to confirm."
        )


def find_twins(names: Iterable[Hashable]) -> str:
    """Some pairs of names that are spelled nearly alike, as text; or "" if there are none."""
    first_of: dict[str, Hashable] = {}
    twins = []
    for name in names:
        first = first_of.setdefault(spelling(name), name)
        if first is not name:
            twins.append(f"{first!r} and {name!r}")
    if len(twins) > 5:
        twins[5:] = ["..."]
    return "; ".join(twins)


def warn_of_joined(new: Collection[Hashable], known: Iterable[Hashable] = ()) -> None:
    """Warn of a new class that lists other classes, or another's parts in a new order."""
    classes = set(map(spelling, [*known, *new]))
    first_of: dict[frozenset[str], str] = {}
    for name in new:
        if not isinstance(name, str):
            continue
        tags = frozenset(map(spelling, re.split(r"\s*[#|;,+&/]\s*", name)))
        if len(tags) == 1 or "" in tags:
            continue
        is_reordered = spelling(first_of.setdefault(tags, name)) != spelling(name)
        if is_reordered or tags <= classes:
            warn(
                f"The label {name!r} looks like several tags, but is read as one class. For "
                "tags, give y a column of 0 and 1 for each, as pandas' str.get_dummies does."
            )
            return
