"""The one seam of neighbour search: the distinct rows, and the choice of how to search them."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.utils.extmath import safe_sparse_dot

from .._inputs.features import Matrix, is_dask
from .._utils.blocks import Runner, row_blocks
from .._utils.options import check_memory, warn
from .copies import SAME, fingerprints, group_duplicates, regrouped
from .dask_store import DaskStore
from .exact import ROUGH, ExhaustiveSearch
from .inverted_file import InvertedFile
from .neighbors import Neighbors, cells_per_row, drop_self, recall
from .postings import POOR_RECALL, Postings
from .space import SAMPLE_ROWS, Space, sample_rows, squared_norms
from .stores import LocalStore, Store, identity, neighborhood_blocks, pair_distances, stack, take
from .supplied import SuppliedSearch, check_neighbors


def draw_sample(X: Matrix) -> Matrix:
    """A few thousand rows of X, in memory."""
    rows = sample_rows(X.shape[0], SAMPLE_ROWS)
    return take(DaskStore(X, identity), rows) if is_dask(X) else X[rows]


def open_store(X: Matrix, space: Space, runner: Runner) -> Store:
    """The rows of X as points of a space."""
    if is_dask(X):
        return DaskStore(X, space.transform)
    return LocalStore(to_points(X, space, runner), runner)


def to_points(X: Matrix, space: Space, runner: Runner) -> Matrix:
    """Rows in memory as points of a space, a block at a time."""
    if space.centre is None:
        return stack(LocalStore(X, runner).map_blocks(space.transform))
    points = np.empty((X.shape[0], space.transform(X[:1]).shape[1]), space.dtype)

    def fill(block: slice) -> None:
        points[block] = space.transform(X[block])

    runner.map(fill, row_blocks(*X.shape))
    return points


def map_neighborhoods(
    index: "Index",
    function: Callable[..., tuple[np.ndarray, ...]],
    indices: np.ndarray,
    *tables: np.ndarray,
    queries: Matrix | None = None,
    held: int | None = None,
) -> tuple[np.ndarray, ...]:
    """Call ``function(origins, points, indices, *tables)`` on blocks, and join its arrays.

    The origins are `queries`, or else the points themselves. The function may be handed only
    the points that it needs, renumbered, so it must not return their indices. `held` is as
    in `Store.map_pairs`.
    """
    if queries is None:
        # Cell by cell, a block needs few points, and finds them in the cache.
        order = index.cells.order if index.cells else np.arange(len(index))
        ordered = [table[order] if index.cells else table for table in (indices, *tables)]
        parts = index.store.map_pairs(function, order, *ordered, held=held, description="Fitting")
        back = np.argsort(order)
        return tuple(np.concatenate(arrays)[back] for arrays in zip(*parts, strict=True))

    def run(points: Matrix, own: list[Matrix]) -> tuple[np.ndarray, ...]:
        origins, *others = own
        local = np.arange(points.shape[0]).reshape(origins.shape[0], -1)
        return function(origins, points, local, *others)

    blocks = neighborhood_blocks(indices, cells_per_row(queries))
    jobs = [(indices[b].ravel(), [table[b] for table in (queries, *tables)]) for b in blocks]
    parts = index.store.map_jobs(run, jobs, "Fitting")
    return tuple(np.concatenate(arrays) for arrays in zip(*parts, strict=True))


_BYTES_PER_NEIGHBOR = 80  # The search's arrays, the weights and the adjacency together.
_EXACT_POINTS = 20_000  # Up to here the exact search takes a second or two.
_PROBES = 300  # Enough to estimate the recall within about a point.
_FOREIGN_RECALL = 0.3  # Any sound metric on the same rows agrees with ours more than this.


class Index:
    """The distinct rows of X in a `Space`, and the search among them.

    Attributes
    ----------
    first : ndarray
        For each distinct point, the first row of X that equals it. Neighbours are positions here.
    inverse : ndarray
        For each row of X, its point.
    report : dict
        How `neighbors` searched, and its recall on a sample.
    blank : int
        The point of the rows that are `empty` or `Space.is_blank`, or -1. It is no other point's
        neighbour.
    """

    blank = -1
    cells: InvertedFile | Postings | None = None

    @property
    def has_coordinates(self) -> bool:
        """Whether a learner may treat the rows as vectors."""
        return True

    def __init__(
        self,
        X: Matrix,
        *,
        space: Space | None = None,
        neighbors: Any = "auto",
        runner: Runner | None = None,
        seed: int = 0,
        empty: np.ndarray | None = None,
    ) -> None:
        n_rows = X.shape[0]
        check_neighbors(neighbors, X)
        self.space = space or Space.fit(draw_sample(X), "euclidean", n_rows)
        self.runner = runner or Runner()
        self._seed = seed
        store = open_store(X, self.space, self.runner)
        self._slack = float(np.max(self.space.scale)) if self.space.cosine else 0.0
        prints = np.concatenate(store.map_blocks(fingerprints))
        if isinstance(store, DaskStore):
            store.prints = prints
        self.first, self.inverse = group_duplicates(
            prints, self._slack, partial(pair_distances, store)
        )
        blank = np.asarray(self.space.is_blank(X)) | (False if empty is None else empty)
        if blank.any():  # A row of filled gaps may equal one that has those values.
            self.first, self.inverse = regrouped(np.where(blank, -1, self.inverse))
            self.blank = int(self.inverse[blank.argmax()])
        self.store = store if len(self.first) == n_rows else store.subset(self.first)
        self._option = neighbors if isinstance(neighbors, str) else None
        self._supplied = None if self._option else SuppliedSearch(neighbors, X, self.first)
        self.report: dict[str, Any] = {"method": "exact", "recall": 1.0}

    def __len__(self) -> int:
        return len(self.first)

    @cached_property
    def _exact(self) -> ExhaustiveSearch:
        return ExhaustiveSearch(self.store, self.runner)

    @property
    def points(self) -> Matrix:
        """The distinct rows in the space, if they are in memory."""
        if not isinstance(self.store, LocalStore):
            raise TypeError("This needs X in memory, not as a Dask array. Pass X.compute().")
        return self.store.points

    def transform(self, X: Matrix) -> Matrix:
        """Rows of X's kind, in the space of the points."""
        return to_points(X, self.space, self.runner)

    def of_rows(self, X: Matrix) -> "Index":
        """An index of other rows, by the same measure. Making it searches nothing."""
        return Index(X, space=self.space, runner=self.runner)

    def pair_distances(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The distance within each pair of points."""
        return pair_distances(self.store, points, others)

    def distances_to(self, queries: Matrix, points: np.ndarray) -> np.ndarray:
        """The distance from each row from `transform` to its one of the `points`."""
        return np.sqrt(squared_norms((queries - self.points[points]).astype(np.float64)))

    def squares_from(self, points: np.ndarray) -> np.ndarray:
        """The squared distances from a few points to all, one row each."""
        few = take(self.store, points).astype(np.float64)
        return np.hstack(self.store.map_blocks(partial(_squares, few), len(points)))

    def neighbors(self, k: int, option: str = "n_neighbors", *, rough: bool = False) -> Neighbors:
        """The k nearest other points of each point.

        `option` names k in a refusal. `rough` says that only the neighbours' order matters.
        """
        check_memory(
            len(self) * k * _BYTES_PER_NEIGHBOR,
            f"{k:,} neighbours for each of {len(self):,} rows",
            f"Lower {option}.",
        )
        if self.blank < 0 or not 0 < k < len(self) - 1:
            return self._neighbors(k, rough)
        return drop_self(self._neighbors(k + 1, rough), np.full(len(self), self.blank))

    def _neighbors(self, k: int, rough: bool) -> Neighbors:
        everyone = np.arange(len(self))
        if not k or self._searches_exactly():
            return drop_self(self._exact.search(k + 1, rough), everyone)

        probes = sample_rows(len(self), _PROBES, self._seed)
        truth = drop_self(self._exact.scan(take(self.store, probes), k + 1, ROUGH), probes).indices
        if self._supplied is None:
            if self.space.centre is None:  # The rows are sparse.
                self.cells = Postings.fit(self.points, probes, truth, self.runner)
            else:
                self.cells = InvertedFile(self.store, probes, truth, self.runner, self._seed)
            found = drop_self(self.cells.search(k + 1), everyone)
        else:
            found = self._supplied.neighbors(k, self.store, self.inverse, self._exact)
        share = recall(found.indices[probes], truth)
        self.report = {"method": "approximate" if self.cells else "supplied", "recall": share}
        if self.cells and share < POOR_RECALL:
            warn(
                f"The approximate search found {share:.0%} of the true neighbours of a sample, "
                "as happens in many dimensions with little structure. neighbors='exact' finds all."
            )
        if not self.cells and share < _FOREIGN_RECALL:
            warn(
                f"The supplied neighbours include only {share:.0%} of a sample's nearest rows, as "
                "this affinity measures them. Unless you mean to use another metric, check that "
                "they come from distances between the rows of X, in X's order and in like units."
            )
        return found

    def query(self, queries: Matrix, k: int, rows: Matrix | None = None) -> Neighbors:
        """The k nearest points of each row from `transform`; `rows` are the same before it."""
        if self.blank < 0 or k >= len(self):
            return self._query(queries, k, rows)
        return drop_self(self._query(queries, k + 1, rows), np.full(queries.shape[0], self.blank))

    def _query(self, queries: Matrix, k: int, rows: Matrix | None) -> Neighbors:
        if self._supplied and self._supplied.transformer is not None and rows is not None:
            return self._supplied.query(queries, rows, k, self.points, self._exact)
        return (self.cells or self._exact).query(queries, k)

    def matches(self, queries: Matrix, found: Neighbors) -> np.ndarray:
        """A mask of the queries that equal their nearest point."""
        return found.distances[:, 0] <= SAME * (np.sqrt(squared_norms(queries)) + self._slack)

    def _searches_exactly(self) -> bool:
        small = len(self) <= _EXACT_POINTS or self._exact.suits_tree
        return self._option == "exact" or (self._option == "auto" and small)


def _squares(few: Matrix, points: Matrix) -> np.ndarray:
    points = points.astype(np.float64, copy=False)
    squares = safe_sparse_dot(-2 * few, points.T, dense_output=True)
    return np.maximum(squares + squared_norms(points) + squared_norms(few)[:, None], 0)
