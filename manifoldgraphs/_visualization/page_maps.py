"""The explorer's maps: where the rows lie, flat or in space, with their tangents and spreads.

The page holds some `rows` of the graph, in rising order, and names each by its place among them.
The keys of the dictionaries here are those that the scripts in ``static/`` read.
"""

from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._graph.space import sample_rows
from .._inputs.labels import Labels
from .._inputs.types import Matrix
from .._networkx.annotations import Covariance
from .._networkx.source import Source
from .._utils.blocks import row_blocks
from .colors import class_anchors
from .layout import Positions, Projection, choose_dim, node_features, node_positions

_MAP_SIDE = 100_000  # Positions are whole numbers up to this: short, and fine enough to zoom far.
_TANGENT_WORK = 1_000_000  # In rows times columns, about a second's worth of tangents.
_TANGENT_OVERHEAD = 200  # Each tangent costs as much as so many more columns would.


class Map(NamedTuple):
    """Every node's two or three coordinates.

    If they are a linear picture of the features, `basis` takes a direction there to one on the map.
    """

    points: NDArray[np.float64]
    basis: NDArray[np.float64] | None = None

    @property
    def axis_names(self) -> list[str]:
        """What the axes are called when the map is seen in space."""
        if self.basis is not None and len(self.basis) > 3:
            return ["PC 1", "PC 2", "PC 3"]
        return ["x", "y", "z"]

    def scaled(self, rows: NDArray[np.intp]) -> "Map":
        """The map on the scale at which the page's rows fill it."""
        corner = self.points[rows].min(axis=0)
        extent = np.ptp(self.points[rows], axis=0).max()
        if extent == 0:
            extent = 1
        return self._replace(points=(self.points - corner) / extent * _MAP_SIDE)


def choose_maps(source: Source, pos: Positions | None, dim: int | None) -> list[Map]:
    """The map that the page opens on, and for data of many columns a second one in space."""
    choose_dim(None, dim)  # This refuses any other than 2 or 3.
    if pos is not None:
        points = node_positions(source, pos, None, dim)
        features = source.points()
        if isinstance(features, np.ndarray) and np.array_equal(features, points):
            return [Map(points, np.eye(points.shape[1]))]
        return [Map(points)]

    features = node_features(source)
    if features is None:
        if dim is None and _has_depth(source):
            dim = 3
        return [Map(node_positions(source, None, None, dim))]

    n_columns = features.shape[1]
    if n_columns <= 3 or dim == 3:
        return [_projected(features, dim or max(n_columns, 2))]
    maps = [Map(node_positions(source, None, None, 2))]
    if dim is None:
        maps.append(_projected(features, 3))
    return maps


def _has_depth(source: Source) -> bool:
    """Whether the nodes have numbers ``x``, ``y`` and ``z``, and do not all share their ``z``."""
    if source.G is None:
        return False
    are_numbers = all(isinstance(value, Real) for name in "xyz" for value in source.column(name))
    return are_numbers and len(set(source.column("z"))) > 1


def _projected(features: Matrix, dim: int) -> Map:
    projection = Projection.fit(features, dim)
    # Block by block, the features are never copied as a whole.
    blocks = [projection.transform(features[block]) for block in row_blocks(*features.shape)]
    return Map(np.vstack(blocks), projection.basis)


