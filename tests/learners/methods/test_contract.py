"""What every line of the table of methods must do."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import make_blobs

import manifoldgraphs as mg
from manifoldgraphs._learners.default.method_table import METHODS


@pytest.mark.parametrize("method", METHODS)
def test_a_method_labels_predicts_explains_and_pickles(method):
    X, truth = make_blobs(150, centers=[[0, 0], [5, 0], [0, 5]], random_state=0)
    model = mg.GraphClassifier(method=method).fit(X, dict(enumerate(truth[:18])))
    model = pickle.loads(pickle.dumps(model))
    assert model.choices_["method"] == method
    assert (model.transduction_ == truth).mean() > 0.9
    assert model.score(X + 0.01, truth) > 0.9
    np.testing.assert_array_equal(model.transduction_[:18], truth[:18])
    np.testing.assert_allclose(model.label_distributions_.sum(axis=1), 1)
    why = mg.explain(model, 99)
    assert why.label == model.transduction_[99] == next(iter(why.class_shares))
    assert sum(why.sources.values()) == pytest.approx(1)
