import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog

import manifoldgraphs as mg
from manifoldgraphs._learners.manifolds import assignment
from manifoldgraphs._learners.manifolds.assignment import cheapest_assignment
from manifoldgraphs._learners.manifolds.bounds import SizeBounds, check_bounds


def least_cost(costs, bounds):
    """The optimum of Bradley's linear program."""
    n_rows, k = costs.shape

    def sizes(rows):
        return sparse.kron(rows[None] * 1.0, sparse.eye(k))

    every = sizes(np.ones(n_rows))
    groups = [-sizes(bounds.groups == g) for g in range(len(bounds.group_low))]
    return linprog(
        costs.ravel(),
        sparse.vstack([every, -every, *groups]),
        np.r_[bounds.high, -bounds.low, -np.repeat(bounds.group_low, k)],
        sparse.kron(sparse.eye(n_rows), np.ones((1, k))),
        np.ones(n_rows),
    ).fun


@pytest.mark.slow
@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(2, 6), st.booleans(), st.booleans())
def test_matches_the_linear_program(seed, k, ties, tight):
    rng = np.random.default_rng(seed)
    n_rows = int(rng.integers(k, 120))
    costs = rng.random((n_rows, k)) + rng.random(k)
    costs = np.round(3 * costs) if ties else costs
    labeled = rng.random(n_rows) < 0.3

    def minimum(available):
        return int(available // k if tight else rng.integers(available // k + 1))

    bounds = check_bounds(
        k,
        labeled,
        size_min=minimum(n_rows) * int(rng.integers(2)),
        size_max=-(-n_rows // k) + int(rng.choice([0, 3, 1000])),
        labeled_min=minimum(labeled.sum()) * int(rng.integers(2)),
        unlabeled_min=minimum((~labeled).sum()) * int(rng.integers(2)),
    )
    prices = {}
    if seed % 2:  # Prices from other costs must change nothing.
        cheapest_assignment(rng.random((n_rows, k)) + rng.random(k), bounds, prices)
    labels = cheapest_assignment(costs, bounds, prices)
    sizes = np.bincount(labels, minlength=k)
    assert ((bounds.low <= sizes) & (sizes <= bounds.high)).all()
    for group, low in enumerate(bounds.group_low):
        assert np.bincount(labels[bounds.groups == group], minlength=k).min() >= low
    assert costs[np.arange(n_rows), labels].sum() == pytest.approx(least_cost(costs, bounds))


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(2, 25), st.sampled_from([2, 6, 40]), st.booleans())
def test_bounds_for_each_cluster_match_the_linear_program(seed, k, most, ties):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, most + 1, min(k, 200 // most))
    k, labeled = len(sizes), rng.random(sizes.sum()) < 0.5
    costs = rng.random((sizes.sum(), k)) + rng.random(k)
    costs = np.round(3 * costs) if ties else costs
    low, high = sizes - rng.integers(2, size=k), sizes + rng.choice([0, 2, 500])
    bounds = check_bounds(k, labeled, size_min=low, size_max=high)
    labels = cheapest_assignment(costs, bounds)
    found = np.bincount(labels, minlength=k)
    assert ((np.maximum(low, 1) <= found) & (found <= high)).all()
    assert costs[np.arange(len(costs)), labels].sum() == pytest.approx(least_cost(costs, bounds))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_scale_of_the_costs_does_not_matter(scale):
    costs = np.random.default_rng(0).random((60, 3)) + np.arange(3)
    bounds = check_bounds(3, np.zeros(60, bool), size_min=20)
    assert (cheapest_assignment(costs * scale, bounds) == cheapest_assignment(costs, bounds)).all()


def test_impossible_bounds_raise_rather_than_loop():
    low = np.full(2, 2)
    with pytest.raises(ValueError, match="No assignment"):
        cheapest_assignment(np.eye(2), SizeBounds(np.zeros(2, int), (0,), low, low))


def test_clusters_that_bid_for_the_same_rows_leave_few_to_move(monkeypatch):
    flow = assignment._Flow
    gaps = []

    def counted(regrets, labels, groups, quotas, n_nodes):
        gaps.append(assignment._gap(quotas, labels))
        assert gaps[-1] <= 3 * (100 + 2)  # The minimum sizes, added up.
        return flow(regrets, labels, groups, quotas, n_nodes)

    monkeypatch.setattr(assignment, "_Flow", counted)
    X, y = mg.datasets.make_dollar_sign(3080, random_state=1000)
    y[80:] = np.nan
    graph = mg.HellingerAffinity(cover=True)
    mg.SizeConstrainedSpectralClustering(3, graph=graph, labeled_min=2, unlabeled_min=100).fit(X, y)
    assert gaps
