"""Coordinates in which distances follow a decision set's own manifold."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.manifold import Isomap

from ..._graph.index import Index
from ..._graph.space import sample_rows
from ..._inputs.features import check_features
from ..._utils.blocks import one_blas_thread, row_blocks
from ..._utils.stored import Stored

FEWEST_POINTS = 50  # Fewer do not outline a manifold.

_LANDMARKS = 800  # Isomap is cubic in them.
_NEIGHBORS = 12  # Keeps a sheet connected without short cuts.
_MOST_COORDINATES = 10  # The landmarks cannot fill more dimensions.


class GeodesicChart(Stored, TransformerMixin, BaseEstimator):
    """Isomap on a sample of the distinct rows, whose cost therefore does not grow with them."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Unroll the rows, of which at least `FEWEST_POINTS` must be distinct."""
        index = Index(check_features(X), neighbors="exact")
        landmarks = index.points[sample_rows(len(index), _LANDMARKS)].astype(np.float64)
        self._space = index.space
        self.isomap_ = Isomap(
            n_neighbors=_NEIGHBORS,
            n_components=min(landmarks.shape[1], _MOST_COORDINATES),
            eigen_solver="dense",
        )
        with one_blas_thread(), warnings.catch_warnings():
            # A set may be in pieces. Isomap warns of that, and bridges them as it should.
            warnings.filterwarnings("ignore", "The number of connected|Changing the sparsity")
            self.isomap_.fit(landmarks)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Give the rows' coordinates, in the units of X."""
        points = self._space.transform(check_features(X)).astype(np.float64)
        blocks = row_blocks(points.shape[0], _LANDMARKS)
        return np.vstack([self.isomap_.transform(points[b]) for b in blocks]) / self._space.scale
