"""How likely a row is to be of a class that has no label: how remote it is from all labels.

A class without labels shows as a group of rows that is remote as a whole. Rows that belong to no
class are scattered among the others, so only their own distances show them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .._graph.fitted import FittedGraph
from .._graph.space import sample_rows, squared_norms, unit_rows
from .._inputs.labels import UNLABELED, Labels, Targets
from .._utils.blocks import Runner, one_blas_thread, row_blocks
from .attached import Attached
from .coarsen import membership
from .coordinates import View, coordinates_of, step, transitions, walk_of
from .held_out import codes_of

_WALK_STEPS = 30  # A walk this long crosses a class, but seldom leaves it.
_LEAST_CHANCE = 1e-4
_SMOOTHING_STEPS = 5  # A group is the rows that a walk of so many steps reaches.

# The distances cost rows times labels times axes.
_MOST_LABELS = 1500
_MOST_AXES = 64
_LEAST_DISTANCE = 3e-3  # Single precision cannot tell a smaller one from 0.

# For each of `_group_measures`. Where all rows are about as near, a bit further is nothing new.
_GROUP_SPREADS = np.array([0.2, 0.1, 0.1])
_GROUP_WEIGHTS = np.array([0.8, 1.6, 1.6])  # A walk also misses the labels of a large class.

# For each of `_row_measures`.
_ROW_SPREADS = np.array([0.01, 0.01, 0.01, 0.1, 0.1])
_ROW_WEIGHTS = np.array([1.4, 0.7, 0.7, 1.4, 0.7])

_HALFWAY = 2.5  # At this remoteness, in deviations, novelty is one half.
_STEEPNESS = 2.0
_STANDING_OUT = (2.4, _HALFWAY)  # Between these, a group's remoteness takes over from a row's own.

_SCALE_ROWS = 20_000  # This many rows give two quantiles closely enough.
_LEAST_LABELS = 20  # Fewer may lie together by chance, so their spacing says nothing.


class Distances(NamedTuple):
    """From some rows to the nearest label, the nearest class's mean, and their neighbours' mean.

    The `angles` are from that last mean to the nearest label's, and to the nearest class's.
    """

    to_label: np.ndarray
    to_class: np.ndarray
    to_neighbors: np.ndarray
    angles: np.ndarray


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The labels' `points` and `directions`, and each class's mean of both. See `directions_of`."""

    points: np.ndarray
    directions: np.ndarray
    class_points: np.ndarray
    class_directions: np.ndarray
    height: float

    @classmethod
    def of(cls, view: View, labeled: np.ndarray, codes: np.ndarray) -> "Landmarks":
        """From all the fitted rows, of which the `labeled` ones have the classes `codes`."""
        height = _height(view)
        points = view.points[labeled]
        directions = _directions(view.smoothed[labeled], height)
        class_points = _unit_means(points, codes)
        class_directions = _unit_means(directions, codes)
        some = sample_rows(len(labeled), _MOST_LABELS)
        return cls(points[some], directions[some], class_points, class_directions, height)

    def spacing(self) -> float:
        """The widest angle from a label to the nearest other."""
        if len(self.directions) < _LEAST_LABELS:
            return np.inf
        with one_blas_thread():
            cosines = self.directions @ self.directions.T
        np.fill_diagonal(cosines, -1)
        return float(_chords(cosines.max(axis=1).min()))

    def distances(self, view: View, runner: Runner) -> Distances:
        """Measure some rows."""

        def measure(block: slice) -> Distances:
            return self._measure(view.points[block], view.smoothed[block])

        parts = runner.map(measure, row_blocks(len(view), max(self.points.shape), 2**19))
        return Distances(*map(np.concatenate, zip(*parts, strict=True)))

    def _measure(self, points: np.ndarray, smoothed: np.ndarray) -> Distances:
        # The leading axes find the nearest label, but what is new in a row may lie along any.
        leading = self.points[:, :_MOST_AXES]
        nearness = points[:, :_MOST_AXES] @ leading.T
        nearness -= squared_norms(leading) / 2
        nearest = self.points[nearness.argmax(axis=1)]
        along_class = (self.class_points @ points.T).max(axis=0)

        directions = _directions(smoothed, self.height)
        to_labels = (self.directions @ directions.T).max(axis=0)
        to_classes = (self.class_directions @ directions.T).max(axis=0)
        return Distances(
            to_label=np.sqrt(squared_norms(points - nearest)),
            to_class=_chords(along_class / np.sqrt(squared_norms(points) + 1e-12)),
            to_neighbors=np.sqrt(squared_norms(points - smoothed)),
            angles=_chords(np.column_stack([to_labels, to_classes])),
        )


