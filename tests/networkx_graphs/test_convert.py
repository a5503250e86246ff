import copy
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cosine, euclidean

import manifoldgraphs as mg

BUILDERS = {
    mg.knn_graph: mg.KNNAffinity,
    mg.neighborhood_fitted_graph: mg.NeighborhoodFittedAffinity,
    mg.sparsity_induced_graph: mg.SparsityInducedAffinity,
    mg.manifold_fitted_graph: mg.ManifoldFittedAffinity,
    mg.adaptive_graph: mg.AdaptiveAffinity,
    mg.smce_graph: mg.SMCEAffinity,
    mg.subspace_graph: mg.SubspaceAffinity,
}


@pytest.mark.parametrize("builder", BUILDERS)
@pytest.mark.parametrize("metric", [euclidean, cosine])
@pytest.mark.parametrize("names", [range(80), [f"row {i}" for i in range(80)]])
def test_a_builder_is_its_affinity_as_a_plain_graph(digits, builder, metric, names):
    X = digits[0][:80]
    G = builder(pd.DataFrame(X, index=names), metric=metric.__name__)
    assert type(G) is nx.Graph
    assert list(G) == list(names)
    assert (G.graph["builder"], G.graph["metric"]) == (builder.__name__, metric.__name__)
    expected = BUILDERS[builder](metric=metric.__name__).fit(X).adjacency_
    assert abs(nx.to_scipy_sparse_array(G) - expected).max() < 1e-6
    for u, v, edge in G.edges(data=True):
        assert edge is G[v][u]
        assert edge["distance"] == pytest.approx(metric(G.nodes[u]["x"], X[G.nodes[v]["row"]]))


@pytest.mark.parametrize("wide", [False, True])
def test_directions_tell_the_fit_and_survive_graph_operations(digits, wide):
    X = np.pad(digits[0][:60], [(0, 0), (0, 2000 * wide)])
    given = sparse.csr_array(X) if wide else X.copy()
    G = mg.manifold_fitted_graph(given)
    given *= 0
    node = G.nodes[7]
    directions = node["directions"]
    offsets = X[directions.rows] - X[7]
    expected = offsets / np.linalg.norm(offsets, axis=1, keepdims=True)
    assert np.sum((directions.coefficients @ expected) ** 2) == pytest.approx(node["residual"])
    assert set(directions.rows) < set(directions.candidates)
    for H in (
        G.copy(),
        copy.deepcopy(G),
        pickle.loads(pickle.dumps(G)),
        G.subgraph([7]).copy(),
        nx.compose(G, nx.path_graph(["a", "b"])),
        nx.relabel_nodes(G, {int(directions.rows[0]): "renamed"}),
    ):
        np.testing.assert_allclose(np.asarray(H.nodes[7]["directions"]), expected)
        np.testing.assert_array_equal(np.asarray(H.nodes[7]["x"]), X[7])


def test_annotate_false_leaves_scalars(digits):
    assert set(mg.manifold_fitted_graph(digits[0][:30], annotate=False).nodes[0]) == {
        "row",
        "residual",
    }


@given(st.integers(0, 999), st.sampled_from([int, str, float]), st.booleans())
def test_adjacency_equals_networkx(seed, name, view):
    rng = np.random.default_rng(seed)
    G = nx.Graph()
    G.add_nodes_from(map(name, rng.permutation(12) if seed % 2 else range(12)))
    for u, v in rng.integers(12, size=(25, 2)):
        G.add_edge(name(u), name(v), **({"weight": rng.random()} if u % 3 else {}))
    some = [name(i) for i in rng.permutation(12)[:5]]
    G = G.subgraph(some) if view else G
    np.testing.assert_array_equal(mg.adjacency(G).toarray(), nx.to_numpy_array(G))
    np.testing.assert_array_equal(mg.adjacency(G, some).toarray(), nx.to_numpy_array(G, some))


def test_edits_are_honoured():
    G, labels = nx.path_graph(5), {0: "a", 4: "b"}

    def spread(graph, labels=labels):
        result = mg.propagate(graph, labels, "gfhf")
        return "".join(label for _, label in sorted(zip(result.nodes, result.labels, strict=True)))

    G[0][1]["weight"] = 0.01
    assert spread(G) == "abbbb"
    G.remove_edge(3, 4)
    assert spread(G) == "aaaab"
    assert spread(G.subgraph([4, 1, 0])) == "aab"
    assert spread(nx.relabel_nodes(G, lambda n: -n), {0: "a", -4: "b"}) == "baaaa"


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (nx.Graph([(0, 1, {"weight": -1})]), r"\(0, 1\) is negative"),
        (nx.Graph([(0, 1, {"weight": np.nan})]), "NaN"),
        (nx.Graph([(0, 1, {"weight": None})]), "NaN|number"),
        (nx.Graph([(0, 1, {"weight": "heavy"})]), "must be a number"),
        (nx.DiGraph([(0, 1)]), "both.*forward.*backward"),
        (sparse.csr_array([[0, 1], [0, 0]]), r"asymmetric.*W \+ W.T"),
        (sparse.csr_array([[0, 1e-20], [2e-20, 0]]), "asymmetric"),
        (sparse.csr_array([[0, -1], [-1, 0]]), "negative"),
        (np.ones((2, 3)), "square"),
    ],
)
def test_a_bad_graph_names_its_cause(graph, message):
    with pytest.raises(ValueError, match=message):
        mg.propagate(graph, {0: "a"})


def test_labels_from_an_attribute_and_back_onto_the_graph():
    G = nx.path_graph([(0, 0), (0, 1), (1, 1), (1, 2)])
    G.nodes[0, 0]["kind"], G.nodes[1, 2]["kind"] = "a", "b"
    result = mg.propagate(G, "kind", "gfhf")
    assert "prediction" not in G.nodes[0, 1]
    assert result.write_to(G).nodes[0, 1] == {
        "prediction": "a",
        "confidence": pytest.approx(2 / 3),
        "reached": True,
        "labeled": False,
    }
    assert result.to_frame()["p(b)"].tolist() == pytest.approx([0, 1 / 3, 2 / 3, 1])
