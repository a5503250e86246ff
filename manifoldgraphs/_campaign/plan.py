"""What one fit says to ask next, and whether an audit is due.

All of it rests on the learner's own view of its errors. That moves the cost of a campaign, and
never the truth of its guarantee.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._inputs.labels import Labels
from .answers import Answer, Label, Person
from .audit import surprise
from .consensus import USUAL_ERROR_RATE, Consensus
from .forecast import Ending, Outlook, checked_course, exact_course
from .guarantee import target_of
from .state import State

if TYPE_CHECKING:
    from .._graph.fitted import FittedGraph
    from .._learners.prediction import Prediction
    from .dataset import Dataset

_LEAST_BATCH = 10
_GROWTH = 0.1  # The labels grow by this share before the next fit.
_SHORTLIST = 8  # A batch is spread out among this many times its size of the most doubtful rows.
_FEW_LABELS = 20  # Fewer labels than this show no trend.
_NEW_CLASSES = 0.15  # While the latest answers bring new classes this often, learning goes on.
_REJECTED = 0.2  # It also goes on while they reject this share of the starting labels.
_CAUTION = 0.15  # Learning goes on at least until it has added this share to the cost.
_FIRST_REPEATS = 20  # So many rows are asked again in any case, to see how often people err.


class Belief(NamedTuple):
    """What the learner makes of the rows, and of the answers if those may be wrong."""

    prediction: Prediction | None
    consensus: Consensus | None = None


class Ranking(NamedTuple):
    """What an audit would freeze: some rows, the surest first, and every row's confidence.

    The `careless` people would get none of its questions.
    """

    prediction: Prediction
    surest_first: np.ndarray
    confidences: np.ndarray
    careless: list[Person]


@dataclass(frozen=True, eq=False)
class Plan:
    """It serves for a `batch` of answers after `n_taken`, unless its `basis` changes.

    While learning, rows are asked from the `queue`, and `more` answers are expected to be worth
    it. With none, an audit of the `ranking` is due. `error_rate` is that of the people.
    """

    queue: np.ndarray
    batch: int
    more: int
    ending: Ending
    error_rate: float
    n_taken: int
    basis: str
    ranking: Ranking | None = None

    def fits(self, state: State) -> bool:
        """Whether the state still has the rows, target, audits and names that it was made for."""
        return self.basis == _basis_of(state)

    def open_rows(self, state: State) -> np.ndarray:
        """The queue, without the rows that were answered or skipped since."""
        is_open = state.askable & (state.last_answer < self.n_taken)
        return self.queue[is_open[self.queue]]

    def serves(self, state: State, n: int) -> bool:
        """Whether n more rows may be asked from it."""
        if not self.fits(state) or n > self.batch or state.n_taken - self.n_taken >= self.batch:
            return False
        return not self.more or len(self.open_rows(state)) > 0

    def to_json(self) -> bytes:
        """Enough of it to go on asking while the graph is built again."""
        fields = vars(self) | {"queue": self.queue[: 10 * self.batch].tolist(), "ranking": None}
        return json.dumps(fields).encode()

    @classmethod
    def from_json(cls, text: bytes) -> Plan:
        """The plan that `to_json` wrote."""
        fields = json.loads(text)
        fields["queue"] = np.array(fields["queue"], np.intp)
        fields["ending"] = Ending(*fields["ending"])
        return cls(**fields)


def _basis_of(state: State) -> str:
    target = target_of(state)
    return repr((state.n_rows, state.batch, target, len(state.audits), state.renamed))


class Snapshot(NamedTuple):
    """What a fit and a plan need of the state. It is a copy, so answers may come in meanwhile.

    Attributes
    ----------
    given, answers : dict
        By position, the labels, oldest first, and the answers behind them.
    in_batch : ndarray of bool
        The rows of the batch that is to be planned.
    listed : ndarray of bool
        The rows that an audit would draw from.
    budget : int
        The errors that those rows may hold.
    surprise : float
        How many times more errors the audits found than the learner expected.
    n_asked, n_repeats : int
        The answers that people gave in the batch, and all that came after another to a row.
    """

    dataset: Dataset
    labels: Labels | None
    renamed: dict[Label, Label]
    given: dict[int, Label]
    answers: dict[int, list[Answer]]
    in_batch: np.ndarray
    free: np.ndarray
    askable: np.ndarray
    listed: np.ndarray
    find: Label
    recheck: bool
    budget: int
    risk: float
    surprise: float
    n_asked: int
    n_repeats: int
    n_changes: int
    n_taken: int
    basis: str

    @classmethod
    def of(cls, state: State) -> Snapshot:
        """Copy it out."""
        target = target_of(state)
        recheck = state.settings.recheck
        answered = np.flatnonzero(state.n_answers).tolist()
        answers = {position: state.answers_at(position) for position in answered}
        in_batch = (given for at, given in answers.items() if state.in_batch[at])
        by_people = [sum(each.kind != "start" for each in given) for given in in_batch]
        listed = listed_rows(state, recheck)
        return cls(
            dataset=state.dataset,
            labels=state.labels,
            renamed=state.renamed,
            given=dict(state.given),
            answers=answers,
            in_batch=state.in_batch,
            free=state.free,
            askable=state.askable,
            listed=listed,
            find=target.find,
            recheck=recheck,
            budget=target.budget(state) - int((state.in_batch & ~state.labeled & ~listed).sum()),
            risk=target.risk(len(state.own_audits) + 1),
            surprise=surprise(state.own_audits),
            n_asked=sum(by_people),
            n_repeats=int(state.n_answers.sum()) - len(answered),
            n_changes=state.n_changes,
            n_taken=state.n_taken,
            basis=_basis_of(state),
        )

    @property
    def batch_labels(self) -> list[Label]:
        """The batch's labels, oldest first."""
        return [label for position, label in self.given.items() if self.in_batch[position]]


