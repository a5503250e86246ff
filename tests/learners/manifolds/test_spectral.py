import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import kneighbors_graph

from manifoldgraphs._learners.manifolds import spectral


def cloud(n_nodes, dimension=2, seed=0):
    W = kneighbors_graph(np.random.default_rng(seed).random((n_nodes, dimension)), 8)
    return sparse.csr_array(W.maximum(W.T))


def islands(bridge):
    W = sparse.block_diag([cloud(150, seed=seed) for seed in range(4)], format="lil")
    for start in 0, 150, 300:
        W[start, start + 150] = W[start + 150, start] = bridge
    return sparse.csr_array(W)


GRAPHS = {
    "cloud": lambda: cloud(500),
    "many dimensions": lambda: cloud(500, 20),
    "disconnected": lambda: islands(0),
    "nearly disconnected": lambda: islands(1e-9),
    "repeated eigenvalues": lambda: nx.to_scipy_sparse_array(nx.cycle_graph(400)),
    "isolated nodes": lambda: sparse.block_diag([cloud(400), sparse.csr_array((2, 2))]).tocsr(),
    "tiny weights": lambda: cloud(400) * 1e-300,
    "star": lambda: nx.to_scipy_sparse_array(nx.star_graph(400)),
}
PATHS = {
    "dense": {"manifolds.spectral._DENSE_NODES": 1000},
    "factored": {"linear._FACTOR_WORK": np.inf},
    "multigrid": {"linear._FACTOR_WORK": 0, "conjugate._COARSEST": 40},
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("name", GRAPHS)
def test_matches_a_dense_decomposition(name, path, monkeypatch):
    for constant, value in PATHS[path].items():
        monkeypatch.setattr(f"manifoldgraphs._learners.{constant}", value)
    W = GRAPHS[name]()
    values, vectors = spectral.laplacian_eigenpairs(W, 6, np.random.RandomState(0))
    laplacian = sparse.csgraph.laplacian(W.toarray() / W.max(), normed=True)
    assert_allclose(values, linalg.eigvalsh(laplacian)[:6], atol=1e-7)
    assert_allclose(laplacian @ vectors, vectors * values, atol=2e-5)
    assert_allclose(vectors.T @ vectors, np.eye(6), atol=1e-6)


def test_the_largest_components_come_first():
    W = sparse.block_diag([cloud(20), cloud(40), cloud(30)]).tocsr()
    values, vectors = spectral.laplacian_eigenpairs(W, 2, np.random.RandomState(0))
    assert not values.any()
    assert (vectors != 0).sum(axis=0).tolist() == [40, 30]


def test_no_convergence_warns(monkeypatch):
    monkeypatch.setattr(spectral, "_MAX_ITERATIONS", 6)
    monkeypatch.setattr(spectral, "_TOLERANCE", 1e-30)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        spectral.laplacian_eigenpairs(cloud(400), 3, np.random.RandomState(0))
