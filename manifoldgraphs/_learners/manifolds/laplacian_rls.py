"""Laplacian regularized least squares (Belkin, Niyogi and Sindhwani, 2006)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._graph.fitted import FittedGraph
from ..._graph.space import sample_rows
from ..._inputs.features import Matrix, Rows
from ..._inputs.labels import Labels
from ..._utils.blocks import one_blas_thread
from ..._utils.options import check_between, check_choice, check_count, check_memory, warn
from ..learner import Learner
from ..prediction import Prediction
from ..systems import reach
from .kernel_ridge import TUNING_ROWS, GaussianKernel, as_probabilities, tune, within_reach
from .regularizer import Regularizer, scaled_laplacian
from .set_learners import losses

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

    def predict(self, prediction: Prediction, new: Rows) -> np.ndarray:
        """The smooth part at each new row, plus its neighbours' offsets."""
        kernel, coefficients, offsets, extremes = prediction.state
        near = prediction.graph.neighbor_means(new, offsets)
        return _as_values(
            kernel.times(new.values, coefficients) + near, extremes, prediction.labels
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
