"""The k-nearest-neighbour graph."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy import sparse

from .._inputs.features import Matrix
from .._inputs.weights import compact
from .._utils.blocks import row_blocks
from .._utils.options import check_between, check_choice, check_count, check_memory, warn
from .affinity import BaseAffinity, documented
from .index import Index
from .neighbors import TIE, Neighbors
from .supplied import listed_count

# An outlier's weights would underflow, and cut it off from every label.
_FLOOR = 1e-10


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
        check_choice("weights", self.weights, ("gaussian", "self_tuning", "unit"))
        if self.bandwidth is not None:
            check_between("bandwidth", self.bandwidth, 0)
            if self.weights != "gaussian":
                raise ValueError(f"bandwidth needs weights='gaussian'; got {self.weights!r}.")

    def _fit_weights(self, found: Neighbors) -> tuple[np.ndarray, np.ndarray]:
        self._radii = found.distances.max(axis=1, initial=0)
        if self.bandwidth is None:
            self._bandwidth = np.median(self._radii)
        else:
            self._bandwidth = self.bandwidth * self._index.space.scale
        return super()._fit_weights(found)

    def _weigh(self, found: Neighbors, queries: Matrix | None) -> tuple[np.ndarray, np.ndarray]:
        indices, distances = found
        if self.weights == "unit":
            return indices, np.ones(indices.shape)
        if self.weights == "gaussian":
            exponents = (distances / self._bandwidth) ** 2 / 2
        else:
            own = np.maximum(distances[:, -1:], np.finfo(np.float64).tiny)
            exponents = (distances / own) * (distances / self._radii[indices])
        if queries is not None:
            # A far row keeps the ratios of its weights, which the floor would level.
            exponents -= np.maximum(exponents.min(axis=1, keepdims=True) + np.log(_FLOOR) / 2, 0)
        return indices, np.maximum(np.exp(-exponents), _FLOOR)


_PAIRS = 2**14  # The fewest to sample; one a point is enough to count edges by the million.
_GROWTH = 4  # Each search may read all the points, so few must do.


def mean_count(index: Index, radius: float) -> float:
    """About how many others a point has within `radius`, from a sample of pairs."""
    size = max(len(index), min(_PAIRS, len(index) ** 2))
    rows, others = np.random.default_rng(0).integers(len(index), size=(2, size))
    distances = index.space.to_metric(index.pair_distances(rows, others))
    return len(index) * float(np.mean((distances <= radius) & (rows != others)))


def within(
    index: Index, queries: Matrix, radius: float, found: Neighbors
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The query, the point and the distance of each pair that is at most `radius` apart.

    `found` holds each query's nearest few. Distances are in the units of the user's metric.
    """
    parts = []

    def keep(rows: np.ndarray, found: Neighbors) -> np.ndarray:
        """Keep the pairs of the queries that have found all theirs, and return the others."""
        distances = index.space.to_metric(found.distances)
        inside = (distances <= radius * (1 + TIE)) & (found.indices >= 0)
        full = inside.all(axis=1) & (inside.shape[1] < len(index))
        inside[full] = False
        parts.append((rows.repeat(inside.sum(axis=1)), found.indices[inside], distances[inside]))
        return rows[full]

    pending = keep(np.arange(queries.shape[0], dtype=np.int32), found)
    width = max(found.indices.shape[1], 1)
    while len(pending):
        width = min(_GROWTH * width, len(index))
        blocks = [pending[block] for block in row_blocks(len(pending), width, 2**22)]
        pending = np.concatenate([keep(rows, index.query(queries[rows], width)) for rows in blocks])
    rows, others, distances = map(np.concatenate, zip(*parts, strict=True))
    return rows, others, distances


_FLOOR = 1e-10  # A narrow bandwidth would otherwise remove edges within the radius.
_SPARE = 16  # Neighbours in the first search beyond twice the mean, so that few need a second.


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
        check_choice("weights", self.weights, ("gaussian", "unit"))
        if self.bandwidth is not None:
            check_between("bandwidth", self.bandwidth, 0)
            if self.weights != "gaussian":
                raise ValueError(f"bandwidth needs weights='gaussian'; got {self.weights!r}.")

    def _fit_directed(self) -> sparse.csr_array:
        index, count = self._index, mean_count(self._index, self.radius)
        n_edges = len(index) * count / 2
        check_memory(
            n_edges * self._bytes_per_edge,
            f"radius={self.radius} joins about {n_edges:,.0f} pairs of rows, which",
            "Lower radius, or use a graph of nearest neighbours.",
        )
        self._width = min(int(2 * count) + _SPARE, len(index))
        if isinstance(self.neighbors, str) and self.neighbors == "auto":
            found = index.query(index.points, self._width)
        else:
            found = index.neighbors(listed_count(self.neighbors, self._width - 1, None), "radius")
        rows, others, distances = within(index, index.points, self.radius, found)
        if len(index) > 1 and (rows == others).all():
            nearest = index.query(index.points[:: len(index) // 100 + 1], 2).distances[:, 1]
            warn(
                f"radius={self.radius} joins no rows. A typical row is "
                f"{np.median(index.space.to_metric(nearest)):.3g} from its nearest neighbour."
            )
        weights = self._kernel(distances) * (rows != others)
        return compact(sparse.coo_array((weights, (rows, others)), (len(index), len(index))))

    def _extend(self, rows: Matrix) -> sparse.csr_array:
        index = self._index
        queries = index.transform(rows)
        found = index.query(queries, max(self._width - 1, 1), rows)
        new, others, distances = within(index, queries, self.radius, found)
        single = index.matches(queries, found) | (np.bincount(new, minlength=rows.shape[0]) == 0)
        weights = np.r_[self._kernel(distances) * ~single[new], single]
        new, others = np.r_[new, np.arange(len(single))], np.r_[others, found.indices[:, 0]]
        weights[index.space.is_blank(rows)[new] | (others == index.blank) | (others < 0)] = 0
        shape = (len(single), len(index.inverse))
        return compact(sparse.coo_array((weights, (new, index.first[others])), shape))

    def _kernel(self, distances: np.ndarray) -> np.ndarray:
        if self.weights == "unit":
            return np.ones(len(distances))
        ratios = distances / (self.bandwidth or self.radius / 2)
        return np.maximum(np.exp(-(ratios**2) / 2), _FLOOR)
