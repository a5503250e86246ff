"""Where a campaign stands and what to do next: in sentences, as a table and as a picture."""

import math
from typing import Any

import numpy as np

from .._inspection.tables import Table, counted
from .._learners.prediction import Prediction
from .people import disagreement
from .progress import Outcome
from .record import Record
from .targets import Guarantee, best_bound, target_of

_SHOWN_CLASSES = 8  # Half the commonest and half the rarest.
_FEW_LABELS = 30  # With fewer than this, or than three a class, no estimate means anything.

_STAGES = {
    "learn": "Learning: each answer improves the predictions.",
    "audit": "Auditing: answers to rows drawn at random will show how good the predictions are.",
    "review": "Reviewing: the audit vouches for the surest rows, and the others need answers.",
    "done": "Done.",
}


def guarantee(record: Record) -> Guarantee:
    """What is shown of the result as it stands."""
    target = target_of(record)
    found = Guarantee(target.low(record, best_bound(record).errors), target.confidence)
    percent = f"{math.floor(1000 * found.low + 1e-9) / 10:g}%"
    found.sentence = (
        f"{target.claim(record, percent)}, with {100 * target.confidence:g}% confidence. "
        "This takes the answers to be right."
    )
    differing, shared = disagreement(record)
    if shared:
        found.sentence += (
            f" People disagreed on {differing:,} of the {counted(shared, 'row')} that more than "
            "one answered."
        )
    return found


def is_too_early(record: Record) -> bool:
    """Whether there are too few labels for the learner to know how good it is."""
    return len(record.given) < max(_FEW_LABELS, 3 * len(record.counts))


def rare_class(record: Record, prediction: Prediction | None) -> str | None:
    """A warning if the target could be met by missing a whole class."""
    target = target_of(record)
    if prediction is None or target.find is not None or len(prediction.labels.classes) < 2:
        return None
    counts = np.bincount(prediction.codes, minlength=len(prediction.labels.classes))
    shares, slack = counts / counts.sum(), 1 - target.share
    # Among many classes, small ones are no surprise.
    if shares.min() > min(2 * slack, 0.2 / len(shares)) or len(shares) * slack > 0.5:
        return None
    name = prediction.labels.classes.tolist()[shares.argmin()]
    return (
        f"Only about {shares.min():.1%} of the rows seem to be {name!r}, so the target can be met "
        f"while most of those are missed. If they matter, use find={name!r}."
    )


def notes(record: Record, stage: str, prediction: Prediction | None) -> list[str]:
    """The stage, what is shown, and what stands in the way."""
    target, found = target_of(record), [_STAGES[stage]]
    bound = best_bound(record)
    if stage == "audit" and len(record.pending):
        found.append(f"The audit still needs {counted(len(record.pending), 'row')}.")
    if stage in ("review", "done"):
        found.append(str(guarantee(record)))
    if stage != "done" and (n_skipped := int(record.skipped.sum())) > target.budget(record) / 2:
        found.append(
            f"The {counted(n_skipped, 'skipped row')} may all be errors, and the target allows "
            f"{target.budget(record):,}. Answer them, if need be with a class such as 'unclear'."
        )
    if record.tied:
        found.append(f"{counted(len(record.tied), 'row')} with tied answers must be settled.")
    if stage in ("learn", "review") and (audit := bound.audit or record.audit) is not None:
        stands = audit.positions[audit.stands(record.classes)]
        if n_new := int((record.free & ~record.mask(stands)).sum()):
            found.append(
                f"The audit says nothing of {counted(n_new, 'row')}: since it was drawn, they "
                "were added or changed, or lost their label or their predicted class."
            )
        if stage == "learn":
            found.append("The last audit shows too little for the target, so another will follow.")
    if not is_too_early(record) and (warning := rare_class(record, prediction)):
        found.append(warning)
    return found


def status(
    record: Record,
    prediction: Prediction | None,
    standing: tuple[str, int, int | None, list[str]],
) -> Table:
    """The figures and the notes."""
    (stage, _, remaining, sentences), target = standing, target_of(record)
    goal = "of the rows right" if target.find is None else f"of {target.find!r} found"
    rows = [
        ("rows", f"{len(record.labeled):,}"),
        ("target", f"{100 * target.share:g}% {goal}, with {100 * target.confidence:g}% confidence"),
        ("labels", _labels(record)),
    ]
    if record.counts:
        rows.append(("by class", _classes(record)))
    if record.skipped.any():
        rows.append(("skipped", f"{record.skipped.sum():,}"))
    if stage == "learn" and prediction is not None and not is_too_early(record):
        now = Outcome.of(prediction)
        rows.append(("expected accuracy", _percent(now.expected_accuracy)))
        rows.append(("like no known class", f"{_percent(now.novel)} of the unlabelled rows"))
    audit = record.audit
    if audit is not None and audit.n_unknown < len(audit.sample) and not len(record.pending):
        estimate, low, high = audit.accuracy()
        rows.append(("audited accuracy", f"{estimate:.1%} ({low:.1%} to {high:.1%})"))
    if remaining:
        rows.append(("answers to go", f"about {remaining:,}"))
    advice = "Take the labels from result()." if stage == "done" else "Go on with ask()."
    return Table("Campaign", rows, notes=[f"{sentences[0]} {advice}", *sentences[1:]])


def _percent(share: float) -> str:
    return "unknown" if np.isnan(share) else f"{share:.0%}"


def _labels(record: Record) -> str:
    if not (n_classes := len(record.counts)):
        return "0"
    classes = f"{n_classes:,} class{'' if n_classes == 1 else 'es'}"
    return f"{len(record.given):,} in {classes}, from {counted(record.n_rounds, 'round')}"


def _classes(record: Record) -> str:
    parts = [f"{name!r}: {count:,}" for name, count in record.counts.most_common()]
    if len(parts) > 1.5 * _SHOWN_CLASSES:
        parts[_SHOWN_CLASSES // 2 : -_SHOWN_CLASSES // 2] = [f"{len(parts) - _SHOWN_CLASSES} more"]
    return ", ".join(parts)


def plot_history(history: list[dict[str, Any]], n_rows: int, ax: Any) -> Any:
    """Draw the three shares against the number of labels."""
    from matplotlib import pyplot, ticker

    if ax is None:
        ax = pyplot.figure(figsize=(7, 4), layout="constrained").add_subplot()
    history = [row for row in history if not np.isnan(row["novel"])]
    labels, expected, changed, novel = (
        np.array([row[name] for row in history], float)
        for name in ("labels", "expected_accuracy", "changed", "novel")
    )
    # Okabe and Ito's colours, as in the other pictures.
    ax.plot(labels, expected, "o-", color="#0072B2", label="Expected accuracy")
    changed /= np.maximum(n_rows - labels, 1)
    ax.plot(labels, changed, "s-", color="#E69F00", label="Predictions changed by the round")
    ax.plot(labels, novel, "^-", color="#009E73", label="Rows like no known class")
    ax.set(xlabel="Labels", ylabel="Share of the unlabelled rows", ylim=(-0.02, 1.02))
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    ax.grid(color="#EEEEEE")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    return ax
