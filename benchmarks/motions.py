"""Motion segmentation on sequences of Hopkins 155, and generated unions of flat subspaces.

python -m benchmarks.motions DATA [--parts motions generated] [--draws 3]
"""

import argparse
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import SpectralClustering
from sklearn.metrics.cluster import contingency_matrix

import manifoldgraphs as mg

from .protocol import draw_exactly, error, print_table


class Flats(NamedTuple):
    """A union of subspaces. The `noise` is a share of a row's distance from its flat's centre."""

    dimensions: tuple[int, ...]
    n_columns: int
    n_rows: int
    noise: float
    is_affine: bool = False


GENERATED = {
    "3 of 4 dimensions in 30": Flats((4, 4, 4), 30, 600, 0.05),
    "The same, affine": Flats((4, 4, 4), 30, 600, 0.05, is_affine=True),
    "The same, without noise": Flats((4, 4, 4), 30, 600, 0),
    "The same, with noise of 0.3": Flats((4, 4, 4), 30, 600, 0.3),
    "1, 2, 4 and 7 in 50": Flats((1, 2, 4, 7), 50, 2000, 0.05),
    "4 lines in 20": Flats((1,) * 4, 20, 400, 0.02),
    "5 of 10 in 200": Flats((10,) * 5, 200, 5000, 0.1),
    "10 of 3 in 100, affine": Flats((3,) * 10, 100, 3000, 0.05, is_affine=True),
    "8 of 5 in 20": Flats((5,) * 8, 20, 4000, 0.05),
    "5 of 6 in 9": Flats((6,) * 5, 9, 2000, 0.01),
    "2 of 3 in 40, with 60 rows": Flats((3, 3), 40, 60, 0.05),
}


class Result(NamedTuple):
    """The percentages of wrong rows, whether the count was found, and the seconds that it took."""

    spectral: float
    with_count: float
    finds_count: float
    with_labels: float
    seconds: float


HEADER = ["SpectralClustering", "Count given", "Right count, %", "Two labels each", "Seconds"]


def make_flats(flats: Flats, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Shuffled rows and their subspaces, of which the largest has twice the smallest's rows."""
    rng = np.random.default_rng(seed)
    sizes = np.linspace(1, 2, len(flats.dimensions))
    y = rng.choice(len(sizes), flats.n_rows, p=sizes / sizes.sum())
    X = rng.normal(0, flats.noise / np.sqrt(flats.n_columns), (flats.n_rows, flats.n_columns))
    for number, dimension in enumerate(flats.dimensions):
        basis, _ = np.linalg.qr(rng.normal(size=(flats.n_columns, dimension)))
        coordinates = rng.normal(0, dimension**-0.5, (np.sum(y == number), dimension))
        X[y == number] += coordinates @ basis.T
        if flats.is_affine:
            X[y == number] += rng.normal(0, 0.5 / np.sqrt(flats.n_columns), flats.n_columns)
    return X, y


def sequences(data: Path, half: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The shuffled sequences of every other video. A video's pairs of motions stay with it."""
    with np.load(data / "motions.npz") as arrays:
        names = sorted(key.removesuffix("_X") for key in arrays if key.endswith("_X"))
        video_of = {name: re.sub(r"_g\d\d$", "", name) for name in names}
        videos = sorted(set(video_of.values()))[half::2]
        for name in names:
            if video_of[name] in videos:
                _, y = np.unique(arrays[f"{name}_y"], return_inverse=True)
                order = np.random.default_rng(0).permutation(len(y))
                yield arrays[f"{name}_X"][order], y[order]


def matching_error(clusters: np.ndarray, y: np.ndarray) -> float:
    """The percentage of wrong rows, under the best matching of clusters to classes."""
    counts = contingency_matrix(y, clusters)
    matched = counts[linear_sum_assignment(counts, maximize=True)].sum()
    return 100 * (1 - matched / len(y))


def measure(X: np.ndarray, y: np.ndarray, n_draws: int) -> Result:
    count = int(y.max()) + 1
    peer = SpectralClustering(count, affinity="nearest_neighbors", random_state=0).fit(X)
    with_count = mg.ManifoldClustering(count).fit(X)
    start = time.process_time()
    without_count = mg.ManifoldClustering().fit(X)
    seconds = time.process_time() - start

    model = mg.GraphClassifier()
    errors = []
    for draw in range(n_draws):
        given = draw_exactly(y, 2, draw)
        model = model.refit(given) if draw else model.fit(X, given)
        errors.append(error(model.transduction_, y, given))
    return Result(
        spectral=matching_error(peer.labels_, y),
        with_count=matching_error(with_count.labels_, y),
        finds_count=100.0 * (without_count.n_clusters_ == count),
        with_labels=float(np.mean(errors)),
        seconds=seconds,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", default=["motions", "generated"])
    parser.add_argument("--draws", type=int, default=3)
    options = parser.parse_args()

    if "motions" in options.parts:
        halves = [
            [measure(X, y, options.draws) for X, y in sequences(options.data, half)]
            for half in (0, 1)
        ]
        groups = {"Chosen on": halves[0], "Held out": halves[1], "All": halves[0] + halves[1]}
        rows = [[name, len(group), *np.mean(group, axis=0)] for name, group in groups.items()]
        print_table(["Half", "Sequences", *HEADER], rows)

    if "generated" in options.parts:
        rows = [
            [name, flats.n_rows, *measure(*make_flats(flats, seed=100), options.draws)]
            for name, flats in GENERATED.items()
        ]
        print_table(["Subspaces", "Rows", *HEADER], rows)


if __name__ == "__main__":
    main()
