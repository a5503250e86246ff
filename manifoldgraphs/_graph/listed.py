"""The search in a sparse matrix of distances, where a pair that is not listed is out of reach."""

from functools import cached_property

import numpy as np
from scipy import sparse

from .._inputs.features import Matrix
from .._inputs.weights import entry_rows
from .exact import Neighbors
from .measured import ZERO, MeasuredIndex


class ListedIndex(MeasuredIndex):
    """A row that lists too few neighbours is padded with -1, at the distance of its last."""

    def transform(self, X: Matrix) -> Matrix:
        if sparse.issparse(X):
            return X
        # A dense row lists every distance, and its zeros too.
        columns, starts = np.tile(np.arange(X.shape[1]), len(X)), np.arange(len(X) + 1) * X.shape[1]
        return sparse.csr_array((X.ravel().astype(np.float64), columns, starts), X.shape)

    def pair_distances(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        """From the list of either point; infinite if neither has the other."""
        rows, ends, listed = self._entries(self.points)
        places = sparse.csr_array((np.arange(1, len(rows) + 1), (rows, ends)), (len(self),) * 2)
        listed = np.append(np.inf, listed)
        if not len(points):
            return np.zeros(0)
        either = np.minimum(listed[places[points, others]], listed[places[others, points]])
        return np.where(points == others, 0, either)

    @cached_property
    def _typical(self) -> float:
        listed = self._rows.data[self._rows.data > 0]
        return float(np.median(listed)) if len(listed) else 1.0

    @cached_property
    def _zero(self) -> float:
        return ZERO * self._typical

    def _entries(self, queries: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each query's points and distances, nearest first. Of copies, the nearest counts."""
        rows, ends = entry_rows(queries).astype(np.int64), self.inverse[queries.indices]
        order = np.lexsort((ends, queries.data, rows))
        order = order[np.sort(np.unique((rows * len(self) + ends)[order], return_index=True)[1])]
        return rows[order], ends[order], queries.data[order]

    def _neighbors(self, k: int, rough: bool) -> Neighbors:
        rows, ends, distances = self._entries(self.points)
        apart = rows != ends
        return self._padded(rows[apart], ends[apart], distances[apart], (len(self), k))

    def _query(self, queries: Matrix, k: int, rows: Matrix | None) -> Neighbors:
        return self._padded(*self._entries(queries), (queries.shape[0], k))

    def _padded(
        self, rows: np.ndarray, ends: np.ndarray, listed: np.ndarray, shape: tuple[int, int]
    ) -> Neighbors:
        places = np.arange(len(rows)) - np.searchsorted(rows, rows)
        kept = places < shape[1]
        indices, distances = np.full(shape, -1, np.int32), np.zeros(shape)
        indices[rows[kept], places[kept]] = ends[kept]
        distances[rows[kept], places[kept]] = listed[kept]
        last = distances.max(axis=1, keepdims=True, initial=0)
        pads = np.where(last > 0, last, self._typical)
        return Neighbors(indices, np.where(indices < 0, pads, distances))
