"""The saved page in a real browser, with the network off."""

import csv
import io
import re
from contextlib import contextmanager

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect
from scipy.spatial.distance import pdist
from sklearn.datasets import load_diabetes, make_blobs

import manifoldgraphs as mg

CLASSES = ["<b>cat</b>", "=dog", "big_bird"]
ODD = [
    "</script><script>window.ran = 1</script><!--",
    "<img src=x onerror='window.ran = 1'> &amp; $data",
    "=SUM(A1:A9)",
    'a "quoted", line\nand 猫 🐈',
]
PHONE = {"viewport": {"width": 390, "height": 740}, "has_touch": True, "is_mobile": True}
PAINTED = "async () => { for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame) }"

pytestmark = pytest.mark.slow


@contextmanager
def new_tab(browser, **device):
    """A tab that must meet no error, and ask the network for nothing."""
    page = browser.new_page(offline=True, reduced_motion="reduce", **device)
    page.set_default_timeout(20_000)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("request", lambda r: r.url.startswith(("file:", "data:", "blob:")) or faults.append(r))
    yield page
    page.close()
    assert not faults


def load(tab, explorer, folder):
    explorer.save(folder / "map.html")
    tab.goto((folder / "map.html").as_uri())
    tab.wait_for_selector("body[data-ready]")
    return tab


@pytest.fixture(scope="module")
def spare_tab(browser):
    with new_tab(browser) as tab:
        yield tab


@pytest.fixture
def show(spare_tab, tmp_path):
    """Open an explorer. Tests share the tab, since a new one costs more than the page in it."""
    return lambda explorer: load(spare_tab, explorer, tmp_path)


@pytest.fixture(scope="module")
def case():
    X, y = make_blobs(300, 5, centers=3, cluster_std=1.5, random_state=0)
    names = [f"r{row}" for row in range(300)]
    labels = {names[row]: CLASSES[y[row]] for row in range(45)}
    labels["r0"] = CLASSES[(y[0] + 1) % 3]
    model = mg.GraphClassifier().fit(pd.DataFrame(X, names), labels)
    text = pd.Series([f"{'Even' if row % 2 == 0 else 'odd'} text" for row in range(300)], names)
    text.iloc[100:104] = ODD
    text.iloc[105] = "İİİ İzmir kebab"
    text.iloc[107] = "word " * 4000 + "needle"
    text.iloc[109] = "a café (open) for a check-up"
    data = pd.DataFrame({"amount": -np.arange(300) / 7, "row": "@home"}, names)
    data = data.assign(**{f"c{column}": "-" for column in range(30)})
    images = np.random.default_rng(0).random((300, 6, 6))
    return model, text, mg.explore(model, text=text[::-1], data=data, images=images)


@pytest.fixture(scope="module")
def crossing():
    """A line through a plane, with each row's true manifold, and its page."""
    plane = [(x, y, 0) for x in range(-6, 7) for y in range(-6, 7)]
    line = [(0.5, 0.5, z) for z in np.linspace(-10, 10, 60)]
    G = mg.knn_graph(np.array(plane + line, float))
    nx.set_node_attributes(G, {row: int(row >= len(plane)) for row in G}, "manifold")
    return G, mg.explore(G)


@pytest.fixture(scope="module")
def shared_page(browser, case, tmp_path_factory):
    with new_tab(browser) as tab:
        yield load(tab, case[2], tmp_path_factory.mktemp("page"))


@pytest.fixture
def page(shared_page):
    shared_page.keyboard.press("Escape")
    shared_page.keyboard.press("Escape")
    shared_page.click("#fit")
    return shared_page


def spot(page, row):
    box = page.locator("#plot").bounding_box()
    x, y = page.evaluate(f"view.spotOf({row})")
    return box["x"] + x, box["y"] + y


def listed(page, where="#list"):
    return [name.removeprefix("row ") for name in page.locator(f"{where} .name").all_inner_texts()]


