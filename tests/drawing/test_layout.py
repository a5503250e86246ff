import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_blobs

import manifoldgraphs as mg


def placed(G, **options):
    return np.array(list(mg.layout(G, **options).values()))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, lambda X: X + 1e6])
@pytest.mark.parametrize("dim", [2, 3])
def test_a_flat_in_many_dimensions_keeps_its_distances(form, dim):
    rng = np.random.default_rng(0)
    flat = rng.random((50, dim))
    X = flat @ np.linalg.qr(rng.normal(size=(20, dim)))[0].T
    np.testing.assert_allclose(pdist(placed(mg.knn_graph(form(X)), dim=dim)), pdist(flat), 1e-6)


@pytest.mark.filterwarnings("ignore:n_neighbors")
@pytest.mark.parametrize("X", [np.ones((9, 5)), np.ones((1, 5)), np.eye(2, 5), np.eye(9, 1)])
@pytest.mark.parametrize("method", ["pca", "tsne", "edges"])
def test_degenerate_data_gets_finite_positions(X, method):
    points = placed(mg.knn_graph(X), dim=3, method=method)
    assert points.shape == (len(X), 3)
    assert np.isfinite(points).all()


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
    assert ((grid.max(axis=0) < ring.min(axis=0)) | (ring.max(axis=0) < grid.min(axis=0))).any()
    np.testing.assert_array_equal(points, placed(G))


def test_a_node_added_without_x_falls_back_on_the_edges():
    G = mg.knn_graph(np.random.default_rng(0).random((20, 3)))
    G.add_edge("new", 0)
    np.testing.assert_array_equal(placed(G), placed(G, method="edges"))
    with pytest.raises(ValueError, match="needs a vector x"):
        mg.layout(G, method="pca")
