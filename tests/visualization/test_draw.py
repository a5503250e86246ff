import copy

import networkx as nx
import numpy as np
import pytest
from matplotlib import colormaps, pyplot
from matplotlib.colors import to_hex, to_rgb
from scipy.spatial.distance import pdist

import manifoldgraphs as mg


@pytest.fixture(autouse=True)
def _close_figures(monkeypatch):
    monkeypatch.setattr(pyplot, "show", lambda: pytest.fail("show was called"))
    yield
    pyplot.close("all")


def layers(ax, gid):
    return [layer for layer in ax.collections if layer.get_gid() == gid]


def spots(ax, gid):
    return {tuple(point) for layer in layers(ax, gid) for point in layer.get_offsets().tolist()}


def segments(ax, gid):
    return [line.tolist() for layer in layers(ax, gid) for line in layer.get_segments()]


def colors_by_x(ax):
    return {
        x: to_hex(color)
        for layer in layers(ax, "nodes") + layers(ax, "labeled")
        for (x, _), color in zip(
            layer.get_offsets(),
            np.broadcast_to(layer.get_facecolor(), (len(layer.get_offsets()), 4)),
            strict=True,
        )
    }


def legend(ax):
    box = ax.get_legend()
    pairs = zip(box.get_texts(), box.legend_handles, strict=True)
    return {text.get_text(): to_hex(handle.get_color()) for text, handle in pairs}


def on_a_line(G):
    nx.set_node_attributes(G, {node: np.array([node, 0.0]) for node in G}, "x")
    return G


@pytest.fixture
def case():
    G = on_a_line(nx.Graph([(0, 1), (1, 2), (2, 3), (4, 5)]))
    with pytest.warns(UserWarning, match="unreached"):
        return G, mg.propagate(G, {0: "cat", 3: "dog"}, "gfhf")


@pytest.mark.parametrize("written", [False, True])
def test_classes_labels_unreached_nodes_and_crossing_edges(case, written):
    G, result = case
    ax = mg.draw(result.write_to(G)) if written else mg.draw(G, result)
    key = legend(ax)
    assert list(key) == ["cat", "dog", "unreached", "labelled", "between classes"]
    assert key["cat"] != key["dog"]
    assert colors_by_x(ax) == {0: key["cat"], 1: key["cat"], 2: key["dog"], 3: key["dog"]}
    assert spots(ax, "labeled") == {(0, 0), (3, 0)}
    assert spots(ax, "unreached") == {(4, 0), (5, 0)}
    assert segments(ax, "cross-class edges") == [[[1, 0], [2, 0]]]
    assert len(segments(ax, "edges")) == 3


def test_plain_labels_are_shown_as_they_are(case):
    ax = mg.draw(case[0], {0: "cat", 3: "dog"})
    assert colors_by_x(ax)[1] == colors_by_x(ax)[2] == legend(ax)["no label"]
    assert spots(ax, "unreached") == {(4, 0), (5, 0)}
    assert not layers(mg.draw(case[0], list("aabbcc")), "labeled")
    assert len(spots(mg.draw(case[0], {}), "nodes")) == 6


def test_a_result_is_matched_to_a_reordered_part_of_its_graph(case):
    ax = mg.draw(on_a_line(nx.Graph([(3, 1)])), case[1])
    assert colors_by_x(ax) == {1: legend(ax)["cat"], 3: legend(ax)["dog"]}


def test_confidence_and_real_values_get_a_colour_bar(case):
    G, result = case
    ax = mg.draw(G, result, color="confidence")
    assert colors_by_x(ax)[1] == to_hex(colormaps["viridis"](1 / 3))
    assert ax.figure.axes[1].get_xlabel() == "confidence"
    ax = mg.draw(G, [0.5, 1.0, 1.5, 2.0, 2.5, np.nan])
    assert colors_by_x(ax)[4] == to_hex(colormaps["viridis"](1.0))
    assert colors_by_x(ax)[5] == legend(ax)["no label"]