def downloaded(page):
    with page.expect_download() as event:
        page.click("#download")
    with open(event.value.path(), encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def has_color(page, rgb):
    page.evaluate(PAINTED)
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
    assert weights[neighbors].tolist() == sorted(weights[weights > 0], reverse=True)
    sources = listed(page, "#sources")
    why = mg.explain(case[0], "r200", data=[f"<r{row}>" for row in range(300)])
    assert sources == [name for name in re.findall(r"<(r\d+)>", str(why)) if name != "r200"]
    assert set(page.evaluate("map.marked")) == {200, *neighbors, *(int(s[1:]) for s in sources)}
    page.locator("#sources .row").first.click()
    assert listed(page, "#detail .large") == sources[:1]


def test_search_and_class_narrow_the_selection_that_is_downloaded(page, case):
    model, text, _ = case
    page.fill("#search", "EVEN")
    expect(page.locator("#count")).to_have_text("148 rows")
    page.click("#categories >> text=big_bird")
    wanted = model.to_frame()[(text == "Even text") & (model.transduction_ == "big_bird")]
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
    assert page.locator("#categories .answer").all_inner_texts() == sorted(CLASSES)
    assert page.evaluate("window.ran") is None
    page.click("#clear")
    rows = downloaded(page)
    assert [row["text"] for row in rows[100:104]] == [*ODD[:2], f"'{ODD[2]}", ODD[3]]
    assert {row["prediction"] for row in rows} == {"<b>cat</b>", "'=dog", "big_bird"}
    assert (float(rows[1]["amount"]), rows[1]["row"], rows[1]["row_"]) == (-1 / 7, "r1", "'@home")


def test_the_least_sure_rows_and_the_suspect_labels_are_listed(page, case):
    page.click("text=Least sure")
    free = case[0].to_frame().query("not labeled").confidence
    np.testing.assert_allclose(free[listed(page)], free.nsmallest(60), atol=1e-4)
    page.click("text=Suspect labels")
    assert listed(page)[0] == "r0"
    worst = downloaded(page)[0]
    assert worst["given"] == worst["prediction"] != worst["proposed"] != ""


def test_the_map_pans_and_zooms(page):
    (x, y), far = spot(page, 200), np.array(spot(page, 201))
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 40, y + 20, steps=4)
    page.mouse.up()
    np.testing.assert_allclose(spot(page, 201) - far, [40, 20], atol=2)
    unit = page.evaluate("view.unit")
    page.mouse.wheel(0, -120)
    page.wait_for_function(f"view.unit < {0.9 * unit}")


def test_each_lasso_selects_its_own_rows(page):
    page.click("#lasso")
    across = page.evaluate("[...view.x]")
    for row in np.argmin(across), np.argmax(across):
        lasso(page, row)
    page.click("#pan")


def lasso(page, row):
    x, y = spot(page, row)
    page.mouse.move(x - 25, y - 25)
    page.mouse.down()
    for dx, dy in (25, -25), (25, 25), (-25, 25), (-25, -25):
        page.mouse.move(x + dx, y + dy, steps=5)
    page.mouse.up()
    expect(page.locator("#clear")).to_be_visible()
    names = [row["row"] for row in downloaded(page)]
    assert f"r{row}" in names
    assert np.abs([np.subtract(spot(page, name[1:]), (x, y)) for name in names]).max() < 28


def test_the_map_is_coloured_by_class_and_by_confidence(page):
    blue, yellow = (0, 114, 178), (253, 231, 37)
    assert has_color(page, blue)
    page.select_option("#coloring", label="Confidence")
    assert has_color(page, yellow)
    assert not has_color(page, blue)
    page.select_option("#coloring", label="Class")


