"""What one fit says to ask next, whether learning still pays, and how large an audit to draw.

All of it rests on the learner's own view of its errors. That moves the cost of a campaign, and
never the truth of its guarantee.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import gamma, hypergeom, norm

from .._graph.fitted import FittedGraph
from .._inspection.suggest import choose_rows
from .._learners.prediction import Prediction
from .record import Record
from .targets import Evidence, target_of

_LEAST_BATCH = 10
_GROWTH = 0.1  # Of the labels, before the next fit.
_SHORTLIST = 8  # A batch is spread out among this many times its size of the most doubtful rows.
_FIRST_LABELS = 20  # Until there are this many, and two for each class, all rows are candidates.
_CAUTION = 0.15  # Learning goes on at least until it has added this share to the cost.
_DECAY = 0.2  # The errors of rows that are not asked fall as this power of the labels.
_HORIZONS = 0.125, 0.33, 0.6, 1, 1.6, 2.5, 4, 7, 12  # Further labels, as shares of those so far.

_ALLOWANCES = np.array([0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22, 27, 33, 40, 50, 65, 80, 100])
# The review begins at the first error that the sample is not allowed. These are quantiles of where
# that is, counted in the errors that the sample is expected to hold up to there.
_LUCK = gamma.ppf((np.arange(16) + 0.5) / 16, _ALLOWANCES[:, None] + 1)
# The learner's count of its errors is itself often off by half, so each meets several factors.
_LUCK = np.kron(_LUCK, np.exp(0.5 * norm.ppf((np.arange(8) + 0.5) / 8)))


class Ending(NamedTuple):
    """The expected answers of an audit and its review together, and the audit's size, or 0."""

    cost: float
    size: int


@dataclass(frozen=True, eq=False)
class Plan:
    """It serves until a `batch` of labels has changed since `n_changes`, or its `basis` has.

    While learning, rows are asked from the `queue`, and `more` answers are expected to be worth
    it. With none, the queue has the rows to audit, the surest last.
    """

    queue: np.ndarray
    batch: int
    more: float
    ending: Ending
    n_changes: int
    basis: str

    def fits(self, record: Record) -> bool:
        """Whether the record still has the rows, target, audits and names that it was made for."""
        return self.basis == basis_of(record)


def basis_of(record: Record) -> str:
    """If any of this changes, a plan is void."""
    return repr((len(record.labeled), target_of(record), len(record.audits), record.renamed))


class Planner:
    """Copies what it needs from a record, so that the record may move on while it works."""

    def __init__(self, record: Record) -> None:
        self._target = target = target_of(record)
        self._free, self._evidence = record.free, Evidence.of(record)
        self._budget = target.budget(record) - int((~record.labeled & ~self._free).sum())
        self._risk = target.risk(len(record.audits) + 1)
        self._stamp = record.n_changes, basis_of(record)

    def plan(self, graph: FittedGraph, prediction: Prediction | None, n: int, seed: int) -> Plan:
        """The plan for one who asks for n rows at a time."""
        target, free, answers = self._target, self._free, list(self._evidence.given.values())
        doubts = target.doubts(graph, prediction, self._evidence)
        is_early = doubts is None or target.is_early(answers, self._budget)
        doubts = np.ones(len(free)) if doubts is None else doubts
        ranked = np.lexsort((np.random.default_rng(seed).random(len(free)), doubts))
        ranked = ranked[free[ranked]]
        more, ending = look_ahead(doubts[ranked], len(answers), self._budget, self._risk)
        batch = n * -(-max(_LEAST_BATCH, int(_GROWTH * len(answers))) // n)
        # A label that an audit would have drawn anyway adds nothing.
        is_early |= len(answers) * (1 - ending.size / max(len(ranked), 1)) < _CAUTION * ending.cost
        more = max(more, batch if is_early else 0)
        queue = ranked[::-1]
        if (more or not ending.size) and (target.spreads or doubts.min() == 1):
            first = _spread(graph, prediction, free, batch, seed)
            queue = np.append(first, queue[~np.isin(queue, first)])
        return Plan(queue, batch, more, ending, *self._stamp)


def _spread(
    graph: FittedGraph, prediction: Prediction | None, free: np.ndarray, n: int, seed: int
) -> np.ndarray:
    """Up to n rows that are in doubt, and unlike each other."""
    groups, firsts = np.unique(graph.near_copies, return_index=True)
    rows = firsts[~np.isin(groups, graph.near_copies[~free])]
    if prediction is not None:
        labels = prediction.labels
        if labels.labeled.sum() >= _FIRST_LABELS + 2 * len(labels.classes):
            doubts = np.where(graph.blank, -1, 1 - prediction.margin + prediction.novelty**2)
            rows = rows[np.argsort(-doubts[rows], kind="stable")[: _SHORTLIST * n]]
    excluded = ~np.isin(graph.near_copies, graph.near_copies[rows])
    return choose_rows(graph, graph.near_copies, prediction, min(n, len(rows)), excluded, seed)


def look_ahead(doubts: np.ndarray, n_labels: int, budget: int, risk: float) -> tuple[int, Ending]:
    """How many more labels are expected to lower the whole cost most, and the ending after them.

    `doubts` are the free rows' chances of error, in rising order. Labels take the most doubtful
    rows away, and make the others a little surer.
    """
    n_rows, errors = len(doubts), np.cumsum(doubts)
    options = [(0, Ending(max(n_rows - budget, 0), 0))]
    if not len(rates := _sampling_rates(n_rows, budget, risk)):
        return options[0]
    for more in 0, *(max(int(share * n_labels), _LEAST_BATCH) for share in _HORIZONS):
        if (left := n_rows - more) > budget:
            before = _LUCK[: len(rates)] / rates[:, None] * (1 + more / (n_labels or 1)) ** _DECAY
            reviews = left - np.searchsorted(errors[:left], before)
            costs = rates * left + (1 - rates) * reviews.mean(axis=1)
            options.append((more, Ending(costs.min(), round(rates[costs.argmin()] * left))))
    return min(options, key=lambda option: option[0] + option[1].cost)


def _sampling_rates(n_rows: int, budget: int, risk: float) -> np.ndarray:
    """For each number of errors, the least share of the rows whose sample may hold them."""
    allowed = _ALLOWANCES[(budget + _ALLOWANCES < n_rows) & (budget >= 0)]
    low, high = allowed + 1, np.full(len(allowed), n_rows)
    while (low < high).any():
        middle = (low + high) // 2
        enough = hypergeom.cdf(allowed, n_rows, budget + allowed + 1, middle) <= risk
        low, high = np.where(enough, low, middle + 1), np.where(enough, middle, high)
    return high / max(n_rows, 1)
