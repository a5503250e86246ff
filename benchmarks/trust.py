"""What misleads a learner: classes with no label, off-topic rows, near-copies and wrong labels.

python -m benchmarks.trust DATA_FOLDER [--part novelty|off_topic|copies|wrong_labels]
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import pairwise_distances_argmin_min, roc_auc_score
from sklearn.preprocessing import scale

import manifoldgraphs as mg

from .protocol import draw_exactly, load, load_table, print_table, shuffled

TEXTS = "banking77", "stackoverflow", "tweets", "agnews"


def read(data: Path, name: str) -> tuple[Any, np.ndarray]:
    """A set by its name."""
    if name == "digits":
        return shuffled(*load_digits(return_X_y=True))
    if name == "letter":
        X = load_table(data / "tables" / "letter.csv")
        return X, np.unique(X.pop("label"), return_inverse=True)[1]
    X, y = load(data / "text" if name in TEXTS else data, name)
    return X.astype(np.float32), y


def _first_fit(X: Any, y: np.ndarray) -> mg.GraphClassifier:
    """Novelty is the same under every method, so a quick one will do."""
    return mg.GraphClassifier(method="lgc", alpha=0.5).fit(X, draw_exactly(y, 5, 0))


def _novelty_cases(data: Path, name: str) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Rows, and their classes with -1 for those that are to be found."""
    X, y = read(data, name)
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
        others = [rng.permutation(read(data, other)[0])[:60] for other in TEXTS if other != name]
        yield "Off-topic rows", np.vstack([X, *others]), np.append(y, [-1] * 60 * len(others))


def novelty(data: Path, n_draws: int) -> None:
    """The area under the ROC curve, beside that of the distance to the nearest labelled row."""
    rows = []
    for name in *TEXTS, "digits", "usps_test", "mnist_test", "letter", "segm":
        for kind, X, y in _novelty_cases(data, name):
            is_fitted = np.arange(len(y)) % 3 > 0
            plain = scale(X.astype(float)) if name in ("letter", "segm") else X
            codes = np.unique(y[is_fitted], return_inverse=True)[1]
            model = _first_fit(X[is_fitted], codes)
            areas = []
            for seed in range(n_draws):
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


def off_topic(data: Path, _: int) -> None:
    """The percentage of new rows of each set that a model of one set finds novel."""
    sets, rows = {name: read(data, name) for name in TEXTS}, []
    for name, (X, y) in sets.items():
        fitted = np.arange(len(y)) % 20 > 0
        model = _first_fit(X[fitted], y[fitted])
        shares = [(model.predict_novelty(other[::20]) > 0.5).mean() for other, _ in sets.values()]
        rows.append([name, *(100 * share for share in shares)])
    print_table(["Fitted to", *sets], rows)


def copies(data: Path, n_draws: int) -> None:
    """The error on 400 rows with three labels a class, by the noise on 25 copies of each."""
    rows = []
    for name in "digits", "usps_test", "wave", "stackoverflow":
        rng, (X, y), errors = np.random.default_rng(0), read(data, name), []
        kept = rng.permutation(len(y))[:400]
        X, y = X[kept], y[kept]
        for count, noise in (1, 0), (25, 0.01), (25, 0.15):
            noises = noise * X.std(axis=0) * rng.normal(size=(count, *X.shape))
            model, wrong = mg.GraphClassifier().fit(np.vstack(X + noises), {0: 0, 1: 1}), []
            for given in (draw_exactly(y, 3, seed) for seed in range(n_draws)):
                labeled = np.flatnonzero(given >= 0)
                chosen = labeled + len(y) * rng.integers(count, size=len(labeled))
                answers = model.refit(dict(zip(chosen, y[labeled], strict=True))).transduction_
                wrong.append((answers.reshape(count, -1) != y)[:, given < 0].mean())
            errors.append(100 * np.mean(wrong))
        rows.append([name, *errors])
    print_table(["Set", "No copies", "Noise of 1%", "Noise of 15%"], rows)


def wrong_labels(data: Path, n_draws: int) -> None:
    """Rows at random get labels, and a tenth of those are changed to another class."""
    rows = []
    for name in "digits", "banking77":
        X, y = read(data, name)
        affinity, n_classes = mg.AdaptiveAffinity().fit(X), y.max() + 1
        for count in 5 * n_classes, 15 * n_classes:
            found = []
            for rng in map(np.random.default_rng, range(100, 100 + n_draws)):
                chosen = rng.permutation(len(y))[:count]
                wrong, given = chosen[: count // 10], y.copy()
                given[wrong] = (y[wrong] + rng.integers(1, n_classes, len(wrong))) % n_classes
                listed = mg.suspect_labels(affinity, {row: given[row] for row in chosen})
                found.append([np.isin(listed, wrong).sum(), len(wrong), len(listed)])
            hits, *totals = np.sum(found, axis=0)
            rows.append([name, count, *(100 * hits / total for total in totals)])
    print_table(["Set", "Labels", "Wrong labels listed, %", "Listed labels wrong, %"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (novelty, off_topic, copies, wrong_labels)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of .npz sets")
    parser.add_argument("--part", choices=parts, action="append")
    parser.add_argument("--draws", type=int, default=4)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*unreached")
    for name in arguments.part or parts:
        parts[name](arguments.data, arguments.draws)


if __name__ == "__main__":
    main()
