"""The groups of data sets on which the default is measured, each with its label counts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets

from .generated import KINDS
from .protocol import CASES, draw_exactly, draw_labels, load, load_fashion

# A name, X, y, and the labels a class: a number for `draw_labels`, "=5" for `draw_exactly`.
Case = tuple[str, Any, np.ndarray, tuple[Any, ...]]

_MOST_LABELED = 0.4  # Past this share of the rows, labels are no longer few.


def draw(y: np.ndarray, count: int | str, seed: int) -> np.ndarray:
    """y with -1 at the unlabelled rows, for one of a case's counts."""
    if isinstance(count, str):
        return draw_exactly(y, int(count.removeprefix("=")), seed)
    return draw_labels(y, count, seed)


def twelve_cases(data: Path) -> Iterator[Case]:
    """The six sets of the M-fitted paper."""
    for name, counts in CASES.items():
        yield name, *load(data, name), counts


def held_out(data: Path, fashion: Path) -> Iterator[Case]:
    """Further images, and a small table."""
    for name in "mnist_test", "usps_train":
        yield name, *load(data, name), (2, 5)
    X, y = load_fashion(fashion)
    yield "fashion_test", X[-10_000:], y[-10_000:], (2, 5)
    yield "wine", *datasets.load_wine(return_X_y=True), (2, 5)


def generated() -> Iterator[Case]:
    """The generated kinds, with 10 and 100 labels in all."""
    for make in KINDS:
        X, y = make(seed=0)
        yield make.__name__, X, y, (10 // (y.max() + 1), 100 // (y.max() + 1))


def tables(folder: Path) -> Iterator[Case]:
    """Every CSV file of a folder, as pandas reads it, with the class in ``label``."""
    for path in sorted(folder.glob("*.csv")):
        X = pd.read_csv(path)
        y = np.unique(X.pop("label"), return_inverse=True)[1]
        yield path.stem, X, y, _few(y, (10, 50) if y.max() == 1 else (5, 20), share=0.5)


def other_tables() -> Iterator[Case]:
    """Tables that scikit-learn bundles or generates."""
    yield "breast_cancer", *datasets.load_breast_cancer(return_X_y=True), (10, 50)
    yield "iris", *datasets.load_iris(return_X_y=True), (5, 20)
    yield "wine", *datasets.load_wine(return_X_y=True), (5, 20)
    X, y = datasets.make_hastie_10_2(2000, random_state=0)
    yield "hastie", X, (y > 0).astype(int), (10, 50)
    options = {"n_informative": 5, "random_state": 0}
    yield "madelon", *datasets.make_classification(2000, 30, n_classes=4, **options), (5, 20)
    yield "one_in_ten", *datasets.make_classification(2000, weights=[0.9], **options), (10, 50)


def embeddings(folder: Path) -> Iterator[Case]:
    """Every ``.npz`` file of a folder of text embeddings."""
    for path in sorted(folder.glob("*.npz")):
        X, y = load(folder, path.stem)
        yield path.stem, X.astype(np.float32), y, ("=1", "=5", *_few(y, (5, 20)))


def regressions() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Sets with real targets, which scikit-learn bundles or generates."""
    yield "friedman1", *datasets.make_friedman1(2000, noise=1, random_state=0)
    yield "friedman2", *datasets.make_friedman2(2000, noise=50, random_state=0)
    yield "friedman3", *datasets.make_friedman3(2000, noise=0.1, random_state=0)
    yield "diabetes", *datasets.load_diabetes(return_X_y=True)
    yield "linear", *datasets.make_regression(2000, 20, n_informative=5, noise=30, random_state=0)
    yield "sparse_uncorrelated", *datasets.make_sparse_uncorrelated(2000, random_state=0)
    yield "swiss_roll", *datasets.make_swiss_roll(2000, noise=0.1, random_state=0)


def _few(y: np.ndarray, counts: tuple[int, ...], share: float = _MOST_LABELED) -> tuple[int, ...]:
    return tuple(count for count in counts if count * (y.max() + 1) < share * len(y))
