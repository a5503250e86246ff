import pickle
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import manifoldgraphs as mg
from tests.storage import store

STORED = Path(__file__).parents[1] / "storage"
MARKUP = '<script>alert("x")</script>&amp;'


class Page(HTMLParser):
    """A report as a reader gets it: the text and table rows under each heading."""

    def __init__(self, path):
        super().__init__()
        self.source = path.read_text(encoding="utf-8")
        self.elements = []
        self.texts = {"top": ""}
        self.rows = {}
        self.heading = "top"
        self.is_in_table = False
        self.feed(self.source[self.source.index("<body>") :])
        self.text = " ".join(self.texts.values())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self.is_in_table |= tag == "table"
        if tag == "tr":
            self.rows.setdefault(self.heading, []).append([])
        if tag in ("td", "th"):
            self.rows[self.heading][-1].append([])

    def handle_endtag(self, tag):
        self.is_in_table &= tag != "table"

    def handle_data(self, text):
        if self.lasttag == "h2" and text.strip():
            self.heading = text
            self.texts[text] = ""
            return
        self.texts[self.heading] += text
        if self.is_in_table and text.strip():
            self.rows[self.heading][-1][-1].append(text)

    def of_class(self, name):
        return [found for _, found in self.elements if found.get("class") == name]


@pytest.fixture
def report(tmp_path):
    def read(campaign, **options):
        campaign.report(tmp_path / "report.html", **options)
        return Page(tmp_path / "report.html")

    return read


def figures(cell):
    return [float(number) for number in re.findall(r"[\d.]+", " ".join(cell))]


@pytest.fixture
def missed():
    """A finished job in which nothing tells the small class 2 from the class 0."""
    y = np.arange(600) % 2
    X = y[:, None] * 10 + np.random.default_rng(0).normal(size=(600, 2))
    y[30::30] = 2
    labels = {row: y[row] for row in range(31)}
    campaign = mg.Campaign(X, labels, target=0.85, recheck=False, random_state=0)
    says = campaign.result()["label"]
    campaign.label({row: y[row] for row in campaign.audit(300)})
    return campaign, y, says


def test_its_figures_are_those_of_the_campaign(missed, report):
    campaign, y, says = missed
    page = report(campaign)
    assert "Done." in page.texts["top"] and str(campaign.guarantee()) in page.texts["top"]
    assert "It takes every answer to be right" in page.text
    quality = campaign.quality().join(campaign.shares())
    assert len(page.rows["Classes"]) == 4
    for name, *cells in page.rows["Classes"][1:]:
        line = quality.loc[int(name[0])]
        assert figures(name[1:]) == [line["rows"]]
        columns = [["estimate", "low", "high"]]
        columns += [[kind, f"{kind}_low", f"{kind}_high"] for kind in ("precision", "recall")]
        for cell, names in zip(cells, columns, strict=True):
            true = 100 * line[names].to_numpy(float)
            shown = figures(cell)
            assert shown == pytest.approx(true, abs=0.1)
            assert shown[1] <= true[1] + 1e-6 and shown[2] >= true[2] - 1e-6

    result = campaign.result()
    n_overturned = ((result["source"] == "given") & (y != says)).sum()
    assert f"“2” was taken for “0”In {n_overturned} rows: {n_overturned} by the model" in page.text
    assert "sample of 300 items" in page.texts["Method"]
    assert f"took 300 answers, and found {n_overturned} errors" in page.texts["Method"]
    assert "331 given labels and 269 predicted ones" in page.texts["Method"]


def test_a_weak_class_is_named_with_its_evidence_and_the_way_to_go_on(missed, report):
    campaign = missed[0]
    top = report(campaign).texts["top"]
    words = {"audit": "is weak, as the audit shows", "model": "seems weak, by the model's estimate"}
    assert f"“2” {words[campaign.quality()['weak'][2]]}" in top and "“1”" not in top
    assert "(--find in the command) set to “2”" in top


