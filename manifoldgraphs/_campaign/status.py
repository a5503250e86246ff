"""Where a campaign stands and what to do next, as a table and as a picture."""

from typing import Any

import numpy as np

from .._report.tables import Table, counted
from .progress import Outcome, Progress
from .record import Record

_SHOWN_CLASSES = 8  # Half the commonest and half the rarest.
_SHOWN_ROUNDS = 3

# Predictions have settled if the last fifth of the labels changed fewer than this share of them.
_RECENT = 0.2
_SETTLED = 0.05
_MUCH_NOVELTY = 0.05


def status(record: Record, progress: Progress) -> Table:
    """The figures and the advice."""
    n_rows, prediction = len(record.labeled), progress.prediction(record)
    rows = [("rows", f"{n_rows:,}"), ("labels", _labels(record))]
    if record.skipped.any():
        rows.append(("skipped", f"{record.skipped.sum():,}"))
    now = None if prediction is None else Outcome.of(prediction)
    if now is not None:
        rows.insert(2, ("by class", _classes(record)))
    if now is not None and now.n_labels < n_rows:
        changes = [row["changed"] for row in progress.history(record, _SHOWN_ROUNDS)]
        changed = ", ".join(f"{count:,.0f}" for count in changes if not np.isnan(count))
        rows += [
            ("expected accuracy", _percent(now.expected_accuracy)),
            ("changed by the last rounds", f"{changed} predictions" if changed else "unknown"),
            ("like no known class", f"{_percent(now.novel)} of the unlabelled rows"),
        ]
    if (audit := record.audit) is not None and audit.n_unknown < audit.drawn.sum():
        estimate, low, high = audit.accuracy()
        rows.append(("audited accuracy", f"{estimate:.1%} ({low:.1%} to {high:.1%})"))
    return Table("Campaign", rows, notes=[_advice(record, progress, now)])


def _percent(share: float) -> str:
    return "unknown" if np.isnan(share) else f"{share:.0%}"


def _labels(record: Record) -> str:
    if record.labels is None:
        return "0"
    n_classes = len(record.labels.classes)
    classes = f"{n_classes:,} class{'' if n_classes == 1 else 'es'}"
    return f"{len(record.given):,} in {classes}, from {counted(record.n_rounds, 'round')}"


def _classes(record: Record) -> str:
    assert record.labels is not None
    names = record.labels.classes.tolist()
    counts = np.bincount(record.labels.codes[record.labeled])
    parts = [f"{names[code]!r}: {counts[code]:,}" for code in np.argsort(-counts, kind="stable")]
    if len(parts) > 1.5 * _SHOWN_CLASSES:
        parts[_SHOWN_CLASSES // 2 : -_SHOWN_CLASSES // 2] = [f"{len(parts) - _SHOWN_CLASSES} more"]
    return ", ".join(parts)


def _advice(record: Record, progress: Progress, now: Outcome | None) -> str:
    if len(record.pending):
        return f"Finish the audit: {counted(len(record.pending), 'row')} to label or skip."
    if (record.labeled | record.skipped).all():
        return "Every row is labelled or skipped. Check suspects()."
    if now is None:
        return "Label a first batch from suggest()."
    if record.audit is not None and not record.n_labels_since_audit:
        return "Call accept() to take the rows that the audit vouches for."
    if len(now.predicted.classes) == 1:
        return "Keep labelling: only one class has turned up."
    if now.novel > _MUCH_NOVELTY:
        return "Keep labelling: many rows look like no known class."
    then = progress.outcome(_before_recent_labels(record))
    if then is None:
        return "Label another round, to see whether the predictions have settled."
    if len(now.predicted.classes) > len(then.predicted.classes):
        return "Keep labelling: new classes are still turning up."
    if now.changes_since(then, ~record.labeled) > _SETTLED * (~record.labeled).sum():
        return "Keep labelling: new labels still change many predictions."
    return "The predictions have settled. Check suspects(), then draw an audit()."


def _before_recent_labels(record: Record) -> Record:
    steps = record.of_kind("label")
    counts = np.cumsum([len(step.rows) for step in steps])
    first_recent = steps[np.searchsorted(counts, (1 - _RECENT) * counts[-1], "right")]
    return record.after_round(first_recent.round - 1)


def plot_history(history: list[dict[str, Any]], n_rows: int, ax: Any) -> Any:
    """Draw the three shares against the number of labels."""
    from matplotlib import pyplot, ticker

    if ax is None:
        ax = pyplot.figure(figsize=(7, 4), layout="constrained").add_subplot()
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
