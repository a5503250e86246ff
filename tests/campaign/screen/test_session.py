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
            assert view["last"]["at"] != at or view["last"]["verdict"] == "your answer"
            assert at not in [row["at"] for row in ann.send("answers", query=str(at))["rows"]]
        if at in answered and n_repeats == 1:
            for action, verdict in ("skip", "a skip"), ("label", "“fox”"):
                last = ann.send(action, row=at, name="fox", new=True)["last"]
                assert last["verdict"] in (verdict, "your answer")
                undone = ann.send("undo", row=at)
                assert (undone["row"]["at"], undone["row"]["verdict"]) == (at, None)
                assert (undone["last"], undone["answers"]) == (view["last"], view["answers"])
        name = NAMES[at]
        with campaign._engine.reading() as state:
            is_drawn = at in state.pending and state.asked["Ann"][at] >= state.audits[-1].frozen_at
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


def keys(view):
    return dict(zip(view["classes"], view["keys"], strict=True))


def test_each_class_keeps_its_key_and_description_and_a_merge_is_asked_for(campaign, serve, person):
    campaign.label({0: "cat", 1: "Cats", 2: "dog"})
    classes = {"fox": "Red", "Cats": "Several"}
    ann = person(serve(campaign, classes=classes).url, "Ann")
    assert keys(ann.look()) == {"fox": "1", "Cats": "2", "cat": "3", "dog": "4"}
    assert ann.send("rename", old="Cats", name="CAT") == {"merge": "cat"}
    assert given(campaign)[1] == "Cats"
    for old, name in ("Cats", "cat"), ("Cats", "cat"), ("fox", "wolf"), ("dog", "hound"):
        view = ann.send("rename", old=old, name=name, merge=True)
    assert keys(view) == {"wolf": "1", "cat": "3", "hound": "4"}
    assert view["descriptions"] == ["Red", "", ""]
    ann.send("label", row=5, name="dog", new=False)  # A button from before the rename.
    ann.send("label", row=6, name="Hound", new=True)
    view = ann.send("label", row=7, name="owl", new=True)
    assert given(campaign) == {0: "cat", 1: "cat", 2: "hound", 5: "hound", 6: "hound", 7: "owl"}
    restarted = person(serve(campaign, classes=classes).url, "Bo").look()
    assert keys(restarted) == keys(view) == {"wolf": "1", "cat": "3", "hound": "4", "owl": "5"}
    ann.undo()
    assert "removed" in ann.send("label", row=7, name="owl", new=False)["error"]


def test_a_rename_is_undone_and_a_merge_stops_the_undo(campaign, ann):
    ann.send("label", row=0, name="cat", new=True)
    ann.send("label", row=1, name="dog", new=True)
    ann.send("rename", old="cat", name="Cat")
    assert given(campaign) == {0: "Cat", 1: "dog"}
    assert keys(ann.undo()) == {"cat": "1", "dog": "2"}
    assert ann.look()["last"]["at"] == 1
    ann.send("rename", old="cat", name="dog", merge=True)
    assert "cannot be undone" in ann.undo()["error"]
    assert given(campaign) == {0: "dog", 1: "dog"}


@pytest.mark.parametrize("recheck", [True, False])
def test_undo_restores_the_state_before_each_kind_of_step(serve, person, tmp_path, recheck):
    campaign = mg.Campaign(X, {9: "owl"}, recheck=recheck, path=tmp_path / "a.db")
    ann = person(serve(campaign, classes=["cat", "dog"]).url, "Ann")

    def state_of(campaign):
        frame = campaign.result().query("answers > 0")[["label", "answers"]]
        return frame.to_dict(), campaign.to_frame().query("skipped").index.tolist()

    steps = [
        ("label", 0, "cat", "answer"),
        ("label", 0, "dog", "correct"),
        ("label", 0, "dog", "correct"),
        ("skip", 0, None, "correct"),
        ("skip", 1, None, "answer"),
        ("skip", 1, None, "answer"),
        ("label", 1, "cat", "answer"),
        ("label", 9, "cat", "correct"),
    ]
    states = []
    for action, row, name, intent in steps:
        states.append(state_of(campaign))
        ann.send(action, row=row, name=name, intent=intent)
    assert given(campaign) == {0: "dog", 1: "cat", 9: "cat"}
    for before in reversed(states):
        last = ann.send("next")["last"]
        for _ in range(2):  # The message comes twice.
            ann.send("undo", row=last["at"], number=last["number"])
        assert state_of(campaign) == before
    assert state_of(mg.Campaign(X, path=tmp_path / "a.db")) == states[0]


