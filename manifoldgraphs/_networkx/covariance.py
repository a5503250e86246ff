"""The ``covariance`` attribute of a Hellinger graph's nodes."""

from dataclasses import dataclass

import numpy as np

from .._graph.space import unit_rows
from .._inputs.features import Matrix
from .annotations import Annotation, dense_rows


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Covariance(Annotation):
    """A node's d by d covariance: that of a few rows of X, plus a multiple of the identity.

    Attributes
    ----------
    rows : ndarray
        The rows of X in the node's neighbourhood.
    ridge : float
        The variance added in every direction.
    cosine : bool
        Whether the rows are scaled to length 1 first.
    """

    data: Matrix
    rows: np.ndarray
    ridge: float
    cosine: bool

    def factor(self) -> np.ndarray:
        """The thin matrix F for which the covariance is ``F.T @ F + ridge * I``."""
        points = dense_rows(self.data, self.rows)
        points = unit_rows(points) if self.cosine else points
        return (points - points.mean(axis=0)) / np.sqrt(max(len(points) - 1, 1))

    def _expand(self) -> np.ndarray:
        factor = self.factor()
        covariance = factor.T @ factor
        covariance[np.diag_indices_from(covariance)] += self.ridge
        return covariance
