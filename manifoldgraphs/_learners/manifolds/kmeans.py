"""Lloyd's algorithm with a size-constrained assignment step."""

from collections.abc import Callable
from functools import partial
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
    """Return the best of `n_init` runs from k-means++ centres."""
    mean = X.mean(axis=0)
    # k-means++ measures by matrix product, which an offset breaks, and squares can overflow.
    scale = 2.0 ** int(np.frexp(abs(X - mean).max())[1])
    centred, kinds = (X - mean) / scale, bounds.kinds()
    seed = partial(kmeans_plusplus, sample_weight=bounds.weights, random_state=rng)
    with one_blas_thread(), config_context(assume_finite=True, skip_parameter_validation=True):
        starts = [seed(centred, n_clusters)[0] for _ in range(n_init)]
        if kinds.any():
            starts = [_suited_order(centred, start, bounds) for start in starts]
        runs = filter(None, (_lloyd(centred, start, bounds, max_iter) for start in starts))
        best = min(runs, key=lambda run: run.inertia, default=None)
    if best is None:
        raise ValueError(
            f"None of {n_init} runs found clusters whose total sample_weight meets the bounds, and "
            "there may be none. Widen size_min and size_max, or raise n_init."
        )
    order = np.empty(n_clusters, np.intp)
    first_rows = np.unique(best.labels, return_index=True)[1]
    order[np.argsort(kinds, kind="stable")] = np.lexsort((first_rows, kinds))
    return Clustering(
        np.argsort(order)[best.labels],
        best.centers[order] * scale + mean,
        best.inertia * scale * scale,
        best.n_iter,
    )


def _suited_order(X: np.ndarray, centers: np.ndarray, bounds: SizeBounds) -> np.ndarray:
    """Give each cluster the centre whose own rows come closest to its bounds."""
    nearest = cdist(X, centers, "sqeuclidean").argmin(axis=1)
    sizes = np.bincount(nearest, bounds.weights, len(centers))
    misses = (sizes - sizes.clip(bounds.low[:, None], bounds.high[:, None])) / sizes.sum()
    return centers[linear_sum_assignment(misses**2)[1]]


def _lloyd(
    X: np.ndarray, centers: np.ndarray, bounds: SizeBounds, max_iter: int
) -> Clustering | None:
    """One run, or None if its first step cannot meet the bounds."""
    assign: Callable[[np.ndarray], np.ndarray | None]
    if bounds.weights is None:
        weights, assign = np.ones(len(X)), partial(cheapest_assignment, bounds=bounds, prices={})
    else:
        weights, prices = bounds.weights, np.zeros(len(centers))
        assign = partial(weighted_assignment, bounds=bounds, prices=prices)
    rows, best = np.arange(len(X)), None
    costs = cdist(X, centers, "sqeuclidean")
    for n_iter in range(1, max_iter + 1):
        if (labels := assign(costs)) is None:
            break
        members = sparse.csc_array(
            (weights, labels, np.arange(len(X) + 1)), shape=(len(centers), len(X))
        )
        centers = members @ X / np.bincount(labels, weights)[:, None]
        costs = cdist(X, centers, "sqeuclidean")
        run = Clustering(labels, centers, float((weights * costs[rows, labels]).sum()), n_iter)
        if best and run.inertia >= best.inertia * (1 - 1e-9):
            # With weights a step is not exact, and may do harm.
            return run if run.inertia <= best.inertia else best._replace(n_iter=n_iter)
        best = run
    return best
