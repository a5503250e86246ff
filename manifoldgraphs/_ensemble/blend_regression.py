"""The default for real targets: a weighted mean of the graph's answer and the members'."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize
from scipy.special import softmax

from .._affinities.fitted import FittedGraph
from .._base.blocks import one_blas_thread
from .._base.stored import Stored
from .._inputs.features import Rows
from .._inputs.labels import UNLABELED, Targets
from .._model.attached import Attached
from .._model.coordinates import View, coordinates_of
from .._model.held_out import conductances
from .._model.prediction import Prediction
from .._propagation.gfhf import HarmonicRegression
from .blend_parts import BlendParts
from .members import Members, choose_trials, coarse_groups, nearest_reached
from .weighting import target_weights

_FEWEST_TARGETS = 5  # With fewer, holding one out tells nothing, and the graph decides alone.
_BINS = 16  # Of the targets, for those that are not held out: each bin counts as one node.
_LEAST_SHARE = 1e-12
_MOST_TILT = 1e9


@dataclass(frozen=True, eq=False)
class TargetPool(Stored):
    """Each node's `harmonic` value, and members that were fitted to ``(y - centre) / span``."""

    harmonic: np.ndarray
    members: Members
    centre: float
    span: float


class BlendRegression(BlendParts, HarmonicRegression):
    """It uses the graph's rows if it has any, and else the graph alone."""

    def refine(self, plain: Prediction) -> Prediction:
        graph, labels = plain.graph, plain.labels
        coordinates, targets = graph.derived(coordinates_of), labels.values[labels.labeled]
        if coordinates is None or len(targets) < _FEWEST_TARGETS or not np.ptp(targets):
            return replace(plain, choices={"weights": {"graph": 1.0}})
        centre, span = float(targets.mean()), float(np.ptp(targets))
        scaled, trials = Targets((labels.values - centre) / span), choose_trials(labels)
        harmonic, follows = plain.values.copy(), nearest_reached(graph, plain.reached)
        harmonic[~plain.reached] = centre
        harmonic[list(follows)] = harmonic[list(follows.values())]
        with one_blas_thread():
            members, held_out = Members.fit(coordinates, scaled, trials, 0.0)
            held_out["graph"] = self._held_out(graph, scaled, trials)
            errors = {name: (part - scaled.values[trials])[:, 0] for name, part in held_out.items()}
            choices = {"weights": target_weights(errors)}
        pool = TargetPool(graph.copy_means(harmonic), members, centre, span)
        found = replace(plain, answered=plain.answered | ~graph.blank, choices=choices, state=pool)
        values = graph.copy_means(self._mean(found, coordinates.fitted, harmonic))
        known, given = graph.given(labels)
        values[known] = given
        return replace(found, values=values, follows=follows)

    def predict(self, prediction: Prediction, new: Rows) -> np.ndarray:
        pool = prediction.state
        if pool is None:
            return super().predict(prediction, new)
        attached = Attached.of(prediction.graph, new)
        view = pool.members.coordinates.of_new(new.values, attached.edges)
        values = self._mean(prediction, view, attached.means(pool.harmonic))
        return attached.settled(values, prediction.pooled)

    def influence(self, prediction: Prediction, node: int) -> np.ndarray:
        parts = super().influence(prediction, node)
        if prediction.state is None:
            return parts
        return _with_mean(parts, prediction.labels, prediction.values[node, 0])

    def new_parts(
        self, prediction: Prediction, new: Rows, walked: Iterable[np.ndarray]
    ) -> Iterable[np.ndarray]:
        if prediction.state is None:
            return walked
        pairs = zip(
            super().new_parts(prediction, new, walked), self.predict(prediction, new), strict=True
        )
        return (_with_mean(parts, prediction.labels, value) for parts, (value,) in pairs)

    def _mean(self, prediction: Prediction, view: View, harmonic: np.ndarray) -> np.ndarray:
        pool, weights = prediction.state, prediction.choices["weights"]
        values = weights["graph"] * harmonic
        for name, scores in pool.members.scores(view, self.runner).items():
            values += weights[name] * (pool.centre + pool.span * scores)
        targets = prediction.labels.values
        return np.clip(values, np.nanmin(targets), np.nanmax(targets))

    def _held_out(self, graph: FittedGraph, labels: Targets, trials: np.ndarray) -> np.ndarray:
        """The harmonic value at each trial without its own target."""
        labeled, targets = labels.labeled, labels.values[:, 0]
        edges = np.unique(np.quantile(targets[labeled], np.linspace(0, 1, _BINS + 1)[1:-1]))
        codes = np.where(labeled, np.searchsorted(edges, targets), UNLABELED)
        groups = graph.derived(coarse_groups)
        conductance = conductances(graph.adjacency, groups, trials, codes, self.runner)[0]
        means = np.bincount(codes[labeled], targets[labeled]) / np.maximum(
            np.bincount(codes[labeled]), 1
        )
        totals = conductance.sum(axis=1)
        votes = conductance @ np.concatenate([targets[trials], means])
        return (votes / np.where(totals > 0, totals, 1))[:, None]


def _with_mean(parts: np.ndarray, labels: Targets, value: float) -> np.ndarray:
    """The shares nearest to `parts`, in relative entropy, whose mean of the targets is `value`.

    A kernel machine gives some targets a negative weight, which a share cannot show.
    """
    targets = labels.values[labels.labeled, 0]
    offsets, logs = (targets - value) / np.ptp(targets), np.log(parts / parts.sum() + _LEAST_SHARE)

    def excess(tilt: float) -> float:
        return float(softmax(logs + tilt * offsets) @ offsets)

    if excess(-_MOST_TILT) >= 0 or excess(_MOST_TILT) <= 0:  # The value is an extreme target.
        return softmax(logs - _MOST_TILT * abs(offsets))
    return softmax(logs + optimize.brentq(excess, -_MOST_TILT, _MOST_TILT) * offsets)
