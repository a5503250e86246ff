"""Kernel ridge regression on the labelled rows, with the kernels that their evidence favours.

It is the mean of a Gaussian process, whose evidence and held-out answers have closed forms
(Rasmussen and Williams, Gaussian Processes for Machine Learning, 2006, section 5.4).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg
from scipy.special import softmax

from ..._base.stored import Stored
from ..._model.coordinates import View
from ..._model.held_out import codes_of
from ..._search.space import sample_rows, squared_norms
from ..member import Fit, Member, Queries, Training

# Points have a mean squared length of 1. 0 is linear. Among equals, the earlier is kept.
_SHARPNESS = (0.5, 0.0, 0.1, 2.0)
_RIDGES = (0.01, 0.1, 1.0)
_SMOOTHED_SHARPNESS = 0.5
_SMOOTHED_RIDGES = (0.1, 1.0)
_SMOOTHED_AXES = 128  # Averaging leaves little along the narrow axes.

_MOST_LABELS = 6000  # The solve is cubic in them.
_INTERCEPT = 0.1  # The prior variance of a constant, beside the kernel's 1.
_EVIDENCE_LABELS = 400  # Enough to choose by, and quick to decompose.
_LEAST_WEIGHT = 0.1  # Of the best kernel's. Each that is kept costs a pass over the rows.
_MOST_KERNELS = 3
_LARGE_CELLS = 2**14  # Of the labelled points. Past this, single precision saves much time.

_HINGE_CLASSES = 10  # Each class then costs solves of its own.
_HINGE_STEPS = 6


@dataclass(frozen=True, eq=False)
class RidgeKernel(Stored):
    """``exp(-sharpness * d**2)``, or the inner product if `sharpness` is 0, on `n_axes` axes.

    It may see the rows `smoothed` over the graph, and at `unit` length. Only stored models of 0.2.0
    have `gains`.
    """

    sharpness: float
    gains: np.ndarray | float = 1.0
    smoothed: bool = False
    unit: bool = False
    n_axes: int | None = None

    def points(self, view: View, dtype: Any = np.float64) -> np.ndarray:
        """The rows as this kernel sees them."""
        points = (view.smoothed if self.smoothed else view.points)[:, : self.n_axes]
        points = points.astype(dtype, copy=False)
        if np.ndim(self.gains):
            points = points * np.asarray(self.gains, dtype)
        return points / np.sqrt(squared_norms(points) + 1e-12)[:, None] if self.unit else points

    def __call__(self, points: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        """Without the intercept."""
        if not self.sharpness:
            return points @ anchors.T
        # Two more columns make the whole exponent one product.
        own, theirs = (-self.sharpness * squared_norms(part) for part in (points, anchors))
        left = np.column_stack([points, own, np.ones_like(own)])
        right = np.column_stack([2 * self.sharpness * anchors, np.ones_like(theirs), theirs])
        values = left @ right.T
        return np.exp(values, out=values)

    def gram(self, points: np.ndarray) -> np.ndarray:
        """Among some points, with the intercept."""
        values = self(points, points)
        values += _INTERCEPT
        return values


@dataclass(frozen=True, eq=False)
class KernelMember(Member):
    """Kernel machines on the labelled `nodes`, with a weight for each kernel and ridge."""

    kernels: list[RidgeKernel]
    ridges: tuple[float, ...]
    weights: np.ndarray
    anchors: list[np.ndarray]
    coefficients: list[np.ndarray]
    nodes: np.ndarray

    @classmethod
    def fit(cls, training: Training) -> Iterator[Fit]:
        if (coordinates := training.coordinates) is None:
            return
        is_table = coordinates.basis.is_table
        # Averaging shortens an embedding, whose direction is what counts.
        smoothed = [
            RidgeKernel(
                _SMOOTHED_SHARPNESS, smoothed=True, unit=not is_table, n_axes=_SMOOTHED_AXES
            )
        ]
        plain = [RidgeKernel(sharpness) for sharpness in _SHARPNESS]
        few_classes = training.classes is not None and len(training.classes) <= _HINGE_CLASSES
        solve = _solve_hinge if is_table and few_classes else _solve
        yield cls._fit(training, "neighborhood", 0.3, smoothed, _SMOOTHED_RIDGES, _solve)
        yield cls._fit(training, "kernel", 0.4, plain, _RIDGES, solve)

    @classmethod
    def _fit(
        cls,
        training: Training,
        name: str,
        weight: float,
        kernels: list[RidgeKernel],
        ridges: tuple[float, ...],
        solve: Any,
    ) -> Fit:
        assert training.coordinates is not None
        held, others = training.held, np.setdiff1d(training.labeled, training.held)
        nodes = np.concatenate(
            [others[sample_rows(len(others), max(_MOST_LABELS - len(held), 0))], held]
        )
        view = training.coordinates.fitted[nodes]
        targets = training.targets[np.searchsorted(training.labeled, nodes)]
        # A class's first label fits any kernel, so only the others are evidence.
        trust = 1 - (codes_of(training.labels).max() + 1) / len(nodes)
        weights = _posterior(kernels, ridges, view, targets, trust)
        order = np.argsort(-weights.sum(axis=1), kind="stable")[:_MOST_KERNELS]
        weights = weights[order] * (weights[order] >= _LEAST_WEIGHT * weights[order].max())
        kept = [kernels[number] for number in order[weights.any(axis=1)]]
        weights = weights[weights.any(axis=1)] / weights.sum()

        anchors, coefficients = [kernel.points(view) for kernel in kept], []
        held_out = targets[-len(held) :].copy()
        for kernel, points, shares in zip(kept, anchors, weights, strict=True):
            gram, total = kernel.gram(points), np.zeros(targets.shape)
            for share, ridge in zip(shares[shares > 0], np.array(ridges)[shares > 0], strict=True):
                solution, residuals = solve(gram, ridge, targets, len(held))
                total += share * solution
                held_out -= share * residuals
            coefficients.append(total)
        member = cls(kept, ridges, weights, anchors, coefficients, nodes)
        return Fit(name, member, member.scores(training.queries), held_out, weight)

    def scores(self, queries: Queries) -> np.ndarray:
        return self._times(queries, self.coefficients)

    def influence(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        return self.nodes, self._times(queries, self._inverses)

    @cached_property
    def _inverses(self) -> list[np.ndarray]:
        inverses: list[Any] = []
        for kernel, points, shares in zip(self.kernels, self.anchors, self.weights, strict=True):
            gram, eye = kernel.gram(points), np.eye(len(points))
            pairs = zip(shares, self.ridges, strict=True)
            inverses.append(sum(s * np.linalg.inv(gram + r * eye) for s, r in pairs if s))
        return inverses

    def _times(self, queries: Queries, duals: list[np.ndarray]) -> np.ndarray:
        dtype = np.float32 if self.anchors[0].size > _LARGE_CELLS else np.float64
        terms = [
            (kernel, points.astype(dtype), dual.astype(dtype))
            for kernel, points, dual in zip(self.kernels, self.anchors, duals, strict=True)
        ]

        intercept = (_INTERCEPT * sum(dual.sum(axis=0) for dual in duals)).astype(dtype)

        def answer(view: View) -> Any:
            parts = (k(k.points(view, dtype), points) @ dual for k, points, dual in terms)
            return sum(parts, intercept)

        return queries.in_blocks(answer, len(self.nodes))


def _solve(
    gram: np.ndarray, ridge: float, targets: np.ndarray, n_held: int
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, and the error at each of the last `n_held` rows if it is held out."""
    matrix = gram.copy()
    matrix[np.diag_indices_from(matrix)] += ridge
    factor = linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    solution = linalg.cho_solve((factor, True), targets, check_finite=False)
    # The last rows' part of the inverse needs only the last corner of the factor.
    if not n_held:
        return solution, solution[:0]
    corner = linalg.lapack.dtrtri(factor[-n_held:, -n_held:], lower=True)[0]
    return solution, solution[-n_held:] / squared_norms(corner.T)[:, None]


