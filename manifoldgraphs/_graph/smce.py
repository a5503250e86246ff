"""The graph of sparse manifold clustering and embedding."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np
from scipy.optimize import nnls

from .._inputs.features import Matrix
from .._utils.options import check_between, check_count
from .affinity import BaseAffinity, documented
from .exact import Neighbors
from .neighborhoods import map_neighborhoods
from .offsets import local_offsets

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
