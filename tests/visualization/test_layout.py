import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial import Delaunay, KDTree
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_blobs

import manifoldgraphs as mg
from manifoldgraphs._visualization.edge_layout import repulsion, strongest_edges


def purity(points, y):
    """The share of each point's ten nearest that are of its class."""
    _, nearest = KDTree(points).query(points, 11)
    return np.mean(y[nearest[:, 1:]] == y[:, None])


def placed(G, **options):
    return np.array(list(mg.layout(G, **options).values()))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, lambda X: X + 1e6])
@pytest.mark.parametrize("dim", [2, 3])
def test_a_flat_in_many_dimensions_keeps_its_distances(form, dim):
    rng = np.random.default_rng(0)
    flat = rng.random((50, dim))
    X = flat @ np.linalg.qr(rng.normal(size=(20, dim)))[0].T
    points = placed(mg.knn_graph(form(X)), dim=dim, method="pca")
    np.testing.assert_allclose(pdist(points), pdist(flat), 1e-6)


@pytest.mark.filterwarnings("ignore:n_neighbors")
@pytest.mark.parametrize("X", [np.ones((9, 5)), np.ones((1, 5)), np.eye(2, 5), np.eye(9, 1)])
@pytest.mark.parametrize("method", ["pca", "tsne", "edges"])
def test_degenerate_data_gets_finite_positions(X, method):
    points = placed(mg.knn_graph(X), dim=3, method=method)
    assert points.shape == (len(X), 3)
    assert np.isfinite(points).all()


@pytest.mark.parametrize("dim", [2, 3])
def test_few_columns_are_kept_as_they_are(dim):
    X = np.random.default_rng(0).random((150, dim))
    np.testing.assert_array_equal(placed(mg.knn_graph(X), dim=dim), X)


@pytest.mark.slow
@pytest.mark.parametrize("dim", [2, 3])
def test_the_default_shows_the_classes_from_the_edges_alone(digits, dim):
    X, y = digits[0][:600], digits[1][:600]
    model = mg.GraphClassifier().fit(X, dict(enumerate(y[:30])))
    points = placed(model, dim=dim)
    assert purity(points, y) > 0.95 > 0.8 > purity(placed(model, dim=dim, method="pca"), y)
    if dim == 2:
        np.testing.assert_array_equal(points, placed(mg.adjacency(model.affinity_)))


@pytest.mark.parametrize("dim", [2, 3])
def test_the_grid_gives_the_repulsion_of_all_pairs(dim):
    points = np.random.default_rng(0).normal(0, 1.5, (500, dim))
    kernel = 1 / (1 + cdist(points, points, "sqeuclidean")) - np.eye(500)
    exact = (kernel[..., None] ** 2 * (points[:, None] - points)).sum(axis=1) / kernel.sum() * 500
    found = repulsion(points.T.astype(np.float32)).T
    assert np.linalg.norm(found - exact) < 0.1 * np.linalg.norm(exact)


@pytest.mark.slow
@pytest.mark.parametrize("make", [nx.empty_graph, nx.star_graph, nx.complete_graph])
def test_nodes_that_nothing_tells_apart_do_not_hide_each_other(make):
    points = placed(make(120))
    assert np.median(np.sort(cdist(points, points))[:, 1]) > 0.01 * pdist(points).max()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_scale_of_the_weights_does_not_matter(scale):
    weights = nx.to_scipy_sparse_array(nx.ring_of_cliques(10, 12), dtype=float)
    assert purity(placed(weights * scale), np.arange(120) // 12) > 0.99


def test_strongest_edges_are_each_rows_largest_in_order():
    weights = sparse.random_array((40, 40), density=0.1, rng=0, format="csr")
    kept = strongest_edges(weights, 3)
    for row, values in enumerate(np.split(kept.data, kept.indptr[1:-1])):
        assert values.tolist() == sorted(weights[[row]].data, reverse=True)[:3]
    assert (weights[kept.nonzero()] == kept.data).all()


def test_tsne_keeps_clusters_apart():
    X, y = make_blobs(60, 40, centers=6, random_state=0)
    points = placed(mg.knn_graph(X), method="tsne")
    assert (y[cdist(points, points).argsort()[:, 1]] == y).all()


@pytest.mark.parametrize("side", [6, 25])
def test_edges_alone_unfold_a_grid_and_keep_components_apart(side):
    G = nx.disjoint_union(nx.grid_2d_graph(side, side), nx.cycle_graph(9))
    points = placed(G)
    grid, ring = points[:-9], points[-9:]
    truth = np.array(list(nx.grid_2d_graph(side, side)))
    assert np.corrcoef(pdist(grid), pdist(truth))[0, 1] > 0.95
    assert (Delaunay(grid).find_simplex(ring) < 0).all()
    np.testing.assert_array_equal(points, placed(G))


def test_a_node_added_without_x_falls_back_on_the_edges():
    G = mg.knn_graph(np.random.default_rng(0).random((20, 3)))
    G.add_edge("new", 0)
    np.testing.assert_array_equal(placed(G), placed(G, method="edges"))
    with pytest.raises(ValueError, match="needs a vector x"):
        mg.layout(G, method="pca")
