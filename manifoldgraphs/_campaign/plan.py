"""What one fit says to ask next, whether learning still pays, and how large an audit to draw.

All of it rests on the learner's own view of its errors. That moves the cost of a campaign, and
never the truth of its guarantee.
"""

import json
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import gamma, hypergeom, norm

from .._graph.fitted import FittedGraph
from .._inputs.labels import Labels
from .._inspection.rank import screening_scores
from .._inspection.suggest import choose_rows
from .._learners.prediction import Prediction
from .answers import Answer, Label
from .checks import LEAD, expected_strikes, most_missed
from .consensus import USUAL_ERROR_RATE, Consensus
from .dataset import Dataset
from .guarantee import target_of
from .state import State

_LEAST_BATCH = 10
_GROWTH = 0.1  # The labels grow by this share before the next fit.
_SHORTLIST = 8  # A batch is spread out among this many times its size of the most doubtful rows.
_FEW_LABELS = 20  # Fewer labels than this show no trend.
_NEW_CLASSES = 0.15  # While the latest answers bring new classes this often, learning goes on.
_CAUTION = 0.15  # Learning goes on at least until it has added this share to the cost.
_DECAY = 0.2  # The errors of rows that are not asked fall as this power of the labels.
_FIRST_REPEATS = 20  # So many rows are asked again in any case, to see how often people err.
_HORIZONS = 0.125, 0.33, 0.6, 1, 1.6, 2.5, 4, 7, 12  # Further labels, as shares of those so far.

# The numbers of errors that a sample might be allowed. Each needs a sample of another size.
_ALLOWANCES = np.array([0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22, 27, 33, 40, 50, 65, 80, 100])
# The review begins at the first error that the sample is not allowed. For each allowance, these
# are quantiles of where that is, counted in the errors that the sample should hold up to there.
_CUTS = gamma.ppf((np.arange(16) + 0.5) / 16, _ALLOWANCES[:, None] + 1)
# The learner's count of its errors is itself often off by half, so each meets several factors.
_CUTS = np.kron(_CUTS, np.exp(0.5 * norm.ppf((np.arange(8) + 0.5) / 8)))


class Ending(NamedTuple):
    """The expected answers of an audit and its review together, and the audit's size, or 0.

    The review is expected to find `n_errors`, and the bound must keep a `reserve` for those that
    it misses.
    """

    cost: float
    size: int
    n_errors: float = 0.0
    reserve: int = 0


class Belief(NamedTuple):
    """What the learner makes of the rows, and of the answers if those may be wrong."""

    prediction: Prediction | None
    consensus: Consensus | None = None


class Ranking(NamedTuple):
    """What an audit would freeze: some rows, the surest first, and every row's confidence."""

    prediction: Prediction
    surest_first: np.ndarray
    confidences: np.ndarray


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
    def from_json(cls, text: bytes) -> "Plan":
        """The plan that `to_json` wrote."""
        fields = json.loads(text)
        fields["queue"] = np.array(fields["queue"], np.intp)
        fields["ending"] = Ending(*fields["ending"])
        return cls(**fields)


def _basis_of(state: State) -> str:
    target = target_of(state)
    return repr((state.n_rows, target, state.settings.recheck, len(state.audits), state.renamed))


