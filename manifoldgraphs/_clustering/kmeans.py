"""Lloyd's algorithm with an exact size-constrained assignment step."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.cluster import kmeans_plusplus

from .._inputs.blocks import one_blas_thread
from .assignment import cheapest_assignment
from .bounds import SizeBounds


class Clustering(NamedTuple):
    """Clusters, numbered in the order of their first rows."""

    labels: np.ndarray
    centers: np.ndarray
    inertia: float
    n_iter: int


def constrained_kmeans(
    X: np.ndarray,
    n_clusters: int,
    bounds: SizeBounds,
    *,
    n_init: int,
    max_iter: int,
    rng: np.random.RandomState,
) -> Clustering:
    """Return the best of `n_init` runs from k-means++ centres."""
    mean = X.mean(axis=0)
    # k-means++ measures by matrix product, which an offset breaks, and squares can overflow.
    scale = 2.0 ** int(np.frexp(abs(X - mean).max())[1])
    centred = (X - mean) / scale
    with one_blas_thread(), config_context(assume_finite=True, skip_parameter_validation=True):
        starts = [kmeans_plusplus(centred, n_clusters, random_state=rng)[0] for _ in range(n_init)]
    runs = (_lloyd(centred, start, bounds, max_iter) for start in starts)
    best = min(runs, key=lambda run: run.inertia)
    order = np.argsort(np.unique(best.labels, return_index=True)[1])
    return Clustering(
        np.argsort(order)[best.labels],
        best.centers[order] * scale + mean,
        best.inertia * scale * scale,
        best.n_iter,
    )


def _lloyd(X: np.ndarray, centers: np.ndarray, bounds: SizeBounds, max_iter: int) -> Clustering:
    rows = np.arange(len(X))
    costs = cdist(X, centers, "sqeuclidean")
    inertia, n_iter = np.inf, 0
    prices: dict[int, float] = {}
    while n_iter < max_iter:
        n_iter += 1
        labels = cheapest_assignment(costs, bounds, prices)
        members = sparse.csc_array(
            (np.ones(len(X)), labels, np.arange(len(X) + 1)),
            shape=(len(centers), len(X)),
        )
        centers = members @ X / np.bincount(labels)[:, None]
        costs = cdist(X, centers, "sqeuclidean")
        previous, inertia = inertia, float(costs[rows, labels].sum())
        if inertia >= previous * (1 - 1e-9):
            break
    return Clustering(labels, centers, inertia, n_iter)
