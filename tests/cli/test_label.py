import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import manifoldgraphs as mg
from manifoldgraphs._campaign.server import Server, listen
from manifoldgraphs._cli.command import main

TRUTH = ["low", "high"] * 20
SIZES = [row % 2 * 100 + row / 10 + 0.05 for row in range(40)]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line, and give what it said. `label` stops as soon as it serves."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Server, "wait", Server.stop)

    def run_(line, status=0):
        found = main(line.split())
        said = "".join(capsys.readouterr())
        assert found == status, said
        return said

    return run_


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
