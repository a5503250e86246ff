"""The smallest eigenpairs of a graph's normalized Laplacian.

A graph that is nearly disconnected has eigenvalues that differ by 1e-8, which Lanczos
iteration cannot tell apart. Both paths here apply an inverse of the Laplacian, which
spreads them out: an exact one on small graphs, a multigrid cycle on large ones.
"""

import warnings
from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import lobpcg, splu
from sklearn.exceptions import ConvergenceWarning

from .._inputs.blocks import one_blas_thread
from .._inputs.options import warn

Operator = Callable[[np.ndarray], np.ndarray]

_DENSE_NODES = 300
_FACTORED_NODES = 5000
_COARSEST_NODES = 2000
_SHIFT = 1e-10  # Makes the singular Laplacian invertible.
_SPARE_VECTORS = 4
_MAX_ITERATIONS = 300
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
        shifted = laplacian + _diagonal(np.full(n_nodes, _SHIFT))
        inverse = _factorize(shifted) if n_nodes <= _FACTORED_NODES else _multigrid(shifted, roots)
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
            warnings.simplefilter("ignore")  # It reports every unfinished round.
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


def _factorize(matrix: sparse.csr_array) -> Operator:
    return splu(
        sparse.csc_matrix(matrix),
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    ).solve


def _multigrid(matrix: sparse.csr_array, smooth: np.ndarray) -> Operator:
    """Approximate the inverse by a V-cycle; `smooth` is what `matrix` nearly kills.

    A factorization fills in on large graphs of three or more dimensions. Here each
    node merges along its heaviest edge, so weak cuts survive on the coarse levels.
    """
    n_nodes = matrix.shape[0]
    if n_nodes <= _COARSEST_NODES:
        return _factorize(matrix)
    groups = _merge_along_heaviest_edges(matrix)
    coarse_smooth = np.sqrt(np.bincount(groups, smooth**2))
    if len(coarse_smooth) > 0.9 * n_nodes:  # Hardly an edge is left.
        return _factorize(matrix)
    prolong = sparse.csr_array((smooth / coarse_smooth[groups], (np.arange(n_nodes), groups)))
    restrict = prolong.T.tocsr()
    coarse_inverse = _multigrid(restrict @ matrix @ prolong, coarse_smooth)
    damping = 0.8 / np.maximum(matrix.diagonal(), _SHIFT)[:, None]

    def cycle(targets: np.ndarray) -> np.ndarray:
        solution = damping * targets
        solution += prolong @ coarse_inverse(restrict @ (targets - matrix @ solution))
        return solution + damping * (targets - matrix @ solution)

    return cycle


def _merge_along_heaviest_edges(matrix: sparse.csr_array) -> np.ndarray:
    # Edges are the negative entries, and every row holds its diagonal.
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    # A fixed jitter breaks ties, which would chain a whole lattice into one group.
    pulls = matrix.data * np.random.default_rng(0).uniform(0.99, 1, matrix.nnz)
    heaviest = pulls == np.minimum.reduceat(pulls, matrix.indptr[:-1])[rows]
    links = sparse.csr_array(
        (np.ones(heaviest.sum()), (rows[heaviest], matrix.indices[heaviest])),
        shape=matrix.shape,
    )
    return connected_components(links, directed=False)[1]
