"""The check of a matrix of distances that is given in place of rows."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .features import Rows, check_features, is_frame, node_names, record_columns, record_rows

_ROUNDING = 1e-3  # Of the largest distance. A float32 product leaves this much on the diagonal.


def read_distances(X: Any, estimator: Any = None, *, reset: bool = True) -> Rows:
    """Like `read_rows`, for the distances among the rows, or from new rows to the fitted ones.

    A sparse matrix stays one, since an entry that it lacks is not zero but unknown.
    """
    if sparse.issparse(X):
        values = sparse.csr_array(check_array(X, "csr", dtype=np.float64, input_name="X"))
    else:
        values = check_features(X)
        values = values.toarray() if sparse.issparse(values) else values
    listed = values.data if sparse.issparse(values) else values
    if reset and values.shape[0] != values.shape[1]:
        raise ValueError(
            "With metric='precomputed', X must be the square matrix of distances between the rows; "
            f"got shape {values.shape}."
        )
    if listed.min(initial=0) < 0:
        raise ValueError(f"Negative values in data: X holds a distance of {listed.min()}.")
    table = X if is_frame(X) else values
    if not reset:
        record_columns(estimator, table, values, reset=False)
        return Rows(values, table)
    if values.diagonal().max() > _ROUNDING * listed.max(initial=0):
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
