"""Run blocks of work on the chunks of a Dask array. Dask is imported on first use.

`DaskStore` serves the graph builders, and `map_rows` answers the rows of a large problem.
"""

import io
import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, TypeVar, cast
from uuid import uuid4

import numpy as np
from scipy import sparse

from .._inputs.containers import is_dask
from .._inputs.features import check_features
from .._inputs.types import Matrix
from .._utils.blocks import Runner, row_blocks
from .._utils.options import check_memory
from .copies import fingerprints
from .neighbors import cells_per_row
from .stores import Job, Keep, identity, keep_all, neighborhood_blocks, stack

if TYPE_CHECKING:
    from dask.array import Array as DaskArray
    from dask.delayed import Delayed
    from distributed import Client

Result = TypeVar("Result")

# A block of this many rows gives each cell of a sample's search enough queries for a product.
_BLOCK_ROWS = 2**16
_BLOCK_CELLS = 2**24

# Bounds on the points that one task gathers.
_LEAST_TASK_BYTES = 2**24
_MOST_TASK_BYTES = 2**28

_CHECKED_ROWS = 64  # Of each chunk: a changed source seldom leaves them all as they were.


class DaskStore:
    """Rows of a Dask array, which are checked and transformed wherever their chunk is.

    Once `prints` has the points' fingerprints, each chunk is compared with them as it is loaded.
    """

    prints: np.ndarray | None = None

    def __init__(
        self, X: Matrix, transform: Callable[[Matrix], Matrix], rows: np.ndarray | None = None
    ) -> None:
        self._X = cast("DaskArray", X)
        self._transform = transform
        self._rows = np.arange(X.shape[0]) if rows is None else rows
        self._chunk_starts = np.cumsum([0, *self._X.chunks[0]])
        self._starts = np.searchsorted(self._rows, self._chunk_starts)
        point = transform(np.ones((1, X.shape[1]), X.dtype))
        self.shape = len(self._rows), point.shape[1]
        self._point_bytes = point.nbytes

    def subset(self, rows: np.ndarray) -> "DaskStore":
        store = DaskStore(self._X, self._transform, self._rows[rows])
        store.prints = None if self.prints is None else self.prints[rows]
        return store

    def _chunks(self) -> dict[int, "Delayed"]:
        """The chunks that hold points, by number, as delayed arrays of those points."""
        chunks = {}
        for number, chunk in enumerate(self._X.to_delayed().ravel()):
            span = slice(*self._starts[number : number + 2])
            rows = self._rows[span]
            if len(rows):
                local = (rows - self._chunk_starts[number]).astype(np.int32)
                prints = None if self.prints is None else _checked_rows(self.prints[span])
                chunks[number] = task("load", _load, self._transform, local, prints)(chunk)
        return chunks

    def map_blocks(
        self, function: Callable[[Matrix], Any], cost: float = 0, description: str | None = None
    ) -> list[Any]:
        cost = max(cost, self.shape[1])
        chunks = self._chunks().values()
        return gather([task(description, _run_blocks, function, cost)(part) for part in chunks])

    def map_jobs(
        self,
        function: Callable[[Matrix, Any], Any],
        jobs: Sequence[Job],
        description: str | None = None,
        keep: Keep = keep_all,
    ) -> list[Any]:
        chunks = self._chunks()
        tasks = []
        for run, needed in self._runs(jobs):
            pieces = self._pieces(chunks, needed)
            local_jobs = []
            for rows, argument in run:
                places = np.searchsorted(needed, rows).astype(np.int32)
                local_jobs.append((places, argument))
            run_jobs = task(description, _run_jobs, function, local_jobs)
            tasks.append(run_jobs(*pieces))
        return [keep(place, result) for place, result in enumerate(gather(tasks))]

    def _pieces(self, chunks: dict[int, "Delayed"], needed: np.ndarray) -> list["Delayed"]:
        """The `needed` rows, as one task for each of the `chunks` that holds some."""
        import dask

        cuts = np.searchsorted(needed, self._starts[1:-1])
        pieces = []
        # A chunk is dealt out as soon as it is loaded. Otherwise it would wait on disk, and be
        # read again for every run.
        with dask.annotate(priority=1):
            for owner, rows in enumerate(np.split(needed, cuts)):
                if len(rows):
                    in_chunk = (rows - self._starts[owner]).astype(np.int32)
                    pick = task("pick", _pick, in_chunk)
                    pieces.append(pick(chunks[owner]))
        return pieces

    def _runs(self, jobs: Sequence[Job]) -> Iterator[tuple[Sequence[Job], np.ndarray]]:
        """Runs of jobs, and the points that each needs: neighbouring jobs share many."""
        # The user's chunks show how much a worker can hold.
        chunk_bytes = max(self._X.chunks[0]) * self._X.shape[1] * self._X.dtype.itemsize
        most = min(max(chunk_bytes, _LEAST_TASK_BYTES), _MOST_TASK_BYTES) // self._point_bytes
        wanted = np.zeros(self.shape[0], dtype=bool)
        count = 0
        start = 0
        for stop, (rows, _) in enumerate(jobs, start=1):
            count += int(np.count_nonzero(~wanted[rows]))
            wanted[rows] = True
            if count >= most or stop == len(jobs):
                yield jobs[start:stop], np.flatnonzero(wanted)
                wanted[:] = False
                count = 0
                start = stop

    def map_pairs(
        self,
        function: Callable[..., Any],
        origins: np.ndarray,
        indices: np.ndarray,
        *tables: np.ndarray,
        held: int | None = None,
        description: str | None = None,
    ) -> list[Any]:
        jobs = []
        for block in neighborhood_blocks(indices, self.shape[1]):
            table = np.column_stack([origins[block], indices[block]])
            needed, local = np.unique(table, return_inverse=True)
            local = local.reshape(table.shape).astype(np.int32)
            jobs.append((needed, [local, *(other[block] for other in tables)]))
        return self.map_jobs(partial(_run_pairs, function), jobs, description)


