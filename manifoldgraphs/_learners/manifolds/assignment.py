"""The cheapest assignment of rows to clusters under bounds on the clusters' sizes.

This is the minimum-cost flow of Bradley, Bennett and Demiriz (2000). Rows flow into a cell (one
for each group of rows and cluster), on into the cluster, and then into a sink. The rows are not
nodes of the network: an arc between two cells stands for the row that is cheapest to move between
them, so a shortest path costs little to find.

A row's *regret* for a cluster is its cost there, less its cost in its cheapest cluster.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.optimize import linear_sum_assignment

from .bounds import SizeBounds

_NO_ARC = 2**61  # Two such costs still add up within int64.
_MAX_PRICE_SWEEPS = 20  # Prices only give a start, so they need not settle.

_MOST_SLOTS = 10  # With more rows than this in an average cluster, the flow beats a matching.
_MOST_CELLS = 2**25  # A matching's costs then take 270 MB, and Ctrl-C has to wait for it to end.


@dataclass
class _Quota:
    """An arc that carries `low` to `high` of `rows`: those put in `cluster`.

    Its `price` is a discount on the cluster for those rows: positive to meet the lower bound, and
    negative to meet the upper one.
    """

    tail: int
    head: int
    rows: np.ndarray | slice
    cluster: int
    low: int
    high: int
    price: int = 0
    flow: int = 0

    def count(self, labels: np.ndarray) -> int:
        return int(np.count_nonzero(labels[self.rows] == self.cluster))

    def allowed_flow(self, labels: np.ndarray) -> int:
        """The flow nearest to the count that is optimal at the price."""
        if self.price > 0:
            return self.low
        if self.price < 0:
            return self.high
        return min(max(self.count(labels), self.low), self.high)

    def gap(self, labels: np.ndarray) -> int:
        """How many rows must move for it to get the allowed flow."""
        return abs(self.allowed_flow(labels) - self.count(labels))


def cheapest_assignment(
    costs: np.ndarray, bounds: SizeBounds, prices: dict[int, float] | None = None
) -> np.ndarray:
    """Each row's cluster, with the least total of the rows-by-clusters `costs`.

    The bounds must be feasible. `prices` is filled in, and speeds up a later call with like costs.
    """
    n_clusters = costs.shape[1]
    cheapest = costs.argmin(axis=1)
    if bounds.hold(cheapest, n_clusters):
        return cheapest

    regrets = costs - costs.min(axis=1, keepdims=True)
    matched = _match_to_slots(regrets, bounds)
    if matched is not None:
        return matched

    # Sums of integers are exact, so rounding cannot make a cycle look negative.
    n_nodes = (len(bounds.group_low) + 1) * n_clusters + 1
    largest = regrets.max() or 1.0
    resolution = 2**53 // n_nodes
    regrets = (regrets / largest * resolution).astype(np.int64)

    if prices is None:
        prices = {}
    quotas = _make_quotas(n_clusters, bounds)
    for number, price in prices.items():
        quotas[number].price = int(np.clip(price / largest, -1, 1) * resolution)
    labels = _estimate_prices(regrets, quotas)
    for number, quota in enumerate(quotas):
        prices[number] = quota.price / resolution * largest

    # Clusters that bid for the same rows can leave more to move than no prices would.
    unpriced = _make_quotas(n_clusters, bounds)
    if _gap(quotas, labels) > _gap(unpriced, cheapest):
        labels = cheapest
        quotas = unpriced
        prices.clear()
    return _Flow(regrets, labels, bounds.groups, quotas, n_nodes).balance()


def _match_to_slots(regrets: np.ndarray, bounds: SizeBounds) -> np.ndarray | None:
    """For many small clusters, match rows to places in them. None if this way does not suit."""
    n_rows, n_clusters = regrets.shape
    labels = regrets.argmin(axis=1)
    # If no cluster is too large, only the places that must be filled need a row.
    slot_counts = bounds.low
    if (np.bincount(labels, minlength=n_clusters) > bounds.high).any():
        n_spare_rows = n_rows - bounds.low.sum()
        slot_counts = np.minimum(bounds.high, bounds.low + n_spare_rows)
    n_slots = slot_counts.sum()
    if (
        any(bounds.group_low)
        or n_slots > _MOST_SLOTS * n_clusters
        or n_slots * n_rows > _MOST_CELLS
    ):
        return None

    clusters = np.repeat(np.arange(n_clusters), slot_counts)
    largest = regrets.max() or 1.0
    costs = (regrets / largest)[:, clusters]
    if n_slots > n_rows:
        # A spare place costs more than any chain of moves that would fill a needed one.
        first_slots = np.cumsum(slot_counts) - slot_counts
        is_spare = np.arange(n_slots) - first_slots[clusters] >= bounds.low[clusters]
        costs += n_clusters * is_spare
    rows, slots = linear_sum_assignment(costs)
    labels[rows] = clusters[slots]
    if not bounds.hold(labels, n_clusters):
        return None
    return labels


def _gap(quotas: list[_Quota], labels: np.ndarray) -> int:
    return sum(quota.gap(labels) for quota in quotas)


def _make_quotas(n_clusters: int, bounds: SizeBounds) -> list[_Quota]:
    """Number the nodes cells first, then clusters, then the sink, and join them."""
    n_rows = len(bounds.groups)
    n_cells = len(bounds.group_low) * n_clusters
    sink = n_cells + n_clusters
    quotas = []
    for group, low in enumerate(bounds.group_low):
        is_member = bounds.groups == group
        rows = slice(None) if is_member.all() else np.flatnonzero(is_member)
        for cluster in range(n_clusters):
            cell = group * n_clusters + cluster
            quotas.append(_Quota(cell, n_cells + cluster, rows, cluster, low, n_rows))
    for cluster in range(n_clusters):
        low = int(bounds.low[cluster])
        high = int(bounds.high[cluster])
        quotas.append(_Quota(n_cells + cluster, sink, slice(None), cluster, low, high))
    return quotas


def _estimate_prices(regrets: np.ndarray, quotas: list[_Quota]) -> np.ndarray:
    """Price the quotas by dual coordinate ascent, and return each row's choice at those prices.

    Any prices are a valid start for the flow. Good ones leave it few rows to move.
    """
    n_clusters = regrets.shape[1]
    priced = regrets.copy(order="F")  # A minimum over a few columns is far quicker in this order.
    for quota in quotas:
        priced[quota.rows, quota.cluster] -= quota.price
    labels = priced.argmin(axis=1)

    previous_gap = np.inf
    for _ in range(_MAX_PRICE_SWEEPS):
        gaps = [quota.gap(labels) for quota in quotas]
        if sum(gaps) <= n_clusters or sum(gaps) >= previous_gap:
            break
        previous_gap = sum(gaps)
        for quota, gap in zip(quotas, gaps, strict=True):
            if gap:
                _reprice(quota, priced)
        labels = priced.argmin(axis=1)
    return labels


def _reprice(quota: _Quota, priced: np.ndarray) -> None:
    """Give a quota the price nearest zero that meets its bounds, and update the `priced` costs."""
    rivals = np.array(priced[quota.rows], order="F")
    unpriced = rivals[:, quota.cluster] + quota.price
    rivals[:, quota.cluster] = _NO_ARC
    margins = unpriced - rivals.min(axis=1)  # A row joins once the price passes its margin.

    count = np.count_nonzero(margins < 0)
    if count < quota.low:
        quota.price = int(np.partition(margins, quota.low - 1)[quota.low - 1]) + 1
    elif count > quota.high:
        quota.price = int(np.partition(margins, quota.high)[quota.high])
    else:
        quota.price = 0
    priced[quota.rows, quota.cluster] = unpriced - quota.price


class _Flow:
    """The residual network, in which surplus rows are sent along successive shortest paths."""

    def __init__(
        self,
        regrets: np.ndarray,
        labels: np.ndarray,
        groups: np.ndarray,
        quotas: list[_Quota],
        n_nodes: int,
    ) -> None:
        self.regrets = regrets
        self.n_clusters = regrets.shape[1]
        self.n_cells = n_nodes - self.n_clusters - 1
        self.cells = groups * self.n_clusters + labels
        self.quotas = {(quota.tail, quota.head): quota for quota in quotas}
        self.arcs = np.full((n_nodes, n_nodes), _NO_ARC, dtype=np.int64)

        self.surplus = np.bincount(self.cells, minlength=n_nodes)
        self.surplus[-1] = -len(labels)
        for quota in quotas:
            quota.flow = quota.allowed_flow(labels)
            self.surplus[quota.tail] -= quota.flow
            self.surplus[quota.head] += quota.flow
            self._update_quota_arcs(quota)

    def balance(self) -> np.ndarray:
        """Move rows until no node has a surplus, and return each row's cluster."""
        changed_cells = list(range(self.n_cells))
        while self.surplus.any():
            for cell in changed_cells:
                self._update_cell_arcs(cell)
            path = _shortest_path(self.arcs, self.surplus)
            self._send(path)
            changed_cells = [node for node in path if node < self.n_cells]
        return self.cells % self.n_clusters

    def _send(self, path: list[int]) -> None:
        """Send as many rows as the path can take. Rows that tie, as copies do, move together."""
        amount = min(self.surplus[path[0]], -self.surplus[path[-1]])
        forward = []
        backward = []
        movers = {}
        for tail, head in pairwise(path):
            if (tail, head) in self.quotas:
                quota = self.quotas[tail, head]
                forward.append(quota)
                capacity = quota.high - quota.flow
            elif (head, tail) in self.quotas:
                quota = self.quotas[head, tail]
                backward.append(quota)
                capacity = quota.flow - quota.low
            else:
                rows = np.flatnonzero(self.cells == tail)
                costs = self._moving_costs(rows, tail)[:, head % self.n_clusters]
                movers[head] = rows[costs == self.arcs[tail, head]]
                capacity = len(movers[head])
            amount = min(amount, capacity)

        for quota in forward:
            quota.flow += amount
            self._update_quota_arcs(quota)
        for quota in backward:
            quota.flow -= amount
            self._update_quota_arcs(quota)
        for cell, rows in movers.items():
            self.cells[rows[:amount]] = cell
        self.surplus[path[0]] -= amount
        self.surplus[path[-1]] += amount

    def _moving_costs(self, rows: np.ndarray, cell: int) -> np.ndarray:
        """What it costs to move each of a cell's `rows` to each cluster."""
        regrets = self.regrets[rows]
        return regrets - regrets[:, [cell % self.n_clusters]]

    def _update_cell_arcs(self, cell: int) -> None:
        costs = self._moving_costs(np.flatnonzero(self.cells == cell), cell)
        first_of_group = cell - cell % self.n_clusters
        cells_of_group = slice(first_of_group, first_of_group + self.n_clusters)
        self.arcs[cell, cells_of_group] = costs.min(axis=0, initial=_NO_ARC)

    def _update_quota_arcs(self, quota: _Quota) -> None:
        self.arcs[quota.tail, quota.head] = 0 if quota.flow < quota.high else _NO_ARC
        self.arcs[quota.head, quota.tail] = 0 if quota.flow > quota.low else _NO_ARC


def _shortest_path(arcs: np.ndarray, surplus: np.ndarray) -> list[int]:
    """The shortest path from any surplus to any deficit, by the Bellman-Ford algorithm."""
    nodes = np.arange(len(arcs))
    distances = np.where(surplus > 0, 0, _NO_ARC)
    predecessors = np.full(len(arcs), -1)
    active = np.flatnonzero(surplus > 0)
    while len(active):
        offers = distances[active, None] + arcs[active]
        tails = offers.argmin(axis=0)
        best_offers = offers[tails, nodes]
        improved = (best_offers < distances) & (best_offers < _NO_ARC // 2)
        distances[improved] = best_offers[improved]
        predecessors[improved] = active[tails[improved]]
        active = np.flatnonzero(improved)

    deficits = np.flatnonzero((surplus < 0) & (distances < _NO_ARC))
    if not len(deficits):
        raise ValueError("No assignment meets the bounds on the clusters' sizes.")
    path = [int(deficits[distances[deficits].argmin()])]
    while predecessors[path[-1]] >= 0:
        path.append(int(predecessors[path[-1]]))
    return path[::-1]
