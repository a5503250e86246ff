"""The unit directions from points to their candidates, formed only where they are needed."""

import numpy as np
from scipy import sparse

from .._inputs.features import Matrix
from .._utils.blocks import row_blocks
from .offsets import local_offsets

DISTANCE_ERROR = 1e-3
"""The share by which a given distance may be wrong."""

_SHORTEST = np.finfo(np.float64).tiny ** 0.5  # Its square is still above zero.
_CACHE_CELLS = 2**18  # Fits the processor's cache.


class CandidateDirections:
    """From each origin to ``points[candidates]``, at about `distances`, nearest first."""

    def __init__(
        self, origins: Matrix, points: Matrix, candidates: np.ndarray, distances: np.ndarray
    ) -> None:
        if sparse.issparse(points):
            offsets = local_offsets(origins, points, candidates)
            origins, points = np.zeros_like(offsets[:, 0]), np.concatenate(offsets)
            candidates = np.arange(candidates.size).reshape(candidates.shape)
        self._origins, self._points, self._candidates = origins, points, candidates
        self._distances = np.maximum(distances, _SHORTEST)
        # A float32 copy pays when each point is read several times.
        dtype = np.float32 if candidates.size > 2 * len(points) else points.dtype
        with np.errstate(over="ignore"):
            self._coarse = points.astype(dtype, copy=False)
        limits = np.finfo(self._coarse.dtype)
        reach = 2 * np.linalg.norm(origins.astype(np.float64), axis=1) + self._distances[:, 0]
        rounding = (4 + np.sqrt(points.shape[1])) * (limits.eps * reach + limits.tiny)
        self._error = rounding / self._distances[:, 0]

    def units(self, rows: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The exact directions to some candidates of each row, and the distances to them."""
        indices = self._candidates[rows[:, None], places]
        offsets = local_offsets(self._origins[rows], self._points, indices)
        lengths = np.maximum(np.sqrt(np.einsum("imd,imd->im", offsets, offsets)), _SHORTEST)
        offsets *= 1 / lengths[:, :, None]
        return offsets, lengths

    def most_aligned(
        self, rows: np.ndarray, vectors: np.ndarray, excluded: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        """For each row, the first direction whose product with its vector is largest in size.

        Products within `noise` of each other are equal. A cheap estimate decides most rows, and
        exact directions are formed only for the candidates that it cannot tell apart.
        """
        norms = np.maximum(np.linalg.norm(vectors, axis=1), _SHORTEST)
        cosines = self._estimate(rows, vectors / norms[:, None])
        everyone = np.arange(len(rows))
        cosines[everyone[:, None], excluded] = 0
        best = cosines.argmax(axis=1)
        margin = 2 * self._error[rows] + noise / norms
        floor = cosines[everyone, best] * (1 - 2 * DISTANCE_ERROR) - margin
        # Negated, so that an estimate that overflowed stays in the running.
        running = ~(cosines < np.where(np.isfinite(floor), floor, 0)[:, None])
        running[everyone[:, None], excluded] = False

        doubtful = np.flatnonzero(~(floor > 0) | (np.count_nonzero(running, axis=1) > 1))
        running = running[doubtful]
        i, j = np.nonzero(running)
        exact = np.full(running.shape, -np.inf)
        for block in row_blocks(len(i), vectors.shape[1], _CACHE_CELLS):
            asking = doubtful[i[block]]
            units = self.units(rows[asking], j[block, None])[0][:, 0]
            exact[i[block], j[block]] = np.abs(np.einsum("id,id->i", units, vectors[asking]))
        best[doubtful] = np.argmax(exact >= (exact.max(axis=1) - noise[doubtful])[:, None], axis=1)
        return best

    def _estimate(self, rows: np.ndarray, units: np.ndarray) -> np.ndarray:
        """The size of each direction's cosine with its row's unit vector, without subtracting."""
        candidates, coarse = self._candidates[rows], units.astype(self._coarse.dtype)[:, :, None]
        products = np.empty((*candidates.shape, 1), coarse.dtype)
        with np.errstate(over="ignore", invalid="ignore"):
            for block in row_blocks(len(rows), candidates.shape[1] * units.shape[1], _CACHE_CELLS):
                gathered = self._coarse.take(candidates[block], axis=0)
                np.matmul(gathered, coarse[block], out=products[block])
            cosines = products[:, :, 0] - np.einsum("id,id->i", self._origins[rows], units)[:, None]
            cosines /= self._distances[rows]
        return np.abs(cosines, out=cosines)
