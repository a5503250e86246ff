"""Approximate search: k-means cells, with each point listed in its few nearest.

A query is answered exactly among the points listed in its own cell, by one matrix product a cell.
Cells need nothing from each other, so they are also the unit of work on a cluster.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.utils.extmath import randomized_svd

from .._inputs.features import Matrix
from .._utils.blocks import Runner, one_blas_thread, row_blocks
from .exact import ROUGH, ProductFinder, nearest
from .neighbors import Neighbors, pair_squares, pop_smallest, rank
from .space import SAMPLE_ROWS, sample_rows, squared_norms, without_outliers
from .stores import Store, take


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


GOAL_RECALL = 0.96  # A point above 95%, for the error of its estimate.

_MOST_LISTINGS = 12  # Bounds the time on data without structure.
_CELL_POINTS = 160  # About the smallest cell whose product runs at full speed.
_ROUTING_DIMENSIONS = 48  # Enough to find a cell; the search within it uses all.
_POINTS_PER_CENTRE = 24  # Enough to place a centre roughly.
_LLOYD_STEPS = 5  # Cells need be compact, not optimal.
_FARTHEST = 1e12  # Its square still fits float32.
# In fewer dimensions, choosing reverse neighbours costs more than the products that they save.
_REVERSE_DIMENSIONS = 256


@dataclass(frozen=True)
class Router:
    """Finds a point's nearest cells, along the leading principal axes."""

    basis: np.ndarray | None
    centres: np.ndarray

    def project(self, points: np.ndarray) -> np.ndarray:
        points = points if self.basis is None else points @ self.basis
        return np.clip(points, -_FARTHEST, _FARTHEST).astype(self.centres.dtype, copy=False)

    def route(self, points: np.ndarray, count: int) -> np.ndarray:
        """The `count` nearest cells of each point, nearest first."""
        return _nearest_centres(self.project(points), self._scorer, count)

    @cached_property
    def _scorer(self) -> np.ndarray:
        return _scorer(self.centres)


def _scorer(centres: np.ndarray) -> np.ndarray:
    """The matrix that maps (x, 1) to its squared distances from the centres, less a constant."""
    return np.ascontiguousarray(np.vstack([-2 * centres.T, squared_norms(centres)]))


def _nearest_centres(points: np.ndarray, scorer: np.ndarray, count: int) -> np.ndarray:
    scores = np.column_stack([points, np.ones(len(points), points.dtype)]) @ scorer
    return pop_smallest(scores, count)[0]


