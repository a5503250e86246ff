"""The default on manifolds that cross, and on data that has none."""

import pickle

import numpy as np
import pytest
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

import manifoldgraphs as mg

RNG = np.random.default_rng(3)
ALONG, LINE = RNG.uniform(-1, 1, 900), np.arange(900) % 2
ALL = np.c_[ALONG, np.where(LINE, 0.6 * ALONG, -ALONG)] + RNG.normal(0, 0.004, (900, 2))
X, NEW = ALL[:600], ALL[600:]
# All labels lie to the left of the crossing.
LABELS = {int(row): int(LINE[row]) for row in np.flatnonzero(ALONG < -0.3)[:8]}


@pytest.fixture(scope="module")
def model():
    return mg.GraphClassifier().fit(X, LABELS)


def test_labels_pass_straight_through_a_crossing(model):
    assert np.mean(model.transduction_ == LINE[:600]) > 0.98
    assert model.score(NEW, LINE[600:]) > 0.98
    assert model.choices_["expected_accuracy"] > 0.9
    assert model.choices_["weights"]["manifolds"] > 0.9


def test_the_decision_sets_are_reported(model):
    sets = [found for _, found in model.to_graph().nodes(data="decision_set")]
    assert model.choices_["decision_sets"] == 2
    assert adjusted_rand_score(sets, LINE[:600]) > 0.95


def test_a_stored_model_predicts_the_same(model):
    stored = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(stored.predict_proba(NEW), model.predict_proba(NEW))


def test_threads_change_nothing(model):
    other = mg.GraphClassifier(n_jobs=2).fit(X, LABELS)
    np.testing.assert_array_equal(other.label_distributions_, model.label_distributions_)


def test_numbers_jump_between_manifolds():
    truth = np.where(LINE, 5 + ALONG, -ALONG)
    regressor = mg.GraphRegressor().fit(X, dict(enumerate(truth[:20])))
    assert regressor.score(NEW, truth[600:]) > 0.97


def test_classes_that_cut_across_the_manifolds_are_still_learnt():
    side = (ALONG > 0.4).astype(int)
    assert mg.GraphClassifier().fit(X, dict(enumerate(side[:30]))).score(NEW, side[600:]) > 0.93


@pytest.mark.parametrize(
    "rows",
    [
        datasets.make_moons(1000, noise=0.04, random_state=0)[0],
        datasets.make_s_curve(1000, random_state=0)[0],
        datasets.make_blobs(1000, random_state=0)[0],
        np.c_[RNG.normal(size=1000), RNG.integers(3, size=(1000, 3))],
    ],
    ids=["moons", "one sheet", "blobs", "ratings"],
)
def test_data_without_a_crossing_is_left_alone(rows):
    found = mg.GraphClassifier().fit(rows, {0: "a", 1: "b", 2: "a", 3: "b"})
    assert "manifolds" not in found.choices_["weights"]
    assert "decision_set" not in found.to_frame()


def test_the_multi_manifold_classifier_needs_no_more_labels():
    found = mg.MultiManifoldClassifier().fit(X, LABELS)
    assert found.n_sets_ == 2 and found.score(NEW, LINE[600:]) > 0.97


def test_a_campaign_finds_the_crossing():
    assert np.mean(mg.Campaign(X, LABELS).to_frame()["prediction"] == LINE[:600]) > 0.98


def test_an_explanation_names_labels_of_the_rows_own_line(model):
    for row in np.flatnonzero(ALONG[:600] > 0.5)[:4]:
        influence = mg.explain(model, int(row)).sources
        assert sum(part for label, part in influence.items() if LINE[label] == LINE[row]) > 0.9
