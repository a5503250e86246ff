"""Read what a user knows besides labels: the classes, what they are like, and guesses.

The hints are a dictionary of plain values, in which a class stands by value and never by position.
"classes" is a list, "names" holds `Names`, and "guesses" maps each source's name to `Guesses`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._utils.options import warn
from .._utils.stored import Stored
from .features import Matrix, Nodes, Rows, are_named, is_dask, is_frame
from .labels import UNLABELED, Labels, NoLabelError, align, encode_labels

Hints = Mapping[str, Any]

_LEAST_CONFIDENCE = 1e-6  # A zero would be read as a gap.


@dataclass(frozen=True, eq=False)
class Names(Stored):
    """A vector like the rows for each class. For texts, `columns` marks those that they fill."""

    classes: list[Any]
    vectors: Matrix
    columns: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Guesses(Stored):
    """One source's `chances`, with a column for each of `classes`. A gap is a row of zeros."""

    classes: list[Any]
    chances: sparse.csr_array


def read_hints(
    classes: Any, guesses: Any, rows: Rows, labels: Labels | None = None, cache: Any = None
) -> Hints:
    """The hints in ``classes=`` and ``guesses=``. If no class is known, any guess is valid."""
    hints: dict[str, Any] = {}
    if classes is not None:
        hints["classes"] = _read_classes(classes)
        if names := _read_names(classes, hints["classes"], rows, cache):
            hints["names"] = names
    known = hints.get("classes", []) + ([] if labels is None else labels.classes.tolist())
    are_several = isinstance(guesses, Mapping) and any(map(_is_column, guesses.values()))
    for name, source in (guesses if are_several else {"guesses": guesses}).items():
        if source is not None:
            try:
                found = _read_source(source, rows.nodes, known)
            except ValueError as error:
                which = f"guesses[{name!r}]" if are_several else "guesses"
                raise ValueError(f"In {which}, which are read as labels are: {error}") from error
            hints.setdefault("guesses", {})[name] = found
    return hints


def read_labels(
    y: Any, nodes: Nodes, classes: Any = None, unlabeled: Any = "auto"
) -> Labels | None:
    """As `encode_labels`, but None if there is no label. A declared -1 marks no gap."""
    if y is None or (_is_column(y) and not len(y)):
        return None
    if isinstance(unlabeled, str) and unlabeled == "auto" and classes is not None:
        unlabeled = None if -1 in _read_classes(classes) else unlabeled
    try:
        return encode_labels(y, nodes, unlabeled=unlabeled, by_key=are_named(nodes))
    except NoLabelError:
        return None


def has_evidence(hints: Hints) -> bool:
    """Whether the hints say anything of the rows."""
    return "names" in hints or any(s.chances.nnz for s in hints.get("guesses", {}).values())


def with_classes(labels: Labels | None, hints: Hints, n_rows: int, warn: bool = True) -> Labels:
    """The labels, if any, among all the classes that are declared, guessed or labelled."""
    own, declared = [] if labels is None else labels.classes.tolist(), hints.get("classes", [])
    if warn and declared:
        _warn_of_undeclared(own, declared)
    guessed = [name for source in hints.get("guesses", {}).values() for name in source.classes]
    names = declared + guessed + own
    if labels is not None and len(names) == len(own):
        return labels
    merged = _as_labels(names)
    code_of = np.append(merged.codes[len(names) - len(own) :], UNLABELED)
    codes = np.full(n_rows, UNLABELED) if labels is None else code_of[labels.codes]
    return Labels(merged.classes, codes)


def renamed(hints: Hints, mapping: Mapping[Any, Any]) -> Hints:
    """The hints with some classes renamed. Those given one name are merged."""

    def moved(hint: Any) -> Any:
        return replace(hint, classes=[mapping.get(name, name) for name in hint.classes])

    found = dict(hints)
    if "classes" in hints:
        found["classes"] = list(dict.fromkeys(mapping.get(c, c) for c in hints["classes"]))
    if "names" in hints:
        found["names"] = moved(hints["names"])
    if "guesses" in hints:
        found["guesses"] = {name: moved(source) for name, source in hints["guesses"].items()}
    return found


def codes_among(names: list[Any], classes: Any) -> np.ndarray:
    """The position of each name among the `classes`."""
    position = {name: code for code, name in enumerate(classes.tolist())}
    return np.array([position[name] for name in names], int)


def _as_labels(names: list[Any]) -> Labels:
    return encode_labels(np.fromiter(names, object), range(len(names)), unlabeled=None)


def _is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _nearest(name: Any, classes: list[Any]) -> Any:
    by_text = {str(known).casefold(): known for known in classes}
    return by_text[get_close_matches(str(name).casefold(), by_text, 1, 0)[0]]


def _warn_of_undeclared(own: list[Any], declared: list[Any]) -> None:
    for name in [name for name in own if name not in declared][:5]:
        warn(
            f"The label {name!r} is not among classes=, so it is a class of its own. "
            f"Did you mean {_nearest(name, declared)!r}?"
        )


