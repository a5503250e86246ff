"""Laplacian regularized least squares (Belkin, Niyogi and Sindhwani, 2006)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.exceptions import ConvergenceWarning

from ..._graph.fitted import FittedGraph
from ..._graph.space import sample_rows
from ..._inputs.features import Matrix
from ..._inputs.labels import Labels
from ..._utils.blocks import Runner, one_blas_thread
from ..._utils.options import check_between, check_choice, check_count, check_memory, warn
from ..attached import Attached
from ..learner import Learner
from ..linear import Solver
from ..prediction import Prediction
from ..systems import reach
from .kernel_ridge import TUNING_ROWS, GaussianKernel, as_probabilities, tune, within_reach
from .set_search import losses

_TOLERANCE = 1e-8  # Far below any target's noise.
_MAX_ITERATIONS = 1000  # A sound problem takes a handful.


def scaled_laplacian(adjacency: sparse.csr_array) -> sparse.csr_array:
    """``D - W`` over the mean degree, so that the scale of the weights does not matter."""
    degrees = adjacency.sum(axis=1)
    return sparse.csr_array(sparse.diags_array(degrees) - adjacency) / (degrees.mean() or 1.0)


@dataclass(frozen=True)
class Regularizer:
    """The terms that do not depend on the labels."""

    laplacian: sparse.csr_array
    features: np.ndarray
    ambient: float
    ridge: float
    runner: Runner

    def solve(
        self, intrinsic: float, rows: np.ndarray, targets: np.ndarray, tolerance: float = _TOLERANCE
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values f of all rows, and the weights w, for the `targets` of some `rows`."""
        n_rows = len(self.features)
        marks, sources = np.zeros(n_rows), np.zeros((n_rows, targets.shape[1]))
        marks[rows], sources[rows] = 1, targets
        with one_blas_thread():
            if not intrinsic:
                return self._without_graph(rows, sources)
            matrix = sparse.diags_array(marks + self.ambient) + intrinsic * self.laplacian
            solver = Solver(sparse.csr_array(matrix), self.runner)
            solved = solver.solve(np.column_stack([sources, np.ones(n_rows)]), tolerance)
            # The last column bounds the smooth part's share in any value. That share is mostly
            # tiny, and the solves for it may be as much rougher.
            values, share = solved[:, :-1], self.ambient * solved[:, -1].max()

            def pulled(smooth: np.ndarray) -> np.ndarray:
                if share <= tolerance:
                    return np.zeros(smooth.shape)
                return self.ambient * solver.solve(smooth, min(tolerance / share, 0.1))

            weights = self._weights(pulled, self.features.T @ values, tolerance)
            return values + pulled(self.features @ weights), weights

    def _without_graph(
        self, rows: np.ndarray, sources: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        known = self.features[rows]
        normal = known.T @ known + self.ridge * (1 + self.ambient) * np.eye(known.shape[1])
        weights = np.linalg.solve(normal, known.T @ sources[rows])
        values = self.features @ weights
        values[rows] += (sources[rows] - values[rows]) / (1 + self.ambient)
        return values, weights

    def _weights(
        self, pulled: Callable[[np.ndarray], np.ndarray], pull: np.ndarray, tolerance: float
    ) -> np.ndarray:
        """Solve ``(F'F + ridge I - ambient F' A^-1 F) w = pull`` by conjugate gradients.

        The last term is small but for a few directions, so the rest is a good preconditioner,
        and a handful of sparse solves stand in for one a feature.
        """
        features, shape = self.features, pull.shape
        normal = features.T @ features + self.ridge * np.eye(shape[0])
        factor = linalg.cho_factor(normal + 1e-13 * np.trace(normal) * np.eye(shape[0]))

        def apply(flat: np.ndarray) -> np.ndarray:
            weights = flat.reshape(shape)
            smooth = features @ weights
            resisted = smooth - pulled(smooth)
            return (features.T @ resisted + self.ridge * weights).ravel()

        def precondition(flat: np.ndarray) -> np.ndarray:
            return linalg.cho_solve(factor, flat.reshape(shape)).ravel()

        size = pull.size, pull.size
        weights, failed = cg(
            LinearOperator(size, apply, dtype=np.float64),
            pull.ravel(),
            M=LinearOperator(size, precondition, dtype=np.float64),
            rtol=tolerance,
            maxiter=_MAX_ITERATIONS,
        )
        if failed:
            warn("The kernel's weights did not converge. Raise ridge.", ConvergenceWarning)
        return weights.reshape(shape)


_INTRINSIC = 0.1  # A label then outweighs its node's neighbours ten to one.
_FOLDS = 4  # Each costs a sparse solve.
_FEWEST_TO_VALIDATE = 20  # Fewer labels cannot give clear evidence.
_ROUGH = 1e-3  # A tolerance that is enough to compare errors.
_CLEAR_EVIDENCE = 2.0  # In standard errors.


@dataclass(frozen=True, eq=False, kw_only=True)
class LaplacianRLS(Learner):
    """Fits a Gaussian kernel function plus one offset a row, smooth along the graph."""

    intrinsic: float | str
    ambient: float
    bandwidth: float | None
    ridge: float | None
    n_landmarks: int
    seed: int

    def check(self, labels: Any) -> None:
        if isinstance(self.intrinsic, str):
            check_choice("intrinsic", self.intrinsic, ("auto",))
        elif self.intrinsic != 0:
            check_between("intrinsic", self.intrinsic, 0)
        check_between("ambient", self.ambient, 0)
        for name in "bandwidth", "ridge":
            if getattr(self, name) is not None:
                check_between(name, getattr(self, name), 0)
        check_count("n_landmarks", self.n_landmarks)
        n_rows = len(labels.labeled)
        n_landmarks = min(self.n_landmarks, n_rows)
        check_memory(
            16 * n_rows * n_landmarks,
            f"The kernel between {n_rows:,} rows and {n_landmarks:,} landmarks",
            "Lower n_landmarks.",
        )

    def fit(self, graph: FittedGraph, labels: Any) -> Prediction:
        if graph.rows is None and graph.affinity is not None:
            raise ValueError(
                "Manifold regularization learns a function of the rows, so it cannot take "
                "metric='precomputed'. Use GraphClassifier or GraphRegressor."
            )
        rows, known = graph.features, np.flatnonzero(labels.labeled)
        targets = labels.subset(known).as_matrix()
        mean = targets.mean(axis=0)
        scale = abs(targets - mean).max() or 1.0
        centred = (targets - mean) / scale
        with one_blas_thread():
            kernel, ridge = self._choose_kernel(rows, known, centred)
            basis = kernel.orthonormal_coefficients()
            features = kernel.times(rows, basis)
        laplacian = scaled_laplacian(graph.adjacency)
        regularizer = Regularizer(laplacian, features, self.ambient, ridge, self.runner)
        intrinsic = self.intrinsic
        if isinstance(intrinsic, str):
            intrinsic = self._choose_intrinsic(regularizer, known, targets / scale)
        values, weights = regularizer.solve(intrinsic, known, centred)

        reached = reach(graph.adjacency, labels.labeled)[0]
        bandwidth = float((2 * kernel.gamma) ** -0.5 / kernel.space.scale)
        choices = {"intrinsic": intrinsic, "bandwidth": bandwidth, "ridge": ridge}
        values, answered = mean + scale * graph.copy_means(values), reached | (not intrinsic)
        raw = Prediction(graph, labels, self, values, reached, answered, choices).filled()
        coefficients = scale * basis @ weights
        offsets = raw.values - kernel.times(rows, coefficients)
        extremes = np.array([targets.min(axis=0), targets.max(axis=0)])
        values = _as_values(raw.values, extremes, labels)
        if isinstance(labels, Labels):
            _warn_if_collapsed(values.argmax(axis=1), labels.codes[known])
        state = kernel, coefficients, offsets, extremes
        return replace(raw, values=values, answered=answered, state=state)

    def predict(self, prediction: Prediction, new: Attached) -> np.ndarray:
        """The smooth part at each new row, plus its neighbours' offsets."""
        kernel, coefficients, offsets, extremes = prediction.state
        near = new.means(offsets)
        return _as_values(
            kernel.times(new.rows.values, coefficients) + near, extremes, prediction.labels
        )

    def _choose_kernel(
        self, rows: Matrix, known: np.ndarray, targets: np.ndarray
    ) -> tuple[GaussianKernel, float]:
        """The given bandwidth and ridge, or else those that suit the labelled rows alone."""
        sample = sample_rows(len(known), TUNING_ROWS)
        labeled = rows[known[sample]]
        tuning = tune(
            GaussianKernel.on_sample(labeled, TUNING_ROWS, 1.0).squares(labeled), targets[sample]
        )
        kernel = GaussianKernel.on_sample(rows, self.n_landmarks, tuning.sharpness, self.seed)
        if self.bandwidth is not None:
            kernel = replace(kernel, gamma=0.5 / (self.bandwidth * kernel.space.scale) ** 2)
        return kernel, float(tuning.penalty if self.ridge is None else self.ridge)

    def _choose_intrinsic(
        self, regularizer: Regularizer, known: np.ndarray, targets: np.ndarray
    ) -> float:
        """Trust the graph, unless cross-validation is clearly better without it."""
        if len(known) < _FEWEST_TO_VALIDATE:
            return _INTRINSIC
        folds = np.random.default_rng(self.seed).permutation(len(known)) % _FOLDS
        harms = np.zeros(len(known))
        for held in (folds == fold for fold in range(_FOLDS)):
            for sign, intrinsic in (1, _INTRINSIC), (-1, 0.0):
                mean = targets[~held].mean(axis=0)
                values, _ = regularizer.solve(
                    intrinsic, known[~held], targets[~held] - mean, _ROUGH
                )
                harms[held] += sign * losses(mean + values[known[held]], targets[held])
        return 0.0 if harms.sum() > _CLEAR_EVIDENCE * np.linalg.norm(harms) else _INTRINSIC


def _as_values(scores: np.ndarray, extremes: np.ndarray, labels: Any) -> np.ndarray:
    scores = within_reach(scores, extremes)
    return as_probabilities(scores) if isinstance(labels, Labels) else scores


def _warn_if_collapsed(winners: np.ndarray, given: np.ndarray) -> None:
    """Warn if one class takes nearly all rows, though the labels give it no majority."""
    largest = np.bincount(winners).argmax()
    share = np.mean(winners == largest)
    if share > 0.9 and np.mean(given == largest) <= 0.5:
        warn(
            f"One class takes {share:.0%} of the rows, as often happens with few labels in many "
            "dimensions. GraphClassifier balances the classes."
        )
