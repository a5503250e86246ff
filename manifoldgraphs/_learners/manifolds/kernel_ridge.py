"""Gaussian kernel ridge regression that tunes itself: the default learner of a decision set.

The leave-one-out error has a closed form (Rifkin and Lippert, 2007). Many rows are fitted through
a sample of landmarks, by Nystroem's method (Williams and Seeger, 2001).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics.pairwise import euclidean_distances

from ..._graph.space import SAMPLE_ROWS, Space, inliers, sample_rows
from ..._inputs.features import check_features
from ..._inputs.types import Matrix, RowsLike
from ..._utils.blocks import one_blas_thread, row_blocks

TUNING_ROWS = 300  # Each sharpness costs a decomposition that is cubic in these rows.
_LANDMARKS = 1000  # The final solve is cubic in the landmarks.
_SHARPNESSES = (1 / 16, 1 / 4, 1, 2, 4, 8, 16, 32)  # From nearly linear to nearest neighbours.
_PENALTIES = np.logspace(-6, 0, 7)  # From interpolation to heavy noise.
_OVERSHOOT = 0.25  # A few targets do not show the whole range, so it is widened by this share.
_FAR = 100  # An outlier is so many times the median away. Distances between clusters must count.
_SMALL_WORK = 10**6  # With fewer operations, scikit-learn's checks cost more than the distances.


def _squared_distances(points: Matrix, others: Matrix) -> np.ndarray:
    if sparse.issparse(others) or points.size * len(others) > _SMALL_WORK:
        return euclidean_distances(points, others, squared=True)
    return cdist(points, others, "sqeuclidean")


def typical_square(squares: np.ndarray) -> float:
    """The mean of some squared distances without their outliers, or 1 if that is zero."""
    return float(squares[inliers(squares, 0.5, _FAR)].mean()) or 1.0


def gaussian(squares: np.ndarray, gamma: float) -> np.ndarray:
    """The kernel at some squared distances. Its constant term stands for an intercept."""
    return np.exp(-gamma * squares) + 1


@dataclass(frozen=True)
class GaussianKernel:
    """The `gaussian` kernel between any rows and some landmarks."""

    space: Space
    landmarks: Matrix
    gamma: float

    @classmethod
    def on_sample(cls, X: Matrix, n_landmarks: int, sharpness: float, seed: int = 0) -> Self:
        """A kernel whose gamma is `sharpness` over the landmarks' mean squared distance."""
        n_rows = X.shape[0]
        sample = X[sample_rows(n_rows, SAMPLE_ROWS)].astype(np.float64)
        space = Space.fit(sample, "euclidean", 1)
        landmarks = space.transform(X[sample_rows(n_rows, n_landmarks, seed)])
        typical = typical_square(_squared_distances(landmarks, landmarks))
        return cls(space, landmarks, sharpness / typical)

    def squares(self, X: Matrix) -> np.ndarray:
        """Squared distances from the rows to the landmarks."""
        return _squared_distances(self.space.transform(X), self.landmarks)

    def times(self, X: Matrix, coefficients: np.ndarray) -> np.ndarray:
        """The kernel between rows and landmarks, times `coefficients`, a block at a time."""
        cells_per_row = len(coefficients)
        if not sparse.issparse(X):
            cells_per_row += X.shape[1]
        products = []
        for block in row_blocks(X.shape[0], cells_per_row):
            products.append(gaussian(self.squares(X[block]), self.gamma) @ coefficients)
        return np.concatenate(products)

    def orthonormal_coefficients(self) -> np.ndarray:
        """Coefficients of functions that are orthonormal under the kernel: Nystroem's features."""
        gram = gaussian(_squared_distances(self.landmarks, self.landmarks), self.gamma)
        values, vectors = linalg.eigh(gram)
        kept = values > 1e-12 * values[-1]
        return vectors[:, kept] / np.sqrt(values[kept])


class Tuning(NamedTuple):
    """A kernel width and a penalty for some rows, and the fit that they give."""

    sharpness: float
    penalty: float
    coefficients: np.ndarray
    left_out: np.ndarray
    """Each row's prediction by the other rows."""
    error: float


