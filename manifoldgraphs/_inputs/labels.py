"""Turn labels, as people bring them, into class codes in the order of the nodes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from .._utils.options import check_memory, warn
from .._utils.stored import Stored
from .class_names import find_twins, is_gap_text, warn_of_joined, warn_of_markers
from .columns import Column
from .features import Nodes, check_array_like, is_dask, is_frame

UNLABELED = -1

_FEW_CLASSES = 20  # So few may each have one row, in a small example.
_BYTES_A_SCORE = 64  # A fit holds several matrices with a float for each row and class.


class NoLabelError(ValueError):
    """No row has a label."""


class ContinuousLabelError(ValueError):
    """Real values were given where classes are needed."""


@dataclass(frozen=True, eq=False)
class Labels(Stored):
    """`classes` in the user's type, and for each row its class's position, or -1."""

    classes: np.ndarray
    codes: np.ndarray

    @property
    def labeled(self) -> np.ndarray:
        """A mask of the rows that have a label."""
        return self.codes != UNLABELED

    def as_matrix(self) -> np.ndarray:
        """One column a class; an unlabelled row is all zeros."""
        return (self.codes[:, None] == np.arange(len(self.classes))).astype(np.float64)

    def subset(self, rows: np.ndarray) -> "Labels":
        """The labels of some rows."""
        return Labels(self.classes, self.codes[rows])

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """The classes of some codes. With any -1, an object array that has None there."""
        if (codes != UNLABELED).all():
            return self.classes[codes]
        return _objects([*self.classes.tolist(), None])[codes]


@dataclass(frozen=True, eq=False)
class Targets(Stored):
    """Real `values`, one column a target, with NaN at the unlabelled rows."""

    values: np.ndarray

    @property
    def labeled(self) -> np.ndarray:
        """A mask of the rows that have a target."""
        return ~np.isnan(self.values[:, 0])

    def as_matrix(self) -> np.ndarray:
        """The values; an unlabelled row is all zeros."""
        return np.nan_to_num(self.values)

    def subset(self, rows: np.ndarray) -> "Targets":
        """The targets of some rows."""
        return Targets(self.values[rows])


def align(y: Any, nodes: Nodes, *, by_key: bool = True) -> np.ndarray:
    """One value a node, None where a mapping has none.

    A Series counts as a mapping if `by_key`, which is false when the rows have no names.
    """
    if y is None:
        raise ValueError("This method requires y to be passed, but the target y is None.")
    y = y.compute() if is_dask(y) else y
    if is_frame(y) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    if isinstance(y, Mapping):
        return _look_up(list(y), list(y.values()), nodes)
    if hasattr(y, "iloc") and y.ndim == 1:
        keys = y.index.tolist()
        if keys != list(nodes):
            # An index of 0, 1, 2... may well have been reset, and then is no name either.
            if len(keys) == len(nodes) and set(keys) == set(nodes) and _are_positions(nodes):
                _warn_of_shuffle(y, by_key)
            if by_key:
                return _look_up(keys, y.tolist(), nodes)
        y = y.to_numpy() if isinstance(y.dtype, np.dtype) else y.tolist()
    elif not is_frame(y):
        y = nw.from_native(y, eager_only=True, allow_series=True, pass_through=True)
        y = y[:, 0] if isinstance(y, nw.DataFrame) and y.shape[1] == 1 else y
        y = y.to_list() if isinstance(y, nw.Series) else y
    values = _as_vector(y)
    if len(values) != len(nodes):
        raise ValueError(
            f"Found inconsistent numbers of samples: {len(values)} labels for {len(nodes)} rows. "
            "Give one a row, with None or NaN where it is unknown, or a mapping from row to label."
        )
    return values


def _are_positions(nodes: Nodes) -> bool:
    return list(nodes) == list(range(len(nodes)))


def _warn_of_shuffle(y: Any, by_key: bool) -> None:
    if not y.reset_index(drop=True).equals(y.sort_index().reset_index(drop=True)):
        warn(
            f"The labels' index is shuffled and the rows are only numbered. They are matched by "
            f"{'index' if by_key else 'position'}. Pass y.to_numpy() to match them by position, or "
            "y.to_dict() by index."
        )


def warn_of_classes(labels: Labels) -> None:
    """Warn of a class for every row, and of classes that may be one class or several."""
    n_classes, n_rows = len(labels.classes), len(labels.codes)
    if n_classes > max(n_rows / 2, _FEW_CLASSES):
        what = f"{n_classes:,} classes for {n_rows:,} rows"
        remedy = "Is y a column of identifiers? For numbers, use a regressor."
        check_memory(_BYTES_A_SCORE * n_classes * n_rows, what, remedy)
        warn(f"There are {what}, so most rows are a class of their own. {remedy}")
    elif _look_like_measurements(labels):
        warn(
            f"The labels are numbers with {n_classes:,} different values, and each value is taken "
            "for a class. If they are measurements, use a regressor."
        )
    elif twins := find_twins(labels.classes.tolist()):
        warn(
            f"These classes differ only by case, spaces or type: {twins}. If they are one class, "
            "give them one name."
        )
    else:
        warn_of_joined(labels.classes.tolist())


def _look_like_measurements(labels: Labels) -> bool:
    """Many whole numbers that seldom repeat, and that are not numbered in turn as classes are."""
    classes, n_labels = labels.classes, labels.labeled.sum()
    if classes.dtype.kind not in "iuf" or not max(n_labels / 2, _FEW_CLASSES) < len(classes):
        return False
    return len(classes) < n_labels and float(classes[-1]) - float(classes[0]) > 3 * len(classes)


def warn_if_one_class(labels: Labels) -> None:
    """As `warn_of_classes`; and warn if there are rows to label, and only one answer."""
    warn_of_classes(labels)
    if len(labels.classes) == 1 and not labels.labeled.all():
        warn(
            f"Every label is {labels.classes.tolist()[0]!r}, so every row will be. Label another "
            "class too, or use rank to find the rows that are most like these."
        )


def encode_labels(y: Any, nodes: Nodes, *, unlabeled: Any = "auto", by_key: bool = True) -> Labels:
    """Find the classes and the unlabelled rows of `y`."""
    values = align(y, nodes, by_key=by_key)
    distinct, inverse = _factorize(values)
    is_class = ~_missing(distinct, values.dtype)
    if unlabeled is not None:
        is_class &= ~np.array(list(map(is_gap_text, distinct)), bool)
    if not _is_auto(unlabeled):
        is_class &= ~_equal(distinct, unlabeled)
    elif is_class.all():
        if set(distinct) == {-1, 1}:
            warn(
                "The labels are exactly -1 and 1, so they are read as two classes. "
                "Pass unlabeled=-1 if -1 marks unlabelled rows, or unlabeled=None to confirm."
            )
        else:
            is_class &= ~_equal(distinct, -1)
    elif (minus := _equal(distinct, -1)[inverse].sum()) and is_class.sum() > 1:
        # -1 is likelier a marker than a class if it outnumbers the gaps, or several other classes.
        n_labels = is_class[inverse].sum()
        if minus > len(values) - n_labels or (is_class.sum() > 2 and minus > n_labels / 2):
            warn(
                f"Some labels are missing, so -1, which {minus:,} rows have, is read as a class. "
                "Pass unlabeled=-1 if it marks unlabelled rows too, or unlabeled=None to confirm."
            )
    kept = np.flatnonzero(is_class).tolist()
    if not kept:
        raise NoLabelError("There is no label at all: at least one row must be labelled.")
    for value in (distinct[position] for position in kept):
        if isinstance(value, complex) or (isinstance(value, float) and not value.is_integer()):
            raise ContinuousLabelError(
                f"Unknown label type: continuous. {value!r} is not a class; "
                "use a regressor for real-valued targets."
            )
    if isinstance(unlabeled, str) and values.dtype.kind in "OU":
        counts = np.bincount(inverse).tolist()
        warn_of_markers({distinct[position]: counts[position] for position in kept})
    kept.sort(key=lambda position: _sort_key(distinct[position]))
    code_of = np.full(len(distinct), UNLABELED)
    code_of[kept] = np.arange(len(kept))
    return Labels(_class_array([distinct[i] for i in kept], values.dtype), code_of[inverse])


def encode_for_scoring(
    y: Any, nodes: Nodes, classes: np.ndarray, *, unlabeled: Any = "auto", by_key: bool = True
) -> Labels:
    """Encode test labels by the rule of the fit: -1 is a class only if it was one then."""
    if _is_auto(unlabeled):
        unlabeled = None if _equal(classes.tolist(), -1).any() else -1
    return encode_labels(y, nodes, unlabeled=unlabeled, by_key=by_key)


def encode_targets(y: Any, nodes: Nodes, *, by_key: bool = True, are_tags: bool = False) -> Targets:
    """Find the real targets and the unlabelled rows of `y`."""
    values = align(y, nodes, by_key=by_key)
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    if values.dtype.kind in "biuf":
        targets = values.astype(np.float64)
    else:
        parsed = Column("y", given=values.tolist()).parsed
        numbers = parsed.values("number", unit := parsed.unit(), parsed.spelling("number", unit))
        if strays := parsed.cells[np.isnan(numbers) & (parsed.kinds != "gap")].tolist():
            raise ValueError(f"Regression targets must be numbers; got {str(strays[0])[:80]!r}.")
        targets = numbers[parsed.inverse]
    if np.isinf(targets).any():
        raise ValueError("y contains infinity. Only NaN marks an unlabelled row.")
    if np.isnan(targets).all():
        raise NoLabelError("There is no label at all: every target is NaN.")
    if not are_tags and np.mean(targets == -1) > 0.5 and len(np.unique(targets)) > 2:
        warn("Most targets are -1, which counts as a value. Mark unlabelled rows with NaN.")
    return Targets(targets[:, None])


def _objects(values: Any) -> np.ndarray:
    return np.fromiter(values, dtype=object, count=len(values))


def _look_up(keys: list[Any], values: list[Any], nodes: Nodes) -> np.ndarray:
    named: Any = enumerate(nodes)
    if isinstance(nodes, range):  # A table of all rows would take 100 bytes a row.
        whole: Any = (math.floor(key) for key in keys if isinstance(key, Real) and key % 1 == 0)
        named = ((nodes.index(node), node) for node in whole if node in nodes)
    position_of = {node: position for position, node in named}
    aligned = np.full(len(nodes), None, dtype=object)
    seen = set()
    for key, value in zip(keys, values, strict=True):
        if key not in position_of:
            raise ValueError(
                f"The labels name {key!r}, which is not a node or row. Labels are matched by key; "
                "pass an array to match them by position."
            )
        if key in seen:
            raise ValueError(f"The labels name {key!r} more than once.")
        seen.add(key)
        aligned[position_of[key]] = value
    return aligned


def _as_vector(y: Any) -> np.ndarray:
    if sparse.issparse(y) or isinstance(y, str | set | frozenset):
        raise ValueError(f"y should be a 1d array, Series or mapping; got {type(y).__name__}.")
    check_array_like(y, "y")
    if np.ma.is_masked(y):
        y = y.tolist()
    # Going through objects stops NumPy from turning ["a", nan] into text.
    keep_types = isinstance(y, list | tuple) or hasattr(y, "categories") or hasattr(y, "isna")
    values = np.asarray(y, dtype=object if keep_types else None)
    if values.ndim == 2 and values.shape[1] == 1:
        warn(
            "A column-vector y was passed when a 1d array was expected. Use y.ravel().",
            DataConversionWarning,
        )
        values = values[:, 0]
    if values.ndim == 0:
        raise ValueError(f"y should be a 1d array, Series or mapping; got {type(y).__name__}.")
    if values.ndim != 1:
        raise ValueError(f"y should be a 1d array with one label a row; got shape {values.shape}.")
    return values


def _factorize(values: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The distinct values as Python objects, and each row's position among them."""
    if values.dtype != object:
        distinct, inverse = np.unique(values, return_inverse=True)
        return distinct.tolist(), inverse
    position_of: dict[Any, int] = {}
    try:
        inverse = np.array(
            [position_of.setdefault(_plain(value), len(position_of)) for value in values], dtype=int
        )
    except TypeError as error:
        raise ValueError(
            f"A label must be a single value, such as a name: {error}. For several tags a row, "
            "give y a column of 0 and 1 for each, with NaN in rows that have no label. "
            "sklearn.preprocessing.MultiLabelBinarizer makes such columns from lists."
        ) from error
    return list(position_of), inverse


