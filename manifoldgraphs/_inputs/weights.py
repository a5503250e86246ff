"""The check that every adjacency matrix passes through."""

from typing import Any

import numpy as np
from scipy import sparse

from .features import Nodes

_ROUNDING = 1e-6  # Weights that were computed in float32 may differ this much between directions.


def compact(matrix: Any) -> sparse.csr_array:
    """A sorted ``csr_array`` with no stored zeros, and int32 indices where they fit.

    It works in place on a CSR matrix, so pass one of your own.
    """
    matrix = sparse.csr_array(matrix)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if max(matrix.nnz, *matrix.shape) < 2**31:
        matrix.indices = matrix.indices.astype(np.int32, copy=False)
        matrix.indptr = matrix.indptr.astype(np.int32, copy=False)
    return matrix


def entry_rows(matrix: sparse.csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=matrix.indices.dtype), np.diff(matrix.indptr))


def strongest_columns(matrix: sparse.csr_array) -> np.ndarray:
    """The first column of each row's largest weight, or 0. SciPy's `argmax` loops in Python."""
    counts, columns = np.diff(matrix.indptr), np.zeros(matrix.shape[0], np.intp)
    if matrix.nnz:
        starts, filled = matrix.indptr[:-1][counts > 0], counts > 0
        peaks = np.repeat(np.maximum.reduceat(matrix.data, starts), counts[filled])
        candidates = np.where(matrix.data == peaks, matrix.indices, matrix.shape[1])
        columns[filled] = np.minimum.reduceat(candidates, starts)
    return columns


def check_weights(matrix: sparse.csr_array, nodes: Nodes) -> None:
    """Require finite weights of zero or more."""
    bad = np.flatnonzero(~((matrix.data >= 0) & (matrix.data < np.inf)))
    if len(bad):
        u, v = nodes[entry_rows(matrix)[bad[0]]], nodes[matrix.indices[bad[0]]]
        weight = matrix.data[bad[0]]
        kind = "NaN" if np.isnan(weight) else "negative" if weight < 0 else "infinite"
        raise ValueError(
            f"The weight of edge ({u!r}, {v!r}) is {kind} ({weight}). Weights are similarities: "
            "make it a finite number of zero or more, or remove the edge."
        )


def check_adjacency(matrix: Any) -> sparse.csr_array:
    """A checked float64 copy of a square, symmetric matrix of weights."""
    if not (sparse.issparse(matrix) or isinstance(matrix, np.ndarray)):
        raise TypeError(
            "Expected a networkx.Graph, a sparse matrix, a fitted affinity or a fitted model that "
            f"has a graph; got {type(matrix).__name__}. To make a graph, use adaptive_graph(X)."
        )
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"An adjacency matrix must be square; got shape {matrix.shape}. "
            "To make a graph from rows of features, use adaptive_graph(X)."
        )
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"Weights must be real numbers; got {matrix.dtype}.")
    weights = compact(sparse.csr_array(matrix, dtype=np.float64, copy=True))
    check_weights(weights, range(weights.shape[0]))
    transposed = weights.T.tocsr()
    same_pattern = np.array_equal(weights.indptr, transposed.indptr) and np.array_equal(
        weights.indices, transposed.indices
    )
    if same_pattern and np.array_equal(weights.data, transposed.data):
        return weights
    if not same_pattern or not np.allclose(weights.data, transposed.data, rtol=_ROUNDING, atol=0):
        raise ValueError(
            "The adjacency matrix is asymmetric, as a directed graph's is. "
            "Make it symmetric first, for example with (W + W.T) / 2. Or, where a function has the "
            "option, pass direction='both', 'forward' (from row to column) or 'backward'."
        )
    weights.data = weights.data / 2 + transposed.data / 2
    return weights


def check_new_edges(edges: Any, shape: tuple[int, int]) -> sparse.csr_array:
    """A checked copy of the weights from new rows to the fitted ones."""
    weights = sparse.csr_array(edges, dtype=np.float64, copy=True)
    if weights.shape != shape:
        raise ValueError(f"New rows' weights must have shape {shape}; got {weights.shape}.")
    check_weights(weights, range(max(shape)))
    return compact(weights)


def without_loops(weights: sparse.csr_array) -> sparse.csr_array:
    """The matrix with a zero diagonal."""
    loops = weights.diagonal()
    return compact(weights - sparse.diags_array(loops)) if loops.any() else weights
