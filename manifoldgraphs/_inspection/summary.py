"""A report on a graph."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._graph.fitted import FittedGraph
from .._graph.space import unit_rows
from .._inputs.features import Matrix, Nodes
from .._inputs.labels import Labels
from .._learners.methods.one_way import OneWayGraph
from .._learners.novelty import Novelty
from .._learners.systems import reach
from .._networkx.annotations import Covariance, Directions, dense_rows
from .._networkx.convert import upper_edges
from .._networkx.source import Source, read_source
from .._utils.process import thread_safe
from .tables import Report, Table, counted, some

_SAMPLED_NODES = 500  # Enough for a median and a range.
_EXPLAINED = 0.97  # Leaves out the little variance that curvature and noise add.


def range_of(values: Any) -> tuple[float, float, float] | None:
    """The least, the median and the most, or None if there are no values."""
    if not len(values):
        return None
    return float(np.min(values)), float(np.median(values)), float(np.max(values))


def copy_groups(source: Source) -> np.ndarray:
    """A number for each node, shared by nodes with the same ``x`` or at a ``distance`` of 0."""
    if (G := source.G) is None:
        return source.graph.copies
    position = dict(zip(G, range(len(G)), strict=True))
    pairs = [
        (position[u], position[v])
        for u, v, distance in G.edges(data="distance")
        if isinstance(distance, Real) and distance == 0
    ]
    if (points := source.points()) is not None:
        first: dict[bytes, int] = {}
        pairs += [(first.setdefault(key, row), row) for row, key in enumerate(_row_keys(points))]
    ends = np.array(pairs, dtype=np.int32).reshape(-1, 2)
    links = sparse.coo_array((np.ones(len(ends)), tuple(ends.T)), (len(G), len(G)))
    return connected_components(links, directed=False)[1]


def _row_keys(points: Matrix) -> list[bytes]:
    if not sparse.issparse(points):
        return [row.tobytes() for row in points + 0.0]  # The sum turns -0.0 into 0.0.
    cuts = points.indptr[1:-1]
    rows = zip(np.split(points.indices, cuts), np.split(points.data, cuts), strict=True)
    return [columns.tobytes() + values.tobytes() for columns, values in rows]


def residuals(source: Source) -> list[float]:
    """The fit's residual at each node that has one."""
    values = (float(value) for value in source.column("residual") if isinstance(value, Real))
    return [value for value in values if np.isfinite(value)]


def local_dimensions(source: Source) -> list[int]:
    """At a sample of annotated nodes, the axes that hold 97% of the neighbourhood's variance."""
    pairs = zip(source.column("covariance"), source.column("directions"), strict=True)
    found = [directions if covariance is None else covariance for covariance, directions in pairs]
    found = [value for value in found if isinstance(value, Covariance | Directions)]
    sample = np.random.default_rng(0).permutation(len(found))[:_SAMPLED_NODES]
    return [_dimension(_centred_neighborhood(found[position])) for position in sample]


def _centred_neighborhood(annotation: Covariance | Directions) -> np.ndarray:
    if isinstance(annotation, Covariance):
        return annotation.factor()
    points = dense_rows(annotation.data, [annotation.row, *annotation.candidates])
    points = unit_rows(points) if annotation.cosine else points
    return points - points.mean(axis=0)


def _dimension(offsets: np.ndarray) -> int:
    if not offsets.any():
        return 0
    offsets = offsets / np.abs(offsets).max()
    variances = np.linalg.eigvalsh(offsets @ offsets.T)[::-1]
    return int(np.searchsorted(np.cumsum(variances), _EXPLAINED * variances.sum())) + 1


Range = tuple[float, float, float]

_HUB_FACTOR = 4  # Times the median degree; a healthy kNN graph stays below.
_HUB_EXCESS = 10  # So that small graphs have no hubs.
_POOR_RESIDUAL = 0.5  # Halfway from flat to a single direction.
_POOR_CROSSING = 0.1  # Past this, labels leak between classes.
_ENOUGH_EDGES = 20  # A share of fewer edges is noise.
_NOVEL = 0.5

