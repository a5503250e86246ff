"""What each part of the default is worth: the error with that part left out or swapped."""

import argparse
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

import manifoldgraphs as mg
from manifoldgraphs._base.blocks import Runner
from manifoldgraphs._inputs.labels import Labels
from manifoldgraphs._model.learner import Problem
from manifoldgraphs._model.systems import reach
from manifoldgraphs._propagation.balanced import Balanced
from manifoldgraphs._propagation.poisson import Poisson

from .default import calibration_error
from .protocol import CASES, draw_labels, error, print_table
from .suites import Case, generated, twelve_cases

GRAPHS = {
    "default": mg.AdaptiveAffinity(),
    "unscaled": mg.AdaptiveAffinity(rescale=False),
    "noisy": mg.AdaptiveAffinity(denoise=False),
    "knn": mg.KNNAffinity(20),
    "fitted": mg.ManifoldFittedAffinity(20, symmetrize="soft_mutual"),
}
VARIANTS = {
    "The default": ("default", Balanced()),
    "Columns not rescaled": ("unscaled", Balanced()),
    "No denoising": ("noisy", Balanced()),
    "Gaussian kNN weights": ("knn", Balanced()),
    "M-fitted weights, soft_mutual": ("fitted", Balanced()),
    "No balancing": ("default", Balanced(balance=False)),
    "Balancing never yields to a gap": ("default", Balanced(follow_gaps=False)),
    "No smoothing": ("default", Balanced(smooth=False)),
    "No calibration": ("default", Balanced(calibrate=False)),
    "Poisson learning on the default graph": ("default", Poisson()),
}


def ablate(case: Case, n_draws: int) -> np.ndarray:
    """Each variant's mean error and calibration error, over the case's label counts."""
    _, X, y, counts = case
    # The other weights get the default's own coordinates, so that only the weights differ.
    points = GRAPHS["default"].fit(X)._index.transform(X)
    graphs = {
        name: affinity.fit(X if isinstance(affinity, mg.AdaptiveAffinity) else points).adjacency_
        for name, affinity in GRAPHS.items()
    }
    figures = []
    for given in (draw_labels(y, count, seed) for count in counts for seed in range(n_draws)):
        for graph, method in VARIANTS.values():
            reached, components = reach(graphs[graph], given >= 0)
            problem = Problem(
                graphs[graph][reached][:, reached],
                Labels(np.unique(y), given[reached]),
                np.unique(components[reached], return_inverse=True)[1],
                Runner(1),
            )
            shares = np.full((len(y), y.max() + 1), 1 / (y.max() + 1))
            shares[reached] = method.solve(problem).shares
            wrong = error(np.where(reached, shares.argmax(axis=1), -1), y, given)
            figures.append([wrong, calibration_error(shares[given < 0], y[given < 0])])
    return np.reshape(figures, (-1, len(VARIANTS), 2)).mean(axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of .npz sets")
    parser.add_argument("--draws", type=int, default=10)
    arguments = parser.parse_args()
    cases = [*twelve_cases(arguments.data), *generated()]
    figures = np.array(Parallel(n_jobs=-1)(delayed(ablate)(c, arguments.draws) for c in cases))
    real, made = figures[: len(CASES)], figures[len(CASES) :]
    print_table(
        ["Variant", *CASES, "Mean of the six", "Generated kinds", "Calibration error, the six"],
        [
            [name, *six[:, 0], six[:, 0].mean(), kinds[:, 0].mean(), f"{six[:, 1].mean():.3f}"]
            for name, six, kinds in zip(
                VARIANTS, real.swapaxes(0, 1), made.swapaxes(0, 1), strict=True
            )
        ],
    )


if __name__ == "__main__":
    main()
