"""The figures that only the report needs. These are pure functions of the state."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from ..answers import Label, Person
from ..guarantee import best_bound, target_of
from ..state import State

Purpose = Literal["learning", "audit", "review"]
Origin = Literal["model", "old label", "answer"]

_POINTS = 40  # The guarantee is worked out anew for each point of the chart.


class Point(NamedTuple):
    """What was shown of the batch under way after so many answers."""

    n_answers: int
    batch: int
    low: float


class Progress(NamedTuple):
    """What each answer was for, oldest first, and how the guarantee grew with them."""

    purposes: list[Purpose]
    points: list[Point]


@dataclass
class Confusion:
    """The rows that were taken for one class, and have another by their answers."""

    was: Label
    label: Label
    positions: list[int] = field(default_factory=list)
    origins: Counter[Origin] = field(default_factory=Counter)


def progress(state: State) -> Progress:
    """The course of the job, from its steps alone. Answers that were taken back do not count."""
    purposes: dict[int, Purpose] = {}
    for position in np.flatnonzero(state.n_answers).tolist():
        for answer in state.answers_at(position):
            if answer.kind != "start":
                purposes[answer.number] = _purpose(state, position, answer.number)
    times = sorted(purposes)
    return Progress([purposes[time] for time in times], _points(state, times))


def _purpose(state: State, position: int, time: int) -> Purpose:
    """An answer between two audits counts as learning, since it taught the later one's labels."""
    batch = state.batches.numbers[position]
    audits = [audit for audit in state.all_audits if audit.batch == batch]
    earlier = [audit for audit in audits if audit.frozen_at <= time]
    if not earlier:
        return "learning"
    if position in earlier[-1].positions[earlier[-1].sample]:
        return "audit"
    if len(earlier) < len(audits):
        return "learning"
    return "review"


def _points(final: State, times: list[int]) -> list[Point]:
    """Take the steps again, and note the guarantee now and then."""
    if not times:
        return []
    batches = final.batches.present
    spacing = len(times) / _POINTS
    state = State(final.dataset, recheck=final.settings.recheck)
    points: list[Point] = []
    for step in final.steps:
        n_answers = int(np.searchsorted(times, state.n_taken))
        batch = min(state.batches.n_closed, batches[-1])
        is_due = not points or batch != points[-1].batch
        is_due = is_due or n_answers >= points[-1].n_answers + spacing
        is_answer = step.action in ("answer", "label", "settle")
        if batch in batches and ((is_answer and is_due) or step.action in ("predict", "deliver")):
            points.append(Point(n_answers, batch, _shown(state, final, batch)))
        state.apply(step)
    points.append(Point(len(times), batches[-1], _shown(final, final, batches[-1])))
    return points


def _shown(state: State, final: State, batch: int) -> float:
    """What an earlier state showed of the claim that the `final` one makes."""
    view = state.in_view_of(batch)
    view.in_batch = final.batches.numbers == batch  # Later rows were not there at the time.
    view.settings = final.settings
    if final.current_name(state.settings.find) == final.settings.find:
        view.settings = replace(final.settings, find=state.settings.find)
    return target_of(view).low(view, best_bound(view).errors)


def answers_by_person(state: State) -> Counter[Person]:
    """How many answers each person gave."""
    answers = (answer for answers in state.answers.values() for answer in answers)
    return Counter(answer.person for answer in answers if answer.kind != "start")


def confusions(state: State) -> list[Confusion]:
    """Each pair of an overturned class and the one that stands, the commonest first."""
    pairs: dict[Label, dict[Label, Confusion]] = defaultdict(dict)
    for position, label in sorted(state.given.items()):
        for was, origin in _candidates(state, position).items():
            if was is not None and was != label:
                confusion = pairs[was].setdefault(label, Confusion(was, label))
                confusion.positions.append(position)
                confusion.origins[origin] += 1
    found = [confusion for by_label in pairs.values() for confusion in by_label.values()]
    return sorted(found, key=lambda confusion: -len(confusion.positions))


def _candidates(state: State, position: int) -> dict[Label, Origin]:
    """Each class that a row was ever taken for, and who said so first."""
    answers = state.answers_at(position)
    origins: dict[Label, Origin] = {}
    for answer in answers:
        origins.setdefault(answer.label, "old label" if answer.kind == "start" else "answer")
    for record in state.batches.kept, state.batches.revised:
        if position in record:
            origins[record[position].label] = "model"
    for audit in state.all_audits:
        frozen = audit.prediction_for(state.dataset.keys[position])
        if not any(each.label == frozen and each.number < audit.frozen_at for each in answers):
            origins[frozen] = "model"
    return origins
