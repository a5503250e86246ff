"""The chances of a count of marked rows among those that are drawn at random.

`scipy.stats.hypergeom` gives the same to eight digits. But importing it takes a third of the time
that the command `status` may take.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

_DEVIATIONS = 10  # So far into a tail, and 30 counts further, no chance adds to a float's sum.


def chance_of(found: ArrayLike, n_rows: ArrayLike, n_marked: ArrayLike, n: ArrayLike) -> np.ndarray:
    """The chance that n drawn rows hold exactly `found` marked ones."""
    marked = _log_choose(n_marked, found)
    others = _log_choose(np.subtract(n_rows, n_marked), np.subtract(n, found))
    return np.exp(marked + others - _log_choose(n_rows, n))


def chance_of_at_most(
    found: ArrayLike, n_rows: int, n_marked: ArrayLike, n: ArrayLike
) -> np.ndarray:
    """The chance that n drawn rows hold at most `found` marked ones."""
    found, n_marked, n = (each[..., None] for each in np.broadcast_arrays(found, n_marked, n))
    mean = n * (n_marked / max(n_rows, 1))
    variance = mean * (1 - n_marked / max(n_rows, 1))
    steps = np.arange(int(_DEVIATIONS * np.sqrt(variance.max(initial=0))) + 30)
    # The tail that leads away from the mean fades fast, so that one is summed.
    is_low = found < mean
    counts = np.where(is_low, found - steps, found + 1 + steps)
    tail = chance_of(counts, n_rows, n_marked, n).sum(axis=-1)
    return np.where(is_low[..., 0], tail, 1 - tail)


def _log_choose(n: ArrayLike, k: ArrayLike) -> np.ndarray:
    """It is minus infinity unless k is from 0 to n, since the gamma function has poles there."""
    return gammaln(np.add(n, 1)) - gammaln(np.add(k, 1)) - gammaln(np.subtract(n, k) + 1)
