"""Laplacian regularized least squares (Belkin, Niyogi and Sindhwani, 2006), with no n by n kernel.

A function is ``f = features @ w + h``: a smooth part, and one free offset a row. It minimizes

    sum over labelled rows (f - y)**2 + intrinsic f'Lf + ambient (|h|**2 + ridge |w|**2)

With the sparse ``A = J + intrinsic L + ambient I``, where J marks the labelled rows, the best h
for a given w makes ``f = A^-1 (J y + ambient features @ w)``. That leaves a small system in w.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.exceptions import ConvergenceWarning

from ..._graph.fitted import FittedGraph
from ..._graph.space import sample_rows
from ..._inputs.labels import Labels, Targets
from ..._inputs.types import Matrix
from ..._utils.blocks import Runner, one_blas_thread
from ..._utils.options import check_between, check_choice, check_count, check_memory, warn
from ..attached import Attached
from ..learner import Learner
from ..linear import Solver
from ..prediction import Prediction
from ..systems import reach
from .kernel_ridge import TUNING_ROWS, GaussianKernel, as_probabilities, clip_to_range, losses, tune

_INTRINSIC = 0.1  # A label then outweighs its node's neighbours ten to one.
_FOLDS = 4  # Each fold costs a sparse solve.
_FEWEST_TO_VALIDATE = 20  # Fewer labels cannot give clear evidence against the graph.
_CLEAR_EVIDENCE = 2.0  # That evidence must be so many standard errors.

_TOLERANCE = 1e-8  # This is far below any target's noise.
_ROUGH_TOLERANCE = 1e-3  # This is enough to compare errors.
_MAX_ITERATIONS = 1000  # A sound problem takes a handful.


class _Function(NamedTuple):
    """What new rows need: the smooth part, each node's offset, and the targets' two extremes."""

    kernel: GaussianKernel
    coefficients: np.ndarray
    offsets: np.ndarray
    extremes: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class LaplacianRLS(Learner):
    """Fits a Gaussian kernel function plus one offset a row, smooth along the graph."""

    intrinsic: float | str
    ambient: float
    bandwidth: float | None
    ridge: float | None
    n_landmarks: int
    seed: int

    def check(self, labels: Labels | Targets) -> None:
        if isinstance(self.intrinsic, str):
            check_choice("intrinsic", self.intrinsic, ("auto",))
        elif self.intrinsic != 0:
            check_between("intrinsic", self.intrinsic, 0)
        check_between("ambient", self.ambient, 0)
        if self.bandwidth is not None:
            check_between("bandwidth", self.bandwidth, 0)
        if self.ridge is not None:
            check_between("ridge", self.ridge, 0)
        check_count("n_landmarks", self.n_landmarks)

        n_rows = len(labels.labeled)
        n_landmarks = min(self.n_landmarks, n_rows)
        check_memory(
            16 * n_rows * n_landmarks,
            f"The kernel between {n_rows:,} rows and {n_landmarks:,} landmarks",
            "Lower n_landmarks.",
        )

    def fit(self, graph: FittedGraph, labels: Labels | Targets) -> Prediction:
        if graph.rows is None and graph.affinity is not None:
            raise ValueError(
                "Manifold regularization learns a function of the rows, so it cannot take "
                "metric='precomputed'. Use GraphClassifier or GraphRegressor."
            )
        rows = graph.features
        labeled = np.flatnonzero(labels.labeled)
        targets = labels.subset(labeled).as_matrix()
        mean = targets.mean(axis=0)
        scale = abs(targets - mean).max() or 1.0
        centred = (targets - mean) / scale

        with one_blas_thread():
            kernel, ridge = self._choose_kernel(rows, labeled, centred)
            basis = kernel.orthonormal_coefficients()
            features = kernel.times(rows, basis)
        laplacian = _scaled_laplacian(graph.adjacency)
        objective = _Objective(laplacian, features, self.ambient, ridge, self.runner)
        intrinsic = self.intrinsic
        if isinstance(intrinsic, str):
            intrinsic = self._choose_intrinsic(objective, labeled, targets / scale)
        minimum = objective.minimize(intrinsic, labeled, centred)

        # Where the graph counts, a node that no label reaches follows its nearest reached one.
        reached = reach(graph.adjacency, labels.labeled).reached
        answered = reached | (intrinsic == 0)
        bandwidth = float((2 * kernel.gamma) ** -0.5 / kernel.space.scale)
        choices = {"intrinsic": intrinsic, "bandwidth": bandwidth, "ridge": ridge}
        scores = mean + scale * graph.copy_means(minimum.values)
        unclipped = Prediction(graph, labels, self, scores, reached, answered, choices).filled()

        coefficients = scale * basis @ minimum.weights
        offsets = unclipped.values - kernel.times(rows, coefficients)
        extremes = np.array([targets.min(axis=0), targets.max(axis=0)])
        values = _as_values(unclipped.values, extremes, labels)
        if isinstance(labels, Labels):
            _warn_if_collapsed(values.argmax(axis=1), labels.codes[labeled])
        function = _Function(kernel, coefficients, offsets, extremes)
        return replace(unclipped, values=values, answered=answered, state=function)

    def predict(self, prediction: Prediction, new: Attached) -> np.ndarray:
        """The smooth part at each new row, plus its neighbours' offsets."""
        function: _Function = prediction.state
        smooth_part = function.kernel.times(new.rows.values, function.coefficients)
        offsets = new.means(function.offsets)
        return _as_values(smooth_part + offsets, function.extremes, prediction.labels)

    def _choose_kernel(
        self, rows: Matrix, labeled: np.ndarray, targets: np.ndarray
    ) -> tuple[GaussianKernel, float]:
        """The kernel and the ridge: as given, or else those that suit the labelled rows alone."""
        sample = sample_rows(len(labeled), TUNING_ROWS)
        sampled_rows = rows[labeled[sample]]
        squares = GaussianKernel.on_sample(sampled_rows, TUNING_ROWS, 1.0).squares(sampled_rows)
        tuning = tune(squares, targets[sample])

        kernel = GaussianKernel.on_sample(rows, self.n_landmarks, tuning.sharpness, self.seed)
        if self.bandwidth is not None:
            kernel = replace(kernel, gamma=0.5 / (self.bandwidth * kernel.space.scale) ** 2)
        ridge = tuning.penalty if self.ridge is None else self.ridge
        return kernel, float(ridge)

    def _choose_intrinsic(
        self, objective: "_Objective", labeled: np.ndarray, targets: np.ndarray
    ) -> float:
        """Trust the graph, unless cross-validation is clearly better without it."""
        if len(labeled) < _FEWEST_TO_VALIDATE:
            return _INTRINSIC
        folds = np.random.default_rng(self.seed).permutation(len(labeled)) % _FOLDS

        def held_out_losses(intrinsic: float) -> np.ndarray:
            predictions = np.zeros(targets.shape)
            for fold in range(_FOLDS):
                train = folds != fold
                mean = targets[train].mean(axis=0)
                centred = targets[train] - mean
                minimum = objective.minimize(intrinsic, labeled[train], centred, _ROUGH_TOLERANCE)
                predictions[~train] = mean + minimum.values[labeled[~train]]
            return losses(predictions, targets)

        harms = held_out_losses(_INTRINSIC) - held_out_losses(0.0)
        if harms.sum() > _CLEAR_EVIDENCE * np.linalg.norm(harms):
            return 0.0
        return _INTRINSIC


