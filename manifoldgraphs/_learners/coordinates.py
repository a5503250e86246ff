"""The rows of a graph as points, and a random walk that averages over their neighbourhoods."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._graph.basis import Basis
from .._graph.fitted import FittedGraph
from .._inputs.containers import is_dask
from .._inputs.types import Matrix
from .._utils.blocks import Runner, one_blas_thread, row_blocks

# Weights span many orders of magnitude, so a walk on them would stay within pairs of near copies.
_FLATTENING = 0.25

# Personalized PageRank, with the restart and the most steps of Gasteiger et al. (2019).
_RESTART = 0.1
_FEWEST_STEPS = 2
_MOST_STEPS = 10
_EDGES_WALKED = 60  # Steps times the mean degree: a sparse network needs more steps to average.


def transitions(weights: sparse.csr_array) -> sparse.csr_array:
    """Each row's chances of a step, by flattened weights. A row without edges is all zeros."""
    flattened = weights.data**_FLATTENING
    walk = sparse.csr_array((flattened, weights.indices, weights.indptr), weights.shape)
    totals = np.repeat(walk.sum(axis=1), np.diff(weights.indptr))
    walk.data = (walk.data / np.where(totals > 0, totals, 1)).astype(np.float32)
    return walk


def walk_of(graph: FittedGraph) -> sparse.csr_array:
    """The `transitions` among the nodes. Call it through ``graph.derived``."""
    return transitions(graph.neighborhoods)


def step(walk: sparse.csr_array, values: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The mean of `values` over each row's neighbours, or its `own` if it has none."""
    means = walk @ values
    is_alone = np.diff(walk.indptr) == 0
    means[is_alone] = own[is_alone]
    return means


def crossing_rates(walk: sparse.csr_array, classes: np.ndarray) -> tuple[float, float]:
    """How often a step changes class, where 1 is chance: as a mean over nodes, and over classes."""
    classes = classes.astype(np.int32)
    changes = np.repeat(classes, np.diff(walk.indptr)) != classes[walk.indices]
    leaving = sparse.csr_array((walk.data * changes, walk.indices, walk.indptr), walk.shape)
    sizes = np.bincount(classes)
    observed = np.bincount(classes, leaving.sum(axis=1))[sizes > 0]
    sizes = sizes[sizes > 0]
    expected = sizes * (1 - sizes / len(classes))

    # One more step is counted as crossing, so that a perfect split has a logarithm too.
    over_nodes = (observed.sum() + 1) / (expected.sum() + 1)
    over_classes = float(np.mean((observed + 1) / (expected + 1)))
    return over_nodes, over_classes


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

    def of_new(self, rows: Matrix, edges: sparse.csr_array) -> View:
        """New rows, given their edges to the nodes."""
        points = self._points(rows, Runner(1))
        around = step(transitions(edges), self.fitted.smoothed, points)
        return View(rows, points, _RESTART * points + (1 - _RESTART) * around)

    def _view(self, graph: FittedGraph) -> View:
        points = self._points(graph.rows, graph.runner)
        return View(graph.rows, points, _smoothed(graph, points))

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
    tabular = getattr(graph.affinity, "_tabular", None)
    with one_blas_thread():
        return Coordinates(graph, Basis.fit(graph.rows, graph.runner, tabular))


def _smoothed(graph: FittedGraph, points: np.ndarray) -> np.ndarray:
    """Each node's mean of the points around it, weighted by personalized PageRank."""
    walk = graph.derived(walk_of)
    # A node counts as one of its own neighbours, and for less the more of them it has.
    counts = np.diff(walk.indptr)[:, None].astype(np.float32) + 1
    staying = (1 - _RESTART) / counts
    # A last column of ones sums the weights, to divide by at the end.
    start = np.hstack([points, np.ones_like(counts)])
    start /= np.sqrt(counts)

    def advance(rows: np.ndarray) -> None:
        around = (1 - _RESTART - staying[rows]) * (walk[rows] @ current)
        following[rows] = _RESTART * start[rows] + staying[rows] * current[rows] + around

    order = _cell_order(graph)
    blocks = [order[block] for block in row_blocks(len(start), start.shape[1], 2**18)]
    n_steps = int(np.clip(_EDGES_WALKED / counts.mean(), _FEWEST_STEPS, _MOST_STEPS))
    current = start
    for _ in range(n_steps):
        following = np.empty_like(start)
        graph.runner.map(advance, blocks)
        current = following
    return current[:, :-1] / current[:, -1:]


def _cell_order(graph: FittedGraph) -> np.ndarray:
    """The nodes by the search's cells, if any. Each then finds its neighbours in the CPU cache."""
    if graph.index is None or graph.index.cells is None:
        return np.arange(len(graph.nodes))
    ranks = np.argsort(graph.index.cells.order)
    return np.argsort(ranks[graph.copies], kind="stable")
