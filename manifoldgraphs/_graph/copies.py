"""Copies and blank rows, which become one point on the way in and rows again on the way out.

The search and the affinities see only distinct points. `Copies` says which rows each point stands
for, and turns edges between points into edges between rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._inputs.types import Matrix
from .._inputs.weights import compact
from .neighbors import Neighbors, choices_matrix
from .space import squared_norms

SAME = 1e-13  # Rows closer than this share of their length are one point.

_ANCHORS = 8  # How many rows of its group a copy is tied to.

_JUMP = 2  # Other rows are at least this many times as far from near-copies as those lie apart.
_LEAST_ODDS = 200  # Against a jump in distance that comes by chance.
_LEAST_SHARE = 0.1  # Fewer rows with near-copies change too little to be worth a second search.


@dataclass(frozen=True, eq=False)
class Copies:
    """The rows that count as one point. Points are numbered in the order of their first rows.

    Attributes
    ----------
    first : ndarray
        For each point, its first row.
    inverse : ndarray
        For each row, its point.
    blank : int
        The point of all the rows without content, or -1. They get no edges, even to each other.
    """

    first: np.ndarray
    inverse: np.ndarray
    blank: int = -1

    @classmethod
    def of_keys(cls, keys: np.ndarray) -> "Copies":
        """One point for the rows that share a key."""
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return cls.of_leaders(first[inverse])

    @classmethod
    def of_leaders(cls, leaders: np.ndarray) -> "Copies":
        """One point for the rows that have the same first row, which `leaders` gives for each."""
        is_first = leaders == np.arange(len(leaders))
        numbers = np.cumsum(is_first) - 1
        return cls(np.flatnonzero(is_first), numbers[leaders])

    @property
    def n_points(self) -> int:
        return len(self.first)

    @property
    def n_rows(self) -> int:
        return len(self.inverse)

    @property
    def blank_rows(self) -> np.ndarray:
        """A mask of the rows without content."""
        return self.inverse == self.blank

    def with_blank(self, is_blank: np.ndarray) -> "Copies":
        """Set some rows apart as blank, even where their filled gaps equal another row's values."""
        if not is_blank.any():
            return self
        apart = Copies.of_keys(np.where(is_blank, -1, self.inverse))
        return Copies(apart.first, apart.inverse, int(apart.inverse[is_blank.argmax()]))

    def merged(self, keys: np.ndarray) -> "Copies":
        """Join the points that share a key of 0 or more. The blank point joins no other."""
        return Copies.of_keys(keys[self.inverse]).with_blank(self.blank_rows)

    def without_blank_edges(self, weights: sparse.csr_array) -> sparse.csr_array:
        """The weights among the points, less those from and to the blank one."""
        if self.blank < 0:
            return weights
        kept = sparse.diags_array(1.0 * (np.arange(self.n_points) != self.blank))
        return sparse.csr_array(kept @ weights @ kept)

    def expand_adjacency(self, weights: sparse.csr_array) -> sparse.csr_array:
        """Spread symmetric weights among the points over all rows.

        The first row of a point keeps its edges. Each copy is tied to the first few rows of its
        group: one alone would, if labelled, overrule the others' labels, and ties to all would be
        quadratic. The ties between any two copies are together as strong as the point's edges.
        """
        if self.n_points == self.n_rows:
            return compact(weights)
        sizes = np.bincount(self.inverse)
        heaviest = weights.data.max(initial=0) or 1
        strengths = np.maximum(weights.sum(axis=1), heaviest)
        strengths *= 2 / np.minimum(sizes, _ANCHORS)

        # List the rows group by group, with each one's place in its group.
        listed = np.argsort(self.inverse, kind="stable")
        points = self.inverse[listed]
        group_starts = (np.cumsum(sizes) - sizes)[points]
        places = np.arange(self.n_rows) - group_starts
        places[points == self.blank] = 0

        edges = weights.tocoo()
        rows = [self.first[edges.row]]
        columns = [self.first[edges.col]]
        values = [edges.data]
        for place in range(_ANCHORS):
            is_later = places > place
            copies = listed[is_later]
            anchors = listed[group_starts[is_later] + place]
            ties = strengths[points[is_later]].astype(weights.dtype)
            rows += [copies, anchors]
            columns += [anchors, copies]
            values += [ties, ties]
        ends = np.concatenate(rows), np.concatenate(columns)
        return compact(sparse.coo_array((np.concatenate(values), ends), (self.n_rows,) * 2))

    def expand_new_edges(
        self, edges: sparse.csr_array, equal_points: np.ndarray, is_blank: np.ndarray
    ) -> sparse.csr_array:
        """Turn new rows' edges to the points into edges to the points' first rows.

        `equal_points` has the point that each new row equals, or -1. Such a row is joined to that
        point alone. A new row that `is_blank` is joined to none. `edges` is overwritten.
        """
        is_known = equal_points >= 0
        edges.data[np.repeat(is_known | is_blank, np.diff(edges.indptr))] = 0
        if is_known.any():
            weights = np.where(is_blank, 0.0, 1.0)
            edges = edges + choices_matrix(equal_points[:, None], weights[:, None], self.n_points)
        edges.data[edges.indices == self.blank] = 0
        return move_columns(edges, self.first, self.n_rows)


