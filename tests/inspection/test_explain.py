import pickle

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError

import manifoldgraphs as mg

METHODS = ["auto", "gfhf", "lgc", "lnp", "poisson"]
LABELS = {0: "a", 5: "b", 9: "a", 12: "c"}


def weighted_graph(seed, n=14):
    rng = np.random.default_rng(seed)
    G = nx.connected_watts_strogatz_graph(n, 4, 0.3, seed=seed)
    nx.set_edge_attributes(G, {edge: rng.lognormal() for edge in G.edges}, "weight")
    return G


def dense_harmonic_shares(W, labeled, node):
    free = np.setdiff1d(np.arange(len(W)), labeled)
    laplacian = np.diag(W.sum(axis=1)) - W
    hits = np.linalg.solve(laplacian[np.ix_(free, free)], W[np.ix_(free, labeled)])
    return hits[free.tolist().index(node)]


def shares_of(why, nodes):
    return np.array([why.sources.get(node, 0) for node in nodes])


@given(st.integers(0, 1000), st.sampled_from([1, 3, 7, 13]))
def test_gfhf_shares_equal_a_dense_solve(seed, node):
    G = weighted_graph(seed)
    expected = dense_harmonic_shares(nx.to_numpy_array(G), list(LABELS), node)
    why = mg.explain(G, LABELS, node, method="gfhf")
    np.testing.assert_allclose(shares_of(why, LABELS), expected, atol=1e-9)


def test_gfhf_shares_equal_a_dense_solve_on_digits(digits):
    X, y = digits
    G, labeled = mg.knn_graph(X, 10, annotate=False), list(range(40))
    why = mg.explain(G, dict(enumerate(y[:40])), 1000, method="gfhf")
    expected = dense_harmonic_shares(nx.to_numpy_array(G), labeled, 1000)
    np.testing.assert_allclose(shares_of(why, labeled), expected, atol=1e-6)


