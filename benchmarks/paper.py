"""Tables 1 and 2 of the M-fitted paper, beside its own figures."""

import argparse
import time
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse

import manifoldgraphs as mg

from .protocol import CASES, draw_labels, error, load, print_table

METHODS: dict[str, dict[str, Any]] = {
    "LGC": {"method": "lgc"},
    "LNP": {"method": "lnp"},
    "GFHF": {"method": "gfhf"},
    "GFHF+CMN": {"method": "gfhf", "class_prior": "uniform"},
}

# The paper's errors: a row for each method and graph, a column for each set and label count.
PUBLISHED = np.array(
    [
        [29.96, 20.89, 9.65, 4.91, 39.11, 31.12, 25.50, 16.70, 21.01, 17.50, 34.12, 30.67],
        [31.29, 22.28, 9.04, 4.45, 38.58, 30.97, 27.53, 18.20, 26.48, 22.86, 32.59, 28.59],
        [31.19, 22.42, 8.18, 5.89, 37.13, 29.30, 25.26, 16.98, 25.37, 20.80, 33.27, 29.69],
        [29.80, 21.20, 5.69, 2.88, 36.33, 28.81, 24.31, 16.45, 18.93, 13.77, 32.30, 28.27],
        [24.53, 17.96, 6.68, 3.22, 33.11, 27.36, 18.01, 11.72, 32.96, 28.02, 41.69, 33.21],
        [22.35, 16.63, 4.96, 4.19, 37.26, 28.17, 19.13, 12.37, 36.69, 29.77, 39.64, 31.60],
        [20.71, 16.51, 9.25, 3.28, 31.62, 26.10, 17.78, 11.61, 30.07, 26.32, 34.75, 29.38],
        [20.71, 16.16, 4.68, 2.91, 30.66, 25.55, 16.99, 11.53, 19.91, 15.56, 32.62, 29.21],
        [38.05, 25.02, 8.18, 3.97, 36.31, 28.71, 26.97, 15.00, 28.12, 23.02, 63.17, 53.87],
        [38.65, 22.77, 5.08, 2.25, 38.55, 28.66, 31.42, 17.28, 28.81, 26.27, 63.41, 56.37],
        [45.50, 28.72, 4.85, 2.62, 37.53, 28.48, 31.72, 17.16, 25.24, 25.08, 64.76, 57.93],
        [29.50, 19.13, 3.77, 1.97, 36.21, 27.76, 26.77, 13.88, 20.97, 15.64, 59.32, 49.48],
        [20.19, 14.58, 6.13, 3.10, 31.28, 25.96, 17.93, 11.87, 46.12, 33.84, 30.12, 27.28],
        [19.97, 14.07, 3.61, 1.90, 31.01, 25.38, 19.76, 13.37, 52.53, 41.37, 30.18, 27.11],
        [22.15, 14.35, 3.59, 2.19, 31.41, 25.33, 19.05, 13.00, 40.83, 27.76, 29.96, 27.52],
        [17.12, 12.69, 2.89, 1.61, 30.30, 24.38, 17.25, 11.16, 38.23, 25.38, 29.67, 26.69],
    ]
)
GRAPHS = ("kNN", "N-fitted", "SIS", "M-fitted")
COLUMNS = [f"{name} {count}" for name, counts in CASES.items() for count in counts]


def paper_candidates(y: np.ndarray) -> int:
    """The paper's m: a quarter of the mean class size."""
    return len(y) // (4 * (y.max() + 1))


def paper_graphs(y: np.ndarray) -> dict[str, Any]:
    """The four graphs at the paper's settings."""
    return {
        "kNN": mg.KNNAffinity(6),
        "N-fitted": mg.NeighborhoodFittedAffinity(6),
        "SIS": mg.SparsityInducedAffinity(paper_candidates(y)),
        "M-fitted": mg.ManifoldFittedAffinity(paper_candidates(y), 6),
    }


def mean_error(
    weights: sparse.csr_array, y: np.ndarray, per_class: int, n_draws: int, **options: Any
) -> float:
    """The error of `propagate` over seeded draws."""

    def one(seed: int) -> float:
        given = draw_labels(y, per_class, seed)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*unreached")
            return error(mg.propagate(weights, given, **options).labels, y, given)

    return float(np.mean(Parallel(n_jobs=-1)(map(delayed(one), range(n_draws)))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of .npz sets")
    parser.add_argument("--draws", type=int, default=50)
    parser.add_argument("--graphs", nargs="+", choices=[*GRAPHS, "SMCE"], default=[*GRAPHS, "SMCE"])
    arguments = parser.parse_args()

    errors: dict[tuple[str, str], list[float]] = {}
    seconds: dict[str, list[str]] = {}
    for name, counts in CASES.items():
        X, y = load(arguments.data, name)
        # The paper's tables lack SMCE, which gets the same candidates.
        affinities = paper_graphs(y) | {"SMCE": mg.SMCEAffinity(paper_candidates(y))}
        for graph in arguments.graphs:
            start = time.perf_counter()
            weights = affinities[graph].fit(X).adjacency_
            seconds.setdefault(graph, []).append(f"{time.perf_counter() - start:.2f}")
            for method, options in METHODS.items():
                errors.setdefault((method, graph), []).extend(
                    mean_error(weights, y, count, arguments.draws, **options) for count in counts
                )
    rows = []
    published = dict(zip(product(METHODS, GRAPHS), PUBLISHED, strict=True))
    for key in product(METHODS, seconds):
        cells = [f"{ours:.1f}" for ours in (*errors[key], np.mean(errors[key]))]
        if key in published:
            figures = *published[key], published[key].mean()
            cells = [f"{ours} ({theirs:.1f})" for ours, theirs in zip(cells, figures, strict=True)]
        rows.append([*key, *cells])
    print_table(["Method", "Graph", *COLUMNS, "Mean"], rows)
    print_table(["Build, s", *CASES], [[graph, *times] for graph, times in seconds.items()])


if __name__ == "__main__":
    main()
