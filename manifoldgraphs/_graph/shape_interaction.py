"""The shape interaction matrix (Costeira and Kanade, 1998), and the search for its rank.

Take the leading left singular vectors of the rows. If there are as many as the subspaces span,
then rows of independent subspaces are at right angles in them. Ji, Salzmann and Li (2015) scale
each row to length 1, and raise the cosines to a power. Too low a rank joins subspaces, and too high
a one is noise, so the graph of each rank is cut, and the clearest cut wins. Here the axes beyond
the rank fade and are not dropped, so that many ranks give nearly the right graph.
"""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.spatial.distance import cdist

from .._inputs.types import Matrix
from .._utils.blocks import Runner
from .axes import principal_basis
from .flats import FEWEST_POINTS, NO_VARIANCE, Union, k_subspaces
from .space import as_dense, sample_rows, unit_rows, without_outliers

MOST_CLUSTERS = 15
"""No more subspaces than this are looked for, unless their count is given."""

_MOST_AXES = 128
_POINTS_PER_CLUSTER = 40  # Each rank costs a dense decomposition, which is cubic in the points.
_LIGHTEST = 1e-20  # Without it, a row at right angles to all others would have no edge.
_RANK_STEP = 1.2
_KMEANS_STEPS = 10
_LEAST_EIGENVALUE = 1e-3  # Gaps among lower eigenvalues mean nothing: all their cuts are clean.


@dataclass(frozen=True, eq=False)
class Frame:
    """The map ``x[columns] @ axes - centre`` to principal coordinates, of total variance 1."""

    columns: np.ndarray | slice
    axes: np.ndarray
    centre: np.ndarray
    variances: np.ndarray

    @classmethod
    def fit(cls, sample: Matrix) -> "Frame":
        """From points of a `Space`."""
        columns: np.ndarray | slice = slice(None)
        if isinstance(sample, sparse.csr_array) and sample.nnz:
            columns = np.unique(sample.indices)  # The axes are dense, so they skip empty columns.
        sample = sample[:, columns]
        basis = principal_basis(sample, _MOST_AXES)
        if basis is None:
            basis = np.eye(sample.shape[1])
        reduced = as_dense(sample @ basis)
        centre = reduced.mean(axis=0)
        _, singular, turn = linalg.svd(reduced - centre, full_matrices=False)
        length = linalg.norm(singular) or 1
        turn = turn.T * np.sqrt(len(reduced)) / length
        variances = np.maximum((singular / length) ** 2, NO_VARIANCE)
        return cls(columns, basis @ turn, centre @ turn, variances)

    @property
    def most_rank(self) -> int:
        return len(self.variances)

    def transform(self, points: Matrix) -> np.ndarray:
        """The coordinates of points of the same `Space`."""
        return as_dense(points[:, self.columns] @ self.axes) - self.centre

    def unit_vectors(self, coordinates: np.ndarray, rank: int) -> np.ndarray:
        """The coordinates, whitened up to about the axis `rank`, beyond which they fade.

        A constant beside them makes affine subspaces linear ones.
        """
        whitened = coordinates / np.sqrt(self.variances + self.variances[rank - 1])
        return unit_rows(np.column_stack([np.ones(len(whitened)), whitened]))


class Cut(NamedTuple):
    """Spectral clusters, and their normalized cut over the eigengap, which is low if both agree."""

    labels: np.ndarray
    score: float


class Cuts(NamedTuple):
    """What the graph of one rank says of each count of clusters.

    A `gap` is the rise to the next eigenvalue of the Laplacian, as a share of that eigenvalue.
    """

    gaps: dict[int, float]
    cuts: dict[int, Cut]


class Candidate(NamedTuple):
    """The flats that were reached from the graph of some `rank`."""

    rank: int
    union: Union