def test_a_fitted_estimator_is_drawn_by_decision_set():
    X, y = mg.datasets.make_density_change(200, random_state=0)
    y[40:] = np.nan
    model = mg.MultiManifoldRegressor(n_sets=2).fit(X, y)
    ax = mg.draw(model, color="decision_set")
    found, key = colors_by_x(ax), legend(ax)
    assert [found[x] for x in X[:, 0]] == [key[f"set {s}"] for s in model.decision_sets_]
    assert len(spots(ax, "labeled")) == 40


def test_class_names_of_any_text_stay_text():
    names = ["_hidden", r"$\nosuchcommand$", "<b>&", 1, "1"]
    ax = mg.draw(on_a_line(nx.empty_graph(5)), names)
    ax.figure.canvas.draw()
    assert set(legend(ax)) == set(map(repr, names))
    ax = mg.draw(on_a_line(nx.empty_graph(4)), names[:4])
    ax.figure.canvas.draw()
    assert set(legend(ax)) == set(map(str, names[:4]))


@pytest.mark.parametrize(("engine", "dim"), [(None, 2), ("constrained", 2), ("own", 2), ("own", 3)])
def test_the_legend_fits_the_figure_beside_the_graph(case, engine, dim):
    ax = mg.draw(*case, dim=dim, ax=None if engine == "own" else pyplot.subplots(layout=engine)[1])
    figure, box = ax.figure, ax.get_legend()
    figure.canvas.draw()
    assert ax.bbox.x1 <= box.get_window_extent().x0 < box.get_window_extent().x1 <= figure.bbox.x1


def test_twenty_classes_have_a_legend_and_a_colour_each():
    key = legend(mg.draw(on_a_line(nx.empty_graph(20)), np.arange(20)))
    assert list(key) == list(map(str, range(20)))
    assert len(set(key.values())) == 20


@pytest.fixture
def crowd():
    """77 classes of 20 nodes, on a grid of 11 by 7."""
    y = np.arange(77).repeat(20)
    pos = np.column_stack(np.divmod(y, 7)) + np.random.default_rng(0).normal(0, 0.1, (len(y), 2))
    return nx.empty_graph(len(y)), [f"a rather long $name$ {code}" for code in y], pos


@pytest.mark.slow
@pytest.mark.parametrize(("size", "dim"), [(None, 2), ((6, 4), 2), (None, 3)])
def test_many_classes_are_named_on_the_picture_without_overlaps(crowd, size, dim):
    G, names, pos = crowd
    ax = mg.draw(G, names, pos=pos[:, [0, 1, 0][:dim]])
    if size:
        ax.figure.set_size_inches(size)
    ax.figure.canvas.draw()
    shown = [text for text in ax.texts if text.get_visible()]
    boxes = [text.get_window_extent() for text in shown]
    assert list(legend(ax)) == ["77 classes"]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert len(shown) > 20
    if dim == 2 and not size:
        assert {text.get_text() for text in shown} == set(names)
        gaps = [text.get_position() - pos[names.index(text.get_text())] for text in shown]
        assert np.abs(gaps).max() < 1


def test_neighbouring_classes_get_colours_that_differ(crowd):
    G, names, pos = crowd
    found = colors_by_x(mg.draw(G, names, pos=pos))
    grid = np.array([to_rgb(found[x]) for x in pos[::20, 0]]).reshape(11, 7, 3)
    assert min(np.linalg.norm(np.diff(grid, axis=a), axis=2).min() for a in (0, 1)) > 0.25


def test_a_name_stands_on_the_main_cluster_of_a_split_class():
    split = [[0, 0], [0, 1], [1, 0], [50, 0], [50, 1], [25, 0]]
    others = [[x, 30] for x in range(20)]
    ax = mg.draw(
        nx.empty_graph(26), ["split"] * 6 + list("abcdefghijklmnopqrst"), pos=split + others
    )
    (name,) = [text for text in ax.texts if text.get_text() == "split"]
    assert list(name.get_position()) in split[:3]


