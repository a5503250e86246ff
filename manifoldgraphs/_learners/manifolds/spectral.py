"""Spectral clustering after Ng, Jordan and Weiss, under bounds on the sizes."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import lobpcg
from sklearn.exceptions import ConvergenceWarning

from ..._utils.blocks import one_blas_thread
from ..._utils.options import warn
from ..linear import Solver

Operator = Callable[[np.ndarray], np.ndarray]

_DENSE_NODES = 300  # Up to here a dense decomposition is faster.
_SHIFT = 1e-10  # Makes the singular Laplacian invertible.
_INVERSE_TOLERANCE = 0.1  # A preconditioner may be rough.
_SPARE_VECTORS = 4  # They widen the gap on which the last wanted vector's speed depends.
_MAX_ITERATIONS = 300  # Several times what any tested graph takes.
_TOLERANCE = 1e-5  # On the residual's norm; the eigenvalues lie in [0, 2].


def laplacian_eigenpairs(
    adjacency: sparse.csr_array, n_vectors: int, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Return the smallest eigenvalues of ``I - D^-1/2 W D^-1/2``, and their vectors.

    Every component, an isolated node included, has one zero eigenvalue. Those come
    first, the largest component's leading, and their vectors are exact.
    """
    with one_blas_thread():
        return _eigenpairs(adjacency, n_vectors, rng)


def _eigenpairs(
    adjacency: sparse.csr_array, n_vectors: int, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    n_nodes = adjacency.shape[0]
    weights = sparse.csr_array(adjacency, dtype=np.float64, copy=True)
    weights.eliminate_zeros()
    if weights.nnz:
        weights.data /= weights.data.max()
    degrees = weights.sum(axis=1)
    roots = np.sqrt(np.where(degrees > 0, degrees, 1.0))
    null = _null_vectors(weights, roots, n_vectors)
    n_wanted = n_vectors - null.shape[1]
    if n_wanted == 0:
        return np.zeros(n_vectors), null

    scaling = _diagonal(1 / roots)
    laplacian = _diagonal(1.0 * (degrees > 0)) - scaling @ weights @ scaling
    if n_nodes <= max(_DENSE_NODES, 6 * (n_vectors + _SPARE_VECTORS)):
        # Lifting the null space above the spectrum leaves the rest in order.
        lifted = laplacian.toarray() + 3 * null @ null.T
        values, vectors = linalg.eigh(lifted, subset_by_index=(0, n_wanted - 1))
    else:
        start = rng.standard_normal((n_nodes, n_wanted + _SPARE_VECTORS))
        solver = Solver(sparse.csr_array(_diagonal(degrees + _SHIFT * roots**2) - weights))

        def inverse(block: np.ndarray) -> np.ndarray:
            return roots[:, None] * solver.solve(roots[:, None] * block, _INVERSE_TOLERANCE)

        values, vectors = _iterate(laplacian, inverse, start, null, n_wanted)
    values = np.concatenate([np.zeros(null.shape[1]), np.maximum(values, 0)])
    return values, np.hstack([null, vectors])


def _diagonal(values: np.ndarray) -> sparse.csr_array:
    return sparse.diags_array(values, offsets=0, format="csr")


def _null_vectors(weights: sparse.csr_array, roots: np.ndarray, limit: int) -> np.ndarray:
    _, components = connected_components(weights, directed=False)
    largest = np.argsort(-np.bincount(components), kind="stable")[:limit]
    vectors = (components[:, None] == largest) * roots[:, None]
    return vectors / np.linalg.norm(vectors, axis=0)


def _iterate(
    laplacian: sparse.csr_array,
    inverse: Operator,
    block: np.ndarray,
    null: np.ndarray,
    n_wanted: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Run LOBPCG in short rounds, so that the spare vectors need not converge."""

    def deflated_inverse(vectors: np.ndarray) -> np.ndarray:
        solved = inverse(vectors - null @ (null.T @ vectors))
        return solved - null @ (null.T @ solved)

    for _ in range(2):
        block = linalg.qr(deflated_inverse(block), mode="economic")[0]
    round_length = 6
    for _ in range(_MAX_ITERATIONS // round_length):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=__name__)  # It reports each unfinished round.
            values, block = lobpcg(
                laplacian,
                block,
                M=deflated_inverse,
                tol=_TOLERANCE / 10,
                maxiter=round_length,
                largest=False,
            )
        wanted = np.argsort(values)[:n_wanted]
        values, vectors = values[wanted], block[:, wanted]
        residual = np.linalg.norm(laplacian @ vectors - vectors * values, axis=0).max()
        if residual <= _TOLERANCE:
            break
    else:
        warn(
            f"The graph's eigenvectors did not converge (residual {residual:.1e}), so "
            "the clusters may be inexact.",
            ConvergenceWarning,
        )
    return values, vectors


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
