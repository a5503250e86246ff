"""A guess at the accuracy that needs no held-out label.

Take the predicted classes for the truth, and draw one pseudo-label from each. If those find the
same classes again, whichever rows are drawn, then the real labels have probably found the truth.
"""

from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from ..._graph.fitted import FittedGraph
from ..._graph.space import sample_rows, squared_norms
from ..coarsen import membership, merged
from ..coordinates import coordinates_of, walk_of
from ..held_out import codes_of
from ..prediction import margins
from .member import Training
from .members.graph import coarse_groups

_DRAWS = 32
_ROWS = 2000
_AXES = 64
_STEPS = 64  # Of a walk that draws each group of rows together.

# A table's classes often cut across its groups of rows. Below this skill, the chance that they
# follow the groups falls in step with it. `python -m benchmarks.trust` checks it.
CLEAR_SKILL = 0.9

# Between these, the predicted classes become too wide to be single classes.
_WIDTHS = (0.25, 0.4)
_FEW_CLASSES = 3  # So few leave much variance even if they are all that there are.


class Guess(NamedTuple):
    """The `accuracy` in the classes that have a label, and the share of the rows in other ones."""

    accuracy: float
    unseen_share: float


def guess_accuracy(training: Training, logits: np.ndarray, nodes: np.ndarray) -> Guess:
    """From the `logits` at some unlabelled `nodes`."""
    n_classes = logits.shape[1]
    rows = sample_rows(len(nodes), _ROWS)
    points = _directions(training.graph, nodes[rows])
    winners = logits[rows].argmax(axis=1)

    accuracy = _agreement(points, winners, margins(logits[rows]))
    if training.is_table and n_classes > 1:
        accuracy = in_a_table(accuracy, n_classes)
    return Guess(accuracy, _unseen_share(training, points, winners))


def in_a_table(agreement: float, n_classes: int, clear_skill: float = CLEAR_SKILL) -> float:
    """The accuracy that goes with an `agreement`. Skill is 0 for chance and 1 for no error."""
    chance = 1 / n_classes
    skill = max((agreement - chance) / (1 - chance), 0)
    follows_groups = min(skill / clear_skill, 1)
    return chance + (1 - chance) * skill * follows_groups


def _agreement(points: np.ndarray, winners: np.ndarray, sureness: np.ndarray) -> float:
    """How often the nearest of one pseudo-label a class is of a row's own class."""
    classes, sizes = np.unique(winners, return_counts=True)
    centrality = points @ points.mean(axis=0)  # It breaks ties, which the rows' order must not.
    by_class = np.lexsort([centrality, sureness.round(6), winners])
    starts = np.cumsum(sizes) - sizes

    # Each class is drawn from evenly, from doubtful rows to sure ones, in an order of its own.
    levels = np.tile((np.arange(_DRAWS) + 0.5) / _DRAWS, (len(classes), 1))
    levels = np.random.default_rng(0).permuted(levels, axis=1)
    draws = by_class[starts + (levels.T * sizes).astype(int)]
    # Rounding makes true ties of the pseudo-labels that are equally near.
    found = [classes[(points @ points[draw].T).round(6).argmax(axis=1)] for draw in draws]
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
    width = residual_variance * (1 - _FEW_CLASSES / len(counts))
    return alone * float(np.interp(width, _WIDTHS, [0, 1]))


def _directions(graph: FittedGraph, nodes: np.ndarray) -> np.ndarray:
    """For each node, a unit vector that is alike where a walk soon goes."""
    to_groups = graph.derived(walk_of)[nodes] @ membership(graph.derived(coarse_groups), np.float32)
    return normalize(to_groups @ graph.derived(_group_points))


def _group_points(graph: FittedGraph) -> np.ndarray:
    """The mean point at which a walk from each of the `coarse_groups` ends, less that of all."""
    groups = graph.derived(coarse_groups)
    sizes = np.bincount(groups)
    coordinates = graph.derived(coordinates_of)
    if coordinates is None:
        # Each group has an axis of its own, or among many a random direction, which is near enough.
        points = np.eye(len(sizes), _AXES)
        if len(sizes) > _AXES:
            points = np.random.default_rng(0).normal(size=points.shape)
    else:
        smoothed = coordinates.fitted.smoothed[:, :_AXES]
        points = membership(groups, smoothed.dtype).T @ smoothed / sizes[:, None]

    walk = normalize(merged(graph.adjacency, groups, graph.runner), "l1")
    for _ in range(_STEPS):
        # The points draw together, so without this only rounding would tell them apart.
        points = walk @ points
        points -= sizes @ points / sizes.sum()
        points /= np.abs(points).max() or 1
    return points