def test_a_sample_says_so(show, case):
    page = show(mg.explore(case[0], pos=np.zeros((300, 2)), max_rows=200))
    expect(page.locator("#sample")).to_contain_text("a sample of 200 rows")
    expect(page.locator("#summary")).to_have_text("300 rows · 3 classes · 45 labels")


@pytest.mark.parametrize(
    ("query", "match", "first"),
    [
        ("-0.71429", "-0.71429", "r5"),  # As it is shown.
        ("0.7142857", "0.7142857", "r5"),  # As it is stored.
        ("KEBAB", "kebab", "r105"),
        ("izmir", "İzmir", "r105"),
        ("needle", "needle", "r107"),
        ("cafe (OPEN", "café (open", "r109"),
        ("check_up", "check-up", "r109"),
    ],
)
def test_a_search_marks_its_match(page, query, match, first):
    page.fill("#search", query)
    expect(page.locator("#list mark").first).to_have_text(match)
    assert listed(page)[0] == first
    page.locator("#list .row").first.click()
    expect(page.locator("#detail mark").first).to_be_in_viewport()


def test_a_search_finds_a_class_by_its_name(page, case):
    page.fill("#search", "big  BIRD")
    n_birds = (case[0].transduction_ == "big_bird").sum()
    expect(page.locator("#count")).to_have_text(f"{n_birds} rows")
    expect(page.locator("#list .answer mark").first).to_have_text("big_bird")


def test_every_label_is_listed_with_the_most_doubtful_first(page, case):
    page.click("#tabs >> text='Labels'")
    names, suspects = listed(page), mg.suspect_labels(case[0])
    assert names[: len(suspects)] == suspects
    assert sorted(names) == sorted(f"r{row}" for row in range(45))
    agreed = re.findall(r"agree \((\d+)%", page.inner_text("#list"))
    assert len(agreed) > 30
    assert agreed == sorted(agreed, key=int)


@pytest.mark.parametrize("title", ["Least sure", "Most novel"])
def test_the_lists_run_on(page, title):
    page.click(f"text={title}")
    page.click("#list > .link")
    assert len(listed(page, "#list > .row")) == len(downloaded(page)) == 255


def test_a_rows_columns_and_reasons_stay_in_view_beside_a_long_text(page):
    page.evaluate("update({ focus: 107 })")
    for part in "#detail .large .text", "#columns dt", "#sources .row":
        expect(page.locator(part).first).to_be_in_viewport(ratio=1)


def test_the_keyboard_follows_a_row_in_and_out(page):
    card = page.locator("#list .row").nth(50)
    card.press("Enter")
    expect(page.locator("#back")).to_be_focused()
    page.locator("#neighbors .row").first.press("Enter")
    expect(page.locator("#back")).to_be_focused()
    page.keyboard.press("Enter")
    expect(card).to_be_focused()


def test_a_dark_theme_darkens_the_page_and_the_map(page):
    page.emulate_media(color_scheme="dark")
    page.evaluate(PAINTED)
    assert np.median(Image.open(io.BytesIO(page.screenshot())).convert("L")) < 40
    assert has_color(page, (230, 159, 0))
    page.emulate_media(color_scheme="light")


def test_each_class_without_a_label_is_a_group_and_lone_labels_go_unchecked(show):
    X, y = make_blobs([200, 200, 200, 60, 60], 8, random_state=0)
    with pytest.warns(UserWarning, match="unreached"):
        model = mg.GraphClassifier().fit(X, {int(np.argmax(y == c)): c for c in range(3)})
    page = show(mg.explore(model))
    page.click("text=Most novel")
    typical = list(map(int, listed(page, "#groups")))[:2]
    assert set(y[typical]) == {3, 4}
    page.locator("#groups .row").first.click()
    rows = [int(row["row"]) for row in downloaded(page)]
    assert sorted(rows) == np.flatnonzero(y == y[typical[0]]).tolist()

    # The group goes on filtering in another list and in a search, and shows that it does.
    outsider = np.flatnonzero(y == 0)[-1]
    page.click("#tabs >> text=Rows")
    page.fill("#search", str(outsider))
    chips = page.locator("#filters button span")
    expect(chips).to_have_text(["Novel group of 60 rows", f"Search: {outsider}"])
    assert str(outsider) not in listed(page)
    chips.first.click()
    assert listed(page)[0] == str(outsider)
    chips.first.click()
    expect(page.locator("#count")).to_have_text("720 rows")
    expect(page.locator("#search")).to_have_value("")

    page.click("text=Suspect labels")
    expect(page.locator("#list")).to_contain_text("No label could be checked")
    expect(page.locator("#list")).not_to_contain_text("looks wrong")


