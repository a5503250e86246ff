"""How much suggested labels save, and how many flipped labels are caught.

python -m benchmarks.inspection DATA_FOLDER [--part suggest|rounds|suspect] [--draws N]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits

import manifoldgraphs as mg

from .protocol import draw_labels, error, load, print_table

SETS = ("usps_test", "coil20", "segm", "mfeat", "mnist_test")
SETUPS = {
    "default graph and method": (mg.AdaptiveAffinity(), "auto"),
    "10-NN graph and GFHF": (mg.KNNAffinity(10), "gfhf"),
}
PER_CLASS = 5


def error_of(W: sparse.csr_array, y: np.ndarray, given: np.ndarray, method: str) -> float:
    """The error on the unlabelled rows."""
    return error(mg.propagate(W, given, method, unlabeled=-1).labels, y, given)


def suggested(W: sparse.csr_array, y: np.ndarray, batches: list[int], seed: int) -> np.ndarray:
    """y at the suggested rows. Each batch sees only the labels of those before it."""
    given = np.full(len(y), -1)
    for size in batches:
        rows = mg.suggest_labels(W, size, given, unlabeled=-1, random_state=seed)
        given[rows] = y[rows]
    return given


def suggestions(folder: Path, n_draws: int, n_seeds: int, n_batches: int) -> None:
    """Print the errors with random and with suggested labels."""
    for title, (affinity, method) in SETUPS.items():
        errors = []
        for name in SETS:
            X, y = load(folder, name)
            W = affinity.fit(X).adjacency_
            sizes = [PER_CLASS * len(np.unique(y)) // n_batches] * n_batches
            drawn = [draw_labels(y, PER_CLASS, seed) for seed in range(n_draws)]
            chosen = [suggested(W, y, sizes, seed) for seed in range(n_seeds)]
            errors.append([[error_of(W, y, g, method) for g in found] for found in (drawn, chosen)])
        means = np.array([[np.mean(found) for found in pair] for pair in errors])
        ratios = np.sum([chosen for _, chosen in errors], axis=0) / means[:, 0].sum()
        print(f"{title}, in {n_batches} batch(es)\n")
        rows = [(name, *pair) for name, pair in zip(SETS, means, strict=True)]
        print_table(["Set", "Random", "Suggested"], [*rows, ("sum", *means.sum(axis=0))])
        print(f"Ratio {ratios.mean():.2f}; by seed {ratios.round(2).tolist()}\n", flush=True)


def caught(W: sparse.csr_array, y: np.ndarray, seed: int) -> float:
    """With 20 labels a class and a tenth flipped, the percentage among as many top suspects."""
    rng, n_classes = np.random.default_rng(seed), y.max() + 1
    rows = np.concatenate([rng.permutation(np.flatnonzero(y == c))[:20] for c in range(n_classes)])
    flipped = rng.choice(rows, len(rows) // 10, replace=False)
    given = np.full(len(y), -1)
    given[rows] = y[rows]
    given[flipped] = (y[flipped] + rng.integers(1, n_classes, len(flipped))) % n_classes
    return 100 * np.isin(flipped, mg.suspect_labels(W, given)[: len(flipped)]).mean()


def suspects(folder: Path, n_draws: int) -> None:
    """Print the mean and the worst percentage caught."""
    sets = {"digits": load_digits(return_X_y=True)} | {n: load(folder, n) for n in SETS[:-1]}
    rows = []
    for name, (X, y) in sets.items():
        graphs = [affinity.fit(X).adjacency_ for affinity, _ in SETUPS.values()]
        found = [[caught(W, y, seed) for seed in range(n_draws)] for W in graphs]
        rows.append([name, *(f"{np.mean(each):.0f} ({min(each):.0f})" for each in found)])
    print_table(["Set", "Default graph", "10-NN graph"], rows)


def main() -> None:
    """Run the chosen parts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--part", choices=["suggest", "rounds", "suspect"])
    parser.add_argument("--draws", type=int, default=50, help="random draws of labels")
    parser.add_argument("--seeds", type=int, default=5, help="seeds of suggest_labels")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", ".*unreached")  # They count as errors.
    for part, n_batches in ("suggest", 1), ("rounds", PER_CLASS):
        if options.part in (None, part):
            suggestions(options.folder, options.draws, options.seeds, n_batches)
    if options.part in (None, "suspect"):
        suspects(options.folder, options.draws)


if __name__ == "__main__":
    main()
