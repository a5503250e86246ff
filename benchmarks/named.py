"""The named methods against GraphLearning, and ConstrainedKMeans against k-means-constrained."""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import make_blobs
from sklearn.neighbors import NearestNeighbors

import manifoldgraphs as mg

from .protocol import draw_labels, error, load, print_table

SETS = ("usps_test", "mfeat", "usps_train", "mnist_test")


def race(calls: list[Callable[[], Any]], repeats: int) -> tuple[list[Any], float]:
    """The two calls' results, and the ratio of their least CPU times. They run in turn."""
    seconds, results = np.empty((repeats, 2)), [None, None]
    for repeat, side in np.ndindex(seconds.shape):
        start = time.process_time()
        results[side] = calls[side]()
        seconds[repeat, side] = time.process_time() - start
    ours, theirs = seconds.min(axis=0)
    return results, ours / theirs


def methods(folder: Path) -> None:
    """On GraphLearning's own graph of 10 neighbours, with 3 labels a class."""
    import graphlearning as gl

    rows = []
    for name in SETS:
        X, y = load(folder, name)
        X = X.astype(np.float64)
        found = NearestNeighbors(n_neighbors=11).fit(X).kneighbors(X)[::-1]
        weights, given = gl.weightmatrix.knn(None, 10, knn_data=found), draw_labels(y, 3, 0)
        known, prior = np.flatnonzero(given >= 0), np.bincount(y) / len(y)
        peers = {
            "wnll": partial(gl.ssl.laplace, weights, reweighting="wnll"),
            "mbo": partial(gl.ssl.poisson_mbo, weights, prior),
            "p_laplace": partial(gl.ssl.plaplace, weights),
        }
        for method, peer in peers.items():
            shares = dict(enumerate(prior)) if method == "mbo" else None
            calls = [
                partial(mg.propagate, weights, given, method, class_prior=shares, n_jobs=1),
                lambda peer=peer, known=known, y=y: peer().fit_predict(known, y[known]),
            ]
            (ours, theirs), ratio = race(calls, 1 if method == "mbo" else 7)
            errors = error(ours.labels, y, given), error(theirs, y, given)
            rows.append(
                [method, name, 100 * np.mean(ours.labels == theirs), *errors, f"{ratio:.2f}"]
            )
    header = ["Method", "Set", "Same label, %", "Our error, %", "Their error, %", "Time ratio"]
    print_table(header, sorted(rows, key=lambda row: row[0]))


def kmeans() -> None:
    """Equal clusters of Gaussian blobs, from the same count of starts."""
    from k_means_constrained import KMeansConstrained

    rows = []
    for n_rows, n_clusters in (1_200, 400), (15_000, 10):
        X, size = (
            make_blobs(n_rows, 8, centers=10, cluster_std=4, random_state=0)[0],
            n_rows // n_clusters,
        )
        models = [
            kind(n_clusters, size, size, n_init=3, random_state=0)
            for kind in (mg.ConstrainedKMeans, KMeansConstrained)
        ]
        (ours, theirs), ratio = race([partial(model.fit, X) for model in models], 1)
        rows.append([n_rows, n_clusters, f"{ours.inertia_ / theirs.inertia_:.3f}", f"{ratio:.2f}"])
    print_table(["Rows", "Clusters", "Inertia ratio", "Time ratio"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["methods", "kmeans"])
    parser.add_argument("data", type=Path, nargs="?", help="for methods, the folder of .npz sets")
    arguments = parser.parse_args()
    if arguments.what == "kmeans":
        kmeans()
    elif arguments.data is None:
        parser.error("methods needs the folder of .npz sets")
    else:
        with warnings.catch_warnings(action="ignore"):
            methods(arguments.data)


if __name__ == "__main__":
    main()
