"""Ways to cut a graph into decision sets."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._graph.adaptive import AdaptiveAffinity
from ..._graph.fitted import FittedGraph, fit_graph
from ..._graph.hellinger import FEW_DIMENSIONS, HellingerAffinity, default_cover, default_n_local
from ..._inputs.features import Rows
from .bounds import SizeBounds
from .kmeans import constrained_kmeans
from .spectral import laplacian_eigenpairs, unit_embedding

_MAX_ITERATIONS = 50  # An embedding's clusters are tight, so k-means ends long before.
_STRAY_SHARE = 0.02  # Even at a crossing, a node's own set explains far more of it.
_STRAY_ROUNDS = 2  # The second finds strays that vouched for each other.
_STRAY_WEIGHT = 1e-100  # Not zero, so that a row near strays alone still gets a set.
_NEGLIGIBLE_SHARE = 1e-6  # Each share that is kept costs a prediction.


class Cut(NamedTuple):
    """Each node's set, and the share of the embedding's variance that is left within the sets.

    That `distortion` needs no labels. It is near 0 where the graph falls apart, and 0.2 or more
    where an even cloud is cut, as a step explains only 8 / pi**2 of a cosine.
    """

    sets: np.ndarray
    distortion: float


def spectral_cuts(
    adjacency: sparse.csr_array,
    bounds: Mapping[int, SizeBounds],
    n_init: int,
    rng: np.random.RandomState,
) -> Iterator[tuple[Cut, SizeBounds]]:
    """One cut for each count of sets in `bounds`, all from one eigendecomposition."""
    vectors = laplacian_eigenpairs(adjacency, max(bounds), rng)[1]
    for n_sets, bound in bounds.items():
        embedding = unit_embedding(vectors[:, :n_sets])
        found = constrained_kmeans(
            embedding, n_sets, bound, n_init=n_init, max_iter=_MAX_ITERATIONS, rng=rng
        )
        total = len(embedding) * embedding.var(axis=0).sum()
        yield Cut(found.labels, found.inertia / total if total else 0.0), bound


def one_hot(sets: np.ndarray) -> np.ndarray:
    """One column a set."""
    return np.eye(sets.max() + 1)[sets]


def as_shares(votes: np.ndarray) -> np.ndarray:
    """Rows that sum to 1, or stay zero, without shares too small to be worth a prediction."""
    votes = np.where(votes > _NEGLIGIBLE_SHARE * votes.sum(axis=1, keepdims=True), votes, 0)
    totals = votes.sum(axis=1, keepdims=True)
    return votes / np.where(totals > 0, totals, 1)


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
        shares = as_shares(responsibilities @ (vote_weights[:, None] * one_hot(sets)))
        stray = (shares[np.arange(len(sets)), sets] < _STRAY_SHARE) & shares.any(axis=1)
        moved = np.where(stray, shares.argmax(axis=1), sets)
        if bounds.hold(moved, shares.shape[1]):
            sets, vote_weights[stray] = moved, _STRAY_WEIGHT
    return sets, vote_weights


def absorb_unlabeled(
    sets: np.ndarray, adjacency: sparse.csr_array, labeled: np.ndarray
) -> np.ndarray:
    """Join each set that has no label to the set that it shares most weight with, if any."""
    members = one_hot(sets)
    links = members.T @ (adjacency @ members)
    has_label = members[labeled].any(axis=0)
    owner = np.arange(len(links))
    while True:
        np.fill_diagonal(links, 0)
        weights = links * ~has_label[:, None]
        if not weights.any():
            return np.unique(owner, return_inverse=True)[1][sets]
        absorbed, kept = np.unravel_index(weights.argmax(), weights.shape)
        links[kept] += links[absorbed]
        links[:, kept] += links[:, absorbed]
        links[absorbed] = links[:, absorbed] = 0
        owner[owner == absorbed] = kept


_POINTS_PER_LOCAL = 20  # A neighbourhood of over a twentieth of the data is not local.
_ROWS_WITHOUT_COVER = 3000  # Fewer rows need every node to resolve a crossing.
_ROWS_PER_REMOVAL = 1000  # So that a cover leaves over a thousand nodes.
_MOST_UNCOVERED_ROWS = 10_000  # Cutting a larger graph would take most of the fit's time.


@dataclass(frozen=True, eq=False)
class CandidateGraphs:
    """Builds each graph once. Only a cover, which holds the labelled rows, changes with them."""

    rows: Rows
    option: Any
    run_options: dict[str, Any]

    @cached_property
    def _built(self) -> dict[Any, tuple[bytes, FittedGraph]]:
        return {}

    def each(self, known: np.ndarray, may_cover: bool) -> Iterator[FittedGraph]:
        """The given graph, or else the Hellinger graph at several scales."""
        if self.option is not None:
            yield self._build("given", self.option, known)
            return

        def hellinger(n_points: int, n_local: int | None = None) -> FittedGraph:
            cover = may_cover and _cover_for(n_points)
            return self._build((cover, n_local), HellingerAffinity(cover, n_local=n_local), known)

        # The first try tells how many rows are copies, and is seldom built again.
        n_points = hellinger(len(self.rows.nodes)).copies.max() + 1
        yield (first := hellinger(n_points))
        usual, dimension = default_n_local(n_points), first.affinity.choices_["dimension"]
        # Larger neighbourhoods suit noise, and smaller ones sparse data.
        scales = [2 * usual, 4 * usual] if dimension <= FEW_DIMENSIONS else [2 * usual]
        # A smaller Gaussian must still span its dimensions, and the rows that its node stands for.
        if usual // 2 > 2 * max(dimension, first.affinity.cover):
            scales.append(usual // 2)
        yield from (hellinger(n_points, n) for n in scales if _POINTS_PER_LOCAL * n <= n_points)
        # In many dimensions covariances are rough, and manifolds more often lie close than cross.
        if dimension > FEW_DIMENSIONS and len(first.nodes) <= _MOST_UNCOVERED_ROWS:
            yield self._build("adaptive", AdaptiveAffinity(rescale=False), known)

    def _build(self, name: Any, option: Any, known: np.ndarray) -> FittedGraph:
        kept = b""
        if isinstance(option, HellingerAffinity) and option.cover:
            option, kept = option._also_keeping(known, len(self.rows.nodes)), known.tobytes()
        built = self._built.get(name)
        if built is None or built[0] != kept:
            graph = fit_graph(option, self.rows, self.run_options)
            built = self._built[name] = kept, graph
        return built[1]


def _cover_for(n_points: int) -> int:
    """The default graph's cover, which thins only data that can spare points."""
    if n_points <= _ROWS_WITHOUT_COVER:
        return False
    return int(min(default_cover(n_points), n_points // _ROWS_PER_REMOVAL - 1))


def nodes_to_cut(graph: FittedGraph, known: np.ndarray) -> np.ndarray:
    """The rows that are clustered: all, or a cover and the labelled ones."""
    if isinstance(graph.affinity, HellingerAffinity):
        return np.union1d(graph.affinity.cover_, known)
    return np.arange(len(graph.nodes))
