"""The cheapest assignment of rows to clusters under bounds on the clusters' sizes.

This is the minimum-cost flow of Bradley, Bennett and Demiriz (2000). Rows flow into a
cell (one for each group of rows and cluster), on into the cluster, and then into a
sink. The rows are not nodes of the network: an arc between two cells stands for the row
that is cheapest to move between them, so a shortest path costs little to find.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.optimize import linear_sum_assignment

from .bounds import SizeBounds

_NO_ARC = 2**61  # Two of them still add up within int64.
_MAX_PRICE_SWEEPS = 20  # Prices only give a start, so they need not settle.


@dataclass
class _Quota:
    """An arc that carries `low` to `high` of `rows`: those put in `cluster`."""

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
        """Return the flow nearest to the count that is optimal at the price."""
        if self.price:
            return self.low if self.price > 0 else self.high
        return min(max(self.count(labels), self.low), self.high)


def cheapest_assignment(
    costs: np.ndarray, bounds: SizeBounds, prices: dict[int, float] | None = None
) -> np.ndarray:
    """Return each row's cluster, with the least total of the rows-by-clusters `costs`.

    The bounds must be feasible. `prices` is filled in, and speeds up a later call with like costs.
    """
    n_clusters = costs.shape[1]
    plain = costs.argmin(axis=1)
    if bounds.hold(plain, n_clusters):
        return plain

    regrets = costs - costs.min(axis=1, keepdims=True)
    if (matched := match_to_slots(regrets, bounds)) is not None:
        return matched

    # Sums of integers are exact, so rounding cannot make a cycle look negative.
    n_nodes = (len(bounds.group_low) + 1) * n_clusters + 1
    span, steps = regrets.max() or 1.0, 2**53 // n_nodes
    regrets = (regrets / span * steps).astype(np.int64)
    quotas = _make_quotas(n_clusters, bounds)
    prices = {} if prices is None else prices
    for position, price in prices.items():
        quotas[position].price = int(np.clip(price / span, -1, 1) * steps)
    labels = _estimate_prices(regrets, quotas)
    prices.update(enumerate(quota.price / steps * span for quota in quotas))
    if _gap(quotas, labels) > _gap(unpriced := _make_quotas(n_clusters, bounds), plain):
        # Clusters that bid for the same rows can leave more to move than no prices would.
        labels, quotas = plain, unpriced
        prices.clear()
    return _augment(regrets, labels, bounds.groups, quotas, n_nodes)


def _gap(quotas: list[_Quota], labels: np.ndarray) -> int:
    """How many rows must move for every quota to get the flow that its price allows."""
    return sum(abs(quota.allowed_flow(labels) - quota.count(labels)) for quota in quotas)


def _make_quotas(n_clusters: int, bounds: SizeBounds) -> list[_Quota]:
    """Number the nodes cells first, then clusters, then the sink, and join them."""
    n_cells = len(bounds.group_low) * n_clusters
    sink, unbounded = n_cells + n_clusters, len(bounds.groups)
    quotas = []
    for group, low in enumerate(bounds.group_low):
        members = bounds.groups == group
        rows = slice(None) if members.all() else np.flatnonzero(members)
        quotas += [
            _Quota(group * n_clusters + c, n_cells + c, rows, c, low, unbounded)
            for c in range(n_clusters)
        ]
    return quotas + [
        _Quota(n_cells + c, sink, slice(None), c, int(bounds.low[c]), int(bounds.high[c]))
        for c in range(n_clusters)
    ]


def _estimate_prices(regrets: np.ndarray, quotas: list[_Quota]) -> np.ndarray:
    """Price the quotas by dual coordinate ascent; return the choices at those prices.

    Any prices are a valid start for `_augment`. Good ones leave it few rows to move.
    """
    priced = regrets.copy(order="F")  # A minimum over a few columns is far quicker so.
    for quota in quotas:
        priced[quota.rows, quota.cluster] -= quota.price
    labels = priced.argmin(axis=1)
    previous = np.inf
    for _ in range(_MAX_PRICE_SWEEPS):
        gaps = [abs(q.allowed_flow(labels) - q.count(labels)) for q in quotas]
        if not priced.shape[1] < sum(gaps) < previous:
            break
        previous = sum(gaps)
        for quota in (q for q, gap in zip(quotas, gaps, strict=True) if gap):
            others = np.array(priced[quota.rows], order="F")
            own = others[:, quota.cluster] + quota.price
            others[:, quota.cluster] = _NO_ARC
            margins = own - others.min(axis=1)  # The price at which a row comes over.
            count, price = np.count_nonzero(margins < 0), 0
            if count < quota.low:
                price = int(np.partition(margins, quota.low - 1)[quota.low - 1]) + 1
            elif count > quota.high:
                price = int(np.partition(margins, quota.high)[quota.high])
            priced[quota.rows, quota.cluster] = own - price
            quota.price = price
        labels = priced.argmin(axis=1)
    return labels


def _augment(
    regrets: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    quotas: list[_Quota],
    n_nodes: int,
) -> np.ndarray:
    """Send surplus rows along successive shortest paths until every node balances."""
    n_clusters = regrets.shape[1]
    n_cells = n_nodes - n_clusters - 1
    cells = groups * n_clusters + labels
    surplus = np.bincount(cells, minlength=n_nodes)
    surplus[-1] = -len(labels)
    for quota in quotas:
        quota.flow = quota.allowed_flow(labels)
        surplus[quota.tail] -= quota.flow
        surplus[quota.head] += quota.flow
    quota_of = {(quota.tail, quota.head): quota for quota in quotas}
    arcs = np.full((n_nodes, n_nodes), _NO_ARC, dtype=np.int64)

    def moves(cell: int) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(cells == cell)
        own = regrets[rows]
        return rows, own - own[:, [cell % n_clusters]]

    changed, crossed = list(range(n_cells)), [(quota, 0) for quota in quotas]
    while surplus.any():
        for cell in changed:
            first = cell - cell % n_clusters
            cheapest = moves(cell)[1].min(axis=0, initial=_NO_ARC)
            arcs[cell, first : first + n_clusters] = cheapest
        for quota, _ in crossed:
            arcs[quota.tail, quota.head] = 0 if quota.flow < quota.high else _NO_ARC
            arcs[quota.head, quota.tail] = 0 if quota.flow > quota.low else _NO_ARC
        path = _shortest_path(arcs, surplus)

        # Rows that tie, as duplicates do, move together.
        amount = min(surplus[path[0]], -surplus[path[-1]])
        movers, crossed = [], []
        for tail, head in pairwise(path):
            if (tail, head) in quota_of:
                quota = quota_of[tail, head]
                amount = min(amount, quota.high - quota.flow)
                crossed.append((quota, 1))
            elif (head, tail) in quota_of:
                quota = quota_of[head, tail]
                amount = min(amount, quota.flow - quota.low)
                crossed.append((quota, -1))
            else:
                rows, extra = moves(tail)
                rows = rows[extra[:, head % n_clusters] == arcs[tail, head]]
                amount = min(amount, len(rows))
                movers.append((rows, head))
        for quota, direction in crossed:
            quota.flow += direction * amount
        for rows, head in movers:
            cells[rows[:amount]] = head
        surplus[path[0]] -= amount
        surplus[path[-1]] += amount
        changed = [node for node in path if node < n_cells]
    return cells % n_clusters


def _shortest_path(arcs: np.ndarray, surplus: np.ndarray) -> list[int]:
    """Find, by Bellman-Ford, the shortest path from any surplus to any deficit."""
    nodes, active = np.arange(len(arcs)), np.flatnonzero(surplus > 0)
    distances = np.where(surplus > 0, 0, _NO_ARC)
    previous = np.full(len(arcs), -1)
    while len(active):
        offers = distances[active, None] + arcs[active]
        tails = offers.argmin(axis=0)
        best = offers[tails, nodes]
        improved = (best < distances) & (best < _NO_ARC // 2)
        distances[improved], previous[improved] = best[improved], active[tails[improved]]
        active = np.flatnonzero(improved)
    deficits = np.flatnonzero((surplus < 0) & (distances < _NO_ARC))
    if not len(deficits):
        raise ValueError("No assignment meets the bounds on the clusters' sizes.")
    path = [int(deficits[distances[deficits].argmin()])]
    while previous[path[-1]] >= 0:
        path.append(int(previous[path[-1]]))
    return path[::-1]


_MOST_ROWS = 10  # Places a cluster, on average. From about here the flow is faster.
_MOST_CELLS = 2**25  # 270 MB of costs. Ctrl-C has to wait for the matching to end.


def match_to_slots(regrets: np.ndarray, bounds: SizeBounds) -> np.ndarray | None:
    """Each row's cluster, or None if this way does not suit. Each row's least regret is 0."""
    n_rows, n_clusters = regrets.shape
    labels = regrets.argmin(axis=1)
    # If no cluster is too large, only the places that must be filled need a row.
    crowded = (np.bincount(labels, minlength=n_clusters) > bounds.high).any()
    counts = np.minimum(bounds.high, bounds.low + n_rows - bounds.low.sum())
    counts = counts if crowded else bounds.low
    n_slots = counts.sum()
    if any(bounds.group_low) or n_slots > _MOST_ROWS * n_clusters or n_slots * n_rows > _MOST_CELLS:
        return None
    clusters = np.repeat(np.arange(n_clusters), counts)
    costs = (regrets / (regrets.max() or 1.0))[:, clusters]
    if n_slots > n_rows:
        # A spare place costs more than any chain of moves that would fill a needed one.
        places = np.arange(n_slots) - (np.cumsum(counts) - counts)[clusters]
        costs += n_clusters * (places >= bounds.low[clusters])
    rows, slots = linear_sum_assignment(costs)
    labels[rows] = clusters[slots]
    return labels if bounds.hold(labels, n_clusters) else None
