"""Where a campaign stands and what to do next: in sentences, as a table and as a picture."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._inspection.tables import Table, counted, some
from .._learners.prediction import Prediction
from .accept import accuracy_of
from .asking import Stage, people_left_out, remaining, stage_of
from .checks import expected_strikes
from .guarantee import best_bound, guarantee, target_of
from .plan import Plan
from .predictor import HistoryLine, Outcome
from .state import State

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN_CLASSES = 8  # Half the commonest and half the rarest.
_FEW_LABELS = 30  # With fewer than this, or than three a class, no estimate means anything.

_STAGES = {
    "learn": "Learning: each answer improves the predictions.",
    "audit": "Auditing: answers to rows drawn at random will show how good the labels are.",
    "review": "Reviewing: the audit shows too little, so the most doubtful rows need answers.",
    "done": "Done.",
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
        f"while most of those are missed. If they matter, use find={name!r}."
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
        f"probably show about {reach}%. Resume with that target, or make the classes clearer."
    )


def _n_starting(state: State) -> int:
    return sum(answers[0].kind == "start" for answers in state.answers.values())


def _is_too_early(state: State) -> bool:
    """Whether there are too few labels for the learner to know how good it is."""
    return len(state.given) < max(_FEW_LABELS, 3 * len(state.counts))


def _notes(
    state: State, stage: Stage, plan: Plan | None, prediction: Prediction | None
) -> list[str]:
    budget = target_of(state).budget(state)
    n_skipped = int(state.skipped.sum())
    audit = best_bound(state).audit or next(reversed(state.own_audits), None)
    notes = []
    # Among checks, a count that stays put would tell a person that they disagreed with the label.
    if stage == "audit" and len(state.pending) and not any(each.checks for each in state.audits):
        notes.append(f"The audit still needs {counted(len(state.pending), 'row')}.")
    if stage in ("review", "done"):
        notes.append(str(guarantee(state)))
    if stage != "done" and n_skipped > budget / 2:
        notes.append(
            f"The {counted(n_skipped, 'skipped row')} may all be errors, and the target allows "
            f"{budget:,}. Answer them, if need be with a class such as 'unclear'."
        )
    if stage != "done" and (warning := reach_warning(state, plan)):
        notes.append(warning)
    if people := people_left_out(state, stage):
        notes.append(
            f"The answers of {some(people)} were often voted down, so other people must do the "
            "checks that end the job."
        )
    if unclear := state.unclear:
        names = some([state.dataset.nodes[position] for position in unclear])
        notes.append(f"People could not agree on {counted(len(unclear), 'unclear row')}: {names}.")
    if state.tied and not state.settings.recheck:
        notes.append(f"{counted(len(state.tied), 'row')} with tied answers must be settled.")
    if state.stale and stage != "done":
        new_classes = some(list(dict.fromkeys(split.new for split in state.splits_in_force)))
        notes.append(
            f"Some earlier answers are asked again, since the class {new_classes} came after them. "
            "If it was a typing slip, correct that answer or rename the class."
        )
    if stage in ("learn", "review") and audit is not None:
        listed = state.mask(audit.positions[audit.stands(state.classes)])
        if n_unlisted := int((state.free & ~listed).sum()):
            notes.append(
                f"The audit says nothing of {counted(n_unlisted, 'row')}: since it was drawn, they "
                "were added or changed, or lost their label or their predicted class."
            )
    if stage == "learn" and audit is not None:
        notes.append("The last audit shows too little for the target, so another will follow.")
    if not _is_too_early(state) and (warning := rare_class_warning(state, prediction)):
        notes.append(warning)
    return notes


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
    advice = "Take the labels from result()." if now.stage == "done" else "Go on with ask()."
    return Table("Campaign", rows, notes=[f"{_STAGES[now.stage]} {advice}", *now.notes])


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


def plot_history(history: list[HistoryLine], n_rows: int, ax: "Axes | None") -> "Axes":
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
