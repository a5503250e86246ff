"""How often the default is right, and probabilities that say so."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize
from scipy.special import expit, logit, softmax

from ..prediction import margins

_GRID = np.geomspace(0.03, 10, 20)  # Of inverse temperatures, around the weights' own scale of 1.
_WRONG_LABELS = 0.01
_STEEPNESS = 12  # Of the step from labels that were chosen to labels that were drawn.
_HALF_TRUST = 20  # So many held-out labels count as much as the guess.

# The factors in `Signs.accuracy`. `python -m benchmarks.calibration` fits them.
HELD_OUT = np.array([0.46, 0.76, 1.14, -1.15])
GUESS = np.array([0.12, -0.55, 0.61, -0.85])
UNSEEN = np.array([1.39])


@dataclass(frozen=True)
class Signs:
    """What a fit shows of its own accuracy.

    Attributes
    ----------
    n_held_out : int
        How many labels could be held out.
    held_out : float
        The mean confidence at unlabelled rows, at the temperature that those labels bear out.
    hardness : float
        0 if those labels are as easy as other rows, and up to 0.5 if they were chosen for doubt.
    crossing, agreement : float
        How often edges cross the predicted classes, and how often the members agree.
    alone : float
        The share of the labels that are alone in their class. If labels were drawn at random, it is
        the share of the rows whose class has none (Good, 1953).
    spread : float
        How much variance the classes leave, for so many. It is low if one of each was chosen.
    """

    n_held_out: int
    held_out: float
    hardness: float
    is_table: bool
    crossing: float
    agreement: float
    alone: float
    spread: float

    @property
    def trust(self) -> float:
        """How far the held-out labels count against the guess."""
        return self.n_held_out / (self.n_held_out + _HALF_TRUST)

    @property
    def is_measured(self) -> bool:
        """Whether the accuracy rests mainly on held-out labels. If not, it cannot be known."""
        return self.trust >= 0.5

    def unseen(self, factors: np.ndarray = UNSEEN) -> float:
        """The share of the rows that seem to be of classes without a label."""
        return float(self.alone * expit(_STEEPNESS * (self.spread - factors[0])))

    def accuracy(self, lead: float = 0.0, own: float = 0.0, factors: Any = None) -> float:
        """The accuracy to expect. As far as one member leads, the guess is its `own` confidence.

        Labels that were chosen for doubt contradict each other more than other rows do, which
        hides a high accuracy. That is less so in a table, where they are mostly noise.
        """
        by_labels, by_guess, by_spread = factors or (HELD_OUT, GUESS, UNSEEN)
        odds, hard, crossed = _odds(self.held_out), self.hardness, np.log(self.crossing + 0.02)
        measured = by_labels @ [1, odds, hard * min(odds, 3), hard * self.is_table]
        guess = (1 - lead) * expit(
            by_guess @ [1, crossed, _odds(self.agreement), self.is_table]
        ) + lead * own
        known = expit(self.trust * measured + (1 - self.trust) * _odds(guess))
        return float(known * (1 - (1 - lead) * self.unseen(by_spread)))


def held_out_signs(
    logits: np.ndarray, held_out: np.ndarray, codes: np.ndarray
) -> tuple[int, float, float]:
    """The first three `Signs`, from the logits at some unlabelled rows and at held-out labels.

    Counting the held-out labels that are right would mislead where labels were chosen for being
    hard. How often a given confidence is right depends much less on that choice.
    """
    if not len(codes):
        return 0, 0.5, 0.0
    hits, gaps = held_out.argmax(axis=1) == codes, _gaps(held_out)
    tops = (1 - _WRONG_LABELS) * np.array([_tops(gaps, factor) for factor in _GRID])
    logs = np.log(np.where(hits, tops, 1 - tops)).sum(axis=1) - np.log(_GRID) ** 2 / 2
    confidence = mean_confidence(logits, np.exp(softmax(logs) @ np.log(_GRID)))
    ranks = np.searchsorted(np.sort(margins(logits)), margins(held_out)) / len(logits)
    return len(codes), confidence, max(float((0.5 - ranks).sum()) / (len(codes) + 5), 0)


def mean_confidence(logits: np.ndarray, inverse_temperature: float) -> float:
    """The mean of the rows' largest probabilities."""
    return float(_tops(_gaps(logits), inverse_temperature).mean())


def inverse_temperature(logits: np.ndarray, accuracy: float) -> float:
    """The factor on the logits at which the mean confidence is `accuracy`, or nearest to it."""
    gaps = _gaps(logits)
    unit = 1 / (float(-gaps.mean()) or 1)

    def excess(power: float) -> float:
        return float(_tops(gaps, unit * np.exp(power)).mean(dtype=np.float64)) - accuracy

    low, high = -3.0, 5.0
    if excess(low) >= 0 or excess(high) <= 0:
        return float(unit * np.exp(low if excess(low) >= 0 else high))
    return float(unit * np.exp(optimize.brentq(excess, low, high, xtol=1e-8)))


def _gaps(logits: np.ndarray) -> np.ndarray:
    """Each class's logit less the largest, with a row for each class, which sums faster."""
    gaps = np.array(logits.T, order="C")
    gaps -= gaps.max(axis=0)
    return gaps


def _tops(gaps: np.ndarray, factor: float) -> np.ndarray:
    return 1 / np.exp(np.maximum(float(factor) * gaps, -50)).sum(axis=0)


def _odds(share: float) -> float:
    return float(logit(min(max(share, 0.01), 0.995)))
