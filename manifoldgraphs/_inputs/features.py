"""The one check that every table of features passes through."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from .columns import Column, is_missing
from .containers import NotAnArrayError, as_native, check_array_like, is_dask, is_frame
from .embedding import Encoding, as_dense, digest
from .table import Encoded, TableEncoder, as_items, as_numbers, is_table
from .types import EncoderLike, Matrix, Nodes, RowsLike, Table, VectorCache
from .words import Words

# A sparse matrix is no saving when it is narrow, and only a dense one can be centred.
_NARROW = 1024
_SMALL_CELLS = 2**22
_ROUNDING = 1e-3  # Of the largest distance. A float32 product leaves this much on the diagonal.


@dataclass(frozen=True, eq=False)
class Rows:
    """Checked rows: as numbers, as a `table` for code that picks columns by name, and by name.

    `empty` is a mask of the rows that have no content, `texts` and `images` are the raw cells to
    show a person, `words` gives the texts' TF-IDF, and each is None if there are none. Where a
    user's encoder made the `values`, or there was no table, they serve as the `table`, and what was
    read is `given`.
    """

    values: Matrix
    table: "Table | Matrix"
    nodes: Nodes = ()
    encoder: TableEncoder | None = None
    empty: np.ndarray | None = None
    texts: np.ndarray | None = None
    images: np.ndarray | None = None
    given: "Table | Column | None" = None
    words: Words | None = None

    @property
    def table_to_pickle(self) -> "Table | Matrix | None":
        """The `table`, or None if a column may hold texts or pictures."""
        if self.encoder is None or self.table is self.values:
            return self.table
        harmless = {"number", "boolean", "date", "duration", "category", "empty"}
        return self.table if harmless.issuperset(self.encoder.kinds.values()) else None

    def _fields_to_pickle(self) -> dict[str, object]:
        """A pickle holds no raw text or picture."""
        return vars(self) | {
            "table": self.table_to_pickle,
            "texts": None,
            "images": None,
            "given": None,
        }

    @property
    def tabular(self) -> np.ndarray | None:
        """A mask of the columns that mean something alone, unlike a text's; None if unknown."""
        return None if self.encoder is None else self.encoder.tabular

    @property
    def encoded(self) -> bool:
        """Whether the values differ from the table's own."""
        return self.encoder is not None and not self.encoder.plain

    @property
    def contents(self) -> "Table | Matrix":
        """What to take fingerprints of: a table or matrix that depends on no encoder."""
        if self.given is None:
            return self.table
        if isinstance(self.given, Column):
            # An empty list is a gap among the cells, but files know it as a list.
            cells = [None if is_missing(cell) else cell for cell in self.given.given]
        elif self.images is None or all(isinstance(c, str | PathLike | None) for c in self.images):
            return self.given
        else:  # A picture in memory has no text that would last, so its pixels stand for the row.
            cells = list(self.images)
        return np.frombuffer(b"".join(map(digest, cells)), "<u2").reshape(len(cells), -1)


def read_rows(
    X: "RowsLike | Rows",
    estimator: BaseEstimator | None = None,
    *,
    reset: bool = True,
    dask: bool = False,
    cache: VectorCache | None = None,
) -> Rows:
    """X in all its forms, with a table's columns encoded; see `check_features`.

    The estimator's ``encoder=`` is used, and its vectors are kept in the `cache`. New rows, with
    ``reset=False``, are encoded as the estimator's own were, and need no names.
    """
    progress = getattr(estimator, "progress", False)
    encoding = Encoding(progress) if cache is None else Encoding(progress, cache)
    if not reset:
        return _read_new(X, estimator, dask, encoding)
    if isinstance(X, Rows):
        rows = X
    else:
        rows = encode_rows(X, getattr(estimator, "encoder", None), dask, encoding)
    if estimator is not None:
        record_rows(estimator, rows)
    return rows


