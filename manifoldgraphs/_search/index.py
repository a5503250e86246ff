"""The one seam of neighbour search: an index of the distinct rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from .._inputs.blocks import Runner, row_blocks
from .._inputs.features import Matrix, is_dask
from .._inputs.options import check_memory, warn
from .cells import Cells
from .dask_store import DaskStore
from .duplicates import SAME, fingerprints, group_duplicates
from .exact import (
    FINE,
    ROUGH,
    Finder,
    Neighbors,
    ProductFinder,
    TreeFinder,
    cells_per_row,
    drop_self,
    measure,
    nearest,
    pair_squares,
    rank,
)
from .space import SAMPLE_ROWS, Space, sample_rows, squared_norms
from .stores import LocalStore, Store, identity, neighborhood_blocks, stack, take
from .supplied import check_neighbors, fit_transformer, is_euclidean, nearest_listed

_BYTES_PER_NEIGHBOR = 80
_TREE_DIMENSIONS = 7
_POINTS_PER_NEIGHBOR = 60
_EXACT_POINTS = 20_000
_PROBES = 300
_POOR_RECALL = 0.8
_FOREIGN_RECALL = 0.3


def draw_sample(X: Any) -> Matrix:
    """A few thousand rows of X, in memory."""
    rows = sample_rows(X.shape[0], SAMPLE_ROWS)
    return take(DaskStore(X, identity), rows) if is_dask(X) else X[rows]


def open_store(X: Any, space: Space, runner: Runner) -> Store:
    """The rows of X as points of a space."""
    if is_dask(X):
        return DaskStore(X, space.transform)
    return LocalStore(_transform(X, space, runner), runner)


def _transform(X: Matrix, space: Space, runner: Runner) -> Matrix:
    if space.centre is None:
        return stack(LocalStore(X, runner).map_blocks(space.transform))
    points = np.empty((X.shape[0], space.transform(X[:1]).shape[1]), space.dtype)

    def fill(block: slice) -> None:
        points[block] = space.transform(X[block])

    runner.map(fill, row_blocks(*X.shape))
    return points


def pair_distances(store: Store, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The distance within each pair of points."""
    return np.concatenate([[], *store.map_pairs(_pair_distances, rows, others[:, None])])


def _pair_distances(origins: Matrix, points: Matrix, indices: np.ndarray) -> np.ndarray:
    return np.sqrt(pair_squares(origins, np.arange(len(indices)), points, indices[:, 0]))


