"""What each step of the search for decision sets is worth: the error with that step left out."""

import argparse
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np

import manifoldgraphs as mg
from manifoldgraphs._learners.manifolds import decision_sets, set_search

from .protocol import print_table

WITHOUT = {
    "Every step": nullcontext(),
    "Stray nodes stay": patch.object(
        decision_sets, "move_strays", lambda sets, *_: (sets, np.ones(len(sets)))
    ),
    "Sets without a label stay": patch.object(
        decision_sets, "absorb_unlabeled", lambda sets, *_: sets
    ),
    "Labels do not move their nodes": patch.object(
        set_search.SplitRanker, "reassign", lambda _, split: split
    ),
    "No penalty on a split": patch.object(set_search, "_penalty", lambda *_: 1.0),
}
SETS = "dollar_sign", "surface_sphere", "density_change", "surface_helix", "martini"
N_ROWS, N_LABELS = 3000, 60


def errors(name: str, seed: int) -> list[float]:
    """Each variant's mean squared error, or its share of wrong rows."""
    X, truth = getattr(mg.datasets, f"make_{name}")(N_ROWS, random_state=seed)
    real = truth.dtype.kind == "f"
    y = np.where(np.arange(N_ROWS) < N_LABELS, truth, np.nan)
    model = (mg.MultiManifoldRegressor if real else mg.MultiManifoldClassifier)().fit(X, y)
    found = []
    for variant in WITHOUT.values():
        with variant:
            gaps = (model.refit(y).transduction_ - truth)[N_LABELS:]
        found.append(float(np.mean(gaps**2 if real else gaps != 0)))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    means = np.array([np.mean([errors(name, seed) for seed in seeds], axis=0) for name in SETS])
    rows = zip(WITHOUT, means.T, strict=True)
    print_table(["Variant", *SETS], [[name, *(f"{e:.4f}" for e in row)] for name, row in rows])


if __name__ == "__main__":
    main()
