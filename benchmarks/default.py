"""The default beside its peers, on the same draws."""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

import manifoldgraphs as mg

from .paper import PUBLISHED
from .peers import NAMES, Peers
from .protocol import FASHION, draw_labels, error, print_table
from .suites import Case, generated, images, twelve_cases


def compare_one(case: Case, n_draws: int) -> list[list]:
    """For each label count: its name, our error, and each peer's."""
    name, X, y, counts = case
    peers, rows = Peers(X), []
    for count in counts:
        errors = []
        for given in (draw_labels(y, count, seed) for seed in range(n_draws)):
            predictions = [fit(X, given).transduction_, *(peers.predict(p, given) for p in NAMES)]
            errors.append([error(predicted, y, given) for predicted in predictions])
        rows.append([f"{name} {count}", *np.mean(errors, axis=0)])
    return rows


def compare(cases: Iterator[Case], n_draws: int, paper: bool = False) -> None:
    """Print a table of errors."""
    parts = Parallel(n_jobs=-1)(delayed(compare_one)(case, n_draws) for case in cases)
    rows = [row for part in parts for row in part]
    if paper:
        rows = [[*row, best] for row, best in zip(rows, PUBLISHED.min(axis=0), strict=True)]
    mean = ["Mean", *np.mean([row[1:] for row in rows], axis=0)]
    print_table(["Set, labels a class", "Ours", *NAMES, *["Paper's best"] * paper], [*rows, mean])


def fit(X: np.ndarray, given: np.ndarray) -> mg.GraphClassifier:
    """The default, fitted."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*unreached")
        return mg.GraphClassifier().fit(X, given)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of .npz sets")
    parser.add_argument("--fashion", type=Path, default=FASHION, help="Fashion-MNIST's folder")
    parser.add_argument("--draws", type=int, default=50)
    parser.add_argument("--other-draws", type=int, default=20, help="halved for the images")
    arguments = parser.parse_args()

    compare(twelve_cases(arguments.data), arguments.draws, paper=True)
    compare(images(arguments.data, arguments.fashion), arguments.other_draws // 2)
    compare(generated(), arguments.other_draws)


if __name__ == "__main__":
    main()
