"""How fresh answers check a label, and what a random sample of such checks proves.

A check takes one blind answer. If that agrees with the label, the check is over. If not, it goes
on until the answers for or against the label lead by three. A label is *wrong* if those against
would get that lead, had the check not stopped at a first agreeing answer.

So a check can miss a wrong label, but we know how often. The order of a row's answers is chance,
so of the *contested* errors, which some answer agrees with, at most 41% begin with such an
answer. docs/guarantee.md has the whole argument.
"""

import math
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.stats import hypergeom

LEAD = 3  # With a lead of two, people who err at 8% would overturn 1.5% of the right labels.
MOST_ANSWERS = 9

# The share of wrong labels that are contested, and the share of those that a check misses. Both are
# highest at a toss-up. tests/campaign/test_checks.py counts them over all orders of nine answers.
_CONTESTED_SHARES = np.linspace(0, 0.64, 5)
_MISSED_SHARE = 0.41
_REVIEW_RISK = 0.1  # This share of an audit's risk is for the errors that its review misses.


class Verdict(NamedTuple):
    """What a row's fresh answers say of its frozen label.

    `strikes` is what the row counts in a sample: 0 if the label is upheld, and 1 if all answers
    overturned it. If some agreed, it counts 2, which makes up for the checks that ended early.
    """

    is_final: bool
    is_overturned: bool
    strikes: int


def verdict(frozen: Hashable, fresh: Sequence[Hashable]) -> Verdict:
    """Judge a label by the answers since it was frozen, oldest first."""
    if fresh and fresh[0] == frozen:
        return Verdict(is_final=True, is_overturned=False, strikes=0)
    n_for = 0
    n_against = 0
    for answer in fresh[:MOST_ANSWERS]:
        if answer == frozen:
            n_for += 1
        else:
            n_against += 1
        if n_against - n_for == LEAD:
            return Verdict(is_final=True, is_overturned=True, strikes=2 if n_for else 1)
        if n_for - n_against == LEAD:
            return Verdict(is_final=True, is_overturned=False, strikes=0)
    if len(fresh) >= MOST_ANSWERS:  # People cannot agree. The sample goes by their majority.
        return Verdict(is_final=True, is_overturned=False, strikes=2 if n_against > n_for else 0)
    return Verdict(is_final=False, is_overturned=False, strikes=2)


def lead_of(label: Hashable, answers: Sequence[Hashable]) -> int:
    """By how many the answers for a label outnumber all others."""
    return 2 * answers.count(label) - len(answers)


def expected_strikes(disagreement: float) -> float:
    """The mean strikes of a label from which each answer differs with this chance."""
    pair = disagreement * (1 - disagreement)
    # So many orders begin against the label, and overturn it despite 1, 2 or 3 agreeing answers.
    contested = 2 * pair + 5 * pair**2 + 14 * pair**3
    # And so many begin against it, and end five to four against it.
    narrow = 41 * pair**4 * disagreement
    return disagreement**LEAD * (1 + 2 * contested) + 2 * narrow


@lru_cache(1024)
def most_wrong(strikes: int, n: int, n_rows: int, risk: float) -> int:
    """The most wrong labels that there can be, if the checks of n drawn rows gave these strikes.

    It takes the audit's `risk`, less the review's share.
    """
    n_drawn_wrong = np.arange(min(n, 3 * strikes + 40) + 1)
    chances_to_pass = _chances_to_pass(strikes, len(n_drawn_wrong))
    low = 0
    high = n_rows
    while low < high:
        middle = (low + high + 1) // 2
        chances = hypergeom.pmf(n_drawn_wrong, n_rows, middle, n)
        chances[-1] += 1 - chances.sum()  # Still more wrong rows would pass still more rarely.
        if (chances_to_pass @ chances).max() > (1 - _REVIEW_RISK) * risk:
            low = middle
        else:
            high = middle - 1
    return low


def _chances_to_pass(strikes: int, n_counts: int) -> np.ndarray:
    """For each contested share and count of wrong rows, the chance of at most so many strikes."""
    chances = np.empty((len(_CONTESTED_SHARES), n_counts))
    for line, contested in zip(chances, _CONTESTED_SHARES, strict=True):
        of_one_row = [_MISSED_SHARE * contested, 1 - contested, (1 - _MISSED_SHARE) * contested]
        of_total = np.ones(1)
        for count in range(n_counts):
            line[count] = of_total.sum()
            of_total = np.convolve(of_total, of_one_row)[: strikes + 1]
    return chances


def most_missed(n_found: int, risk: float) -> int:
    """The most errors that a review has missed, at any moment, if it found so many contested ones.

    For each pair below, base ** (missed - slope * found) falls on average with every contested
    error. So it reaches 1 / r with a chance of at most r (Ville's inequality).
    """
    own_risk = _REVIEW_RISK * risk / 2
    bounds = []
    for base, slope in (2.0, 2), (1 / _MISSED_SHARE - 1, 1):
        bounds.append(slope * n_found + math.ceil(-math.log(own_risk, base)) - 1)
    return min(bounds)


def allowed_strikes(n: int, n_rows: int, budget: int, risk: float, found_per_strike: float) -> int:
    """The most strikes that n drawn rows may get, if at most `budget` errors are to be left."""
    low = 0
    high = min(2 * n, int(2 * n * budget / max(n_rows - n, 1)))
    while low < high:
        middle = (low + high + 1) // 2
        if most_wrong(middle, n, n_rows, risk) - int(found_per_strike * middle) <= budget:
            low = middle
        else:
            high = middle - 1
    return low


class Checks:
    """Where the check of each row stands, since an audit froze the labels.

    Attributes
    ----------
    is_final, is_overturned, strikes : ndarray
        At each place of the audit's list, the `Verdict`.
    is_settled : ndarray of bool
        By position, whether the row's label, as it is now, leads the fresh answers by three.
    is_changed : ndarray of bool
        By position, whether the row has a label other than the frozen one.
    n_fresh : ndarray
        By position, the number of fresh answers.
    """

    def __init__(self, n_listed: int, n_rows: int) -> None:
        self.is_final = np.zeros(n_listed, bool)
        self.is_overturned = np.zeros(n_listed, bool)
        self.strikes = np.full(n_listed, 2)
        self.is_settled = np.zeros(n_rows, bool)
        self.is_changed = np.zeros(n_rows, bool)
        self.n_fresh = np.zeros(n_rows, int)

    @property
    def is_unclear(self) -> np.ndarray:
        """By position, whether the row has had all its answers, and people do not agree."""
        return (self.n_fresh >= MOST_ANSWERS) & ~self.is_settled
