"""The groups of data sets on which the default is measured, each with its label counts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets

from .generated import KINDS
from .protocol import (
    CASES,
    FASHION,
    draw_exactly,
    draw_labels,
    load,
    load_fashion,
    load_table,
    shuffled,
)

# A name, X, y, and the labels a class: a number for `draw_labels`, "=5" for `draw_exactly`.
Case = tuple[str, Any, np.ndarray, tuple[Any, ...]]

_MOST_LABELED = 0.4  # Past this share of the rows, labels are no longer few.


def draw(y: np.ndarray, count: int | str, seed: int) -> np.ndarray:
    """y with -1 at the unlabelled rows, for one of a case's counts."""
    if isinstance(count, str):
        return draw_exactly(y, int(count.removeprefix("=")), seed)
    return draw_labels(y, count, seed)


def draw_rows(y: np.ndarray, count: int, seed: int) -> np.ndarray:
    """y with -1 at all but `count` random rows, which need not have every class."""
    return np.where(np.random.default_rng([seed, count]).permutation(len(y)) < count, y, -1)


def every_case(data: Path, most_rows: int = 5000) -> Iterator[tuple[str, Case]]:
    """The sets of all suites, each with its suite's name. A large set is cut to `most_rows`."""
    for suite, cases in {
        "Embeddings": embeddings(data / "text"),
        "Images": images(data),
        "The paper's": twelve_cases(data),
        "Tables": tables(data / "tables"),
        "Other tables": other_tables(),
        "Generated": generated(),
    }.items():
        for name, X, y, counts in cases:
            rows = np.random.default_rng(0).permutation(len(y))[:most_rows]
            yield (
                suite,
                (name, X, y, counts) if len(y) <= most_rows else (name, X[rows], y[rows], counts),
            )


def twelve_cases(data: Path) -> Iterator[Case]:
    """The six sets of the M-fitted paper."""
    for name, counts in CASES.items():
        yield name, *load(data, name), counts


def images(data: Path, fashion: Path = FASHION) -> Iterator[Case]:
    """Further images."""
    for name in "mnist_test", "usps_train":
        yield name, *load(data, name), (2, 5)
    yield "fashion_test", *load_fashion(fashion, ["t10k"]), (2, 5)


def generated() -> Iterator[Case]:
    """The generated kinds, with 10 and 100 labels in all."""
    for make in KINDS:
        X, y = shuffled(*make(seed=0))
        yield make.__name__, X, y, (10 // (y.max() + 1), 100 // (y.max() + 1))


def tables(folder: Path) -> Iterator[Case]:
    """Every CSV file of a folder, as pandas reads it, with the class in ``label``."""
    for path in sorted(folder.glob("*.csv")):
        X = load_table(path)
        y = np.unique(X.pop("label"), return_inverse=True)[1]
        yield path.stem, X, y, _few(y, (10, 50) if y.max() == 1 else (5, 20), share=0.5)


def other_tables() -> Iterator[Case]:
    """Tables that scikit-learn bundles or generates."""
    yield "breast_cancer", *shuffled(*datasets.load_breast_cancer(return_X_y=True)), (10, 50)
    yield "iris", *shuffled(*datasets.load_iris(return_X_y=True)), (5, 20)
    yield "wine", *shuffled(*datasets.load_wine(return_X_y=True)), (5, 20)
    X, y = datasets.make_hastie_10_2(2000, random_state=0)
    yield "hastie", X, (y > 0).astype(int), (10, 50)
    options = {"n_informative": 5, "random_state": 0}
    yield "madelon", *datasets.make_classification(2000, 30, n_classes=4, **options), (5, 20)
    yield "one_in_ten", *datasets.make_classification(2000, weights=[0.9], **options), (10, 50)


def embeddings(folder: Path) -> Iterator[Case]:
    """Four sets of text embeddings."""
    for name in "agnews", "banking77", "stackoverflow", "tweets":
        X, y = load(folder, name)
        yield name, X.astype(np.float32), y, ("=1", "=5", *_few(y, (5, 20)))


def regressions() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Sets with real targets, which scikit-learn bundles or generates."""
    yield "friedman1", *datasets.make_friedman1(2000, noise=1, random_state=0)
    yield "friedman2", *datasets.make_friedman2(2000, noise=50, random_state=0)
    yield "friedman3", *datasets.make_friedman3(2000, noise=0.1, random_state=0)
    yield "diabetes", *shuffled(*datasets.load_diabetes(return_X_y=True))
    yield "linear", *datasets.make_regression(2000, 20, n_informative=5, noise=30, random_state=0)
    yield "sparse_uncorrelated", *datasets.make_sparse_uncorrelated(2000, random_state=0)
    yield "swiss_roll", *datasets.make_swiss_roll(2000, noise=0.1, random_state=0)


def _few(y: np.ndarray, counts: tuple[int, ...], share: float = _MOST_LABELED) -> tuple[int, ...]:
    return tuple(count for count in counts if count * (y.max() + 1) < share * len(y))
