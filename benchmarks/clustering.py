"""Find manifolds with no label, or with two each: motions, shapes that cross, and plain clusters.

python -m benchmarks.clustering DATA_FOLDER [--part motions sets shapes plain] [--draws 2]
"""

import argparse
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import ortho_group
from sklearn import datasets
from sklearn.cluster import SpectralClustering
from sklearn.metrics.cluster import contingency_matrix

import manifoldgraphs as mg

from .crossing import FIRST_SEED, SETS
from .protocol import draw_exactly, error, print_table, shuffled

N_ROWS = 2000
NOISE = 0.02

# Each manifold of a shape maps two uniform parameters in [-1, 1] to coordinates.
SHAPES: dict[str, list[Callable[[np.ndarray, np.ndarray], tuple]]] = {
    "lines at 15 degrees": [lambda u, v: (u, 0), lambda u, v: (u, 0.268 * u)],
    "two sine waves": [
        lambda u, v: (2 * u, 0.6 * np.sin(5 * u)),
        lambda u, v: (2 * u, -0.6 * np.sin(5 * u)),
    ],
    "two shells": [lambda u, v: on_sphere(u, v, 0.0), lambda u, v: on_sphere(u, v, 0.8)],
    # No constant was chosen on the shapes from here on.
    "six spokes": [
        lambda u, v, angle=angle: (2 * u * np.cos(angle), 2 * u * np.sin(angle))
        for angle in np.arange(6) * np.pi / 6
    ],
    "saddle and plane": [lambda u, v: (u, v, u * u - v * v), lambda u, v: (u, v, 0.1)],
    "bowl on a table": [lambda u, v: (u, v, u * u + v * v), lambda u, v: (1.5 * u, 1.5 * v, 0)],
    "two tubes": [
        lambda u, v: (np.cos(np.pi * u), np.sin(np.pi * u), 2 * v),
        lambda u, v: (2 * v, 0.7 * np.cos(np.pi * u), 0.7 * np.sin(np.pi * u)),
    ],
    "spiral and uneven line": [
        lambda u, v: ((1.3 + u) * np.cos(6 * u), (1.3 + u) * np.sin(6 * u)),
        lambda u, v: (np.sinh(2 * u) * 0.7, 0.2),
    ],
    "bent sheets in 5-D": [
        lambda u, v: (u, v, np.sin(2 * u), u * v, 0),
        lambda u, v: (u, v, -np.sin(2 * u), u * v, 0.5 * u * u),
    ],
}


class Result(NamedTuple):
    """The percentages of wrong rows, and whether the count of manifolds was found."""

    spectral: float
    with_count: float
    finds_count: bool
    with_labels: float


HEADER = ["Spectral", "Ours", "Right count", "Two labels"]


def on_sphere(u: np.ndarray, v: np.ndarray, shift: float) -> tuple:
    radius = np.sqrt(1 - v**2)
    return shift + radius * np.cos(np.pi * u), radius * np.sin(np.pi * u), v