def _read_classes(classes: Any) -> list[Any]:
    if not _is_column(classes) or not len(classes):
        raise ValueError(
            "classes must be a list of names, or a mapping from each class to a description or a "
            f"vector; got {classes!r}."
        )
    found = _as_labels(names := list(classes))
    if not found.labeled.all() or len(found.classes) < len(names):
        raise ValueError(f"classes must name each class once, and have no gap; got {names}.")
    return found.classes[found.codes].tolist()


def _read_names(option: Any, classes: list[Any], rows: Rows, cache: Any) -> Names | None:
    if not isinstance(option, Mapping):
        if rows.encoder is None or not all(isinstance(name, str) for name in classes):
            return None
        try:
            return Names(
                classes, *rows.encoder.encode_texts([c.replace("_", " ") for c in classes], cache)
            )
        except (ValueError, TypeError, AttributeError, OSError):
            if rows.texts is None:  # No text, and no model of pictures that reads it.
                return None
            raise
    values, width = list(option.values()), rows.values.shape[1]
    if all(isinstance(value, str) for value in values):
        if rows.encoder is None:
            raise ValueError(
                "classes has descriptions, but X has no text to compare them with. Give the texts "
                "and an encoder, or map each class to a vector like the rows."
            )
        return Names(classes, *rows.encoder.encode_texts(values, cache))
    for name, value in option.items():
        if np.shape(value) not in ((width,), (1, width)):
            raise ValueError(
                f"classes must map every class to a description, or every class to a vector of "
                f"{width} numbers like the rows; {name!r} has the shape {np.shape(value)}."
            )
    if is_dask(rows.values) or (rows.encoded and np.any(rows.tabular)):
        raise ValueError("Vectors in classes need rows that are plain numbers, in memory.")
    vectors = np.vstack([v.toarray() if sparse.issparse(v) else v for v in values]).astype(float)
    if not np.isfinite(vectors).all():
        raise ValueError("A vector in classes has NaN or infinity.")
    return Names(classes, vectors)


def _read_source(source: Any, nodes: Nodes, known: list[Any]) -> Guesses:
    table = nw.from_native(source, eager_only=True, pass_through=True)
    if isinstance(table, nw.DataFrame) and (
        len(table.columns) > 1 or table.schema.dtypes()[0].is_float()
    ):
        found = _read_frame(source, table, nodes)
    elif isinstance(source, tuple | list) and len(source) == 2 and _is_column(source[0]):
        found = _read_column(source[0], source[1], nodes, known)
    elif np.prod(getattr(source, "shape", ())[1:]) > 1:
        raise ValueError("Probabilities must be a frame, whose columns name the classes.")
    else:
        found = _read_column(source, None, nodes, known)
    if known and (unknown := [name for name in found.classes if name not in known]):
        raise ValueError(
            f"{unknown[0]!r} is an unknown class; the nearest is {_nearest(unknown[0], known)!r}. "
            "Correct it, make it a gap, or list all the classes in classes=."
        )
    return found


def _read_column(source: Any, confidence: Any, nodes: Nodes, known: list[Any]) -> Guesses:
    if not isinstance(source, Mapping) and _is_column(source) and not len(source):
        align(source, nodes, by_key=are_named(nodes))  # Empty is a wrong length too.
    found = read_labels(source, nodes, [-1] if -1 in known else None)
    if found is None:  # A rule may match no row.
        return Guesses([], sparse.csr_array((len(nodes), 0)))
    rows = np.flatnonzero(found.labeled)
    values = np.ones(len(rows))
    if confidence is not None:
        given = align(confidence, nodes, by_key=are_named(nodes))[rows].tolist()
        values = _as_chances([np.nan if _is_gap(value) else value for value in given])
        typical = 1 if np.isnan(values).all() else np.nanmedian(values)
        values = np.maximum(np.where(np.isnan(values), typical, values), _LEAST_CONFIDENCE)
    shape = len(nodes), len(found.classes)
    return Guesses(
        found.classes.tolist(), sparse.csr_array((values, (rows, found.codes[rows])), shape)
    )


def _is_gap(value: Any) -> bool:
    return value is None or str(value).strip() in ("", "<NA>")


def _read_frame(source: Any, table: nw.DataFrame[Any], nodes: Nodes) -> Guesses:
    if not all(dtype.is_numeric() or dtype == nw.Boolean for dtype in table.schema.dtypes()):
        raise ValueError(
            "A frame must have a column of probabilities for each class. If each column is a "
            "source, pass a mapping of them, such as dict(frame)."
        )
    chances, places = table.select(nw.all().cast(nw.Float64)).to_numpy(), np.arange(len(table))
    keyed = type(source.iloc[:, 0])(places, source.index) if is_frame(source) else places
    places = align(keyed, nodes, by_key=are_named(nodes))
    chances = np.vstack([np.nan_to_num(_as_chances(chances)), np.zeros(chances.shape[1])])
    taken = chances[[-1 if place is None else place for place in places]]
    return Guesses(list(table.columns), sparse.csr_array(taken))


def _as_chances(values: Any) -> np.ndarray:
    values = np.asarray(values, float)
    if (wrong := values[(values < 0) | (values > 1 + 1e-6)]).size:
        raise ValueError(f"A confidence or probability must be from 0 to 1; got {wrong[0]:g}.")
    return values
