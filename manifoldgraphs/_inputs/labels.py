"""Turn labels, as people bring them, into class codes in the order of the nodes."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, cast

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._utils.options import check_memory, warn
from .._utils.stored import Stored
from .class_names import find_twins, is_gap_text, plain_text, warn_of_joined, warn_of_markers
from .columns import is_missing
from .containers import as_native, check_array_like, is_dask, is_frame
from .parsing import read_numbers
from .types import LabelsLike, Nodes

if TYPE_CHECKING:
    import pandas as pd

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


def encode_labels(
    y: LabelsLike, nodes: Nodes, *, unlabeled: object = "auto", by_key: bool = True
) -> Labels:
    """Find the classes and the unlabelled rows of `y`."""
    values = align(y, nodes, by_key=by_key)
    distinct, inverse = _factorize(values)
    counts = np.bincount(inverse, minlength=len(distinct))
    kept = np.flatnonzero(_are_classes(distinct, counts, values.dtype, unlabeled)).tolist()
    if not kept:
        raise NoLabelError("There is no label at all: at least one row must be labelled.")
    for position in kept:
        _check_discrete(distinct[position])
    if isinstance(unlabeled, str) and values.dtype.kind in "OU":
        warn_of_markers({distinct[position]: int(counts[position]) for position in kept})

    kept.sort(key=lambda position: _sort_key(distinct[position]))
    classes = _class_array([distinct[position] for position in kept], values.dtype)
    code_of = np.full(len(distinct), UNLABELED)
    code_of[kept] = np.arange(len(kept))
    return Labels(classes, code_of[inverse])


def encode_for_scoring(
    y: LabelsLike,
    nodes: Nodes,
    classes: np.ndarray,
    *,
    unlabeled: object = "auto",
    by_key: bool = True,
) -> Labels:
    """Encode test labels by the rule of the fit: -1 is a class only if it was one then."""
    if is_auto(unlabeled):
        unlabeled = None if are_marker(classes.tolist(), -1).any() else -1
    return encode_labels(y, nodes, unlabeled=unlabeled, by_key=by_key)


def encode_targets(
    y: LabelsLike, nodes: Nodes, *, by_key: bool = True, are_tags: bool = False
) -> Targets:
    """Find the real targets and the unlabelled rows of `y`."""
    values = align(y, nodes, by_key=by_key)
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    if values.dtype.kind in "biuf":
        targets = values.astype(np.float64)
    else:
        cells = [None if is_missing(cell) else cell for cell in values.tolist()]
        targets = read_numbers("y", cells).values
    if np.isinf(targets).any():
        raise ValueError("y contains infinity. Only NaN marks an unlabelled row.")
    if np.isnan(targets).all():
        raise NoLabelError("There is no label at all: every target is NaN.")
    if not are_tags and np.mean(targets == -1) > 0.5 and len(np.unique(targets)) > 2:
        warn("Most targets are -1, which counts as a value. Mark unlabelled rows with NaN.")
    return Targets(targets[:, None])


def align(y: Any, nodes: Nodes, *, by_key: bool = True) -> np.ndarray:
    """One value a node, None where a mapping has none.

    A Series counts as a mapping if `by_key`, which is false when the rows have no names.
    """
    if y is None:
        raise ValueError("This method requires y to be passed, but the target y is None.")
    if is_dask(y):
        y = y.compute()
    y = as_native(y)
    if is_frame(y) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    if isinstance(y, Mapping):
        return _look_up(list(y), list(y.values()), nodes)

    if hasattr(y, "iloc") and y.ndim == 1:
        keys = y.index.tolist()
        if keys != list(nodes):
            _warn_if_shuffled(y, nodes, by_key)
            if by_key:
                return _look_up(keys, y.tolist(), nodes)
        y = y.to_numpy() if isinstance(y.dtype, np.dtype) else y.tolist()
    elif not is_frame(y):  # It may come from Polars or Arrow.
        y = nw.from_native(y, eager_only=True, allow_series=True, pass_through=True)
        if isinstance(y, nw.DataFrame) and y.shape[1] == 1:
            y = y[:, 0]
        if isinstance(y, nw.Series):
            y = y.to_list()
    values = _as_vector(y)
    if len(values) != len(nodes):
        raise ValueError(
            f"Found inconsistent numbers of samples: {len(values)} labels for {len(nodes)} rows. "
            "Give one a row, with None or NaN where it is unknown, or a mapping from row to label."
        )
    return values


def _warn_if_shuffled(y: "pd.Series", nodes: Nodes, by_key: bool) -> None:
    """Rows that are numbered 0, 1, 2... may well have been reset, and then have no real names."""
    positions = list(range(len(nodes)))
    if len(y) != len(nodes) or list(nodes) != positions or set(y.index) != set(positions):
        return
    if not y.reset_index(drop=True).equals(y.sort_index().reset_index(drop=True)):
        warn(
            f"The labels' index is shuffled and the rows are only numbered. They are matched by "
            f"{'index' if by_key else 'position'}. Pass y.to_numpy() to match them by position, or "
            "y.to_dict() by index."
        )


def _look_up(keys: list[Hashable], values: list[object], nodes: Nodes) -> np.ndarray:
    position_of: dict[Hashable, int]
    if isinstance(nodes, range):  # A table of all rows would take 100 bytes a row.
        numbers = (cast(float, key) for key in keys if isinstance(key, Real))
        whole = (int(number) for number in numbers if number % 1 == 0)
        position_of = {node: nodes.index(node) for node in whole if node in nodes}
    else:
        position_of = {node: position for position, node in enumerate(nodes)}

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


def _as_vector(y: object) -> np.ndarray:
    refusal = f"y should be a 1d array, Series or mapping; got {type(y).__name__}."
    if sparse.issparse(y) or isinstance(y, str | set | frozenset):
        raise ValueError(refusal)
    check_array_like(y, "y")
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        y = y.tolist()
    # Going through objects stops NumPy from turning ["a", nan] into text.
    keep_types = isinstance(y, list | tuple) or hasattr(y, "categories") or hasattr(y, "isna")
    values = np.asarray(y, dtype=object if keep_types else None)
    if values.ndim == 2 and values.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning

        warn(
            "A column-vector y was passed when a 1d array was expected. Use y.ravel().",
            DataConversionWarning,
        )
        values = values[:, 0]
    if values.ndim == 0:
        raise ValueError(refusal)
    if values.ndim != 1:
        raise ValueError(f"y should be a 1d array with one label a row; got shape {values.shape}.")
    return values


def _factorize(values: np.ndarray) -> tuple[list[Hashable], np.ndarray]:
    """The distinct values as Python objects, and each row's position among them."""
    if values.dtype != object:
        distinct, inverse = np.unique(values, return_inverse=True)
        return distinct.tolist(), inverse
    position_of: dict[Hashable, int] = {}
    try:
        positions = [position_of.setdefault(_plain(value), len(position_of)) for value in values]
    except TypeError as error:
        raise ValueError(
            f"A label must be a single value, such as a name: {error}. For several tags a row, "
            "give y a column of 0 and 1 for each, with NaN in rows that have no label. "
            "sklearn.preprocessing.MultiLabelBinarizer makes such columns from lists."
        ) from error
    return list(position_of), np.array(positions, dtype=int)


