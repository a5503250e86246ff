"""The default on rows that lie near flat subspaces, and on rows that do not."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, make_blobs
from sklearn.utils import shuffle

import manifoldgraphs as mg
from tests.conftest import DATA


def first_labels(y, count=2):
    return {int(row): y[row] for value in set(y) for row in np.flatnonzero(y == value)[:count]}


@pytest.mark.parametrize(
    ("dimensions", "options"),
    [
        ((2, 4, 6), {}),
        ((3, 3), {"noise": 0}),
        ((1, 2, 3, 3, 5), {"offset": 0.2}),
        ((4, 4, 4, 4), {"n_columns": 12}),
    ],
)
def test_two_labels_name_a_subspace(make_subspaces, dimensions, options):
    X, y = make_subspaces(dimensions, 500, **options)
    model = mg.GraphClassifier().fit(X[:400], first_labels(y[:400]))
    assert sorted(model.choices_["subspace_dimensions"]) == list(dimensions)
    assert np.mean(model.transduction_ == y[:400]) > 0.98
    assert model.score(X[400:], y[400:]) > 0.97


@pytest.mark.parametrize(("dimensions", "n_columns"), [((1,) * 4, 20), ((4,) * 5, 12)])
def test_the_count_of_crowded_subspaces_is_found(make_subspaces, dimensions, n_columns):
    X, _ = make_subspaces(dimensions, 250, n_columns=n_columns)
    assert mg.ManifoldClustering().fit(X).dimensions_.tolist() == list(dimensions)


def test_a_class_may_be_several_subspaces(make_subspaces):
    X, subspace = make_subspaces((3, 3, 3, 3), 300)
    labels = {row: value % 2 for row, value in first_labels(subspace).items()}
    model = mg.GraphClassifier().fit(X, labels)
    assert len(model.choices_["subspace_dimensions"]) == 4
    assert np.mean(model.transduction_ == subspace % 2) > 0.98


def test_numbers_follow_the_subspaces(make_subspaces):
    X, subspace = make_subspaces((3, 3, 3), 300)
    model = mg.GraphRegressor().fit(X, first_labels(10.0 * subspace, 4))
    assert np.abs(model.transduction_ - 10 * subspace).mean() < 0.5


def test_classes_that_cut_across_the_subspaces_are_left_to_the_others(make_subspaces):
    X, _ = make_subspaces((3, 3), 300)
    y = (X[:, 0] > 0).astype(int)
    model = mg.GraphClassifier().fit(X, first_labels(y, 20))
    assert model.choices_["weights"]["subspaces"] < 0.2
    assert np.mean(model.transduction_ == y) > 0.85


def test_the_answers_are_explained_and_stored(make_subspaces):
    X, y = make_subspaces((3, 3), 220)
    model = mg.GraphClassifier().fit(X[:200], first_labels(y))
    assert mg.explain(model, 150).label == y[150]
    assert mg.explain(model, new=X[210:211])[0].label == y[210]
    assert model.to_frame().groupby("subspace").size().min() > 80
    reopened = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(reopened.predict_proba(X[200:]), model.predict_proba(X[200:]))


@pytest.mark.filterwarnings("ignore:.*(fill|missing|clip)")
@pytest.mark.parametrize("wild", [1e3, 1e300])
def test_a_wild_value_does_not_hide_the_subspaces(make_subspaces, wild):
    X, y = make_subspaces((3, 3), 300)
    X[-1, 0] = wild
    model = mg.GraphClassifier().fit(X, first_labels(y))
    assert model.choices_["subspace_dimensions"] == [3, 3]
    assert model.score(X, y) > 0.98


@pytest.mark.filterwarnings("ignore:.*unreached")
@pytest.mark.parametrize("name", ["1RT2RCR", "cars2B", "truck1"])
def test_two_labels_name_a_motion(name):
    path = DATA / "motions.npz"
    if not path.exists():
        pytest.skip("the motions are not beside this checkout")
    with np.load(path) as arrays:
        X, y = shuffle(arrays[f"{name}_X"], arrays[f"{name}_y"], random_state=0)
    model = mg.GraphClassifier().fit(X, first_labels(y))
    assert np.mean(model.transduction_ == y) > 0.98


@pytest.mark.filterwarnings("ignore:.*unreached")
@pytest.mark.parametrize("kind", ["digits", "table", "blobs", "one flat", "curved", "categories"])
def test_other_data_has_no_subspaces(kind, digits, make_subspaces):
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    if kind == "digits":
        X = digits[0][:300]
    elif kind == "table":
        X = load_breast_cancer().data[:300]
    elif kind == "blobs":
        X, _ = make_blobs(300, 20, random_state=0)
    elif kind == "one flat":
        X, _ = make_subspaces((5,), 300)
    elif kind == "curved":
        X = mg.datasets.make_dollar_sign(300, random_state=0)[0] @ rng.normal(size=(3, 20))
        X += rng.normal(0, 0.01, X.shape)
    else:
        X = np.hstack([np.eye(8)[rng.integers(8, size=300)], rng.normal(size=(300, 3))])
    assert "subspaces" not in mg.GraphClassifier().fit(X, first_labels(y)).choices_["weights"]
