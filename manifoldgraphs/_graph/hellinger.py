"""The Hellinger graph of Goldberg, Zhu, Singh, Xu and Nowak."""

import math
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone

from .._inputs.types import Matrix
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
from .affinity import BaseAffinity, Choices, NewEdges, documented
from .axes import principal_basis
from .index import Index
from .neighbors import Neighbors, choices_matrix, local_offsets
from .space import Space, sample_rows

FEW_DIMENSIONS = 10  # Past this, 3 log n rows give only a rough covariance.

_FLOOR = 1e-6  # The lightest weight. It keeps the graph connected, and its eigenproblem solvable.
_MIN_SIGMA = 0.02  # Needed on a lattice, where most distances are zero.
_SATURATED = 0.99  # Hellinger distances end at 1, where they stop telling edges apart.
_MOST_AT_FLOOR = 0.9  # A sound sigma puts only the edges at crossings on the floor.
_BLUR_SAMPLE = 500  # Enough nodes to choose one number.
_MOST_NEIGHBORS = 20  # Each edge costs a determinant.
_CANDIDATE_NODES = 20  # The nearest nodes whose Gaussians compete for a row.
_BLOCK_CELLS = 2**18  # So many numbers fit the processor's cache.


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
    keep: ArrayLike | None = None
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
        self._choose_nodes()
        n_local, n_neighbors = self._choose_counts()
        pools, candidates = self._find_neighborhoods(n_local, n_neighbors)
        covariances = self._fit_gaussians(pools, n_local)
        joined = self._join_nodes(covariances, candidates, n_neighbors)
        weights = self._weigh_distances(joined.distances)
        self._hellinger = self._among_points(joined.indices, joined.distances)
        return self._attach_other_points(self._among_points(joined.indices, weights))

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
        """Choose the points that get a Gaussian, and index them."""
        index = self._index
        kept = index.inverse[_positions(self.keep, index.copies.n_rows)]
        self._nodes = np.arange(len(index))
        self._node_index = index
        if self.cover and len(index) > 1:
            is_flag = isinstance(self.cover, bool | np.bool_)
            n_removed = default_cover(len(index)) if is_flag else self.cover
            found = index.neighbors(min(n_removed, len(index) - 1), "cover")
            picks = greedy_cover(found.indices, kept, draw_seed(self.random_state))
            unchanged = Space(cosine=False, centre=np.zeros(index.points.shape[1]), scale=1.0)
            self._node_index = Index(index.points[picks], space=unchanged, runner=index.runner)
            self._nodes = picks[self._node_index.first]
        self.cover_ = np.flatnonzero(np.isin(index.inverse, self._nodes))

    def _choose_counts(self) -> tuple[int, int]:
        """The values of `n_local` and `n_neighbors` to use."""
        n_points, dimension = self._index.points.shape
        n_nodes = len(self._nodes)
        if self.n_local is None:
            n_local = min(default_n_local(n_points), n_points)
        else:
            n_local = min(int(self.n_local), n_points)
            if n_local < self.n_local:
                warn(f"n_local={self.n_local}, but X has {n_points} distinct rows; using them all.")
        if self.n_neighbors is None:
            n_neighbors = min(round(2 * math.log(n_nodes)), _MOST_NEIGHBORS, n_nodes - 1)
        else:
            n_neighbors = clamp_count("n_neighbors", self.n_neighbors, n_nodes - 1)
        check_memory(
            8 * n_nodes * (4 * dimension**2 + 8 * n_local + 10 * n_neighbors),
            f"The Gaussians of {n_nodes:,} nodes in {dimension} dimensions",
            "Pass cover=True, or lower max_dimension, n_local or n_neighbors.",
        )
        self._note_choices(dimension=dimension, n_local=n_local, n_neighbors=n_neighbors)
        return n_local, n_neighbors

    def _find_neighborhoods(self, n_local: int, n_neighbors: int) -> tuple[np.ndarray, np.ndarray]:
        """Each node's pool of points for its covariance, and the nodes that it may join.

        A pool starts with the node itself.
        """
        index = self._index
        nodes = self._nodes
        n_pooled = min(2 * n_local if self.robust else n_local + 1, len(index))
        n_candidates = min(max(self.n_candidates, n_neighbors), len(nodes) - 1)
        if self._node_index is index:  # One search serves for both.
            found = index.neighbors(max(n_pooled - 1, n_candidates), "n_candidates").indices
            pools = np.column_stack([nodes.astype(found.dtype), found[:, : n_pooled - 1]])
            return pools, found[:, :n_candidates]
        candidates = self._node_index.neighbors(n_candidates, "n_candidates").indices
        pools = index.query(index.points[nodes], n_pooled).indices
        return pools, candidates

    def _fit_gaussians(self, pools: np.ndarray, n_local: int) -> np.ndarray:
        """Fit each node's Gaussian, and return the covariances with their ridge."""
        points = self._index.points
        nodes = self._nodes
        dimension = points.shape[1]

        sample = sample_rows(len(nodes), _BLUR_SAMPLE)
        without_self = local_offsets(points[nodes[sample]], points, pools[sample, 1 : n_local + 1])
        with one_blas_thread():
            blur = gaussians.predictive_blur(without_self)

        cost = dimension * max(pools.shape[1], dimension)
        if not self.robust:
            pools = pools[:, :n_local]
        self._members = np.empty((len(nodes), n_local), pools.dtype)
        self._means = np.empty((len(nodes), dimension))
        self._whitening = np.empty((len(nodes), dimension, dimension))
        covariances = np.empty((len(nodes), dimension, dimension))

        def fit(block: slice) -> None:
            origins = points[nodes[block]]
            offsets = local_offsets(origins, points, pools[block])
            rows = np.arange(len(offsets))[:, None]
            chosen = gaussians.own_manifold(offsets, n_local)
            mean_offsets, covariances[block] = gaussians.moments(offsets[rows, chosen])
            self._members[block] = pools[block][rows, chosen]
            self._means[block] = mean_offsets + origins
            self._whitening[block] = gaussians.whiteners(covariances[block], blur)

        self._index.runner.map(fit, row_blocks(len(nodes), cost, _BLOCK_CELLS), "Fitting")

        traces = gaussians.traces(covariances)
        self._ridge = self.ridge * float(np.median(traces))
        # Beside an outlier, a covariance is so long that the common ridge is lost in rounding.
        ridges = np.maximum(self._ridge, 1e-12 * traces)
        covariances += ridges[:, None, None] * np.eye(dimension)
        return covariances

    def _join_nodes(self, covariances: np.ndarray, candidates: np.ndarray, count: int) -> Neighbors:
        """Each node's `count` Mahalanobis-nearest candidates, with their Hellinger distances."""
        points = self._node_index.points
        n_nodes, dimension = points.shape
        if not count:
            return Neighbors.empty(n_nodes, 0)
        with one_blas_thread():
            halves = gaussians.half_log_determinants(covariances)

        def join(block: slice) -> Neighbors:
            offsets = local_offsets(points[block], points, candidates[block])
            places = gaussians.mahalanobis_nearest(offsets, self._whitening[block], count)
            chosen = np.take_along_axis(candidates[block], places, axis=1)
            nodes = np.arange(block.start, block.stop)
            distances = gaussians.hellinger_distances(covariances, halves, nodes, chosen)
            return Neighbors(chosen, distances)

        cost = dimension * max(candidates.shape[1], count * dimension)
        blocks = row_blocks(n_nodes, cost, _BLOCK_CELLS)
        return Neighbors.join(self._index.runner.map(join, blocks, "Joining"))

    def _weigh_distances(self, distances: np.ndarray) -> np.ndarray:
        median = float(np.median(distances)) if distances.size else 0.0
        sigma = self.sigma
        if sigma is None:
            # In many dimensions the distances crowd around their median, and need a narrower width.
            share = 1 / 3 if self._index.points.shape[1] <= FEW_DIMENSIONS else 1 / 4
            sigma = max(share * median, _MIN_SIGMA)
        self._note_choices(sigma=sigma)
        weights = np.maximum(np.exp(-((distances / sigma) ** 2) / 2), _FLOOR)
        if median > _SATURATED:
            warn(
                "Most Hellinger distances are nearly 1, so the weights tell little. "
                "Raise ridge or n_local, or lower max_dimension."
            )
        elif weights.size and np.mean(weights == _FLOOR) > _MOST_AT_FLOOR:
            warn(
                f"sigma={sigma} puts most weights at their floor, as the median Hellinger "
                f"distance is {median:.2f}. Raise sigma, or leave it unset."
            )
        return weights

    def _among_points(self, chosen: np.ndarray, values: np.ndarray) -> sparse.csr_array:
        """A matrix over all points, with the `values` of the edges that each node has chosen."""
        n_points = len(self._index)
        ends = np.full((n_points, chosen.shape[1]), -1, dtype=np.int32)
        ends[self._nodes] = self._nodes[chosen]
        padded = np.zeros(ends.shape)
        padded[self._nodes] = values
        return choices_matrix(ends, padded, n_points)

    def _attach_other_points(self, edges: sparse.csr_array) -> sparse.csr_array:
        """Hang each point outside the cover on the node whose Gaussian explains it best."""
        n_points = len(self._index)
        self._node_of = np.zeros(n_points, dtype=np.intp)
        self._node_of[self._nodes] = np.arange(len(self._nodes))
        others = np.setdiff1d(np.arange(n_points), self._nodes, assume_unique=True)
        if not len(others):
            return edges
        nodes, shares = self._responsibilities(self._index.points[others])
        self._node_of[others] = nodes[np.arange(len(others)), shares.argmax(axis=1)]
        hosts = self._nodes[self._node_of[others]]
        links = sparse.csr_array((np.ones(len(others)), (others, hosts)), edges.shape)
        return edges + links + links.T

    def _new_edges(self, queries: Matrix, rows: Matrix) -> NewEdges:
        nodes, shares = self._responsibilities(queries)
        edges = choices_matrix(self._nodes[nodes], shares, len(self._index))
        return NewEdges(edges, self._index.query(queries, 1))

    def _leave_one_out_edges(self, rows: np.ndarray) -> sparse.csr_array:
        """Like `extend` for fitted rows, as if each had never been a node."""
        copies = self._index.copies
        points = copies.inverse[rows]
        nodes, shares = self._responsibilities(self._index.points[points], barred=points)
        return choices_matrix(copies.first[self._nodes[nodes]], shares, copies.n_rows)

    def _responsibilities(self, queries: np.ndarray, barred: np.ndarray | None = None) -> Choices:
        """The nodes near each query, and the chance that each one's Gaussian produced it.

        A query has no share in its one of the `barred` points, nor in the blank one.
        """
        count = min(_CANDIDATE_NODES, len(self._nodes))
        nodes = self._node_index.query(queries, count).indices

        def weigh(block: slice) -> np.ndarray:
            scores = gaussians.log_likelihoods(
                queries[block], self._means, self._whitening, nodes[block]
            )
            points = self._nodes[nodes[block]]
            scores[points == self._index.blank] = -np.inf
            if barred is not None:
                scores[points == barred[block, None]] = -np.inf
            # A query that no Gaussian can explain gets equal shares.
            return softmax(np.fmax(scores, -1e300), axis=1)

        blocks = row_blocks(len(queries), count * queries.shape[1] ** 2, _BLOCK_CELLS)
        return Choices(nodes, np.concatenate(self._index.runner.map(weigh, blocks)))


def greedy_cover(neighbors: np.ndarray, keep: np.ndarray, seed: int) -> np.ndarray:
    """An approximate cover: a sorted subset of the points that follows their density.

    Visit the points in random order, and pick each that no earlier pick has as a neighbour. The
    points in `keep` are added.
    """
    is_covered = np.zeros(len(neighbors), dtype=bool)
    picks = []
    for point in np.random.default_rng(seed).permutation(len(neighbors)).tolist():
        if not is_covered[point]:
            picks.append(point)
            is_covered[neighbors[point]] = True
    return np.union1d(picks, keep).astype(np.intp)


def _positions(keep: ArrayLike | None, n_rows: int) -> np.ndarray:
    """The rows that the option `keep` names."""
    rows = np.asarray([] if keep is None else keep)
    if rows.dtype == bool and rows.shape == (n_rows,):
        return np.flatnonzero(rows)
    if rows.size and (rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= n_rows):
        raise ValueError(
            f"keep must be a mask of the {n_rows} rows, or positions from 0 to {n_rows - 1}."
        )
    return rows.astype(np.intp).ravel()
