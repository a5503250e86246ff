"""Approximate search of dense rows: k-means cells, with each point listed in its few nearest.

A point's nearest cell is its home. A query is answered exactly among the points listed in its
home, by one matrix product a cell. Cells need nothing from each other, so they are also the unit
of work on a cluster.

The product also tells a cell's guests, whose homes are elsewhere, of near points in it. With these
reverse neighbours, a pair is found if either point is listed in the other's home, so half the
listings will do. Without them, a search of 50,000 images of 784 pixels takes 1.6 times as long.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.utils.extmath import randomized_svd

from .._inputs.types import Matrix
from .._utils.blocks import Runner, one_blas_thread, row_blocks
from .exact import ROUGH, ProductFinder, nearest
from .neighbors import Neighbors, pair_squares, pop_smallest, rank
from .space import SAMPLE_ROWS, sample_rows, squared_norms, without_outliers
from .stores import Store, take

GOAL_RECALL = 0.96  # A point above 95%, for the error of its estimate.

_MOST_LISTINGS = 12  # Bounds the time on data without structure.
_CELL_POINTS = 160  # About the smallest cell whose product runs at full speed.
_ROUTING_DIMENSIONS = 48  # Enough to find a cell; the search within it uses all.
_POINTS_PER_CENTRE = 24  # Enough to place a centre roughly.
_LLOYD_STEPS = 5  # Cells need only be compact, not optimal.
_FARTHEST = 1e12  # The square of such a coordinate still fits float32.
# In fewer dimensions, choosing reverse neighbours costs more than the products that they save.
_REVERSE_DIMENSIONS = 256


class ReverseNeighbors(NamedTuple):
    """For each guest of a cell, some points that may be among its nearest, and the squares."""

    guests: np.ndarray
    indices: np.ndarray
    squares: np.ndarray


class CellAnswer(NamedTuple):
    """What one cell found, as positions among its members."""

    found: Neighbors
    reverse: ReverseNeighbors | None = None


class InvertedFile:
    """Cells over a store, each point listed in as many as it takes to reach `GOAL_RECALL`.

    `probes` are some points, and `truth` their true neighbours.
    """

    def __init__(
        self, store: Store, probes: np.ndarray, truth: np.ndarray, runner: Runner, seed: int
    ) -> None:
        self._store = store
        self._runner = runner
        self._router = Router.fit(store, runner, seed)
        n_cells = len(self._router.centres)

        trials = np.column_stack([probes, truth])
        route = partial(self._router.route, count=min(_MOST_LISTINGS, n_cells))
        routes = take(store, trials.ravel(), route).reshape(*trials.shape, -1)

        route = partial(self._router.route, count=_listings_needed(routes, n_reverse=0))
        cells = np.concatenate(store.map_blocks(route, n_cells, "Sorting into cells"))
        self._homes = _listing(cells[:, :1], n_cells)
        self._listed = _listing(cells, n_cells)

        # New rows get no reverse neighbours, so only the points' own search has fewer listings.
        self._both_ways = store.shape[1] > _REVERSE_DIMENSIONS
        self._hosted = self._listed
        if self._both_ways:
            fewer = _listings_needed(routes, reverse_count(trials.shape[1]))
            self._hosted = _listing(cells[:, :fewer], n_cells)

    @property
    def order(self) -> np.ndarray:
        """All points, cell by cell."""
        return self._homes.indices

    def search(self, k: int) -> Neighbors:
        """The k nearest points of each point, itself included."""
        search = partial(_search_cell, k=k, both_ways=self._both_ways)
        return self._answer(search, np.searchsorted, self._homes, self._hosted, k)

    def query(self, queries: np.ndarray, k: int) -> Neighbors:
        """The k nearest points of each new row."""
        n_cells = len(self._router.centres)
        blocks = [queries[block] for block in row_blocks(len(queries), n_cells)]
        routes = self._runner.map(partial(self._router.route, count=1), blocks)
        homes = _listing(np.concatenate(routes), n_cells)
        search = partial(_query_cell, k=k)
        return self._answer(search, lambda _, rows: queries[rows], homes, self._listed, k)

    def _answer(
        self,
        search: Callable[[np.ndarray, np.ndarray], CellAnswer],
        pose: Callable[[np.ndarray, np.ndarray], np.ndarray],
        homes: sparse.csr_array,
        listed: sparse.csr_array,
        k: int,
    ) -> Neighbors:
        """Run `search` in each cell that is some queries' home, and join the answers.

        It gets the members' points, and the queries in the form ``pose(members, queries)``.
        """
        cells = np.flatnonzero(np.diff(homes.indptr)).tolist()
        queries = [_in_cell(homes, cell) for cell in cells]
        members = [self._members(listed, cell, k) for cell in cells]
        jobs = [(own, pose(own, rows)) for own, rows in zip(members, queries, strict=True)]
        found = Neighbors.empty(homes.shape[1], k)

        # Each answer is written as it comes, or together they would take as much memory again.
        def write(job: int, answer: CellAnswer) -> ReverseNeighbors | None:
            indices = members[job][answer.found.indices]
            found.put(queries[job], Neighbors(indices, answer.found.distances))
            return answer.reverse

        offers = self._store.map_jobs(search, jobs, "Searching", write)
        for own, offer in zip(members, offers, strict=True):
            if offer is not None:
                renumbered = ReverseNeighbors(own[offer.guests], own[offer.indices], offer.squares)
                _merge_reverse(found, renumbered)
        return found

    def _members(self, listed: sparse.csr_array, cell: int, k: int) -> np.ndarray:
        """The points listed in a cell, and in the nearest cells too while they are under k."""
        members = _in_cell(listed, cell)
        if len(members) < k:
            centres = self._router.centres
            for other in np.argsort(squared_norms(centres - centres[cell]), kind="stable"):
                members = np.union1d(members, _in_cell(listed, other))
                if len(members) >= k:
                    break
        return members


def _listing(cells: np.ndarray, n_cells: int) -> sparse.csr_array:
    """From each point's cells to one row a cell, whose indices are its points in rising order."""
    n_points, width = cells.shape
    dtype = np.int32 if cells.size < 2**31 else np.int64
    starts = np.arange(n_points + 1, dtype=dtype) * width
    ones = np.ones(cells.size, dtype=np.int8)
    return sparse.csc_array((ones, cells.ravel(), starts), (n_cells, n_points)).tocsr()


