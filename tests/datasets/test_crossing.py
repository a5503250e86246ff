import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from manifoldgraphs import datasets

SHARES = {
    datasets.make_dollar_sign: [0.6, 0.4],
    datasets.make_surface_sphere: [0.5, 0.5],
    datasets.make_density_change: [0.125, 0.75, 0.125],
    datasets.make_surface_helix: [0.5, 0.5],
    datasets.make_martini: [0.35, 0.1, 0.2, 0.2, 0.15],
}


def parts(make):
    X, y, sets = make(4000, return_sets=True, random_state=0)
    return [(*X[sets == number].T, y[sets == number]) for number in range(sets.max() + 1)]


@pytest.mark.parametrize("make", SHARES)
def test_any_slice_has_the_stated_shares(make):
    sets = make(20_000, return_sets=True, random_state=0)[2]
    assert_allclose(np.bincount(sets[:5000]) / 5000, SHARES[make], atol=0.02)


@pytest.mark.parametrize("make", SHARES)
def test_noise_moves_the_rows_and_nothing_else(make):
    X, y = make(3000, random_state=1)
    noisy, same_y = make(3000, noise=0.02, random_state=1)
    assert_array_equal(y, same_y)
    assert (noisy - X).std() == pytest.approx(0.02, rel=0.05)
    assert not np.allclose(X, make(3000, random_state=np.random.default_rng(1))[0])


@pytest.mark.parametrize(("name", "value"), [("n_samples", 0), ("noise", -1), ("noise", np.nan)])
def test_bad_options_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        datasets.make_martini(**{name: value})


def test_dollar_sign():
    (x, _, z, y), (bar_x, _, bar_z, bar_y) = parts(datasets.make_dollar_sign)
    t = y - 1.5 * np.pi
    assert_allclose([x, z], [np.sin(t), np.sign(t) * (np.cos(t) - 1)], atol=0.05)
    assert not bar_x.any()
    assert (bar_y - bar_z - 13).std() == pytest.approx(0.01, rel=0.1)


def test_surface_sphere():
    (_, v, z, y), (*ball, radius) = parts(datasets.make_surface_sphere)
    assert not z.any()
    assert_allclose(y, v - 5, atol=0.05)
    assert_allclose(radius, np.linalg.norm(ball, axis=0), atol=0.05)
    assert np.mean(radius < 0.5) == pytest.approx(1 / 8, abs=0.02)


def test_density_change():
    for number, (x, _, y) in enumerate(parts(datasets.make_density_change)):
        assert (np.floor(x) == number).all()
        assert_allclose(y, 15 - 5 * x if number == 1 else x, atol=0.05)


def test_surface_helix():
    (*_, plane_z, _), (x, y, z, _) = parts(datasets.make_surface_helix)
    t = np.arctan2(y, x)
    assert not plane_z.any()
    assert_allclose([np.hypot(x, y), z], [2 + np.cos(8 * t), np.sin(8 * t)], atol=1e-9)


def test_martini():
    cone, stem, base, olive, pick = parts(datasets.make_martini)
    assert_allclose(np.hypot(*cone[:2]), cone[2] - 2, atol=1e-9)
    assert not np.any(stem[:2])
    assert np.hypot(*base[:2]).max() == pytest.approx(1.2, abs=0.01)
    distances = np.linalg.norm([olive[0], olive[1], olive[2] - 3], axis=0)
    assert distances.max() == pytest.approx(0.4, abs=0.01)
    assert_allclose(pick[2], pick[0] + 3)
