import base64
import html
import io
import json
import pickle
import re
import tracemalloc
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.datasets import make_blobs

import manifoldgraphs as mg


def html_of(page):
    return html.unescape(page._repr_html_())


def contents(*arguments, **options):
    page = html_of(mg.explore(*arguments, **options))
    return json.loads(re.search('application/json">(.*?)</script>', page)[1])


@pytest.fixture(scope="module")
def fitted():
    X, y = make_blobs(90, centers=3, cluster_std=1.5, random_state=0)
    labels = {row: "abc"[y[row]] for row in range(0, 90, 8)}
    return mg.GraphClassifier(method="gfhf").fit(X, labels), X, labels


def test_every_kind_of_source_shows_its_predictions(fitted):
    model, X, labels = fitted
    G, expected = mg.adaptive_graph(X), contents(model)
    assert [expected["classes"][code] for code in expected["codes"]] == model.transduction_.tolist()
    assert expected["labeled"] == list(labels)
    for given in [model.to_graph()], [G, mg.propagate(G, labels, "gfhf")], [mg.Campaign(model)]:
        found = contents(*given)
        for name in "classes", "codes", "labeled", "layouts", "neighbors":
            assert found[name] == expected[name]
        if len(given) == 2 or not isinstance(given[0], nx.Graph):
            assert found["sources"] == expected["sources"]
        else:  # A Graph does not say which method made its predictions, so the default explains.
            assert found["sources"][1][0] == next(iter(mg.explain(G, labels, 1).sources))
    found = contents(G, labels)
    assert [found["classes"][c] for c in found["codes"]] == mg.propagate(G, labels).labels.tolist()
    assert contents(mg.Campaign(X))["classes"] == contents(G)["classes"] == []


def test_a_models_page_is_made_without_a_copy_of_the_rows():
    X, y = make_blobs(1000, 2000, centers=3, random_state=0)
    model = mg.GraphClassifier(mg.KNNAffinity(5), method="gfhf").fit(X, dict(enumerate(y[:20])))
    model.to_frame()
    tracemalloc.start()
    try:
        mg.explore(model, pos=X[:, :2])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 2


def tags(n_rows):
    """A text for each row, by which `printed_sources` knows it."""
    return [f"<{row}>" for row in range(n_rows)]


def printed_sources(why):
    """The labelled rows that an explanation prints beside its own."""
    rows = map(int, re.findall(r"<(\d+)>", str(why)))
    return [row for row in rows if row != why.node]


def assert_named_as_by_explain(found, source):
    n_rows = len(found["names"])
    for row in set(range(n_rows)) - set(found["labeled"]):
        why = mg.explain(source, row, data=tags(n_rows))
        assert found["sources"][row] == printed_sources(why)
        assert next(iter(why.sources)) in found["sources"][row]
        shares = [100 * why.sources[source] for source in found["sources"][row]]
        np.testing.assert_allclose(found["shares"][row], shares, atol=0.7)


@pytest.mark.parametrize(
    ("method", "direction"),
    [
        *((name, "both") for name in ["auto", "gfhf", "lgc", "lnp", "poisson", "wnll", "mbo"]),
        *((name, "forward") for name in ["auto", "lnp"]),
    ],
)
def test_the_page_names_the_labels_that_explain_names(method, direction):
    G, rng = (
        nx.DiGraph(nx.connected_watts_strogatz_graph(24, 4, 0.3, seed=0)),
        np.random.default_rng(0),
    )
    nx.set_edge_attributes(G, {edge: rng.lognormal() for edge in G.edges}, "weight")
    labels = {row: "abc"[row % 3] for row in range(0, 24, 2)}
    result = mg.propagate(G, labels, method, direction=direction)
    found = contents(G, result, direction=direction)
    assert_named_as_by_explain(found, result)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*unreached")
