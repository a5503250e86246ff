import numpy as np
import pytest
from scipy.spatial.distance import cdist

from manifoldgraphs._graph.exact import ROUGH
from manifoldgraphs._graph.manifold_fitted import DISTANCE_ERROR, CandidateDirections


def test_a_rough_search_is_good_enough():
    assert np.sqrt(1 + ROUGH) - 1 < DISTANCE_ERROR


@pytest.mark.parametrize("dimension", [2, 40])
@pytest.mark.parametrize(("spread", "shift"), [(1, 0), (1e-4, 1), (1e-9, 1), (1e-44, 0), (1e45, 0)])
def test_the_estimate_never_changes_the_choice(dimension, spread, shift):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, dimension)) * spread + shift
    candidates = np.argsort(cdist(X, X), axis=1)[:, 1:41]
    offsets = X[candidates] - X[:, None]
    distances = np.linalg.norm(offsets, axis=2)
    vectors, excluded = rng.normal(size=X.shape), np.tile([0, 7], (200, 1))
    products = np.abs(np.einsum("imd,id->im", offsets, vectors)) / distances
    products[:, [0, 7]] = -1

    rough = distances * (1 + DISTANCE_ERROR * rng.uniform(-0.9, 0.9, distances.shape))
    chosen = CandidateDirections(X, X, candidates, rough).most_aligned(
        np.arange(200), vectors, excluded, np.zeros(200)
    )
    np.testing.assert_array_equal(chosen, products.argmax(axis=1))