def listed_rows(state: State, with_checks: bool) -> np.ndarray:
    """A mask of the rows that an audit draws from. If answers may be wrong, theirs are too."""
    if not with_checks:
        return state.free
    listed = state.in_batch & ~state.skipped
    if state.settings.find is not None:
        listed[[at for at, label in state.given.items() if label == state.settings.find]] = False
    return listed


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
    more, ending = (
        checked_course(outlook, error_rate) if snapshot.recheck else exact_course(outlook)
    )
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
        doubts = _chances_of_finding(snapshot, prediction)
    elif len(prediction.labels.classes) == 1:  # The labels bound what else there may be.
        doubts = (0.5 + prediction.novelty) / (len(snapshot.given) + 1)
    else:
        doubts = 1 - prediction.confidence.astype(np.float64)
    if doubts is None:
        return None
    if consensus is not None:
        doubts[consensus.positions] = consensus.doubts
    if snapshot.find is not None:
        return doubts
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
    new = _spread_out(graph, prediction, snapshot.free, batch - len(repeats), seed)
    return np.append(repeats, new).astype(np.intp)


def _has_enough_labels(prediction: Prediction | None) -> bool:
    """Whether the learner's doubts mean anything yet."""
    if prediction is None:
        return False
    labels = prediction.labels
    return labels.labeled.sum() >= _FEW_LABELS + 2 * len(labels.classes)


def _chances_of_finding(snapshot: Snapshot, prediction: Prediction) -> np.ndarray | None:
    from .._inspection.rank import screening_scores  # Reading a plan needs no scikit-learn.

    classes = prediction.labels.classes.tolist()
    if snapshot.find not in classes:
        return None
    graph = prediction.graph
    positions = list(snapshot.given)
    hits = np.array([label == snapshot.find for label in snapshot.given.values()], bool)
    read = np.zeros(len(graph.nodes), bool)
    read[positions] = True
    found = np.zeros(len(graph.nodes), bool)
    found[positions] = hits
    scores = prediction.values[:, classes.index(snapshot.find)]
    if hits.any():
        scores = screening_scores(graph, found, read, scores)

    # Scores are no chances. The rate of late finds is one, and it fades down the list.
    hits = hits[snapshot.in_batch[positions]]
    late_hits = hits[len(hits) // 2 :]
    late_rate = (late_hits.sum() + 1) / (len(late_hits) + 2)
    ranks = np.argsort(
        np.argsort(np.where(read | ~snapshot.in_batch, np.inf, -scores), kind="stable")
    )
    return late_rate / (1 + ranks / (len(hits) + _FEW_LABELS)) ** 3


def _is_early(snapshot: Snapshot) -> bool:
    """Whether to go on whatever the doubts say, since the latest answers still bring news."""
    labels = snapshot.batch_labels
    if snapshot.find is not None:
        recent = labels[-max(len(labels) // 3, _FEW_LABELS) :]
        return recent.count(snapshot.find) >= max(snapshot.budget, 1)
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
    graph: FittedGraph, prediction: Prediction | None, free: np.ndarray, n: int, seed: int
) -> np.ndarray:
    """Up to n rows that are in doubt, and unlike each other."""
    from .._inspection.suggest import choose_rows  # Reading a plan needs no scikit-learn.

    groups = graph.near_copies
    numbers, firsts = np.unique(groups, return_index=True)
    candidates = firsts[~np.isin(numbers, groups[~free])]
    if not n or not len(candidates):
        return candidates[:0]
    if prediction is not None and _has_enough_labels(prediction):
        doubts = np.where(graph.blank, -1, 1 - prediction.margin + prediction.novelty**2)
        candidates = candidates[np.argsort(-doubts[candidates], kind="stable")]
        candidates = candidates[: _SHORTLIST * n]
    excluded = ~np.isin(groups, groups[candidates])
    return choose_rows(graph, groups, prediction, min(n, len(candidates)), excluded, seed)
