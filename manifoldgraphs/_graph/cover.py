"""An approximate cover: a subset of the points that follows their density."""

import numpy as np


def greedy_cover(neighbors: np.ndarray, keep: np.ndarray, seed: int) -> np.ndarray:
    """Visit the points in random order; pick each that no earlier pick has as a neighbour.

    Returns the sorted picks, with the points in `keep` added.
    """
    covered = np.zeros(len(neighbors), dtype=bool)
    picks = []
    for point in np.random.default_rng(seed).permutation(len(neighbors)).tolist():
        if not covered[point]:
            picks.append(point)
            covered[neighbors[point]] = True
    return np.union1d(picks, keep).astype(np.intp)
