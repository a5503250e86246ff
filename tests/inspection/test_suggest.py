import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm
from sklearn.datasets import make_blobs

import manifoldgraphs as mg
from manifoldgraphs._inspection.heat import heat, normalized


@pytest.mark.parametrize("time", [0.5, 7, 900])
def test_the_heat_series_equals_the_matrix_exponential(time):
    walk = normalized(mg.adjacency(nx.lollipop_graph(5, 25)))
    expected = expm(-time * (np.eye(30) - walk.toarray()))
    np.testing.assert_allclose(heat(walk, np.eye(30), time), expected, atol=1e-3)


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


def test_too_large_a_batch_is_clamped_and_bad_input_is_refused():
    G = nx.path_graph(3)
    with pytest.warns(UserWarning, match="only 2 nodes"):
        assert sorted(mg.suggest_labels(G, 9, {1: "a"})) == [0, 2]
    with pytest.raises(ValueError, match="n must be"):
        mg.suggest_labels(G, 1.5)
    with pytest.raises(ValueError, match="'kind'"):
        mg.suggest_labels(G, 1, "kind")


def test_suggestions_beat_random_labels_on_digits(digits):
    X, y = digits
    W, rng = mg.KNNAffinity(10).fit(X).adjacency_, np.random.default_rng(0)

    def error(rows):
        return np.mean(mg.propagate(W, {row: y[row] for row in rows}, "gfhf").labels != y)

    at_random = np.mean([error(rng.choice(len(y), 50, replace=False)) for _ in range(8)])
    assert error(mg.suggest_labels(W, 50)) < 0.8 * at_random
