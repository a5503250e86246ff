"""Bounds for each cluster, and bounds on total weight."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import manifoldgraphs as mg

X, BLOB = make_blobs([70, 20, 10], centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
WEIGHTS = np.random.default_rng(0).integers(0, 5, 100)


@pytest.mark.parametrize("Clusterer", [mg.ConstrainedKMeans, mg.SizeConstrainedSpectralClustering])
@pytest.mark.parametrize("sizes", [(70, 20, 10), (10, 70, 20), (20, 10, 70)])
def test_each_cluster_keeps_its_number_and_finds_the_blob_of_its_size(Clusterer, sizes):
    labels = Clusterer(3, sizes, np.array(sizes), n_init=2).fit_predict(X)
    assert tuple(np.bincount(labels)) == sizes
    assert adjusted_rand_score(labels, BLOB) == 1


def test_clusters_with_the_same_bounds_are_numbered_by_appearance():
    model = mg.ConstrainedKMeans(3, size_min=[None, 50, None]).fit(X)
    assert_array_equal(model.labels_ == 1, BLOB == 0)
    assert np.argmax(model.labels_ == 0) < np.argmax(model.labels_ == 2)
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("unit", [1, 0.1, 1e-200, 1e200])
def test_bounds_bind_the_total_weight(unit):
    totals = np.array([40, 60, WEIGHTS.sum() - 100])
    model = mg.ConstrainedKMeans(3, totals * unit, totals * unit, n_init=2)
    labels = model.fit_predict(X, sample_weight=WEIGHTS * unit)
    assert_array_equal(np.bincount(labels, WEIGHTS), totals)
    means = [np.average(X, axis=0, weights=WEIGHTS * (labels == c)) for c in range(3)]
    assert_allclose(model.cluster_centers_, means)
    squares = ((X - model.cluster_centers_[labels]) ** 2).sum(axis=1)
    assert model.inertia_ / unit == pytest.approx(WEIGHTS @ squares)


def test_a_weight_is_as_good_as_copies_but_for_the_numbering():
    weighted = mg.ConstrainedKMeans(3).fit(X[::-1], sample_weight=WEIGHTS[::-1])
    repeated = mg.ConstrainedKMeans(3).fit(X.repeat(WEIGHTS, axis=0))
    assert adjusted_rand_score(weighted.predict(X), repeated.predict(X)) == 1
    theirs = KMeans(3, n_init=10, random_state=0).fit(X, sample_weight=WEIGHTS)
    assert_allclose([weighted.inertia_, repeated.inertia_], theirs.inertia_)


def test_a_row_of_no_weight_counts_for_nothing():
    kept, model = WEIGHTS > 0, mg.ConstrainedKMeans(3, 50, n_init=2)
    without = model.fit_predict(X[kept], sample_weight=WEIGHTS[kept])
    labels = model.fit_predict(X, sample_weight=WEIGHTS)
    assert_array_equal(labels[kept], without)
    assert_array_equal(labels[~kept], model.predict(X[~kept]))


@pytest.mark.parametrize("weight", [1, 0.1, 7])
def test_equal_weights_are_solved_as_counts(weight):
    plain = mg.ConstrainedKMeans(3, 30, 35).fit(X)
    model = mg.ConstrainedKMeans(3, 29.5 * weight, 35 * weight).fit(X, sample_weight=[weight] * 100)
    assert_array_equal(model.labels_, plain.labels_)
    assert model.inertia_ == pytest.approx(weight * plain.inertia_)


def test_equal_rows_can_be_parted_by_weight():
    weights = np.arange(1, 41)
    labels = mg.ConstrainedKMeans(4, 205, n_init=1).fit_predict(np.ones((40, 2)), None, weights)
    assert np.bincount(labels, weights).tolist() == [205] * 4


def test_bounds_that_the_search_cannot_meet_are_an_error_and_keep_the_last_fit():
    model = mg.ConstrainedKMeans(2, 4, 5, n_init=2).fit(X[:3], sample_weight=[2, 3, 4])
    before = model.labels_
    with pytest.raises(ValueError, match="None of 2 runs found clusters"):
        model.fit(X[:3], sample_weight=[3, 3, 3.5])
    assert model.labels_ is before


def test_a_table_and_its_weights_go_by_name():
    frame = pd.DataFrame(
        {"size": X[:, 0], "kind": np.array(list("abc"))[BLOB]}, index=range(5, 105)
    )
    weights, model = pd.Series(WEIGHTS, frame.index), mg.ConstrainedKMeans(3, n_init=2)
    assert adjusted_rand_score(model.fit_predict(frame, sample_weight=weights), BLOB) == 1
    inertia = model.inertia_
    assert model.fit(frame, sample_weight=weights[::-1]).inertia_ == inertia
    assert_array_equal(model.predict(frame), model.labels_)
    assert len(model.fit_predict(pd.concat([frame, frame]))) == 200


@pytest.mark.parametrize(
    ("options", "weights", "message"),
    [
        ({"size_min": [1, 2]}, None, "size_min has 2 entries, but n_clusters=3"),
        ({"size_min": [50, 50, 1]}, None, "need 101 rows, but there are 100"),
        ({"size_min": [50, 50, None]}, None, "need 101 rows, but there are 100"),
        ({"size_max": [9, 9, 9]}, None, "hold 27 rows"),
        ({"size_min": [9, 1, 1], "size_max": [8, 99, 99]}, None, "Cluster 0 needs 9 rows"),
        ({"size_max": [50, 50, 1.5]}, None, "size_max must be a whole number"),
        ({"size_min": 70.5}, np.arange(100) % 2 + 1, "211.5 units of weight, but there are 150"),
        ({"size_max": 80}, [90] + [1] * 99, "A row weighs 90, more than size_max=80"),
        ({"size_max": np.nan}, WEIGHTS, "size_max must be a weight"),
        ({}, [1, 1] + [0] * 98, "as many rows of positive weight"),
        ({}, -WEIGHTS, "no negative weight"),
        ({}, WEIGHTS * np.nan, "sample_weight contains NaN"),
        ({}, WEIGHTS[1:], r"must have shape \(100,\)"),
    ],
)
def test_bad_bounds_and_weights_give_their_numbers(options, weights, message):
    with pytest.raises(ValueError, match=message):
        mg.ConstrainedKMeans(3, **options).fit(X, sample_weight=weights)
