"""A quick test, without labels, of whether a graph's rows lie on manifolds that meet."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..._graph.fitted import FittedGraph
from ..._graph.gaussians import moments
from ..._graph.space import sample_rows, without_outliers
from ..._graph.subspace import principal_basis
from ..._inputs.features import Matrix, is_dask
from ..._utils.blocks import one_blas_thread
from ..systems import components_of

_FEWEST_POINTS = 200
_FEWEST_VALUES = 20  # In a column that is a coordinate, and no category or rating.
_MOST_COORDINATES = 8
_LEAST_KEPT = 0.75  # Of the variance, by those coordinates.

_LOCAL = 25  # The rows in a neighbourhood.
_SAMPLES = (2000, 800, 400, 200, 16_000)  # Sparse ones see past noise, and a dense one sees detail.
_FEW_PROBES, _PROBES = 64, 1000  # To find flat places, which are many; and crossings, few.
_FLAT = 0.1  # The most variance across a manifold, as a share of that along it.
_FLAT_SHARE = 0.2  # The other rows may fill a solid.
_MOST_AXES = 4
_THICKER = 5  # Times the variance across the flat places. Noise alone gives about 3.
_FEWEST_THICK = 3
_BENT = 0.2  # Of the variance along a manifold: what its curvature may add across it.
_TWO_LEVELS = 0.81  # The most variance that a step explains is 0.75 if even, and 0.64 if normal.


def crossing_basis(graph: FittedGraph) -> np.ndarray | None:
    """A few principal axes of the graph's points, if manifolds seem to meet in them."""
    index, rows = graph.index, graph.rows
    if index is None or rows is None or is_dask(rows) or not index.has_coordinates:
        return None
    if len(index) < _FEWEST_POINTS or sparse.issparse(index.points):
        return None
    with one_blas_thread():
        sample = without_outliers(index.points[sample_rows(len(index), _SAMPLES[1])])
        basis = principal_basis(sample, _MOST_COORDINATES)
        basis = np.eye(sample.shape[1]) if basis is None else basis
        kept = (sample @ basis).var(axis=0).sum() / sample.var(axis=0).sum()
        if kept < _LEAST_KEPT or _mostly_categories(rows):
            return None
        chosen = sample_rows(len(index), max(_SAMPLES))
        points = index.points[chosen] @ basis
        meet = _thickens(points, graph.derived(components_of)[index.first[chosen]])
        return basis if meet or (basis.shape[1] <= 3 and _density_jumps(points)) else None


def _mostly_categories(rows: Matrix) -> bool:
    """Such rows lie on many parallel flats, which no manifold crosses."""
    few = rows[sample_rows(rows.shape[0], _FEWEST_POINTS)]
    ordered = np.sort(few.toarray() if sparse.issparse(few) else few, axis=0)
    steps = (ordered[1:] != ordered[:-1]).sum(axis=0)
    return not steps.any() or bool(np.median(steps[steps > 0]) < _FEWEST_VALUES)


def _thickens(points: np.ndarray, components: np.ndarray) -> bool:
    """Whether many neighbourhoods are flat, and some within one component are much thicker."""
    for size in dict.fromkeys(min(size, len(points)) for size in _SAMPLES):
        chosen = sample_rows(len(points), size)
        tree = KDTree(points[chosen], balanced_tree=False)
        variances = _neighborhoods(tree, _FEW_PROBES)[1]
        for axes in range(1, min(points.shape[1], _MOST_AXES + 1)):
            along, across = variances[:, axes - 1], variances[:, axes]
            flat = (across < _FLAT * along) & (along > _FLAT * variances[:, 0])
            if flat.mean() >= _FLAT_SHARE:
                neighbors, probed = _neighborhoods(tree, _PROBES)
                joined = np.ptp(components[chosen[neighbors]], axis=1) == 0
                noise = _THICKER * np.quantile(across[flat], 0.4)
                thick = probed[:, axes] > np.maximum(noise, _BENT * probed[:, axes - 1])
                if (thick & joined).sum() >= _FEWEST_THICK:
                    return True
                if noise < _FLAT * np.median(along[flat]):  # Too little to hide a crossing.
                    return False
                break
    return False


def _neighborhoods(tree: KDTree, n_probes: int) -> tuple[np.ndarray, np.ndarray]:
    """Some points' neighbours, and the variances along their principal axes, largest first."""
    neighbors = tree.query(tree.data[sample_rows(tree.n, n_probes)], _LOCAL)[1]
    return neighbors, np.linalg.eigvalsh(moments(tree.data[neighbors])[1])[:, ::-1]


def _density_jumps(points: np.ndarray) -> bool:
    """Whether the neighbourhoods' radii fall into two groups, far apart."""
    points = points[sample_rows(len(points), _SAMPLES[0])]
    radii = KDTree(points).query(points[sample_rows(len(points), _PROBES // 2)], [_LOCAL])[0]
    logs = np.sort(np.log(radii[:, 0] + 1e-100))
    below = np.arange(1, len(logs))
    explained = np.cumsum(logs - logs.mean())[:-1] ** 2 / (below * below[::-1])
    return bool(explained.max() > _TWO_LEVELS * logs.var() > 0.05)
