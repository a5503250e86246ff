import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import manifoldgraphs as mg


@given(st.integers(0, 1000), st.floats(0, 0.4))
def test_figures_equal_those_from_networkx(seed, density):
    rng, G = np.random.default_rng(seed), nx.gnp_random_graph(18, density, seed)
    nx.set_edge_attributes(G, {edge: rng.random() + 0.1 for edge in G.edges}, "weight")
    labels = {node: "abc"[rng.integers(3)] for node in range(10)}
    report = mg.summary(G, labels)

    degrees, parts = [degree for _, degree in G.degree], list(nx.connected_components(G))
    assert (report.n_nodes, report.n_edges) == (18, G.number_of_edges())
    assert report.degree == (min(degrees), np.median(degrees), max(degrees))
    assert report.component_sizes == sorted(map(len, parts), reverse=True)
    assert report.isolated == list(nx.isolates(G))
    lacking = {frozenset(part) for part in parts if not part & set(labels)}
    assert set(map(frozenset, report.unlabeled_components)) == lacking
    judged = G.subgraph(labels)
    across = sum(w for u, v, w in judged.edges(data="weight") if labels[u] != labels[v])
    assert report.cross_class_weight == pytest.approx(across)
    assert sum(report.cross_class_pairs.values()) == pytest.approx(across)
    share = pytest.approx(across / judged.size("weight")) if judged.size() else None
    assert report.cross_class_share == share
    assert mg.summary(mg.adjacency(G), labels) == report


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("annotate", [True, False])
def test_copies_are_duplicates_and_not_hubs(form, annotate):
    X = np.random.default_rng(0).random((90, 3))
    X[40:] = X[3]
    report = mg.summary(mg.knn_graph(form(X), annotate=annotate), {3: "a", 50: "b"})
    assert report.duplicates == report.conflicts == [[3, *range(40, 90)]]
    assert report.hubs == {}
    assert any("Equal rows have different labels" in tip for tip in report.advice)


def test_duplicates_are_found_after_their_edge_is_cut():
    G = mg.knn_graph([[0.0], [1], [2], [-0.0]], 1)
    G.remove_edge(0, 3)
    assert mg.summary(G).duplicates == [[0, 3]]


@pytest.mark.parametrize("build", [mg.manifold_fitted_graph, mg.hellinger_graph])
@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_local_dimension_is_that_of_the_flat(build, dimension):
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(8, dimension)))[0]
    G = build(rng.random((300, dimension)) @ basis.T)
    assert mg.summary(G).local_dimension[1] == dimension


def test_residuals_are_those_of_the_nodes_that_remain():
    G = mg.manifold_fitted_graph(np.random.default_rng(0).random((60, 200)), sparsity=3)
    kept = [G.nodes[node]["residual"] for node in range(9)]
    report = mg.summary(G.subgraph(range(9)))
    assert report.residual == (min(kept), np.median(kept), max(kept))
    assert any("residual is high" in tip for tip in report.advice)


@pytest.mark.parametrize(
    ("G", "labels", "words"),
    [
        (nx.wheel_graph(30), None, "Hubs (0)"),
        (nx.disjoint_union(nx.path_graph(3), nx.empty_graph(1)), None, "No edge meets 1 node (3)"),
        (nx.Graph([(0, 1), (2, 3)]), None, "2 components needs a label"),
        (nx.Graph([(0, 1), (2, 3)]), {0: "a"}, "Label a node in each (2)"),
        (nx.cycle_graph(30), ["a", "b"] * 15, "most of all 'a' and 'b'"),
    ],
)
def test_each_fault_gets_its_advice(G, labels, words):
    (tip,) = mg.summary(G, labels).advice
    assert words in tip


def test_a_sound_graph_and_an_empty_one_get_no_advice():
    assert mg.summary(nx.cycle_graph(40), ["a"] * 20 + ["b"] * 20).advice == []
    empty = mg.summary(nx.Graph())
    assert (empty.advice, empty.n_components, empty.degree) == ([], 0, None)
    assert "nodes" in str(empty)


def test_names_stay_text_in_html():
    G = nx.Graph([(0, 1)], builder="<script>")
    G.add_node("<img>")
    pages = mg.summary(G)._repr_html_(), mg.compare_graphs({"<script>": G})._repr_html_()
    for page in pages:
        assert "&lt;script&gt;" in page
        assert "&lt;img&gt;" in page
        assert "<script>" not in page


def test_a_comparison_matches_nodes_by_name_and_not_by_order():
    path, ring = nx.path_graph("abcd"), nx.cycle_graph("dabc")
    both = mg.compare_graphs({"path": path, "ring": ring}, [0, 0, 1, 1])
    assert both.overlap == {"path": 1, "ring": 0.75}
    assert both.summaries["ring"] == mg.summary(ring, {"a": 0, "b": 0, "c": 1, "d": 1})
    assert str(both).splitlines()[-1].split()[-2:] == ["33.33%", "50.00%"]


def test_a_comparison_needs_named_graphs_of_the_same_nodes():
    with pytest.raises(ValueError, match="2 is in only one of 'b' and 'a'"):
        mg.compare_graphs({"a": nx.path_graph(2), "b": nx.path_graph(3)})
    with pytest.raises(TypeError, match="map names to graphs"):
        mg.compare_graphs([nx.path_graph(2)])


def test_only_a_built_graph_gets_advice_on_building():
    built = mg.knn_graph([[0], [1], [2], [50], [51], [52]], 2)
    for G, expected in (built, True), (nx.Graph(built.edges), False):
        (tip,) = mg.summary(G, {0: "a"}).advice
        assert ("more neighbours" in tip) is expected
