"""Generated kinds of data on which a default can go wrong."""

import numpy as np


def noisy_clusters(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Five Gaussian clusters in 5 dimensions, among 200 more of noise."""
    rng = np.random.default_rng(seed)
    y = rng.integers(5, size=2000)
    X = rng.standard_normal((2000, 205))
    X[:, :5] += 4 * np.eye(5)[y]
    return X, y


def uneven_classes(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Five touching Gaussian clusters in 10 dimensions, with sizes from 1 to 5."""
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(5), 130 * np.arange(1, 6))
    return rng.standard_normal((len(y), 10)) + 3.5 * np.eye(10)[y], y


def uneven_pair(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Two touching Gaussian clusters in the plane, one five times the size of the other."""
    rng = np.random.default_rng(seed)
    y = np.repeat([0, 1], [300, 1500])
    return rng.standard_normal((len(y), 2)) + np.outer(y, [4, 0]), y


def overlapping_pair(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Two Gaussian classes in 5 dimensions, two deviations apart."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=2000)
    return rng.standard_normal((2000, 5)) + np.outer(y, [2, 0, 0, 0, 0]), y


KINDS = (noisy_clusters, uneven_classes, uneven_pair, overlapping_pair)
