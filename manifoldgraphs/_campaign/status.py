"""Where a campaign stands and what to do next: in sentences, as a table and as a picture.

The notes and warnings also reach the screen and the command, so their advice is never Python.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._inspection.tables import Table, counted, some
from .accept import accuracy_of
from .asking import Stage, is_stuck, people_left_out, remaining, stage_of
from .audit import surprise
from .checks import expected_strikes
from .guarantee import best_bound, guarantee, target_of
from .plan import Plan
from .predictor import NOVEL, HistoryLine, Outcome
from .quality import WEAK
from .results import result_quality
from .state import State

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._learners.prediction import Prediction

_SHOWN_CLASSES = 8  # Half the commonest and half the rarest.
_SHOWN_WEAK = 3
_SURPRISING = 2.5  # A batch with so many times the errors, or the novel rows, has drifted.
_FEW_LABELS = 30  # With fewer than this, or than three a class, no estimate means anything.

_STAGES = {
    "learn": "Learning: each answer improves the predictions.",
    "audit": "Auditing: answers to rows drawn at random will show how good the labels are.",
    "review": "Reviewing: the most doubtful rows need answers before the target is met.",
}


class Standing(NamedTuple):
    """The stage, the answers so far and to come, and sentences on what stands in the way."""

    stage: Stage
    n_answers: int
    remaining: int | None
    notes: list[str]


def standing(state: State, plan: Plan | None, prediction: Prediction | None) -> Standing:
    """Where the job stands, by the last plan and fit."""
    stage = stage_of(state, plan)
    if stage == "draw":
        stage = "audit"
    is_early = stage == "learn" and (plan is None or _is_too_early(state))
    return Standing(
        stage=stage,
        n_answers=int(state.n_answers.sum()) - _n_starting(state),
        remaining=None if is_early else remaining(state, plan),
        notes=_notes(state, stage, plan, prediction),
    )


def rare_class_warning(state: State, prediction: Prediction | None) -> str | None:
    """A warning if the target could be met by missing a whole class."""
    if prediction is None or state.settings.find is not None:
        return None
    classes = prediction.labels.classes.tolist()
    shares = np.bincount(prediction.codes, minlength=len(classes)) / len(prediction.codes)
    slack = 1 - state.settings.target
    is_rare = shares.min() <= min(2 * slack, 0.2 / len(classes))
    # Among many classes, small ones are no surprise.
    if not is_rare or len(classes) * slack > 0.5:
        return None
    name = classes[shares.argmin()]
    return (
        f"Only about {shares.min():.1%} of the rows seem to be {name!r}, so the target can be met "
        "while most of those are missed. If they matter, whoever runs the job can resume it with "
        f"the option find set to {name!r}."
    )


def reach_warning(state: State, plan: Plan | None) -> str | None:
    """A warning if people disagree so often that no number of answers would show the target."""
    settings = state.settings
    if not settings.recheck or settings.find is not None:
        return None
    lost = 0.0
    repeated = (state.answers_at(at) for at in np.flatnonzero(state.n_answers > 1).tolist())
    pairs = [answers[-2:] for answers in repeated if answers[-2].kind != "start"]
    if plan is not None and len(pairs) >= _FEW_LABELS / 2:
        # People who never contradict each other are not careless, whatever the learner makes of it.
        disagreement = np.mean([first.label != second.label for first, second in pairs])
        lost = expected_strikes(min(plan.error_rate, 2 * float(disagreement)))
    for audit in state.own_audits[-1:]:
        assert audit.checks is not None
        n_finished = audit.checks.is_final[audit.sample].sum()
        n_unclear = audit.checks.is_unclear[audit.positions[audit.sample]].sum()
        # A check leaves a toss-up unclear one time in five, and half of such labels count as wrong.
        lost = max(
            lost, 2.5 * max(n_unclear - np.sqrt(n_unclear), 0) / max(n_finished, _FEW_LABELS)
        )
    if lost <= 1 - settings.target or settings.target == 1:
        return None
    reach = math.floor(100 * max(1 - 1.25 * lost, 0))
    return (
        f"People disagree too often for a target of {100 * settings.target:g}%. Their answers can "
        f"probably show about {reach}%. Make the classes clearer, or have whoever runs the job "
        "resume it with that target."
    )


def _n_starting(state: State) -> int:
    return sum(answers[0].kind == "start" for answers in state.answers.values())


def _is_too_early(state: State) -> bool:
    """Whether there are too few labels for the learner to know how good it is."""
    return len(state.given) < max(_FEW_LABELS, 3 * len(state.counts))


def way_out(state: State) -> str:
    """What to do when the target is not shown and nothing is left to ask."""
    remedies = []
    if state.skippers:
        remedies.append("answer the skipped rows")
    if state.tied and not state.settings.recheck:
        remedies.append("settle the disagreements")
    if state.unclear:
        remedies.append("merge the classes that people confuse")
    remedies.append("have whoever runs the job resume it with a lower target")
    return f"Nothing is left to ask, and the target is not met. To go on, {', or '.join(remedies)}."


def _notes(
    state: State, stage: Stage, plan: Plan | None, prediction: Prediction | None
) -> list[str]:
    notes = [_progress_note(state, stage)]
    if stage != "done":
        notes += [
            _search_note(state),
            skips_note(state),
            reach_warning(state, plan),
            _careless_note(state, stage),
            _split_note(state),
            _batch_note(state),
            _drift_note(state, prediction),
        ]
    else:
        notes += weak_notes(state, prediction)
    notes += [_unclear_note(state), _ties_note(state, stage)]
    if stage in ("learn", "review"):
        notes.append(_unlisted_note(state))
    if stage == "learn" and state.own_audits:
        notes.append("The last audit shows too little for the target, so another will follow.")
    if stage != "done" and not _is_too_early(state):
        notes.append(rare_class_warning(state, prediction))
    return [note for note in notes if note is not None]


def _progress_note(state: State, stage: Stage) -> str | None:
    if stage in ("review", "done"):
        return str(guarantee(state))
    # Among checks, a count that stays put would tell a person that they disagreed with the label.
    if len(state.pending) and not any(audit.checks for audit in state.audits):
        return f"The audit still needs {counted(len(state.pending), 'row')}."
    return None


def _search_note(state: State) -> str | None:
    find = state.settings.find
    if find is None or find in state.counts:
        return None
    return (
        f"No row of {find!r} has been found yet, and without one every row must be read. If you "
        "know of one, label it first."
    )


def skips_note(state: State) -> str | None:
    """A note if skipped rows use up much of what the target allows."""
    bound = best_bound(state)
    is_skipped = state.skipped
    if bound.audit is not None:
        is_skipped = state.mask(state.skippers) & bound.unproven
    n_skipped = int(is_skipped.sum())
    budget = target_of(state).budget(state)
    if n_skipped <= budget / 2:
        return None
    # A search may miss more rows as it finds more.
    allowed = f"{budget:,}" if state.settings.find is None else f"{budget:,} so far"
    count = f"The {counted(n_skipped, 'skipped row')} may be wrong, and the target allows {allowed}"
    advice = "if need be with a class such as 'unclear'"
    if n_skipped <= budget or state.settings.find is not None:
        return f"{count}. Answer what was skipped, {advice}."
    return f"{count}. It cannot be met until you answer at least {n_skipped - budget:,}, {advice}."


def _careless_note(state: State, stage: Stage) -> str | None:
    people = people_left_out(state, stage)
    if not people:
        return None
    return (
        f"The answers of {some(people)} were often voted down, so other people must do the checks "
        "that end the job."
    )


def _split_note(state: State) -> str | None:
    if not state.stale:
        return None
    new_classes = some(list(dict.fromkeys(split.new for split in state.splits_in_force)))
    return (
        f"Some earlier answers are asked again, since the class {new_classes} came after them. "
        "If it was a typing slip, correct that answer or rename the class."
    )


def _batch_note(state: State) -> str | None:
    batches = state.batches
    if len(batches.present) == 1:
        return None
    number = batches.present.index(state.batch) + 1
    rows = counted(state.n_in_batch, "row")
    if state.open_probes:
        late_names = some(batches.late_classes(state.counts))
        return (
            f"A few delivered rows are asked, to see whether they hold the new class {late_names}."
        )
    is_short = best_bound(state).errors > target_of(state).budget(state)
    if state.batch < batches.n_closed and is_short:
        return f"Batch {number}, of {rows}, was delivered, but no longer meets the target."
    if late := batches.late_classes(state.counts):
        return f"A new class has come since the last delivery: {some(late)}."
    if state.batch < batches.n_closed:
        return f"Batch {number}, of {rows}, was delivered, but needs some more answers."
    return f"This is batch {number}, of {rows}. The labels that were delivered stay as they are."


def _drift_note(state: State, prediction: Prediction | None) -> str | None:
    """A note if the batch under way is unlike the delivered rows, by the audit or by novelty."""
    if not state.is_closed.any() or state.batch < state.batches.n_closed:
        return None
    advice = "so this batch takes more answers while they are learnt."
    if (factor := surprise(state.own_audits)) > _SURPRISING:
        return f"The new rows hold {factor:.0f} times the errors that were expected, {advice}"
    if prediction is None or len(prediction.graph.nodes) != state.n_rows:
        return None
    is_novel = prediction.novelty > NOVEL
    new = is_novel[state.in_batch].mean()
    usual = is_novel[state.is_closed].mean()
    if new < _SURPRISING * usual + 0.05:
        return None
    return (
        f"{new:.0%} of the new rows look like no known class, against {usual:.0%} before, {advice}"
    )


def weak_notes(state: State, prediction: Prediction | None) -> list[str]:
    """A sentence on each of the weakest classes, and the way to go on."""
    if state.settings.find is not None:  # A search makes no claim on the other classes.
        return []
    found = result_quality(state, prediction)
    worst_first = np.argsort(
        np.fmin(found.precision.estimate, found.recall.estimate), kind="stable"
    )
    weak = [code for code in worst_first.tolist() if found.weak[code]]
    if not weak:
        return []
    classes = state.classes
    notes = []
    for code in weak[:_SHOWN_WEAK]:
        faults = []
        if found.recall.estimate[code] < WEAK:
            faults.append(f"about {found.recall.estimate[code]:.0%} of its rows were found")
        if found.precision.estimate[code] < WEAK:
            faults.append(f"about {found.precision.estimate[code]:.0%} of its labels are right")
        source = "as the audit shows" if found.weak[code] == "audit" else "by the model's estimate"
        notes.append(f"The class {classes[code]!r} is weak, {source}: {', and '.join(faults)}.")
    if others := [classes[code] for code in weak[_SHOWN_WEAK:]]:
        notes.append(f"These seem weak too: {some(others, 10)}.")
    notes.append(
        "To mend a weak class, whoever runs the job can resume it with "
        f"find={classes[weak[0]]!r}. All answers are kept."
    )
    return notes


def _unclear_note(state: State) -> str | None:
    names = [state.dataset.nodes[position] for position in state.unclear]
    if not names:
        return None
    return (
        f"People could not agree on {counted(len(names), 'unclear row')}: {some(names)}. You can "
        "settle such a row, but it may still count as an error."
    )


def _ties_note(state: State, stage: Stage) -> str | None:
    # Until the end, a job with checks asks for its ties again.
    if not state.tied or (state.settings.recheck and stage != "done"):
        return None
    return (
        f"The answers are tied on {counted(len(state.tied), 'row')}. Such a row gets a prediction "
        "until you settle it."
    )


def _unlisted_note(state: State) -> str | None:
    if not state.own_audits:
        return None
    audit = best_bound(state).audit or state.own_audits[-1]
    listed = state.mask(audit.positions[state.stands(audit)])
    n_unlisted = int((state.free & ~listed).sum())
    if not n_unlisted:
        return None
    return (
        f"The audit says nothing of {counted(n_unlisted, 'row')}: since it was drawn, they were "
        "added or changed, or lost their label or their predicted class."
    )


def status_table(state: State, plan: Plan | None, prediction: Prediction | None) -> Table:
    """What a printed campaign shows."""
    now = standing(state, plan, prediction)
    target = target_of(state)
    goal = "of the rows right" if target.find is None else f"of {target.find!r} found"
    rows = [
        ("rows", f"{state.n_rows:,}"),
        ("target", f"{100 * target.share:g}% {goal}, with {100 * target.confidence:g}% confidence"),
        ("labels", _labels_line(state)),
    ]
    if len(state.batches.present) > 1:
        sizes = np.bincount(state.batches.numbers)[state.batches.present].tolist()
        rows.insert(1, ("batches", f"{len(sizes)}; the latest has {counted(sizes[-1], 'row')}"))
    if state.counts:
        rows.append(("by class", _classes_line(state)))
    if state.skipped.any():
        rows.append(("skipped", f"{state.skipped.sum():,}"))
    if now.stage == "learn" and prediction is not None and not _is_too_early(state):
        outcome = Outcome.of(prediction)
        rows.append(("expected accuracy", _percent(outcome.expected_accuracy)))
        rows.append(("like no known class", f"{_percent(outcome.novel)} of the unlabelled rows"))
    audit = state.audit
    is_answered = audit is not None and audit.n_unknown < len(audit.sample)
    if audit and is_answered and audit.checks is None and not len(state.pending):
        estimate, low, high = accuracy_of(audit)
        name = "agreement with single answers" if state.settings.recheck else "audited accuracy"
        rows.append((name, f"{estimate:.1%} ({low:.1%} to {high:.1%})"))
    if now.remaining:
        rows.append(("answers to go", f"about {now.remaining:,}"))
    if now.stage == "done":
        heading = "Done. Take the labels from result()."
    elif is_stuck(state, plan):
        heading = f"Held up. {way_out(state)}"
    else:
        heading = f"{_STAGES[now.stage]} Go on with ask()."
    return Table("Campaign", rows, notes=[heading, *now.notes])


def _percent(share: float) -> str:
    return "unknown" if np.isnan(share) else f"{share:.0%}"


def _labels_line(state: State) -> str:
    n_classes = len(state.counts)
    if not n_classes:
        return "0"
    classes = "1 class" if n_classes == 1 else f"{n_classes:,} classes"
    return f"{len(state.given):,} in {classes}, from {counted(state.n_rounds, 'round')}"


def _classes_line(state: State) -> str:
    parts = [f"{name!r}: {count:,}" for name, count in state.counts.most_common()]
    if len(parts) > 1.5 * _SHOWN_CLASSES:
        half = _SHOWN_CLASSES // 2
        parts[half:-half] = [f"{len(parts) - _SHOWN_CLASSES} more"]
    return ", ".join(parts)


def plot_history(history: list[HistoryLine], n_rows: int, ax: Axes | None) -> Axes:
    """Draw the three shares against the number of labels."""
    from matplotlib import pyplot, ticker

    if ax is None:
        ax = pyplot.figure(figsize=(7, 4), layout="constrained").add_subplot()
    fitted = [line for line in history if not np.isnan(line.novel)]
    n_labels = [line.labels for line in fitted]
    expected = [line.expected_accuracy for line in fitted]
    changed = [line.changed / max(n_rows - line.labels, 1) for line in fitted]
    novel = [line.novel for line in fitted]
    # These are Okabe and Ito's colours, as in the other pictures.
    ax.plot(n_labels, expected, "o-", color="#0072B2", label="Expected accuracy")
    ax.plot(n_labels, changed, "s-", color="#E69F00", label="Predictions changed by the round")
    ax.plot(n_labels, novel, "^-", color="#009E73", label="Rows like no known class")
    ax.set(xlabel="Labels", ylabel="Share of the unlabelled rows", ylim=(-0.02, 1.02))
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    ax.grid(color="#EEEEEE")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    return ax
