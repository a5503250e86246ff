"""From each point's choice of neighbours to one symmetric adjacency over all rows."""

import numpy as np
from scipy import sparse

from .._inputs.weights import compact

SYMMETRIZE = ("mean", "max", "mutual", "soft_mutual")

ONE_SIDED = 1e-3
"""What "soft_mutual" keeps of an edge that one end chose: enough to stay connected."""

_ANCHORS = 8  # See with_duplicates.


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
    mean = directed + backward
    mean.data /= 2
    if how == "mean":
        return mean
    mutual = mean.multiply(directed.minimum(backward) > 0)
    return mutual if how == "mutual" else mutual.maximum(ONE_SIDED * mean)


def with_duplicates(
    weights: sparse.csr_array, first: np.ndarray, inverse: np.ndarray, blank: int = -1
) -> sparse.csr_array:
    """Spread a graph of distinct points over all rows.

    The first of equal rows keeps the point's edges. Each copy is tied to the first few of its
    group: one alone would, if labelled, overrule the others' labels, and all would be quadratic.
    The ties between any two copies are together as strong as the point's edges. The rows of the
    `blank` point share only a lack of content, and get none.
    """
    n_rows = len(inverse)
    if len(first) == n_rows:
        return compact(weights)
    sizes, by_group = np.bincount(inverse), np.argsort(inverse, kind="stable")
    starts = (np.cumsum(sizes) - sizes)[inverse[by_group]]
    places = (np.arange(n_rows) - starts) * (inverse[by_group] != blank)
    strengths = np.maximum(weights.sum(axis=1), weights.data.max(initial=0) or 1)
    strengths *= 2 / np.minimum(sizes, _ANCHORS)

    edges = weights.tocoo()
    parts = [(first[edges.row], first[edges.col], edges.data)]
    for place in range(_ANCHORS):
        copies, anchors = by_group[places > place], by_group[starts[places > place] + place]
        ties = strengths[inverse[copies]].astype(weights.dtype)
        parts += [(copies, anchors, ties), (anchors, copies, ties)]
    rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
    return compact(sparse.coo_array((values, (rows, columns)), (n_rows, n_rows)))
