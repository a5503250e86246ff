"""The default on manifolds that cross, beside the estimators that are made for them.

python -m benchmarks.crossing_default [--rows 20000] [--numbers] [--shapes "two rings" ...]
"""

import argparse
from typing import Any

import numpy as np
from joblib import Parallel, delayed

import manifoldgraphs as mg

from .crossing import FIRST_SEED, SETS
from .crossing_shapes import ALL_SHAPES, make_shape
from .protocol import draw_exactly, print_table

CLASSIFIERS = {
    "Default": mg.GraphClassifier(),
    "Multi-manifold": mg.MultiManifoldClassifier(),
    "Hellinger graph": mg.GraphClassifier(mg.HellingerAffinity()),
}
REGRESSORS = {"Default": mg.GraphRegressor(), "Multi-manifold": mg.MultiManifoldRegressor()}
NOISES = 0.0, 0.02
N_TARGETS = 40


def errors(name: str, noise: float, options: Any) -> list[float]:
    """Each model's percentage of wrong rows with 2 labels a manifold, or its squared error."""
    common = {"noise": noise, "random_state": FIRST_SEED}
    if name in SETS:
        X, y, parts = SETS[name](options.rows, return_sets=True, **common)
    else:
        X, y, parts = make_shape(name, options.rows, n_features=10, **common)
    found = []
    for model in (REGRESSORS if options.numbers else CLASSIFIERS).values():
        losses = []
        for draw in range(options.draws):
            given = draw_exactly(parts, 2, draw)
            if options.numbers:
                given = np.where(np.arange(len(y)) // N_TARGETS == draw, y, np.nan)
            answers = (model.refit(given) if draw else model.fit(X, given)).transduction_
            losses.append((answers - y) ** 2 if options.numbers else 100 * (answers != parts))
        found.append(float(np.mean(losses)))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--numbers", action="store_true")
    parser.add_argument("--shapes", nargs="+", default=[*SETS, *ALL_SHAPES])
    options = parser.parse_args()
    cases = [delayed(errors)(name, noise, options) for name in options.shapes for noise in NOISES]
    table = np.reshape(Parallel(-1)(cases), (len(options.shapes), -1))
    models = list(REGRESSORS if options.numbers else CLASSIFIERS)
    digits = 3 if options.numbers else 1
    print_table(
        ["Shape", *models, *(f"{model}, with noise" for model in models)],
        [
            [name, *(f"{error:.{digits}f}" for error in row)]
            for name, row in zip([*options.shapes, "Mean"], [*table, table.mean(0)], strict=True)
        ],
    )


if __name__ == "__main__":
    main()
