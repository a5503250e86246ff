"""A smaller graph that stands for a large one: groups of near rows, and the labelled rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..._graph.fitted import FittedGraph
from ..._inputs.weights import compact, without_loops
from ..._utils.blocks import Runner
from ..coarsen import coarsen

_MOST_GROUPS = 20_000  # The default is as accurate on a sample this large as on any.


@dataclass(frozen=True, eq=False)
class Coarsening:
    """Each row's group, and the summed weights among the groups. It knows no label."""

    graph: FittedGraph
    groups: np.ndarray
    weights: sparse.csr_array

    def coarser(self, most: int, runner: Runner) -> "Coarsening":
        """With at most that many groups, unless the graph has more components."""
        groups, weights = self.groups, self.weights
        for level in coarsen(weights, np.bincount(groups), most, runner, apart=True):
            groups, weights = level.groups[groups], level.matrix
        return Coarsening(self.graph, groups, weights)

    @cached_property
    def firsts(self) -> np.ndarray:
        """For each row, the first that equals it. That one has the edges."""
        return _first_of(self.graph.copies)[self.graph.copies]

    @cached_property
    def examples(self) -> np.ndarray:
        """The row that stands for each group. A mean would be unlike any row of a table."""
        return _first_of(self.groups)

    def summed(self, edges: sparse.csr_array, n_nodes: int) -> sparse.csr_array:
        """Edges to rows as edges to their groups, which are the first of `n_nodes`."""
        columns, shape = self.groups[edges.indices], (edges.shape[0], n_nodes)
        parts = edges.data.astype(np.float64), columns, edges.indptr.copy()
        return compact(sparse.csr_array(parts, shape))

    def with_rows(self, rows: np.ndarray) -> FittedGraph:
        """The graph of the groups, followed by some rows as nodes of their own."""
        graph, n_groups = self.graph, len(self.examples)
        edges = self.summed(graph.weights[self.firsts[rows]], n_groups)
        among = without_loops(self.weights.astype(np.float64))
        weights = compact(sparse.block_array([[among, edges.T], [edges, None]], format="csr"))
        rows = np.concatenate([self.examples, rows])
        return FittedGraph(weights, range(len(rows)), graph.features[rows], graph.index_of(rows))


def coarsening_of(graph: FittedGraph) -> Coarsening:
    """Call it through ``graph.derived``, for a graph that has an index."""
    assert graph.index is not None
    rows = np.arange(len(graph.nodes), dtype=np.int32)
    return Coarsening(graph, rows, graph.weights).coarser(_MOST_GROUPS, graph.index.runner)


def _first_of(groups: np.ndarray) -> np.ndarray:
    firsts = np.full(groups.max() + 1, len(groups))
    np.minimum.at(firsts, groups, np.arange(len(groups)))
    return firsts
