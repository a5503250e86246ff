"""`rank` against plain manifold ranking and the cosine centroid, and its time on a large graph."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import normalize

import manifoldgraphs as mg
from manifoldgraphs._learners.linear import Solver
from manifoldgraphs._learners.systems import degrees_of, laplacian

from .generated import ten_classes
from .protocol import load, print_table
from .speed import timed

# The settings were chosen on the other four fifths of banking77's classes, and on these.
TUNED = "text/stackoverflow", "usps_test", "coil20", "segm", "wave"
HELD_OUT = "text/banking77", "text/tweets", "text/agnews", "mfeat", "mnist_test"
QUERIES = 32


def queries(y: np.ndarray, step: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Three positives and the mask of their class, for every `step`-th class in turn."""
    rng, classes = np.random.default_rng(0), np.flatnonzero(np.bincount(y) >= 10)[::step]
    for name in np.resize(classes, max(QUERIES, len(classes))):
        yield rng.choice(np.flatnonzero(y == name), 3, replace=False), y == name


def precision(scores: np.ndarray, wanted: np.ndarray, given: np.ndarray) -> float:
    """The average precision among the rows that were not given."""
    return average_precision_score(np.delete(wanted, given), np.delete(scores, given))


def as_array(ranking: dict[int, float], n_rows: int) -> np.ndarray:
    scores = np.zeros(n_rows)
    scores[list(ranking)] = list(ranking.values())
    return scores


def quality(X: np.ndarray, y: np.ndarray, step: int) -> list[str]:
    affinity, unit = mg.AdaptiveAffinity().fit(X), normalize(X)
    weights, found = affinity.adjacency_, []
    plain, roots = Solver(laplacian(weights, 0.99)), np.sqrt(degrees_of(weights))
    for given, wanted in queries(y, step):
        ranking = mg.rank(affinity, given)
        wrong = [row for row in ranking if not wanted[row]][:5]
        candidates = [
            unit @ unit[given].mean(axis=0),
            roots * plain.solve(roots * np.isin(np.arange(len(y)), given)),
            as_array(mg.rank(weights, given), len(y)),
            as_array(ranking, len(y)),
        ]
        found.append([precision(scores, wanted, given) for scores in candidates])
        # The negatives leave both rankings, so that removing them earns nothing.
        for scores in candidates[-1], as_array(mg.rank(affinity, given, wrong), len(y)):
            found[-1].append(precision(scores, wanted, np.append(given, wrong)))
    *means, before, after = np.mean(found, axis=0)
    return [*(f"{mean:.3f}" for mean in means), f"{after - before:+.3f}"]


def speed(n_rows: int) -> str:
    X, y = ten_classes("curved 8-dimensional", n_rows)
    build, affinity = timed(lambda: mg.AdaptiveAffinity().fit(X), 1)
    given, wanted = next(queries(y, 1))
    query, ranking = timed(lambda: mg.rank(affinity, given), 1)
    return (
        f"{n_rows:,} rows: the graph {build:.1f} s, the first query {query:.2f} s, 1 to "
        f"{build / query:.0f}; average precision "
        f"{precision(as_array(ranking, n_rows), wanted, given):.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder of data sets")
    parser.add_argument("--rows", type=int, help="time a query on a graph of this many rows")
    arguments = parser.parse_args()
    if arguments.rows:
        print(speed(arguments.rows))
    if arguments.data:
        header = "Set", "Centroid", "Plain", "`rank`, weights only", "`rank`", "Five negatives"
        sets = ((name, *load(arguments.data, name)) for name in HELD_OUT + TUNED)
        rows = (
            [Path(name).name, *quality(X.astype(float), y, 5 if "banking" in name else 1)]
            for name, X, y in sets
        )
        print_table(header, rows)


if __name__ == "__main__":
    main()