def test_undo_works_on_a_row_that_is_asked_again(serve, person):
    campaign = mg.Campaign(X[:2], {0: "cat", 1: "dog"})
    ann = person(serve(campaign).url, "Ann")
    for _ in range(2):
        ann.answer(["fox", "fox"])
    last = ann.look()["last"]
    assert last["at"] in campaign.ask(2, by="Ann")
    view = ann.send("open", row=last["at"])
    assert (view["row"]["verdict"], view["row"]["came_as"]) == (None, None)
    assert view["last"]["verdict"] == "your answer"
    assert ann.undo()["answers"] == 1
    assert given(campaign)[last["at"]] != "fox"


def test_what_was_on_view_before_an_audit_never_counts_as_a_fresh_answer(serve, person):
    campaign = mg.Campaign(X[:120], target=0.85, overlap=0, random_state=0)
    ann = person(serve(campaign, batch_size=1).url, "Ann")
    answered = ann.answer(NAMES)
    on_view = ann.look()["row"]["at"]
    while "Auditing" not in str(campaign):
        campaign.label({row: NAMES[row] for row in campaign.ask(20, by="Bo")}, by="Bo")
    campaign.ask(1, by="Bo")
    assert on_view in campaign.ask(5, by="Ann")
    ann.send("undo", row=answered)
    for row in answered, on_view:
        ann.send("label", row=row, name=NAMES[row], new=True)
    with campaign._engine.reading() as state:
        assert not state.audits[-1].checks.n_fresh.any()


def test_a_name_that_means_no_label_is_refused(campaign, ann):
    ann.send("label", row=0, name="cat", new=True)
    for name in "NaN", "nan", "#N/A":
        assert "another name" in ann.send("label", row=0, name=name, new=True)["error"]
        assert "another name" in ann.send("rename", old="cat", name=name)["error"]
    assert given(campaign) == {0: "cat"}


def test_a_second_opinion_is_blind(serve, person):
    campaign = mg.Campaign(X, dict(enumerate(NAMES[:9])), overlap=1, recheck=False)
    campaign.label({50: "cat"}, by="Bo")
    row = person(serve(campaign).url, "Ann").look()["row"]
    assert (row["at"], row["likely"], row["verdict"], row["votes"]) == (50, [], None, None)


def test_a_colleague_gets_the_rows_of_one_who_left_and_finishes(serve, person):
    campaign = mg.Campaign(X[:8], recheck=False)
    assert len(campaign.ask(8, by="Bo")) == 8
    ann = person(serve(campaign).url, "Ann")
    assert len({ann.answer(NAMES) for _ in range(8)}) == 8
    assert campaign.done


def test_a_job_that_skips_hold_up_says_so_and_is_finished_from_them(serve, person):
    campaign = mg.Campaign(X[:12], target=0.8, random_state=0)
    campaign.skip(range(6), by="Bo")
    ann = person(serve(campaign).url, "Ann")
    assert "until you answer at least 4" in str(ann.look()["notes"])
    while (view := ann.look())["row"]:
        ann.answer(NAMES)
    assert view["title"] == "Held up"
    assert "answer the skipped rows" in view["wait"]
    assert "Held up" in str(campaign)
    for row in ann.send("skipped", query="")["rows"]:
        ann.send("label", row=row["at"], name=NAMES[row["at"]], new=True)
    while ann.look()["row"]:
        ann.answer(NAMES)
    assert campaign.done


