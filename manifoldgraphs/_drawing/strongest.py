"""Each node's strongest edges."""

import numpy as np
from scipy import sparse

from .._inputs.weights import entry_rows


def strongest_edges(weights: sparse.csr_array, most: int) -> sparse.csr_array:
    """Up to `most` entries of each row, stored in falling order."""
    rows = entry_rows(weights)
    # Ties fall at random, or the first nodes would become hubs.
    order = np.random.default_rng(0).permutation(len(rows))
    order = order[np.lexsort((-weights.data[order], rows[order]))]
    kept = order[np.arange(len(rows)) - weights.indptr[rows] < most]
    starts = np.cumsum([0, *np.minimum(np.diff(weights.indptr), most)])
    return sparse.csr_array((weights.data[kept], weights.indices[kept], starts), weights.shape)
