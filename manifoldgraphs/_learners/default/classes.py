"""The default for classes: weigh the members, self-train once, and calibrate."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import softmax

from ..._graph.fitted import FittedGraph
from ..._graph.space import sample_rows
from ..._inputs.labels import UNLABELED, Labels
from ..coarsen import membership
from ..methods.method import Method
from ..methods.priors import class_offsets, class_shares, is_estimated, shares_and_trust
from ..novelty import Novelty
from ..prediction import Prediction
from ..walk import crossing, walk_of
from .confidence import Signs, held_out_signs, inverse_temperature, mean_confidence
from .discriminant import Discriminant
from .ensemble import Ensemble
from .member import GAIN, Fit, Queries, Training
from .weighting import class_weights

_SAMPLE_ROWS = 4000  # Gives a mean over the rows to under a point.
_CLASS_ROWS = 20_000  # Enough for a mean over each class.

# The discriminant's weight is halved at this many labels a class. With more, they know better.
_SELF_TRAINING, _SELF_TRAINING_LABELS = 0.5, 15
_MANY_CLASSES = 25  # Past this, more classes need not leave less variance.
_USUAL_AGREEMENT = 0.75  # Stands in where there is only one member.

_TILT = 0.03  # Enough for a row that is wholly new to take its neighbours' class.
_MOST_DOUBT = 0.9999


@dataclass(frozen=True, eq=False)
class ClassOutput:
    """From the members' logits to probabilities.

    The `discriminant` is added with a `weight`, and `offsets` bring the classes to a given prior.
    """

    discriminant: Discriminant | None = None
    weight: float = 0.0
    offsets: np.ndarray | float = 0.0
    inverse_temperature: float = 1.0

    def self_trained(self, pooled: np.ndarray, queries: Queries) -> np.ndarray:
        """With the discriminant's logits."""
        if self.discriminant is None:
            return pooled
        return pooled + self.weight * queries.in_blocks(self.discriminant.scores)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Calibrated."""
        return softmax(self.inverse_temperature * (logits + self.offsets), axis=1)

    def nearby(self, prediction: Prediction, queries: Queries) -> np.ndarray:
        """The probabilities that a new row leans to if it is novel."""
        return queries.means(prediction.pooled)


def doubted(values: np.ndarray, novelty: np.ndarray, nearby: np.ndarray) -> np.ndarray:
    """Near chance where a row is clearly new."""
    # Squared, since calibration has allowed for the rows that are only somewhat remote.
    doubt = np.minimum(novelty[:, None] ** 2, _MOST_DOUBT)
    values = (1 - doubt) * values + doubt * (_TILT * nearby + (1 - _TILT) / values.shape[1])
    values /= (values @ np.ones(values.shape[1]))[:, None]  # Single precision sums roughly.
    return values


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassEnsemble(Ensemble, Method):
    """Some classes may have no label, or all."""

    def training(self, graph: FittedGraph, labels: Labels) -> Training:
        learnt = np.unique(labels.codes[labels.labeled])
        codes = np.where(labels.labeled, np.searchsorted(learnt, labels.codes), UNLABELED)
        own, prior = Labels(labels.classes[learnt], codes), self.class_prior
        if hasattr(prior, "items"):
            prior = {name: prior[name] for name in own.classes.tolist()}
        return Training(graph, own, self.runner, labels.classes, prior, self.hints)

    def finish(self, prediction: Prediction, pooled: np.ndarray, queries: Queries) -> np.ndarray:
        output = prediction.state.output
        assert queries.attached is not None
        values = output.probabilities(output.self_trained(pooled, queries))
        novelty = prediction.novelty_of(queries.attached)
        return doubted(values, novelty, output.nearby(prediction, queries))

    def fit(self, graph: FittedGraph, labels: Labels) -> Prediction:
        found = super().fit(graph, labels)
        values, answered = found.values, found.answered
        sizes = np.bincount(values.argmax(axis=1), answered, len(labels.classes))
        if not is_estimated(self.class_prior):
            sizes = class_shares(self.class_prior, labels)
        shares = (sizes / (sizes.sum() or 1)).tolist()
        choices = {
            "method": self.name,
            "smoothed": False,  # As "balanced" reports it: no walk is run over the answers.
            "class_shares": dict(zip(labels.classes.tolist(), shares, strict=True)),
            "expected_accuracy": float(values[_free_sample(found)].max(axis=1).mean()),
        }
        scores = None if answered.all() else values * answered[:, None]
        return replace(found, choices=found.choices | choices, scores=scores)

    def combine(self, training: Training, fits: list[Fit], plain: Prediction) -> Prediction:
        found, novelty = self.runner.together(
            partial(self._calibrated, training, fits, plain),
            partial(Novelty.fit, plain.graph, plain.labels),
        )
        values = doubted(found.values, novelty.values, found.values)
        return replace(found, values=values, known_novelty=novelty)

    def _calibrated(self, training: Training, fits: list[Fit], plain: Prediction) -> Prediction:
        graph, labels, held = plain.graph, plain.labels, training.held
        learnt, own = np.isin(labels.classes, training.labels.classes), training.labels.codes
        tried = np.bincount(own[training.labeled])[own[held]] > 1  # Or its class would vanish.
        held_out, held = {fit.name: fit.held_out[tried] for fit in fits}, held[tried]
        among = [h[:, learnt] if h.shape[1] == len(learnt) else h for h in held_out.values()]
        leader = max(fits, key=lambda fit: fit.lead, default=None)
        weights = class_weights(_starting_weights(fits, leader), GAIN * np.array(among), own[held])
        factors = dict(zip(held_out, (GAIN * weights).tolist(), strict=True))
        state = replace(
            plain.state, factors=factors, learnt=None if fits and learnt.all() else learnt
        )
        pooled = state.pooled({fit.name: fit.scores for fit in fits}, len(graph.nodes))
        held_logits, sample = state.pooled(held_out, len(held)), _free_sample(plain)

        output = self._self_training(training, labels, pooled, leader)
        final = output.self_trained(pooled, training.queries)
        if not is_estimated(self.class_prior):
            offsets = class_offsets(final[sample], *shares_and_trust(self.class_prior, labels))
            output = replace(output, offsets=offsets)

        measured = held_out_signs(pooled[sample], held_logits, labels.codes[held])
        signs = Signs(*measured + _other_signs(training, fits, pooled.argmax(axis=1), sample))
        lead = (leader.lead, mean_confidence(leader.scores[sample], GAIN / 2)) if leader else ()
        accuracy = signs.accuracy(*lead)
        factor = inverse_temperature(final[sample] + output.offsets, accuracy)
        output = replace(output, inverse_temperature=factor)
        values, known_held_out = output.probabilities(final), None
        if len(training.held) == len(training.labeled):
            found = softmax(inverse_temperature(pooled[sample], accuracy) * held_logits, axis=1)
            places = np.full(len(graph.nodes), -1)
            places[graph.near_copies[held]] = np.arange(len(held))
            found = np.vstack([found, np.full(len(learnt), np.nan)])
            known_held_out = found[places[graph.near_copies[labels.labeled]]]
        shares = dict(zip(held_out, (weights / weights.sum()).tolist(), strict=True))
        return replace(
            plain,
            values=values,
            choices=plain.choices
            | {"weights": shares, "calibrated": signs.is_measured, "unseen_share": signs.unseen()},
            state=replace(state, output=output),
            known_held_out=known_held_out,
        )

    def _self_training(
        self, training: Training, labels: Labels, pooled: np.ndarray, leader: Fit | None
    ) -> ClassOutput:
        if training.coordinates is None or leader is None:
            return ClassOutput()
        rows = np.union1d(sample_rows(len(pooled), _CLASS_ROWS), training.held)
        values, given = softmax(pooled[rows], axis=1), labels.subset(rows)
        values[given.labeled] = given.subset(given.labeled).as_matrix()
        view, unit = training.coordinates.fitted[rows], not training.coordinates.basis.is_table
        # In a network it is the one learner on features and links together, so it keeps its say.
        per_class = 0 if training.is_network else len(training.labeled) / len(labels.classes)
        weight = _SELF_TRAINING / (1 + per_class / _SELF_TRAINING_LABELS) * (1 - leader.lead)
        return ClassOutput(Discriminant.fit(view, values, unit), weight)


def _starting_weights(fits: list[Fit], leader: Fit | None) -> np.ndarray:
    """The members' own, with the others lowered until the `leader` has its share."""
    weights = np.array([fit.weight for fit in fits], dtype=float)
    if leader and leader.lead and len(fits) > 1:
        factor = (1 / leader.lead - 1) * leader.weight / (weights.sum() - leader.weight)
        weights *= [1 if fit is leader else min(factor, 1) for fit in fits]
    return weights


