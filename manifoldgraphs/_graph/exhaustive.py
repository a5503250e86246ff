"""The exact search over a whole store: by a tree, by products, or chunk by chunk on a cluster."""

from functools import cached_property, partial

import numpy as np

from .._inputs.features import Matrix
from .._utils.blocks import Runner, row_blocks
from .exact import FINE, ROUGH, Finder, Neighbors, ProductFinder, TreeFinder, nearest, rank
from .stores import LocalStore, Store, take

_TREE_DIMENSIONS = 7  # Past this a k-d tree visits most leaves, and products are faster.
_POINTS_PER_NEIGHBOR = 60  # With fewer, measuring each neighbour again outweighs the search.


class ExhaustiveSearch:
    """Finds the true nearest points."""

    def __init__(self, store: Store, runner: Runner) -> None:
        self._store, self._runner = store, runner
        dense = isinstance(store, LocalStore) and isinstance(store.points, np.ndarray)
        self.suits_tree = dense and store.shape[1] <= _TREE_DIMENSIONS

    @cached_property
    def _tree(self) -> TreeFinder:
        assert isinstance(self._store, LocalStore)
        return TreeFinder(self._store.points)

    def search(self, k: int, rough: bool = False) -> Neighbors:
        """The k nearest points of each point, itself included."""
        store = self._store
        if isinstance(store, LocalStore):
            return self.query(store.points, k, rough)
        blocks = (np.arange(block.start, block.stop) for block in row_blocks(*store.shape, 2**22))
        return Neighbors.join([self.scan(take(store, rows), k) for rows in blocks])

    def query(self, queries: Matrix, k: int, rough: bool = False) -> Neighbors:
        """The k nearest points of each query. `rough` says that only their order matters."""
        if not isinstance(self._store, LocalStore):
            return self.scan(queries, k)
        finder: Finder
        points, order = self._store.points, np.arange(queries.shape[0])
        few = points.shape[0] > _POINTS_PER_NEIGHBOR * k
        if few and self.suits_tree:
            finder = self._tree
            # In the tree's own order, one query after another visits the same leaves.
            order = self._tree.order if queries is points else order
        else:
            # float32 halves the product, but each neighbour must then be measured again.
            finder = ProductFinder(points, np.float32 if few or rough else np.float64)
        found = Neighbors(np.empty((len(order), k), np.int32), np.empty((len(order), k)))

        def search(block: slice) -> None:
            rows = order[block]
            part = nearest(finder, queries[rows], k, ROUGH if rough else FINE)
            found.indices[rows], found.distances[rows] = part

        self._runner.map(search, row_blocks(len(order), finder.cost(k)), "Searching")
        return found

    def scan(self, queries: Matrix, k: int, precision: float = FINE) -> Neighbors:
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


def _search_block(
    points: Matrix, queries: Matrix, k: int, precision: float
) -> tuple[int, Neighbors]:
    size = points.shape[0]
    return size, nearest(ProductFinder(points, np.float32), queries, min(k, size), precision)