def encode_rows(X: RowsLike, option: EncoderLike | None, dask: bool, encoding: Encoding) -> Rows:
    """The rows to fit, as an ``encoder=`` option asks."""
    if isinstance(option, Mapping) and not option:
        option = None
    X = as_native(X)
    given: Table | Column | None = X if is_table(X) else as_items(X, option is not None)
    if given is None:
        if option is not None:
            raise TypeError(
                f"With an encoder, X must be a table, or a list or Series of texts or pictures; "
                f"got {type(X).__name__}."
            )
        values = check_features(X, dask=dask)
        return Rows(values, X if is_frame(X) else values, node_names(X, values.shape[0]))

    # Repeated names are refused before a model spends minutes.
    n_rows = len(given.cells) if isinstance(given, Column) else given.shape[0]
    nodes = node_names(X, n_rows)
    encoder = TableEncoder()
    encoded = encoder.fit(given, option, encoding)
    return _checked_rows(encoded, given, nodes, encoder, dask)


def _read_new(
    X: "RowsLike | Rows", estimator: BaseEstimator | None, dask: bool, encoding: Encoding
) -> Rows:
    if isinstance(X, Rows):
        if estimator is not None and X.encoder is None:
            record_columns(estimator, X.table, X.values, reset=False)
        return X
    X = as_native(X)
    encoder: TableEncoder | None = getattr(estimator, "_encoder", None)
    if encoder is None:
        values = check_features(X, estimator, reset=False, dask=dask)
        return Rows(values, X if is_table(X) or is_frame(X) else values)

    given: Table | Column | None = None
    if is_table(X):
        given = encoder.select(X)
    elif encoder.takes_items:
        takes_lists = any(each.kind in ("vector", "tags") for each in encoder.encoders.values())
        given = as_items(X, encoder.embeds or takes_lists)
    if given is None:
        _check_by_position(X, estimator, encoder, dask)
        given = X
    return _checked_rows(encoder.transform(given, encoding), given, (), encoder, dask)


def _check_by_position(
    X: RowsLike, estimator: BaseEstimator, encoder: TableEncoder, dask: bool
) -> None:
    """Check new rows that share no column's name with the fitted table."""
    if is_table(X):
        is_one_column = encoder.mixed and X.shape[1] == len(encoder.names) == 1
        if not is_one_column:  # The name of a lone column of texts does not matter.
            record_columns(estimator, X, X, reset=False)
        return
    try:
        checked = check_features(X, dask=dask)
    except ValueError as error:
        error.add_note("The fit had a table, so pass one too. For one row, use df.iloc[[0]].")
        raise
    record_columns(estimator, X, checked, reset=False)


def _checked_rows(
    encoded: Encoded, X: "Table | Column", nodes: Nodes, encoder: TableEncoder, dask: bool
) -> Rows:
    values = check_features(encoded.values, dask=dask)
    given = X if encoder.embeds or isinstance(X, Column) else None
    table = X if is_table(X) and given is None else values
    words = None if encoded.texts is None else Words(encoded.texts)
    return Rows(
        values, table, nodes, encoder, encoded.empty, encoded.texts, encoded.images, given, words
    )


def read_distances(
    X: RowsLike, estimator: BaseEstimator | None = None, *, reset: bool = True
) -> Rows:
    """Like `read_rows`, for the distances among the rows, or from new rows to the fitted ones.

    A sparse matrix stays one, since an entry that it lacks is not zero but unknown.
    """
    if sparse.issparse(X):
        values = sparse.csr_array(check_array(X, "csr", dtype=np.float64, input_name="X"))
        distances = values.data
    else:
        values = distances = as_dense(check_features(X))
    if reset and values.shape[0] != values.shape[1]:
        raise ValueError(
            "With metric='precomputed', X must be the square matrix of distances between the rows; "
            f"got shape {values.shape}."
        )
    if distances.min(initial=0) < 0:
        raise ValueError(f"Negative values in data: X holds a distance of {distances.min()}.")
    table = X if is_frame(X) else values
    if not reset:
        record_columns(estimator, table, values, reset=False)
        return Rows(values, table)

    if values.diagonal().max() > _ROUNDING * distances.max(initial=0):
        raise ValueError(
            "With metric='precomputed', the diagonal of X must be zero, as a row is at no distance "
            "from itself. If X holds similarities, give it to an estimator with "
            "graph='precomputed', or to propagate."
        )
    if is_frame(X) and set(X.columns) == set(X.index) and not X.columns.equals(X.index):
        raise ValueError("The columns of X are not in the order of its rows. Pass X[X.index].")
    rows = Rows(values, table, node_names(X, values.shape[0]))
    if estimator is not None:
        record_rows(estimator, rows)
    return rows