def _scaled_laplacian(adjacency: sparse.csr_array) -> sparse.csr_array:
    """``D - W`` over the mean degree, so that the scale of the weights does not matter."""
    degrees = adjacency.sum(axis=1)
    mean_degree = degrees.mean() or 1.0
    return sparse.csr_array(sparse.diags_array(degrees) - adjacency) / mean_degree


def _as_values(scores: np.ndarray, extremes: np.ndarray, labels: Labels | Targets) -> np.ndarray:
    clipped = clip_to_range(scores, extremes)
    if isinstance(labels, Labels):
        return as_probabilities(clipped)
    return clipped


def _warn_if_collapsed(predicted: np.ndarray, given: np.ndarray) -> None:
    """Warn if one class takes nearly all rows, though the labels give it no majority."""
    largest = np.bincount(predicted).argmax()
    share = np.mean(predicted == largest)
    if share > 0.9 and np.mean(given == largest) <= 0.5:
        warn(
            f"One class takes {share:.0%} of the rows, as often happens with few labels in many "
            "dimensions. GraphClassifier balances the classes."
        )


class _Minimum(NamedTuple):
    """The values f of all rows, and the weights w of the smooth part."""

    values: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class _Objective:
    """The terms of the objective that do not depend on the labels."""

    laplacian: sparse.csr_array
    features: np.ndarray
    ambient: float
    ridge: float
    runner: Runner

    def minimize(
        self, intrinsic: float, rows: np.ndarray, targets: np.ndarray, tolerance: float = _TOLERANCE
    ) -> _Minimum:
        """The best function for the `targets` of some `rows`."""
        with one_blas_thread():
            if intrinsic == 0:
                return self._without_graph(rows, targets)
            return self._with_graph(intrinsic, rows, targets, tolerance)

    def _without_graph(self, rows: np.ndarray, targets: np.ndarray) -> _Minimum:
        features = self.features[rows]
        penalty = self.ridge * (1 + self.ambient)
        normal_matrix = features.T @ features + penalty * np.eye(features.shape[1])
        weights = np.linalg.solve(normal_matrix, features.T @ targets)
        values = self.features @ weights
        values[rows] += (targets - values[rows]) / (1 + self.ambient)
        return _Minimum(values, weights)

    def _with_graph(
        self, intrinsic: float, rows: np.ndarray, targets: np.ndarray, tolerance: float
    ) -> _Minimum:
        n_rows = len(self.features)
        diagonal = np.full(n_rows, float(self.ambient))
        diagonal[rows] += 1
        solver = Solver(sparse.diags_array(diagonal) + intrinsic * self.laplacian, self.runner)

        sources = np.zeros((n_rows, targets.shape[1]))
        sources[rows] = targets
        solved = solver.solve(np.column_stack([sources, np.ones(n_rows)]), tolerance)
        from_labels = solved[:, :-1]
        # The column of ones bounds the smooth part's share in any value. That share is mostly
        # tiny, and the solves for it may be as much rougher.
        smooth_share = self.ambient * solved[:, -1].max()

        def from_smooth_part(smooth: np.ndarray) -> np.ndarray:
            if smooth_share <= tolerance:
                return np.zeros(smooth.shape)
            return self.ambient * solver.solve(smooth, min(tolerance / smooth_share, 0.1))

        weights = self._weights(from_smooth_part, self.features.T @ from_labels, tolerance)
        return _Minimum(from_labels + from_smooth_part(self.features @ weights), weights)

    def _weights(
        self,
        from_smooth_part: Callable[[np.ndarray], np.ndarray],
        rhs: np.ndarray,
        tolerance: float,
    ) -> np.ndarray:
        """Solve ``(F'F + ridge I - ambient F' A^-1 F) w = rhs`` by conjugate gradients.

        The last term is small but for a few directions, so the rest is a good preconditioner,
        and a handful of sparse solves stand in for one a feature.
        """
        features = self.features
        identity = np.eye(features.shape[1])
        normal_matrix = features.T @ features + self.ridge * identity
        factor = linalg.cho_factor(normal_matrix + 1e-13 * np.trace(normal_matrix) * identity)

        def multiply(flat: np.ndarray) -> np.ndarray:
            weights = flat.reshape(rhs.shape)
            smooth = features @ weights
            remainder = smooth - from_smooth_part(smooth)
            return (features.T @ remainder + self.ridge * weights).ravel()

        def precondition(flat: np.ndarray) -> np.ndarray:
            return linalg.cho_solve(factor, flat.reshape(rhs.shape)).ravel()

        shape = (rhs.size, rhs.size)
        weights, failed = cg(
            LinearOperator(shape, multiply, dtype=np.float64),
            rhs.ravel(),
            M=LinearOperator(shape, precondition, dtype=np.float64),
            rtol=tolerance,
            maxiter=_MAX_ITERATIONS,
        )
        if failed:
            warn("The kernel's weights did not converge. Raise ridge.", ConvergenceWarning)
        return weights.reshape(rhs.shape)