def _other_signs(
    training: Training, fits: list[Fit], winners: np.ndarray, sample: np.ndarray
) -> tuple[bool, float, float, float, float]:
    """The `Signs` that need no held-out label."""
    coordinates, graph = training.coordinates, training.graph
    votes = [fit.scores[sample].argmax(axis=1) for fit in fits if fit.member.uses_labels]
    pairs = [np.mean(first == second) for first, second in combinations(votes, 2)]
    agreement = float(np.mean(pairs)) if pairs else _USUAL_AGREEMENT
    counts, alone, spread = np.bincount(training.labels.codes[training.labeled]), 0.0, 0.0
    if len(counts) and all(fit.member.uses_labels for fit in fits):
        alone = np.sum(counts == 1) / counts.sum()
    if training.classes is not None and (training.hints or len(counts) < len(training.classes)):
        alone, spread = min(alone, 1 - len(counts) / len(training.classes)), np.inf  # As declared.
    elif alone and coordinates is not None:
        points, members = coordinates.fitted.smoothed[sample], membership(winners[sample])
        means = members.T @ points / np.maximum(members.sum(axis=0), 1)[:, None]
        left = (points - members @ means).var(axis=0).sum() / (points.var(axis=0).sum() or 1)
        spread = left * np.log(min(len(counts), _MANY_CLASSES))
    is_table = bool(coordinates and coordinates.basis.is_table)
    return is_table, crossing(graph.derived(walk_of), winners)[0], agreement, alone, spread


def _free_sample(prediction: Prediction) -> np.ndarray:
    """Some of the rows whose answer is not given."""
    copies, answered = prediction.graph.near_copies, prediction.answered
    free = answered & ~np.isin(copies, copies[prediction.labels.labeled])
    rows = np.flatnonzero(free if free.any() else answered | ~answered.any())
    return rows[sample_rows(len(rows), _SAMPLE_ROWS)]
