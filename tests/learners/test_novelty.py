import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import pairwise_distances_argmin_min, roc_auc_score
from sklearn.preprocessing import normalize

import manifoldgraphs as mg
from manifoldgraphs._learners.coordinates import View
from manifoldgraphs._learners.novelty import Landmarks
from manifoldgraphs._utils.blocks import Runner

METHODS = ["auto", "lgc", "poisson"]


@pytest.mark.parametrize("method", METHODS)
def test_rows_outside_the_kept_axes_are_novel_and_unsure(method):
    rng = np.random.default_rng(0)
    points, y = make_blobs(700, 25, centers=6, center_box=(-2, 2), random_state=0)
    X = normalize(points @ rng.normal(size=(25, 200)) + rng.normal(size=(700, 200)))
    model = mg.GraphClassifier(method=method).fit(X[:600], dict(enumerate(y[:60])))
    off_topic = normalize(rng.normal(size=(100, 200)))
    assert model.predict_novelty(off_topic).min() > 0.9
    assert model.predict_proba(off_topic).max() < 0.35
    assert (model.predict_novelty(X[600:]) > 0.5).mean() < 0.05


@pytest.mark.parametrize("method", METHODS)
def test_an_unseen_category_is_novel(method):
    y, sizes = np.arange(300) % 3, np.random.default_rng(0).random(300)
    X = pd.DataFrame({"kind": np.array(["ash", "elm", "oak"])[y], "size": sizes})
    model = mg.GraphClassifier(method=method).fit(X, dict(enumerate(y[:30])))
    new = pd.DataFrame({"kind": ["yew", "elm"], "size": 0.5})
    assert model.predict_novelty(new).round().tolist() == [1, 0]
    unseen, seen = model.predict_proba(new).max(axis=1)
    assert unseen < 0.6 < 0.9 < seen


def test_a_far_row_keeps_its_likeliest_class_under_a_named_method():
    model = mg.GraphClassifier(mg.KNNAffinity(3), method="gfhf")
    model.fit(np.r_[0:10, 20:30][:, None], {0: "low", 19: "high"})
    assert model.predict([[-1e4], [1e4]]).tolist() == ["low", "high"]
    assert model.predict_proba([[-1e4], [1e4]]).max() < 0.51


@pytest.mark.parametrize("method", METHODS)
def test_rows_that_drift_from_all_labels_are_novel(method):
    rng, y = np.random.default_rng(1), np.arange(1500) % 2
    X = rng.normal(size=(1500, 4)) + np.c_[3 * y, np.linspace(0, 15, 1500), np.zeros((1500, 2))]
    model = mg.GraphClassifier(method=method).fit(X, dict(enumerate(y[:60])))
    assert model.novelty_[-500:].mean() > 0.8 and model.novelty_[60:150].mean() < 0.2


def test_a_class_at_the_centre_and_the_far_end_of_a_curve_are_not_novel():
    X, y = make_blobs(600, centers=[[-9, 0], [0, 0], [9, 0]], random_state=0)
    model = mg.GraphClassifier(method="lgc").fit(X, dict(enumerate(y[:30])))
    assert (model.novelty_[y == 1] > 0.5).mean() < 0.15
    X, y = make_moons(600, noise=0.05, random_state=0)
    tips = {int(X[:, 0].argmin()): 0, int(X[:, 0].argmax()): 1}
    assert mg.GraphClassifier(method="lgc").fit(X, tips).novelty_.max() < 0.5


def test_the_distances_equal_a_plain_search():
    points, smoothed = np.random.default_rng(0).normal(size=(2, 200, 6)).astype(np.float32)
    view, codes = View(points, points, smoothed), 2 * (np.arange(30) % 3)
    landmarks = Landmarks.of(view, np.arange(30), codes)
    found = landmarks.distances(view, Runner(1))

    directions = normalize(np.c_[smoothed, np.full(200, np.sqrt(np.mean(smoothed**2)))])
    means = normalize([directions[:30][codes == code].mean(axis=0) for code in (0, 2, 4)])
    to_labels, to_means = cdist(directions, directions[:30]), cdist(directions, means)
    np.testing.assert_allclose(found.angles, np.c_[to_labels.min(1), to_means.min(1)], atol=4e-3)
    np.testing.assert_allclose(found.to_label, cdist(points, points[:30]).min(axis=1), atol=1e-5)
    assert landmarks.spacing() == pytest.approx(np.sort(to_labels[:30])[:, 1].max(), abs=1e-4)


def test_scattered_rows_of_no_class_are_found_as_well_as_by_the_nearest_label():
    rng = np.random.default_rng(0)
    y = np.where(rng.random(1500) < 0.05, -1, np.arange(1500) % 20)
    is_stray = y < 0
    # A stray row lies by a class, and differs from it in a direction of its own.
    X = rng.normal(size=(20, 100))[np.arange(1500) % 20]
    X = normalize(X + np.where(is_stray, 1.25, 1)[:, None] * rng.normal(size=(1500, 100)))
    labeled = np.flatnonzero(~is_stray)[:100]
    model = mg.GraphClassifier().fit(X[:1000], dict(zip(labeled, y[labeled], strict=True)))
    found = np.append(model.novelty_, model.predict_novelty(X[1000:]))
    _, distances = pairwise_distances_argmin_min(X, X[labeled])
    for rows in slice(labeled[-1] + 1, 1000), slice(1000, None):
        by_distance = roc_auc_score(is_stray[rows], distances[rows])
        assert roc_auc_score(is_stray[rows], found[rows]) >= by_distance > 0.7
