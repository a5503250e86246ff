"""A cheap assignment of weighted rows to clusters under bounds on the clusters' total weights.

This generalized assignment problem is NP-hard. A price on each cluster comes within a few rows of
the optimum that could split rows, and a tabu search then moves and swaps whole rows.
"""

import numpy as np

from .bounds import SizeBounds

_MAX_PRICE_SWEEPS = 30  # Prices only give a start, so they need not settle.
_CANDIDATES = 32  # On each side of a swap, so many rows of each group are tried.
_PATIENCE = 300  # The search ends after so many steps without progress, and ten for each cluster.

# The penalties range from negligible to overriding, as no regret is above 1.
_LEAST_PENALTY = 1e-9
_MOST_PENALTY = 1e6


def weighted_assignment(
    costs: np.ndarray, bounds: SizeBounds, prices: np.ndarray
) -> np.ndarray | None:
    """Each row's cluster, or None if the search cannot meet the bounds.

    `costs` are for a unit of weight. `prices` is updated, and speeds up a later call.
    """
    cheapest = costs.argmin(axis=1)
    if bounds.hold(cheapest, len(prices)):
        return cheapest
    # A minimum over a few columns is far quicker in this order.
    priced = np.asfortranarray(costs - prices)
    _settle_prices(priced, bounds, prices)
    regrets = priced - priced.min(axis=1, keepdims=True)
    regrets /= regrets.max() or 1.0
    return _Repair(regrets, bounds).run()


def _settle_prices(priced: np.ndarray, bounds: SizeBounds, prices: np.ndarray) -> None:
    """Dual coordinate ascent, in place: price each cluster so that its weight is in bounds."""
    weights = bounds.weights
    assert weights is not None
    small_gap = len(prices) * weights.mean()
    previous_gap = np.inf
    for sweep in range(_MAX_PRICE_SWEEPS):
        # A cluster with a discount must be at its lower bound, and one with a toll at its upper.
        low = np.where(prices < 0, bounds.high, bounds.low)
        high = np.where(prices > 0, bounds.low, bounds.high)
        totals = np.bincount(priced.argmin(axis=1), weights, len(prices))
        gaps = abs(totals - totals.clip(low, high))
        if sweep > 0 and (gaps.sum() <= small_gap or gaps.sum() >= previous_gap):
            return
        previous_gap = gaps.sum()

        for cluster in np.flatnonzero(gaps):
            unpriced = priced[:, cluster] + prices[cluster]
            priced[:, cluster] = np.inf
            margins = unpriced - priced.min(axis=1)
            prices[cluster] = _price(margins, weights, bounds.low[cluster], bounds.high[cluster])
            priced[:, cluster] = unpriced - prices[cluster]


def _price(margins: np.ndarray, weights: np.ndarray, low: float, high: float) -> float:
    """The price that keeps a cluster in bounds, if a row joins once the price passes its margin."""
    total = weights @ (margins < 0)
    if low <= total <= high:
        return 0.0
    order = np.argsort(margins)
    running_totals = np.cumsum(weights[order])
    if total < low:
        last_inside = np.searchsorted(running_totals, low)
    else:
        last_inside = np.searchsorted(running_totals, high) - 1
    either_side = order.take([last_inside, last_inside + 1], mode="clip")
    return float(margins[either_side].mean())


