"""The default for classes: weigh the members, self-train, calibrate, and doubt what is new."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import softmax

from ..._graph.fitted import FittedGraph
from ..._graph.space import sample_rows
from ..._inputs.labels import UNLABELED, Labels
from ..._utils.blocks import one_blas_thread
from ..attached import Attached
from ..coordinates import walk_of
from ..held_out import codes_of
from ..methods.method import Method
from ..methods.priors import (
    class_offsets,
    class_shares,
    is_estimated,
    shares_and_trust,
    shrinking_offsets,
)
from ..novelty import Novelty
from ..prediction import Prediction
from .confidence import Accuracy, Vote, estimate_accuracy, inverse_temperature
from .copies import Collapsed
from .ensemble import (
    CANDIDATES,
    Ensemble,
    FittedEnsemble,
    WeightedSum,
    candidate_weights,
    fit_members,
)
from .member import CLASS_ROWS, GAIN, Discriminant, Fit, Queries, Training

_WEIGHING_LABELS = 500
_WEIGHING_CELLS = 2**22  # Candidates times labels times classes.
_WRONG_LABELS = 0.05  # Allowing for some keeps any single label from condemning a member.

_SELF_TRAINING = 0.5  # The discriminant's weight, with hardly any label.
_SELF_TRAINING_LABELS = 15  # So many labels a class halve that weight.

_TILT = 0.03  # A row that is wholly new keeps this much of its neighbours' class, so it has one.
_MOST_DOUBT = 0.9999


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassEnsemble(Ensemble, Method):
    """Some classes may have no label, or all."""

    def fit(self, graph: FittedGraph, labels: Labels) -> Prediction:
        with one_blas_thread():
            rows = Collapsed.of(graph, labels, bool(self.hints))
            training = self._training(rows)
            fits, novelty = self.runner.together(
                partial(fit_members, training), partial(Novelty.fit, graph, labels)
            )

            vote = weigh(training, fits)
            self_training = self_train(training, vote, labels)
            logits = self_training.add_to(vote.logits, training.queries)
            calibration = calibrate(training, vote, logits, rows, self.class_prior)
            probabilities = calibration.probabilities(logits)
            probabilities = doubt(probabilities, novelty.values, probabilities)

        values = rows.expand(probabilities, unanswered=1 / len(labels.classes))
        output = ClassOutput(self_training, calibration)
        state = FittedEnsemble.of(training, fits, vote.weighted_sum, output)
        prediction = self._prediction(rows, fits, values, vote.shares, state)
        return replace(
            prediction,
            choices=prediction.choices | self._choices(rows, values, calibration.accuracy),
            scores=None if rows.answered.all() else values * rows.answered[:, None],
            known_novelty=novelty,
            known_held_out=_held_out_probabilities(training, vote, calibration.accuracy, rows),
        )

    def _training(self, rows: Collapsed) -> Training:
        """The members that learn from labels see only the classes that have one."""
        labels = rows.labels
        assert isinstance(labels, Labels)
        present = np.unique(labels.codes[labels.labeled])
        codes = np.where(labels.labeled, np.searchsorted(present, labels.codes), UNLABELED)
        own = Labels(labels.classes[present], codes)
        prior = self.class_prior
        if prior is not None and not isinstance(prior, str):
            prior = {name: prior[name] for name in own.classes.tolist()}
        return Training(rows.graph, own, self.runner, labels.classes, prior, self.hints)

    def _choices(
        self, rows: Collapsed, values: np.ndarray, accuracy: Accuracy
    ) -> dict[str, object]:
        labels = rows.given
        assert isinstance(labels, Labels)
        if is_estimated(self.class_prior):
            sizes = np.bincount(values.argmax(axis=1), rows.answered, len(labels.classes))
        else:
            sizes = class_shares(self.class_prior, labels)
        shares = sizes / (sizes.sum() or 1)
        return {
            "calibrated": accuracy.is_measured,
            "unseen_share": accuracy.unseen_share,
            "method": self.name,
            "smoothed": False,  # As "balanced" reports it: no walk is run over the answers.
            "class_shares": dict(zip(labels.classes.tolist(), shares.tolist(), strict=True)),
            "expected_accuracy": float(values[rows.unlabeled_sample].max(axis=1).mean()),
        }

    def _allow_for_novelty(
        self, prediction: Prediction, new: Attached, values: np.ndarray
    ) -> np.ndarray:
        return doubt(values, prediction.novelty_of(new), new.means(prediction.pooled))


def weigh(training: Training, fits: list[Fit]) -> Vote:
    """Step 1: add the members' scores, weighted by how well they predict held-out labels."""
    assert training.classes is not None
    has_label = np.zeros(len(training.classes), bool)
    has_label[training.labeled_classes] = True

    # A class's only label cannot be held out, since no member would then know of that class.
    codes = codes_of(training.labels)
    is_tried = np.bincount(codes[training.labeled])[codes[training.held]] > 1
    held = training.held[is_tried]
    held_out = {fit.name: fit.held_out[is_tried] for fit in fits}
    # All members are judged on the classes that have a label, though some score the others too.
    comparable = [
        scores[:, has_label] if scores.shape[1] == len(has_label) else scores
        for scores in held_out.values()
    ]

    leader = max(fits, key=lambda fit: fit.lead, default=None)
    prior = _prior_weights(fits, leader)
    weights = _posterior_weights(prior, GAIN * np.array(comparable), codes[held])
    factors = dict(zip(held_out, (GAIN * weights).tolist(), strict=True))
    weighted_sum = WeightedSum(factors, None if fits and has_label.all() else has_label)
    return Vote(
        fits=fits,
        leader=leader,
        shares=weights / weights.sum(),
        weighted_sum=weighted_sum,
        logits=weighted_sum({fit.name: fit.scores for fit in fits}, len(codes)),
        held=held,
        held_logits=weighted_sum(held_out, len(held)),
    )


