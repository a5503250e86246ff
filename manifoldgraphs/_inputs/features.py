"""The one check that every table of features passes through."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from .stored import Stored

Matrix: TypeAlias = Any
"""A 2-D NumPy array or a ``csr_array``."""

Nodes: TypeAlias = Sequence[Hashable]

# A sparse matrix is no saving when it is narrow, and only a dense one can be centred.
_NARROW = 1024
_SMALL_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Rows(Stored):
    """Checked rows: as numbers, as a `table` for code that picks columns by name, and by name."""

    values: Matrix
    table: Any
    nodes: Nodes = ()


def read_rows(X: Any, estimator: Any = None, *, reset: bool = True, dask: bool = False) -> Rows:
    """X in all its forms; see `check_features`. New rows, with ``reset=False``, need no names."""
    values = check_features(X, estimator, reset=reset, dask=dask)
    nodes = node_names(X, values.shape[0]) if reset else ()
    return Rows(values, X if is_frame(X) else values, nodes)


def are_named(nodes: Nodes) -> bool:
    """Whether rows have names of their own, and not just positions."""
    return not isinstance(nodes, range)


def is_frame(X: Any) -> bool:
    """Whether X is a pandas DataFrame, without importing pandas."""
    return hasattr(X, "iloc") and hasattr(X, "columns")


def is_dask(X: Any) -> bool:
    """Whether X is a Dask collection, without importing Dask."""
    return hasattr(X, "__dask_graph__")


def node_names(X: Any, n_rows: int) -> Nodes:
    """The graph's nodes: a DataFrame's index, or else ``range(n_rows)``."""
    if not is_frame(X):
        return range(n_rows)
    if X.index.has_duplicates:
        repeated = X.index[X.index.duplicated()].tolist()[0]
        raise ValueError(
            f"The index of X repeats {repeated!r}, and each row needs a name of its own. "
            "Use X.reset_index(drop=True)."
        )
    nodes = X.index.tolist()
    if X.index.nlevels == 1 and X.index.hasnans:
        raise ValueError("The index of X has a missing value. Use X.reset_index(drop=True).")
    return nodes


def check_features(
    X: Any, estimator: Any = None, *, reset: bool = True, dask: bool = False
) -> Matrix:
    """Return X as a finite, numeric array or ``csr_array``, which may share X's memory.

    Given an estimator, also record (`reset`) or compare its column count and names. With
    `dask`, a Dask array passes too; its values are checked where its chunks are loaded.
    """
    if is_dask(X):
        X = _check_dask(X, dask)
        if estimator is not None:
            record_columns(estimator, X, X, reset=reset)
        return X
    table = _numeric_frame(X) if is_frame(X) else X
    if np.ma.is_masked(table):
        raise ValueError("X has masked values, which count as NaN. Fill them or drop their rows.")
    checked = check_array(table, accept_sparse="csr", dtype="numeric", input_name="X")
    if checked.dtype.kind in "mM":
        raise ValueError(f"X holds dates or durations ({checked.dtype}). Convert them to numbers.")
    if checked.dtype.kind == "O":
        checked = check_array(checked, dtype=np.float64, input_name="X")
    if estimator is not None:
        record_columns(estimator, X, checked, reset=reset)
    if not sparse.issparse(checked):
        return checked
    n_rows, n_columns = checked.shape
    if n_columns <= _NARROW and n_rows * n_columns <= max(_SMALL_CELLS, 8 * checked.nnz):
        return checked.toarray()
    matrix = sparse.csr_array(checked, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    return matrix


def record_columns(estimator: Any, X: Any, checked: Matrix, *, reset: bool = True) -> None:
    """Set the estimator's column count and names, or compare X with them."""
    validate_data(estimator, X if is_frame(X) else checked, reset=reset, skip_check_array=True)


def _check_dask(X: Any, accepted: bool) -> Any:
    if not accepted:
        raise TypeError("This needs X in memory, not as a Dask collection. Pass X.compute().")
    if not hasattr(X, "rechunk"):
        raise TypeError("A Dask DataFrame must be an array first: X.to_dask_array(lengths=True).")
    if X.ndim != 2 or X.dtype.kind not in "biuf" or 0 in X.shape:
        raise ValueError(f"X must be a 2-D array of numbers; got shape {X.shape} of {X.dtype}.")
    if np.isnan(X.shape).any():
        raise ValueError("The chunk sizes of X are unknown. Call X.compute_chunk_sizes() first.")
    return X if X.numblocks[1] == 1 else X.rechunk({0: "auto", 1: -1})


def in_memory(X: Matrix) -> Iterator[Matrix]:
    """X itself, or a Dask array's chunks, computed and checked one at a time."""
    if is_dask(X):
        yield from (check_features(chunk.compute()) for chunk in X.blocks if chunk.shape[0])
    else:
        yield X


def _numeric_frame(frame: Any) -> Any:
    """The frame with number-like columns as numbers; any other column is an error."""
    converted = frame.copy(deep=False)
    for position, (name, dtype) in enumerate(frame.dtypes.items()):
        if dtype.kind in "biufc":
            continue
        column = frame.iloc[:, position]
        if dtype.kind in "mM" or not all(_is_number(value) for value in column.dropna()):
            raise ValueError(
                f"Column {name!r} of X is not numeric (it holds {dtype}). Drop it, or encode it, "
                "for example with sklearn.preprocessing.OneHotEncoder."
            )
        converted.isetitem(position, column.to_numpy(dtype=np.float64, na_value=np.nan))
    return converted


def _is_number(value: Any) -> bool:
    return hasattr(value, "__float__") and not isinstance(value, str | bytes)
