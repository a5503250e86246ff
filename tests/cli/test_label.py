import json
import os
import re
import sqlite3
from base64 import b64decode
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import manifoldgraphs as mg
from manifoldgraphs._campaign.server import Server, listen
from tests.campaign.screen.conftest import Person

TRUTH = ["low", "high"] * 20
SIZES = [row % 2 * 100 + row / 10 + 0.05 for row in range(40)]


def write(labels):
    pd.DataFrame({"size": SIZES, "label": labels}).to_csv("a.csv", index=False)


def resumed():
    """The command's campaign, as a program would open it."""
    return mg.Campaign(pd.read_csv("a.csv", dtype=str)[["size"]], path="a.csv.labels.db")


def test_the_options_reach_the_campaign_and_are_remembered(run):
    write(TRUTH[:4] + [None] * 36)
    said = run("label a.csv --no-recheck --confidence 0.8 --overlap 0.5 --find low")
    assert "taken to be right" in said and "come again" not in said
    assert "taken to be right" in run("label a.csv")
    assert "95% of 'low' found, with 80% confidence" in str(resumed())
    with closing(sqlite3.connect("a.csv.labels.db")) as db:
        stored = db.execute("SELECT details FROM steps WHERE action = 'settings'").fetchall()
    assert json.loads(stored[-1][0])["overlap"] == 0.5
    assert "A row may come again" in run("label a.csv --recheck --no-find")
    assert "95% of the rows right, with 80% confidence" in str(resumed())
    assert "confidence" in run("label a.csv --confidence 90", status=1)


def test_a_full_file_is_cleaned(run):
    write(["high", "low", *TRUTH[2:]])
    assert "correct the wrong ones" in run("label a.csv --target 0.99")
    campaign = resumed()
    while rows := campaign.ask(20, by="Ann"):
        campaign.label({row: TRUTH[row] for row in rows}, by="Ann")
    assert "corrected 2 of the 40 starting labels" in run("export a.csv -o b.csv")
    found = pd.read_csv("b.csv")
    assert list(found) == ["size", "label", "source", "confidence"]
    assert found.label.tolist() == TRUTH


def test_the_commands_own_predictions_are_no_labels(run):
    write(TRUTH[:4] + [None] * 36)
    run("fill a.csv --label label --details -o b.csv")
    said = run("label b.csv --no-recheck")
    assert "Passed over 36 labels" in said and "to learn from: size." in said
    assert "not reached its target" in run("export b.csv -o c.xlsx")
    found = pd.read_excel("c.xlsx")
    assert list(found) == ["size", "label", "source", "confidence"]
    assert found.source.tolist() == ["given"] * 4 + ["predicted"] * 36
    assert "Passed over 36 labels" in run("label c.xlsx")


@pytest.mark.parametrize("options", ["", "--classes low,high"])
def test_a_marker_is_not_taken_for_a_class(run, options):
    write(TRUTH[:4] + ["?"] * 36)
    assert '--unlabeled "?"' in run(f"label a.csv {options}", status=1)
    assert not Path("a.csv.labels.db").exists()
    assert "has 4 labels" in run(f"label a.csv --unlabeled ? {options}")


def test_a_command_that_finds_its_port_busy_changes_nothing(run):
    write(TRUTH[:4] + [None] * 36)
    run("label a.csv")
    with listen("127.0.0.1", json.loads(Path("a.csv.labels.db.json").read_text())["port"]):
        assert "Cannot listen" in run("label a.csv --target 0.5", status=1)
    assert "95% of the rows right" in str(resumed())


def test_a_label_that_is_corrected_in_the_file_stays_so(run):
    write(["high", *TRUTH[1:]])
    run("label a.csv")
    write(TRUTH)
    assert "corrected 0 of" in run("export a.csv -o b.csv")
    assert pd.read_csv("b.csv").label.tolist() == TRUTH


def test_a_lone_class_has_no_confidence(run):
    write(["low"] + [None] * 39)
    run("label a.csv")
    for line in "fill a.csv --label label --details -o b.csv", "export a.csv -o b.csv":
        assert "Every row gets the class 'low'" in run(line)
        assert pd.read_csv("b.csv").confidence.isna().all()


@pytest.fixture
def paths(tmp_path):
    """Pictures that are dark and light in turn, in files of one size."""
    (tmp_path / "photos").mkdir()
    paths = [tmp_path / "photos" / f"{row:02}.bmp" for row in range(20)]
    for row, path in enumerate(paths):
        Image.new("L", (4, 4), row % 2 * 200 + row + 1).save(path)
    return paths


def shades(files):
    return np.array([[Image.open(file).getpixel((0, 0)), 100] for file in files])


@pytest.mark.parametrize("in_table", [False, True])
def test_a_picture_is_known_by_its_contents(paths, tmp_path, in_table):
    data = paths
    if in_table:
        data = pd.DataFrame({"front": str(paths[5]), "back": list(map(str, paths))})
    options = {"encoder": shades, "path": tmp_path / "a.db"}
    mg.Campaign(data, {0: "dark", 1: "light"}, **options)
    paths[2].write_bytes(paths[3].read_bytes())  # Its kept vector must not serve.
    assert mg.Campaign(data, **options).result().label[2] == "light"
    paths[0].write_bytes(paths[1].read_bytes())
    with pytest.raises(ValueError, match="1 of the 2 labelled rows have changed"):
        mg.Campaign(data, **options)


