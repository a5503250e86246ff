"""Flat subspaces with noise around them, and K-subspaces, which fits several to unlabelled points.

Each is a probabilistic PCA (Tipping and Bishop, 1999), with a dimension and a noise of its own.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .space import squared_norms

NO_VARIANCE = 1e-12
"""The points have a total variance of 1, so that less than this is rounding."""

FEWEST_POINTS = 6
"""Fewer points cannot show that they are flat."""

_POINTS_PER_AXIS = 3
_TAIL = 4  # The degrees of freedom of a Student distribution, so that a stray point costs little.
_MOST_LEVERAGE = 0.95
_MOST_STEPS = 20


@dataclass(frozen=True, eq=False)
class Flat:
    """A `centre`, some `axes` as columns, the `variances` along them, and the `noise` across."""

    centre: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    noise: float
    size: int

    @classmethod
    def fit(cls, points: np.ndarray) -> "Flat":
        """With as many axes as the Bayesian information criterion allows."""
        size = len(points)
        centre = points.mean(axis=0)
        offsets = points - centre
        variances, axes = np.linalg.eigh(offsets.T @ offsets / size)
        variances = np.maximum(variances[::-1], NO_VARIANCE)
        n_axes = _count_axes(variances, size)
        noise = float(variances[n_axes:].mean())
        return cls(centre, axes[:, ::-1][:, :n_axes], variances[:n_axes], noise, size)

    @property
    def drops(self) -> np.ndarray:
        """For each axis, how many times its variance exceeds the next one's, or the noise."""
        return self.variances / np.append(self.variances[1:], self.noise)

    @property
    def dimension(self) -> int:
        """How many axes come before the steepest drop. The others follow bends or uneven noise."""
        if not len(self.variances):
            return 0
        return int(self.drops.argmax()) + 1

    def costs(self, points: np.ndarray, is_own: np.ndarray | None = None) -> np.ndarray:
        """Minus twice each point's log likelihood, up to a constant that all flats share.

        The points that it was fitted to, which `is_own` marks, are judged as if they were left
        out. Otherwise a small cluster would bend towards any point that it was wrongly given.
        """
        n_columns = points.shape[1]
        n_across = n_columns - len(self.variances)
        offsets = points - self.centre
        coordinates = offsets @ self.axes
        along = coordinates**2 @ (1 / self.variances)
        across = squared_norms(offsets - coordinates @ self.axes.T)

        noise = self.noise
        if is_own is not None:
            leverages = np.minimum((1 + along[is_own]) / self.size, _MOST_LEVERAGE)
            across[is_own] /= (1 - leverages) ** 2
            noise = max(across[is_own].mean() / n_across, NO_VARIANCE)

        misfits = (_TAIL + n_columns) * np.log1p((along + across / noise) / _TAIL)
        log_volume = np.log(self.variances).sum() + n_across * np.log(noise)
        return misfits + log_volume - 2 * np.log(self.size)


def _count_axes(variances: np.ndarray, size: int) -> int:
    n_columns = len(variances)
    counts = np.arange(min(n_columns - 1, (size - 1) // _POINTS_PER_AXIS) + 1)
    n_across = n_columns - counts
    noises = np.cumsum(variances[::-1])[::-1][counts] / n_across
    log_volumes = np.append(0, np.cumsum(np.log(variances)))[counts] + n_across * np.log(noises)
    n_parameters = counts * (n_columns - (counts - 1) / 2)
    return int(np.argmin(size * log_volumes + np.log(size) * n_parameters))


class Union(NamedTuple):
    """Several flats, each as likely as its size."""

    flats: list[Flat]

    def shares(self, points: np.ndarray) -> np.ndarray:
        """The chance that each point belongs to each flat."""
        costs = np.column_stack([flat.costs(points) for flat in self.flats])
        return softmax(-costs / 2, axis=1)

    def criterion(self, points: np.ndarray) -> float:
        """The Bayesian information criterion on the points of its fit. Lower is better."""
        costs = np.column_stack([flat.costs(points) for flat in self.flats])
        n_parameters = sum(flat.centre.size + flat.axes.size for flat in self.flats)
        return float(costs.min(axis=1).sum() + np.log(len(points)) * n_parameters)


def k_subspaces(points: np.ndarray, labels: np.ndarray) -> Union:
    """Fit a flat to each cluster and move each point to its best flat, in turn."""
    count = labels.max() + 1
    for _ in range(_MOST_STEPS):
        members = [labels == cluster for cluster in range(count)]
        flats = [Flat.fit(points[is_own]) for is_own in members]
        pairs = zip(flats, members, strict=True)
        costs = np.column_stack([flat.costs(points, is_own) for flat, is_own in pairs])
        cheapest = costs.argmin(axis=1)
        smallest = np.bincount(cheapest, minlength=count).min()
        if smallest < FEWEST_POINTS or np.array_equal(cheapest, labels):
            break
        labels = cheapest
    return Union(flats)
