"""ManifoldClustering on manifolds that cross, on plain clusters, and on many rows.

python -m benchmarks.clustering [--parts sets shapes plain large] [--rows 5000] [--seeds 3]
"""

import argparse
import resource
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.cluster import SpectralClustering
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

import manifoldgraphs as mg

from .crossing import FIRST_SEED, SETS
from .crossing_shapes import HELD_OUT, make_shape
from .protocol import draw_exactly, print_table

Maker = Callable[..., tuple[np.ndarray, ...]]

NOISE = 0.02
DIMENSIONS = {
    "dollar sign": [2, 2],
    "surface-sphere": [2, 3],
    "density change": [2, 2, 2],
    "surface-helix": [2, 1],
    "martini": [2, 1, 2, 3, 1],
    "six spokes": [1] * 6,
    "saddle and plane": [2, 2],
    "bowl on a table": [2, 2],
    "two tubes": [2, 2],
    "spiral and uneven line": [1, 1],
    "bent sheets in 5-D": [2, 2],
}
PLAIN: dict[str, Maker] = {
    "3 blobs, 100 rows": partial(datasets.make_blobs, 100),
    "4 blobs": partial(datasets.make_blobs, 1000, centers=4),
    "3 blobs of unequal spread": partial(datasets.make_blobs, 1000, cluster_std=[0.3, 1, 2]),
    "3 blobs of unequal size": partial(datasets.make_blobs, [1000, 100, 100]),
    "6 blobs in 10-D": partial(datasets.make_blobs, 1000, 10, centers=6, cluster_std=3),
    "two moons": partial(datasets.make_moons, 1000, noise=0.07),
    "digits": lambda random_state: datasets.load_digits(return_X_y=True),
}


class Result(NamedTuple):
    """Adjusted Rand indices with the count given, and whether the count and dimensions hold."""

    spectral: float
    ours: float
    finds_count: bool
    finds_dimensions: bool


def measure(X: np.ndarray, parts: np.ndarray, dimensions: list[int] | None = None) -> Result:
    count = int(parts.max()) + 1
    peer = SpectralClustering(count, affinity="nearest_neighbors", random_state=0).fit(X)
    free = mg.ManifoldClustering().fit(X)
    model = mg.ManifoldClustering(count).fit(X)
    matches = contingency_matrix(parts, model.labels_).argmax(axis=1)
    return Result(
        spectral=adjusted_rand_score(parts, peer.labels_),
        ours=adjusted_rand_score(parts, model.labels_),
        finds_count=free.n_clusters_ == count,
        finds_dimensions=model.dimensions_[matches].tolist() == dimensions,
    )


def cells(results: list[Result]) -> list[str]:
    spectral, ours, counts, dimensions = np.array(results).T
    indices = [f"{value:.2f}" for value in (spectral.mean(), ours.mean(), ours.min())]
    return [*indices, *(f"{right.sum():.0f} of {len(results)}" for right in (counts, dimensions))]


HEADER = ["SpectralClustering", "Ours", "Our worst", "Right count", "Right dimensions"]


def crossing_table(makers: dict[str, Maker], n_rows: int, seeds: range) -> None:
    rows = []
    for noise in 0, NOISE:
        for name, make in makers.items():
            samples = [make(n_rows, noise=noise, random_state=seed) for seed in seeds]
            results = [measure(X, parts, DIMENSIONS[name]) for X, _, parts in samples]
            rows.append([name, str(noise), *cells(results)])
    print_table(["Shape", "Noise", *HEADER], rows)


def plain_table(seeds: range) -> None:
    rows = []
    for name, make in PLAIN.items():
        results = [measure(*make(random_state=seed)) for seed in seeds]
        rows.append([name, *cells(results)[:-1]])
    print_table(["Data", *HEADER[:-1]], rows)


def large_table() -> None:
    X, _, parts = mg.datasets.make_surface_sphere(100_000, return_sets=True, random_state=0)
    start = time.process_time()
    labels = mg.ManifoldClustering().fit_predict(X)
    seconds = time.process_time() - start
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6

    start = time.process_time()
    mg.GraphClassifier().fit(X, draw_exactly(parts, 2, 0))
    default_seconds = time.process_time() - start
    index = adjusted_rand_score(parts, labels)
    print_table(
        ["Adjusted Rand index", "CPU seconds", "Those of GraphClassifier", "Peak, GB"],
        [[f"{index:.2f}", seconds, default_seconds, f"{gigabytes:.2f}"]],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=["large", "sets", "shapes", "plain"])
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + options.seeds)

    if "large" in options.parts:  # It comes first, since the peak is that of the whole process.
        large_table()
    if "sets" in options.parts:
        sets: dict[str, Maker] = {
            name: partial(make, return_sets=True) for name, make in SETS.items()
        }
        crossing_table(sets, options.rows, seeds)
    if "shapes" in options.parts:
        shapes: dict[str, Maker] = {
            name: partial(make_shape, name, n_features=10) for name in HELD_OUT
        }
        crossing_table(shapes, options.rows, seeds)
    if "plain" in options.parts:
        plain_table(seeds)


if __name__ == "__main__":
    main()
