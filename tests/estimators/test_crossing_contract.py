"""What the regressors, and the learners for crossing manifolds, all promise."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.datasets import make_blobs
from sklearn.utils.estimator_checks import check_estimator

import manifoldgraphs as mg
from manifoldgraphs._learners.default.members import forest
from manifoldgraphs._learners.manifolds import set_search

CLASSIFIERS = [mg.MultiManifoldClassifier, mg.LaplacianRLSClassifier]
REGRESSORS = [mg.MultiManifoldRegressor, mg.LaplacianRLSRegressor, mg.GraphRegressor]
CLUSTERERS = [mg.ConstrainedKMeans, mg.SizeConstrainedSpectralClustering, mg.ManifoldClustering]
learners = pytest.mark.parametrize("Learner", CLASSIFIERS + REGRESSORS)

X, TRUTH = make_blobs(90, centers=[[0, 0], [8, 0]], random_state=0)
X.flags.writeable = False
Y = np.where(np.arange(90) < 12, TRUTH, np.nan)
NEW = X[::9] + 0.1


def outputs(model, rows):
    return model.predict_proba(rows) if is_classifier(model) else model.predict(rows)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("Estimator", CLASSIFIERS + REGRESSORS + CLUSTERERS)
def test_follows_scikit_learns_rules(Estimator, monkeypatch):
    # The checks fit a hundred times; fewer trees and a narrower search run the same code sooner.
    monkeypatch.setattr(forest, "_TREES", 10)
    monkeypatch.setattr(set_search, "_FOLDS", 2)
    monkeypatch.setattr(set_search, "_SET_COUNTS", (2, 4))
    # scikit-learn excuses its own KMeans too. test_size_limits.py has the check up to numbering.
    excused = {"check_sample_weight_equivalence_on_dense_data": "It shuffles the rows."}
    excused = excused if Estimator is mg.ConstrainedKMeans else None
    results = check_estimator(Estimator(), on_skip=None, expected_failed_checks=excused)
    assert {result["status"] for result in results} <= {"passed", "skipped", "xfail"}


@learners
def test_predictions_repeat_the_fit_in_any_batch(Learner):
    model = pickle.loads(pickle.dumps(Learner().fit(X, Y)))
    assert_allclose(model.predict(X), model.transduction_, atol=1e-8)
    assert_allclose(outputs(model, NEW[:1]), outputs(model, NEW)[:1], atol=1e-8)
    assert_array_equal(outputs(Learner(n_jobs=3).fit(X, Y), NEW), outputs(model, NEW))
    assert np.isfinite(outputs(model, [[1e6, -1e6]])).all()
    assert model.score(X, np.where(np.arange(90) > 50, TRUTH, np.nan)) > 0.9


@pytest.mark.slow
@learners
@pytest.mark.parametrize(
    "change",
    [lambda X: X * 1e-8, lambda X: X + 1e9, sparse.csr_array, np.ndarray.tolist],
    ids=["tiny", "offset", "sparse", "lists"],
)
def test_the_form_of_x_does_not_matter(Learner, change):
    expected = outputs(Learner().fit(X, Y), NEW)
    assert_allclose(outputs(Learner().fit(change(X), Y), change(NEW)), expected, atol=1e-4)


@pytest.mark.slow
@learners
def test_wide_sparse_rows_are_learnt(Learner):
    wide = sparse.hstack([X, sparse.csr_array((90, 50_000))], format="csr")
    assert Learner().fit(wide, Y).score(wide, TRUTH) > 0.9


@learners
def test_a_series_is_matched_to_a_frame_by_key(Learner):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(X, index=[f"r{i}" for i in range(90)], columns=["a", "b"])
    model = Learner().fit(frame, pd.Series(Y, frame.index).dropna().iloc[::-1])
    assert_allclose(model.transduction_, Learner().fit(X, Y).transduction_, atol=1e-8)
    node = model.to_graph().nodes["r20"]
    assert (node["prediction"], node["labeled"]) == (model.transduction_[20], False)


@learners
@pytest.mark.parametrize("rows", [X, np.ones((90, 2))], ids=["distinct", "equal"])
def test_one_label_is_predicted_everywhere_and_none_is_an_error(Learner, rows):
    assert_allclose(Learner().fit(rows, {0: 7}).predict(NEW), 7)
    with pytest.raises(ValueError, match="no label at all"):
        Learner().fit(rows, np.full(90, np.nan))


@pytest.mark.parametrize("Classifier", CLASSIFIERS)
@pytest.mark.parametrize(
    ("names", "missing"),
    [(["a", "b"], ""), ([7, 4000], -1), ([False, True], None), ([-1, 1], np.nan), ([1, "b"], None)],
)
def test_classes_come_back_as_given(Classifier, names, missing):
    model = Classifier().fit(X, [names[c] for c in TRUTH[:12]] + [missing] * 78)
    assert model.predict([[0, 0], [8, 0]]).tolist() == names
    assert_allclose(model.predict_proba(NEW).sum(axis=1), 1)


@pytest.mark.parametrize("Regressor", REGRESSORS)
def test_the_units_of_the_targets_do_not_matter(Regressor):
    y = Y + X[:, 1]
    expected = Regressor().fit(X, y).predict(NEW)
    assert_allclose(Regressor().fit(X, 1e-6 * y - 1).predict(NEW), 1e-6 * expected - 1, atol=1e-10)
