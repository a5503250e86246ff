"""A fit on a Dask array more than twice the size of a worker's memory."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

import manifoldgraphs as mg

from .protocol import draw_labels, error

N_ROWS, N_COLUMNS, CHUNK_ROWS = 300_000, 1024, 5000
WORKER_BYTES = 600e6


def make_chunk(y: np.ndarray, block_id: tuple[int, ...]) -> np.ndarray:
    """Rows near ten curved 4-dimensional clusters."""
    shape, rng = np.random.default_rng(0), np.random.default_rng(block_id[0] + 1)
    latent = rng.normal(size=(len(y), 4)) + 3 * shape.normal(size=(10, 4))[y]
    mixing = shape.normal(size=(4, N_COLUMNS)) / 8
    return np.tanh(latent.astype(np.float32) @ mixing.astype(np.float32))


def end_worker(client: Any, worker: str) -> None:
    with suppress(OSError):  # The worker dies before it can answer.
        client.run(os._exit, 1, workers=[worker])


def cluster_lines(affinity: Any = None) -> Iterator[str]:
    """Fit on two workers, again with one of them ended mid-run, and locally."""
    import dask.array as da
    from distributed import LocalCluster

    y = np.random.default_rng(0).integers(10, size=N_ROWS)
    given = draw_labels(y, 5, 0)
    X = da.from_array(y, CHUNK_ROWS).map_blocks(
        make_chunk, new_axis=1, chunks=(CHUNK_ROWS, N_COLUMNS), meta=np.empty((0, 0), np.float32)
    )
    yield f"Dask, {affinity or 'the default graph'}:"
    yield f"  X is {X.nbytes / 1e9:.2f} GB, and a worker has {WORKER_BYTES / 1e9:.2f} GB"
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=WORKER_BYTES,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        cluster.get_client() as client,
    ):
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
    changed = (remote.affinity_.adjacency_ != again.affinity_.adjacency_).nnz
    errors = [error(model.transduction_, y, given) for model in (remote, local)]
    yield f"  {seconds:.0f} s against {local_seconds:.0f} s in memory,"
    yield f"    error {errors[0]:.2f}% against {errors[1]:.2f}%;"
    yield f"    with {lost} worker lost, {changed} weights differ"
