import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.datasets import make_blobs

import manifoldgraphs as mg

X, y = make_blobs(90, centers=3, random_state=0)
TEXT = [f"text {row}" for row in range(90)]


def act(widget, action, **more):
    """Send what the browser would, and return the row that it was about."""
    row = widget.view["row"]
    widget._handle_custom_msg({"action": action, "turn": widget.view["turn"], **more}, [])
    json.dumps(widget.view)
    return row and int(row)


def given(campaign):
    return campaign.to_frame().query("labeled").prediction.to_dict()


@pytest.fixture
def campaign():
    return mg.Campaign(X, dict(enumerate(y[:9].tolist())))


def test_the_likeliest_class_comes_first_and_answers_reach_the_campaign(campaign):
    frame, widget = campaign.to_frame(), campaign.widget(text=TEXT, images=np.ones((90, 2, 2)))
    view = widget.view
    row, (code, chance) = int(view["row"]), view["buttons"][0]
    assert (view["text"], view["image"][:14]) == (TEXT[row], "data:image/png")
    assert (view["classes"][code], chance) == (str(frame.prediction[row]), frame.confidence[row])
    assert act(widget, "choose", code=code) == row
    typed, new = act(widget, "name", text=" 2 "), act(widget, "name", text="7")
    assert [given(campaign)[r] for r in (row, typed, new)] == [frame.prediction[row], 2, 7]
    assert widget.view["buttons"][-1] == (widget.view["classes"].index("7"), None)


def test_undo_goes_back_through_skips_labels_and_batches(campaign):
    before, widget = given(campaign), campaign.widget(batch_size=2)
    rows = [act(widget, "choose", code=0), act(widget, "choose", code=1), act(widget, "skip")]
    assert campaign.to_frame().skipped[rows[2]]
    for row in reversed(rows):
        act(widget, "undo")
        assert widget.view["row"] == str(row)
    assert given(campaign) == before
    assert widget.view["last"] is None


def test_a_late_click_does_not_label_the_next_row(campaign):
    widget = campaign.widget()
    act(widget, "choose", code=0)
    act(widget, "choose", code=0, turn=0)
    assert len(given(campaign)) == 10


def test_a_label_that_cannot_be_stored_is_reported_and_asked_for_again(campaign, monkeypatch):
    def fail(*_):
        raise OSError("The disk is full.")

    widget = campaign.widget()
    monkeypatch.setattr(type(campaign._desk), "commit", fail)
    row = act(widget, "choose", code=0)
    assert (widget.view["row"], widget.view["error"]) == (str(row), "The disk is full.")


def test_an_audit_comes_first_and_shows_no_prediction(campaign):
    widget = campaign.widget()
    drawn = campaign.audit(4)
    first = act(widget, "skip")
    for row in [row for row in drawn if row != first]:
        assert widget.view["audit"]
        assert widget.view["buttons"] == [(0, None), (1, None), (2, None)]
        assert act(widget, "name", text=str(y[row])) == row
    assert not widget.view["audit"]
    assert campaign.accuracy().high > 0.5


def test_it_starts_from_no_label_and_comes_to_an_end():
    campaign = mg.Campaign(X[:30])
    widget = campaign.widget(classes=["p", "q"], batch_size=20)
    rows = [act(widget, "choose", code=turn % 2) for turn in range(30)]
    assert given(campaign) == {row: "pq"[turn % 2] for turn, row in enumerate(rows)}
    assert widget.view["row"] is None


CELLS = [
    """import manifoldgraphs as mg
from sklearn.datasets import make_blobs
X, y = make_blobs(90, centers=3, random_state=0)
text = [f"<b>text</b> {row}" for row in range(90)]
labels = {row: ["cat", "dog", "sea bird"][y[row]] for row in range(9)}
campaign = mg.Campaign(X, labels, path="a.db")
campaign.widget(text=text)""",
    "mg.explore(campaign, text=text)",
]


@pytest.fixture
def notebook(browser, tmp_path):
    """The address of a notebook in a JupyterLab of its own."""
    cells = list(map(nbformat.v4.new_code_cell, CELLS))
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), tmp_path / "a.ipynb")
    home = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    home |= {"IPYTHONDIR": str(tmp_path), "PYTHONPATH": str(Path(mg.__file__).parents[1])}
    # These keep JupyterLab from asking the internet for news, updates and extensions.
    offline = [
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += ["--expose-app-in-browser", *offline]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | home) as server:
        try:
            while not (found := list(tmp_path.glob("RUNTIME/jpserver-*-open.html"))):
                assert server.poll() is None
                time.sleep(0.2)
            info = json.loads(next(found[0].parent.glob("jpserver-*.json")).read_text())
            yield f"{info['url']}lab/tree/a.ipynb?token={info['token']}"
        finally:
            server.terminate()


def test_the_widget_and_the_explorer_in_jupyterlab(browser, notebook, tmp_path):
    page, faults = browser.new_page(viewport={"width": 1200, "height": 1500}), []
    page.set_default_timeout(120_000)
    page.goto(notebook)
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )
    page.on("pageerror", lambda error: faults.append(error))
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    widget, answers = page.locator(".mg-label"), {}
    widget.locator(".mg-text").click()

    def press(*keys):
        row = widget.locator(".mg-text").inner_text()
        for key in keys:
            page.keyboard.press(key)
        expect(widget.locator(".mg-text")).not_to_have_text(row)
        return int(re.fullmatch(r"<b>text</b> (\d+)", row)[1])

    likeliest = widget.locator(".mg-buttons span").first.inner_text()
    answers[press("1")] = likeliest
    answers[press("/", *"bir", "Enter")] = "sea bird"
    answers[press("/", *"us 1", "Enter")] = "us 1"
    skipped, undone = press("s"), press("2")
    press("u")
    widget.get_by_role("button", name="us 1").dblclick()
    answers[undone] = "us 1"
    expect(widget).to_contain_text("13 labels")

    frame = page.frame_locator("iframe[title=Explorer]")
    frame.locator("body[data-ready] #search").fill("</b> 17")
    expect(frame.locator("#count")).to_have_text("1 row")
    with page.expect_download():
        frame.locator("#download").click()
    assert page.locator(".jp-Notebook .jp-CodeCell").count() == len(
        CELLS
    )  # No key reached Jupyter.
    page.screenshot(path=tmp_path / "lab.png")
    page.close()
    resumed = mg.Campaign(X, path=tmp_path / "a.db")
    assert {row: name for row, name in given(resumed).items() if row >= 9} == answers
    assert resumed.to_frame().skipped[skipped]
    assert not faults