def test_the_chart_is_the_same_in_a_process_that_has_fitted_nothing(
    blobs, finish, report, tmp_path
):
    X, y = blobs
    path = tmp_path / "labels.db"
    campaign = mg.Campaign(X, path=path, target=0.9, random_state=0)
    n_answers = len(finish(campaign, y))
    before = path.read_bytes()
    page = report(campaign)
    assert report(mg.Campaign(X, path=path)).source == page.source
    assert report(pickle.loads(pickle.dumps(campaign))).source == page.source
    assert path.read_bytes() == before

    by_stage = re.findall(r"(Learning|Audit|Review): (\d+)", page.texts["Progress"])
    assert [stage for stage, _ in by_stage][:2] == ["Learning", "Audit"]
    assert sum(int(count) for _, count in by_stage) == n_answers
    line = page.of_class("shown")
    floor = float(page.of_class("track")[-5]["y1"])
    assert float(line[0]["y1"]) == floor and line[-1]["x2"] == "100.0%"
    assert 1 - float(line[-1]["y2"]) / floor == pytest.approx(campaign.guarantee().low, abs=0.001)
    assert "If one person gave them all" in page.text and "led by three" in page.texts["Method"]


def test_an_unfinished_job_says_so_and_claims_no_quality(blobs, report):
    X, y = blobs
    campaign = mg.Campaign(X)
    page = report(campaign)
    assert "Not finished." in page.text and "No row has been given a label yet" in page.text
    assert "Method" not in page.texts and "At least" not in page.text
    campaign.label({row: y[row] for row in campaign.ask(10)})
    page = report(campaign)
    assert "Not finished." in page.text and "At least 0% of the 120 labels" in page.text
    assert "shares and quality are not known" in page.texts["Classes"]
    assert "The job was not finished." in page.texts["Method"]


def test_a_search_claims_only_what_it_found(blobs, finish, report):
    X, y = blobs
    campaign = mg.Campaign(X, find=2, target=0.8, recheck=False, random_state=0)
    finish(campaign, y)
    page = report(campaign)
    assert "80% of the rows of “2” found" in page.text and str(campaign.guarantee()) in page.text
    assert "says nothing of the other labels" in page.text
    assert page.rows["Classes"][1][0][0] == "2" and "all labels are correct" not in page.text


def test_each_batch_has_its_guarantee_and_its_line(blobs, finish, report):
    X, y = blobs
    campaign = mg.Campaign(X[:90], target=0.8, recheck=False, random_state=0)
    finish(campaign, y)
    campaign.add_rows(X[90:])
    assert "Not finished." in report(campaign).text
    finish(campaign, y)
    page = report(campaign)
    lows = [batch.low for batch in campaign.guarantee().batches]
    shown = [figures(size + low) for _, size, low in page.rows["What the guarantee means"][1:]]
    assert np.allclose(shown, [[90, 100 * lows[0]], [30, 100 * lows[1]]], atol=0.1)
    assert "one in 10 of these may be false" in page.text
    floor = float(page.of_class("track")[-5]["y1"])
    ends = [1 - float(found["cy"]) / floor for tag, found in page.elements if tag == "circle"]
    assert ends[-2:] == pytest.approx(lows, abs=0.001)


@pytest.fixture
def disputed():
    """Old labels on a table, of which people correct one and cannot agree on another."""
    table = pd.DataFrame(
        {f"secret column {MARKUP}": [f"secret cell {MARKUP}{row // 6}" for row in range(12)]},
        index=[f"secret name {MARKUP}{row}" for row in range(12)],
    ).assign(size=np.arange(12.0))
    classes = [f"a{MARKUP}", "שלום\u202e"]
    campaign = mg.Campaign(table, labels=np.repeat(np.array(classes, object), 6))
    campaign.label({table.index[0]: classes[1]}, by=f"Ann{MARKUP}")
    for number in range(5):
        campaign.label({table.index[7]: classes[number % 2]}, by=f"person {number}")
    return campaign


def test_people_corrections_and_unclear_rows_show_with_their_text_as_text(disputed, report):
    page = report(disputed)
    people = {cells[0][0]: figures(cells[3]) for cells in page.rows["People"][1:]}
    accuracy = disputed.annotators()["accuracy"]
    assert people == {
        name: [pytest.approx(100 * accuracy[name], abs=0.1)] for name in accuracy.index
    }
    assert "changed 2 of the 12 old labels" in page.texts["Corrections"]
    assert f"secret name {MARKUP}0" in page.texts["Corrections"]
    assert f"secret column {MARKUP}: secret cell {MARKUP}0" in page.texts["Confusions"]
    assert "could not agree on 1 row" in page.texts["Unclear rows"]
    assert f"secret name {MARKUP}7" in page.texts["Unclear rows"]
    assert "<script" not in page.source and "http" not in page.source.replace("http-equiv", "")


