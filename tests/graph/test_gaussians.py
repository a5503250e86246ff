import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal, norm

from manifoldgraphs._graph import gaussians


def all_distances(covariances):
    points = np.arange(len(covariances))
    halves = gaussians.half_log_determinants(covariances)
    return gaussians.hellinger_distances(
        covariances, halves, points, np.tile(points, (len(points), 1))
    )


def random_covariances(seed, dimension):
    rng = np.random.default_rng(seed)
    return gaussians.moments(rng.normal(size=(5, dimension + 3, dimension)))[1]


def test_hellinger_matches_its_integral():
    overlap = quad(lambda x: np.sqrt(norm.pdf(x) * norm.pdf(x, scale=3)), -40, 40)[0]
    assert all_distances(np.array([[[1.0]], [[9.0]]]))[0, 1] == pytest.approx(np.sqrt(1 - overlap))


@given(st.integers(0, 1000), st.integers(1, 6))
def test_hellinger_is_a_metric_that_no_linear_map_changes(seed, dimension):
    covariances = random_covariances(seed, dimension)
    H = all_distances(covariances)
    assert_allclose(H, H.T)
    assert H.diagonal().max() < 1e-7
    assert (H[:, :, None] + H[None] >= H[:, None] - 1e-7).all()
    A = np.random.default_rng(seed).normal(size=(dimension, dimension)) + 5 * np.eye(dimension)
    assert_allclose(all_distances(A @ covariances @ A.T), H, atol=1e-6)


def test_hellinger_survives_determinants_that_underflow():
    small = 1e-4 * np.eye(300)
    expected = np.sqrt(1 - (1.1**0.25 / 1.05**0.5) ** 300)
    assert all_distances(np.array([small, 1.1 * small]))[0, 1] == pytest.approx(expected)


def test_mahalanobis_neighbours_and_likelihoods_match_scipy():
    rng = np.random.default_rng(0)
    offsets = rng.normal(size=(4, 12, 3))
    means, covariances = gaussians.moments(offsets)
    whitening = gaussians.whiteners(covariances, 0)
    nearest = gaussians.mahalanobis_nearest(offsets, whitening, 5)
    queries = rng.normal(size=(2, 3))
    scores = gaussians.log_likelihoods(queries, means, whitening, np.tile(np.arange(4), (2, 1)))
    for i, around in enumerate(offsets):
        S = np.cov(around.T)
        lengths = cdist(around, np.zeros((1, 3)), "mahalanobis", VI=np.linalg.inv(S))[:, 0]
        assert_array_equal(nearest[i], np.sort(lengths.argsort()[:5]))
        expected = multivariate_normal(around.mean(axis=0), S).logpdf(queries)
        assert_allclose(scores[:, i] - 1.5 * np.log(2 * np.pi), expected)


def test_refitting_sheds_a_line_that_crosses():
    along = np.linspace(-1, 1, 31)
    points = np.vstack([np.c_[along, 0 * along], np.c_[0.3 + 0 * along, 3 * along + 0.1]])
    offsets = points[np.linalg.norm(points, axis=1).argsort()][None, :40]
    assert offsets[0, :20, 1].any()
    assert not offsets[0, gaussians.own_manifold(offsets, 20)[0], 1].any()


def test_blur_is_small_on_a_sheet_and_large_with_few_neighbours_a_dimension():
    rng = np.random.default_rng(0)
    assert gaussians.predictive_blur(rng.normal(size=(50, 20, 3)) * [1, 1, 0]) == 1e-6
    scattered = rng.normal(size=(50, 20, 30)) - rng.normal(size=(50, 1, 30))
    assert gaussians.predictive_blur(scattered) >= 0.01
