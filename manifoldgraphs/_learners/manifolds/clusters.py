"""Clusters without labels: the choice among flat subspaces, patches and the graph of neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from ..._graph.fitted import FittedGraph, fit_graph
from ..._graph.space import sample_rows
from ..._graph.tangents import NEIGHBORS, dimensions_of
from ..._inputs.features import Rows
from ..._utils.options import quietly
from ..attached import Attached
from .cuts import cut_graph
from .decision_sets import one_hot
from .patches import Patches, by_size, find_patches, vote
from .subspaces import Subspaces, find_subspaces

_MOST_CUT_ROWS = 6000  # So many rows show whether the clusters lie apart.

# A cluster's dimension is also measured in samples of these sizes, at so many rows of each.
_SAMPLE_SIZES = (150, 500, 2000)
_PROBES = 64


@dataclass(frozen=True, eq=False)
class Clusters:
    """The `labels` of a graph's rows, and the `structure` behind them, unless that is the graph."""

    graph: FittedGraph
    labels: np.ndarray
    structure: Subspaces | Patches | None = None

    @classmethod
    def find(cls, graph: FittedGraph, count: int | None, rng: np.random.RandomState) -> "Clusters":
        """Divide the default graph's rows into `count` clusters, or as many as there seem to be."""
        if count == 1:
            return cls(graph, np.zeros(len(graph.nodes), np.intp))

        subspaces = find_subspaces(graph, count)
        if subspaces is not None and _has_count(subspaces.labels, count):
            subspace_graph = replace(FittedGraph.of(subspaces.affinity), nodes=graph.nodes)
            return cls(subspace_graph, by_size(subspaces.labels), subspaces)

        patches = graph.derived(find_patches)
        if patches is not None and (count is None or count <= len(patches.anchors)):
            manifolds = by_size(patches.manifolds(count or patches.count))
            n_manifolds = manifolds.max() + 1
            # If distance alone tells as many clusters apart, then nothing crosses.
            if _has_count(manifolds, count) and _count_apart(graph, count, rng) < n_manifolds:
                return cls(graph, manifolds, patches)

        return cls(graph, by_size(cut_graph(graph, count, rng).labels))

    @classmethod
    def restore(cls, graph: FittedGraph, labels: np.ndarray, kind: str) -> "Clusters":
        """Stored `labels`, with the `kind` of structure that they came from found again."""
        if kind == "subspaces":
            return cls(graph, labels, find_subspaces(graph, int(labels.max()) + 1))
        if kind == "patches":
            return cls(graph, labels, graph.derived(find_patches))
        return cls(graph, labels)

    @property
    def kind(self) -> str:
        """The name of the structure."""
        if isinstance(self.structure, Subspaces):
            return "subspaces"
        if isinstance(self.structure, Patches):
            return "patches"
        return "neighbors"

    def dimensions(self) -> np.ndarray:
        """Each cluster's dimension: its subspace's, or else the lowest that its rows show."""
        _, first_rows = np.unique(self.labels, return_index=True)
        if isinstance(self.structure, Subspaces):
            return self.structure.dimensions[self.structure.labels[first_rows]]

        geometry = self.graph.geometry(self.labels)
        index = self.graph.index
        assert geometry is not None and index is not None
        dimensions = []
        for cluster in range(len(first_rows)):
            is_member = self.labels == cluster
            estimates = [_median(geometry.dimensions[is_member])]
            if isinstance(index.points, np.ndarray):
                estimates.extend(_coarse_dimensions(index.points[is_member[index.first]]))
            # Noise adds dimensions to small neighbourhoods, and bends add them to large ones.
            dimensions.append(min(estimates))
        return np.array(dimensions, np.intp)

    def assign(self, rows: Rows) -> np.ndarray:
        """The cluster of each new row. A copy of a fitted row gets that row's."""
        new = Attached(self.graph, rows)
        if isinstance(self.structure, Subspaces):
            overlaps = self.structure.fitted_shares.T @ one_hot(self.labels)
            labels = overlaps.argmax(axis=1)[self.structure.assign(rows.values)]
        elif isinstance(self.structure, Patches):
            shares = self.structure.locate(rows.values).shares
            labels = vote(shares, self.structure.fitted_rows.shares, self.labels)
        else:
            labels = new.means(one_hot(self.labels)).argmax(axis=1)
        return new.with_copies(labels, self.labels)


def _count_apart(graph: FittedGraph, count: int | None, rng: np.random.RandomState) -> int:
    """How many clusters a cut of the graph finds, if they hardly touch, and otherwise 1."""
    if len(graph.nodes) > _MOST_CUT_ROWS:
        assert graph.index is not None
        distinct = graph.index.first
        sample = graph.features[distinct[sample_rows(len(distinct), _MOST_CUT_ROWS)]]
        rows = Rows(sample, sample, range(sample.shape[0]))
        with quietly():
            graph = fit_graph(None, rows, {"n_jobs": graph.runner.n_jobs})
    cut = cut_graph(graph, count, rng)
    return len(cut.conductances) if cut.is_clean else 1


def _coarse_dimensions(points: np.ndarray) -> Iterator[int]:
    """The median dimension in samples of the points, whose neighbourhoods reach further."""
    for size in _SAMPLE_SIZES:
        if size < len(points):
            sample = points[sample_rows(len(points), size)].astype(np.float64)
            probes = sample[sample_rows(size, _PROBES)]
            neighborhoods = cdist(probes, sample).argsort(kind="stable")[:, : 1 + NEIGHBORS]
            yield _median(dimensions_of(sample[neighborhoods] - probes[:, None]))


def _median(dimensions: np.ndarray) -> int:
    return int(np.quantile(dimensions, 0.5, method="lower"))


def _has_count(labels: np.ndarray, count: int | None) -> bool:
    """Whether no cluster that was asked for has lost all its rows to the others."""
    return count is None or len(np.unique(labels)) == count
