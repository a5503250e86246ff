"""The merges, against a search of all pairs of clusters at each step."""

from itertools import combinations

import numpy as np
from sklearn.metrics import adjusted_rand_score

from manifoldgraphs._learners.manifolds.linkage import border_linkage


def test_each_merge_is_the_cheapest():
    halves = np.random.default_rng(0).uniform(0, 0.5, (2, 25, 25))
    affinities, nearness = halves + halves.transpose(0, 2, 1)
    dendrogram = border_linkage(affinities, nearness)

    def cost(pair):
        border = np.ix_(*pair)
        mean = np.average(affinities[border], weights=nearness[border])
        return (1.02 - mean) / (mean + 0.01) / np.sqrt(1 / len(pair[0]) + 1 / len(pair[1]))

    labels = np.arange(25)
    for step in range(24):
        clusters = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        kept, absorbed = min(combinations(clusters, 2), key=cost)
        labels[absorbed] = labels[kept[0]]
        assert np.isclose(dendrogram.costs[step], cost((kept, absorbed)))
        assert adjusted_rand_score(dendrogram.cut(24 - step), labels) == 1
