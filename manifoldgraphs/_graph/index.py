"""The one way in to neighbour search: the distinct rows, and the choice of how to search them.

This is also the only module that asks whether X is a Dask array. Past it, a `Store` runs the work
wherever the points are.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import TypeVar, cast

import numpy as np
from sklearn.utils.extmath import safe_sparse_dot

from .._inputs.containers import is_dask
from .._inputs.magnitudes import fill_bounds
from .._inputs.types import Matrix
from .._utils.blocks import Runner, row_blocks
from .._utils.options import check_memory, warn
from .copies import SAME, Copies, find_copies, fingerprints
from .dask_store import DaskStore
from .exact import ROUGH, ExhaustiveSearch
from .inverted_file import InvertedFile
from .neighbors import Neighbors, cells_per_row, drop_self, recall
from .postings import POOR_RECALL, Postings
from .space import SAMPLE_ROWS, Space, sample_rows, squared_norms
from .stores import LocalStore, Store, identity, neighborhood_blocks, pair_distances, stack, take
from .supplied import NeighborsOption, SuppliedSearch, check_neighbors

LocalFit = TypeVar("LocalFit", bound=np.ndarray | tuple[np.ndarray, ...])
"""An array with one row for each origin, or a named tuple of such arrays."""

_BYTES_PER_NEIGHBOR = 80  # The search's arrays, the weights and the adjacency together.
_EXACT_POINTS = 20_000  # Up to here the exact search takes a second or two.
_PROBES = 300  # Enough to estimate the recall within about a point.
_FOREIGN_RECALL = 0.3  # Any sound metric on the same rows agrees with ours more than this.


def draw_sample(X: Matrix) -> Matrix:
    """A few thousand rows of X, in memory."""
    rows = sample_rows(X.shape[0], SAMPLE_ROWS)
    if is_dask(X):
        return take(DaskStore(X, identity), rows)
    return X[rows]


def fit_space(
    X: Matrix, sample: Matrix, metric: str, names: Sequence[Hashable] | None = None
) -> Space:
    """The metric's own space for X, which clips fill values. `names` are those of the columns."""
    seen = sample if is_dask(X) else X
    bounds = fill_bounds(seen, names) if isinstance(seen, np.ndarray) else None
    return Space.fit(sample, metric, X.shape[0], bounds)


def open_store(X: Matrix, space: Space, runner: Runner) -> Store:
    """The rows of X as points of a space."""
    if is_dask(X):
        return DaskStore(X, space.transform)
    return LocalStore(_to_points(X, space, runner), runner)


def _to_points(X: Matrix, space: Space, runner: Runner) -> Matrix:
    """Rows in memory as points of a space, a block at a time."""
    if space.centre is None:  # The points are sparse.
        return stack(LocalStore(X, runner).map_blocks(space.transform))
    n_rows, n_columns = X.shape
    dimension = space.transform(X[:1]).shape[1]
    points: np.ndarray = np.empty((n_rows, dimension), space.dtype)

    def fill(block: slice) -> None:
        points[block] = space.transform(X[block])

    runner.map(fill, row_blocks(n_rows, n_columns))
    return points