def test_77_long_classes_and_a_crossing_on_a_phone(browser, crossing, tmp_path):
    G = nx.relabel_nodes(nx.ring_of_cliques(77, 3), "customer-2024-{:05}-of-the-north".format)
    labels = {node: f"{'a_long_class_name_' * 4}{at}" for at, node in enumerate(list(G)[::3])}
    with new_tab(browser, **PHONE) as page:
        load(page, mg.explore(G, labels), tmp_path)
        assert page.locator("#plot").bounding_box()["height"] > 480
        controls = page.locator("button:visible, select:visible, input:visible")
        boxes = controls.evaluate_all("(all) => all.map((one) => one.getBoundingClientRect())")
        assert min(box["height"] for box in boxes) >= 40
        assert max(box["right"] for box in boxes) <= 390
        page.select_option("#category", label=f"{'a_long_class_name_' * 4}76 (3)")
        expect(page.locator("#count")).to_have_text("3 rows")
        page.tap("#sheet")
        assert page.locator("#list").bounding_box()["height"] > 480
        assert len(listed(page)) == 3
        for words in page.locator("#list .name, #list .answer").all():
            box = words.bounding_box()
            assert box["x"] + box["width"] <= 390
            assert words.evaluate("(one) => one.scrollWidth <= one.clientWidth")

        page.tap("#sheet")
        x, y = spot(page, 228)
        before = page.evaluate("view.unit")
        touch(page, [[(x - gap, y), (x + gap, y)] for gap in (15, 20, 25, 30)])
        assert before / page.evaluate("view.unit") == pytest.approx(2, rel=0.02)
        np.testing.assert_allclose(spot(page, 228), (x, y), atol=2)

        load(page, crossing[1], tmp_path)
        before = screen_points(page)
        touch(page, [[(x, 400)] for x in (100, 130, 160, 190)])
        assert_turned(before, screen_points(page), about=1)
        page.touchscreen.tap(*spot(page, 7))
        expect(page.locator("#detail .large")).to_be_in_viewport(ratio=1)


def touch(page, moments):
    """Put fingers down, move them, and lift them. Each moment lists where they are."""
    session = page.context.new_cdp_session(page)
    kinds = ["touchStart", *["touchMove"] * (len(moments) - 1), "touchEnd"]
    for kind, fingers in zip(kinds, [*moments, []], strict=True):
        points = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(fingers)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


def test_a_small_graph_shows_its_edges_names_and_attributes(show):
    G = nx.karate_club_graph()
    nx.set_node_attributes(G, "high", "confidence")
    result = mg.propagate(G, {0: "a", 33: "b"})
    page = show(mg.explore(G, result))
    expect(page.locator("#key")).to_contain_text("78 edges in view")
    assert set(page.evaluate("map.written.map((box) => box.text)")) == set(map(str, G))
    page.select_option("#edges", "across")
    across = sum(result.labels[u] != result.labels[v] for u, v in G.edges)
    expect(page.locator("#key")).to_contain_text(f"{across} edges in view")
    assert has_color(page, (205, 115, 110))
    page.select_option("#edges", "none")
    assert not has_color(page, (205, 115, 110))
    page.select_option("#coloring", label="Club")
    expect(page.locator("#categories")).to_contain_text("Officer")
    page.mouse.click(*spot(page, 0))
    assert page.locator("#columns dd").all_inner_texts() == ["Mr. Hi", "high"]
    weights = [f"weight {G[0][int(end)]['weight']}" for end in listed(page, "#neighbors")]
    assert page.locator("#neighbors .note").all_inner_texts() == weights
    assert len(weights) == G.degree[0]


