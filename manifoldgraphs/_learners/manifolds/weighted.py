"""A cheap assignment of weighted rows to clusters under bounds on the clusters' total weights.

This generalized assignment problem is NP-hard. A price on each cluster comes within a few rows of
the optimum that could split rows, and a local search then moves and swaps whole rows.
"""

import numpy as np

from .bounds import SizeBounds

_MAX_PRICE_SWEEPS = 30  # Prices only give a start, so they need not settle.
_CANDIDATES = 32  # Of each group of rows, on each side of a swap.
_PATIENCE = 300  # Steps without a smaller breach, besides ten for each cluster.
_LEAST_PENALTY, _MOST_PENALTY = 1e-9, 1e6  # The regrets are at most 1.


def weighted_assignment(
    costs: np.ndarray, bounds: SizeBounds, prices: np.ndarray
) -> np.ndarray | None:
    """Each row's cluster, or None if the search cannot meet the bounds.

    `costs` are for a unit of weight. `prices` is updated, and speeds up a later call.
    """
    plain = costs.argmin(axis=1)
    if bounds.hold(plain, len(prices)):
        return plain
    priced = np.asfortranarray(costs - prices)  # A minimum over a few columns is far quicker so.
    _settle_prices(priced, bounds, prices)
    priced -= priced.min(axis=1, keepdims=True)
    return _Repair(priced / (priced.max() or 1.0), bounds).run()


def _settle_prices(priced: np.ndarray, bounds: SizeBounds, prices: np.ndarray) -> None:
    """Dual coordinate ascent, in place: price each cluster so that its weight is in bounds."""
    weights, previous = bounds.weights, np.inf
    assert weights is not None
    for _ in range(_MAX_PRICE_SWEEPS):
        totals = np.bincount(priced.argmin(axis=1), weights, len(prices))
        low = np.where(prices < 0, bounds.high, bounds.low)
        gaps = abs(totals - totals.clip(low, np.where(prices > 0, bounds.low, bounds.high)))
        if previous < np.inf and not len(prices) * weights.mean() < gaps.sum() < previous:
            return
        previous = gaps.sum()
        for cluster in np.flatnonzero(gaps):
            own = priced[:, cluster] + prices[cluster]
            priced[:, cluster] = np.inf
            margins = own - priced.min(axis=1)  # The price at which a row comes over.
            total, prices[cluster] = weights @ (margins < 0), 0
            if (goal := total.clip(bounds.low[cluster], bounds.high[cluster])) != total:
                order = np.argsort(margins)
                last = np.searchsorted(np.cumsum(weights[order]), goal)
                pair = [last, last + 1] if goal > total else [last - 1, last]
                prices[cluster] = margins[order.take(pair, mode="clip")].mean()
            priced[:, cluster] = own - prices[cluster]