def _in_cell(listing: sparse.csr_array, cell: int) -> np.ndarray:
    return listing.indices[listing.indptr[cell] : listing.indptr[cell + 1]]


def _listings_needed(routes: np.ndarray, n_reverse: int) -> int:
    """The fewest listings that reach the goal, if a cell gives a guest `n_reverse` neighbours.

    ``routes[i]`` has the nearest cells of a probe, and then of each of its true neighbours.
    """
    probes = routes[:, :1]
    neighbors = routes[:, 1:]
    in_probes_home = neighbors == probes[:, :, :1]
    hosts_probe = neighbors[:, :, :1] == probes
    is_offered = hosts_probe & (hosts_probe.cumsum(axis=1) <= n_reverse)
    is_found = np.logical_or.accumulate(in_probes_home | is_offered, axis=2)
    recalls = is_found.mean(axis=(0, 1))
    needed = 1 + int((recalls < GOAL_RECALL).sum())
    # Along a curve one listing can reach the goal, but then no edge would join two cells.
    return min(max(needed, 2), routes.shape[2])


@dataclass(frozen=True)
class Router:
    """Finds a point's nearest cells, along the leading principal axes."""

    basis: np.ndarray | None
    centres: np.ndarray

    @classmethod
    def fit(cls, store: Store, runner: Runner, seed: int) -> "Router":
        """Place the cells' centres by a few steps of k-means on a sample."""
        n_points, dimension = store.shape
        basis = None
        if dimension > 1.5 * _ROUTING_DIMENSIONS:
            basis = _routing_axes(take(store, sample_rows(n_points, SAMPLE_ROWS // 2, seed)))

        # Cells grow with the data, or finding a point's cells would outweigh the search.
        cell_points = max(_CELL_POINTS, np.sqrt(n_points) / 3)
        n_cells = max(int(n_points / cell_points), 1)
        rows = sample_rows(n_points, _POINTS_PER_CENTRE * n_cells, seed)
        sample = take(store, rows, cls(basis, np.empty(0)).project)
        starts = sample_rows(len(sample), n_cells, seed)
        if _suits_float32(sample[starts]):
            sample = sample.astype(np.float32)
        centres = _lloyd(sample, sample[starts], runner)
        # In a tree's order, cells that are numbered alike are near each other.
        return cls(basis, centres[KDTree(centres, leafsize=1).indices])

    def project(self, points: np.ndarray) -> np.ndarray:
        """The points in the coordinates of the centres."""
        if self.basis is not None:
            points = points @ self.basis
        return np.clip(points, -_FARTHEST, _FARTHEST).astype(self.centres.dtype, copy=False)

    def route(self, points: np.ndarray, count: int) -> np.ndarray:
        """The `count` nearest cells of each point, nearest first."""
        return _nearest_centres(self.project(points), self._scorer, count)

    @cached_property
    def _scorer(self) -> np.ndarray:
        return _scorer(self.centres)


def _routing_axes(sample: np.ndarray) -> np.ndarray:
    sample = without_outliers(sample)
    with one_blas_thread():
        sample -= sample.mean(axis=0)
        _, _, components = randomized_svd(sample, _ROUTING_DIMENSIONS, n_iter=2, random_state=0)
    return components.T


def _suits_float32(centres: np.ndarray) -> bool:
    """Whether float32 tells nearly every centre from the next. Tight, far clusters defeat it."""
    some = centres[sample_rows(len(centres), 100)]
    with one_blas_thread():
        gaps = nearest(ProductFinder(centres), some, min(2, len(centres))).distances[:, -1]
    is_too_close = gaps**2 < 1e-4 * squared_norms(some) + 1e-28
    return bool(is_too_close.mean() < 0.03)


def _lloyd(sample: np.ndarray, centres: np.ndarray, runner: Runner) -> np.ndarray:
    """Lloyd's algorithm. A centre that has no points stays where it is."""
    blocks = [sample[block] for block in row_blocks(len(sample), len(centres), 2**18)]
    for _ in range(_LLOYD_STEPS):
        homes = runner.map(partial(_nearest_centres, scorer=_scorer(centres), count=1), blocks)
        members = _listing(np.concatenate(homes), len(centres))
        sizes = np.diff(members.indptr)[:, None]
        means = members @ sample / np.maximum(sizes, 1)
        centres = np.where(sizes, means, centres).astype(sample.dtype)
    return centres


def _scorer(centres: np.ndarray) -> np.ndarray:
    """The matrix that maps (x, 1) to its squared distances from the centres, less a constant."""
    return np.ascontiguousarray(np.vstack([-2 * centres.T, squared_norms(centres)]))


def _nearest_centres(points: np.ndarray, scorer: np.ndarray, count: int) -> np.ndarray:
    scores = np.column_stack([points, np.ones(len(points), points.dtype)]) @ scorer
    cells, _ = pop_smallest(scores, count)
    return cells


def _centre(members: np.ndarray) -> np.ndarray:
    """Move the members to the origin, where float32 is most precise, and say by how much.

    That is safe in place, since a store hands each job its own copy.
    """
    few = members[:: max(len(members) // 32, 1)]
    centre = without_outliers(few, 0.5).mean(axis=0)
    members -= centre
    return centre


def _query_cell(members: np.ndarray, queries: np.ndarray, k: int) -> CellAnswer:
    centre = _centre(members)
    return CellAnswer(nearest(ProductFinder(members, np.float32), queries - centre, k))


def _search_cell(members: np.ndarray, own: np.ndarray, k: int, both_ways: bool) -> CellAnswer:
    """The neighbours of ``members[own]``, whose home this cell is."""
    _centre(members)
    if both_ways:
        return search_both_ways(members, own, k)
    return CellAnswer(nearest(ProductFinder(members, np.float32), members[own], k, ROUGH))


def reverse_count(k: int) -> int:
    """How many points a cell offers to a guest: few of its k nearest lie in one other cell."""
    return -(-k // 3)


class _KeepingFinder(ProductFinder):
    """Keeps the scores that it computes, in the order of its queries."""

    kept: list[np.ndarray]

    def scores(self, queries: Matrix) -> np.ndarray:
        self.kept.append(super().scores(queries))
        return self.kept[-1]


def search_both_ways(members: np.ndarray, own: np.ndarray, k: int) -> CellAnswer:
    """The k nearest members of each of ``members[own]``, and the guests' reverse neighbours."""
    finder = _KeepingFinder(members, np.float32)
    count = reverse_count(k)
    guests = np.delete(np.arange(len(members)), own)
    found = []
    offered = []
    offered_squares = []
    for block in row_blocks(len(own), finder.cost(k)):
        rows = own[block]
        finder.kept = []
        found.append(nearest(finder, members[rows], k, ROUGH))
        # All rows are scored once, before those in doubt are scored again.
        scores = np.concatenate(finder.kept)[: len(rows)]
        squares = scores.T[guests]
        squares += finder.norms[rows]
        best, squares = pop_smallest(squares, min(count, len(rows)))
        offered.append(rows[best])
        offered_squares.append(squares)

    squares = np.hstack(offered_squares, dtype=np.float64)
    best = np.argsort(squares, axis=1, kind="stable")[:, :count]
    indices = np.take_along_axis(np.hstack(offered), best, axis=1)
    squares = np.take_along_axis(squares, best, axis=1)

    error = finder.rounding * (finder.norms[guests, None] + finder.norms[indices])
    rows, places = np.nonzero(error > ROUGH * squares)
    squares[rows, places] = pair_squares(members, guests[rows], members, indices[rows, places])
    reverse = ReverseNeighbors(guests.astype(np.int32), indices.astype(np.int32), squares)
    return CellAnswer(Neighbors.join(found), reverse)


def _merge_reverse(found: Neighbors, offers: ReverseNeighbors) -> None:
    """Put into `found` the offers that are new, and nearer than the farthest neighbour."""
    is_useful = offers.squares < found.distances[offers.guests, -1:] ** 2
    rows, places = np.nonzero(is_useful)
    known = found.indices[offers.guests[rows]]
    is_new = (known != offers.indices[rows, places, None]).all(axis=1)
    is_useful[rows, places] = is_new

    improved = np.unique(rows[is_new])
    guests = offers.guests[improved]
    squares = np.where(is_useful[improved], offers.squares[improved], np.inf)
    merged = rank(
        np.hstack([found.indices[guests], offers.indices[improved]]),
        np.hstack([found.distances[guests] ** 2, squares]),
    )
    found.put(guests, merged.head(found.indices.shape[1]))
