"""`status`, `predict`, the extras of `export`, and files that grow."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import manifoldgraphs as mg
from manifoldgraphs._cli.command import main

WORDS = {
    "refund": ["money", "back", "refund", "charge", "invoice", "paid"],
    "delivery": ["parcel", "late", "courier", "door", "arrive", "box"],
}


def mails(n, seed):
    """Texts, with a column of numbers and one that is empty, and their topics."""
    rng = np.random.default_rng(seed)
    topics = list(WORDS) * (n // 2)
    texts = [" ".join(rng.choice(WORDS[topic], 7)) for topic in topics]
    table = pd.DataFrame({"text": texts, "size": rng.integers(1, 99, n).astype(str), "note": None})
    return table, topics


MAILS, TOPICS = mails(120, 0)
MORE, MORE_TOPICS = mails(40, 1)
TRUTH = TOPICS + MORE_TOPICS


def resumed():
    return mg.Campaign(read("a.csv")[["text", "size"]], path="a.csv.labels.db", random_state=0)


def read(name):
    return pd.read_csv(name, dtype=str)


def finish(campaign, truth):
    while rows := campaign.ask(20, by="Ann"):
        campaign.label({row: truth[row] for row in rows}, by="Ann")


def job_files():
    return {file.name: file.read_bytes() for file in Path().glob("a.csv*")}


@pytest.fixture(scope="module")
def finished_files(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("finished"))
        patch.setattr("manifoldgraphs._campaign.server.Server.wait", lambda server: server.stop())
        MAILS.assign(label=TOPICS[:4] + [None] * 116).to_csv("a.csv", index=False)
        assert main(["label", "a.csv", "--no-recheck", "--target", "0.9"]) == 0
        finish(resumed(), TRUTH)
        return job_files()


@pytest.fixture
def done(run, finished_files):
    """Run the command beside a.csv, whose job is done."""
    for name, content in finished_files.items():
        Path(name).write_bytes(content)
    return run


def append(table):
    pd.concat([read("a.csv"), table]).to_csv("a.csv", index=False)


def test_status_follows_a_job_through_its_stages(run):
    MAILS.assign(label=TOPICS).to_csv("a.csv", index=False)
    assert "Start one" in run("status a.csv", status=1)
    run("label a.csv --target 0.8")
    assert run("status a.csv").startswith("Learning")
    campaign = resumed()
    stages = set()
    while rows := campaign.ask(20, by="Ann"):
        said = run("status a.csv")
        stages.add(said.partition(":")[0])
        assert f"about {campaign.remaining()}\n" in said and str(campaign.guarantee()) in said
        assert said.endswith('manifoldgraphs label "a.csv"\n') and "()" not in said
        campaign.label({row: TRUTH[row] for row in rows}, by="Ann")
    assert {"Learning", "Auditing"} <= stages
    said = run("status a.csv")
    assert said.startswith("Done.\n") and 'export "a.csv"' in said
    assert f"Ann: {campaign.annotators().answers['Ann']}\n" in said


def test_status_notices_edits_of_the_file_without_the_slow_libraries(done):
    table = read("a.csv")
    table.loc[0, "label"] = None
    table.to_csv("a.csv", index=False)
    append(MORE)
    code = (
        "import sys; from manifoldgraphs._cli.command import main; main(['status', 'a.csv']);"
        "print({'sklearn', 'networkx', 'pandas', 'scipy.stats', 'torch'} & set(sys.modules))"
    )
    setup = f"import sys; sys.path.insert(0, {str(Path(mg.__file__).parents[1])!r});"
    said = subprocess.run(
        [sys.executable, "-c", setup + code], capture_output=True, text=True
    ).stdout
    assert "40 new rows, in batch 2" in said and "1 new, changed or erased label," in said
    assert said.endswith('To go on: manifoldgraphs label "a.csv"\nset()\n')

    table.loc[1, "text"] = "another mail"
    table.to_csv("a.csv", index=False)
    assert "The contents of 1 of the" in done("status a.csv", status=1)


def test_status_reads_a_job_of_release_0_3_0(run, release):
    guarantee = run("export mail.csv -o b.csv").splitlines()[0]
    assert guarantee.startswith("At least") and guarantee in run("status mail.csv")
    for file in release.glob("mail.csv*"):
        assert Path(file.name).read_bytes() == file.read_bytes()


@pytest.mark.filterwarnings("ignore:Only about")
def test_a_weak_class_is_named_with_the_way_to_go_on(run):
    sizes = np.random.default_rng(0).random(300).round(5).astype(str)
    truth = ["it's rare" if row % 12 == 0 else "usual" for row in range(300)]
    table = pd.DataFrame({"size": sizes})
    table.to_csv("a.csv", index=False)
    options = {"target": 0.8, "recheck": False, "random_state": 0}
    finish(mg.Campaign(table, {0: truth[0]}, path="a.csv.labels.db", **options), truth)
    for line in "status a.csv", "export a.csv -o b.csv":
        assert """resume it with --find "it's rare".""" in run(line)


def test_predict_labels_new_rows_and_changes_nothing(done):
    before = job_files()
    new = MORE[["size", "text"]].astype({"size": int}).rename(columns={"text": "Text"})
    new.loc[3, ["Text", "size"]] = ["zebra quartz juggling", 10**6]
    new.assign(extra="x").to_parquet("new.parquet")
    said = done("predict a.csv new.parquet -o b.csv")
    assert "No guarantee covers" in said
    found = read("b.csv")
    assert list(found) == ["size", "Text", "extra", "label", "source", "confidence", "novel"]
    assert found.label[4:].tolist() == MORE_TOPICS[4:] and set(found.source) == {"predicted"}
    novel = [row + 1 for row in found.index[found.novel == "yes"]]
    assert 4 in novel and len(novel) <= 4
    assert f"like no known class: {', '.join(map(str, novel))} (" in said

    said = done("label b.csv")
    assert "Passed over 40 labels" in said and "from: size, Text, extra." in said
    for name in "a.csv", "new.parquet":
        assert "is the input" in done(f"predict a.csv new.parquet -o {name}", status=1)
    done("status a.csv")
    assert job_files() == before


def test_predict_keeps_given_labels_and_renews_its_own(done):
    MORE[:3].assign(label=["spam", None, None]).to_csv("new.csv", index=False, sep=";")
    done("predict a.csv new.csv -o b.csv --separator ;")
    Path("b.csv").write_text(Path("b.csv").read_text().replace(";delivery;", ";refund;"))
    done("predict a.csv b.csv -o c.json")
    found = pd.read_json("c.json")
    assert list(found) == [*MORE, "label", "source", "confidence", "novel"]
    assert found.label.tolist() == ["spam", "delivery", "refund"]
    assert found.source.tolist() == ["given", "predicted", "predicted"]


def test_predict_says_what_it_lacks(done):
    MORE[["size"]].to_csv("new.csv", index=False)
    assert "lacks the columns ['text']" in done("predict a.csv new.csv -o b.csv", status=1)
    Path("new.csv").write_text("other\n1\n")
    assert "none of the job's columns" in done("predict a.csv new.csv -o b.csv", status=1)
    done("label new.csv")
    assert "no label to learn from" in done("predict new.csv new.csv -o b.csv", status=1)


def test_predict_reads_numbers_from_any_format(run):
    table = pd.DataFrame({"x": [0.5, 1, 2, 10, 11, 12], "y": [1, 2, 1, 9, 8, 9]})
    table.assign(kind=[1, 1, 1, 2, 2, 2]).to_parquet("a.parquet")
    run("label a.parquet --label kind")
    Path("new.csv").write_text("y,x\n9,11.5\n,1\n")
    run("predict a.parquet new.csv -o b.json")
    assert pd.read_json("b.json", dtype=False).kind.tolist() == [2, 1]


def test_export_adds_the_people_and_the_report(done):
    campaign = resumed()
    for person, label in ("Bob", "refund"), ("=Cy", "delivery"):
        campaign.label({0: label}, by=person)
    Path("a.csv").chmod(0o600)
    before = job_files()
    done("export a.csv -o b.csv --details --report r.html")
    assert job_files() == before
    first = read("b.csv").iloc[0]
    assert first[-3:].tolist() == ["3", "(the file); Bob; =Cy", "0.667"]
    assert Path("r.html").stat().st_mode & 0o077 == 0
    assert "from: text, size." in done("label b.csv")
    assert "answered_by" not in done("fill b.csv --label label -o c.csv")

    campaign.label({1: "refund"})  # The report shows corrected rows.
    for option, shows_rows in ("", True), ("--no-examples", False):
        done(f"export a.csv -o b.csv --report r.html {option}")
        assert (MAILS.text[1] in Path("r.html").read_text(encoding="utf-8")) == shows_rows
    assert "must end in .html" in done("export a.csv -o b.csv --report a.csv", status=1)


@pytest.mark.parametrize("change", ["nothing", "labels", "types"])
@pytest.mark.filterwarnings("ignore:Column .size. is read as")
def test_appended_rows_are_a_batch_and_no_delivered_label_changes(done, change):
    done("export a.csv -o before.csv")
    more = MORE
    if change == "labels":
        more = MORE.assign(label=MORE_TOPICS[:6] + [None] * 34)
    if change == "types":
        more = MORE.assign(size=["small", "large"] * 20, note="urgent")
    append(more)
    n_uncovered = 34 if change == "labels" else 40
    assert f"covers {n_uncovered} of the 40 new rows" in done("export a.csv -o early.csv")
    said = done("label a.csv")
    assert "40 new rows, in batch 2" in said
    assert ("empty when the job began: 'note'" in said) == (change == "types")
    assert "new rows" not in done("status a.csv")
    finish(resumed(), TRUTH)
    said = done("export a.csv -o after.csv")
    assert "Each of the 2 batches" in said and "No guarantee" not in said
    for name in "early.csv", "after.csv":
        assert read(name)[:120].fillna("").equals(read("before.csv").fillna(""))
    assert read("after.csv").label.tolist() == TRUTH


def test_a_column_of_numbers_may_become_one_of_categories(run):
    Path("a.csv").write_text("size,label\n1,low\n2,low\n8,high\n9,high\n")
    run("label a.csv --no-recheck")
    append(pd.DataFrame({"size": ["small", "large"] * 10}))
    assert "20 new rows, in batch 2" in run("label a.csv")


@pytest.mark.parametrize("cell", [None, 2.5, "large"])
def test_a_column_of_whole_numbers_may_gain_other_cells(run, cell):
    rows = [{"size": size, "label": "low" if size < 5 else "high"} for size in (1, 2, 8, 9)]
    pd.Series(rows).to_json("a.json", orient="values")
    run("label a.json --no-recheck")
    pd.Series([*rows, {"size": cell, "label": "low"}]).to_json("a.json", orient="values")
    for verb in "status", "label":
        assert "1 new row, in batch 2" in run(f"{verb} a.json")


@pytest.mark.filterwarnings("ignore:Pictures are compared")
def test_a_folder_may_grow_and_label_another(run):
    def draw(folder, shades):
        Path(folder).mkdir(exist_ok=True)
        for shade in shades:
            Image.new("L", (4, 4), shade).save(f"{folder}/{shade:03}.bmp")

    def campaign():
        files = sorted(Path("photos").resolve().iterdir())
        pictures = pd.Series(files, [file.name for file in files], name="picture")
        return mg.Campaign(pictures, path="photos.labels.db", random_state=0)

    truth = {f"{shade:03}.bmp": "dark" if shade < 128 else "light" for shade in range(256)}
    draw("photos", [*range(2, 82, 2), *range(170, 250, 2)])
    run("label photos --no-recheck --target 0.85")
    finish(campaign(), truth)
    run("export photos -o before.csv")
    draw("photos", [1, 41, 201])
    for verb in "status", "label":
        assert "3 new rows, in batch 2" in run(f"{verb} photos")
    finish(campaign(), truth)
    run("export photos -o after.csv")
    before = read("before.csv").set_index("file")
    assert "predicted" in set(before.source)
    assert read("after.csv").set_index("file").loc[before.index].equals(before)

    draw("new", [7, 233])
    run("predict photos new -o b.csv")
    assert read("b.csv").label.tolist() == ["dark", "light"]
    assert "must be one too" in run("predict photos b.csv -o c.csv", status=1)


def test_label_records_the_end_of_an_old_releases_job_that_had_no_audit(run):
    table = pd.DataFrame({"size": [f"{row % 2 * 100 + row}" for row in range(30)]})
    table[:20].to_csv("a.csv", index=False)
    campaign = mg.Campaign(table[:20], path="a.csv.labels.db", recheck=False)
    campaign.label({row: "ab"[row % 2] for row in range(20)})
    with closing(sqlite3.connect("a.csv.labels.db")) as db, db:  # It stored no `recheck`.
        assert db.execute(
            "UPDATE steps SET details = ? WHERE action = 'settings'", ['{"target": 0.95}']
        ).rowcount
    run("label a.csv")
    table.to_csv("a.csv", index=False)
    assert "10 new rows, in batch 2" in run("status a.csv")
