import numpy as np
import pytest

import manifoldgraphs as mg


@pytest.mark.parametrize(
    "estimator", [mg.GraphRegressor, mg.LaplacianRLSRegressor, mg.LaplacianRLSClassifier]
)
def test_unreached_rows_follow_the_nearest_reached(estimator):
    with pytest.warns(UserWarning, match="2 of 6 rows are unreached"):
        model = estimator(mg.KNNAffinity(1)).fit([[0], [1], [10], [11], [90], [91]], {0: 0, 2: 1})
    assert model.transduction_ == pytest.approx([0, 0, 1, 1, 1, 1], abs=0.01)
    assert model.reached_.tolist() == [True] * 4 + [False] * 2


@pytest.mark.parametrize("estimator", [mg.GraphRegressor, mg.LaplacianRLSRegressor])
def test_copies_of_a_row_average_their_targets(estimator):
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(1600, 2))
    truth = X.sum(axis=1)
    y = np.where(np.arange(1600) < 800, truth + rng.normal(size=1600), np.nan)
    model = estimator().fit(X, y)
    for predicted in model.transduction_, model.predict(X):
        assert np.std((predicted - truth)[800:]) < 0.3


def test_a_model_that_ignores_x_says_so():
    with pytest.warns(UserWarning, match="2 targets are too few"):
        mg.MultiManifoldRegressor().fit(np.arange(200.0)[:, None], {0: 0, 199: 100})


def test_one_class_taking_all_rows_warns():
    X = np.r_[np.linspace(0, 1, 99), 1.02, 1.03][:, None]
    with pytest.warns(UserWarning, match="One class takes"):
        mg.LaplacianRLSClassifier().fit(X, {0: "a", 97: "a", 99: "b", 100: "b"})