def test_an_audit_says_nothing_of_a_replaced_picture(paths, tmp_path):
    options = {"encoder": shades, "path": tmp_path / "a.db", "recheck": False}
    drawn = mg.Campaign(paths, {0: "dark", 1: "light"}, **options).audit(5)
    paths[drawn[0]].write_bytes(paths[0].read_bytes())
    with pytest.warns(UserWarning, match="still needs 4 rows"):
        assert mg.Campaign(paths, **options).audit(4) == drawn[1:]


def test_pictures_that_release_0_3_0_knew_by_their_paths_resume(paths, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [f"photos/{path.name}" for path in paths]
    mg.Campaign(names, {0: "dark", 1: "light"}, encoder=shades, path="a.db")
    as_released = [(-5338861810229307813, 0), (-2715547877614134058, 1)]
    with closing(sqlite3.connect("a.db")) as db, db:
        db.executemany("UPDATE entries SET fingerprint = ? WHERE row = ?", as_released)
    assert mg.Campaign(names, encoder=shades, path="a.db").result().label[1] == "light"


def test_a_folder_of_pictures_may_move(run, paths, tmp_path):
    for name, path in zip(["dark", "light"], paths, strict=False):
        (path.parent / name).mkdir()
        path.rename(path.parent / name / path.name)
    run("label photos --label folder --campaign a.db")
    paths[0].parent.rename(tmp_path / "moved")
    run("export moved --campaign a.db -o b.csv")
    assert pd.read_csv("b.csv").folder.tolist() == ["dark", "light"] * 10


def test_an_emptied_cell_withdraws_its_label_and_no_persons_answer(run):
    write(["high", "low", *TRUTH[2:6]] + [None] * 34)
    run("label a.csv")
    resumed().label({1: "high"}, by="Ann")
    write([None, None, *TRUTH[2:6]] + [None] * 34)
    run("label a.csv")
    found = resumed().result()[:2]
    assert found.label.tolist() == ["low", "high"]
    assert found.source.tolist() == ["predicted", "given"]


def test_a_changed_label_replaces_one_that_release_0_3_0_began_with(run, release):
    table = pd.read_csv("mail.csv")
    table.loc[[0, 1], "label"] = ["z", None]
    table.to_csv("mail.csv", index=False)
    for _ in range(2):
        assert "Warning" not in run("export mail.csv -o b.csv")
        found = pd.read_csv("b.csv")
        assert (found.label[0], found.source[0], found.source[1]) == ("z", "given", "predicted")
        run("label mail.csv")


def link_in(said):
    return re.search(r"http\S+", said)[0]


def test_the_link_stays_until_a_new_one_is_asked_for(run):
    write(TRUTH[:4] + [None] * 36)
    link = link_in(run("label a.csv --host localhost"))
    options = Path("a.csv.labels.db.json")
    options.chmod(0o644)
    said = run("label a.csv")
    assert link_in(said) == link and "//localhost:" in link and "--host localhost" in said
    assert options.stat().st_mode & 0o077 == 0
    new = link_in(run("label a.csv --new-link"))
    assert new != link and link_in(run("label a.csv")) == new
    options.write_text(options.read_text()[:-1])
    assert "a.csv.labels.db.json are damaged" in run("label a.csv", status=1)


def test_the_answers_are_as_private_as_the_file(run):
    write(TRUTH[:4] + [None] * 36)
    Path("a.csv").chmod(0o600)
    run("label a.csv")
    assert Path("a.csv.labels.db").stat().st_mode & 0o077 == 0


def test_export_changes_nothing_and_speaks_of_one_moment(run, monkeypatch):
    write(TRUTH[:4] + [None] * 36)
    run("label a.csv --no-recheck")
    write(TRUTH[:5] + [None] * 35)
    before = Path("a.csv.labels.db").read_bytes()
    said = run("export a.csv -o b.csv")
    assert Path("a.csv.labels.db").read_bytes() == before
    assert "At least 12.5%" in said and "has 0 labels" not in said

    replace = os.replace

    def answer_meanwhile(*paths):
        replace(*paths)
        resumed().label(dict(enumerate(TRUTH)), by="Ann")

    monkeypatch.setattr(os, "replace", answer_meanwhile)
    assert run("export a.csv -o b.csv") == said
    assert "is the input" in run("export a.csv -o a.csv.labels.db.json", status=1)


def test_the_screens_download_is_what_export_writes(run, monkeypatch):
    replies = []

    def answer_and_download(server):
        ann = Person(server.url, "Ann")
        ann.answer(TRUTH)
        replies.append(ann.send("download"))
        server.stop()

    monkeypatch.setattr(Server, "wait", answer_and_download)
    write(TRUTH[:4] + [None] * 36)
    run("label a.csv")
    run("export a.csv -o b.csv")
    assert replies[0]["name"] == "a-labelled.csv"
    assert b64decode(replies[0]["content"]) == Path("b.csv").read_bytes()


def test_a_changed_row_gets_advice_for_the_command(run):
    write(TRUTH[:4] + [None] * 36)
    run("label a.csv")
    pd.read_csv("a.csv")[::-1].to_csv("a.csv", index=False)
    assert "Restore the file, or start a new job with --campaign" in run("label a.csv", status=1)


def test_answers_that_cannot_be_kept_get_the_option_that_moves_them(run):
    write(TRUTH[:4] + [None] * 36)
    assert "another place with --campaign" in run("label a.csv --campaign gone/a.db", status=1)
