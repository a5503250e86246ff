import numpy as np
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from manifoldgraphs._learners.manifolds.kernel_ridge import TunedKernelRegressor, tune

X = np.random.default_rng(0).random((1500, 2))
Y = np.sin(6 * X[:, 0]) + X[:, 1]


def test_the_closed_form_matches_leaving_each_row_out():
    squares = cdist(X[:20], X[:20], "sqeuclidean")
    tuning = tune(squares, Y[:20, None])
    kernel = np.exp(-tuning.sharpness * squares / squares.mean()) + 1
    reference = KernelRidge(alpha=tuning.penalty, kernel="precomputed")
    expected = cross_val_predict(reference, kernel, Y[:20], cv=LeaveOneOut())
    assert_allclose(tuning.left_out[:, 0], expected, atol=1e-6)


def test_many_rows_are_fitted_through_landmarks():
    assert TunedKernelRegressor().fit(X[:1200], Y[:1200]).score(X[1200:], Y[1200:]) > 0.9999


def test_it_does_not_extrapolate_far():
    line = np.linspace(0, 1, 10)
    assert TunedKernelRegressor().fit(line[:, None], line).predict([[2]])[0] == 1.25
