import datetime
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from decimal import Decimal
from multiprocessing import get_context
from pathlib import Path, PureWindowsPath

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import manifoldgraphs as mg
from manifoldgraphs._campaign import store
from manifoldgraphs._inputs.fingerprints import fingerprints

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks a process")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my labels?#%20.db"


def sql(path, query):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(query).fetchall()


def stored(path):
    return dict(sql(path, "SELECT row, label FROM labels"))


def in_processes(*functions):
    processes = [get_context("fork").Process(target=function) for function in functions]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
    return [process.exitcode for process in processes]


def test_the_same_line_resumes_and_undoes_no_correction(blobs, path):
    X, y = blobs
    first = dict(enumerate(y[:9])) | {0: 7}
    campaign = mg.Campaign(X, first, path=path)
    campaign.label({0: y[0], 1: None})
    campaign.skip([1, 20])
    campaign.label({row: y[row] for row in campaign.audit(60)})
    again = mg.Campaign(X, first, path=path)
    pd.testing.assert_frame_equal(again.to_frame(), campaign.to_frame())
    pd.testing.assert_frame_equal(again.history(), campaign.history())
    assert again.accuracy() == campaign.accuracy() and again.suggest(5) == campaign.suggest(5)
    assert again.accept(0.8) == campaign.accept(0.8) != {}
    assert sql(path, "SELECT label FROM entries WHERE row = 0 ORDER BY step") == [(7,), (y[0],)]
    assert stored(path)[0] == y[0] and 1 not in stored(path)
    assert os.listdir(path.parent) == [path.name]
    with pytest.warns(UserWarning, match="other labels for 1 row"):
        mg.Campaign(X, {0: 8}, path=path)


def test_names_and_classes_keep_their_types(path):
    names = [7, "7", "x'); DROP TABLE steps; --", (1, ("a", 2)), 2**70, 0.5, frozenset("ab")]
    names += [datetime.date(2020, 1, 2), np.int64(3), "é\0"]
    classes = [True, "a", 5, ("a", np.int64(1)), 2**70, "NUL", "[1]", "ü", -1, "a\nb"]
    G = nx.path_graph(names)
    mg.Campaign(G, path=path).label(dict(zip(names, classes, strict=True)))
    campaign = mg.Campaign(G, path=path)
    found = campaign.to_frame()["prediction"].tolist()
    assert found == classes and found[0] is True
    with pytest.raises(TypeError, match="cannot hold the class"):
        campaign.label({7: "new", "7": datetime.date(2020, 1, 2)})
    assert "new" not in stored(path).values()
    with pytest.raises(TypeError, match="cannot name the row"):
        mg.Campaign(nx.path_graph([object(), object()]), path=path)