def test_without_examples_nothing_of_a_row_is_left(disputed, report):
    page = report(disputed, examples=False)
    assert "secret" not in page.source
    assert "could not agree on 1 row" in page.text and "changed 2 of the 12" in page.text
    assert f"Ann{MARKUP}" in page.text and f"a{MARKUP}" in page.texts["Corrections"]


@pytest.mark.filterwarnings("ignore:Pictures are compared")
@pytest.mark.parametrize("kind", ["texts", "pictures", "graph"])
def test_each_kind_of_row_is_an_example_unless_it_is_private(kind, report, tmp_path):
    rows = [f"secret {'red apple' if row < 6 else 'blue sea'} {row}" for row in range(12)]
    names = range(12)
    rows[0] += " \ud83d\x00"  # Half of an emoji, and a control character.
    sign = "secret red apple 0 \ufffd\ufffd"
    if kind == "graph":
        names = [f"secret node {row}" for row in range(12)]
        sign = names[0]
        rows = nx.path_graph(names)
    elif kind == "pictures":
        rows = [tmp_path / f"secret-{row}.png" for row in range(12)]
        for row, path in enumerate(rows):
            Image.new("RGB", (40, 40), (20 * row, 0, 0)).save(path)
        sign = '<img src="data:image/'
    campaign = mg.Campaign(rows, dict(zip(names, "aaaaaabbbbbb", strict=True)), recheck=False)
    campaign.label({names[0]: "b"})
    assert sign in report(campaign).source
    private = report(campaign, examples=False).source
    assert "secret" not in private and "<img" not in private


def test_hundreds_of_classes_are_all_listed_after_the_rest(report):
    y = np.arange(800) // 2
    page = report(mg.Campaign(y[:, None] * 1.0, y, recheck=False))
    lines = page.rows["Classes"][1:] + page.rows["The other classes"][1:]
    assert sorted(int(line[0][0]) for line in lines) == list(range(400))
    assert len(page.rows["Classes"]) == 21 and len(page.source) < 500_000


def test_a_job_of_an_old_release_is_reported_and_left_as_it_is(report, tmp_path):
    path = Path(shutil.copy(STORED / "finished-0.3.0.db", tmp_path))
    campaign = mg.Campaign(store.data()[0], path=path)
    page = report(campaign)
    assert "Done." in page.text and str(campaign.guarantee()) in page.text
    assert path.read_bytes() == (STORED / path.name).read_bytes()


def test_it_never_replaces_the_answers(blobs, tmp_path):
    campaign = mg.Campaign(blobs[0], path=tmp_path / "labels.db")
    before = (tmp_path / "labels.db").read_bytes()
    (tmp_path / "link.html").symlink_to(tmp_path / "labels.db")
    for name in "labels.db", "link.html":
        with pytest.raises(ValueError, match="holds the campaign's answers"):
            campaign.report(tmp_path / name)
    with pytest.raises(FileNotFoundError, match="no folder"):
        campaign.report(tmp_path / "missing" / "report.html")
    with pytest.raises(IsADirectoryError, match="is a folder"):
        campaign.report(tmp_path)
    with pytest.raises((TypeError, ValueError), match="examples"):
        campaign.report(tmp_path / "report.html", examples="no")
    assert (tmp_path / "labels.db").read_bytes() == before


@pytest.mark.slow
def test_it_fits_a_phone_and_asks_for_nothing(missed, disputed, browser, tmp_path):
    missed[0].rename({2: "x" * 300})
    page = browser.new_page(viewport={"width": 360, "height": 700})
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    paths = [tmp_path / "finished.html", tmp_path / "disputed.html"]
    for campaign, path in zip([missed[0], disputed], paths, strict=True):
        campaign.report(path)
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert requests == [path.as_uri() for path in paths]
    page.close()