# A smaller group of new-looking nodes is more often a remote corner of a known class.
_GROUP_NODES = 10
_GROUP_SHARE = 0.01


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
    class_counts: dict[Any, int] | None = None
    unlabeled_components: list[list[Hashable]] | None = None
    n_labeled_edges: int | None = None
    cross_class_weight: float | None = None
    cross_class_share: float | None = None
    cross_class_pairs: dict[tuple[Any, Any], float] | None = None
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
            yield (
                f"No edge meets {counted(len(self.isolated), 'node')} ({some(self.isolated)})."
                + self._if_built(
                    ' Use more neighbours, or symmetrize="soft_mutual" in place of "mutual".'
                )
            )
        if self.class_counts is None and self.n_components > len(self.isolated) + 1:
            yield (
                f"Each of the {self.n_components:,} components needs a label of its own. "
                f"Let suggest_labels choose them{self._if_built(', or use more neighbours')}."
            )
        if self.hubs:
            remedy = ' Build the graph with symmetrize="soft_mutual", or scale the columns.'
            yield (
                f"Hubs ({some(list(self.hubs))}) can carry a label across classes."
                + self._if_built(remedy)
            )
        if self.residual and self.residual[1] > _POOR_RESIDUAL:
            yield (
                "The median residual is high, so neighbourhoods are far from flat. "
                "Raise n_candidates and sparsity, or drop noisy columns."
            )

    def _advice_on_labels(self) -> Iterator[str]:
        if self.unlabeled_components:
            firsts = [members[0] for members in self.unlabeled_components]
            yield (
                f"No label reaches {counted(sum(map(len, self.unlabeled_components)), 'node')} in "
                f"{counted(len(firsts), 'component')}. Label a node in each ({some(firsts)})"
                f"{self._if_built(', or use more neighbours')}."
            )
        if self.novel_groups:
            yield (
                f"High novelty: {counted(sum(map(len, self.novel_groups)), 'node')} in "
                f"{counted(len(self.novel_groups), 'group')} look new, and may be of a class that "
                f"has no label. Label a node in each ({some([g[0] for g in self.novel_groups])})."
            )
        if self.conflicts:
            yield f"Equal rows have different labels: {some(self.conflicts, 2)}. Correct them."
        is_telling = (self.n_labeled_edges or 0) >= _ENOUGH_EDGES
        if self.cross_class_pairs and is_telling and (self.cross_class_share or 0) > _POOR_CROSSING:
            first, second = next(iter(self.cross_class_pairs))
            yield (
                f"Much weight joins different classes, most of all {first!r} and {second!r}. Check "
                "the labels with suspect_labels"
                f"{self._if_built(', scale the columns, or try another graph')}."
            )

    def _figures(self) -> dict[str, str]:
        """The table's rows, short enough to stand side by side."""
        figures = {
            "nodes": f"{self.n_nodes:,}",
            "edges": f"{self.n_edges:,}",
            "neighbours": _range(self.degree, ",g"),
            "weights": _range(self.weight, ".2g"),
            "components": f"{self.n_components:,}"
            + (f" (sizes {some(self.component_sizes)})" if self.n_components > 1 else ""),
            "hubs": f"{len(self.hubs):,}",
            "duplicates": f"{sum(map(len, self.duplicates)) - len(self.duplicates):,}",
            "local dimension": _range(self.local_dimension, "g"),
            "fit residual": _range(self.residual, ".2g"),
        }
        if self.class_counts is not None and self.unlabeled_components is not None:
            n_labels, n_classes = sum(self.class_counts.values()), len(self.class_counts)
            figures["labels"] = f"{n_labels:,} in {n_classes:,} class{'es' * (n_classes > 1)}"
            figures["unlabelled components"] = f"{len(self.unlabeled_components):,}"
            figures["edges with two labels"] = f"{self.n_labeled_edges:,}"
            if self.cross_class_share is not None:
                figures["their weight across classes"] = f"{self.cross_class_share:.2%}"
        return figures

    def _table(self) -> Table:
        rows = [row for row in self._figures().items() if row[1]]
        return Table(
            f"Graph from {self.builder}" if self.builder else "Graph", rows, (), self.advice
        )


def _range(values: Range | None, style: str) -> str:
    if values is None:
        return ""
    least, median, most = (format(value, style) for value in values)
    return median if least == most else f"{median} ({least} to {most})"


