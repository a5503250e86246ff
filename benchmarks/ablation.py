"""What each part of the default is worth: its error and calibration with that part left out."""

import argparse
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import manifoldgraphs as mg
from manifoldgraphs._learners.default import classes, ensemble
from manifoldgraphs._learners.default.members import MEMBERS, graph, kernel

from .protocol import Case, draw, draw_rows, error, every_case, print_table

# Each step or special case, as the replacement that leaves it out.
STEPS: dict[str, tuple[Any, str, Any]] = {
    "Weights from held-out labels": (classes, "_posterior_weights", lambda prior, *_: prior),
    "Self-training": (classes, "_SELF_TRAINING", 0.0),
    "Less self-training with more labels": (classes, "_SELF_TRAINING_LABELS", np.inf),
    "Calibration": (classes, "inverse_temperature", lambda *_: 1.0),
    "Doubt of novel rows": (classes, "_MOST_DOUBT", 0.0),
    "Balancing": (graph.Balancing, "best_degree", lambda *_: 0.0),
    "Giving up balancing": (graph.Balancing, "best_degree", lambda *_: 1.0),
    "Ruling out classes that are cut off": (graph, "_LEAST_ODDS", 1.0),
    "The whitened kernel": (kernel, "_WHITENING_LABELS", np.inf),
    "The hinge loss": (kernel, "_HINGE_CLASSES", 0),
}
GRAPHS = {"Rescaling": {"rescale": False}, "Denoising": {"denoise": False}}


class Replay:
    """Stands for a member, and saves time by fitting it again only if a variant changes it."""

    def __init__(self, member: Any) -> None:
        self.member, self.uses_labels, self.fits = member, member.uses_labels, None
        self.changed, self.without = False, ""

    def fit(self, training: Any) -> Iterator[Any]:
        self.fits = list(self.member.fit(training)) if self.fits is None else self.fits
        fits = self.member.fit(training) if self.changed else self.fits
        return (fit for fit in fits if fit.name != self.without)


def calibration_error(probabilities: np.ndarray, y: np.ndarray) -> float:
    """The expected calibration error of the top class, in 10 bins of equal width."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == y
    bins = np.minimum((10 * confidence).astype(int), 9)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(y))


def variants(model: mg.GraphClassifier, given: np.ndarray) -> Iterator[tuple[str, Any]]:
    """The model as it is, and then without each member and step."""
    replays = [Replay(member) for member in MEMBERS]
    with patch.object(ensemble, "MEMBERS", replays):
        yield "Nothing", model.refit(given)
        for name in [*model.choices_["weights"], *STEPS]:
            with ExitStack() as stack:
                owner = STEPS[name][0] if name in STEPS else classes
                if name in STEPS:
                    stack.enter_context(patch.object(*STEPS[name]))
                module = getattr(owner, "__module__", owner.__name__)
                for replay in replays:
                    replay.without, replay.changed = name, replay.member.__module__ == module
                yield name if name in STEPS else f"The member `{name}`", model.refit(given)


def ablate(suite: str, case: Case, n_draws: int) -> list[dict]:
    """One row for each draw and variant."""
    warnings.simplefilter("ignore")
    name, X, y, counts = case
    draws = [(suite, c, draw(y, c, seed)) for c in counts for seed in range(n_draws)]
    if len(y) >= 1000 and suite != "Generated":
        draws.append(("500 labels", 500, draw_rows(y, 500, 0)))
    model, rows = mg.GraphClassifier(n_jobs=1).fit(X, draws[0][2]), []
    others = {
        step: mg.GraphClassifier(mg.AdaptiveAffinity(**options), n_jobs=1).fit(X, draws[0][2])
        for step, options in GRAPHS.items()
    }
    for group, count, given in draws:
        changed = ((step, other.refit(given)) for step, other in others.items())
        for part in variants(model, given), changed:
            for variant, fitted in part:
                free, values = given < 0, fitted.label_distributions_
                truth = np.where(
                    np.isin(y, fitted.classes_), np.searchsorted(fitted.classes_, y), -1
                )
                rows.append(
                    {"suite": group, "case": f"{name} {count}", "variant": variant}
                    | {"error": error(fitted.transduction_, y, given)}
                    | {"calibration": 100 * calibration_error(values[free], truth[free])}
                )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data folder")
    parser.add_argument("--draws", type=int, default=2)
    parser.add_argument("--rows", type=int, default=3000, help="the most of any set")
    arguments = parser.parse_args()
    cases = every_case(arguments.data, arguments.rows)
    parts = Parallel(-1, batch_size=1)(delayed(ablate)(*c, arguments.draws) for c in cases)
    found = pd.DataFrame([row for part in parts for row in part])
    table = found.pivot_table(["error", "calibration"], ["suite", "case"], "variant", sort=False)
    base = table.xs("Nothing", axis=1, level=1)
    # A member that takes no part in a case changes nothing there.
    gains = table.sub(base, level=0).fillna(0).drop(columns="Nothing", level=1)
    errors, rows = gains["error"].groupby("suite", sort=False).mean(), []
    for variant, own in gains["error"].items():
        figures = [*errors[variant], gains["calibration"][variant].mean()]
        rows.append(
            [variant, *(f"{f:+.2f}" for f in figures), f"{own.idxmax()[1]}: {own.max():+.1f}"]
        )
    whole = [*base["error"].groupby("suite", sort=False).mean(), base["calibration"].mean()]
    header = ["Without", *errors.index, "Calibration error", "The case that loses most"]
    print_table(header, [["Nothing", *(f"{f:.2f}" for f in whole), ""], *rows])


if __name__ == "__main__":
    main()
