"""The command's three verbs: fill, label and export."""

import json
import os
import re
import secrets
import sys
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._campaign.campaign import Campaign
from .._estimators.graph_classifier import GraphClassifier
from .._estimators.graph_regressor import GraphRegressor
from .._inspection.tables import counted
from .job import Job, read_classes, read_encoder
from .sheet import format_of

# What `label` remembers, so that it resumes, and `export` runs, with the file's name alone.
_REMEMBERED = "label columns sheet encoding classes encoder guesses port secret"
_FRACTION = r"-?\d*[.,]\d*[1-9]\d*"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status. A fault is told in one line."""
    options = _parser().parse_args(arguments)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _say(f"Warning: {message}")
        try:
            if getattr(options, "classes", None):
                options.classes = read_classes(options.classes)
            if getattr(options, "encoder", None):
                options.encoder = read_encoder(options.encoder)
            options.run(options)
        except KeyboardInterrupt:
            return 130
        except (OSError, ValueError, TypeError, LookupError, ImportError, MemoryError) as error:
            _say(f"manifoldgraphs: {error}")
            return 1
    return 0


def _fill(options: Namespace) -> None:
    _check_output(options, options.overwrite, ", or add --overwrite")
    job = _read(options)
    labels = job.labels()
    is_empty, details = labels.isna(), {}
    if is_empty.all() and not (options.classes or options.guesses):
        raise ValueError(
            f"The column {options.label!r} is empty. Fill in a row or two of each class, or name "
            "the classes with --classes."
        )
    details["source"] = is_empty.map({True: "predicted", False: "given"}).tolist()
    settings = _given(
        encoder=options.encoder, classes=options.classes, progress=sys.stderr.isatty()
    )
    _say(f"Learning from {counted((~is_empty).sum(), 'label')}.")
    if options.numbers:
        if options.classes or options.guesses:
            raise ValueError("--classes and --guesses are for classes, and not for --numbers.")
        values = GraphRegressor(**settings).fit(job.features, labels.astype(float)).transduction_
        found, kind = [float(f"{value:.6g}") for value in values], "numbers"
    else:
        if labels.nunique() > len(labels.dropna()) / 2 and labels.str.fullmatch(_FRACTION).any():
            warnings.warn("The labels look like measurements. If so, add --numbers.", stacklevel=1)
        model = GraphClassifier(**settings)
        model.fit(job.features, labels, **_given(guesses=job.guesses()))
        found, kind = model.transduction_.tolist(), f"{len(model.classes_):,} classes"
        details["confidence"] = model.label_distributions_.max(axis=1).round(3).tolist()
    new = [label if empty else None for label, empty in zip(found, is_empty, strict=True)]
    job.write(new, details if options.details else {})
    _say(f"Filled {counted(is_empty.sum(), 'empty cell')} with {kind}, in {options.output}.")


def _label(options: Namespace) -> None:
    settings = _recall(options)
    _, campaign = _open(options)
    options.secret = options.secret or secrets.token_urlsafe(24)
    server = campaign.serve(
        host=options.host, port=options.port or 0, secret=options.secret, block=False
    )
    options.port = server.port
    kept = json.dumps({name: getattr(options, name) for name in _REMEMBERED.split()}, indent=1)
    with open(settings, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(kept)
    if options.host == "127.0.0.1":
        _say("The link works on this machine. To let colleagues in, add --host 0.0.0.0.")
    _say(f"Answers are saved in {options.campaign}. Press Ctrl+C to stop.")
    server.wait()
    _say(f'To write the labels: manifoldgraphs export "{options.file}" -o OUT')


def _export(options: Namespace) -> None:
    # The campaign would take its own predictions for answers, when it next read the file.
    _check_output(options, False, ": the campaign needs the file as it is")
    _recall(options)
    if not options.campaign.exists():
        raise ValueError(f"There is no campaign {options.campaign}. Start one with `label`.")
    job, campaign = _open(options)
    result = campaign.result()
    details = {"source": result["source"], "confidence": result["confidence"].round(3)}
    job.write(result["label"].tolist(), {name: each.tolist() for name, each in details.items()})
    _say(f"Wrote {counted(len(result), 'row')} to {options.output}.")
    if not campaign.done:
        _say("The campaign has not reached its target yet.")
    print(campaign.guarantee())


def _recall(options: Namespace) -> Path:
    """Take the options that were not given from the last run; return the file that has them."""
    file = options.file.resolve()
    options.campaign = options.campaign or file.with_name(f"{file.name}.labels.db")
    path = options.campaign.with_name(f"{options.campaign.name}.json")
    is_resumed = path.exists() and options.campaign.exists()
    kept = json.loads(path.read_text(encoding="utf-8")) if is_resumed else {}
    for name in _REMEMBERED.split():
        if getattr(options, name, None) is None:
            setattr(options, name, kept.get(name))
    return path


def _open(options: Namespace) -> tuple[Job, Campaign]:
    job = _read(options)
    labels = job.labels()
    _say(f"The file has {counted(labels.notna().sum(), 'label')}. Building the graph.")
    given = {name: vars(options).get(name) for name in ("classes", "encoder", "target", "find")}
    return job, Campaign(
        job.features,
        labels,
        model=GraphClassifier(progress=sys.stderr.isatty()),
        path=options.campaign,
        **_given(**given, guesses=job.guesses()),
    )


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _read(options: Namespace) -> Job:
    job = Job(options)
    if job.sheet.n_titles:
        _say(f"Passed over {counted(job.sheet.n_titles, 'row')} above the header.")
    names = ", ".join(getattr(job.features, "columns", ["pictures"]))
    _say(f"Read {counted(len(job.features), 'row')}, to learn from: {names}.")
    return job


def _check_output(options: Namespace, may_overwrite: bool, remedy: str) -> None:
    output = options.output
    format_of(output)
    if not output.parent.is_dir():
        raise ValueError(f"There is no folder {output.parent} for the output.")
    if output.exists() and output.samefile(options.file) and not may_overwrite:
        raise ValueError(f"{output} is the input. Choose another name{remedy}.")


def _say(text: str) -> None:
    # The library's advice is in Python's words.
    text = re.sub(r"encoder=\{'(.*?)': '(.*?)'\}", r'--encoder "\1=\2"', text)
    text = re.sub(r"encoder='(.*?)'", r"--encoder \1", text)
    print(" ".join(text.split("\n")), file=sys.stderr, flush=True)


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="manifoldgraphs", description="Label a whole file from a handful of labels."
    )
    verbs = parser.add_subparsers(required=True, metavar="{fill,label,export}")

    def verb(run: Any, purpose: str, example: str) -> ArgumentParser:
        name = run.__name__.lstrip("_")
        example = f"Example: manifoldgraphs {name} {example}"
        made = verbs.add_parser(name, help=purpose, description=purpose, epilog=example)
        made.set_defaults(run=run)
        made.add_argument(
            "file",
            type=Path,
            metavar="FILE",
            help="a CSV, TSV, Excel, Parquet or JSON Lines file, or a folder of pictures",
        )
        return made

    fill = verb(_fill, "Fill the empty cells of a column.", "mail.csv --label topic -o filled.csv")
    label = verb(
        _label,
        "Start or resume labelling in a browser. It remembers its options.",
        "mail.csv --classes refund,delivery,other",
    )
    export = verb(_export, "Write the file with a campaign's labels.", "mail.csv -o labelled.xlsx")

    def option(parsers: list[ArgumentParser], flags: str, help: str, **more: Any) -> None:
        for each in parsers:
            each.add_argument(*flags.split(), help=help, **more)

    learners, writers = [fill, label], [fill, export]
    option([fill], "--label", "the column to fill", metavar="COLUMN", required=True)
    option(
        [label],
        "--label",
        'the column that has some labels already (default: "label", if there is one)',
        metavar="COLUMN",
    )
    option(
        writers,
        "-o --output",
        "the file to write; its ending chooses the format",
        metavar="OUT",
        type=Path,
        required=True,
    )
    option(
        learners,
        "--classes",
        'names between commas, or a text file with a name, or "name: description", on each line',
    )
    option(
        learners,
        "--encoder",
        "a pretrained model that reads texts or pictures, such as all-MiniLM-L6-v2; or, once for "
        "each column, COLUMN=MODEL or COLUMN=KIND, such as zip=category",
        metavar="MODEL",
        action="append",
    )
    option(
        learners,
        "--guesses",
        "a column of another model's guesses, and perhaps one of its confidence; may be repeated",
        metavar=("COLUMN", "CONFIDENCE"),
        nargs="+",
        action="append",
    )
    option(
        [label],
        "--target",
        "the share of all rows that must be right (default: 0.95)",
        metavar="SHARE",
        type=float,
    )
    option([label], "--find", "find that share of one rare class's rows instead", metavar="CLASS")
    option(
        learners,
        "--columns",
        "the columns to learn from (default: all the others)",
        metavar="COLUMN",
        nargs="+",
    )
    option([fill], "--numbers", "the column holds measurements, not classes", action="store_true")
    option([fill], "--details", "add the columns source and confidence", action="store_true")
    option(learners, "--sheet", "the sheet of an Excel file that has several")
    option(learners, "--encoding", "the encoding of a text file (default: utf-8)")
    option([fill], "--overwrite", "allow OUT to be FILE itself", action="store_true")
    option(
        [label, export],
        "--campaign",
        "where the answers are kept (default: FILE.labels.db)",
        metavar="PATH",
        type=Path,
    )
    option(
        [label],
        "--host",
        "the address to listen on; 0.0.0.0 lets other machines in (default: %(default)s)",
        default="127.0.0.1",
    )
    option([label], "--port", "the port (default: the last one used, or any free one)", type=int)
    return parser
