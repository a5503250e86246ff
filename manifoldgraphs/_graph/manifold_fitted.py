"""The M-fitted graph, and Algorithm 1 of Zhang et al. (2013) for a block of points at once."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._inputs.types import Matrix
from .._utils.blocks import row_blocks
from .._utils.options import check_count
from .affinity import BaseAffinity, Choices, documented
from .neighbors import Neighbors, local_offsets
from .space import sample_rows
from .stores import take
from .tangents import NEIGHBORS, dimensions_of

DISTANCE_ERROR = 1e-3  # The share by which a distance from the search may be wrong.

_PAPERS_SPARSITY = 6
_PROBES = 300  # The default sparsity follows the dimension at so many rows.
_SERVED_SHARE = 0.6  # It is enough for this share of them. The rest may lie at crossings.
_FAINT_EDGES = 10  # So many nearest rows bridge the gaps along a randomly sampled curve.
_FAINT_SHARE = 0.01  # Together they get this share of a row's weight.

_EPSILON = 1e-6  # Algorithm 1's threshold for stopping.
_RIDGE = 1e-8  # Keeps equation 9 solvable when the support outnumbers the dimensions.

# Below these, cosines and coefficients differ by rounding alone; the nearer row then wins.
_COSINE_NOISE = 1e-13
_COEFFICIENT_NOISE = 1e-7

_SHORTEST = np.finfo(np.float64).tiny ** 0.5  # A length whose square is still above zero.
_BLOCK_CELLS = 2**18  # So many numbers fit the processor's cache.


class ManifoldFit(NamedTuple):
    """For each point: its chosen candidates, and what Algorithm 1 found for them."""

    chosen: np.ndarray
    coefficients: np.ndarray
    weights: np.ndarray
    residuals: np.ndarray
    n_iter: np.ndarray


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
    sparsity : int, optional
        s, at most `n_candidates`. By default it is one more than the local dimension of most rows,
        which is the fewest directions that can cancel, and at most the paper's 6. If that is
        under 6, a hundredth of each row's weight goes to its 10 nearest, to keep curves whole.
    max_iter : int, optional
        Stop Algorithm 1 after this many iterations. By default it runs until it converges.
    {options}

    Attributes
    ----------
    {attributes}
    choices_ : dict
        The ``sparsity``, if the fit chose it.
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
    sparsity: int | None = None
    _: KW_ONLY
    max_iter: int | None = None

    def _check_options(self) -> None:
        check_count("n_candidates", self.n_candidates)
        if self.max_iter is not None:
            check_count("max_iter", self.max_iter, 0)
        if self.sparsity is None:
            return
        check_count("sparsity", self.sparsity)
        if self.sparsity > self.n_candidates:
            raise ValueError(
                f"sparsity={self.sparsity} directions cannot be chosen from "
                f"n_candidates={self.n_candidates}. Lower sparsity or raise n_candidates."
            )

    def _fit_weights(self, found: Neighbors) -> Choices:
        self._sparsity = self.sparsity or self._choose_sparsity(found)
        if found.indices.size:
            fit = self._solve(found, None)
        else:  # All rows are one point.
            nothing = np.zeros((1, 0))
            fit = ManifoldFit(found.indices, nothing, nothing, np.zeros(1), np.zeros(1, np.int32))
        self._candidates = found.indices
        self._chosen = fit.chosen
        self._coefficients = fit.coefficients
        self.n_iter_ = fit.n_iter[self._index.inverse]
        self.residuals_ = fit.residuals[self._index.inverse]
        return self._edges(fit, found)

    def _choose_sparsity(self, found: Neighbors) -> int:
        """One more than the local dimension. Further directions would be free to leave the flat."""
        dimension = 0
        if found.indices.size:
            probes = sample_rows(len(found.indices), _PROBES)
            dimensions = self._index.map_neighborhoods(
                _local_dimensions,
                np.column_stack([probes, found.indices[probes, :NEIGHBORS]]),
                queries=take(self._index.store, probes),
            )
            dimension = int(np.quantile(dimensions, _SERVED_SHARE, method="higher"))
        sparsity = min(dimension + 1, _PAPERS_SPARSITY, self.n_candidates)
        self._note_choices(sparsity=sparsity)
        return sparsity

    def _annotate(self) -> dict[str, object]:
        return {
            "first": self._index.first,
            "inverse": self._index.inverse,
            "chosen": self._chosen,
            "coefficients": self._coefficients,
            "candidates": self._candidates,
        }

    def _weigh(self, found: Neighbors, queries: Matrix | None) -> Choices:
        return self._edges(self._solve(found, queries), found)

    def _edges(self, fit: ManifoldFit, found: Neighbors) -> Choices:
        """The fit's edges. Where the default chose so few that they fall apart, faint ones too."""
        if self.sparsity is not None or self._sparsity == _PAPERS_SPARSITY:
            return Choices(fit.chosen, fit.weights)
        nearest = found.indices[:, :_FAINT_EDGES]
        faint = np.full(nearest.shape, _FAINT_SHARE) / nearest.shape[1]
        weights = np.hstack([(1 - _FAINT_SHARE) * fit.weights, faint])
        return Choices(np.hstack([fit.chosen, nearest]), weights)

    def _solve(self, found: Neighbors, queries: Matrix | None) -> ManifoldFit:
        """Each row's fit, with points in place of positions among its candidates."""
        fit = self._index.map_neighborhoods(
            partial(fit_manifold, sparsity=self._sparsity, max_iter=self.max_iter),
            found.indices,
            found.distances,
            queries=queries,
            held=self._sparsity + 1,
        )
        return fit._replace(chosen=np.take_along_axis(found.indices, fit.chosen, axis=1))