def load_all(X: Matrix) -> Matrix:
    """All the rows in memory, unless they cannot fit."""
    if not is_dask(X):
        return X
    check_memory(
        3 * X.nbytes,  # The chunks are held while they are joined, and a graph keeps a copy.
        f"The {X.shape[0]:,} rows of X, which this fit needs all at once,",
        "Use a graph that finds its own neighbours and fewer labels, or a named method.",
    )
    return stack(DaskStore(X, identity).map_blocks(identity))


def load_rows(X: Matrix, positions: np.ndarray) -> Matrix:
    """The rows at some `positions`, in memory."""
    if not is_dask(X):
        return X[positions]
    rising, places = np.unique(positions, return_inverse=True)
    return stack(DaskStore(X, identity, rising).map_blocks(identity))[places]


def map_rows(
    function: Callable[..., Result],
    model: object,
    X: Matrix,
    runner: Runner,
    description: str | None = None,
    *columns: np.ndarray,
) -> list[Result]:
    """Call ``function(model, rows, positions, *columns)`` on the blocks of X, in order.

    Each call gets its block's part of the `columns`. The blocks run on the `runner`'s threads, or
    those of a Dask array wherever its chunks are.
    """
    if is_dask(X):
        return gather(map_chunks(function, model, cast("DaskArray", X), description, *columns))
    run = partial(_run_block, function, model, X, 0, columns)
    return runner.map(run, _blocks_of(X), description)


def map_chunks(
    function: Callable[..., object],
    model: object,
    X: "DaskArray",
    description: str | None = None,
    *columns: np.ndarray,
) -> list["Delayed"]:
    """`map_rows`, but lazily: for each chunk that has rows, the list of its blocks' results."""
    copy_for_workers = shared(model)
    bounds = pairwise(accumulate(X.chunks[0], initial=0))
    tasks = []
    for (start, stop), chunk in zip(bounds, X.to_delayed().ravel(), strict=True):
        if stop > start:
            own_columns = [column[start:stop] for column in columns]
            run = task(description, _run_chunk, function, start, own_columns)
            tasks.append(run(copy_for_workers, chunk))
    return tasks


