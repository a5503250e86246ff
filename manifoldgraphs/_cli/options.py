"""The command's options, and those that a job remembers from one run to the next."""

import json
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from .._inputs.files.formats import replace_file
from .messages import quoted

READING_OPTIONS = ("sheet", "encoding", "header_row", "separator", "no_quotes")
# With these kept, `label` resumes and the other verbs run with the file's name alone.
_REMEMBERED = (
    "label",
    "unlabeled",
    "columns",
    "classes",
    "encoder",
    "guesses",
    *READING_OPTIONS,
    "empty_columns",
    "host",
    "port",
    "secret",
)
# A job goes on reading its file by the rules that it began with, or its rows would change.
_READING_RULES = {"unescapes": True, "hides_details": True, "skips_spaces": True}


def recall(options: Namespace) -> bool:
    """Take the options that were not given from the job's last run. Tell whether it had one."""
    if options.campaign is None:
        options.campaign = _usual_campaign(options.file)
    path = options_file(options)
    kept = {}
    if path.exists() and options.campaign.exists():
        try:
            kept = {**json.loads(path.read_text(encoding="utf-8-sig"))}
        except (ValueError, TypeError) as error:
            raise ValueError(
                f"The job's options in {path} are damaged: {error}. Mend that file, or delete it "
                "and run `label` with the options that the job began with. The answers are safe."
            ) from error
        for name in _READING_RULES:
            setattr(options, name, kept.get(name, False))
    for name in _REMEMBERED:
        if getattr(options, name, None) is None:
            setattr(options, name, kept.get(name))
    return bool(kept)


def recall_existing(options: Namespace) -> None:
    """As `recall`, for a verb that needs a job."""
    recall(options)
    if not options.campaign.exists():
        start = command_line("label", options)
        raise ValueError(f"There is no campaign {options.campaign}. Start one: {start}")


def _usual_campaign(file: Path) -> Path:
    file = file.resolve()
    return file.with_name(f"{file.name}.labels.db")


def command_line(verb: str, options: Namespace) -> str:
    """What to type to run another verb on the same job."""
    line = f"manifoldgraphs {verb} {quoted(options.file)}"
    if options.campaign != _usual_campaign(options.file):
        line += f" --campaign {quoted(options.campaign)}"
    return line


def remember(options: Namespace) -> None:
    """Keep the options beside the answers. Only their owner may read them, for the secret."""
    kept = {name: getattr(options, name) for name in (*_REMEMBERED, *_READING_RULES)}
    path = options_file(options)
    if path.exists():
        path.chmod(0o600)
    replace_file(path, json.dumps(kept, indent=1).encode(), mode=0o600)


def options_file(options: Namespace) -> Path:
    """Where a job's options are kept."""
    return options.campaign.with_name(f"{options.campaign.name}.json")


def own_files(options: Namespace) -> list[Path]:
    """The files that a job needs as they are."""
    return [options.file, options.campaign, options_file(options)]


def make_parser() -> ArgumentParser:
    """The parser of the whole command line. The verb that was chosen is `verb`."""
    parser = ArgumentParser(
        prog="manifoldgraphs", description="Label a whole file from a handful of labels."
    )
    parser.set_defaults(**_READING_RULES, classes=None, encoder=None, empty_columns=None)
    same_goal = dict.fromkeys(["target", "confidence", "find", "recheck", "overlap"])
    verbs = parser.add_subparsers(
        dest="verb", required=True, metavar="{fill,label,status,export,predict}"
    )

    def add_verb(name: str, purpose: str, example: str) -> ArgumentParser:
        epilog = f"Example: manifoldgraphs {name} {example}"
        verb = verbs.add_parser(name, help=purpose, description=purpose, epilog=epilog)
        verb.add_argument(
            "file",
            type=Path,
            metavar="FILE",
            help="a CSV, TSV, Excel, Parquet, JSON or JSON Lines file, or a folder of pictures",
        )
        return verb

    fill = add_verb(
        "fill", "Fill the empty cells of a column.", "mail.csv --label topic -o filled.csv"
    )
    fill.add_argument("--label", metavar="COLUMN", required=True, help="the column to fill")
    _add_output(fill)
    _add_learning(fill)
    fill.add_argument(
        "--numbers", action="store_true", help="the column holds measurements, not classes"
    )
    fill.add_argument(
        "--details", action="store_true", help="add the columns source and confidence"
    )
    fill.add_argument("--overwrite", action="store_true", help="allow OUT to be FILE itself")
    _add_reading(fill)

    label = add_verb(
        "label",
        "Label a file in a browser, or clean its labels. It resumes, and remembers its options.",
        "mail.csv --classes refund,delivery,other",
    )
    label.add_argument(
        "--label",
        metavar="COLUMN",
        help='the column that has some labels already (default: "label", if there is one)',
    )
    _add_learning(label)
    _add_goal(label)
    _add_campaign(label)
    label.add_argument(
        "--host",
        help="the address to listen on; 0.0.0.0 lets other machines in (default: the last one "
        "used, or 127.0.0.1)",
    )
    label.add_argument(
        "--port", type=int, help="the port (default: the last one used, or any free one)"
    )
    label.add_argument(
        "--new-link", action="store_true", help="make a new link, so that the old one stops working"
    )
    _add_reading(label)

    status = add_verb("status", "Tell where a job stands, and what to do next.", "mail.csv")
    _add_campaign(status)
    _add_reading(status)

    export = add_verb(
        "export", "Write the file with a campaign's labels.", "mail.csv -o labelled.xlsx"
    )
    export.set_defaults(**same_goal)
    _add_output(export)
    export.add_argument(
        "--details",
        action="store_true",
        help="add the columns answers, answered_by and agreement",
    )
    export.add_argument(
        "--report", metavar="PAGE", type=Path, help="also write a report, such as report.html"
    )
    export.add_argument(
        "--no-examples", action="store_true", help="show none of the rows in the report"
    )
    _add_campaign(export)
    _add_reading(export)

    predict = add_verb(
        "predict",
        "Label another file with what a job has learnt. No guarantee covers it.",
        "mail.csv today.csv -o labelled.csv",
    )
    predict.set_defaults(**same_goal)
    predict.add_argument(
        "new", type=Path, metavar="NEW", help="the file or folder to label, with FILE's columns"
    )
    _add_output(predict)
    _add_campaign(predict)
    _add_reading(predict, "NEW")
    return parser


