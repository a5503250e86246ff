"""The M-fitted graph."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._inputs.features import Matrix
from .._utils.blocks import row_blocks
from .._utils.options import check_count
from .affinity import BaseAffinity, documented
from .index import map_neighborhoods
from .neighbors import Neighbors, local_offsets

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


RIDGE = 1e-8
"""Keeps eq. 9 solvable when the support outnumbers the dimensions. Directions have length 1."""

EPSILON = 1e-6  # Algorithm 1's threshold for stopping.

# Below these, cosines and coefficients differ by rounding alone; the nearer row then wins.
_COSINE_NOISE = 1e-13
_COEFFICIENT_NOISE = 1e-7


class ManifoldFit(NamedTuple):
    """For each point: its chosen candidates, and what Algorithm 1 found for them."""

    chosen: np.ndarray
    coefficients: np.ndarray
    weights: np.ndarray
    residuals: np.ndarray
    n_iter: np.ndarray


def fit_manifold(
    origins: Matrix,
    points: Matrix,
    candidates: np.ndarray,
    distances: np.ndarray,
    *,
    sparsity: int,
    max_iter: int | None = None,
) -> ManifoldFit:
    """Choose `sparsity` of each origin's candidates, which come nearest first.

    `distances` need only be as good as `CandidateDirections` asks.
    """
    around = CandidateDirections(origins, points, candidates, distances)
    n_rows, n_candidates = candidates.shape
    sparsity = min(sparsity, n_candidates)
    support = np.tile(np.arange(sparsity), (n_rows, 1))
    units, lengths = around.units(np.arange(n_rows), support)
    gram = units @ units.transpose(0, 2, 1)
    coefficients, cost = _affine_fit(gram)
    n_iter = np.zeros(n_rows, dtype=np.int32)

    # From here on, `units` and `gram` hold the active rows alone.
    active = np.arange(n_rows if sparsity < n_candidates else 0)
    while len(active) and (max_iter is None or n_iter[active[0]] < max_iter):
        n_iter[active] += 1
        residuals = (coefficients[active, None, :] @ units)[:, 0]
        noise = _COSINE_NOISE * np.abs(coefficients[active]).sum(axis=1)
        added = around.most_aligned(active, residuals, support[active], noise)
        new_unit, new_length = around.units(active, added[:, None])
        wider = np.empty((len(active), sparsity + 1, sparsity + 1))
        wider[:, :-1, :-1] = gram
        wider[:, -1, :-1] = wider[:, :-1, -1] = (units @ new_unit.transpose(0, 2, 1))[:, :, 0]
        wider[:, -1, -1] = np.einsum("ijd,ijd->i", new_unit, new_unit)
        dropped = _backward(wider, np.column_stack([support[active], added]))

        # The added direction takes the place of the dropped one, unless it is that one.
        rows = np.flatnonzero(dropped < sparsity)
        kept = np.where(np.arange(sparsity) == dropped[rows, None], sparsity, np.arange(sparsity))
        gram = wider[rows[:, None, None], kept[:, :, None], kept[:, None, :]]
        fitted, new_cost = _affine_fit(gram)
        gain = cost[active[rows]] - new_cost
        accepted = gain >= -_COSINE_NOISE * np.abs(fitted).sum(axis=1) ** 2
        swaps = rows[accepted]
        support[active[swaps], dropped[swaps]] = added[swaps]
        lengths[active[swaps], dropped[swaps]] = new_length[swaps, 0]
        coefficients[active[swaps]], cost[active[swaps]] = fitted[accepted], new_cost[accepted]

        going = rows[gain > EPSILON]
        active, units, gram = active[going], units[going], gram[gain > EPSILON]
        units[np.arange(len(going)), dropped[going]] = new_unit[going, 0]

    order = np.argsort(support, axis=1)
    support, coefficients, lengths = (
        np.take_along_axis(array, order, axis=1) for array in (support, coefficients, lengths)
    )
    # Equations 5 and 6 in one: eq. 5 alone would flip every sign when its denominator is negative.
    weights = np.where(coefficients > _COEFFICIENT_NOISE, coefficients, 0)
    weights /= lengths
    weights /= weights.sum(axis=1, keepdims=True)
    return ManifoldFit(support.astype(np.int32), coefficients, weights, cost, n_iter)


def _affine_fit(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equation 9: the coefficients that sum to 1 and cost least, and that cost."""
    size = gram.shape[1]
    solved = np.linalg.solve(gram + RIDGE * np.eye(size), np.ones((len(gram), size, 1)))[:, :, 0]
    solved /= solved.sum(axis=1, keepdims=True)
    return solved, np.maximum(np.einsum("is,ist,it->i", solved, gram, solved), 0)


