"""How often the default is right, and the temperature at which its probabilities say so.

Held-out labels measure the accuracy. While they are few, a guess from the rows stands in for them.
The rest of the default uses only `estimate_accuracy` and `inverse_temperature`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import expit, logit, softmax

from ..prediction import margins
from .ensemble import WeightedSum
from .member import GAIN, Fit, Training
from .pseudo_labels import guess_accuracy

_INVERSE_TEMPERATURES = np.geomspace(0.03, 10, 20)  # The weights' own scale is 1.
_WRONG_LABELS = 0.01

_GUESS_LABELS = 8  # The guess counts as this many held-out labels.
_MANY_LABELS = 200  # By this many it has faded out, since it is a guess for one label a class.
_LEAST_LABELS = 20  # Fewer held-out labels cannot tell the accuracy.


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


def estimate_accuracy(
    training: Training, vote: Vote, logits: np.ndarray, sample: np.ndarray
) -> Accuracy:
    """The accuracy of the self-trained `logits`, given a `sample` of the unlabelled rows."""
    n_held = len(vote.held)
    measured = _measure(training, vote, logits, sample) if n_held else 0.0
    if n_held >= _MANY_LABELS:
        return Accuracy(measured, is_measured=True, unseen_share=0.0)

    guess = guess_accuracy(training, logits[sample], sample)
    guessed = guess.accuracy
    unseen_share = guess.unseen_share
    lead = 0.0
    if vote.leader is not None:
        # A member that leads knows what the groups of rows cannot show, so it speaks for itself.
        lead = vote.leader.lead
        own_confidence = _mean_confidence(vote.leader.scores[sample], GAIN / 2)
        log_odds = logit(np.clip([guessed, own_confidence], _WRONG_LABELS, 1 - _WRONG_LABELS))
        guessed = float(expit(log_odds @ [1 - lead, lead]))
    if not all(fit.member.uses_labels for fit in vote.fits):
        unseen_share = 0.0  # Names and guesses can answer a class that has no label.

    weight = _GUESS_LABELS / (_GUESS_LABELS + n_held) * (1 - n_held / _MANY_LABELS)
    in_seen_classes = weight * guessed + (1 - weight) * measured
    expected = in_seen_classes * (1 - (1 - lead) * unseen_share)
    is_measured = n_held >= max(_LEAST_LABELS, len(training.labeled) / 2)
    return Accuracy(expected, is_measured, unseen_share)


def _measure(training: Training, vote: Vote, logits: np.ndarray, sample: np.ndarray) -> float:
    """The accuracy that the held-out labels bear out at the `sample`.

    Counting the held-out labels that are right would mislead where labels were chosen for being
    hard. Two estimates allow for that. On such labels the first tends to be too modest and the
    second too hopeful, so they are averaged.
    """
    truth = training.classes_at(vote.held)

    # Self-training has seen the held-out labels, so all of it would flatter them. Half is used.
    self_training = logits[vote.held] - vote.logits[vote.held]
    held_logits = vote.held_logits + self_training / 2
    sample_logits = (vote.logits[sample] + logits[sample]) / 2
    by_temperature = _mean_confidence(sample_logits, _likely_factor(held_logits, truth))

    by_threshold = _share_above_threshold(vote.logits[sample], vote.held_logits, truth)
    return (by_temperature + by_threshold) / 2


def _likely_factor(held_logits: np.ndarray, truth: np.ndarray) -> float:
    """The inverse temperature at which the confidence best tells which labels are predicted."""
    is_right = held_logits.argmax(axis=1) == truth
    gaps = _gaps(held_logits)
    confidences = np.array([_confidences(gaps, factor) for factor in _INVERSE_TEMPERATURES])
    confidences *= 1 - _WRONG_LABELS
    log_likelihoods = np.log(np.where(is_right, confidences, 1 - confidences)).sum(axis=1)
    powers = np.log(_INVERSE_TEMPERATURES)
    posterior = softmax(log_likelihoods - powers**2 / 2)
    return float(np.exp(posterior @ powers))


def _share_above_threshold(logits: np.ndarray, held_logits: np.ndarray, truth: np.ndarray) -> float:
    """Average thresholded confidence (Garg et al., 2022), on the margins.

    As many held-out labels are under the threshold as are predicted wrongly.
    """
    n_wrong = np.count_nonzero(held_logits.argmax(axis=1) != truth)
    ascending = np.sort(np.append(margins(held_logits), 0))
    threshold = ascending[n_wrong : n_wrong + 2].mean()
    return float(np.mean(margins(logits) > threshold))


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
        power = optimize.brentq(excess, lowest, highest, xtol=1e-5)
    return float(unit * np.exp(power))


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
