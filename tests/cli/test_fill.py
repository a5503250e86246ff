import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys
from base64 import b64decode
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pyarrow import parquet

from manifoldgraphs._cli.command import main
from tests.conftest import DATA

HEADER = ["code", "size", "town", "kind"]
TRUTH = ["small", "large"] * 12
ROWS = [
    [f"{row:04}", f"{row % 2 * 100 + row / 10:.2f}", ["Köln", "Bath, UK"][row % 2], kind]
    for row, kind in enumerate(TRUTH[:4] + [""] * 20)
]
FILLED = [HEADER, *([*row[:3], kind] for row, kind in zip(ROWS, TRUTH, strict=True))]


def as_csv(rows=(HEADER, *ROWS), **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


def read(path, **dialect):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, **dialect))


@pytest.fixture
def fill(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(content, *more, name="in.csv", output="out.csv", label="kind"):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return main(["fill", name, "--label", label, "-o", output, *more])

    return run


SAVED = {
    "clean": as_csv,
    "marked": lambda rows: "\ufeff" + as_csv(rows, lineterminator="\n"),
    "title": lambda rows: "Stock list\r\n\r\n" + as_csv(rows),
    "padded title": lambda rows: "Stock list,,,\r\n,,,\r\n" + as_csv(rows),
    "sep line": lambda rows: "sep=,\r\n" + as_csv(rows) + "\r\n\r\n",
    "tabs": lambda rows: as_csv(rows, delimiter="\t"),
    "mixed line ends": lambda rows: as_csv(rows[:2]) + as_csv(rows[2:], lineterminator="\n")[:-1],
    "commas in every row": lambda rows: (
        "Stock, by town\r\n" + as_csv(rows, delimiter=";").replace(".", ",")
    ),
    "empty rows": lambda rows: as_csv([*rows[:10], [""] * 4, [], *rows[10:]], delimiter=";"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_changes_only_in_the_empty_labels(fill, save):
    assert fill(save([HEADER, *ROWS]), name="in [1].CSV") == 0
    assert Path("out.csv").read_bytes().decode() == save(FILLED)


@pytest.mark.parametrize("gap", ["", "#N/A"])
def test_cells_that_are_all_quoted_stay_so(fill, gap):
    rows = [HEADER, *([*row[:3], row[3] or gap] for row in ROWS)]
    assert fill(as_csv(rows, quoting=csv.QUOTE_ALL)) == 0
    assert read("out.csv") == FILLED
    assert Path("out.csv").read_text("utf-8").endswith('"0023","102.30","Bath, UK",large\n')


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_the_encoding_stays(fill, encoding):
    assert fill(as_csv().encode(encoding), f"--encoding={encoding}", label="KIND") == 0
    assert Path("out.csv").read_bytes() == as_csv(FILLED).encode(encoding)


def test_titles_are_named_and_a_header_is_not_taken_for_one(fill, capsys):
    assert fill("Stock list\r\n\r\n" + as_csv(), output="out.tsv") == 0
    assert "2 rows above the header: 'Stock list'" in capsys.readouterr().err
    assert read("out.tsv", delimiter="\t") == FILLED
    content = "Made by,Ann,,\r\n" + as_csv()
    assert fill(content, output="out.tsv") == 1
    assert "--header-row" in capsys.readouterr().err
    assert fill(content, "--header-row", "2") == 0
    assert read("out.csv")[1:] == FILLED


def test_stray_quotes_are_pointed_out_and_can_be_read_as_text(fill, capsys):
    def lines(rows):
        towns = {9: '"Bath', 15: 'a 12"'}
        rows = ([*row[:2], towns.get(at, row[2]), row[3]] for at, row in enumerate(rows))
        return "".join("\t".join(row) + "\n" for row in rows)

    assert fill(lines([HEADER, *ROWS]), name="in.tsv", output="out.tsv") == 0
    assert "line 10 holds what look like whole rows" in capsys.readouterr().err
    assert fill(None, "--no-quotes", name="in.tsv", output="out.tsv") == 0
    assert Path("out.tsv").read_text("utf-8") == lines(FILLED)


@pytest.mark.parametrize(
    ("small", "large", "gap", "options"),
    [
        ("0", "1", "-1", []),
        ("0.0", "1.0", "", ["--classes", "0,1"]),
        (" a", " b", "?", ["--unlabeled", "?"]),
        ("-ve", "lost, stolen", "", ['--classes=-ve, "lost, stolen"']),
        ("0", "1", "99.0", ["--unlabeled", "99"]),
    ],
)
def test_labels_are_read_as_the_library_does_and_written_as_the_file_does(
    fill, capsys, small, large, gap, options
):
    cells = {"kind": "kind", "small": small, "large": large, "": gap}
    assert fill(as_csv([*row[:3], cells[row[3]]] for row in [HEADER, *ROWS]), *options) == 0
    assert "with 2 classes" in capsys.readouterr().err
    assert read("out.csv") == [[*row[:3], cells[row[3]]] for row in FILLED]


def test_a_marker_gets_advice_in_the_commands_words(fill, capsys):
    content = as_csv([*row[:3], row[3] or "?"] for row in [HEADER, *ROWS])
    assert fill(content) == 0
    assert (
        '--unlabeled "?" if it marks unlabelled rows, or --unlabeled ""' in capsys.readouterr().err
    )
    assert fill(content, "--classes", "small,large") == 1
    assert '--unlabeled "?"' in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (None, {}, "There is no file"),
        ("", {}, "is empty"),
        (as_csv([HEADER]), {}, "no rows"),
        (as_csv().encode("cp1252"), {}, "--encoding"),
        (as_csv([HEADER, *ROWS[:9], ROWS[9][:2], *ROWS[10:]]), {}, "line 11 has"),
        (as_csv([HEADER, *ROWS, [*ROWS[9], "more"]]), {}, "line 26 has"),
        (as_csv([HEADER[:2], *(row[:2] for row in ROWS)]) + '1,"open\r\n2,3\r\n', {}, "quote"),
        (as_csv([HEADER, *ROWS[:5], *([*row, "web"] for row in ROWS)]), {}, "line 7 has"),
        ('{"x": 1, "kind": ["a", "b"]}', {"name": "in.jsonl"}, "several labels"),
        ('[{"x": 1, "kind": "a"}, 2]', {"name": "in.json"}, "item 2"),
        ('[{"x": 1, "kind": "a"},', {"name": "in.json"}, "Cannot read in.json"),
        (as_csv(), {"label": "type"}, "no column 'type'"),
        (as_csv([["a", "kind", "b", "kind"], *ROWS]), {}, "2 columns are named"),
        (as_csv([HEADER, *ROWS[4:]]), {}, "'kind' is empty"),
        (as_csv(), {"output": "./in.csv"}, "--overwrite"),
        (as_csv(), {"output": "out.doc"}, "must end in"),
        (as_csv(), {"output": "gone/out.csv"}, "no folder"),
        (as_csv(), {"name": "in.xlsx"}, "Cannot read in.xlsx: it is damaged, has a password"),
        ('{"x": {"0": 1}, "kind": {"0": "a"}}', {"name": "in.json"}, "an object for each row"),
        (as_csv(), {"name": "in.parquet"}, "Cannot read in.parquet"),
        ('{"kind": 1}\n[2]\n', {"name": "in.jsonl"}, "line 2"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_a_fault_is_one_line_and_nothing_is_written(
    fill, capsys, tmp_path, content, options, cause
):
    assert fill(content, **options) == 1
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith("manifoldgraphs: ")
    assert cause in last
    assert len(list(tmp_path.iterdir())) == (content is not None)


def test_a_total_is_pointed_out_and_advice_names_the_option(fill, capsys):
    assert fill(as_csv([HEADER, *ROWS, ["Total", "1227.6", "", ""]])) == 0
    said = capsys.readouterr().err
    assert "looks like a total" in said
    assert '--encoder "code=' in said
    assert fill(None, "--encoder", "code=drop") == 0
    assert "identifiers" not in capsys.readouterr().err


def test_a_folder_of_pictures_takes_its_labels_from_its_folders(fill, tmp_path, capsys):
    rng = np.random.default_rng(0)
    names = ["dark/a.png", "light/a.PNG", *(f"{row:02}.png" for row in range(20))]
    for row, name in enumerate(names):
        (path := tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 50, (8, 8), np.uint8) + row % 2 * 200).save(path)
    for other in "notes.txt", "._00.png":
        (tmp_path / "photos" / other).write_text("no picture")
    (tmp_path / "photos" / "cut.png").write_bytes(path.read_bytes()[:60])
    (tmp_path / "photos" / "gone.png").symlink_to("nowhere.png")
    (tmp_path / "photos" / "more").symlink_to("dark")
    assert fill(None, name="photos", label="folder") == 0
    said = capsys.readouterr().err
    assert re.search(r"broken link.*'gone.png'", said)
    assert re.search(r"link to a folder.*'more'", said)
    assert re.search(r"Left out 1 file .*'notes.txt'", said)
    assert re.search(r"Left out 1 file .*'cut.png'", said)
    expected = sorted([name, ["dark", "light"][row % 2]] for row, name in enumerate(names))
    assert read("out.csv") == [["file", "folder"], *expected]


def test_the_input_is_overwritten_when_asked(fill):
    assert fill(as_csv(), "--overwrite", "--details", output="in.csv") == 0
    rows = read("in.csv")
    assert [row[:4] for row in rows] == FILLED
    assert [row[4] for row in rows] == ["source", *["given"] * 4, *["predicted"] * 20]
    assert all(0.5 < float(row[5]) <= 1 for row in rows[1:])


def test_a_private_file_stays_private_and_a_link_stays_a_link(fill):
    Path("real.csv").write_bytes(as_csv().encode())
    Path("real.csv").chmod(0o600)
    Path("in.csv").symlink_to("real.csv")
    assert fill(None, output="copy.xlsx") == fill(None, "--overwrite", output="in.csv") == 0
    assert read("real.csv") == FILLED
    assert {Path(name).stat().st_mode & 0o777 for name in ("real.csv", "copy.xlsx")} == {0o600}


def test_a_full_disk_leaves_the_file_as_it_was(fill, monkeypatch, capsys):
    def refuse(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", refuse)
    assert fill(as_csv(), "--overwrite", output="in.csv") == 1
    assert "Cannot write in.csv: No space left" in capsys.readouterr().err
    assert (os.listdir(), read("in.csv")) == (["in.csv"], [HEADER, *ROWS])


@pytest.mark.parametrize(
    ("spell", "options", "offset"),
    [
        (lambda y: f"${y:,.2f}", [], 1000),
        (lambda y: f"{y:,.0f}".replace(",", "."), ["--encoder", "kind=decimal comma"], 2000),
        (str, [], 5_400_000.25),
    ],
)
def test_numbers_are_read_as_people_type_them_and_keep_their_digits(fill, spell, options, offset):
    rows = [[x + 0.5, "" if x % 3 else spell(2 * x + offset)] for x in range(40)]
    assert fill(as_csv([["x", "kind"], *rows], delimiter=";"), "--numbers", *options) == 0
    cells = [y for at, (_, y) in enumerate(read("out.csv", delimiter=";")[1:]) if at % 3]
    assert all(("," in cell) == bool(options) for cell in cells)
    found = [float(cell.replace(",", ".")) - offset for cell in cells]
    np.testing.assert_allclose(found, [2 * x for x in range(40) if x % 3], atol=2.5)


def test_numbers_are_filled_with_numbers(fill):
    rows = [[x, "" if x % 3 else 2 * x + 0.5] for x in range(40)]
    assert fill(as_csv([["x", "kind"], *[[x + 0.5, y] for x, y in rows]]), "--numbers") == 0
    found = [float(y) for _, y in read("out.csv")[1:]]
    np.testing.assert_allclose(found, 2 * np.arange(40) + 0.5, atol=2.5)


def test_a_workbook_keeps_its_title_its_formats_and_its_other_sheets(fill, capsys):
    book = openpyxl.Workbook()
    rows = [[int(code), float(size), town, kind or None] for code, size, town, kind in ROWS]
    for row in [["Stock list"], [], HEADER, *rows]:
        book.active.append(row)
    book.active["A5"].number_format = "0000"
    book.create_sheet("Notes")["A2"] = datetime(2024, 3, 4)
    book.save("in.xlsx")
    assert fill(None, name="in.xlsx") == 1
    assert "--sheet" in capsys.readouterr().err
    assert fill(None, "--sheet", "Sheet", name="in.xlsx", output="out.xlsx") == 0
    book = openpyxl.load_workbook("out.xlsx")
    assert [cell.value for cell in book["Sheet"]["D"]] == [None, None, "kind", *TRUTH]
    assert (book["Sheet"]["A1"].value, book["Sheet"]["A5"].number_format) == ("Stock list", "0000")
    assert book["Notes"]["A2"].value == datetime(2024, 3, 4)


def stock_book():
    book = openpyxl.Workbook()
    book.active.append(HEADER)
    for code, size, town, kind in ROWS:
        book.active.append([code, float(size), town + "_x000D_", kind or None])
    return book


def parts_of(path):
    with ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def test_a_workbook_keeps_its_formulas_their_values_and_its_chart(fill):
    book = stock_book()
    book.active["E1"] = "twice"
    book.active["E2"] = "=B2*2+7"
    book.active["D9"].number_format = "@"
    book.active["C30000"].number_format = "0.00"
    chart = openpyxl.chart.BarChart()
    chart.add_data(openpyxl.chart.Reference(book.active, 2, 2, 2, 25))
    book.active.add_chart(chart, "J2")
    book.calculation = None
    book.save("in.xlsx")
    # Excel stores a formula's value, which openpyxl does not.
    before, sheet = parts_of("in.xlsx"), "xl/worksheets/sheet1.xml"
    before[sheet] = re.sub(rb"<v ?/>|<v></v>", b"<v>7</v>", before[sheet])
    with ZipFile("in.xlsx", "w") as file:
        for name, part in before.items():
            file.writestr(name, part)

    assert fill(None, "--overwrite", "--details", name="in.xlsx", output="in.xlsx") == 0
    after = parts_of("in.xlsx")
    assert {name for name in before if after[name] != before[name]} == {sheet, "xl/workbook.xml"}
    assert b'<calcPr fullCalcOnLoad="1"/>' in after["xl/workbook.xml"]
    page = openpyxl.load_workbook("in.xlsx").active
    assert (page["E2"].value, page["D9"].number_format) == ("=B2*2+7", "@")
    found = pd.read_excel("in.xlsx")
    assert list(found) == [*HEADER, "twice", "source", "confidence"]
    assert (found["kind"].tolist(), found["twice"][0]) == (TRUTH, 7)


def test_a_workbooks_escapes_and_far_empty_cells_are_no_data(fill):
    book = stock_book()
    book.active["H30000"].number_format = "0.00"
    book.save("in.xlsx")
    assert fill(None, name="in.xlsx") == 0
    assert [row[2:] for row in read("out.csv")[1:]] == [[t + "\r", k] for *_, t, k in FILLED[1:]]


@pytest.mark.parametrize("cause", ["merged", "formula"])
def test_a_workbook_whose_cells_cannot_take_labels_is_refused(fill, capsys, cause):
    book = stock_book()
    if cause == "merged":
        book.active.merge_cells("D12:D14")
    else:
        book.active["D12"] = '=IF(B12>1000,"huge","")'
    book.save("in.xlsx")
    assert fill(None, name="in.xlsx", output="out.xlsx") == 1
    assert cause in capsys.readouterr().err and os.listdir() == ["in.xlsx"]


def test_other_formats_take_mixed_types_and_nan(fill):
    notes = ["n/a", 3, float("nan"), *[1.5] * 21]
    records = [
        {"size": float(row[1]), "note": note, "kind": row[3]}
        for row, note in zip(ROWS, notes, strict=True)
    ]
    content = "\n".join(map(json.dumps, records))
    assert fill(content, "--columns", "size", name="in.jsonl", output="out.parquet") == 0
    assert parquet.read_table("out.parquet")["note"].to_pylist()[:4] == ["n/a", "3", None, "1.5"]
    assert fill(None, "--columns", "size", name="in.jsonl", output="out.ndjson") == 0
    assert '"note": null' in Path("out.ndjson").read_text().splitlines()[2]


def test_lists_of_one_label_are_filled_with_lists_and_all_else_keeps_its_spelling(fill):
    def lines(rows):
        kinds = [json.dumps([row[3]] if row[3] else []) for row in rows]
        pairs = zip(kinds, rows, strict=True)
        return "".join(f'{{ "kind":{kind},"size" : {row[1]}0 }}\r\n' for kind, row in pairs)

    assert fill(lines(ROWS), name="in.jsonl", output="out.jsonl") == 0
    assert Path("out.jsonl").read_bytes().decode() == lines(FILLED[1:])


def test_parquet_keeps_its_types_and_its_index(fill):
    frame = pd.DataFrame(ROWS, columns=HEADER).astype({"size": "float32", "town": "category"})
    frame = frame.set_index("code").assign(kind=pd.array([3, 7, 3, 7] + [None] * 20, "Int8"))
    frame.to_parquet("in.parquet")
    assert fill(None, name="in.parquet", output="out.parquet") == 0
    expected = frame.assign(kind=pd.array([3, 7] * 12, "Int8"))
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected)
    assert parquet.read_schema("out.parquet").field("kind").type == pa.int8()


def test_json_lines_keep_their_records(fill):
    records = [{"size": float(row[1]), "deep": {"id": 2**70}} for row in ROWS]
    records[5]["note"] = "a\u2028b"
    known = [each | {"kind": row == 1} for row, each in enumerate(records[:2])]
    content = "\n".join(json.dumps(each, ensure_ascii=False) for each in known + records[2:])
    assert fill(content, "--columns", "size", name="in.jsonl", output="out.jsonl") == 0
    with open("out.jsonl", encoding="utf-8") as file:
        found = list(map(json.loads, file))
    assert found == [each | {"kind": row % 2 == 1} for row, each in enumerate(records)]


def test_no_text_becomes_a_formula(fill):
    rows = [[*row[:2], "=1+1" if row[2] == "Köln" else "-3.5", row[3]] for row in ROWS]
    assert fill(as_csv([HEADER, *rows]), output="out.xlsx") == 0
    cells = openpyxl.load_workbook("out.xlsx").active[2]
    assert [(c.value, c.data_type) for c in cells[:3:2]] == [("0000", "s"), ("=1+1", "s")]
    assert fill(None, name="out.xlsx") == 0
    assert [row[2] for row in read("out.csv")[1:3]] == ["'=1+1", "-3.5"]


CELL = st.text(st.sampled_from(list("ab0 ,;\t|\"'#=\n\\é")), max_size=6)


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(st.tuples(CELL, CELL), min_size=2, max_size=6), st.sampled_from(",;"))
def test_a_csv_file_comes_back_cell_for_cell(tmp_path_factory, cells, separator):
    def content(last):
        kinds = ["a"] * (len(cells) - 1) + [last]
        rows = ([at, at, row[0], kinds[at], row[1]] for at, row in enumerate(cells))
        return as_csv([["", "x", "a", "kind", "a"], *rows], delimiter=separator).encode()

    path = tmp_path_factory.mktemp("cells") / "a.csv"
    path.write_bytes(content(""))
    options = ["--label", "kind", "--columns", "x", "--overwrite"]
    assert main(["fill", str(path), "-o", str(path), *options]) == 0
    assert path.read_bytes() == content("a")


def test_a_job_of_release_0_3_0_resumes(tmp_path):
    release = DATA.parent / "releases" / "5f93a58"
    if not release.exists():
        pytest.skip("the files of release 0.3.0 are not beside this checkout")
    for file in release.glob("mail.csv*"):
        shutil.copyfile(file, tmp_path / file.name)
    assert main(["export", str(tmp_path / "mail.csv"), "-o", str(tmp_path / "out.csv")]) == 0
    before, after = pd.read_csv(release / "mail.csv"), pd.read_csv(tmp_path / "out.csv")
    given = before["label"].notna()
    assert after["label"].notna().all() and (after["source"][given] == "given").all()
    assert after["label"][given].tolist() == before["label"][given].tolist()


@pytest.mark.slow
def test_it_runs_as_a_module_and_has_help():
    command = [sys.executable, "-m", "manifoldgraphs", "label", "--help"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert all(f"--{name}" in shown for name in ("classes", "encoder", "guesses", "target", "find"))


def test_class_names_and_guesses_stand_in_for_labels(fill, tmp_path):
    texts = [
        f"{['please refund my payment', 'my card is lost'][row % 2]} {row}" for row in range(40)
    ]
    truth = ["money", "card"] * 20
    rows = [["text", "kind"], *([text, ""] for text in texts)]
    (tmp_path / "names.txt").write_text("money: refund a payment\n\ncard: lost card\n")
    assert fill(as_csv(rows), "--classes", "names.txt") == 0
    assert [kind for _, kind in read("out.csv")[1:]] == truth

    rows = [[text, "", kind, 0.9] for text, kind in zip(texts, truth, strict=True)]
    rows[7][2:] = "", ""
    assert fill(as_csv([["text", "kind", "llm", "sure"], *rows]), "--guesses", "llm", "sure") == 0
    assert [row[1] for row in read("out.csv")[1:]] == truth


def test_lists_of_labels_are_read_from_their_text(fill, capsys):
    cells = {"kind": "kind", "small": "['small']", "large": '["large"]', "": "[]"}
    content = as_csv([*row[:3], cells[row[3]]] for row in [HEADER, *ROWS])
    assert fill(content, "--classes", "small,large") == 0
    assert "with 2 classes" in capsys.readouterr().err
    assert [row[3] for row in read("out.csv")] == [cells[row[3]] for row in FILLED]
    assert fill(content.replace("['small']", "['small' 'red']")) == 1
    assert "several labels" in capsys.readouterr().err


@pytest.mark.parametrize(("small", "large"), [(False, True), (1, 2)])
def test_a_class_that_the_file_lacks_gets_the_type_of_the_others(fill, capsys, small, large):
    truth = [small, large] * 12
    records = [
        {"size": row[1], "guess": kind, "kind": None} for row, kind in zip(ROWS, truth, strict=True)
    ]
    records[0]["kind"] = small
    options = ["--guesses", "guess", "--classes", f"{small},{large}".lower()]
    assert fill(json.dumps(records), *options, name="in.json", output="out.json") == 0
    assert "with 2 classes" in capsys.readouterr().err
    assert [record["kind"] for record in json.loads(Path("out.json").read_text())] == truth


@pytest.mark.parametrize("marker", ["\\N", "#REF!"])
def test_a_programs_mark_for_no_value_is_not_a_class_in_silence(fill, capsys, marker):
    lines = [f"{row[1]},{row[3] or marker}\n" for row in [HEADER, *ROWS]]
    assert fill("".join(lines), "--classes", "small,large") == 1
    assert "may be no class" in capsys.readouterr().err


def test_the_header_of_a_joined_file_is_pointed_out(fill, capsys):
    assert fill(as_csv() + "\ufeff" + as_csv()) == 0
    assert "Row 25 of the data repeats the header" in capsys.readouterr().err


def test_parquet_numbers_stay_numbers_that_pandas_can_open(fill):
    sizes = [float(row[1]) for row in ROWS]
    counts = pd.array([3, 70, 4, 80] + [None] * 20, "Int64")
    prices = [Decimal("1.50"), Decimal("7.25")] + [None] * 22
    pd.DataFrame({"size": sizes, "count": counts, "price": prices}).to_parquet("in.parquet")
    for label in "count", "price":
        options = ["--numbers", "--overwrite", "--columns", "size"]
        assert fill(None, *options, name="in.parquet", output="in.parquet", label=label) == 0
    found = pd.read_parquet("in.parquet")
    assert found["count"].between(3, 80).all() and found["count"][:4].tolist() == [3, 70, 4, 80]
    assert parquet.read_schema("in.parquet").field("price").type == pa.decimal128(3, 2)
    assert found["price"].notna().all() and found["price"][:2].tolist() == prices[:2]


def test_parquet_neither_respells_a_class_nor_flattens_a_record(fill, capsys):
    codes = ["01", "02"] * 12
    frame = pd.DataFrame({"size": [row[1] for row in ROWS], "guess": codes, "kind": np.nan})
    frame["meta"] = [{"kind": 5}] + [{"kind": None}] * 23
    frame.to_parquet("in.parquet")
    options = ["--guesses", "guess", "--columns", "size", "--classes", "01,02,5"]
    assert fill(None, *options, name="in.parquet", output="out.parquet") == 0
    assert pd.read_parquet("out.parquet")["kind"].tolist() == codes
    assert fill(None, *options, name="in.parquet", output="out.parquet", label="meta.kind") == 1
    assert "do not fit the type" in capsys.readouterr().err


def test_hugging_faces_pictures_are_one_column_whose_bytes_survive(fill, capsys):
    pictures = []
    for row in range(24):
        file = io.BytesIO()
        Image.new("L", (8, 8), row % 2 * 200 + row).save(file, "png")
        pictures.append({"bytes": file.getvalue(), "path": f"{row}.png"})
    kinds = [row[3] for row in ROWS]
    parquet.write_table(pa.table({"image": pictures, "kind": kinds}), "in.parquet")
    assert fill(None, name="in.parquet") == 0
    assert "to learn from: image." in capsys.readouterr().err.splitlines()[0][-21:]
    cells, found = zip(*read("out.csv")[1:], strict=True)
    assert list(found) == TRUTH
    assert b64decode(json.loads(cells[5])["bytes"]) == pictures[5]["bytes"]


def test_a_read_only_file_is_not_replaced(fill, monkeypatch, capsys):
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # Root may write any.
    assert fill(as_csv(), "--overwrite", output="in.csv") == 1
    assert "read-only" in capsys.readouterr().err and read("in.csv") == [HEADER, *ROWS]


def test_no_column_is_added_past_a_worksheets_last(fill, capsys):
    book = stock_book()
    book.active["XFD3"] = "a note"
    book.save("in.xlsx")
    assert fill(None, "--details", name="in.xlsx", output="out.xlsx") == 1
    assert "16,386 columns" in capsys.readouterr().err and os.listdir() == ["in.xlsx"]


@pytest.mark.parametrize("content", [b'["a", ', b'[{"text": "a"}]', b'["\xe9"]'])
def test_a_file_of_classes_that_cannot_be_read_is_named(fill, capsys, content):
    Path("names.json").write_bytes(content)
    assert fill(as_csv(), "--classes", "names.json") == 1
    assert "Cannot read the classes in names.json" in capsys.readouterr().err


def test_names_that_match_no_text_get_advice_in_the_commands_words(fill, capsys):
    assert fill(as_csv([row[1], row[3]] for row in [HEADER, *ROWS[4:]]), "--classes", "a,b") == 1
    assert not re.search(r"\bX\b|vector", capsys.readouterr().err)


def test_our_earlier_prediction_for_label_studio_is_replaced(fill):
    tasks = [{"data": {"size": row[1]}, "annotations": [], "predictions": [7]} for row in ROWS]
    for task, kind in zip(tasks, TRUTH[:4], strict=False):
        result = {"from_name": "kind", "to_name": "size", "type": "choices"}
        task["annotations"] = [{"result": [result | {"value": {"choices": [kind]}}]}]
    assert fill(json.dumps(tasks), name="in.json", output="out.json") == 0
    renamed = Path("out.json").read_text().replace('"large"', '"big"', 2)
    assert fill(renamed, name="in.json", output="out.json") == 0
    other, ours = json.loads(Path("out.json").read_text())[-1]["predictions"]
    assert (other, ours["result"][0]["value"]) == (7, {"choices": ["big"]})


@pytest.mark.parametrize("kinds", [("small", "large"), ("1", "9")], ids=["classes", "numbers"])
def test_earlier_predictions_stay_and_are_not_learned_from(fill, capsys, kinds):
    small, large = kinds
    given = [[f"{size}", kinds[size > 50], "given"] for size in (0, 1, 100, 101)]
    wrong = [[f"{size}", large, "predicted"] for size in range(2, 20)]
    appended = [["10.5", "", ""], ["102", "", ""]]
    options = ["--numbers"] * (small == "1")
    assert fill(as_csv([["size", "kind", "source"], *given, *wrong, *appended]), *options) == 0
    said = capsys.readouterr().err
    assert "to learn from: size." in said and "Learning from 4 labels" in said
    *old, first, second = (row[:3] for row in read("out.csv")[1:])
    assert old == given + wrong and first[2] == second[2] == "predicted"
    assert float(first[1]) < 5 if options else first[1] == small


def test_the_sources_of_another_column_hide_no_label(fill, capsys):
    rows = [[*row, "predicted"] for row in ROWS]
    assert fill(as_csv([[*HEADER, "source"], *rows])) == 0
    assert read("out.csv")[1:] == [[*row, "predicted"] for row in FILLED[1:]]


@pytest.mark.parametrize(("point", "sign"), [(".", "%"), (",", " %")])
def test_percentages_are_filled_with_percentages(fill, point, sign):
    rows = [[x + 0.5, "" if x % 3 else f"{x - 20.5}{sign}".replace(".", point)] for x in range(40)]
    assert fill(as_csv([["x", "kind"], *rows], delimiter=";"), "--numbers") == 0
    cells = [cell for _, cell in read("out.csv", delimiter=";")[1:]]
    assert all(re.fullmatch(rf"-?\d+([{point}]\d+)?{sign}", cell) for cell in cells)
    found = [float(cell.removesuffix(sign).replace(",", ".")) for cell in cells]
    np.testing.assert_allclose(found, np.arange(40) - 20.5, atol=1.5)


def test_formulas_without_a_stored_value_are_pointed_out(fill, capsys):
    book = stock_book()
    book.active["B3"] = "=1+1"
    book.active["B5"] = "=2+2"
    book.save("in.xlsx")
    assert fill(None, name="in.xlsx") == 0
    assert "no stored value are read as empty: 2, the first in B3" in capsys.readouterr().err

    parts = parts_of("in.xlsx")
    sheet = "xl/worksheets/sheet1.xml"
    parts[sheet] = re.sub(rb"<f>1\+1</f>.*?</c>", b"<f>1+1</f><v>2</v></c>", parts[sheet])
    parts[sheet] = parts[sheet].replace(b'<c r="B5"', b'<c r="B5" t="str"')  # An empty text.
    with ZipFile("in.xlsx", "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    assert fill(None, name="in.xlsx") == 0
    assert "stored value" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("notes", "warning"),
    [
        ({"A40": "Source: stock", "A41": "May"}, "Row 39 of the data stands apart"),
        ({"E3": "Source: stock"}, "Column 5 looks like a note"),
        ({"H1": "Notes", "H2": "Source: stock"}, "Column 8 looks like a note"),
    ],
)
def test_a_note_below_or_beside_the_table_is_pointed_out(fill, capsys, notes, warning):
    book = stock_book()
    for address, note in notes.items():
        book.active[address] = note
    book.save("in.xlsx")
    assert fill(None, name="in.xlsx") == 0
    assert re.search(f"{warning}.*'Source: stock'", capsys.readouterr().err)


def test_gaps_an_index_and_a_sparse_column_are_no_notes(fill, capsys):
    rows = [[number, *row, "" if number else "new"] for number, row in enumerate(ROWS)]
    assert fill(as_csv([["", *HEADER, "remark"], *rows[:20], [], *rows[20:]])) == 0
    assert fill(as_csv([row[1::2] for row in [HEADER, *ROWS]], lineterminator="\n\n")) == 0
    assert "note" not in capsys.readouterr().err


def test_quotes_after_a_space_enclose_a_cell(fill):
    def typed(rows):
        return "".join(f'{code}, {size},  "{town}",{kind}\n' for code, size, town, kind in rows)

    assert fill(typed([HEADER, *ROWS])) == 0
    assert Path("out.csv").read_text("utf-8") == typed(FILLED)
    assert fill(None, output="out.tsv") == 0
    assert read("out.tsv", delimiter="\t") == FILLED


def test_empty_quotes_after_a_space_are_no_label(fill):
    lines = [f'{row[1]}, "{row[3]}"\n' for row in [HEADER, *ROWS]]
    assert fill("".join(lines), "--classes", "small,large") == 0
    assert [kind for _, kind in read("out.csv", skipinitialspace=True)[1:]] == TRUTH


@pytest.mark.parametrize(
    ("written", "cell"), [(' "No" she said', ' "No" she said'), ('"So, ""no"""', 'So, "no"')]
)
def test_other_quotes_after_a_space_are_text(fill, written, cell):
    assert (
        fill(as_csv().replace('"Bath, UK"', written).replace("Köln", " Köln"), output="o.tsv") == 0
    )
    assert [row[2] for row in read("o.tsv", delimiter="\t")[1:3]] == [" Köln", cell]


@pytest.mark.parametrize("encoder", ["town=image", "Pictures", "town=boolean"])
def test_a_kind_of_column_is_not_taken_for_a_models_name(fill, capsys, encoder):
    assert fill(as_csv(), "--encoder", encoder) == 1
    assert "is no way to read a column" in capsys.readouterr().err