class _Repair:
    """Mends one cluster's violation at a time, by the move or swap that costs least for its effect.

    A violation may pass to another cluster, at that one's penalty. Each mend raises the penalty of
    the cluster mended, so a violation travels on until it meets a cluster with room.
    """

    def __init__(self, regrets: np.ndarray, bounds: SizeBounds) -> None:
        assert bounds.weights is not None
        self.n_rows, self.n_clusters = regrets.shape
        self.bounds = bounds
        self.rng = np.random.default_rng(0)

        # A row's loads are what it adds to its cluster: its weight, and a count for each group that
        # has a minimum. A count is in mean weights, so that all violations can be added up.
        mean_weight = bounds.weights.mean()
        counted_groups = np.flatnonzero(bounds.group_low)
        is_member = bounds.groups[:, None] == counted_groups
        loads = np.column_stack([bounds.weights, mean_weight * is_member])
        minimums = mean_weight * (np.take(bounds.group_low, counted_groups) - 1e-6)
        group_low = np.tile(minimums, (self.n_clusters, 1))
        self.low = np.column_stack([bounds.low, group_low])
        self.high = np.column_stack([bounds.high, np.full(group_low.shape, np.inf)])

        # Each cluster also gets a dummy row of no weight, a swap with which is a plain move.
        padding = [(0, self.n_clusters), (0, 0)]
        self.loads = np.pad(loads, padding)
        self.regrets = np.pad(regrets, padding)
        self.labels = np.concatenate([regrets.argmin(axis=1), np.arange(self.n_clusters)])
        self.penalties = np.full(self.n_clusters, _LEAST_PENALTY)
        self.tabu_until = np.zeros(self.n_rows, int)

    def run(self) -> np.ndarray | None:
        """Each row's cluster, or None if the violations stop shrinking."""
        patience = _PATIENCE + 10 * self.n_clusters
        deadline = patience
        least_violation = np.inf
        step = 0
        while step < deadline:
            totals = np.column_stack([np.bincount(self.labels, load) for load in self.loads.T])
            violations = self._violation(totals, np.arange(self.n_clusters))
            if not violations.any():
                return self.labels[: self.n_rows]
            if violations.sum() < least_violation * (1 - 1 / self.n_rows):
                least_violation = violations.sum()
                deadline = step + patience
            cluster = self.rng.choice(np.flatnonzero(violations))
            self._mend(cluster, totals, violations, step)
            step += 1
        return None

    def _violation(self, totals: np.ndarray, clusters: np.ndarray | int) -> np.ndarray:
        """How far some `totals` of the loads lie outside the bounds of the `clusters`."""
        beyond = np.maximum(self.low[clusters] - totals, totals - self.high[clusters])
        return np.maximum(beyond, 0).sum(axis=-1)

    def _mend(self, cluster: int, totals: np.ndarray, violations: np.ndarray, step: int) -> None:
        """Swap a row of the `cluster` with a row of another."""
        regrets = self.regrets
        may_move = self.tabu_until <= step
        is_inside = self.labels[: self.n_rows] == cluster
        leaving = self._leaving_rows(cluster, np.flatnonzero(may_move & is_inside))[:, None]
        entering = self._entering_rows(cluster, np.flatnonzero(may_move & ~is_inside))

        # These tables have a row for each leaving row, and a column for each entering one.
        partners = self.labels[entering]
        net_loads = self.loads[entering] - self.loads[leaving]
        gains = violations[cluster] - self._violation(totals[cluster] + net_loads, cluster)
        passed_on = self._violation(totals[partners] - net_loads, partners) - violations[partners]
        leaving_regrets = regrets[leaving, partners] - regrets[leaving, cluster]
        entering_regrets = regrets[entering, cluster] - regrets[entering, partners]
        costs = self.penalties[partners] * passed_on
        costs += self.loads[leaving, 0] * leaving_regrets
        costs += self.loads[entering, 0] * entering_regrets

        ratios = np.divide(costs, gains, out=np.full(gains.shape, np.inf), where=gains > 0)
        if np.isinf(ratios.min()):
            ratios = self.rng.random(ratios.shape)  # No swap helps, so a random one is made.
        i, j = np.unravel_index(ratios.argmin(), ratios.shape)

        penalty = min(2 * max(ratios[i, j], self.penalties[cluster]), _MOST_PENALTY)
        self.penalties[cluster] = penalty * self.rng.uniform(0.7, 1)
        self._move(leaving[i, 0], partners[j], step)
        self._move(entering[j], cluster, step)

    def _leaving_rows(self, cluster: int, inside: np.ndarray) -> np.ndarray:
        elsewhere = np.delete(self.regrets[inside], cluster, axis=1).min(axis=1)
        costs = elsewhere - self.regrets[inside, cluster]
        dummy = self.n_rows + cluster
        return np.append(self._candidates(inside, costs, cluster), dummy)

    def _entering_rows(self, cluster: int, outside: np.ndarray) -> np.ndarray:
        costs = self.regrets[outside, cluster] - self.regrets[outside, self.labels[outside]]
        dummies = self.n_rows + np.delete(np.arange(self.n_clusters), cluster)
        return np.append(self._candidates(outside, costs, cluster), dummies)

    def _candidates(self, rows: np.ndarray, costs: np.ndarray, cluster: int) -> np.ndarray:
        """The cheapest rows of each group. As the penalty rises, the choice turns random."""
        keys = costs + self.penalties[cluster] * self.rng.random(len(rows))
        chosen = []
        for group in range(len(self.bounds.group_low)):
            members = np.flatnonzero(self.bounds.groups[rows] == group)
            if len(members) > _CANDIDATES:
                members = members[np.argpartition(keys[members], _CANDIDATES)[:_CANDIDATES]]
            chosen.append(rows[members])
        return np.concatenate(chosen)

    def _move(self, row: int, cluster: int, step: int) -> None:
        """Move a row, and keep it there for a few steps. A dummy stays where it is."""
        if row < self.n_rows:
            self.labels[row] = cluster
            self.tabu_until[row] = step + self.rng.integers(1, 5)