@pytest.mark.parametrize("kind", [mg.GraphClassifier, mg.GraphRegressor])
def test_so_it_does_for_a_table_with_copies_and_unreached_rows(kind):
    X = np.random.default_rng(0).normal(size=(50, 3)) + 50 * (np.arange(50) >= 40)[:, None]
    X[30] = X[3]
    table = pd.DataFrame(X).assign(sign=np.where(X[:, 0] > 0, "plus", "minus"))
    model = kind(mg.KNNAffinity(5)).fit(table, {row: int(X[row, 1] > 0) for row in range(16)})
    assert not model.reached_.all()
    assert_named_as_by_explain(contents(model), model)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "value"),
    [("_inspection.shares._EXACT_WORK", 0), ("_learners.default.sample.SAMPLE_ROWS", 400)],
)
def test_so_it_nearly_does_on_the_paths_for_large_data(digits, monkeypatch, limit, value):
    monkeypatch.setattr(f"manifoldgraphs.{limit}", value)
    monkeypatch.setattr("manifoldgraphs._inspection.shares._SHARED_WORK", 0)
    model = mg.GraphClassifier().fit(digits[0][:600], dict(enumerate(digits[1][:100])))
    sources = contents(model, pos=np.zeros((600, 2)))["sources"]
    explanations = [mg.explain(model, row, data=tags(600)) for row in range(100, 600, 2)]
    same = [sources[why.node][0] == printed_sources(why)[0] for why in explanations]
    assert np.mean(same) >= 0.95


def test_a_models_own_texts_and_pictures_are_shown_without_being_told(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (30, 8, 8), np.uint8)
    paths = [tmp_path / f"{row}.png" for row in range(30)]
    for image, path in zip(pixels, paths, strict=True):
        Image.fromarray(image).save(path)
    table = pd.DataFrame({"note": [f"note <{row}> of a kind" for row in range(30)], "file": paths})
    encoder = {
        "note": lambda texts: [[len(text), text.count("1")] for text in texts],
        "file": lambda files: [np.ravel(Image.open(file))[:5] / 255 for file in files],
    }
    model = mg.GraphClassifier(encoder=encoder).fit(table, {0: "a", 11: "b"})
    found = contents(model)
    assert (found["text"], found["images"]) == (
        list(table.note),
        contents(model, images=paths)["images"],
    )
    assert [name for name, _ in contents(model, data=table)["columns"]] == ["file", "dimension"]
    for why in (
        mg.explain(model, 5),
        mg.explain(model, 5, data=table),
        *mg.explain(model, new=table[5:6]),
    ):
        assert str(why).count("note <5> of a kind") == 1
        assert f"note <{next(iter(why.sources))}>" in str(why)
        assert why._repr_html_().count("<img") == 3
        assert found["images"][5] in pickle.loads(pickle.dumps(why))._repr_html_()
    paths[5].unlink()
    with pytest.warns(UserWarning, match="no longer be read"):
        assert contents(model)["images"][4:6] == [found["images"][4], None]


def test_unreached_nodes_have_no_class_and_sources_follow_the_arrows():
    G = nx.DiGraph([("a", "b"), ("b", "c"), ("c", "d"), ("e", "c")])
    found = contents(G, {"a": "x", "d": "y"}, direction="forward")
    assert found["codes"] == [0, 0, 0, 1, -1]
    assert found["sources"] == [[], [0], [0], [], []]


@pytest.mark.parametrize("classes", [["a", "b"], [1, 2], [True, False]])
def test_a_suspect_label_comes_with_the_class_that_it_looks_like(classes):
    labels = dict(enumerate(classes[code] for code in [0, 1, 0, 0, 0, 1, 1, 1, 1, 1]))
    found = contents(nx.barbell_graph(5, 0), labels)
    row, given, others, _ = found["checks"][0]
    assert (found["suspects"], row, len(found["checks"])) == (1, 1, 10)
    assert [found["classes"][others], found["classes"][given]] == list(map(str, classes))


def test_directions_and_covariances_belong_to_their_rows_in_a_part_of_a_graph():
    X = np.random.default_rng(0).random((60, 2))
    G = mg.manifold_fitted_graph(X, 8, 3).subgraph(range(10, 60))
    found = contents(G, max_rows=40)
    rows = list(map(int, found["names"]))
    for row, ends, hundredths in zip(rows, found["directions"], found["hundredths"], strict=True):
        fit = G.nodes[row]["directions"]
        assert ends == [rows.index(end) if end in rows else None for end in fit.rows]
        np.testing.assert_allclose(hundredths, 100 * fit.coefficients, atol=0.5)
    G = mg.hellinger_graph(X)
    found, scale = contents(G), 1e5 / np.ptp(X, axis=0).max()
    for row, covariance in G.nodes(data="covariance"):
        deviations, entries = found["covariances"][found["covarianceOf"][row]]
        drawn = np.take(found["layouts"][0]["spreads"][found["covarianceOf"][row]], [0, 1, 3])
        np.testing.assert_allclose(entries, covariance, rtol=0.01)
        np.testing.assert_allclose(deviations, np.linalg.eigvalsh(covariance)[::-1] ** 0.5, 0.01)
        plain = np.cov(X[covariance.rows].T)[[0, 0, 1], [0, 1, 1]]
        np.testing.assert_allclose(drawn, scale**2 * plain, atol=1)


