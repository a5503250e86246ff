"""Approximate search of wide sparse rows, such as TF-IDF: an inverted index with short lists.

Each column lists only the rows in which it is largest, so a rare term lists all of its rows, and a
common one few. The rows that share most listed terms are candidates, and are measured exactly.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from .._inputs.weights import compact, entry_rows
from .._utils.blocks import Runner, row_blocks
from .neighbors import Neighbors, cells_per_row, drop_self, pair_squares, rank, recall, smallest
from .space import squared_norms

# The lists' length, and the candidates for each neighbour. A query's cost grows with both, and not
# with the number of rows. But more rows need more of both for the same recall.
_EFFORTS = (128, 6), (192, 6), (256, 9), (384, 12), (512, 12), (1024, 12)

_LEAST_TELLING = 0.7  # A query drops a term that adds under this share of its terms' mean.

_NEARLY_EQUAL = 1e-3  # A squared distance, as a share of the two squared lengths.

POOR_RECALL = 0.8  # Below this, the default's error is clearly above that with exact neighbours.


class Postings:
    """The inverted index of some sparse points."""

    def __init__(
        self, points: sparse.csr_array, runner: Runner, length: int, candidates: int
    ) -> None:
        self._points = points
        self._runner = runner
        self._length = length
        self._candidates = candidates
        self.order = np.arange(points.shape[0])

    @classmethod
    def fit(
        cls, points: sparse.csr_array, probes: np.ndarray, truth: np.ndarray, runner: Runner
    ) -> "Postings":
        """The index with the least effort that finds enough of the `probes`' true neighbours."""
        for length, candidates in _EFFORTS:
            postings = cls(points, runner, length, candidates)
            found = drop_self(postings.query(points[probes], truth.shape[1] + 1), probes)
            if recall(found.indices, truth) >= POOR_RECALL:
                break
        return postings

    @cached_property
    def _norms(self) -> np.ndarray:
        return squared_norms(self._points)

    @cached_property
    def lists(self) -> sparse.csr_array:
        """One row for each column, which holds the points in which that column is largest."""
        # Single precision is enough to choose candidates.
        lists = sparse.csr_array(self._points.T, dtype=np.float32)
        n_left_out = self._points.shape[0] - self._length
        for column in np.flatnonzero(np.diff(lists.indptr) > self._length):
            values = lists.data[lists.indptr[column] : lists.indptr[column + 1]]
            unlisted = np.argsort(-abs(values), kind="stable")[self._length :]
            # The points that are left out count as 0, so a listed one counts by its lead over them.
            values -= values[unlisted].sum() / n_left_out
            values[unlisted] = 0
        return compact(lists)

    def search(self, k: int) -> Neighbors:
        """The k nearest points of each point, itself included."""
        return self.query(self._points, k)

    def query(self, queries: sparse.csr_array, k: int) -> Neighbors:
        """The k nearest points of each row."""
        norms = self._norms.astype(np.float32)
        width = min(self._candidates * k, len(norms))
        # Of the points that share no term with a query, the shortest are nearest. They become
        # candidates through one more list, for a faint term that every query is given.
        shortest = np.argsort(norms, kind="stable")[:width]
        extra_list = sparse.csr_array((np.ones(width), shortest, [0, width]), (1, len(norms)))
        lists = compact(sparse.vstack([self.lists, extra_list], dtype=np.float32))
        sizes = np.diff(self.lists.indptr)
        mean_entries = abs(self.lists).sum(axis=1) / np.maximum(sizes, 1)

        def answer(block: slice) -> Neighbors:
            rows = _telling_terms(queries[block], mean_entries, is_common=sizes == self._length)
            faint_term = sparse.csr_array(np.full((rows.shape[0], 1), 1e-30, np.float32))
            terms = sparse.hstack([rows, faint_term], format="csr")
            candidates = _seemingly_nearest(terms @ lists, norms, width)
            return self._nearest_of(candidates, queries[block], k)

        cost = max(width * cells_per_row(self._points), queries.shape[1] / 8)
        blocks = row_blocks(queries.shape[0], cost)
        return Neighbors.join(self._runner.map(answer, blocks, "Searching"))

    def _nearest_of(self, candidates: np.ndarray, queries: sparse.csr_array, k: int) -> Neighbors:
        """The k nearest of each query's candidates."""
        lengths = squared_norms(queries)[:, None] + self._norms[candidates]
        squares = lengths - 2 * _whole_products(queries, self._points, candidates)
        # A difference of products loses its digits where two rows are nearly equal.
        rows, places = np.nonzero(squares < _NEARLY_EQUAL * lengths)
        squares[rows, places] = pair_squares(queries, rows, self._points, candidates[rows, places])
        return rank(candidates, squares).head(k)


def _telling_terms(
    queries: sparse.csr_array, mean_entries: np.ndarray, is_common: np.ndarray
) -> sparse.csr_array:
    """Without the common terms that add little to a product, whose lists are most of its cost."""
    kept = queries.astype(np.float32)
    rows = entry_rows(kept)
    additions = abs(kept.data) * mean_entries[kept.indices]
    means = np.bincount(rows, additions)[rows] / np.bincount(rows)[rows]
    kept.data[is_common[kept.indices] & (additions < _LEAST_TELLING * means)] = 0
    return compact(kept)


def _seemingly_nearest(products: sparse.csr_array, norms: np.ndarray, count: int) -> np.ndarray:
    """For each row of partial products, the `count` points that seem nearest."""
    sizes = np.diff(products.indptr)
    is_listed = np.arange(sizes.max()) < sizes[:, None]
    scores = np.full(is_listed.shape, np.inf, np.float32)
    scores[is_listed] = norms.take(products.indices) - 2 * products.data
    places = smallest(scores, count)
    return products.indices[products.indptr[:-1, None] + places]


def _whole_products(
    rows: sparse.csr_array, points: sparse.csr_array, others: np.ndarray
) -> np.ndarray:
    """The product of ``rows[i]`` with each of ``points[others[i]]``.

    The rows are laid end to end in one dense vector, and each candidate's columns are shifted to
    its row's part of it. Then one product of a matrix with a vector gives them all.
    """
    n_rows, width = others.shape
    candidates = points[others.ravel()]
    dtype = candidates.indices.dtype

    # Only the columns that these rows use are laid out. All others share column 0, of zeros.
    used = np.flatnonzero(np.bincount(rows.indices))
    n_columns = 1 + len(used)
    places = np.zeros(rows.shape[1], dtype)
    places[used] = np.arange(1, n_columns)
    narrow = sparse.csr_array((rows.data, places[rows.indices], rows.indptr), (n_rows, n_columns))

    entries_per_row = np.diff(candidates.indptr[::width])
    columns = places.take(candidates.indices)
    columns += np.repeat(np.arange(n_rows, dtype=dtype) * n_columns, entries_per_row)
    arrays = candidates.data, columns, candidates.indptr
    shifted = sparse.csr_array(arrays, (others.size, n_rows * n_columns))
    return (shifted @ narrow.toarray().ravel()).reshape(others.shape)