class _Repair:
    """Mends one cluster's breach at a time, by the move or swap that costs least for its effect.

    A breach may pass to another cluster, at that one's penalty. Each mend raises the penalty of
    the cluster mended, so a breach travels on until it meets a cluster with room.
    """

    def __init__(self, regrets: np.ndarray, bounds: SizeBounds) -> None:
        assert bounds.weights is not None
        n_rows, n_clusters = regrets.shape
        self.bounds, self.n_rows, self.rng = bounds, n_rows, np.random.default_rng(0)
        # What a row adds to its cluster: its weight, and a count for each group with a minimum.
        unit, counted = bounds.weights.mean(), np.flatnonzero(bounds.group_low)
        loads = np.column_stack([bounds.weights, unit * (bounds.groups[:, None] == counted)])
        floors = unit * (np.take(bounds.group_low, counted) - 1e-6) * np.ones((n_clusters, 1))
        self.low = np.column_stack([bounds.low, floors])
        self.high = np.column_stack([bounds.high, floors + np.inf])
        # Each cluster also gets a row of no weight: a swap with that is a plain move.
        self.loads = np.pad(loads, [(0, n_clusters), (0, 0)])
        self.regrets = np.pad(regrets, [(0, n_clusters), (0, 0)])
        self.labels = np.r_[regrets.argmin(axis=1), np.arange(n_clusters)]
        self.penalties = np.full(n_clusters, _LEAST_PENALTY)
        self.resting = np.zeros(len(self.labels), int)  # The step from which a row may move again.

    def run(self) -> np.ndarray | None:
        n_clusters, least, step = len(self.low), np.inf, 0
        deadline = patience = _PATIENCE + 10 * n_clusters
        while step < deadline:
            totals = np.column_stack([np.bincount(self.labels, load) for load in self.loads.T])
            breaches = self._breach(totals, np.arange(n_clusters))
            if not breaches.any():
                return self.labels[: self.n_rows]
            if breaches.sum() < least * (1 - 1 / self.n_rows):
                least, deadline = breaches.sum(), step + patience
            self._mend(self.rng.choice(np.flatnonzero(breaches)), totals, breaches, step)
            step += 1
        return None

    def _breach(self, totals: np.ndarray, clusters: np.ndarray | int) -> np.ndarray:
        beyond = np.maximum(self.low[clusters] - totals, totals - self.high[clusters])
        return np.maximum(beyond, 0).sum(axis=-1)

    def _candidates(self, rows: np.ndarray, costs: np.ndarray, cluster: int) -> np.ndarray:
        """The cheapest rows of each group, and as the penalty rises, any."""
        keys = costs + self.penalties[cluster] * self.rng.random(len(rows))
        chosen = []
        for group in range(len(self.bounds.group_low)):
            members = np.flatnonzero(self.bounds.groups[rows] == group)
            if len(members) > _CANDIDATES:
                members = members[np.argpartition(keys[members], _CANDIDATES)[:_CANDIDATES]]
            chosen.append(rows[members])
        return np.concatenate(chosen)

    def _mend(self, cluster: int, totals: np.ndarray, breaches: np.ndarray, step: int) -> None:
        regrets, labels, n_rows = self.regrets, self.labels, self.n_rows
        free, inside = self.resting[:n_rows] <= step, labels[:n_rows] == cluster
        ours, theirs = np.flatnonzero(free & inside), np.flatnonzero(free & ~inside)
        exits = np.delete(regrets[ours], cluster, axis=1).min(axis=1) - regrets[ours, cluster]
        entries = regrets[theirs, cluster] - regrets[theirs, labels[theirs]]
        blanks = n_rows + np.delete(np.arange(len(totals)), cluster)
        ours = np.r_[self._candidates(ours, exits, cluster), n_rows + cluster][:, None]
        theirs = np.r_[self._candidates(theirs, entries, cluster), blanks]

        others, net = labels[theirs], self.loads[theirs] - self.loads[ours]
        gains = breaches[cluster] - self._breach(totals[cluster] + net, cluster)
        costs = self.penalties[others] * (
            self._breach(totals[others] - net, others) - breaches[others]
        )
        costs += self.loads[ours, 0] * (regrets[ours, others] - regrets[ours, cluster])
        costs += self.loads[theirs, 0] * (regrets[theirs, cluster] - regrets[theirs, others])
        ratios = np.divide(costs, gains, out=np.full(gains.shape, np.inf), where=gains > 0)
        if np.isinf(ratios.min()):  # Nothing helps, so stir.
            ratios = self.rng.random(ratios.shape)
        i, j = np.unravel_index(ratios.argmin(), ratios.shape)
        penalty = min(2 * max(ratios[i, j], self.penalties[cluster]), _MOST_PENALTY)
        self.penalties[cluster] = penalty * self.rng.uniform(0.7, 1)
        for row, target in (ours[i, 0], others[j]), (theirs[j], cluster):
            if row < n_rows:
                labels[row], self.resting[row] = target, step + self.rng.integers(1, 5)
