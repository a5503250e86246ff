"""Each point's neighbours, as offsets from it."""

import numpy as np
from scipy import sparse

from .._inputs.features import Matrix
from .._inputs.weights import entry_rows


def local_offsets(origins: Matrix, points: Matrix, indices: np.ndarray) -> np.ndarray:
    """``points[indices[i, j]] - origins[i]``, as a float64 array of shape (rows, neighbours, d).

    Sparse rows come back in a basis of each neighbourhood's own span, which keeps every length
    and angle and needs no more dimensions than there are neighbours.
    """
    if not sparse.issparse(points):
        offsets = points.take(indices, axis=0).astype(np.float64, copy=False)
        offsets -= origins[:, None, :]
        return offsets
    n_rows, width = indices.shape
    flat = points[indices.ravel()] - origins[np.repeat(np.arange(n_rows), width)]
    # With columns of their own, the neighbourhoods' Gram matrices are one block-diagonal product.
    keys = entry_rows(flat).astype(np.int64) // width * flat.shape[1] + flat.indices
    used, columns = np.unique(keys, return_inverse=True)
    apart = sparse.csr_array((flat.data, columns, flat.indptr), (flat.shape[0], len(used) + 1))
    products = (apart @ apart.T).tocoo()
    gram = np.zeros((n_rows * width, width))
    gram[products.row, products.col % width] = products.data
    gram = gram.reshape(n_rows, width, width)
    lengths = np.sqrt(np.einsum("ijj->ij", gram))[:, :, None]
    safe = np.where(lengths > 0, lengths, 1)
    values, vectors = np.linalg.eigh(gram / safe / safe.transpose(0, 2, 1))
    return vectors * np.sqrt(np.maximum(values, 0))[:, None, :] * lengths
