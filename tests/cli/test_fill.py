import csv
import io
import json
import subprocess
import sys
from datetime import datetime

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
from manifoldgraphs._cli.sheet import read_sheet, write_sheet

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


@pytest.mark.parametrize(
    "content",
    [
        as_csv(),
        "\ufeff" + as_csv(lineterminator="\n", quoting=csv.QUOTE_ALL),
        "Stock list\r\n\r\n" + as_csv(),
        "Stock list,,,\r\n,,,\r\n" + as_csv(),
        "sep=,\r\n" + as_csv() + "\r\n\r\n",
        as_csv(delimiter="\t"),
        as_csv([HEADER, *([*row[:3], row[3] or "#N/A"] for row in ROWS)]),
    ],
    ids=["clean", "quoted", "title", "padded title", "sep line", "tabs", "#N/A"],
)
def test_a_file_as_people_save_it_gives_the_clean_result(fill, content):
    assert fill(content, name="in [1].CSV") == 0
    assert read("out.csv") == FILLED


def test_the_separator_and_the_empty_rows_stay(fill):
    rows = [HEADER, *ROWS[:9], [""] * 4, *ROWS[9:]]
    assert (
        fill(as_csv(rows, delimiter=";").encode("cp1252"), "--encoding=cp1252", label="KIND") == 0
    )
    assert read("out.csv", delimiter=";") == [*FILLED[:10], [""] * 4, *FILLED[10:]]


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
        (as_csv(), {"label": "type"}, "no column 'type'"),
        (as_csv([["a", "kind", "b", "kind"], *ROWS]), {}, "2 columns are named"),
        (as_csv([HEADER, *ROWS[4:]]), {}, "'kind' is empty"),
        (as_csv(), {"output": "./in.csv"}, "--overwrite"),
        (as_csv(), {"output": "out.doc"}, "must end in"),
        (as_csv(), {"output": "gone/out.csv"}, "no folder"),
        (as_csv(), {"name": "in.xlsx"}, "Cannot read in.xlsx"),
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


def test_a_folder_of_pictures_takes_its_labels_from_its_folders(fill, tmp_path):
    rng = np.random.default_rng(0)
    names = ["dark/a.png", "light/a.PNG", *(f"{row:02}.png" for row in range(20))]
    for row, name in enumerate(names):
        (path := tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 50, (8, 8), np.uint8) + row % 2 * 200).save(path)
    for other in "notes.txt", "._00.png":
        (tmp_path / "photos" / other).write_text("no picture")
    assert fill(None, name="photos", label="folder") == 0
    expected = sorted([name, ["dark", "light"][row % 2]] for row, name in enumerate(names))
    assert read("out.csv") == [["file", "folder"], *expected]


def test_the_input_is_overwritten_when_asked(fill):
    assert fill(as_csv(), "--overwrite", "--details", output="in.csv") == 0
    rows = read("in.csv")
    assert [row[:4] for row in rows] == FILLED
    assert [row[4] for row in rows] == ["source", *["given"] * 4, *["predicted"] * 20]
    assert all(0.5 < float(row[5]) <= 1 for row in rows[1:])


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
@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=6), st.sampled_from(",;"))
def test_a_csv_file_comes_back_cell_for_cell(tmp_path_factory, cells, separator):
    path = tmp_path_factory.mktemp("cells") / "a.csv"
    rows = [["", "a", "a"], *([str(at), *row] for at, row in enumerate(cells))]
    path.write_bytes(as_csv(rows, delimiter=separator).encode())
    write_sheet(read_sheet(path, "utf-8", None), {}, path)
    assert read(path, delimiter=separator) == rows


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