def record_rows(estimator: BaseEstimator, rows: Rows) -> None:
    """Have the estimator remember the columns of its rows, and how they were read."""
    if isinstance(rows.given, Column):
        record_columns(estimator, None, np.empty((0, 1)))
    else:
        record_columns(estimator, rows.table if rows.given is None else rows.given, rows.values)
    estimator._encoder = rows.encoder


def record_columns(
    estimator: BaseEstimator, X: object, checked: Matrix, *, reset: bool = True
) -> None:
    """Set the estimator's column count and names, or compare X with them."""
    if is_frame(X) and not (X.columns.is_unique and X.columns.inferred_type == "string"):
        checked = np.empty((0, X.shape[1]))  # scikit-learn would refuse such names.
    elif is_table(X) or is_frame(X):
        checked = X
    validate_data(estimator, checked, reset=reset, skip_check_array=True)


def node_names(X: object, n_rows: int) -> Nodes:
    """The graph's nodes: a pandas index, or else ``range(n_rows)``."""
    if not (hasattr(X, "iloc") and hasattr(X, "index")) or is_dask(X):
        return range(n_rows)
    index = X.index
    if index.has_duplicates:
        repeated = index[index.duplicated()].tolist()[0]
        raise ValueError(
            f"The index of X repeats {repeated!r}, and each row needs a name of its own. "
            "Use X.reset_index(drop=True)."
        )
    if index.nlevels == 1 and index.hasnans:
        raise ValueError("The index of X has a missing value. Use X.reset_index(drop=True).")
    return index.tolist()


def check_features(
    X: Any, estimator: BaseEstimator | None = None, *, reset: bool = True, dask: bool = False
) -> Matrix:
    """Return X as a finite, numeric array or ``csr_array``, which may share X's memory.

    Given an estimator, also record (`reset`) or compare its column count and names. With
    `dask`, a Dask array passes too; its values are checked where its chunks are loaded.
    """
    if hasattr(X, "dims") and hasattr(X, "ndim"):  # xarray wraps a NumPy or Dask array.
        X = X.data
    checked = _check_dask(X, dask) if is_dask(X) else _check_numbers(X)
    if estimator is not None:
        record_columns(estimator, X, checked, reset=reset)
    if sparse.issparse(checked):
        return _dense_or_csr(checked)
    return checked


def _check_numbers(X: RowsLike) -> Matrix:
    if isinstance(X, str):
        raise NotAnArrayError("X is one string. Pass a list of texts or paths, or a table.")
    X = as_native(X)
    if is_table(X):
        X = as_numbers(X)
    check_array_like(X, "X")
    if np.ma.is_masked(X):
        raise ValueError("X has masked values, which count as NaN. Fill them or drop their rows.")
    checked = check_array(X, accept_sparse="csr", dtype="numeric", input_name="X")
    if checked.dtype.kind in "mM":
        raise ValueError(f"X holds dates or durations ({checked.dtype}). Convert them to numbers.")
    if checked.dtype.kind == "O":
        return check_array(checked, dtype=np.float64, input_name="X")
    return checked


def _dense_or_csr(matrix: sparse.csr_array) -> Matrix:
    n_rows, n_columns = matrix.shape
    if n_columns <= _NARROW and n_rows * n_columns <= max(_SMALL_CELLS, 8 * matrix.nnz):
        return matrix.toarray()
    result = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    result.sum_duplicates()
    return result


def _check_dask(X: Any, is_accepted: bool) -> Matrix:
    """The array, with whole rows in each chunk."""
    if not is_accepted:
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
    if is_dask(X) and hasattr(X, "blocks"):
        yield from (check_features(chunk.compute()) for chunk in X.blocks if chunk.shape[0])
    else:
        yield X


def take_rows(X: "Table | Matrix", rows: np.ndarray) -> "Table | Matrix":
    """Some rows of an array, a sparse matrix or a table."""
    if is_frame(X):
        return X.iloc[rows]
    if is_table(X):
        return nw.from_native(X, eager_only=True)[rows].to_native()
    return X[rows]
