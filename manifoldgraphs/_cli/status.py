"""The verb `status`. It needs no graph and no fit, so it imports nothing that is slow."""

import gc
from argparse import Namespace
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from .._campaign.asking import stage_without_plan
from .._campaign.engine import Engine, open_state
from .._campaign.guarantee import guarantee
from .._campaign.plan import Plan
from .._campaign.row_names import RowNames
from .._campaign.state import State
from .._campaign.status import status_table
from .._campaign.store import FrozenStore
from .._inspection.tables import counted, some
from .job import Job, marker_of
from .messages import in_own_words
from .options import command_line, recall_existing
from .seen import SeenFile, digest_of, growth_note
from .starting_labels import follow_file

if TYPE_CHECKING:
    from .._campaign.dataset import Dataset


def status(options: Namespace) -> None:
    """Print where the job stands, with the file as it is now."""
    recall_existing(options)
    # The collector would walk over the rows and answers again and again, and free nothing.
    gc.disable()
    try:
        print(_status_text(options))
    finally:
        gc.enable()


def _status_text(options: Namespace) -> str:
    store = FrozenStore(options.campaign.absolute())
    seen = SeenFile.recall(store)
    marker = marker_of(options)
    job = None
    if seen is None:
        job = Job(options)
        rows = RowNames(job.row_names, unlabeled=marker, has_file=True)
    elif seen.digest == digest_of(options):
        rows = seen.rows(marker)
    else:
        job = Job(options)
        rows = seen.rows_of(job, marker)

    # Only a fit would need more of the rows than their names.
    state = open_state(cast("Dataset", rows), store.steps())
    engine = Engine(store, state, seed=0, seeds_audits=False)
    engine.close_finished_batch()
    n_relabelled = 0
    if job is not None:
        n_relabelled = follow_file(engine, job, began_in_0_3_0=not options.hides_details)
    plan = engine.last_forecast()
    with engine.reading() as state:
        lines = _standing(state, plan) + _file_notes(state, seen, n_relabelled)
        return "\n".join([*lines, _next_step(state, options)])


def _standing(state: State, plan: Plan | None) -> list[str]:
    """What a printed campaign shows, with the people and the guarantee at every stage."""
    table = status_table(state, plan, None)
    heading, *notes = table.notes
    rows = [*table.rows, *_answer_rows(state)]
    table = replace(table, title=in_own_words(heading), rows=rows, notes=())
    shown = str(guarantee(state))
    others = [in_own_words(note) for note in notes if note != shown]
    return [table.text(), shown, *others]


def _answer_rows(state: State) -> list[tuple[str, str]]:
    answered = np.flatnonzero(state.last_answer >= 0).tolist()
    answers = (answer for position in answered for answer in state.answers_at(position))
    counts = Counter(answer.person for answer in answers if answer.kind != "start")
    rows = [("answers", f"{counts.total():,}")]
    if any(counts):
        people = [f"{name or '(no name)'}: {count:,}" for name, count in counts.most_common()]
        rows.append(("people", ", ".join(people)))
    return rows


def _file_notes(state: State, seen: SeenFile | None, n_relabelled: int) -> list[str]:
    notes = []
    if growth := growth_note(state, seen):
        notes.append(growth)
    if n_relabelled:
        notes.append(
            f"The file has {counted(n_relabelled, 'new, changed or erased label')}, which all of "
            "this takes into account."
        )
    if absent := state.absent:
        notes.append(f"The file lacks {counted(len(absent), 'labelled row')}: {some(absent)}.")
    return notes


def _next_step(state: State, options: Namespace) -> str:
    if stage_without_plan(state) == "done":
        return f"To write the labels: {command_line('export', options)} -o OUT"
    return f"To go on: {command_line('label', options)}"
