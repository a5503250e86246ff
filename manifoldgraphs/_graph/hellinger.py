"""The Hellinger graph of Goldberg, Zhu, Singh, Xu and Nowak."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone

from .._inputs.features import Matrix
from .._utils.blocks import one_blas_thread, row_blocks
from .._utils.options import (
    check_between,
    check_count,
    check_flag,
    check_memory,
    clamp_count,
    draw_seed,
    warn,
)
from . import gaussians
from .affinity import BaseAffinity, choices_matrix, documented
from .axes import principal_basis
from .index import Index
from .space import Space, sample_rows


def greedy_cover(neighbors: np.ndarray, keep: np.ndarray, seed: int) -> np.ndarray:
    """Visit the points in random order; pick each that no earlier pick has as a neighbour.

    Returns the sorted picks, with the points in `keep` added.
    """
    covered = np.zeros(len(neighbors), dtype=bool)
    picks = []
    for point in np.random.default_rng(seed).permutation(len(neighbors)).tolist():
        if not covered[point]:
            picks.append(point)
            covered[neighbors[point]] = True
    return np.union1d(picks, keep).astype(np.intp)


FEW_DIMENSIONS = 10  # Past this, 3 log n rows give only a rough covariance.

_FLOOR = 1e-6  # Keeps the graph connected, and its eigenproblem solvable.
_MIN_SIGMA = 0.02  # On a lattice most distances are zero.
_SATURATED = 0.99  # Hellinger distances end at 1, where they stop telling edges apart.
_MOSTLY = 0.9  # A sound sigma puts only the edges at crossings on the floor.
_BLUR_SAMPLE = 500  # Enough nodes to choose one number.
_MOST_NEIGHBORS = 20  # Each edge costs a determinant.
_CANDIDATE_NODES = 20  # The nearest nodes whose Gaussians compete for a row.


def default_n_local(n_points: int) -> int:
    """The size of a neighbourhood, 3 log n."""
    return max(round(3 * math.log(n_points)), 2)


def default_cover(n_points: int) -> int:
    """The neighbours that a pick removes, so that about n / log n points remain."""
    return max(round(2 * math.log(n_points)), 1)


@documented
@dataclass(eq=False, repr=False)
class HellingerAffinity(BaseAffinity):
    """Join rows whose surroundings agree in orientation, dimension and density.

    Each node gets the covariance S of its neighbourhood and joins its Mahalanobis-nearest nodes.
    An edge weighs ``exp(-H**2 / (2 * sigma**2))``, and no less than 1e-6, where H is the Hellinger
    distance: ``H**2 = 1 - |S_i|**(1/4) * |S_j|**(1/4) / |(S_i + S_j) / 2|**(1/2)``. Edges between
    manifolds that cross are therefore weak. Units and rotation do not matter.

    Parameters
    ----------
    cover : bool or int, default=False
        Make nodes of a subset of the n rows, picked in random order. Each pick removes this many
        neighbours; True means 2 log n, which leaves about n / log n nodes. Covariances still
        come from all rows. In `adjacency_`, any other row hangs by one edge on the node whose
        Gaussian explains it best.
    keep : array of int or bool, optional
        Positions, or a mask, of rows that the cover must include, such as the labelled ones.
    n_local : int, optional
        The rows in a covariance, the node's own included; by default 3 log n. Raise it for noise.
    n_neighbors : int, optional
        The nodes that each node joins; by default twice the logarithm of their count, up to 20.
    n_candidates : int, default=100
        The Euclidean-nearest nodes among which those are chosen.
    sigma : float, optional
        The width of the weights; by default a third of the edges' median Hellinger distance,
        or a quarter in more than 10 dimensions.
    ridge : float, default=0.03
        The share of the median total variance that is added to each covariance in every
        direction. Without it, two flat neighbourhoods at any angle are at distance 1.
    robust : bool, default=True
        Choose a covariance's rows among twice as many neighbours, shedding other manifolds'.
    max_dimension : int, default=30
        Work in at most this many principal components. Those at a noise floor are dropped too.
    {options}

    Attributes
    ----------
    {attributes}
    cover_ : ndarray
        The positions of the rows that are nodes; all rows if there is no cover.
    choices_ : dict
        The ``dimension``, ``n_local``, ``n_neighbors`` and ``sigma`` that were used.

    See Also
    --------
    hellinger_graph : The same graph, as a ``networkx.Graph``.

    References
    ----------
    Goldberg, Zhu, Singh, Xu and Nowak, "Multi-Manifold Semi-Supervised Learning", 2009.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> X, part = mg.datasets.make_surface_helix(3000, random_state=0)
    >>> edges = mg.HellingerAffinity().fit(X).adjacency_.tocoo()
    >>> crossing = part[edges.row] != part[edges.col]
    >>> bool(edges.data[crossing].sum() < 0.01 * edges.data.sum())
    True
    """

    cover: bool | int = False
    _: KW_ONLY
    keep: Any = None
    n_local: int | None = None
    n_neighbors: int | None = None
    n_candidates: int = 100
    sigma: float | None = None
    ridge: float = 0.03
    robust: bool = True
    max_dimension: int = 30
    symmetrize: str = "max"

    def _also_keeping(self, rows: np.ndarray, n_rows: int) -> "HellingerAffinity":
        """An unfitted copy whose cover includes more rows."""
        return clone(self).set_params(keep=np.union1d(_positions(self.keep, n_rows), rows))

    def _check_options(self) -> None:
        if not isinstance(self.cover, bool | np.bool_):
            check_count("cover", self.cover)
        check_flag("robust", self.robust)
        check_count("n_candidates", self.n_candidates)
        check_count("max_dimension", self.max_dimension)
        check_between("ridge", self.ridge, 1e-12)
        if self.n_local is not None:
            check_count("n_local", self.n_local, 2)
        if self.n_neighbors is not None:
            check_count("n_neighbors", self.n_neighbors)
        if self.sigma is not None:
            check_between("sigma", self.sigma, 0)

    def _search_space(self, sample: Matrix, space: Space) -> Space:
        with one_blas_thread():
            basis = principal_basis(space.transform(sample), self.max_dimension)
        return replace(space, basis=basis)

    def _fit_directed(self) -> sparse.csr_array:
        index = self._index
        self._choose_nodes()
        self._choose_counts()
        covariances, candidates = self._fit_gaussians()
        chosen, distances = self._join_nodes(covariances, candidates)
        weights = self._weigh_distances(distances)

        # Slots that hold no edge have weight zero, and are dropped.
        nodes, width = self._nodes, chosen.shape[1]
        ends = np.zeros((len(index), max(width, 1)), dtype=np.int32)
        values = np.zeros(ends.shape)
        ends[nodes, :width], values[nodes, :width] = nodes[chosen], distances
        self._hellinger = choices_matrix(ends, values, len(index))
        values[nodes, :width] = weights

        self._node_of = np.zeros(len(index), dtype=np.intp)
        self._node_of[nodes] = np.arange(len(nodes))
        others = np.setdiff1d(np.arange(len(index)), nodes, assume_unique=True)
        if not len(others):
            return choices_matrix(ends, values, len(index))
        candidates, shares = self._shares(index.points[others])
        self._node_of[others] = candidates[np.arange(len(others)), shares.argmax(axis=1)]
        links = sparse.csr_array(
            (np.ones(len(others)), (others, nodes[self._node_of[others]])), (len(index),) * 2
        )
        return choices_matrix(ends, values, len(index)) + links + links.T

    def _annotate(self) -> dict[str, object]:
        scale = self._metric_space.scale
        return {
            "first": self._index.first,
            "inverse": self._index.inverse,
            "members": self._members,
            "node_of": self._node_of,
            "hellinger": self._hellinger,
            "ridge": float(self._ridge / scale / scale),
        }

    def _choose_nodes(self) -> None:
        index = self._index
        kept = index.inverse[_positions(self.keep, len(index.inverse))]
        self._nodes, self._node_index = np.arange(len(index)), index
        if self.cover and len(index) > 1:
            removed = (
                default_cover(len(index)) if isinstance(self.cover, bool | np.bool_) else self.cover
            )
            found = index.neighbors(min(removed, len(index) - 1), "cover")
            nodes = greedy_cover(found.indices, kept, draw_seed(self.random_state))
            unchanged = Space(False, np.zeros(index.points.shape[1]), 1.0)
            self._node_index = Index(index.points[nodes], space=unchanged, runner=index.runner)
            self._nodes = nodes[self._node_index.first]
        self.cover_ = np.flatnonzero(np.isin(index.inverse, self._nodes))

    def _choose_counts(self) -> None:
        (n_points, dimension), n_nodes = self._index.points.shape, len(self._nodes)
        n_local = min(default_n_local(n_points), n_points)
        if self.n_local is not None:
            n_local = min(int(self.n_local), n_points)
            if n_local < self.n_local:
                warn(f"n_local={self.n_local}, but X has {n_points} distinct rows; using them all.")
        n_neighbors = min(round(2 * math.log(n_nodes)), _MOST_NEIGHBORS, n_nodes - 1)
        if self.n_neighbors is not None:
            n_neighbors = clamp_count("n_neighbors", self.n_neighbors, n_nodes - 1)
        check_memory(
            8 * n_nodes * (4 * dimension**2 + 8 * n_local + 10 * n_neighbors),
            f"The Gaussians of {n_nodes:,} nodes in {dimension} dimensions",
            "Pass cover=True, or lower max_dimension, n_local or n_neighbors.",
        )
        self.choices_: dict[str, Any] = {
            "dimension": dimension,
            "n_local": n_local,
            "n_neighbors": n_neighbors,
        }

    def _fit_gaussians(self) -> tuple[np.ndarray, np.ndarray]:
        """Fit each node's Gaussian. Returns the covariances, and the nodes that each may join."""
        index, nodes, n_local = self._index, self._nodes, self.choices_["n_local"]
        n_pooled = min(2 * n_local if self.robust else n_local + 1, len(index))
        n_candidates = min(max(self.n_candidates, self.choices_["n_neighbors"]), len(nodes) - 1)
        if self._node_index is index:
            found = index.neighbors(max(n_pooled - 1, n_candidates), "n_candidates").indices
            pools = np.column_stack([nodes.astype(found.dtype), found[:, : n_pooled - 1]])
        else:
            found = self._node_index.neighbors(n_candidates, "n_candidates").indices
            pools = index.query(index.points[nodes], n_pooled).indices

        def offsets(rows: Any, columns: slice = slice(None)) -> np.ndarray:
            around = index.points.take(pools[rows, columns], axis=0)
            return np.subtract(around, index.points[nodes[rows], None], dtype=np.float64)

        sample = sample_rows(len(nodes), _BLUR_SAMPLE)
        with one_blas_thread():
            blur = gaussians.predictive_blur(offsets(sample, slice(1, n_local + 1)))

        def fit(block: slice) -> tuple[np.ndarray, ...]:
            pool = offsets(block, slice(None if self.robust else n_local))
            rows, chosen = np.arange(len(pool))[:, None], gaussians.own_manifold(pool, n_local)
            means, covariances = gaussians.moments(pool[rows, chosen])
            means += index.points[nodes[block]]
            whitening = gaussians.whiteners(covariances, blur)
            return pools[block][rows, chosen], means, whitening, covariances

        dimension = self.choices_["dimension"]
        self._members, self._means, self._whitening, covariances = self._in_blocks(
            fit, len(nodes), dimension * max(n_pooled, dimension), "Fitting"
        )
        self._ridge = self.ridge * float(np.median(gaussians.traces(covariances)))
        # Beside an outlier, a covariance is so long that the common ridge is lost in rounding.
        ridges = np.maximum(self._ridge, 1e-12 * gaussians.traces(covariances))
        covariances += ridges[:, None, None] * np.eye(dimension)
        return covariances, found[:, :n_candidates]

    def _join_nodes(
        self, covariances: np.ndarray, candidates: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The nodes that each node chooses, and its Hellinger distances to them."""
        count, dimension = self.choices_["n_neighbors"], self.choices_["dimension"]
        if not count:
            return candidates, np.zeros(candidates.shape)
        points = self._node_index.points
        with one_blas_thread():
            halves = gaussians.half_log_determinants(covariances)

        def join(block: slice) -> tuple[np.ndarray, ...]:
            around = points.take(candidates[block], axis=0)
            offsets = np.subtract(around, points[block, None], dtype=np.float64)
            nearest = gaussians.mahalanobis_nearest(offsets, self._whitening[block], count)
            chosen = np.take_along_axis(candidates[block], nearest, axis=1)
            own = np.arange(block.start, block.stop)
            return chosen, gaussians.hellinger_distances(covariances, halves, own, chosen)

        cells = dimension * max(candidates.shape[1], count * dimension)
        return self._in_blocks(join, len(points), cells, "Joining")

    def _weigh_distances(self, distances: np.ndarray) -> np.ndarray:
        median = float(np.median(distances)) if distances.size else 0.0
        # In many dimensions the distances crowd around their median, and need a narrower width.
        share = 1 / 3 if self.choices_["dimension"] <= FEW_DIMENSIONS else 1 / 4
        sigma = max(share * median, _MIN_SIGMA) if self.sigma is None else self.sigma
        self.choices_["sigma"] = sigma
        weights = np.maximum(np.exp(-((distances / sigma) ** 2) / 2), _FLOOR)
        if median > _SATURATED:
            warn(
                "Most Hellinger distances are nearly 1, so the weights tell little. "
                "Raise ridge or n_local, or lower max_dimension."
            )
        elif weights.size and np.mean(weights == _FLOOR) > _MOSTLY:
            warn(
                f"sigma={sigma} puts most weights at their floor, as the median Hellinger "
                f"distance is {median:.2f}. Raise sigma, or leave it unset."
            )
        return weights

    def _extend(self, rows: Matrix) -> sparse.csr_array:
        index = self._index
        queries = index.transform(rows)
        candidates, shares = self._shares(queries)
        points = self._nodes[candidates]
        nearest = index.query(queries, 1)
        known = index.matches(queries, nearest)
        shares[known] = 0
        points[known, 0], shares[known, 0] = nearest.indices[known, 0], 1
        shares[index.space.is_blank(rows)] = 0
        return choices_matrix(index.first[points], shares, len(index.inverse))

    def _leave_one_out_edges(self, rows: np.ndarray) -> sparse.csr_array:
        """Like `extend` for fitted rows, as if each had never been a node."""
        index = self._index
        points = index.inverse[rows]
        candidates, shares = self._shares(index.points[points], barred=points)
        return choices_matrix(index.first[self._nodes[candidates]], shares, len(index.inverse))

    def _shares(
        self, queries: np.ndarray, barred: np.ndarray | None = None
    ) -> tuple[np.ndarray, ...]:
        """The nodes near each query, and the chance that each one's Gaussian produced it."""
        count = min(_CANDIDATE_NODES, len(self._nodes))

        def weigh(block: slice) -> tuple[np.ndarray, ...]:
            scores = gaussians.log_likelihoods(
                queries[block], self._means, self._whitening, candidates[block]
            )
            if barred is not None:
                scores[self._nodes[candidates[block]] == barred[block, None]] = -np.inf
            return (softmax(np.fmax(scores, -1e300), axis=1),)

        candidates = self._node_index.query(queries, count).indices
        return candidates, *self._in_blocks(weigh, len(queries), count * queries.shape[1] ** 2)

    def _in_blocks(
        self,
        function: Callable[[slice], tuple[np.ndarray, ...]],
        n_rows: int,
        cells_per_row: int,
        description: str | None = None,
    ) -> tuple[np.ndarray, ...]:
        blocks = row_blocks(n_rows, cells_per_row, 2**18)
        parts = self._index.runner.map(function, blocks, description)
        return tuple(np.concatenate(arrays) for arrays in zip(*parts, strict=True))


def _positions(keep: Any, n_rows: int) -> np.ndarray:
    rows = np.asarray([] if keep is None else keep)
    if rows.dtype == bool and rows.shape == (n_rows,):
        return np.flatnonzero(rows)
    if rows.size and (rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= n_rows):
        raise ValueError(
            f"keep must be a mask of the {n_rows} rows, or positions from 0 to {n_rows - 1}."
        )
    return rows.astype(np.intp).ravel()
