"""The whole page, and its file."""

from datetime import datetime
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ..._inspection.tables import counted
from ..display import RowDisplay
from ..engine import Engine
from ..state import State
from ..store import FileStore, MemoryStore
from . import answers, claims, classes
from .charts import progress_chart
from .facts import Progress, answers_by_person, progress
from .markup import Html, join, tag

if TYPE_CHECKING:
    from ..campaign import Campaign

# The browser itself then refuses any script, and anything from the network.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def report_path(path: str | PathLike[str], store: MemoryStore) -> Path:
    """Where a report may be written."""
    path = Path(path).expanduser()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} for the report.")
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file, such as {path / 'report.html'}.")
    if isinstance(store, FileStore) and path.exists() and path.samefile(store.path):
        raise ValueError(f"{path} holds the campaign's answers. Give the report another name.")
    return path


def report_page(campaign: "Campaign", engine: Engine, display: RowDisplay | None) -> str:
    """The page on a campaign that nobody else changes. Without a `display` it shows no row."""
    is_done = engine.deliver()
    with engine.reading() as state:
        is_measured = bool(state.given) and (is_done or bool(claims.own_audits(state)))
    shown = campaign.guarantee()
    course = progress(state)
    annotators = None
    if any(answers_by_person(state)):  # Their accuracy takes a fit, so somebody must have a name.
        annotators = campaign.annotators()
    lines = []
    classes_section = classes.unaudited_classes(state)
    if is_measured:
        lines = classes.class_lines(state, campaign.quality(), campaign.shares())
        classes_section = classes.classes_section(state, lines)

    return _document(
        _title(state, has_examples=display is not None),
        claims.verdict(state, shown, is_done),
        _totals(state, course),
        classes.weak_classes(lines, is_done),
        claims.meaning(state, shown, is_done),
        classes_section,
        answers.confusions_section(state, display),
        answers.people_section(state, annotators),
        answers.corrections_section(state, display, campaign.corrections()),
        answers.unclear_section(state, display),
        _progress_section(state, course),
        claims.method(state, shown, course, is_done),
        classes.other_classes(lines),
    )


def _document(*sections: Html | None) -> str:
    style = (files("manifoldgraphs._campaign") / "static" / "report.css").read_text("utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", "Labelling report"),
        tag("style", Html(style)),
    )
    main = tag("main", *(join(tag("section", section), "\n") for section in sections if section))
    return f"<!doctype html>\n{tag('html', head, tag('body', main), lang='en')}\n"


def _title(state: State, has_examples: bool) -> Html:
    notes = ["Made with manifoldgraphs."]
    if state.rounds:
        last = datetime.fromisoformat(state.rounds[max(state.rounds)].time)
        notes.append(f"The labels are as of {last.day} {last:%B %Y, %H:%M} UTC.")
    if not has_examples:
        notes.append("The rows' contents and names are left out.")
    return join(tag("h1", "Labelling report"), tag("p.soft", " ".join(notes)))


def _totals(state: State, course: Progress) -> Html:
    totals = {
        "Rows": state.n_rows,
        "Classes": len(state.classes),
        "Answers": len(course.purposes),
        "Labels given": len(state.given),
    }
    if state.given:
        totals["Left to the model"] = state.n_rows - len(state.given)
    items = (tag("div", tag("dt", name), tag("dd", f"{n:,}")) for name, n in totals.items())
    return tag("dl.totals", *items)


def _progress_section(state: State, course: Progress) -> Html | None:
    if not course.purposes:
        return None
    figure = "the share of the labels that was shown to be right"
    if state.settings.find is not None:
        figure = "the share of the class that was shown to be found"
    if len(state.batches.present) > 1:
        figure += ", for each batch in turn"
    text = (
        f"The job has taken {counted(len(course.purposes), 'answer')}. The line is {figure}. "
        "Learning improves the model, but proves little. The audit checks rows that are drawn at "
        "random, and a review mends the most doubtful ones if the target needs it."
    )
    chart = progress_chart(course, state.settings.target)
    return join(tag("h2", "Progress"), tag("p.lead", text), chart)
