import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs, make_swiss_roll
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC

import manifoldgraphs as mg
from benchmarks import crossing
from manifoldgraphs._learners.manifolds.set_search import Split, SplitRanker

BLOBS, BLOB = make_blobs(
    [60] * 3, centers=[[0, 0], [30, 0], [0, 30]], shuffle=False, random_state=0
)
SLOPES = np.array([1, -2, 3])[BLOB] * BLOBS[:, 0]


def first_of_each_blob(*counts):
    return np.where(np.arange(180) % 60 < np.repeat(counts, 60), SLOPES, np.nan)


@pytest.mark.slow
@pytest.mark.parametrize("name", crossing.SETS)
def test_the_defaults_halve_the_global_error(name):
    problem = crossing.synthetic(name, seed=0, n_unlabeled=6000)
    split, overall = crossing.multi_manifold(problem), crossing.global_learner(problem)
    assert problem.error(split) < problem.error(overall) / 2


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["outlier", "copies"])
def test_faults_in_the_rows_do_not_hide_the_structure(fault):
    X, truth = mg.datasets.make_surface_helix(600, random_state=0)
    y = np.where(np.arange(600) < 40, truth, -1)
    if fault == "outlier":
        faulty = np.vstack([X, [1e9, 0, 0]]), np.append(y, 0)
    else:
        faulty = np.repeat(X, 6, axis=0), np.repeat(y, 6)
    assert mg.MultiManifoldClassifier().fit(*faulty).score(X, truth) > 0.85


@pytest.mark.slow
def test_digits_gain_from_unlabelled_rows(load_set):
    problem = crossing.digits(*load_set("mnist_test"), (2, 3), seed=0)
    assert problem.error(crossing.multi_manifold(problem)) < 0.03


@pytest.mark.slow
def test_without_structure_it_is_the_global_learner():
    X = np.random.default_rng(0).random((1000, 3))
    y = np.where(np.arange(1000) < 80, X[:, 0] > 0.5, -1)
    model = mg.MultiManifoldClassifier(SVC()).fit(X, y)
    assert model.n_sets_ == 1
    assert model.choices_["evidence"] <= model.choices_["needed_evidence"]
    assert_array_equal(model.predict(X), SVC().fit(X[:80], y[:80]).predict(X))


@pytest.mark.parametrize("graph", [None, mg.KNNAffinity(10)])
def test_each_set_gets_its_own_clone(graph):
    y = first_of_each_blob(8, 8, 8)
    model = mg.MultiManifoldRegressor(LinearRegression(), graph=graph).fit(BLOBS, y)
    assert_array_equal(model.decision_sets_, BLOB)
    assert_allclose([each.coef_[0] for each in model.estimators_], [1, -2, 3])
    assert model.assign([[0, 29], [29, 0]]).tolist() == [2, 1]
    assert model.to_graph().nodes[179]["decision_set"] == 2


def test_sets_with_too_few_labels_get_a_constant_or_the_global_learner():
    y = first_of_each_blob(8, 2, 0)
    model = mg.MultiManifoldRegressor(LinearRegression(), n_sets=3).fit(BLOBS, y)
    _, few, none = model.estimators_
    assert isinstance(few, DummyRegressor)
    assert_allclose(none.coef_, LinearRegression().fit(BLOBS[y == y], y[y == y]).coef_)
    pure = mg.MultiManifoldClassifier(SVC(), n_sets=3).fit(BLOBS, BLOB)
    assert [type(each) for each in pure.estimators_] == [DummyClassifier] * 3


def test_an_estimator_that_refuses_a_small_set_warns():
    model = mg.MultiManifoldRegressor(KNeighborsRegressor(5), n_sets=3)
    with pytest.warns(UserWarning, match="refused the labelled rows of 1 of 3"):
        model.fit(BLOBS, first_of_each_blob(8, 8, 4))
    assert model.predict([[0, 30]])[0] == pytest.approx(SLOPES[120:124].mean())