def test_a_row_shows_its_directions_or_its_covariance_and_decision_set(show):
    X, y = mg.datasets.make_dollar_sign(150, random_state=0)
    G = mg.manifold_fitted_graph(X, 8, 3)
    page = show(mg.explore(G))
    page.locator("#list .row").nth(7).click()
    fit = G.nodes[7]["directions"]
    assert listed(page, "#directions") == list(map(str, fit.rows))
    shown = re.findall(r"Coefficient (-?[\d.]+)", page.inner_text("#directions"))
    np.testing.assert_allclose(np.array(shown, float), fit.coefficients, atol=0.005)
    G = mg.MultiManifoldRegressor().fit(X, dict(enumerate(y[:20]))).to_graph()
    page = show(mg.explore(G))
    page.locator("#list .row").nth(37).click()
    entries = np.array(page.locator("#covariance td").all_inner_texts(), float)
    np.testing.assert_allclose(entries, np.ravel(G.nodes[37]["covariance"]), 0.01)
    sets = [number for _, number in G.nodes(data="decision_set")]
    expect(page.locator("#columns")).to_contain_text(f"decision_set{sets[37]}")
    page.select_option("#coloring", label="Decision set")
    page.locator("#categories button").first.click()
    assert [int(row["row"]) for row in downloaded(page)] == list(np.flatnonzero(np.equal(sets, 0)))


def test_a_regression_has_suspects_and_the_sources_that_explain_names(show):
    X, y = load_diabetes(return_X_y=True)
    model = mg.GraphRegressor().fit(X[:150], dict(enumerate(y[:40])) | {5: 900.0})
    page = show(mg.explore(model))
    page.click("text=Suspect labels")
    rows = downloaded(page)
    assert [int(row["row"]) for row in rows] == mg.suspect_labels(model)
    assert (rows[0]["row"], rows[0]["given"]) == ("5", "900")
    assert float(rows[0]["proposed"]) < 300
    page.click("#clear")
    page.fill("#search", "100")
    expect(page.locator("#list .name").first).to_have_text("row 100")
    page.locator("#list .row").first.click()
    assert listed(page, "#sources") == list(map(str, mg.explain(model, 100).sources))[:3]


def test_a_campaigns_page_has_its_result_marks_and_guarantee(show):
    X, y = make_blobs(200, 4, centers=3, cluster_std=2.5, random_state=0)
    campaign = mg.Campaign(X, recheck=False, random_state=0)
    campaign.label(dict(enumerate(y[:20])))
    campaign.skip([25])
    audited = campaign.audit(30)
    campaign.label({row: y[row] for row in audited})
    result = campaign.result()
    page = show(mg.explore(campaign))
    expect(page.locator("#guarantee")).to_have_text(str(campaign.guarantee()))
    rows = pd.DataFrame(downloaded(page))
    assert rows.prediction.tolist() == result.label.astype(str).tolist()
    assert rows.source.tolist() == result.source.tolist()
    assert set(np.flatnonzero(rows.audited == "True")) == set(audited)
    assert np.flatnonzero(rows.skipped == "True").tolist() == [25]
    page.click("#marks >> text=1 skipped")
    expect(page.locator("#list .facts")).to_have_text([re.compile("predicted.*skipped")])
    page.click("#marks >> text=given")
    expect(page.locator("#count")).to_have_text(f"{(result.source == 'given').sum()} rows")


