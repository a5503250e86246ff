import base64
import io
import json
import pickle
import re
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image
from sklearn.datasets import make_blobs

import manifoldgraphs as mg
from manifoldgraphs._report.thumbnails import Thumbnails


def contents(*arguments, **options):
    page = mg.explore(*arguments, **options)._html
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
        for name in "classes", "codes", "labeled", "x", "sources", "neighbors":
            assert found[name] == expected[name]
    found = contents(G, labels)
    assert [found["classes"][c] for c in found["codes"]] == mg.propagate(G, labels).labels.tolist()
    assert contents(mg.Campaign(X))["classes"] == contents(G)["classes"] == []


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
        deviations, drawn, entries = found["covariances"][found["covarianceOf"][row]]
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


def test_edges_keep_their_arrows_and_attributes():
    G = nx.MultiDiGraph([(0, 1, {"kind": "cites"}), (1, 0, {"weight": 2}), (0, 1, {"year": 2020})])
    assert contents(G, direction="both")["edges"][0] == ["→ kind cites; → year 2020; ← weight 2"]


def test_text_may_be_named_and_tables_may_be_of_any_library(fitted):
    model, columns = fitted[0], {"note": [f"n{row}" for row in range(90)], "size": [None, 2.5] * 45}
    found = contents(model, data=pd.DataFrame(columns), text="note")
    assert (found["text"], found["columns"]) == (columns["note"], [["size", ["", "2.5"] * 45]])
    assert contents(model, data=pl.DataFrame(columns), text="note") == found
    assert contents(nx.karate_club_graph(), text="club")["text"][0] == "Mr. Hi"


def test_a_sample_keeps_the_labels_and_the_least_sure_and_holds_no_other_row(fitted):
    model, _, labels = fitted
    text = [f"secret {row}." for row in range(90)]
    found, page = contents(model, text=text, max_rows=30), mg.explore(model, text=text, max_rows=30)
    rows = list(map(int, found["names"]))
    assert (len(rows), found["total"]) == (30, 90)
    assert {*labels, model.to_frame().confidence.idxmin()} <= set(rows)
    assert [row for row in range(90) if text[row] in page._html] == rows
    assert {rows[source] for sources in found["sources"] for source in sources} <= set(labels)
    assert all(model.affinity_.adjacency_[rows[0], rows[end]] for end in found["neighbors"][0])
    assert len(contents(model, max_rows=1)["names"]) == len(labels)


def test_the_page_is_repeatable_and_small_in_print(fitted):
    page = mg.explore(fitted[0])
    assert page._html == pickle.loads(pickle.dumps(mg.explore(fitted[0])))._html
    assert len(repr(page)) < 100


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"text": "nothing"}, "names no column"),
        ({"text": np.zeros((90, 2))}, "one column"),
        ({"images": np.zeros((90, 7))}, "height, width"),
        ({"images": np.zeros((3, 4, 4))}, "3 entries for 90 rows"),
        ({"images": ["no-such.png"] * 90}, "image of row 0 cannot be read"),
        ({"pos": np.zeros((90, 3))}, "pos is 3-D"),
        ({"max_rows": 0}, "max_rows"),
        ({"data": np.broadcast_to(0, (90, 120_000))}, "fewer columns"),
    ],
)
def test_bad_input_is_refused(fitted, options, words):
    with pytest.raises(ValueError, match=words):
        mg.explore(fitted[0], **options)


def test_every_kind_of_image_gives_the_same_thumbnail(tmp_path):
    def shown(images):
        uri = Thumbnails.read(images, range(1)).uri(0, 96)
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
