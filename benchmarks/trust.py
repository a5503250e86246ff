"""Whether the model knows when it is wrong: its confidence, and which rows are novel.

python -m benchmarks.trust DATA_FOLDER [--part PART ...] [--draws 4]
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import pairwise_distances_argmin_min, roc_auc_score
from sklearn.preprocessing import scale

import manifoldgraphs as mg
from manifoldgraphs._learners.default import pseudo_labels

from .protocol import (
    TEXTS,
    Case,
    Rows,
    draw,
    draw_exactly,
    draw_labels,
    draw_rows,
    every_case,
    load,
    print_table,
    read,
    run_parts,
)

_MOST_ROWS = 4000
_MOST_LABELS = 1700
_LATE = 200  # From this many labels on, a job is nearer to its end than to its start.
_ONE = "One a class"
_LACKING = "Classes lack labels"
_GROUPS = {"Tables": "Tables", "Other tables": "Tables", "Embeddings": "Embeddings"}


def _label_sets(
    model: mg.GraphClassifier, case: Case, n_draws: int
) -> Iterator[tuple[str, np.ndarray]]:
    """Labels by how they were chosen. The model must be refitted to each before the next."""
    _, _, y, counts = case
    for seed in range(n_draws):
        yield _ONE, draw_exactly(y, 1, seed)
        for count in counts:
            if count not in (1, "=1"):
                yield f"At random, {count}", draw(y, count, seed)
        for count in 10, 25:
            given = draw_rows(y, count, seed)
            if 2 < len(np.unique(given)) <= y.max() + 1:
                yield _LACKING, given
        yield from _doubtful_labels(model, y, seed)


def _doubtful_labels(
    model: mg.GraphClassifier, y: np.ndarray, seed: int
) -> Iterator[tuple[str, np.ndarray]]:
    """From a few random labels, each round doubles them at the rows with the smallest margin."""
    given = draw_labels(y, 3 if y.max() > 4 else 10, seed)
    yield "", given
    while 2 * (count := np.sum(given >= 0)) < min(_MOST_LABELS, 0.45 * len(y)):
        runner_up, best = np.sort(model.label_distributions_, axis=1)[:, -2:].T
        rows = np.where(given >= 0, 2, best - runner_up).argsort()[:count]
        given = given.copy()
        given[rows] = y[rows]
        yield f"For doubt, {'from' if 2 * count >= _LATE else 'under'} {_LATE}", given


def _claim(model: mg.GraphClassifier, y: np.ndarray, given: np.ndarray) -> dict[str, float]:
    """The claimed and true accuracy of a fit."""
    is_right = (model.transduction_ == y)[given < 0]
    return {"claimed": model.choices_["expected_accuracy"], "true": is_right.mean()}


def _measure(suite: str, case: Case, n_draws: int) -> list[dict]:
    """Every fit to one set. For a table, `guess` is what `in_a_table` was given."""
    warnings.simplefilter("ignore")
    name, X, y, _ = case
    model = mg.GraphClassifier(n_jobs=1).fit(X, draw_labels(y, 1, 0))
    rows = []
    for how, given in _label_sets(model, case, n_draws):
        with patch.object(pseudo_labels, "in_a_table", wraps=pseudo_labels.in_a_table) as spy:
            model.refit(given)
        guess = spy.call_args.args if spy.called else None
        if how:
            rows.append({"how": how, "guess": guess} | _claim(model, y, given))
    return [row | {"group": _GROUPS.get(suite, "Others"), "set": name} for row in rows]


def _measure_names(folder: Path) -> Iterator[dict]:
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
            found = _claim(model, y[rows], np.full(len(rows), -1))
            yield found | {"how": "Names alone", "group": "Embeddings", "set": f"{name} {count}"}


def _fit_clear_skill(found: pd.DataFrame) -> None:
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


def _print_misses(found: pd.DataFrame) -> None:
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
    header = ["Miss of a fit", "Of a case", "Too hopeful by", "At worst"]
    print_table(["Data", "Labels", "Cases", *header], rows)

    cases = found[found["how"] != _LACKING].groupby(["group", "set", "how"])["miss"].mean()
    print("Where every class has a label or a name, a case misses by:")
    print(cases.abs().groupby("group").mean().round(1).to_string(header=False))
    print(f"These of the {len(cases)} are over 10 points too hopeful:")
    print(cases[cases > 10].round(1).to_string(header=False))


def confidence(options: argparse.Namespace) -> None:
    """Claimed against true accuracy, however the labels were chosen."""
    cases = every_case(options.folder, _MOST_ROWS)
    jobs = (delayed(_measure)(suite, case, options.draws) for suite, case in cases)
    rows = [row for part in Parallel(n_jobs=-1, batch_size=1)(jobs) for row in part]
    found = pd.DataFrame([*rows, *_measure_names(options.folder / "text")])
    _print_misses(found)
    _fit_clear_skill(found)


def _first_fit(X: Rows, y: np.ndarray) -> mg.GraphClassifier:
    """Novelty is the same under every method, so a quick one will do."""
    return mg.GraphClassifier(method="lgc", alpha=0.5).fit(X, draw_exactly(y, 5, 0))


def _novelty_cases(folder: Path, name: str) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Rows, and their classes with -1 for those that are to be found."""
    X, y = read(folder, name)
    X = np.asarray(X, np.float32)
    rng = np.random.default_rng(1)
    rows = rng.permutation(len(y))[:6000]
    X, y = X[rows], y[rows]
    is_held_back = np.isin(y, rng.permutation(y.max() + 1)[: (y.max() + 1) // 4])
    yield "Whole classes", X, np.where(is_held_back, -1, y)

    kept = ~is_held_back
    kept[np.flatnonzero(is_held_back)[: max(40, y.max())]] = True
    yield "A few rows of them", X[kept], np.where(is_held_back, -1, y)[kept]

    if name in TEXTS:
        others = [rng.permutation(read(folder, other)[0])[:60] for other in TEXTS if other != name]
        yield "Off-topic rows", np.vstack([X, *others]), np.append(y, [-1] * 60 * len(others))


def novelty(options: argparse.Namespace) -> None:
    """The area under the ROC curve, beside that of the distance to the nearest labelled row."""
    rows = []
    for name in *TEXTS, "digits", "usps_test", "mnist_test", "letter", "segm":
        for kind, X, y in _novelty_cases(options.folder, name):
            is_fitted = np.arange(len(y)) % 3 > 0
            plain = scale(X.astype(float)) if name in ("letter", "segm") else X
            codes = np.unique(y[is_fitted], return_inverse=True)[1]
            model = _first_fit(X[is_fitted], codes)
            areas = []
            for seed in range(options.draws):
                given = np.where(draw_exactly(codes, 5, seed) < 0, -1, y[is_fitted])
                ours = np.empty(len(y))
                ours[is_fitted] = model.refit(given).novelty_
                ours[~is_fitted] = model.predict_novelty(X[~is_fitted])
                _, distances = pairwise_distances_argmin_min(plain, plain[is_fitted][given >= 0])
                parts = np.flatnonzero(is_fitted)[given < 0], np.flatnonzero(~is_fitted)
                scores = product(parts, (ours, distances))
                areas.append([roc_auc_score(y[part] < 0, own[part]) for part, own in scores])
            rows.append([kind, name, *(f"{area:.3f}" for area in np.mean(areas, axis=0))])
    header = ["To find", "Set", "Fitted rows", "By distance", "New rows", "By distance"]
    print_table(header, sorted(rows, key=lambda row: row[0], reverse=True))


def off_topic(options: argparse.Namespace) -> None:
    """The percentage of new rows of each set that a model of one set finds novel."""
    sets = {name: read(options.folder, name) for name in TEXTS}
    rows = []
    for name, (X, y) in sets.items():
        fitted = np.arange(len(y)) % 20 > 0
        model = _first_fit(X[fitted], y[fitted])
        shares = [(model.predict_novelty(other[::20]) > 0.5).mean() for other, _ in sets.values()]
        rows.append([name, *(100 * share for share in shares)])
    print_table(["Fitted to", *sets], rows)


def main() -> None:
    """Run the chosen parts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=4)
    warnings.filterwarnings("ignore", ".*unreached")
    run_parts([confidence, novelty, off_topic], parser)


if __name__ == "__main__":
    main()