def test_a_model_without_labels_shows_its_names_and_guesses(show):
    X, y, centres = make_blobs(90, 6, cluster_std=2.5, random_state=0, return_centers=True)
    model = mg.GraphClassifier(classes=dict(zip("abc", centres, strict=True)))
    model.fit(X, {}, guesses={"rules": ["abc"[code] for code in y]})
    page = show(mg.explore(model))
    page.locator("#list .row").first.click()
    for words in f"From names{'abc'[y[0]]} (weight", f"Guess of rules{'abc'[y[0]]}":
        expect(page.locator("#detail")).to_contain_text(words)


@pytest.mark.parametrize("kind", ["one node", "regressor"])
def test_pages_without_classes(show, kind):
    X = np.arange(40.0)[:, None]
    source = (
        nx.empty_graph(1) if kind == "one node" else mg.GraphRegressor().fit(X, {0: 1.5, 39: 4})
    )
    page = show(mg.explore(source))
    expect(page.locator("#categories")).to_be_hidden()
    assert downloaded(page)[0].get("prediction") == (None if kind == "one node" else "1.5")
    page.mouse.click(*spot(page, 0))
    expect(page.locator("#neighbors")).to_be_visible()


def screen_points(page):
    """Each row's place in pixels: to the right, down, and towards the viewer."""
    script = "ALL.map((row) => [...view.spotOf(row), view.depth[row] / view.unit])"
    return np.array(page.evaluate(script))


def assert_turned(before, after, about):
    """The rows moved as one body about the screen's axis 0 or 1, and the near side went forward."""
    np.testing.assert_allclose(pdist(after), pdist(before), atol=1e-6)
    np.testing.assert_allclose(after[:, about], before[:, about], atol=1e-6)
    nearest = before[:, 2].argmax()
    assert after[nearest, 1 - about] > before[nearest, 1 - about] + 10


def drag(page, across, down):
    page.mouse.move(400, 300)
    page.mouse.down()
    page.mouse.move(400 + across, 300 + down, steps=2)
    page.mouse.up()


def pixels(page):
    page.evaluate(PAINTED)
    return page.evaluate("map.canvas.toDataURL()")


def test_a_crossing_turns_by_mouse_and_keys_with_its_edges_and_tangents(show, crossing):
    G, explorer = crossing
    page = show(explorer)
    expect(page.locator("#key")).to_contain_text(f"{G.number_of_edges()} edges in view")
    start = screen_points(page)
    ratios = pdist(start) / pdist([x for _, x in G.nodes(data="x")])
    np.testing.assert_allclose(ratios, ratios.mean(), rtol=1e-3)
    drag(page, 80, 0)
    dragged = screen_points(page)
    assert_turned(start, dragged, about=1)
    page.press("#plot", "ArrowDown")
    turned = screen_points(page)
    assert_turned(dragged, turned, about=0)
    page.click("#pan")
    drag(page, 30, 20)
    np.testing.assert_allclose(screen_points(page), turned + np.array([30, 20, 0]), atol=1e-6)

    # The line's tangent reaches along the line as it now lies, and not across it.
    along = turned[-1, :2] - turned[-60, :2]
    along *= 0.95 / np.linalg.norm(turned[-1] - turned[-60])
    covers = """([x, y]) => map.pen.isPointInPath(
        map.ellipse(228, view.layout.tangents[228], 10), view.x[228] + x, view.y[228] + y)"""
    assert page.evaluate(covers, list(100 * along))
    assert not page.evaluate(covers, [10 * along[1], -10 * along[0]])
    with_tangents = pixels(page)
    page.click("#tangents")
    assert pixels(page) != with_tangents


def test_a_manifold_or_a_dimension_is_picked_like_a_class(show, crossing):
    G, explorer = crossing
    page = show(explorer)
    expect(page.locator("#categories button")).to_have_text(["0169", "160"])
    page.locator("#categories button").last.click()
    page.select_option("#coloring", label="Dimension")
    page.click("#categories button:has(.answer:text-is('1'))")
    expect(page.locator("#filters span")).to_have_text(["Manifold: 1", "Dimension: 1"])
    wanted = [row for row in range(169, 229) if G.nodes[row]["dimension"] == 1]
    assert [int(row["row"]) for row in downloaded(page)] == wanted
    assert len(wanted) > 30


