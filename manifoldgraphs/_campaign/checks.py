"""How fresh answers check a label, and what a random sample of such checks proves.

A check takes one blind answer. If that agrees with the label, the check is over. If not, it goes
on until the answers for or against the label lead by three. A label is *wrong* if those against
would get that lead, had the check not stopped at a first agreeing answer.

So a check can miss a wrong label, but we know how often. The order of a row's answers is chance,
so of the *contested* errors, which some answer agrees with, at most 41% begin with such an
answer. docs/guarantee.md has the whole argument.
"""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .hypergeometric import chance_of

LEAD = 3  # With a lead of two, people who err at 8% would overturn 1.5% of the right labels.
MOST_ANSWERS = 9
FORECAST_STRIKES = 40  # A sample that may have so many would gain little by being larger.

# The share of wrong labels that are contested, and the share of those that a check misses. Both are
# highest at a toss-up. tests/campaign/test_checks.py counts them over all orders of nine answers.
_CONTESTED_SHARES = np.linspace(0, 0.64, 5)
_MISSED_SHARE = 0.41


class Verdict(NamedTuple):
    """What a row's fresh answers say of its frozen label.

    Attributes
    ----------
    is_overturned : bool
        Whether the answers against it got their lead, which shows it to be wrong.
    is_final, strikes
        Whether the row's check in a sample is over, and what it counts there: 0 if the label is
        upheld, and 1 if all answers overturned it. If some agreed it counts 2, which makes up for
        the checks that ended early.
    is_disputed : bool
        Whether a review should go on with it. One slip against two agreeing answers is no dispute.
    """

    is_overturned: bool
    is_final: bool
    strikes: int
    is_disputed: bool = False


def verdict(frozen: Hashable, fresh: Sequence[Hashable]) -> Verdict:
    """Judge a label by the answers since it was frozen, oldest first."""
    n_for = 0
    n_against = 0
    for answer in fresh[:MOST_ANSWERS]:
        if abs(n_against - n_for) == LEAD:
            break
        if answer == frozen:
            n_for += 1
        else:
            n_against += 1
    is_overturned = n_against - n_for == LEAD
    is_over = abs(n_against - n_for) == LEAD or len(fresh) >= MOST_ANSWERS
    is_disputed = not is_over and (n_against > 1 or (n_against == 1 and n_for < 2))
    if fresh and fresh[0] == frozen:
        return Verdict(is_overturned, is_final=True, strikes=0, is_disputed=is_disputed)
    if not is_over:
        return Verdict(is_overturned=False, is_final=False, strikes=2, is_disputed=is_disputed)
    if n_against < n_for:
        return Verdict(is_overturned=False, is_final=True, strikes=0)
    # Where nine answers give no side its lead, the sample goes by their majority.
    return Verdict(is_overturned, is_final=True, strikes=2 if n_for else 1)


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


def errors_behind(strikes: np.ndarray) -> np.ndarray:
    """About how many errors each found one stands for, since checks miss some contested ones."""
    return np.where(strikes == 2, 1 / (1 - _MISSED_SHARE), strikes)


@lru_cache(1024)
def most_wrong(strikes: int, n: int, n_rows: int, risk: float) -> int:
    """The most wrong labels that there can be, but for `risk`, if n checks gave these strikes."""
    n_drawn_wrong = np.arange(min(n, 3 * strikes + 40) + 1)
    chances_to_pass = _chances_to_pass(strikes, len(n_drawn_wrong))
    low = 0
    high = n_rows
    while low < high:
        middle = (low + high + 1) // 2
        chances = chance_of(n_drawn_wrong, n_rows, middle, n)
        chances[-1] += 1 - chances.sum()  # Still more wrong rows would pass still more rarely.
        if (chances_to_pass @ chances).max() > risk:
            low = middle
        else:
            high = middle - 1
    return low


def most_strikes(n_wrong: np.ndarray, n: np.ndarray, n_rows: int, risk: float) -> np.ndarray:
    """For forecasts, the most strikes in n checks that rule out so many wrong labels, or -1."""
    n_drawn_wrong = np.arange(2 * FORECAST_STRIKES)
    n_wrong = np.minimum(n_wrong, n_rows)
    chances = chance_of(n_drawn_wrong, n_rows, n_wrong[..., None], n[..., None])
    most = np.full(chances.shape[:-1], -1)
    for strikes in range(FORECAST_STRIKES):
        chances_to_pass = _chances_to_pass(strikes, len(n_drawn_wrong))
        most += (chances @ chances_to_pass.T).max(axis=-1) <= risk
    return most


@lru_cache(256)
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


class Checks:
    """Where the check of each row stands, since an audit froze the labels.

    Attributes
    ----------
    is_overturned, is_final, strikes, is_disputed : ndarray
        At each place of the audit's list, the `Verdict`.
    is_kept : ndarray of bool
        At each place, whether the verdict stays whatever the answers are called later.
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
        self.is_disputed = np.zeros(n_listed, bool)
        self.is_kept = np.zeros(n_listed, bool)
        self.is_settled = np.zeros(n_rows, bool)
        self.is_changed = np.zeros(n_rows, bool)
        self.n_fresh = np.zeros(n_rows, int)

    @property
    def is_unclear(self) -> np.ndarray:
        """By position, whether the row has had all its answers, and people do not agree."""
        return (self.n_fresh >= MOST_ANSWERS) & ~self.is_settled
