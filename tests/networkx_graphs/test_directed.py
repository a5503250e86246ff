import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import kneighbors_graph

import manifoldgraphs as mg
from manifoldgraphs._learners.linear import AsymmetricSolver
from manifoldgraphs._learners.systems import laplacian

pytestmark = pytest.mark.filterwarnings("ignore:.*unreached")

LABELS = {0: "a", 1: "b", 2: "a"}
ONE_WAY = st.sampled_from(["forward", "backward"])


@st.composite
def networks(draw):
    """With self-loops, parallel edges, and weights named "amount"."""
    G = nx.empty_graph(draw(st.integers(4, 12)), nx.MultiDiGraph)
    ends = st.integers(0, len(G) - 1)
    edges = draw(st.lists(st.tuples(ends, ends, st.integers(1, 9)), max_size=30))
    G.add_weighted_edges_from([*edges, (0, 3, 0.3)], "amount")
    return G


def arrows_of(G, direction):
    A = nx.to_numpy_array(G, weight="amount")
    return A if direction == "forward" else A.T


@given(networks())
def test_adjacency_matches_networkx(G):
    A = arrows_of(G, "forward")
    both = A + A.T - np.diag(np.diag(A))
    for direction, expected in ("forward", A), ("backward", A.T), ("both", both):
        assert_allclose(mg.adjacency(G, direction=direction, weight="amount").toarray(), expected)
        assert_allclose(mg.adjacency(A, direction=direction).toarray(), expected)
    undirected = nx.MultiGraph(G.edges(data=True))
    for weight in "amount", None:
        expected = nx.to_numpy_array(undirected, weight=weight)
        assert_allclose(mg.adjacency(undirected, weight=weight).toarray(), expected)


@given(networks())
def test_both_is_the_summed_graph(G):
    A = arrows_of(G, "forward")
    found = mg.propagate(G, LABELS, direction="both", weight="amount")
    assert_allclose(found.probabilities, mg.propagate(A + A.T, LABELS).probabilities)


@given(networks(), ONE_WAY, st.sampled_from(["gfhf", "lnp"]))
def test_one_way_scores_match_an_iteration(G, direction, method):
    inflow = arrows_of(G, direction).T * (1 - np.eye(len(G)))
    steps = inflow / np.maximum(inflow.sum(axis=1, keepdims=True), 1e-9)
    Y = np.zeros((len(G), 2))
    Y[[0, 1, 2], [0, 1, 0]] = 1
    if method == "gfhf":
        steps[:3] = np.eye(len(G))[:3]
        expected = np.linalg.matrix_power(steps, 2**24) @ Y
    else:
        expected = 0.01 * np.linalg.solve(np.eye(len(G)) - 0.99 * steps, Y)
    found = mg.propagate(G, LABELS, method, direction=direction, weight="amount")
    assert_allclose(found.scores, expected, atol=1e-6)


@given(networks(), ONE_WAY, st.sampled_from(["auto", "gfhf", "lnp"]))
def test_labels_and_paths_keep_to_the_arrows(G, direction, method):
    options = {"direction": direction, "weight": "amount"}
    H = G if direction == "forward" else G.reverse()
    reached = set(LABELS).union(*(nx.descendants(H, node) for node in LABELS))
    found = mg.propagate(G, LABELS, method, **options)
    assert set(np.flatnonzero(found.reached)) == reached
    assert [label is not None for label in found.labels] == found.reached.tolist()
    assert set().union(*mg.summary(G, LABELS, **options).unlabeled_components) == set(G) - reached
    why = mg.explain(G, LABELS, 3, method, **options)
    assert why.label == found.labels[3] and bool(why.sources) == (3 in reached)
    for source, path in why.paths.items():
        assert (path[0], path[-1]) == (source, 3) and nx.is_path(H, path)
    for name, share in why.class_shares.items():
        assert share == pytest.approx(found.probabilities[3, "ab".index(name)])


def test_shares_are_the_chances_of_a_walk_upstream():
    G = nx.DiGraph()
    G.add_weighted_edges_from([(0, 3, 1), (1, 4, 1), (2, 4, 3), (4, 3, 2), (5, 4, 4), (3, 1, 9)])
    why = mg.explain(G, LABELS, 3, "gfhf", direction="forward")
    assert why.sources == pytest.approx({0: 1 / 2, 1: 1 / 8, 2: 3 / 8})


def test_a_label_arrives_however_faint():
    G = nx.path_graph(1500, nx.DiGraph)
    G.add_edges_from((-node, node) for node in range(1, 1500))
    G.add_node("other")
    found = mg.propagate(G, {0: "b", "other": "a"}, direction="forward")
    assert set(found.labels[:1500]) == {"b"}
    assert mg.explain(G, {0: "b", "other": "a"}, 1499, direction="forward").sources == {0: 1}


def test_the_iteration_matches_a_dense_solve():
    W = nx.to_scipy_sparse_array(nx.gnm_random_graph(900, 5000, 0, directed=True), dtype=float)
    matrix, rhs = laplacian(W, 0.999), np.eye(900, 3) * [1, 0, 1]
    solver = AsymmetricSolver(matrix)
    assert not solver.factorizes
    assert_allclose(solver.solve(rhs), np.linalg.solve(matrix.toarray(), rhs), atol=1e-8)


