"""The N-fitted and SIS graphs, whose weights come from convex fits."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np

from .._inputs.features import Matrix
from .._utils.options import check_between, check_count
from .affinity import BaseAffinity, documented
from .convex_fit import fit_l1, fit_neighborhood
from .exact import Neighbors
from .neighborhoods import map_neighborhoods
from .space import Space, squared_norms


@documented
@dataclass(eq=False, repr=False)
class NeighborhoodFittedAffinity(BaseAffinity):
    """The N-fitted graph: rebuild each row from its nearest neighbours.

    A row's weights minimize ``|x - sum_j w_j x_j|`` with ``w >= 0`` and ``sum(w) = 1``.

    Parameters
    ----------
    n_neighbors : int, default=6
        The neighbours in each fit.
    {options}

    Attributes
    ----------
    {attributes}

    See Also
    --------
    neighborhood_fitted_graph : The same graph, as a ``networkx.Graph``.

    References
    ----------
    Wang and Zhang, "Label Propagation through Linear Neighborhoods", 2008.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> affinity = mg.NeighborhoodFittedAffinity(2).fit([[0], [4], [9]])
    >>> affinity.extend([[1]]).toarray().round(2)
    array([[0.75, 0.25, 0.  ]])
    """

    _takes_dask = True
    _uses_distances = False

    n_neighbors: int = 6

    def _check_options(self) -> None:
        check_count("n_neighbors", self.n_neighbors)

    def _weigh(self, found: Neighbors, queries: Matrix | None) -> tuple[np.ndarray, np.ndarray]:
        (weights,) = map_neighborhoods(
            self._index, fit_neighborhood, found.indices, queries=queries
        )
        return found.indices, weights


@documented
@dataclass(eq=False, repr=False)
class SparsityInducedAffinity(BaseAffinity):
    """The sparsity-induced similarity (SIS) graph: an l1 fit of each row by its candidates.

    A row's weights are the shares of the ``a >= 0`` that minimizes
    ``|x - D a|**2 / 2 + noise * |a|_1``. x and the candidates in D are centred, given one more
    coordinate of the data's typical length, and scaled to length 1. Wide sparse X cannot be
    centred, so its graph differs from that of the same rows as an array.

    Parameters
    ----------
    n_candidates : int, default=20
        The nearest rows that a fit may use.
    noise : float, default=0.05
        Between 0 and 1. The exact equality ``x = D a`` has no solution with fewer candidates
        than dimensions; a larger value tolerates more misfit and keeps fewer edges.
    {options}

    Attributes
    ----------
    {attributes}

    See Also
    --------
    sparsity_induced_graph : The same graph, as a ``networkx.Graph``.

    References
    ----------
    Cheng, Liu and Yang, "Sparsity Induced Similarity Measure for Label Propagation", 2009.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> from sklearn.datasets import load_iris
    >>> mg.SparsityInducedAffinity().fit(load_iris().data).adjacency_.shape
    (150, 150)
    """

    _count_option = "n_candidates"
    _takes_dask = True
    _uses_distances = False

    n_candidates: int = 20
    _: KW_ONLY
    noise: float = 0.05

    def _check_options(self) -> None:
        check_count("n_candidates", self.n_candidates)
        check_between("noise", self.noise, 0, 1)

    def _search_space(self, sample: Matrix, space: Space) -> Space:
        self._height = float(np.sqrt(squared_norms(space.transform(sample)).mean())) or 1.0
        return space

    def _weigh(self, found: Neighbors, queries: Matrix | None) -> tuple[np.ndarray, np.ndarray]:
        fit = partial(fit_l1, noise=self.noise, height=self._height)
        (weights,) = map_neighborhoods(self._index, fit, found.indices, queries=queries)
        return found.indices, weights
