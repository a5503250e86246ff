"""The experiments of "Multi-Manifold Semi-Supervised Learning", and some harder ones.

python -m benchmarks.crossing DATA_FOLDER [--parts labels noise ...] [--figures docs/images]
"""

import argparse
import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import manifoldgraphs as mg

from . import crossing_figures
from .crossing_shapes import SHAPES, make_shape
from .protocol import load, print_table

FIRST_SEED = 1000  # The defaults were chosen on seeds below 100.
N_TEST = 10_000
LABEL_COUNTS = (20, 40, 80, 160, 320)
SETS = {
    "dollar sign": mg.datasets.make_dollar_sign,
    "surface-sphere": mg.datasets.make_surface_sphere,
    "density change": mg.datasets.make_density_change,
    "surface-helix": mg.datasets.make_surface_helix,
    "martini": mg.datasets.make_martini,
}
DIGITS = {
    "mnist_test": ((2, 3), (1, 2, 3), (7, 8, 9), (4, 9), (3, 5, 8), (0, 2, 4, 6)),
    "usps_train": ((4, 7, 9), (2, 5, 6)),
}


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

    def pick(self, classifier: Any, regressor: Any) -> Any:
        return classifier if self.y.dtype.kind == "i" else regressor

    def predict_with(self, model: Any) -> np.ndarray:
        """Fit a model that sees no label but the given ones, and predict the test rows."""
        given = np.full(self.n_train, np.nan)
        given[: self.n_labeled] = self.y[: self.n_labeled]
        return model.fit(self.X[: self.n_train], given).predict(self.X[self.n_train :])

    def error(self, predicted: np.ndarray) -> float:
        truth = self.y[self.n_train :]
        return float(np.mean(self.pick(predicted != truth, (predicted - truth) ** 2)))


Learner = Callable[[Problem], np.ndarray]


def ours(problem: Problem, **options: Any) -> np.ndarray:
    model = problem.pick(mg.MultiManifoldClassifier, mg.MultiManifoldRegressor)
    return problem.predict_with(model(**options))


def supervised(problem: Problem, rows: np.ndarray) -> np.ndarray:
    model = problem.pick(mg.MultiManifoldClassifier, mg.MultiManifoldRegressor)(n_sets=1)
    return model.fit(problem.X[rows], problem.y[rows]).predict(problem.X[problem.n_train :])


def global_learner(problem: Problem) -> np.ndarray:
    return supervised(problem, np.arange(problem.n_labeled))


def clairvoyant(problem: Problem) -> np.ndarray:
    predicted = global_learner(problem)
    known = problem.sets[: problem.n_labeled]
    for number in np.unique(known):
        inside = problem.sets[problem.n_train :] == number
        predicted[inside] = supervised(problem, np.flatnonzero(known == number))[inside]
    return predicted


def poster_recipe(problem: Problem) -> np.ndarray:
    n, m = problem.n_labeled, problem.n_unlabeled / math.log(problem.n_unlabeled)
    graph = mg.HellingerAffinity(
        cover=True, n_neighbors=round(math.log(n + m)), sigma=0.2, ridge=1e-6, robust=False
    )
    return ours(
        problem,
        graph=graph,
        n_sets=math.ceil(0.5 * math.log(n)),
        labeled_min=round(1.25 * n / math.log(n) ** 2),
        unlabeled_min=round(1.25 * m / math.log(n) ** 2),
        routing="nearest",
    )


def regularized(graph: Any, problem: Problem) -> np.ndarray:
    model = problem.pick(mg.LaplacianRLSClassifier, mg.LaplacianRLSRegressor)
    return problem.predict_with(model(graph))


BASIC: dict[str, Learner] = {"Global": global_learner, "Multi-manifold": ours}
WITH_POSTER: dict[str, Learner] = {
    "Global": global_learner,
    "Poster's recipe": poster_recipe,
    "Multi-manifold": ours,
}
ALL: dict[str, Learner] = {**WITH_POSTER, "Clairvoyant": clairvoyant}


def synthetic(
    name: str, seed: int, n_labeled: int = 80, n_unlabeled: int = 20_000, noise: float = 0.0
) -> Problem:
    n_rows = n_labeled + n_unlabeled + N_TEST
    X, y, sets = SETS[name](n_rows, noise=noise, return_sets=True, random_state=seed)
    return Problem(X, y, sets, n_labeled, n_unlabeled)


