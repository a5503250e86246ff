"""Read what a user knows besides labels: the classes, what they are like, and guesses."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, TypeGuard

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .._utils.options import warn
from .._utils.stored import Stored
from .containers import are_named, is_dask, is_frame
from .labels import UNLABELED, Labels, NoLabelError, align, are_marker, encode_labels, is_auto
from .types import ClassesLike, GuessesLike, LabelsLike, Matrix, Nodes, Table, VectorCache

if TYPE_CHECKING:
    from .features import Rows

_LEAST_CONFIDENCE = 1e-6  # A zero would be read as a gap.


@dataclass(frozen=True, eq=False)
class Names(Stored):
    """A vector like the rows for each class. For texts, `columns` marks those that they fill."""

    classes: list[Hashable]
    vectors: Matrix
    columns: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Guesses(Stored):
    """One source's `chances`, with a column for each of `classes`. A gap is a row of zeros."""

    classes: list[Hashable]
    chances: sparse.csr_array

    def subset(self, rows: np.ndarray) -> Guesses:
        """Those for some rows. A row that was added after the guesses has none."""
        is_covered = rows < self.chances.shape[0]
        covered = self.chances[rows[is_covered]].tocoo()
        places = np.flatnonzero(is_covered)[covered.row]
        shape = len(rows), len(self.classes)
        return Guesses(self.classes, sparse.csr_array((covered.data, (places, covered.col)), shape))


Hints = Mapping[str, Any]
"""Under "classes" a list, under "names" `Names`, and under "guesses" `Guesses` by source's name.

A class stands here by value and never by position, so new labels cannot shift it.
"""


def read_hints(
    classes: ClassesLike | None,
    guesses: GuessesLike | None,
    rows: Rows,
    labels: Labels | None = None,
    cache: VectorCache | None = None,
) -> Hints:
    """The hints in ``classes=`` and ``guesses=``. If no class is known, any guess is valid."""
    hints: dict[str, Any] = {}
    if classes is not None:
        hints["classes"] = _read_classes(classes)
        names = _read_names(classes, hints["classes"], rows, cache)
        if names is not None:
            hints["names"] = names
    known = list(hints.get("classes", []))
    if labels is not None:
        known += labels.classes.tolist()

    are_several = isinstance(guesses, Mapping) and any(map(_is_column, guesses.values()))
    sources = guesses if isinstance(guesses, Mapping) and are_several else {"guesses": guesses}
    for name, source in sources.items():
        if source is None:
            continue
        try:
            found = _read_source(source, rows.nodes, known)
        except ValueError as error:
            which = f"guesses[{name!r}]" if are_several else "guesses"
            raise ValueError(f"In {which}, which are read as labels are: {error}") from error
        hints.setdefault("guesses", {})[name] = found
    return hints


def read_labels(
    y: LabelsLike | None,
    nodes: Nodes,
    classes: ClassesLike | None = None,
    unlabeled: object = "auto",
) -> Labels | None:
    """As `encode_labels`, but None if there is no label. A declared -1 marks no gap."""
    if y is None or (_is_column(y) and not len(y)):
        return None
    if is_auto(unlabeled) and classes is not None and are_marker(_read_classes(classes), -1).any():
        unlabeled = None
    try:
        return encode_labels(y, nodes, unlabeled=unlabeled, by_key=are_named(nodes))
    except NoLabelError:
        return None


def has_evidence(hints: Hints) -> bool:
    """Whether the hints say anything of the rows."""
    sources = hints.get("guesses", {}).values()
    return "names" in hints or any(source.chances.nnz for source in sources)


def with_classes(labels: Labels | None, hints: Hints, n_rows: int, warn: bool = True) -> Labels:
    """The labels, if any, among all the classes that are declared, guessed or labelled."""
    declared = hints.get("classes", [])
    guessed = [name for source in hints.get("guesses", {}).values() for name in source.classes]
    hinted = declared + guessed
    if labels is None:
        return Labels(_as_labels(hinted).classes, np.full(n_rows, UNLABELED))
    if not hinted:
        return labels

    own = labels.classes.tolist()
    if warn and declared:
        _warn_of_undeclared(own, declared)
    merged = _as_labels(hinted + own)
    # The last entry is for the code -1, which so stays -1.
    code_of = np.append(merged.codes[len(hinted) :], UNLABELED)
    return Labels(merged.classes, code_of[labels.codes])


