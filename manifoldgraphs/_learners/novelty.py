"""How likely a row is to be of a class that has no label: how remote it is from all labels.

A class without labels shows as a group of rows that is remote as a whole. Rows that belong to no
class are scattered among the others, so only their own distances show them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from .._graph.fitted import FittedGraph
from .._graph.space import sample_rows, squared_norms, unit_rows
from .._inputs.labels import UNLABELED, Labels, Targets
from .._utils.blocks import one_blas_thread, row_blocks
from .attached import Attached
from .coarsen import membership
from .coordinates import View, coordinates_of, step, transitions, walk_of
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

_STANDING_OUT = (1.0, _HALFWAY)  # Between these, a group's remoteness takes over from a row's own.
_REMOTE_QUANTILE = 0.9  # If the remotest tenth of the rows lie in groups, all are judged by group.
_LEAST_OWN_SPREAD = 0.01
_OWN_SCALE_ROWS = 1000

_SCALE_ROWS = 20_000  # This many rows give two quantiles closely enough.
_LEAST_LABELS = 20  # Fewer may lie together by chance, so their spacing says nothing.


@dataclass(frozen=True, eq=False)
class OwnRemoteness:
    """How far a row itself lies from the labelled `anchors`, class `means` and its neighbours."""

    anchors: np.ndarray
    means: np.ndarray
    usual: np.ndarray | float = 0.0
    spread: np.ndarray | float = 1.0

    @classmethod
    def fit(
        cls, view: View, labeled: np.ndarray, codes: np.ndarray, ordinary: np.ndarray
    ) -> "OwnRemoteness":
        """Given the `labeled` rows and their `codes`. The `ordinary` ones set the scale."""
        anchors = view.points[labeled[sample_rows(len(labeled), _MOST_LABELS)]]
        unscaled = cls(anchors, _class_directions(view.points[labeled], codes))
        sample = ordinary[sample_rows(len(ordinary), _OWN_SCALE_ROWS)]
        measures = unscaled._measures(view.points[sample], view.smoothed[sample])
        spread = np.maximum(measures.std(axis=0), _LEAST_OWN_SPREAD)
        return cls(anchors, unscaled.means, np.median(measures, axis=0), spread)

    def __call__(self, view: View) -> np.ndarray:
        """In deviations. It stays short of halfway, since a lone remote row is often just odd."""
        blocks = row_blocks(len(view), max(self.anchors.shape), 2**18)
        measures = [self._measures(view.points[block], view.smoothed[block]) for block in blocks]
        remoteness = ((np.vstack(measures) - self.usual) / self.spread).mean(axis=1)
        return _HALFWAY * np.tanh(remoteness / _HALFWAY)

    def _measures(self, points: np.ndarray, smoothed: np.ndarray) -> np.ndarray:
        # The leading axes find the nearest label, but what is new in a row may lie along any.
        leading = self.anchors[:, :_MOST_AXES]
        with one_blas_thread():
            nearness = points[:, :_MOST_AXES] @ leading.T
            along_means = (self.means @ points.T).max(axis=0)
        nearness -= squared_norms(leading) / 2
        to_label = squared_norms(points - self.anchors[nearness.argmax(axis=1)])
        to_mean = 2 - 2 * along_means / np.sqrt(squared_norms(points) + 1e-12)
        to_neighbors = squared_norms(points - smoothed)
        squares = np.column_stack([to_label, to_mean, to_neighbors]).astype(np.float64)
        return np.log(np.maximum(squares, _LEAST_ANGLE**2)) / 2


@dataclass(frozen=True, eq=False)
class Novelty:
    """Each node's `measures` of remoteness, in logarithms, and what is usual for them.

    One is how unlikely a short walk is to meet a label. The others, where there are rows, are the
    angles from the node's neighbourhood to the nearest label's, and to the nearest class's mean.
    The remotest groups reach `remotest`, and the lower that is, the more a row's `own` counts.
    """

    measures: np.ndarray
    usual: np.ndarray
    spread: np.ndarray
    values: np.ndarray
    own: OwnRemoteness | None = None
    remotest: float = 0.0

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
        coordinates = graph.derived(coordinates_of)
        has_rows = coordinates is not None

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
        by_group = remoteness.mean(axis=1)

        own = None
        remotest = 0.0
        values = _as_novelty(by_group)
        unlabeled = np.setdiff1d(sample, known)
        if coordinates is not None and graph.index is not None and len(unlabeled):
            own = OwnRemoteness.fit(coordinates.fitted, distinct, codes[distinct], unlabeled)
            remotest = float(np.quantile(by_group[unlabeled], _REMOTE_QUANTILE))
            by_row = graph.copy_means(own(coordinates.fitted)[:, None])[:, 0]
            values = _as_novelty(_mixed(by_group, by_row, remotest))
        values[known] = 0
        values[codes != UNLABELED] = 0
        return cls(measures, usual, spread, values, own, remotest)

    def predict(self, new: Attached) -> np.ndarray:
        """New rows are as remote as their neighbours, unless they are far from those too."""
        without_edges = np.tile(self.measures.max(axis=0), (len(new), 1))
        without_edges[:, 0] = -np.log(_LEAST_CHANCE)
        measures = step(transitions(new.edges), self.measures, without_edges)
        remoteness = ((measures - self.usual) / self.spread).mean(axis=1)
        coordinates = new.graph.derived(coordinates_of)
        if self.own is not None and coordinates is not None:
            by_row = self.own(coordinates.of_new(new.rows.values, new.edges))
            remoteness = _mixed(remoteness, by_row, self.remotest)
        return new.with_copies(np.maximum(_as_novelty(remoteness), new.isolation), self.values)


def _mixed(by_group: np.ndarray, by_row: np.ndarray, remotest: float) -> np.ndarray:
    """A group's remoteness counts if it stands out, or if many do. Otherwise it is mostly noise."""
    share = np.interp(np.maximum(by_group, remotest), _STANDING_OUT, [0, 1])
    return share * by_group + (1 - share) * by_row


def _as_novelty(remoteness: np.ndarray) -> np.ndarray:
    return expit(_STEEPNESS * (remoteness - _HALFWAY))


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
    means = _class_directions(points[labeled], codes)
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


def _class_directions(points: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The mean of each class that is among the `codes`, at length 1."""
    sums = membership(codes, np.float32).T @ points
    return unit_rows(sums[np.unique(codes)]).astype(np.float32)


def _chords(cosines: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(2 - 2 * cosines, _LEAST_ANGLE**2))