def test_wide_data_switches_to_its_principal_axes(page):
    flat = screen_points(page)
    page.click("#solid")
    before = screen_points(page)
    drag(page, 0, 60)
    assert_turned(before, screen_points(page), about=0)
    page.click("#solid")
    np.testing.assert_allclose(screen_points(page), flat, atol=1e-6)


def css_colors(page, selector):
    script = "(all) => all.map((one) => getComputedStyle(one).backgroundColor)"
    return page.locator(selector).evaluate_all(script)


def map_color(page, row):
    page.evaluate(PAINTED)
    red, green, blue, _ = page.evaluate(
        f"[...map.pen.getImageData(...view.spotOf({row}), 1, 1).data]"
    )
    return f"rgb({red}, {green}, {blue})"


def test_an_array_or_a_column_colours_the_map_and_the_lists_alike(show):
    sizes = np.linspace(0.5, 9.5, 6)
    data = pd.DataFrame({"class": list("uvwuvw")})
    pos = [(row, row % 2) for row in range(6)]
    page = show(mg.explore(nx.path_graph(6), {0: "a", 5: "b"}, data=data, color=sizes, pos=pos))
    expect(page.locator("#key")).to_contain_text("color 0.59.5")
    dots = css_colors(page, "#list .dot")
    assert (dots[0], dots[-1]) == ("rgb(68, 1, 84)", "rgb(253, 231, 37)")
    assert css_colors(page, "#categories .dot") == []
    for name in "Color", "Confidence", "Class", "Class (column)":
        page.select_option("#coloring", label=name)
        assert css_colors(page, "#list .dot") == [map_color(page, row) for row in range(6)]
    assert css_colors(page, "#list .dot") == 2 * css_colors(page, "#categories .dot")


def test_a_large_graphs_edges_keep_their_attributes_and_take_their_colours(show):
    G = nx.complete_graph(102)
    for u, v, attributes in G.edges(data=True):
        attributes.update(kind="near" if v - u < 50 else "far", gap=v - u)
    page = show(mg.explore(G, pos=np.random.default_rng(0).random((102, 2))))
    page.locator("#list .row").first.click()
    page.click("#neighbors .link")
    ends = list(map(int, listed(page, "#neighbors")))
    notes = [f"kind {G[0][end]['kind']}, gap {end}" for end in ends]
    assert page.locator("#neighbors .note").all_inner_texts() == notes
    assert len(ends) == 101
    page.select_option("#edges", label="Edges by gap")
    expect(page.locator("#key")).to_contain_text("gap 1101")
    orange = (230, 159, 0)
    assert not has_color(page, orange)
    page.select_option("#edges", label="Edges by kind")
    expect(page.locator("#key")).to_contain_text("farnear")
    assert has_color(page, orange)


def test_edges_keep_their_arrows_and_what_has_no_room_is_named(show, monkeypatch):
    G = nx.MultiDiGraph([(0, 1, {"kind": "cites"}), (1, 0, {"weight": 2}), (0, 1, {"year": 2020})])
    G.add_edge(1, 2, late=True)
    G.add_node(0, size=3, shape="round")
    contents = "manifoldgraphs._visualization.page_contents"
    monkeypatch.setattr(f"{contents}._MOST_EDGE_CELLS", 24)
    monkeypatch.setattr(f"{contents}._MOST_ATTRIBUTE_CELLS", 3)
    page = show(mg.explore(G, direction="both"))
    page.locator("#list .row").first.click()
    expect(page.locator("#neighbors .note")).to_have_text("→ kind cites; → year 2020; ← weight 2")
    expect(page.locator("#neighbors")).to_contain_text("no room for late")
    expect(page.locator("#columns")).to_contain_text("no room for shape")


