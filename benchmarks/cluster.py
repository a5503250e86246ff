"""Fits on Dask arrays: one of wide rows that no worker could hold, and one of millions of rows."""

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

N_ROWS, N_COLUMNS, CHUNK_ROWS = 300_000, 1024, 5000
WORKER_BYTES = 600e6
LONG_CHUNK_ROWS = 125_000


def make_chunk(y: np.ndarray, block_id: tuple[int, ...]) -> np.ndarray:
    """Rows near ten curved 4-dimensional clusters."""
    shape, rng = np.random.default_rng(0), np.random.default_rng(block_id[0] + 1)
    latent = rng.normal(size=(len(y), 4)) + 3 * shape.normal(size=(10, 4))[y]
    mixing = shape.normal(size=(4, N_COLUMNS)) / 8
    return np.tanh(latent.astype(np.float32) @ mixing.astype(np.float32))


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


def cluster_lines(affinity: Any = None) -> Iterator[str]:
    """Fit on two workers, again with one of them ended mid-run, and locally."""
    import dask.array as da

    y = np.random.default_rng(0).integers(10, size=N_ROWS)
    given = draw_labels(y, 5, 0)
    X = da.from_array(y, CHUNK_ROWS).map_blocks(
        make_chunk, new_axis=1, chunks=(CHUNK_ROWS, N_COLUMNS), meta=np.empty((0, 0), np.float32)
    )
    yield f"Dask, {affinity or 'the default graph'}:"
    yield f"  X is {X.nbytes / 1e9:.2f} GB, and a worker has {WORKER_BYTES / 1e9:.2f} GB"
    with two_workers(WORKER_BYTES) as client:
        start = time.perf_counter()
        remote = mg.GraphClassifier(affinity).fit(X, given)
        seconds = time.perf_counter() - start

        before = set(client.nthreads())
        threading.Timer(seconds / 2, end_worker, [client, min(before)]).start()
        again = mg.GraphClassifier(affinity).fit(X, given)
        lost = len(before - set(client.nthreads()))
    start = time.perf_counter()
    local = mg.GraphClassifier(affinity).fit(X.compute(scheduler="sync"), given)
    local_seconds = time.perf_counter() - start
    changed = np.count_nonzero(remote.transduction_ != again.transduction_)
    errors = [error(model.transduction_, y, given) for model in (remote, local)]
    yield f"  {seconds:.0f} s against {local_seconds:.0f} s in memory,"
    yield f"    error {errors[0]:.2f}% against {errors[1]:.2f}%;"
    yield f"    with {lost} worker lost, {changed} answers differ"


def peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def write_rows(folder: Path, n_rows: int) -> None:
    import dask.array as da

    X, y = ten_classes("curved 8-dimensional", n_rows)
    da.from_array(X, (LONG_CHUNK_ROWS, -1), name=False).to_zarr(folder / "X")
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


def long_lines(n_rows: int, also_in_memory: bool = True) -> Iterator[str]:
    """Each step has a process of its own, so that the peak of memory is its own too."""
    yield f"Dask, {n_rows:,} rows, curved 8-dimensional:"
    with (
        TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool,
    ):
        pool.submit(write_rows, Path(folder), n_rows).result()
        yield from pool.submit(fit_on_workers, Path(folder)).result()
        if also_in_memory:
            yield from pool.submit(fit_in_memory, Path(folder)).result()
