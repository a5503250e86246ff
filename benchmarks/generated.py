"""Generated kinds of data on which a default can go wrong."""

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer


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


def documents(n_rows: int, n_terms: int = 50_000) -> tuple[sparse.csr_array, np.ndarray]:
    """TF-IDF of texts of 80 words by Zipf's law. In 15% of them, the topic sets the ranks."""
    rng, frequencies = np.random.default_rng(0), 1 / np.arange(1, n_terms + 1)
    y = rng.integers(20, size=n_rows)
    ranks = rng.choice(n_terms, (n_rows, 80), p=frequencies / frequencies.sum())
    topics = np.array([rng.permutation(n_terms) for _ in range(20)])
    terms = np.where(rng.random(ranks.shape) < 0.15, topics[y[:, None], ranks], ranks).ravel()
    rows = np.repeat(np.arange(n_rows), 80)
    counts = sparse.csr_array((np.ones(len(rows)), (rows, terms)), (n_rows, n_terms))
    return sparse.csr_array(TfidfTransformer().fit_transform(counts)), y


KINDS = (noisy_clusters, uneven_classes, uneven_pair, overlapping_pair)