def _local_dimensions(origins: Matrix, points: Matrix, members: np.ndarray) -> np.ndarray:
    return dimensions_of(local_offsets(origins, points, members))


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

    `distances` may be wrong by the share `DISTANCE_ERROR`.
    """
    directions = CandidateDirections(origins, points, candidates, distances)
    n_rows, n_candidates = candidates.shape
    sparsity = min(sparsity, n_candidates)

    # Start from the nearest candidates.
    support = np.tile(np.arange(sparsity), (n_rows, 1))
    units, lengths = directions.units(np.arange(n_rows), support)
    gram = units @ units.transpose(0, 2, 1)
    coefficients, costs = _affine_fit(gram)
    n_iter = np.zeros(n_rows, dtype=np.int32)

    # In the loop, `units` and `gram` hold only the rows that are still active.
    active = np.arange(n_rows if sparsity < n_candidates else 0)
    while len(active) and (max_iter is None or n_iter[active[0]] < max_iter):
        n_iter[active] += 1

        # The forward step adds the direction that is most aligned with the residual.
        residuals = (coefficients[active, None, :] @ units)[:, 0]
        noise = _COSINE_NOISE * np.abs(coefficients[active]).sum(axis=1)
        added = directions.most_aligned(active, residuals, support[active], noise)
        added_units, added_lengths = directions.units(active, added[:, None])
        wider_gram = _widened(gram, units, added_units)

        # The backward step drops the one with the smallest coefficient. A row that drops the one
        # that it has just added is done; the others put that in the place of the dropped one.
        dropped = _weakest(wider_gram, np.column_stack([support[active], added]))
        changing = np.flatnonzero(dropped < sparsity)
        places = np.arange(sparsity)
        kept = np.where(places == dropped[changing, None], sparsity, places)
        gram = wider_gram[changing[:, None, None], kept[:, :, None], kept[:, None, :]]
        new_coefficients, new_costs = _affine_fit(gram)

        # The swap stands unless it raises the cost.
        gains = costs[active[changing]] - new_costs
        is_accepted = gains >= -_COSINE_NOISE * np.abs(new_coefficients).sum(axis=1) ** 2
        swapping = changing[is_accepted]
        rows = active[swapping]
        support[rows, dropped[swapping]] = added[swapping]
        lengths[rows, dropped[swapping]] = added_lengths[swapping, 0]
        coefficients[rows] = new_coefficients[is_accepted]
        costs[rows] = new_costs[is_accepted]

        is_improving = gains > _EPSILON
        continuing = changing[is_improving]
        active = active[continuing]
        gram = gram[is_improving]
        units = units[continuing]
        units[np.arange(len(continuing)), dropped[continuing]] = added_units[continuing, 0]

    order = np.argsort(support, axis=1)
    support = np.take_along_axis(support, order, axis=1)
    coefficients = np.take_along_axis(coefficients, order, axis=1)
    lengths = np.take_along_axis(lengths, order, axis=1)
    # Equations 5 and 6 are one step, since 5 alone flips all signs if its denominator is negative.
    weights = np.where(coefficients > _COEFFICIENT_NOISE, coefficients, 0)
    weights /= lengths
    weights /= weights.sum(axis=1, keepdims=True)
    return ManifoldFit(support.astype(np.int32), coefficients, weights, costs, n_iter)


def _affine_fit(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equation 9: the coefficients that sum to 1 and cost least, and that cost."""
    n_rows, size, _ = gram.shape
    ones = np.ones((n_rows, size, 1))
    coefficients = np.linalg.solve(gram + _RIDGE * np.eye(size), ones)[:, :, 0]
    coefficients /= coefficients.sum(axis=1, keepdims=True)
    costs = np.einsum("is,ist,it->i", coefficients, gram, coefficients)
    return coefficients, np.maximum(costs, 0)


