"""Several graphs of the same nodes, side by side."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._inputs.features import Nodes
from .._networkx.source import read_source
from .._utils.process import thread_safe
from .summary import GraphSummary, summarize
from .tables import Report, Table


@dataclass(frozen=True, repr=False)
class GraphComparison(Report):
    """What `compare_graphs` found. It shows as a table with one column a graph.

    Attributes
    ----------
    summaries : dict
        Each graph's `GraphSummary`, by its name.
    overlap : dict
        For each graph, the edges that it and the first both have, over those that either has.

    Examples
    --------
    >>> import networkx as nx
    >>> import manifoldgraphs as mg
    >>> both = mg.compare_graphs({"ring": nx.cycle_graph(4), "path": nx.path_graph(4)})
    >>> both.summaries["path"].n_edges, both.overlap["path"]
    (3, 0.75)
    """

    summaries: dict[Hashable, GraphSummary]
    overlap: dict[Hashable, float]

    def _table(self) -> Table:
        columns = [report._figures() for report in self.summaries.values()]
        names = dict.fromkeys(name for column in columns for name in column)
        rows = [
            [name, *(column.get(name) or "-" for column in columns)]
            for name in names
            if any(column.get(name) for column in columns)
        ]
        shared = (f"{share:.0%}" for share in self.overlap.values())
        rows.insert(2, [f"shared with {next(iter(self.summaries))}", *shared])
        notes = [
            f"{name}: {tip}" for name, report in self.summaries.items() for tip in report.advice
        ]
        return Table("Graphs side by side", rows, ["", *map(str, self.summaries)], notes)


@thread_safe
def compare_graphs(
    graphs: Mapping[Hashable, Any],
    labels: Any = None,
    *,
    unlabeled: Any = "auto",
    direction: str | None = None,
    weight: str | None = "weight",
) -> GraphComparison:
    """Set the summaries of several graphs of the same data side by side.

    Parameters
    ----------
    graphs : mapping
        Graphs, matrices, affinities or models by name. They must have the same nodes, in any order.
    labels : mapping, Series, array or str, optional
        Labels, as for `propagate`. An array or an attribute's name refers to the first graph.
    unlabeled : object, default="auto"
        The value that marks an unlabelled node, as for `propagate`.
    direction, weight
        As for `propagate`.

    Returns
    -------
    GraphComparison

    See Also
    --------
    summary : The report on one graph.

    Examples
    --------
    >>> import networkx as nx
    >>> import manifoldgraphs as mg
    >>> mg.compare_graphs({"ring": nx.cycle_graph(4), "path": nx.path_graph(4)})
    Graphs side by side
                        ring  path
      nodes             4     4
      edges             4     3
      shared with ring  100%  75%
      neighbours        2     1.5 (1 to 2)
      weights           1     1
      components        1     1
      hubs              0     0
      duplicates        0     0
    """
    if not isinstance(graphs, Mapping) or not graphs:
        raise TypeError('graphs must map names to graphs, as in {"knn": G, "fitted": H}.')
    sources = {
        name: read_source(graph, direction, weight, several=True) for name, graph in graphs.items()
    }
    first = next(iter(graphs))
    first_nodes, first_weights = sources[first].graph.nodes, sources[first].graph.weights
    known = sources[first].classes(labels, unlabeled)
    summaries, overlap = {}, {}
    for name, source in sources.items():
        weights = source.graph.weights
        order = _order(source.graph.nodes, first_nodes, f"{name!r} and {first!r}")
        summaries[name] = summarize(source, known and known.subset(order))
        either = ((first_weights[order][:, order] > 0) + (weights > 0)).nnz
        overlap[name] = (first_weights.nnz + weights.nnz - either) / either if either else 1.0
    return GraphComparison(summaries, overlap)


def _order(nodes: Nodes, first_nodes: Nodes, names: str) -> np.ndarray:
    """Where each of `nodes` stands in the first graph."""
    position_of = dict(zip(first_nodes, range(len(first_nodes)), strict=True))
    if odd := position_of.keys() ^ set(nodes):
        raise ValueError(
            f"The graphs must have the same nodes, but {min(odd, key=repr)!r} is in only one of "
            f"{names}. Compare subgraphs on the nodes that they share."
        )
    return np.array([position_of[node] for node in nodes], dtype=np.intp)
