"""Keep a job's starting labels in step with the label column of its file."""

from .._campaign.answers import Label
from .._campaign.engine import Engine
from .._campaign.reading import read_starting_labels, unseen_labels
from .._campaign.state import State
from .job import Job


def follow_file(engine: Engine, job: Job, began_in_0_3_0: bool) -> int:
    """Make the file's labels the starting labels, and count those that this changes.

    A cell that was emptied withdraws its label.
    """
    if not job.has_labels:
        return 0
    labels = read_starting_labels(engine.dataset, job.label_array)
    in_file: dict[int, Label] = {}
    if labels is not None:
        positions = labels.labeled.nonzero()[0]
        in_file = dict(
            zip(positions.tolist(), labels.decode(labels.codes[positions]).tolist(), strict=True)
        )
    corrected = {}
    if began_in_0_3_0:
        with engine.reading() as state:
            corrected = _changed_unnamed_answers(state, in_file)
        engine.label(corrected)
    with engine.reading() as state:
        had_label = state.dataset.locate(state.starting).tolist()
        emptied = [at for at in had_label if at >= 0 and at not in in_file]
        changed: dict[int, Label] = dict.fromkeys(emptied)
        if labels is not None:
            changed |= unseen_labels(state, labels)
    engine.start_from(changed)
    return len(changed | corrected)


def _changed_unnamed_answers(state: State, in_file: dict[int, Label]) -> dict[int, Label]:
    """That release stored starting labels as answers without a name, as no screen gives them."""
    changed = {}
    for position, old in state.given.items():
        new = state.current_name(in_file.get(position))
        [first, *others] = state.answers_at(position)
        if first.person is None and first.kind == "given" and not others and new != old:
            changed[position] = new
    return changed
