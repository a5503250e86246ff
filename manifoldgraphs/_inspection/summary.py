"""A report on a graph, and on several graphs of the same nodes side by side."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._graph.fitted import FittedGraph
from .._inputs.labels import Labels
from .._inputs.types import LabelsLike, Nodes
from .._learners.methods.one_way import OneWayGraph
from .._learners.novelty import Novelty
from .._learners.systems import reach
from .._networkx.annotations import Covariance, Directions
from .._networkx.convert import upper_edges
from .._networkx.source import GraphLike, Source, copy_groups, read_source
from .._utils.process import thread_safe
from .tables import Report, Table, counted, some

Range = tuple[float, float, float]
"""The least, the median and the most."""

_HUB_FACTOR = 4  # In a healthy kNN graph, no degree is this many times the median.
_HUB_EXCESS = 10  # A hub must also exceed the median by this, so that small graphs have none.
_POOR_RESIDUAL = 0.5  # This is halfway from a flat neighbourhood to a single direction.
_POOR_CROSSING = 0.1  # Past this share of the weight, labels leak between classes.
_ENOUGH_EDGES = 20  # A share of fewer edges is noise.
_EXPLAINED_VARIANCE = 0.97  # This leaves out the little that curvature and noise add.


@dataclass(frozen=True, repr=False)
class GraphSummary(Report):
    """What `summary` found. It shows as a table, followed by `advice`.

    A figure that needs labels or annotations is None without them. Self-loops and edges of
    weight 0 do not count, since propagation ignores them.

    Attributes
    ----------
    builder : str or None
        The function that built the graph.
    n_nodes, n_edges : int
        The size.
    degree, weight : tuple or None
        The least, median and most neighbours of a node, and the same for the edges' weights.
    component_sizes : list of int
        Largest first.
    isolated : list
        The nodes without an edge.
    hubs : dict
        Nodes with over four times the median number of neighbours, and over ten more than it,
        each with its number. Copies of a node do not count.
    duplicates : list of list
        Groups of nodes with the same ``x``, or at a ``distance`` of 0.
    local_dimension : tuple or None
        The least, median and most axes that hold 97% of a neighbourhood's variance, at up to 500
        nodes that have a ``covariance`` or ``directions``.
    residual : tuple or None
        The least, median and most ``residual``.
    class_counts : dict or None
        The labels of each class.
    unlabeled_components : list of list or None
        The nodes that no label reaches, by component, largest first.
    n_labeled_edges : int or None
        The edges with a label at both ends.
    cross_class_weight, cross_class_share : float or None
        The weight of those that join different classes, and its share of their whole weight.
        The share is None if there is no edge with two labels.
    cross_class_pairs : dict or None
        That weight for each pair of classes, heaviest first.
    conflicts : list of list or None
        The groups of `duplicates` whose labels differ.
    novel_groups : list of list or None
        Connected groups of nodes that look like no labelled class, largest first. Each has at
        least 10 nodes and a hundredth of all, and starts with its most central node.

    Examples
    --------
    >>> import networkx as nx
    >>> import manifoldgraphs as mg
    >>> report = mg.summary(nx.path_graph(5), ["a", "a", "a", "b", "b"])
    >>> report.n_edges, report.cross_class_share
    (4, 0.25)
    """

    builder: str | None
    n_nodes: int
    n_edges: int
    degree: Range | None
    weight: Range | None
    component_sizes: list[int]
    isolated: list[Hashable]
    hubs: dict[Hashable, int]
    duplicates: list[list[Hashable]]
    local_dimension: Range | None
    residual: Range | None
    class_counts: dict[Hashable, int] | None = None
    unlabeled_components: list[list[Hashable]] | None = None
    n_labeled_edges: int | None = None
    cross_class_weight: float | None = None
    cross_class_share: float | None = None
    cross_class_pairs: dict[tuple[Hashable, Hashable], float] | None = None
    conflicts: list[list[Hashable]] | None = None
    novel_groups: list[list[Hashable]] | None = None

    @property
    def n_components(self) -> int:
        """The number of connected components."""
        return len(self.component_sizes)

    @property
    def advice(self) -> list[str]:
        """What looks wrong and what to try. It is empty if nothing does."""
        return [*self._advice_on_shape(), *self._advice_on_labels()]

    def _if_built(self, advice: str) -> str:
        """Advice on building, which is of no use for a network that the user brought."""
        return "" if self.builder is None else advice

    def _advice_on_shape(self) -> Iterator[str]:
        if self.isolated:
            isolated = counted(len(self.isolated), "node")
            remedy = ' Use more neighbours, or symmetrize="soft_mutual" in place of "mutual".'
            yield f"No edge meets {isolated} ({some(self.isolated)}).{self._if_built(remedy)}"
        if self.class_counts is None and self.n_components > len(self.isolated) + 1:
            remedy = self._if_built(", or use more neighbours")
            yield (
                f"Each of the {self.n_components:,} components needs a label of its own. "
                f"Let suggest_labels choose them{remedy}."
            )
        if self.hubs:
            hubs = some(list(self.hubs))
            remedy = ' Build the graph with symmetrize="soft_mutual", or scale the columns.'
            yield f"Hubs ({hubs}) can carry a label across classes.{self._if_built(remedy)}"
        if self.residual and self.residual[1] > _POOR_RESIDUAL:
            yield (
                "The median residual is high, so neighbourhoods are far from flat. "
                "Raise n_candidates and sparsity, or drop noisy columns."
            )

    def _advice_on_labels(self) -> Iterator[str]:
        if self.unlabeled_components:
            size = _nodes_in(self.unlabeled_components, "component")
            firsts = some([members[0] for members in self.unlabeled_components])
            remedy = self._if_built(", or use more neighbours")
            yield f"No label reaches {size}. Label a node in each ({firsts}){remedy}."
        if self.novel_groups:
            size = _nodes_in(self.novel_groups, "group")
            firsts = some([members[0] for members in self.novel_groups])
            yield (
                f"High novelty: {size} look new, and may be of a class that has no label. "
                f"Label a node in each ({firsts})."
            )
        if self.conflicts:
            yield f"Equal rows have different labels: {some(self.conflicts, 2)}. Correct them."
        has_enough_edges = (self.n_labeled_edges or 0) >= _ENOUGH_EDGES
        is_leaky = (self.cross_class_share or 0) > _POOR_CROSSING
        if self.cross_class_pairs and has_enough_edges and is_leaky:
            first, second = next(iter(self.cross_class_pairs))
            remedy = self._if_built(", scale the columns, or try another graph")
            yield (
                f"Much weight joins different classes, most of all {first!r} and {second!r}. "
                f"Check the labels with suspect_labels{remedy}."
            )

    def _figures(self) -> dict[str, str]:
        """The table's rows, short enough to stand side by side. An unknown figure is empty."""
        components = f"{self.n_components:,}"
        if self.n_components > 1:
            components += f" (sizes {some(self.component_sizes)})"
        n_duplicates = sum(len(group) - 1 for group in self.duplicates)
        figures = {
            "nodes": f"{self.n_nodes:,}",
            "edges": f"{self.n_edges:,}",
            "neighbours": _format_range(self.degree, ",g"),
            "weights": _format_range(self.weight, ".2g"),
            "components": components,
            "hubs": f"{len(self.hubs):,}",
            "duplicates": f"{n_duplicates:,}",
            "local dimension": _format_range(self.local_dimension, "g"),
            "fit residual": _format_range(self.residual, ".2g"),
        }
        if self.class_counts is not None and self.unlabeled_components is not None:
            n_labels = sum(self.class_counts.values())
            n_classes = len(self.class_counts)
            noun = "classes" if n_classes > 1 else "class"
            figures["labels"] = f"{n_labels:,} in {n_classes:,} {noun}"
            figures["unlabelled components"] = f"{len(self.unlabeled_components):,}"
            figures["edges with two labels"] = f"{self.n_labeled_edges:,}"
        if self.cross_class_share is not None:
            figures["their weight across classes"] = f"{self.cross_class_share:.2%}"
        return figures

    def _table(self) -> Table:
        title = f"Graph from {self.builder}" if self.builder else "Graph"
        rows = [(name, figure) for name, figure in self._figures().items() if figure]
        return Table(title, rows, notes=self.advice)


