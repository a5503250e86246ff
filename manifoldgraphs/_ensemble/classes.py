"""The default for classes: weigh the members, self-train once, and calibrate."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from .._affinities.fitted import FittedGraph
from .._base.stored import Stored
from .._inputs.labels import UNLABELED, Labels
from .._model.novelty import Novelty
from .._model.prediction import Prediction
from .._model.walk import crossing, walk_of
from .._propagation.method import Method
from .._propagation.priors import class_offsets, class_shares, is_estimated, shares_and_trust
from .._search.space import sample_rows
from .confidence import expected_accuracy, guess_accuracy, power_for, top_probabilities
from .discriminant import Discriminant
from .ensemble import Ensemble
from .member import GAIN, Fit, Queries, Training
from .weighting import class_weights

_SAMPLE_ROWS = 4000  # Gives a mean over the rows to under a point.
_CLASS_ROWS = 20_000  # Enough for a mean over each class.

_TILT = 0.03  # Enough for a row that is wholly new to take its neighbours' class.
_MOST_DOUBT = 0.9999


@dataclass(frozen=True, eq=False)
class ClassOutput(Stored):
    """From the members' logits to probabilities.

    The `discriminant` gets a `share` of the vote, and `offsets` bring the classes to a given prior.
    """

    discriminant: Discriminant | None = None
    share: float = 0.0
    offsets: np.ndarray | float = 0.0
    inverse_temperature: float = 1.0

    def self_trained(self, pooled: np.ndarray, queries: Queries) -> np.ndarray:
        """The logits of a mean with the discriminant's probabilities."""
        if self.discriminant is None:
            return pooled
        second = softmax(queries.in_blocks(self.discriminant.scores), axis=1)
        return np.log(self.share * second + (1 - self.share) * softmax(pooled, axis=1) + 1e-30)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Calibrated."""
        return softmax(self.inverse_temperature * (logits + self.offsets), axis=1)

    def nearby(self, prediction: Prediction, queries: Queries) -> np.ndarray:
        """The probabilities that a new row leans to if it is novel."""
        return queries.means(prediction.pooled)


def doubted(values: np.ndarray, novelty: np.ndarray, nearby: np.ndarray) -> np.ndarray:
    """Near chance where a row is clearly new."""
    chance = (1 - _TILT) / values.shape[1] + _TILT * nearby
    # Squared, since calibration has allowed for the rows that are only somewhat remote.
    return values + np.minimum(novelty[:, None] ** 2, _MOST_DOUBT) * (chance - values)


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
        graph, labels, held = plain.graph, plain.labels, training.held
        learnt, codes = (
            np.isin(labels.classes, training.labels.classes),
            training.labels.codes[held],
        )
        tried = np.bincount(training.labels.codes[training.labeled])[codes] > 1
        held_out = {fit.name: fit.held_out for fit in fits}
        among = [
            h[tried][:, learnt if h.shape[1] == len(learnt) else slice(None)]
            for h in held_out.values()
        ]
        prior = np.array([fit.weight for fit in fits], dtype=float)
        leader = max(fits, key=lambda fit: fit.lead, default=None)
        lead = leader.lead if leader else 0.0
        if leader and lead and len(fits) > 1:
            factor = (1 / lead - 1) * leader.weight / (prior.sum() - leader.weight)
            prior *= [1 if fit is leader else min(factor, 1) for fit in fits]
        weights = class_weights(prior, GAIN * np.array(among), codes[tried])
        state = replace(
            plain.state,
            factors=dict(zip(held_out, (GAIN * weights).tolist(), strict=True)),
            learnt=None if fits and learnt.all() else learnt,
        )
        pooled = state.pooled({fit.name: fit.scores for fit in fits}, len(graph.nodes))
        held_logits, sample = state.pooled(held_out, len(held)), _free_sample(plain)
        output, final = ClassOutput(), pooled
        if fits:
            output = self._self_training(training, plain, pooled)
            output = replace(output, share=(1 - lead) * output.share)
            final = output.self_trained(pooled, training.queries)
        if not is_estimated(self.class_prior):
            offsets = class_offsets(final[sample], *shares_and_trust(self.class_prior, labels))
            output = replace(output, offsets=offsets)

        crossed = crossing(graph.derived(walk_of), pooled.argmax(axis=1))[0]
        winners = [fit.scores[sample].argmax(axis=1) for fit in fits]
        agreement = float(np.mean(winners[0] == winners[-1])) if len(fits) > 1 else None
        guess = guess_accuracy(crossed, agreement, len(learnt))
        if leader and lead:
            guess += lead * (top_probabilities(leader.scores[sample], GAIN / 2).mean() - guess)
        truth = labels.codes[held][tried]
        accuracy = expected_accuracy(pooled[sample], held_logits[tried], truth, guess)
        beta = power_for(pooled[sample], accuracy)
        output = replace(
            output, inverse_temperature=power_for(final[sample] + output.offsets, accuracy)
        )

        novelty, values = Novelty.fit(graph, labels), output.probabilities(final)
        known_held_out = None
        if len(held) == len(training.labeled):
            by_group = np.full((len(graph.nodes) + 1), -1)
            by_group[graph.near_copies[held[tried]]] = np.arange(tried.sum())
            found = np.vstack(
                [softmax(beta * held_logits[tried], axis=1), np.full(len(learnt), np.nan)]
            )
            known_held_out = found[by_group[graph.near_copies[labels.labeled]]]
        shares = dict(zip(held_out, (weights / weights.sum()).tolist(), strict=True))
        return replace(
            plain,
            values=doubted(values, novelty.values, values),
            choices=plain.choices | {"weights": shares},
            state=replace(state, output=output),
            known_novelty=novelty,
            known_held_out=known_held_out,
        )

    def _self_training(
        self, training: Training, plain: Prediction, pooled: np.ndarray
    ) -> ClassOutput:
        if training.coordinates is None:
            return ClassOutput()
        rows = np.union1d(sample_rows(len(pooled), _CLASS_ROWS), training.held)
        values, given = softmax(pooled[rows], axis=1), plain.labels.subset(rows)
        values[given.labeled] = given.subset(given.labeled).as_matrix()
        shares, trust = shares_and_trust(self.class_prior, plain.labels)
        balance = plain.choices.get("balance", 0.0)
        shares = balance * shares + (1 - balance) * values.mean(axis=0)
        is_table = training.coordinates.basis.is_table
        view = training.coordinates.fitted[rows]
        discriminant = Discriminant.fit(view, values, shares, trust, 0.5, not is_table)
        return ClassOutput(discriminant, 0.25 if is_table else 0.5)


def _free_sample(prediction: Prediction) -> np.ndarray:
    """Some of the rows whose answer is not given."""
    copies, answered = prediction.graph.near_copies, prediction.answered
    free = answered & ~np.isin(copies, copies[prediction.labels.labeled])
    rows = np.flatnonzero(free if free.any() else answered | ~answered.any())
    return rows[sample_rows(len(rows), _SAMPLE_ROWS)]
