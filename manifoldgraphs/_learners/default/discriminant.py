"""One round of self-training: a linear discriminant, fitted to the answers at all rows."""

from dataclasses import dataclass

import numpy as np

from ..._graph.space import squared_norms
from ..coordinates import View

_SHRINKAGE = 0.3  # Of the covariance, towards a sphere.
_SMOOTHING = 0.5
_LARGE_CELLS = 2**18  # Of the points. Past this, single precision saves much time.


@dataclass(frozen=True, eq=False)
class Discriminant:
    """Gaussian classes with one covariance. Thousands of rows place them better than a few labels.

    A row is first moved towards its neighbourhood's mean, by the share `smoothing`, and may
    then be brought to `unit` length.
    """

    smoothing: float
    unit: bool
    directions: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fit(cls, view: View, values: np.ndarray, unit: bool) -> "Discriminant":
        """From some rows' class probabilities."""
        points, sizes = _moved(view, _SMOOTHING, unit), values.sum(axis=0, dtype=np.float64) + 1e-9
        points = points if points.size > _LARGE_CELLS else points.astype(np.float64)
        means = (values.T.astype(points.dtype) @ points) / sizes[:, None]
        within = (points.T @ points - (means.T * sizes) @ means) / len(points)
        # The floor is for classes that are single points, whose covariance is rounding error.
        sphere = max(np.trace(within), 1e-3) / len(within) * np.eye(len(within))
        directions = np.linalg.solve((1 - _SHRINKAGE) * within + _SHRINKAGE * sphere, means.T)
        offsets = np.log(sizes / sizes.sum()) - (means.T * directions).sum(axis=0) / 2
        return cls(_SMOOTHING, unit, directions.astype(points.dtype), offsets.astype(points.dtype))

    def scores(self, view: View) -> np.ndarray:
        """The classes' logits."""
        return _moved(view, self.smoothing, self.unit) @ self.directions + self.offsets


def _moved(view: View, smoothing: float, unit: bool) -> np.ndarray:
    points = view.smoothed - view.points
    points *= smoothing
    points += view.points
    if unit:
        points /= np.sqrt(squared_norms(points) + 1e-12)[:, None]
    return points