def tune(squares: np.ndarray, targets: np.ndarray) -> Tuning:
    """The fit with the least leave-one-out error, for centred `targets`."""
    typical = typical_square(squares)
    tunings = []
    for sharpness in _SHARPNESSES:
        # One eigendecomposition serves all penalties, which run along the first axis below.
        values, vectors = np.linalg.eigh(gaussian(squares, sharpness / typical))
        inverse_values = 1 / (np.maximum(values, 0)[:, None] + _PENALTIES)
        coefficients = vectors @ (inverse_values.T[:, :, None] * (vectors.T @ targets))
        inverse_diagonals = (vectors**2 @ inverse_values).T
        residuals = coefficients / inverse_diagonals[:, :, None]

        errors = (residuals**2).sum(axis=(1, 2))
        best = int(errors.argmin())
        left_out = targets - residuals[best]
        tuning = Tuning(sharpness, _PENALTIES[best], coefficients[best], left_out, errors[best])
        tunings.append(tuning)
    return min(tunings, key=lambda tuning: tuning.error)


def clip_to_range(predictions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Clip to the targets' range, widened a little, since a kernel extrapolates wildly."""
    low = targets.min(axis=0)
    high = targets.max(axis=0)
    margin = _OVERSHOOT * (high - low)
    return np.clip(predictions, low - margin, high + margin)


def as_probabilities(scores: np.ndarray) -> np.ndarray:
    """Least-squares scores for one-hot targets, as rows of shares."""
    shares = np.maximum(scores, 0) + 1e-12
    return shares / shares.sum(axis=1, keepdims=True)


class _TunedKernelRidge(BaseEstimator):
    def _fit_targets(self, X: RowsLike, targets: np.ndarray) -> Self:
        rows = check_features(X)
        self._mean = targets.mean(axis=0)
        self._extremes = np.array([targets.min(axis=0), targets.max(axis=0)])
        centred = targets - self._mean

        sample = sample_rows(len(targets), TUNING_ROWS)
        with one_blas_thread():
            kernel = GaussianKernel.on_sample(rows[sample], TUNING_ROWS, 1.0)
            tuning = tune(kernel.squares(rows[sample]), centred[sample])
            self.sharpness_ = tuning.sharpness
            self.penalty_ = tuning.penalty
            if len(sample) == len(targets):
                self._kernel = replace(kernel, gamma=kernel.gamma * tuning.sharpness)
                self._coefficients = tuning.coefficients
            else:
                self._fit_through_landmarks(rows, centred)
        return self

    def _fit_through_landmarks(self, rows: Matrix, targets: np.ndarray) -> None:
        self._kernel = GaussianKernel.on_sample(rows, _LANDMARKS, self.sharpness_)
        basis = self._kernel.orthonormal_coefficients()
        features = self._kernel.times(rows, basis)
        normal_matrix = features.T @ features + self.penalty_ * np.eye(basis.shape[1])
        self._coefficients = basis @ np.linalg.solve(normal_matrix, features.T @ targets)

    def _scores(self, X: RowsLike) -> np.ndarray:
        return self._mean + self._kernel.times(check_features(X), self._coefficients)


class TunedKernelRegressor(RegressorMixin, _TunedKernelRidge):
    """Kernel ridge regression, with the width and penalty of least leave-one-out error."""

    def fit(self, X: RowsLike, y: ArrayLike) -> Self:
        """Fit to labelled rows."""
        return self._fit_targets(X, np.asarray(y, dtype=np.float64)[:, None])

    def predict(self, X: RowsLike) -> np.ndarray:
        """Predict, within the targets' range widened by a quarter."""
        return clip_to_range(self._scores(X), self._extremes)[:, 0]


class TunedKernelClassifier(ClassifierMixin, _TunedKernelRidge):
    """`TunedKernelRegressor` on one-hot classes."""

    def fit(self, X: RowsLike, y: ArrayLike) -> Self:
        """Fit to labelled rows."""
        self.classes_, codes = np.unique(y, return_inverse=True)
        return self._fit_targets(X, np.eye(len(self.classes_))[codes])

    def predict_proba(self, X: RowsLike) -> np.ndarray:
        """Give the positive scores as shares."""
        return as_probabilities(self._scores(X))

    def predict(self, X: RowsLike) -> np.ndarray:
        """Classify rows."""
        return self.classes_[self._scores(X).argmax(axis=1)]


def losses(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each row's absolute error if there is one column, or else 1 where its class is wrong."""
    if targets.shape[1] == 1:
        return abs(outputs - targets)[:, 0]
    is_wrong = outputs.argmax(axis=1) != targets.argmax(axis=1)
    return is_wrong.astype(np.float64)
