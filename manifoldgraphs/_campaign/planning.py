"""What one fit says to ask next, and whether an audit is due.

All of it rests on the learner's own view of its errors. That moves the cost of a campaign, and
never the truth of its guarantee.
"""

from collections import Counter

import numpy as np

from .._graph.fitted import FittedGraph
from .._inspection.suggest import choose_rows, remote_rows
from .._learners.prediction import Prediction
from .consensus import USUAL_ERROR_RATE
from .forecast import Outlook, checked_course, exact_course, search_course
from .plan import Belief, Plan, Ranking, Snapshot
from .search import chances_of_finding, is_still_finding, miss_rate

_LEAST_BATCH = 10
_GROWTH = 0.1  # The labels grow by this share before the next fit.
_SHORTLIST = 8  # A batch is spread out among this many times its size of the most doubtful rows.
_FEW_LABELS = 20  # Fewer labels than this show no trend.
_NEW_CLASSES = 0.03  # While the latest answers bring new classes this often, learning goes on.
_REMOTE_SHARE = 0.75  # The most of a batch that looks for more classes.
_REJECTED = 0.2  # It also goes on while they reject this share of the starting labels.
_CAUTION = 0.15  # Learning goes on at least until it has added this share to the cost.
_FIRST_REPEATS = 20  # So many rows are asked again in any case, to see how often people err.


def make_plan(snapshot: Snapshot, belief: Belief, n: int, seed: int) -> Plan:
    """The plan for one who asks for n rows at a time."""
    prediction, consensus = belief
    doubts = doubts_of(snapshot, belief)
    is_blind = doubts is None
    if doubts is None:
        doubts = np.where(snapshot.free, 1.0, 0.0)
    tie_breaks = np.random.default_rng(seed).random(len(doubts))
    surest_first = np.lexsort((tie_breaks, doubts))
    surest_first = surest_first[snapshot.listed[surest_first]]
    queue = surest_first[snapshot.askable[surest_first]][::-1]

    error_rate = consensus.error_rate if consensus else USUAL_ERROR_RATE
    n_asked = snapshot.n_asked if snapshot.recheck else len(snapshot.batch_labels)
    outlook = Outlook(
        doubts[queue[::-1]],
        len(surest_first),
        n_asked,
        len(snapshot.given),
        snapshot.budget,
        snapshot.risk,
    )
    if not snapshot.recheck:
        more, ending = exact_course(outlook)
    elif snapshot.find is None:
        more, ending = checked_course(outlook, error_rate)
    else:
        more, ending = search_course(outlook, miss_rate(snapshot))
    batch = n * int(np.ceil(max(_LEAST_BATCH, int(_GROWTH * n_asked)) / n))
    # An exact answer that an audit would have drawn anyway adds nothing to the cost.
    drawn_share = 0 if snapshot.recheck else ending.size / max(len(surest_first), 1)
    added_cost = n_asked * (1 - drawn_share)
    is_early = snapshot.free.any() and (is_blind or _is_early(snapshot))
    if is_early or _is_still_cleaning(snapshot) or added_cost < _CAUTION * ending.cost:
        more = max(more, batch)
    more = min(more, len(queue))

    if (more or not ending.size) and (snapshot.find is None or is_blind):
        first = _first_batch(snapshot, prediction, queue, batch, seed)
        queue = np.append(first, queue[~np.isin(queue, first)])
    ranking = None
    if prediction is not None:
        confidences = prediction.confidence.astype(np.float64)
        if consensus is not None:
            confidences[consensus.positions] = 1 - consensus.doubts
        careless = consensus.careless if consensus else []
        ranking = Ranking(prediction, surest_first, confidences, careless)
    return Plan(queue, batch, more, ending, error_rate, snapshot.n_taken, snapshot.basis, ranking)


def doubts_of(snapshot: Snapshot, belief: Belief) -> np.ndarray | None:
    """Each row's chance of being an error, or None if nothing can be said yet."""
    prediction, consensus = belief
    if prediction is None:
        return None
    if snapshot.find is not None:
        return chances_of_finding(snapshot, prediction)
    if len(prediction.labels.classes) == 1:  # The labels bound what else there may be.
        doubts = (0.5 + prediction.novelty) / (len(snapshot.given) + 1)
    else:
        doubts = 1 - prediction.confidence.astype(np.float64)
    if consensus is not None:
        doubts[consensus.positions] = consensus.doubts
    # A learner that an audit has just refuted is as sure of itself as ever, so its odds are raised.
    factor = max(snapshot.surprise, 1)
    return factor * doubts / (1 + (factor - 1) * doubts)