@pytest.mark.parametrize(("method", "power"), [("lgc", 0.5), ("lnp", 1.0)])
def test_diffusion_shares_equal_a_dense_inverse(method, power):
    G = weighted_graph(1)
    W = nx.to_numpy_array(G)
    degrees = W.sum(axis=1)
    step = degrees[:, None] ** -power * W * degrees ** (power - 1)
    expected = np.linalg.inv(np.eye(len(W)) - 0.8 * step)[3, list(LABELS)]
    why = mg.explain(G, LABELS, 3, method, alpha=0.8)
    np.testing.assert_allclose(shares_of(why, LABELS), expected / expected.sum(), atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("class_prior", [None, "uniform"])
def test_every_method_explains_the_prediction_that_propagate_made(method, class_prior):
    G = weighted_graph(2)
    result = mg.propagate(G, LABELS, method, class_prior=class_prior)
    for node in G:
        why = mg.explain(G, LABELS, node, method, class_prior=class_prior)
        assert why.label == result.labels[node]
        assert why.confidence == pytest.approx(result.probabilities[node].max())
        assert sum(why.sources.values()) == pytest.approx(1)
        assert list(why.sources.values()) == sorted(why.sources.values(), reverse=True)
        assert why.source_labels == {source: LABELS[source] for source in why.sources}
        for source in why.sources:
            assert nx.is_path(G, why.paths[source])
            assert (why.paths[source][0], why.paths[source][-1]) == (source, node)
        if method in ("gfhf", "lgc", "lnp"):
            by_class = [why.class_shares.get(name, 0) for name in result.classes]
            np.testing.assert_allclose(by_class, result.probabilities[node], atol=1e-9)
        elif method == "auto":
            assert next(iter(why.class_shares)) == why.label


@given(st.integers(0, 1000))
def test_the_path_is_the_likeliest_of_all_that_avoid_other_labels(seed):
    G, labels = weighted_graph(seed, 8), {0: "a", 4: "b"}

    def chance(walk):
        steps = nx.utils.pairwise(walk)
        return np.prod([G[u][v]["weight"] / G.degree(u, "weight") for u, v in steps])

    for source, path in mg.explain(G, labels, 2, "gfhf").paths.items():
        open_graph = G.subgraph(set(G) - set(labels) | {source})
        best = max(map(chance, nx.all_simple_paths(open_graph, 2, source)))
        assert chance(path[::-1]) == pytest.approx(best)


def test_a_source_behind_another_label_counts_only_where_the_method_passes_through():
    G, labels = nx.path_graph(4), {0: "a", 1: "b"}
    assert mg.explain(G, labels, 3, "gfhf").sources == {1: pytest.approx(1)}
    assert mg.explain(G, labels, 3, "lgc").paths[0] == [0, 1, 2, 3]


def test_an_edit_changes_the_next_explanation():
    G, labels = nx.path_graph("abcde"), {"a": 0, "e": 1}
    assert mg.explain(G, labels, "b", "gfhf").label == 0
    G["a"]["b"]["weight"] = 1e-3
    assert mg.explain(G, labels, "b", "gfhf").label == 1


def test_labelled_and_unreached_nodes():
    G = nx.Graph([(0, 1), (2, 3)])
    own, lost = mg.explain(G, {0: "a"}, 0), mg.explain(G, {0: "a"}, 3)
    assert (own.sources, own.paths) == ({0: 1}, {0: [0]})
    assert "was given" in str(own)
    assert (lost.label, lost.sources, lost.reached) == (None, {}, False)
    assert "no label reaches" in str(lost)


@pytest.mark.parametrize(
    "options", [{}, {"method": "lgc", "alpha": 0.5}, {"features": np.eye(14)[:, :5]}]
)
def test_a_result_is_explained_with_the_settings_that_made_it(options):
    G = weighted_graph(4)
    result, expected = mg.propagate(G, LABELS, **options), mg.explain(G, LABELS, 3, **options)
    assert mg.explain(G, result, 3) == mg.explain(result, 3) == expected
    stored = pickle.loads(pickle.dumps(result))
    with pytest.raises(ValueError, match="lacks its graph"):
        mg.explain(stored, 3)
    with pytest.raises(ValueError, match="'z' is not a node of the result"):
        mg.explain(nx.relabel_nodes(G, {1: "z"}), result, 3)
    if "features" in options:
        with pytest.raises(ValueError, match="cannot be made again"):
            mg.explain(G, stored, 3)
    else:
        assert mg.explain(G, stored, 3) == expected


def test_a_matrix_is_explained_like_its_graph():
    G = weighted_graph(3)
    assert mg.explain(mg.adjacency(G), LABELS, 3) == mg.explain(G, LABELS, 3)


def test_long_lists_and_paths_are_cut_in_the_text_and_escaped_in_html():
    G = nx.star_graph(12)
    nx.add_path(G, [0, *range(13, 30)])
    why = mg.explain(G, dict.fromkeys(range(1, 13), "<i>$x$"), 29, "gfhf")
    assert "4 more" in str(why)
    assert "(13 nodes)" in str(why)
    assert "<i>" not in why._repr_html_()
    assert "&lt;i&gt;<span>$</span>x" in why._repr_html_()


@pytest.mark.parametrize("method", METHODS)
def test_a_classifier_is_explained_with_its_own_labels_and_method(method):
    pd = pytest.importorskip("pandas")
    X = pd.DataFrame(np.random.default_rng(0).random((40, 2)), [f"r{i}" for i in range(40)])
    y = {"r0": "a", "r1": "b", "r2": "b"}
    model = mg.GraphClassifier(mg.KNNAffinity(), method=method).fit(X, y)
    why = mg.explain(model, "r7")
    assert why.label == model.transduction_[7]
    features = X if method == "auto" else None
    on_graph = mg.explain(model.to_graph(), y, "r7", method, features=features)
    assert why.sources == pytest.approx(on_graph.sources)
    assert why == mg.explain(model, node="r7") == mg.explain(model, y, "r7")


def test_a_classifiers_unreached_row_follows_the_nearest_reached_one():
    X, y = [[0], [1], [10], [11], [90], [91]], [0, -1, 1, -1, -1, -1]
    with pytest.warns(UserWarning, match="unreached"):
        model = mg.GraphClassifier(mg.KNNAffinity(1)).fit(X, y)
    why = mg.explain(model, 5)
    assert (why.label, why.reached, why.follows) == (1, False, 3)
    assert why.paths == {2: [2, 3], 0: [0]}
    assert "follows the nearest row, 3" in str(why)


def test_a_classifiers_copy_of_a_labelled_row_is_explained_by_that_row():
    X, y = [[0], [1], [2], [3], [2]], ["a", "a", None, "a", "b"]
    why = mg.explain(mg.GraphClassifier(mg.KNNAffinity(2), method="lgc").fit(X, y), 2)
    assert (why.label, why.sources) == ("b", {4: 1})


def test_bad_questions_are_refused():
    G, X, y = nx.path_graph(3), [[0], [1], [2]], [0, -1, 1]
    with pytest.raises(ValueError, match="'x' is not a node"):
        mg.explain(G, y, "x")
    with pytest.raises(TypeError, match=r"explain\(G, labels, node\)"):
        mg.explain(G, 1)
    with pytest.raises(NotFittedError):
        mg.explain(mg.GraphClassifier(), 0)
    with pytest.raises(NotFittedError):
        mg.explain(mg.KNNAffinity(), y, 0)
    with pytest.raises(TypeError, match="got ConstrainedKMeans"):
        mg.explain(mg.ConstrainedKMeans(2).fit(X), y, 0)
    model = mg.GraphClassifier().fit(X, y)
    assert mg.explain(model, node=1, method="lgc").method == "lgc"
    assert mg.explain(model, [1, -1, 0], 0).label == 1
