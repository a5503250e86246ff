"""The saved page in a real browser, with the network off."""

import csv
import io
from contextlib import contextmanager

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect
from sklearn.datasets import make_blobs

import manifoldgraphs as mg

CLASSES = ["<b>cat</b>", "=dog", "bird"]
ODD = [
    "</script><script>window.ran = 1</script><!--",
    "<img src=x onerror='window.ran = 1'> &amp; $data",
    "=SUM(A1:A9)",
    'a "quoted", line\nand 猫 🐈',
]
GRAPHICS_CARD = """
    const real = WebGLRenderingContext.prototype.getParameter;
    WebGLRenderingContext.prototype.getParameter = function (name) {
        return name === 0x9246 ? "A card" : real.call(this, name);  // UNMASKED_RENDERER_WEBGL
    };
"""


@contextmanager
def opened(browser, explorer, folder, script=""):
    explorer.save(folder / "map.html")
    page, faults = browser.new_page(offline=True, reduced_motion="reduce"), []
    page.set_default_timeout(60_000)
    page.add_init_script(script)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("request", lambda r: r.url.startswith(("file:", "data:", "blob:")) or faults.append(r))
    page.goto((folder / "map.html").as_uri())
    page.wait_for_selector("body[data-ready]")
    yield page
    page.close()
    assert not faults


@pytest.fixture(scope="module")
def case():
    X, y = make_blobs(300, 5, centers=3, cluster_std=1.5, random_state=0)
    names = [f"r{row}" for row in range(300)]
    labels = {names[row]: CLASSES[y[row]] for row in range(45)}
    labels["r0"] = CLASSES[(y[0] + 1) % 3]
    model = mg.GraphClassifier().fit(pd.DataFrame(X, names), labels)
    text = pd.Series([f"{'Even' if row % 2 == 0 else 'odd'} text" for row in range(300)], names)
    text.iloc[100:104] = ODD
    data = pd.DataFrame({"amount": -np.arange(300) / 7, "row": "@home"}, names)
    images = np.random.default_rng(0).random((300, 6, 6))
    return model, text, mg.explore(model, text=text[::-1], data=data, images=images)


@pytest.fixture(scope="module")
def shared_page(browser, case, tmp_path_factory):
    with opened(browser, case[2], tmp_path_factory.mktemp("page")) as page:
        yield page


@pytest.fixture
def page(shared_page):
    shared_page.keyboard.press("Escape")
    shared_page.keyboard.press("Escape")
    shared_page.click("#fit")
    return shared_page


def spot(page, row):
    box, (x, y) = page.locator("#plot").bounding_box(), page.evaluate(f"map.toScreen({row})")
    return box["x"] + x, box["y"] + y


def listed(page, where="#list"):
    return [name.removeprefix("row ") for name in page.locator(f"{where} .name").all_inner_texts()]