def _blocks_of(X: Matrix) -> list[slice]:
    width = max(cells_per_row(X), _BLOCK_CELLS // _BLOCK_ROWS)
    return row_blocks(X.shape[0], width, _BLOCK_CELLS)


def _run_chunk(
    function: Callable[..., Result],
    start: int,
    columns: Sequence[np.ndarray],
    model: object,
    chunk: Matrix,
) -> list[Result]:
    rows = check_features(chunk)
    return [_run_block(function, model, rows, start, columns, block) for block in _blocks_of(rows)]


def _run_block(
    function: Callable[..., Result],
    model: object,
    X: Matrix,
    start: int,
    columns: Sequence[np.ndarray],
    block: slice,
) -> Result:
    """The rows of X stand from `start` on."""
    positions = np.arange(start + block.start, start + block.stop)
    return function(model, X[block], positions, *(column[block] for column in columns))


def task(
    name: str | None, function: Callable[..., object], *fixed: object
) -> Callable[..., "Delayed"]:
    """A delayed function, with its first arguments fixed."""
    import dask

    # Inside a partial, the arrays are not searched for further Dask objects.
    delayed = dask.delayed(partial(function, *fixed))
    return partial(delayed, dask_key_name=f"{(name or 'block').lower()}-{uuid4().hex}")


class _ForWorkers(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        # A task has one thread, and nobody would see its bar.
        return (Runner, (1,)) if isinstance(value, Runner) else NotImplemented


def shared(value: object) -> "Delayed":
    """A delayed copy for many tasks. Unlike scattered data, it outlives any worker."""
    stream = io.BytesIO()
    _ForWorkers(stream, pickle.HIGHEST_PROTOCOL).dump(value)
    # Dask copies bytes at each step on their way, but not an array.
    return task("share", pickle.loads, np.frombuffer(stream.getbuffer(), np.uint8))()


def gather(tasks: list["Delayed"]) -> list[Any]:
    """Compute tasks that each give a list, and join the lists."""
    import dask

    # On a cluster, Dask's scheduling function is a method of the client.
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    with warnings.catch_warnings():
        # The tasks carry the rows' positions, which are as large as the graph that comes back.
        warnings.filterwarnings("ignore", "Sending large graph")
        lists = dask.compute(*tasks) if client is None else _fetch_as_done(client, tasks)
    return [result for results in lists for result in results]


def _fetch_as_done(client: "Client", tasks: list["Delayed"]) -> list[Any]:
    """Take each result off its worker at once. Together they could fill a worker, and end it."""
    from distributed import as_completed

    futures = client.compute(tasks)
    results = {}
    try:
        for future in as_completed(futures):
            results[future.key] = future.result()
            future.release()
    finally:
        for future in futures:  # After an error or an interrupt, this stops the others.
            future.release()
    return [results[future.key] for future in futures]


def _checked_rows(rows: np.ndarray) -> np.ndarray:
    """A few evenly spaced rows."""
    return rows[:: max(len(rows) // _CHECKED_ROWS, 1)].copy()


def _load(
    transform: Callable[[Matrix], Matrix],
    rows: np.ndarray,
    prints: np.ndarray | None,
    chunk: Matrix,
) -> Matrix:
    if sparse.issparse(chunk):
        raise TypeError("A Dask array must have dense chunks; pass a sparse X as a SciPy matrix.")
    blocks = row_blocks(len(rows), chunk.shape[1])
    points = stack([transform(check_features(chunk[rows[block]])) for block in blocks])
    if prints is not None:
        check_unchanged(_checked_rows(points), prints)
    return points


def check_unchanged(points: Matrix, prints: np.ndarray) -> None:
    """Refuse points that no longer have their fingerprints."""
    # Workers on different processors may round a computed chunk differently.
    tolerance = 1e-3 * (prints[:, 1:] + np.median(prints[:, 1])) + 1e-9
    if (abs(fingerprints(points) - prints) > tolerance).any():
        raise ValueError(
            "The Dask array X gives other rows than when fitting began. It is read again for "
            "each step and for later results, so its source must not change. Fit again."
        )


def _pick(rows: np.ndarray, points: Matrix) -> Matrix:
    return points[rows]


def _run_blocks(function: Callable[[Matrix], Any], cost: float, points: Matrix) -> list[Any]:
    return [function(points[block]) for block in row_blocks(len(points), cost)]


def _run_jobs(
    function: Callable[[Matrix, Any], Any], jobs: list[Job], *pieces: Matrix
) -> list[Any]:
    points = stack(pieces)
    return [function(points[rows], argument) for rows, argument in jobs]


def _run_pairs(function: Callable[..., Any], points: Matrix, tables: list[np.ndarray]) -> Any:
    table, *others = tables
    return function(points[table[:, 0]], points, table[:, 1:], *others)