def _nodes_in(groups: list[list[Hashable]], noun: str) -> str:
    """Such as "5 nodes in 2 components"."""
    n_nodes = sum(len(group) for group in groups)
    return f"{counted(n_nodes, 'node')} in {counted(len(groups), noun)}"


def _format_range(values: Range | None, style: str) -> str:
    if values is None:
        return ""
    least, median, most = (format(value, style) for value in values)
    return median if least == most else f"{median} ({least} to {most})"


@thread_safe
def summary(
    G: GraphLike,
    labels: LabelsLike | None = None,
    *,
    unlabeled: object = "auto",
    direction: str | None = None,
    weight: str | None = "weight",
) -> GraphSummary:
    """Report on a graph's shape and, given labels, on how well it fits them.

    Parameters
    ----------
    G : networkx.Graph, sparse matrix, fitted affinity or fitted model
        Any graph, edited or not. Two nodes have one edge at most, whose weight sums all between
        them. A one-way `direction` decides only which nodes the labels reach.
    labels : mapping, Series, array or str, optional
        Labels, as for `propagate`; by default a model's own.
    unlabeled : object, default="auto"
        The value that marks an unlabelled node, as for `propagate`.
    direction, weight
        As for `propagate`.

    Returns
    -------
    GraphSummary
        It reads as text and in a notebook. A figure with a range is a median.

    See Also
    --------
    compare_graphs : Several summaries side by side.

    Examples
    --------
    >>> import networkx as nx
    >>> import manifoldgraphs as mg
    >>> mg.summary(nx.Graph([(0, 1), (1, 2), (3, 4)]), {0: "a", 1: "a", 2: "b"})
    Graph
      nodes                        5
      edges                        3
      neighbours                   1 (1 to 2)
      weights                      1
      components                   2 (sizes 3, 2)
      hubs                         0
      duplicates                   0
      labels                       3 in 2 classes
      unlabelled components        1
      edges with two labels        2
      their weight across classes  50.00%
    - No label reaches 2 nodes in 1 component. Label a node in each (3).
    """
    source = read_source(G, direction, weight, several=True)
    return _summarize(source, source.classes(labels, unlabeled))


