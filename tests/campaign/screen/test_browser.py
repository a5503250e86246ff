import re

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


@pytest.fixture
def visit(browser):
    pages, faults = [], []

    def open_(server, name="Ann", **device):
        pages.append(page := browser.new_page(**device))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(server.url)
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
    n_taps = 0
    while "Done" not in stages:
        for screen in ann, bo:
            page = screen.page
            stages.add(stage := page.locator(".mg-progress b").inner_text())
            if not page.locator(".mg-contents").count():
                continue
            expect(screen.choices).to_have_text(["0", "1", "2"])
            assert stage != "Auditing" or not page.get_by_text("likeliest").count()
            row = screen.row()
            shown = page.locator(".mg-contents").element_handle()
            if screen is bo and n_taps < 3:
                n_taps += 1
                page.wait_for_timeout(500)  # Sooner, it would be a double tap, which counts once.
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


def test_typing_searches_and_what_was_typed_is_as_easy_to_choose(serve, visit):
    campaign = mg.Campaign(X)
    classes = ["wrong exchange rate", "laptop upgrade", "pending_top_up", "refund", "top_up"]
    ann = visit(serve(campaign, text=TEXT, classes=classes))
    keyboard, answers = ann.page.keyboard, {}
    for key in "/", "Enter", "Escape", "Enter", *"top up":
        keyboard.press(key)
    expect(ann.choices).to_have_text(["top_up", "pending_top_up", "laptop upgrade"])
    answers[ann.press("ArrowDown", "Enter")] = "pending_top_up"
    ann.page.locator(".mg-contents").click()
    answers[ann.press(*"refund", "Enter")] = "refund"
    keyboard.type("exchange rate")
    expect(ann.page.locator(".mg-picked")).to_have_text("wrong exchange rateEnter")
    expect(ann.page.locator(".mg-fresh")).to_have_text("New class “exchange rate”Shift+Enter")
    answers[ann.press("Shift+Enter")] = "exchange rate"
    answers[ann.press("/", *"401k", "Enter")] = "401k"
    typo, skipped = ann.press(*"rfeund", "Enter"), ann.press("ArrowRight")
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


def test_answers_are_corrected_classes_merged_and_ties_settled(serve, visit):
    campaign = mg.Campaign(X, recheck=False)
    ann = visit(serve(campaign, text=TEXT, classes=["cat", "dog", "hound"]))
    expect(ann.page.locator(".mg-progress")).not_to_contain_text("come again")
    first, second = ann.press("1"), ann.press("3")
    campaign.label({second: "cat"}, by="Bo")
    ann.click("My answers")
    ann.click(f"{TEXT[first]} “cat”")
    expect(ann.page.locator(".mg-row")).to_contain_text("Your answer so far: “cat”")
    assert ann.press("3") == first
    ann.click("Disagreements (1)")
    ann.click(re.compile("Bo: “cat”"))
    expect(ann.page.locator(".mg-row")).to_contain_text("Your answer so far: “hound”")
    assert ann.press("1") == second
    ann.click("Classes")
    ann.page.get_by_label("Name of hound").fill("Dog")
    ann.page.once("dialog", lambda dialog: dialog.accept())
    ann.click("Merge into “dog”")
    expect(ann.page.locator(".mg-list input")).to_have_count(2)
    assert given(campaign) == {first: "dog", second: "cat"}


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
    expect(ann.page.get_by_role("status")).to_contain_text("Saved “dog”")
    assert given(campaign) == {first: "cat", second: "dog"}
