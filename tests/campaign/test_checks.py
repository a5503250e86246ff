"""The arithmetic of checks, against a count of every order in which answers can come."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy.stats import hypergeom

from manifoldgraphs._campaign.checks import expected_strikes, most_strikes, most_wrong, verdict

ORDERS = list(product([True, False], repeat=9))  # True agrees with the label.
VERDICTS = [verdict(True, order) for order in ORDERS]


def overturns(order):
    """Whether the answers against get a lead of three first, with no stop at the first answer."""
    leads = np.cumsum(np.where(order, -1, 1))
    decisive = leads[abs(leads) == 3]
    return len(decisive) > 0 and decisive[0] == 3


IS_WRONG = np.array([overturns(order) for order in ORDERS])
STRIKES = np.array([found.strikes for found in VERDICTS])


def chances(disagreement):
    n_agreeing = np.sum(ORDERS, axis=1)
    return (1 - disagreement) ** n_agreeing * disagreement ** (9 - n_agreeing)


@pytest.mark.parametrize("disagreement", np.arange(1, 10) / 10)
def test_a_check_misses_only_contested_errors_and_at_most_41_percent_of_those(disagreement):
    of_wrong = Counter()
    for strikes, chance in zip(STRIKES[IS_WRONG], chances(disagreement)[IS_WRONG], strict=True):
        of_wrong[strikes] += chance
    assert of_wrong[1] == pytest.approx(disagreement**3)
    assert of_wrong[0] <= 0.41 * (of_wrong[0] + of_wrong[2])
    assert of_wrong[0] + of_wrong[2] <= 0.64 * of_wrong.total()
    assert expected_strikes(disagreement) == pytest.approx(chances(disagreement) @ STRIKES)


def test_a_label_is_overturned_exactly_if_it_is_wrong():
    assert [found.is_overturned for found in VERDICTS] == IS_WRONG.tolist()


def test_a_label_that_three_in_four_reject_counts_at_least_once_and_a_toss_up_half():
    assert min(map(expected_strikes, np.linspace(0.75, 1, 26))) >= 1
    for share in np.linspace(0, 0.5, 26):
        assert expected_strikes(share) + expected_strikes(1 - share) >= 1


@pytest.mark.parametrize("strikes", [0, 1, 2, 3, 6, 11])
@pytest.mark.parametrize("n", [60, 300])
def test_the_bound_holds_for_any_mix_of_plain_errors_and_toss_ups_and_is_near_tight(strikes, n):
    toss_up = np.bincount(STRIKES[IS_WRONG]) / IS_WRONG.sum()

    def chance_to_pass(n_wrong, n_toss_ups):
        total = 0
        of_toss_ups = np.ones(1)
        for drawn in range(min(n_toss_ups, n) + 1):
            if chance := hypergeom.pmf(drawn, 300, n_toss_ups, n):
                left = strikes - np.arange(len(of_toss_ups))
                plain = hypergeom.cdf(left, 300 - n_toss_ups, n_wrong - n_toss_ups, n - drawn)
                total += chance * (of_toss_ups @ plain)
            of_toss_ups = np.convolve(of_toss_ups, toss_up)[: strikes + 1]
        return total

    def worst(n_wrong):
        counts = np.unique(np.linspace(0, n_wrong, 6).astype(int))
        return max(chance_to_pass(n_wrong, count) for count in counts)

    bound = most_wrong(strikes, n, 300, 0.09)
    assert worst(bound + 1) <= 0.09 < worst(max(bound - 2, 0))


@pytest.mark.parametrize(("n_wrong", "n"), [(1, 500), (3, 500), (5, 300), (20, 100), (30, 450)])
def test_a_forecast_allows_the_strikes_that_the_bound_will(n_wrong, n):
    [allowed] = most_strikes(np.array([n_wrong]), np.array([n]), 500, 0.08).tolist()
    assert most_wrong(allowed + 1, n, 500, 0.08) >= n_wrong
    assert allowed == -1 or most_wrong(allowed, n, 500, 0.08) < n_wrong
