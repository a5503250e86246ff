import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect
from sklearn.datasets import make_blobs

import manifoldgraphs as mg

CELLS = [
    """import manifoldgraphs as mg
from sklearn.datasets import make_blobs
X, y = make_blobs(90, centers=3, random_state=0)
text = [f"<b>text</b> {row}" for row in range(90)]
labels = {row: ["cat", "dog", "sea bird"][y[row]] for row in range(9)}
campaign = mg.Campaign(X, labels, path="a.db", overlap=0)
campaign.widget(text=text)""",
    "mg.explore(campaign, text=text)",
]


@pytest.fixture
def notebook(browser, tmp_path):
    """The address of the notebooks a and b, in a JupyterLab of their own."""
    cells = list(map(nbformat.v4.new_code_cell, CELLS))
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python"}}
    for name, own in ("a", cells), ("b", cells[:1]):
        book = nbformat.v4.new_notebook(cells=own, metadata=kernel)
        nbformat.write(book, tmp_path / f"{name}.ipynb")
    home = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    home |= {"IPYTHONDIR": str(tmp_path), "PYTHONPATH": str(Path(mg.__file__).parents[1])}
    settings = tmp_path / "CONFIG/lab/user-settings/@jupyterlab/docmanager-extension"
    settings.mkdir(parents=True)
    (settings / "plugin.jupyterlab-settings").write_text('{"autosave": false}')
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
            yield f"{info['url']}lab/workspaces/NAME/tree/NAME.ipynb?token={info['token']}"
        finally:
            server.terminate()


def run(browser, address, faults):
    page = browser.new_page(viewport={"width": 1200, "height": 1500})
    page.set_default_timeout(120_000)
    page.goto(address)
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )
    page.on("pageerror", lambda error: faults.append(error))
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
    return page


def press(page, *keys):
    """Press keys that leave the row, and return that row."""
    text = page.locator(".mg-contents .mg-text")
    row = text.inner_text()
    for key in keys:
        page.keyboard.press(key)
    expect(text).not_to_have_text(row)
    return int(re.fullmatch(r"<b>text</b> (\d+)", row)[1])


@pytest.mark.slow
def test_two_kernels_share_a_file_and_the_explorer_shows(browser, notebook, tmp_path):
    faults, answers = [], {}
    ann, bo = (run(browser, notebook.replace("NAME", name), faults) for name in "ab")
    frame = ann.frame_locator("iframe[title=Explorer]")
    frame.locator("body[data-ready] #search").fill("</b> 17")
    expect(frame.locator("#count")).to_have_text("1 row")
    with ann.expect_download():
        frame.locator("#download").click()

    for page in ann, bo:
        page.locator(".mg-text").click()
        answers[press(page, "1")] = page.locator(".mg-choices span").first.inner_text()
        answers[press(page, *"bir", "Enter")] = "sea bird"
    assert len(answers) == 4
    undone = press(ann, "2")
    answers[press(bo, *"dd 1", "Shift+Enter")] = "dd 1"
    press(ann, "ArrowLeft")
    assert press(ann, "ArrowRight") == undone
    with ann.expect_download():
        ann.locator(".mg-label").get_by_role("button", name="Download").click()
    ann.locator(".mg-text").click()
    with ann.expect_response(
        lambda reply: reply.request.method == "PUT" and "contents/a.ipynb" in reply.url,
        timeout=60_000,
    ):
        ann.keyboard.press("Control+s")
    cells = [page.locator(".jp-Notebook .jp-CodeCell").count() for page in (ann, bo)]
    assert cells == [2, 1]  # No key reached Jupyter.
    assert not faults
    ann.screenshot(path=tmp_path / "lab.png")

    bo.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    bo.locator(".mg-choices button").first.click()
    expect(bo.locator(".mg-error")).to_contain_text("run this cell")
    ann.close()
    bo.close()
    resumed = mg.Campaign(make_blobs(90, centers=3, random_state=0)[0], path=tmp_path / "a.db")
    assert resumed.result().iloc[9:].query("source == 'given'").label.to_dict() == answers
