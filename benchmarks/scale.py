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
from .protocol import FASHION, draw_labels, error, load, load_fashion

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


def _rounds(package: Path | None, make: Make) -> Run:
    """After 1,000 labels, the median time to take 20 more and to suggest the next 20."""
    mg, (X, y) = _library(package), make()
    campaign, times = mg.Campaign(X), []
    rows = np.random.default_rng(0).choice(len(y), 1000, replace=False).tolist()
    for _ in range(4):
        start = time.perf_counter()
        campaign.label({row: y[row] for row in rows})
        rows = list(campaign.suggest(20))
        times.append(time.perf_counter() - start)
    wrong = 100 * np.mean(campaign.to_frame()["prediction"].to_numpy() != y)
    return Run(float(np.median(times[1:])), _peak_gb(), wrong)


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
    name: str, run: Callable[..., Run], old: Path | None, one_core: bool = False, turns: int = 3
) -> Iterator[str]:
    """Each side's median run. Taking turns shares out the machine's slow spells."""
    sides = {"new": partial(run, None)}
    sides |= {"old": partial(run, old)} if old else {}
    sides |= {"one thread": partial(run, None, n_jobs=1)} if one_core else {}
    runs = zip(*([side() for side in sides.values()] for _ in range(turns)), strict=True)
    new, *others = (sorted(own)[turns // 2] for own in runs)
    yield f"{name}: {new}"
    for side, other in zip(list(sides)[1:], others, strict=True):
        yield f"  {side}: {other}; {other.seconds / new.seconds:.2f} times as long"


def _growth(name: str, generate: Callable[[int], tuple], n_rows: int) -> Iterator[str]:
    """One fit, beside one on a tenth of the rows."""
    small = fit(partial(generate, n_rows // 10))
    large = fit(partial(generate, n_rows))
    yield f"{name}, {n_rows:,} rows: {large}; {large.seconds / small.seconds:.1f} times as long as"
    yield f"  {n_rows // 10:,} rows: {small}"


def graphlearning(_: Path | None) -> Iterator[str]:
    return import_module("benchmarks.speed").fashion(argparse.Namespace(fashion=FASHION))


def fashion(old: Path | None) -> Iterator[str]:
    yield from beside("Fashion-MNIST", partial(fit, load_fashion), old, one_core=True, turns=5)
    for package in (None, old) if old else (None,):
        wrong = fit(load_fashion, package, n_draws=10).error
        yield f"  {'old ' if package else ''}error over 10 draws: {wrong:.2f}%"


def rounds(old: Path | None) -> Iterator[str]:
    make = partial(ten_classes, "curved 8-dimensional", 100_000)
    return beside("A round on 100,000 rows", partial(_apart, _rounds, make=make), old)


def banking_rounds(old: Path | None, data: Path) -> Iterator[str]:
    make = partial(load, data / "text", "banking77")
    return beside("A round on banking77", partial(_apart, _rounds, make=make), old)


def late_ask(old: Path | None, data: Path) -> Iterator[str]:
    sets = {
        "banking77": partial(load, data / "text", "banking77"),
        "100,000 rows": partial(ten_classes, "curved 8-dimensional", 100_000),
    }
    for name, make in sets.items():
        exact = partial(_apart, _late_ask, make=make, recheck=False)
        yield from beside(f"An ask at 5,000 answers, {name}, recheck=False", exact, old)
        yield f"  with rechecking: {_apart(_late_ask, None, make, True)}"


def old_labels(_: Path | None) -> Iterator[str]:
    """A first look at labels for all rows, of which a twentieth are wrong."""
    mg = _library(None)
    X, y = ten_classes("curved 8-dimensional", 100_000)
    is_wrong = np.random.default_rng(0).random(len(y)) < 0.05
    campaign = mg.Campaign(X, np.where(is_wrong, (y + 1) % 10, y), target=0.98)
    for name, call in ("ask", partial(campaign.ask, 20)), ("annotators", campaign.annotators):
        start = time.perf_counter()
        call()
        yield f"100,000 old labels, {name}: {time.perf_counter() - start:.1f} s"


def classes(old: Path | None) -> Iterator[str]:
    make = partial(many_classes, 20_000, 400)
    return beside("20,000 rows of 400 classes", partial(fit, make), old)


def more_classes(_: Path | None) -> Iterator[str]:
    yield f"200,000 rows of 1,000 classes: {fit(partial(many_classes, 200_000, 1000))}"


def texts(old: Path | None) -> Iterator[str]:
    return beside("TF-IDF, 40,000 rows", partial(fit, partial(documents, 40_000)), old)


def more_texts(_: Path | None) -> Iterator[str]:
    return _growth("TF-IDF", documents, 400_000)


def text_recall(_: Path | None) -> Iterator[str]:
    """What missed neighbours cost. Short lists lower the recall."""
    mg, (X, y) = _library(None), documents(40_000)
    postings: Any = import_module("manifoldgraphs._graph.postings")
    draws, usual = [draw_labels(y, 5, seed) for seed in range(3)], postings._EFFORTS
    for neighbors, efforts in ("exact", usual), ("auto", ((12, 6),)), ("auto", usual):
        postings._EFFORTS = efforts
        model = mg.GraphClassifier(mg.AdaptiveAffinity(neighbors=neighbors)).fit(X, draws[0])
        wrong = np.mean([error(model.refit(given).transduction_, y, given) for given in draws])
        yield f"TF-IDF, recall {model.affinity_.search_['recall']:.2f}: error {wrong:.2f}%"


def million(old: Path | None) -> Iterator[str]:
    make = partial(ten_classes, "curved 8-dimensional", 10**6)
    return beside("A million rows", partial(fit, make), old, one_core=True)


def more_millions(old: Path | None) -> Iterator[str]:
    for kind in "Gaussian", "swiss roll":
        make = partial(ten_classes, kind, 10**6)
        yield from beside(f"A million rows, {kind}", partial(fit, make), old, turns=1)


def ten_million(_: Path | None) -> Iterator[str]:
    return _growth("32 columns", partial(ten_classes, "curved 8-dimensional"), 10**7)


def laplacian_rls(old: Path | None) -> Iterator[str]:
    make = partial(ten_classes, "curved 8-dimensional", 15_000)
    run = partial(fit, make, estimator="LaplacianRLSClassifier")
    return beside("LaplacianRLS, 15,000 rows", run, old)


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
            name = "  old" if package else f"{function}, {n_rows:,} rows"
            yield f"{name}: {large:.2f} s, {large / small:.1f} times as long as on a tenth of them"


def rates(_: Path | None) -> Iterator[str]:
    """The machine's own rates, on all cores, from which the floors are reckoned."""
    rng, timed = np.random.default_rng(0), import_module("benchmarks.speed").timed
    square, table = rng.random((3000, 3000), np.float32), rng.random((2**22, 32), np.float32)
    yield f"float32 products: {2 * 3000**3 / timed(lambda: square @ square)[0] / 1e9:.0f} GFLOP/s"
    yield f"Reading memory: {table.nbytes / timed(lambda: table @ table[0])[0] / 1e9:.0f} GB/s"
    rows, out = rng.integers(len(table), size=2**21), np.empty((2**21, 32), np.float32)
    seconds = timed(lambda: table.take(rows, axis=0, out=out, mode="clip"))[0]
    yield f"Fetching a row at random, on one core: {1e9 * seconds / len(rows):.0f} ns"


def _show(part: Callable[..., Iterator[str]], old: Path | None) -> None:
    for line in part(old):
        print(line, flush=True)


def main() -> None:
    every: tuple[Callable[..., Iterator[str]], ...] = (
        *(rates, fashion, rounds, banking_rounds, late_ask, old_labels, classes, more_classes),
        *(texts, text_recall, more_texts, laplacian_rls, advice, million, more_millions),
        *(ten_million, graphlearning),
    )
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of .npz sets")
    parser.add_argument("--old", type=Path, help="a checkout of an earlier release")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    parts["banking_rounds"] = partial(banking_rounds, data=arguments.data)
    parts["late_ask"] = partial(late_ask, data=arguments.data)
    for name in arguments.only:  # A process inherits its parent's peak, so this one stays small.
        _apart(_show, parts[name], arguments.old)


if __name__ == "__main__":
    main()