def _search_block(
    points: Matrix, queries: Matrix, k: int, precision: float
) -> tuple[int, Neighbors]:
    size = points.shape[0]
    return size, nearest(ProductFinder(points, np.float32), queries, min(k, size), precision)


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
    """

    def __init__(
        self,
        X: Matrix,
        *,
        space: Space | None = None,
        neighbors: Any = "auto",
        runner: Runner | None = None,
        seed: int = 0,
    ) -> None:
        n_rows = X.shape[0]
        check_neighbors(neighbors, n_rows)
        if is_dask(X) and hasattr(neighbors, "transform"):
            raise ValueError("A neighbours transformer needs X in memory, not as a Dask array.")
        self.space = space or Space.fit(draw_sample(X), "euclidean", n_rows)
        self.runner = runner or Runner()
        self._option, self._seed = neighbors, seed
        store = open_store(X, self.space, self.runner)
        self._slack = float(np.max(self.space.scale)) if self.space.cosine else 0.0
        prints = np.concatenate(store.map_blocks(fingerprints))
        if isinstance(store, DaskStore):
            store.prints = prints
        self.first, self.inverse = group_duplicates(
            prints, self._slack, partial(pair_distances, store)
        )
        self._store = store if len(self.first) == n_rows else store.subset(self.first)
        # A transformer with a metric of its own needs the rows as the user knows them.
        own_metric = hasattr(neighbors, "transform") and not is_euclidean(neighbors)
        self._rows = X[self.first] if own_metric else None
        self._transformer: Any = None
        self._cells: Cells | None = None
        self._tree: TreeFinder | None = None
        self.report: dict[str, Any] = {"method": "exact", "recall": 1.0}

    def __len__(self) -> int:
        return len(self.first)

    @property
    def points(self) -> Matrix:
        """The distinct rows in the space, if they are in memory."""
        if not isinstance(self._store, LocalStore):
            raise TypeError("This needs X in memory, not as a Dask array. Pass X.compute().")
        return self._store.points

    def transform(self, X: Matrix) -> Matrix:
        """Rows of X's kind, in the space of the points."""
        return _transform(X, self.space, self.runner)

    def neighbors(self, k: int, option: str = "n_neighbors", *, rough: bool = False) -> Neighbors:
        """The k nearest other points of each point.

        `option` names k in a refusal. `rough` says that only the neighbours' order matters.
        """
        check_memory(
            len(self) * k * _BYTES_PER_NEIGHBOR,
            f"{k:,} neighbours for each of {len(self):,} rows",
            f"Lower {option}.",
        )
        everyone = np.arange(len(self))
        if not k or self._searches_exactly():
            parts = [self._exact(queries, k + 1, rough) for queries in self._batches()]
            return drop_self(Neighbors.join(parts), everyone)

        probes = sample_rows(len(self), _PROBES, self._seed)
        truth = drop_self(self._scan(take(self._store, probes), k + 1, ROUGH), probes).indices
        if isinstance(self._option, str):
            self._cells = Cells(self._store, probes, truth, self.runner, self._seed)
            found = drop_self(self._cells.search(k + 1), everyone)
        else:
            found = self._supplied(k)
        recall = float((found.indices[probes, :, None] == truth[:, None, :]).any(axis=1).mean())
        self.report = {"method": "approximate" if self._cells else "supplied", "recall": recall}
        if self._cells and recall < _POOR_RECALL:
            warn(
                f"The approximate search found {recall:.0%} of the true neighbours of a sample, "
                "as happens in many dimensions with little structure. neighbors='exact' finds all."
            )
        if not self._cells and recall < _FOREIGN_RECALL:
            warn(
                f"The supplied neighbours include only {recall:.0%} of a sample's nearest rows, as "
                "this affinity measures them. Unless you mean to use another metric, check that "
                "they come from distances between the rows of X, in X's order and in like units."
            )
        return found

    def query(self, queries: Matrix, k: int, rows: Matrix | None = None) -> Neighbors:
        """The k nearest points of each row from `transform`; `rows` are the same before it."""
        if self._transformer is not None and rows is not None:
            graph = self._transformer.transform(queries if self._rows is None else rows)
            listed = nearest_listed(sparse.csr_array(graph), k)
            short = np.flatnonzero(listed[:, -1] < 0)
            if len(short):
                listed[short] = self._exact(queries[short], k).indices
            return measure(queries, self.points, listed)
        return self._cells.query(queries, k) if self._cells else self._exact(queries, k)

    def matches(self, queries: Matrix, found: Neighbors) -> np.ndarray:
        """A mask of the queries that equal their nearest point."""
        return found.distances[:, 0] <= SAME * (np.sqrt(squared_norms(queries)) + self._slack)

    def map_neighborhoods(
        self,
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
            order = self._cells.order if self._cells else np.arange(len(self))
            ordered = [table[order] if self._cells else table for table in (indices, *tables)]
            parts = self._store.map_pairs(
                function, order, *ordered, held=held, description="Fitting"
            )
            back = np.argsort(order)
            return tuple(np.concatenate(arrays)[back] for arrays in zip(*parts, strict=True))

        def run(points: Matrix, own: list[Matrix]) -> tuple[np.ndarray, ...]:
            origins, *others = own
            local = np.arange(points.shape[0]).reshape(origins.shape[0], -1)
            return function(origins, points, local, *others)

        blocks = neighborhood_blocks(indices, cells_per_row(queries))
        jobs = [(indices[b].ravel(), [table[b] for table in (queries, *tables)]) for b in blocks]
        parts = self._store.map_jobs(run, jobs, "Fitting")
        return tuple(np.concatenate(arrays) for arrays in zip(*parts, strict=True))

    def _searches_exactly(self) -> bool:
        if not isinstance(self._option, str):
            return False
        if self._option == "exact" or self.space.centre is None:  # Cells need dense rows.
            return True
        return self._option == "auto" and (len(self) <= _EXACT_POINTS or self._suits_tree())

    def _suits_tree(self) -> bool:
        local_and_dense = isinstance(self._store, LocalStore) and self.space.centre is not None
        return local_and_dense and self._store.shape[1] <= _TREE_DIMENSIONS

    def _batches(self) -> Iterator[Matrix]:
        """The points, as many at a time as belong in this process."""
        if isinstance(self._store, LocalStore):
            yield self.points
            return
        for block in row_blocks(len(self), self._store.shape[1], 2**22):
            yield take(self._store, np.arange(block.start, block.stop))

    def _exact(self, queries: Matrix, k: int, rough: bool = False) -> Neighbors:
        if not isinstance(self._store, LocalStore):
            return self._scan(queries, k)
        finder: Finder
        few, order = len(self) > _POINTS_PER_NEIGHBOR * k, np.arange(queries.shape[0])
        if few and self._suits_tree():
            finder = self._tree = self._tree or TreeFinder(self.points)
            # In the tree's own order, one query after another visits the same leaves.
            order = self._tree.order if queries is self.points else order
        else:
            # float32 halves the product, but each neighbour must then be measured again.
            finder = ProductFinder(self.points, np.float32 if few or rough else np.float64)
        found = Neighbors(np.empty((len(order), k), np.int32), np.empty((len(order), k)))

        def search(block: slice) -> None:
            rows = order[block]
            part = nearest(finder, queries[rows], k, ROUGH if rough else FINE)
            found.indices[rows], found.distances[rows] = part

        self.runner.map(search, row_blocks(len(order), finder.cost(k)), "Searching")
        return found

    def _scan(self, queries: Matrix, k: int, precision: float = FINE) -> Neighbors:
        """An exact search that brings the queries to each block of points in turn."""
        sizes, parts = zip(
            *self._store.map_blocks(
                partial(_search_block, queries=queries, k=k, precision=precision)
            ),
            strict=True,
        )
        starts = np.cumsum([0, *sizes[:-1]])
        indices = np.hstack([part.indices + s for part, s in zip(parts, starts, strict=True)])
        found = rank(indices, np.hstack([part.distances for part in parts]) ** 2)
        return Neighbors(found.indices[:, :k], found.distances[:, :k])

    def _supplied(self, k: int) -> Neighbors:
        """The user's choice of neighbours, measured in the space."""
        if sparse.issparse(self._option):
            graph = sparse.csr_array(self._option)[self.first]
            if (graph.data == 1).all() and np.diff(graph.indptr).max() > k + 1:
                warn(
                    f"Every distance in the neighbors graph is 1, so its {k} nearest are an "
                    "arbitrary choice. Build it with mode='distance'."
                )
            listed = nearest_listed(graph, k, self.inverse, own=True)
        else:
            rows = self.points if self._rows is None else self._rows
            self._transformer, graph = fit_transformer(self._option, rows, k)
            listed = nearest_listed(graph, k, own=True)
        # Copies of one row can fill a list; such rows get our own search.
        short = np.flatnonzero(listed[:, -1] < 0)
        if len(short):
            listed[short] = drop_self(self._exact(take(self._store, short), k + 1), short).indices
        rows = np.repeat(np.arange(len(self)), k)
        distances = pair_distances(self._store, rows, listed.ravel())
        return rank(listed, distances.reshape(listed.shape) ** 2)
