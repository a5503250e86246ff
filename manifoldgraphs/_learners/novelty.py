"""How likely a row is to be of a class that has no label: how remote it is from all labels."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from .._graph.fitted import FittedGraph
from .._graph.space import sample_rows, squared_norms, unit_rows
from .._inputs.labels import Labels, Targets
from .._utils.blocks import one_blas_thread, row_blocks
from .attached import Attached
from .coordinates import coordinates_of
from .held_out import codes_of
from .walk import step, transitions, walk_of

_WALK_STEPS = 30  # Long enough to cross a class, and too short to leave it often.
_LEAST_CHANCE = 1e-4
_SMOOTHING_STEPS = 5  # A class is a group of rows; a lone remote row is more often noise.

# For the angles, which cost rows times labels times axes.
_MOST_LABELS = 1500
_MOST_AXES = 64
_LEAST_ANGLE = 3e-3  # Above what float32 can tell from 0.

# For each measure. In logarithms: where all rows are about as near, a bit further is nothing new.
_LEAST_SPREADS = np.array([0.2, 0.1, 0.1])
_WEIGHTS = np.array([0.8, 1.6, 1.6])  # A walk also misses the labels of a class that is just large.
_HALFWAY = 2.5  # The remoteness, in deviations, at which novelty is one half.
_STEEPNESS = 2.0

_SCALE_ROWS = 20_000  # Enough for two quantiles.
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
        codes = labels - 1 if isinstance(labels, np.ndarray) else codes_of(labels)
        groups, labeled = graph.near_copies, np.flatnonzero((codes >= 0) & ~graph.blank)
        if not len(labeled):
            return cls(np.zeros((len(codes), 1)), np.zeros(1), np.ones(1), np.zeros(len(codes)))
        walk, coordinates = graph.derived(walk_of), graph.derived(coordinates_of)
        known = np.flatnonzero(np.isin(groups, groups[labeled]))
        chances = np.zeros(len(codes), np.float32)
        for _ in range(_WALK_STEPS):
            chances[known] = 1
            chances = walk @ chances
        measures, ordinary = -np.log(chances[:, None] + _LEAST_CHANCE), ~graph.blank
        if coordinates is not None:
            labeled = labeled[np.unique(groups[labeled], return_index=True)[1]]
            angles, spacing = _angles(graph.derived(directions_of), labeled, codes[labeled])
            # Where the labels lie in one part of the rows, that part alone says what is usual.
            ordinary &= angles[:, 0] <= spacing
            for _ in range(_SMOOTHING_STEPS):
                angles = step(walk, angles, angles)
            measures = np.hstack([measures, np.log(angles)])
        measures = graph.copy_means(measures.astype(np.float64))
        # The nearer half sets the scale, as the further half may hold the new rows.
        rows = np.flatnonzero(ordinary)
        near, usual = np.quantile(
            measures[rows[sample_rows(len(rows), _SCALE_ROWS)]], [0.16, 0.5], 0
        )
        spread = np.maximum(usual - near, _LEAST_SPREADS[: len(usual)])
        spread /= 1 if coordinates is None else _WEIGHTS
        remoteness = (measures - usual) / spread
        if graph.index is None and coordinates is not None:
            # In a network, a node may lack links and yet be like the labelled ones.
            remoteness[chances == 0, 0] = remoteness[chances == 0, 1]
        values = _squashed(remoteness.mean(axis=1))
        values[known] = values[codes >= 0] = 0
        return cls(measures, usual, spread, values)

    def predict(self, new: Attached) -> np.ndarray:
        """New rows are as remote as their neighbours, unless they are far from those too."""
        lost = np.tile(self.measures.max(axis=0), (len(new.nearest), 1))
        lost[:, 0] = -np.log(_LEAST_CHANCE)
        remoteness = (step(transitions(new.edges), self.measures, lost) - self.usual) / self.spread
        values = np.maximum(_squashed(remoteness.mean(axis=1)), new.isolation)
        return np.where(new.is_copy, self.values[new.nearest], values)


def _squashed(remoteness: np.ndarray) -> np.ndarray:
    return expit(_STEEPNESS * (remoteness - _HALFWAY))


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
        among = anchors @ anchors.T - 2 * np.eye(len(anchors), dtype=np.float32)
    loneliest = among.max(axis=1).min() if len(anchors) >= _LEAST_LABELS else -2.0
    return _chords(cosines), float(_chords(np.asarray(loneliest)))


def _chords(cosines: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(2 - 2 * cosines, _LEAST_ANGLE**2))