def renamed(hints: Hints, mapping: Mapping[Hashable, Hashable]) -> Hints:
    """The hints with some classes renamed. Those given one name are merged."""

    def new_names(classes: list[Hashable]) -> list[Hashable]:
        return [mapping.get(name, name) for name in classes]

    result = dict(hints)
    if "classes" in hints:
        result["classes"] = list(dict.fromkeys(new_names(hints["classes"])))
    if "names" in hints:
        result["names"] = replace(hints["names"], classes=new_names(hints["names"].classes))
    if "guesses" in hints:
        result["guesses"] = {
            name: replace(source, classes=new_names(source.classes))
            for name, source in hints["guesses"].items()
        }
    return result


def codes_among(names: Sequence[Hashable], classes: np.ndarray) -> np.ndarray:
    """The position of each name among the `classes`."""
    code_of = {name: code for code, name in enumerate(classes.tolist())}
    return np.array([code_of[name] for name in names], int)


def _as_labels(names: list[Hashable]) -> Labels:
    return encode_labels(np.fromiter(names, object), range(len(names)), unlabeled=None)


def _is_column(value: object) -> TypeGuard[Collection]:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _nearest(name: Hashable, classes: list[Hashable]) -> Hashable:
    by_text = {str(known).casefold(): known for known in classes}
    (text,) = get_close_matches(str(name).casefold(), by_text, n=1, cutoff=0)
    return by_text[text]


def _warn_of_undeclared(own: list[Hashable], declared: list[Hashable]) -> None:
    undeclared = [name for name in own if name not in declared]
    for name in undeclared[:5]:
        warn(
            f"The label {name!r} is not among classes=, so it is a class of its own. "
            f"Did you mean {_nearest(name, declared)!r}?"
        )


def _read_classes(classes: ClassesLike) -> list[Hashable]:
    names = list(classes) if _is_column(classes) else []
    if not names:
        raise ValueError(
            "classes must be a list of names, or a mapping from each class to a description or a "
            f"vector; got {classes!r}."
        )
    found = _as_labels(names)
    if not found.labeled.all() or len(found.classes) < len(names):
        raise ValueError(f"classes must name each class once, and have no gap; got {names}.")
    return found.classes[found.codes].tolist()


def _read_names(
    option: ClassesLike, classes: list[Hashable], rows: Rows, cache: VectorCache | None
) -> Names | None:
    """Each class's vector: the one that is given, or that of its description or its name."""
    if not isinstance(option, Mapping):
        return _encode_names(classes, rows, cache)
    descriptions = [value for value in option.values() if isinstance(value, str)]
    if len(descriptions) < len(option):
        return Names(classes, _read_vectors(option, rows))
    if rows.encoder is None:
        raise ValueError(
            "classes has descriptions, but X has no text to compare them with. Give the texts "
            "and an encoder, or map each class to a vector like the rows."
        )
    vectors, columns = rows.encoder.encode_texts(descriptions, cache)
    return Names(classes, vectors, columns)


def _encode_names(classes: list[Hashable], rows: Rows, cache: VectorCache | None) -> Names | None:
    texts = [name.replace("_", " ") for name in classes if isinstance(name, str)]
    if rows.encoder is None or len(texts) < len(classes):
        return None
    try:
        vectors, columns = rows.encoder.encode_texts(texts, cache)
    except (ValueError, TypeError, AttributeError, OSError):
        if rows.texts is None:  # The rows have no text, and no model of pictures that reads it.
            return None
        raise
    return Names(classes, vectors, columns)


def _read_vectors(option: Mapping[Hashable, ArrayLike], rows: Rows) -> np.ndarray:
    width = rows.values.shape[1]
    for name, value in option.items():
        if np.shape(value) not in ((width,), (1, width)):
            raise ValueError(
                f"classes must map every class to a description, or every class to a vector of "
                f"{width} numbers like the rows; {name!r} has the shape {np.shape(value)}."
            )
    has_encoded_columns = rows.encoded and rows.tabular is not None and rows.tabular.any()
    if is_dask(rows.values) or has_encoded_columns:
        raise ValueError("Vectors in classes need rows that are plain numbers, in memory.")
    dense = [value.toarray() if hasattr(value, "toarray") else value for value in option.values()]
    vectors = np.vstack(dense).astype(float)
    if not np.isfinite(vectors).all():
        raise ValueError("A vector in classes has NaN or infinity.")
    return vectors