def _add_output(verb: ArgumentParser) -> None:
    verb.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        type=Path,
        required=True,
        help="the file to write; its ending chooses the format",
    )


def _add_goal(verb: ArgumentParser) -> None:
    verb.add_argument(
        "--target",
        metavar="SHARE",
        type=float,
        help="the share of all rows that must be right (default: 0.95)",
    )
    verb.add_argument(
        "--confidence",
        metavar="CHANCE",
        type=float,
        help="how sure it must be that the target is met (default: 0.9)",
    )
    search = verb.add_mutually_exclusive_group()
    search.add_argument(
        "--find", metavar="CLASS", help="find the target's share of one rare class's rows instead"
    )
    search.add_argument(
        "--no-find",
        dest="find",
        action="store_const",
        const=[],
        help="resume a search as a job on all classes",
    )
    verb.add_argument(
        "--recheck",
        action=BooleanOptionalAction,
        help="ask some rows again, since people err (the default); or take every answer and "
        "every label in the file to be right",
    )
    verb.add_argument(
        "--overlap",
        metavar="SHARE",
        type=float,
        help="the share of a person's rows that a second person gets too, while the model learns "
        "(default: 0.1, or 0 with --no-recheck)",
    )


def _add_campaign(verb: ArgumentParser) -> None:
    verb.add_argument(
        "--campaign",
        metavar="PATH",
        type=Path,
        help="where the answers are kept (default: FILE.labels.db)",
    )


def _add_learning(verb: ArgumentParser) -> None:
    verb.add_argument(
        "--classes",
        help='names between commas, or a text file with a name, or "name: description", on each '
        "line",
    )
    verb.add_argument(
        "--unlabeled",
        metavar="MARKER",
        help='what stands in a row that has no label, such as "?"; or "" if all labels are classes',
    )
    verb.add_argument(
        "--encoder",
        metavar="MODEL",
        action="append",
        help="a pretrained model that reads texts or pictures, such as all-MiniLM-L6-v2; or, once "
        "for each column, COLUMN=MODEL or COLUMN=KIND, such as zip=category",
    )
    verb.add_argument(
        "--guesses",
        metavar=("COLUMN", "CONFIDENCE"),
        nargs="+",
        action="append",
        help="a column of another model's guesses, and perhaps one of its confidence; may be "
        "repeated",
    )
    verb.add_argument(
        "--columns",
        metavar="COLUMN",
        nargs="+",
        help="the columns to learn from (default: all the others)",
    )


def _add_reading(verb: ArgumentParser, file: str = "the file") -> None:
    group = verb.add_argument_group(f"how to read {file}")
    group.add_argument("--sheet", help="the sheet of an Excel file that has several")
    group.add_argument("--encoding", help="the encoding of a text file (default: utf-8)")
    group.add_argument(
        "--header-row", metavar="NUMBER", type=int, help="the row that names the columns, from 1"
    )
    group.add_argument(
        "--separator", metavar="MARK", help="what stands between cells: one character, or tab"
    )
    group.add_argument(
        "--no-quotes",
        action="store_true",
        default=None,
        help="quotes are just text, and enclose no cell",
    )