def _plain(value: Any) -> Any:
    """A Python scalar, with every kind of NaN as None."""
    if isinstance(value, np.generic):
        value = value.item()
    return None if type(value).__name__ == "NAType" or value != value else value


def _missing(values: list[Any], dtype: np.dtype) -> np.ndarray:
    # NumPy spells NaN as "nan" when it joins it with text.
    blanks = ("", "nan") if dtype.kind == "U" else ("",)
    return np.array(
        [_plain(v) is None or (isinstance(v, str) and v.strip() in blanks) for v in values], bool
    )


def _is_auto(unlabeled: Any) -> bool:
    return isinstance(unlabeled, str) and unlabeled == "auto"


def _equal(values: list[Any], marker: Any) -> np.ndarray:
    """Where values are the marker, or its text: a file may have -1 as "-1.0"."""
    marker = _plain(marker)
    texts = set() if marker is None else {str(marker).strip()}
    if isinstance(marker, int | float) and not isinstance(marker, bool) and marker % 1 == 0:
        texts |= {f"{marker:.0f}{zeros}" for zeros in ("", ".0", ".00", ",0", ",00")}
    same = (v.strip() in texts if isinstance(v, str) else v in {marker} for v in values)
    return np.fromiter(same, bool)


def _sort_key(value: Any) -> tuple[str, Any]:
    if isinstance(value, int | float):
        return "", value
    return type(value).__name__, str(value)


def _class_array(classes: list[Any], dtype: np.dtype) -> np.ndarray:
    if dtype.kind != "O":
        return np.array(classes, dtype=dtype)
    if {type(value) for value in classes} in ({int}, {float}, {bool}, {int, float}):
        return np.array(classes)
    return _objects(classes)