@thread_safe
def summary(
    G: Any,
    labels: Any = None,
    *,
    unlabeled: Any = "auto",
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
    return summarize(source, source.classes(labels, unlabeled))


def summarize(source: Source, known: Labels | None) -> GraphSummary:
    """The summary of a graph that has been read."""
    nodes, weights = source.graph.nodes, source.graph.weights
    labeled = np.zeros(len(nodes), bool) if known is None else known.labeled
    reached, components = reach(weights, labeled)
    if isinstance(source.graph, OneWayGraph):
        reached = source.graph.downstream(labeled)
    degrees = np.diff(weights.indptr)
    copies = copy_groups(source)
    duplicates = _members(copies, np.bincount(copies)[copies] > 1)

    def named(groups: list[np.ndarray]) -> list[list[Hashable]]:
        return [[nodes[position] for position in group.tolist()] for group in groups]

    with_labels: dict[str, Any] = {}
    if known is not None:
        counts = np.bincount(known.codes[labeled]).tolist()
        with_labels = {
            "class_counts": dict(zip(known.classes.tolist(), counts, strict=True)),
            "unlabeled_components": named(_members(components, ~reached)),
            "conflicts": named([g for g in duplicates if len(set(known.codes[g[labeled[g]]])) > 1]),
            "novel_groups": named(_novel_groups(source.graph, labeled)),
            **_crossing(weights, known),
        }
    return GraphSummary(
        builder=source.attributes.get("builder"),
        n_nodes=len(nodes),
        n_edges=weights.nnz // 2,
        degree=range_of(degrees),
        weight=range_of(weights.data),
        component_sizes=sorted(np.bincount(components).tolist(), reverse=True),
        isolated=named([np.flatnonzero(degrees == 0)])[0],
        hubs={nodes[position]: degree for position, degree in _hubs(weights, copies)},
        duplicates=named(duplicates),
        local_dimension=range_of(local_dimensions(source)),
        residual=range_of(residuals(source)),
        **with_labels,
    )


def _members(groups: np.ndarray, kept: np.ndarray) -> list[np.ndarray]:
    """The kept positions of each group, largest group first."""
    positions = np.flatnonzero(kept)
    positions = positions[np.argsort(groups[positions], kind="stable")]
    parts = np.split(positions, np.flatnonzero(np.diff(groups[positions])) + 1)
    return sorted(filter(len, parts), key=lambda part: (-len(part), part[0]))


def _novel_groups(graph: FittedGraph, labeled: np.ndarray) -> list[np.ndarray]:
    is_novel = Novelty.fit(graph, labeled).values > _NOVEL
    novel, inner = np.flatnonzero(is_novel), graph.adjacency[is_novel][:, is_novel]
    groups = connected_components(inner, directed=False)[1]
    is_large = np.bincount(groups)[groups] >= max(_GROUP_NODES, _GROUP_SHARE * len(labeled))
    degrees = np.diff(inner.indptr)
    return [novel[g[np.argsort(-degrees[g], kind="stable")]] for g in _members(groups, is_large)]


def _hubs(weights: sparse.csr_array, copies: np.ndarray) -> list[tuple[int, int]]:
    rows, columns, _ = upper_edges(weights)
    apart = copies[rows] != copies[columns]
    if not apart.any():
        return []
    degrees = np.bincount(np.concatenate([rows[apart], columns[apart]]))
    median = np.median(degrees[degrees > 0])
    hubs = np.flatnonzero(degrees > max(_HUB_FACTOR * median, median + _HUB_EXCESS))
    return sorted(zip(hubs.tolist(), degrees[hubs].tolist(), strict=True), key=lambda hub: -hub[1])


def _crossing(weights: sparse.csr_array, known: Labels) -> dict[str, Any]:
    rows, columns, values = upper_edges(weights)
    both = known.labeled[rows] & known.labeled[columns]
    ends, values = (
        np.sort([known.codes[rows[both]], known.codes[columns[both]]], axis=0),
        values[both],
    )
    across, unit = ends[0] != ends[1], float(values.max(initial=0)) or 1.0
    values = values / unit  # Sums of the weights themselves could overflow.
    pairs, pair_of = np.unique(ends[:, across], axis=1, return_inverse=True)
    totals = np.bincount(pair_of.ravel(), values[across])
    classes = known.classes.tolist()
    return {
        "n_labeled_edges": len(values),
        "cross_class_weight": unit * float(totals.sum()),
        "cross_class_share": float(totals.sum() / values.sum()) if len(values) else None,
        "cross_class_pairs": {
            (classes[pairs[0, pair]], classes[pairs[1, pair]]): unit * float(totals[pair])
            for pair in np.argsort(-totals, kind="stable")
        },
    }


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