def _first_batch(
    snapshot: Snapshot, prediction: Prediction | None, queue: np.ndarray, batch: int, seed: int
) -> np.ndarray:
    """The answered rows that are as doubtful as any, and new rows that are unlike each other."""
    repeats = queue[~snapshot.free[queue]]
    n_repeats = int(np.count_nonzero(~snapshot.free[queue[:batch]]))
    if not _has_enough_labels(prediction) and snapshot.free.any():
        n_repeats = 0
    elif snapshot.n_repeats < _FIRST_REPEATS:
        n_repeats = max(n_repeats, batch // 10)
    repeats = repeats[:n_repeats]
    graph = snapshot.dataset.graph
    n_new = batch - len(repeats)
    candidates = _unasked_originals(graph, snapshot.free)
    n_remote = round(n_new * _remote_share(snapshot))
    answered = np.array(list(snapshot.answers), np.intp)
    remote = remote_rows(graph, answered, candidates[~graph.blank[candidates]], n_remote)
    spread = _spread_out(
        graph, prediction, np.setdiff1d(candidates, remote), n_new - len(remote), seed
    )
    return np.concatenate([repeats, remote, spread]).astype(np.intp)


def _remote_share(snapshot: Snapshot) -> float:
    """The part of a batch that looks for classes. The more have one label, the more have none."""
    counts = Counter(snapshot.given.values())
    if len(snapshot.given) <= _FEW_LABELS:
        return 0.0
    singleton_share = list(counts.values()).count(1) / len(counts)
    return min(4 * singleton_share, _REMOTE_SHARE)


def _unasked_originals(graph: FittedGraph, free: np.ndarray) -> np.ndarray:
    """The first row of each group of near-copies, if all of that group are free."""
    groups = graph.near_copies
    numbers, firsts = np.unique(groups, return_index=True)
    return firsts[~np.isin(numbers, groups[~free])]


def _has_enough_labels(prediction: Prediction | None) -> bool:
    """Whether the learner's doubts mean anything yet."""
    if prediction is None:
        return False
    labels = prediction.labels
    return labels.labeled.sum() >= _FEW_LABELS + 2 * len(labels.classes)


def _is_early(snapshot: Snapshot) -> bool:
    """Whether to go on whatever the doubts say, since the latest answers still bring news."""
    if snapshot.find is not None:
        return is_still_finding(snapshot)
    labels = snapshot.batch_labels
    n_recent = max(len(labels) // 5, _FEW_LABELS)
    earlier = {label for at, label in snapshot.given.items() if not snapshot.in_batch[at]}
    n_new_classes = len(set(labels) - set(labels[:-n_recent]) - earlier)
    return len(labels) <= _FEW_LABELS or n_new_classes >= _NEW_CLASSES * n_recent


def _is_still_cleaning(snapshot: Snapshot) -> bool:
    """Whether people still reject many starting labels, whose errors the learner underrates."""
    rejections = {}  # By the time of the first answer after a starting label.
    for answers in snapshot.answers.values():
        if answers[0].kind == "start" and len(answers) > 1:
            rejections[answers[1].number] = answers[1].label != answers[0].label
    since = snapshot.n_taken - max(snapshot.n_asked // 5, 2 * _FEW_LABELS)
    latest = [is_rejected for number, is_rejected in rejections.items() if number >= since]
    return len(latest) >= _LEAST_BATCH and sum(latest) > _REJECTED * len(latest)


def _spread_out(
    graph: FittedGraph, prediction: Prediction | None, candidates: np.ndarray, n: int, seed: int
) -> np.ndarray:
    """Up to n of the candidates, that are in doubt, and unlike each other."""
    groups = graph.near_copies
    if not n or not len(candidates):
        return candidates[:0]
    if prediction is not None and _has_enough_labels(prediction):
        doubts = np.where(graph.blank, -1, 1 - prediction.margin + prediction.novelty**2)
        candidates = candidates[np.argsort(-doubts[candidates], kind="stable")]
        candidates = candidates[: _SHORTLIST * n]
    excluded = ~np.isin(groups, groups[candidates])
    return choose_rows(graph, groups, prediction, min(n, len(candidates)), excluded, seed)
