"""Which rows share a flat subspace, found without labels.

`search_subspaces` first tells quickly whether the rows are flat anywhere. Only then are the graphs
of shape interaction clustered, and their clusters count only if each one is flat.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..._graph.fitted import FittedGraph
from ..._graph.flats import NO_VARIANCE, Flat, Union
from ..._graph.shape_interaction import MOST_CLUSTERS, Frame, RankSearch
from ..._graph.space import SAMPLE_ROWS, Space, as_dense, sample_rows, unit_rows
from ..._graph.subspace import SubspaceAffinity
from ..._inputs.features import is_dask
from ..._inputs.types import Matrix
from ..._utils.blocks import one_blas_thread, row_blocks

_FEWEST_ROWS = 30
_LEAST_SPAN = 4  # In fewer dimensions, the patches find flat and curved manifolds alike.
_FEWEST_VALUES = 20  # A column with fewer values is a category or a rating.
_DROP = 10  # The variance along a flat is at least so many times that across it.

_PROBE_SAMPLE = 400
_PROBES = 16
_NEIGHBORS = 30
_LOCAL_DROP = 5  # A neighbourhood is shorter than its flat, and has the same noise.
_FLAT_SHARE = 1 / 3  # So many neighbourhoods must be flat. The others may mix several flats.
_ROUNDING = 1e-9  # This share of the largest variance is left by numbers that were cut short.
_MOST_FILLED = 0.75  # A drop after more of the dimensions only shows columns that are redundant.


@dataclass(frozen=True, eq=False)
class Subspaces:
    """Flat subspaces of a graph's rows, which `space` and then `frame` map to points."""

    graph: FittedGraph
    space: Space
    frame: Frame
    rank: int
    union: Union

    @cached_property
    def labels(self) -> np.ndarray:
        """The subspace of each of the graph's rows."""
        return self.fitted_shares.argmax(axis=1)

    @property
    def dimensions(self) -> np.ndarray:
        """That of each subspace, which need not pass through the origin."""
        return np.array([flat.dimension for flat in self.union.flats])

    @cached_property
    def affinity(self) -> SubspaceAffinity:
        """The graph that shows these subspaces, fitted to the graph's rows."""
        affinity = SubspaceAffinity(rank=self.rank, n_jobs=self.graph.runner.n_jobs)
        return affinity.fit(self.graph.rows)

    @cached_property
    def fitted_shares(self) -> np.ndarray:
        """The `shares` of the graph's own rows."""
        return self.shares(self.graph.rows)

    def assign(self, rows: Matrix) -> np.ndarray:
        """The subspace of each new row. The rows are numbers, as the graph's own are."""
        return self.shares(rows).argmax(axis=1)

    def shares(self, rows: Matrix) -> np.ndarray:
        """The chance that each row belongs to each subspace."""

        def of_block(block: slice) -> np.ndarray:
            points = self.frame.transform(self.space.transform(rows[block]))
            return self.union.shares(points)

        return np.concatenate(self.graph.runner.map(of_block, row_blocks(*rows.shape)))


@dataclass(frozen=True, eq=False)
class SubspaceSearch:
    """The search among a graph's rows, as points of a `space` that `span` so many dimensions."""

    graph: FittedGraph
    space: Space
    ranks: RankSearch
    span: int

    def candidates(self, count: int | None) -> list[Subspaces]:
        """The ways to divide the rows into so many flat subspaces, best first."""
        with one_blas_thread():
            if count is None:
                count = self.ranks.count()
            found = self.ranks.candidates(count)
        return [
            Subspaces(self.graph, self.space, self.ranks.frame, rank, union)
            for rank, union in found
            if all(self._is_flat(flat) for flat in union.flats)
        ]

    def _is_flat(self, flat: Flat) -> bool:
        return 0 < flat.dimension < self.span and flat.drops.max() >= _DROP


