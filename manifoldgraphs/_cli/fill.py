"""The verb `fill`, which asks nothing and so promises nothing."""

import sys
from argparse import Namespace
from collections.abc import Sequence

import numpy as np

from .._estimators.graph_classifier import GraphClassifier
from .._estimators.graph_regressor import GraphRegressor
from .._inputs.files.formats import format_of
from .._inputs.parsing import is_fraction
from .._inspection.tables import counted
from .._utils.options import warn
from .files import check_output, confidence_cells, read_job, say_passed_over, write_output
from .job import Job
from .messages import say


def fill(options: Namespace) -> None:
    """Write the file with a prediction in each empty cell of the label column."""
    format_of(options.output)
    check_output(
        options.output, [] if options.overwrite else [options.file], ", or add --overwrite"
    )
    if options.numbers:
        _fill_numbers(options)
    else:
        _fill_classes(options)


def _fill_classes(options: Namespace) -> None:
    job = read_job(options)
    labels = job.labels()
    if options.classes:  # Otherwise the library warns, and no guarantee is at stake.
        job.check_markers(labels)
    say_passed_over(job)
    is_empty = labels.isna().to_numpy() & ~job.is_predicted
    if not labels.count() and not (options.classes or options.guesses):
        raise ValueError(
            f"The column {options.label!r} {_lack(job)}. Fill in a row or two of each class, or "
            "name the classes with --classes."
        )
    say(f"Learning from {counted(labels.count(), 'label')}.")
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
    confidences = confidence_cells(model.label_distributions_.max(axis=1), model.transduction_)
    # An earlier prediction stays, and so does the confidence that was written with it.
    confidences = _only_where(~job.is_predicted, confidences)
    details = _details(job, options, is_empty, confidence=confidences)
    content = job.content(job.class_cells(classes), details, options.output)
    write_output(options.output, content, options.file)
    n_classes = len(model.classes_)
    _say_filled(options, is_empty, f"{n_classes:,} {'class' if n_classes == 1 else 'classes'}")


def _fill_numbers(options: Namespace) -> None:
    if options.classes or options.guesses:
        raise ValueError("--classes and --guesses are for classes, and not for --numbers.")
    job = read_job(options)
    spelling = None
    if isinstance(options.encoder, dict):
        spelling = options.encoder.pop(job.label_name, None)
    targets = job.numbers(spelling)
    say_passed_over(job)
    is_empty = np.isnan(targets) & ~job.is_predicted
    targets = np.where(job.is_predicted, np.nan, targets)
    known = targets[~np.isnan(targets)]
    if not len(known):
        raise ValueError(f"The column {options.label!r} {_lack(job)}. Fill in some of its rows.")
    say(f"Learning from {counted(len(known), 'label')}.")

    model = GraphRegressor(encoder=options.encoder, progress=sys.stderr.isatty())
    model.fit(job.features, targets)
    cells = _only_where(is_empty, job.number_cells(model.transduction_, known))
    content = job.content(cells, _details(job, options, is_empty), options.output)
    write_output(options.output, content, options.file)
    _say_filled(options, is_empty, "numbers")


def _lack(job: Job) -> str:
    return "has only predictions" if job.is_predicted.any() else "is empty"


def _only_where(mask: np.ndarray, cells: Sequence[object]) -> list[object]:
    return [cell if is_in else None for cell, is_in in zip(cells, mask, strict=True)]


def _details(
    job: Job, options: Namespace, is_empty: np.ndarray, **others: Sequence[object]
) -> dict[str, Sequence[object]]:
    """The columns to write beside the labels. A file that marks predictions goes on doing so."""
    if not (options.details or job.has_sources):
        return {}
    return {"source": np.where(is_empty | job.is_predicted, "predicted", "given").tolist()} | others


def _say_filled(options: Namespace, is_empty: np.ndarray, what: str) -> None:
    say(f"Filled {counted(int(is_empty.sum()), 'empty cell')} with {what}, in {options.output}.")
