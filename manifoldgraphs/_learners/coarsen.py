"""Shrink a graph by merging each node with its most strongly tied neighbour.

This is the aggregation step of algebraic multigrid. The groups precondition solves, order the
nodes in memory, and stand in for the nodes where a dense solve is needed.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._utils.blocks import Runner, row_blocks

_CACHED_NODES = 20_000  # A smaller graph fits the processor's cache in any order.


class Level(NamedTuple):
    """One step of merging: each node's group, and the matrix of the groups."""

    groups: np.ndarray
    matrix: sparse.csr_array


def coarsen(
    matrix: sparse.csr_array, sizes: np.ndarray, n_nodes: int, runner: Runner, apart: bool = False
) -> list[Level]:
    """Merge, step by step, until at most `n_nodes` are left. The nodes' `sizes` are positive.

    Nodes without edges are merged with each other, unless the components must stay `apart`. In
    that case more than `n_nodes` may be left.
    """
    levels = []
    while matrix.shape[0] > n_nodes:
        groups = _strongest_groups(matrix, sizes, runner, apart)
        if groups.max() + 1 == len(groups):
            break
        matrix = merged(matrix, groups, runner)
        sizes = np.bincount(groups, weights=sizes)
        levels.append(Level(groups, matrix))
    return levels


def coarsest_groups(levels: list[Level], n_nodes: int) -> np.ndarray:
    """Each node's group at the last of the `levels`."""
    groups = np.arange(n_nodes)
    for level in levels:
        groups = level.groups[groups]
    return groups


def nested_order(levels: list[Level], n_nodes: int, runner: Runner) -> np.ndarray:
    """The nodes in an order that keeps every group together.

    Neighbours then lie near each other in memory, which makes products several times faster.
    """
    if not levels:
        return np.arange(n_nodes)
    coarsest = levels[-1].matrix
    n_groups = coarsest.shape[0]
    order = np.arange(n_groups)
    if n_nodes > _CACHED_NODES:
        # In a large graph, the coarsest groups must lie beside their own neighbours too.
        higher_levels = coarsen(coarsest, np.ones(n_groups), 1, runner)
        order = nested_order(higher_levels, n_groups, runner)
    for level in reversed(levels):
        group_positions = np.argsort(order)
        order = np.argsort(group_positions[level.groups], kind="stable")
    return order


def membership(groups: np.ndarray, dtype: DTypeLike = np.float64) -> sparse.csr_array:
    """One row a node, with 1 in its group's column."""
    ones = np.ones(len(groups), dtype)
    row_starts = np.arange(len(groups) + 1, dtype=np.int32)
    return sparse.csr_array((ones, groups.astype(np.int32), row_starts))


def merged(matrix: sparse.csr_array, groups: np.ndarray, runner: Runner) -> sparse.csr_array:
    """The matrix with each group's rows and columns summed."""
    members = membership(groups, matrix.dtype)
    n_groups = members.shape[1]
    group_of_node = members.indices
    nodes_of_group = members.T.tocsr()

    def merge(block: slice) -> sparse.csr_array:
        # A group's rows are laid end to end as one row, with each column renamed to its group.
        # This reads the matrix once, where two sparse products would read it twice.
        nodes = nodes_of_group[block]
        rows = matrix[nodes.indices]
        columns = group_of_node.take(rows.indices)
        row_starts = rows.indptr[nodes.indptr]
        joined = sparse.csr_array((rows.data, columns, row_starts), (nodes.shape[0], n_groups))
        # A product with the identity adds up the repeated columns without sorting them.
        identity = sparse.eye_array(nodes.shape[0], dtype=matrix.dtype, format="csr")
        return identity @ joined

    blocks = row_blocks(n_groups, matrix.nnz / n_groups, 2**18)
    return sparse.vstack(runner.map(merge, blocks), format="csr")


def permuted(matrix: sparse.csr_array, order: np.ndarray) -> sparse.csr_array:
    """The matrix with its nodes in another order."""
    rows = matrix[order]
    positions = np.argsort(order).astype(matrix.indices.dtype)
    return sparse.csr_array((rows.data, positions[rows.indices], rows.indptr), rows.shape)


def _strongest_groups(
    matrix: sparse.csr_array, sizes: np.ndarray, runner: Runner, apart: bool
) -> np.ndarray:
    """Group each node with its strongest neighbour."""
    n_nodes = len(sizes)
    # A large neighbour counts for less, which keeps the groups even. The jitter breaks ties,
    # which would otherwise chain a regular graph into one group.
    jitter = np.random.default_rng(0).uniform(1, 1.001, n_nodes)
    appeal = jitter / sizes

    blocks = row_blocks(n_nodes, matrix.nnz / n_nodes, 2**17)
    found = runner.map(lambda block: _strongest_neighbors(matrix, appeal, block), blocks)
    partners = np.concatenate(found)
    isolated = np.flatnonzero(partners < 0)
    if apart:
        partners[isolated] = isolated
    else:
        partners[isolated] = isolated[:1]

    links = membership(partners)
    links.resize(matrix.shape)
    _, groups = connected_components(links, directed=False)
    return groups


def _strongest_neighbors(matrix: sparse.csr_array, appeal: np.ndarray, block: slice) -> np.ndarray:
    """For each node of a block, the neighbour with the largest weight times `appeal`, or -1."""
    row_starts = matrix.indptr[block.start : block.stop + 1]
    entries = slice(row_starts[0], row_starts[-1])
    counts = np.diff(row_starts)
    rows = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    columns = matrix.indices[entries]

    strengths = np.abs(matrix.data[entries]) * appeal.take(columns)
    strengths[columns == rows + block.start] = 0

    strongest = np.zeros(len(counts))
    if len(strengths):
        has_entries = counts > 0
        offsets = row_starts[:-1][has_entries] - row_starts[0]
        strongest[has_entries] = np.maximum.reduceat(strengths, offsets)
    # No strength is negative, so a row of zeros then matches none of its entries.
    strongest[strongest == 0] = -1

    best = np.flatnonzero(strengths == np.repeat(strongest, counts))
    partners = np.full(len(counts), -1, dtype=np.int32)
    partners[rows[best]] = columns[best]
    return partners
