"""Whether more learning pays, and how large an audit to draw, by the expected answers to the end.

The constants here move the cost of a campaign, and never the truth of its guarantee.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, gammaincinv, gammaln, ndtri, xlogy

from .checks import FORECAST_STRIKES, LEAD, most_strikes
from .hypergeometric import chance_of_at_most

_LEAST_STEP = 10
_HORIZONS = 0.125, 0.33, 0.6, 1, 1.6, 2.5, 4, 7, 12  # Further labels, as shares of those so far.
_DECAY = 0.5  # The errors of rows that are not asked fall as this power of the labels.

# The learner's count of its errors is often off by a third, so each forecast meets several factors.
_MISCOUNTS = np.exp(0.3 * ndtri((np.arange(8) + 0.5) / 8))

# The numbers of errors that a sample of exact answers might be allowed.
_ALLOWANCES = np.array([0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22, 27, 33, 40, 50, 65, 80, 100])
# Its review begins at the first error that it is not allowed. For each allowance, these are
# quantiles of where that is, counted in the errors that the sample should hold up to there.
_CUTS = np.kron(gammaincinv(_ALLOWANCES[:, None] + 1, (np.arange(16) + 0.5) / 16), _MISCOUNTS)

_AIM = 0.55  # Where answers are checked, learning aims at this share of the budget.
_LEAST_DOUBT = 0.02  # But it asks for no row that is less doubtful than this.
_AUDITED_ERRORS = 5.5  # At the budget, a sample holds so many errors, times the risk's z squared.
_AUDIT_SHARE = 0.15  # It also grows by this share of the answers so far.
_SAMPLE_SIZES = 24  # A search weighs so many sizes of its audit.


class Outlook(NamedTuple):
    """The `doubts` of the rows that can be asked, in rising order, and what the audit must show.

    `n_listed` counts the rows that it would draw from, `n_answers` people's answers in the batch,
    and `n_labels` the labels of all batches.
    """

    doubts: np.ndarray
    n_listed: int
    n_answers: int
    n_labels: int
    budget: int
    risk: float


class Ending(NamedTuple):
    """The expected answers of an audit and its review together, and the audit's size, or 0."""

    cost: float
    size: int


class Course(NamedTuple):
    """So many `more` answers to learn from, and then the `ending`."""

    more: int
    ending: Ending


def exact_course(outlook: Outlook) -> Course:
    """The cheapest way to the end if every answer is right.

    Further labels take the most doubtful rows away, and make the others a little surer.
    """
    doubts, n_rows, n_answers, n_labels, budget, risk = outlook
    errors = np.cumsum(doubts)
    # With no audit, all rows but the budget are answered.
    courses = [Course(0, Ending(max(n_rows - budget, 0), 0))]
    rates = _sampling_rates(n_rows, budget, risk)
    for more in 0, *(max(int(share * n_answers), _LEAST_STEP) for share in _HORIZONS):
        n_left = n_rows - more
        if n_left <= budget or not len(rates):
            break
        improvement = (1 + more / max(n_labels, 1)) ** _DECAY
        errors_at_cut = _CUTS[: len(rates)] / rates[:, None] * improvement
        n_reviewed = n_left - np.searchsorted(errors[:n_left], errors_at_cut)
        costs = rates * n_left + (1 - rates) * n_reviewed.mean(axis=1)
        courses.append(Course(more, Ending(costs.min(), round(rates[costs.argmin()] * n_left))))
    return min(courses, key=lambda course: course.more + course.ending.cost)


def checked_course(outlook: Outlook, error_rate: float) -> Course:
    """The way to the end if people err at this rate on the rows asked so far.

    Mending a label costs more after the audit than before it, and the learner counts too few
    errors late in a job. So it learns until it expects well under the budget.
    """
    doubts, n_rows, n_answers, _, budget, risk = outlook
    n_good_enough = np.searchsorted(np.cumsum(doubts), _AIM * budget, side="right")
    n_not_worth_it = np.searchsorted(doubts, _LEAST_DOUBT)
    n_to_ask = len(doubts) - max(n_good_enough, n_not_worth_it)
    more = round(n_to_ask * (1 + 3 * error_rate))

    # A long job has a hard set, in which the learner misses more, so its audit is larger too.
    rows_per_error = n_rows / max(budget, 1)
    size = _AUDITED_ERRORS * max(-ndtri(risk), 1) ** 2 * rows_per_error + _AUDIT_SHARE * (
        n_answers + more
    )
    size = int(np.clip(size, 1, n_rows))
    # With half as much again for the review.
    return Course(more, Ending(1.5 * size * (1.1 + 3 * error_rate), size))


def search_course(outlook: Outlook, miss_rate: float) -> Course:
    """The cheapest way to the end of a search, if people overlook the class at this rate.

    Few rows may be missed, so the audit is much of the data, and one that fails is dear. Its bound
    may count rows that no review can find, since they are not there. Every row is then settled.
    """
    doubts, n_rows, n_answers, _, budget, risk = outlook
    if not n_rows:
        return Course(0, Ending(0, 0))
    budget = max(budget, 0)
    shares = np.linspace(1, 1 / (budget + 1), _SAMPLE_SIZES) ** 2
    sizes = np.ceil(shares * n_rows).astype(int)

    # For each size and each count of finds in the sample, the chance that the audit passes. A find
    # is one strike, and two if either of its next two answers overlooks it.
    finds = np.arange(FORECAST_STRIKES)
    spare_strikes = most_strikes(budget + finds + 1, sizes[:, None], n_rows, risk) - finds
    contested_share = 1 - (1 - miss_rate) ** 2
    passes = bdtr(np.clip(spare_strikes, 0, finds), finds, contested_share) * (spare_strikes >= 0)

    courses = []
    for more in 0, *(max(int(share * n_answers), _LEAST_STEP) for share in _HORIZONS):
        n_left = max(len(doubts) - more, 0)
        n_missed = doubts[:n_left].sum() + miss_rate * doubts[n_left:].sum()
        means = np.outer(shares, n_missed * _MISCOUNTS)[..., None]
        poisson = np.exp(xlogy(finds, means) - means - gammaln(finds + 1))
        failures = 1 - (poisson.mean(axis=1) * passes).sum(axis=1)
        costs = sizes + failures * (LEAD * n_rows - sizes)
        best = costs.round().argmin()  # If no sample can pass, the whole list comes first.
        courses.append(Course(more, Ending(costs[best], int(sizes[best]))))
    return min(courses, key=lambda course: course.more + course.ending.cost)


def _sampling_rates(n_rows: int, budget: int, risk: float) -> np.ndarray:
    """For each allowance, the least share of the rows whose sample may hold so many errors."""
    allowed = _ALLOWANCES[(budget + _ALLOWANCES < n_rows) & (budget >= 0)]
    low = allowed + 1
    high = np.full(len(allowed), n_rows)
    while (low < high).any():
        middle = (low + high) // 2
        is_enough = chance_of_at_most(allowed, n_rows, budget + allowed + 1, middle) <= risk
        low = np.where(is_enough, low, middle + 1)
        high = np.where(is_enough, middle, high)
    return high / max(n_rows, 1)
