"""The five sets of Goldberg et al., "Multi-Manifold Semi-Supervised Learning".

The poster draws them but gives no formulas, so the formulas are this library's.
"""

from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np
from sklearn.utils import check_random_state, check_scalar

Seed = int | np.random.RandomState | np.random.Generator | None
Random = np.random.RandomState | np.random.Generator

_TARGET_NOISE = 0.01  # This is small beside the jumps between manifolds.


def make_dollar_sign(
    n_samples: int = 1000,
    *,
    noise: float = 0.0,
    return_sets: bool = False,
    random_state: Seed = None,
) -> tuple[np.ndarray, ...]:
    """Sample an S-shaped sheet and a flat bar that cuts it three times.

    The S (60% of the rows) is ``(sin t, w, sign(t) (cos t - 1))`` with target
    ``t + 1.5 pi``, for t within 1.5 pi of 0 and w in [0, 2]. The bar is ``(0, w, h)``
    with target ``h + 13``, for h in [-3, 3].

    Parameters
    ----------
    n_samples : int, default=1000
        Number of rows. They are independent draws, so any slice is a fair sample.
    noise : float, default=0.0
        Deviation of the Gaussian noise added to `X` once `y` is computed.
    return_sets : bool, default=False
        Also return each row's true decision set.
    random_state : int, RandomState, Generator or None, default=None
        Seed. The same seed gives the same points under every `noise`.

    Returns
    -------
    X : ndarray of shape (n_samples, 3)
    y : ndarray of shape (n_samples,)
        Real targets, with noise of deviation 0.01.
    sets : ndarray of shape (n_samples,)
        Only with `return_sets`: 0 for the S, 1 for the bar.

    References
    ----------
    Goldberg, Zhu, Singh, Xu and Nowak, "Multi-Manifold Semi-Supervised Learning", 2009.

    Examples
    --------
    >>> from manifoldgraphs.datasets import make_dollar_sign
    >>> X, y, sets = make_dollar_sign(500, return_sets=True, random_state=0)
    >>> X.shape, sorted(set(sets.tolist()))
    ((500, 3), [0, 1])
    """
    rng = _check_options(n_samples, noise, random_state)
    sets = rng.choice(2, size=n_samples, p=[0.6, 0.4])
    along = rng.uniform(-1, 1, n_samples)
    w = rng.uniform(0, 2, n_samples)
    t = 1.5 * np.pi * along
    h = 3 * along
    sheet = (np.sin(t), w, np.sign(t) * (np.cos(t) - 1))
    bar = (0, w, h)
    X = _select_parts(sets, sheet, bar)
    y = np.choose(sets, [t + 1.5 * np.pi, h + 13])
    y = rng.normal(y, _TARGET_NOISE)
    return _finish(X, y, sets, noise, return_sets, rng)


def make_surface_sphere(
    n_samples: int = 1000,
    *,
    noise: float = 0.0,
    return_sets: bool = False,
    random_state: Seed = None,
) -> tuple[np.ndarray, ...]:
    """Sample a plane that passes through a solid ball.

    The plane (half of the rows) is ``(u, v, 0)`` with target ``v - 5``, for u and v in
    [-2, 2]. In the unit ball the target is the distance from the centre.

    Parameters
    ----------
    n_samples : int, default=1000
        Number of rows. They are independent draws, so any slice is a fair sample.
    noise : float, default=0.0
        Deviation of the Gaussian noise added to `X` once `y` is computed.
    return_sets : bool, default=False
        Also return each row's true decision set.
    random_state : int, RandomState, Generator or None, default=None
        Seed. The same seed gives the same points under every `noise`.

    Returns
    -------
    X : ndarray of shape (n_samples, 3)
    y : ndarray of shape (n_samples,)
        Real targets, with noise of deviation 0.01.
    sets : ndarray of shape (n_samples,)
        Only with `return_sets`: 0 for the plane, 1 for the ball.

    References
    ----------
    Goldberg, Zhu, Singh, Xu and Nowak, "Multi-Manifold Semi-Supervised Learning", 2009.

    Examples
    --------
    >>> from manifoldgraphs.datasets import make_surface_sphere
    >>> X, y, sets = make_surface_sphere(500, return_sets=True, random_state=0)
    >>> X.shape, sorted(set(sets.tolist()))
    ((500, 3), [0, 1])
    """
    rng = _check_options(n_samples, noise, random_state)
    sets = rng.choice(2, size=n_samples, p=[0.5, 0.5])
    u, v = rng.uniform(-2, 2, (2, n_samples))
    plane = (u, v, 0)
    ball = _unit_ball(n_samples, rng).T
    X = _select_parts(sets, plane, ball)
    y = np.choose(sets, [v - 5, np.linalg.norm(X, axis=1)])
    y = rng.normal(y, _TARGET_NOISE)
    return _finish(X, y, sets, noise, return_sets, rng)


