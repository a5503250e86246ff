"""The default for tags: the members' held-out answers, stacked by a logistic regression.

The tags that are known on the same rows share its weights, so one with few examples gains.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from ..prediction import Prediction
from .ensemble import Ensemble
from .member import Fit, Training

# In logits for each standard deviation of a member's scores, with the prior's variances.
_PRIOR_WEIGHT = 2.0  # Of all the members together.
_LEAST_WEIGHT = 0.02  # So that the rows keep an order, even if no member seems to predict.
_OFFSET_VARIANCE = 4.0
_LEAST_SPREAD = 1e-6  # Scores that vary less are rounding.


@dataclass(frozen=True, eq=False)
class TagOutput:
    """Each tag's probability."""

    offsets: np.ndarray

    def __call__(self, pooled: np.ndarray) -> np.ndarray:
        return expit(pooled + self.offsets)


class TagEnsemble(Ensemble):
    """For `Targets` that are 0 or 1, with a column for each tag."""

    def combine(self, training: Training, fits: list[Fit], plain: Prediction) -> Prediction:
        labeled, truth = training.labels.labeled, training.labels.values[training.held]
        if not fits:  # Each tag is present on all labelled rows, or on none.
            values = np.tile(training.centre, (len(labeled), 1))
            return replace(plain, values=values, choices={"weights": {}}, state=None)
        free = np.array([fit.scores if labeled.all() else fit.scores[~labeled] for fit in fits])
        centres, spreads = free.mean(axis=1), free.std(axis=1)
        spreads[spreads < _LEAST_SPREAD] = np.inf
        answers = (np.array([fit.held_out for fit in fits]) - centres[:, None]) / spreads[:, None]
        tags = np.tile(np.arange(truth.shape[1]), len(truth))
        weights, offsets = _stack(answers.reshape(len(fits), -1), truth.ravel(), tags)
        names, factors = [fit.name for fit in fits], weights[:, None] / spreads
        output = TagOutput(offsets - (factors * centres).sum(axis=0))
        state = replace(plain.state, factors=dict(zip(names, factors, strict=True)), output=output)
        values = output(state.pooled({fit.name: fit.scores for fit in fits}, len(labeled)))
        shares = dict(zip(names, (weights / weights.sum()).tolist(), strict=True))
        return replace(plain, values=values, choices={"weights": shares}, state=state)


def _stack(answers: np.ndarray, truth: np.ndarray, tags: np.ndarray) -> list[np.ndarray]:
    """The likeliest weights and offsets, given each member's `answers` to some tags' `truth`."""
    n_members = len(answers)
    rates = (np.bincount(tags, truth) + 0.5) / (np.bincount(tags) + 1)
    prior = np.r_[np.full(n_members, _PRIOR_WEIGHT / n_members), logit(rates)]
    variances = np.r_[np.ones(n_members), np.full(len(rates), _OFFSET_VARIANCE)]

    def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
        logits = point[:n_members] @ answers + point[n_members + tags]
        errors, pull = expit(logits) - truth, (point - prior) / variances
        loss = (np.logaddexp(0, logits) - truth * logits).sum() + (point - prior) @ pull / 2
        return loss, np.r_[answers @ errors, np.bincount(tags, errors)] + pull

    bounds = [(_LEAST_WEIGHT, None)] * n_members + [(None, None)] * len(rates)
    return np.split(minimize(cost, prior, jac=True, bounds=bounds).x, [n_members])
