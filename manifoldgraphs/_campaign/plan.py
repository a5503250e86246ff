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
from .answers import Label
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
_HORIZONS = 0.125, 0.33, 0.6, 1, 1.6, 2.5, 4, 7, 12  # Further labels, as shares of those so far.

# The numbers of errors that a sample might be allowed. Each needs a sample of another size.
_ALLOWANCES = np.array([0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22, 27, 33, 40, 50, 65, 80, 100])
# The review begins at the first error that the sample is not allowed. For each allowance, these
# are quantiles of where that is, counted in the errors that the sample should hold up to there.
_CUTS = gamma.ppf((np.arange(16) + 0.5) / 16, _ALLOWANCES[:, None] + 1)
# The learner's count of its errors is itself often off by half, so each meets several factors.
_CUTS = np.kron(_CUTS, np.exp(0.5 * norm.ppf((np.arange(8) + 0.5) / 8)))


class Ending(NamedTuple):
    """The expected answers of an audit and its review together, and the audit's size, or 0."""

    cost: float
    size: int


@dataclass(frozen=True, eq=False)
class Plan:
    """It serves until a `batch` of labels has changed since `n_changes`, or its `basis` has.

    While learning, rows are asked from the `queue`, and `more` answers are expected to be worth
    it. With none, the queue has the rows to audit, the surest last, and `prediction` their classes.
    """

    queue: np.ndarray
    batch: int
    more: int
    ending: Ending
    n_changes: int
    basis: str
    prediction: Prediction | None = None

    def fits(self, state: State) -> bool:
        """Whether the state still has the rows, target, audits and names that it was made for."""
        return self.basis == _basis_of(state)

    def serves(self, state: State, n: int) -> bool:
        """Whether n more rows may be asked from it."""
        is_used_up = state.n_changes - self.n_changes >= self.batch
        return self.fits(state) and n <= self.batch and not is_used_up

    def to_json(self) -> bytes:
        """Enough of it to go on asking while the graph is built again."""
        fields = vars(self) | {"queue": self.queue[: 10 * self.batch].tolist(), "prediction": None}
        return json.dumps(fields).encode()

    @classmethod
    def from_json(cls, text: bytes) -> "Plan":
        """The plan that `to_json` wrote."""
        fields = json.loads(text)
        fields["queue"] = np.array(fields["queue"], np.intp)
        fields["ending"] = Ending(*fields["ending"])
        return cls(**fields)


def _basis_of(state: State) -> str:
    return repr((state.n_rows, target_of(state), len(state.audits), state.renamed))


class Snapshot(NamedTuple):
    """What a fit and a plan need of the state. It is a copy, so answers may come in meanwhile.

    `given` has the labels by position, oldest first. `budget` is the errors that the free rows
    may hold, and `audited_errors` those that the last audit suggests they do hold.
    """

    dataset: Dataset
    labels: Labels | None
    renamed: dict[Label, Label]
    given: dict[int, Label]
    free: np.ndarray
    find: Label
    budget: int
    risk: float
    audited_errors: float
    n_changes: int
    basis: str

    @classmethod
    def of(cls, state: State) -> "Snapshot":
        """Copy it out."""
        target = target_of(state)
        free = state.free
        n_stuck = int((~state.labeled & ~free).sum())
        return cls(
            dataset=state.dataset,
            labels=state.labels,
            renamed=state.renamed,
            given=dict(state.given),
            free=free,
            find=target.find,
            budget=target.budget(state) - n_stuck,
            risk=target.risk(len(state.audits) + 1),
            audited_errors=state.audit.errors_left() if state.audit else 0.0,
            n_changes=state.n_changes,
            basis=_basis_of(state),
        )


def make_plan(snapshot: Snapshot, prediction: Prediction | None, n: int, seed: int) -> Plan:
    """The plan for one who asks for n rows at a time."""
    free = snapshot.free
    n_labels = len(snapshot.given)
    doubts = doubts_of(snapshot, prediction)
    is_blind = doubts is None
    if doubts is None:
        doubts = np.ones(len(free))
    tie_breaks = np.random.default_rng(seed).random(len(free))
    surest_first = np.lexsort((tie_breaks, doubts))
    surest_first = surest_first[free[surest_first]]

    more, ending = _look_ahead(doubts[surest_first], n_labels, snapshot.budget, snapshot.risk)
    batch = n * int(np.ceil(max(_LEAST_BATCH, int(_GROWTH * n_labels)) / n))
    # A label that an audit would have drawn anyway adds nothing to the cost.
    added_cost = n_labels * (1 - ending.size / max(len(surest_first), 1))
    if is_blind or _is_early(snapshot) or added_cost < _CAUTION * ending.cost:
        more = max(more, batch)

    queue = surest_first[::-1]
    goes_on = more or not ending.size
    if goes_on and (snapshot.find is None or is_blind):
        first = _spread_out(snapshot.dataset.graph, prediction, free, batch, seed)
        queue = np.append(first, queue[~np.isin(queue, first)])
    return Plan(queue, batch, more, ending, snapshot.n_changes, snapshot.basis, prediction)


def doubts_of(snapshot: Snapshot, prediction: Prediction | None) -> np.ndarray | None:
    """Each row's chance of being an error, or None if nothing can be said yet."""
    if prediction is None:
        return None
    if snapshot.find is not None:
        return _chances_of_finding(snapshot, prediction)
    doubts = 1 - prediction.confidence.astype(np.float64)
    if len(prediction.labels.classes) == 1:  # The labels bound what else there may be.
        doubts = (0.5 + prediction.novelty) / (len(snapshot.given) + 1)
    # A learner that an audit has just refuted is as sure of itself as ever, so its odds are raised.
    factor = max(snapshot.audited_errors / (doubts.sum() + 1e-9), 1)
    return factor * doubts / (1 + (factor - 1) * doubts)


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
    if prediction is not None:
        labels = prediction.labels
        if labels.labeled.sum() >= _FEW_LABELS + 2 * len(labels.classes):
            doubts = np.where(graph.blank, -1, 1 - prediction.margin + prediction.novelty**2)
            candidates = candidates[np.argsort(-doubts[candidates], kind="stable")]
            candidates = candidates[: _SHORTLIST * n]
    excluded = ~np.isin(groups, groups[candidates])
    return choose_rows(graph, groups, prediction, min(n, len(candidates)), excluded, seed)


def _look_ahead(doubts: np.ndarray, n_labels: int, budget: int, risk: float) -> tuple[int, Ending]:
    """How many more labels are expected to lower the whole cost most, and the ending after them.

    `doubts` are the free rows' chances of error, in rising order. Labels take the most doubtful
    rows away, and make the others a little surer.
    """
    n_rows = len(doubts)
    errors = np.cumsum(doubts)
    best_more = 0
    best = Ending(max(n_rows - budget, 0), 0)  # Without an audit, all but the budget is answered.
    rates = _sampling_rates(n_rows, budget, risk)
    if not len(rates):
        return best_more, best
    for more in 0, *(max(int(share * n_labels), _LEAST_BATCH) for share in _HORIZONS):
        n_left = n_rows - more
        if n_left <= budget:
            break
        improvement = (1 + more / max(n_labels, 1)) ** _DECAY
        errors_before_cut = _CUTS[: len(rates)] / rates[:, None] * improvement
        n_reviewed = n_left - np.searchsorted(errors[:n_left], errors_before_cut)
        costs = rates * n_left + (1 - rates) * n_reviewed.mean(axis=1)
        if more + costs.min() < best_more + best.cost:
            best_more = more
            best = Ending(costs.min(), round(rates[costs.argmin()] * n_left))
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