def rotated(name: str, seed: int) -> Problem:
    X, y, sets = make_shape(name, 10_080 + N_TEST, n_features=20, noise=0.005, random_state=seed)
    return Problem(X, y, sets, 80, 10_000)


def cube(n_features: int, seed: int) -> Problem:
    X = np.random.default_rng(seed).uniform(-1, 1, (10_080 + N_TEST, n_features))
    y = (X[:, 0] + 0.5 * np.sin(3 * X[:, 1]) > 0).astype(int)
    return Problem(X, y, np.zeros_like(y), 80, 10_000)


def digits(X: np.ndarray, y: np.ndarray, classes: tuple[int, ...], seed: int) -> Problem:
    """20 labels, among them one of each class; a fifth of the rows are the test."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(np.isin(y, classes)))
    firsts = np.unique(y[rows], return_index=True)[1]
    rows = np.concatenate([rows[firsts], np.delete(rows, firsts)])
    return Problem(X[rows], y[rows], y[rows], 20, int(0.8 * len(rows)) - 20)


def compare(
    cases: dict[Any, Callable[[int], Problem]], learners: dict[str, Learner], seeds: Iterable[int]
) -> dict[Any, np.ndarray]:
    """Print and return each case's errors, of shape (seeds, learners)."""
    errors = {
        case: np.array(
            [[p.error(learner(p)) for learner in learners.values()] for p in map(make, seeds)]
        )
        for case, make in cases.items()
    }
    print_table(
        ["Case", *learners],
        (
            [_name(case), *(f"{column.mean():.3g} ± {column.std():.2g}" for column in table.T)]
            for case, table in errors.items()
        ),
    )
    return errors


def _name(case: Any) -> str:
    return f"{case[0]}, n = {case[1]}" if isinstance(case, tuple) else case


def experiments(folder: Path) -> dict[str, Callable[[], tuple[dict, dict[str, Learner]]]]:
    """Each part's cases and learners. The digits are read only if their part runs."""

    def digit_cases() -> dict:
        loaded = {name: load(folder, name) for name in DIGITS}
        return {
            f"{name} {', '.join(map(str, classes))}": partial(digits, *loaded[name], classes)
            for name, tasks in DIGITS.items()
            for classes in tasks
        }

    graphs = {"kNN graph": mg.KNNAffinity(), "Hellinger graph": mg.HellingerAffinity()}
    return {
        "labels": lambda: (
            {(s, n): partial(synthetic, s, n_labeled=n) for s in SETS for n in LABEL_COUNTS},
            ALL,
        ),
        "small": lambda: (
            {
                f"M = {m:,}": partial(synthetic, "surface-helix", n_unlabeled=m)
                for m in (1000, 3162, 10_000)
            },
            WITH_POSTER,
        ),
        "digits": lambda: (digit_cases(), WITH_POSTER),
        "regularization": lambda: (
            {s: partial(synthetic, s) for s in ("dollar sign", "surface-helix")},
            {"Global": global_learner} | {k: partial(regularized, g) for k, g in graphs.items()},
        ),
        "noise": lambda: ({s: partial(synthetic, s, noise=0.02) for s in SETS}, WITH_POSTER),
        "geodesic": lambda: (
            {("dollar sign", n): partial(synthetic, "dollar sign", n_labeled=n) for n in (20, 80)},
            {"Multi-manifold": ours, "geodesic=True": partial(ours, geodesic=True)},
        ),
        "cube": lambda: ({f"{d} dimensions": partial(cube, d) for d in (2, 3, 10)}, BASIC),
        "shapes": lambda: ({s: partial(rotated, s) for s in SHAPES}, BASIC),
    }


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of mnist_test.npz and usps_train.npz")
    parser.add_argument("--parts", nargs="+", choices=list(experiments(Path())))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--figures", type=Path, help="a folder for the figure of the labels part")
    options = parser.parse_args(arguments)
    # The poster's recipe saturates on digits, as the docs say.
    warnings.filterwarnings("ignore", "Most Hellinger distances")
    parts = experiments(options.data)
    for part in options.parts or parts:
        print(f"## {part}\n")
        cases, learners = parts[part]()
        errors = compare(cases, learners, range(FIRST_SEED, FIRST_SEED + options.seeds))
        if part == "labels" and options.figures:
            path = options.figures / "crossing-labels.png"
            crossing_figures.draw_errors(errors, list(learners), path)


if __name__ == "__main__":
    main()
