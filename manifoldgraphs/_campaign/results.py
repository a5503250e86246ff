"""What a campaign hands over: each row's label, and each class's share."""

from typing import Any

import numpy as np

from .._learners.prediction import Prediction
from .._utils.extras import import_extra
from .audit import most_in_all
from .record import Record
from .targets import best_bound, target_of


def needs_prediction(record: Record) -> bool:
    """Whether some row has neither a label nor an audited prediction."""
    n_vouched = len(best_bound(record).vouched)
    return len(record.given) + n_vouched < len(record.labeled)


def final_labels(record: Record, prediction: Prediction | None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's class and confidence: given, or else as audited, or else as predicted now."""
    labels, confidences = np.full(len(record.labeled), None), np.full(len(record.labeled), np.nan)
    if prediction is not None:
        n = len(prediction.graph.nodes)
        labels[:n], confidences[:n] = prediction.answers, prediction.confidence
    if (bound := best_bound(record)).audit is not None:
        labels[bound.positions] = bound.audit.predictions[bound.vouched]
        confidences[bound.positions] = bound.audit.confidences[bound.vouched]
    given = list(record.given)
    labels[given], confidences[given] = np.fromiter(record.given.values(), object), 1.0
    return labels, confidences


def shares(record: Record) -> Any:
    """The frame of `Campaign.shares`.

    A class's count is what the audit predicted for it, plus the rows that it was denied, less
    those that it got wrongly. The sample bounds both kinds of error, from both sides.
    """
    pd, classes, audit = import_extra("pandas", "pandas"), record.classes, record.audit
    counts, n_unlabeled = np.array([record.counts[c] for c in classes]), (~record.labeled).sum()
    estimate, low, high = counts.astype(float), counts, counts + n_unlabeled
    if audit is not None:
        code_of = {name: code for code, name in enumerate(classes)}
        predicted, answered = (
            np.array([code_of.get(name, len(classes)) for name in names])
            for names in (audit.predictions, audit.answers)
        )

        def count(codes: np.ndarray, mask: np.ndarray) -> np.ndarray:
            return np.bincount(codes[mask], minlength=len(classes) + 1)[:-1]

        n, n_rows, risk = (
            len(audit.sample),
            len(predicted),
            target_of(record).risk(audit.number) / 4,
        )
        errors, unknown = audit.drawn & audit.wrong, audit.drawn & ~audit.right & ~audit.wrong
        left = (audit.positions >= 0) & ~record.labeled[audit.positions]
        gone = ~left & ~audit.right & ~audit.wrong

        def undiscovered(codes: np.ndarray, maybe: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            found, known = count(codes, errors), count(codes, audit.wrong)
            least = n_rows - most_in_all(n - found, n, n_rows, risk) - gone.sum()
            most = most_in_all(found + maybe, n, n_rows, risk)
            return np.maximum(least - known, 0), np.maximum(most - known, 0)

        wrongly = count(predicted, unknown)
        (least_in, most_in), (least_out, most_out) = (
            undiscovered(answered, unknown.sum() - wrongly),
            undiscovered(predicted, wrongly),
        )
        plain, outside = counts + count(predicted, left), n_unlabeled - left.sum()
        low = np.clip(plain + least_in - most_out, counts, high)
        high = np.clip(plain + most_in - least_out + outside, low, high)
        # Rows past the last unlabelled one were reviewed, and their errors are all known.
        within = np.arange(n_rows) <= np.flatnonzero(left).max(initial=-1)
        weight = left.sum() / max((audit.drawn & ~unknown & within).sum(), 1)
        moved = count(answered, errors & within) - count(predicted, errors & within)
        estimate = np.maximum(plain + weight * moved, counts)
    estimate = np.clip(estimate * len(record.labeled) / max(estimate.sum(), 1), low, high)
    columns = {"estimate": estimate, "low": low, "high": high}
    return pd.DataFrame(columns, pd.Index(classes, tupleize_cols=False)) / len(record.labeled)
