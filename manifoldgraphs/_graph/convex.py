"""The N-fitted, SIS and SMCE graphs, which rebuild each row from its neighbours by a convex fit.

Each fit is solved exactly, as one problem of non-negative least squares (NNLS).
"""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import nnls

from .._inputs.types import Matrix
from .._utils.options import check_between, check_count
from .affinity import BaseAffinity, Choices, documented
from .neighbors import Neighbors, local_offsets
from .space import Space, squared_norms
from .stores import stack

_RIDGE = 1e-6  # Makes a fit unique where the neighbours outnumber the dimensions.
_NOISE = 1e-7  # A coefficient under this share of the largest comes from the ridge or rounding.

# SMCE's cost of missing sum(c) = 1. A miss only rescales c, and changes `penalty` by its inverse.
_STIFFNESS = 1e5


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

    def _weigh(self, found: Neighbors, queries: Matrix | None) -> Choices:
        weights = self._index.map_neighborhoods(_fit_simplex, found.indices, queries=queries)
        return Choices(found.indices, weights)


def _fit_simplex(origins: Matrix, points: Matrix, indices: np.ndarray) -> np.ndarray:
    """Weights of zero or more that sum to 1 and best rebuild each origin from its neighbours."""
    offsets = local_offsets(origins, points, indices)
    gram = offsets @ offsets.transpose(0, 2, 1)
    mean_squares = np.einsum("ijj->i", gram) / indices.shape[1]
    gram /= np.where(mean_squares > 0, mean_squares, 1)[:, None, None]
    return _optimal_shares(gram, np.ones(indices.shape))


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
        typical_length = np.sqrt(squared_norms(space.transform(sample)).mean())
        self._height = float(typical_length) or 1.0
        return space

    def _weigh(self, found: Neighbors, queries: Matrix | None) -> Choices:
        fit = partial(_fit_lasso, noise=self.noise, height=self._height)
        weights = self._index.map_neighborhoods(fit, found.indices, queries=queries)
        return Choices(found.indices, weights)


def _fit_lasso(
    origins: Matrix, points: Matrix, indices: np.ndarray, *, noise: float, height: float
) -> np.ndarray:
    """Shares of the ``a >= 0`` that minimizes ``|x - D a|^2 / 2 + noise * |a|_1``.

    x and the columns of D are rows with `height` appended, scaled to length 1. The extra
    coordinate keeps the difference between a row and its multiples.
    """
    n_rows = len(indices)
    rows = stack([origins, points[indices.ravel()]])
    neighbors = n_rows + np.arange(indices.size).reshape(indices.shape)
    members = np.column_stack([np.arange(n_rows), neighbors])
    # As offsets from zero, sparse rows become short dense vectors with the same products.
    zeros = sparse.csr_array(origins.shape) if sparse.issparse(points) else np.zeros(origins.shape)
    vectors = local_offsets(zeros, rows, members)

    gram = vectors @ vectors.transpose(0, 2, 1) + height**2
    lengths = np.sqrt(np.einsum("ijj->ij", gram))
    cosines = gram / (lengths[:, :, None] * lengths[:, None, :])
    return _optimal_shares(cosines[:, 1:, 1:], cosines[:, 0, 1:] - noise)


def _optimal_shares(gram: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """For each row, the shares of the ``a >= 0`` that minimizes ``a' gram a / 2 - linear' a``."""
    factors = np.linalg.cholesky(gram + _RIDGE * np.eye(gram.shape[1]))
    systems = np.concatenate([factors.transpose(0, 2, 1), linear[:, None, :]], axis=1)
    coefficients = np.array([_solve_up_to_scale(system) for system in systems])
    _drop_noise(coefficients)
    # A fit that chose nothing falls back on the nearest neighbour.
    coefficients[~coefficients.any(axis=1), 0] = 1
    return coefficients / coefficients.sum(axis=1, keepdims=True)


def _solve_up_to_scale(system: np.ndarray) -> np.ndarray:
    """A multiple of the ``a >= 0`` that minimizes ``|A a|**2 / 2 - l' a``, given ``[A; l']``.

    That is the NNLS solution of ``[A; l'] a = [0; 1]``.
    """
    target = np.zeros(len(system))
    target[-1] = 1
    solution, _ = nnls(system, target, maxiter=100 * (system.shape[1] + 1))
    return solution


def _drop_noise(coefficients: np.ndarray) -> None:
    coefficients[coefficients < _NOISE * coefficients.max(axis=1, keepdims=True)] = 0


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

    def _weigh(self, found: Neighbors, queries: Matrix | None) -> Choices:
        fit = partial(_fit_smce, penalty=self.penalty)
        weights = self._index.map_neighborhoods(fit, found.indices, queries=queries)
        return Choices(found.indices, weights)


def _fit_smce(origins: Matrix, points: Matrix, indices: np.ndarray, penalty: float) -> np.ndarray:
    """Each origin's weights, from a fit in the positive and the negative parts of c."""
    offsets = local_offsets(origins, points, indices)
    distances = np.linalg.norm(offsets, axis=2)
    distances[distances == 0] = 1  # A new row that equals a fitted one needs no fit.
    directions = offsets / distances[:, :, None]
    costs = penalty * distances / distances.sum(axis=1, keepdims=True)
    stiffness = _STIFFNESS * (1 + penalty)
    ones = np.ones(indices.shape[1])

    magnitudes = np.empty(indices.shape)
    for row in range(len(indices)):
        # The rows of ones are the quadratic and the linear term of (sum(c) - 1)**2 / 2.
        positive_part = np.vstack([directions[row].T / np.sqrt(stiffness), ones, ones])
        system = np.hstack([positive_part, -positive_part])
        system[-1] -= np.tile(costs[row] / stiffness, 2)
        magnitudes[row] = _solve_up_to_scale(system).reshape(2, -1).sum(axis=0)
    _drop_noise(magnitudes)
    weights = magnitudes / distances
    return weights / weights.sum(axis=1, keepdims=True)