class Scale(NamedTuple):
    """What is `usual` for some measures, and how much more makes one deviation."""

    usual: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(
        cls, measures: np.ndarray, least_spreads: np.ndarray | float, weights: np.ndarray | float
    ) -> "Scale":
        """The nearer half of the rows sets it, as the further half may hold the new ones."""
        sample = measures[sample_rows(len(measures), _SCALE_ROWS)]
        near, usual = np.quantile(sample, [0.16, 0.5], axis=0)
        return cls(usual, np.maximum(usual - near, least_spreads) / weights)

    def deviations(self, measures: np.ndarray) -> np.ndarray:
        """A column for each measure, times its weight."""
        return (measures - self.usual) / self.spread


@dataclass(frozen=True, eq=False)
class Novelty:
    """Each node's novelty in `values`, and the `measures` of its group, which new rows average.

    A network has no `row_scale`, and judges its nodes by their groups alone.
    """

    values: np.ndarray
    measures: np.ndarray
    group_scale: Scale
    landmarks: Landmarks | None = None
    row_scale: Scale | None = None

    @classmethod
    def fit(cls, graph: FittedGraph, labels: Labels | Targets | np.ndarray) -> "Novelty":
        """Measure every node, given the labels or a mask of them. A labelled row is not new."""
        if isinstance(labels, np.ndarray):
            labels = Labels(np.zeros(1), np.where(labels, 0, UNLABELED))
        codes = codes_of(labels)
        labeled = np.flatnonzero((codes != UNLABELED) & ~graph.blank)
        if not len(labeled):
            no_scale = Scale(np.zeros(1), np.ones(1))
            return cls(np.zeros(len(codes)), np.zeros((len(codes), 1)), no_scale)

        copies = graph.near_copies
        is_known = np.isin(copies, copies[labeled])
        coordinates = graph.derived(coordinates_of)
        if coordinates is None:
            novelty = cls._by_walk(graph, is_known)
        else:
            _, firsts = np.unique(copies[labeled], return_index=True)
            distinct = labeled[firsts]
            landmarks = Landmarks.of(coordinates.fitted, distinct, codes[distinct])
            novelty = cls._by_rows(graph, is_known, landmarks, coordinates.fitted)
        novelty.values[is_known | (codes != UNLABELED)] = 0
        return novelty

    @classmethod
    def _by_walk(cls, graph: FittedGraph, is_known: np.ndarray) -> "Novelty":
        measures = _group_measures(graph, _meeting_chances(graph, is_known))
        scale = Scale.fit(measures[~graph.blank], _GROUP_SPREADS[0], 1)
        return cls(_as_novelty(scale.deviations(measures)[:, 0]), measures, scale)

    @classmethod
    def _by_rows(
        cls, graph: FittedGraph, is_known: np.ndarray, landmarks: Landmarks, view: View
    ) -> "Novelty":
        chances = _meeting_chances(graph, is_known)
        distances = landmarks.distances(view, graph.runner)
        measures = _group_measures(graph, chances, distances.angles)
        # Where the labels lie in one part of the rows, that part alone says what is usual.
        is_ordinary = ~graph.blank & (distances.angles[:, 0] <= landmarks.spacing())
        group_scale = Scale.fit(measures[is_ordinary], _GROUP_SPREADS, _GROUP_WEIGHTS)
        deviations = group_scale.deviations(measures)
        if graph.index is None:
            # In a network, a node may lack links and yet be like the labelled ones.
            deviations[chances == 0, 0] = deviations[chances == 0, 1]
        by_group = deviations.mean(axis=1)

        is_ordinary &= ~is_known
        if graph.index is None or not is_ordinary.any():
            return cls(_as_novelty(by_group), measures, group_scale)
        own = graph.copy_means(_row_measures(distances, measures))
        row_scale = Scale.fit(own[is_ordinary], _ROW_SPREADS, _ROW_WEIGHTS)
        remoteness = _mixed(by_group, row_scale.deviations(own).mean(axis=1))
        return cls(_as_novelty(remoteness), measures, group_scale, landmarks, row_scale)

    def predict(self, new: Attached) -> np.ndarray:
        """New rows are as remote as their neighbours, unless they are far from those too."""
        without_edges = np.tile(self.measures.max(axis=0), (len(new), 1))
        without_edges[:, 0] = -np.log(_LEAST_CHANCE)
        measures = step(transitions(new.edges), self.measures, without_edges)
        remoteness = self.group_scale.deviations(measures).mean(axis=1)
        coordinates = new.graph.derived(coordinates_of)
        if self.landmarks and self.row_scale and coordinates:
            view = coordinates.of_new(new.rows.values, new.edges)
            own = _row_measures(self.landmarks.distances(view, Runner(1)), measures)
            remoteness = _mixed(remoteness, self.row_scale.deviations(own).mean(axis=1))
        return new.with_copies(np.maximum(_as_novelty(remoteness), new.isolation), self.values)


