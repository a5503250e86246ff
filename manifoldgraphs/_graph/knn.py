"""The k-nearest-neighbour graph."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from .._inputs.features import Matrix
from .._utils.options import check_between, check_choice, check_count
from .affinity import BaseAffinity, documented
from .exact import Neighbors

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