def test_many_edges_between_classes_recede_and_a_few_stand_out(case):
    G = nx.random_geometric_graph(400, 0.1, seed=0)
    ax = mg.draw(G, np.arange(400) % 2, pos=dict(G.nodes("pos")))
    (many,), (nodes,) = layers(ax, "cross-class edges"), layers(ax, "nodes")
    (few,) = layers(mg.draw(*case), "cross-class edges")
    assert many.get_zorder() < nodes.get_zorder() < few.get_zorder()
    assert many.get_color()[:, 3].max() <= 0.6 < few.get_color()[0, 3]


def test_novelty_is_coloured_from_zero_to_one():
    G = on_a_line(nx.path_graph(2))
    nx.set_node_attributes(G, {0: 0.0, 1: 0.5}, "novelty")
    assert colors_by_x(mg.draw(G, color="novelty"))[1] == to_hex(colormaps["plasma_r"](0.5))


# Machado, Oliveira and Fernandes (2009): protanopia and deuteranopia, on linear RGB.
@pytest.mark.parametrize(
    "vision",
    [
        np.eye(3),
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    ],
)
@pytest.mark.parametrize("n_classes", [6, 10])
def test_colours_stay_apart_for_colour_blind_readers(vision, n_classes):
    key = legend(mg.draw(on_a_line(nx.empty_graph(n_classes)), np.arange(n_classes)))
    linear = np.array([to_rgb(key[str(code)]) for code in range(n_classes)]) ** 2.2
    seen = np.clip(linear @ np.transpose(vision), 0, 1) ** (1 / 2.2)
    assert pdist(seen).min() > 0.1


def test_thinning_keeps_the_strongest_edges_and_says_so():
    G = on_a_line(nx.path_graph(41))
    nx.set_edge_attributes(G, {(u, v): 1 if u % 2 else 1e-3 for u, v in G.edges}, "weight")
    ax = mg.draw(G, [0] * 21 + [1] * 20, max_edges=12)
    assert "12 of 40 edges" in legend(ax)
    assert [line[0][0] % 2 for line in segments(ax, "edges")] == [1] * 11
    assert segments(ax, "cross-class edges") == [[[20, 0], [21, 0]]]
    assert len(segments(mg.draw(G, max_edges=None), "edges")) == 40
    assert not segments(mg.draw(G, max_edges=0), "edges")


def test_edges_drawn_in_batches_are_the_same_edges():
    ax = mg.draw(on_a_line(nx.path_graph(2500)))
    (layer,) = layers(ax, "edges")
    strokes = np.vstack([path.vertices for path in layer.get_paths()])[:, 0].reshape(-1, 3)
    assert len(layer.get_paths()) < 100
    assert np.isnan(strokes[:, 2]).all()
    assert sorted(strokes[:2499, :2].tolist()) == [[u, u + 1] for u in range(2499)]
    assert np.isnan(strokes[2499:]).all()


def test_a_large_graph_is_a_few_collections_and_no_class_hides_the_other():
    rng, G = np.random.default_rng(0), nx.path_graph(30_000)
    ax = mg.draw(G, np.repeat([0, 1], 15_000), pos=rng.normal(size=(30_000, 2)), max_edges=10)
    assert len(ax.collections) <= 3
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[..., :3] / 255
    colors = [to_rgb(legend(ax)[name]) for name in ("0", "1")]
    areas = [(np.abs(pixels - color).sum(axis=2) < 0.3).sum() for color in colors]
    assert 0.7 < areas[0] / areas[1] < 1.4


def test_given_axes_and_positions_are_used_and_the_graph_is_unchanged():
    G = nx.path_graph(3)
    before, pos = copy.deepcopy(G), {0: (0, 0, 0), 1: (1, 2, 3), 2: (2, 0, 1)}
    ax = pyplot.figure().add_subplot(projection="3d")
    assert mg.draw(G, list("aab"), pos=pos, ax=ax, legend=False) is ax
    ax.figure.canvas.draw()
    assert set(zip(*layers(ax, "nodes")[0]._offsets3d, strict=True)) == set(pos.values())
    assert ax.get_legend() is None
    assert mg.draw(G, dim=3).name == "3d"
    assert nx.utils.graphs_equal(G, before)