def _group_measures(
    graph: FittedGraph, chances: np.ndarray, angles: np.ndarray | None = None
) -> np.ndarray:
    """In logarithms: how seldom a walk meets a label, and the mean `angles` around each node."""
    measures = -np.log(chances[:, None] + _LEAST_CHANCE)
    if angles is not None:
        for _ in range(_SMOOTHING_STEPS):
            angles = step(graph.derived(walk_of), angles, angles)
        measures = np.hstack([measures, np.log(angles)])
    return graph.copy_means(measures.astype(np.float64))


def _row_measures(distances: Distances, group_measures: np.ndarray) -> np.ndarray:
    """In logarithms: a row's three distances, and its neighbours' and its group's from a label."""
    to_label, to_class, to_neighbors, angles = distances
    own = np.column_stack([to_label, to_class, to_neighbors, angles[:, 0]])
    return np.column_stack([np.log(np.maximum(own, _LEAST_DISTANCE)), group_measures[:, 1]])


def _mixed(by_group: np.ndarray, by_row: np.ndarray) -> np.ndarray:
    """A group's remoteness counts if it stands out. A lone remote row is often just odd."""
    short_of_halfway = _HALFWAY * np.tanh(by_row / _HALFWAY)
    share = np.interp(by_group, _STANDING_OUT, [0, 1])
    return share * by_group + (1 - share) * short_of_halfway


def _as_novelty(remoteness: np.ndarray) -> np.ndarray:
    return expit(_STEEPNESS * (remoteness - _HALFWAY))


def _meeting_chances(graph: FittedGraph, is_known: np.ndarray) -> np.ndarray:
    """For each node, the chance that a short walk from it meets a known node."""
    walk = graph.derived(walk_of)
    chances = np.zeros(len(graph.nodes), np.float32)
    for _ in range(_WALK_STEPS):
        chances[is_known] = 1
        chances = walk @ chances
    return chances


def directions_of(graph: FittedGraph) -> np.ndarray:
    """Each node's neighbourhood as a vector of length 1. Call it through ``graph.derived``.

    A new class lies between the known ones, close to all by distance but not by angle. One more
    axis, of a constant height, keeps apart the rows that lie in one direction from the centre.
    """
    coordinates = graph.derived(coordinates_of)
    assert coordinates is not None
    return _directions(coordinates.fitted.smoothed, _height(coordinates.fitted))


def _height(view: View) -> float:
    leading = view.smoothed[:, :_MOST_AXES]
    return float(np.sqrt(squared_norms(leading).mean() / leading.shape[1])) or 1.0


def _directions(smoothed: np.ndarray, height: float) -> np.ndarray:
    heights = np.full((len(smoothed), 1), height, np.float32)
    points = np.hstack([smoothed[:, :_MOST_AXES], heights])
    points /= np.sqrt(squared_norms(points))[:, None]
    return points


def _unit_means(points: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The mean of each class that is among the `codes`, at length 1."""
    sums = membership(codes, np.float32).T @ points
    return unit_rows(sums[np.unique(codes)]).astype(np.float32)


def _chords(cosines: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(2 - 2 * cosines, _LEAST_DISTANCE**2))
