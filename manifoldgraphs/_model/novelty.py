"""How likely a row is to be of a class that has no label: how remote it is from all labels."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from .._affinities.fitted import FittedGraph
from .._base.blocks import one_blas_thread, row_blocks
from .._base.stored import Stored
from .._inputs.labels import Labels, Targets
from .._search.duplicates import SAME
from .._search.space import sample_rows, squared_norms
from .attached import Attached
from .coordinates import coordinates_of
from .walk import step, transitions, walk_of

_WALK_STEPS = 30  # Long enough to cross a class, and too short to leave it often.
_LEAST_CHANCE = 1e-4
_SMOOTHING_STEPS = 5  # A class is a group of rows; a lone remote row is more often noise.

# For the distances, which cost rows times labels times axes.
_MOST_LABELS = 1500
_MOST_AXES = 64

# In logarithms: where nearly all rows are equally near, a few percent further is nothing new.
_LEAST_SPREAD = 0.2, 0.1
_HALFWAY = 2.5  # The remoteness, in deviations, at which novelty is one half.
_STEEPNESS = 2.0

_HALFWAY_GAP = 3.0  # The same for a new row's gap to the nearest fitted one.
_GAP_STEEPNESS = 6.0  # So that a row at the usual spacing is not new at all.


@dataclass(frozen=True, eq=False)
class Novelty(Stored):
    """Each node's `measures` of remoteness, in logarithms, and what is usual for them.

    One is how unlikely a short walk is to meet a label. The other, where there are rows, is the
    distance from the node's neighbourhood to the nearest label's.
    """

    measures: np.ndarray
    usual: np.ndarray
    spread: np.ndarray
    values: np.ndarray

    @classmethod
    def fit(cls, graph: FittedGraph, labels: Labels | Targets | np.ndarray) -> "Novelty":
        """Measure every node, given the labels or a mask of them. A labelled row is not new."""
        labeled = labels if isinstance(labels, np.ndarray) else labels.labeled
        if not labeled.any():
            return cls(np.zeros((len(labeled), 1)), np.zeros(1), np.ones(1), 0.0 * labeled)
        walk, coordinates = graph.derived(walk_of), graph.derived(coordinates_of)
        known = np.isin(graph.copies, graph.copies[labeled])
        chances = np.zeros(len(known), np.float32)
        for _ in range(_WALK_STEPS):
            chances[known] = 1
            chances = walk @ chances
        found = [-np.log(chances + _LEAST_CHANCE)]
        if coordinates is not None:
            distances = _label_distances(coordinates.fitted.smoothed[:, :_MOST_AXES], labeled)
            for _ in range(_SMOOTHING_STEPS):
                distances = (distances + step(walk, distances, distances)) / 2
            found.append(np.log(distances + np.finfo(np.float32).tiny))
        measures = graph.copy_means(np.column_stack(found).astype(np.float64))
        # The nearer half sets the scale, as the further half may hold the new rows.
        near, usual = np.quantile(measures, [0.16, 0.5], axis=0)
        spread = np.maximum(usual - near, _LEAST_SPREAD[: len(found)])
        remoteness = (measures - usual) / spread
        if graph.index is None and coordinates is not None:
            # In a network, a node may lack links and yet be like the labelled ones.
            remoteness[chances == 0, 0] = remoteness[chances == 0, 1]
        values = np.where(known, 0, _squashed(remoteness.mean(axis=1)))
        return cls(measures, usual, spread, values)

    def predict(self, new: Attached) -> np.ndarray:
        """New rows are as remote as their neighbours, unless they are far from those too."""
        lost = np.tile(self.measures.max(axis=0), (len(new.nearest), 1))
        lost[:, 0] = -np.log(_LEAST_CHANCE)
        remoteness = (step(transitions(new.edges), self.measures, lost) - self.usual) / self.spread
        isolation = expit(_GAP_STEEPNESS * np.log(np.maximum(new.gaps, SAME) / _HALFWAY_GAP))
        values = np.maximum(_squashed(remoteness.mean(axis=1)), isolation)
        return np.where(new.is_copy, self.values[new.nearest], values)


def _squashed(remoteness: np.ndarray) -> np.ndarray:
    return expit(_STEEPNESS * (remoteness - _HALFWAY))


def _label_distances(points: np.ndarray, labeled: np.ndarray) -> np.ndarray:
    """From each point to the nearest labelled one."""
    anchors = points[labeled][sample_rows(labeled.sum(), _MOST_LABELS)].astype(np.float64)
    lengths, squares = squared_norms(anchors), np.empty(len(points))
    with one_blas_thread():
        for block in row_blocks(len(points), len(anchors)):
            part = points[block].astype(np.float64)
            squares[block] = (lengths - 2 * part @ anchors.T).min(axis=1) + squared_norms(part)
    return np.sqrt(np.maximum(squares, 0)).astype(np.float32)
