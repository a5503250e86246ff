"""Kernel ridge regression on the labelled rows, with the kernel that their evidence favours.

It is the mean of a Gaussian process, whose evidence and held-out answers have closed forms
(Rasmussen and Williams, Gaussian Processes for Machine Learning, 2006, section 5.4).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import linalg
from scipy.special import softmax

from ...._graph.space import sample_rows, squared_norms
from ...._utils.blocks import Runner, row_blocks
from ...coordinates import View
from ...held_out import codes_of
from ..member import Fit, Influence, Member, Queries, Training

# Points have a mean squared length of 1. A sharpness of 0 is linear. Among equals, the first wins.
_USUAL_SHARPNESS = 0.5
_SHARPNESSES = (_USUAL_SHARPNESS, 0.0, 0.1, 2.0)
_RIDGES = np.array([0.01, 0.1, 1.0])
_INTERCEPT = 0.1  # The prior variance of a constant, beside the kernel's 1.

_MOST_LABELS = 6000  # The solve is cubic in them.
_EVIDENCE_LABELS = 400  # So many are enough to choose by, and quick to decompose.
_LARGE_CELLS = 2**14  # With more numbers in the labelled points, single precision saves much time.
_MANY_LABELS = 1000  # With more, the solve is most of a fit.
_LONGEST_SQUARE = 50  # Up to this squared length, single precision errs far less than any ridge.
_STRIP_ROWS = 512  # Of the Gram matrix. A product of so many runs at full speed.
_HINGE_CLASSES = 10  # With the hinge loss, each class costs solves of its own.
_HINGE_STEPS = 6
_WHITENING_LABELS = 50  # Fewer cannot tell whether narrow axes matter.


@dataclass(frozen=True, eq=False)
class RidgeKernel:
    """``exp(-sharpness * d**2)``, or the inner product if `sharpness` is 0, after the `gains`.

    It may see the rows `smoothed` over the graph, and at `unit` length.
    """

    sharpness: float
    gains: np.ndarray | None = None
    smoothed: bool = False
    unit: bool = False

    def points(self, view: View, dtype: DTypeLike = np.float64) -> np.ndarray:
        """The rows as this kernel sees them."""
        points = view.smoothed if self.smoothed else view.points
        points = points.astype(dtype, copy=False)
        if self.gains is not None:
            points = points * self.gains.astype(dtype)
        if self.unit:
            points = points / np.sqrt(squared_norms(points) + 1e-12)[:, None]
        return points

    def against(self, anchors: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """The function from some points to their kernel values, without the intercept."""
        if not self.sharpness:
            return lambda points: points @ anchors.T
        # Two more columns make the whole exponent one product.
        theirs = -self.sharpness * squared_norms(anchors)
        right = np.column_stack([2 * self.sharpness * anchors, np.ones_like(theirs), theirs])

        def values(points: np.ndarray) -> np.ndarray:
            own = -self.sharpness * squared_norms(points)
            exponents = np.column_stack([points, own, np.ones_like(own)]) @ right.T
            return np.exp(exponents, out=exponents)

        return values

    def gram(self, points: np.ndarray, runner: Runner) -> np.ndarray:
        """Among some points, with the intercept. It is symmetric, so only half is computed."""
        values = np.empty((len(points), len(points)), points.dtype)

        def fill(rows: slice) -> None:
            strip = self.against(points[: rows.stop])(points[rows])
            strip += _INTERCEPT
            values[: rows.stop, rows] = strip.T
            values[rows, : rows.stop] = strip

        runner.map(fill, row_blocks(len(points), 1, _STRIP_ROWS))
        return values


class _Solution(NamedTuple):
    """The dual coefficients, the rows' scores, and the last rows' errors if each is held out."""

    coefficients: np.ndarray
    scores: np.ndarray
    residuals: np.ndarray


@dataclass(frozen=True, eq=False)
class RidgeMember(Member):
    """A kernel machine on the `anchors`, which are the points of the labelled `nodes`."""

    kernel: RidgeKernel
    ridge: float
    anchors: np.ndarray
    coefficients: np.ndarray
    nodes: np.ndarray

    order = 1

    @classmethod
    def fit(cls, training: Training) -> Iterator[Fit]:
        coordinates = training.coordinates
        if coordinates is None:
            return
        is_table = training.is_table

        # Means over neighbours steady what is sparse: links, counts of terms, and a text's tags.
        are_counts = coordinates.basis.centre is None
        if training.is_network or are_counts or (training.classes is None and not is_table):
            # Averaging shortens an embedding, whose direction is what counts.
            smoothed = RidgeKernel(_USUAL_SHARPNESS, smoothed=True, unit=not is_table)
            yield cls._fit(training, "neighborhood", [smoothed], solve_ridge)

        kernels = [RidgeKernel(sharpness) for sharpness in _SHARPNESSES]
        if is_table and len(training.labeled) >= _WHITENING_LABELS:
            variances = coordinates.fitted.points.var(axis=0, dtype=np.float64)
            kernels.append(RidgeKernel(_USUAL_SHARPNESS, _whitening(variances)))
        has_few_classes = training.classes is not None and len(training.classes) <= _HINGE_CLASSES
        solve = _solve_hinge if is_table and has_few_classes else solve_ridge
        yield cls._fit(training, "kernel", kernels, solve)

    @classmethod
    def _fit(
        cls,
        training: Training,
        name: str,
        kernels: list[RidgeKernel],
        solve: Callable[[np.ndarray, float, np.ndarray, int], _Solution],
    ) -> Fit:
        assert training.coordinates is not None
        held = training.held
        nodes = anchors_of(training)
        view = training.coordinates.fitted[nodes]
        targets = training.targets_at(nodes)

        # A class's first label fits any kernel, so only the others are evidence.
        n_classes = codes_of(training.labels).max() + 1
        posterior = _posterior(kernels, view, targets, 1 - n_classes / len(nodes), training.runner)
        best = int(posterior.sum(axis=1).argmax())
        kernel = kernels[best]
        ridge = float(np.exp(np.average(np.log(_RIDGES), weights=posterior[best])))
        if kernel.smoothed:  # Linked nodes share their means, which flatters a small ridge.
            ridge = max(ridge, _RIDGES[1])

        anchors = kernel.points(view)
        is_single = len(nodes) > _MANY_LABELS and squared_norms(anchors).max() < _LONGEST_SQUARE
        dtype = np.float32 if is_single else np.float64
        gram = kernel.gram(anchors.astype(dtype), training.runner)
        solution = solve(gram, ridge, targets.astype(dtype), len(held))
        del gram  # It is the largest array of a fit.
        member = cls(kernel, ridge, anchors, solution.coefficients.astype(np.float64), nodes)
        held_out = targets[-len(held) :] - solution.residuals
        scores = member._scores_at_nodes(training, solution.scores)
        return Fit(name, member, scores, held_out, weight=0.4)

    def _scores_at_nodes(self, training: Training, at_anchors: np.ndarray) -> np.ndarray:
        """The solve gave the anchors' scores, and late in a campaign those are many of the rows."""
        assert training.coordinates is not None
        view = training.coordinates.fitted
        answer = self._kernel_times(self.coefficients)
        scores = np.empty((len(view), at_anchors.shape[1]), self._dtype)
        scores[self.nodes] = at_anchors
        others = np.delete(np.arange(len(view)), self.nodes)

        def fill(block: slice) -> None:
            scores[others[block]] = answer(view[others[block]])

        training.runner.map(fill, row_blocks(len(others), max(self.anchors.shape)))
        return scores

    def scores(self, queries: Queries) -> np.ndarray:
        return queries.in_blocks(self._kernel_times(self.coefficients), len(self.nodes))

    def influence(self, queries: Queries) -> Influence:
        weights = queries.in_blocks(self._kernel_times(self._inverse), len(self.nodes))
        return Influence(self.nodes, weights)

    @cached_property
    def _inverse(self) -> np.ndarray:
        gram = self.kernel.gram(self.anchors, Runner(1))
        return np.linalg.inv(gram + self.ridge * np.eye(len(self.nodes)))

    @property
    def _dtype(self) -> DTypeLike:
        return np.float32 if self.anchors.size > _LARGE_CELLS else np.float64

    def _kernel_times(self, dual: np.ndarray) -> Callable[[View], np.ndarray]:
        """The function from some rows to their kernel values times `dual`."""
        dtype = self._dtype
        to_anchors = self.kernel.against(self.anchors.astype(dtype))
        intercept = (_INTERCEPT * dual.sum(axis=0)).astype(dtype)
        dual = dual.astype(dtype)

        def answer(view: View) -> np.ndarray:
            return to_anchors(self.kernel.points(view, dtype)) @ dual + intercept

        return answer


