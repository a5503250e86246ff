"""From each point's choice of neighbours to one symmetric adjacency over all rows."""

import numpy as np
from scipy import sparse

from .._inputs.weights import compact

SYMMETRIZE = ("mean", "max", "mutual", "soft_mutual")

ONE_SIDED = 1e-3
"""What "soft_mutual" keeps of an edge that one end chose: enough to stay connected."""


def choices_matrix(indices: np.ndarray, weights: np.ndarray, n_columns: int) -> sparse.csr_array:
    """Row i holds ``weights[i]`` at the columns ``indices[i]``."""
    starts = np.arange(len(indices) + 1) * indices.shape[1]
    if starts[-1] < 2**31:
        starts = starts.astype(np.int32)
    shape = (len(indices), n_columns)
    return compact(sparse.csr_array((weights.flatten(), indices.flatten(), starts), shape))


def symmetrized(directed: sparse.csr_array, how: str) -> sparse.csr_array:
    """Combine the two directions of each edge."""
    backward = directed.T.tocsr()
    if how == "max":
        return directed.maximum(backward)
    mean = (directed + backward) / 2
    if how == "mean":
        return mean
    mutual = mean.multiply(directed.minimum(backward) > 0)
    return mutual if how == "mutual" else mutual.maximum(ONE_SIDED * mean)


def with_duplicates(
    weights: sparse.csr_array, first: np.ndarray, inverse: np.ndarray
) -> sparse.csr_array:
    """Spread a graph of distinct points over all rows.

    The first of equal rows keeps the point's edges. Each copy hangs on it by an edge as heavy as
    all of those together, so a group of any size adds one edge a row.
    """
    n_rows = len(inverse)
    if len(first) == n_rows:
        return compact(weights)
    copies = np.flatnonzero(first[inverse] != np.arange(n_rows))
    originals = first[inverse[copies]]
    ties = np.maximum(weights.sum(axis=1), weights.data.max(initial=0) or 1)[inverse[copies]]
    edges = weights.tocoo()
    rows = np.concatenate([first[edges.row], copies, originals])
    columns = np.concatenate([first[edges.col], originals, copies])
    values = np.concatenate([edges.data, ties, ties])
    return compact(sparse.coo_array((values, (rows, columns)), (n_rows, n_rows)))