def make_density_change(
    n_samples: int = 1000,
    *,
    noise: float = 0.0,
    return_sets: bool = False,
    random_state: Seed = None,
) -> tuple[np.ndarray, ...]:
    """Sample three squares in a row, the middle one six times as dense.

    The rows fill [0, 3] by [0, 1]. The target is ``15 - 5 x`` in the middle square and
    ``x`` in the others, where x is the first column.

    Parameters
    ----------
    n_samples : int, default=1000
        Number of rows. They are independent draws, so any slice is a fair sample.
    noise : float, default=0.0
        Deviation of the Gaussian noise added to `X` once `y` is computed.
    return_sets : bool, default=False
        Also return each row's true decision set.
    random_state : int, RandomState, Generator or None, default=None
        Seed. The same seed gives the same points under every `noise`.

    Returns
    -------
    X : ndarray of shape (n_samples, 2)
    y : ndarray of shape (n_samples,)
        Real targets, with noise of deviation 0.01.
    sets : ndarray of shape (n_samples,)
        Only with `return_sets`: 0, 1 and 2 from left to right.

    References
    ----------
    Goldberg, Zhu, Singh, Xu and Nowak, "Multi-Manifold Semi-Supervised Learning", 2009.

    Examples
    --------
    >>> from manifoldgraphs.datasets import make_density_change
    >>> X, y, sets = make_density_change(500, return_sets=True, random_state=0)
    >>> X.shape, sorted(set(sets.tolist()))
    ((500, 2), [0, 1, 2])
    """
    rng = _check_options(n_samples, noise, random_state)
    sets = rng.choice(3, size=n_samples, p=[1 / 8, 6 / 8, 1 / 8])
    X = rng.uniform(0, 1, (n_samples, 2))
    X[:, 0] += sets
    y = np.where(sets == 1, 15 - 5 * X[:, 0], X[:, 0])
    y = rng.normal(y, _TARGET_NOISE)
    return _finish(X, y, sets, noise, return_sets, rng)


def make_surface_helix(
    n_samples: int = 1000,
    *,
    noise: float = 0.0,
    return_sets: bool = False,
    random_state: Seed = None,
) -> tuple[np.ndarray, ...]:
    """Sample a plane and a closed helix that pierces it sixteen times.

    The plane (half of the rows) is ``(u, v, 0)`` for u and v in [-3.5, 3.5]. The helix
    is ``((2 + cos 8t) cos t, (2 + cos 8t) sin t, sin 8t)``.

    Parameters
    ----------
    n_samples : int, default=1000
        Number of rows. They are independent draws, so any slice is a fair sample.
    noise : float, default=0.0
        Deviation of the Gaussian noise added to `X` once `y` is computed.
    return_sets : bool, default=False
        Also return each row's true decision set.
    random_state : int, RandomState, Generator or None, default=None
        Seed. The same seed gives the same points under every `noise`.

    Returns
    -------
    X : ndarray of shape (n_samples, 3)
    y : ndarray of shape (n_samples,)
        Classes, which equal the decision sets.
    sets : ndarray of shape (n_samples,)
        Only with `return_sets`: 0 for the plane, 1 for the helix.

    References
    ----------
    Goldberg, Zhu, Singh, Xu and Nowak, "Multi-Manifold Semi-Supervised Learning", 2009.

    Examples
    --------
    >>> from manifoldgraphs.datasets import make_surface_helix
    >>> X, y, sets = make_surface_helix(500, return_sets=True, random_state=0)
    >>> X.shape, sorted(set(sets.tolist()))
    ((500, 3), [0, 1])
    """
    rng = _check_options(n_samples, noise, random_state)
    sets = rng.choice(2, size=n_samples, p=[0.5, 0.5])
    u, v = rng.uniform(-3.5, 3.5, (2, n_samples))
    t = rng.uniform(0, 2 * np.pi, n_samples)
    radius = 2 + np.cos(8 * t)
    plane = (u, v, 0)
    helix = (radius * np.cos(t), radius * np.sin(t), np.sin(8 * t))
    X = _select_parts(sets, plane, helix)
    return _finish(X, sets.copy(), sets, noise, return_sets, rng)