def _read_source(source: Any, nodes: Nodes, known: list[Hashable]) -> Guesses:
    """A frame of probabilities, a column of guesses with one of confidences, or just a column."""
    table = nw.from_native(source, eager_only=True, pass_through=True)
    dtypes = table.schema.dtypes() if isinstance(table, nw.DataFrame) else []
    if len(dtypes) > 1 or any(dtype.is_float() for dtype in dtypes):
        found = _read_probabilities(source, nodes)
    elif isinstance(source, tuple | list) and len(source) == 2 and _is_column(source[0]):
        found = _read_column(source[0], source[1], nodes, known)
    elif np.prod(getattr(source, "shape", ())[1:]) > 1:
        raise ValueError("Probabilities must be a frame, whose columns name the classes.")
    else:
        found = _read_column(source, None, nodes, known)

    unknown = [name for name in found.classes if name not in known]
    if known and unknown:
        raise ValueError(
            f"{unknown[0]!r} is an unknown class; the nearest is {_nearest(unknown[0], known)!r}. "
            "Correct it, make it a gap, or list all the classes in classes=."
        )
    return found


def _read_column(
    source: LabelsLike, confidence: LabelsLike | None, nodes: Nodes, known: list[Hashable]
) -> Guesses:
    if not isinstance(source, Mapping) and _is_column(source) and not len(source):
        align(source, nodes, by_key=are_named(nodes))  # This refuses it, for its length.
    guessed = read_labels(source, nodes, [-1] if -1 in known else None)
    if guessed is None:  # A rule may match no row.
        return Guesses([], sparse.csr_array((len(nodes), 0)))

    rows = np.flatnonzero(guessed.labeled)
    chances = np.ones(len(rows))
    if confidence is not None:
        given = align(confidence, nodes, by_key=are_named(nodes))[rows].tolist()
        chances = _as_chances([np.nan if _is_gap(value) else value for value in given])
        typical = 1 if np.isnan(chances).all() else np.nanmedian(chances)
        chances = np.maximum(np.where(np.isnan(chances), typical, chances), _LEAST_CONFIDENCE)
    shape = len(nodes), len(guessed.classes)
    matrix = sparse.csr_array((chances, (rows, guessed.codes[rows])), shape)
    return Guesses(guessed.classes.tolist(), matrix)


def _is_gap(value: object) -> bool:
    return value is None or str(value).strip() in ("", "<NA>")


def _read_probabilities(source: Table, nodes: Nodes) -> Guesses:
    table = nw.from_native(source, eager_only=True)
    if not all(dtype.is_numeric() or dtype == nw.Boolean for dtype in table.schema.dtypes()):
        raise ValueError(
            "A frame must have a column of probabilities for each class. If each column is a "
            "source, pass a mapping of them, such as dict(frame)."
        )
    # Aligning the rows' positions as if they were labels finds each node's row in the frame.
    positions = np.arange(len(table))
    if is_frame(source):
        positions = type(source.iloc[:, 0])(positions, source.index)
    row_of_node = align(positions, nodes, by_key=are_named(nodes))

    chances = np.nan_to_num(_as_chances(table.select(nw.all().cast(nw.Float64)).to_numpy()))
    padded = np.vstack([chances, np.zeros(chances.shape[1])])  # For the nodes that it lacks.
    aligned = padded[[-1 if row is None else row for row in row_of_node]]
    return Guesses(list(table.columns), sparse.csr_array(aligned))


def _as_chances(values: ArrayLike) -> np.ndarray:
    chances = np.asarray(values, float)
    wrong = chances[(chances < 0) | (chances > 1 + 1e-6)]
    if wrong.size:
        raise ValueError(f"A confidence or probability must be from 0 to 1; got {wrong[0]:g}.")
    return chances
