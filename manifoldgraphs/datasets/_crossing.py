"""The five sets of Goldberg et al., "Multi-Manifold Semi-Supervised Learning".

The poster draws them but gives no formulas, so the formulas are this library's.
"""

from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np
from sklearn.utils import check_random_state, check_scalar

Seed = int | np.random.RandomState | np.random.Generator | None
Random = np.random.RandomState | np.random.Generator

_TARGET_NOISE = 0.01  # Small beside the jumps between manifolds.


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
    rng, sets = _draw_parts(n_samples, [0.6, 0.4], noise, random_state)
    along, w = rng.uniform(-1, 1, n_samples), rng.uniform(0, 2, n_samples)
    t, h = 1.5 * np.pi * along, 3 * along
    X = _pick(sets, (np.sin(t), w, np.sign(t) * (np.cos(t) - 1)), (0, w, h))
    y = np.choose(sets, [t + 1.5 * np.pi, h + 13])
    return _finish(X, rng.normal(y, _TARGET_NOISE), sets, noise, return_sets, rng)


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
    rng, sets = _draw_parts(n_samples, [0.5, 0.5], noise, random_state)
    u, v = rng.uniform(-2, 2, (2, n_samples))
    X = _pick(sets, (u, v, 0), _unit_ball(n_samples, rng).T)
    y = np.choose(sets, [v - 5, np.linalg.norm(X, axis=1)])
    return _finish(X, rng.normal(y, _TARGET_NOISE), sets, noise, return_sets, rng)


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
    rng, sets = _draw_parts(n_samples, [1 / 8, 6 / 8, 1 / 8], noise, random_state)
    X = rng.uniform(0, 1, (n_samples, 2))
    X[:, 0] += sets
    y = np.where(sets == 1, 15 - 5 * X[:, 0], X[:, 0])
    return _finish(X, rng.normal(y, _TARGET_NOISE), sets, noise, return_sets, rng)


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
    rng, sets = _draw_parts(n_samples, [0.5, 0.5], noise, random_state)
    u, v = rng.uniform(-3.5, 3.5, (2, n_samples))
    t = rng.uniform(0, 2 * np.pi, n_samples)
    radius = 2 + np.cos(8 * t)
    X = _pick(sets, (u, v, 0), (radius * np.cos(t), radius * np.sin(t), np.sin(8 * t)))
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
    shares = [0.35, 0.1, 0.2, 0.2, 0.15]
    rng, sets = _draw_parts(n_samples, shares, noise, random_state)
    u, t = rng.uniform(0, 1, n_samples), rng.uniform(0, 2 * np.pi, n_samples)
    s = np.sqrt(u)  # Uniform by area on a disc or a cone.
    X = _pick(
        sets,
        (2 * s * np.cos(t), 2 * s * np.sin(t), 2 + 2 * s),
        (0, 0, 2 * u),
        (1.2 * s * np.cos(t), 1.2 * s * np.sin(t), 0),
        (0.4 * _unit_ball(n_samples, rng) + [0, 0, 3]).T,
        (2.2 * u - 0.6, 0, 2.2 * u + 2.4),
    )
    return _finish(X, sets.copy(), sets, noise, return_sets, rng)


def _draw_parts(
    n_samples: int, shares: list[float], noise: float, random_state: Seed
) -> tuple[Random, np.ndarray]:
    """Check the shared options, and draw the part that each row lies on."""
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    check_scalar(noise, "noise", Real, min_val=0)
    if not np.isfinite(noise):
        raise ValueError(f"noise must be finite, got {noise}.")
    rng = (
        random_state
        if isinstance(random_state, np.random.Generator)
        else check_random_state(random_state)
    )
    return rng, rng.choice(len(shares), size=n_samples, p=shares)


def _pick(sets: np.ndarray, *parts: Sequence[np.ndarray | float] | np.ndarray) -> np.ndarray:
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
    X = rng.normal(X, noise)
    return (X, y, sets) if return_sets else (X, y)
