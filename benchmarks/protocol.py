"""The data sets, label draws and error measure that the benchmarks share."""

import gzip
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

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


def error(predicted: np.ndarray, y: np.ndarray, given: np.ndarray) -> float:
    """The percentage of unlabelled rows that are wrong. An unreached row is wrong."""
    return 100 * float(np.mean((predicted != y)[given < 0]))


def calibration_error(probabilities: np.ndarray, y: np.ndarray) -> float:
    """The expected calibration error of the top class, in 10 bins of equal width."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == y
    bins = np.minimum((10 * confidence).astype(int), 9)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(y))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, with floats to one decimal."""
    for row in header, ["---"] * len(header), *rows:
        cells = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
    print()
