"""Time and peak memory of the Hellinger graph and its clustering, as the rows grow.

python -m benchmarks.crossing_scale [--rows 20000 200000]
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import manifoldgraphs as mg

from .protocol import print_table


def clustering(cover: bool) -> mg.SizeConstrainedSpectralClustering:
    graph = mg.HellingerAffinity(cover)
    return mg.SizeConstrainedSpectralClustering(3, graph=graph, labeled_min=2, unlabeled_min=100)


MODELS = {
    "Graph and clustering, with a cover": clustering(cover=True),
    "Graph and clustering, every row a node": clustering(cover=False),
    "MultiManifoldRegressor": mg.MultiManifoldRegressor(),
}


def measure(name: str, n_rows: int) -> tuple[float, float]:
    """The seconds of one fit to the dollar sign, and the process's peak memory in GB."""
    X, y = mg.datasets.make_dollar_sign(n_rows + 80, random_state=1000)
    y[80:] = np.nan
    MODELS[name].fit(X[:1000], y[:1000])  # Pays for first-use imports.
    start = time.perf_counter()
    MODELS[name].fit(X, y)
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs=2, default=(20_000, 200_000))
    sizes = parser.parse_args(arguments).rows
    table = []
    # A new process for each fit, so that the peak is that fit's own.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in MODELS:
            (small, _), (large, peak) = (pool.submit(measure, name, n).result() for n in sizes)
            table.append([name, f"{small:.2f}", f"{large:.2f}", large / small, f"{peak:.2f}"])
    print_table(["Fit", *(f"{n:,} rows, s" for n in sizes), "Ratio", "Peak, GB"], table)


if __name__ == "__main__":
    main()
