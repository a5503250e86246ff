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


def rare_class(seed: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian cloud of 2,000 rows, of which 20 are moved by six deviations."""
    y = np.repeat([0, 1], [1980, 20])
    X = np.random.default_rng(seed).standard_normal((2000, n_columns))
    X[:, 0] += 6 * y
    return X, y


def network(
    homophily: float, signal: float, shares: tuple[float, ...] = (1, 1, 1, 1), seed: int = 0
) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """Links, features and classes of 2,000 nodes, with six links a node.

    A share `homophily` of the links stay within a class. In 50 features of unit noise, each class
    is moved by `signal` along an axis of its own.
    """
    rng, n_nodes = np.random.default_rng(seed), 2000
    y = rng.choice(len(shares), n_nodes, p=np.divide(shares, sum(shares)))
    sources = np.repeat(np.arange(n_nodes), 3)
    within = rng.random(len(sources)) < homophily
    targets = [
        rng.choice(np.flatnonzero((y == y[node]) == stays))
        for node, stays in zip(sources, within, strict=True)
    ]
    links = sparse.csr_array((np.ones(len(sources)), (sources, targets)), (n_nodes, n_nodes))
    return links + links.T, rng.standard_normal((n_nodes, 50)) + signal * np.eye(50)[y], y


def many_classes(n_rows: int, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian classes in 32 columns, each of which touches a few others."""
    rng = np.random.default_rng(0)
    y = rng.permutation(n_rows) % n_classes
    return rng.standard_normal((n_rows, 32)) + 1.1 * rng.standard_normal((n_classes, 32))[y], y


def ten_classes(kind: str, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """32 columns of float32, made in blocks so that they take no memory but their own."""
    shape, rng = np.random.default_rng(0), np.random.default_rng(1)
    dimension = 32 if kind == "Gaussian" else 8
    centres, mixing = 2 * shape.normal(size=(10, dimension)), shape.normal(size=(dimension, 32))
    X, y = np.empty((n_rows, 32), np.float32), rng.integers(10, size=n_rows)
    for start in range(0, n_rows, 50_000):
        codes = y[start : start + 50_000]
        rows = rng.normal(size=(len(codes), dimension)) + centres[codes]
        if kind == "swiss roll":
            turn = 1.5 * np.pi * (1 + (codes + rng.random(len(codes))) / 5)
            roll = [turn * np.cos(turn), 21 * rng.random(len(codes)), turn * np.sin(turn)]
            rows = np.column_stack(roll) @ np.linalg.qr(mixing[:3].T)[0].T
        elif dimension < 32:
            rows = np.tanh(rows @ mixing / 6) + rng.normal(scale=0.02, size=(len(codes), 32))
        X[start : start + 50_000] = rows
    return X, y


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
