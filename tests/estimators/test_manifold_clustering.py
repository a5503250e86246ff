"""The clusterer on each kind of data that it tells apart."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.cluster import SpectralClustering
from sklearn.datasets import make_blobs, make_moons, make_swiss_roll
from sklearn.metrics import adjusted_rand_score

import manifoldgraphs as mg
from tests.storage.other_code import pickled_by_other_code


def make_flats():
    rng = np.random.default_rng(0)
    parts = rng.integers(3, size=500)
    flats = [rng.normal(size=(500, size)) @ rng.normal(size=(size, 30)) for size in (2, 3, 4)]
    return rng.normal(np.choose(parts[:, None], flats), 0.02), parts


# Each graph's rows and true parts, and the parts' dimensions.
CASES = {
    "patches": (*mg.datasets.make_surface_helix(2500, random_state=3), [2, 1]),
    "subspaces": (*make_flats(), [2, 3, 4]),
    "neighbors": (*make_moons(700, noise=0.01, random_state=0), [1, 1]),
}
N_NEW = 200


@pytest.fixture(scope="module", params=CASES)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def model(kind):
    return mg.ManifoldClustering().fit(CASES[kind][0][N_NEW:])


def test_it_finds_the_graph_the_clusters_and_their_dimensions(kind, model):
    _, parts, dimensions = CASES[kind]
    assert model.choices_["graph"] == kind
    assert model.n_clusters_ == len(dimensions)
    assert adjusted_rand_score(parts[N_NEW:], model.labels_) > 0.97
    assert np.mean(model.dimensions_[model.labels_] == np.take(dimensions, parts[N_NEW:])) > 0.99
    assert (np.diff(np.bincount(model.labels_)) <= 0).all()


def test_new_rows_join_their_own_manifold(kind, model):
    X, parts, _ = CASES[kind]
    labels = model.predict(X)
    assert_array_equal(labels[N_NEW:], model.labels_)
    same_part = parts[:N_NEW, None] == parts[N_NEW:]
    assert np.mean((labels[:N_NEW, None] == model.labels_) == same_part) > 0.98


def test_the_count_and_the_threads_change_nothing(kind, model):
    other = mg.ManifoldClustering(model.n_clusters_, n_jobs=2).fit(CASES[kind][0][N_NEW:])
    assert_array_equal(other.labels_, model.labels_)


@pytest.mark.parametrize("dumps", [pickle.dumps, pickled_by_other_code])
def test_a_stored_model_predicts_the_same(kind, model, dumps):
    new = CASES[kind][0][:N_NEW]
    opened = pickle.loads(dumps(model))
    assert_array_equal(opened.dimensions_, model.dimensions_)
    assert_array_equal(opened.predict(new), model.predict(new))


def test_nodes_have_their_manifold_and_its_dimension(model):
    G = model.to_graph()
    assert [manifold for _, manifold in G.nodes(data="manifold")] == model.labels_.tolist()
    dimensions = [dimension for _, dimension in G.nodes(data="dimension")]
    assert np.mean(dimensions == model.dimensions_[model.labels_]) > 0.75


def test_tangents_at_a_crossing_follow_their_own_line():
    along = np.random.default_rng(0).uniform(-1, 1, 400)
    directions = np.tile([[1, 0], [0.6, 0.8]], (200, 1))
    names = [f"r{row}" for row in range(400)]
    model = mg.ManifoldClustering(2).fit(pd.DataFrame(along[:, None] * directions, names))
    G = model.to_graph()
    assert model.to_frame().index.tolist() == names
    for row in np.flatnonzero((abs(along) < 0.06) & (abs(along) > 0.02)):
        (tangent,) = np.asarray(G.nodes[names[row]]["tangent"])
        assert abs(tangent @ directions[row]) > 0.99


def test_noise_does_not_raise_the_dimension_of_a_cluster():
    X, _ = make_moons(3000, noise=0.03, random_state=0)
    assert mg.ManifoldClustering(2).fit(X).dimensions_.tolist() == [1, 1]


def test_it_is_as_good_as_spectral_clustering_on_digits(digits):
    X, y = digits
    peer = SpectralClustering(10, affinity="nearest_neighbors", random_state=0).fit_predict(X)
    ours = mg.ManifoldClustering(10).fit_predict(X)
    assert adjusted_rand_score(y, ours) > adjusted_rand_score(y, peer)


@pytest.mark.parametrize("count", [None, 3])
def test_blobs_of_unequal_density_are_not_taken_for_a_crossing(count):
    centres = [[0, 0], [8, 0], [8, 8]]
    X, y = make_blobs([500, 60, 60], centers=centres, cluster_std=[0.3, 1, 1], random_state=0)
    assert adjusted_rand_score(y, mg.ManifoldClustering(count).fit_predict(X)) > 0.99


def test_one_manifold_is_one_cluster():
    model = mg.ManifoldClustering().fit(make_swiss_roll(1500, random_state=0)[0])
    assert model.dimensions_.tolist() == [2]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_spare_components_join_the_nearest_cluster(form):
    X, y = make_blobs([100, 100, 30], centers=[[0, 0], [100, 0], [130, 0]], random_state=0)
    assert adjusted_rand_score(y > 0, mg.ManifoldClustering(2).fit_predict(form(X))) == 1


def test_equal_rows_share_a_cluster_and_count_once():
    X = np.repeat([[0, 0], [1, 0], [5, 5]], [5, 4, 3], axis=0)
    assert mg.ManifoldClustering(3).fit_predict(X).tolist() == [0] * 5 + [1] * 4 + [2] * 3
    assert mg.ManifoldClustering().fit(X[:5]).dimensions_.tolist() == [0]
    with pytest.raises(ValueError, match="4 clusters need as many distinct rows, but X has 3"):
        mg.ManifoldClustering(4).fit(X)


@pytest.mark.parametrize("count", [0, 2.5, "auto"])
def test_a_bad_count_is_refused(count):
    with pytest.raises(ValueError, match="n_clusters must be a whole number"):
        mg.ManifoldClustering(count).fit(np.eye(4))
