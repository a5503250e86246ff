"""Which rows share a manifold, found without labels.

`crossing_basis` tells quickly whether rows lie on manifolds that meet. `Patches` then covers them
with mixtures of flat Gaussians, and joins the patches that continue each other. The Hellinger
graph of local Gaussians is from Goldberg, Zhu, Singh, Xu and Nowak (2009).
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ..._graph.axes import principal_basis
from ..._graph.fitted import FittedGraph
from ..._graph.gaussians import moments
from ..._graph.mixture import Mixture, coarsening_mixtures
from ..._graph.space import sample_rows, without_outliers
from ..._inputs.containers import is_dask
from ..._inputs.types import Matrix
from ..._utils.blocks import one_blas_thread
from ..systems import components_of
from .linkage import Dendrogram, border_linkage
from .spectral import unit_embedding

_MOST_POINTS = 6000  # The mixtures are fitted to a sample of this size.
_STARTS = 4  # Each start errs at other crossings, so that their mean does not.
_FINER = 5  # Of each start, so many mixtures with more patches than the likeliest are kept,
_COARSER = 2  # and so many with fewer.
_DIFFUSION = 1e3  # This is the square of the number of patches over which a correlation fades.

_ANCHORS = 1000  # So many rows are clustered into manifolds, and the others follow them.
_BORDER_DIFFUSION = 1e2  # Clusters are compared where they meet, so this one may fade sooner.
_BORDER_ANCHORS = 15  # A border reaches about so many anchors deep into each cluster.
_MOST_SETS = 16

# The test for crossings takes only rows that have a few continuous coordinates.
_FEWEST_POINTS = 200
_FEWEST_VALUES = 20  # A column with fewer values is a category or a rating.
_AXES_ROWS = 800  # The principal axes come from a sample of this size.
_MOST_COORDINATES = 8
_LEAST_KEPT = 0.75  # Those coordinates must keep this share of the variance.

_NEIGHBORS = 25
_SAMPLE_SIZES = (2000, 800, 400, 200, 16_000)  # Sparse samples see past noise, dense ones detail.
_FEW_PROBES = 64  # Flat places are many, so a few neighbourhoods find them.
_MANY_PROBES = 1000  # Crossings are few.
_FLAT = 0.1  # The variance across a manifold is at most this share of that along it.
_FLAT_SHARE = 0.2  # So many neighbourhoods must be flat. The other rows may fill a solid.
_MOST_DIMENSIONS = 4
_THICKER = 5  # A crossing is so many times thicker than a flat place. Noise alone gives about 3.
_FEWEST_THICK = 3
_BENT = 0.2  # Curvature may add this share of the variance along a manifold to that across it.
_TWO_LEVELS = 0.81  # A step explains 0.75 of an even spread's variance, and 0.64 of a normal one's.


class Located(NamedTuple):
    """Some rows in the patches' coordinates, and for each mixture its patches' shares in them."""

    points: np.ndarray
    shares: list[sparse.csr_array]

    def take(self, rows: np.ndarray | slice) -> "Located":
        """Some of the rows."""
        return Located(self.points[rows], [shares[rows] for shares in self.shares])


@dataclass(frozen=True, eq=False)
class Patches:
    """Several Gaussian mixtures of a graph's rows, whose components are patches of manifolds.

    `basis` maps the points of the graph's index to the mixtures' coordinates. For each mixture,
    `edges` are heavy between patches that continue each other, and `correlations` are near 1
    between patches of one manifold, and near 0 between others.
    """

    graph: FittedGraph
    basis: np.ndarray
    mixtures: list[Mixture]
    edges: list[np.ndarray]
    correlations: list[np.ndarray]

    @classmethod
    def fit(cls, graph: FittedGraph, basis: np.ndarray) -> "Patches":
        """Cover a graph's rows, as they appear along the few axes in `basis`."""
        index = graph.index
        assert index is not None
        sample = without_outliers(index.points[sample_rows(len(index), _MOST_POINTS)] @ basis)
        spread = np.sqrt(sample.var(axis=0).sum())

        def fit_from(seed: int) -> list[tuple[Mixture, float]]:
            return list(coarsening_mixtures(sample / spread, seed))

        starts = index.runner.map(fit_from, range(_STARTS))
        scores = [[score for _, score in start] for start in starts]
        likeliest = int(np.mean(scores, axis=0).argmax())
        kept = slice(max(likeliest - _FINER, 0), likeliest + _COARSER + 1)
        mixtures = [mixture for start in starts for mixture, _ in start[kept]]
        edges = index.runner.map(Mixture.weights, mixtures)
        correlations = index.runner.map(partial(_correlations, diffusion=_DIFFUSION), edges)
        return cls(graph, basis / spread, mixtures, edges, correlations)

    @cached_property
    def fitted_rows(self) -> Located:
        """Where the graph's own rows lie."""
        assert self.graph.index is not None
        distinct_points = self.graph.index.points @ self.basis
        return self._located(distinct_points[self.graph.copies])

    def locate(self, rows: Matrix) -> Located:
        """Where new rows lie."""
        assert self.graph.index is not None
        return self._located(self.graph.index.transform(rows) @ self.basis)

    def _located(self, points: np.ndarray) -> Located:
        return Located(points, [mixture.shares(points) for mixture in self.mixtures])

    def correlations_with(self, rows: Located) -> list[np.ndarray]:
        """For each mixture, a matrix with each patch's correlation to each of some rows."""
        pairs = zip(rows.shares, self.correlations, strict=True)
        return [(shares @ correlations).T for shares, correlations in pairs]

    @cached_property
    def decision_sets(self) -> np.ndarray:
        """The manifold of each of the graph's rows, numbered from the largest."""
        return by_size(self.manifolds(self.count))

    @property
    def count(self) -> int:
        """How many manifolds there seem to be, which is at least 2."""
        return self._dendrogram.count(_MOST_SETS)

    def manifolds(self, count: int) -> np.ndarray:
        """The cluster of each of the graph's rows. `count` is at most the number of `anchors`."""
        rows = self.fitted_rows
        clusters = self._dendrogram.cut(count)
        return vote(rows.shares, rows.take(self.anchors).shares, clusters)

    @cached_property
    def anchors(self) -> np.ndarray:
        """The rows that are clustered."""
        index = self.graph.index
        assert index is not None
        return index.first[sample_rows(len(index), _ANCHORS)]

    @cached_property
    def _dendrogram(self) -> Dendrogram:
        anchors = self.fitted_rows.take(self.anchors)
        n_anchors = len(anchors.points)
        affinities = np.zeros((n_anchors, n_anchors))
        with one_blas_thread():
            for shares, edges in zip(anchors.shares, self.edges, strict=True):
                to_anchors = shares @ _correlations(edges, _BORDER_DIFFUSION)
                affinities += shares @ np.ascontiguousarray(to_anchors.T)

        # A row at a crossing has shares in two manifolds, and so is not even wholly like itself.
        # It would tie those two together, so it counts for much less.
        purities = affinities.diagonal() / len(self.edges)
        pair_purities = np.outer(purities, purities)
        affinities /= len(self.edges) * np.sqrt(pair_purities)

        ranks = cdist(anchors.points, anchors.points).argsort(kind="stable").argsort()
        nearness = (1 + ranks / _BORDER_ANCHORS) ** -2
        return border_linkage(affinities, (nearness + nearness.T) * pair_purities**4)