@dataclass(frozen=True, eq=False)
class RankSearch:
    """The graphs of all ranks on a sample, whose coordinates in the `frame` are the `points`."""

    frame: Frame
    points: np.ndarray
    runner: Runner
    counts: range
    _candidates: dict[int, list[Candidate]] = field(default_factory=dict)

    @classmethod
    def of(cls, sample: Matrix, runner: Runner, most_clusters: int = MOST_CLUSTERS) -> "RankSearch":
        """From distinct points of a `Space`. It searches only when it is asked something."""
        sample = without_outliers(sample)
        frame = Frame.fit(sample)
        chosen = sample_rows(sample.shape[0], _POINTS_PER_CLUSTER * most_clusters)
        counts = range(2, min(most_clusters, len(chosen) // FEWEST_POINTS) + 1)
        return cls(frame, frame.transform(sample[chosen]), runner, counts)

    @cached_property
    def _graphs(self) -> dict[int, Cuts]:
        ranks = []
        rank = 2
        while rank < self.frame.most_rank:
            ranks.append(rank)
            rank = max(int(rank * _RANK_STEP), rank + 1)
        ranks.append(self.frame.most_rank)
        return dict(zip(ranks, self.runner.map(self._cut_graph, ranks), strict=True))

    def _cut_graph(self, rank: int) -> Cuts:
        vectors = self.frame.unit_vectors(self.points, rank)
        weights = edge_weights(vectors @ vectors.T)
        np.fill_diagonal(weights, 0)
        degrees = weights.sum(axis=1)
        laplacian = np.eye(len(weights)) - weights / np.sqrt(np.outer(degrees, degrees))
        values, eigenvectors = linalg.eigh(laplacian, subset_by_index=(0, self.counts[-1]))

        found = Cuts({}, {})
        for count in self.counts:
            rise = max(values[count] - values[count - 1], NO_VARIANCE)
            found.gaps[count] = rise / (values[count] + _LEAST_EIGENVALUE)
            labels = _clusters(eigenvectors[:, :count])
            if np.bincount(labels, minlength=count).min() >= FEWEST_POINTS:
                members = np.eye(count)[labels]
                leaving = ((weights @ members) * (1 - members)).sum(axis=0)
                found.cuts[count] = Cut(labels, (leaving / (degrees @ members)).sum() / rise)
        return found

    def count(self) -> int:
        """How many subspaces there seem to be, if several: the count with the widest gap."""

        def widest_gap(count: int) -> float:
            graphs = [graph for graph in self._graphs.values() if count in graph.cuts]
            return max((graph.gaps[count] for graph in graphs), default=0)

        return max(self.counts, key=widest_gap, default=1)

    def ranks(self, count: int) -> list[int]:
        """The ranks whose graphs can be cut into so many clusters, best first."""
        if count not in self.counts:
            return []
        ranks = [rank for rank, graph in self._graphs.items() if count in graph.cuts]
        return sorted(ranks, key=lambda rank: self._graphs[rank].cuts[count].score)

    def candidates(self, count: int) -> list[Candidate]:
        """What K-subspaces makes of the clusters of each of the `ranks`."""
        if count not in self._candidates:
            self._candidates[count] = self.runner.map(
                partial(self.refine, count), self.ranks(count)
            )
        return self._candidates[count]

    def refine(self, count: int, rank: int) -> Candidate:
        """One of the `candidates`."""
        return Candidate(rank, k_subspaces(self.points, self._graphs[rank].cuts[count].labels))


def edge_weights(cosines: np.ndarray) -> np.ndarray:
    """The eighth power, which squaring reaches far sooner than a general power does."""
    return np.maximum(np.square(np.square(np.square(cosines))), _LIGHTEST)


def _clusters(vectors: np.ndarray) -> np.ndarray:
    """k-means on a spectral embedding, from the rows that a pivoted QR finds most unlike."""
    count = vectors.shape[1]
    embedding = unit_rows(vectors)
    _, pivots = linalg.qr(embedding.T, mode="r", pivoting=True)
    centres = embedding[pivots[:count]]
    for _ in range(_KMEANS_STEPS):
        labels = cdist(embedding, centres, "sqeuclidean").argmin(axis=1)
        members = np.eye(count)[labels]
        means = members.T @ embedding / np.maximum(members.sum(axis=0), 1)[:, None]
        if np.array_equal(means, centres):
            break
        centres = means
    return labels
