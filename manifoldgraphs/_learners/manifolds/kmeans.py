"""Constrained k-means (Bradley, Bennett and Demiriz, 2000).

It is Lloyd's algorithm, with an assignment step that keeps the clusters' sizes within bounds.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.cluster import kmeans_plusplus

from ..._utils.blocks import one_blas_thread
from .assignment import cheapest_assignment
from .bounds import SizeBounds
from .weighted import weighted_assignment


class Clustering(NamedTuple):
    """Clusters. Those that have the same bounds are numbered in the order of their first rows."""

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
    """The best of `n_init` runs from k-means++ centres."""
    # k-means++ measures by matrix product, which an offset breaks, and squares can overflow. So
    # the rows are centred, and divided by a power of 2, which rounds nothing.
    mean = X.mean(axis=0)
    _, exponent = np.frexp(abs(X - mean).max())
    scale = 2.0 ** int(exponent)
    points = (X - mean) / scale
    kinds = bounds.kinds()

    best = None
    with one_blas_thread(), config_context(assume_finite=True, skip_parameter_validation=True):
        for _ in range(n_init):
            centers, _rows = kmeans_plusplus(
                points, n_clusters, sample_weight=bounds.weights, random_state=rng
            )
            if kinds.any():
                centers = _matched_to_bounds(points, centers, bounds)
            run = _lloyd(points, centers, bounds, max_iter)
            if run is not None and (best is None or run.inertia < best.inertia):
                best = run
    if best is None:
        raise ValueError(
            f"None of {n_init} runs found clusters whose total sample_weight meets the bounds, and "
            "there may be none. Widen size_min and size_max, or raise n_init."
        )

    # Clusters with the same bounds trade numbers, so that they come in the order of their rows.
    _, first_rows = np.unique(best.labels, return_index=True)
    old_numbers = np.empty(n_clusters, np.intp)
    old_numbers[np.argsort(kinds, kind="stable")] = np.lexsort((first_rows, kinds))
    new_numbers = np.argsort(old_numbers)
    return Clustering(
        labels=new_numbers[best.labels],
        centers=best.centers[old_numbers] * scale + mean,
        inertia=best.inertia * scale * scale,
        n_iter=best.n_iter,
    )


def _matched_to_bounds(X: np.ndarray, centers: np.ndarray, bounds: SizeBounds) -> np.ndarray:
    """Give each cluster the centre whose own rows come closest to its bounds."""
    nearest = cdist(X, centers, "sqeuclidean").argmin(axis=1)
    sizes = np.bincount(nearest, bounds.weights, len(centers))
    allowed_sizes = sizes.clip(bounds.low[:, None], bounds.high[:, None])
    misses = (sizes - allowed_sizes) / sizes.sum()
    _, order = linear_sum_assignment(misses**2)
    return centers[order]


def _lloyd(
    X: np.ndarray, centers: np.ndarray, bounds: SizeBounds, max_iter: int
) -> Clustering | None:
    """One run, or None if its first step cannot meet the bounds."""
    n_rows = len(X)
    n_clusters = len(centers)
    weights = np.ones(n_rows) if bounds.weights is None else bounds.weights
    # Each assignment starts from the prices that the one before it found.
    quota_prices: dict[int, float] = {}
    cluster_prices = np.zeros(n_clusters)

    best = None
    costs = cdist(X, centers, "sqeuclidean")
    for n_iter in range(1, max_iter + 1):
        labels: np.ndarray | None
        if bounds.weights is None:
            labels = cheapest_assignment(costs, bounds, quota_prices)
        else:
            labels = weighted_assignment(costs, bounds, cluster_prices)
        if labels is None:
            break

        members = sparse.csc_array((weights, labels, np.arange(n_rows + 1)), (n_clusters, n_rows))
        centers = members @ X / np.bincount(labels, weights)[:, None]
        costs = cdist(X, centers, "sqeuclidean")
        inertia = float((weights * costs[np.arange(n_rows), labels]).sum())
        run = Clustering(labels, centers, inertia, n_iter)

        if best is not None and inertia > best.inertia:
            # With weights the assignment is not exact, so a step may do harm.
            return best._replace(n_iter=n_iter)
        if best is not None and inertia >= best.inertia * (1 - 1e-9):
            return run
        best = run
    return best
