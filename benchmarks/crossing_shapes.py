"""More crossing shapes, in any number of dimensions, to check the defaults on."""

from collections.abc import Callable

import numpy as np
from scipy.stats import ortho_group

# A part maps three uniform parameters in [-1, 1] to coordinates and a real target.
Part = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple]

SHAPES: dict[str, list[Part]] = {
    "three planes": [
        lambda u, v, w: ((u, v, 0), u),
        lambda u, v, w: ((u, 0, v), 4 + v),
        lambda u, v, w: ((0, u, v), u * v - 4),
    ],
    "planes at 30 degrees": [
        lambda u, v, w: ((u, v, 0), u + v),
        lambda u, v, w: ((u, 0.866 * v, 0.5 * v), 5 - u),
    ],
    "two rings": [
        lambda u, v, w: ((np.cos(np.pi * u), np.sin(np.pi * u), 0), np.cos(np.pi * u)),
        lambda u, v, w: ((1 + np.cos(np.pi * u), np.sin(np.pi * u), 0), 5),
    ],
    "two shells": [
        lambda u, v, w: (_on_sphere(u, v, 0.0), v),
        lambda u, v, w: (_on_sphere(u, v, 0.8), 5 - v),
    ],
    "roll and plane": [
        lambda u, v, w: (
            ((2 + u) * np.cos(5 * u) / 3, (2 + u) * np.sin(5 * u) / 3, v),
            2 * u,
        ),
        lambda u, v, w: ((1.2 * u, 0.1, v), 6 + u),
    ],
    "rod, sheet and cube": [
        lambda u, v, w: ((0.3 * u, 0.2 * u, 2 * u), u - 5),
        lambda u, v, w: ((2 * u, 2 * v, 0.4 * np.sin(3 * u)), 5 + v),
        lambda u, v, w: ((0.8 * u, 0.8 * v, 0.8 * w), u * w),
    ],
    "two solids in 4-D": [
        lambda u, v, w: ((u, v, w, 0), u),
        lambda u, v, w: ((u, v, 0.3 * u * u, w), 5 + w),
    ],
}


def _on_sphere(u: np.ndarray, v: np.ndarray, shift: float) -> tuple:
    radius = np.sqrt(1 - v**2)
    return shift + radius * np.cos(np.pi * u), radius * np.sin(np.pi * u), v


def make_shape(
    name: str, n_samples: int, *, n_features: int, noise: float, random_state: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return rows turned at random into `n_features` columns, targets and parts."""
    rng = np.random.default_rng(random_state)
    parts = [part(*rng.uniform(-1, 1, (3, n_samples))) for part in SHAPES[name]]
    sets = rng.integers(len(parts), size=n_samples)
    axes = zip(*(coordinates for coordinates, _ in parts), strict=True)
    X = np.column_stack([np.choose(sets, axis) for axis in axes])
    y = np.choose(sets, [target for _, target in parts])
    X = X @ ortho_group.rvs(n_features, random_state=rng)[: X.shape[1]]
    return rng.normal(X, noise), rng.normal(y, 0.01), sets
