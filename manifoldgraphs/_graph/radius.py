"""The radius graph, also called the epsilon graph."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy import sparse

from .._inputs.features import Matrix
from .._inputs.weights import compact
from .._utils.options import check_between, check_choice, check_memory, warn
from .affinity import BaseAffinity, documented
from .radius_search import mean_count, within
from .supplied import listed_count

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
