"""The cheapest assignment to many small clusters, as a matching of rows to places in them."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from .bounds import SizeBounds

_MOST_ROWS = 10  # Places a cluster, on average. From about here the flow is faster.
_MOST_CELLS = 2**25  # 270 MB of costs. Ctrl-C has to wait for the matching to end.


def match_to_slots(regrets: np.ndarray, bounds: SizeBounds) -> np.ndarray | None:
    """Each row's cluster, or None if this way does not suit. Each row's least regret is 0."""
    n_rows, n_clusters = regrets.shape
    labels = regrets.argmin(axis=1)
    # If no cluster is too large, only the places that must be filled need a row.
    crowded = (np.bincount(labels, minlength=n_clusters) > bounds.high).any()
    counts = np.minimum(bounds.high, bounds.low + n_rows - bounds.low.sum())
    counts = counts if crowded else bounds.low
    n_slots = counts.sum()
    if any(bounds.group_low) or n_slots > _MOST_ROWS * n_clusters or n_slots * n_rows > _MOST_CELLS:
        return None
    clusters = np.repeat(np.arange(n_clusters), counts)
    costs = (regrets / (regrets.max() or 1.0))[:, clusters]
    if n_slots > n_rows:
        # A spare place costs more than any chain of moves that would fill a needed one.
        places = np.arange(n_slots) - (np.cumsum(counts) - counts)[clusters]
        costs += n_clusters * (places >= bounds.low[clusters])
    rows, slots = linear_sum_assignment(costs)
    labels[rows] = clusters[slots]
    return labels if bounds.hold(labels, n_clusters) else None
