"""A cell's product read the other way: its own points, offered to the guests listed in it.

A pair is then found if either point is listed in the other's cell, so half the listings will do.
"""

from typing import NamedTuple

import numpy as np

from .._inputs.blocks import row_blocks
from .._inputs.features import Matrix
from .exact import ROUGH, Neighbors, ProductFinder, nearest, pair_squares, pop_smallest, rank


class Offers(NamedTuple):
    """For each of the `guests`, some points that may be among its nearest."""

    guests: np.ndarray
    indices: np.ndarray
    squares: np.ndarray


def offer_count(k: int) -> int:
    """How many points one cell offers a guest: few of its k nearest lie in any one other cell."""
    return -(-k // 3)


class _KeepingFinder(ProductFinder):
    """Keeps the scores that it computes, in the order of its queries."""

    kept: list[np.ndarray]

    def scores(self, queries: Matrix) -> np.ndarray:
        self.kept.append(super().scores(queries))
        return self.kept[-1]


def search_and_offer(members: np.ndarray, own: np.ndarray, k: int) -> tuple[Neighbors, Offers]:
    """The k nearest members of each of ``members[own]``, and their offers to the others."""
    finder, count = _KeepingFinder(members, np.float32), offer_count(k)
    guests = np.delete(np.arange(len(members)), own)
    found, offered, offered_squares = [], [], []
    for block in row_blocks(len(own), finder.cost(k)):
        rows, finder.kept = own[block], []
        found.append(nearest(finder, members[rows], k, ROUGH))
        # Rows in doubt were scored again, after all had been scored once.
        squares = np.concatenate(finder.kept)[: len(rows)].T[guests]
        squares += finder.norms[rows]
        best, squares = pop_smallest(squares, min(count, len(rows)))
        offered.append(rows[best])
        offered_squares.append(squares)

    indices, squares = np.hstack(offered), np.hstack(offered_squares, dtype=np.float64)
    best = np.argsort(squares, axis=1, kind="stable")[:, :count]
    indices, squares = (np.take_along_axis(table, best, axis=1) for table in (indices, squares))
    error = finder.rounding * (finder.norms[guests, None] + finder.norms[indices])
    i, j = np.nonzero(error > ROUGH * squares)
    squares[i, j] = pair_squares(members, guests[i], members, indices[i, j])
    return Neighbors.join(found), Offers(guests.astype(np.int32), indices.astype(np.int32), squares)


def accept(found: Neighbors, offers: Offers) -> None:
    """Put into `found` the offers that are new, and nearer than a guest's farthest neighbour."""
    i, j = np.nonzero(offers.squares < found.distances[offers.guests, -1:] ** 2)
    new = (found.indices[offers.guests[i]] != offers.indices[i, j, None]).all(axis=1)
    good = np.zeros(offers.indices.shape, dtype=bool)
    good[i[new], j[new]] = True
    takers = np.unique(i[new])
    rows, squares = offers.guests[takers], np.where(good[takers], offers.squares[takers], np.inf)
    merged = rank(
        np.hstack([found.indices[rows], offers.indices[takers]]),
        np.hstack([found.distances[rows] ** 2, squares]),
    )
    k = found.indices.shape[1]
    found.indices[rows], found.distances[rows] = merged.indices[:, :k], merged.distances[:, :k]
