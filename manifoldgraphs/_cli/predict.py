"""The verb `predict`, which labels another file with what a job has learnt."""

from argparse import Namespace
from copy import copy

import numpy as np

from .._campaign.predictor import NOVEL
from .._estimators.graph_classifier import GraphClassifier
from .._inputs.files.formats import format_of
from .._inputs.labels import NoLabelError
from .._inspection.tables import counted
from .campaign import open_frozen
from .files import check_output, confidence_cells, read_job, write_output
from .job import Job
from .messages import say
from .options import READING_OPTIONS, command_line, own_files, recall_existing

_NAMED_ROWS = 10


def predict(options: Namespace) -> None:
    """Write NEW with a prediction in each row that has no label."""
    # The options that say how to read are for NEW, since the job remembers those of its own file.
    reading = {name: vars(options).pop(name) for name in READING_OPTIONS}
    recall_existing(options)
    format_of(options.output)
    check_output(options.output, [*own_files(options), options.new], "")
    job = read_job(options)
    new = _read_new(job, options, reading)
    model = _model(job, options)

    probabilities = model.predict_proba(new.features)
    is_novel = model.predict_novelty(new.features) > NOVEL
    is_given = new.labels().notna().to_numpy()
    classes = model.classes_[probabilities.argmax(axis=1)].astype(object)
    classes[is_given] = None
    confidences = np.where(is_given, 1, probabilities.max(axis=1)).astype(float)
    details = {
        "source": np.where(is_given, "given", "predicted").tolist(),
        "confidence": confidence_cells(confidences, model.classes_),
        "novel": np.where(is_novel, "yes", "no").tolist(),
    }
    content = new.content(new.class_cells(classes.tolist()), details, options.output)
    write_output(options.output, content, options.new)

    say(f"Wrote {counted(len(classes), 'row')} to {options.output}.")
    if n_given := int(is_given.sum()):
        say(f"Kept the {counted(n_given, 'label')} that {options.new} has.")
    print(_novelty_note(new, is_novel))
    print(
        "No guarantee covers these predictions. To get one, add the rows to the job's file, and "
        f"run: {command_line('label', options)}"
    )


def _read_new(job: Job, options: Namespace, reading: dict[str, object]) -> Job:
    if options.new.exists() and options.new.is_dir() != job.is_folder:
        kind = "a folder of pictures" if job.is_folder else "a table"
        raise ValueError(f"The job has learnt from {kind}, so {options.new} must be one too.")
    own = copy(options)
    vars(own).update(reading, file=options.new, columns=None, guesses=None)
    job.labels()  # The first spelling of a class is its name, and that must be the job's.
    new = read_job(own, like=job)
    new.check_markers(new.labels()[~new.labels().isin(job.labels().dropna())])
    return new


def _model(job: Job, options: Namespace) -> GraphClassifier:
    campaign = open_frozen(job, options)
    try:
        model = campaign.model
    except NoLabelError as error:
        resume = command_line("label", options)
        raise ValueError(f"The job has no label to learn from yet. Give some: {resume}") from error
    assert isinstance(model, GraphClassifier)
    if not campaign.done:
        say("The job has not reached its target yet, so more answers may improve these labels.")
    return model


def _novelty_note(new: Job, is_novel: np.ndarray) -> str:
    positions = np.flatnonzero(is_novel).tolist()
    if not positions:
        return "Every row looks like a known class."
    names = [new.row_for_people(position) for position in positions[:_NAMED_ROWS]]
    if len(positions) > _NAMED_ROWS:
        names.append("...")
    verb = "looks" if len(positions) == 1 else "look"
    numbering = "" if new.is_folder else " (row 1 is the first below the header)"
    return (
        f"{counted(len(positions), 'row')} {verb} like no known class: {', '.join(names)}"
        f'{numbering}. The column novel says "yes" there.'
    )