def make_martini(
    n_samples: int = 1000,
    *,
    noise: float = 0.0,
    return_sets: bool = False,
    random_state: Seed = None,
) -> tuple[np.ndarray, ...]:
    """Sample a cocktail glass: five parts of one, two and three dimensions.

    A cone (35% of the rows) stands on a stem (10%) and a flat base (20%). It holds a
    solid olive (20%) on a pick (15%) that also pierces the cone.

    Parameters
    ----------
    n_samples : int, default=1000
        Number of rows. They are independent draws, so any slice is a fair sample.
    noise : float, default=0.0
        Deviation of the Gaussian noise added to `X` once `y` is computed.
    return_sets : bool, default=False
        Also return each row's true decision set.
    random_state : int, RandomState, Generator or None, default=None
        Seed. The same seed gives the same points under every `noise`.

    Returns
    -------
    X : ndarray of shape (n_samples, 3)
    y : ndarray of shape (n_samples,)
        Classes, which equal the decision sets.
    sets : ndarray of shape (n_samples,)
        Only with `return_sets`: 0 cone, 1 stem, 2 base, 3 olive, 4 pick.

    References
    ----------
    Goldberg, Zhu, Singh, Xu and Nowak, "Multi-Manifold Semi-Supervised Learning", 2009.

    Examples
    --------
    >>> from manifoldgraphs.datasets import make_martini
    >>> X, y, sets = make_martini(500, return_sets=True, random_state=0)
    >>> X.shape, sorted(set(sets.tolist()))
    ((500, 3), [0, 1, 2, 3, 4])
    """
    rng = _check_options(n_samples, noise, random_state)
    sets = rng.choice(5, size=n_samples, p=[0.35, 0.1, 0.2, 0.2, 0.15])
    along = rng.uniform(0, 1, n_samples)
    angle = rng.uniform(0, 2 * np.pi, n_samples)
    radius = np.sqrt(along)  # This spreads points evenly over the area of a disc or a cone.
    cone = (2 * radius * np.cos(angle), 2 * radius * np.sin(angle), 2 + 2 * radius)
    stem = (0, 0, 2 * along)
    base = (1.2 * radius * np.cos(angle), 1.2 * radius * np.sin(angle), 0)
    olive = (0.4 * _unit_ball(n_samples, rng) + [0, 0, 3]).T
    pick = (2.2 * along - 0.6, 0, 2.2 * along + 2.4)
    X = _select_parts(sets, cone, stem, base, olive, pick)
    return _finish(X, sets.copy(), sets, noise, return_sets, rng)


def _check_options(n_samples: int, noise: float, random_state: Seed) -> Random:
    """Check the options that all sets share, and return the source of random numbers."""
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    check_scalar(noise, "noise", Real, min_val=0)
    if not np.isfinite(noise):
        raise ValueError(f"noise must be finite, got {noise}.")
    if isinstance(random_state, np.random.Generator):
        return random_state
    return check_random_state(random_state)


def _select_parts(
    sets: np.ndarray, *parts: Sequence[np.ndarray | float] | np.ndarray
) -> np.ndarray:
    """Give each row the coordinates of its own part."""
    return np.column_stack([np.choose(sets, axis) for axis in zip(*parts, strict=True)])


def _unit_ball(n_samples: int, rng: Random) -> np.ndarray:
    directions = rng.normal(size=(n_samples, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return directions * np.cbrt(rng.uniform(0, 1, (n_samples, 1)))


def _finish(
    X: np.ndarray,
    y: np.ndarray,
    sets: np.ndarray,
    noise: float,
    return_sets: bool,
    rng: Random,
) -> tuple[np.ndarray, ...]:
    """Add the noise last, so that the same seed gives the same points under every `noise`."""
    X = rng.normal(X, noise)
    return (X, y, sets) if return_sets else (X, y)
