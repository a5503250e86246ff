"""How often the default is right, and probabilities that say so."""

import numpy as np
from scipy import optimize
from scipy.special import expit, logit, softmax

_POWERS = np.geomspace(0.02, 20, 31)
_WRONG_LABELS = 0.01

# The log odds of doing better than chance, fitted on the sets in docs/benchmarks-default.md.
_BY_GRAPH = -0.5, -0.66  # A constant, and the factor on the logarithm of the crossing rate.
_BY_BOTH = -1.7, -0.77, 0.72  # The same, and the factor on the log odds of agreement.
_DOUBT = 0.7  # The deviation of such a guess.
# The weights were chosen on the same labels, which flatters them by this over their count's root.
_FLATTERY = 0.7


def guess_accuracy(crossing: float, agreement: float | None, n_classes: int) -> float:
    """The accuracy to expect without holding out any label.

    It is higher the less often edges cross the predicted classes, and the more often the graph
    and the rows agree.
    """
    evidence = [1, np.log(crossing + 0.02)]
    if agreement is None:
        odds = np.dot(_BY_GRAPH, evidence)
    else:
        odds = np.dot(_BY_BOTH, [*evidence, logit(np.clip(agreement, 0.02, 0.98))])
    return 1 / n_classes + (1 - 1 / n_classes) * float(expit(odds))


def expected_accuracy(
    logits: np.ndarray, held_out: np.ndarray, codes: np.ndarray, guess: float
) -> float:
    """The mean confidence at unlabelled nodes, at the sharpness that held-out labels bear out.

    Counting the held-out labels that are right would mislead where labels were chosen for being
    hard. How often a given confidence is right does not depend on that choice.
    """
    means = np.array([top_probabilities(logits, power).mean() for power in _POWERS])
    odds = logit(np.clip(means, 1e-3, 1 - 1e-3))
    logs = -(((odds - logit(min(guess, 1 - 1e-3))) / _DOUBT) ** 2) / 2 + np.log(
        np.abs(np.gradient(odds)) + 1e-9
    )
    hits = held_out.argmax(axis=1) == codes
    for number, power in enumerate(_POWERS):
        tops = (1 - _WRONG_LABELS) * top_probabilities(held_out, power)
        logs[number] += np.log(np.where(hits, tops, 1 - tops)).sum()
    flattery = _FLATTERY / np.sqrt(len(codes) + 1) if len(codes) else 0
    return float(expit(logit(softmax(logs) @ means) - flattery))


def top_probabilities(logits: np.ndarray, power: float) -> np.ndarray:
    """Each row's largest probability, with its logits times `power`."""
    return 1 / np.exp(np.maximum(power * (logits - logits.max(axis=1, keepdims=True)), -50)).sum(
        axis=1
    )


def power_for(logits: np.ndarray, accuracy: float) -> float:
    """The factor on the logits at which the mean confidence is `accuracy`, or nearest to it."""

    def excess(power: float) -> float:
        return float(top_probabilities(logits, power).mean()) - accuracy

    low, high = _POWERS[0], _POWERS[-1]
    if excess(low) >= 0 or excess(high) <= 0:
        return float(low if excess(low) >= 0 else high)
    return float(optimize.brentq(excess, low, high, xtol=1e-9))
