import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm
from sklearn.datasets import make_blobs

import manifoldgraphs as mg
from manifoldgraphs._inspection import heat, suggest
from manifoldgraphs._utils.blocks import Runner


@pytest.mark.parametrize("time", [0.5, 7, 900])
def test_the_heat_series_equals_the_matrix_exponential(time):
    walk = heat.normalized(mg.adjacency(nx.lollipop_graph(5, 25)))
    expected = expm(-time * (np.eye(30) - walk.toarray()))
    np.testing.assert_allclose(heat.heat(walk, np.eye(30), time), expected, atol=1e-3)


@given(st.integers(0, 1000), st.integers(0, 15), st.integers(0, 5), st.floats(0, 0.4))
def test_a_batch_has_n_distinct_unlabelled_nodes(seed, n, n_labels, density):
    G = nx.relabel_nodes(nx.gnp_random_graph(20, density, seed), str)
    labels = {str(node): node % 2 for node in range(n_labels)}
    batch = mg.suggest_labels(G, n, labels)
    assert len(set(batch)) == len(batch) == n
    assert set(batch) <= set(G) - set(labels)


def test_each_cluster_gets_a_label_and_the_next_batch_goes_to_the_others():
    G = nx.ring_of_cliques(6, 12)
    assert sorted(node // 12 for node in mg.suggest_labels(G, 6)) == list(range(6))
    batch = mg.suggest_labels(G, 3, {5: "a", 29: "b", 53: "c"})
    assert sorted(node // 12 for node in batch) == [1, 3, 5]


def test_a_small_component_gets_a_label_but_crumbs_do_not_eat_the_batch():
    G = nx.disjoint_union(nx.grid_2d_graph(25, 25), nx.path_graph(3))
    assert sum(node >= 625 for node in mg.suggest_labels(G, 4)) == 1
    G.add_nodes_from(range(700, 740))
    assert sum(node < 625 for node in mg.suggest_labels(G, 20)) >= 15


def test_every_way_to_say_no_label_gives_the_same_batch():
    G = mg.knn_graph(make_blobs(90, random_state=0)[0])
    batch = mg.suggest_labels(G, 5)
    for labels in {}, [None] * 90, np.full(90, -1):
        assert mg.suggest_labels(G, 5, labels) == batch
    assert mg.suggest_labels(mg.adjacency(G) * 2.0**-400, 5) == batch


def test_the_greedy_updates_equal_solving_afresh():
    rng = np.random.default_rng(0)
    points, needs, merits = rng.random((40, 3)), rng.random(40), 1 + rng.random(40)
    covariance = suggest._posterior(points, rng.random((4, 3)), 6, Runner())
    expected = []

    def variance_left(rows):
        among = covariance[np.ix_(rows, rows)] + 0.1 * np.eye(len(rows))
        told = covariance[:, rows] @ np.linalg.inv(among) @ covariance[rows]
        return needs @ np.diag(covariance - told)

    for _ in range(6):
        gains = variance_left(expected) - np.array(
            [variance_left([*expected, r]) for r in range(40)]
        )
        gains[expected] = -np.inf
        expected.append((merits * gains).argmax())
    chosen = suggest._greedy_design(covariance, 6, needs, merits, np.full(40, -1))
    assert chosen.tolist() == expected


def test_a_large_graph_and_batch_take_the_same_care(monkeypatch):
    monkeypatch.setattr(suggest, "_N_CANDIDATES", 80)
    monkeypatch.setattr(suggest, "_MAX_AT_ONCE", 10)
    monkeypatch.setattr(suggest, "_MAX_LABELS", 8)
    monkeypatch.setattr(heat, "_MAX_NODES", 300)
    G = nx.disjoint_union(nx.ring_of_cliques(30, 20), nx.path_graph(2))
    batch = mg.suggest_labels(G, 31)
    assert len(set(batch)) == 31 and max(batch) >= 600
    assert len({node // 20 for node in batch}) >= 27  # Random nodes would meet about 20 cliques.


@pytest.mark.slow
def test_a_rare_class_is_found_among_many_rows():
    centres = [[0, 0, 0], [8, 0, 0], [0, 6, 0]]
    X, y = make_blobs([3000, 3000, 12], centers=centres, cluster_std=[1, 1, 0.3], random_state=0)
    known = {row: y[row] for row in np.flatnonzero(y < 2)[:30]}
    assert 2 in y[mg.suggest_labels(mg.AdaptiveAffinity().fit(X), 15, known)]


@pytest.mark.parametrize("build", [mg.adaptive_graph, mg.knn_graph, mg.AdaptiveAffinity().fit])
def test_copies_of_labelled_excluded_or_chosen_rows_are_left_out(build):
    X, y = make_blobs(120, n_features=5, centers=3, cluster_std=0.5, random_state=3)
    source = build(np.tile(X[:60], (10, 1)))
    batch = mg.suggest_labels(source, 20, dict(enumerate(y[:12])), exclude=range(72, 80))
    assert len({row % 60 for row in batch} - set(range(20))) == 20


def test_a_regressor_is_asked_where_it_has_no_target():
    X = np.linspace(0, 1, 200)[:, None]
    model = mg.GraphRegressor().fit(X, {row: X[row, 0] for row in range(0, 100, 10)})
    assert min(mg.suggest_labels(model, 3)) > 100


def test_too_large_a_batch_is_clamped_and_bad_input_is_refused():
    G = nx.path_graph(3)
    with pytest.warns(UserWarning, match="only 2 nodes"):
        assert sorted(mg.suggest_labels(G, 9, {1: "a"})) == [0, 2]
    with pytest.raises(ValueError, match="n must be"):
        mg.suggest_labels(G, 1.5)
    with pytest.raises(ValueError, match="7 is not a node"):
        mg.suggest_labels(G, 1, exclude=[7])
    with pytest.raises(ValueError, match="'kind'"):
        mg.suggest_labels(G, 1, "kind")


def test_suggestions_beat_random_labels_on_digits(digits):
    X, y = digits
    W, rng = mg.KNNAffinity(10).fit(X).adjacency_, np.random.default_rng(0)

    def error(rows):
        return np.mean(mg.propagate(W, {row: y[row] for row in rows}, "gfhf").labels != y)

    at_random = np.mean([error(rng.choice(len(y), 50, replace=False)) for _ in range(8)])
    assert error(mg.suggest_labels(W, 50)) < 0.8 * at_random
