"""What class names and guesses save. docs/benchmarks.md has the figures."""

import argparse
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

import manifoldgraphs as mg

from .protocol import draw_exactly, error, load, load_column, print_table


def errors(model: Any, y: np.ndarray, counts: Sequence[int], draws: int) -> list[float]:
    """The mean error of a fitted model at each count of labels a class."""
    return [
        float(np.mean([error(model.refit(given).transduction_, y, given) for given in each]))
        for each in (labels(y, count, draws) for count in counts)
    ]


def labels(y: np.ndarray, count: int, draws: int) -> list[np.ndarray]:
    """Some draws of `count` labels a class; with none, there is only one."""
    return [draw_exactly(y, count, s) for s in range(draws)] if count else [np.full(len(y), -1)]


def names(folder: Path, draws: int, counts: Sequence[int] = (1, 5, 20)) -> None:
    """With and without names, on the whole sets and on sets that are cut to uneven classes."""
    rng, rows, uneven = np.random.default_rng(1), [], []
    for name in "agnews", "stackoverflow", "banking77":
        X, y = load(folder, name)
        X, vectors = X.astype(np.float32), np.load(folder / "class_names.npz")[f"{name}_vectors"]
        graph, classes = FrozenEstimator(mg.AdaptiveAffinity().fit(X)), dict(enumerate(vectors))
        named = mg.GraphClassifier(graph, classes=classes).fit(X)
        missed = (X @ vectors.T).argmax(axis=1) != y
        row = [name, 100 * missed.mean(), 100 * np.mean(named.transduction_ != y)]
        row.append(100 * (1 - named.choices_["expected_accuracy"]))
        plain = mg.GraphClassifier(graph).fit(X, draw_exactly(y, 1, 0))
        pairs = zip(errors(plain, y, counts, draws), errors(named, y, counts, draws), strict=True)
        rows.append(row + [f"{without:.1f} → {found:.1f}" for without, found in pairs])
        kept = rng.random(len(y)) < rng.permutation(np.geomspace(1, 0.05, len(vectors)))[y]
        found = mg.GraphClassifier(classes=classes).fit(X[kept]).transduction_
        uneven.append([name, 100 * missed[kept].mean(), 100 * np.mean(found != y[kept])])
    header = ["Set", "Nearest name", "Names alone"]
    print_table([*header, "Expected", *(f"{count} a class" for count in counts)], rows)
    print_table(header, uneven)


def guesses(folder: Path, draws: int, counts: Sequence[int] = (0, 1, 5, 20, 150)) -> None:
    """Each set without guesses, and then each source alone, on the same rows, and with ours."""
    rng = np.random.default_rng(1)
    rows = []
    stance = {key: load_column(folder, "stance", key) for key in ("guess", "guess_confidence")}
    for name in "stance", "agnews":
        X, y = load(folder, name)
        X, noise = X.astype(np.float32), rng.integers(y.max() + 1, size=len(y))
        sources: dict[str, Any] = {"GPT-4o": stance["guess"]}
        sources["GPT-4o with confidence"] = stance["guess"], stance["guess_confidence"]
        if name == "agnews":
            vectors = np.load(folder / "class_names.npz")["agnews_vectors"]
            sources = {"a quarter redrawn": np.where(rng.random(len(y)) < 0.25, noise, y)}
            sources["the nearest name"] = (X @ vectors.T).argmax(axis=1)
        model = mg.GraphClassifier(FrozenEstimator(mg.AdaptiveAffinity().fit(X)))
        model.fit(X, draw_exactly(y, 1, 0))
        rows.append([f"{name}, no guesses", "", *errors(model, y, counts[1:], draws)])
        for title, source in (sources | {"noise": noise}).items():
            guess = source[0] if isinstance(source, tuple) else source
            alone = (np.mean([error(guess, y, g) for g in labels(y, c, draws)]) for c in counts)
            pairs = zip(errors(model.fit(X, guesses=source), y, counts, draws), alone, strict=True)
            rows.append([f"{name}, {title}", *(f"{a:.1f} ({b:.1f})" for a, b in pairs)])
    print_table(["Guesses", *(f"{count} a class" for count in counts)], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("part", choices=["names", "guesses"])
    parser.add_argument("--draws", type=int, default=5)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", ".*(unreached|alone in their class)")
    {"names": names, "guesses": guesses}[options.part](options.data / "text", options.draws)