class Snapshot(NamedTuple):
    """What a fit and a plan need of the state. It is a copy, so answers may come in meanwhile.

    Attributes
    ----------
    given, answers : dict
        By position, the labels, oldest first, and the answers behind them.
    listed : ndarray of bool
        The rows that an audit would draw from.
    budget, audited_errors
        The errors that those rows may hold, and those that the last audit suggests they do hold.
    n_asked, n_repeats : int
        The answers that people gave, and how many of those came after another to the same row.
    """

    dataset: Dataset
    labels: Labels | None
    renamed: dict[Label, Label]
    given: dict[int, Label]
    answers: dict[int, list[Answer]]
    free: np.ndarray
    askable: np.ndarray
    listed: np.ndarray
    find: Label
    recheck: bool
    budget: int
    risk: float
    audited_errors: float
    n_asked: int
    n_repeats: int
    n_changes: int
    n_taken: int
    basis: str

    @classmethod
    def of(cls, state: State) -> "Snapshot":
        """Copy it out."""
        target = target_of(state)
        recheck = state.settings.recheck
        answered = np.flatnonzero(state.n_answers).tolist()
        answers = {position: state.answers_at(position) for position in answered}
        by_people = [sum(each.kind != "start" for each in given) for given in answers.values()]
        begun = [audit for audit in state.own_audits if audit.is_begun]
        listed = listed_rows(state, recheck)
        return cls(
            dataset=state.dataset,
            labels=state.labels,
            renamed=state.renamed,
            given=dict(state.given),
            answers=answers,
            free=state.free,
            askable=state.askable,
            listed=listed,
            find=target.find,
            recheck=recheck,
            budget=target.budget(state) - int((~state.labeled & ~listed).sum()),
            risk=target.risk(len(state.own_audits) + 1),
            audited_errors=begun[-1].errors_left() if begun else 0.0,
            n_asked=sum(by_people),
            n_repeats=int(state.n_answers.sum()) - len(answered),
            n_changes=state.n_changes,
            n_taken=state.n_taken,
            basis=_basis_of(state),
        )


def listed_rows(state: State, with_checks: bool) -> np.ndarray:
    """A mask of the rows that an audit draws from. If answers may be wrong, theirs are too."""
    if not with_checks:
        return state.free
    listed = ~state.skipped
    if state.settings.find is not None:
        listed[[at for at, label in state.given.items() if label == state.settings.find]] = False
    return listed


