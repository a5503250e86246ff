"""A fitted graph in the record of a model or a campaign."""

from dataclasses import dataclass, replace

from scipy import sparse

from .._inputs.features import Rows
from .._inputs.types import Matrix, Nodes
from .._inputs.words import Words
from .._utils.stored import Stored
from .affinity import BaseAffinity
from .fitted import FittedGraph, GrownGraph


@dataclass(frozen=True, eq=False, repr=False)
class SavedGraph(Stored):
    """What is recorded of a `FittedGraph`.

    Attributes
    ----------
    nodes : sequence
        The rows' names.
    rows : matrix or None
        The rows as numbers, unless they are unknown or the affinity holds them all.
    weights : csr_array or None
        None if the graph is built only on demand.
    affinity : fitted affinity or None
        It knows only the first rows if a campaign added others.
    words : Words or None
        The words of the rows' texts, if there is no affinity to hold them.
    """

    nodes: Nodes
    rows: Matrix | None
    weights: sparse.csr_array | None = None
    affinity: object = None
    words: Words | None = None

    @classmethod
    def of(cls, graph: FittedGraph) -> "SavedGraph":
        """Record a graph, without building one that is deferred."""
        if graph.is_deferred:
            return cls(graph.nodes, graph.rows, words=graph.words)
        if isinstance(graph, GrownGraph):
            return cls(graph.nodes, graph.rows, graph.weights, graph.base.affinity)
        rows = None if isinstance(graph.affinity, BaseAffinity) else graph.rows
        return cls(graph.nodes, rows, graph.weights, graph.affinity)

    def open(self) -> FittedGraph:
        """The graph, ready for new rows. It must have `weights`."""
        assert self.weights is not None
        if self.affinity is None:
            return FittedGraph(self.weights, self.nodes, self.rows)

        n_fitted = self.affinity.adjacency_.shape[0]  # type: ignore[attr-defined]
        fitted_rows = None
        if self.rows is not None:
            values = self.rows[:n_fitted]
            fitted_rows = Rows(values, values, self.nodes[:n_fitted])
        graph = FittedGraph.of(self.affinity, fitted_rows)
        if n_fitted == len(self.nodes):
            return replace(graph, weights=self.weights, nodes=self.nodes)

        assert graph.index is not None
        index = graph.index.of_rows(self.rows)
        return GrownGraph(self.weights, self.nodes, self.rows, index, base=graph)
