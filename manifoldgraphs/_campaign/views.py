"""What a person may see of a campaign. These are pure functions of the state.

The guarantee rests on blind answers, so nothing that was said of a row shows while it is asked.
"""

from typing import NamedTuple
from zlib import crc32

import numpy as np

from .._learners.prediction import Prediction
from .answers import Person
from .asking import Stage, is_stuck, people_left_out, stage_without_plan
from .deeds import Deed
from .plan import Plan
from .state import State
from .status import way_out
from .steps import Intent

# Whoever reads the screen or the report may not know how the job was started.
RESUME_WITH_FIND = "start it again with the option find (--find in the command) set to "
_UNHINTED = 5  # One new row in so many has no hint, or its lack would give a repeat away.


class Heading(NamedTuple):
    """The stage's name, and what its answers are for."""

    title: str
    purpose: str


class Line(NamedTuple):
    """A row in a list, and what was said of it."""

    position: int
    verdict: str


def heading(state: State, stage: Stage, plan: Plan | None, has_row: bool) -> Heading:
    """The top of the screen. An audit that is due but not drawn is not named yet."""
    if stage == "done":
        return Heading("Done", "")
    if not has_row and is_stuck(state, plan):
        return Heading("Held up", "")
    if len(state.pending):
        purpose = "Rows drawn at random show how good the labels are. Others may come in between."
        return Heading("Auditing", purpose)
    if stage == "review":
        return Heading("Reviewing", "Some doubtful rows need answers before the target is met.")
    if state.settings.find is not None:
        return Heading("Searching", f"The rows likeliest to be “{state.settings.find}” come first.")
    if len(state.starting) >= state.n_rows:
        return Heading("Cleaning", "The rows whose old labels look wrong come first.")
    return Heading("Learning", "Your answers teach the model what the classes look like.")


def readable(notes: list[str]) -> list[str]:
    """The status's notes, without their Python."""
    return [note.replace("resume it with find=", RESUME_WITH_FIND) for note in notes]


def why_no_row(state: State, stage: Stage, plan: Plan | None, by: Person) -> str:
    """What to tell a person who gets no row."""
    if stage == "done":
        return "No more answers are needed."
    if is_stuck(state, plan):
        return way_out(state)
    if by in people_left_out(state, stage):
        return (
            "Your part is over for now, and your answers are kept. Ask a colleague to open this "
            "screen and do the last checks."
        )
    return "The rows that are left are for a colleague. If they stop, those rows will show here."


def hints(state: State, stage: Stage, prediction: Prediction | None, position: int) -> list[str]:
    """The classes by their chances, or none if that would draw a person to a label in question."""
    if prediction is None or position >= len(prediction.graph.nodes):
        return []
    if state.n_answers[position] or state.audited[position]:
        return []
    is_unhinted = crc32(str(position).encode()) % _UNHINTED == 0
    has_audit = stage == "audit" or bool(state.own_audits)  # The draw may be yet to come.
    if state.settings.recheck and (has_audit or is_unhinted):
        return []
    chances = prediction.values_at(np.array([position]))[0]
    ranked = prediction.labels.classes[np.argsort(-chances, kind="stable")].tolist()
    classes = set(state.classes)
    return [str(name) for name in ranked if name in classes]


def intent_of(state: State, position: int, by: Person, wants_to_settle: bool) -> Intent:
    """What a choice of class will mean for a row on the screen."""
    if wants_to_settle and position in disputed_rows(state, by):
        return "settle"
    if state.awaits(position, by) or position in state.skippers:
        return "answer"
    return "correct"


def own_verdict(state: State, position: int, by: Person) -> str | None:
    """What a person has said of a row, unless they are about to answer it anew."""
    if by in state.skippers.get(position, ()):
        return "a skip"
    if state.awaits(position, by) or position in state.skippers:
        return None
    label = state.votes_at(position).get(by)
    return None if label is None else f"“{label}”"


def starting_label(state: State, position: int, by: Person, is_hidden: bool) -> str | None:
    """The label that a row came with, unless an answer to it may have to be blind."""
    label = state.starting.get(state.dataset.keys[position])
    if label is None or is_hidden or state.awaits(position, by) or position in state.skippers:
        return None
    return f"“{label}”"


def is_checking(state: State) -> bool:
    """Whether an audit or its review may ask for any row at any moment."""
    has_checks = state.settings.recheck and bool(state.own_audits)
    return has_checks and stage_without_plan(state) != "done"


def disputed_rows(state: State, by: Person) -> list[int]:
    """The tied and the unclear rows that a person may see with their votes, and settle."""
    unclear = {at for at in state.unclear if state.answers_at(at)[-1].kind != "settled"}
    ties = state.tied
    if is_checking(state):  # To see a tie would tell a person that they disagreed with the label.
        ties = set()
    elif state.settings.recheck and stage_without_plan(state) != "done":
        ties = {at for at in ties if by in state.votes_at(at)}  # Anyone else will be asked.
    return sorted(at for at in ties | unclear if not state.awaits(at, by))


def votes(state: State, position: int) -> str:
    """Each answer that people gave to a row."""
    answers = [answer for answer in state.answers_at(position) if answer.kind != "start"]
    return ", ".join(f"{answer.person or 'unnamed'}: “{answer.label}”" for answer in answers)


def lines(state: State, which: str, by: Person) -> list[Line]:
    """The rows of one of the screen's lists."""
    if which == "ties":
        return [Line(at, votes(state, at)) for at in disputed_rows(state, by)]
    if which == "skipped":
        return [Line(at, "") for at in sorted(state.skippers)]
    keys = dict.fromkeys(deed.key for deed in reversed(state.deeds.of(by)) if deed.key is not None)
    positions = [at for at in state.dataset.locate(keys).tolist() if at >= 0]
    own = {at: verdict for at in positions if (verdict := own_verdict(state, at, by))}
    if which == "answers":
        return [Line(*pair) for pair in own.items()]

    hides_labels = is_checking(state)
    started = [at for at in state.dataset.locate(state.starting).tolist() if at >= 0]
    verdicts = dict.fromkeys([*started, *range(state.n_rows)], "")
    for position in started:
        if label := starting_label(state, position, by, hides_labels):
            verdicts[position] = f"came as {label}"
    return [Line(*pair) for pair in (verdicts | own).items()]


def deed_in_words(deed: Deed, is_blind: bool) -> str:
    """What an undo would take back."""
    if deed.step.action == "rename":
        [(old, new)] = deed.step.details["classes"]
        if deed.step.details["merges"]:
            return f"the merge of “{old}” into “{new}”"
        return f"the renaming of “{old}” to “{new}”"
    if deed.step.action == "skip":
        return "a skip"
    if deed.step.action == "keep":
        return "no change"
    if deed.added is None:
        return "a withdrawal"
    return "your answer" if is_blind else f"“{deed.added.label}”"