@pytest.mark.parametrize("name", ["confidence", "novelty", "labeled", "prediction", "row", "x"])
@pytest.mark.parametrize("value", ["high", 85, [1, 2], {"a": None}])
def test_an_attribute_may_have_a_name_that_the_page_uses(name, value):
    G = nx.path_graph(3)
    G.nodes[1][name] = value
    found = contents(G)
    assert ["", str(value), ""] in [cells for _, cells in found["columns"]]
    assert found["labeled"] == []


@pytest.mark.parametrize(
    ("n_columns", "dim", "shown"),
    [(1, None, [2]), (2, None, [2]), (3, None, [3]), (5, None, [2, 3]), (3, 2, [2]), (5, 2, [2])],
)
def test_the_maps_follow_the_data(n_columns, dim, shown):
    G = mg.knn_graph(np.random.default_rng(0).random((30, n_columns)))
    assert [len(layout["axes"]) for layout in contents(G, dim=dim)["layouts"]] == shown


def test_a_map_in_space_keeps_the_distances_of_the_data_or_of_the_given_positions():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(40, 3))
    wide = points @ np.linalg.qr(rng.normal(size=(9, 3)))[0].T
    placed = nx.path_graph(40)
    for name, axis in zip("xyz", points.T, strict=True):
        nx.set_node_attributes(placed, dict(enumerate(axis)), name)
    for found in (
        contents(mg.knn_graph(wide), dim=3),
        contents(mg.knn_graph(sparse.csr_array(wide)), dim=3),
        contents(nx.path_graph(40), pos=points),
        contents(placed),
    ):
        (layout,) = found["layouts"]
        ratios = pdist(np.transpose(layout["axes"])) / pdist(points)
        np.testing.assert_allclose(ratios, ratios.mean(), rtol=1e-3)


def test_tangents_are_drawn_only_where_the_map_keeps_directions():
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    G = mg.knn_graph(circle @ np.linalg.qr(np.random.default_rng(0).random((6, 2)))[0].T)
    flat, solid = contents(G)["layouts"]
    assert flat["tangents"] is None
    radii = np.transpose(solid["axes"]) - np.mean(solid["axes"], axis=1)
    for row, radius in enumerate(radii / np.linalg.norm(radii, axis=1, keepdims=True)):
        shape = np.take(solid["tangents"][str(row)], [[0, 1, 2], [1, 3, 4], [2, 4, 5]]) / 100
        assert np.trace(shape) == pytest.approx(1, abs=0.02)
        assert radius @ shape @ radius < 0.03
    G = mg.knn_graph(circle)
    assert len(contents(G, pos=circle)["layouts"][0]["tangents"]) == 60
    assert contents(G, pos=circle[:, ::-1])["layouts"][0]["tangents"] is None


def test_a_clusterer_and_its_graph_open_in_space_on_their_manifolds():
    X, _ = mg.datasets.make_surface_helix(400, random_state=0)
    parts = mg.ManifoldClustering(2).fit(X)
    G = parts.to_graph()
    found = contents(parts)
    assert (found["color"], found["classes"]) == ("column:manifold", [])
    assert dict(found["columns"]) == {
        "manifold": [str(label) for label in parts.labels_],
        "dimension": [str(dimension) for _, dimension in G.nodes(data="dimension")],
    }
    thin = [str(row) for row, dimension in G.nodes(data="dimension") if dimension in (1, 2)]
    assert list(found["layouts"][0]["tangents"]) == thin
    of_graph = contents(G)
    for name in "color", "classes", "layouts":
        assert of_graph[name] == found[name]


def test_spoiled_targets_have_no_part_in_the_values_that_are_suggested():
    X = np.random.default_rng(0).random((120, 2))
    spoiled = [3, 5, 11, 20]
    truth = 10 * X.sum(axis=1)
    model = mg.GraphRegressor().fit(X, dict(enumerate(truth[:40])) | dict.fromkeys(spoiled, 900))
    found = contents(model)
    assert set(spoiled) <= {row for row, *_ in found["checks"][: found["suspects"]]}
    rows, _, suggested, _ = map(list, zip(*found["checks"], strict=True))
    assert truth.min() < min(suggested) < max(suggested) < truth.max()
    assert np.abs(suggested - truth[rows]).mean() < 1


