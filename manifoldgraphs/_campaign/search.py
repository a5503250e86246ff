"""In a search for one class, each row's chance of being one that was missed.

A ranking gives only an order. How many rows are missing is told by the answers: by the rate of the
latest finds, and by how often people overlook a row that they are asked for again.
"""

import numpy as np

from .._inspection.rank import screening_scores
from .._learners.prediction import Prediction
from .checks import lead_of
from .consensus import PRIOR_ANSWERS, USUAL_ERROR_RATE
from .plan import Snapshot

_FEW_ROWS = 20  # Fewer rows than this show no trend.
_FADING = 3  # The rate of finds falls as this power of the rows read.


def chances_of_finding(snapshot: Snapshot, prediction: Prediction) -> np.ndarray | None:
    """The chance for each row that is not labelled as the class, or None before any is."""
    classes = prediction.labels.classes.tolist()
    if snapshot.find not in classes:
        return None
    read = np.zeros(len(snapshot.free), bool)
    read[list(snapshot.given)] = True
    found = np.zeros(len(read), bool)
    found[[at for at, label in snapshot.given.items() if label == snapshot.find]] = True
    scores = prediction.values[:, classes.index(snapshot.find)]
    if found.any():
        scores = screening_scores(prediction.graph, found, read, scores)

    best_first = np.argsort(-scores, kind="stable")
    best_first = best_first[snapshot.in_batch[best_first]]
    unread = best_first[~read[best_first]]
    rejected = best_first[(read & ~found)[best_first]]
    chances = np.zeros(len(read))
    chances[unread] = _chances_of_unread(snapshot, len(unread))
    if snapshot.recheck:
        chances[rejected] = _chances_of_rejected(snapshot, rejected)
    return chances


def is_still_finding(snapshot: Snapshot) -> bool:
    """Whether the last third of the rows read held as many finds as the result may miss."""
    finds = _finds_in_order(snapshot)
    recent = finds[-max(len(finds) // 3, _FEW_ROWS) :]
    return sum(recent) >= max(snapshot.budget, 1)


def miss_rate(snapshot: Snapshot) -> float:
    """How often a row of the class gets another answer. It is far above the rate for all rows."""
    misses = [
        answer.label != snapshot.find
        for at, label in snapshot.given.items()
        if label == snapshot.find
        for answer in snapshot.answers[at][1:]  # A row is seldom found if its first answer missed.
    ]
    return (sum(misses) + PRIOR_ANSWERS * USUAL_ERROR_RATE) / (len(misses) + PRIOR_ANSWERS)


def _finds_in_order(snapshot: Snapshot) -> list[bool]:
    """Whether each labelled row of the batch is of the class, in the order of first reading."""
    read = [at for at in snapshot.given if snapshot.in_batch[at]]
    read.sort(key=lambda at: snapshot.answers[at][0].number)
    return [snapshot.given[at] == snapshot.find for at in read]


def _chances_of_unread(snapshot: Snapshot, n_unread: int) -> np.ndarray:
    """The rate of finds in the later half of the reading has about halved by now, and fades on."""
    finds = _finds_in_order(snapshot)
    late = finds[len(finds) // 2 :]
    late_rate = (sum(late) + 1) / (len(late) + 2)
    return late_rate / 2 * _fade(n_unread, len(finds))


def _chances_of_rejected(snapshot: Snapshot, rejected: np.ndarray) -> np.ndarray:
    """The rows that were overlooked, shared out among those that were given another class."""
    rate = miss_rate(snapshot)
    n_overlooked = sum(_finds_in_order(snapshot)) * rate / (1 - rate)
    shares = _fade(len(rejected), len(rejected) / 2)
    after_one_answer = np.minimum(n_overlooked * shares / shares.sum(), 0.5)
    said = ([answer.label for answer in snapshot.answers[at]] for at in rejected.tolist())
    leads = np.array([-lead_of(snapshot.find, labels) for labels in said])
    return after_one_answer * rate ** np.maximum(leads - 1, 0)


def _fade(n_rows: int, n_before: float) -> np.ndarray:
    """The rate of finds down a list, from 1, if so many rows were read before it."""
    return (1 + np.arange(n_rows) / (n_before + _FEW_ROWS)) ** -_FADING
