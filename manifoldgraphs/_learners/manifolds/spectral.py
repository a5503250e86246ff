"""The spectral embedding of Ng, Jordan and Weiss (2001), and the eigensolver behind it.

A graph that is nearly disconnected has eigenvalues that differ by 1e-8, which Lanczos iteration
cannot tell apart. So they are found by LOBPCG (Knyazev, 2001), preconditioned by a solve with the
Laplacian.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import lobpcg
from sklearn.exceptions import ConvergenceWarning

from ..._utils.blocks import one_blas_thread
from ..._utils.options import warn
from ..linear import Solver

_SIZES_SHOWN = 10  # So many components' sizes fit a line of the warning.
_TIE_BREAK = 0.01  # This is small beside the distance between two components' embeddings.

_DENSE_NODES = 300  # Up to here a dense decomposition is faster.
_SHIFT = 1e-10  # This makes the singular Laplacian invertible.
_INVERSE_TOLERANCE = 0.1  # A preconditioner may be rough.
_SPARE_VECTORS = 4  # They widen the gap on which the last wanted vector's speed depends.
_ROUND_LENGTH = 6
_MAX_ITERATIONS = 300  # This is several times what any tested graph takes.
_TOLERANCE = 1e-5  # This bounds a residual's norm. The eigenvalues lie between 0 and 2.


class Eigenpairs(NamedTuple):
    """Eigenvalues in rising order, and their vectors as columns."""

    values: np.ndarray
    vectors: np.ndarray


def spectral_embedding(
    adjacency: sparse.csr_array, n_clusters: int, rng: np.random.RandomState
) -> np.ndarray:
    """The points to cluster, one a node."""
    n_nodes = adjacency.shape[0]
    n_components, components = connected_components(adjacency, directed=False)
    sizes = np.bincount(components)
    if n_components > n_clusters > 1:
        shown = ", ".join(map(str, np.sort(sizes)[::-1][:_SIZES_SHOWN]))
        if n_components > _SIZES_SHOWN:
            shown += ", ..."
        warn(
            f"The graph has {n_components} components, of sizes {shown}, for {n_clusters} clusters."
            " The largest get a cluster each, and the graph cannot tell where the rest belong."
        )
    if n_components != n_clusters or n_clusters == n_nodes:
        return unit_embedding(laplacian_eigenpairs(adjacency, n_clusters, rng).vectors)

    # Each component is one point. If size bounds must cut one, its own weakest cut shows where.
    embedding = np.zeros((n_nodes, n_clusters + 1))
    embedding[np.arange(n_nodes), components] = 1
    for component in np.flatnonzero(sizes > 1):
        nodes = np.flatnonzero(components == component)
        vectors = laplacian_eigenpairs(adjacency[nodes][:, nodes], 2, rng).vectors
        embedding[nodes, -1] = _TIE_BREAK * unit_embedding(vectors)[:, 1]
    return embedding


def unit_embedding(vectors: np.ndarray) -> np.ndarray:
    """Each node's entries in some eigenvectors, scaled to length 1 unless all are zero."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def laplacian_eigenpairs(
    adjacency: sparse.csr_array, n_vectors: int, rng: np.random.RandomState
) -> Eigenpairs:
    """The smallest eigenvalues of ``I - D^-1/2 W D^-1/2``, and their vectors.

    Every component, an isolated node included, has one zero eigenvalue. Those come first, the
    largest component's leading, and their vectors are exact.
    """
    n_nodes = adjacency.shape[0]
    weights = sparse.csr_array(adjacency, dtype=np.float64, copy=True)
    weights.eliminate_zeros()
    if weights.nnz:
        weights.data /= weights.data.max()
    degrees = weights.sum(axis=1)
    roots = np.sqrt(np.where(degrees > 0, degrees, 1.0))

    null_vectors = _null_vectors(weights, roots, n_vectors)
    n_zeros = null_vectors.shape[1]
    n_wanted = n_vectors - n_zeros
    if n_wanted == 0:
        return Eigenpairs(np.zeros(n_vectors), null_vectors)

    scaling = _diagonal(1 / roots)
    laplacian = _diagonal(np.where(degrees > 0, 1.0, 0.0)) - scaling @ weights @ scaling
    with one_blas_thread():
        # LOBPCG needs several times more nodes than vectors.
        if n_nodes <= max(_DENSE_NODES, 6 * (n_vectors + _SPARE_VECTORS)):
            # Lifting the null space above the spectrum leaves the rest in order.
            lifted = laplacian.toarray() + 3 * null_vectors @ null_vectors.T
            values, vectors = linalg.eigh(lifted, subset_by_index=(0, n_wanted - 1))
        else:
            solver = Solver(_diagonal(degrees + _SHIFT * roots**2) - weights)

            def deflated(block: np.ndarray) -> np.ndarray:
                return block - null_vectors @ (null_vectors.T @ block)

            def inverse(block: np.ndarray) -> np.ndarray:
                solved = solver.solve(roots[:, None] * deflated(block), _INVERSE_TOLERANCE)
                return deflated(roots[:, None] * solved)

            start = rng.standard_normal((n_nodes, n_wanted + _SPARE_VECTORS))
            values, vectors = _iterate(laplacian, inverse, start, n_wanted)

    all_values = np.concatenate([np.zeros(n_zeros), np.maximum(values, 0)])
    return Eigenpairs(all_values, np.hstack([null_vectors, vectors]))


def _diagonal(values: np.ndarray) -> sparse.csr_array:
    return sparse.diags_array(values, offsets=0, format="csr")


def _null_vectors(weights: sparse.csr_array, roots: np.ndarray, limit: int) -> np.ndarray:
    """For each of the largest components, the roots of its degrees, scaled to length 1."""
    _, components = connected_components(weights, directed=False)
    largest = np.argsort(-np.bincount(components), kind="stable")[:limit]
    vectors = (components[:, None] == largest) * roots[:, None]
    return vectors / np.linalg.norm(vectors, axis=0)


def _iterate(
    laplacian: sparse.csr_array,
    inverse: Callable[[np.ndarray], np.ndarray],
    block: np.ndarray,
    n_wanted: int,
) -> Eigenpairs:
    """Run LOBPCG from a `block` in short rounds, so that the spare vectors need not converge."""
    # Two steps of inverse iteration take the null space out of the start, and most of the rest.
    for _ in range(2):
        block, _triangle = linalg.qr(inverse(block), mode="economic")

    for _ in range(_MAX_ITERATIONS // _ROUND_LENGTH):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=__name__)  # It reports each unfinished round.
            block_values, block = lobpcg(
                laplacian,
                block,
                M=inverse,
                tol=_TOLERANCE / 10,
                maxiter=_ROUND_LENGTH,
                largest=False,
            )
        wanted = np.argsort(block_values)[:n_wanted]
        values = block_values[wanted]
        vectors = block[:, wanted]
        residual = np.linalg.norm(laplacian @ vectors - vectors * values, axis=0).max()
        if residual <= _TOLERANCE:
            return Eigenpairs(values, vectors)

    warn(
        f"The graph's eigenvectors did not converge (residual {residual:.1e}), so "
        "the clusters may be inexact.",
        ConvergenceWarning,
    )
    return Eigenpairs(values, vectors)
