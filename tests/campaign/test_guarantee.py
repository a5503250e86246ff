"""Simulations that could refute the guarantee. The learner is sure of itself, and wrong."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.stats import binom

from manifoldgraphs._campaign.guarantee import best_bound, target_of
from manifoldgraphs._campaign.state import State

N = 400
Y = np.arange(N) % 2
SEEDS = {N - 2: 0, N - 1: 1}


def wrong_at(rows):
    says = Y.copy()
    says[rows] = 1 - says[rows]
    return says


def is_broken(campaign, y=Y):
    return np.mean(campaign.result()["label"].to_numpy() == y) < campaign.guarantee().low


@pytest.mark.slow
@pytest.mark.parametrize("allowed", [0, 1, 2])
@pytest.mark.parametrize("wrong", [range(6), range(0, 12, 2), range(5, 12), [0, 1, 2, 10]])
def test_the_bound_holds_over_every_possible_sample(stubborn, wrong, allowed):
    errors = np.isin(np.arange(12), wrong)
    start = stubborn(np.zeros(14, int), {12: 0, 13: 1}, confidence=0.5)._engine._state
    frozen, broken = start.step("predict", range(12), [0] * 12, [1.0] * 12), []
    for rows in map(list, combinations(range(12), 4)):
        drawn = start.step("audit", rows, details={"allowed": allowed})
        answers = start.step("label", rows, errors[rows].astype(int).tolist())
        state = State(start.dataset, [*start.steps, frozen, drawn, answers])
        left = errors[~state.labeled[:12]].sum()
        broken.append(left > best_bound(state).errors)
    assert np.mean(broken) <= target_of(start).risk(1)


@pytest.mark.slow
@pytest.mark.parametrize("wrong", [np.arange(0, N, 8), np.arange(48), np.arange(0, N, 2)[:190]])
def test_it_holds_at_every_moment_with_a_learner_that_is_sure_and_wrong(stubborn, wrong):
    runs, broken = 60, 0
    for seed in range(runs):
        campaign = stubborn(wrong_at(wrong), SEEDS, target=0.9, confidence=0.7, random_state=seed)
        ever = False
        while rows := campaign.ask(60):
            campaign.label({row: Y[row] for row in rows})
            ever |= is_broken(campaign)
        assert campaign.done and campaign.guarantee().low >= 0.9
        broken += ever
    assert broken <= binom.ppf(0.99, runs, 0.3)


@pytest.mark.slow
def test_it_holds_for_one_who_skips_errors_audits_again_and_moves_the_target(stubborn):
    says, runs, broken = wrong_at(np.arange(0, N - 2, 7)), 60, 0
    for seed in range(runs):
        campaign, ever = stubborn(says, SEEDS, confidence=0.7, random_state=seed), False
        for target in 0.8, 0.85, 0.88, 0.9:
            with campaign._engine.writing() as (state, write):
                write(state.step("settings", details={"target": target}))
            rows = campaign.audit(15)
            campaign.skip([row for row in rows[:8] if says[row] != Y[row]])
            campaign.label({row: Y[row] for row in rows if says[row] == Y[row] or row in rows[8:]})
            ever |= is_broken(campaign)
        broken += ever
    assert 0 < broken <= binom.ppf(0.99, runs, 0.3)


@pytest.mark.slow
def test_recall_holds_when_the_learner_hides_rows_at_the_bottom(stubborn, finish):
    y, runs, broken = np.zeros(N, int), 40, 0
    y[-60:] = y[:16] = 1
    for seed in range(runs):
        options = {"find": 1, "target": 0.8, "confidence": 0.7, "random_state": seed}
        campaign = stubborn((np.arange(N) >= N - 60) * 1, {N - 1: 1, 100: 0}, **options)
        campaign.label(dict.fromkeys(range(N - 60, N), 1))
        campaign.label({row: y[row] for row in campaign.audit(40)})
        finish(campaign, y, 100)
        recall = np.mean(campaign.result()["source"][y == 1] == "given")
        assert campaign.guarantee().low >= 0.8
        broken += recall < campaign.guarantee().low
    assert broken <= binom.ppf(0.99, runs, 0.3)


@pytest.mark.slow
def test_shares_cover_though_the_predictions_miss_most_of_a_class(stubborn):
    y, found = (np.arange(N) % 10 < 3) * 1, []
    for seed in range(40):
        campaign = stubborn(y * (np.arange(N) < 100), {0: 1, 5: 0}, random_state=seed)
        campaign.label({row: y[row] for row in campaign.audit(120)})
        found.append(campaign.shares().loc[1])
    estimate, low, high = np.transpose(found)
    assert np.mean((low <= 0.3) & (high >= 0.3)) >= 0.9
    assert abs(estimate.mean() - 0.3) < 0.02 and np.mean(high - low) < 0.2


ACTIONS = st.sampled_from(["answer", "answer", "skip", "withdraw", "audit", "rename", "named"])


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(ACTIONS, max_size=8), st.integers(0, 99))
def test_any_history_ends_and_replays_to_the_same_state(stubborn, finish, actions, seed):
    campaign = stubborn(wrong_at(np.arange(0, N, 30)), SEEDS, target=0.9, random_state=seed)
    for action in actions:
        rows = campaign.audit(20) if action == "audit" else campaign.ask(15)
        if action == "skip":
            campaign.skip(rows[:3])
        elif action == "withdraw":
            campaign.label(dict.fromkeys(list(campaign._engine._state.given)[2:][-3:]))
        elif action == "rename" and len(campaign._engine._state.classes) == 2:
            campaign.rename({0: "zero"})
            campaign.rename({"zero": 0})
        else:
            campaign.label({r: Y[r] for r in rows[:12]}, by="ann" if action == "named" else None)
    asked = finish(campaign, Y)
    assert len(asked) == len(set(asked)) and campaign.done and campaign.remaining() == 0
    state = campaign._engine._state
    again = State(state.dataset, state.steps)
    assert again.given == state.given
    assert 1 - best_bound(again).errors / N == pytest.approx(campaign.guarantee().low)
