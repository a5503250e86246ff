"""The command's three verbs: fill, label and export."""

import re
import secrets
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._campaign.campaign import Campaign
from .._estimators.graph_classifier import GraphClassifier
from .._estimators.graph_regressor import GraphRegressor
from .._inputs.files.formats import format_of
from .._inputs.files.sheet import is_blank
from .._inputs.parsing import is_fraction
from .._inspection.tables import counted, some
from .._utils.extras import import_extra
from .._utils.options import warn
from .job import Job, read_classes, read_encoder
from .options import make_parser, recall, remember

# The library gives its advice in Python's words. These patterns turn it into options.
_ADVICE = {
    r"Give each part a column, or pass encoder=.*": "Name the other columns with --columns.",
    r"encoder=\{'(.*?)': '(.*?)'\}": r'--encoder "\1=\2"',
    r"encoder='(.*?)'": r"--encoder \1",
    r"unlabeled=None": '--unlabeled ""',
    r"unlabeled=(?:'(.*?)'|(-1))": r'--unlabeled "\1\2"',
    r"classes=": "--classes",
    r"use a regressor": "use fill --numbers",
    r"find='(.*?)'": r'--find "\1"',
    r"The file has other labels for": "People gave other labels for",
    r"Correct them with label\(\)": "Correct them on the screen, under My answers",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status. A fault is told in one line."""
    options = make_parser().parse_args(arguments)
    run = {"fill": _fill, "label": _label, "export": _export}[options.verb]
    warned = set()

    def show_once(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in warned:
            warned.add(str(message))
            _say(f"Warning: {message}")

    with warnings.catch_warnings():
        warnings.showwarning = show_once
        try:
            if options.classes:
                options.classes = read_classes(options.classes)
            if options.encoder:
                options.encoder = read_encoder(options.encoder)
            run(options)
        except KeyboardInterrupt:
            return 130
        except (OSError, ValueError, TypeError, LookupError, ImportError, MemoryError) as error:
            _say(f"manifoldgraphs: {error}")
            return 1
    return 0


def _fill(options: Namespace) -> None:
    _check_output(options, options.overwrite, ", or add --overwrite")
    if options.numbers:
        _fill_numbers(options)
    else:
        _fill_classes(options)


def _fill_classes(options: Namespace) -> None:
    job = _read(options)
    labels = job.labels()
    if options.classes:  # Otherwise the library warns, and no guarantee is at stake.
        job.check_markers(labels)
    is_empty = labels.isna().to_numpy()
    if is_empty.all() and not (options.classes or options.guesses):
        raise ValueError(
            f"The column {options.label!r} is empty. Fill in a row or two of each class, or name "
            "the classes with --classes."
        )
    _say(f"Learning from {counted(labels.count(), 'label')}.")
    if labels.nunique() > labels.count() / 2 and any(map(is_fraction, labels.dropna().unique())):
        warn("The labels look like measurements. If so, add --numbers.")

    model = GraphClassifier(
        encoder=options.encoder,
        classes=options.classes,
        unlabeled=None,  # The job has turned each marker into a gap.
        progress=sys.stderr.isatty(),
    )
    model.fit(job.features, labels, guesses=job.guesses())
    classes = _only_where(is_empty, model.transduction_.tolist())
    confidences = _confidence_cells(model.label_distributions_.max(axis=1), model.transduction_)
    details: dict[str, Sequence[object]] = {"source": _sources(is_empty), "confidence": confidences}
    job.write(job.class_cells(classes), details if options.details else {})
    n_classes = len(model.classes_)
    _say_filled(options, is_empty, f"{n_classes:,} {'class' if n_classes == 1 else 'classes'}")


def _fill_numbers(options: Namespace) -> None:
    if options.classes or options.guesses:
        raise ValueError("--classes and --guesses are for classes, and not for --numbers.")
    job = _read(options)
    spelling = None
    if isinstance(options.encoder, dict):
        spelling = options.encoder.pop(job.label_name, None)
    targets = job.numbers(spelling)
    is_empty = np.isnan(targets)
    if is_empty.all():
        raise ValueError(f"The column {options.label!r} is empty. Fill in some of its rows.")
    _say(f"Learning from {counted(int(np.sum(~is_empty)), 'label')}.")

    model = GraphRegressor(encoder=options.encoder, progress=sys.stderr.isatty())
    model.fit(job.features, targets)
    cells = job.number_cells(model.transduction_, targets[~is_empty])
    details = {"source": _sources(is_empty)}
    job.write(_only_where(is_empty, cells), details if options.details else {})
    _say_filled(options, is_empty, "numbers")


def _only_where(is_empty: np.ndarray, cells: Sequence[object]) -> list[object]:
    return [cell if empty else None for cell, empty in zip(cells, is_empty, strict=True)]


def _confidence_cells(confidences: np.ndarray, classes: np.ndarray) -> list[object]:
    """No cell is filled if there is only one class, which would seem certain for want of others."""
    names = {name for name in classes.tolist() if not is_blank(name)}
    if len(names) != 1:
        return confidences.round(3).tolist()
    warn(
        f"Every row gets the class {names.pop()!r}, so no confidence is given. Label a row or two "
        "of each other class."
    )
    return [None] * len(classes)


def _sources(is_empty: np.ndarray) -> list[str]:
    return np.where(is_empty, "predicted", "given").tolist()


def _say_filled(options: Namespace, is_empty: np.ndarray, what: str) -> None:
    _say(f"Filled {counted(int(is_empty.sum()), 'empty cell')} with {what}, in {options.output}.")


def _label(options: Namespace) -> None:
    is_resumed = recall(options)
    _check_port(options)
    job = _read(options)
    if not is_resumed:  # A job that is under way has its starting labels already.
        job.check_markers(job.labels())
    campaign = _open_campaign(job, options)
    options.secret = options.secret or secrets.token_urlsafe(24)
    server = campaign.serve(
        host=options.host, port=options.port or 0, secret=options.secret, block=False
    )
    options.port = server.port
    try:
        remember(options)
    except OSError:
        server.stop()
        raise
    if options.host == "127.0.0.1":
        _say("The link works on this machine. To let colleagues in, add --host 0.0.0.0.")
    with campaign._engine.reading() as state:
        recheck = state.settings.recheck
    if not recheck:
        _say("Every answer and label is taken to be right. To have them checked, add --recheck.")
    else:
        if job.labels().notna().all():
            _say("Every row has a label, so the job is to find and correct the wrong ones.")
        _say("A row may come again, because anyone can slip. Answer it anew.")
    _say(f"Answers are saved in {options.campaign}. Press Ctrl+C to stop.")
    server.wait()
    _say(f'To write the labels: manifoldgraphs export "{options.file}" -o OUT')


def _check_port(options: Namespace) -> None:
    """Refuse a busy port before the options reach the campaign, which may be running there."""
    for name in "starlette", "uvicorn":
        import_extra(name, "serve")
    from .._campaign.server import listen

    listen(options.host, options.port or 0).close()


def _export(options: Namespace) -> None:
    # The campaign would take its own results for starting labels, when it next read the file.
    _check_output(options, False, ": the campaign needs the file as it is")
    recall(options)
    if not options.campaign.exists():
        raise ValueError(f"There is no campaign {options.campaign}. Start one with `label`.")
    job = _read(options)
    campaign = _open_campaign(job, options)
    result = campaign.result()
    details = {
        "source": result["source"].tolist(),
        "confidence": _confidence_cells(
            result["confidence"].to_numpy(), result["label"].to_numpy()
        ),
    }
    job.write(job.class_cells(result["label"].tolist()), details)
    _say(f"Wrote {counted(len(result), 'row')} to {options.output}.")
    if n_starting := job.labels().count():
        n_corrected = len(campaign.corrections())
        _say(f"People corrected {n_corrected:,} of the {counted(n_starting, 'starting label')}.")
    if not campaign.done:
        _say("The campaign has not reached its target yet.")
    print(campaign.guarantee())


def _open_campaign(job: Job, options: Namespace) -> Campaign:
    labels = job.labels()
    if n_predicted := int(job.is_predicted.sum()):
        _say(
            f"Passed over {counted(n_predicted, 'label')} that the column source calls "
            '"predicted": a prediction is no answer.'
        )
    _say(f"The file has {counted(labels.count(), 'label')}. Building the graph.")
    return Campaign(
        job.features,
        labels,
        target=options.target,
        confidence=options.confidence,
        find=job.class_named(options.find) if options.find else options.find,
        recheck=options.recheck,
        overlap=options.overlap,
        classes=options.classes,
        guesses=job.guesses(),
        encoder=options.encoder,
        model=GraphClassifier(unlabeled=job.unlabeled, progress=sys.stderr.isatty()),
        path=options.campaign,
    )


def _read(options: Namespace) -> Job:
    """Read the file, and tell what was taken from it and what was not."""
    job = Job(options)
    titles, left_out = job.sheet.titles, job.sheet.left_out
    if titles:
        named = some([title[:60] for title in titles if title], len(titles))
        _say(f"Passed over {counted(len(titles), 'row')} above the header: {named or 'empty'}.")
    if left_out:
        endings = sorted({Path(name).suffix or "no ending" for name in left_out})
        _say(
            f"Left out {counted(len(left_out), 'file')} of a kind that is not read as a picture "
            f"({', '.join(endings)}): {some(left_out)}."
        )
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
    for pattern, option in _ADVICE.items():
        text = re.sub(pattern, option, text)
    print(text.replace("\n", " "), file=sys.stderr, flush=True)