def test_the_default_labels_a_graph_of_nearest_neighbours(digits):
    X, y = digits
    W, labels = kneighbors_graph(X, 30), dict(enumerate(y[:10]))
    right = [
        (mg.propagate(W, labels, method, direction="backward").labels == y).mean()
        for method in ("auto", "gfhf")
    ]
    assert right[0] > right[1] + 0.1


@pytest.mark.slow
@given(networks(), ONE_WAY)
def test_rank_is_pagerank_over_degree(G, direction):
    G = nx.DiGraph([edge for edge in G.edges() if edge[0] != edge[1]])
    H = G if direction == "forward" else G.reverse()
    found = mg.rank(G, 0, direction=direction)
    assert {node for node in found if found[node]} == nx.descendants(H, 0)
    if not nx.is_isomorphic(G, G.reverse()):
        # PageRank is the stationary distribution. Iterating to it would take thousands of steps.
        walk = nx.google_matrix(H, 0.99, {0: 1})
        stationary = np.linalg.solve(np.eye(len(H)) - walk.T + 1, np.ones(len(H)))
        peer = dict(zip(H, stationary, strict=True))
        ratios = [found[node] * G.degree[node] / peer[node] for node in found if found[node]]
        assert_allclose(ratios, ratios[:1] * len(ratios), rtol=1e-5)


def test_suggestions_are_upstream_of_what_is_unreached():
    G = nx.union(*(nx.bfs_tree(nx.balanced_tree(2, depth), 0) for depth in (4, 3)), rename="ab")
    assert mg.suggest_labels(G, 2, direction="forward") == ["a0", "b0"]
    assert mg.suggest_labels(G, 1, {"a0": "x"}, direction="forward") == ["b0"]
    assert G.out_degree[mg.suggest_labels(G, 1, direction="backward")[0]] == 0
    assert set(mg.suggest_labels(G, len(G), direction="forward")) == set(G)


def test_a_label_is_doubted_only_by_those_upstream():
    G = nx.disjoint_union(*[nx.complete_graph(4, nx.DiGraph)] * 2)
    G.add_edges_from((node, 8) for node in range(4))
    labels = list("aaaabbbbb")
    assert mg.suspect_labels(G, labels, direction="forward") == [8]
    assert 8 not in mg.suspect_labels(G, labels, direction="backward")


CALLS = {
    "adjacency": lambda G, **o: mg.adjacency(G, **o),
    "propagate": lambda G, **o: mg.propagate(G, LABELS, **o).write_to(G),
    "rank": lambda G, **o: mg.rank(G, 0, 1, **o),
    "summary": lambda G, **o: repr(mg.summary(G, LABELS, **o)),
    "compare": lambda G, **o: repr(mg.compare_graphs({1: G, 2: G.reverse()}, LABELS, **o)),
    "suggest": lambda G, **o: mg.suggest_labels(G, 2, LABELS, **o),
    "suspect": lambda G, **o: mg.suspect_labels(G, LABELS, **o),
    "layout": lambda G, **o: mg.layout(G, **o),
    "draw": lambda G, **o: mg.draw(G, LABELS, **o),
    "explanation": lambda G, **o: mg.draw_explanation(G, mg.explain(G, LABELS, 4, **o), **o),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_every_function_needs_and_takes_a_direction(call):
    G = nx.gnm_random_graph(12, 25, 0, directed=True)
    with pytest.raises(ValueError, match=r"both.*forward.*backward"):
        call(G)
    with pytest.raises(ValueError, match="No edge has the attribute 'amount'"):
        call(G, direction="both", weight="amount")
    for direction in "both", "forward", "backward":
        call(G, direction=direction, weight=None)
    plt.close("all")


def test_arrows_that_all_return_make_an_undirected_graph():
    G, labels = nx.karate_club_graph(), {0: "a", 33: "b"}
    expected = mg.propagate(G, labels, "poisson").scores
    for graph in G, G.to_directed(), nx.MultiGraph(G):
        assert_allclose(
            mg.propagate(graph, labels, "poisson", direction="forward").scores, expected
        )


def test_an_estimator_takes_a_multigraph_but_no_arrows():
    model, G = mg.GraphRegressor("precomputed"), nx.MultiGraph([(0, 1), (0, 1), (1, 2)])
    assert_array_equal(model.fit(G, {0: 0.0, 2: 3.0}).transduction_.round(9), [0, 1, 3])
    with pytest.raises(ValueError, match="direction='both'"):
        model.fit(nx.DiGraph(G), {0: 0.0})


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (nx.DiGraph([(0, 1)]), {"direction": "forward", "method": "poisson"}, "run both ways"),
        (nx.Graph([(0, 1)]), {"direction": "out"}, "direction must be one of"),
        (nx.Graph([(0, 1)]), {"weight": len}, "name of an edge attribute"),
        (nx.Graph([(0, 1, {"w": "x"})]), {"weight": "w"}, "must be a number"),
        (nx.MultiGraph([(0, 1, {"weight": w}) for w in (2, -1)]), {}, "negative"),
        (np.eye(2, k=1), {}, "direction='both'"),
        (np.eye(2), {"weight": "w"}, "only a NetworkX graph"),
        (-np.eye(2, k=1), {"direction": "both"}, "negative"),
    ],
)
def test_errors(graph, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mg.propagate(graph, {0: "a", 1: "b"}, **options)
