"""A 2-D y: several tags or targets a row, any of which may be missing."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from .._utils.options import warn
from .._utils.stored import Stored
from .containers import are_named, is_dask, is_frame
from .labels import Labels, NoLabelError, Targets, encode_targets, is_auto
from .table import is_table, open_table
from .types import LabelsLike, Nodes


@dataclass(frozen=True, eq=False)
class MultiOutput(Stored):
    """`values`, with one column for each of the `names`, and NaN where one is not known."""

    names: np.ndarray
    values: np.ndarray
    are_tags: bool

    @property
    def classes(self) -> np.ndarray:
        """The tags' names, which scikit-learn calls classes."""
        return self.names

    @property
    def known(self) -> np.ndarray:
        """A mask of the values that were given."""
        return ~np.isnan(self.values)

    @property
    def labeled(self) -> np.ndarray:
        """A mask of the rows that have any."""
        return np.asarray(self.known.any(axis=1))

    def subset(self, rows: np.ndarray) -> "MultiOutput":
        """The values of some rows."""
        return MultiOutput(self.names, self.values[rows], self.are_tags)

    def groups(self) -> list[tuple[list[int], Targets]]:
        """Columns that are known on the same rows, and so share a solve, with their values."""
        found: dict[bytes, list[int]] = {}
        for column, known in enumerate(self.known.T):
            found.setdefault(known.tobytes(), []).append(column)
        return [(columns, Targets(self.values[:, columns])) for columns in found.values()]


AnyLabels: TypeAlias = Labels | Targets | MultiOutput
"""Classes, real targets, or several tags or targets a row."""


def has_several_columns(y: object) -> bool:
    """Whether y is a matrix or table of two columns or more, or a list of such rows."""
    if isinstance(y, list | tuple):
        if not y or not isinstance(y[0], list | tuple | np.ndarray):
            return False
        y = np.asarray(y, dtype=object)
    if not (hasattr(y, "__array__") or sparse.issparse(y) or is_table(y)):
        return False
    shape: tuple[int, ...] = getattr(y, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def read_several(
    y: LabelsLike, nodes: Nodes, are_tags: bool, unlabeled: object = "auto"
) -> MultiOutput:
    """Read each column as a y of its own would be. One may have no value at all."""
    names, columns = _names_and_columns(y)
    if len(set(map(str, names))) < len(names):
        raise ValueError(f"The columns of y must have different names; got {names}.")
    values = np.full((len(nodes), len(names)), np.nan)
    for position, (name, column) in enumerate(zip(names, columns, strict=True)):
        try:
            targets = encode_targets(column, nodes, by_key=are_named(nodes), are_tags=are_tags)
        except NoLabelError:
            continue
        except ValueError as error:
            kind = "tags, of 0, 1 or missing" if are_tags else "targets"
            raise ValueError(f"A 2-D y holds {kind}. In column {name!r}: {error}") from error
        values[:, position] = targets.values[:, 0]
    if np.isnan(values).all():
        raise NoLabelError("There is no label at all: every value of y is missing.")

    if are_tags:
        values = _as_tags(values, unlabeled)
    are_numbered = names == list(range(len(names)))
    name_array = np.array(names) if are_numbered else np.fromiter(names, object)
    return MultiOutput(name_array, values, are_tags)


def check_learnable(labels: MultiOutput) -> None:
    """Require a value in each column, and warn of tags that have only one answer."""
    empty = labels.names[~labels.known.any(axis=0)].tolist()
    if empty:
        raise NoLabelError(f"Column {empty[0]!r} of y has no label at all. Drop it.")
    is_constant = np.nanmin(labels.values, axis=0) == np.nanmax(labels.values, axis=0)
    one_sided = labels.names[is_constant & ~labels.known.all(axis=0)].tolist()
    if labels.are_tags and one_sided:
        warn(
            f"The tags {one_sided} are known only as 0, or only as 1, so every row gets that. "
            "Label a row of the other kind too, or use rank to find the rows that are most like "
            "these."
        )


def _names_and_columns(y: Any) -> tuple[list[Hashable], list[LabelsLike]]:
    if is_dask(y):
        y = y.compute()
    if is_frame(y):
        return y.columns.tolist(), [y.iloc[:, position] for position in range(y.shape[1])]
    if is_table(y):
        names, frame = open_table(y)
        return names, [column.to_list() for column in frame.iter_columns()]
    if sparse.issparse(y):
        y = y.toarray()
    elif np.ma.is_masked(y):
        y = y.tolist()  # This turns masked values into None.
    matrix = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    return list(range(matrix.shape[1])), list(matrix.T)


def _as_tags(values: np.ndarray, unlabeled: object) -> np.ndarray:
    if is_auto(unlabeled):
        if (values == -1).any() and not (values == 0).any():
            raise ValueError(
                "The tags are all -1 and 1. Give 0 where a tag is absent; -1 means not known."
            )
        unlabeled = -1
    values = np.where(values == unlabeled, np.nan, values)
    others = values[(values != 0) & (values != 1) & ~np.isnan(values)]
    if len(others):
        raise ValueError(
            f"A 2-D y holds tags, of 0, 1 or missing; got {others[0]:g}. For several columns of "
            "classes, refit on each in turn."
        )
    return values
