"""How likely a row is to be of a class that has no label: how remote it is from all labels."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from .._graph.fitted import FittedGraph
from .._graph.space import sample_rows, squared_norms, unit_rows
from .._inputs.labels import UNLABELED, Labels, Targets
from .._utils.blocks import one_blas_thread, row_blocks
from .attached import Attached
from .coordinates import coordinates_of, step, transitions, walk_of
from .held_out import codes_of

_WALK_STEPS = 30  # A walk this long crosses a class, but seldom leaves it.
_LEAST_CHANCE = 1e-4
_SMOOTHING_STEPS = 5  # A class is a group of rows, while a lone remote row is more often noise.

# The angles cost rows times labels times axes.
_MOST_LABELS = 1500
_MOST_AXES = 64
_LEAST_ANGLE = 3e-3  # Single precision cannot tell a smaller one from 0.

# One entry for each measure. Where all rows are about as near, a bit further is nothing new.
_LEAST_SPREADS = np.array([0.2, 0.1, 0.1])
_WEIGHTS = np.array([0.8, 1.6, 1.6])  # A walk also misses the labels of a class that is just large.
_HALFWAY = 2.5  # At this remoteness, in deviations, novelty is one half.
_STEEPNESS = 2.0

_SCALE_ROWS = 20_000  # This many rows give two quantiles closely enough.
_LEAST_LABELS = 20  # Fewer may lie together by chance, so their spacing says nothing.


@dataclass(frozen=True, eq=False)
class Novelty:
    """Each node's `measures` of remoteness, in logarithms, and what is usual for them.

    One is how unlikely a short walk is to meet a label. The others, where there are rows, are the
    angles from the node's neighbourhood to the nearest label's, and to the nearest class's mean.
    """

    measures: np.ndarray
    usual: np.ndarray
    spread: np.ndarray
    values: np.ndarray

    @classmethod
    def fit(cls, graph: FittedGraph, labels: Labels | Targets | np.ndarray) -> "Novelty":
        """Measure every node, given the labels or a mask of them. A labelled row is not new."""
        if isinstance(labels, np.ndarray):
            labels = Labels(np.zeros(1), np.where(labels, 0, UNLABELED))
        codes = codes_of(labels)
        labeled = np.flatnonzero((codes != UNLABELED) & ~graph.blank)
        if not len(labeled):
            return cls(np.zeros((len(codes), 1)), np.zeros(1), np.ones(1), np.zeros(len(codes)))
        groups = graph.near_copies
        known = np.flatnonzero(np.isin(groups, groups[labeled]))
        has_rows = graph.derived(coordinates_of) is not None

        chances = _meeting_chances(graph, known)
        measures = -np.log(chances[:, None] + _LEAST_CHANCE)
        is_ordinary = ~graph.blank
        if has_rows:
            _, firsts = np.unique(groups[labeled], return_index=True)
            distinct = labeled[firsts]
            angles, spacing = _angles(graph.derived(directions_of), distinct, codes[distinct])
            # Where the labels lie in one part of the rows, that part alone says what is usual.
            is_ordinary &= angles[:, 0] <= spacing
            for _ in range(_SMOOTHING_STEPS):
                angles = step(graph.derived(walk_of), angles, angles)
            measures = np.hstack([measures, np.log(angles)])
        measures = graph.copy_means(measures.astype(np.float64))

        # The nearer half sets the scale, as the further half may hold the new rows.
        ordinary = np.flatnonzero(is_ordinary)
        sample = ordinary[sample_rows(len(ordinary), _SCALE_ROWS)]
        near, usual = np.quantile(measures[sample], [0.16, 0.5], axis=0)
        spread = np.maximum(usual - near, _LEAST_SPREADS[: len(usual)])
        if has_rows:
            spread /= _WEIGHTS

        remoteness = (measures - usual) / spread
        if has_rows and graph.index is None:
            # In a network, a node may lack links and yet be like the labelled ones.
            remoteness[chances == 0, 0] = remoteness[chances == 0, 1]
        values = _as_novelty(remoteness)
        values[known] = 0
        values[codes != UNLABELED] = 0
        return cls(measures, usual, spread, values)

    def predict(self, new: Attached) -> np.ndarray:
        """New rows are as remote as their neighbours, unless they are far from those too."""
        without_edges = np.tile(self.measures.max(axis=0), (len(new), 1))
        without_edges[:, 0] = -np.log(_LEAST_CHANCE)
        measures = step(transitions(new.edges), self.measures, without_edges)
        values = _as_novelty((measures - self.usual) / self.spread)
        return new.with_copies(np.maximum(values, new.isolation), self.values)


def _as_novelty(remoteness: np.ndarray) -> np.ndarray:
    return expit(_STEEPNESS * (remoteness.mean(axis=1) - _HALFWAY))


def _meeting_chances(graph: FittedGraph, known: np.ndarray) -> np.ndarray:
    """For each node, the chance that a short walk from it meets one of the nodes `known`."""
    walk = graph.derived(walk_of)
    chances = np.zeros(len(graph.nodes), np.float32)
    for _ in range(_WALK_STEPS):
        chances[known] = 1
        chances = walk @ chances
    return chances


def directions_of(graph: FittedGraph) -> np.ndarray:
    """Each node's neighbourhood as a vector of length 1. Call it through ``graph.derived``.

    A new class lies between the known ones, close to all by distance but not by angle. One more
    axis, of a constant, keeps apart the rows that lie in one direction from the centre.
    """
    coordinates = graph.derived(coordinates_of)
    assert coordinates is not None
    points = coordinates.fitted.smoothed[:, :_MOST_AXES]
    height = np.sqrt(squared_norms(points).mean() / points.shape[1]) or 1
    points = np.hstack([points, np.full((len(points), 1), height, np.float32)])
    points /= np.sqrt(squared_norms(points))[:, None]
    return points


def _angles(points: np.ndarray, labeled: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, float]:
    """From each point to the nearest label and class mean; and the widest gap among labels."""
    anchors = points[labeled[sample_rows(len(labeled), _MOST_LABELS)]]
    means = np.zeros((codes.max() + 1, points.shape[1]), np.float32)
    np.add.at(means, codes, points[labeled])
    means = unit_rows(means[np.unique(codes)]).astype(np.float32)
    cosines = np.empty((len(points), 2), np.float32)
    with one_blas_thread():
        for block in row_blocks(len(points), len(anchors), 2**18):
            cosines[block, 0] = (anchors @ points[block].T).max(axis=0)
            cosines[block, 1] = (means @ points[block].T).max(axis=0)
        # Taking 2 from the diagonal keeps a label from being its own nearest.
        among = anchors @ anchors.T - 2 * np.eye(len(anchors), dtype=np.float32)
    if len(anchors) < _LEAST_LABELS:
        return _chords(cosines), np.inf
    return _chords(cosines), float(_chords(among.max(axis=1).min()))


def _chords(cosines: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(2 - 2 * cosines, _LEAST_ANGLE**2))