def vote(
    shares: list[sparse.csr_array], known_shares: list[sparse.csr_array], clusters: np.ndarray
) -> np.ndarray:
    """The cluster of some rows, from those of the known rows that lie on the same patches.

    Each list has the shares of one mixture's patches after another.
    """
    members = sparse.eye_array(clusters.max() + 1, format="csr")[clusters]
    votes = np.zeros((shares[0].shape[0], members.shape[1]))
    for own, known in zip(shares, known_shares, strict=True):
        counts = (known.T @ members).toarray()
        totals = counts.sum(axis=1, keepdims=True)
        votes += own @ (counts / np.where(totals > 0, totals, 1))
    return votes.argmax(axis=1)


def by_size(clusters: np.ndarray) -> np.ndarray:
    """The same clusters, numbered from the largest without gaps."""
    largest_first = np.argsort(-np.bincount(clusters), kind="stable")
    return np.argsort(largest_first)[clusters]


def find_patches(graph: FittedGraph) -> Patches | None:
    """The patches of a graph's rows, if manifolds seem to meet. Call it through ``derived``."""
    basis = crossing_basis(graph)
    if basis is None:
        return None
    return Patches.fit(graph, basis)


def _correlations(edges: np.ndarray, diffusion: float) -> np.ndarray:
    """The correlations of a random function that is smooth on the graph of the patches."""
    laplacian = np.diag(edges.sum(axis=1)) - edges
    # As inner products of unit vectors they form a valid kernel, however the inverse is rounded.
    cholesky = np.linalg.cholesky(np.eye(len(edges)) + diffusion * laplacian)
    vectors = unit_embedding(np.linalg.inv(cholesky).T)
    return vectors @ vectors.T