def test_one_who_sits_out_the_audit_is_told_what_to_do(serve, person, monkeypatch):
    careless = property(lambda _: ["Ann"])
    monkeypatch.setattr("manifoldgraphs._campaign.consensus.Consensus.careless", careless)
    campaign = mg.Campaign(X[:120], dict(enumerate(NAMES[:9])), target=0.85, random_state=0)
    while "'Ann'" not in str(campaign):
        campaign.label({row: NAMES[row] for row in campaign.ask(10, by="Bo")}, by="Bo")
    ann = person(serve(campaign).url, "Ann")
    view = ann.look()
    assert (view["row"], view["title"]) == (None, "Auditing")
    assert "Ask a colleague" in view["wait"]
    assert "came as" not in str(ann.send("rows", query=""))


def test_a_tie_outlasts_the_job_and_is_named_and_settled(serve, person, finish):
    campaign = mg.Campaign(X[:120], target=0.8, random_state=0)
    finish(campaign, NAMES)
    row = int(campaign.result().query("answers == 0").index[0])
    campaign.label({row: NAMES[row]}, by="Ann")
    campaign.label({row: "cat" if NAMES[row] != "cat" else "dog"}, by="Bo")
    ann = person(serve(campaign).url, "Ann")
    view = ann.look()
    assert (view["stage"], view["ties"]) == ("done", 1)
    assert "until you settle it" in str(view["notes"])
    assert ann.send("open", row=row, among="ties")["row"]["intent"] == "settle"
    assert ann.send("label", row=row, name=NAMES[row], intent="settle")["ties"] == 0
    assert given(campaign)[row] == NAMES[row]
    assert ann.undo()["ties"] == 1


def test_an_unclear_row_is_settled_without_proving_anything(serve, person):
    campaign = mg.Campaign(X[:2], {0: "cat", 1: "dog"})
    ann = person(serve(campaign).url, "Ann")
    n_answers = 0
    while rows := campaign.ask(1):
        n_answers += rows == [0]
        campaign.label({rows[0]: "cat" if rows == [0] and n_answers % 2 else "dog"})
    view = ann.look()
    assert (view["title"], view["ties"]) == ("Held up", 1)
    assert "lower target" in view["wait"]
    assert ann.send("label", row=0, name="dog", intent="settle")["ties"] == 0
    assert (given(campaign)[0], campaign.guarantee().low) == ("dog", 0.5)


def test_a_search_offers_its_class_and_claims_nothing_before_a_find(serve, person):
    campaign = mg.Campaign(X[:6], find="fox", recheck=False)
    ann = person(serve(campaign).url, "Ann")
    view = ann.look()
    assert (keys(view), view["title"]) == ({"fox": "1", "other": "2"}, "Searching")
    assert "label it first" in str(view["notes"])
    while (view := ann.look())["row"]:
        ann.answer(["other"] * 6)
    assert (view["stage"], view["found"]) == ("done", 0)
    assert "%" not in str(view["notes"]) + str(campaign.guarantee())


def test_cells_are_shown_as_typed(serve, person):
    frame = pd.DataFrame({"a": [1234567.891, 3.0], "b": np.float32([0.1, 2]), "c": ["007", "8"]})
    ann = person(serve(mg.Campaign(X[:2]), data=frame).url, "Ann")
    cells = [dict(ann.send("open", row=row)["row"]["columns"]) for row in (0, 1)]
    assert cells == [{"a": "1234567.891", "b": "0.1", "c": "007"}, {"a": "3", "b": "2", "c": "8"}]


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


def test_the_last_page_names_a_weak_class_and_offers_the_report(serve, person):
    truth = y.copy()
    truth[20::20] = 3  # Nothing in the rows tells this class from the others.
    labels = {row: truth[row] for row in range(21)}
    campaign = mg.Campaign(X, labels, target=0.8, recheck=False, random_state=0)
    *earlier, last = campaign.audit(150)
    campaign.label({row: truth[row] for row in earlier})
    ann = person(serve(campaign, text=[f"secret {row}" for row in range(300)]).url, "Ann")
    assert ann.answer(truth) == last
    view = ann.look()
    notes = " ".join(view["notes"])
    assert view["stage"] == "done" and "The class 3 is weak" in notes
    assert "(--find in the command) set to 3" in notes and "find=" not in notes
    for examples in True, False:
        file = ann.send("report", examples=examples)
        page = b64decode(file["content"]).decode()
        assert file["name"] == "report.html" and "One class needs care" in page
        assert ("secret" in page) == examples