@pytest.mark.parametrize("n_nodes", [0, 1, 2])
@pytest.mark.parametrize("dim", [2, 3])
def test_tiny_graphs(n_nodes, dim):
    ax = mg.draw(nx.path_graph(n_nodes), dim=dim)
    ax.figure.canvas.draw()
    assert sum(len(layer.get_offsets()) for layer in layers(ax, "nodes")) == n_nodes


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"color": "size"}, "no node has that attribute"),
        ({"color": "confidence"}, "result of propagate"),
        ({"color": "x"}, "one number or name a node"),
        ({"dim": 4}, "dim must be 2 or 3"),
        ({"dim": 3, "pos": np.zeros((2, 2))}, "dim is 3-D and pos is 2-D"),
        ({"pos": [[0, 0], [0, np.nan]]}, "finite"),
        ({"labels": {9: "a"}}, "name 9"),
        ({"max_edges": -1}, "max_edges"),
    ],
)
def test_bad_options_are_refused_before_a_figure_opens(options, words):
    with pytest.raises(ValueError, match=words):
        mg.draw(on_a_line(nx.path_graph(2)), **options)
    assert not pyplot.get_fignums()


def test_directions_show_the_candidates_and_the_choice():
    X = np.random.default_rng(0).random((30, 2))
    G = mg.manifold_fitted_graph(X, 8, 3)
    for node in range(8):
        fit, ax = G.nodes[node]["directions"], mg.draw_directions(G.subgraph([node]), node)
        assert spots(ax, "node") == {tuple(X[node])}
        assert spots(ax, "chosen") == set(map(tuple, X[fit.rows[fit.coefficients > 0]]))
        everything = spots(ax, "chosen") | spots(ax, "negative") | spots(ax, "candidates")
        assert everything == set(map(tuple, X[fit.candidates]))
    with pytest.raises(ValueError, match="has no directions"):
        mg.draw_directions(mg.knn_graph(X), 0)


@pytest.mark.slow
@pytest.mark.parametrize("dim", [2, 3])
def test_coefficients_cover_neither_each_other_nor_their_rows(dim):
    X = np.random.default_rng(0).normal(size=(60, 20))
    G = mg.manifold_fitted_graph(X, 30, 14)
    for node in range(3):
        ax = mg.draw_directions(G, node, dim=dim)
        ax.figure.canvas.draw()
        boxes = [text.get_window_extent() for text in ax.texts if text.get_visible()]
        assert len(boxes) == 14
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)
        if dim == 2:
            marks = ax.transData.transform(list(spots(ax, "chosen") | spots(ax, "node")))
            assert not any(box.count_contains(marks) for box in boxes)


def test_a_confidence_in_words_is_drawn_as_any_other_attribute():
    G = nx.path_graph(2)
    nx.set_node_attributes(G, {0: "high", 1: "low"}, "confidence")
    assert {"high", "low"} <= set(legend(mg.draw(G, color="confidence")))


@pytest.mark.parametrize("as_array", [False, True])
def test_an_ellipse_lies_at_the_stated_mahalanobis_distance(as_array):
    X = np.random.default_rng(0).random((80, 2)) * [5, 1]
    G = mg.hellinger_graph(X)
    covariance = np.asarray(G.nodes[4]["covariance"])
    if as_array:
        G.nodes[4]["covariance"] = covariance
    (ring,) = segments(mg.draw_covariances(G, nodes=[4], n_std=3), "ellipses")
    offsets = ring - X[4]
    np.testing.assert_allclose((offsets @ np.linalg.inv(covariance) * offsets).sum(axis=1), 9)


def test_ellipses_and_directions_are_projected_from_many_dimensions():
    X = np.random.default_rng(0).random((80, 7))
    G = mg.hellinger_graph(X)
    assert len(segments(mg.draw_covariances(G, nodes=9), "ellipses")) == 9
    ax = mg.draw_covariances(G, nodes=9, dim=3)
    ax.figure.canvas.draw()
    assert len(segments(ax, "ellipses")) == 27
    fitted = mg.manifold_fitted_graph(X, metric="cosine")
    ax = mg.draw_directions(fitted, 0, dim=3)
    ax.figure.canvas.draw()
    assert len(ax.texts) == len(fitted.nodes[0]["directions"])
    with pytest.raises(ValueError, match="x and covariance"):
        mg.draw_covariances(fitted)
    with pytest.raises(ValueError, match="99 is not a node"):
        mg.draw_covariances(G, nodes=[99])
    with pytest.raises(ValueError, match="a count or a list"):
        mg.draw_covariances(G, nodes="all")