def find_subspaces(graph: FittedGraph, n_clusters: int | None) -> Subspaces | None:
    """The few flat subspaces that the rows lie near, or None if they do not."""
    if n_clusters is not None and n_clusters > MOST_CLUSTERS:
        search = search_subspaces(graph, n_clusters)
    else:
        search = graph.derived(search_subspaces)
    if search is None:
        return None
    return next(iter(search.candidates(n_clusters)), None)


def search_subspaces(
    graph: FittedGraph, most_clusters: int = MOST_CLUSTERS
) -> SubspaceSearch | None:
    """None if the rows plainly lie near no flat subspaces. Call it through ``graph.derived``."""
    index = graph.index
    if index is None or graph.rows is None or is_dask(graph.rows) or not index.has_coordinates:
        return None
    if sparse.issparse(index.points) or graph.rows.shape[1] < _LEAST_SPAN:
        return None
    distinct = index.first[~graph.blank[index.first]]
    if len(distinct) < _FEWEST_ROWS:
        return None

    with one_blas_thread():
        drops = _local_drops(graph.rows[distinct[sample_rows(len(distinct), _PROBE_SAMPLE)]])
        if not _are_often_steep(drops):
            return None
        sample = graph.rows[distinct[sample_rows(len(distinct), SAMPLE_ROWS)]]
        space = Space.fit(sample, "euclidean", sample.shape[0])
        ranks = RankSearch.of(space.transform(sample), graph.runner, most_clusters)
        span = _span(ranks.points)
    if span < _LEAST_SPAN or not _are_often_steep(drops[:, : int(_MOST_FILLED * span)]):
        return None
    return SubspaceSearch(graph, space, ranks, span)


def _local_drops(sample: Matrix) -> np.ndarray:
    """For a few neighbourhoods, how many times each principal variance exceeds the next.

    Categories and columns in other units would make any table look flat, so the first are left out
    and the rest are standardized.
    """
    rows = as_dense(sample).astype(np.float64)
    ordered = np.sort(rows, axis=0)
    is_continuous = (ordered[1:] != ordered[:-1]).sum(axis=0) >= _FEWEST_VALUES
    if is_continuous.sum() < _LEAST_SPAN:
        return np.ones((1, 0))
    points = rows[:, is_continuous] / np.ptp(rows, axis=0)[is_continuous]
    points -= points.mean(axis=0)
    points /= points.std(axis=0)

    directions = unit_rows(points)
    cosines = directions[sample_rows(len(points), _PROBES)] @ directions.T
    n_neighbors = min(_NEIGHBORS, len(points) // 3)
    variances = _variances(points[np.argsort(-abs(cosines), axis=1)[:, :n_neighbors]])

    # As many rows from anywhere show how many dimensions a neighbourhood could fill.
    (anywhere,) = _variances(points[None, sample_rows(len(points), n_neighbors)])
    n_drops = int(_MOST_FILLED * np.sum(anywhere > _ROUNDING * anywhere[0]))
    drops = variances[:, :n_drops] / variances[:, 1 : n_drops + 1]
    # Rows at a small angle always stretch along their common line, so that drop must be steeper.
    drops[:, :1] = np.sqrt(drops[:, :1])
    return drops


def _variances(groups: np.ndarray) -> np.ndarray:
    """The principal variances of each group of standardized rows, largest first."""
    offsets = groups - groups.mean(axis=1, keepdims=True)
    variances = np.linalg.eigvalsh(offsets @ offsets.transpose(0, 2, 1)) / groups[0].size
    return np.maximum(variances[:, ::-1], NO_VARIANCE)


def _are_often_steep(drops: np.ndarray) -> bool:
    return bool((drops >= _LOCAL_DROP).any(axis=1).mean() >= _FLAT_SHARE)


def _span(points: np.ndarray) -> int:
    """How many dimensions the points have, not counting those of faint noise."""
    whole = Flat.fit(points)
    if whole.dimension and whole.variances.mean() >= _DROP * whole.noise:
        return len(whole.variances)
    return points.shape[1]