def _prior_weights(fits: list[Fit], leader: Fit | None) -> np.ndarray:
    """The members' own weights, with the others lowered until the `leader` has its share."""
    weights = np.array([fit.weight for fit in fits], dtype=float)
    if leader is None or not leader.lead or len(fits) == 1:
        return weights
    allowed = (1 / leader.lead - 1) * leader.weight
    factor = min(allowed / (weights.sum() - leader.weight), 1)
    return weights * [1 if fit is leader else factor for fit in fits]


def _posterior_weights(prior: np.ndarray, logits: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each member's weight, from its `logits` at held-out labels, whose classes are `codes`."""
    if not logits.size:
        return prior
    sample = sample_rows(len(codes), _WEIGHING_LABELS)
    logits = logits[:, sample]
    n_candidates = int(np.clip(_WEIGHING_CELLS // logits[0].size, 64, CANDIDATES))
    candidates = candidate_weights(prior, n_candidates)

    # This is a softmax for each candidate and label, done in place since the array is large.
    odds = np.tensordot(candidates, logits, 1)
    odds -= odds.max(axis=2, keepdims=True)
    np.exp(np.maximum(odds, -50, out=odds), out=odds)
    of_true_class = odds[:, np.arange(len(sample)), codes[sample]] / odds.sum(axis=2)

    likelihoods = (1 - _WRONG_LABELS) * of_true_class + _WRONG_LABELS / logits.shape[2]
    return softmax(np.log(likelihoods).sum(axis=1)) @ candidates


@dataclass(frozen=True, eq=False)
class SelfTraining:
    """A discriminant that was fitted to the vote at all rows, and its weight beside that vote."""

    discriminant: Discriminant | None = None
    weight: float = 0.0

    def add_to(self, logits: np.ndarray, queries: Queries) -> np.ndarray:
        """The vote's logits at some rows, plus the discriminant's."""
        if self.discriminant is None:
            return logits
        return logits + self.weight * queries.in_blocks(self.discriminant.logits)


def self_train(training: Training, vote: Vote, labels: Labels) -> SelfTraining:
    """Step 2: learn once from the classes that the vote gives the unlabelled rows."""
    if training.coordinates is None or vote.leader is None:
        return SelfTraining()
    rows = np.union1d(sample_rows(len(vote.logits), CLASS_ROWS), training.held)
    probabilities = softmax(vote.logits[rows], axis=1)
    is_labeled = labels.labeled[rows]
    probabilities[is_labeled] = labels.subset(rows[is_labeled]).as_matrix()
    view = training.coordinates.fitted[rows]
    discriminant = Discriminant.fit(view, probabilities, unit=not training.is_table)

    weight = _SELF_TRAINING
    # In a network it is the one learner on features and links together, so it keeps its weight.
    if not training.is_network:
        labels_per_class = len(training.labeled) / len(labels.classes)
        weight /= 1 + labels_per_class / _SELF_TRAINING_LABELS
    return SelfTraining(discriminant, weight * (1 - vote.leader.lead))


@dataclass(frozen=True, eq=False)
class Calibration:
    """The `offsets` that set the classes' sizes, and temperature scaling."""

    offsets: np.ndarray | float
    inverse_temperature: float
    accuracy: Accuracy

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """One row for each row of logits."""
        return softmax(self.inverse_temperature * (logits + self.offsets), axis=1)


def calibrate(
    training: Training,
    vote: Vote,
    logits: np.ndarray,
    rows: Collapsed,
    class_prior: str | Mapping[object, float] | None,
) -> Calibration:
    """Step 3: find the temperature at which the mean confidence is the accuracy to expect."""
    sample = rows.unlabeled_sample
    if is_estimated(class_prior):
        offsets = shrinking_offsets(logits, training.graph.derived(walk_of), codes_of(rows.labels))
    else:
        assert isinstance(rows.given, Labels)
        shares, trust = shares_and_trust(class_prior, rows.given)
        offsets = class_offsets(logits[sample], shares, trust)
    accuracy = estimate_accuracy(training, vote, logits, sample)
    factor = inverse_temperature(logits[sample] + offsets, accuracy.expected)
    return Calibration(offsets, factor, accuracy)


def doubt(probabilities: np.ndarray, novelty: np.ndarray, nearby: np.ndarray) -> np.ndarray:
    """Step 4: move a novel row's probabilities towards chance, with a tilt to those `nearby`."""
    # Calibration has allowed for the rows that are only somewhat remote, so they are spared.
    degree = np.clip(2 * novelty[:, None] - 1, 0, _MOST_DOUBT)
    n_classes = probabilities.shape[1]
    near_chance = _TILT * nearby + (1 - _TILT) / n_classes
    mixed = (1 - degree) * probabilities + degree * near_chance
    mixed /= (mixed @ np.ones(n_classes))[:, None]  # In single precision, they sum to 1 roughly.
    return mixed


@dataclass(frozen=True, eq=False)
class ClassOutput:
    """Steps 2 and 3 as they were fitted, for new rows."""

    self_training: SelfTraining
    calibration: Calibration

    def __call__(self, total: np.ndarray, queries: Queries) -> np.ndarray:
        return self.calibration.probabilities(self.self_training.add_to(total, queries))


def _held_out_probabilities(
    training: Training, vote: Vote, accuracy: Accuracy, rows: Collapsed
) -> np.ndarray | None:
    """`Prediction.held_out`, which needs no further fit unless only a sample was held out."""
    if len(training.held) < len(training.labeled):
        return None
    # The held-out logits lack the self-training, so they need a temperature of their own.
    factor = inverse_temperature(vote.logits[rows.unlabeled_sample], accuracy.expected)
    return rows.expand_held_out(vote.held, softmax(factor * vote.held_logits, axis=1))
