"""How often the default is right, and the temperature at which its probabilities say so.

The rest of the default uses only `estimate_accuracy` and `inverse_temperature`.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import expit, logit, softmax

from ..coarsen import membership
from ..coordinates import crossing_rates, walk_of
from ..held_out import codes_of
from ..prediction import margins
from .ensemble import WeightedSum
from .member import GAIN, Fit, Training

_INVERSE_TEMPERATURES = np.geomspace(0.03, 10, 20)  # The weights' own scale is 1.
_WRONG_LABELS = 0.01
_HALF_TRUST = 20  # So many held-out labels count as much as the guess.
_USUAL_AGREEMENT = 0.75  # This stands in where there is only one member.
_MANY_CLASSES = 25  # Past this, more classes need not leave less variance.
_STEEPNESS = 12  # Of the step from labels that were chosen to labels that were drawn.


@dataclass(frozen=True)
class Vote:
    """The members' weighted sum: its `logits` at all nodes, and `held_logits` at the nodes `held`.

    `shares` are the weights of the `fits`. The `leader` is the one with the largest ``lead``.
    """

    fits: list[Fit]
    leader: Fit | None
    shares: np.ndarray
    weighted_sum: WeightedSum
    logits: np.ndarray
    held: np.ndarray
    held_logits: np.ndarray


class Accuracy(NamedTuple):
    """The accuracy to expect at unlabelled rows.

    It `is_measured` if it rests mainly on held-out labels, and else it is a guess. `unseen_share`
    of the rows seem to be of classes without a label, and count as wrong.
    """

    expected: float
    is_measured: bool
    unseen_share: float


def estimate_accuracy(training: Training, vote: Vote, sample: np.ndarray) -> Accuracy:
    """The accuracy of a vote, given a `sample` of the unlabelled rows."""
    return Diagnostics.of(training, vote, sample).accuracy()


def inverse_temperature(logits: np.ndarray, accuracy: float) -> float:
    """The factor on the logits at which the mean confidence is `accuracy`, or nearest to it."""
    gaps = _gaps(logits)
    unit = 1 / (float(-gaps.mean()) or 1)

    def excess(power: float) -> float:
        confidences = _confidences(gaps, unit * np.exp(power))
        return float(confidences.mean(dtype=np.float64)) - accuracy

    lowest, highest = -3.0, 5.0
    if excess(lowest) >= 0:
        power = lowest
    elif excess(highest) <= 0:
        power = highest
    else:
        power = optimize.brentq(excess, lowest, highest, xtol=1e-8)
    return float(unit * np.exp(power))


class Coefficients(NamedTuple):
    """Those of the three logistic curves in `Diagnostics.accuracy`."""

    measured: np.ndarray
    guessed: np.ndarray
    unseen: np.ndarray


# `python -m benchmarks.calibration` fits these.
COEFFICIENTS = Coefficients(
    measured=np.array([0.46, 0.76, 1.14, -1.15]),
    guessed=np.array([0.12, -0.55, 0.61, -0.85]),
    unseen=np.array([1.39]),
)


@dataclass(frozen=True)
class Diagnostics:
    """What a fit shows of its own accuracy.

    Attributes
    ----------
    n_held_out : int
        How many labels could be held out.
    confidence : float
        The mean confidence at unlabelled rows, at the temperature that those labels bear out.
    hardness : float
        0 if those labels are as easy as other rows, and up to 0.5 if they were chosen for doubt.
    crossing_rate, agreement : float
        How often edges cross the predicted classes, and how often the members agree.
    singleton_share : float
        The share of the labels that are alone in their class. If labels were drawn at random, it is
        the share of the rows whose class has none (Good, 1953).
    residual_variance : float
        How much variance the classes leave, for so many. It is low if one of each was chosen.
    lead, leader_confidence : float
        How far one member leads the vote, and that member's own mean confidence.
    """

    n_held_out: int
    confidence: float
    hardness: float
    is_table: bool
    crossing_rate: float
    agreement: float
    singleton_share: float
    residual_variance: float
    lead: float
    leader_confidence: float

    @classmethod
    def of(cls, training: Training, vote: Vote, sample: np.ndarray) -> "Diagnostics":
        """Measure them, on a `sample` of the unlabelled rows."""
        logits = vote.logits[sample]
        winners = vote.logits.argmax(axis=1)
        crossing_rate, _ = crossing_rates(training.graph.derived(walk_of), winners)
        singleton_share = _singleton_share(training, vote.fits)

        residual_variance = 0.0
        if _classes_are_declared(training):
            residual_variance = np.inf  # The rows need not show that classes lack labels.
        elif singleton_share:
            residual_variance = _residual_variance(training, sample, winners[sample])

        lead = leader_confidence = 0.0
        if vote.leader is not None:
            lead = vote.leader.lead
            leader_confidence = _mean_confidence(vote.leader.scores[sample], GAIN / 2)
        return cls(
            n_held_out=len(vote.held),
            confidence=_borne_out(logits, vote.held_logits, training.classes_at(vote.held)),
            hardness=_hardness(logits, vote.held_logits),
            is_table=training.is_table,
            crossing_rate=crossing_rate,
            agreement=_agreement(vote.fits, sample),
            singleton_share=singleton_share,
            residual_variance=residual_variance,
            lead=lead,
            leader_confidence=leader_confidence,
        )

    def accuracy(self, coefficients: Coefficients = COEFFICIENTS) -> Accuracy:
        """Mix what the held-out labels show with a guess, by how many of those there are."""
        # Labels that were chosen for doubt contradict each other more than other rows do, which
        # hides a high accuracy. That is less so in a table, where they are mostly noise.
        odds = _log_odds(self.confidence)
        terms = [1, odds, self.hardness * min(odds, 3), self.hardness * self.is_table]
        measured_odds = coefficients.measured @ terms

        terms = [1, np.log(self.crossing_rate + 0.02), _log_odds(self.agreement), self.is_table]
        guess = expit(coefficients.guessed @ terms)
        guess = (1 - self.lead) * guess + self.lead * self.leader_confidence

        trust = self.n_held_out / (self.n_held_out + _HALF_TRUST)
        in_seen_classes = expit(trust * measured_odds + (1 - trust) * _log_odds(guess))

        were_drawn = expit(_STEEPNESS * (self.residual_variance - coefficients.unseen[0]))
        unseen_share = float(self.singleton_share * were_drawn)
        expected = float(in_seen_classes * (1 - (1 - self.lead) * unseen_share))
        return Accuracy(expected, trust >= 0.5, unseen_share)


def _borne_out(logits: np.ndarray, held_logits: np.ndarray, codes: np.ndarray) -> float:
    """The mean confidence of `logits`, at the temperature that suits the held-out labels.

    Counting the held-out labels that are right would mislead where labels were chosen for being
    hard. How often a given confidence is right depends much less on that choice.
    """
    if not len(codes):
        return 0.5
    is_right = held_logits.argmax(axis=1) == codes
    gaps = _gaps(held_logits)
    confidences = np.array([_confidences(gaps, factor) for factor in _INVERSE_TEMPERATURES])
    confidences *= 1 - _WRONG_LABELS
    log_likelihoods = np.log(np.where(is_right, confidences, 1 - confidences)).sum(axis=1)
    powers = np.log(_INVERSE_TEMPERATURES)
    posterior = softmax(log_likelihoods - powers**2 / 2)
    return _mean_confidence(logits, np.exp(posterior @ powers))


def _hardness(logits: np.ndarray, held_logits: np.ndarray) -> float:
    """How far below the middle the held-out labels' margins rank among the other rows'."""
    if not len(held_logits):
        return 0.0
    ranks = np.searchsorted(np.sort(margins(logits)), margins(held_logits)) / len(logits)
    # Five more labels of middle rank steady the mean of a few.
    return max(float((0.5 - ranks).sum()) / (len(ranks) + 5), 0)


def _agreement(fits: list[Fit], sample: np.ndarray) -> float:
    winners = [fit.scores[sample].argmax(axis=1) for fit in fits if fit.member.uses_labels]
    if len(winners) < 2:
        return _USUAL_AGREEMENT
    return float(np.mean([np.mean(one == other) for one, other in combinations(winners, 2)]))


def _classes_are_declared(training: Training) -> bool:
    assert training.classes is not None
    return bool(training.hints) or len(training.labeled_classes) < len(training.classes)


def _singleton_share(training: Training, fits: list[Fit]) -> float:
    assert training.classes is not None
    counts = np.bincount(codes_of(training.labels)[training.labeled])
    if not len(counts) or not all(fit.member.uses_labels for fit in fits):
        return 0.0  # Names and guesses can answer a class that has no label.
    share = np.sum(counts == 1) / counts.sum()
    if _classes_are_declared(training):
        share = min(share, 1 - len(counts) / len(training.classes))
    return float(share)


def _residual_variance(training: Training, sample: np.ndarray, winners: np.ndarray) -> float:
    if training.coordinates is None:
        return 0.0
    points = training.coordinates.fitted.smoothed[sample]
    members = membership(winners)
    means = members.T @ points / np.maximum(members.sum(axis=0), 1)[:, None]
    residuals = points - members @ means
    share = residuals.var(axis=0).sum() / (points.var(axis=0).sum() or 1)
    return share * np.log(min(len(training.labeled_classes), _MANY_CLASSES))


def _mean_confidence(logits: np.ndarray, factor: float) -> float:
    return float(_confidences(_gaps(logits), factor).mean())


def _gaps(logits: np.ndarray) -> np.ndarray:
    """Each class's logit less the largest, with a row for each class, which sums faster."""
    gaps = np.array(logits.T, order="C")
    gaps -= gaps.max(axis=0)
    return gaps


def _confidences(gaps: np.ndarray, factor: float) -> np.ndarray:
    """Each row's largest probability, once its logits are multiplied by `factor`."""
    return 1 / np.exp(np.maximum(float(factor) * gaps, -50)).sum(axis=0)


def _log_odds(share: float) -> float:
    return float(logit(min(max(share, 0.01), 0.995)))
