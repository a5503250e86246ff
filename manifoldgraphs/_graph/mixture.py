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

_ROWS_PER_PATCH = 10  # In the first mixture. Fewer rows give no covariance.
_MOST_PATCHES = 240
_KEPT = 0.72  # The share of the patches that the next mixture starts from.
_STEPS = 10  # Steps of expectation-maximization. Each mixture starts near its optimum.
_THINNEST = 1e-5  # The share of its variance that a patch has in every direction.
_ROUNDING = 1e-12  # A variance that is this share of the second moments may be mere rounding.
_NEGLIGIBLE = 1e-4  # A patch with a smaller share in a row is dropped from it.

# An edge between patches weighs exp(-cost), and each kind of difference adds to the cost.
_COST_PER_SHAPE = 10
_COST_PER_GAP = 2
_COST_PER_DENSITY = 5
_TOUCHING = 2.5  # The Mahalanobis gap between two even patches that lie end to end.
_HEAVIEST = 1e3  # An edge so many times heavier than usual joins its patches entirely.

# As shares of a patch's largest variance: an axis along its manifold, and one across it.
_WIDE = 0.4
_THIN = 0.01


@dataclass(frozen=True, eq=False)
class Mixture:
    """Gaussian patches, each with the number of rows that it explains."""

    counts: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def of(cls, monomials: np.ndarray, shares: np.ndarray, dimension: int) -> "Mixture":
        """The M-step: the patches that best explain their shares of the rows.

        A patch that has next to no rows is dropped.
        """
        sums = shares.T @ monomials
        sums = sums[sums[:, 0] > 2]
        counts = sums[:, 0]
        moments = sums[:, 1:] / counts[:, None]
        means = moments[:, :dimension]
        second_moments = moments[:, dimension:].reshape(-1, dimension, dimension)
        covariances = second_moments - means[:, :, None] * means[:, None]
        # A patch of few rows may be flat by chance, so it is thickened more.
        traces = gaussians.traces(covariances)
        ridges = _THINNEST * traces + 0.3 * np.median(traces) / counts**2
        ridges += _ROUNDING * (1 + gaussians.traces(second_moments))
        return cls(counts, means, covariances + ridges[:, None, None] * np.eye(dimension))

    @property
    def log_densities(self) -> np.ndarray:
        """The log density of the rows at each patch's centre, up to a constant."""
        return np.log(self.counts) - gaussians.half_log_determinants(self.covariances)

    def explain(self, monomials: np.ndarray) -> tuple[np.ndarray, float]:
        """The E-step: the patches' shares in each row, and the log likelihood of all rows."""
        precisions = np.linalg.inv(self.covariances)
        linear = np.einsum("kij,kj->ki", precisions, self.means)
        constant = self.log_densities - (linear * self.means).sum(axis=1) / 2
        quadratic = -precisions.reshape(len(linear), -1) / 2
        logs = monomials @ np.column_stack([constant, linear, quadratic]).T

        peaks = logs.max(axis=1, keepdims=True)
        logs -= peaks
        np.maximum(logs, -40, out=logs)  # Numbers that underflow are slow to compute with.
        shares = np.exp(logs, dtype=np.float32)
        totals = shares.sum(axis=1, keepdims=True)
        shares /= totals
        return shares, float((peaks + np.log(totals)).sum())

    def shares(self, points: np.ndarray) -> sparse.csr_array:
        """The patches' shares in each point."""
        parts = []
        for block in row_blocks(len(points), len(self.counts) + points.shape[1] ** 2):
            shares, _ = self.explain(_monomials(points[block]))
            parts.append(sparse.csr_array(shares * (shares > _NEGLIGIBLE), dtype=float))
        kept = sparse.vstack(parts)
        return sparse.csr_array(sparse.diags_array(1 / kept.sum(axis=1)) @ kept)

    def weights(self) -> np.ndarray:
        """The Hellinger graph of the patches: heavy where one continues another.

        That takes a small gap, like densities and like shapes. Shapes are also compared with one
        mirrored between the two centres, which makes them equal on any sphere or circle.
        """
        n_patches, dimension = self.means.shape
        identity = np.eye(dimension)
        largest = np.linalg.eigvalsh(self.covariances)[:, -1, None, None]
        i, j = np.triu_indices(n_patches, 1)
        steps = (self.means[i] - self.means[j])[:, :, None]

        blurred = self.covariances + _THIN * largest * identity
        whitened_steps = np.linalg.solve(blurred[i] + blurred[j], steps)
        gaps = np.sqrt((steps * whitened_steps).sum(axis=(1, 2)))
        costs = _COST_PER_GAP * np.maximum(gaps, _TOUCHING)

        densities = self.log_densities
        costs += _COST_PER_DENSITY * abs(densities[i] - densities[j])

        # A patch's outline within its manifold is an accident, so all wide axes count alike.
        shapes = self.covariances @ np.linalg.inv(self.covariances + _WIDE * largest * identity)
        shapes += _THIN * identity
        halves = gaussians.half_log_determinants(shapes)
        squared_steps = np.maximum((steps**2).sum(axis=1, keepdims=True), 1e-100)
        mirrors = identity - 2 * steps * steps.transpose(0, 2, 1) / squared_steps
        for other in shapes[j], mirrors @ shapes[j] @ mirrors:
            mixed = (shapes[i] + other) / 2
            costs += _COST_PER_SHAPE * gaussians.hellinger(mixed, halves[i], halves[j])

        weights = np.zeros((n_patches, n_patches))
        weights[i, j] = weights[j, i] = np.exp(-costs)
        # On unevenly spread rows most patches are far from all others, so that the few true edges
        # would be heavy enough to make the graph's Laplacian singular.
        typical = np.median(weights.max(axis=1))
        return np.minimum(weights / max(typical, 1e-100), _HEAVIEST)


