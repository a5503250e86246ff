import pickle

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manifoldgraphs as mg

X = 1000 * mg.datasets.make_dollar_sign(300, random_state=0)[0]


@pytest.mark.parametrize("cover", [False, True])
def test_edges_agree_with_the_covariances_on_their_nodes(cover):
    G = mg.hellinger_graph(np.vstack([X, X[:5]]), cover, sigma=0.3)
    det = np.linalg.det
    for u, v, edge in G.edges(data=True):
        A, B = (np.asarray(G.nodes[end]["covariance"]) for end in (u, v))
        squared = 1 - (det(A) * det(B)) ** 0.25 / det((A + B) / 2) ** 0.5
        assert edge["hellinger"] ** 2 == pytest.approx(squared, abs=1e-9)
        if edge["distance"]:
            assert edge["weight"] == pytest.approx(np.exp(-squared / 0.18))


def test_a_cover_is_the_affinitys_subgraph_under_the_frames_names():
    frame = pytest.importorskip("pandas").DataFrame(X, index=[f"r{i}" for i in range(300)])
    G, affinity = mg.hellinger_graph(frame, cover=True), mg.HellingerAffinity(True).fit(X)
    cover = affinity.cover_
    assert list(G.nodes(data="row")) == [(f"r{row}", row) for row in cover]
    assert_array_equal(mg.adjacency(G).toarray(), affinity.adjacency_[cover][:, cover].toarray())
    assert G.graph["builder"] == "hellinger_graph"


def test_wide_covariances_are_compact_and_survive_copies():
    rows = np.random.default_rng(0).normal(size=(100, 784))
    G = mg.hellinger_graph(rows)
    saved = pickle.dumps(G)
    assert len(saved) < 3 * rows.nbytes
    covariance = G.nodes[7]["covariance"]
    expected = np.cov(rows[covariance.rows].T) + covariance.ridge * np.eye(784)
    relabelled = nx.relabel_nodes(pickle.loads(saved).subgraph([7, 8]), {7: "seven"})
    assert_allclose(np.asarray(relabelled.nodes["seven"]["covariance"]), expected, atol=1e-12)


def test_without_annotations_nodes_carry_scalars():
    assert mg.hellinger_graph(X, annotate=False).nodes[3] == {"row": 3}
    assert list(mg.hellinger_graph([[1.0]])) == [0]
