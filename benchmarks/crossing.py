"""The experiments of the poster of "Multi-Manifold Semi-Supervised Learning".

python -m benchmarks.crossing DATA_FOLDER [--part sets small digits] [--draws 3]
"""

import argparse
import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator

import manifoldgraphs as mg

from .protocol import load, print_table

FIRST_SEED = 1000  # The defaults were chosen on seeds below 100.
N_TEST = 10_000
SETS = {
    "dollar sign": mg.datasets.make_dollar_sign,
    "surface-sphere": mg.datasets.make_surface_sphere,
    "density change": mg.datasets.make_density_change,
    "surface-helix": mg.datasets.make_surface_helix,
    "martini": mg.datasets.make_martini,
}
DIGITS = (2, 3), (1, 2, 3), (7, 8, 9), (4, 9)


@dataclass(frozen=True)
class Problem:
    """Rows in the order labelled, unlabelled, test. Integer targets are classes."""

    X: np.ndarray
    y: np.ndarray
    sets: np.ndarray
    n_labeled: int
    n_unlabeled: int

    @property
    def n_train(self) -> int:
        return self.n_labeled + self.n_unlabeled

    @property
    def has_classes(self) -> bool:
        return self.y.dtype.kind == "i"

    def predict_with(self, model: BaseEstimator) -> np.ndarray:
        """Fit a model that sees no label but the given ones, and predict the test rows."""
        given = np.full(self.n_train, np.nan)
        given[: self.n_labeled] = self.y[: self.n_labeled]
        return model.fit(self.X[: self.n_train], given).predict(self.X[self.n_train :])

    def error(self, predicted: np.ndarray) -> float:
        """The share of wrong classes, or the mean squared error of numbers."""
        truth = self.y[self.n_train :]
        if self.has_classes:
            return float(np.mean(predicted != truth))
        return float(np.mean((predicted - truth) ** 2))


def multi_manifold_model(problem: Problem, **options: object) -> BaseEstimator:
    if problem.has_classes:
        return mg.MultiManifoldClassifier(**options)
    return mg.MultiManifoldRegressor(**options)


def multi_manifold(problem: Problem) -> np.ndarray:
    return problem.predict_with(multi_manifold_model(problem))


def default(problem: Problem) -> np.ndarray:
    if problem.has_classes:
        return problem.predict_with(mg.GraphClassifier())
    return problem.predict_with(mg.GraphRegressor())


def supervised(problem: Problem, rows: np.ndarray) -> np.ndarray:
    """The test rows' predictions by kernel ridge regression on some of the labelled rows."""
    model = multi_manifold_model(problem, n_sets=1)
    return model.fit(problem.X[rows], problem.y[rows]).predict(problem.X[problem.n_train :])


def global_learner(problem: Problem) -> np.ndarray:
    return supervised(problem, np.arange(problem.n_labeled))


def clairvoyant(problem: Problem) -> np.ndarray:
    """One learner for each true decision set, which is also told the test rows' sets."""
    predicted = global_learner(problem)
    known = problem.sets[: problem.n_labeled]
    for number in np.unique(known):
        inside = problem.sets[problem.n_train :] == number
        predicted[inside] = supervised(problem, np.flatnonzero(known == number))[inside]
    return predicted


def poster_recipe(problem: Problem) -> np.ndarray:
    n = problem.n_labeled
    m = problem.n_unlabeled / math.log(problem.n_unlabeled)
    graph = mg.HellingerAffinity(
        cover=True, n_neighbors=round(math.log(n + m)), sigma=0.2, ridge=1e-6, robust=False
    )
    model = multi_manifold_model(
        problem,
        graph=graph,
        n_sets=math.ceil(0.5 * math.log(n)),
        labeled_min=round(1.25 * n / math.log(n) ** 2),
        unlabeled_min=round(1.25 * m / math.log(n) ** 2),
        routing="nearest",
    )
    return problem.predict_with(model)


LEARNERS = {
    "Global": global_learner,
    "Poster's recipe": poster_recipe,
    "Multi-manifold": multi_manifold,
    "Default": default,
    "Clairvoyant": clairvoyant,
}


def synthetic(name: str, seed: int, n_unlabeled: int = 20_000) -> Problem:
    """One of the poster's five sets, with 80 labels."""
    X, y, sets = SETS[name](80 + n_unlabeled + N_TEST, return_sets=True, random_state=seed)
    return Problem(X, y, sets, 80, n_unlabeled)


def digits(X: np.ndarray, y: np.ndarray, classes: tuple[int, ...], seed: int) -> Problem:
    """20 labels, among them one of each class; a fifth of the rows are the test."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(np.isin(y, classes)))
    firsts = np.unique(y[rows], return_index=True)[1]
    rows = np.concatenate([rows[firsts], np.delete(rows, firsts)])
    return Problem(X[rows], y[rows], y[rows], 20, int(0.8 * len(rows)) - 20)


def compare(cases: Mapping[str, Callable[[int], Problem]], n_draws: int) -> None:
    """Print each learner's mean error and its deviation. A case makes a problem from a seed."""
    rows = []
    for name, make in cases.items():
        problems = [make(FIRST_SEED + draw) for draw in range(n_draws)]
        row = [name]
        for learner in LEARNERS.values():
            errors = [problem.error(learner(problem)) for problem in problems]
            row.append(f"{np.mean(errors):.3f} ± {np.std(errors):.3f}")
        rows.append(row)
    print_table(["Case", *LEARNERS], rows)


def main() -> None:
    parts = ["sets", "small", "digits"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--part", nargs="+", choices=parts, default=parts)
    parser.add_argument("--draws", type=int, default=3)
    options = parser.parse_args()
    # The poster's recipe saturates on digits, as the docs say.
    warnings.filterwarnings("ignore", "Most Hellinger distances")

    if "sets" in options.part:
        compare({name: partial(synthetic, name) for name in SETS}, options.draws)
    if "small" in options.part:
        helices = {
            f"surface-helix, M = {count:,}": partial(synthetic, "surface-helix", n_unlabeled=count)
            for count in (1000, 3162, 10_000)
        }
        compare(helices, options.draws)
    if "digits" in options.part:
        X, y = load(options.data, "mnist_test")
        tasks = {f"MNIST {classes}": partial(digits, X, y, classes) for classes in DIGITS}
        compare(tasks, options.draws)


if __name__ == "__main__":
    main()
