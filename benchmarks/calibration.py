"""Claimed against true accuracy, however the labels were chosen; and the fit of its constants."""

import argparse
import pickle
import warnings
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.optimize import least_squares

import manifoldgraphs as mg
from manifoldgraphs._learners.default.confidence import COEFFICIENTS, Coefficients, Diagnostics

from . import suites
from .protocol import draw_labels, print_table

_MOST_LABELS = 700


def label_sets(model: mg.GraphClassifier, case: suites.Case) -> Iterator[tuple[str, np.ndarray]]:
    """Labels by how they were chosen. The model must be refitted to each before the next."""
    _, _, y, counts = case
    for seed, count in np.ndindex(2, len(counts)):
        yield "random", suites.draw(y, counts[count], seed)
    for seed in range(2):
        yield "random", suites.draw(y, "=1", 2 + seed)
    for count in 10, 25, 500:
        if 2 * count <= len(y):
            yield "random", suites.draw_rows(y, count, 0)
    for how in "least sure", "suggested":
        given = draw_labels(y, 3 if y.max() > 4 else 10, 2)
        yield "random", given
        while 2 * (count := np.sum(given >= 0)) < min(_MOST_LABELS, 0.4 * len(y)):
            sure = np.where(given >= 0, 2, model.label_distributions_.max(axis=1))
            rows = mg.suggest_labels(model, count) if how == "suggested" else sure.argsort()[:count]
            given = given.copy()
            given[rows] = y[rows]
            yield how, given


def measure(suite: str, case: suites.Case) -> list[dict]:
    """For each fit to one set: its diagnostics, and its claimed and true accuracy."""
    warnings.simplefilter("ignore")
    name, X, y, _ = case
    model, rows = mg.GraphClassifier(n_jobs=1).fit(X, draw_labels(y, 1, 0)), []
    for how, given in label_sets(model, case):
        accuracy = Diagnostics.accuracy
        with patch.object(Diagnostics, "accuracy", autospec=True, side_effect=accuracy) as spy:
            model.refit(given)
        count = np.sum(given >= 0)
        rows.append(
            {
                "suite": suite,
                "set": name,
                "how": how,
                "enough": count >= max(50, 5 * (y.max() + 1)),
                "every class": len(model.classes_) == y.max() + 1,
                "diagnostics": spy.call_args.args[0],
                "claimed": model.choices_["expected_accuracy"],
                "true": np.mean((model.transduction_ == y)[given < 0]),
            }
        )
    return rows


def fit_constants(found: pd.DataFrame) -> None:
    """Print the constants, and add the claims of constants that were fitted to other sets."""
    ends = np.cumsum([len(part) for part in COEFFICIENTS])[:-1]
    folds = pd.factorize(found["set"])[0] % 5

    def claims(factors: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
        coefficients = Coefficients(*np.split(factors, ends))
        return np.array([fit.accuracy(coefficients).expected for fit in rows["diagnostics"]])

    def fit(rows: pd.DataFrame) -> np.ndarray:
        def misses(factors: np.ndarray) -> np.ndarray:
            return claims(factors, rows) - rows["true"].to_numpy()

        return least_squares(
            misses, np.concatenate(COEFFICIENTS), loss="soft_l1", f_scale=0.03, ftol=1e-4
        ).x

    print(Coefficients(*np.split(fit(found).round(2), ends)))
    for fold in range(5):
        found.loc[folds == fold, "unseen"] = claims(fit(found[folds != fold]), found[folds == fold])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data folder")
    parser.add_argument("--save", type=Path, help="a file for every fit's figures")
    arguments = parser.parse_args()
    cases = suites.every_case(arguments.data)
    parts = Parallel(n_jobs=-1, batch_size=1)(delayed(measure)(*case) for case in cases)
    found = pd.DataFrame([row for part in parts for row in part])
    if arguments.save:
        arguments.save.write_bytes(pickle.dumps(found))
    fit_constants(found)
    kinds = "From 50 labels and 5 a class, " + found["how"]
    kinds = kinds.where(found["enough"], "Fewer labels").where(
        found["every class"], "Classes lack labels"
    )
    misses = 100 * found[["claimed", "unseen"]].sub(found["true"], axis=0)
    print_table(
        ["Labels", "Fits", "Mean miss", "Too hopeful by", "Mean miss, constants from other sets"],
        [
            [
                kind,
                len(part),
                part["claimed"].abs().mean(),
                part["claimed"].mean(),
                part["unseen"].abs().mean(),
            ]
            for kind, part in misses.groupby(kinds)
        ],
    )


if __name__ == "__main__":
    main()
