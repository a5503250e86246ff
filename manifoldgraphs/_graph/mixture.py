"""Mixtures of flat Gaussians, which tile the data's manifolds with patches.

A row's neighbourhood at a crossing holds rows of both manifolds. Patches compete for rows instead,
and two flat ones explain a crossing far better than a round one, so each keeps to one manifold.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from .._utils.blocks import row_blocks
from . import gaussians

_ROWS_PER_PATCH = 10  # At the start; fewer give no covariance.
_MOST_PATCHES = 240
_KEPT = 0.72  # The share of the patches that the next mixture starts from.
_STEPS = 10  # Of expectation-maximization; each mixture starts near its optimum.
_THINNEST = 1e-5  # A share of a patch's variance that it has in every direction.
_NEGLIGIBLE = 1e-4  # A patch's share in a row.

# The exponent of an edge's weight: see Mixture.weights.
_PER_SHAPE, _PER_GAP, _PER_DENSITY = 10, 2, 5
_TOUCHING = 2.5  # The Mahalanobis gap between two even patches that lie end to end.
_WIDE, _THIN = 0.4, 0.01  # Of a patch's largest variance: along its manifold, and across.


def _monomials(points: np.ndarray) -> np.ndarray:
    """1, x and x x': a Gaussian's log density and its moments are both linear in them."""
    products = (points[:, :, None] * points[:, None]).reshape(len(points), -1)
    return np.column_stack([np.ones(len(points)), points, products])


@dataclass(frozen=True, eq=False)
class Mixture:
    """Gaussian patches, each with the number of rows that it explains."""

    counts: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def of(cls, monomials: np.ndarray, shares: np.ndarray, dimension: int) -> "Mixture":
        """The patches that best explain their shares of the rows, less those with next to none."""
        sums = shares.T @ monomials
        sums = sums[sums[:, 0] > 2]
        counts, moments = sums[:, 0], sums[:, 1:] / sums[:, :1]
        means = moments[:, :dimension]
        covariances = moments[:, dimension:].reshape(-1, dimension, dimension)
        covariances = covariances - means[:, :, None] * means[:, None]
        traces = gaussians.traces(covariances)
        # A few rows are flat by chance.
        ridges = _THINNEST * traces + 0.3 * np.median(traces) / counts**2 + 1e-12
        return cls(counts, means, covariances + ridges[:, None, None] * np.eye(dimension))

    @property
    def log_densities(self) -> np.ndarray:
        """Of the rows at each patch's centre, up to a constant."""
        return np.log(self.counts) - gaussians.half_log_determinants(self.covariances)

    def explain(self, monomials: np.ndarray) -> tuple[np.ndarray, float]:
        """The patches' shares in each row, and the log likelihood of all rows."""
        precisions = np.linalg.inv(self.covariances)
        linear = np.einsum("kij,kj->ki", precisions, self.means)
        constant = self.log_densities - (linear * self.means).sum(axis=1) / 2
        quadratic = -precisions.reshape(len(linear), -1) / 2
        logs = monomials @ np.column_stack([constant, linear, quadratic]).T
        peaks = logs.max(axis=1, keepdims=True)
        logs -= peaks
        shares = np.exp(np.maximum(logs, -40, out=logs), dtype=np.float32)
        totals = shares.sum(axis=1, keepdims=True)
        shares /= totals
        return shares, float((peaks + np.log(totals)).sum())

    def shares(self, points: np.ndarray) -> sparse.csr_array:
        """The patches' shares in each point."""
        blocks = row_blocks(len(points), len(self.counts) + points.shape[1] ** 2)
        parts = (self.explain(_monomials(points[block]))[0] for block in blocks)
        kept = sparse.vstack([sparse.csr_array(p * (p > _NEGLIGIBLE), dtype=float) for p in parts])
        return sparse.csr_array(sparse.diags_array(1 / kept.sum(axis=1)) @ kept)

    def weights(self) -> np.ndarray:
        """The Hellinger graph of the patches: heavy where one continues another.

        That takes a small gap, like densities and like shapes. Shapes are also compared with one
        mirrored between the two centres, which makes them equal on any sphere or circle.
        """
        eye = np.eye(self.means.shape[1])
        largest = np.linalg.eigvalsh(self.covariances)[:, -1, None, None]
        # A patch's outline within its manifold is an accident, so all wide axes count alike.
        shapes = self.covariances @ np.linalg.inv(self.covariances + _WIDE * largest * eye)
        shapes, blurred = shapes + _THIN * eye, self.covariances + _THIN * largest * eye
        i, j = np.triu_indices(len(shapes), 1)
        steps = (self.means[i] - self.means[j])[:, :, None]
        gaps = np.sqrt((steps * np.linalg.solve(blurred[i] + blurred[j], steps)).sum(axis=(1, 2)))
        squares = np.maximum((steps**2).sum(axis=1, keepdims=True), 1e-100)
        mirrors = eye - 2 * steps * steps.transpose(0, 2, 1) / squares
        halves, densities = gaussians.half_log_determinants(shapes), self.log_densities
        exponents = _PER_GAP * np.maximum(gaps, _TOUCHING)
        exponents += _PER_DENSITY * abs(densities[i] - densities[j])
        for other in shapes[j], mirrors @ shapes[j] @ mirrors:
            mixed = gaussians.half_log_determinants((shapes[i] + other) / 2)
            hellinger = -np.expm1(np.minimum((halves[i] + halves[j]) / 2 - mixed, 0))
            exponents += _PER_SHAPE * np.sqrt(hellinger)
        weights = np.zeros((len(shapes),) * 2)
        weights[i, j] = weights[j, i] = np.exp(-exponents)
        return weights / max(np.median(weights.max(axis=1)), 1e-100)


def coarsening_mixtures(points: np.ndarray, seed: int) -> Iterator[tuple[Mixture, float]]:
    """Mixtures of ever fewer patches, each with its log likelihood less a cost a parameter."""
    (n_points, dimension), monomials = points.shape, _monomials(points)
    count = min(n_points // _ROWS_PER_PATCH, _MOST_PATCHES)
    centres = np.random.default_rng(seed).choice(points, count, replace=False)
    shares = np.eye(count)[KDTree(centres).query(points)[1]]
    while count >= 3:
        for _ in range(_STEPS):
            mixture = Mixture.of(monomials, shares, dimension)
            shares, likelihood = mixture.explain(monomials)
        yield mixture, likelihood - shares.shape[1] * (dimension + 1) * (dimension + 2)
        count = int(_KEPT * count)
        shares = Mixture.of(monomials, shares[:, _most_needed(shares, count)], dimension).explain(
            monomials
        )[0]


def _most_needed(shares: np.ndarray, count: int) -> np.ndarray:
    """A mask of `count` patches, after dropping those whose rows others explain as well."""
    losses = -np.log(np.maximum(1 - shares, 1e-3)).sum(axis=0)
    overlaps = shares.T @ shares / shares.sum(axis=0)[:, None]
    for _ in range(len(losses) - count):
        dropped = losses.argmin()
        losses += 4 * losses[dropped] * overlaps[dropped]  # Its neighbours are now needed more.
        losses[dropped] = np.inf
    return np.isfinite(losses)
