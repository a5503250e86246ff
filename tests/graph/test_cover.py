import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from manifoldgraphs._graph.hellinger import greedy_cover


@given(st.integers(0, 1000), st.integers(2, 12))
def test_every_point_is_a_pick_or_beside_one(seed, count):
    points = np.random.default_rng(seed).random((100, 2))
    neighbors = KDTree(points).query(points, count + 1)[1][:, 1:]
    picks = greedy_cover(neighbors, np.array([3, 4]), seed)
    assert {3, 4} <= set(picks)
    assert len(np.union1d(picks, neighbors[picks])) == 100
    assert len(picks) < 60