def test_rows_may_be_reordered_added_and_absent_but_not_changed(blobs, path):
    X, y = blobs
    frame = pd.DataFrame(X, columns=list("abcde"))
    campaign = mg.Campaign(frame[:100], dict(enumerate(y[:12])), path=path)
    campaign.add_rows(frame[100:])
    campaign.label({110: y[110]})
    shuffled = frame.sample(frac=1, random_state=0)
    found = mg.Campaign(shuffled[list("edcba")], path=path).to_frame().sort_index()
    assert (found["prediction"] == y).all() and found["labeled"].sum() == 13

    with pytest.warns(UserWarning, match="lacks 1 labelled row: 110"):
        campaign = mg.Campaign(frame[:100], path=path)
    with pytest.raises(ValueError, match="have changed"):
        campaign.add_rows(frame[100:] + 1)
    campaign.add_rows(frame[100:])
    assert campaign.to_frame().loc[110, "labeled"]

    before = path.read_bytes()
    renamed = shuffled.reset_index(drop=True)
    for data in renamed, mg.KNNAffinity().fit(renamed), mg.knn_graph(renamed):
        with pytest.raises(ValueError, match=r"13 labelled rows have changed.*shuffled"):
            mg.Campaign(data, path=path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("library", [pd, pl])
def test_a_raw_table_resumes_though_added_rows_change_its_encoding(path, library):
    def table(start, stop):
        rows = range(start, stop)
        return library.DataFrame(
            {
                "amount": [None if row % 7 == 0 else row % 2 * 50.0 + row / 9 for row in rows],
                "kind": [["red", "blue", "green"][row % 2 if row < 70 else 2] for row in rows],
                "day": [datetime.datetime(2020, 1, 1 + row % 2) for row in rows],
            },
            **({"index": rows} if library is pd else {}),
        )

    campaign = mg.Campaign(table(0, 60), {0: "even", 1: "odd", 2: "even", 3: "odd"}, path=path)
    assert campaign.add_rows(table(60, 80)) == list(range(60, 80))
    campaign.label({75: "odd"})
    assert campaign.to_frame()["prediction"][:70].tolist() == ["even", "odd"] * 35
    for data in table(0, 90), mg.AdaptiveAffinity().fit(table(0, 100)):
        assert mg.Campaign(data, path=path).to_frame()["labeled"].sum() == 5


def test_a_row_that_changed_after_the_audit_is_not_accepted(blobs, path):
    X, y = blobs
    campaign = mg.Campaign(X, dict(enumerate(y[:12])), path=path)
    campaign.label({row: y[row] for row in campaign.audit(60)})
    row, *others = campaign.accept(0.8)
    X[row] += 1
    assert list(mg.Campaign(X, path=path).accept(0.8)) == others


def test_fingerprints_see_the_contents_and_not_the_form():
    X = np.random.default_rng(0).normal(size=(50, 4)) * (np.arange(200).reshape(50, 4) % 3 > 0)
    for same in X.astype("f4"), sparse.csr_array(X), pd.DataFrame(X), X * (1 + 2e-16):
        assert (fingerprints(same) == fingerprints(X)).all()
    for rows in np.eye(30), 1e9 + np.arange(30)[:, None], 1e-200 * np.arange(30)[:, None]:
        assert len(set(fingerprints(rows)[:, 0])) == 30
    day = datetime.datetime(2020, 1, 2)
    cells = {
        "n": [1, 2, None],
        "t": ["a", "b", None],
        "b": [True, False, None],
        "d": [day, day, None],
    }
    table = fingerprints(pd.DataFrame(cells))
    assert (table == fingerprints(pl.DataFrame(cells))).all() and len(set(table[:, 0])) == 3
    fewer = pd.DataFrame({name: column[:2] for name, column in cells.items()})
    assert (fingerprints(fewer.astype({"t": "category"})) == table[:2]).all()


def test_a_file_of_version_1_keeps_opening(path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript((Path(__file__).parent / "version-1.sql").read_text(encoding="utf-8"))
    sizes = [*np.arange(10) / 7, *(9 + np.arange(10) / 7)]
    table = pd.DataFrame({"size": sizes, "legs": [2] * 10 + [4] * 10}, [f"r{i}" for i in range(20)])
    campaign = mg.Campaign(table, path=path)
    frame = campaign.to_frame()
    assert frame["prediction"].tolist() == ["hen"] * 10 + ["cow"] * 10
    assert frame[["labeled", "skipped", "audited"]].sum().tolist() == [10, 1, 8]
    assert campaign.accuracy().estimate == 1 and len(campaign.accept(0.5)) == 9
    assert campaign.history()["labels"].tolist() == [3, 2, 10]


@pytest.mark.parametrize("kind", ["text", "one byte", "database", "newer"])
def test_another_file_is_refused_and_left_untouched(blobs, path, kind):
    if kind == "newer":
        mg.Campaign(blobs[0], path=path)
        sql(path, "PRAGMA user_version = 4")
    elif kind == "database":
        sql(path, "CREATE TABLE steps (id)")
    else:
        path.write_text("row,label\n" * 200 if kind == "text" else "\n")
    before = path.read_bytes()
    with pytest.raises(ValueError, match="version 4" if kind == "newer" else "not a campaign file"):
        mg.Campaign(blobs[0], {0: "a"}, path=path)
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]


def test_a_file_that_is_missing_cut_or_swapped_is_an_error(blobs, path, tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        mg.Campaign(blobs[0], path=tmp_path / "nowhere" / "labels.db")
    campaign = mg.Campaign(blobs[0], {0: "a"}, path=path)
    mg.Campaign(blobs[0], {1: "b"}, path=tmp_path / "other.db")
    shutil.copy(tmp_path / "other.db", path)
    with pytest.raises(ValueError, match="replaced"):
        campaign.label({2: "c"})
    os.truncate(path, 5000)
    with pytest.raises(OSError, match="malformed"):
        mg.Campaign(blobs[0], path=path)
    path.unlink()
    with pytest.raises(OSError, match="Cannot use"):
        campaign.label({2: "c"})


def test_a_read_only_file_can_be_read_and_takes_no_label(blobs, path):
    mg.Campaign(blobs[0], {0: "a"}, path=path)
    # Permissions do not bind root. SQLite writes to no file whose write version is over 2.
    contents = bytearray(path.read_bytes())
    contents[18] = 3
    path.write_bytes(contents)
    path.chmod(0o444)
    campaign = mg.Campaign(blobs[0], {0: "a"}, path=path)
    for call in (
        lambda: campaign.label({1: "b"}),
        lambda: campaign.skip(1),
        lambda: campaign.audit(5),
    ):
        with pytest.raises(PermissionError, match="read-only"):
            call()
    assert campaign.to_frame()[["labeled", "skipped", "audited"]].sum().tolist() == [1, 0, 0]
    assert path.read_bytes() == contents


@forks
def test_a_full_disk_refuses_the_whole_call_and_it_can_be_repeated(blobs, path):
    campaign = mg.Campaign(blobs[0], {0: "a"}, path=path)
    many = dict.fromkeys(range(1, 120), "b" * 500)

    def run():
        import resource

        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 8192, limits[1]))
        with pytest.raises(OSError, match="full"):
            campaign.label(many)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert stored(path) == campaign.result().query("source == 'given'")["label"].to_dict()
        assert stored(path) == {0: "a"}
        campaign.label(many)

    assert in_processes(run) == [0]
    assert stored(path) == {0: "a"} | many


