"""Shrink a graph by merging each node with its most strongly tied neighbour."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._inputs.weights import entry_rows


def membership(groups: np.ndarray, dtype: type = np.float64) -> sparse.csr_array:
    """One row a node, with 1 in its group's column."""
    starts = np.arange(len(groups) + 1, dtype=np.int32)
    return sparse.csr_array((np.ones(len(groups), dtype), groups.astype(np.int32), starts))


def merged(matrix: sparse.csr_array, groups: np.ndarray) -> sparse.csr_array:
    """The matrix with each group's rows and columns summed."""
    members = membership(groups)
    renamed = sparse.csr_array(
        (matrix.data, members.indices[matrix.indices], matrix.indptr), members.shape
    )
    return members.T.tocsr() @ renamed


def strongest_groups(matrix: sparse.csr_array, sizes: np.ndarray) -> np.ndarray:
    """Group each node with its strongest neighbour. Every row must hold an entry.

    A tie counts for less the larger the neighbour's size, which keeps the groups even. Nodes
    without a neighbour make one group.
    """
    rows, starts = entry_rows(matrix), matrix.indptr[:-1]
    strength = np.abs(matrix.data)
    strength /= sizes[matrix.indices]
    strength[rows == matrix.indices] = 0
    strongest = np.maximum.reduceat(strength, starts)
    entries = np.flatnonzero(strength == np.repeat(strongest, np.diff(matrix.indptr)))
    partners = np.empty(len(starts), dtype=np.int32)
    # Among equals, an arbitrary one: always the first would chain a regular graph into one group.
    entries = entries[np.random.default_rng(0).permutation(len(entries))]
    partners[rows[entries]] = matrix.indices[entries]
    alone = strongest == 0
    partners[alone] = np.argmax(alone)
    links = membership(partners)
    links.resize(matrix.shape)
    return connected_components(links, directed=False)[1]


def coarsen(
    matrix: sparse.csr_array, n_nodes: int
) -> Iterator[tuple[np.ndarray, sparse.csr_array]]:
    """Merge a matrix with a full diagonal down to `n_nodes`: each step's groups and matrix."""
    sizes = matrix.diagonal()
    while matrix.shape[0] > n_nodes:
        groups = strongest_groups(matrix, sizes)
        matrix, sizes = merged(matrix, groups), np.bincount(groups, sizes)
        yield groups, matrix