@pytest.mark.slow
@pytest.mark.parametrize("dim", [2, 3])
def test_an_explanation_shows_its_paths_in_the_colours_of_draw(dim):
    G = on_a_line(nx.path_graph(5))
    G.add_node(9, x=np.array([9.0, 0]))
    labels = {0: "$b^$", 4: "_c", 9: "#a"}
    why = mg.explain(G, labels, 1, "gfhf")
    ax, key = mg.draw_explanation(G, why, dim=dim), legend(mg.draw(G, labels))
    ax.figure.canvas.draw()
    assert legend(ax) == {"$b^$: 75%": key["$b^$"], "_c: 25%": key["_c"], "node 1": "#222222"}
    assert ax.get_title() == "Why node 1 is $b^$"
    flat = mg.draw_explanation(G, why)
    assert [[x for x, _ in line] for line in segments(flat, "path")] == [[4, 3, 2, 1], [0, 1]]
    assert spots(mg.draw_explanation(G, why, n_sources=1), "source") == {(0, 0)}


def test_an_explanation_of_an_unreached_node_or_another_graph(case):
    G = case[0]
    assert "no label reaches" in mg.draw_explanation(G, mg.explain(G, {0: "a"}, 5)).get_title()
    with pytest.raises(ValueError, match="5 is not a node"):
        mg.draw_explanation(nx.path_graph(2), mg.explain(G, {0: "a"}, 5))


@pytest.mark.parametrize("n_columns", [2, 10])
def test_strokes_run_along_the_manifold(n_columns):
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    G = mg.knn_graph(circle @ np.linalg.qr(np.random.default_rng(0).random((n_columns, 2)))[0].T)
    ax = mg.draw(G, color="dimension", tangents=12)
    strokes = np.array(segments(ax, "tangents"))
    middles = strokes.mean(axis=1)
    steps = strokes[:, 1] - strokes[:, 0]
    assert len(strokes) == 12
    np.testing.assert_allclose(np.linalg.norm(middles, axis=1), 1)
    np.testing.assert_allclose(np.linalg.norm(steps, axis=1), 0.1, rtol=1e-3)
    assert abs((middles * steps).sum(axis=1)).max() < 0.005
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["1", "tangent"]


def test_tangents_that_cannot_be_drawn_are_refused():
    X = np.random.default_rng(0).random((30, 2))
    with pytest.raises(ValueError, match="must carry x and tangent"):
        mg.draw(mg.knn_graph(X, annotate=False), tangents=True)
    with pytest.raises(ValueError, match="leave out pos"):
        mg.draw(mg.knn_graph(X), tangents=True, pos=X)
    with pytest.raises(ValueError, match="tangents"):
        mg.draw(mg.knn_graph(X), tangents=-1)


def test_a_ring_stands_out_from_every_class():
    G = on_a_line(nx.path_graph(11))
    ax = mg.draw(G, dict(enumerate("abcdefghij")))
    assert "#000000" in colors_by_x(ax).values()
    assert len(spots(ax, "labeled")) == 10
    for layer in layers(ax, "labeled"):
        contrast = np.abs(layer.get_facecolor() - layer.get_edgecolor())[:, :3].mean(axis=1)
        assert contrast.min() > 0.2


def test_the_legend_names_what_dashed_edges_join():
    X = np.random.default_rng(0).random((60, 2))
    parts = mg.ManifoldClustering(2).fit(X)
    assert "between clusters" in legend(mg.draw(parts))
    assert "between manifolds" in legend(mg.draw(parts.to_graph(), color="manifold"))
    assert "between classes" in legend(mg.draw(parts, parts.labels_))
    assert "between colours" in legend(mg.draw(nx.karate_club_graph(), color="club"))