def _widened(gram: np.ndarray, units: np.ndarray, added: np.ndarray) -> np.ndarray:
    """The Gram matrices of `units`, with a last row and column for one `added` direction."""
    n_rows, size, _ = gram.shape
    wider = np.empty((n_rows, size + 1, size + 1))
    wider[:, :-1, :-1] = gram
    wider[:, -1, :-1] = wider[:, :-1, -1] = (units @ added.transpose(0, 2, 1))[:, :, 0]
    wider[:, -1, -1] = np.einsum("ijd,ijd->i", added, added)
    return wider


def _weakest(gram: np.ndarray, support: np.ndarray) -> np.ndarray:
    """The place in the support of the smallest absolute coefficient; of ties, the farthest."""
    coefficients, _ = _affine_fit(gram)
    magnitudes = np.abs(coefficients)
    is_smallest = magnitudes <= magnitudes.min(axis=1, keepdims=True) + _COEFFICIENT_NOISE
    return np.where(is_smallest, support, -1).argmax(axis=1)


class CandidateDirections:
    """The unit directions from each origin to ``points[candidates]``, formed only where needed.

    The candidates come nearest first, at about `distances`.
    """

    def __init__(
        self, origins: Matrix, points: Matrix, candidates: np.ndarray, distances: np.ndarray
    ) -> None:
        if sparse.issparse(points):
            # Each neighbourhood becomes a few dense points of its own, around zero.
            offsets = local_offsets(origins, points, candidates)
            origins = np.zeros_like(offsets[:, 0])
            points = np.concatenate(offsets)
            candidates = np.arange(candidates.size).reshape(candidates.shape)
        self._origins = origins
        self._points = points
        self._candidates = candidates
        self._distances = np.maximum(distances, _SHORTEST)

        # A float32 copy pays when each point is read several times.
        dtype = np.float32 if candidates.size > 2 * len(points) else points.dtype
        with np.errstate(over="ignore"):
            self._rounded = points.astype(dtype, copy=False)
        limits = np.finfo(self._rounded.dtype)
        nearest = self._distances[:, 0]
        reach = 2 * np.linalg.norm(origins.astype(np.float64), axis=1) + nearest
        product_error = (4 + np.sqrt(points.shape[1])) * (limits.eps * reach + limits.tiny)
        self._cosine_error = product_error / nearest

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
        everyone = np.arange(len(rows))
        norms = np.maximum(np.linalg.norm(vectors, axis=1), _SHORTEST)
        cosines = self._estimate_cosines(rows, vectors / norms[:, None])
        cosines[everyone[:, None], excluded] = 0
        best = cosines.argmax(axis=1)

        # A candidate whose estimate is below the floor cannot be the best. The comparisons are
        # negated so that an estimate that overflowed to NaN stays a contender.
        margin = 2 * self._cosine_error[rows] + noise / norms
        floor = cosines[everyone, best] * (1 - 2 * DISTANCE_ERROR) - margin
        contends = ~(cosines < np.where(np.isfinite(floor), floor, 0)[:, None])
        contends[everyone[:, None], excluded] = False
        doubtful = np.flatnonzero(~(floor > 0) | (np.count_nonzero(contends, axis=1) > 1))

        products = self._exact_products(rows[doubtful], vectors[doubtful], contends[doubtful])
        enough = products.max(axis=1) - noise[doubtful]
        best[doubtful] = np.argmax(products >= enough[:, None], axis=1)
        return best

    def _estimate_cosines(self, rows: np.ndarray, units: np.ndarray) -> np.ndarray:
        """The size of each direction's cosine with its row's unit vector, without subtracting."""
        candidates = self._candidates[rows]
        rounded_units = units.astype(self._rounded.dtype)[:, :, None]
        products = np.empty((*candidates.shape, 1), self._rounded.dtype)
        with np.errstate(over="ignore", invalid="ignore"):
            for block in row_blocks(len(rows), candidates.shape[1] * units.shape[1], _BLOCK_CELLS):
                gathered = self._rounded.take(candidates[block], axis=0)
                np.matmul(gathered, rounded_units[block], out=products[block])
            origin_products = np.einsum("id,id->i", self._origins[rows], units)
            cosines = products[:, :, 0] - origin_products[:, None]
            cosines /= self._distances[rows]
        return np.abs(cosines, out=cosines)

    def _exact_products(
        self, rows: np.ndarray, vectors: np.ndarray, wanted: np.ndarray
    ) -> np.ndarray:
        """The size of each `wanted` direction's product with its row's vector; -inf elsewhere."""
        products = np.full(wanted.shape, -np.inf)
        owners, places = np.nonzero(wanted)
        for block in row_blocks(len(owners), vectors.shape[1], _BLOCK_CELLS):
            own = owners[block]
            units, _ = self.units(rows[own], places[block, None])
            products[own, places[block]] = np.abs(np.einsum("id,id->i", units[:, 0], vectors[own]))
        return products
