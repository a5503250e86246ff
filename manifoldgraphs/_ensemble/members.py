"""Which learners the default fits on the rows, and on which labels."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._affinities.fitted import FittedGraph
from .._base.blocks import Runner, row_blocks
from .._base.stored import Stored
from .._model.coordinates import Coordinates, View
from .._model.held_out import codes_of, places
from .._model.systems import degrees_of
from .._solvers.coarsen import coarsen
from .forest_member import ForestMember, ForestsMember
from .kernel_member import KernelMember, RidgeKernel, whitening

# Labels, and groups of nodes, in a dense solve. It then takes a fraction of a second.
_MOST_TRIALS = 1500
_COARSE_NODES = 1200

# Points have a mean squared length of 1. From linear to local, with their log priors.
_SHARPNESS = {0.0: 0.0, 0.1: 0.0, 0.5: 0.01, 2.0: -0.01}
_WHITENED = {0.0: -1.0, 0.1: -1.0, 0.5: -1.0}
_RIDGES = (0.01, 0.1, 1.0)
_SMOOTHED_SHARPNESS = 0.5
_SMOOTHED_RIDGES = (0.1, 1.0)

_FOREST_LABELS = 10  # With fewer, or under two a class, trees have nothing to choose by.


def choose_trials(labels: Any) -> np.ndarray:
    """The labelled nodes that are held out in turn: all, or a sample that has every class."""
    labeled = np.flatnonzero(labels.labeled)
    codes = codes_of(labels)[labeled]
    depths = places(codes) / np.bincount(codes)[codes]
    return labeled[np.sort(np.argsort(depths, kind="stable")[: max(_MOST_TRIALS, codes.max() + 1)])]


def coarse_groups(graph: FittedGraph) -> np.ndarray:
    """Each node's group in a coarse graph. Call it through ``graph.derived``."""
    weights, groups = graph.adjacency, np.arange(len(graph.nodes))
    for level in coarsen(weights, degrees_of(weights), _COARSE_NODES, Runner()):
        groups = level.groups[groups]
    return groups


def nearest_reached(graph: FittedGraph, reached: np.ndarray) -> dict[int, int]:
    """For each unreached row, the nearest reached one, if the graph has a measure of distance."""
    if graph.index is None or reached.all():
        return {}
    lost, placed = np.flatnonzero(~reached), ~graph.blank[~reached]
    return dict(zip(lost[placed].tolist(), graph.nearest(reached)[placed].tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class Members(Stored):
    """Learners by name, which were fitted to targets less some centre."""

    coordinates: Coordinates
    learners: dict[str, Any]
    trials: np.ndarray

    @classmethod
    def fit(
        cls, coordinates: Coordinates, labels: Any, trials: np.ndarray, centre: Any
    ) -> tuple["Members", dict[str, np.ndarray]]:
        """The members, and their held-out answers at the `trials`."""
        view, is_table = coordinates.fitted[trials], coordinates.basis.is_table
        labeled = np.flatnonzero(labels.labeled)
        targets = labels.subset(trials).as_matrix() - centre
        # A class's first label fits any kernel, so only the others are evidence.
        n_classes = codes_of(labels).max() + 1
        trust = 1 - n_classes / len(trials)
        # Averaging shortens an embedding, whose direction is what counts.
        smoothed = [RidgeKernel(_SMOOTHED_SHARPNESS, smoothed=True, unit=not is_table)]
        fits: dict[str, tuple[Any, np.ndarray]] = {
            "neighborhood": KernelMember.fit(smoothed, _SMOOTHED_RIDGES, view, targets, trust),
            "kernel": KernelMember.fit(_kernels(coordinates), _RIDGES, view, targets, trust),
        }
        if is_table and len(labeled) >= max(_FOREST_LABELS, 2 * n_classes):
            rows, given = coordinates.fitted.rows[labeled], labels.subset(labeled).as_matrix()
            kind = ForestMember if n_classes == targets.shape[1] else ForestsMember
            forest, held_out = kind.fit(coordinates.basis, rows, given - centre)
            fits["forest"] = forest, held_out[np.searchsorted(labeled, trials)]
        learners = {name: fit[0] for name, fit in fits.items()}
        return cls(coordinates, learners, trials), {name: fit[1] for name, fit in fits.items()}

    def scores(self, view: View, runner: Runner) -> dict[str, np.ndarray]:
        """Each member's answers."""
        return {
            name: in_blocks(learner.scores, view, runner, len(self.trials))
            for name, learner in self.learners.items()
        }

    def parts(
        self,
        view: View,
        labeled: np.ndarray,
        weights: dict[str, float],
        walked: Iterable[np.ndarray],
    ) -> Iterator[np.ndarray]:
        """For each row, how much each label draws its answer, if the graph's parts are `walked`."""
        walked, n_labels = iter(walked), int(labeled.sum())
        columns = np.searchsorted(np.flatnonzero(labeled), self.trials)
        for block in row_blocks(len(view), n_labels):
            total = np.zeros((len(view[block]), n_labels))
            for name, learner in self.learners.items():
                pulls = np.maximum(learner.pulls(view[block]), 0)
                pulls *= weights[name] / (pulls.sum(axis=1, keepdims=True) + 1e-300)
                total[:, columns if isinstance(learner, KernelMember) else slice(None)] += pulls
            for own, chances in zip(total, walked, strict=False):
                yield own + weights["graph"] * chances / (chances.sum() or 1)


def in_blocks(
    scores: Callable[[View], np.ndarray], view: View, runner: Runner, width: int = 0
) -> np.ndarray:
    """`scores` at many rows, if each takes about `width` numbers of work space."""
    blocks = row_blocks(len(view), max(width, view.points.shape[1]))
    return np.concatenate(runner.map(lambda block: scores(view[block]), blocks))


def _kernels(coordinates: Coordinates) -> list[RidgeKernel]:
    kernels = [RidgeKernel(sharpness, log_prior=prior) for sharpness, prior in _SHARPNESS.items()]
    if coordinates.basis.is_table:
        gains = whitening(coordinates.fitted.points.var(axis=0, dtype=np.float64))
        kernels += [
            RidgeKernel(sharpness, gains, log_prior=p) for sharpness, p in _WHITENED.items()
        ]
    return kernels
