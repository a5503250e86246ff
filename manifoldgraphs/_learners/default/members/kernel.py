"""Kernel ridge regression on the labelled rows, with the kernel that their evidence favours.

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

from ...._graph.space import sample_rows, squared_norms
from ...._utils.blocks import Runner
from ...coordinates import View
from ...held_out import codes_of
from ..member import Fit, Member, Queries, Training

# Points have a mean squared length of 1. 0 is linear. Among equals, the first is taken.
_SHARPNESS = (0.5, 0.0, 0.1, 2.0)
_RIDGES = np.array([0.01, 0.1, 1.0])
_INTERCEPT = 0.1  # The prior variance of a constant, beside the kernel's 1.

_MOST_LABELS = 6000  # The solve is cubic in them.
_EVIDENCE_LABELS = 400  # Enough to choose by, and quick to decompose.
_LARGE_CELLS = 2**14  # Of the labelled points. Past this, single precision saves much time.
_HINGE_CLASSES = 10  # Each class then costs solves of its own.
_HINGE_STEPS = 6
_WHITENING_LABELS = 50  # Fewer cannot tell whether narrow axes matter.


@dataclass(frozen=True, eq=False)
class RidgeKernel:
    """``exp(-sharpness * d**2)``, or the inner product if `sharpness` is 0, after the `gains`.

    It may see the rows `smoothed` over the graph, and at `unit` length.
    """

    sharpness: float
    gains: np.ndarray | float = 1.0
    smoothed: bool = False
    unit: bool = False

    def points(self, view: View, dtype: Any = np.float64) -> np.ndarray:
        """The rows as this kernel sees them."""
        points = (view.smoothed if self.smoothed else view.points).astype(dtype, copy=False)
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
class RidgeMember(Member):
    """A kernel machine on the `anchors`, which are the points of the labelled `nodes`."""

    kernel: RidgeKernel
    ridge: float
    anchors: np.ndarray
    coefficients: np.ndarray
    nodes: np.ndarray

    @classmethod
    def fit(cls, training: Training) -> Iterator[Fit]:
        if (coordinates := training.coordinates) is None:
            return
        is_table = coordinates.basis.is_table
        # Means over neighbours steady what is sparse: links, counts of terms, and a text's tags.
        has_tags = training.classes is None and not is_table
        if training.is_network or has_tags or coordinates.basis.centre is None:
            # Averaging shortens an embedding, whose direction is what counts.
            smoothed = RidgeKernel(_SHARPNESS[0], smoothed=True, unit=not is_table)
            yield cls._fit(training, "neighborhood", [smoothed], _solve)
        few_classes = training.classes is not None and len(training.classes) <= _HINGE_CLASSES
        solve = _solve_hinge if is_table and few_classes else _solve
        kernels = [RidgeKernel(sharpness) for sharpness in _SHARPNESS]
        if is_table and len(training.labeled) >= _WHITENING_LABELS:
            gains = _whitening(coordinates.fitted.points.var(axis=0, dtype=np.float64))
            kernels.append(RidgeKernel(_SHARPNESS[0], gains))
        yield cls._fit(training, "kernel", kernels, solve)

    @classmethod
    def _fit(cls, training: Training, name: str, kernels: list[RidgeKernel], solve: Any) -> Fit:
        assert training.coordinates is not None
        held, others = training.held, np.setdiff1d(training.labeled, training.held)
        others = others[sample_rows(len(others), max(_MOST_LABELS - len(held), 0))]
        nodes = np.concatenate([others, held])
        view = training.coordinates.fitted[nodes]
        targets = training.targets[np.searchsorted(training.labeled, nodes)]
        # A class's first label fits any kernel, so only the others are evidence.
        trust = 1 - (codes_of(training.labels).max() + 1) / len(nodes)
        chances = _posterior(kernels, view, targets, trust, training.runner)
        best = int(chances.sum(axis=1).argmax())
        kernel, ridge = kernels[best], np.exp(np.average(np.log(_RIDGES), weights=chances[best]))
        if kernel.smoothed:  # Linked nodes share their means, which flatters a small ridge.
            ridge = max(ridge, _RIDGES[1])
        anchors = kernel.points(view)
        coefficients, residuals = solve(kernel.gram(anchors), ridge, targets, len(held))
        member = cls(kernel, ridge, anchors, coefficients, nodes)
        held_out = targets[-len(held) :] - residuals
        return Fit(name, member, member.scores(training.queries), held_out, 0.4)

    def scores(self, queries: Queries) -> np.ndarray:
        return self._times(queries, self.coefficients)

    def influence(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        return self.nodes, self._times(queries, self._inverse)

    @cached_property
    def _inverse(self) -> np.ndarray:
        return np.linalg.inv(self.kernel.gram(self.anchors) + self.ridge * np.eye(len(self.nodes)))

    def _times(self, queries: Queries, dual: np.ndarray) -> np.ndarray:
        dtype = np.float32 if self.anchors.size > _LARGE_CELLS else np.float64
        anchors, intercept = self.anchors.astype(dtype), _INTERCEPT * dual.sum(axis=0)
        dual, intercept = dual.astype(dtype), intercept.astype(dtype)
        return queries.in_blocks(
            lambda view: self.kernel(self.kernel.points(view, dtype), anchors) @ dual + intercept,
            len(anchors),
        )


def _whitening(variances: np.ndarray) -> np.ndarray:
    """Gains that go most of the way to equal variances, and keep the mean squared length 1."""
    gains = (variances / (variances.mean() or 1) + 0.1) ** -0.35
    return gains / (np.sqrt(variances @ gains**2) or 1)


def _factor(gram: np.ndarray, ridge: float) -> np.ndarray:
    matrix = gram.copy()
    matrix[np.diag_indices_from(matrix)] += ridge
    return linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)


def _coefficients(factor: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return linalg.cho_solve((factor, True), targets, check_finite=False)


def _precisions(factor: np.ndarray, count: int) -> np.ndarray:
    """The last entries of the inverse's diagonal, which need only the factor's last corner."""
    if not count:
        return np.empty(0)
    return squared_norms(linalg.lapack.dtrtri(factor[-count:, -count:], lower=True)[0].T)


def _solve(
    gram: np.ndarray, ridge: float, targets: np.ndarray, n_held: int
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, and the error at each of the last `n_held` rows if it is held out."""
    solution = _coefficients(factor := _factor(gram, ridge), targets)
    return solution, solution[len(gram) - n_held :] / _precisions(factor, n_held)[:, None]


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
        rows = gram
        for _ in range(_HINGE_STEPS):
            short = (target - dual[support] @ rows) * target > 0
            if np.mean(short != support) < 0.01 or not short.any():
                break
            support, rows = short, gram[short]
            factor = _factor(rows.compress(short, axis=1), ridge)
            dual[:], dual[short] = 0, _coefficients(factor, target[short])
        if rows is not gram:
            held = support[-n_held:]
            residuals[:, column] = target[-n_held:] - dual[support] @ rows[:, -n_held:]
            residuals[held, column] = dual[-n_held:][held] / _precisions(factor, held.sum())
    if is_pair:
        solution[:, 1], residuals[:, 1] = -solution[:, 0], -residuals[:, 0]
    return solution, residuals


def _posterior(
    kernels: list[RidgeKernel], view: View, targets: np.ndarray, trust: float, runner: Runner
) -> np.ndarray:
    """The probability of each kernel with each ridge, at the targets' likeliest scale."""
    sample = sample_rows(len(targets), _EVIDENCE_LABELS)
    if not targets[sample].any():
        return softmax(np.zeros((len(kernels), len(_RIDGES))))

    def evidence(kernel: RidgeKernel) -> list[float]:
        gram, found = kernel.gram(kernel.points(view[sample])), []
        for ridge in _RIDGES:
            factor = _factor(gram, ridge)
            whitened = linalg.solve_triangular(factor, targets[sample], lower=True)
            misfit = len(sample) * np.log(np.vdot(whitened, whitened))
            found.append(-trust * (misfit / 2 + np.log(factor.diagonal()).sum()))
        return found

    return softmax(runner.map(evidence, kernels))
