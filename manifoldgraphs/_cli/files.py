"""The steps that the verbs share: read the user's file, and write the output."""

import os
from argparse import Namespace
from collections import defaultdict
from pathlib import Path

import numpy as np

from .._inputs.files.formats import mode_like, replace_file
from .._inputs.files.sheet import is_blank
from .._inspection.tables import counted, some
from .._utils.options import warn
from .job import Job
from .messages import say


def read_job(options: Namespace, like: Job | None = None) -> Job:
    """Read the file, and tell what was taken from it and what was not."""
    job = Job(options, like)
    if titles := job.file.titles:
        named = some([title[:60] for title in titles if title], len(titles))
        say(f"Passed over {counted(len(titles), 'row')} above the header: {named or 'empty'}.")
    files_by_fault = defaultdict(list)
    for name, fault in job.file.left_out.items():
        files_by_fault[fault].append(name)
    for fault, names in files_by_fault.items():
        say(f"Left out {counted(len(names), 'file')} ({fault}): {some(names, 20)}.")
    columns = ", ".join(getattr(job.features, "columns", ["pictures"])[:100])
    purpose = "to learn from" if like is None else "to label by"
    say(f"Read {counted(len(job.features), 'row')}, {purpose}: {columns}.")
    if like is None and job.late_columns:
        say(f"Left out the columns that were empty when the job began: {some(job.late_columns)}.")
    return job


def say_passed_over(job: Job) -> None:
    """Tell of the labels that are the command's own predictions."""
    if n_predicted := int(job.is_predicted.sum()):
        say(
            f"Passed over {counted(n_predicted, 'label')} that the column source calls "
            '"predicted": a prediction is no answer.'
        )


def check_output(output: Path, inputs: list[Path], remedy: str) -> None:
    """Refuse, before any work is done, an output that cannot be written or is one of the inputs."""
    if not output.parent.is_dir():
        raise ValueError(f"There is no folder {output.parent} for the output.")
    if output.is_dir():
        raise ValueError(f"{output} is a folder. Give the name of a file to write.")
    if output.exists() and not os.access(output, os.W_OK):  # Replacing it would succeed.
        raise ValueError(f"{output} is read-only. Choose another name.")
    if any(output.resolve() == each.resolve() or _is_link(output, each) for each in inputs):
        raise ValueError(f"{output} is the input. Choose another name{remedy}.")


def _is_link(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


def write_output(output: Path, content: bytes, source: Path) -> None:
    """Write a file that shows the rows of `source`."""
    try:
        replace_file(output, content, mode_like(source))
    except OSError as error:  # It names the draft, or no file at all.
        reason = error.strerror or error
        raise OSError(f"Cannot write {output}: {reason}. Nothing was changed.") from error


def confidence_cells(confidences: np.ndarray, classes: np.ndarray) -> list[object]:
    """No cell is filled if there is only one class, which would seem certain for want of others."""
    names = {name for name in classes.tolist() if not is_blank(name)}
    if len(names) != 1:
        return confidences.round(3).tolist()
    warn(
        f"Every row gets the class {names.pop()!r}, so no confidence is given. Label a row or two "
        "of each other class."
    )
    return [None] * len(confidences)