def _solve_hinge(
    gram: np.ndarray, ridge: float, targets: np.ndarray, n_held: int
) -> tuple[np.ndarray, np.ndarray]:
    """As `_solve`, but a score beyond its target costs nothing: a support vector machine.

    Newton's method for the squared hinge loss (Chapelle, 2007) solves on the support vectors alone.
    """
    solution, residuals = _solve(gram, ridge, targets, n_held)
    is_pair = targets.shape[1] == 2  # The second class mirrors the first.
    for column in range(1 if is_pair else targets.shape[1]):
        target, dual, support = targets[:, column], solution[:, column], np.ones(len(gram), bool)
        for _ in range(_HINGE_STEPS):
            short = (target - gram @ dual) * target > 0
            if np.mean(short != support) < 0.01 or not short.any():
                break
            support, held = short, short[-n_held:]
            found = _solve(gram[np.ix_(short, short)], ridge, target[short, None], held.sum())
            dual[:], dual[short] = 0, found[0][:, 0]
            residuals[:, column] = target[-n_held:] - gram[-n_held:] @ dual
            residuals[held, column] = found[1][:, 0]
    if is_pair:
        solution[:, 1], residuals[:, 1] = -solution[:, 0], -residuals[:, 0]
    return solution, residuals


def _posterior(
    kernels: list[RidgeKernel],
    ridges: tuple[float, ...],
    view: View,
    targets: np.ndarray,
    trust: float,
) -> np.ndarray:
    """The probability of each kernel with each ridge, at the targets' likeliest scale."""
    logs = np.zeros((len(kernels), len(ridges)))
    sample = sample_rows(len(targets), _EVIDENCE_LABELS)
    if logs.size > 1 and targets[sample].any():
        for kernel, row in zip(kernels, logs, strict=True):
            points = kernel.points(view[sample])
            spectrum, vectors = linalg.eigh(kernel.gram(points), driver="evd")
            variances = np.maximum(spectrum, 0)[:, None] + ridges
            misfits = squared_norms(vectors.T @ targets[sample]) @ (1 / variances)
            row -= trust * (len(sample) * np.log(misfits) + np.log(variances).sum(axis=0)) / 2
    return softmax(logs)
