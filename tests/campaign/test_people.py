import sqlite3
import threading
from contextlib import closing
from datetime import timedelta

import numpy as np
import pytest

import manifoldgraphs as mg
from manifoldgraphs._campaign import state


def test_people_get_different_rows_across_processes_until_a_hold_ends(blobs, tmp_path, monkeypatch):
    one, two = (mg.Campaign(blobs[0], path=tmp_path / "a.db") for _ in range(2))
    anns, bobs = one.ask(5, by="ann"), two.ask(5, by="bob")
    assert len({*anns, *bobs, *one.ask(5)}) == 15 and two.ask(5, by="ann") == anns
    one.label({anns[0]: 0}, by="ann")
    assert one.ask(5, by="ann")[:4] == anns[1:]
    monkeypatch.setattr(state, "HOLD", timedelta(0))
    assert set(anns[1:]) <= set(two.ask(8, by="cy"))


def test_names_that_differ_by_case_are_one_person_also_in_a_file(blobs, tmp_path):
    campaign = mg.Campaign(blobs[0], path=tmp_path / "a.db")
    rows = campaign.ask(3, by="Ann Lee")
    assert campaign.ask(3, by="ann  lee") == rows
    campaign.label({rows[0]: "x", rows[1]: "x"}, by="ANN LEE")
    campaign.label({rows[0]: "y"}, by="Bo")
    with closing(sqlite3.connect(tmp_path / "a.db")) as db, db:
        db.execute("UPDATE steps SET author = 'ann lee' WHERE author = 'Bo'")
    resumed = mg.Campaign(blobs[0], path=tmp_path / "a.db")
    assert resumed.annotators()["answers"].to_dict() == {"Ann Lee": 2}
    assert resumed.result().loc[rows[0], "label"] == "y"


def test_the_majority_decides_and_a_tie_goes_to_a_third(blobs, tmp_path):
    campaign = mg.Campaign(blobs[0], path=tmp_path / "a.db", overlap=1)

    def stored():
        with closing(sqlite3.connect(tmp_path / "a.db")) as db:
            return dict(db.execute("SELECT row, label FROM labels"))

    campaign.label({7: "x"}, by="ann")
    assert campaign.ask(1, by="bob") == [7] and 7 not in campaign.ask(9, by="ann")
    campaign.label({7: "y"}, by="bob")
    assert campaign.disagreements().loc[7].tolist() == [None, {"ann": "x", "bob": "y"}]
    assert campaign.result().loc[7].isna().tolist() == [True] * 3 + [False] and stored() == {}
    assert 7 not in campaign.ask(9, by="bob") and campaign.ask(1, by="cy") == [7]
    campaign.label({7: "y"}, by="cy")
    assert stored() == {7: "y"} and "disagreed on 1 of the 1 row" in str(campaign.guarantee())
    assert campaign.annotators()["agreement"].to_dict() == {"ann": 0, "bob": 0.5, "cy": 0.5}
    campaign.label({7: "x"})
    assert stored() == {7: "x"}
    campaign.label({7: None})
    campaign.rename({"x": "z", "y": "z"})
    assert stored() == {7: "z"} and campaign.disagreements().empty


def test_undo_touches_only_ones_own_answer_or_skip_and_a_retry_counts_once(blobs):
    campaign = mg.Campaign(blobs[0])
    for _ in range(2):
        campaign.label({1: "x", 2: "typo"}, by="ann")
        campaign.skip(3, by="ann")
        campaign.label({1: "x"}, by="bob")
    assert campaign.annotators()["answers"].to_dict() == {"ann": 2, "bob": 1}
    assert len(campaign.history()) == 2
    campaign.label({3: None}, by="bob")
    assert campaign.to_frame().loc[3, "skipped"]
    campaign.label(dict.fromkeys([1, 2, 3]), by="ann")
    assert campaign.to_frame()[["labeled", "skipped"]].sum().tolist() == [1, 0]
    assert list(campaign.annotators().index) == ["bob"] and set(campaign.result()["label"]) == {"x"}
    with pytest.raises(ValueError, match="person's name"):
        campaign.ask(1, by=" ")


def test_two_people_finish_though_their_ties_stay(stubborn):
    y = np.arange(300) % 2
    campaign = stubborn(y, {0: 0, 1: 1}, overlap=0.2, target=0.8)
    while any(asked := [campaign.ask(10, by=name) for name in ("ann", "bob")]):
        campaign.label({row: y[row] for row in asked[0]}, by="ann")
        campaign.label({row: y[row] * (row % 3 > 0) for row in asked[1]}, by="bob")
    assert campaign.done


@pytest.mark.slow
def test_the_careless_one_is_named_within_500_answers(stubborn):
    y, people, named = np.arange(3000) % 4, {"ann": 0.98, "bob": 0.95, "cy": 0.65}, []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        campaign = stubborn(
            y, dict(enumerate(range(4))), target=0.999, overlap=0.1, random_state=seed
        )
        for turn in range(25):
            name = list(people)[turn % 3]
            rows = campaign.ask(20, by=name)
            slips = rng.integers(1, 4, 20) * (rng.random(20) > people[name])
            campaign.label(dict(zip(rows, (y[rows] + slips) % 4, strict=True)), by=name)
        named.append(campaign.annotators()["agreement"].idxmin())
        assert campaign.annotators()["answers"].sum() == 500
    assert named.count("cy") >= 18


def test_nobody_waits_for_a_fit_that_another_thread_began(blobs, monkeypatch):
    X, y = blobs
    began, may_end = threading.Event(), threading.Event()
    campaign = mg.Campaign(X, overlap=0)
    campaign.label({row: y[row] for row in campaign.ask(10, by="ann")}, by="ann")

    believe = campaign._engine.predictor.believe

    def slow_fit(snapshot):
        began.set()
        assert may_end.wait(30)
        return believe(snapshot)

    monkeypatch.setattr(campaign._engine.predictor, "believe", slow_fit)
    fitting = threading.Thread(target=campaign.remaining)
    fitting.start()
    assert began.wait(30)
    campaign.label({row: y[row] for row in campaign.ask(5, by="bob")}, by="bob")
    assert fitting.is_alive() and campaign.annotators()["answers"].sum() == 15
    may_end.set()
    fitting.join()
