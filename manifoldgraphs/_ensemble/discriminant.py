"""One round of self-training: a linear discriminant, fitted to the answers at all rows."""

from dataclasses import dataclass

import numpy as np

from .._base.stored import Stored
from .._model.coordinates import View
from .._propagation.priors import class_offsets
from .._search.space import squared_norms

_SHRINKAGE = 0.3  # Of the covariance, towards a sphere.
_TRUST = 0.8  # At most, in the class shares.


@dataclass(frozen=True, eq=False)
class Discriminant(Stored):
    """Gaussian classes with one covariance. Thousands of rows place them better than a few labels.

    A row is first moved towards its neighbourhood's mean, by the share `smoothing`, and may
    then be brought to `unit` length.
    """

    smoothing: float
    unit: bool
    directions: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fit(
        cls,
        view: View,
        values: np.ndarray,
        shares: np.ndarray,
        trust: float,
        smoothing: float,
        unit: bool,
    ) -> "Discriminant":
        """From some rows' class probabilities. The classes are brought near the `shares`."""
        points, sizes = _moved(view, smoothing, unit), values.sum(axis=0) + 1e-9
        means = (values.T @ points) / sizes[:, None]
        within = (points.T @ points - (means.T * sizes) @ means) / len(points)
        # The floor is for classes that are single points, whose covariance is rounding error.
        sphere = max(np.trace(within), 1e-4) / len(within) * np.eye(len(within))
        directions = np.linalg.solve((1 - _SHRINKAGE) * within + _SHRINKAGE * sphere, means.T)
        offsets = -(means.T * directions).sum(axis=0) / 2
        offsets += class_offsets(points @ directions + offsets, shares, min(trust, _TRUST))
        return cls(smoothing, unit, directions, offsets)

    def scores(self, view: View) -> np.ndarray:
        """The classes' logits."""
        return _moved(view, self.smoothing, self.unit) @ self.directions + self.offsets


def _moved(view: View, smoothing: float, unit: bool) -> np.ndarray:
    points = (view.points + smoothing * (view.smoothed - view.points)).astype(np.float64)
    if unit:
        points /= np.sqrt(squared_norms(points) + 1e-12)[:, None]
    return points
