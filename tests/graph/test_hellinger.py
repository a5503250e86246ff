import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import ortho_group
from sklearn.utils.estimator_checks import check_estimator

import manifoldgraphs as mg
from manifoldgraphs._graph import gaussians

X, PART = mg.datasets.make_surface_helix(400, random_state=0)


def weights(rows, **options):
    return mg.HellingerAffinity(**options).fit(rows).adjacency_.toarray()


def test_matches_the_posters_formulas(monkeypatch):
    monkeypatch.setattr(gaussians, "predictive_blur", lambda offsets: 0)
    rows = np.random.default_rng(0).normal(size=(60, 3))
    order = cdist(rows, rows).argsort(axis=1)
    plain = [np.cov(rows[near[:10]].T) for near in order]
    S = plain + 0.05 * np.median([np.trace(each) for each in plain]) * np.eye(3)
    det, expected = np.linalg.det, np.zeros((60, 60))
    for i in range(60):
        lengths = cdist(rows[[i]], rows, "mahalanobis", VI=np.linalg.inv(plain[i]))[0]
        for j in lengths.argsort()[1:6]:
            squared = 1 - 2**1.5 * (det(S[i]) * det(S[j])) ** 0.25 / det(S[i] + S[j]) ** 0.5
            expected[i, j] = expected[j, i] = np.exp(-squared / (2 * 0.2**2))
    found = weights(rows, n_local=10, n_neighbors=5, sigma=0.2, ridge=0.05, robust=False)
    assert_allclose(found, expected, atol=1e-9)


@settings(max_examples=8)
@given(st.integers(0, 100), st.sampled_from([3, 8, 120]), st.floats(-8, 8), st.booleans())
def test_units_rotation_and_spare_dimensions_do_not_matter(seed, n_features, power, cover):
    turned = (X @ ortho_group.rvs(n_features, random_state=seed)[:3] + 50) * 10**power
    assert_allclose(weights(turned, cover=cover), weights(X, cover=cover), atol=1e-6)


@pytest.mark.parametrize("convert", [np.float32, np.asfortranarray, sparse.csr_array, np.uint8])
def test_the_type_of_x_does_not_matter(convert):
    whole = np.round(25 * X + 100)
    assert_allclose(weights(convert(whole)), weights(whole), atol=1e-9)


def test_far_less_weight_crosses_than_in_a_knn_graph():
    rows, _, sets = mg.datasets.make_dollar_sign(4000, return_sets=True, random_state=0)

    def crossing(affinity):
        edges = affinity.fit(rows).adjacency_.tocoo()
        return edges.data[sets[edges.row] != sets[edges.col]].sum() / edges.data.sum()

    assert crossing(mg.HellingerAffinity()) < crossing(mg.KNNAffinity(16)) / 3


def test_a_cover_keeps_the_asked_rows_and_hangs_the_rest_on_it():
    affinity = mg.HellingerAffinity(True, keep=np.arange(400) < 10).fit(X)
    assert set(range(10)) <= set(affinity.cover_)
    assert len(affinity.cover_) < 100
    outside = affinity.adjacency_[np.setdiff1d(np.arange(400), affinity.cover_)]
    assert (np.diff(outside.indptr) == 1).all()
    assert np.isin(outside.indices, affinity.cover_).all()


@pytest.mark.parametrize("count", [2, 5, 12])
def test_every_row_is_in_the_cover_or_a_near_neighbour_of_it(count):
    cover = mg.HellingerAffinity(count, random_state=count).fit(X).cover_
    nearest = cdist(X[cover], X).argsort(axis=1)[:, : count + 1]
    assert len(np.unique(nearest)) == len(X)
    assert len(cover) < 0.6 * len(X)


def test_no_row_hangs_on_an_empty_one():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=[*"abc"])
    table.iloc[0] = np.nan  # Its gaps are filled with the medians, amid the other rows.
    affinity = mg.HellingerAffinity(True, keep=[0]).fit(table)
    degrees = affinity.adjacency_.sum(axis=1)
    assert degrees[0] == 0
    assert degrees[1:].min() > 0
    new_edges = affinity.extend(table[1:] / 10).toarray()
    assert not new_edges[:, 0].any()
    assert_allclose(new_edges.sum(axis=1), 1)


def test_new_rows_go_to_their_own_manifold_more_often_than_to_the_nearest_rows():
    rows, _, sets = mg.datasets.make_surface_sphere(3000, return_sets=True, random_state=0)
    affinity = mg.HellingerAffinity().fit(rows[:2000])
    wrong = ((affinity.extend(rows[2000:]) @ sets[:2000] > 0.5) != sets[2000:]).sum()
    assert wrong < (sets[cdist(rows[2000:], rows[:2000]).argmin(axis=1)] != sets[2000:]).sum() / 2
    assert_array_equal(affinity.extend(rows[:5]).toarray(), np.eye(5, 2000))
    assert affinity.extend([[1e12, 0, 0]]).sum() == pytest.approx(1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cover", [False, True])
@pytest.mark.parametrize(
    "rows",
    [
        np.zeros((1, 2)),
        np.eye(2),
        np.ones((15, 3)),
        np.repeat(X[:20], 15, axis=0),
        np.arange(50)[:, None],
        np.indices((9, 9)).reshape(2, -1).T,
        sparse.random(80, 50_000, density=0.002, random_state=0, format="csr"),
    ],
    ids=["one", "two", "equal", "repeated", "line", "lattice", "wide and sparse"],
)
def test_degenerate_rows_give_a_sound_graph(rows, cover):
    W = weights(rows, cover=cover)
    assert np.isfinite(W).all()
    assert_array_equal(W, W.T)
    assert not W.diagonal().any()
    assert len(W) == 1 or W.any(axis=1).all()


def test_threads_do_not_change_the_graph(digits):
    assert_array_equal(weights(digits[0][:500], n_jobs=1), weights(digits[0][:500], n_jobs=3))


def test_useless_weights_and_clamped_counts_warn(digits):
    with pytest.warns(UserWarning, match="nearly 1"):
        weights(digits[0][:200], ridge=1e-9)
    with pytest.warns(UserWarning, match="Raise sigma"):
        weights(digits[0][:200], sigma=1e-9, n_local=5)
    for name in "n_local", "n_neighbors":
        with pytest.warns(UserWarning, match=f"{name}=50"):
            weights(X[:20], **{name: 50})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cover", 0.5),
        ("keep", [400]),
        ("keep", [True]),
        ("n_local", 1),
        ("n_neighbors", 0),
        ("n_candidates", 0),
        ("sigma", 0),
        ("ridge", 0),
        ("robust", "no"),
        ("max_dimension", 0),
    ],
)
def test_bad_options_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        weights(X, **{name: value})


def test_follows_scikit_learns_rules():
    results = check_estimator(mg.HellingerAffinity(True), on_skip=None)
    assert {result["status"] for result in results} <= {"passed", "skipped"}