def anchors_of(training: Training) -> np.ndarray:
    """The labelled nodes to solve for. Those that are held out come last."""
    others = np.setdiff1d(training.labeled, training.held)
    others = others[sample_rows(len(others), max(_MOST_LABELS - len(training.held), 0))]
    return np.concatenate([others, training.held])


def _whitening(variances: np.ndarray) -> np.ndarray:
    """Gains that go most of the way to equal variances, and keep the mean squared length 1."""
    gains = (variances / (variances.mean() or 1) + 0.1) ** -0.35
    return gains / (np.sqrt(variances @ gains**2) or 1)


def _cholesky(gram: np.ndarray, ridge: float) -> np.ndarray:
    """The lower factor of `gram` plus the ridge, which is written over `gram`."""
    gram[np.diag_indices_from(gram)] += ridge
    return linalg.cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)


def _precisions(factor: np.ndarray, count: int) -> np.ndarray:
    """The last entries of the inverse's diagonal, which need only the factor's last corner."""
    if not count:
        return np.empty(0)
    invert = linalg.get_lapack_funcs("trtri", (factor,))
    inverse, _ = invert(factor[-count:, -count:], lower=True)
    return squared_norms(inverse.T)


def solve_ridge(gram: np.ndarray, ridge: float, targets: np.ndarray, n_held: int) -> _Solution:
    """Ridge regression, with the last `n_held` rows held out in turn. It overwrites `gram`."""
    factor = _cholesky(gram, ridge)
    coefficients = linalg.cho_solve((factor, True), targets, check_finite=False)
    residuals = coefficients[len(gram) - n_held :] / _precisions(factor, n_held)[:, None]
    return _Solution(coefficients, targets - ridge * coefficients, residuals)


