"""Which rows share a flat subspace, found without labels.

A few neighbourhoods tell quickly whether the rows are flat anywhere. Then the graphs of shape
interaction are cut, and their clusters count only if each one is flat.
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
from ..._inputs.containers import is_dask
from ..._inputs.types import Matrix
from ..._utils.blocks import one_blas_thread, row_blocks

_FEWEST_ROWS = 30
_LEAST_SPAN = 4  # In fewer dimensions, the patches find flat and curved manifolds alike.
_FEWEST_VALUES = 20  # A column with fewer values is a category or a rating.
_DROP = 10  # The variance along a flat is at least so many times that across it.
_CROWDED_COLUMNS = 64

# Neighbourhoods come from a sample of so many numbers. More rows make them purer.
_PROBE_CELLS = 2**16
_LEAST_PROBE_ROWS = 400
_FEW_ROWS = 200
_PROBES = 16
_NEIGHBORS = 30
_LOCAL_DROP = 4  # A neighbourhood is shorter than its flat, and has the same noise.
_FLAT_SHARE = 0.5  # So many neighbourhoods must be flat. The others may mix several flats.
_ROUNDING = 1e-9  # This share of the largest variance is left by numbers that were cut short.
_MOST_FILLED = 2 / 3  # A drop after more of the dimensions only shows redundant columns.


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
        metric = "cosine" if self.space.cosine else "euclidean"
        affinity = SubspaceAffinity(rank=self.rank, metric=metric, n_jobs=self.graph.runner.n_jobs)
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

    @property
    def is_locally_flat(self) -> bool:
        """Whether neighbourhoods are flat in fewer dimensions than all the rows together."""
        drops = self.graph.derived(_local_drops)
        # A table's columns are often nearly redundant, so a late drop must be steeper.
        early = drops[:, : self.span // 2]
        late = np.sqrt(drops[:, self.span // 2 : self.span - 1])
        return _are_often_steep(np.hstack([early, late]))

    def candidates(self, count: int | None) -> list[Subspaces]:
        """The ways to divide the rows into so many flat subspaces, best first."""
        with one_blas_thread():
            if count is None:
                count = self._count
            if not self._clearest_flats(count):
                return []
            found = self.ranks.candidates(count)

        # Real subspaces bend, and their noise is uneven. But so it is with a table in mixed units,
        # or with pieces of a curve, so that is allowed only if the clearest cut shows flats.
        may_bend = self.is_locally_flat and all(map(self._is_flat, found[0].union.flats))

        def is_usable(flat: Flat) -> bool:
            return self._is_exact(flat) or (may_bend and self._is_flat(flat))

        return [
            Subspaces(self.graph, self.space, self.ranks.frame, rank, union)
            for rank, union in found
            if all(map(is_usable, union.flats))
        ]

    @cached_property
    def _count(self) -> int:
        """That of the widest eigengap, unless the noise is even, when the likelihood knows better.

        Flats that bend would gain likelihood from any further split.
        """
        search = self.ranks
        by_gap = search.count()
        if not any(map(self._is_exact, self._clearest_flats(by_gap))):
            return by_gap
        criteria = {}
        for count in search.counts:
            for rank in search.ranks(count)[:1]:
                union = search.refine(count, rank).union
                if all(map(self._is_exact, union.flats)):
                    criteria[count] = union.criterion(search.points)
        return min(criteria, key=criteria.__getitem__, default=by_gap)

    def _clearest_flats(self, count: int) -> list[Flat]:
        """The parts of the clearest cut that are flat. If none is, no other cut is worth trying."""
        cuts = [self.ranks.refine(count, rank) for rank in self.ranks.ranks(count)[:1]]
        flats = [flat for cut in cuts for flat in cut.union.flats]
        return [flat for flat in flats if self._is_flat(flat) or self._is_exact(flat)]

    def _is_flat(self, flat: Flat) -> bool:
        return 0 < flat.dimension <= _MOST_FILLED * self.span and flat.drops.max() >= _DROP

    def _is_exact(self, flat: Flat) -> bool:
        """Whether it ends in a steep drop, beyond which there is only even noise."""
        return 0 < flat.dimension == len(flat.variances) < self.span and flat.drops[-1] >= _DROP


def find_subspaces(graph: FittedGraph, n_clusters: int | None) -> Subspaces | None:
    """The few flat subspaces that the rows lie near, or None if they do not."""
    drops = graph.derived(_local_drops)
    if not drops.size:
        return None
    # In few columns, the subspaces may lie so close together that every neighbourhood mixes them.
    if graph.features.shape[1] > _CROWDED_COLUMNS and not _are_often_steep(drops):
        return None
    if n_clusters is not None and n_clusters > MOST_CLUSTERS:
        search = _search(graph, n_clusters)
    else:
        search = graph.derived(_search)
    if search is None:
        return None
    return next(iter(search.candidates(n_clusters)), None)


def promising_search(graph: FittedGraph) -> SubspaceSearch | None:
    """None unless neighbourhoods are flat, which takes milliseconds to tell on most other data."""
    if not _are_often_steep(graph.derived(_local_drops)):
        return None
    search = graph.derived(_search)
    if search is None or not search.is_locally_flat:
        return None
    return search


def _search(graph: FittedGraph, most_clusters: int = MOST_CLUSTERS) -> SubspaceSearch | None:
    sample = _distinct_rows(graph, SAMPLE_ROWS)
    assert graph.index is not None
    # The graph's own space may drop axes, so only its metric and its bounds on values are kept.
    own = graph.index.space
    metric = "cosine" if own.cosine else "euclidean"
    with one_blas_thread():
        space = Space.fit(sample, metric, sample.shape[0], own.bounds)
        ranks = RankSearch.of(space.transform(sample), graph.runner, most_clusters)
        span = _span(ranks.points)
    if span < _LEAST_SPAN:
        return None
    return SubspaceSearch(graph, space, ranks, span)


def _distinct_rows(graph: FittedGraph, size: int) -> Matrix:
    """A sample without copies and blank rows."""
    assert graph.index is not None
    distinct = graph.index.first[~graph.blank[graph.index.first]]
    return graph.features[distinct[sample_rows(len(distinct), size)]]


def _local_drops(graph: FittedGraph) -> np.ndarray:
    """For a few neighbourhoods, how steeply each principal variance falls to the next.

    There are no drops if the rows are not continuous vectors. Categories and columns in other units
    would make any table look flat, so the first are left out and the rest are standardized.
    """
    no_drops = np.ones((1, 0))
    index = graph.index
    if index is None or graph.rows is None or is_dask(graph.rows) or not index.has_coordinates:
        return no_drops
    n_columns = graph.rows.shape[1]
    if len(index) < _FEWEST_ROWS or n_columns < _LEAST_SPAN or sparse.issparse(index.points):
        return no_drops

    size = max(_PROBE_CELLS // n_columns, _LEAST_PROBE_ROWS)
    rows = as_dense(_distinct_rows(graph, size)).astype(np.float64)
    ordered = np.sort(rows[sample_rows(len(rows), _FEW_ROWS)], axis=0)
    is_continuous = (ordered[1:] != ordered[:-1]).sum(axis=0) >= _FEWEST_VALUES
    if is_continuous.sum() < _LEAST_SPAN:
        return no_drops
    points = rows[:, is_continuous] / np.ptp(rows, axis=0)[is_continuous]
    points -= points.mean(axis=0)
    points /= points.std(axis=0)
    with one_blas_thread():
        return _probe(points)


def _probe(points: np.ndarray) -> np.ndarray:
    """The `_local_drops` of standardized rows. Neighbours are the rows at the smallest angle."""
    n_neighbors = min(_NEIGHBORS, len(points) // 3)
    # As many rows from anywhere show how many dimensions a neighbourhood could fill.
    anywhere = _variances(points[sample_rows(len(points), n_neighbors)])
    n_drops = max(int(_MOST_FILLED * np.sum(anywhere > _ROUNDING * anywhere[0])), 1)

    # Neighbours among all the rows keep to one flat, and those among a few see past the noise.
    directions = unit_rows(points)
    closeness = abs(directions[sample_rows(len(points), _PROBES)] @ directions.T)
    pools = np.arange(len(points)), sample_rows(len(points), _FEW_ROWS)
    nearest = [pool[np.argsort(-closeness[:, pool], axis=1)[:, :n_neighbors]] for pool in pools]
    variances = _variances(points[np.array(nearest)])
    drops = variances[..., :n_drops] / variances[..., 1 : n_drops + 1]

    # The variances of a table fall all the way, so a drop must stand out from the usual one.
    drops /= np.quantile(drops, 0.5, axis=-1, keepdims=True, method="lower")
    # Rows at a small angle always stretch along their common line, so that drop must be steeper.
    drops[..., 0] = np.sqrt(drops[..., 0])
    return drops.max(axis=0)


def _variances(groups: np.ndarray) -> np.ndarray:
    """The principal variances of each group of standardized rows, largest first."""
    offsets = groups - groups.mean(axis=-2, keepdims=True)
    sums = np.linalg.eigvalsh(offsets @ offsets.swapaxes(-1, -2))[..., ::-1]
    return np.maximum(sums / groups.shape[-2], NO_VARIANCE)


def _are_often_steep(drops: np.ndarray) -> bool:
    return bool((drops >= _LOCAL_DROP).any(axis=1).mean() >= _FLAT_SHARE)


def _span(points: np.ndarray) -> int:
    """How many dimensions the points have, not counting those of faint noise."""
    whole = Flat.fit(points)
    if whole.dimension and whole.variances.mean() >= _DROP * whole.noise:
        return len(whole.variances)
    return points.shape[1]
