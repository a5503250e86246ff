import pickle

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs, make_moons

import manifoldgraphs as mg
from benchmarks.protocol import draw_labels, error
from manifoldgraphs._learners.default import coarse, multilevel


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(multilevel, "WHOLE_ROWS", 500)
    monkeypatch.setattr(coarse, "_MOST_GROUPS", 700)


def blobs():
    X, y = make_blobs(1500, 6, centers=5, cluster_std=2.5, random_state=0)
    return X, y, draw_labels(y, 5, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "X, y", [load_digits(return_X_y=True), make_moons(2000, noise=0.08, random_state=0)]
)
def test_it_is_about_as_right_as_a_fit_on_all_rows(X, y, request):
    draws = [draw_labels(y, 5, seed) for seed in range(4)]

    def fitted():
        model = mg.GraphClassifier().fit(X, draws[0])
        return model.choices_, np.mean([error(model.refit(g).transduction_, y, g) for g in draws])

    whole, whole_error = fitted()
    request.getfixturevalue("small_limits")
    reduced, reduced_error = fitted()
    assert "groups" not in whole and reduced["groups"] <= 700
    assert reduced_error <= whole_error + 2


def test_many_labels_take_the_groups_sooner_and_lose_little(monkeypatch):
    X, y, few = blobs()
    many = draw_labels(y, 50, 0)
    whole = mg.GraphClassifier().fit(X, many)
    monkeypatch.setattr(multilevel, "WHOLE_ROWS", 2000)
    monkeypatch.setattr(coarse, "_MOST_GROUPS", 700)
    model = mg.GraphClassifier().fit(X, many)
    assert "groups" in model.choices_ and "groups" not in whole.choices_
    assert np.mean(model.transduction_ == whole.transduction_) > 0.98
    assert "groups" not in model.refit(few).choices_


@pytest.mark.usefixtures("small_limits")
class TestCoarse:
    def test_the_groups_weights_are_sums_of_their_rows(self):
        X, _, given = blobs()
        prediction = mg.GraphClassifier().fit(X, given)._prediction
        members = np.eye(prediction.choices["groups"])[prediction.coarse.groups]
        expected = members.T @ prediction.graph.weights.toarray() @ members
        np.testing.assert_allclose(prediction.coarse.weights.toarray(), expected)

    def test_the_probabilities_are_made_on_first_use_and_agree_with_the_frame(self):
        X, _, given = blobs()
        model = mg.GraphClassifier().fit(X, given)
        frame = model.to_frame()
        assert "values" not in vars(model._prediction)
        values, labeled = model.label_distributions_, given >= 0
        np.testing.assert_allclose(values.sum(axis=1), 1)
        np.testing.assert_array_equal(values.argmax(axis=1), frame["prediction"])
        np.testing.assert_allclose(values.max(axis=1), frame["confidence"])
        np.testing.assert_array_equal(values[labeled, given[labeled]], 1)
        np.testing.assert_allclose(model.predict_proba(X[:200]), values[:200])
        np.testing.assert_allclose(model.predict_novelty(X[:200]), model.novelty_[:200])

    def test_inner_rows_get_the_class_that_the_slow_way_gives(self):
        X, _, given = blobs()
        prediction = mg.GraphClassifier().fit(X, given)._prediction
        rows = np.flatnonzero(prediction.is_inner)
        assert len(rows) > 500
        assert np.sum(prediction._as_new(rows).values.argmax(axis=1) != prediction.codes[rows]) <= 1

    def test_new_rows_are_as_right_as_fitted_ones(self):
        X, y = make_blobs(3000, 6, centers=5, cluster_std=2.5, random_state=0)
        given = draw_labels(y[:1500], 5, 0)
        model = mg.GraphClassifier().fit(X[:1500], given)
        fitted = error(model.transduction_, y[:1500], given)
        assert 100 * (1 - model.score(X[1500:], y[1500:])) <= fitted + 1

    def test_copies_agree_and_take_a_given_label(self):
        X, _, given = blobs()
        given[0] = (mg.GraphClassifier().fit(X, given).transduction_[0] + 1) % 5
        model = mg.GraphClassifier().fit(np.vstack([X, X[:300]]), np.append(given, [-1] * 300))
        assert model.transduction_[1500] == given[0]
        values = model.label_distributions_
        np.testing.assert_allclose(values[1500:], values[:300])

    def test_rows_of_zeros_are_unsure(self):
        X, _, given = blobs()
        X, given = np.vstack([X, np.zeros((3, 6))]), np.append(given, [-1] * 3)
        with pytest.warns(UserWarning, match="3 of 1503 rows are unreached"):
            model = mg.GraphClassifier(mg.AdaptiveAffinity(metric="cosine")).fit(X, given)
        np.testing.assert_allclose(model.label_distributions_[-3:], 0.2)

    def test_a_far_group_without_a_label_is_flagged_and_unsure(self):
        X, _, given = blobs()
        X, given = np.vstack([X, X[:100] / 4 + 200]), np.append(given, [-1] * 100)
        with pytest.warns(UserWarning, match="100 of 1600 rows are unreached"):
            frame = mg.GraphClassifier().fit(X, given).to_frame()
        assert not frame["reached"][1500:].any() and frame["reached"][:1500].all()
        assert frame["confidence"][1500:].max() < 0.5
        assert frame["novelty"][1500:].min() > frame["novelty"][:1500].quantile(0.9)

    def test_explanations_add_up_to_the_answer(self):
        X, _, given = blobs()
        model = mg.GraphClassifier().fit(X, given)
        prediction, codes = model._prediction, given[given >= 0]
        for kind in prediction.is_inner, ~prediction.is_inner & (given < 0):
            row = int(np.flatnonzero(kind)[0])
            parts = prediction.learner.explain(prediction, np.array([row])).shares[0]
            np.testing.assert_allclose(np.bincount(codes, parts), prediction.values[row], atol=1e-9)
            assert mg.explain(model, row).label == model.transduction_[row]
        new = X[:1] + 0.1
        assert mg.explain(model, new=new)[0].label == model.predict(new)[0]

    def test_threads_refit_and_pickling_change_nothing(self):
        X, y, given = blobs()
        one = mg.GraphClassifier(n_jobs=1).fit(X, given)
        two = mg.GraphClassifier(n_jobs=2).fit(X, draw_labels(y, 2, 1)).refit(given)
        for other in two, pickle.loads(pickle.dumps(one)):
            np.testing.assert_array_equal(other.label_distributions_, one.label_distributions_)
            np.testing.assert_array_equal(
                other.predict_proba(X[:9] + 1), one.predict_proba(X[:9] + 1)
            )

    def test_inspection_takes_it(self):
        X, _, given = blobs()
        wrong = np.flatnonzero(given >= 0)[0]
        given[wrong] = (given[wrong] + 2) % 5
        model = mg.GraphClassifier().fit(X, given)
        assert wrong in list(mg.suspect_labels(model))
        assert (given[mg.suggest_labels(model, 5)] < 0).all()
        assert "1,500" in str(mg.summary(model))
