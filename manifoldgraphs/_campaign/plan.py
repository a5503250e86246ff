"""What to ask next, when learning stops paying, and how large an audit to draw.

Everything here rests on the learner's own view of its errors. That moves the cost of a campaign,
and never the truth of its guarantee.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import gamma, hypergeom

_ALLOWANCES = np.array([0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22, 27, 33, 40, 50, 65, 80, 100])
_LUCK = (np.arange(16) + 0.5) / 16  # Quantiles of how a sample may turn out.
_LEARNING = 0.7


class Ending(NamedTuple):
    """The expected answers of an audit and its review together, and the audit's size."""

    cost: float
    size: int


@dataclass(frozen=True, eq=False)
class Plan:
    """What one fit says to do. It serves until a `batch` of labels has changed.

    Attributes
    ----------
    queue : ndarray
        The positions to ask for while learning, in order.
    more : float
        The answers that learning is expected to take yet. With none, it is time for an audit.
    ending : Ending
        What is expected to follow.
    n_changes, basis
        The record's count of changes when the plan was made, and what else it rests on.
    """

    queue: np.ndarray
    batch: int
    more: float
    ending: Ending
    n_changes: int
    basis: tuple[object, ...]


def cheapest_ending(doubts: np.ndarray, budget: int, risk: float) -> Ending:
    """The best audit of rows with these chances of error, if `budget` errors may be left.

    Its size is 0 if it is cheaper to answer the rows than to audit them.
    """
    n_rows = len(doubts)
    best = Ending(max(n_rows - budget, 0), 0)
    allowed = _ALLOWANCES[budget + _ALLOWANCES < n_rows]
    if budget < 0 or not len(allowed):
        return best
    sizes = _least_sizes(allowed, n_rows, budget, risk)
    # The review begins at the first error that the sample is not allowed. Errors come to light at
    # the rate of sampling, so the count of all errors before it has about a gamma distribution.
    before = gamma.ppf(_LUCK, allowed[:, None] + 1) * n_rows / sizes[:, None]
    cuts = np.searchsorted(np.cumsum(np.sort(doubts)), before)
    costs = sizes + (n_rows - cuts).mean(axis=1) * (1 - sizes / n_rows)
    return min(best, Ending(float(costs.min()), int(sizes[costs.argmin()])))


def _least_sizes(allowed: np.ndarray, n_rows: int, budget: int, risk: float) -> np.ndarray:
    """For each number of errors, the smallest sample that may hold them."""
    low, high = allowed + 1, np.full(len(allowed), n_rows)
    while (low < high).any():
        middle = (low + high) // 2
        enough = hypergeom.cdf(allowed, n_rows, budget + allowed + 1, middle) <= risk
        low, high = np.where(enough, low, middle + 1), np.where(enough, middle, high)
    return high


def learning_left(n_labels: int, n_classes: int, ending: Ending) -> float:
    """How many more labels are expected to pay for themselves."""
    return max(_LEARNING * ending.cost - n_labels, 0) / (1 + _LEARNING)
