"""The N-fitted and SIS graphs, whose weights come from convex fits."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import nnls

from .._inputs.features import Matrix
from .._utils.options import check_between, check_count
from .affinity import BaseAffinity, documented
from .index import map_neighborhoods
from .neighbors import Neighbors, local_offsets
from .space import Space, squared_norms

RIDGE = 1e-6
"""Makes a fit unique where neighbours outnumber dimensions; a share of their mean square."""

_NOISE = 1e-7  # A coefficient under this share of the largest comes from the ridge.


def fit_neighborhood(origins: Matrix, points: Matrix, indices: np.ndarray) -> tuple[np.ndarray]:
    """Weights of zero or more that sum to 1 and best rebuild each origin from its neighbours."""
    offsets = local_offsets(origins, points, indices)
    gram = offsets @ offsets.transpose(0, 2, 1)
    size = np.einsum("ijj->i", gram) / indices.shape[1]
    gram /= np.where(size > 0, size, 1)[:, None, None]
    return (_shares(_minimize(gram, np.ones(indices.shape))),)


def fit_l1(
    origins: Matrix, points: Matrix, indices: np.ndarray, *, noise: float, height: float
) -> tuple[np.ndarray]:
    """Shares of the ``a >= 0`` that minimizes ``|x - D a|^2 / 2 + noise * |a|_1``.

    x and the columns of D are rows with `height` appended, scaled to length 1. The extra
    coordinate keeps the difference between a row and its multiples.
    """
    n_rows, width = indices.shape
    if sparse.issparse(points):
        rows = sparse.vstack([origins, points[indices.ravel()]], format="csr")
        zeros = sparse.csr_array(origins.shape)
    else:
        rows, zeros = np.vstack([origins, points[indices.ravel()]]), np.zeros(origins.shape)
    members = np.column_stack(
        [np.arange(n_rows), n_rows + np.arange(indices.size).reshape(n_rows, width)]
    )
    vectors = local_offsets(zeros, rows, members)
    gram = vectors @ vectors.transpose(0, 2, 1) + height**2
    lengths = np.sqrt(np.einsum("ijj->ij", gram))
    gram /= lengths[:, :, None] * lengths[:, None, :]
    return (_shares(_minimize(gram[:, 1:, 1:], gram[:, 0, 1:] - noise)),)


def _minimize(gram: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """For each row, the ``a >= 0`` that minimizes ``a' gram a / 2 - linear' a``."""
    from_factor = np.linalg.cholesky(gram + RIDGE * np.eye(gram.shape[1]))
    # Up to scale, that is the NNLS solution of [factor'; linear'] a = [0; 1].
    systems = np.concatenate([from_factor.transpose(0, 2, 1), linear[:, None, :]], axis=1)
    target = np.zeros(systems.shape[1])
    target[-1] = 1
    return np.array([nnls(system, target, maxiter=100 * len(target))[0] for system in systems])


def _shares(coefficients: np.ndarray) -> np.ndarray:
    """Rows that sum to 1. A fit that chose nothing falls back on the nearest neighbour."""
    coefficients[coefficients < _NOISE * coefficients.max(axis=1, keepdims=True)] = 0
    coefficients[~coefficients.any(axis=1), 0] = 1
    return coefficients / coefficients.sum(axis=1, keepdims=True)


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


# The cost of missing sum(c) = 1. The miss only rescales c, and changes `penalty` by its inverse.
_STIFFNESS = 1e5
_NOISE = 1e-7  # A coefficient under this share of the largest comes from rounding.


@documented
@dataclass(eq=False, repr=False)
class SMCEAffinity(BaseAffinity):
    """The SMCE graph: join each row to a few close neighbours that lie in a flat through it.

    With the unit directions to a row's candidates as the columns of U, and their distances d, c
    minimizes ``penalty * sum(d * abs(c)) / sum(d) + |U c|**2 / 2`` with ``sum(c) = 1``. The row's
    weights are the shares of ``abs(c) / d``.

    Parameters
    ----------
    n_candidates : int, default=20
        The nearest rows that a fit may use. Equal rows count once.
    penalty : float, default=10.0
        The paper's lambda. A larger one keeps fewer and closer neighbours. It is shared among the
        candidates, so more of them need more of it for the same effect.
    {options}

    Attributes
    ----------
    {attributes}

    See Also
    --------
    ManifoldFittedAffinity : The same fit, with a fixed count of neighbours for a penalty.

    References
    ----------
    Elhamifar and Vidal, "Sparse Manifold Clustering and Embedding", NIPS 2011.

    Examples
    --------
    The nearest row lies off the line, and the fit passes it over.

    >>> import manifoldgraphs as mg
    >>> affinity = mg.SMCEAffinity(3, penalty=0.5).fit([[-2, 0], [2, 0], [0, 1.9], [9, 9]])
    >>> affinity.extend([[0, 0]]).toarray().round(1)
    array([[0.5, 0.5, 0. , 0. ]])
    """

    _count_option = "n_candidates"
    _takes_dask = True
    _uses_distances = False

    n_candidates: int = 20
    _: KW_ONLY
    penalty: float = 10.0
    symmetrize: str = "max"

    def _check_options(self) -> None:
        check_count("n_candidates", self.n_candidates)
        check_between("penalty", self.penalty, 0)

    def _weigh(self, found: Neighbors, queries: Matrix | None) -> tuple[np.ndarray, np.ndarray]:
        fit = partial(_fit, penalty=self.penalty)
        (weights,) = map_neighborhoods(self._index, fit, found.indices, queries=queries)
        return found.indices, weights


def _fit(origins: Matrix, points: Matrix, indices: np.ndarray, penalty: float) -> tuple[np.ndarray]:
    """Each origin's weights, from one NNLS problem in the positive and negative parts of c."""
    offsets = local_offsets(origins, points, indices)
    distances = np.linalg.norm(offsets, axis=2)
    distances[distances == 0] = 1  # A new row that equals a fitted one needs no fit.
    costs = penalty * distances / distances.sum(axis=1, keepdims=True)
    stiffness, ones = _STIFFNESS * (1 + penalty), np.ones(indices.shape[1])
    target = np.zeros(offsets.shape[2] + 2)
    target[-1] = 1
    sizes = np.empty(indices.shape)
    for row, directions in enumerate(offsets / distances[:, :, None]):
        # Up to scale, the a >= 0 with the least |A a|**2 / 2 - l' a solves [A; l'] a = [0; 1].
        system = np.vstack([directions.T / np.sqrt(stiffness), ones, ones])
        system = np.hstack([system, -system])
        system[-1] -= np.tile(costs[row] / stiffness, 2)
        sizes[row] = nnls(system, target, maxiter=100 * len(ones))[0].reshape(2, -1).sum(axis=0)
    sizes[sizes < _NOISE * sizes.max(axis=1, keepdims=True)] = 0
    weights = sizes / distances
    return (weights / weights.sum(axis=1, keepdims=True),)
