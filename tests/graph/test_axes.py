import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import ortho_group

from manifoldgraphs._graph.axes import principal_basis


@pytest.mark.parametrize("noise", [0, 0.02])
def test_finds_the_span_under_noise(noise):
    rng = np.random.default_rng(0)
    span = ortho_group.rvs(50, random_state=0)[:3]
    basis = principal_basis(rng.normal(rng.normal(size=(1000, 3)) @ span, noise) + 7, 30)
    assert_allclose(basis @ basis.T, span.T @ span, atol=0.01)


def test_keeps_a_thin_direction_that_is_no_noise_floor():
    X = np.random.default_rng(0).normal(size=(500, 3)) * [1, 1, 1e-3]
    assert principal_basis(X, 30) is None


@pytest.mark.parametrize("shape", [(200, 40), (20, 40), (60, 2000)])
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_every_path_matches_the_svd(shape, kind):
    X = np.random.default_rng(0).normal(size=shape)
    expected = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[2][:5]
    assert_allclose(abs(expected @ principal_basis(kind(X), 5)), np.eye(5), atol=1e-6)