def _plain(value: object) -> Hashable:
    """A Python scalar, with every kind of NaN as None."""
    if type(value) is str:  # The commonest case is spared the slower tests.
        return value
    if isinstance(value, np.generic):
        value = value.item()
    if type(value).__name__ == "NAType" or value != value:
        return None
    return value


def _are_classes(
    distinct: list[Hashable], counts: np.ndarray, dtype: np.dtype, unlabeled: object
) -> np.ndarray:
    """A mask of the distinct values that do not mark an unlabelled row."""
    is_class = np.array([not _is_gap(value, dtype, unlabeled) for value in distinct], bool)
    if not is_auto(unlabeled):
        return is_class & ~are_marker(distinct, unlabeled)
    if set(distinct) == {-1, 1}:
        warn(
            "The labels are exactly -1 and 1, so they are read as two classes. "
            "Pass unlabeled=-1 if -1 marks unlabelled rows, or unlabeled=None to confirm."
        )
        return is_class
    is_minus_one = are_marker(distinct, -1)
    if is_class.all():  # With no gap, -1 is the marker, as in scikit-learn.
        return ~is_minus_one

    # -1 is likelier a marker than a class if it outnumbers the gaps, or several other classes.
    n_minus_one = counts[is_minus_one].sum()
    outnumbers_gaps = is_class.sum() > 1 and n_minus_one > counts[~is_class].sum()
    outnumbers_classes = is_class.sum() > 2 and n_minus_one > counts[is_class].sum() / 2
    if outnumbers_gaps or outnumbers_classes:
        warn(
            f"Some labels are missing, so -1, which {n_minus_one:,} rows have, is read as a class. "
            "Pass unlabeled=-1 if it marks unlabelled rows too, or unlabeled=None to confirm."
        )
    return is_class


