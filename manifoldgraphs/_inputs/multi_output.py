"""A 2-D y: several tags or targets a row, any of which may be missing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._utils.options import warn
from .._utils.stored import Stored
from .features import Nodes, are_named, is_dask, is_frame
from .labels import NoLabelError, Targets, encode_targets
from .table import is_table, open_table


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

    def groups(self) -> list[tuple[list[int], Targets]]:
        """Columns that are known on the same rows, and so share a solve, with their values."""
        found: dict[bytes, list[int]] = {}
        for column, known in enumerate(self.known.T):
            found.setdefault(known.tobytes(), []).append(column)
        return [(columns, Targets(self.values[:, columns])) for columns in found.values()]


def has_several_columns(y: Any) -> bool:
    """Whether y is a matrix or table of two columns or more, or a list of such rows."""
    if isinstance(y, list | tuple):
        y = np.asarray(y, dtype=object) if y and isinstance(y[0], list | tuple | np.ndarray) else ()
    is_matrix = hasattr(y, "__array__") or sparse.issparse(y) or is_table(y)
    shape: tuple[int, ...] = getattr(y, "shape", ()) if is_matrix else ()
    return len(shape) == 2 and shape[1] > 1


def read_several(y: Any, nodes: Nodes, are_tags: bool, unlabeled: Any = "auto") -> MultiOutput:
    """Read each column as a y of its own would be. One may have no value at all."""
    names, columns = _split(y.compute() if is_dask(y) else y)
    if len(set(map(str, names))) < len(names):
        raise ValueError(f"The columns of y must have different names; got {names}.")
    values = np.full((len(nodes), len(names)), np.nan)
    for place, (name, column) in enumerate(zip(names, columns, strict=True)):
        try:
            targets = encode_targets(column, nodes, by_key=are_named(nodes), are_tags=are_tags)
            values[:, place] = targets.values[:, 0]
        except NoLabelError:
            continue
        except ValueError as error:
            kind = "tags, of 0, 1 or missing" if are_tags else "targets"
            raise ValueError(f"A 2-D y holds {kind}. In column {name!r}: {error}") from error
    if np.isnan(values).all():
        raise NoLabelError("There is no label at all: every value of y is missing.")
    named = np.fromiter(names, object) if names != list(range(len(names))) else np.array(names)
    return MultiOutput(named, _as_tags(values, unlabeled) if are_tags else values, are_tags)


def check_learnable(labels: MultiOutput) -> None:
    """Require a value in each column, and warn of tags that have only one answer."""
    if len(empty := labels.names[~labels.known.any(axis=0)]):
        raise NoLabelError(f"Column {empty.tolist()[0]!r} of y has no label at all. Drop it.")
    alike = np.nanmin(labels.values, axis=0) == np.nanmax(labels.values, axis=0)
    if labels.are_tags and (lopsided := labels.names[alike & ~labels.known.all(axis=0)].tolist()):
        warn(
            f"The tags {lopsided} are known only as 0, or only as 1, so every row gets that. Label "
            "a row of the other kind too, or use rank to find the rows that are most like these."
        )


def _split(y: Any) -> tuple[list[Any], list[Any]]:
    if is_frame(y):
        return y.columns.tolist(), [y.iloc[:, place] for place in range(y.shape[1])]
    if is_table(y):
        names, frame = open_table(y)
        return names, [column.to_list() for column in frame.iter_columns()]
    if sparse.issparse(y):
        y = y.toarray()
    elif isinstance(y, list | tuple) or np.ma.is_masked(y):
        y = np.array(y.tolist() if np.ma.is_masked(y) else y, dtype=object)
    return list(range(y.shape[1])), list(np.asarray(y).T)


def _as_tags(values: np.ndarray, unlabeled: Any) -> np.ndarray:
    if isinstance(unlabeled, str) and unlabeled == "auto":
        if (values == -1).any() and not (values == 0).any():
            raise ValueError(
                "The tags are all -1 and 1. Give 0 where a tag is absent; -1 means not known."
            )
        unlabeled = -1
    values = np.where(values == unlabeled, np.nan, values)
    if len(odd := values[(values != 0) & (values != 1) & ~np.isnan(values)]):
        raise ValueError(
            f"A 2-D y holds tags, of 0, 1 or missing; got {odd[0]:g}. For several columns of "
            "classes, refit on each in turn."
        )
    return values