def _fit_router(store: Store, runner: Runner, seed: int) -> Router:
    n_points, dimension = store.shape
    basis = None
    if dimension > 1.5 * _ROUTING_DIMENSIONS:
        sample = without_outliers(take(store, sample_rows(n_points, SAMPLE_ROWS // 2, seed)))
        with one_blas_thread():
            sample -= sample.mean(axis=0)
            basis = randomized_svd(sample, _ROUTING_DIMENSIONS, n_iter=2, random_state=0)[2].T
    router = Router(basis, np.empty(0))

    # Cells grow with the data, or finding a point's cells would outweigh the search.
    n_cells = max(int(n_points / max(_CELL_POINTS, np.sqrt(n_points) / 3)), 1)
    sample = take(store, sample_rows(n_points, _POINTS_PER_CENTRE * n_cells, seed), router.project)
    centres = sample[sample_rows(len(sample), n_cells, seed)]
    if _suits_float32(centres):
        sample, centres = sample.astype(np.float32), centres.astype(np.float32)
    blocks = [sample[block] for block in row_blocks(len(sample), n_cells, 2**18)]
    for _ in range(_LLOYD_STEPS):
        homes = runner.map(partial(_nearest_centres, scorer=_scorer(centres), count=1), blocks)
        members = _listing(np.concatenate(homes), n_cells)
        sizes = np.diff(members.indptr)[:, None]
        centres = np.where(sizes, members @ sample / np.maximum(sizes, 1), centres)
        centres = centres.astype(sample.dtype)
    # In a tree's order, cells that are numbered alike are near each other.
    return replace(router, centres=centres[KDTree(centres, leafsize=1).indices])


def _suits_float32(centres: np.ndarray) -> bool:
    """Whether float32 tells nearly every centre from the next. Tight, far clusters defeat it."""
    some = centres[sample_rows(len(centres), 100)]
    with one_blas_thread():
        gaps = nearest(ProductFinder(centres), some, min(2, len(centres))).distances[:, -1]
    return bool(np.mean(gaps**2 < 1e-4 * squared_norms(some) + 1e-28) < 0.03)


def _listing(cells: np.ndarray, n_cells: int) -> sparse.csr_array:
    """One row a cell, whose indices are the points that name it, in rising order."""
    dtype = np.int32 if cells.size < 2**31 else np.int64
    starts = np.arange(len(cells) + 1, dtype=dtype) * cells.shape[1]
    ones = np.ones(cells.size, dtype=np.int8)
    return sparse.csc_array((ones, cells.ravel(), starts), (n_cells, len(cells))).tocsr()


def _row(listing: sparse.csr_array, cell: int) -> np.ndarray:
    return listing.indices[listing.indptr[cell] : listing.indptr[cell + 1]]


def _centre(members: np.ndarray) -> np.ndarray:
    """Move the members to the origin, where float32 is most precise, and say by how much."""
    centre = without_outliers(members[:: max(len(members) // 32, 1)], 0.5).mean(axis=0)
    members -= centre  # A store hands each job its own copy.
    return centre


def _query_cell(members: np.ndarray, queries: np.ndarray, k: int) -> tuple[Neighbors, None]:
    queries = queries - _centre(members)
    return nearest(ProductFinder(members, np.float32), queries, k), None


def _search_cell(
    members: np.ndarray, own: np.ndarray, k: int, both_ways: bool
) -> tuple[Neighbors, ReverseNeighbors | None]:
    _centre(members)
    if both_ways:
        return search_both_ways(members, own, k)
    return nearest(ProductFinder(members, np.float32), members[own], k, ROUGH), None


def _listings_needed(routes: np.ndarray, proposed: int) -> int:
    """The fewest listings that reach the goal, if a cell gives that many reverse neighbours.

    ``routes[i]`` has the nearest cells of a probe, and then of each of its true neighbours.
    """
    probes, neighbors = routes[:, :1], routes[:, 1:]
    listed, hosting = neighbors == probes[:, :, :1], neighbors[:, :, :1] == probes
    found = listed | (hosting & (hosting.cumsum(axis=1) <= proposed))
    recalls = np.logical_or.accumulate(found, axis=2).mean(axis=(0, 1))
    return min(1 + int((recalls < GOAL_RECALL).sum()), routes.shape[2])


class InvertedFile:
    """Cells over a store, each point listed in as many as it takes to reach `GOAL_RECALL`.

    `probes` are some points, and `truth` their true neighbours.
    """

    def __init__(
        self, store: Store, probes: np.ndarray, truth: np.ndarray, runner: Runner, seed: int
    ) -> None:
        self._store, self._runner = store, runner
        self._router = _fit_router(store, runner, seed)
        n_cells = len(self._router.centres)

        route = partial(self._router.route, count=min(_MOST_LISTINGS, n_cells))
        routes = take(store, np.column_stack([probes, truth]).ravel(), route)
        routes = routes.reshape(len(probes), 1 + truth.shape[1], -1)
        # New rows get no reverse neighbours, so they need all the listings.
        listings = _listings_needed(routes, 0)
        route = partial(self._router.route, count=listings)
        cells = np.concatenate(store.map_blocks(route, n_cells, "Sorting into cells"))
        self._listed, self._homes = _listing(cells, n_cells), _listing(cells[:, :1], n_cells)

        self._both_ways, self._hosted = store.shape[1] > _REVERSE_DIMENSIONS, self._listed
        if self._both_ways:
            fewer = _listings_needed(routes, reverse_count(1 + truth.shape[1]))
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
        n_cells = self._homes.shape[0]
        blocks = [queries[block] for block in row_blocks(len(queries), n_cells)]
        routes = self._runner.map(partial(self._router.route, count=1), blocks)
        homes = _listing(np.concatenate(routes), n_cells)
        search = partial(_query_cell, k=k)
        return self._answer(search, lambda _, rows: queries[rows], homes, self._listed, k)

    def _answer(
        self,
        search: Callable[[Any, np.ndarray], tuple[Neighbors, ReverseNeighbors | None]],
        ask: Callable[[np.ndarray, np.ndarray], np.ndarray],
        homes: sparse.csr_array,
        listed: sparse.csr_array,
        k: int,
    ) -> Neighbors:
        """Run `search` on each cell's members and ``ask(members, rows)``, and join the answers."""
        cells = np.flatnonzero(np.diff(homes.indptr)).tolist()
        jobs = []
        for cell in cells:
            members = self._members(listed, cell, k)
            jobs.append((members, ask(members, _row(homes, cell))))
        shape = (homes.shape[1], k)
        found = Neighbors(np.empty(shape, np.int32), np.empty(shape))

        # Written at once, or the cells' answers would take as much memory again.
        def write(place: int, answer: Any) -> ReverseNeighbors | None:
            (part, candidates), (members, _) = answer, jobs[place]
            rows = _row(homes, cells[place])
            found.indices[rows], found.distances[rows] = members[part.indices], part.distances
            return candidates

        reverse = self._store.map_jobs(search, jobs, "Searching", write)
        for (members, _), candidates in zip(jobs, reverse, strict=True):
            if candidates is not None:
                others, indices = members[candidates.others], members[candidates.indices]
                merge_reverse(found, ReverseNeighbors(others, indices, candidates.squares))
        return found

    def _members(self, listed: sparse.csr_array, cell: int, k: int) -> np.ndarray:
        """The points listed in a cell, and in the nearest cells too while they are under k."""
        members = _row(listed, cell)
        if len(members) < k:
            centres = self._router.centres
            for other in np.argsort(squared_norms(centres - centres[cell]), kind="stable"):
                members = np.union1d(members, _row(listed, other))
                if len(members) >= k:
                    break
        return members
