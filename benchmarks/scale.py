"""Many classes, wide sparse rows and millions of rows, beside release 0.1.0 in the same run."""

import argparse
import resource
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .generated import documents, many_classes, ten_classes
from .protocol import draw_labels, error

Make = Callable[[], tuple[Any, np.ndarray]]


class Run(NamedTuple):
    seconds: float
    peak_gb: float
    error: float
    recall: float

    def __str__(self) -> str:
        return "{:.1f} s, {:.2f} GB, error {:.2f}%, recall {:.2f}".format(*self)


def _library(package: Path | None) -> Any:
    if package:
        sys.path.insert(0, str(package))
    return import_module("manifoldgraphs")


def _apart(work: Callable[..., Any], *arguments: Any) -> Any:
    """In a process of its own, whose peak of memory includes the rows and the interpreter."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def _fit(package: Path | None, make: Make, estimator: str) -> Run:
    mg, (X, y) = _library(package), make()
    given, start = draw_labels(y, 5, 0), time.perf_counter()
    model = getattr(mg, estimator)().fit(X, given)
    wrong = error(model.transduction_, y, given)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return Run(seconds, peak, wrong, model.affinity_.search_["recall"])


def fit(make: Make, package: Path | None = None, estimator: str = "GraphClassifier") -> Run:
    return _apart(_fit, package, make, estimator)


def beside(name: str, make: Make, old: Path | None, **options: Any) -> Iterator[str]:
    new = fit(make, **options)
    yield f"{name}: {new}"
    if old:
        before = fit(make, old, **options)
        yield f"  0.1.0: {before}; now {before.seconds / new.seconds:.1f} times as fast"


def classes(old: Path | None) -> Iterator[str]:
    yield from beside("20,000 rows of 400 classes", partial(many_classes, 20_000, 400), old)
    yield f"200,000 rows of 1,000 classes: {fit(partial(many_classes, 200_000, 1000))}"


def texts(old: Path | None) -> Iterator[str]:
    yield from beside("TF-IDF, 40,000 rows", partial(documents, 40_000), old)


def more_texts(_: Path | None) -> Iterator[str]:
    yield f"TF-IDF, 400,000 rows: {fit(partial(documents, 400_000))}"


def million(old: Path | None) -> Iterator[str]:
    for kind in "curved 8-dimensional", "Gaussian", "swiss roll":
        yield from beside(f"A million rows, {kind}", partial(ten_classes, kind, 10**6), old)


def ten_million(_: Path | None) -> Iterator[str]:
    yield f"Ten million rows: {fit(partial(ten_classes, 'curved 8-dimensional', 10**7))}"


def laplacian_rls(old: Path | None) -> Iterator[str]:
    make = partial(ten_classes, "curved 8-dimensional", 15_000)
    yield from beside("LaplacianRLS, 15,000 rows", make, old, estimator="LaplacianRLSClassifier")


def _advise(package: Path | None, function: str, n_rows: int) -> float:
    mg, (X, y) = _library(package), ten_classes("curved 8-dimensional", n_rows)
    weights, times = mg.AdaptiveAffinity().fit(X).adjacency_, []
    argument = 10 if function == "suggest_labels" else dict(enumerate(y[: n_rows // 20]))
    for _ in range(3):
        start = time.perf_counter()
        getattr(mg, function)(weights, argument)
        times.append(time.perf_counter() - start)
    return min(times)


def advice(old: Path | None) -> Iterator[str]:
    for function, n_rows in ("suspect_labels", 20_000), ("suggest_labels", 15_000):
        for package in (None, old) if old else (None,):
            small, large = (_apart(_advise, package, function, n) for n in (n_rows // 10, n_rows))
            name = "  0.1.0" if package else f"{function}, {n_rows:,} rows"
            yield f"{name}: {large:.2f} s, {large / small:.1f} times as long as on a tenth of them"


def main() -> None:
    every = classes, texts, more_texts, laplacian_rls, advice, million, ten_million
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old", type=Path, help="a checkout of release 0.1.0")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.only:
        for line in parts[name](arguments.old):
            print(line, flush=True)


if __name__ == "__main__":
    main()
