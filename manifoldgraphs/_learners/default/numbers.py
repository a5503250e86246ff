"""The default for a real target: a weighted mean of the members' answers."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from ..._graph.fitted import FittedGraph
from ..._inputs.labels import Targets
from ..methods.diffusion import HarmonicRegression
from ..prediction import Prediction
from .ensemble import Ensemble
from .member import Fit, Training
from .weighting import target_weights

_FEWEST_TARGETS = 5  # With fewer, holding one out tells nothing, and the graph decides alone.
_LEAST_SHARE = 1e-12
_MOST_TILT, _MOST_STEPS, _TOLERANCE = 1e9, 100, 1e-11


@dataclass(frozen=True)
class NumberOutput:
    """From the scale of ``Training.targets`` to that of the user, and within the given range."""

    centre: float
    span: float
    low: float
    high: float

    def __call__(self, pooled: np.ndarray) -> np.ndarray:
        values = self.centre + self.span * pooled.astype(np.float64)
        return np.clip(values, self.low, self.high)


class NumberEnsemble(Ensemble):
    """For one target."""

    def fit(self, graph: FittedGraph, labels: Targets) -> Prediction:
        rows = labels.labeled & ~graph.blank
        few = len(np.unique(graph.near_copies[rows])) < _FEWEST_TARGETS
        if few or not np.ptp(labels.values[rows]):
            plain = HarmonicRegression(runner=self.runner).fit(graph, labels)
            return replace(plain, learner=self, choices={"weights": {"graph": 1.0}})
        return super().fit(graph, labels)

    def combine(self, training: Training, fits: list[Fit], plain: Prediction) -> Prediction:
        truth = training.targets[np.searchsorted(training.labeled, training.held)]
        weights = target_weights({fit.name: (fit.held_out - truth)[:, 0] for fit in fits})
        given = plain.labels.values
        output = NumberOutput(training.centre[0], training.span, np.nanmin(given), np.nanmax(given))
        state = replace(plain.state, factors=weights, output=output)
        values = output(state.pooled({fit.name: fit.scores for fit in fits}, len(given)))
        return replace(
            plain, values=values, choices=plain.choices | {"weights": weights}, state=state
        )

    def shares(self, prediction: Prediction, values: np.ndarray, parts: np.ndarray) -> np.ndarray:
        if prediction.state is None:
            return parts
        targets = prediction.labels.values[prediction.labels.labeled]
        return _with_means(parts, (targets.T - values) / np.ptp(targets))


def _with_means(parts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """For each row, the shares nearest to `parts` in relative entropy that average `offsets` to 0.

    A kernel machine gives some targets a negative weight, which a share cannot show.
    """
    logs = np.log(parts / (parts.sum(axis=1, keepdims=True) + 1e-300) + _LEAST_SHARE)
    tilts, active = np.zeros(len(parts)), np.arange(len(parts))
    low, high = np.full(len(parts), -_MOST_TILT), np.full(len(parts), _MOST_TILT)
    for _ in range(_MOST_STEPS):  # Newton's method, or bisection where that leaves the bracket.
        own, now = offsets[active], tilts[active]
        shares = softmax(logs[active] + now[:, None] * own, axis=1)
        excess = (shares * own).sum(axis=1)
        slope = np.maximum((shares * own**2).sum(axis=1) - excess**2, 1e-300)
        low[active[excess < 0]], high[active[excess > 0]] = now[excess < 0], now[excess > 0]
        step = now - excess / slope
        middle = np.sinh((np.arcsinh(low[active]) + np.arcsinh(high[active])) / 2)
        unsettled = abs(excess) > _TOLERANCE
        step = np.where((low[active] < step) & (step < high[active]), step, middle)
        active = active[unsettled]
        tilts[active] = step[unsettled]
        if not len(active):
            break
    return softmax(logs + tilts[:, None] * offsets, axis=1)