class Index:
    """The distinct rows of X as points of a `Space`, and the search among them.

    Attributes
    ----------
    copies : Copies
        The rows that each point stands for. Neighbours are given as points. Rows that are `empty`
        or `Space.is_blank` share the blank point, which is no other point's neighbour.
    in_memory : bool
        Whether the `points` are in this process.
    cells : InvertedFile, Postings or None
        The approximate search, if `neighbors` has made one.
    report : dict
        How `neighbors` searched, and its recall on a sample.
    """

    copies: Copies
    in_memory = True
    cells: InvertedFile | Postings | None = None

    def __init__(
        self,
        X: Matrix,
        *,
        space: Space | None = None,
        neighbors: NeighborsOption = "auto",
        runner: Runner | None = None,
        seed: int = 0,
        empty: np.ndarray | None = None,
    ) -> None:
        n_rows = X.shape[0]
        check_neighbors(neighbors, n_rows)
        self.space = space or Space.fit(draw_sample(X), "euclidean", n_rows)
        self.runner = runner or Runner()
        self.report: dict[str, str | float] = {"method": "exact", "recall": 1.0}
        self._seed = seed
        # Under the cosine, rows are rounded at length 1, however near the centre they then lie.
        self._slack = float(np.max(self.space.scale)) if self.space.cosine else 0.0

        store = open_store(X, self.space, self.runner)
        prints = np.concatenate(store.map_blocks(fingerprints))
        if isinstance(store, DaskStore):
            store.prints = prints
            self.in_memory = False
        is_blank = np.asarray(self.space.is_blank(X))
        if empty is not None:
            is_blank = is_blank | empty
        copies = find_copies(prints, self._slack, partial(pair_distances, store))
        self.copies = copies.with_blank(is_blank)
        self.store = store if len(self) == n_rows else store.subset(self.first)

        self._supplied = None
        if isinstance(neighbors, str):
            self._method = neighbors
        else:
            self._method = "supplied"
            self._supplied = SuppliedSearch(neighbors, X, self.store, self.copies)

    def __len__(self) -> int:
        return self.copies.n_points

    @property
    def first(self) -> np.ndarray:
        """For each point, its first row."""
        return self.copies.first

    @property
    def inverse(self) -> np.ndarray:
        """For each row, its point."""
        return self.copies.inverse

    @property
    def blank(self) -> int:
        """The point of the blank rows, or -1."""
        return self.copies.blank

    @property
    def has_coordinates(self) -> bool:
        """Whether a learner may treat the rows as vectors."""
        return True

    @property
    def points(self) -> Matrix:
        """The distinct rows in the space, if they are in memory."""
        if not isinstance(self.store, LocalStore):
            raise TypeError("This needs X in memory, not as a Dask array. Pass X.compute().")
        return self.store.points

    @cached_property
    def _exact(self) -> ExhaustiveSearch:
        return ExhaustiveSearch(self.store, self.runner)

    def transform(self, X: Matrix) -> Matrix:
        """Rows of X's kind, in the space of the points."""
        return _to_points(X, self.space, self.runner)

    def of_rows(self, X: Matrix) -> "Index":
        """An index of other rows, by the same measure. Making it searches nothing."""
        return Index(X, space=self.space, runner=self.runner)

    def pair_distances(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The distance within each pair of points."""
        return pair_distances(self.store, points, others)

    def distances_to(self, queries: Matrix, points: np.ndarray) -> np.ndarray:
        """The distance from each row from `transform` to its one of the `points`."""
        offsets = queries - self.points[points]
        return np.sqrt(squared_norms(offsets.astype(np.float64)))

    def squares_from(self, points: np.ndarray) -> np.ndarray:
        """The squared distances from a few points to all, one row each."""
        few = take(self.store, points).astype(np.float64)
        return np.hstack(self.store.map_blocks(partial(_squares, few), len(points)))

    def equal_points(self, queries: Matrix, found: Neighbors) -> np.ndarray:
        """For each query, its nearest point if it equals that, or else -1."""
        is_equal = found.distances[:, 0] <= self._zero_distance(queries)
        return np.where(is_equal, found.indices[:, 0], -1)

    def _zero_distance(self, queries: Matrix) -> np.ndarray | float:
        """The distance from each query that is mere rounding."""
        return SAME * (np.sqrt(squared_norms(queries)) + self._slack)

    def neighbors(self, k: int, option: str = "n_neighbors", *, rough: bool = False) -> Neighbors:
        """The k nearest other points of each point.

        `option` names k in a refusal. `rough` says that only the neighbours' order matters.
        """
        check_memory(
            len(self) * k * _BYTES_PER_NEIGHBOR,
            f"{k:,} neighbours for each of {len(self):,} rows",
            f"Lower {option}.",
        )
        return self._past_blank(partial(self._neighbors, rough=rough), k, len(self) - 1)

    def query(self, queries: Matrix, k: int, rows: Matrix | None = None) -> Neighbors:
        """The k nearest points of each row from `transform`; `rows` are the same before it."""
        return self._past_blank(partial(self._query, queries, rows=rows), k, len(self))

    def _past_blank(self, search: Callable[[int], Neighbors], k: int, available: int) -> Neighbors:
        """``search(k)``, passing over the blank point unless all `available` are asked for."""
        if self.blank < 0 or not 0 < k < available:
            return search(k)
        found = search(k + 1)
        return drop_self(found, np.full(len(found.indices), self.blank))

    def _neighbors(self, k: int, rough: bool) -> Neighbors:
        everyone = np.arange(len(self))
        if not k or self._searches_exactly():
            return drop_self(self._exact.search(k + 1, rough), everyone)

        # Any other search is checked against the true neighbours of a sample.
        probes = sample_rows(len(self), _PROBES, self._seed)
        truth = drop_self(self._exact.scan(take(self.store, probes), k + 1, ROUGH), probes).indices
        if self._supplied is not None:
            found = self._supplied.neighbors(k, self.store, self.copies, self._exact)
        else:
            if self.space.centre is None:  # The points are sparse.
                self.cells = Postings.fit(self.points, probes, truth, self.runner)
            else:
                self.cells = InvertedFile(self.store, probes, truth, self.runner, self._seed)
            found = drop_self(self.cells.search(k + 1), everyone)
        self._report_recall(recall(found.indices[probes], truth))
        return found

    def _searches_exactly(self) -> bool:
        if self._method == "auto":
            return len(self) <= _EXACT_POINTS or self._exact.suits_tree
        return self._method == "exact"

    def _report_recall(self, share: float) -> None:
        if self._supplied is None:
            self.report = {"method": "approximate", "recall": share}
            if share < POOR_RECALL:
                warn(
                    f"The approximate search found {share:.0%} of the true neighbours of a "
                    "sample, as happens in many dimensions with little structure. "
                    "neighbors='exact' finds all."
                )
        else:
            self.report = {"method": "supplied", "recall": share}
            if share < _FOREIGN_RECALL:
                warn(
                    f"The supplied neighbours include only {share:.0%} of a sample's nearest rows, "
                    "as this affinity measures them. Unless you mean to use another metric, check "
                    "that they come from distances between the rows of X, in X's order and in "
                    "like units."
                )

    def _query(self, queries: Matrix, k: int, rows: Matrix | None) -> Neighbors:
        if self._supplied and self._supplied.transformer is not None and rows is not None:
            return self._supplied.query(queries, rows, k, self.points, self._exact)
        if self.cells is not None:
            return self.cells.query(queries, k)
        return self._exact.query(queries, k)

    def map_neighborhoods(
        self,
        fit: Callable[..., LocalFit],
        indices: np.ndarray,
        *tables: np.ndarray,
        queries: Matrix | None = None,
        held: int | None = None,
    ) -> LocalFit:
        """Call ``fit(origins, points, indices, *tables)`` on blocks, and join the results.

        The origins are `queries`, or else the points themselves. The function may be handed only
        the points that it needs, renumbered, so it must not return their indices. `held` is as in
        `Store.map_pairs`.
        """
        if queries is not None:
            jobs = []
            for block in neighborhood_blocks(indices, cells_per_row(queries)):
                arguments = [queries[block], *(table[block] for table in tables)]
                jobs.append((indices[block].ravel(), arguments))
            return _joined(self.store.map_jobs(partial(_fit_gathered, fit), jobs, "Fitting"))

        run = partial(self.store.map_pairs, fit, held=held, description="Fitting")
        if self.cells is None:
            return _joined(run(np.arange(len(self)), indices, *tables))
        # Cell by cell, a block needs few points, and finds them in the cache.
        order = self.cells.order
        parts = run(order, indices[order], *(table[order] for table in tables))
        return _joined(parts, np.argsort(order))


def _fit_gathered(
    fit: Callable[..., LocalFit], points: Matrix, arguments: list[Matrix]
) -> LocalFit:
    """Run a local fit where `points` holds the neighbours of one origin after another."""
    origins, *tables = arguments
    indices = np.arange(points.shape[0]).reshape(origins.shape[0], -1)
    return fit(origins, points, indices, *tables)


def _joined(parts: list[LocalFit], order: np.ndarray | slice = slice(None)) -> LocalFit:
    """Stack the blocks' results, and put their rows in `order`."""
    if isinstance(parts[0], np.ndarray):
        return cast(LocalFit, np.concatenate(parts)[order])
    fields = [np.concatenate(arrays)[order] for arrays in zip(*parts, strict=True)]
    return type(parts[0])(*fields)


def _squares(few: Matrix, points: Matrix) -> np.ndarray:
    points = points.astype(np.float64, copy=False)
    products = safe_sparse_dot(-2 * few, points.T, dense_output=True)
    return np.maximum(products + squared_norms(points) + squared_norms(few)[:, None], 0)
