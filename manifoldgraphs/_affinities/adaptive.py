"""The default graph."""

from typing import Any

import numpy as np

from .._inputs.features import Matrix
from .._inputs.options import check_count
from .._search.exact import Neighbors
from .base import BaseAffinity, documented


@documented
class AdaptiveAffinity(BaseAffinity):
    """The default graph, with weights from neighbour ranks.

    Parameters
    ----------
    n_neighbors : int, optional
        The neighbours of each row; by default 20.
    {options}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> mg.AdaptiveAffinity().fit([[0], [1], [3]]).adjacency_.shape
    (3, 3)
    """

    def __init__(
        self,
        *,
        n_neighbors: int | None = None,
        symmetrize: str = "mean",
        metric: str = "euclidean",
        neighbors: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.symmetrize = symmetrize
        self.metric = metric
        self.neighbors = neighbors
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress

    def _check_options(self) -> None:
        if self.n_neighbors is not None:
            check_count("n_neighbors", self.n_neighbors)

    def _count(self, available: int) -> int:
        return min(20, available) if self.n_neighbors is None else super()._count(available)

    def _fit_weights(self, found: Neighbors) -> tuple[np.ndarray, np.ndarray]:
        self._distances = found.distances
        return super()._fit_weights(found)

    def _weigh(self, found: Neighbors, queries: Matrix | None) -> tuple[np.ndarray, np.ndarray]:
        indices, distances = found
        back = 1 + (self._distances[indices] < distances[:, :, None] * (1 - 1e-9)).sum(axis=2)
        return indices, (back * np.arange(1.0, indices.shape[1] + 1)) ** -1.5
