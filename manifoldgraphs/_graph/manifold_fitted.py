"""The M-fitted graph."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np

from .._inputs.features import Matrix
from .._utils.options import check_count
from .affinity import BaseAffinity, documented
from .exact import Neighbors
from .manifold_fit import ManifoldFit, fit_manifold
from .neighborhoods import map_neighborhoods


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
    sparsity : int, default=6
        s, at most `n_candidates`.
    max_iter : int, optional
        Stop Algorithm 1 after this many iterations. By default it runs until it converges.
    {options}

    Attributes
    ----------
    {attributes}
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
    sparsity: int = 6
    _: KW_ONLY
    max_iter: int | None = None

    def _check_options(self) -> None:
        check_count("n_candidates", self.n_candidates)
        check_count("sparsity", self.sparsity)
        if self.max_iter is not None:
            check_count("max_iter", self.max_iter, 0)
        if self.sparsity > self.n_candidates:
            raise ValueError(
                f"sparsity={self.sparsity} directions cannot be chosen from "
                f"n_candidates={self.n_candidates}. Lower sparsity or raise n_candidates."
            )

    def _fit_weights(self, found: Neighbors) -> tuple[np.ndarray, np.ndarray]:
        if found.indices.size:
            fit = self._solve(found, None)
        else:
            empty = found.distances
            fit = ManifoldFit(found.indices, empty, empty, np.zeros(1), np.zeros(1, np.int32))
        self._candidates, self._chosen, self._coefficients = (
            found.indices,
            fit.chosen,
            fit.coefficients,
        )
        self.n_iter_ = fit.n_iter[self._index.inverse]
        self.residuals_ = fit.residuals[self._index.inverse]
        return fit.chosen, fit.weights

    def _weigh(self, found: Neighbors, queries: Matrix | None) -> tuple[np.ndarray, np.ndarray]:
        fit = self._solve(found, queries)
        return fit.chosen, fit.weights

    def _solve(self, found: Neighbors, queries: Matrix | None) -> ManifoldFit:
        fit = partial(fit_manifold, sparsity=self.sparsity, max_iter=self.max_iter)
        places, *rest = map_neighborhoods(
            self._index, fit, *found, queries=queries, held=self.sparsity + 1
        )
        return ManifoldFit(np.take_along_axis(found.indices, places, axis=1), *rest)