def map_contents(
    source: Source, maps: list[Map], classes: Labels, rows: NDArray[np.intp]
) -> dict[str, object]:
    """The maps, and a Hellinger graph's covariances. Rows that share one refer to one entry."""
    column = source.column("covariance")
    of_rows = [column[row] for row in rows.tolist()]
    distinct = {id(each): each for each in of_rows if isinstance(each, Covariance)}
    covariances = list(distinct.values())
    neighborhoods = _neighborhoods(source, covariances)

    layouts = []
    for each in maps:
        points = each.points[rows]
        layout = {
            "axes": np.rint(points).astype(int).T.tolist(),
            "axisNames": each.axis_names,
            "anchors": list(class_anchors(points, classes.subset(rows)).values()),
            "tangents": _tangents(source, each.basis, rows),
        }
        if covariances:
            layout["spreads"] = [_spread(each.points[members]) for members in neighborhoods]
        layouts.append(layout)

    contents: dict[str, object] = {"layouts": layouts}
    if covariances:
        entry_of = {key: entry for entry, key in enumerate(distinct)}
        contents["covarianceOf"] = [entry_of.get(id(each)) for each in of_rows]
        contents["covariances"] = [_summarize(covariance) for covariance in covariances]
    return contents


def _tangents(
    source: Source, basis: NDArray[np.float64] | None, rows: NDArray[np.intp]
) -> dict[int, list[int]] | None:
    """By a row's place, the shape on the map of the unit ball in its tangent space, in hundredths.

    A large page has those of a sample, which are still more than fit on a screen.
    """
    if basis is None:
        return None
    column = source.column("tangent")
    n_columns = len(basis)
    most_tangents = _TANGENT_WORK // (n_columns + _TANGENT_OVERHEAD)

    shapes = {}
    for place in sample_rows(len(rows), most_tangents).tolist():
        tangent = column[rows[place]]
        # A user's own attribute of this name may be anything.
        if getattr(tangent, "shape", ())[1:] != (n_columns,):
            continue
        # A space that has no direction, or every direction, shows nothing.
        if not 0 < len(tangent) < n_columns:
            continue
        on_map = np.asarray(tangent, np.float64) @ basis
        if np.isfinite(on_map).all():
            shapes[place] = _upper_triangle(100 * on_map.T @ on_map)
    return shapes or None


def _upper_triangle(matrix: NDArray[np.float64]) -> list[int]:
    """The entries xx, xy, xz, yy, yz and zz, rounded. On a flat map, those with z are 0."""
    in_space = np.zeros((3, 3))
    in_space[: len(matrix), : len(matrix)] = matrix
    return np.rint(in_space[np.triu_indices(3)]).astype(int).tolist()


def _neighborhoods(source: Source, covariances: Sequence[Covariance]) -> list[list[int]]:
    """The nodes that each covariance was taken of."""
    if not covariances:
        return []
    # A covariance names rows of the data, of which a part of a Graph has only some as nodes.
    node_of = {}
    for node, data_row in enumerate(source.column("row")):
        if isinstance(data_row, int | np.integer):
            node_of[int(data_row)] = node
    return [[node_of[row] for row in each.rows.tolist() if row in node_of] for each in covariances]


def _spread(points: NDArray[np.float64]) -> list[int]:
    """The covariance of some points on a map."""
    if len(points) < 2:
        return _upper_triangle(np.zeros((3, 3)))
    return _upper_triangle(np.cov(points.T))


class _CovarianceSummary(NamedTuple):
    """What an open row says of its local covariance.

    Attributes
    ----------
    deviations : list
        The standard deviations along its first five axes, which show how flat it is.
    entries : list
        The matrix itself, if the data has at most three columns.
    """

    deviations: list[float]
    entries: list[list[float]]


def _summarize(covariance: Covariance) -> _CovarianceSummary:
    factor = covariance.factor()
    n_columns = factor.shape[1]
    # The small Gram matrix of the rows has the same leading eigenvalues as the covariance.
    variances = np.linalg.eigvalsh(factor @ factor.T)[::-1][: min(5, n_columns)]
    deviations = np.sqrt(np.maximum(variances, 0) + covariance.ridge)
    entries = []
    if n_columns <= 3:
        entries = [_three_digits(row) for row in np.asarray(covariance)]
    return _CovarianceSummary(_three_digits(deviations), entries)


def _three_digits(values: NDArray[np.float64]) -> list[float]:
    return [float(f"{value:.3g}") for value in values.tolist()]