def _is_gap(value: Hashable, dtype: np.dtype, unlabeled: object) -> bool:
    if not isinstance(value, str):
        return _plain(value) is None
    if dtype.kind == "U" and value.strip() == "nan":  # NumPy writes this for NaN among texts.
        return True
    return not value.strip() or (unlabeled is not None and is_gap_text(value))


def is_auto(unlabeled: object) -> bool:
    """Whether ``unlabeled=`` is left at its default."""
    return isinstance(unlabeled, str) and unlabeled == "auto"


def are_marker(values: Sequence[Hashable], marker: object) -> np.ndarray:
    """Where values are the marker, as a number or as text: a file may have -1 as "-1.0"."""
    marker = _plain(marker)
    if marker is None:
        return np.zeros(len(values), bool)
    text = plain_text(marker)
    return np.array([value in {marker} or plain_text(value) == text for value in values], bool)


def _check_discrete(value: Hashable) -> None:
    if isinstance(value, complex) or (isinstance(value, float) and not value.is_integer()):
        raise ContinuousLabelError(
            f"Unknown label type: continuous. {value!r} is not a class; "
            "use a regressor for real-valued targets."
        )


def _sort_key(value: Hashable) -> tuple[str, float | str]:
    """Numbers come first, and then each other type in the order of its texts."""
    if isinstance(value, int | float):
        return "", value
    return type(value).__name__, str(value)


def _class_array(classes: list[Hashable], dtype: np.dtype) -> np.ndarray:
    if dtype.kind != "O":
        return np.array(classes, dtype=dtype)
    if {type(value) for value in classes} in ({int}, {float}, {bool}, {int, float}):
        return np.array(classes)
    return _objects(classes)


def _objects(values: Sequence[object]) -> np.ndarray:
    """A vector of objects, even if they are tuples."""
    return np.fromiter(values, dtype=object, count=len(values))


def warn_of_classes(labels: Labels) -> None:
    """Warn of a class for every row, and of classes that may be one class or several."""
    n_classes = len(labels.classes)
    n_rows = len(labels.codes)
    if n_classes > max(n_rows / 2, _FEW_CLASSES):
        what = f"{n_classes:,} classes for {n_rows:,} rows"
        remedy = "Is y a column of identifiers? For numbers, use a regressor."
        check_memory(_BYTES_A_SCORE * n_classes * n_rows, what, remedy)
        warn(f"There are {what}, so most rows are a class of their own. {remedy}")
        return
    if _look_like_measurements(labels):
        warn(
            f"The labels are numbers with {n_classes:,} different values, and each value is taken "
            "for a class. If they are measurements, use a regressor."
        )
        return
    twins = find_twins(labels.classes.tolist())
    if twins:
        warn(
            f"These classes differ only by case, spaces or type: {twins}. If they are one class, "
            "give them one name."
        )
    else:
        warn_of_joined(labels.classes.tolist())


def _look_like_measurements(labels: Labels) -> bool:
    """Many whole numbers that seldom repeat, and that are not numbered in turn as classes are."""
    classes = labels.classes
    n_labels = labels.labeled.sum()
    seldom_repeat = max(n_labels / 2, _FEW_CLASSES) < len(classes) < n_labels
    if classes.dtype.kind not in "iuf" or not seldom_repeat:
        return False
    return float(classes[-1]) - float(classes[0]) > 3 * len(classes)


def warn_if_one_class(labels: Labels) -> None:
    """As `warn_of_classes`; and warn if there are rows to label, and only one answer."""
    warn_of_classes(labels)
    if len(labels.classes) == 1 and not labels.labeled.all():
        warn(
            f"Every label is {labels.classes.tolist()[0]!r}, so every row will be. Label another "
            "class too, or use rank to find the rows that are most like these."
        )
