"""Fits and labelling rounds on large data, beside an earlier release in the same run."""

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
from .protocol import draw_labels, error, load, load_fashion

Make = Callable[[], tuple[Any, np.ndarray]]


class Run(NamedTuple):
    seconds: float
    peak_gb: float
    error: float
    recall: float | None = None

    def __str__(self) -> str:
        recall = "" if self.recall is None else f", recall {self.recall:.2f}"
        return f"{self.seconds:.2f} s, {self.peak_gb:.2f} GB, error {self.error:.2f}%{recall}"


def _library(package: Path | None) -> Any:
    if package:
        sys.path.insert(0, str(package))
    return import_module("manifoldgraphs")


def _apart(work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """In a process of its own, whose peak of memory includes the rows and the interpreter."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments, **options).result()


def _peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def _fit(package: Path | None, make: Make, estimator: str, n_jobs: int | None, n_draws: int) -> Run:
    """The time and the memory are those of the first draw, and the error is the mean of all."""
    mg, (X, y) = _library(package), make()
    draws = [draw_labels(y, 5, seed) for seed in range(n_draws)]
    model = getattr(mg, estimator)(n_jobs=n_jobs)  # The package loads its code on first use.
    start = time.perf_counter()
    model.fit(X, draws[0])
    wrong = [error(model.transduction_, y, draws[0])]
    seconds, peak = time.perf_counter() - start, _peak_gb()
    wrong += [error(model.refit(given).transduction_, y, given) for given in draws[1:]]
    if "sample_rows" in model.choices_:  # Asking for the recall would build the whole graph.
        return Run(seconds, peak, float(np.mean(wrong)))
    return Run(seconds, peak, float(np.mean(wrong)), model.affinity_.search_["recall"])


def fit(
    make: Make,
    package: Path | None = None,
    estimator: str = "GraphClassifier",
    n_jobs: int | None = None,
    n_draws: int = 1,
) -> Run:
    return _apart(_fit, package, make, estimator, n_jobs, n_draws)


def _late_ask(package: Path | None, make: Make, recheck: bool) -> Run:
    """The `ask` that refits after 4,000 rows drawn at random and 1,000 asked ones are answered."""
    mg = _library(package)
    X, y = make()
    options = {} if package else {"recheck": recheck}  # Release 0.3.0 never rechecks.
    campaign = mg.Campaign(X, target=0.995, **options)  # With so high a target, no audit is due.
    rows = np.random.default_rng(0).choice(len(y), 4000, replace=False).tolist()
    campaign.label({row: y[row] for row in rows})
    campaign.label({row: y[row] for row in campaign.ask(1000)})
    start = time.perf_counter()
    campaign.ask(20)
    seconds = time.perf_counter() - start
    peak = _peak_gb()
    return Run(seconds, peak, 100 * np.mean(campaign.to_frame()["prediction"].to_numpy() != y))


def beside(
    name: str, run: Callable[..., Run], options: argparse.Namespace, one_core: bool = False
) -> Iterator[str]:
    """Each side's median run. Taking turns shares out the machine's slow spells."""
    sides = {"new": partial(run, None)}
    sides |= {"old": partial(run, options.old)} if options.old else {}
    sides |= {"one thread": partial(run, None, n_jobs=1)} if one_core else {}
    runs = zip(*([side() for side in sides.values()] for _ in range(options.turns)), strict=True)
    new, *others = (sorted(own)[options.turns // 2] for own in runs)
    yield f"{name}: {new}"
    for side, other in zip(list(sides)[1:], others, strict=True):
        yield f"  {side}: {other}; {other.seconds / new.seconds:.2f} times as long"


def _growth(name: str, generate: Callable[[int], tuple], n_rows: int) -> Iterator[str]:
    """One fit, beside one on a tenth of the rows."""
    small = fit(partial(generate, n_rows // 10))
    large = fit(partial(generate, n_rows))
    yield f"{name}, {n_rows:,} rows: {large}; {large.seconds / small.seconds:.1f} times as long as"
    yield f"  {n_rows // 10:,} rows: {small}"


def _mean_errors(make: Make, options: argparse.Namespace) -> Iterator[str]:
    """With so few labels, the error of one draw is largely luck."""
    for package in (None, options.old) if options.old else (None,):
        wrong = fit(make, package, n_draws=10).error
        yield f"  {'old ' if package else ''}error over 10 draws: {wrong:.2f}%"


def fashion(options: argparse.Namespace) -> Iterator[str]:
    yield from beside("Fashion-MNIST", partial(fit, load_fashion), options, one_core=True)
    yield from _mean_errors(load_fashion, options)


def late_ask(options: argparse.Namespace) -> Iterator[str]:
    sets = {
        "banking77": partial(load, options.data / "text", "banking77"),
        "100,000 rows": partial(ten_classes, "curved 8-dimensional", 100_000),
    }
    for name, make in sets.items():
        exact = partial(_apart, _late_ask, make=make, recheck=False)
        yield from beside(f"An ask at 5,000 answers, {name}, recheck=False", exact, options)
        yield f"  with rechecking: {_apart(_late_ask, None, make, True)}"


def classes(options: argparse.Namespace) -> Iterator[str]:
    make = partial(many_classes, 20_000, 400)
    return beside("20,000 rows of 400 classes", partial(fit, make), options)


def texts(options: argparse.Namespace) -> Iterator[str]:
    return beside("TF-IDF, 40,000 rows", partial(fit, partial(documents, 40_000)), options)


def more_texts(_: argparse.Namespace) -> Iterator[str]:
    return _growth("TF-IDF", documents, 400_000)


def million(options: argparse.Namespace) -> Iterator[str]:
    make = partial(ten_classes, "curved 8-dimensional", 10**6)
    yield from beside("A million rows", partial(fit, make), options, one_core=True)
    yield from _mean_errors(make, options)


def ten_million(_: argparse.Namespace) -> Iterator[str]:
    return _growth("32 columns", partial(ten_classes, "curved 8-dimensional"), 10**7)


def graphlearning(_: argparse.Namespace) -> Iterator[str]:
    """The default, beside GraphLearning's graph of ten neighbours and its Poisson learning."""
    import graphlearning as gl

    X, y = load_fashion()
    given = draw_labels(y, 5, 0)
    labeled = np.flatnonzero(given >= 0)
    start = time.perf_counter()
    weights = gl.weightmatrix.knn(X.astype(np.float64), 10)
    labels = gl.ssl.poisson(weights, solver="gradient_descent").fit_predict(labeled, y[labeled])
    seconds = time.perf_counter() - start
    ours = fit(load_fashion)
    yield f"Fashion-MNIST: {ours}; {seconds / ours.seconds:.1f} times as fast as"
    yield f"  GraphLearning: {seconds:.1f} s, error {error(labels, y, given):.2f}%"


def _show(part: Callable[..., Iterator[str]], options: argparse.Namespace) -> None:
    for line in part(options):
        print(line, flush=True)


def main() -> None:
    every = fashion, graphlearning, late_ask, classes, texts, more_texts, million, ten_million
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of .npz sets")
    parser.add_argument("--old", type=Path, help="a checkout of an earlier release")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--turns", type=int, default=3, help="runs of each side")
    options = parser.parse_args()
    for name in options.only:  # A process inherits its parent's peak, so this one stays small.
        _apart(_show, parts[name], options)


if __name__ == "__main__":
    main()
