"""Where the points live: in memory, or in the chunks of a Dask array.

Search and fitting are block functions, and a store only decides where they run.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from .._inputs.types import Matrix
from .._utils.blocks import Runner, row_blocks
from .neighbors import cells_per_row, pair_squares

Result = TypeVar("Result")

Job: TypeAlias = tuple[np.ndarray, Any]
"""The positions of the points that a block function needs, and its second argument."""

Keep: TypeAlias = Callable[[int, Any], object]
"""What to hold of a job's result, given the job's place. It runs in this process, on any thread."""


def keep_all(_: int, result: Result) -> Result:
    """The whole result."""
    return result


def identity(points: Matrix) -> Matrix:
    """The points as they are."""
    return points


def stack(parts: Sequence[Matrix]) -> Matrix:
    """Join blocks of rows."""
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    return np.concatenate(parts)


class Store(Protocol):
    """Points that block functions can be run on."""

    shape: tuple[int, int]

    def subset(self, rows: np.ndarray) -> "Store":
        """The store of some points, given in rising order."""

    def map_blocks(
        self, function: Callable[[Matrix], Result], cost: float = 0, description: str | None = None
    ) -> list[Result]:
        """Call ``function(points)`` on consecutive blocks; `cost` is its numbers a point."""

    def map_jobs(
        self,
        function: Callable[..., object],
        jobs: Sequence[Job],
        description: str | None = None,
        keep: Keep = keep_all,
    ) -> list[Any]:
        """Call ``function(points[rows], argument)`` for each job, and `keep` on its result."""

    def map_pairs(
        self,
        function: Callable[..., Result],
        origins: np.ndarray,
        indices: np.ndarray,
        *tables: np.ndarray,
        held: int | None = None,
        description: str | None = None,
    ) -> list[Result]:
        """Call ``function(points[origins], points, indices, *tables)`` on blocks of origins.

        `held` is how many of an origin's dense neighbours the function holds at once, if not all.
        """


def neighborhood_blocks(indices: np.ndarray, width: float) -> list[slice]:
    """Blocks of rows whose neighbours, of `width` numbers each, fit the cache."""
    n_rows, n_neighbors = indices.shape
    return row_blocks(n_rows, n_neighbors * (width + 16))


class LocalStore:
    """Points in memory, worked on by threads."""

    def __init__(self, points: Matrix, runner: Runner) -> None:
        self.points = points
        self.shape = (points.shape[0], points.shape[1])
        self._runner = runner

    def subset(self, rows: np.ndarray) -> "LocalStore":
        return LocalStore(self.points[rows], self._runner)

    def map_blocks(
        self, function: Callable[[Matrix], Result], cost: float = 0, description: str | None = None
    ) -> list[Result]:
        blocks = row_blocks(self.shape[0], max(cost, cells_per_row(self.points)))
        return self._runner.map(lambda block: function(self.points[block]), blocks, description)

    def map_jobs(
        self,
        function: Callable[..., object],
        jobs: Sequence[Job],
        description: str | None = None,
        keep: Keep = keep_all,
    ) -> list[Any]:
        def run(place: int) -> object:
            rows, argument = jobs[place]
            if isinstance(self.points, np.ndarray):
                points = self.points.take(rows, axis=0)  # This is faster than indexing.
            else:
                points = self.points[rows]
            return keep(place, function(points, argument))

        return self._runner.map(run, range(len(jobs)), description)

    def map_pairs(
        self,
        function: Callable[..., Result],
        origins: np.ndarray,
        indices: np.ndarray,
        *tables: np.ndarray,
        held: int | None = None,
        description: str | None = None,
    ) -> list[Result]:
        def run(block: slice) -> Result:
            own_tables = [table[block] for table in tables]
            return function(self.points[origins[block]], self.points, indices[block], *own_tables)

        if held is None or sparse.issparse(self.points):
            blocks = neighborhood_blocks(indices, cells_per_row(self.points))
        else:
            # These blocks are larger: such a function loops, and mostly on a few of its rows.
            cost = held * (self.shape[1] + held) + 4 * indices.shape[1]
            blocks = row_blocks(len(indices), cost, 2**21)
        return self._runner.map(run, blocks, description)


def take(
    store: Store, rows: np.ndarray, transform: Callable[[Matrix], Matrix] = identity
) -> Matrix:
    """Some points, in memory, after a `transform` that runs where they live."""
    blocks = row_blocks(len(rows), min(store.shape[1], 2**12))
    jobs = [(rows[block], None) for block in blocks]
    return stack(store.map_jobs(lambda points, _: transform(points), jobs))


def pair_distances(store: Store, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The distance within each pair of points."""
    parts = store.map_pairs(_pair_distances, rows, others[:, None])
    return np.concatenate([np.empty(0), *parts])


def _pair_distances(origins: Matrix, points: Matrix, indices: np.ndarray) -> np.ndarray:
    return np.sqrt(pair_squares(origins, np.arange(len(indices)), points, indices[:, 0]))
