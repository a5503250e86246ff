"""Approximate search of wide sparse rows, such as TF-IDF: an inverted index with short lists.

Each column lists only the rows in which it is largest, so a rare term lists all of its rows, and a
common one few. The rows that share most listed terms are candidates, and are measured exactly.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from .._inputs.weights import compact
from .._utils.blocks import Runner, row_blocks
from .neighbors import Neighbors, cells_per_row, drop_self, measure, recall, smallest
from .space import squared_norms

# The lists' length, and the candidates for each neighbour. A query's cost grows with both, and not
# with the number of rows. But more rows need more of both for the same recall.
_EFFORTS = (128, 6), (256, 12), (512, 12), (1024, 12)

POOR_RECALL = 0.8  # Below this, the default's error is clearly above that with exact neighbours.


class Postings:
    """The inverted index of some sparse points."""

    def __init__(self, points: sparse.csr_array, runner: Runner, effort: tuple[int, int]) -> None:
        self._points, self._runner = points, runner
        self._length, self._candidates = effort
        self.order = np.arange(points.shape[0])

    @classmethod
    def fit(
        cls, points: sparse.csr_array, probes: np.ndarray, truth: np.ndarray, runner: Runner
    ) -> "Postings":
        """With the least effort that finds enough of the `probes`' true neighbours."""
        for effort in _EFFORTS:
            postings = cls(points, runner, effort)
            found = drop_self(postings.query(points[probes], truth.shape[1] + 1), probes)
            if recall(found.indices, truth) >= POOR_RECALL:
                break
        return postings

    @cached_property
    def _tables(self) -> tuple[sparse.csr_array, sparse.csr_array, np.ndarray]:
        """The lists, one row a column; the points in float32; and their squared lengths."""
        points = compact(self._points.astype(np.float32))
        lists = sparse.csr_array(points.T)
        for column in np.flatnonzero(np.diff(lists.indptr) > self._length):
            values = lists.data[lists.indptr[column] : lists.indptr[column + 1]]
            unlisted = np.argsort(-abs(values), kind="stable")[self._length :]
            # The rows that are left out count as 0, so a listed one counts by its lead over them.
            values -= values[unlisted].sum() / (points.shape[0] - self._length)
            values[unlisted] = 0
        return compact(lists), points, squared_norms(points)

    def search(self, k: int) -> Neighbors:
        """The k nearest points of each point."""
        return self.query(self._points, k)

    def query(self, queries: sparse.csr_array, k: int) -> Neighbors:
        """The k nearest points of each row."""
        lists, points, norms = self._tables
        width = min(self._candidates * k, len(norms))
        # Of the points that share no term with a row, the shortest are nearest. One more list,
        # which every row reads, makes them candidates.
        shortest = np.argsort(norms, kind="stable")[:width]
        extra = sparse.csr_array((np.ones(width), shortest, [0, width]), (1, len(norms)))
        lists = compact(sparse.vstack([lists, extra], dtype=np.float32))

        def answer(block: slice) -> Neighbors:
            rows = compact(queries[block].astype(np.float32))
            faint = sparse.csr_array(np.full((rows.shape[0], 1), 1e-30, np.float32))
            candidates = _best(sparse.hstack([rows, faint], format="csr") @ lists, norms, width)
            squares = norms[candidates] - 2 * _products(rows, points, candidates)
            nearest = np.take_along_axis(candidates, smallest(squares, k), axis=1)
            return measure(queries[block], self._points, nearest)

        cost = max(width * cells_per_row(points), points.shape[1] / 8)
        blocks = row_blocks(queries.shape[0], cost)
        return Neighbors.join(self._runner.map(answer, blocks, "Searching"))


def _best(products: sparse.csr_array, norms: np.ndarray, count: int) -> np.ndarray:
    """For each row of partial products, the `count` points that seem nearest."""
    sizes = np.diff(products.indptr)
    squares = np.full((len(sizes), sizes.max()), np.inf, np.float32)
    listed = np.arange(sizes.max()) < sizes[:, None]
    squares[listed] = norms.take(products.indices) - 2 * products.data
    places = smallest(squares, count)
    return products.indices[products.indptr[:-1, None] + places]


def _products(rows: sparse.csr_array, points: sparse.csr_array, others: np.ndarray) -> np.ndarray:
    """Each row's whole product with each of ``points[others]``, as one product with a vector."""
    n_rows, width = others.shape
    pairs = points[others.ravel()]
    # Only the columns that these rows use are laid out. All others share column 0, of zeros.
    used, places = np.unique(rows.indices), np.zeros(rows.shape[1], pairs.indices.dtype)
    places[used] = 1 + np.arange(len(used))
    dense = sparse.csr_array(
        (rows.data, places[rows.indices], rows.indptr), (n_rows, 1 + len(used))
    )
    starts = np.arange(n_rows, dtype=places.dtype) * dense.shape[1]
    columns = places.take(pairs.indices) + np.repeat(starts, np.diff(pairs.indptr[::width]))
    apart = sparse.csr_array(
        (pairs.data, columns, pairs.indptr), (others.size, n_rows * dense.shape[1])
    )
    return (apart @ dense.toarray().ravel()).reshape(others.shape)
