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

CURVES: dict[str, list[Part]] = {
    "two lines": [lambda u, v, w: ((u, u), u), lambda u, v, w: ((u, -u), 4 - u)],
    "lines at 15 degrees": [lambda u, v, w: ((u, 0), u), lambda u, v, w: ((u, 0.268 * u), 4 - u)],
    "two sine waves": [
        lambda u, v, w: ((2 * u, 0.6 * np.sin(5 * u)), u),
        lambda u, v, w: ((2 * u, -0.6 * np.sin(5 * u)), 4 - u),
    ],
    "ring and tangent": [
        lambda u, v, w: ((np.cos(np.pi * u), 1 + np.sin(np.pi * u)), np.sin(np.pi * u)),
        lambda u, v, w: ((2 * u, 0), 4 - u),
    ],
}

# No constant was chosen on these.
HELD_OUT: dict[str, list[Part]] = {
    "six spokes": [
        lambda u, v, w, k=k: ((2 * u * np.cos(k * np.pi / 6), 2 * u * np.sin(k * np.pi / 6)), k + u)
        for k in range(6)
    ],
    "saddle and plane": [
        lambda u, v, w: ((u, v, u * u - v * v), u + v),
        lambda u, v, w: ((u, v, 0.1), 5 + u * v),
    ],
    "bowl on a table": [
        lambda u, v, w: ((u, v, u * u + v * v), u),
        lambda u, v, w: ((1.5 * u, 1.5 * v, 0), 4 - v),
    ],
    "two tubes": [
        lambda u, v, w: ((np.cos(np.pi * u), np.sin(np.pi * u), 2 * v), v),
        lambda u, v, w: ((2 * v, 0.7 * np.cos(np.pi * u), 0.7 * np.sin(np.pi * u)), 4 + v),
    ],
    "spiral and uneven line": [
        lambda u, v, w: (((1.3 + u) * np.cos(6 * u), (1.3 + u) * np.sin(6 * u)), u),
        lambda u, v, w: ((np.sinh(2 * u) * 0.7, 0.2), 4 + u),
    ],
    "bent sheets in 5-D": [
        lambda u, v, w: ((u, v, np.sin(2 * u), u * v, 0), u),
        lambda u, v, w: ((u, v, -np.sin(2 * u), u * v, 0.5 * u * u), 4 + v),
    ],
}
ALL_SHAPES = SHAPES | CURVES | HELD_OUT


def _on_sphere(u: np.ndarray, v: np.ndarray, shift: float) -> tuple:
    radius = np.sqrt(1 - v**2)
    return shift + radius * np.cos(np.pi * u), radius * np.sin(np.pi * u), v


def make_shape(
    name: str, n_samples: int, *, n_features: int, noise: float, random_state: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return rows turned at random into `n_features` columns, targets and parts."""
    rng = np.random.default_rng(random_state)
    parts = [part(*rng.uniform(-1, 1, (3, n_samples))) for part in ALL_SHAPES[name]]
    sets = rng.integers(len(parts), size=n_samples)
    axes = zip(*(coordinates for coordinates, _ in parts), strict=True)
    X = np.column_stack([np.choose(sets, axis) for axis in axes])
    y = np.choose(sets, [target for _, target in parts])
    X = X @ ortho_group.rvs(n_features, random_state=rng)[: X.shape[1]]
    return rng.normal(X, noise), rng.normal(y, 0.01), sets
