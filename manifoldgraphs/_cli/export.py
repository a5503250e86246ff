"""The verb `export`, which writes the file with a job's labels, and its report."""

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from .._campaign.answers import Answer
from .._campaign.campaign import Campaign
from .._campaign.guarantee import best_bound
from .._campaign.state import State
from .._campaign.status import weak_notes
from .._inputs.files.formats import format_of
from .._inspection.tables import counted
from .campaign import open_frozen
from .files import check_output, confidence_cells, read_job, write_output
from .job import ANSWER_DETAILS, Job
from .messages import in_own_words, say
from .options import command_line, own_files, recall_existing


def export(options: Namespace) -> None:
    """Write the file with the job's labels, and tell what is shown of them."""
    recall_existing(options)
    _check_outputs(options)
    job = read_job(options)
    campaign = open_frozen(job, options)

    content = labelled_file(job, campaign, options.output, options.details)
    page = None
    if options.report:
        page = campaign._report_page(examples=not options.no_examples)
    write_output(options.output, content, options.file)
    say(f"Wrote {counted(len(job.features), 'row')} to {options.output}.")
    if page is not None:
        write_output(options.report, page.encode(errors="replace"), options.file)
        say(f"Wrote the report to {options.report}.")

    if n_starting := job.labels().count():
        n_corrected = len(campaign.corrections())
        say(f"People corrected {n_corrected:,} of the {counted(n_starting, 'starting label')}.")
    if not campaign.done:
        resume = command_line("label", options)
        say(f"The campaign has not reached its target yet. To go on: {resume}")
    print(campaign.guarantee())
    for caveat in _caveats(campaign):
        print(in_own_words(caveat))


def _check_outputs(options: Namespace) -> None:
    format_of(options.output)
    # The campaign would take its own results for starting labels, when it next read the file.
    remedy = ": the campaign needs the file as it is"
    check_output(options.output, own_files(options), remedy)
    if options.report is None:
        if options.no_examples:
            raise ValueError("--no-examples is for the report. Add --report PAGE.")
        return
    if options.report.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The report is a web page, so {options.report} must end in .html.")
    check_output(options.report, [*own_files(options), options.output], remedy)


def _caveats(campaign: Campaign) -> list[str]:
    """What the guarantee's one figure hides: rows that it does not vouch for, and weak classes."""
    engine = campaign._engine
    with engine.reading() as state:
        is_delivered = state.batches.is_delivered
        is_audited = any(audit.is_begun for audit in state.audits)
    is_done = campaign.done
    prediction = engine.predict() if is_audited and not is_delivered else None
    with engine.reading() as state:
        caveats = [] if is_done else _uncovered_rows(state)
        if is_done or is_audited:  # Before that, every class may well be weak.
            caveats += weak_notes(state, prediction)
    return caveats


def _uncovered_rows(state: State) -> list[str]:
    is_added = ~state.is_closed
    if is_added.all() or not is_added.any():
        return []
    bound = best_bound(state.in_view_of(state.batches.n_closed))
    n_uncovered = int(bound.unproven.sum())
    if not n_uncovered:
        return []
    return [
        f"No guarantee covers {n_uncovered:,} of the {counted(int(is_added.sum()), 'new row')} "
        "yet, so the figure for all rows counts those as wrong."
    ]


def labelled_file(job: Job, campaign: Campaign, output: Path, with_answers: bool = False) -> bytes:
    """The file with the result's labels, in the format of `output`."""
    result = campaign.result()
    classes = result["label"].to_numpy()
    details: dict[str, Sequence[object]] = {
        "source": result["source"].tolist(),
        "confidence": confidence_cells(result["confidence"].to_numpy(), classes),
    }
    if with_answers:
        with campaign._engine.reading() as state:
            answers = list(map(state.answers_at, range(state.n_rows)))
        for name, cell_of in zip(ANSWER_DETAILS, (len, _people, _agreement), strict=True):
            details[name] = list(map(cell_of, answers))
    return job.content(job.class_cells(classes.tolist()), details, output)


def _people(answers: list[Answer]) -> str:
    """Who answered a row, in the order in which they first did."""
    names = []
    for answer in answers:
        if answer.kind == "start":
            names.append("(the file)")
        else:
            names.append(answer.person or "(no name)")
    return "; ".join(dict.fromkeys(names))


def _agreement(answers: list[Answer]) -> float | None:
    """The share of a row's answers that name its commonest class."""
    if not answers:
        return None
    votes = Counter(answer.label for answer in answers)
    return round(max(votes.values()) / len(answers), 3)