class _Costs(NamedTuple):
    """The answers that a row takes in each stage, and the errors that it counts once answered."""

    learning: float = 1.0
    audit: float = 1.0
    review: float = 1.0
    residue: float | None = None  # None if an answered row leaves the audit's list.

    @classmethod
    def of_checks(cls, error_rate: float) -> "_Costs":
        """Each slip brings more questions. In a review it also uses up some of the budget."""
        return cls(
            learning=1 + 1.5 * error_rate,
            audit=1.1 + 3 * error_rate,
            review=1.5 + 12 * error_rate,
            residue=error_rate / 10 + expected_strikes(error_rate),
        )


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
    more, ending = _best_course(snapshot, doubts[surest_first], error_rate)
    n_asked = snapshot.n_asked if snapshot.recheck else len(snapshot.given)
    batch = n * int(np.ceil(max(_LEAST_BATCH, int(_GROWTH * n_asked)) / n))
    # A label that an audit would have drawn anyway adds nothing to the cost.
    added_cost = n_asked * (1 - ending.size / max(len(surest_first), 1))
    if snapshot.recheck:
        added_cost = n_asked
    is_early = snapshot.free.any() and (is_blind or _is_early(snapshot))
    if is_early or added_cost < _CAUTION * ending.cost:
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
        ranking = Ranking(prediction, surest_first, confidences)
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
    factor = max(snapshot.audited_errors / (doubts.sum() + 1e-9), 1)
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
    late_hits = hits[len(hits) // 2 :]
    late_rate = (late_hits.sum() + 1) / (len(late_hits) + 2)
    ranks = np.argsort(np.argsort(np.where(read, np.inf, -scores), kind="stable"))
    return late_rate / (1 + ranks / (len(hits) + _FEW_LABELS)) ** 3


def _is_early(snapshot: Snapshot) -> bool:
    """Whether to go on whatever the doubts say, since the latest answers still bring news."""
    labels = list(snapshot.given.values())
    if snapshot.find is not None:
        recent = labels[-max(len(labels) // 3, _FEW_LABELS) :]
        return recent.count(snapshot.find) >= max(snapshot.budget, 1)
    n_recent = max(len(labels) // 5, _FEW_LABELS)
    n_new_classes = len(set(labels)) - len(set(labels[:-n_recent]))
    return len(labels) <= _FEW_LABELS or n_new_classes >= _NEW_CLASSES * n_recent


def _spread_out(
    graph: FittedGraph, prediction: Prediction | None, free: np.ndarray, n: int, seed: int
) -> np.ndarray:
    """Up to n rows that are in doubt, and unlike each other."""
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


def _best_course(snapshot: Snapshot, doubts: np.ndarray, error_rate: float) -> tuple[int, Ending]:
    """How many more labels are expected to lower the whole cost most, and the ending after them.

    `doubts` are the listed rows' chances of error, in rising order.
    """
    if not snapshot.recheck:
        return _look_ahead(snapshot, np.cumsum(doubts), snapshot.budget, _Costs())
    costs = _Costs.of_checks(error_rate)
    # A contested error counts twice, and people sometimes vote a right label down.
    strikes = (1 + error_rate) * np.cumsum(doubts)
    strikes += expected_strikes(error_rate) * (snapshot.n_asked - snapshot.n_repeats / 2)
    reserve = most_missed(0, snapshot.risk)
    if snapshot.budget < 2 * reserve:  # The review must then settle its rows, and miss nothing.
        costs = costs._replace(review=costs.review + LEAD - 1)
        return _look_ahead(snapshot, strikes, snapshot.budget, costs)
    _, ending = _look_ahead(snapshot, strikes, snapshot.budget - reserve, costs)
    n_contested = 2 * error_rate * ending.n_errors
    reserve = min(most_missed(round(n_contested), snapshot.risk), snapshot.budget // 2)
    more, ending = _look_ahead(snapshot, strikes, snapshot.budget - reserve, costs)
    return more, ending._replace(reserve=reserve)


def _look_ahead(
    snapshot: Snapshot, errors: np.ndarray, budget: int, costs: _Costs
) -> tuple[int, Ending]:
    """`_best_course`, from the expected `errors` up to each place of the list.

    Further labels deal with the most doubtful rows, and make the others a little surer.
    """
    n_rows = len(errors)
    n_labels = len(snapshot.given)
    best_more = 0
    if costs.residue is None:
        best = Ending(max(n_rows - budget, 0), 0)  # All but the budget is answered, with no audit.
        n_asked = n_labels
    else:
        best = Ending(n_rows * costs.review, n_rows)  # The audit takes all rows.
        n_asked = snapshot.n_asked
    rates = _sampling_rates(n_rows, budget, snapshot.risk)
    if not len(rates):
        return best_more, best

    least_cost = best.cost
    for more in 0, *(max(int(share * n_asked), _LEAST_BATCH) for share in _HORIZONS):
        n_left = n_rows - more
        if n_left <= budget:
            break
        n_listed = n_left if costs.residue is None else n_rows
        improvement = (1 + more / max(n_labels, 1)) ** _DECAY
        errors_at_cut = _CUTS[: len(rates)] / rates[:, None] - more * (costs.residue or 0)
        errors_at_cut *= improvement
        cuts = np.searchsorted(errors[:n_left], errors_at_cut)
        n_reviewed = np.where(errors_at_cut > 0, n_left - cuts, n_listed).mean(axis=1)
        totals = rates * n_listed * costs.audit + (1 - rates) * n_reviewed * costs.review
        choice = totals.argmin()
        if more * costs.learning + totals[choice] < least_cost:
            least_cost = more * costs.learning + totals[choice]
            n_errors = np.maximum(errors[n_left - 1] - errors_at_cut[choice], 0).mean()
            best = Ending(totals[choice], round(rates[choice] * n_listed), n_errors / improvement)
            best_more = round(more * costs.learning)
    return best_more, best


def _sampling_rates(n_rows: int, budget: int, risk: float) -> np.ndarray:
    """For each allowance, the least share of the rows whose sample may hold so many errors."""
    allowed = _ALLOWANCES[(budget + _ALLOWANCES < n_rows) & (budget >= 0)]
    low = allowed + 1
    high = np.full(len(allowed), n_rows)
    while (low < high).any():
        middle = (low + high) // 2
        is_enough = hypergeom.cdf(allowed, n_rows, budget + allowed + 1, middle) <= risk
        low = np.where(is_enough, low, middle + 1)
        high = np.where(is_enough, middle, high)
    return high / max(n_rows, 1)