def move_columns(edges: sparse.csr_array, places: np.ndarray, n_columns: int) -> sparse.csr_array:
    """Move column j to ``places[j]`` in a wider matrix, which reuses the memory of `edges`."""
    arrays = edges.data, places[edges.indices], edges.indptr
    return compact(sparse.csr_array(arrays, (edges.shape[0], n_columns)))


def fingerprints(points: Matrix) -> np.ndarray:
    """For each row, its position along one fixed direction, and its length."""
    direction = np.random.default_rng(0).standard_normal(points.shape[1])
    direction /= np.linalg.norm(direction)
    points = points.astype(np.float64, copy=False)
    return np.column_stack([points @ direction, np.sqrt(squared_norms(points))])


def find_copies(
    prints: np.ndarray,
    slack: float,
    pair_distances: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> Copies:
    """The rows that are equal up to rounding, from their `fingerprints`.

    `slack` is added to each length, for rounding that happened before centring.
    """
    # Equal rows are next to each other along the direction, so only such pairs are measured.
    order = np.argsort(prints[:, 0], kind="stable")
    positions, lengths = prints[order].T
    tolerance = SAME * (lengths[1:] + slack)
    close = np.flatnonzero(np.diff(positions) <= tolerance)
    if len(close):
        distances = pair_distances(order[close], order[close + 1])
        close = close[distances <= tolerance[close]]

    starts_a_run = np.ones(len(order), dtype=bool)
    starts_a_run[close + 1] = False
    first_of_run = np.minimum.reduceat(order, np.flatnonzero(starts_a_run))
    leaders = np.empty_like(order)
    leaders[order] = first_of_run[np.cumsum(starts_a_run) - 1]
    return Copies.of_leaders(leaders)


def linked_groups(indices: np.ndarray, is_link: np.ndarray) -> np.ndarray:
    """The connected component of each point, where `is_link` marks neighbours in `indices`."""
    points, places = np.nonzero(is_link)
    ends = points, indices[points, places]
    links = sparse.coo_array((np.ones(len(points), bool), ends), (len(indices),) * 2)
    return connected_components(links)[1]


def near_copy_radius(distances: np.ndarray) -> float:
    """The distance that parts near-copies from other rows, or 0 if there are few.

    Each row of `distances` is sorted, and jumps after the m-th if a point has m near-copies.
    """
    logs = np.log(np.maximum(distances, np.finfo(np.float64).tiny))
    jumps = np.diff(logs, axis=1)
    # Along a line, the odds against a jump by a factor f after the m-th neighbour are f**m.
    counts = np.arange(1, logs.shape[1])
    least_factors = np.maximum(_JUMP, _LEAST_ODDS ** (1 / counts))
    jumps[jumps < np.log(least_factors)] = 0
    rows = np.flatnonzero(jumps.any(axis=1))
    if len(rows) < _LEAST_SHARE * len(distances):
        return 0.0
    places = jumps[rows].argmax(axis=1)
    midpoints = logs[rows, places] + jumps[rows, places] / 2
    return float(np.exp(np.median(midpoints)))


def group_near_copies(found: Neighbors, radius: float, most: int) -> np.ndarray:
    """A key for each point, shared by at most `most` that `radius` links and that stand apart."""
    is_close = found.distances < radius
    groups = linked_groups(found.indices, is_close)
    sizes = np.bincount(groups)
    widths = np.zeros(len(sizes))
    np.maximum.at(widths, groups, found.distances.max(axis=1, where=is_close, initial=0))
    is_outside = groups[found.indices] != groups[:, None]
    gaps = np.full(len(sizes), np.inf)
    np.minimum.at(gaps, groups, found.distances.min(axis=1, where=is_outside, initial=np.inf))
    stands_apart = (gaps >= _JUMP * widths) & (sizes <= most)
    own_keys = len(sizes) + np.arange(len(groups))
    return np.where(stands_apart[groups], groups, own_keys)