def make_shape(name: str, noise: float, random_state: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and manifolds of one of the poster's sets, or of a shape turned into 10 columns."""
    if name in SETS:
        X, _, y = SETS[name](N_ROWS, noise=noise, return_sets=True, random_state=random_state)
        return X, y
    rng = np.random.default_rng(random_state)
    manifolds = [manifold(*rng.uniform(-1, 1, (2, N_ROWS))) for manifold in SHAPES[name]]
    y = rng.integers(len(manifolds), size=N_ROWS)
    X = np.column_stack([np.choose(y, axis) for axis in zip(*manifolds, strict=True)])
    rotation = ortho_group.rvs(10, random_state=rng)[: X.shape[1]]
    return rng.normal(X @ rotation, noise), y


def make_flats(
    dimensions: Sequence[int], n_columns: int, random_state: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows near flat subspaces, with noise of a twentieth of their length, and their subspaces."""
    rng = np.random.default_rng(random_state)
    y = rng.integers(len(dimensions), size=N_ROWS)
    X = rng.normal(0, 0.05 / np.sqrt(n_columns), (N_ROWS, n_columns))
    for number, dimension in enumerate(dimensions):
        basis, _ = np.linalg.qr(rng.normal(size=(n_columns, dimension)))
        coordinates = rng.normal(0, dimension**-0.5, (np.sum(y == number), dimension))
        X[y == number] += coordinates @ basis.T
    return X, y


PLAIN: dict[str, Callable[..., tuple[np.ndarray, np.ndarray]]] = {
    "4 blobs": partial(datasets.make_blobs, 1000, centers=4),
    "3 blobs of unequal size": partial(datasets.make_blobs, [1000, 100, 100]),
    "two moons": partial(datasets.make_moons, 1000, noise=0.07),
    "digits": lambda random_state: shuffled(*datasets.load_digits(return_X_y=True)),
    "flats of 1, 2, 4 and 7 dimensions in 50": partial(make_flats, (1, 2, 4, 7), 50),
    "5 flats of 6 dimensions in 9": partial(make_flats, (6,) * 5, 9),
}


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


def measure(X: np.ndarray, y: np.ndarray, n_label_draws: int = 3) -> Result:
    count = int(y.max()) + 1
    peer = SpectralClustering(count, affinity="nearest_neighbors", random_state=0).fit(X)
    with_count = mg.ManifoldClustering(count).fit(X)
    without_count = mg.ManifoldClustering().fit(X)

    draws = [draw_exactly(y, 2, seed) for seed in range(n_label_draws)]
    model = mg.GraphClassifier().fit(X, draws[0])
    errors = [error(model.transduction_, y, draws[0])]
    errors += [error(model.refit(given).transduction_, y, given) for given in draws[1:]]
    return Result(
        spectral=matching_error(peer.labels_, y),
        with_count=matching_error(with_count.labels_, y),
        finds_count=without_count.n_clusters_ == count,
        with_labels=float(np.mean(errors)),
    )


def cells(results: Sequence[Result]) -> list[str]:
    """The mean errors, and how often the count was found."""
    mean = Result(*np.mean(results, axis=0))
    n_found = sum(result.finds_count for result in results)
    return [
        f"{mean.spectral:.1f}",
        f"{mean.with_count:.1f}",
        f"{n_found} of {len(results)}",
        f"{mean.with_labels:.1f}",
    ]


def print_motions(data: Path) -> None:
    chosen_on = [measure(X, y) for X, y in sequences(data, 0)]
    held_out = [measure(X, y) for X, y in sequences(data, 1)]
    rows = [["Chosen on", *cells(chosen_on)], ["Held out", *cells(held_out)]]
    print_table(["Sequences", *HEADER], rows)


def print_shapes(names: Sequence[str], seeds: range) -> None:
    rows = []
    for name in names:
        clean = [measure(*make_shape(name, 0.0, seed)) for seed in seeds]
        noisy = [measure(*make_shape(name, NOISE, seed)) for seed in seeds]
        pairs = zip(cells(clean), cells(noisy), strict=True)
        rows.append([name, *(" / ".join(pair) for pair in pairs)])
    print_table(["Shape, clean / noisy", *HEADER], rows)


def print_plain(seeds: range) -> None:
    rows = []
    for name, make in PLAIN.items():
        results = [measure(*make(random_state=seed)) for seed in seeds]
        rows.append([name, *cells(results)])
    print_table(["Data", *HEADER], rows)


def main() -> None:
    parts = ["motions", "sets", "shapes", "plain"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--part", nargs="+", choices=parts, default=parts)
    parser.add_argument("--draws", type=int, default=2, help="samples of each generated set")
    options = parser.parse_args()
    # Neighbour graphs of separate manifolds fall apart. Unreached rows count as errors.
    warnings.filterwarnings("ignore", "Graph is not fully connected|.*unreached")
    seeds = range(FIRST_SEED, FIRST_SEED + options.draws)

    if "motions" in options.part:
        print_motions(options.data)
    if "sets" in options.part:
        print_shapes(list(SETS), seeds)
    if "shapes" in options.part:
        print_shapes(list(SHAPES), seeds)
    if "plain" in options.part:
        print_plain(seeds)


if __name__ == "__main__":
    main()
