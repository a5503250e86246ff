import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from sklearn.datasets import make_blobs

import manifoldgraphs as mg

pytestmark = pytest.mark.slow

X, y = make_blobs(120, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
TEXT = [f"<img src=x onerror=alert(1)> {row}" for row in range(120)]


def given(campaign):
    return campaign.result().query("source == 'given'").label.to_dict()


class Screen:
    def __init__(self, page):
        self.page, self.box = page, page.get_by_label("Find or add a class")
        self.choices = page.locator(".mg-choices span")
        self.status = page.get_by_role("status")

    def row(self):
        shown = self.page.locator(".mg-contents .mg-text").inner_text()
        assert shown in TEXT
        return TEXT.index(shown)

    def press(self, *keys):
        """Press keys that leave the row, and return that row."""
        row = self.row()
        for key in keys:
            self.page.keyboard.press(key)
        expect(self.page.get_by_text(TEXT[row], exact=True)).to_have_count(0)
        return row

    def click(self, name):
        self.page.get_by_role("button", name=name).click()

    def open(self, tab, row):
        self.click(tab)
        self.click(row)
        expect(self.box).to_be_visible()


@pytest.fixture
def visit(browser):
    pages, faults = [], []

    def open_(server, name="Ann", url=None, **device):
        pages.append(page := browser.new_page(**device))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(url or server.url)
        page.get_by_label("Your name").fill(name)
        page.keyboard.press("Enter")
        page.wait_for_selector(".mg-contents")
        return Screen(page)

    yield open_
    for page in pages:
        page.close()
    assert not faults


def test_two_people_finish_a_campaign_by_digits_and_by_touch(serve, visit):
    campaign = mg.Campaign(X, target=0.8, random_state=0)
    server = serve(campaign, text=TEXT, classes=[2, 0, 1])
    phone = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
    ann, bo = visit(server), visit(server, "<b>Bo</b>", **phone)
    assert ann.row() != bo.row()
    assert bo.page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(ann.page.locator(".mg-progress")).to_contain_text("A row may come again")
    stages = set()
    has_tapped = False
    while "Done" not in stages:
        for screen in ann, bo:
            page = screen.page
            has_row = page.locator(".mg-contents").count()
            stages.add(stage := page.locator(".mg-progress b").inner_text())
            if not has_row:
                continue
            expect(screen.choices).to_have_text(["0", "1", "2"])
            assert stage != "Auditing" or not page.get_by_text("likeliest").count()
            row = screen.row()
            shown = page.locator(".mg-contents").element_handle()
            if screen is bo and not has_tapped:  # A second could be taken for a double tap.
                has_tapped = True
                screen.choices.nth(y[row]).tap()
            else:
                page.keyboard.press(str(y[row]))
            page.wait_for_function("shown => !shown.isConnected", arg=shown)
    assert {"Learning", "Auditing"} <= stages
    assert all(y[row] == label for row, label in given(campaign).items())
    assert set(campaign.annotators().index) == {"Ann", "<b>Bo</b>"}
    ann.click("My answers")
    ann.page.get_by_role("button", name="Label", exact=True).click()
    expect(ann.page.locator(".mg-notes")).to_contain_text(str(campaign.guarantee()))
    with ann.page.expect_download() as download:
        ann.click("Download the labels")
    assert pd.read_csv(download.value.path()).label.tolist() == campaign.result().label.tolist()
    for name, is_private in ("Download the report", False), ("Report without rows", True):
        with ann.page.expect_download() as download:
            ann.click(name)
        page = Path(download.value.path()).read_text(encoding="utf-8")
        assert "Done." in page and ("names are left out" in page) == is_private


def test_typing_searches_and_what_was_typed_is_as_easy_to_choose(serve, visit):
    campaign = mg.Campaign(X)
    classes = ["wrong exchange rate", "laptop upgrade", "pending_top_up", "refund", "top_up"]
    ann = visit(serve(campaign, text=TEXT, classes=classes))
    keyboard, answers = ann.page.keyboard, {}
    for key in "/", "Enter", "Escape", "Enter", *"top up":
        keyboard.press(key)
    expect(ann.choices).to_have_text(["top_up", "pending_top_up", "laptop upgrade"])
    answers[ann.press("ArrowDown", "Enter")] = "pending_top_up"
    for key in "9", "Enter", *"nothing", "Enter":  # Neither makes a class.
        keyboard.press(key)
    expect(ann.box).to_have_value("nothing")
    keyboard.press("Escape")
    ann.page.locator(".mg-contents").click()
    answers[ann.press(*"refund", "Enter")] = "refund"
    keyboard.type("exchange rate")
    expect(ann.page.locator(".mg-picked")).to_have_text("wrong exchange rateEnter")
    expect(ann.page.locator(".mg-fresh")).to_have_text("New class “exchange rate”Shift+Enter")
    answers[ann.press("Shift+Enter")] = "exchange rate"
    answers[ann.press("/", *"401k", "Shift+Enter")] = "401k"
    typo, skipped = ann.press(*"rfeund", "Shift+Enter"), ann.press("ArrowRight")
    ann.press("ArrowLeft")
    assert ann.press("ArrowLeft") == skipped
    expect(ann.page.get_by_role("status")).to_contain_text(f"Undid “rfeund” for row {typo}")
    expect(ann.choices).to_have_text([*classes, "exchange rate", "401k"])
    ann.page.locator(".mg-choices button").nth(3).dblclick()
    expect(ann.page.locator(".mg-progress")).to_contain_text("5 answers")
    assert given(campaign) == answers | {typo: "refund"}


def test_many_classes_are_ranked_by_likelihood_except_in_an_audit(serve, visit):
    names = np.array(["kind z", "kind y", "kind x"])[y]
    campaign = mg.Campaign(X, dict(enumerate(names[:9])), recheck=False)
    classes = [f"other {letter}" for letter in "abcdefghij"]
    server = serve(campaign, text=TEXT, classes=classes)
    ann = visit(server)
    assert ann.page.locator(".mg-choices kbd").all_inner_texts() == ["1", "2", "3"]
    ann.page.keyboard.type("kind")
    likeliest = campaign.model.label_distributions_[ann.row()].argsort()[::-1]
    assert ann.choices.all_inner_texts() == campaign.model.classes_[likeliest].tolist()
    campaign.audit(20)
    bo = visit(server, "Bo")
    expect(bo.page.locator(".mg-choices kbd")).to_have_count(0)
    bo.page.keyboard.type("kind")
    expect(bo.choices).to_have_text(["kind x", "kind y", "kind z"])


def test_answers_and_old_labels_are_corrected_and_each_step_is_undone(serve, visit, tmp_path):
    campaign = mg.Campaign(X, {119: "cat"}, recheck=False, path=tmp_path / "a.db")
    ann = visit(serve(campaign, text=TEXT, classes=["cat", "dog"]))
    expect(ann.page.locator(".mg-progress")).not_to_contain_text("come again")
    first = ann.press("1")
    expect(ann.status).to_contain_text("Saved “cat”")
    for key, label in ("2", "dog"), ("1", "cat"), ("ArrowRight", "cat"):
        ann.open("My answers", f"{TEXT[first]} “cat”")
        expect(ann.page.locator(".mg-row")).to_contain_text("Your answer so far: “cat”")
        assert ann.press(key) == first
        assert given(campaign)[first] == label
        ann.press("ArrowLeft")
        assert (ann.row(), given(campaign)) == (first, {first: "cat", 119: "cat"})
    ann.open("All rows", "came as “cat”")
    expect(ann.page.locator(".mg-row")).to_contain_text("It came as “cat”")
    assert ann.press("2") == 119
    assert campaign.corrections().to_dict("index") == {119: {"was": "cat", "label": "dog"}}


def test_two_people_share_renames_and_no_merge_happens_unasked(serve, visit):
    campaign = mg.Campaign(X, recheck=False)
    server = serve(campaign, text=TEXT, classes=["cat", "hound", "owl"])
    ann, bo = visit(server), visit(server, "Bo")
    first = ann.press("2")
    ann.click("Classes")
    ann.page.get_by_label("Name of hound").fill("Dog")
    second = bo.press(*"dog", "Shift+Enter")
    with ann.page.expect_event("dialog") as asked:
        ann.page.once("dialog", lambda dialog: dialog.dismiss())
        ann.page.keyboard.press("Enter")
    ann.page.evaluate("0")  # This returns once the dialog has closed.
    assert "cannot be undone" in asked.value.message
    assert given(campaign) == {first: "hound", second: "dog"}
    ann.page.once("dialog", lambda dialog: dialog.accept())
    ann.page.keyboard.press("Enter")
    expect(ann.page.get_by_label("Name of hound")).to_have_count(0)
    ann.page.get_by_label("Name of cat").fill("lynx")
    ann.click("Rename")
    expect(bo.page.locator(".mg-choices button")).to_have_text(["lynx1", "owl3", "dog4"])
    assert given(campaign) == {first: "dog", second: "dog"}


def test_two_people_settle_a_tie_and_answer_what_was_skipped(serve, visit):
    campaign = mg.Campaign(X, recheck=False, target=0.99)
    campaign.label({7: "cat"}, by="ann")
    campaign.label({7: "dog"}, by="Bo")
    ann = visit(serve(campaign, text=TEXT, classes=["cat", "dog"]))
    ann.open("Disagreements (1)", "ann: “cat”, Bo: “dog”")
    expect(ann.page.locator(".mg-row")).to_contain_text("settles it")
    assert ann.press("1") == 7
    assert given(campaign) == {7: "cat"}

    skipped = sorted(ann.press("ArrowRight") for _ in range(2))
    expect(ann.page.locator(".mg-notes")).to_contain_text("It cannot be met until")
    ann.click("Answer the skipped rows")
    expect(ann.page.locator(".mg-row")).to_contain_text("a skip")
    assert [ann.press("2"), ann.press("2")] == skipped
    expect(ann.page.locator(".mg-notes")).not_to_contain_text("skipped")


def test_a_wide_table_and_an_abstract_are_in_view_once(serve, visit):
    numbers = {f"column {at}": X[:30, 0] + at for at in range(20)}
    topics = ["cells divide and grow", "stars burn and fade", "rivers flow and flood"]
    titles = [f"On how {topics[kind]}, part {row}" for row, kind in enumerate(y[:30])]
    abstracts = [f"We show that {topics[kind]} in study {row}. " * 9 for row, kind in enumerate(y)]
    frame = pd.DataFrame({"title": titles, "abstract": abstracts[:30], **numbers})
    classes = {"life": "Of living things", "other": "All else"}
    page = visit(serve(mg.Campaign(frame, find="life", classes=classes))).page
    assert page.locator(".mg-contents").inner_text().count("We show") == 9
    assert page.locator(".mg-contents").evaluate("box => box.scrollHeight <= box.clientHeight")
    row = titles.index(page.locator("dd").first.inner_text())
    assert (
        list(map(float, page.locator("dd").all_inner_texts()[2:])) == frame.iloc[row, 2:].tolist()
    )
    expect(page.locator(".mg-description")).to_have_text(list(classes.values()))
    expect(page.locator(".mg-choices")).to_be_in_viewport()
    page.keyboard.press("1")
    expect(page.locator(".mg-progress")).to_contain_text("1 row found")


@pytest.fixture
def proxy(tmp_path):
    """Start nginx with the manual's lines, before a server's port. Return the proxy's address."""
    nginx = os.environ.get("NGINX_BINARY") or shutil.which("nginx")
    if not nginx:
        pytest.skip("no proxy: install nginx, or set NGINX_BINARY to its path")
    certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1"
    command = ["openssl", *certificate.split(), "-keyout", "key.pem", "-out", "cert.pem"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    manual = (Path(__file__).parents[3] / "docs" / "labelling.md").read_text(encoding="utf-8")
    [location] = re.findall(r"```nginx\n(.*?)```", manual, re.S)
    folders = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    processes = []

    def start(server):
        # nginx takes over an open socket, so its port is never lost, and needs no waiting for.
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setblocking(False)
            address = f"127.0.0.1:{listener.getsockname()[1]}"
            (tmp_path / "nginx.conf").write_text(f"""
                daemon off; pid nginx.pid; events {{}}
                http {{
                    access_log off; proxy_max_temp_file_size 0;
                    {" ".join(f"{name}_temp_path {name};" for name in folders)}
                    server {{
                        listen {address} ssl;
                        ssl_certificate cert.pem; ssl_certificate_key key.pem;
                        {location.replace(":8000/", f":{server.port}/")}
                    }}
                }}""")
            command = [nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
            inherited = {"NGINX": f"{listener.fileno()};"}
            processes.append(subprocess.Popen(command, env=inherited, pass_fds=[listener.fileno()]))
        return f"https://{address}"

    yield start
    for process in processes:
        process.terminate()
        process.wait()


def test_two_people_work_behind_an_https_proxy_with_a_prefix(serve, visit, proxy):
    campaign = mg.Campaign(X)
    server = serve(campaign, text=TEXT, classes=["cat", "dog"], secret="s" * 16)
    link = f"{proxy(server)}/labels/{'s' * 16}"
    ann = visit(server, "Ann", f"{link}/", ignore_https_errors=True)
    bo = visit(server, "Bo", link, ignore_https_errors=True)
    assert bo.page.url == f"{link}/"
    answers = {ann.press("1"): "cat", bo.press("2"): "dog"}
    with ann.page.expect_download() as download:
        ann.click("Download")
    table = pd.read_csv(download.value.path())
    assert table.query("source == 'given'").label.to_dict() == given(campaign) == answers
    assert bo.page.goto(f"{link}x/").status == 403

    server.stop()
    ann.page.keyboard.press("1")
    expect(ann.page.get_by_role("alert")).to_contain_text("The server does not answer")


def test_no_letter_is_lost_between_batches_and_no_answer_with_the_server(serve, visit, hold_up):
    campaign = mg.Campaign(X)
    options = {"text": TEXT, "classes": ["cat", "dog"], "secret": "s" * 16, "batch_size": 1}
    ann = visit(server := serve(campaign, **options))
    release = hold_up(campaign._engine, "ask")
    first = ann.press("1")
    expect(ann.page.locator(".mg-row")).to_contain_text("Choosing the next rows")
    ann.page.keyboard.type("2do")
    ann.page.keyboard.press("Enter")
    release()
    second = ann.row()
    expect(ann.box).to_have_value("do")

    server.stop()
    ann.page.keyboard.press("Enter")
    expect(ann.page.get_by_role("alert")).to_contain_text("This may not be saved")
    assert (ann.row(), given(campaign)) == (second, {first: "cat"})
    serve(campaign, port=server.port, **options)
    ann.click("Try again")
    expect(ann.page.get_by_role("status")).to_contain_text("Noted “dog”")
    expect(ann.page.locator(".mg-notes")).to_contain_text("Nothing is on disk")
    assert given(campaign) == {first: "cat", second: "dog"}
