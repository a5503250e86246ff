import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

import manifoldgraphs as mg

Spectral = mg.SizeConstrainedSpectralClustering
both = pytest.mark.parametrize("Clusterer", [mg.ConstrainedKMeans, Spectral])
X, BLOB = make_blobs([70, 20, 10], centers=[[0, 0], [9, 0], [0, 9]], random_state=0)


def test_without_bounds_it_is_k_means():
    ours, theirs = mg.ConstrainedKMeans(3).fit(X), KMeans(3, n_init=10, random_state=0).fit(X)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert_allclose(ours.cluster_centers_, [X[ours.labels_ == c].mean(axis=0) for c in range(3)])


@both
@pytest.mark.parametrize("y", [[1, 2] * 3, ["a"] * 6, [0.5, -1.0, 2.5] * 2], ids=str)
def test_all_four_bounds_hold_at_once(Clusterer, y):
    labeled = np.flatnonzero(BLOB == 0)[:6]
    model = Clusterer(3, 25, 40, labeled_min=2, unlabeled_min=24)
    labels = model.fit_predict(X, dict(zip(labeled.tolist(), y, strict=True)))
    assert np.bincount(labels[labeled]).tolist() == [2, 2, 2]
    assert 26 <= np.bincount(labels).min() <= np.bincount(labels).max() <= 40


@both
def test_sizes_bind_only_the_fit(Clusterer):
    model = Clusterer(2, 3, 3).fit([[0], [1], [2], [10], [11], [12]])
    assert model.labels_.tolist() == [0, 0, 0, 1, 1, 1]
    assert model.predict([[0], [0.1], [0.2], [0.3]]).tolist() == [0, 0, 0, 0]


@both
@pytest.mark.parametrize("change", [lambda X: X * 1e-170, lambda X: X * 1e170, lambda X: X + 1e9])
def test_units_do_not_matter(Clusterer, change):
    assert_array_equal(Clusterer(3, 15).fit_predict(change(X)), Clusterer(3, 15).fit_predict(X))


@both
def test_equal_rows_still_fill_every_cluster(Clusterer):
    assert np.bincount(Clusterer(3, 4).fit_predict(np.ones((12, 2)))).tolist() == [4, 4, 4]


@both
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size_min": 34}, "3 clusters with size_min=34 need 102 rows, but there are 100"),
        ({"size_max": 33}, "hold 99 rows, but there are 100"),
        ({"labeled_min": 2}, "need 6 labelled rows, but there are 5"),
        ({"unlabeled_min": 32}, "need 96 unlabelled rows, but there are 95"),
        ({"size_min": 0.2}, "size_min must be a whole number"),
    ],
)
def test_impossible_bounds_give_their_numbers(Clusterer, options, message):
    with pytest.raises(ValueError, match=message):
        Clusterer(3, **options).fit(X, np.where(np.arange(100) < 5, BLOB, -1))


@both
def test_a_labelled_minimum_needs_labels(Clusterer):
    with pytest.raises(ValueError, match="labeled_min needs y"):
        Clusterer(2, labeled_min=1).fit(X)


def test_rows_a_graph_and_an_adjacency_agree():
    expected = Spectral(3, 15, graph=mg.KNNAffinity(12)).fit_predict(X)
    G = nx.relabel_nodes(mg.knn_graph(X, 12), str)
    model = Spectral(3, 15).fit(G)
    assert model.nodes_ == list(G)
    assert_array_equal(model.labels_, expected)
    assert_array_equal(Spectral(3, 15).fit_predict(mg.adjacency(G)), expected)
    dense = mg.adjacency(G).toarray()
    assert_array_equal(Spectral(3, 15, graph="precomputed").fit_predict(dense), expected)
    with pytest.warns(UserWarning, match="precomputed"):
        Spectral(3).fit(dense)
    with pytest.raises(ValueError, match="fitted on rows"):
        model.predict(X)


def test_an_asymmetric_adjacency_is_refused():
    with pytest.raises(ValueError, match="asymmetric"):
        Spectral(2).fit(kneighbors_graph(X, 3))


def test_labels_can_be_a_node_attribute():
    G = nx.barbell_graph(5, 0)
    nx.set_node_attributes(G, {0: "a", 4: "b"}, "kind")
    labels = Spectral(2, labeled_min=1).fit_predict(G, "kind")
    assert labels.tolist() == [0] * 4 + [1] * 6


def test_more_components_than_clusters():
    G = nx.disjoint_union_all(nx.path_graph(size) for size in (3, 9, 1, 6))
    with pytest.warns(UserWarning, match="4 components, of sizes 9, 6, 3, 1"):
        labels, again = Spectral(2).fit_predict(G), Spectral(2).fit_predict(G)
    assert_array_equal(labels, again)
    assert all(labels[u] == labels[v] for u, v in G.edges)
    assert labels[3] != labels[-1]


def test_a_bound_cuts_a_component_in_one_piece():
    G = nx.disjoint_union(nx.path_graph(30), nx.path_graph(4))
    order = np.random.default_rng(0).permutation(34)
    labels = Spectral(2, 12).fit_predict(mg.adjacency(G, order.tolist()))[order.argsort()]
    assert sum(labels[u] != labels[v] for u, v in G.edges) == 1


def test_the_hellinger_graph_parts_a_helix_from_its_plane():
    rows, part = mg.datasets.make_surface_helix(12_000, random_state=0)
    labels = Spectral(2, graph=mg.HellingerAffinity(True)).fit_predict(rows)
    assert adjusted_rand_score(part, labels) > 0.95
