"""The data sets, label draws and error measure that the benchmarks share."""

import argparse
import gzip
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from sklearn import datasets

from .generated import KINDS

if TYPE_CHECKING:
    import pandas as pd

# Each set's two label counts a class.
CASES = {
    "usps_test": (2, 5),
    "coil20": (2, 5),
    "segm": (2, 5),
    "mfeat": (2, 5),
    "car": (20, 50),
    "wave": (2, 5),
}
FASHION = Path("/usr/share/datasets/fashion-mnist")
TEXTS = ("banking77", "stackoverflow", "tweets", "agnews")

Rows: TypeAlias = "np.ndarray | pd.DataFrame"


class Case(NamedTuple):
    """A set, and its labels a class: a number for `draw_labels`, or "=5" for `draw_exactly`."""

    name: str
    X: Rows
    y: np.ndarray
    counts: tuple[int | str, ...]


def row_order(n_rows: int) -> np.ndarray:
    """The fixed, random order in which a set's rows are used.

    Many files are sorted, and a method that breaks ties by position could profit from that.
    """
    return np.random.default_rng(n_rows).permutation(n_rows)


def shuffled(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A set in its `row_order`."""
    order = row_order(len(y))
    return X[order], y[order]


def load_column(folder: Path, name: str, key: str) -> np.ndarray:
    """An array of ``name.npz`` that has an entry for each row, in the `row_order`."""
    with np.load(folder / f"{name}.npz") as arrays:
        values = arrays[key]
    return values[row_order(len(values))]


def load(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """X and y from ``name.npz``, shuffled."""
    return load_column(folder, name, "X"), load_column(folder, name, "y").astype(int)


def load_table(path: Path) -> "pd.DataFrame":
    """A CSV file as pandas reads it, shuffled and numbered anew."""
    import pandas as pd  # The benchmarks of memory import this module, and should not count it.

    table = pd.read_csv(path)
    return table.iloc[row_order(len(table))].reset_index(drop=True)


def load_fashion(
    folder: Path = FASHION, parts: Sequence[str] = ("train", "t10k")
) -> tuple[np.ndarray, np.ndarray]:
    """Fashion-MNIST from its IDX files, shuffled: by default all 70,000 images."""

    def read(kind: str, header: int) -> np.ndarray:
        files = (folder / f"{part}-{kind}-ubyte.gz" for part in parts)
        return np.concatenate(
            [np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=header) for f in files]
        )

    return shuffled(read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8).astype(int))


def read(folder: Path, name: str) -> tuple[Rows, np.ndarray]:
    """A table, a set of embeddings or any other set by its name, with classes from 0."""
    if name == "digits":
        return shuffled(*datasets.load_digits(return_X_y=True))
    table = folder / "tables" / f"{name}.csv"
    if table.exists():
        X = load_table(table)
        y = X.pop("label").to_numpy()
    else:
        X, y = load(folder / "text" if name in TEXTS else folder, name)
        X = X.astype(np.float32)
    return X, np.unique(y, return_inverse=True)[1]


def paper_cases(folder: Path) -> Iterator[Case]:
    """The six sets of the M-fitted paper."""
    for name, counts in CASES.items():
        yield Case(name, *load(folder, name), counts)


def table_cases(folder: Path) -> Iterator[Case]:
    """Every CSV file among the tables, as pandas reads it."""
    for path in sorted((folder / "tables").glob("*.csv")):
        X, y = read(folder, path.stem)
        counts = (10, 50) if y.max() == 1 else (5, 20)
        yield Case(path.stem, X, y, _few(y, counts, share=0.5))


def embedding_cases(folder: Path) -> Iterator[Case]:
    """Four sets of text embeddings."""
    for name in sorted(TEXTS):
        X, y = read(folder, name)
        yield Case(name, X, y, ("=1", "=5", *_few(y, (5, 20), share=0.4)))


def _few(y: np.ndarray, counts: tuple[int, ...], share: float) -> tuple[int, ...]:
    """The counts of labels a class that label less than a share of the rows."""
    return tuple(count for count in counts if count * (y.max() + 1) < share * len(y))


def _image_cases(folder: Path) -> Iterator[Case]:
    for name in "mnist_test", "usps_train":
        yield Case(name, *load(folder, name), (2, 5))
    yield Case("fashion_test", *load_fashion(parts=["t10k"]), (2, 5))


def generated_cases() -> Iterator[Case]:
    """The generated kinds, with 10 and 100 labels in all."""
    for make in KINDS:
        X, y = shuffled(*make(seed=0))
        n_classes = y.max() + 1
        yield Case(make.__name__, X, y, (10 // n_classes, 100 // n_classes))


def _other_table_cases() -> Iterator[Case]:
    """Tables that scikit-learn bundles or generates."""
    yield Case("breast_cancer", *shuffled(*datasets.load_breast_cancer(return_X_y=True)), (10, 50))
    yield Case("iris", *shuffled(*datasets.load_iris(return_X_y=True)), (5, 20))
    yield Case("wine", *shuffled(*datasets.load_wine(return_X_y=True)), (5, 20))
    X, y = datasets.make_hastie_10_2(2000, random_state=0)
    yield Case("hastie", X, (y > 0).astype(int), (10, 50))
    X, y = datasets.make_classification(2000, 30, n_informative=5, n_classes=4, random_state=0)
    yield Case("madelon", X, y, (5, 20))
    X, y = datasets.make_classification(2000, n_informative=5, weights=[0.9], random_state=0)
    yield Case("one_in_ten", X, y, (10, 50))


def every_case(folder: Path, most_rows: int) -> Iterator[tuple[str, Case]]:
    """The sets of all suites, each with its suite's name. A large set is cut to `most_rows`."""
    suites = {
        "Embeddings": embedding_cases(folder),
        "Images": _image_cases(folder),
        "The paper's": paper_cases(folder),
        "Tables": table_cases(folder),
        "Other tables": _other_table_cases(),
        "Generated": generated_cases(),
    }
    for suite, cases in suites.items():
        for name, X, y, counts in cases:
            if len(y) > most_rows:
                rows = np.random.default_rng(0).permutation(len(y))[:most_rows]
                X, y = X.take(rows, axis=0), y[rows]
            yield suite, Case(name, X, y, counts)


def draw_labels(y: np.ndarray, per_class: int, seed: int) -> np.ndarray:
    """y with -1 at all but one row of each class and ``(per_class - 1) * classes`` of the rest."""
    rng = np.random.default_rng(seed)
    first = [rng.choice(np.flatnonzero(y == c)) for c in np.unique(y)]
    rest = np.setdiff1d(np.arange(len(y)), first)
    rows = np.concatenate([first, rng.choice(rest, (per_class - 1) * len(first), replace=False)])
    given = np.full(len(y), -1)
    given[rows] = y[rows]
    return given


def draw_exactly(y: np.ndarray, per_class: int, seed: int) -> np.ndarray:
    """y with -1 at all but `per_class` rows of each class, or half of a small class."""
    rng, given = np.random.default_rng(seed), np.full(len(y), -1)
    for c in np.unique(y):
        rows = np.flatnonzero(y == c)
        given[rng.choice(rows, min(per_class, max(len(rows) // 2, 1)), replace=False)] = c
    return given


def draw(y: np.ndarray, count: int | str, seed: int) -> np.ndarray:
    """y with -1 at the unlabelled rows, for one of a case's counts."""
    if isinstance(count, str):
        return draw_exactly(y, int(count.removeprefix("=")), seed)
    return draw_labels(y, count, seed)


def draw_rows(y: np.ndarray, count: int, seed: int) -> np.ndarray:
    """y with -1 at all but `count` random rows, which need not have every class."""
    return np.where(np.random.default_rng([seed, count]).permutation(len(y)) < count, y, -1)


def error(predicted: np.ndarray, y: np.ndarray, given: np.ndarray) -> float:
    """The percentage of unlabelled rows that are wrong. An unreached row is wrong."""
    return 100 * float(np.mean((predicted != y)[given < 0]))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, with floats to one decimal."""
    for row in header, ["---"] * len(header), *rows:
        cells = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
    print()


def run_parts(parts: Sequence[Callable[..., None]], parser: argparse.ArgumentParser) -> None:
    """Run the parts that the command line names, or all. Each gets the parsed options."""
    by_name = {part.__name__: part for part in parts}
    parser.add_argument("folder", type=Path, help="the data folder")
    parser.add_argument("--part", nargs="+", choices=by_name, default=list(by_name))
    options = parser.parse_args()
    for name in options.part:
        by_name[name](options)
