"""Weights as the solvers need them: on one scale, and within the range of floating point."""

import numpy as np
from scipy import sparse

from .._utils.options import warn
from .weights import entry_rows

_MOST_ORDERS = 80  # Products of a few weights then stay clear of underflow.
_KEPT_ORDERS = 3  # On each side of the median. The rest is squeezed into as many again.
_BITS = 36  # Drops the rounding that a common factor leaves, which a weak link would magnify.

_SAMPLED_NODES = 30  # With as many neighbours each: enough to see a strong correlation.
_CLEARLY_OPPOSED = -0.5  # Graphs of similarities lie far above, and of distances below.


def normalized_weights(weights: sparse.csr_array) -> sparse.csr_array:
    """The weights over the largest, so that a common factor changes no result."""
    if not weights.nnz:
        return weights
    values, top = weights.data, weights.data.max()
    span = np.log10(top) - np.log10(values.min())
    if span > _MOST_ORDERS:
        warn(
            f"The weights span {span:.0f} orders of magnitude, too many to compute with, so those "
            "far from the median were moved towards it, in order. If they are Gaussian, widen the "
            "bandwidth, as in exp(-(distance / typical)**2)."
        )
        values, top = _squeezed(values), 1
    mantissas, exponents = np.frexp(values / top)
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
    orders = np.log10(values)
    orders -= np.median(orders)
    knots = [min(orders.min(), -2 * _KEPT_ORDERS), -_KEPT_ORDERS, _KEPT_ORDERS]
    knots.append(max(orders.max(), 2 * _KEPT_ORDERS))
    orders = np.interp(orders, knots, _KEPT_ORDERS * np.array([-2, -1, 1, 2]))
    return 10 ** (orders - orders.max())


def _look_like_distances(weights: sparse.csr_array) -> bool:
    """Whether a node's heavier edges go to the nodes whose own edges are least like its."""
    n_nodes, others = weights.shape[0], 0
    if n_nodes < _SAMPLED_NODES or weights.data.min() == 1:
        return False
    for node in np.linspace(0, n_nodes - 1, _SAMPLED_NODES).astype(int):
        others += not _correlation(weights, node) < _CLEARLY_OPPOSED
        if others >= _SAMPLED_NODES / 2:
            return False
    return True


def _correlation(weights: sparse.csr_array, node: int) -> float:
    """Between a node's weights and its neighbours' likeness to it; NaN if that cannot be told."""
    edges = np.arange(*weights.indptr[node : node + 2])
    edges = edges[:: len(edges) // _SAMPLED_NODES + 1]
    rows = weights[np.append(node, weights.indices[edges])]
    used, columns = np.unique(rows.indices, return_inverse=True)
    if len(edges) <= 4 or len(edges) * len(used) >= 2**22:
        return np.nan
    profiles = np.zeros((len(edges) + 1, len(used)))
    # Where not every pair has an edge, having one says more than its weight.
    dense = weights.nnz > weights.shape[0] ** 2 / 2
    profiles[entry_rows(rows), columns] = rows.data if dense else 1
    with np.errstate(all="ignore"):
        overlaps = np.atleast_2d(np.corrcoef(profiles))[0, 1:]
        return np.atleast_2d(np.corrcoef(weights.data[edges], overlaps))[0, 1]
