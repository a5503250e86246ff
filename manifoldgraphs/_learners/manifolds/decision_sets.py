"""Decision sets (Goldberg, Zhu, Singh, Xu and Nowak, 2009): parts that get a learner each.

This file has the graphs that are worth cutting, the cuts, and the routing of rows to the sets.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._graph.adaptive import AdaptiveAffinity
from ..._graph.fitted import FittedGraph, fit_graph
from ..._graph.hellinger import FEW_DIMENSIONS, HellingerAffinity, default_cover, default_n_local
from ..._graph.index import Index
from ..._inputs.features import Rows
from .bounds import SizeBounds
from .gaussian_process import ManifoldProcess
from .kernel_ridge import as_probabilities
from .kmeans import constrained_kmeans
from .patches import find_patches
from .spectral import laplacian_eigenpairs, unit_embedding

_POINTS_PER_LOCAL = 20  # A neighbourhood of over a twentieth of the data is not local.
_ROWS_WITHOUT_COVER = 3000  # With fewer rows, every node is needed to resolve a crossing.
_ROWS_PER_REMOVAL = 1000  # A cover must leave more nodes than this.
_MOST_UNCOVERED_ROWS = 10_000  # Cutting a larger graph would take most of the fit's time.

_MAX_ITERATIONS = 50  # An embedding's clusters are tight, so k-means ends long before.
_STRAY_SHARE = 0.02  # Even at a crossing, a node's own set explains far more of it than this.
_STRAY_ROUNDS = 2  # The second round finds strays that vouched for each other.
_STRAY_WEIGHT = 1e-100  # A stray's vote is not zero, so that a row near strays alone gets a set.
_NEGLIGIBLE_SHARE = 1e-6  # Each share that is kept costs a prediction.


class _Built(NamedTuple):
    """A graph, and the labelled rows that its cover was made to hold."""

    graph: FittedGraph
    kept_rows: bytes


@dataclass(frozen=True, eq=False)
class CandidateGraphs:
    """Builds each graph once. Only a cover, which holds the labelled rows, changes with them."""

    rows: Rows
    option: object
    """The user's ``graph=``."""
    run_options: dict[str, object]

    @cached_property
    def _built(self) -> dict[Hashable, _Built]:
        return {}

    def each(self, labeled: np.ndarray, may_cover: bool) -> Iterator[FittedGraph]:
        """The given graph, or else the Hellinger graph at several scales."""
        if self.option is not None:
            yield self._build("given", self.option, labeled)
            return

        def hellinger(n_points: int, n_local: int | None = None) -> FittedGraph:
            cover = _cover_for(n_points) if may_cover else False
            affinity = HellingerAffinity(cover, n_local=n_local)
            return self._build((cover, n_local), affinity, labeled)

        # The first try tells how many rows are distinct, and seldom has to be built again.
        n_points = hellinger(len(self.rows.nodes)).copies.max() + 1
        first = hellinger(n_points)
        yield first

        # Larger neighbourhoods suit noise, and smaller ones sparse data.
        usual = default_n_local(n_points)
        dimension = first.affinity.choices_["dimension"]
        sizes = [2 * usual]
        if dimension <= FEW_DIMENSIONS:
            sizes.append(4 * usual)
        # A smaller Gaussian must still span its dimensions, and the rows that its node stands for.
        if usual // 2 > 2 * max(dimension, first.affinity.cover):
            sizes.append(usual // 2)
        for n_local in sizes:
            if _POINTS_PER_LOCAL * n_local <= n_points:
                yield hellinger(n_points, n_local)

        # In many dimensions covariances are rough, and manifolds more often lie close than cross.
        if dimension > FEW_DIMENSIONS and len(first.nodes) <= _MOST_UNCOVERED_ROWS:
            yield self._build("adaptive", AdaptiveAffinity(rescale=False), labeled)

    def _build(self, name: Hashable, option: object, labeled: np.ndarray) -> FittedGraph:
        kept_rows = b""
        if isinstance(option, HellingerAffinity) and option.cover:
            option = option._also_keeping(labeled, len(self.rows.nodes))
            kept_rows = labeled.tobytes()
        built = self._built.get(name)
        if built is None or built.kept_rows != kept_rows:
            built = _Built(fit_graph(option, self.rows, self.run_options), kept_rows)
            self._built[name] = built
        return built.graph


def _cover_for(n_points: int) -> int:
    """The default graph's cover, which thins only data that can spare points."""
    if n_points <= _ROWS_WITHOUT_COVER:
        return False
    return int(min(default_cover(n_points), n_points // _ROWS_PER_REMOVAL - 1))


def nodes_to_cut(graph: FittedGraph, labeled: np.ndarray) -> np.ndarray:
    """The rows that are clustered: all, or a cover and the `labeled` ones."""
    if isinstance(graph.affinity, HellingerAffinity):
        return np.union1d(graph.affinity.cover_, labeled)
    return np.arange(len(graph.nodes))


@dataclass(frozen=True)
class Split:
    """Decision sets for the nodes of a fitted graph, which are some of its rows."""

    graph: FittedGraph
    nodes: np.ndarray
    sets: np.ndarray
    vote_weights: np.ndarray
    """The weight of each node's vote on the sets of other rows."""
    distortion: float
    """The share of the spectral embedding's variance that is left within the sets.

    It needs no labels. It is near 0 where the graph falls apart, and 0.2 or more where an even
    cloud is cut, as a step explains only 8 / pi**2 of a cosine.
    """
    left_out_shares: np.ndarray
    """For each node, the sets' shares according to the other nodes, as a new row would get."""

    @classmethod
    def given(cls, graph: FittedGraph, nodes: np.ndarray, sets: np.ndarray, n_sets: int) -> "Split":
        """Sets about which there is no doubt."""
        return cls(graph, nodes, sets, np.ones(len(nodes)), 0.0, np.eye(n_sets)[sets])

    @property
    def n_sets(self) -> int:
        """The number of sets."""
        return self.left_out_shares.shape[1]

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Where some rows are among the `nodes`, which they must be."""
        return np.searchsorted(self.nodes, rows)


def spectral_splits(
    graph: FittedGraph,
    nodes: np.ndarray,
    bounds: Mapping[int, SizeBounds],
    labeled: np.ndarray,
    rng: np.random.RandomState,
    *,
    searching: bool,
    soft: bool,
) -> Iterator[Split]:
    """One split for each count of sets in `bounds`, all from one eigendecomposition.

    A search merges the sets that have no label. With `soft` routing, stray nodes are moved.
    """
    adjacency = graph.adjacency[nodes][:, nodes]
    responsibilities = adjacency
    if isinstance(graph.affinity, HellingerAffinity):
        responsibilities = graph.affinity._leave_one_out_edges(nodes)[:, nodes]
    vectors = laplacian_eigenpairs(adjacency, max(bounds), rng).vectors
    n_init = 3 if searching else 10

    for n_sets, size_bounds in bounds.items():
        embedding = unit_embedding(vectors[:, :n_sets])
        clustering = constrained_kmeans(
            embedding, n_sets, size_bounds, n_init=n_init, max_iter=_MAX_ITERATIONS, rng=rng
        )
        total_inertia = len(embedding) * embedding.var(axis=0).sum()
        distortion = clustering.inertia / total_inertia if total_inertia else 0.0

        sets = clustering.labels
        vote_weights = np.ones(len(sets))
        if soft:
            sets, vote_weights = move_strays(sets, responsibilities, size_bounds)
        if searching:
            sets = absorb_unlabeled(sets, adjacency, labeled[nodes])

        shares = one_hot(sets)
        if soft:
            voted = _voted_shares(responsibilities, sets, vote_weights)
            has_votes = voted.any(axis=1)
            shares[has_votes] = voted[has_votes]
        yield Split(graph, nodes, sets, vote_weights, distortion, shares)


def split_by_class(whole: Split, labeled: np.ndarray, targets: np.ndarray) -> Split | None:
    """One set a class, if the classes follow manifolds that meet.

    A few labels cannot rank blind cuts, but they can say which manifolds belong together.
    """
    patches = whole.graph.derived(find_patches)
    if patches is None:
        return None
    process = ManifoldProcess.fit(patches, labeled, targets[labeled])
    if not process.follows_manifolds:
        return None
    scores = process.predict(patches.fitted_rows)
    left_out = as_probabilities(process.held_out(scores)[whole.nodes])

    has_label = targets.any(axis=1)
    scores[has_label] = targets[has_label]
    classes, sets = np.unique(scores[whole.nodes].argmax(axis=1), return_inverse=True)
    return replace(whole, sets=sets, left_out_shares=as_shares(left_out[:, classes]))


def one_hot(sets: np.ndarray) -> np.ndarray:
    """One column a set."""
    return np.eye(sets.max() + 1)[sets]


def as_shares(votes: np.ndarray) -> np.ndarray:
    """Rows that sum to 1, or stay zero, without shares too small to be worth a prediction."""
    is_kept = votes > _NEGLIGIBLE_SHARE * votes.sum(axis=1, keepdims=True)
    votes = np.where(is_kept, votes, 0)
    totals = votes.sum(axis=1, keepdims=True)
    return votes / np.where(totals > 0, totals, 1)


def _voted_shares(
    responsibilities: sparse.csr_array, sets: np.ndarray, vote_weights: np.ndarray
) -> np.ndarray:
    votes = vote_weights[:, None] * one_hot(sets)
    return as_shares(responsibilities @ votes)


def move_strays(
    sets: np.ndarray, responsibilities: sparse.csr_array, bounds: SizeBounds
) -> tuple[np.ndarray, np.ndarray]:
    """Move each node that its own set all but fails to explain, if the bounds allow it.

    Row i of `responsibilities` says how well each other node explains node i. A node beside a
    crossing can take on the other manifold's covariance, and be cut off with it. Its Gaussian then
    fits neither set, so the second result, the weight of each node's vote, is all but zero there.
    """
    vote_weights = np.ones(len(sets))
    for _ in range(_STRAY_ROUNDS):
        shares = _voted_shares(responsibilities, sets, vote_weights)
        own_shares = shares[np.arange(len(sets)), sets]
        is_stray = (own_shares < _STRAY_SHARE) & shares.any(axis=1)
        moved = np.where(is_stray, shares.argmax(axis=1), sets)
        if bounds.hold(moved, shares.shape[1]):
            sets = moved
            vote_weights[is_stray] = _STRAY_WEIGHT
    return sets, vote_weights


def absorb_unlabeled(
    sets: np.ndarray, adjacency: sparse.csr_array, labeled: np.ndarray
) -> np.ndarray:
    """Join each set that has no label to the set that it shares most weight with, if any."""
    members = one_hot(sets)
    links = members.T @ (adjacency @ members)
    has_label = members[labeled].any(axis=0)
    owners = np.arange(len(links))
    while True:
        np.fill_diagonal(links, 0)
        candidates = links * ~has_label[:, None]
        if not candidates.any():
            break
        absorbed, kept = np.unravel_index(candidates.argmax(), candidates.shape)
        links[kept] += links[absorbed]
        links[:, kept] += links[:, absorbed]
        links[absorbed] = 0
        links[:, absorbed] = 0
        owners[owners == absorbed] = kept
    _, new_numbers = np.unique(owners, return_inverse=True)
    return new_numbers[sets]


class Routing:
    """Which sets each row belongs to: its `nearest` node's, or else as its neighbours vote.

    A node votes for its own set alone. Any other row of the graph is routed as a new one would be.
    """

    def __init__(self, split: Split, nearest: bool) -> None:
        graph = split.graph
        self.graph = graph
        self.votes = np.zeros((len(graph.nodes), split.n_sets))
        self.votes[split.nodes, split.sets] = split.vote_weights
        self._nodes = split.nodes
        self._index: Index | None = graph.index_of(split.nodes) if nearest else None

        others = np.setdiff1d(np.arange(len(graph.nodes)), split.nodes)
        if not len(others):
            return
        if nearest or split.n_sets == 1:
            self.votes[others] = self.shares(Rows(graph.features[others], None))
        else:
            responsibilities = graph.affinity._leave_one_out_edges(others)
            self.votes[others] = as_shares(responsibilities @ self.votes)

    def shares(self, new: Rows) -> np.ndarray:
        """Each row's shares in the sets."""
        if self.votes.shape[1] == 1:
            return np.ones((new.values.shape[0], 1))
        index = self._index
        if index is None:
            return as_shares(self.graph.neighbor_means(new, self.votes))
        nearest_points = index.query(index.transform(new.values), 1).indices[:, 0]
        return self.votes[self._nodes[index.first[nearest_points]]]
