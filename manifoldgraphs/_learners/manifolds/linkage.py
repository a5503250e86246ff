"""Agglomerative clustering by the mean affinity across the border between two clusters.

A spectral cut would rather halve a long curve than part it from a surface that it crosses many
times. The mean affinity across a border depends neither on the curve's length nor on the number
of crossings.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

_DOUBT = 0.01  # No affinity counts as nearer to 0 or 1, so that the clusters' sizes break ties.


class Dendrogram(NamedTuple):
    """The merges in order: a point of each of the two clusters, and what it cost to join them."""

    pairs: np.ndarray
    costs: np.ndarray

    def cut(self, count: int) -> np.ndarray:
        """Each point's cluster, at the time when `count` were left."""
        n_points = len(self.pairs) + 1
        kept = self.pairs[: n_points - count]
        forest = sparse.coo_array((np.ones(len(kept)), tuple(kept.T)), (n_points, n_points))
        return connected_components(forest, directed=False)[1]

    def count(self, most: int) -> int:
        """The number of clusters, from 2 to `most`, after which the cost rises most steeply."""
        last_first = self.costs[::-1][:most]
        rises = last_first[:-1] / last_first[1:]
        return 2 + int(rises.argmax())


def border_linkage(affinities: np.ndarray, nearness: np.ndarray) -> Dendrogram:
    """Merge the cheapest two clusters, until one is left.

    Both matrices are symmetric. The `affinities` lie between 0 and 1, and the positive `nearness`
    weighs each pair of points in the mean affinity of their clusters.
    """
    n_points = len(affinities)
    totals = affinities * nearness
    weights = nearness.copy()
    sizes = np.ones(n_points)
    is_merged = np.zeros(n_points, bool)
    costs = _merge_costs(affinities, sizes, sizes[:, None])
    np.fill_diagonal(costs, np.inf)
    partners = costs.argmin(axis=1)
    everyone = np.arange(n_points)

    pairs = []
    paid = []
    for _ in range(n_points - 1):
        kept = costs[everyone, partners].argmin()
        absorbed = partners[kept]
        pairs.append((kept, absorbed))
        paid.append(costs[kept, absorbed])

        for sums in totals, weights:
            sums[kept] += sums[absorbed]
            sums[:, kept] = sums[kept]
        sizes[kept] += sizes[absorbed]
        is_merged[absorbed] = True
        new_costs = _merge_costs(totals[kept] / weights[kept], sizes, sizes[kept])
        new_costs[is_merged] = new_costs[kept] = np.inf
        costs[kept] = costs[:, kept] = new_costs
        costs[absorbed] = costs[:, absorbed] = np.inf

        # A cluster that would now prefer the new one need not know, since the new one does.
        is_stale = ~is_merged & ((partners == kept) | (partners == absorbed))
        partners[is_stale] = costs[is_stale].argmin(axis=1)
    return Dendrogram(np.array(pairs), np.array(paid))


def _merge_costs(affinities: np.ndarray, sizes: np.ndarray, other_sizes: np.ndarray) -> np.ndarray:
    """The odds against a merge. As in Ward's method, small clusters merge more readily."""
    odds = (1 - affinities + 2 * _DOUBT) / (affinities + _DOUBT)
    return odds * np.sqrt(sizes * other_sizes / (sizes + other_sizes))
