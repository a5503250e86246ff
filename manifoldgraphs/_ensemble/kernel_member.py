"""Kernel ridge regression on the labelled rows, with the kernels that their evidence favours.

It is the mean of a Gaussian process, whose evidence and held-out answers have closed forms
(Rasmussen and Williams, Gaussian Processes for Machine Learning, 2006, section 5.4).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg
from scipy.special import softmax

from .._base.stored import Stored
from .._model.coordinates import View
from .._search.space import sample_rows, squared_norms

_INTERCEPT = 0.1  # The prior variance of a constant, beside the kernel's 1.
_EVIDENCE_LABELS = 400  # Enough to choose by, and quick to decompose.
_LEAST_WEIGHT = 0.1  # Of the best kernel's. Each that is kept costs a pass over the rows.
_MOST_KERNELS = 3
_LARGE_CELLS = 2**14  # Of the labelled points. Past this, single precision saves much time.

# Whitening stops short of the full power of 1/2, and of axes that hardly vary.
_WHITENING = 0.35
_VARIANCE_FLOOR = 0.1


@dataclass(frozen=True, eq=False)
class RidgeKernel(Stored):
    """``exp(-sharpness * d**2)``, or the inner product if `sharpness` is 0, after the `gains`.

    It may see the rows `smoothed` over the graph, and at `unit` length.
    """

    sharpness: float
    gains: np.ndarray | float = 1.0
    smoothed: bool = False
    unit: bool = False
    log_prior: float = 0.0

    def points(self, view: View, dtype: Any = np.float64) -> np.ndarray:
        """The rows as this kernel sees them."""
        points = (view.smoothed if self.smoothed else view.points).astype(dtype)
        points *= self.gains
        if self.unit:
            points /= np.sqrt(squared_norms(points) + 1e-12)[:, None]
        return points

    def __call__(self, points: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        values = points @ anchors.T
        if self.sharpness:
            values -= squared_norms(points)[:, None] / 2
            values -= squared_norms(anchors) / 2
            values *= 2 * self.sharpness
            np.exp(values, out=values)
        values += _INTERCEPT
        return values


def whitening(variances: np.ndarray) -> np.ndarray:
    """Gains under which the narrow axes are heard, and the mean squared length stays 1."""
    gains = (variances / (variances.mean() or 1) + _VARIANCE_FLOOR) ** -_WHITENING
    return gains / (np.sqrt(variances @ gains**2) or 1)


@dataclass(frozen=True, eq=False)
class KernelMember(Stored):
    """A sum of kernel machines. Each has a weight for each of the `ridges`."""

    kernels: list[RidgeKernel]
    ridges: tuple[float, ...]
    weights: np.ndarray
    anchors: list[np.ndarray]
    coefficients: list[np.ndarray]

    @classmethod
    def fit(
        cls,
        kernels: list[RidgeKernel],
        ridges: tuple[float, ...],
        view: View,
        targets: np.ndarray,
        trust: float = 1.0,
    ) -> tuple["KernelMember", np.ndarray]:
        """The member, and its answer at each row without that row's target.

        The evidence counts as far as `trust`, from 0 to 1.
        """
        weights = _posterior(kernels, ridges, view, targets, trust)
        order = np.argsort(-weights.sum(axis=1), kind="stable")[:_MOST_KERNELS]
        weights = weights[order] * (weights[order] >= _LEAST_WEIGHT * weights[order].max())
        kept = [kernels[number] for number in order[weights.any(axis=1)]]
        weights = weights[weights.any(axis=1)] / weights.sum()

        anchors, coefficients, held_out = (
            [kernel.points(view) for kernel in kept],
            [],
            targets.copy(),
        )
        for kernel, points, shares in zip(kept, anchors, weights, strict=True):
            gram, total = kernel(points, points), np.zeros(targets.shape)
            for share, ridge in zip(shares[shares > 0], np.array(ridges)[shares > 0], strict=True):
                inverse = _ridge_inverse(gram, ridge)
                solution = share * inverse @ targets
                total += solution
                held_out -= solution / inverse.diagonal()[:, None]
            coefficients.append(total)
        return cls(kept, ridges, weights, anchors, coefficients), held_out

    def scores(self, view: View) -> np.ndarray:
        """The predicted targets."""
        total = np.zeros((len(view), self.coefficients[0].shape[1]))
        for kernel, points, dual in zip(self.kernels, self.anchors, self.coefficients, strict=True):
            dtype = np.float32 if points.size > _LARGE_CELLS else np.float64
            total += kernel(kernel.points(view, dtype), points.astype(dtype)) @ dual.astype(dtype)
        return total

    def pulls(self, view: View) -> np.ndarray:
        """For each row, the weight of each target in its answer. Some are negative."""
        total = np.zeros((len(view), len(self.anchors[0])))
        for kernel, points, shares in zip(self.kernels, self.anchors, self.weights, strict=True):
            gram, rows = kernel(points, points), kernel(kernel.points(view), points)
            for share, ridge in zip(shares, self.ridges, strict=True):
                if share:
                    total += share * np.linalg.solve(gram + ridge * np.eye(len(gram)), rows.T).T
        return total


def _ridge_inverse(gram: np.ndarray, ridge: float) -> np.ndarray:
    """By Cholesky's factor, which takes a third of the time of a general inverse."""
    factor = linalg.cholesky(gram + ridge * np.eye(len(gram)), check_finite=False)
    upper = linalg.lapack.dpotri(factor, overwrite_c=True)[0]
    return upper + np.triu(upper, 1).T


def _posterior(
    kernels: list[RidgeKernel],
    ridges: tuple[float, ...],
    view: View,
    targets: np.ndarray,
    trust: float,
) -> np.ndarray:
    """The probability of each kernel with each ridge, at the targets' likeliest scale."""
    logs = np.tile([[kernel.log_prior] for kernel in kernels], len(ridges))
    sample = sample_rows(len(targets), _EVIDENCE_LABELS)
    if logs.size > 1 and targets[sample].any():
        for kernel, row in zip(kernels, logs, strict=True):
            points = kernel.points(view[sample])
            spectrum, vectors = linalg.eigh(kernel(points, points), driver="evd")
            variances = np.maximum(spectrum, 0)[:, None] + ridges
            misfits = squared_norms(vectors.T @ targets[sample]) @ (1 / variances)
            row -= trust * (len(sample) * np.log(misfits) + np.log(variances).sum(axis=0)) / 2
    return softmax(logs)
