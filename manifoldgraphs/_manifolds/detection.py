"""A quick test, without labels, of whether rows lie on manifolds that meet."""

import numpy as np
from scipy.spatial import KDTree

from .._geometry.gaussians import moments
from .._search.space import sample_rows

_LOCAL = 25  # The rows in a neighbourhood.
_SAMPLES = (2000, 600, 200, 16_000)  # Sparser ones see past noise, and a denser one sees detail.
_FEW_PROBES, _PROBES = 100, 1000  # To find flat places, which are many; and crossings, few.
_FLAT = 0.1  # The most variance across a manifold, as a share of that along it.
_FLAT_SHARE = 0.2  # The other rows may fill a solid.
_MOST_AXES = 4
_THICKER = 5  # Times the variance across the flat places. Noise alone gives about 3.
_BENT = 0.05  # Of the variance along a manifold: what its curvature may add across it.
_TWO_LEVELS = 0.81  # The most variance that a step explains is 0.75 if even, and 0.64 if normal.


def manifolds_meet(points: np.ndarray) -> bool:
    """Whether many neighbourhoods are flat and some are not, or the density jumps."""
    if points.shape[1] <= 3 and _density_jumps(points[sample_rows(len(points), _SAMPLES[0])]):
        return True
    for size in dict.fromkeys(min(size, len(points)) for size in _SAMPLES):
        tree = KDTree(points[sample_rows(len(points), size)])
        variances = _local_variances(tree, _FEW_PROBES)
        for axes in range(1, min(points.shape[1], _MOST_AXES + 1)):
            along, across = variances[:, axes - 1], variances[:, axes]
            flat = (across < _FLAT * along) & (along > _FLAT * variances[:, 0])
            if flat.mean() >= _FLAT_SHARE:
                thickest = np.sort(_local_variances(tree, _PROBES)[:, axes])[-3]
                noise, bent = _THICKER * np.median(across[flat]), _BENT * np.median(along[flat])
                # Where noise may hide a crossing, a sparser sample may still show it.
                if thickest > max(noise, bent) or noise < 2 * bent:
                    return bool(thickest > max(noise, bent))
    return False


def _local_variances(tree: KDTree, n_probes: int) -> np.ndarray:
    """Along the principal axes of some points' neighbourhoods, largest first."""
    neighbors = tree.query(tree.data[sample_rows(tree.n, n_probes)], _LOCAL)[1]
    return np.linalg.eigvalsh(moments(tree.data[neighbors])[1])[:, ::-1]


def _density_jumps(points: np.ndarray) -> bool:
    """Whether the neighbourhoods' radii fall into two groups."""
    radii = KDTree(points).query(points[sample_rows(len(points), _PROBES // 2)], [_LOCAL])[0]
    logs = np.sort(np.log(radii[:, 0] + 1e-100))
    below = np.arange(1, len(logs))
    explained = np.cumsum(logs - logs.mean())[:-1] ** 2 / (below * below[::-1])
    return bool(explained.max() > _TWO_LEVELS * logs.var() > 0.1)
