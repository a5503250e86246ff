"""The graph's voice in the default: harmonic scores, balanced unless the classes look uneven."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import expit

from .._base.stored import Stored
from .._model.walk import crossing

_TEMPERATURE = 0.4  # In deviations of the scores: sharp, yet soft enough for balancing to move.
_CUT_OFF = 1e-4  # A harmonic score below this means that the class has next to no way to the node.
_FAINTEST = 1e-6
_LOUDEST = 50.0  # A logit that is certain already.
_BALANCE_STEPS = 15  # Sinkhorn's iteration is damped by the trust, and settles by then.

# Balancing is half given up where the plain scores do this much better, in logarithms.
_CLEARLY_BETTER = 0.35
_DOUBT = 0.08
_LEAST_DISAGREEMENT = 0.01


def class_offsets(logits: np.ndarray, shares: np.ndarray, trust: float) -> np.ndarray:
    """Sinkhorn's terms for the logits, which move the classes as far to `shares` as `trust`."""
    odds, factors = np.exp(logits - logits.max(axis=1, keepdims=True)), shares
    for _ in range(_BALANCE_STEPS):
        mass = (1 / (odds @ factors)) @ odds / len(odds)
        factors = shares * np.maximum(mass, 1e-3) ** -trust
    return np.log(factors)


@dataclass(frozen=True, eq=False)
class Reading(Stored):
    """Harmonic scores as logits. In many dimensions they are all but constant, hence the `gain`."""

    masses: np.ndarray
    gain: float = 1.0
    offsets: np.ndarray | float = 0.0

    @classmethod
    def fit(cls, scores: np.ndarray, masses: np.ndarray) -> "Reading":
        """With the gain that brings these scores to a standard contrast."""
        contrast = np.sqrt(np.mean(_roots(scores / masses) ** 2))
        return cls(masses, 1 / (_TEMPERATURE * max(contrast, 1e-6)))

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """One row a node."""
        logits = np.minimum(self.gain * _roots(scores / self.masses), _LOUDEST)
        return logits + np.log(np.clip(scores / _CUT_OFF, _FAINTEST, 1)) + self.offsets


@dataclass(frozen=True, eq=False)
class GraphMember(Stored):
    """Two readings of the harmonic scores, mixed by the degree of `balance`.

    With few labels the plain scores mostly tell which labels are central, and balancing mends
    that. But where classes differ much in size, it hands large classes' rows to small ones.
    """

    balanced: Reading
    plain: Reading
    balance: float = 1.0

    @classmethod
    def fit(cls, scores: np.ndarray, shares: np.ndarray, trust: float) -> "GraphMember":
        """Balanced towards `shares`, on the scores of some unlabelled nodes."""
        reading = Reading.fit(scores, np.maximum(scores.mean(axis=0), 1e-12))
        offsets = class_offsets(reading.logits(scores), shares, trust)
        return cls(replace(reading, offsets=offsets), Reading.fit(scores, np.ones(len(shares))))

    def judged(
        self, scores: np.ndarray, walk: sparse.csr_array, opinion: np.ndarray | None
    ) -> "GraphMember":
        """Balanced as far as that cuts no more edges, and fits a second `opinion` no worse."""
        faults = []
        for reading in self.balanced, self.plain:
            classes = reading.logits(scores).argmax(axis=1)
            fault = np.log(crossing(walk, classes)).mean()
            if opinion is not None:
                fault += np.log(np.mean(classes != opinion) + _LEAST_DISAGREEMENT)
            faults.append(fault)
        balance = expit((_CLEARLY_BETTER - faults[0] + faults[1]) / _DOUBT)
        return replace(self, balance=round(float(balance), 2))

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """One row a node."""
        if self.balance == 1:
            return self.balanced.logits(scores)
        balanced = self.balance * self.balanced.logits(scores)
        return balanced + (1 - self.balance) * self.plain.logits(scores)

    def held_out(
        self, conductance: np.ndarray, masses: np.ndarray, codes: np.ndarray
    ) -> np.ndarray:
        """The logits at each trial without its label, from `conductances` and the trials' codes."""
        n_trials, n_classes = len(codes), len(self.plain.masses)
        classes = np.eye(n_classes)[np.concatenate([codes, np.arange(n_classes)])]
        votes = conductance @ classes
        votes[~votes.any(axis=1)] = 1
        votes /= votes.sum(axis=1, keepdims=True)
        # Without the trial's label, its mass goes to the classes that would take its place.
        moved = masses[:n_trials, None] * (votes - classes[:n_trials])
        masses = np.maximum(masses @ classes + moved, 1e-9)
        return replace(self, balanced=replace(self.balanced, masses=masses)).logits(votes)


def _roots(scores: np.ndarray) -> np.ndarray:
    ones = np.ones(scores.shape[1])
    roots = np.sqrt(scores / (scores @ ones)[:, None])
    return roots - (roots @ ones)[:, None] / len(ones)