@pytest.mark.parametrize("n_sets", [3, "auto"])
def test_minimum_counts_hold(n_sets):
    y = first_of_each_blob(12, 12, 1)
    model = mg.MultiManifoldRegressor(n_sets=n_sets, labeled_min=4, unlabeled_min=30).fit(BLOBS, y)
    assert np.bincount(model.decision_sets_[y == y], minlength=model.n_sets_).min() >= 4
    assert np.bincount(model.decision_sets_[y != y], minlength=model.n_sets_).min() >= 30


@pytest.mark.parametrize("routing", ["soft", "nearest"])
def test_a_cover_keeps_the_labelled_rows_and_routes_the_rest(routing):
    X, truth = mg.datasets.make_dollar_sign(1500, random_state=0)
    graph = mg.HellingerAffinity(True)
    model = mg.MultiManifoldRegressor(n_sets=3, graph=graph, routing=routing)
    model.fit(X, np.where(np.arange(1500) < 40, truth, np.nan))
    cover = model.affinity_.cover_
    assert graph.keep is None
    assert set(range(40)) <= set(cover)
    assert_array_equal(model.assign(X), model.decision_sets_)
    assert_allclose(model.predict(X), model.transduction_)
    nearest = model.decision_sets_[cover[cdist(X, X[cover]).argmin(axis=1)]]
    assert (nearest == model.decision_sets_).all() == (routing == "nearest")


def test_a_label_moves_its_node_only_where_the_geometry_is_in_doubt():
    X, nodes = np.arange(20.0)[:, None], np.arange(20)
    sets = (nodes >= 11).astype(int)
    ranker = SplitRanker(X, nodes, X + 50 * (X >= 10))
    for doubt, expected in (0.2, 1), (0.0, 0):
        shares = np.eye(2)[sets]
        shares[10] = 1 - doubt, doubt
        settled = ranker.reassign(Split(None, nodes, sets, np.ones(20), 0.0, shares))
        assert settled.sets.tolist() == [0] * 10 + [expected] + [1] * 9


def test_geodesic_coordinates_unroll_a_set():
    X, angle = make_swiss_roll(1500, random_state=0)
    y = np.where(np.arange(1200) < 15, angle[:1200] ** 2, np.nan)

    def score(geodesic):
        model = mg.MultiManifoldRegressor(LinearRegression(), n_sets=1, geodesic=geodesic)
        return model.fit(X[:1200] + 1e9, y).score(X[1200:] + 1e9, angle[1200:] ** 2)

    assert score(False) < 0.3 < 0.95 < score(True)


def test_geodesic_classifiers_keep_their_classes():
    names = np.where(BLOBS[:, 0] % 30 < 15, "right", "left")
    model = mg.MultiManifoldClassifier(n_sets=3, geodesic=True).fit(BLOBS, names)
    assert all(isinstance(each, Pipeline) for each in model.estimators_)
    assert model.score(BLOBS + 0.01, names) > 0.9


@pytest.mark.slow
def test_a_pipeline_sees_the_frames_columns():
    frame = pytest.importorskip("pandas").DataFrame(BLOBS, columns=["a", "b"])
    learner = make_pipeline(make_column_transformer(("passthrough", ["a"])), LinearRegression())
    model = mg.MultiManifoldRegressor(learner).fit(frame, first_of_each_blob(8, 8, 8))
    assert_allclose(model.predict(frame), SLOPES)


def test_an_unseeded_estimator_repeats():
    model = mg.MultiManifoldRegressor(ExtraTreesRegressor(3), n_sets=3)
    first, second = (model.fit(BLOBS, first_of_each_blob(8, 8, 8)).transduction_ for _ in range(2))
    assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_sets": 0}, "n_sets"),
        ({"n_sets": "best"}, "n_sets"),
        ({"routing": "hard"}, "routing"),
        ({"geodesic": "yes"}, "geodesic"),
        ({"n_sets": 5, "labeled_min": 5}, "need 25 labelled rows, but there are 24"),
        ({"estimator": SVC()}, "must be a scikit-learn regressor"),
        ({"estimator": LinearRegression}, "must be a scikit-learn regressor"),
        ({"graph": "knn"}, "graph must be an affinity"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mg.MultiManifoldRegressor(**options).fit(BLOBS, first_of_each_blob(8, 8, 8))
