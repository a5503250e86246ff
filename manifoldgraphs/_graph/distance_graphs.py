"""The k-nearest-neighbour and radius graphs, whose weights are a function of distance alone."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy import sparse

from .._inputs.types import Matrix
from .._inputs.weights import compact
from .._utils.blocks import row_blocks
from .._utils.options import check_between, check_choice, check_count, check_memory, warn
from .affinity import BaseAffinity, Choices, NewEdges, documented
from .index import Index
from .neighbors import TIE, Neighbors, Pairs, choices_matrix
from .supplied import listed_count

_FLOOR = 1e-10  # Without it, a long edge would underflow and could cut a row off from every label.

_LEAST_PAIRS = 2**14  # The fewest to sample. One a point is enough to count edges by the million.
_SPARE = 16  # Neighbours in the first search beyond twice the mean, so that few need a second.
_GROWTH = 4  # Each further search is this much wider, since it may read all the points.


def _check_kernel(weights: str, choices: tuple[str, ...], bandwidth: float | None) -> None:
    check_choice("weights", weights, choices)
    if bandwidth is not None:
        check_between("bandwidth", bandwidth, 0)
        if weights != "gaussian":
            raise ValueError(f"bandwidth needs weights='gaussian'; got {weights!r}.")


@documented
@dataclass(eq=False, repr=False)
class KNNAffinity(BaseAffinity):
    """Join each row to its k nearest neighbours.

    Parameters
    ----------
    n_neighbors : int, default=6
        k. Equal rows count once.
    weights : {"gaussian", "self_tuning", "unit"}, default="gaussian"
        ``exp(-d**2 / (2 * bandwidth**2))``; ``exp(-d**2 / (s_i * s_j))``, where ``s_i`` is row
        i's distance to its k-th neighbour; or 1. None falls below 1e-10.
    bandwidth : float, optional
        For "gaussian", in the units of X (of unit-length rows for "cosine"). By default, the
        median distance to the k-th neighbour.
    {options}

    Attributes
    ----------
    {attributes}

    See Also
    --------
    knn_graph : The same graph, as a ``networkx.Graph``.

    References
    ----------
    Zelnik-Manor and Perona, "Self-Tuning Spectral Clustering", 2004.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> affinity = mg.KNNAffinity(1, weights="unit").fit([[0], [1], [3]])
    >>> affinity.adjacency_.toarray()
    array([[0. , 1. , 0. ],
           [1. , 0. , 0.5],
           [0. , 0.5, 0. ]])
    """

    _takes_dask = True
    _needs_coordinates = False

    n_neighbors: int = 6
    _: KW_ONLY
    weights: str = "gaussian"
    bandwidth: float | None = None

    def _check_options(self) -> None:
        check_count("n_neighbors", self.n_neighbors)
        _check_kernel(self.weights, ("gaussian", "self_tuning", "unit"), self.bandwidth)

    def _fit_weights(self, found: Neighbors) -> Choices:
        self._radii = found.distances.max(axis=1, initial=0)
        if self.bandwidth is None:
            self._bandwidth = np.median(self._radii)
        else:
            self._bandwidth = self.bandwidth * self._index.space.scale
        return super()._fit_weights(found)

    def _weigh(self, found: Neighbors, queries: Matrix | None) -> Choices:
        indices, distances = found
        if self.weights == "unit":
            return Choices(indices, np.ones(indices.shape))
        if self.weights == "gaussian":
            exponents = (distances / self._bandwidth) ** 2 / 2
        else:
            own_radii = np.maximum(distances[:, -1:], np.finfo(np.float64).tiny)
            exponents = (distances / own_radii) * (distances / self._radii[indices])
        if queries is not None:
            # A far new row's weights are raised together, since the floor would level them.
            excess = exponents.min(axis=1, keepdims=True) + np.log(_FLOOR) / 2
            exponents -= np.maximum(excess, 0)
        return Choices(indices, np.maximum(np.exp(-exponents), _FLOOR))


@documented
@dataclass(eq=False, repr=False)
class RadiusAffinity(BaseAffinity):
    """Join every two rows that are at most a radius apart.

    A fitted row with no other in reach has no edge. A new one is joined to its nearest. Equal rows
    count once: the first has the edges, and its copies are tied to it.

    Parameters
    ----------
    radius : float, default=1.0
        In the units of the metric: those of X, or one minus the cosine. A radius whose edges would
        not fit in memory is refused before the search. With ``neighbors="auto"`` that is exact.
    weights : {"gaussian", "unit"}, default="gaussian"
        ``exp(-d**2 / (2 * bandwidth**2))``, but at least 1e-10; or 1.
    bandwidth : float, optional
        For "gaussian", in the units of the radius; by default half of it.
    {options}

    Attributes
    ----------
    {attributes}

    See Also
    --------
    radius_graph : The same graph, as a ``networkx.Graph``.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> mg.RadiusAffinity(2, weights="unit").fit([[0], [1], [3]]).adjacency_.toarray()
    array([[0., 1., 0.],
           [1., 0., 1.],
           [0., 1., 0.]])
    """

    _bytes_per_edge = 200  # The search's arrays and the adjacency, in both directions.
    _needs_coordinates = False

    radius: float = 1.0
    _: KW_ONLY
    weights: str = "gaussian"
    bandwidth: float | None = None
    symmetrize: str = "max"

    def _check_options(self) -> None:
        check_between("radius", self.radius, 0)
        _check_kernel(self.weights, ("gaussian", "unit"), self.bandwidth)

    def _fit_directed(self) -> sparse.csr_array:
        index = self._index
        mean_count = _mean_count(index, self.radius)
        n_edges = len(index) * mean_count / 2
        check_memory(
            n_edges * self._bytes_per_edge,
            f"radius={self.radius} joins about {n_edges:,.0f} pairs of rows, which",
            "Lower radius, or use a graph of nearest neighbours.",
        )
        self._width = min(int(2 * mean_count) + _SPARE, len(index))
        if isinstance(self.neighbors, str) and self.neighbors == "auto":
            found = index.query(index.points, self._width)  # This is exact at any size.
        else:
            found = index.neighbors(listed_count(self.neighbors, self._width - 1, None), "radius")
        pairs = _within(index, index.points, self.radius, found).without_loops()
        if len(index) > 1 and not len(pairs.points):
            self._warn_of_no_edges()
        return self._weigh_pairs(pairs, len(index))

    def _new_edges(self, queries: Matrix, rows: Matrix) -> NewEdges:
        index = self._index
        found = index.query(queries, max(self._width - 1, 1), rows)
        edges = self._weigh_pairs(_within(index, queries, self.radius, found), rows.shape[0])
        is_alone = np.diff(edges.indptr) == 0
        to_nearest = choices_matrix(found.indices[:, :1], 1.0 * is_alone[:, None], len(index))
        return NewEdges(edges + to_nearest, found)

    def _weigh_pairs(self, pairs: Pairs, n_queries: int) -> sparse.csr_array:
        if self.weights == "unit":
            weights = np.ones(len(pairs.distances))
        else:
            bandwidth = self.bandwidth or self.radius / 2
            weights = np.maximum(np.exp(-((pairs.distances / bandwidth) ** 2) / 2), _FLOOR)
        shape = (n_queries, len(self._index))
        return compact(sparse.coo_array((weights, (pairs.queries, pairs.points)), shape))

    def _warn_of_no_edges(self) -> None:
        index = self._index
        probes = index.points[:: len(index) // 100 + 1]
        gaps = index.space.to_metric(index.query(probes, 2).distances[:, 1])
        warn(
            f"radius={self.radius} joins no rows. A typical row is {np.median(gaps):.3g} from its "
            "nearest neighbour."
        )


def _mean_count(index: Index, radius: float) -> float:
    """About how many others a point has within `radius`, from a sample of pairs."""
    n_points = len(index)
    n_pairs = max(n_points, min(_LEAST_PAIRS, n_points**2))
    points, others = np.random.default_rng(0).integers(n_points, size=(2, n_pairs))
    distances = index.space.to_metric(index.pair_distances(points, others))
    is_edge = (distances <= radius) & (points != others)
    return n_points * float(is_edge.mean())


def _within(index: Index, queries: Matrix, radius: float, found: Neighbors) -> Pairs:
    """All pairs of a query and a point at most `radius` apart, by ever wider searches.

    `found` holds each query's nearest few. Distances are in the units of the user's metric.
    """
    parts = []

    def collect(rows: np.ndarray, found: Neighbors) -> np.ndarray:
        """Keep the pairs of the queries that have found all theirs, and return the others."""
        distances = index.space.to_metric(found.distances)
        is_inside = (distances <= radius * (1 + TIE)) & (found.indices >= 0)
        may_have_more = is_inside.all(axis=1) & (is_inside.shape[1] < len(index))
        is_inside[may_have_more] = False
        origins = rows.repeat(is_inside.sum(axis=1))
        parts.append(Pairs(origins, found.indices[is_inside], distances[is_inside]))
        return rows[may_have_more]

    pending = collect(np.arange(queries.shape[0], dtype=np.int32), found)
    width = max(found.indices.shape[1], 1)
    while len(pending):
        width = min(_GROWTH * width, len(index))
        unfinished = []
        for block in row_blocks(len(pending), width, 2**22):
            rows = pending[block]
            unfinished.append(collect(rows, index.query(queries[rows], width)))
        pending = np.concatenate(unfinished)
    return Pairs(*(np.concatenate(column) for column in zip(*parts, strict=True)))
