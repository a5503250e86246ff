"""Claimed against true accuracy, however the labels were chosen.

python -m benchmarks.calibration DATA_FOLDER
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import manifoldgraphs as mg
from manifoldgraphs._learners.default import pseudo_labels

from . import suites
from .protocol import draw_exactly, draw_labels, load, print_table

_MOST_ROWS = 4000
_MOST_LABELS = 1700
_LATE = 200  # From this many labels on, a job is nearer to its end than to its start.
_ONE = "One a class"
_GROUPS = {"Tables": "Tables", "Other tables": "Tables", "Embeddings": "Embeddings"}


def label_sets(
    model: mg.GraphClassifier, case: suites.Case, n_draws: int
) -> Iterator[tuple[str, np.ndarray]]:
    """Labels by how they were chosen. The model must be refitted to each before the next."""
    _, _, y, counts = case
    for seed in range(n_draws):
        yield _ONE, draw_exactly(y, 1, seed)
        for count in counts:
            if count not in (1, "=1"):
                yield f"At random, {count}", suites.draw(y, count, seed)
    for count in 10, 25:
        given = suites.draw_rows(y, count, 0)
        if len(np.unique(given)) <= y.max() + 1:
            yield "Classes lack labels", given

    given = draw_labels(y, 3 if y.max() > 4 else 10, 2)
    yield "", given
    while 2 * (count := np.sum(given >= 0)) < min(_MOST_LABELS, 0.45 * len(y)):
        runner_up, best = np.sort(model.label_distributions_, axis=1)[:, -2:].T
        rows = np.where(given >= 0, 2, best - runner_up).argsort()[:count]
        given = given.copy()
        given[rows] = y[rows]
        yield f"For doubt, {'from' if 2 * count >= _LATE else 'under'} {_LATE}", given


def claim(model: mg.GraphClassifier, y: np.ndarray, given: np.ndarray) -> dict[str, float]:
    """The claimed and true accuracy of a fit."""
    is_right = (model.transduction_ == y)[given < 0]
    return {"claimed": model.choices_["expected_accuracy"], "true": is_right.mean()}


def measure(suite: str, case: suites.Case, n_draws: int) -> list[dict]:
    """Every fit to one set. For a table, `guess` is what `in_a_table` was given."""
    warnings.simplefilter("ignore")
    name, X, y, _ = case
    model = mg.GraphClassifier(n_jobs=1).fit(X, draw_labels(y, 1, 0))
    rows = []
    for how, given in label_sets(model, case, n_draws):
        with patch.object(pseudo_labels, "in_a_table", wraps=pseudo_labels.in_a_table) as spy:
            model.refit(given)
        guess = spy.call_args.args if spy.called else None
        if how:
            rows.append({"how": how, "guess": guess} | claim(model, y, given))
    return [row | {"group": _GROUPS.get(suite, "Others"), "set": name} for row in rows]


def measure_names(folder: Path) -> Iterator[dict]:
    """Class names and no label, on all of a set's classes and on a random half of them."""
    for name in "agnews", "stackoverflow", "banking77":
        X, y = load(folder, name)
        vectors = np.load(folder / "class_names.npz")[f"{name}_vectors"]
        rng = np.random.default_rng(0)
        for count in len(vectors), len(vectors) // 2:
            classes = rng.permutation(len(vectors))[:count]
            rows = rng.permutation(np.flatnonzero(np.isin(y, classes)))[:_MOST_ROWS]
            model = mg.GraphClassifier(classes={code: vectors[code] for code in classes})
            model.fit(X[rows].astype(np.float32))
            found = claim(model, y[rows], np.full(len(rows), -1))
            yield found | {"how": "Names alone", "group": "Embeddings", "set": f"{name} {count}"}


def fit_clear_skill(found: pd.DataFrame) -> None:
    """Compare the constant with the best one, and with one that was fitted to the other sets."""
    fits = found[(found["how"] == _ONE) & found["guess"].notna()]

    def misses(skill: float, rows: pd.DataFrame) -> np.ndarray:
        guesses = [pseudo_labels.in_a_table(*guess, skill) for guess in rows["guess"]]
        return 100 * np.abs(guesses - rows["true"].to_numpy())

    def fit(rows: pd.DataFrame) -> float:
        return min(np.linspace(0.5, 1, 51), key=lambda skill: misses(skill, rows).mean())

    left_out = [misses(fit(fits[fits["set"] != name]), own) for name, own in fits.groupby("set")]
    for skill in pseudo_labels.CLEAR_SKILL, fit(fits):
        print(f"CLEAR_SKILL = {skill:.2f} misses a fit by {misses(skill, fits).mean():.1f}.")
    print(f"Fitted with each set left out, it misses by {np.concatenate(left_out).mean():.1f}.")


def report(found: pd.DataFrame) -> None:
    """A case is one set with one way of choosing labels, and its miss is the mean of its fits'."""
    found = found.assign(
        miss=100 * (found["claimed"] - found["true"]),
        kind=found["how"].str.replace("At random.*", "At random", regex=True),
    )
    rows = []
    for (group, kind), fits in found.groupby(["group", "kind"]):
        cases = fits.groupby(["set", "how"])["miss"].mean()
        of_cases = cases.abs().mean(), cases.mean(), cases.max()
        rows.append([group, kind, len(cases), fits["miss"].abs().mean(), *of_cases])
    header = ["Miss of a fit", "Miss of a case", "Too hopeful by", "At worst"]
    print_table(["Data", "Labels", "Cases", *header], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data folder")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--save", type=Path, help="a CSV file for every fit's figures")
    arguments = parser.parse_args()
    cases = suites.every_case(arguments.data, _MOST_ROWS)
    jobs = (delayed(measure)(*case, arguments.draws) for case in cases)
    rows = [row for part in Parallel(n_jobs=-1, batch_size=1)(jobs) for row in part]
    found = pd.DataFrame([*rows, *measure_names(arguments.data / "text")])
    if arguments.save:
        found.to_csv(arguments.save, index=False)
    report(found)
    fit_clear_skill(found)


if __name__ == "__main__":
    main()