def _summarize(source: Source, known: Labels | None) -> GraphSummary:
    graph = source.graph
    nodes = graph.nodes
    labeled = np.zeros(len(nodes), bool) if known is None else known.labeled
    reached, components = reach(graph.weights, labeled)
    degrees = np.diff(graph.weights.indptr)
    copies = copy_groups(source)
    has_copy = np.bincount(copies)[copies] > 1
    duplicates = _members(copies, has_copy)
    report = GraphSummary(
        builder=source.attributes.get("builder"),
        n_nodes=len(nodes),
        n_edges=graph.weights.nnz // 2,
        degree=_range_of(degrees),
        weight=_range_of(graph.weights.data),
        component_sizes=sorted(np.bincount(components).tolist(), reverse=True),
        isolated=[nodes[position] for position in np.flatnonzero(degrees == 0).tolist()],
        hubs=_hubs(graph, copies),
        duplicates=_named(duplicates, nodes),
        local_dimension=_range_of(_local_dimensions(source)),
        residual=_range_of(_residuals(source)),
    )
    if known is None:
        return report

    if isinstance(graph, OneWayGraph):
        reached = graph.downstream(labeled)
    counts = np.bincount(known.codes[labeled]).tolist()
    conflicts = [group for group in duplicates if len(set(known.codes[group[labeled[group]]])) > 1]
    report = replace(
        report,
        class_counts=dict(zip(known.classes.tolist(), counts, strict=True)),
        unlabeled_components=_named(_members(components, ~reached), nodes),
        conflicts=_named(conflicts, nodes),
        novel_groups=_named(_novel_groups(graph, labeled), nodes),
    )
    return _with_cross_class_weights(report, graph.weights, known)


def _range_of(values: np.ndarray | Sequence[float]) -> Range | None:
    if not len(values):
        return None
    return float(np.min(values)), float(np.median(values)), float(np.max(values))


def _members(groups: np.ndarray, kept: np.ndarray) -> list[np.ndarray]:
    """The kept positions of each group, largest group first."""
    positions = np.flatnonzero(kept)
    if not len(positions):
        return []
    positions = positions[np.argsort(groups[positions], kind="stable")]
    starts = np.flatnonzero(np.diff(groups[positions])) + 1
    return sorted(np.split(positions, starts), key=lambda members: (-len(members), members[0]))


def _named(groups: list[np.ndarray], nodes: Nodes) -> list[list[Hashable]]:
    return [[nodes[position] for position in group.tolist()] for group in groups]


def _hubs(graph: FittedGraph, copies: np.ndarray) -> dict[Hashable, int]:
    """The nodes with far more neighbours than is usual, not counting their own copies."""
    rows, columns, _ = upper_edges(graph.weights)
    between_distinct = copies[rows] != copies[columns]
    if not between_distinct.any():
        return {}
    degrees = np.bincount(np.concatenate([rows[between_distinct], columns[between_distinct]]))
    median = np.median(degrees[degrees > 0])
    hubs = np.flatnonzero(degrees > max(_HUB_FACTOR * median, median + _HUB_EXCESS))
    hubs = hubs[np.argsort(-degrees[hubs], kind="stable")]
    return {graph.nodes[hub]: int(degrees[hub]) for hub in hubs.tolist()}


def _residuals(source: Source) -> list[float]:
    """The fit's residual at each node that has one."""
    values = [float(value) for value in source.column("residual") if isinstance(value, Real)]
    return [value for value in values if np.isfinite(value)]


def _local_dimensions(source: Source) -> list[int]:
    """The dimension of the neighbourhood at up to 500 annotated nodes."""
    annotations = []
    pairs = zip(source.column("covariance"), source.column("directions"), strict=True)
    for covariance, directions in pairs:
        annotation = directions if covariance is None else covariance
        if isinstance(annotation, Covariance | Directions):
            annotations.append(annotation)
    sample = np.random.default_rng(0).permutation(len(annotations))[:500]
    return [_dimension(annotations[position]._neighborhood()) for position in sample]