def test_text_may_be_named_and_tables_may_be_of_any_library(fitted):
    model, columns = fitted[0], {"note": [f"n{row}" for row in range(90)], "size": [None, 2.5] * 45}
    found = contents(model, data=pd.DataFrame(columns), text="note")
    assert found["text"] == columns["note"]
    assert found["columns"] == [["size", ["", "2.5"] * 45], ["dimension", ["2"] * 90]]
    assert contents(model, data=pl.DataFrame(columns), text="note") == found
    assert contents(nx.karate_club_graph(), text="club")["text"][0] == "Mr. Hi"


def test_a_sample_keeps_the_labels_and_the_least_sure_and_holds_no_other_row(fitted):
    model, _, labels = fitted
    text = [f"secret {row}." for row in range(90)]
    found, page = contents(model, text=text, max_rows=30), mg.explore(model, text=text, max_rows=30)
    rows = list(map(int, found["names"]))
    assert (len(rows), found["total"]) == (30, 90)
    assert {*labels, model.to_frame().confidence.idxmin()} <= set(rows)
    assert [row for row in range(90) if text[row] in html_of(page)] == rows
    assert {rows[source] for sources in found["sources"] for source in sources} <= set(labels)
    assert all(model.affinity_.adjacency_[rows[0], rows[end]] for end in found["neighbors"][0])
    assert len(contents(model, max_rows=1)["names"]) == len(labels)


def test_the_page_is_repeatable_and_small_in_print(fitted):
    page = mg.explore(fitted[0])
    assert html_of(page) == html_of(pickle.loads(pickle.dumps(mg.explore(fitted[0]))))
    assert len(repr(page)) < 100


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"text": "nothing"}, "names no column"),
        ({"text": np.zeros((90, 2))}, "one column"),
        ({"images": np.zeros((90, 7))}, "height, width"),
        ({"images": np.zeros((3, 4, 4))}, "3 entries for 90 rows"),
        ({"images": ["no-such.png"] * 90}, "image of row 0 cannot be read"),
        ({"pos": np.zeros((90, 3)), "dim": 2}, "pos is 3-D"),
        ({"dim": 4}, "2 or 3"),
        ({"color": "nothing"}, "Cannot colour by 'nothing'.*dimension"),
        ({"color": [1, 2]}, "color has 2 entries"),
        ({"max_rows": 0}, "max_rows"),
    ],
)
def test_bad_input_is_refused(fitted, options, words):
    with pytest.raises(ValueError, match=words):
        mg.explore(fitted[0], **options)


def test_a_table_too_large_for_a_page_is_refused():
    with pytest.raises(ValueError, match="fewer columns"):
        mg.explore(nx.empty_graph(4000), data=np.broadcast_to(0, (4000, 3000)))


def test_every_kind_of_image_gives_the_same_thumbnail(tmp_path):
    def shown(images):
        (uri,) = contents(nx.empty_graph(1), images=images)["images"]
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(uri.split(",")[1]))).convert("L"))

    pixels = (np.arange(36).reshape(6, 6) * 255 // 35).astype(np.uint8)
    Image.fromarray(pixels).save(path := tmp_path / "a.png")
    flat, rgb = pixels.reshape(1, -1), np.stack([pixels] * 3)
    for images in (
        *(pixels[None], pixels[None] / 255, flat, pd.DataFrame(flat), pl.DataFrame(flat)),
        *([rgb], [rgb.transpose(1, 2, 0)], [Image.fromarray(pixels)], [path.read_bytes()]),
        *([path], pd.Series([str(path)]), {0: path}, [Image.fromarray(pixels.astype("u2") * 257)]),
    ):
        np.testing.assert_array_equal(shown(images), pixels)
    assert shown([Image.new("CMYK", (400, 200))]).shape == (48, 96)


def test_the_scripts_and_styles_are_declared_as_package_data():
    package = Path(mg.__file__).parent
    declared = re.search("manifoldgraphs = (.*)", (package.parent / "setup.cfg").read_text())[1]
    shipped = {path for pattern in declared.split(", ") for path in package.glob(pattern)}
    assert shipped >= {
        path for kind in ("js", "css", "html") for path in package.rglob(f"*.{kind}")
    }
