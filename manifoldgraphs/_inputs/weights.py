"""The check that every adjacency matrix passes through, and its weights on one scale."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .._utils.options import warn
from .types import Matrix, Nodes

_ROUNDING = 1e-6  # Weights that were computed in float32 may differ this much between directions.
_MOST_ORDERS = 80  # Products of a few weights then stay clear of underflow.
_KEPT_ORDERS = 3  # On each side of the median. The rest is squeezed into as many again.
_BITS = 36  # Drops the rounding that a common factor leaves, which a weak link would magnify.

_SAMPLED_NODES = 30  # With as many neighbours each: enough to see a strong correlation.
_CLEARLY_OPPOSED = -0.5  # Graphs of similarities lie far above, and of distances below.


def compact(matrix: Matrix | sparse.sparray) -> sparse.csr_array:
    """A sorted ``csr_array`` with no stored zeros, and int32 indices where they fit.

    It works in place on a CSR matrix, so pass one of your own.
    """
    result = sparse.csr_array(matrix)
    result.sum_duplicates()
    result.eliminate_zeros()
    if max(result.nnz, *result.shape) < 2**31:
        result.indices = result.indices.astype(np.int32, copy=False)
        result.indptr = result.indptr.astype(np.int32, copy=False)
    return result


def entry_rows(matrix: sparse.csr_array) -> np.ndarray:
    """The row of each stored entry."""
    rows = np.arange(matrix.shape[0], dtype=matrix.indices.dtype)
    return np.repeat(rows, np.diff(matrix.indptr))


def strongest_columns(matrix: sparse.csr_array) -> np.ndarray:
    """The first column of each row's largest weight, or 0. SciPy's `argmax` loops in Python."""
    columns = np.zeros(matrix.shape[0], np.intp)
    if not matrix.nnz:
        return columns
    counts = np.diff(matrix.indptr)
    has_entries = counts > 0
    starts = matrix.indptr[:-1][has_entries]
    peaks = np.repeat(np.maximum.reduceat(matrix.data, starts), counts[has_entries])
    candidates = np.where(matrix.data == peaks, matrix.indices, matrix.shape[1])
    columns[has_entries] = np.minimum.reduceat(candidates, starts)
    return columns


def check_weights(matrix: sparse.csr_array, nodes: Nodes) -> None:
    """Require finite weights of zero or more."""
    bad = np.flatnonzero(~((matrix.data >= 0) & (matrix.data < np.inf)))
    if not len(bad):
        return
    u = nodes[entry_rows(matrix)[bad[0]]]
    v = nodes[matrix.indices[bad[0]]]
    weight = matrix.data[bad[0]]
    if np.isnan(weight):
        fault = "NaN"
    elif weight < 0:
        fault = "negative"
    else:
        fault = "infinite"
    raise ValueError(
        f"The weight of edge ({u!r}, {v!r}) is {fault} ({weight}). Weights are similarities: "
        "make it a finite number of zero or more, or remove the edge."
    )


def check_adjacency(matrix: object) -> sparse.csr_array:
    """A checked float64 copy of a square, symmetric matrix of weights."""
    if not isinstance(matrix, np.ndarray | sparse.sparray | sparse.spmatrix):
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
    same_degrees = np.array_equal(weights.indptr, transposed.indptr)
    same_pattern = same_degrees and np.array_equal(weights.indices, transposed.indices)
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


def check_new_edges(edges: ArrayLike | sparse.sparray, shape: tuple[int, int]) -> sparse.csr_array:
    """A checked copy of the weights from new rows to the fitted ones."""
    weights = sparse.csr_array(edges, dtype=np.float64, copy=True)
    if weights.shape != shape:
        raise ValueError(f"New rows' weights must have shape {shape}; got {weights.shape}.")
    check_weights(weights, range(max(shape)))
    return compact(weights)


def without_loops(weights: sparse.csr_array) -> sparse.csr_array:
    """The matrix with a zero diagonal."""
    loops = weights.diagonal()
    if not loops.any():
        return weights
    return compact(weights - sparse.diags_array(loops))


def normalized_weights(weights: sparse.csr_array) -> sparse.csr_array:
    """The weights over the largest, so that a common factor changes no result."""
    if not weights.nnz:
        return weights
    span = np.log10(weights.data.max()) - np.log10(weights.data.min())
    if span > _MOST_ORDERS:
        warn(
            f"The weights span {span:.0f} orders of magnitude, too many to compute with, so those "
            "far from the median were moved towards it, in order. If they are Gaussian, widen the "
            "bandwidth, as in exp(-(distance / typical)**2)."
        )
        values = _squeezed(weights.data)
    else:
        values = weights.data / weights.data.max()
    mantissas, exponents = np.frexp(values)
    values = np.ldexp(np.round(mantissas * 2**_BITS), exponents - _BITS)
    normalized = sparse.csr_array((values, weights.indices, weights.indptr), weights.shape)
    if _look_like_distances(normalized):
        warn(
            "The weights look like distances: they are largest between nodes that have least in "
            "common. Weights are similarities, such as exp(-(distance / typical)**2). From "
            "distances, build a graph with metric='precomputed'."
        )
    return normalized


def _squeezed(values: np.ndarray) -> np.ndarray:
    """The weights in the same order, up to 1, with the far ones moved towards the median."""
    orders = np.log10(values)
    orders -= np.median(orders)
    lowest = min(orders.min(), -2 * _KEPT_ORDERS)
    highest = max(orders.max(), 2 * _KEPT_ORDERS)
    knots = [lowest, -_KEPT_ORDERS, _KEPT_ORDERS, highest]
    orders = np.interp(orders, knots, _KEPT_ORDERS * np.array([-2, -1, 1, 2]))
    return 10 ** (orders - orders.max())


def _look_like_distances(weights: sparse.csr_array) -> bool:
    """Whether most nodes' heavier edges go to the nodes whose own edges are least like theirs."""
    n_nodes = weights.shape[0]
    if n_nodes < _SAMPLED_NODES or weights.data.min() == 1:
        return False
    n_unopposed = 0
    for node in np.linspace(0, n_nodes - 1, _SAMPLED_NODES).astype(int):
        is_opposed = _correlation(weights, node) < _CLEARLY_OPPOSED
        if not is_opposed:
            n_unopposed += 1
        if n_unopposed >= _SAMPLED_NODES / 2:
            return False
    return True


def _correlation(weights: sparse.csr_array, node: int) -> float:
    """Between a node's weights and its neighbours' likeness to it; NaN if that cannot be told."""
    edges = np.arange(weights.indptr[node], weights.indptr[node + 1])
    edges = edges[:: len(edges) // _SAMPLED_NODES + 1]
    rows = weights[np.append(node, weights.indices[edges])]
    used, columns = np.unique(rows.indices, return_inverse=True)
    if len(edges) <= 4 or len(edges) * len(used) >= 2**22:
        return np.nan

    # Where not every pair has an edge, having one says more than its weight.
    is_dense = weights.nnz > weights.shape[0] ** 2 / 2
    profiles = np.zeros((len(edges) + 1, len(used)))
    profiles[entry_rows(rows), columns] = rows.data if is_dense else 1
    with np.errstate(all="ignore"):
        likeness = np.atleast_2d(np.corrcoef(profiles))[0, 1:]
        return np.atleast_2d(np.corrcoef(weights.data[edges], likeness))[0, 1]
