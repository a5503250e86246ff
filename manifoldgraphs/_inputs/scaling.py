"""Weights as the solvers need them: on one scale, and within the range of floating point."""

import numpy as np
from scipy import sparse

from .options import warn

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
    n_nodes, correlations = weights.shape[0], []
    if n_nodes < _SAMPLED_NODES or weights.data.min() == 1:
        return False
    for node in np.linspace(0, n_nodes - 1, _SAMPLED_NODES).astype(int):
        edges = np.arange(*weights.indptr[node : node + 2])
        edges = edges[:: len(edges) // _SAMPLED_NODES + 1]
        rows = weights[np.append(node, weights.indices[edges])]
        used, columns = np.unique(rows.indices, return_inverse=True)
        if len(edges) > 4 and len(edges) * len(used) < 2**22:
            profiles = sparse.csr_array((rows.data, columns, rows.indptr)).toarray()
            # Where not every pair has an edge, having one says more than its weight.
            profiles = profiles if weights.nnz > n_nodes**2 / 2 else 1.0 * (profiles > 0)
            with np.errstate(all="ignore"):
                alike = np.corrcoef(profiles)[0, 1:]
                correlations.append(np.corrcoef(weights.data[edges], alike)[0, 1])
    opposed = np.less(correlations, _CLEARLY_OPPOSED).sum()
    return bool(opposed > _SAMPLED_NODES / 2)