def test_a_direction_is_said_to_make_no_edge_only_where_there_is_none(show):
    G = mg.manifold_fitted_graph(np.random.default_rng(0).random((60, 3)), 8, 3)
    page = show(mg.explore(G))
    notes = page.evaluate("""ALL.map((row) => {
        update({ focus: row });
        return [...document.querySelectorAll("#directions .note")].map((note) => note.textContent);
    })""")
    edges_despite_sign = 0
    for row, fit in G.nodes(data="directions"):
        for end, coefficient, note in zip(fit.rows, fit.coefficients, notes[row], strict=True):
            assert ("no edge" in note) == (not G.has_edge(row, end))
            edges_despite_sign += coefficient < 0 and G.has_edge(row, end)
    assert edges_despite_sign > 0


def test_a_campaigns_row_has_the_figures_of_one_named_model(show):
    X, y = make_blobs([60, 60, 60], 2, centers=[(0, 0), (8, 0), (16, 0)], random_state=0)
    campaign = mg.Campaign(X, recheck=False, random_state=0)
    campaign.label({row: "abb"[y[row]] for row in range(20) if y[row] < 2})
    campaign.label({row: "abb"[y[row]] for row in campaign.audit(40)})
    # After the audit, these answers make the model prefer another class for the third blob.
    campaign.label(dict.fromkeys(np.flatnonzero(y == 2)[:16].tolist(), "a"))
    result = campaign.result()
    latest = campaign.to_frame()
    is_outvoted = result.label != latest.prediction
    assert is_outvoted.any()

    page = show(mg.explore(campaign))
    rows = pd.DataFrame(downloaded(page))
    assert rows.prediction.tolist() == result.label.tolist()
    np.testing.assert_allclose(rows.confidence.astype(float), result.confidence, atol=1e-4)
    page.click("text=Least sure")
    row = int(listed(page)[0])
    assert is_outvoted[row]
    page.locator("#list .row").first.click()
    chance = latest.confidence[row]
    expect(page.locator("#detail .large")).to_contain_text(f"{1 - chance:.0%}\u00a0sure")
    expect(page.locator("#detail")).to_contain_text(f"Likelier nowa ({chance:.0%})")
    expect(page.locator("#origin")).to_contain_text("latest model")
    expect(page.locator("#origin")).to_contain_text("keeps the class from another fit")


def test_a_few_keys_reach_a_row_however_many_classes_there_are(show):
    G = nx.ring_of_cliques(77, 3)
    page = show(mg.explore(G, {row: f"c{row}" for row in list(G)[::3]}))
    for key in "Tab", "Enter", "ArrowDown", "Enter":
        page.keyboard.press(key)
    assert listed(page, "#detail .large") == ["1"]
    page.keyboard.press("Escape")
    page.focus("#skip")
    for _ in range(15):
        page.keyboard.press("Tab")
        if page.locator("#list .row:focus").count():
            break
    expect(page.locator("#list .row").nth(1)).to_be_focused()
    for key in "/", "2", "0", "0", "Enter", "Enter":
        page.keyboard.press(key)
    assert listed(page, "#detail .large") == ["200"]


def test_the_ring_is_on_its_row_or_nowhere(page):
    page.locator("#list .row").nth(3).click()
    page.evaluate(PAINTED)
    expect(page.locator("#ring")).to_be_hidden()
    page.focus("#plot")
    page.locator("#neighbors .row").first.hover()
    page.keyboard.press("ArrowLeft")
    page.evaluate(PAINTED)
    ring = page.locator("#ring").bounding_box()
    row = listed(page, "#neighbors")[0][1:]
    np.testing.assert_allclose([ring["x"] + 10, ring["y"] + 10], spot(page, row), atol=1)
