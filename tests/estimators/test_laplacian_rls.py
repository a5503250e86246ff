import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import manifoldgraphs as mg


@pytest.mark.parametrize(("intrinsic", "ambient"), [(0.1, 1e-8), (1, 0.01), (1e-3, 1), (0, 0.5)])
def test_matches_the_dense_representer_solution(intrinsic, ambient):
    rng = np.random.default_rng(0)
    X = 5 * rng.random((60, 2))
    labeled = np.arange(60) < 15
    y = np.where(labeled, np.sin(X[:, 0]) + 3, np.nan)
    model = mg.LaplacianRLSRegressor(
        mg.KNNAffinity(), intrinsic=intrinsic, ambient=ambient, bandwidth=1.5, ridge=0.1
    ).fit(X, y)
    W = model.affinity_.adjacency_.toarray()
    L = (np.diag(W.sum(axis=1)) - W) / W.sum(axis=1).mean()
    K = (np.exp(-cdist(X, X, "sqeuclidean") / (2 * 1.5**2)) + 1) / 0.1 + np.eye(60)
    mean = np.nanmean(y)
    system = (np.diag(labeled) + intrinsic * L) @ K + ambient * np.eye(60)
    expected = mean + K @ np.linalg.solve(system, np.nan_to_num(y - mean))
    assert_allclose(model.transduction_, expected, atol=1e-5)
    assert model.choices_["bandwidth"] == pytest.approx(1.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("Learner", "make"),
    [
        (mg.LaplacianRLSRegressor, mg.datasets.make_dollar_sign),
        (mg.LaplacianRLSClassifier, mg.datasets.make_surface_helix),
    ],
)
def test_the_hellinger_graph_halves_the_error_of_the_knn_graph(Learner, make):
    X, truth = make(7000, random_state=0)
    y = np.where(np.arange(6000) < 80, truth[:6000], np.nan)
    hellinger, knn = (
        1 - Learner(graph).fit(X[:6000], y).score(X[6000:], truth[6000:])
        for graph in (mg.HellingerAffinity(), mg.KNNAffinity())
    )
    assert hellinger < knn / 2


def test_the_graph_is_dropped_where_it_clearly_harms():
    X = np.random.default_rng(0).normal(size=(500, 5))
    model = mg.LaplacianRLSRegressor().fit(X, np.where(np.arange(500) < 50, X[:, 0], np.nan))
    assert model.choices_["intrinsic"] == 0
    assert model.score(X + 0.1, X[:, 0] + 0.1) > 0.95


@pytest.mark.parametrize("name", ["intrinsic", "ambient", "bandwidth", "ridge", "n_landmarks"])
@pytest.mark.parametrize("value", [-1, "big"])
def test_bad_options_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        mg.LaplacianRLSRegressor(**{name: value}).fit([[0], [1]], [0, 1])
