"""Spectral clustering of the default graph, for clusters that lie apart or merely touch.

A cluster is real if a random walk mixes within it sooner than it leaves it. The walk's chance to
leave is the cluster's conductance. Its rate of mixing within k clusters is the Laplacian's next
eigenvalue, the one at index k.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from ..._graph.fitted import FittedGraph
from ..._graph.space import sample_rows
from ..._inputs.weights import entry_rows
from ..coordinates import transitions
from .bounds import check_bounds
from .decision_sets import one_hot
from .kmeans import constrained_kmeans
from .spectral import laplacian_eigenpairs, unit_embedding

_MOST_CLUSTERS = 24  # No higher count is tried, unless the graph has more components.
_MOST_CONDUCTANCE = 0.25  # A walk also mixes at once within any handful of rows.
_LUCKY_SIZE = 30  # Among clusters of so few rows, chance alone halves the conductance.
_CLEAN = 0.3  # A cut is clean if the walk leaves each cluster at this share of its rate of mixing.
_STRAY = 0.1  # A component with less than this share of a mean cluster's rows is no cluster.

_FLATTENING = 0.25
_KMEANS_POINTS = 2000
_KMEANS_STEPS = 30
_KMEANS_RUNS = 10
_SMOOTHING_ROUNDS = 3
_STRAIGHT_COLUMNS = 8  # In more, every cut severs many edges, so that a bad one hardly shows.
_STRAIGHT_SLACK = 1.5  # A border that follows no chance gaps cuts up to so many times more weight.


class Cut(NamedTuple):
    """Each node's cluster, each cluster's conductance, and the rate of mixing within them.

    The conductances are raised by as much as chance would have lowered them.
    """

    labels: np.ndarray
    conductances: np.ndarray
    mixing: float

    @property
    def margin(self) -> float:
        """How much sooner the walk mixes than it leaves. One cluster has none."""
        if len(self.conductances) == 1 or self.conductances.max() > _MOST_CONDUCTANCE:
            return 0.0
        return self.mixing - float(self.conductances.mean())

    @property
    def is_clean(self) -> bool:
        """Whether the clusters hardly touch."""
        return self.margin > 0 and bool(self.conductances.max() < _CLEAN * self.mixing)


def cut_graph(graph: FittedGraph, count: int | None, rng: np.random.RandomState) -> Cut:
    """Cut a graph of rows into `count` clusters, or into as many as have the widest margin."""
    index = graph.index
    assert index is not None
    weights = graph.adjacency[index.first][:, index.first]
    is_kept = _in_large_components(weights, count)
    weights = weights[is_kept][:, is_kept]

    # The default graph's few heavy edges find thin gaps, but also gaps that are mere chance. So
    # flatter weights settle the count, and then both kinds propose clusters.
    flat_weights = weights.power(_FLATTENING)
    cut = _spectral_cut(flat_weights, count, rng)
    sharp_cut = _spectral_cut(weights, len(cut.conductances), rng)
    proposals = [_smoothed(weights, each.labels) for each in (cut, sharp_cut)]
    best = min(proposals, key=lambda labels: _conductances(weights, labels).mean())
    if isinstance(index.points, np.ndarray) and index.points.shape[1] <= _STRAIGHT_COLUMNS:
        best = _with_straight_borders(index.points[is_kept], flat_weights, best)

    of_points = np.zeros(len(index), np.intp)
    of_points[is_kept] = best
    labels = of_points[graph.copies]
    has_cluster = is_kept[graph.copies]
    if not has_cluster.all():
        labels[~has_cluster] = labels[graph.nearest(has_cluster)]
    return cut._replace(labels=labels)


def _in_large_components(weights: sparse.csr_array, count: int | None) -> np.ndarray:
    """A mask of the nodes to cluster. Each component would take a cluster, however small it is."""
    _, components = connected_components(weights, directed=False)
    sizes = np.bincount(components)
    largest = np.argsort(-sizes, kind="stable")[:count]
    mean_size = len(components) / max(count or _MOST_CLUSTERS, len(sizes))
    is_kept = np.isin(components, largest[sizes[largest] >= _STRAY * mean_size])
    if count is not None and is_kept.sum() < count:
        return np.ones(len(components), bool)
    return is_kept


def _spectral_cut(weights: sparse.csr_array, count: int | None, rng: np.random.RandomState) -> Cut:
    n_nodes = weights.shape[0]
    n_components, components = connected_components(weights, directed=False)
    if count is None and n_components >= _MOST_CLUSTERS:
        return Cut(components, np.zeros(n_components), mixing=1.0)
    if n_nodes in (1, count):
        return Cut(np.arange(n_nodes), np.ones(n_nodes), mixing=0.0)

    most = count or min(_MOST_CLUSTERS, n_nodes - 1)
    values, vectors = laplacian_eigenpairs(weights, most + 1, rng)

    def cut_into(n_clusters: int, n_runs: int) -> Cut:
        labels = components
        if n_clusters != n_components:
            labels = _kmeans(unit_embedding(vectors[:, :n_clusters]), n_runs, rng)
        luck = 1 + _LUCKY_SIZE / np.bincount(labels)
        return Cut(labels, luck * _conductances(weights, labels), float(values[n_clusters]))

    if count is None:
        counts = range(min(n_components, most), most + 1)
        count = max(counts, key=lambda n_clusters: cut_into(n_clusters, n_runs=1).margin)
    return cut_into(count, _KMEANS_RUNS)


def _kmeans(points: np.ndarray, n_runs: int, rng: np.random.RandomState) -> np.ndarray:
    """As many clusters as there are columns. None is empty."""
    count = points.shape[1]
    sample = sample_rows(len(points), max(_KMEANS_POINTS, 20 * count))
    bounds = check_bounds(count, np.zeros(len(sample), bool))
    found = constrained_kmeans(
        points[sample], count, bounds, n_init=n_runs, max_iter=_KMEANS_STEPS, rng=rng
    )
    labels = cdist(points, found.centers, "sqeuclidean").argmin(axis=1)
    labels[sample] = found.labels
    return labels


def _conductances(weights: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """For each cluster, the share of its edges' weight that leaves it."""
    sources = labels[entry_rows(weights)]
    leaves = sources != labels[weights.indices]
    volumes = np.bincount(sources, weights.data, labels.max() + 1)
    leaving = np.bincount(sources, weights.data * leaves, len(volumes))
    return leaving / np.where(volumes > 0, volumes, 1)


def _smoothed(weights: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """Smooth the borders: give each node its neighbours' cluster, unless that empties one."""
    walk = transitions(weights)
    for _ in range(_SMOOTHING_ROUNDS):
        smoothed = (walk @ one_hot(labels)).argmax(axis=1)
        if len(np.unique(smoothed)) <= labels.max():
            break
        labels = smoothed
    return labels


def _with_straight_borders(
    points: np.ndarray, weights: sparse.csr_array, labels: np.ndarray
) -> np.ndarray:
    """The clusters of k-means that starts from `labels`, if those cut the graph about as well.

    Where round clouds overlap, all their rows place the border better than its few edges can.
    """
    straight = labels
    for _ in range(_SMOOTHING_ROUNDS):
        members = one_hot(straight)
        centres = members.T @ points / members.sum(axis=0)[:, None]
        straight = cdist(points, centres, "sqeuclidean").argmin(axis=1)
        if len(np.unique(straight)) < len(centres):
            return labels
    allowed = _STRAIGHT_SLACK * _conductances(weights, labels).mean()
    if _conductances(weights, straight).mean() > allowed:
        return labels
    return straight
