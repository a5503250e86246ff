"""The default for tags: the graph and kernel learners, stacked by a logistic regression.

The regression is fitted to held-out answers. All tags share its weights, so that a tag with few
examples gains from the others.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from .._affinities.fitted import FittedGraph
from .._base.blocks import Runner, one_blas_thread
from .._base.stored import Stored
from .._inputs.features import Rows
from .._inputs.labels import Targets
from .._inputs.multi_output import MultiOutput
from .._model.attached import Attached
from .._model.coordinates import View, coordinates_of
from .._model.held_out import conductances
from .._model.prediction import Prediction
from .._propagation.gfhf import HarmonicRegression
from .members import Members, choose_trials, coarse_groups
from .multi_output import MultiOutputLearner

# In logits for each standard deviation of a member's scores, with the prior's variances.
_PRIOR_WEIGHT = 2.0  # Of all the members together.
_LEAST_WEIGHT = 0.02  # So that the rows keep an order, even if no member seems to predict.
_OFFSET_VARIANCE = 4.0
_LEAST_SPREAD = 1e-6  # Scores that vary less are rounding.


@dataclass(frozen=True, eq=False)
class TagGroup(Stored):
    """The members of the tags that are known on the same rows."""

    columns: list[int]
    harmonic: np.ndarray
    members: Members | None
    centres: np.ndarray
    spreads: np.ndarray

    def standardized(self, scores: np.ndarray) -> np.ndarray:
        """Scores by member, row and tag, in units of their spread over the graph's nodes."""
        return (scores - self.centres) / self.spreads


@dataclass(frozen=True, eq=False)
class TagPool(Stored):
    """The members' `weights`, and each tag's offset."""

    groups: list[TagGroup]
    weights: np.ndarray
    offsets: np.ndarray

    def probabilities(self, scores: list[np.ndarray]) -> np.ndarray:
        """From the scores of each group."""
        logits = np.tile(self.offsets, (scores[0].shape[1], 1))
        for group, own in zip(self.groups, scores, strict=True):
            logits[:, group.columns] += np.tensordot(self.weights, group.standardized(own), 1)
        return expit(logits)


class TagBlend(MultiOutputLearner):
    """It uses the graph's rows if it has any in memory, and else the graph alone."""

    def fit(self, graph: FittedGraph, labels: MultiOutput) -> Prediction:
        groups, scores, parts, cells = [], [], [], []
        coordinates = graph.derived(coordinates_of)
        view = None if coordinates is None else coordinates.fitted
        with one_blas_thread():
            for columns, targets in labels.groups():
                part = HarmonicRegression(runner=self.runner).fit(graph, targets).completed()
                trials, members, harmonic = choose_trials(targets), None, part.pooled
                held_out = {"graph": _held_out(graph, targets, trials, self.runner)}
                if coordinates is not None:
                    rates = np.nanmean(targets.values, axis=0)
                    members, theirs = Members.fit(coordinates, targets, trials, rates)
                    held_out |= theirs
                own = _scores(harmonic, members, view, self.runner)
                free = own if targets.labeled.all() else own[:, ~targets.labeled]
                spreads = free.std(axis=1, keepdims=True)
                spreads[spreads < _LEAST_SPREAD] = np.inf
                group = TagGroup(columns, harmonic, members, free.mean(1, keepdims=True), spreads)
                answers = group.standardized(np.array(list(held_out.values())))
                answers, tags = answers.reshape(len(answers), -1), np.tile(columns, len(trials))
                cells.append((answers, targets.values[trials].ravel(), tags))
                groups.append(group)
                scores.append(own)
                parts.append(part)
            pool = TagPool(groups, *_stack(*map(np.hstack, zip(*cells, strict=True))))
            values = graph.copy_means(pool.probabilities(scores))
        values[graph.blank] = np.nanmean(labels.values, axis=0)
        for columns, targets in labels.groups():
            known, given = graph.given(targets)
            values[np.ix_(known, np.array(columns))] = given
        shares = dict(zip(held_out, (pool.weights / pool.weights.sum()).tolist(), strict=True))
        choices = {"method": "auto", "weights": shares}
        return self._prediction(graph, labels, values, parts, choices=choices, state=pool)

    def predict(self, prediction: Prediction, new: Rows) -> np.ndarray:
        pool, attached = prediction.state, Attached.of(prediction.graph, new)
        members = pool.groups[0].members
        view = members and members.coordinates.of_new(new.values, attached.edges)
        scores = [
            _scores(attached.means(group.harmonic), group.members, view, self.runner)
            for group in pool.groups
        ]
        return attached.settled(pool.probabilities(scores), prediction.pooled)


def _scores(
    harmonic: np.ndarray, members: Members | None, view: View | None, runner: Runner
) -> np.ndarray:
    """By member, row and tag."""
    theirs = {} if members is None or view is None else members.scores(view, runner)
    return np.array([harmonic, *theirs.values()])


def _held_out(graph: FittedGraph, tags: Targets, trials: np.ndarray, runner: Runner) -> np.ndarray:
    """The harmonic values at each trial without its own tags."""
    # Labels beyond the trials are left out, since they have no one value to count as.
    codes = np.isin(np.arange(len(tags.values)), trials) - 1
    groups, given = graph.derived(coarse_groups), tags.values[trials]
    conductance = conductances(graph.adjacency, groups, trials, codes, runner)[0][:, : len(trials)]
    totals, rates = conductance.sum(axis=1, keepdims=True), given.mean(axis=0)
    return rates + conductance @ (given - rates) / np.where(totals > 0, totals, 1)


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
