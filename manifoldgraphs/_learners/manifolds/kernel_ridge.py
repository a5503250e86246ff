"""The default supervised learner: Gaussian kernel ridge regression that tunes itself."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg, sparse
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics.pairwise import euclidean_distances

from ..._graph.space import SAMPLE_ROWS, Space, inliers, sample_rows
from ..._inputs.features import Matrix, check_features
from ..._utils.blocks import one_blas_thread, row_blocks

TUNING_ROWS = 300  # Each sharpness costs a decomposition that is cubic in them.
_LANDMARKS = 1000  # The final solve is cubic in them.
_SHARPNESSES = (1 / 16, 1 / 4, 1, 2, 4, 8, 16, 32)  # From nearly linear to nearest neighbours.
_PENALTIES = np.logspace(-6, 0, 7)  # From interpolation to heavy noise.
_OVERSHOOT = 0.25  # A few targets do not show the whole range.
_FAR = 100  # Times the median distance; distances between clusters must still count.
_SMALL_WORK = 10**6  # See _squares.


def _squares(points: Matrix, others: Matrix) -> np.ndarray:
    # A matrix product wins on large inputs; on small ones its checks cost more than the work.
    if sparse.issparse(others) or points.size * len(others) > _SMALL_WORK:
        return euclidean_distances(points, others, squared=True)
    return cdist(points, others, "sqeuclidean")


def typical_square(squares: np.ndarray) -> float:
    """The mean of some squared distances, in which outliers count for nothing."""
    return float(squares[inliers(squares, 0.5, _FAR)].mean()) or 1.0


@dataclass(frozen=True)
class GaussianKernel:
    """``exp(-gamma * |x - landmark|**2) + 1``; the constant stands for an intercept."""

    space: Space
    landmarks: Matrix
    gamma: float

    @classmethod
    def on_sample(cls, X: Matrix, n_landmarks: int, sharpness: float, seed: int = 0) -> Self:
        """A kernel whose gamma is `sharpness` over the landmarks' mean squared distance."""
        n_rows = X.shape[0]
        space = Space.fit(X[sample_rows(n_rows, SAMPLE_ROWS)].astype(np.float64), "euclidean", 1)
        landmarks = space.transform(X[sample_rows(n_rows, n_landmarks, seed)])
        typical = typical_square(_squares(landmarks, landmarks))
        return cls(space, landmarks, sharpness / typical)

    def squares(self, X: Matrix) -> np.ndarray:
        """Squared distances from the rows to the landmarks."""
        return _squares(self.space.transform(X), self.landmarks)

    def times(self, X: Matrix, coefficients: np.ndarray) -> np.ndarray:
        """The kernel between rows and landmarks, times `coefficients`, a block at a time."""
        width = len(coefficients) + (0 if sparse.issparse(X) else X.shape[1])
        return np.concatenate(
            [
                (np.exp(-self.gamma * self.squares(X[block])) + 1) @ coefficients
                for block in row_blocks(X.shape[0], width)
            ]
        )

    def orthonormal_coefficients(self) -> np.ndarray:
        """Coefficients of functions that are orthonormal under the kernel: Nystroem's features."""
        gram = np.exp(-self.gamma * _squares(self.landmarks, self.landmarks)) + 1
        values, vectors = linalg.eigh(gram)
        kept = values > 1e-12 * values[-1]
        return vectors[:, kept] / np.sqrt(values[kept])


class Tuning(NamedTuple):
    """The best kernel width and penalty for some rows, and the fit that they give."""

    sharpness: float
    penalty: float
    coefficients: np.ndarray
    left_out: np.ndarray
    """Each row's prediction by the other rows."""


def tune(squares: np.ndarray, targets: np.ndarray) -> Tuning:
    """Minimize the leave-one-out error, which has a closed form, for centred `targets`."""
    typical = typical_square(squares)
    best, least = None, np.inf
    for sharpness in _SHARPNESSES:
        values, vectors = np.linalg.eigh(np.exp(-sharpness / typical * squares) + 1)
        inverses = 1 / (np.maximum(values, 0)[:, None] + _PENALTIES)
        projected = vectors.T @ targets
        coefficients = vectors @ (inverses.T[:, :, None] * projected)
        residuals = coefficients / (vectors**2 @ inverses).T[:, :, None]
        errors = (residuals**2).sum(axis=(1, 2))
        i = int(errors.argmin())
        if best is None or errors[i] < least:
            left_out = targets - residuals[i]
            best = Tuning(sharpness, _PENALTIES[i], coefficients[i], left_out)
            least = errors[i]
    assert best is not None
    return best


def within_reach(predictions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Clip to the targets' range, widened a little: a kernel extrapolates wildly."""
    low, high = targets.min(axis=0), targets.max(axis=0)
    return np.clip(predictions, low - _OVERSHOOT * (high - low), high + _OVERSHOOT * (high - low))


def as_probabilities(scores: np.ndarray) -> np.ndarray:
    """Least-squares scores for one-hot targets, as rows of shares."""
    shares = np.maximum(scores, 0) + 1e-12
    return shares / shares.sum(axis=1, keepdims=True)


class _TunedKernelRidge(BaseEstimator):
    def _fit_targets(self, X: Any, targets: np.ndarray) -> Self:
        with one_blas_thread():
            return self._solve(check_features(X), targets)

    def _solve(self, rows: Matrix, targets: np.ndarray) -> Self:
        self._mean = targets.mean(axis=0)
        self._extremes = np.array([targets.min(axis=0), targets.max(axis=0)])
        centred = targets - self._mean
        sample = sample_rows(len(targets), TUNING_ROWS)
        kernel = GaussianKernel.on_sample(rows[sample], TUNING_ROWS, 1.0)
        tuning = tune(kernel.squares(rows[sample]), centred[sample])
        self.sharpness_, self.penalty_ = tuning.sharpness, tuning.penalty
        self._kernel = replace(kernel, gamma=kernel.gamma * tuning.sharpness)
        self._coefficients = tuning.coefficients
        if len(sample) < len(targets):
            self._kernel = GaussianKernel.on_sample(rows, _LANDMARKS, tuning.sharpness)
            basis = self._kernel.orthonormal_coefficients()
            features = self._kernel.times(rows, basis)
            normal = features.T @ features + tuning.penalty * np.eye(basis.shape[1])
            self._coefficients = basis @ np.linalg.solve(normal, features.T @ centred)
        return self

    def _scores(self, X: Any) -> np.ndarray:
        return self._mean + self._kernel.times(check_features(X), self._coefficients)


class TunedKernelRegressor(RegressorMixin, _TunedKernelRidge):
    """Kernel ridge regression, with the width and penalty of least leave-one-out error."""

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to labelled rows."""
        return self._fit_targets(X, np.asarray(y, dtype=np.float64)[:, None])

    def predict(self, X: Any) -> np.ndarray:
        """Predict, within the targets' range widened by a quarter."""
        return within_reach(self._scores(X), self._extremes)[:, 0]


class TunedKernelClassifier(ClassifierMixin, _TunedKernelRidge):
    """`TunedKernelRegressor` on one-hot classes."""

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to labelled rows."""
        self.classes_, codes = np.unique(y, return_inverse=True)
        return self._fit_targets(X, np.eye(len(self.classes_))[codes])

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the positive scores as shares."""
        return as_probabilities(self._scores(X))

    def predict(self, X: Any) -> np.ndarray:
        """Classify rows."""
        return self.classes_[self._scores(X).argmax(axis=1)]
