"""Label Studio's exports: https://labelstud.io/guide/export."""

from collections import Counter

from ..._utils.options import warn
from .json_records import JsonFile, Record
from .sheet import Edits, Sheet

# Its flat exports have these only in the rows that were labelled, so they would mislead a learner.
_OF_ANNOTATIONS = {"annotation_id", "annotator", "created_at", "updated_at", "lead_time"}
_MODEL = "manifoldgraphs"


def bookkeeping_in(names: list[str]) -> list[str]:
    """The columns that Label Studio added to a flat export, such as CSV or JSON-MIN."""
    if not {"annotation_id", "annotator"} <= set(names):
        return []
    return [name for name in names if name in {*_OF_ANNOTATIONS, "id", "agreement"}]


def holds_tasks(file: JsonFile) -> bool:
    """Whether a file is a full export, with each task's data beside its annotations."""
    has_data = all(isinstance(record.get("data"), dict) for record in file.records)
    return has_data and any(isinstance(record.get("annotations"), list) for record in file.records)


class LabelStudioTasks(Sheet):
    """A full export as a table: the task's id, the fields of its data, and each question."""

    def __init__(self, file: JsonFile) -> None:
        self._file = file
        self._tasks = file.records
        fields = list(dict.fromkeys(name for task in self._tasks for name in task["data"]))
        # A question is known by its `from_name`, and is about the field `to_name`.
        self._questions = {
            result["from_name"]: result["to_name"]
            for task in self._tasks
            for result in _choices(task)
        }
        self._questions = self._questions or {"label": next(iter(fields), "text")}

        columns = {"task": [task.get("id") for task in self._tasks]}
        columns |= {name: [task["data"].get(name) for task in self._tasks] for name in fields}
        columns |= {question: self._answers(question) for question in self._questions}
        bookkeeping = [] if "task" in fields else ["task"]
        super().__init__(file.path, list(columns), list(columns.values()), bookkeeping=bookkeeping)

    def _answers(self, question: str) -> list[object]:
        """What most annotations say. Without any, it is the data's field of that name."""
        answers: list[object] = []
        n_tied = 0
        for task in self._tasks:
            results = [result for result in _choices(task) if result["from_name"] == question]
            votes = Counter(tuple(result["value"]["choices"]) for result in results).most_common(2)
            if not votes:
                answers.append(task["data"].get(question))
            elif len(votes) == 2 and votes[0][1] == votes[1][1]:
                answers.append(None)
                n_tied += 1
            else:
                choices, _ = votes[0]
                answers.append(choices[0] if len(choices) == 1 else list(choices))
        if n_tied:
            warn(f"Annotators are tied on {question!r} in {n_tied:,} tasks, which have no label.")
        return answers

    def find(self, name: str) -> int | None:
        """The only question also goes by the names "label" and "annotations"."""
        if len(self._questions) == 1 and name in ("label", "annotations"):
            [name] = self._questions
        return super().find(name)

    def edited_file(self, edits: Edits) -> bytes:
        """Labels are added as predictions, and details as data. People's annotations stay."""
        names = [*self.names, *edits.new_names]
        fields = self._file.names
        new_fields = [] if "predictions" in fields else ["predictions"]
        position_of = {name: position for position, name in enumerate([*fields, *new_fields])}

        cells: dict[int, dict[int, object]] = {}
        for row, changes in edits.cells.items():
            task = self._tasks[row]
            data = task["data"]
            predictions = task.get("predictions") or []
            cells[row] = {}
            for position, value in changes.items():
                if names[position] in self._questions:
                    question = names[position]
                    predictions = [each for each in predictions if not _is_ours(each, question)]
                    predictions.append(self._prediction(question, value))
                    cells[row][position_of["predictions"]] = predictions
                else:
                    data = data | {names[position]: value}
                    cells[row][position_of["data"]] = data
        return self._file.edited_file(Edits(new_fields, cells))

    def _prediction(self, question: str, label: object) -> Record:
        result = {
            "from_name": question,
            "to_name": self._questions[question],
            "type": "choices",
            "value": {"choices": label if isinstance(label, list) else [str(label)]},
        }
        return {"model_version": _MODEL, "result": [result]}


def _is_ours(prediction: object, question: str) -> bool:
    """Whether an earlier run wrote this prediction. An export may give only a prediction's id."""
    if not isinstance(prediction, dict) or prediction.get("model_version") != _MODEL:
        return False
    return any(result["from_name"] == question for result in prediction["result"])


def _choices(task: Record) -> list[Record]:
    """The choices in a task's annotations. A cancelled annotation is a skip."""
    annotations = [each for each in task.get("annotations") or [] if not each.get("was_cancelled")]
    results = (result for annotation in annotations for result in annotation.get("result") or [])
    return [result for result in results if result.get("type") == "choices"]