def _solve_hinge(gram: np.ndarray, ridge: float, targets: np.ndarray, n_held: int) -> _Solution:
    """As `solve_ridge`, but a score beyond its target costs nothing: a support vector machine."""
    # Among many rows, a fit to some of them shows roughly which are the support vectors.
    if len(gram) > _MANY_LABELS:
        some = sample_rows(len(gram), len(gram) // 3)
        their_gram = gram[some]
        start = _solve_hinge(their_gram[:, some], ridge, targets[some], 0)
        scores = start.coefficients.T @ their_gram
    else:
        scores = solve_ridge(gram.copy(), ridge, targets, 0).scores.T

    if targets.shape[1] == 2:  # The second class mirrors the first.
        first = _hinge_steps(gram, ridge, targets[:, 0], scores[0], n_held)
        return _Solution(*(np.column_stack([part, -part]) for part in first))
    columns = [
        _hinge_steps(gram, ridge, target, own_scores, n_held)
        for target, own_scores in zip(targets.T, scores, strict=True)
    ]
    return _Solution(*map(np.column_stack, zip(*columns, strict=True)))


def _hinge_steps(
    gram: np.ndarray, ridge: float, target: np.ndarray, scores: np.ndarray, n_held: int
) -> _Solution:
    """Newton's method for the squared hinge loss of one class (Chapelle, 2007), from some `scores`.

    Each step is a ridge regression on the support vectors: the rows that fall short of the target.
    """
    falls_short = (target - scores) * target > 0
    if not falls_short.any():
        falls_short[:] = True
    for _ in range(_HINGE_STEPS):
        is_support = falls_short
        support_gram = gram[is_support]
        factor = _cholesky(support_gram.compress(is_support, axis=1), ridge)
        dual = linalg.cho_solve((factor, True), target[is_support], check_finite=False)
        errors = target - dual @ support_gram
        falls_short = errors * target > 0
        if np.mean(falls_short != is_support) < 0.01 or not falls_short.any():
            break

    coefficients = np.zeros_like(target)
    coefficients[is_support] = dual
    # Holding out a row that is no support vector changes nothing.
    held = slice(len(gram) - n_held, None)
    residuals = errors[held].copy()
    supports = is_support[held]
    residuals[supports] = coefficients[held][supports] / _precisions(factor, supports.sum())
    return _Solution(coefficients, target - errors, residuals)


def _posterior(
    kernels: list[RidgeKernel], view: View, targets: np.ndarray, trust: float, runner: Runner
) -> np.ndarray:
    """The probability of each kernel with each ridge, at the targets' likeliest scale."""
    sample = sample_rows(len(targets), _EVIDENCE_LABELS)
    if not targets[sample].any():
        return softmax(np.zeros((len(kernels), len(_RIDGES))))

    def log_evidence(kernel: RidgeKernel) -> list[float]:
        gram = kernel.gram(kernel.points(view[sample]), runner)
        for_each_ridge = []
        for ridge in _RIDGES:
            factor = _cholesky(gram.copy(), ridge)
            whitened = linalg.solve_triangular(factor, targets[sample], lower=True)
            misfit = len(sample) * np.log(np.vdot(whitened, whitened)) / 2
            complexity = np.log(factor.diagonal()).sum()
            for_each_ridge.append(-trust * (misfit + complexity))
        return for_each_ridge

    return softmax(runner.map(log_evidence, kernels))