def _dimension(points: np.ndarray) -> int:
    """The number of principal axes that hold nearly all of the points' variance."""
    offsets = points - points.mean(axis=0)
    if not offsets.any():
        return 0
    offsets /= np.abs(offsets).max()  # Their squares could overflow or vanish.
    variances = np.linalg.eigvalsh(offsets @ offsets.T)[::-1]
    return int(np.searchsorted(np.cumsum(variances), _EXPLAINED_VARIANCE * variances.sum())) + 1


def _novel_groups(graph: FittedGraph, labeled: np.ndarray) -> list[np.ndarray]:
    """Connected groups of nodes that look like no labelled class, best-connected node first."""
    is_novel = Novelty.fit(graph, labeled).values > 0.5
    novel = np.flatnonzero(is_novel)
    among_novel = graph.adjacency[is_novel][:, is_novel]
    _, groups = connected_components(among_novel, directed=False)
    # A smaller group is more often a remote corner of a known class.
    min_size = max(10, 0.01 * len(labeled))
    is_large = np.bincount(groups)[groups] >= min_size

    degrees = np.diff(among_novel.indptr)
    return [
        novel[members[np.argsort(-degrees[members], kind="stable")]]
        for members in _members(groups, is_large)
    ]


def _with_cross_class_weights(
    report: GraphSummary, adjacency: sparse.csr_array, known: Labels
) -> GraphSummary:
    """Add the figures on the edges that have a label at both ends."""
    rows, columns, weights = upper_edges(adjacency)
    is_labeled = known.labeled[rows] & known.labeled[columns]
    end_classes = np.sort([known.codes[rows[is_labeled]], known.codes[columns[is_labeled]]], axis=0)
    # The weights are summed in units of the largest, or their sums could overflow.
    unit = float(weights[is_labeled].max(initial=0)) or 1.0
    weights = weights[is_labeled] / unit

    crosses = end_classes[0] != end_classes[1]
    pairs, pair_of_edge = np.unique(end_classes[:, crosses], axis=1, return_inverse=True)
    totals = np.bincount(pair_of_edge.ravel(), weights[crosses])
    classes = known.classes.tolist()
    pair_weights = {}
    for pair in np.argsort(-totals, kind="stable"):
        first, second = pairs[:, pair]
        pair_weights[classes[first], classes[second]] = unit * float(totals[pair])
    return replace(
        report,
        n_labeled_edges=len(weights),
        cross_class_weight=unit * float(totals.sum()),
        cross_class_share=float(totals.sum() / weights.sum()) if len(weights) else None,
        cross_class_pairs=pair_weights,
    )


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
        rows = []
        for name in dict.fromkeys(name for column in columns for name in column):
            figures = [column.get(name) for column in columns]
            if any(figures):
                rows.append([name, *(figure or "-" for figure in figures)])
        first = next(iter(self.summaries))
        shares = [f"{share:.0%}" for share in self.overlap.values()]
        rows.insert(2, [f"shared with {first}", *shares])  # It follows the nodes and the edges.

        notes = []
        for graph_name, report in self.summaries.items():
            notes += [f"{graph_name}: {advice}" for advice in report.advice]
        return Table("Graphs side by side", rows, ["", *map(str, self.summaries)], notes)


@thread_safe
def compare_graphs(
    graphs: Mapping[Hashable, GraphLike],
    labels: LabelsLike | None = None,
    *,
    unlabeled: object = "auto",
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
    first_name = next(iter(sources))
    first = sources[first_name].graph
    known = sources[first_name].classes(labels, unlabeled)

    summaries = {}
    overlap = {}
    for name, source in sources.items():
        order = _positions_in_first(source.graph.nodes, first.nodes, f"{name!r} and {first_name!r}")
        summaries[name] = _summarize(source, None if known is None else known.subset(order))
        overlap[name] = _edge_overlap(first.weights[order][:, order], source.graph.weights)
    return GraphComparison(summaries, overlap)


def _positions_in_first(nodes: Nodes, first_nodes: Nodes, graph_names: str) -> np.ndarray:
    position_of = {node: position for position, node in enumerate(first_nodes)}
    unshared = position_of.keys() ^ set(nodes)
    if unshared:
        raise ValueError(
            f"The graphs must have the same nodes, but {min(unshared, key=repr)!r} is in only one "
            f"of {graph_names}. Compare subgraphs on the nodes that they share."
        )
    return np.array([position_of[node] for node in nodes], dtype=np.intp)


def _edge_overlap(left: sparse.csr_array, right: sparse.csr_array) -> float:
    """The Jaccard index of two sets of edges."""
    n_either = ((left > 0) + (right > 0)).nnz
    if n_either == 0:
        return 1.0
    n_both = left.nnz + right.nnz - n_either
    return n_both / n_either