def downloaded(page):
    with page.expect_download() as event:
        page.click("#download")
    with open(event.value.path(), encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def has_color(page, rgb):
    page.evaluate(
        "async () => { for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame) }"
    )
    pixels = np.asarray(Image.open(io.BytesIO(page.locator("#plot").screenshot())).convert("RGB"))
    return (np.abs(pixels[60:-60].astype(int) - rgb).max(axis=2) < 30).sum() > 200


def test_hovering_shows_the_text_image_class_and_confidence(page, case):
    page.mouse.move(*spot(page, 200))
    row, tooltip = case[0].to_frame().loc["r200"], page.locator("#tooltip")
    for words in "r200", "Even text", row["prediction"], f"{row['confidence']:.0%}":
        expect(tooltip).to_contain_text(words)
    expect(tooltip.locator("img")).to_have_js_property("naturalWidth", 6)


def test_a_click_lists_and_marks_the_neighbours_and_the_labels_behind_a_row(page, case):
    page.mouse.click(*spot(page, 200))
    expect(page.locator("#detail .large")).to_contain_text("r200")
    weights = case[0].affinity_.adjacency_[[200]].toarray()[0]
    neighbors = [int(name[1:]) for name in listed(page, "#neighbors")]
    assert weights[neighbors].tolist() == sorted(weights, reverse=True)[:8]
    sources = listed(page, "#sources")
    assert sources[0] == mg.explain(case[0], "r200")._main_sources()[0]
    assert set(page.evaluate("map.marked")) == {200, *neighbors, *(int(s[1:]) for s in sources)}
    page.locator("#sources .row").first.click()
    assert listed(page, "#detail .large") == sources[:1]


def test_search_and_class_narrow_the_selection_that_is_downloaded(page, case):
    model, text, _ = case
    page.fill("#search", "EVEN")
    expect(page.locator("#count")).to_have_text("148 rows")
    page.click("#classes >> text=bird")
    wanted = model.to_frame()[(text == "Even text") & (model.transduction_ == "bird")]
    rows = downloaded(page)
    assert [row["row"] for row in rows] == wanted.index.tolist()
    np.testing.assert_allclose([float(r["confidence"]) for r in rows], wanted.confidence, atol=1e-4)
    page.click("#clear")
    page.fill("#search", "r29")
    expect(page.locator("#count")).to_have_text("11 rows")


def test_text_stays_text_on_the_page_and_in_the_file(page):
    for row, text in enumerate(ODD, 100):
        page.fill("#search", f"r{row}")
        expect(page.locator("#list .text")).to_have_text([text])
    assert page.locator("#classes .cut").all_inner_texts() == sorted(CLASSES)
    assert page.evaluate("window.ran") is None
    page.click("#clear")
    rows = downloaded(page)
    assert [row["text"] for row in rows[100:104]] == [*ODD[:2], f"'{ODD[2]}", ODD[3]]
    assert {row["prediction"] for row in rows} == {"<b>cat</b>", "'=dog", "bird"}
    assert (float(rows[1]["amount"]), rows[1]["row"], rows[1]["row_"]) == (-1 / 7, "r1", "'@home")


def test_the_least_sure_rows_and_the_suspect_labels_are_listed(page, case):
    page.click("text=Least sure")
    free = case[0].to_frame().query("not labeled").confidence
    np.testing.assert_allclose(free[listed(page)], free.nsmallest(60), atol=1e-4)
    page.click("text=Suspect labels")
    assert listed(page)[0] == "r0"
    worst = downloaded(page)[0]
    assert worst["given"] == worst["prediction"] != worst["proposed"] != ""


def test_the_map_pans_zooms_and_selects(page):
    (x, y), far = spot(page, 200), np.array(spot(page, 201))
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 40, y + 20, steps=4)
    page.mouse.up()
    np.testing.assert_allclose(spot(page, 201) - far, [40, 20], atol=2)
    unit = page.evaluate("map.unit")
    page.mouse.wheel(0, -120)
    page.wait_for_function(f"map.unit < {0.9 * unit}")
    page.click("#fit")
    page.click("#lasso")
    x, y = spot(page, 200)
    page.mouse.move(x - 25, y - 25)
    page.mouse.down()
    for dx, dy in (25, -25), (25, 25), (-25, 25), (-25, -25):
        page.mouse.move(x + dx, y + dy, steps=5)
    page.mouse.up()
    expect(page.locator("#clear")).to_be_visible()
    names = [row["row"] for row in downloaded(page)]
    assert "r200" in names
    assert np.abs([np.subtract(spot(page, name[1:]), (x, y)) for name in names]).max() < 28


def test_the_map_is_coloured_by_class_and_by_confidence(page):
    blue, yellow = (0, 114, 178), (253, 231, 37)
    assert has_color(page, blue)
    page.click("#colorings >> text=Confidence")
    assert has_color(page, yellow)
    assert not has_color(page, blue)
    page.click("#colorings >> text=Class")


def test_a_sample_says_so_and_draws_with_webgl(browser, case, tmp_path):
    with opened(browser, mg.explore(case[0], max_rows=200), tmp_path, GRAPHICS_CARD) as page:
        expect(page.locator("#sample")).to_contain_text("a sample of 200 rows")
        expect(page.locator("#summary")).to_have_text("300 rows · 3 classes · 45 labels")
        assert page.evaluate("map.plot.output_backend") == "webgl"
        assert has_color(page, (0, 114, 178))
        page.locator("#list .row").nth(50).click()
        assert has_color(page, (166, 205, 228))  # The same blue, behind the veil.


@pytest.mark.parametrize("kind", ["one node", "regressor"])
def test_pages_without_classes(browser, tmp_path, kind):
    X = np.arange(40.0)[:, None]
    source = (
        nx.empty_graph(1) if kind == "one node" else mg.GraphRegressor().fit(X, {0: 1.5, 39: 4})
    )
    with opened(browser, mg.explore(source), tmp_path) as page:
        expect(page.locator("#classes")).to_be_hidden()
        assert downloaded(page)[0].get("prediction") == (None if kind == "one node" else "1.5")
        page.mouse.click(*spot(page, 0))
        expect(page.locator("#neighbors")).to_be_visible()
