"""A fit on a Dask array of millions of rows: its time and memory, and a worker that is lost.

python -m benchmarks.cluster [--rows 1000000 4000000]
"""

import argparse
import logging
import os
import resource
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import manifoldgraphs as mg

from .generated import ten_classes
from .protocol import draw_labels, error

CHUNK_ROWS = 125_000


@contextmanager
def two_workers(memory: float) -> Iterator[Any]:
    from distributed import LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=memory,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        cluster.get_client() as client,
    ):
        yield client


def end_worker(client: Any, worker: str) -> None:
    with suppress(OSError):  # The worker dies before it can answer.
        client.run(os._exit, 1, workers=[worker])


def peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def write_rows(folder: Path, n_rows: int) -> None:
    import dask.array as da

    X, y = ten_classes("curved 8-dimensional", n_rows)
    da.from_array(X, (CHUNK_ROWS, -1), name=False).to_zarr(folder / "X")
    np.savez(folder / "labels", y=y.astype(np.int8), given=draw_labels(y, 5, 0).astype(np.int8))


def fit_on_workers(folder: Path) -> list[str]:
    """Fit, then write the results while a worker is ended. This process has the scheduler too."""
    import dask.array as da
    import pandas as pd

    X, labels = da.from_zarr(folder / "X"), np.load(folder / "labels.npz")
    with two_workers(2e9) as client:
        start = time.perf_counter()
        model = mg.GraphClassifier().fit(X, labels["given"])
        seconds, fit_peak, workers = time.perf_counter() - start, peak_gb(), client.run(peak_gb)

        threading.Timer(seconds / 2, end_worker, [client, min(workers)]).start()
        start = time.perf_counter()
        model.to_dask()[0].to_parquet(folder / "results")
        write_seconds, write_peak = time.perf_counter() - start, peak_gb()
        lost = len(workers.keys() - client.nthreads().keys())
    written = pd.read_parquet(folder / "results", columns=["prediction"])["prediction"].sort_index()
    changed = np.count_nonzero(written.to_numpy() != model.transduction_)
    wrong = error(model.transduction_, labels["y"], labels["given"])
    return [
        f"  on two workers: {seconds:.0f} s, error {wrong:.2f}%;",
        f"    peak {fit_peak:.2f} GB on the client, {max(workers.values()):.2f} GB on a worker",
        f"  to Parquet, with {lost} worker lost: {write_seconds:.0f} s, {changed} answers differ;",
        f"    peak {write_peak:.2f} GB on the client",
    ]


def fit_in_memory(folder: Path) -> list[str]:
    import zarr

    X, labels = zarr.load(folder / "X"), np.load(folder / "labels.npz")
    start = time.perf_counter()
    model = mg.GraphClassifier().fit(X, labels["given"])
    seconds = time.perf_counter() - start
    wrong = error(model.transduction_, labels["y"], labels["given"])
    return [f"  in memory: {seconds:.0f} s, error {wrong:.2f}%, peak {peak_gb():.2f} GB"]


def main() -> None:
    """Each step has a process of its own, so that the peak of memory is its own too."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[1_000_000, 4_000_000])
    parser.add_argument("--in-memory", action="store_true", help="fit without Dask too")
    options = parser.parse_args()
    for n_rows in options.rows:
        print(f"Dask, {n_rows:,} rows of 32 columns:")
        with (
            TemporaryDirectory() as folder,
            ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool,
        ):
            pool.submit(write_rows, Path(folder), n_rows).result()
            for fit in [fit_on_workers, fit_in_memory] if options.in_memory else [fit_on_workers]:
                print(*pool.submit(fit, Path(folder)).result(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
