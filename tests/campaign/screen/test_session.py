import csv
import io
from base64 import b64decode

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import manifoldgraphs as mg

X, y = make_blobs(300, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
NAMES = np.array(["cat", "dog", "sea bird"])[y]
TEXT = [f"text {row}" for row in range(300)]


def given(campaign):
    return campaign.result().query("source == 'given'").label.to_dict()


def download(person):
    return io.StringIO(b64decode(person.send("download")["content"]).decode("utf-8-sig"))


@pytest.fixture
def campaign():
    return mg.Campaign(X, overlap=0)


@pytest.fixture
def ann(campaign, serve, person):
    return person(serve(campaign, text=TEXT).url, "Ann")


@pytest.mark.slow
def test_it_follows_the_campaign_to_the_outcome_and_a_download(serve, person):
    campaign = mg.Campaign(X, target=0.85, random_state=0)
    ann = person(serve(campaign, text=TEXT).url, "Ann")
    views = []
    while (view := ann.look())["stage"] != "done":
        views.append(view)
        ann.answer(NAMES)
    assert campaign.done
    assert str(campaign.guarantee()) in view["notes"]
    assert views[0]["remaining"] is None
    audited = [view for view in views if view["stage"] == "audit"]
    assert audited
    assert not any(view["row"]["likely"] or "%" in str(view["notes"]) for view in audited)
    hinted = [view["row"] for view in views if len(view["row"]["likely"]) == 3]
    assert np.mean([row["likely"][0] == NAMES[row["at"]] for row in hinted]) > 0.7
    table = pd.read_csv(download(ann))
    assert table.label.tolist() == campaign.result().label.tolist()
    assert table.text.tolist() == TEXT


@pytest.mark.slow
def test_one_person_finishes_with_slips_blind_repeats_undo_and_skip(serve, person):
    campaign = mg.Campaign(X[:120], target=0.85, random_state=0)
    ann = person(serve(campaign, classes=sorted(set(NAMES))).url, "Ann")
    answered = []
    n_repeats = 0
    has_slipped = False
    while (view := ann.look())["stage"] != "done":
        at = view["row"]["at"]
        assert view["recheck"]
        assert view["ties"] == 0
        if at in answered:
            n_repeats += 1
            assert (view["row"]["likely"], view["row"]["verdict"]) == ([], None)
            assert view["last"] is None or view["last"]["at"] != at
            assert at not in [row["at"] for row in ann.send("answers", query=str(at))["rows"]]
        if at in answered and n_repeats == 1:
            for action, verdict in ("skip", "a skip"), ("label", "“fox”"):
                assert ann.send(action, row=at, name="fox", new=True)["last"]["verdict"] == verdict
                undone = ann.send("undo", row=at)
                assert (undone["row"]["at"], undone["row"]["verdict"]) == (at, None)
                assert (undone["last"], undone["answers"]) == (view["last"], view["answers"])
        name = NAMES[at]
        with campaign._engine.reading() as state:
            is_drawn = at in state.pending
        if is_drawn and not has_slipped:
            has_slipped = True
            name = "dog" if name == "cat" else "cat"
        assert "error" not in ann.send("label", row=at, name=name, new=False)
        answered.append(at)
    assert n_repeats >= 3
    assert (view["row"], view["answers"]) == (None, len(answered))
    assert campaign.result().label.tolist() == NAMES[:120].tolist()


def test_a_missing_hint_does_not_give_a_repeat_away(serve, person):
    campaign = mg.Campaign(X, dict(enumerate(NAMES[:9])))
    ann = person(serve(campaign).url, "Ann")
    ann.look()
    has_hint = [bool(ann.send("open", row=at)["row"]["likely"]) for at in range(59)]
    assert not any(has_hint[:9])
    assert 0.6 < np.mean(has_hint[9:]) < 0.95


def test_a_retry_is_no_reply_to_the_repeated_question(serve, person):
    campaign = mg.Campaign(X[:2], {0: "cat", 1: "dog"})
    ann = person(serve(campaign).url, "Ann")
    message = {"row": ann.look()["row"]["at"], "name": "fox", "new": True, "id": 0.5}
    ann.send("label", **message)
    while message["row"] not in (rows := campaign.ask(2, by="Ann")):
        assert rows
        campaign.label(dict.fromkeys(rows, "dog"), by="Ann")
    before = campaign.result().answers.tolist()
    assert "error" not in ann.send("label", **message)
    assert campaign.result().answers.tolist() == before


def test_two_people_get_different_rows_and_undo_only_their_own(campaign, ann, person):
    bo = person(ann.url, "Bo")
    rows = [each.answer(NAMES) for _ in range(6) for each in (ann, bo)]
    assert len(set(rows)) == 12
    assert ann.look()["last"]["at"] == rows[-2]
    bo.send("label", row=rows[0], name=NAMES[rows[0]], new=False)
    bo.send("undo", row=rows[0])
    assert given(campaign) == {row: NAMES[row] for row in rows}


def test_an_early_answer_is_found_and_corrected_in_one_change(campaign, ann):
    rows = [ann.answer(NAMES) for _ in range(21)]
    assert [row["at"] for row in ann.send("answers", query="")["rows"]] == rows[::-1]
    found = ann.send("answers", query=f"TEXT {rows[0]} {NAMES[rows[0]]}")["rows"]
    assert found[-1]["at"] == rows[0]
    assert ann.send("open", row=rows[0])["row"]["verdict"] == f"“{NAMES[rows[0]]}”"
    ann.send("label", row=rows[0], name="fox", new=True)
    assert given(campaign) == {row: NAMES[row] for row in rows} | {rows[0]: "fox"}


def test_skips_and_typos_are_undone(campaign, ann):
    rows = []
    for action in "skip", "skip", "label":
        rows.append(ann.look()["row"]["at"])
        view = ann.send(action, row=rows[-1], name="dgo", new=True)
    assert view["classes"] == ["dgo"]
    for row in reversed(rows):
        view = ann.send("undo", row=view["last"]["at"])
        assert view["row"]["at"] == row
    assert (view["classes"], view["last"]) == ([], None)
    assert [ann.answer(NAMES) for _ in rows] == rows


def test_classes_are_renamed_and_merged_and_an_old_button_is_refused(campaign, serve, person):
    campaign.label({0: "cat", 1: "Cats", 2: "dog"})
    ann = person(serve(campaign, classes=["fox", "Cats"]).url, "Ann")
    for old, name in ("Cats", "cat"), ("Cats", "cat"), ("fox", "wolf"), ("dog", "hound"):
        view = ann.send("rename", old=old, name=name)
    assert view["classes"] == ["wolf", "cat", "hound"]
    assert "renamed" in ann.send("label", row=5, name="dog", new=False)["error"]
    assert given(campaign) == {0: "cat", 1: "cat", 2: "hound"}


def test_a_tie_that_is_not_asked_again_is_listed_and_settled(serve, person):
    campaign = mg.Campaign(X, recheck=False)
    ann = person(serve(campaign).url, "Ann")
    assert not ann.look()["recheck"]
    campaign.label({7: "cat"}, by="Bo")
    campaign.label({7: "dog"}, by="Cy")
    assert ann.look()["ties"] == 1
    assert ann.send("ties", query="")["rows"][0]["verdict"] == "Bo: “cat”, Cy: “dog”"
    assert ann.send("label", row=7, name="dog", new=False)["ties"] == 0
    assert given(campaign) == {7: "dog"}


def test_typed_numbers_stay_numbers_among_numbers(campaign, serve, person):
    ann = person(serve(campaign, classes=np.arange(3)).url, "Ann")
    for row, name in enumerate([" 2 ", "07", "12"]):
        ann.send("label", row=row, name=name, new=True)
    assert given(campaign) == {0: 2, 1: 7, 2: 12}


def test_answers_do_not_wait_for_a_fit(campaign, ann, hold_up):
    ann.look()
    release = hold_up(campaign._engine.predictor, "believe")
    assert len({ann.answer(NAMES) for _ in range(30)}) == 30
    assert ann.look()["row"]["likely"] == []
    release()


def test_an_answer_that_cannot_be_stored_is_reported_and_a_retry_counts_once(
    serve, person, tmp_path
):
    campaign = mg.Campaign(X, path=tmp_path / "a.db")
    ann = person(serve(campaign).url, "Ann")
    row = ann.look()["row"]["at"]
    (tmp_path / "a.db").rename(tmp_path / "away")
    assert "a.db" in ann.send("label", row=row, name="cat", new=True)["error"]
    (tmp_path / "away").rename(tmp_path / "a.db")
    assert ann.look()["row"]["at"] == row
    views = [ann.send("label", row=row, name="cat", new=True) for _ in range(2)]
    assert [view["answers"] for view in views] == [1, 1]
    assert campaign.annotators().answers.to_dict() == {"Ann": 1}


def test_a_table_shows_itself_and_its_download_holds_no_formula(serve, person):
    frame = pd.DataFrame(X, [f"@{row}" for row in range(300)], ["a", "b"]).assign(note="=1+1")
    ann = person(serve(mg.Campaign(frame, {"@0": "+x", "@1": "-2"})).url, "Ann")
    assert ["note", "=1+1"] in ann.look()["row"]["columns"]
    first, second = list(csv.DictReader(download(ann)))[:2]
    assert (first["row"], first["label"], first["note"]) == ("'@0", "'+x", "'=1+1")
    assert (second["label"], float(second["a"])) == ("-2", X[1, 0])


def test_a_bad_message_changes_nothing(ann):
    for message in [
        {"action": "label", "row": -1, "name": "cat", "new": True},
        {"action": "label", "row": True, "name": "cat", "new": True},
        {"action": "label", "row": 0, "name": " ", "new": True},
        {"action": "label", "row": 0, "name": ["cat"], "new": True},
        {"action": "label", "row": 0, "name": "cat", "new": True, "by": ""},
        {"action": "undo", "row": 300},
        {"action": "forget"},
    ]:
        assert ann.send(**message)["error"]
        assert ann.send("next")["answers"] == 0
