"""Reverse neighbours: a cell's product also tells its other members of near points in it.

A pair is then found if either point is listed in the other's cell, so half the listings will do.
"""

from typing import NamedTuple

import numpy as np

from .._inputs.features import Matrix
from .._utils.blocks import row_blocks
from .exact import ROUGH, Neighbors, ProductFinder, nearest, pair_squares, pop_smallest, rank


class ReverseNeighbors(NamedTuple):
    """For each of the `others`, some points that may be among its nearest."""

    others: np.ndarray
    indices: np.ndarray
    squares: np.ndarray


def reverse_count(k: int) -> int:
    """How many points a cell proposes to a member: few of its k nearest lie in one other cell."""
    return -(-k // 3)


class _KeepingFinder(ProductFinder):
    """Keeps the scores that it computes, in the order of its queries."""

    kept: list[np.ndarray]

    def scores(self, queries: Matrix) -> np.ndarray:
        self.kept.append(super().scores(queries))
        return self.kept[-1]


def search_both_ways(
    members: np.ndarray, own: np.ndarray, k: int
) -> tuple[Neighbors, ReverseNeighbors]:
    """The k nearest members of each of ``members[own]``, and the others' reverse neighbours."""
    finder, count = _KeepingFinder(members, np.float32), reverse_count(k)
    others = np.delete(np.arange(len(members)), own)
    found, proposed, proposed_squares = [], [], []
    for block in row_blocks(len(own), finder.cost(k)):
        rows, finder.kept = own[block], []
        found.append(nearest(finder, members[rows], k, ROUGH))
        # Rows in doubt were scored again, after all had been scored once.
        squares = np.concatenate(finder.kept)[: len(rows)].T[others]
        squares += finder.norms[rows]
        best, squares = pop_smallest(squares, min(count, len(rows)))
        proposed.append(rows[best])
        proposed_squares.append(squares)

    indices, squares = np.hstack(proposed), np.hstack(proposed_squares, dtype=np.float64)
    best = np.argsort(squares, axis=1, kind="stable")[:, :count]
    indices, squares = (np.take_along_axis(table, best, axis=1) for table in (indices, squares))
    error = finder.rounding * (finder.norms[others, None] + finder.norms[indices])
    i, j = np.nonzero(error > ROUGH * squares)
    squares[i, j] = pair_squares(members, others[i], members, indices[i, j])
    return Neighbors.join(found), ReverseNeighbors(
        others.astype(np.int32), indices.astype(np.int32), squares
    )


def merge_reverse(found: Neighbors, candidates: ReverseNeighbors) -> None:
    """Put into `found` the candidates that are new, and nearer than the farthest neighbour."""
    i, j = np.nonzero(candidates.squares < found.distances[candidates.others, -1:] ** 2)
    new = (found.indices[candidates.others[i]] != candidates.indices[i, j, None]).all(axis=1)
    good = np.zeros(candidates.indices.shape, dtype=bool)
    good[i[new], j[new]] = True
    improved = np.unique(i[new])
    rows, squares = (
        candidates.others[improved],
        np.where(good[improved], candidates.squares[improved], np.inf),
    )
    merged = rank(
        np.hstack([found.indices[rows], candidates.indices[improved]]),
        np.hstack([found.distances[rows] ** 2, squares]),
    )
    k = found.indices.shape[1]
    found.indices[rows], found.distances[rows] = merged.indices[:, :k], merged.distances[:, :k]
