"""Spectral clustering after Ng, Jordan and Weiss, under bounds on the sizes."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..._utils.options import warn
from ..eigen import laplacian_eigenpairs

_SIZES_SHOWN = 10  # What fits a line of the warning.
_TIE_BREAK = 0.01  # Small beside the distance between components.


def unit_embedding(vectors: np.ndarray) -> np.ndarray:
    """Each node's entries in some eigenvectors, scaled to length 1 unless all are zero."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def spectral_embedding(
    adjacency: sparse.csr_array, n_clusters: int, rng: np.random.RandomState
) -> np.ndarray:
    """The points to cluster, one a node."""
    n_components, components = connected_components(adjacency, directed=False)
    if n_components > n_clusters > 1:
        sizes = np.sort(np.bincount(components))[::-1]
        more = ", ..." if n_components > _SIZES_SHOWN else ""
        warn(
            f"The graph has {n_components} components, of sizes "
            f"{', '.join(map(str, sizes[:_SIZES_SHOWN]))}{more}, for {n_clusters} clusters. "
            "The largest get a cluster each, and the graph cannot tell where the rest belong."
        )
    if n_components != n_clusters or n_clusters == adjacency.shape[0]:
        return unit_embedding(laplacian_eigenpairs(adjacency, n_clusters, rng)[1])

    # Each component is one point. If the bounds must cut one, its own weakest cut shows where.
    embedding = np.zeros((len(components), n_clusters + 1))
    embedding[np.arange(len(components)), components] = 1
    for component in np.flatnonzero(np.bincount(components) > 1):
        nodes = np.flatnonzero(components == component)
        vectors = laplacian_eigenpairs(adjacency[nodes][:, nodes], 2, rng)[1]
        embedding[nodes, -1] = _TIE_BREAK * unit_embedding(vectors)[:, 1]
    return embedding
