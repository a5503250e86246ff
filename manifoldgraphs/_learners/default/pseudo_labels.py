"""A guess at the accuracy that needs no held-out label.

Take the predicted classes for the truth, and draw one pseudo-label from each. If those find the
same classes again, whichever rows are drawn, then the real labels have probably found the truth.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit
from sklearn.preprocessing import normalize

from ..._graph.fitted import FittedGraph
from ..._graph.space import sample_rows, squared_norms
from ..coarsen import membership, merged
from ..coordinates import coordinates_of, walk_of
from ..held_out import codes_of
from ..prediction import margins
from .member import Training
from .members.graph import coarse_groups

_DRAWS = 16
_ROWS = 1000
_AXES = 64
_STEPS = 8  # Of a walk that draws each group of rows together.

# A table's classes often cut across its groups of rows, so the log odds of its skill are lowered.
# `python -m benchmarks.calibration` fits this slope and intercept.
TABLE_LINE = (1.32, -1.05)

# Between these, the predicted classes become too wide to be single classes.
_WIDTHS = (0.5, 0.9)


class Guess(NamedTuple):
    """The `accuracy` in the classes that have a label, and the share of the rows in other ones."""

    accuracy: float
    unseen_share: float


def guess_accuracy(training: Training, logits: np.ndarray, nodes: np.ndarray) -> Guess:
    """From the `logits` at some unlabelled `nodes`."""
    n_classes = logits.shape[1]
    rows = sample_rows(len(nodes), _ROWS)
    graph = training.graph
    points = graph.derived(_group_directions)[graph.derived(coarse_groups)[nodes[rows]]]
    winners = logits[rows].argmax(axis=1)

    accuracy = _agreement(points, winners, margins(logits[rows]))
    if training.is_table and n_classes > 1:
        accuracy = in_a_table(accuracy, n_classes)
    return Guess(accuracy, _unseen_share(training, points, winners))


def in_a_table(agreement: float, n_classes: int, line: tuple[float, float] = TABLE_LINE) -> float:
    """The accuracy that goes with an `agreement`. Skill is 0 for chance and 1 for no error."""
    slope, intercept = line
    chance = 1 / n_classes
    skill = np.clip((agreement - chance) / (1 - chance), 0, 1)
    return float(chance + (1 - chance) * expit(slope * logit(skill) + intercept))


def _agreement(points: np.ndarray, winners: np.ndarray, sureness: np.ndarray) -> float:
    """How often the nearest of one pseudo-label a class is of a row's own class."""
    classes, sizes = np.unique(winners, return_counts=True)
    by_class = np.lexsort([sureness, winners])
    starts = np.cumsum(sizes) - sizes

    # Each class is drawn from evenly, from doubtful rows to sure ones, in an order of its own.
    levels = np.tile((np.arange(_DRAWS) + 0.5) / _DRAWS, (len(classes), 1))
    levels = np.random.default_rng(0).permuted(levels, axis=1)
    draws = by_class[starts + (levels.T * sizes).astype(int)]
    found = [classes[(points @ points[draw].T).argmax(axis=1)] for draw in draws]
    return float(np.mean(found == winners))


def _unseen_share(training: Training, points: np.ndarray, winners: np.ndarray) -> float:
    """The share of the rows whose class has no label.

    If labels were drawn at random, it is the share of them that are alone in their class (Good,
    1953). But one of each class may have been chosen, and the predicted classes are then narrow.
    """
    assert training.classes is not None
    counts = np.bincount(codes_of(training.labels)[training.labeled])
    if not len(counts):
        return 0.0
    alone = float(np.sum(counts == 1) / counts.sum())
    if training.hints or len(counts) < len(training.classes):  # The user has listed the classes.
        return min(alone, 1 - len(counts) / len(training.classes))

    members = membership(winners)
    means = members.T @ points / np.maximum(members.sum(axis=0), 1)[:, None]
    residual_variance = squared_norms(points - members @ means).mean()
    width = residual_variance * np.log(len(counts) / 2)  # More classes leave less variance.
    return alone * float(np.interp(width, _WIDTHS, [0, 1]))


def _group_directions(graph: FittedGraph) -> np.ndarray:
    """For each of the `coarse_groups`, a unit vector that is alike where a walk soon goes."""
    groups = graph.derived(coarse_groups)
    sizes = np.bincount(groups)
    coordinates = graph.derived(coordinates_of)
    if coordinates is None:
        points = np.random.default_rng(0).normal(size=(len(sizes), _AXES))
    else:
        smoothed = coordinates.fitted.smoothed[:, :_AXES]
        points = membership(groups, smoothed.dtype).T @ smoothed / sizes[:, None]

    walk = merged(graph.derived(walk_of), groups, graph.runner)
    for _ in range(_STEPS):
        points = walk @ points / sizes[:, None]
    return normalize(points - np.average(points, axis=0, weights=sizes))
