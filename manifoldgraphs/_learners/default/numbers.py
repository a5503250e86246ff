"""The default for a real target: a weighted mean of the members' answers."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from ..._graph.fitted import FittedGraph
from ..._inputs.labels import Targets
from ..._utils.blocks import one_blas_thread
from ..attached import Attached
from ..learner import Attribution
from ..methods.diffusion import HarmonicRegression
from ..prediction import Prediction
from .copies import Collapsed
from .ensemble import (
    CANDIDATES,
    Ensemble,
    FittedEnsemble,
    WeightedSum,
    candidate_weights,
    fit_members,
)
from .member import Fit, Queries, Training

_FEWEST_TARGETS = 5  # With fewer, holding one out tells nothing, and the graph decides alone.

_LEAST_SHARE = 1e-12
_MOST_TILT = 1e9
_MOST_STEPS = 100
_TOLERANCE = 1e-11


class NumberEnsemble(Ensemble):
    """For one target."""

    def fit(self, graph: FittedGraph, labels: Targets) -> Prediction:
        with one_blas_thread():
            rows = Collapsed.of(graph, labels, has_hints=False)
            training = Training(graph, rows.labels, self.runner)
            if len(training.labeled) < _FEWEST_TARGETS or not training.can_learn:
                harmonic = HarmonicRegression(runner=self.runner).fit(graph, labels)
                return replace(harmonic, learner=self, choices={"weights": {"graph": 1.0}})
            fits = fit_members(training)
            weights = _weigh(training, fits)

        scores = {fit.name: fit.scores for fit in fits}
        weighted_sum = WeightedSum(dict(zip(scores, weights.tolist(), strict=True)))
        given = labels.values[labels.labeled]
        output = NumberOutput(training.centre[0], training.span, given.min(), given.max())
        values = output(weighted_sum(scores, len(graph.nodes)), training.queries)
        values = rows.expand(values, unanswered=training.centre)
        state = FittedEnsemble.of(training, fits, weighted_sum, output)
        return self._prediction(rows, fits, values, weights, state)

    def explain(
        self,
        prediction: Prediction,
        rows: np.ndarray | Attached,
        contributions: np.ndarray | None = None,
    ) -> Attribution:
        """A kernel machine gives some targets a negative weight, which a share cannot show.

        So the shares are tilted until the targets, averaged by them, give the answer.
        """
        found = super().explain(prediction, rows, contributions)
        if prediction.state is None:
            return found
        targets = prediction.labels.values[prediction.labels.labeled]
        offsets = (targets.T - found.values) / np.ptp(targets)
        return found._replace(shares=_tilted(found.shares, offsets))


@dataclass(frozen=True)
class NumberOutput:
    """From the scale of ``Training.targets`` to that of the user, and within the given range."""

    centre: float
    span: float
    low: float
    high: float

    def __call__(self, total: np.ndarray, queries: Queries) -> np.ndarray:
        values = self.centre + self.span * total.astype(np.float64)
        return np.clip(values, self.low, self.high)


def _weigh(training: Training, fits: list[Fit]) -> np.ndarray:
    """Each member's share in the mean, from its errors at held-out targets."""
    truth = training.targets_at(training.held)
    errors = np.array([(fit.held_out - truth)[:, 0] for fit in fits])
    mixtures = candidate_weights(np.ones(len(fits)), CANDIDATES)
    mixtures /= mixtures.sum(axis=1, keepdims=True)
    candidates = np.vstack([mixtures, np.eye(len(fits))])  # Each member is also tried alone.

    squares = ((candidates @ errors) ** 2).sum(axis=1) + np.finfo(np.float64).tiny
    log_likelihoods = -len(truth) / 2 * np.log(squares)  # For Gaussian errors of unknown variance.
    return softmax(log_likelihoods) @ candidates


def _tilted(shares: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """For each row, the shares nearest in relative entropy that average its `offsets` to 0.

    Those are an exponential tilt, found by Newton's method within a bracket.
    """
    logs = np.log(shares / (shares.sum(axis=1, keepdims=True) + 1e-300) + _LEAST_SHARE)
    tilts = np.zeros(len(shares))
    low = np.full(len(shares), -_MOST_TILT)
    high = np.full(len(shares), _MOST_TILT)
    active = np.arange(len(shares))
    for _ in range(_MOST_STEPS):
        own = offsets[active]
        current = tilts[active]
        tilted = softmax(logs[active] + current[:, None] * own, axis=1)
        mean = (tilted * own).sum(axis=1)
        variance = np.maximum((tilted * own**2).sum(axis=1) - mean**2, 1e-300)

        low[active[mean < 0]] = current[mean < 0]
        high[active[mean > 0]] = current[mean > 0]
        newton = current - mean / variance
        is_inside = (low[active] < newton) & (newton < high[active])
        # The bracket spans many orders of magnitude, so it is halved on a logarithmic scale.
        middle = np.sinh((np.arcsinh(low[active]) + np.arcsinh(high[active])) / 2)

        is_unsettled = abs(mean) > _TOLERANCE
        active = active[is_unsettled]
        tilts[active] = np.where(is_inside, newton, middle)[is_unsettled]
        if not len(active):
            break
    return softmax(logs + tilts[:, None] * offsets, axis=1)