def _backward(gram: np.ndarray, support: np.ndarray) -> np.ndarray:
    """The place in the support of the smallest absolute coefficient."""
    magnitudes = np.abs(_affine_fit(gram)[0])
    smallest = magnitudes <= magnitudes.min(axis=1, keepdims=True) + _COEFFICIENT_NOISE
    return np.where(smallest, support, -1).argmax(axis=1)


@documented
@dataclass(eq=False, repr=False)
class ManifoldFittedAffinity(BaseAffinity):
    """The M-fitted graph: join each row to the few neighbours that span its tangent space.

    With the unit directions to a row's m nearest neighbours as the columns of U, Algorithm 1 of
    Zhang et al. (2013) seeks the c that minimizes ``|U c|**2`` with ``sum(c) = 1`` and at most s
    entries that are not zero. The row's weights are the shares of ``max(c / distance, 0)``.

    Parameters
    ----------
    n_candidates : int, default=20
        m. Equal rows count once.
    sparsity : int, default=6
        s, at most `n_candidates`.
    max_iter : int, optional
        Stop Algorithm 1 after this many iterations. By default it runs until it converges.
    {options}

    Attributes
    ----------
    {attributes}
    n_iter_ : ndarray of shape (n_rows,)
        The iterations of Algorithm 1 at each row, counting the one that stopped it.
    residuals_ : ndarray of shape (n_rows,)
        The final cost ``|U c|**2`` of each row, from 0 on a flat manifold to 1.

    See Also
    --------
    manifold_fitted_graph : The same graph, as a ``networkx.Graph``.

    References
    ----------
    Zhang, Ji, Liu, Tao and Hua, "Semi-Supervised Learning with Manifold Fitted Graphs", 2013.

    Examples
    --------
    The nearest row lies off the line, and the fit passes it over.

    >>> import manifoldgraphs as mg
    >>> affinity = mg.ManifoldFittedAffinity(3, 2).fit([[-2, 0], [2, 0], [1, 1], [9, 9]])
    >>> affinity.extend([[0, 0]]).toarray().round(2)
    array([[0.5, 0.5, 0. , 0. ]])
    """

    _count_option = "n_candidates"
    _takes_dask = True
    _uses_distances = False

    n_candidates: int = 20
    sparsity: int = 6
    _: KW_ONLY
    max_iter: int | None = None

    def _check_options(self) -> None:
        check_count("n_candidates", self.n_candidates)
        check_count("sparsity", self.sparsity)
        if self.max_iter is not None:
            check_count("max_iter", self.max_iter, 0)
        if self.sparsity > self.n_candidates:
            raise ValueError(
                f"sparsity={self.sparsity} directions cannot be chosen from "
                f"n_candidates={self.n_candidates}. Lower sparsity or raise n_candidates."
            )

    def _fit_weights(self, found: Neighbors) -> tuple[np.ndarray, np.ndarray]:
        if found.indices.size:
            fit = self._solve(found, None)
        else:
            empty = found.distances
            fit = ManifoldFit(found.indices, empty, empty, np.zeros(1), np.zeros(1, np.int32))
        self._candidates, self._chosen, self._coefficients = (
            found.indices,
            fit.chosen,
            fit.coefficients,
        )
        self.n_iter_ = fit.n_iter[self._index.inverse]
        self.residuals_ = fit.residuals[self._index.inverse]
        return fit.chosen, fit.weights

    def _annotate(self) -> dict[str, object]:
        return {
            "first": self._index.first,
            "inverse": self._index.inverse,
            "chosen": self._chosen,
            "coefficients": self._coefficients,
            "candidates": self._candidates,
        }

    def _weigh(self, found: Neighbors, queries: Matrix | None) -> tuple[np.ndarray, np.ndarray]:
        fit = self._solve(found, queries)
        return fit.chosen, fit.weights

    def _solve(self, found: Neighbors, queries: Matrix | None) -> ManifoldFit:
        fit = partial(fit_manifold, sparsity=self.sparsity, max_iter=self.max_iter)
        places, *rest = map_neighborhoods(
            self._index, fit, *found, queries=queries, held=self.sparsity + 1
        )
        return ManifoldFit(np.take_along_axis(found.indices, places, axis=1), *rest)