def coarsening_mixtures(points: np.ndarray, seed: int) -> Iterator[tuple[Mixture, float]]:
    """Mixtures of ever fewer patches, each with its log likelihood less a cost a parameter."""
    n_points, dimension = points.shape
    monomials = _monomials(points)
    cost_per_patch = (dimension + 1) * (dimension + 2)

    count = min(n_points // _ROWS_PER_PATCH, _MOST_PATCHES)
    centres = np.random.default_rng(seed).choice(points, count, replace=False)
    _, nearest_centres = KDTree(centres).query(points)
    shares = np.eye(count)[nearest_centres]
    while count >= 3:
        for _ in range(_STEPS):
            mixture = Mixture.of(monomials, shares, dimension)
            shares, likelihood = mixture.explain(monomials)
        yield mixture, likelihood - len(mixture.counts) * cost_per_patch

        count = int(_KEPT * count)
        survivors = Mixture.of(monomials, shares[:, _most_needed(shares, count)], dimension)
        shares, _ = survivors.explain(monomials)


def _monomials(points: np.ndarray) -> np.ndarray:
    """1, x and x x': a Gaussian's log density and its moments are both linear in them."""
    products = (points[:, :, None] * points[:, None]).reshape(len(points), -1)
    return np.column_stack([np.ones(len(points)), points, products])


def _most_needed(shares: np.ndarray, count: int) -> np.ndarray:
    """A mask of `count` patches, after dropping those whose rows others explain as well."""
    losses = -np.log(np.maximum(1 - shares, 1e-3)).sum(axis=0)
    overlaps = shares.T @ shares / shares.sum(axis=0)[:, None]
    for _ in range(len(losses) - count):
        dropped = losses.argmin()
        # The patches that overlap the dropped one are now needed more.
        losses += 4 * losses[dropped] * overlaps[dropped]
        losses[dropped] = np.inf
    return np.isfinite(losses)
