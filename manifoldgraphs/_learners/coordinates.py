"""The rows of a graph as points, each by itself and as the mean of its neighbourhood."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._graph.basis import Basis
from .._graph.fitted import FittedGraph
from .._inputs.features import Matrix, is_dask
from .._utils.blocks import Runner, one_blas_thread, row_blocks
from .walk import step, transitions, walk_of

# Personalized PageRank, with the restart and the most steps of Gasteiger et al. (2019).
_RESTART = 0.1
_STEPS = 2, 10
_EDGES_WALKED = 60  # Steps times the mean degree: a sparse network needs more steps to average.


@dataclass(frozen=True)
class View:
    """Some rows: as given, as `points` along the principal axes, and `smoothed` over the graph."""

    rows: Matrix
    points: np.ndarray
    smoothed: np.ndarray

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, positions: slice | np.ndarray) -> "View":
        return View(self.rows[positions], self.points[positions], self.smoothed[positions])


@dataclass(frozen=True, eq=False)
class Coordinates:
    """All that the default learns from the rows without labels."""

    graph: FittedGraph
    basis: Basis

    @property
    def fitted(self) -> View:
        """The graph's own rows."""
        return self.graph.derived(self._view)

    def _view(self, graph: FittedGraph) -> View:
        runner = graph.runner
        points, walk = self._points(graph.rows, runner), graph.derived(walk_of)
        counts = np.diff(walk.indptr)[:, None].astype(np.float32) + 1
        # A node counts as one of its own neighbours, and less the more it has. The last column
        # sums those weights.
        smoothed = start = np.hstack([points, np.ones_like(counts)])
        start /= np.sqrt(counts)
        stay, order = (1 - _RESTART) / counts, self._near_order()

        def advance(rows: np.ndarray) -> None:
            around = (1 - _RESTART - stay[rows]) * (walk[rows] @ smoothed)
            moved[rows] = _RESTART * start[rows] + stay[rows] * smoothed[rows] + around

        for _ in range(int(np.clip(_EDGES_WALKED / counts.mean(), *_STEPS))):
            moved = np.empty_like(start)
            runner.map(
                advance, [order[block] for block in row_blocks(len(start), start.shape[1], 2**18)]
            )
            smoothed = moved
        return View(self.graph.rows, points, smoothed[:, :-1] / smoothed[:, -1:])

    def _near_order(self) -> np.ndarray:
        """The nodes by the search's cells, if any. Each then finds its neighbours in the cache."""
        if self.graph.index is None or (cells := self.graph.index.cells) is None:
            return np.arange(len(self.graph.nodes))
        return np.argsort(np.argsort(cells.order)[self.graph.copies], kind="stable")

    def of_new(self, rows: Matrix, edges: sparse.csr_array) -> View:
        """New rows, given their edges to the nodes."""
        points = self._points(rows, Runner(1))
        around = step(transitions(edges), self.fitted.smoothed, points)
        return View(rows, points, _RESTART * points + (1 - _RESTART) * around)

    def _points(self, rows: Matrix, runner: Runner) -> np.ndarray:
        width = len(self.basis.offset) if sparse.issparse(rows) else rows.shape[1]
        blocks = row_blocks(rows.shape[0], width)
        return np.concatenate(runner.map(lambda block: self.basis.transform(rows[block]), blocks))


def coordinates_of(graph: FittedGraph) -> Coordinates | None:
    """None for a graph without vectors in memory. Call it through ``graph.derived``."""
    if graph.rows is None or is_dask(graph.rows):
        return None
    if graph.index is not None and not graph.index.has_coordinates:
        return None
    with one_blas_thread():
        tabular = getattr(graph.affinity, "_tabular", None)
        return Coordinates(graph, Basis.fit(graph.rows, graph.runner, tabular))
