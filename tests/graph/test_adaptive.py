import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, make_moons
from sklearn.decomposition import PCA

import manifoldgraphs as mg
from benchmarks.generated import noisy_clusters


def choices(X, **options):
    return mg.AdaptiveAffinity(**options).fit(X).choices_


def test_mixed_units_are_evened_out_unless_turned_off():
    X = load_breast_cancer().data
    assert choices(X)["rescaled"]
    assert not choices(X, rescale=False)["rescaled"]


def test_the_units_of_a_table_do_not_matter():
    X = load_breast_cancer().data[:, :10]
    other_units = X * np.where(np.ptp(X, axis=0) > 100, 1000, 1)
    first, second = (mg.AdaptiveAffinity().fit(rows).adjacency_ for rows in (X, other_units))
    assert abs(first - second).max() < 1e-4


def test_pixels_components_and_faint_noise_keep_their_scale(digits):
    noise = np.random.default_rng(0).normal(size=(500, 5)) * 0.01
    moons = np.hstack([make_moons(500, noise=0.05, random_state=0)[0], noise])
    for X in digits[0], PCA(50).fit_transform(digits[0]), moons:
        assert not choices(X)["rescaled"]


def test_one_wild_value_decides_nothing(digits):
    X = digits[0].copy()
    X[0, 20] = 1e5
    assert choices(X) == choices(digits[0])


def test_noise_dimensions_are_found():
    X = noisy_clusters(0)[0]
    assert choices(X)["dimensions"] == 4  # Five centres span four dimensions.
    assert choices(X, denoise=False)["dimensions"] == 205


@pytest.mark.parametrize("X", [np.eye(100), np.random.default_rng(0).normal(size=(60, 3000))])
def test_a_flat_spectrum_does_not_merge_rows(X):
    fitted = mg.AdaptiveAffinity().fit(X)
    assert np.diff(fitted.adjacency_.indptr).min() >= 20
    assert np.isfinite(fitted.adjacency_.data).all()