@forks
def test_a_process_killed_in_mid_write_loses_only_that_call(blobs, path):
    campaign, to_sql = mg.Campaign(blobs[0], path=path), store._to_sql

    def die_at_the_last_row(value):
        if value == 119:
            os.kill(os.getpid(), signal.SIGKILL)
        return to_sql(value)

    def run():
        campaign.label({0: "a", 1: "b"})
        store._to_sql = die_at_the_last_row
        campaign.label(dict.fromkeys(range(120), "c" * 50_000))  # Too much for SQLite's cache.

    assert in_processes(run) == [-signal.SIGKILL]
    assert os.path.getsize(f"{path}-wal") > 10**6
    again = mg.Campaign(blobs[0], path=path)
    assert again.to_frame().query("labeled")["prediction"].to_dict() == {0: "a", 1: "b"}
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]


@forks
def test_two_processes_make_one_file_and_see_each_others_labels(path):
    G, barrier = nx.path_graph(60), get_context("fork").Barrier(2)

    def work(name, rows):
        barrier.wait()
        campaign = mg.Campaign(G, path=path)
        for row in rows:
            campaign.label({row: name})
        barrier.wait()
        assert (campaign.result()["source"] == "given").all()

    jobs = lambda: work("a", range(30)), lambda: work("b", range(30, 60))
    assert in_processes(*jobs) == [0, 0]
    assert stored(path) == {row: "ab"[row // 30] for row in G}


def test_a_file_of_version_1_is_migrated_by_its_first_write_and_not_before(path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript((Path(__file__).parent / "version-1.sql").read_text(encoding="utf-8"))
    sizes = [*np.arange(10) / 7, *(9 + np.arange(10) / 7)]
    table = pd.DataFrame({"size": sizes, "legs": [2] * 10 + [4] * 10}, [f"r{i}" for i in range(20)])
    before, labels, campaign = path.read_bytes(), stored(path), mg.Campaign(table, path=path)
    assert (
        0.5
        <= mg.Campaign(table, path=shutil.copy(path, path.with_name("copy")), recheck=False)
        .guarantee()
        .low
        < 0.95
    )
    assert campaign.guarantee().low == 0 and len(campaign.result()) == 20
    assert "Learning" in str(campaign) and path.read_bytes() == before
    [row] = campaign.ask(1, by="ann")
    campaign.label({row: "cow"}, by="ann")
    assert stored(path) == labels | {row: "cow"} and sql(path, "PRAGMA user_version") == [(3,)]
    assert mg.Campaign(table, path=path).accuracy() == campaign.accuracy()


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-01-01", periods=40, tz="UTC"),
        pd.period_range("2020-01", periods=40, freq="M"),
        pd.to_timedelta(range(40), "D"),
        pd.MultiIndex.from_product([range(20), ["a", None]]),
    ],
    ids=lambda index: type(index).__name__,
)
def test_any_names_resume_and_move_to_changed_data(blobs, path, index):
    frame = pd.DataFrame(blobs[0][:40], index)
    mg.Campaign(frame, path=path).label(dict(zip(index[:4], [True, False] * 2, strict=True)))
    for campaign in mg.Campaign(frame, path=path), mg.Campaign(frame / 2, stored(path)):
        assert campaign.result().query("source == 'given'")["label"].tolist() == [True, False] * 2


def test_large_numbers_survive_a_trip_through_text_and_match_older_files():
    X = np.random.default_rng(0).normal(size=(200, 3)) * [1e8, 1e15, 1e25]
    near = fingerprints(np.nextafter(X, np.inf))
    assert (near[:, 0] == fingerprints(X)[:, 0]).all() and len(set(near[:, 0])) == 200
    assert fingerprints(np.array([[123456789.25, 1e30]]))[0, 1] == -5470715909064108924


def test_the_types_that_tables_hold_resume(path):
    n = np.arange(40)
    cells = {
        "decimal": [Decimal(int(k)) / 4 for k in n],
        "duration": [datetime.timedelta(days=int(k)) for k in n],
        "time": [datetime.time(k % 24) for k in n],
        "date": [datetime.date(2020, 1, 1 + k % 28) for k in n],
        "zoned": [datetime.datetime(2020, 1, 1 + k % 28, tzinfo=datetime.UTC) for k in n],
        "count": [None if k == 3 else int(k % 5) for k in n],
        "flag": [None if k == 4 else bool(k % 2) for k in n],
        "word": [None if k == 5 else "ab"[k % 2] for k in n],
        "nothing": [None] * 40,
    }
    arrow = pl.DataFrame(cells).to_arrow()
    mg.Campaign(pd.DataFrame(cells), {k: k % 2 for k in range(8)}, path=path)
    for table in (
        pl.DataFrame(cells).with_columns(pl.col("word").cast(pl.Categorical)),
        arrow,
        arrow.to_pandas(),
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
        pd.DataFrame(cells).convert_dtypes(),
    ):
        assert mg.Campaign(table, path=path).result()["answers"].sum() == 8


def test_a_windows_server_is_part_of_the_path():
    assert store.address_of(PureWindowsPath(r"\\server\share\a b.db")) == (
        "file:////server/share/a%20b.db"
    )
    assert store.address_of(PureWindowsPath(r"C:\a.db")) == "file:///C:/a.db"


ENCODED = []


def count_letters(texts):
    ENCODED.extend(texts)
    return np.array([[text.count("a"), text.count("b"), len(text)] for text in texts], float)


def test_resuming_encodes_nothing_twice(path):
    texts = ["ab"[k % 2] * 20 + " word" * k for k in range(50)]
    options = {"encoder": count_letters, "classes": {"a": "aaa", "b": "bbb"}, "path": path}
    campaign = mg.Campaign(texts[:40], {0: "a", 1: "b"}, **options)
    campaign.add_rows(texts[40:45])
    assert len(mg.Campaign(texts, **options).result()) == 50
    assert sorted(ENCODED) == sorted([*texts, "aaa", "bbb"])
    assert campaign.model.predict(texts[:2]).tolist() == ["a", "b"]


def test_a_large_campaign_resumes_asking_before_it_builds_a_graph(blobs, path, monkeypatch):
    monkeypatch.setattr("manifoldgraphs._campaign.engine.LARGE", 100)
    X, y = blobs
    campaign = mg.Campaign(X, path=path)
    first = []
    for _ in range(3):
        first += campaign.ask(10)
        campaign.label({row: y[row] for row in first})
    again = mg.Campaign(X, path=path)
    rows = again.ask(10)
    assert len(set(rows) - set(first)) == 10 and again._engine.dataset.built is None
    assert (again.result()["label"] == y).all()


def test_a_reader_with_an_open_query_holds_up_no_answer(blobs, path, monkeypatch):
    monkeypatch.setattr(store, "_PATIENCE", 0)
    campaign = mg.Campaign(blobs[0], {0: "a", 1: "b", 2: "a"}, path=path)
    with closing(sqlite3.connect(path)) as db:
        reading = db.execute("SELECT row FROM labels")
        reading.fetchone()
        campaign.label({3: "b"})
        assert len(reading.fetchall()) == 2
    assert stored(path)[3] == "b"
    assert os.listdir(path.parent) == [path.name]


def test_a_file_in_a_read_only_folder_is_read_and_gets_no_log(blobs, path, monkeypatch):
    mg.Campaign(blobs[0], {0: "a"}, path=path)
    monkeypatch.setattr(os, "access", lambda file, mode: False)  # Permissions do not bind root.
    campaign = mg.Campaign(blobs[0], path=path)
    assert campaign.result().source[0] == "given"
    with pytest.raises(PermissionError, match="read-only"):
        campaign.label({1: "b"})
    assert os.listdir(path.parent) == [path.name]


def test_half_an_emoji_is_stored_in_a_rows_name(path):
    frame = pd.DataFrame({"size": [1.0, 2.0, 9.0]}, pd.Index(["a\ud83d", "b", "c"], dtype=object))
    mg.Campaign(frame, path=path).label({"a\ud83d": "x", "c": "y"})
    again = mg.Campaign(frame, path=path)
    assert again.result().label["a\ud83d"] == "x"
    assert again.to_frame().labeled.tolist() == [True, False, True]