def crossing_basis(graph: FittedGraph) -> np.ndarray | None:
    """A few principal axes of the graph's points, if manifolds seem to meet in them."""
    index = graph.index
    if index is None or graph.rows is None or is_dask(graph.rows) or not index.has_coordinates:
        return None
    if len(index) < _FEWEST_POINTS or sparse.issparse(index.points):
        return None

    with one_blas_thread():
        sample = without_outliers(index.points[sample_rows(len(index), _AXES_ROWS)])
        basis = principal_basis(sample, _MOST_COORDINATES)
        if basis is None:
            basis = np.eye(sample.shape[1])
        kept_variance = (sample @ basis).var(axis=0).sum() / sample.var(axis=0).sum()
        if kept_variance < _LEAST_KEPT or _are_mostly_categories(graph.rows):
            return None

        chosen = sample_rows(len(index), max(_SAMPLE_SIZES))
        points = index.points[chosen] @ basis
        components = graph.derived(components_of)[index.first[chosen]]
        if _has_thick_places(points, components):
            return basis
        if basis.shape[1] <= 3 and _has_two_densities(points):
            return basis
    return None


def _are_mostly_categories(rows: Matrix) -> bool:
    """Such rows lie on many parallel flats, which no manifold crosses."""
    sample = rows[sample_rows(rows.shape[0], _FEWEST_POINTS)]
    if sparse.issparse(sample):
        sample = sparse.csr_array(sample).toarray()
    ordered = np.sort(sample, axis=0)
    n_changes = (ordered[1:] != ordered[:-1]).sum(axis=0)
    if not n_changes.any():
        return True
    return bool(np.median(n_changes[n_changes > 0]) < _FEWEST_VALUES)


class _Neighborhoods(NamedTuple):
    """Some points' neighbours, and their variances along their principal axes, largest first."""

    neighbors: np.ndarray
    variances: np.ndarray

    @classmethod
    def probe(cls, tree: KDTree, n_probes: int) -> "_Neighborhoods":
        _, neighbors = tree.query(tree.data[sample_rows(tree.n, n_probes)], _NEIGHBORS)
        _, covariances = moments(tree.data[neighbors])
        return cls(neighbors, np.linalg.eigvalsh(covariances)[:, ::-1])

    def along(self, dimension: int) -> np.ndarray:
        """The least variance along a manifold of that dimension."""
        return self.variances[:, dimension - 1]

    def across(self, dimension: int) -> np.ndarray:
        """The most variance across it."""
        return self.variances[:, dimension]

    def are_flat(self, dimension: int) -> np.ndarray:
        is_thin = self.across(dimension) < _FLAT * self.along(dimension)
        fills_dimensions = self.along(dimension) > _FLAT * self.variances[:, 0]
        return is_thin & fills_dimensions

    def flat_dimension(self) -> int | None:
        """The lowest dimension in which many of the neighbourhoods are flat, if there is one."""
        highest = min(self.variances.shape[1] - 1, _MOST_DIMENSIONS)
        for dimension in range(1, highest + 1):
            if self.are_flat(dimension).mean() >= _FLAT_SHARE:
                return dimension
        return None


def _has_thick_places(points: np.ndarray, components: np.ndarray) -> bool:
    """Whether many neighbourhoods are flat, and some within one component are much thicker."""
    distinct_sizes = dict.fromkeys(min(size, len(points)) for size in _SAMPLE_SIZES)
    for size in distinct_sizes:
        chosen = sample_rows(len(points), size)
        tree = KDTree(points[chosen], balanced_tree=False)
        few = _Neighborhoods.probe(tree, _FEW_PROBES)
        dimension = few.flat_dimension()
        if dimension is None:
            continue
        is_flat = few.are_flat(dimension)
        noise = _THICKER * np.quantile(few.across(dimension)[is_flat], 0.4)

        many = _Neighborhoods.probe(tree, _MANY_PROBES)
        is_thick = many.across(dimension) > np.maximum(noise, _BENT * many.along(dimension))
        is_in_one_component = np.ptp(components[chosen[many.neighbors]], axis=1) == 0
        if (is_thick & is_in_one_component).sum() >= _FEWEST_THICK:
            return True
        if noise < _FLAT * np.median(few.along(dimension)[is_flat]):
            return False  # So little noise cannot hide a crossing, so no other scale is tried.
    return False


def _has_two_densities(points: np.ndarray) -> bool:
    """Whether the neighbourhoods' radii fall into two groups, far apart (Otsu's criterion)."""
    sample = points[sample_rows(len(points), _SAMPLE_SIZES[0])]
    probes = sample[sample_rows(len(sample), _MANY_PROBES // 2)]
    radii, _ = KDTree(sample).query(probes, [_NEIGHBORS])
    logs = np.sort(np.log(radii[:, 0] + 1e-100))

    # This is the variance between the two groups, for each place at which they might part.
    n_below = np.arange(1, len(logs))
    n_above = n_below[::-1]
    explained = np.cumsum(logs - logs.mean())[:-1] ** 2 / (n_below * n_above)
    needed = _TWO_LEVELS * logs.var()
    are_far_apart = needed > 0.05
    return bool(are_far_apart and explained.max() > needed)
