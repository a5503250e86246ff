"""Shrink a graph by merging each node with its most strongly tied neighbour."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._utils.blocks import Runner, row_blocks

_CACHED_NODES = 20_000  # A smaller graph fits the cache in any order.


class Level(NamedTuple):
    """One step of merging: each node's group, and the matrix of the groups."""

    groups: np.ndarray
    matrix: sparse.csr_array


def membership(groups: np.ndarray, dtype: DTypeLike = np.float64) -> sparse.csr_array:
    """One row a node, with 1 in its group's column."""
    starts = np.arange(len(groups) + 1, dtype=np.int32)
    return sparse.csr_array((np.ones(len(groups), dtype), groups.astype(np.int32), starts))


def merged(matrix: sparse.csr_array, groups: np.ndarray, runner: Runner) -> sparse.csr_array:
    """The matrix with each group's rows and columns summed."""
    members = membership(groups, matrix.dtype)
    sums, names = members.T.tocsr(), members.indices

    def merge(block: slice) -> sparse.csr_array:
        own = sums[block]
        rows = matrix[own.indices]  # Gathered first, or the product would fetch them twice.
        parts = rows.data, names.take(rows.indices), rows.indptr[own.indptr]
        renamed = sparse.csr_array(parts, (own.shape[0], members.shape[1]))
        return sparse.eye_array(own.shape[0], dtype=matrix.dtype, format="csr") @ renamed

    blocks = row_blocks(sums.shape[0], matrix.nnz / sums.shape[0], 2**18)
    return sparse.vstack(runner.map(merge, blocks), format="csr")


def permuted(matrix: sparse.csr_array, order: np.ndarray) -> sparse.csr_array:
    """The matrix with its nodes in another order."""
    rows, position = matrix[order], np.argsort(order).astype(matrix.indices.dtype)
    return sparse.csr_array((rows.data, position[rows.indices], rows.indptr), rows.shape)


def _strongest_groups(
    matrix: sparse.csr_array, sizes: np.ndarray, runner: Runner, apart: bool
) -> np.ndarray:
    """Group each node with its strongest neighbour. The rest make one group, or stay apart."""
    n_nodes = len(sizes)
    # A large neighbour counts for less, which keeps the groups even. The jitter breaks ties,
    # which would otherwise chain a regular graph into one group.
    appeal = np.random.default_rng(0).uniform(1, 1.001, n_nodes) / sizes

    def choose(block: slice) -> np.ndarray:
        starts = matrix.indptr[block.start : block.stop + 1]
        entries, counts = slice(starts[0], starts[-1]), np.diff(starts)
        rows = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        columns = matrix.indices[entries]
        strength = np.abs(matrix.data[entries]) * appeal.take(columns)
        strength[columns == rows + block.start] = 0
        strongest = np.zeros(len(counts))
        if len(strength):
            strongest[counts > 0] = np.maximum.reduceat(
                strength, starts[:-1][counts > 0] - starts[0]
            )
        best = np.flatnonzero(strength == np.repeat(np.where(strongest, strongest, -1), counts))
        partners = np.full(len(counts), -1, dtype=np.int32)
        partners[rows[best]] = columns[best]
        return partners

    partners = np.concatenate(runner.map(choose, row_blocks(n_nodes, matrix.nnz / n_nodes, 2**17)))
    alone = np.flatnonzero(partners < 0)
    partners[alone] = alone if apart else alone[:1]
    links = membership(partners)
    links.resize(matrix.shape)
    return connected_components(links, directed=False)[1]


def coarsen(
    matrix: sparse.csr_array, sizes: np.ndarray, n_nodes: int, runner: Runner, apart: bool = False
) -> list[Level]:
    """Merge, step by step, until at most `n_nodes` are left. `sizes` are positive.

    If the components must stay `apart`, more may be left.
    """
    levels = []
    while matrix.shape[0] > n_nodes:
        groups = _strongest_groups(matrix, sizes, runner, apart)
        if groups.max() + 1 == len(groups):
            break
        matrix, sizes = merged(matrix, groups, runner), np.bincount(groups, sizes)
        levels.append(Level(groups, matrix))
    return levels


def nested_order(
    levels: list[Level], n_nodes: int, runner: Runner
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes in an order that keeps every group together, and each node's last group.

    Neighbours then lie near each other in memory, which makes products several times faster.
    """
    position = last = np.arange(levels[-1].matrix.shape[0] if levels else n_nodes)
    if levels and n_nodes > _CACHED_NODES:  # The last groups, too, must lie by their neighbours.
        above = coarsen(levels[-1].matrix, np.ones(len(last)), 1, runner)
        position = np.argsort(nested_order(above, len(last), runner)[0])
    for level in reversed(levels):
        position = np.argsort(np.argsort(position[level.groups], kind="stable"))
        last = last[level.groups]
    return np.argsort(position), last
