"""Nested records, other tools' exports, and the limits of a file."""

import json
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from manifoldgraphs._cli.command import main
from manifoldgraphs._inputs.files import sheet

TRUTH = ["pay", "ship"] * 15
WORDS = {"pay": "refund my card payment", "ship": "parcel late with the courier"}
TEXTS = [f"{WORDS[name]} {'please ' * (row % 3)}{row}" for row, name in enumerate(TRUTH)]
LABELS = TRUTH[:6] + [None] * 24


@pytest.fixture
def fill(tmp_path, monkeypatch, capsys):
    """Run `fill` on a file, and give what it said."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        found = main(["fill", *line.split()])
        said = capsys.readouterr().err
        assert found == status, said
        return said

    return run


def annotation(name, cancelled=False):
    result = {"from_name": "topic", "to_name": "text", "type": "choices"}
    return {"was_cancelled": cancelled, "result": [result | {"value": {"choices": [name]}}]}


@pytest.fixture
def tasks():
    tasks = [
        {"id": row, "data": {"text": text}, "annotations": [], "total_annotations": 0}
        for row, text in enumerate(TEXTS)
    ]
    for task, name in zip(tasks[:6], TRUTH, strict=False):
        task |= {"annotations": [annotation(name)], "total_annotations": 1}
    tasks[0]["annotations"] += [annotation("ship"), annotation("pay")]
    tasks[6]["annotations"] = [annotation("ship", cancelled=True)]
    tasks[8]["annotations"] = [annotation("ship"), annotation("pay")]
    return tasks


@pytest.mark.parametrize("column", ["topic", "label"])
def test_label_studios_tasks_are_rows(fill, tasks, column):
    Path("in.json").write_text(json.dumps(tasks, indent=1))
    said = fill(f"in.json --label {column} -o out.csv")
    assert "to learn from: text." in said and "from 6 labels" in said and "tied" in said
    assert pd.read_csv("out.csv").to_dict("list") == {
        "task": list(range(30)),
        "text": TEXTS,
        "topic": TRUTH,
    }


def test_label_studio_gets_predictions_and_keeps_its_annotations(fill, tasks):
    Path("in.json").write_text(json.dumps(tasks))
    fill("in.json --label topic -o out.json --details")
    found = json.loads(Path("out.json").read_text())
    assert [task["annotations"] for task in found] == [task["annotations"] for task in tasks]
    predicted = [task["predictions"][0]["result"] for task in found[6:]]
    assert predicted == [annotation(name)["result"] for name in TRUTH[6:]]
    assert (found[0]["data"]["source"], found[9]["data"]["source"]) == ("given", "predicted")


def test_label_studios_bookkeeping_is_not_learned_from(fill):
    records = [{"id": row, "text": text} for row, text in enumerate(TEXTS)]
    for record, name in zip(records[:6], TRUTH, strict=False):
        record |= {"topic": name, "annotator": 1, "annotation_id": record["id"], "lead_time": 2.5}
    Path("in.json").write_text(json.dumps(records))
    assert "to learn from: text." in fill("in.json --label topic -o out.json")
    filled = [record | {"topic": name} for record, name in zip(records, TRUTH, strict=True)]
    assert json.loads(Path("out.json").read_text()) == filled


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_list_changes_only_in_its_labels(fill, indent):
    def as_doccano(labels):
        rows = zip(TEXTS, labels, strict=True)
        records = [{"text": text, "label": "", "Comments": []} for text, _ in rows]
        text = json.dumps(records, indent=indent).replace('"label": ""', '"label": %s')
        return text % tuple(json.dumps([name] if name else []) for name in labels)

    Path("in.json").write_text(as_doccano(LABELS))
    fill("in.json --label label -o out.json")
    assert Path("out.json").read_text() == as_doccano(TRUTH)


def test_json_lines_may_end_in_json_and_any_table_becomes_a_list(fill):
    table = pd.DataFrame({"text": TEXTS, "label": LABELS})
    table.to_json("in.json", orient="records", lines=True)
    table.to_csv("in.csv", index=False)
    fill("in.json --label label -o lines.json")
    fill("in.csv --label label -o list.json")
    assert pd.read_json("lines.json", lines=True).label.tolist() == TRUTH
    assert pd.read_json("list.json").label.tolist() == TRUTH


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
@pytest.mark.parametrize("options", ["", "--columns mail", "--columns mail.body.text"])
def test_nested_fields_are_columns(fill, ending, options):
    def nested(labels):
        rows = zip(TEXTS, labels, strict=True)
        return [{"mail": {"body": {"text": text}, "topic": name}} for text, name in rows]

    parquet.write_table(pa.Table.from_pylist(nested(LABELS)), "in.parquet")
    Path("in.jsonl").write_text("\n".join(map(json.dumps, nested(LABELS))))
    said = fill(f"in.{ending} --label mail.topic -o out.{ending} {options}")
    assert "to learn from: mail.body.text." in said
    if ending == "parquet":
        assert parquet.read_table("out.parquet").to_pylist() == nested(TRUTH)
    else:
        assert list(map(json.loads, Path("out.jsonl").read_text().splitlines())) == nested(TRUTH)


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet", "jsonl"])
def test_half_an_emoji_is_written_as_its_escape(fill, ending):
    records = [{"text": t + " \ud83d", "label": y} for t, y in zip(TEXTS, LABELS, strict=True)]
    Path("in.json").write_text(json.dumps(records))
    fill(f"in.json --label label -o out.{ending}")
    fill(f"out.{ending} --label label -o again.csv")
    assert pd.read_csv("again.csv").text.tolist() == [text + " \\ud83d" for text in TEXTS]


def workbook():
    book = openpyxl.Workbook()
    for row in [("text", "label"), *zip(TEXTS, LABELS, strict=True)]:
        book.active.append(row)
    return book


def test_a_format_in_a_sheets_last_cell_adds_nothing(fill):
    book = workbook()
    book.active["XFD1048576"].number_format = "0.00"
    book.create_sheet()["XFD1048576"].number_format = "0.00"
    book.save("in.xlsx")
    fill("in.xlsx --label label -o out.csv")
    assert pd.read_csv("out.csv").to_dict("list") == {"text": TEXTS, "label": TRUTH}


def test_a_value_in_a_sheets_last_cell_is_refused(fill):
    book = workbook()
    book.active["XFD1048576"] = "stray"
    book.save("in.xlsx")
    assert "row 1,048,576 and column 16,384" in fill("in.xlsx --label label -o o.csv", status=1)


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet", "json"])
@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [("MOST_CELLS", 50, "50 cells"), ("LONGEST_CELL", 20, "row 1 "), ("MOST_BYTES", 500, "GB")],
)
def test_a_file_past_a_limit_is_refused(fill, monkeypatch, ending, limit, value, cause):
    pd.DataFrame({"text": TEXTS, "label": LABELS}).to_csv("all.csv", index=False)
    fill(f"all.csv --label label -o in.{ending}")
    monkeypatch.setattr(sheet, limit, value)
    said = fill(f"in.{ending} --label label -o out.csv", status=1)
    assert cause in said and "Learning" not in said
