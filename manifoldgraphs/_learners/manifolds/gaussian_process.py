"""Gaussian process regression along manifolds (Rasmussen and Williams, 2006, chapters 2 and 5).

The kernel is two rows' correlation through the `Patches`, times a Gaussian of their distance. So
a label informs its own manifold, and not one that crosses it.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist
from scipy.special import softmax

from ..._graph.space import sample_rows
from ..._utils.blocks import one_blas_thread, row_blocks
from .patches import Located, Patches

_MOST_LABELS = 400  # Each mixture costs a solve that is cubic in the labels.
_GAMMAS = (0, 0.03, 0.3, 3, 30)  # These range from a constant on each manifold to a local fit.
_NOISES = (1e-6, 1e-4, 1e-2, 0.3)
_CLEAR_EVIDENCE = 2  # A fit that varies along the manifolds must gain this much log likelihood.
_TIE = 0.3  # A few labels often fit both ways. Within this log likelihood, the manifolds win.
_LABELS_WORTH = 3  # In weighing the mixtures, the labels count as so many, or one would take all.


class _Kriging(NamedTuple):
    """A process with an unknown constant mean, given its values at some rows."""

    to_coefficients: np.ndarray
    """Times the targets, this gives the kernel's coefficients."""
    to_mean: np.ndarray
    """Times the targets, this gives the constant."""
    log_evidence: float

    @classmethod
    def solve(cls, kernel: np.ndarray, noise: float, targets: np.ndarray) -> "_Kriging":
        identity = np.eye(len(kernel))
        cholesky, is_lower = linalg.cho_factor(kernel + noise * identity)
        inverse = linalg.cho_solve((cholesky, is_lower), identity)
        row_sums = inverse.sum(axis=1)
        to_mean = row_sums / row_sums.sum()
        to_coefficients = inverse - np.outer(row_sums, to_mean)

        # The constant and the kernel's scale are integrated out of the likelihood.
        misfit = max((targets * (to_coefficients @ targets)).sum(), 1e-100)
        log_fit = -(len(kernel) - 1) * np.log(misfit) - np.log(row_sums.sum())
        half_log_determinant = np.log(cholesky.diagonal()).sum()
        return cls(to_coefficients, to_mean, log_fit / 2 - half_log_determinant)


class _Setting(NamedTuple):
    """A kernel's width and noise. The score comes first, so that `max` finds the best."""

    score: float
    gamma: float
    noise: float


@dataclass(frozen=True, eq=False)
class ManifoldProcess:
    """The weighted mean of one Gaussian process for each mixture of patches."""

    patches: Patches
    rows: np.ndarray
    """The labelled rows that it learns from."""
    targets: np.ndarray
    gamma: float
    noise: float
    follows_manifolds: bool
    """Whether the targets are about constant on each manifold, and distance does no better."""

    @classmethod
    def fit(cls, patches: Patches, rows: np.ndarray, targets: np.ndarray) -> "ManifoldProcess":
        """Choose the kernel's width and the noise by the likelihood of the targets."""
        kept = sample_rows(len(rows), _MOST_LABELS)
        rows = rows[kept]
        targets = targets[kept]
        labeled = patches.fitted_rows.take(rows)
        correlations = np.mean(_correlations_among(patches, labeled), axis=0)
        squares = cdist(labeled.points, labeled.points, "sqeuclidean")

        with_manifolds = []
        by_distance = []
        with one_blas_thread():
            for gamma, noise in product(_GAMMAS, _NOISES):
                nearness = np.exp(-gamma * squares)
                score = _Kriging.solve(correlations * nearness, noise, targets).log_evidence
                if gamma > 0:
                    score -= _CLEAR_EVIDENCE
                with_manifolds.append(_Setting(score, gamma, noise))
                by_distance.append(_Kriging.solve(nearness, noise, targets).log_evidence)

        best = max(with_manifolds)
        follows = bool(best.score > max(by_distance) - _TIE and best.gamma <= _GAMMAS[1])
        return cls(patches, rows, targets, best.gamma, best.noise, follows)

    def predict(self, new: Located, targets: np.ndarray | None = None) -> np.ndarray:
        """The values at some rows. They are linear in the `targets`, which may be replaced."""
        if targets is None:
            targets = self.targets
        labeled = self.patches.fitted_rows.take(self.rows)
        to_labeled = self.patches.correlations_with(labeled)
        processes = self._processes(labeled)
        weights = self._mixture_weights(np.array([each.log_evidence for each in processes]))

        constant = np.zeros(targets.shape[1])
        coefficients = []
        for weight, process in zip(weights, processes, strict=True):
            constant += weight * process.to_mean @ targets
            coefficients.append(weight * process.to_coefficients @ targets)

        values = np.tile(constant, (len(new.points), 1))
        for block in row_blocks(len(new.points), len(self.rows)):
            nearness = self._nearness(new.points[block], labeled.points)
            for mixture, shares in enumerate(new.shares):
                kernel = (shares[block] @ to_labeled[mixture]) * nearness
                values[block] += kernel @ coefficients[mixture]
        return values

    def held_out(self, fitted: np.ndarray) -> np.ndarray:
        """The `fitted` values of the graph's rows, with each label hidden from its own row."""
        n_labels = len(self.rows)
        if n_labels < 2:
            return np.full(fitted.shape, 1 / fitted.shape[1])

        # Both a prediction and the evidence without one label have a closed form.
        predictions = []
        log_evidences = []
        for process in self._processes(self.patches.fitted_rows.take(self.rows)):
            coefficients = process.to_coefficients @ self.targets
            precisions = process.to_coefficients.diagonal()
            predictions.append(self.targets - coefficients / precisions[:, None])

            misfit = max((coefficients * self.targets).sum(), 1e-100)
            own_misfits = (coefficients**2).sum(axis=1) / precisions
            other_misfits = np.maximum(misfit - own_misfits, 1e-9 * misfit)
            change = (n_labels - 1) * np.log(misfit) - (n_labels - 2) * np.log(other_misfits)
            log_evidences.append(process.log_evidence + (change - np.log(precisions)) / 2)

        weights = self._mixture_weights(np.array(log_evidences))
        values = fitted.copy()
        values[self.rows] = np.sum(weights[:, :, None] * np.array(predictions), axis=0)
        return values

    def _mixture_weights(self, log_evidences: np.ndarray) -> np.ndarray:
        tempering = min(_LABELS_WORTH / len(self.rows), 1)
        return softmax(log_evidences * tempering, axis=0)

    def _nearness(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.exp(-self.gamma * cdist(points, others, "sqeuclidean"))

    def _processes(self, labeled: Located) -> list[_Kriging]:
        nearness = self._nearness(labeled.points, labeled.points)
        with one_blas_thread():
            return [
                _Kriging.solve(correlations * nearness, self.noise, self.targets)
                for correlations in _correlations_among(self.patches, labeled)
            ]


def _correlations_among(patches: Patches, rows: Located) -> list[np.ndarray]:
    """For each mixture, the correlations between some rows."""
    pairs = zip(rows.shares, patches.correlations_with(rows), strict=True)
    # A row at a crossing has shares in two manifolds, yet lies on one, and is wholly like itself.
    identity = np.eye(len(rows.points))
    return [np.maximum(shares @ correlations, identity) for shares, correlations in pairs]
