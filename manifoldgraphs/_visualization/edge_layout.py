"""Positions from the edges alone, so that a picture shows what the learner sees.

A small graph is laid out by springs. Any other gets t-SNE, with the graph's own weights as its
affinities. van der Maaten and Hinton (2008) give the objective, and Linderman et al. (2019) the use
of a convolution on a grid for its repulsion.
"""

from functools import lru_cache
from itertools import product

import networkx as nx
import numpy as np
from numpy.typing import NDArray
from scipy import fft, sparse
from scipy.sparse.csgraph import connected_components, shortest_path

from .._inputs.weights import entry_rows
from .._utils.blocks import one_blas_thread

_MOST_SPRING_NODES = 100  # Up to here a reader follows single edges, and springs keep them clear.
_N_PIVOTS = 20  # Each pivot costs one search of the graph.
_MOST_NEIGHBORS = 30  # Only so many edges pull on a node, which bounds the work on a dense graph.
_MOMENTUM = 0.85
_LONGEST_STEP = 2.0  # In widths of the kernel. The limit stops a loose node from flying off.
_SLACK = 0.7  # A shorter edge hardly pulls, so that close nodes do not hide each other.
_FINEST_CELL = 0.4  # The kernel is smooth at this scale, so a finer grid would add nothing.
_MOST_CELLS = {2: 256, 3: 32}  # Along one axis. A larger grid would take most of the time.


def edge_layout(weights: sparse.csr_array, dim: int, seed: int) -> NDArray[np.float64]:
    """One row of coordinates for each node, such that joined nodes lie together."""
    _, components = connected_components(weights, connection="strong")
    rng = np.random.default_rng(seed)
    with one_blas_thread():
        if weights.shape[0] <= _MOST_SPRING_NODES:
            return _packed_springs(weights, components, dim, rng)
        start = _pivot_mds(weights, dim, rng)
        start += _component_shifts(components, dim, rng)
        return _tsne(weights, start)


def _pivot_mds(
    weights: sparse.csr_array, dim: int, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Starting positions of spread 1, by classical scaling of the hop counts to a few nodes."""
    pivots = rng.permutation(weights.shape[0])[:_N_PIVOTS]
    hops = shortest_path(weights, "D", unweighted=True, indices=pivots).T
    longest = hops[np.isfinite(hops)].max()
    squares = np.minimum(hops, longest + 1) ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)

    vectors, values, _ = np.linalg.svd(squares, full_matrices=False)
    points = (vectors * np.sqrt(values))[:, :dim]
    n_missing_axes = dim - points.shape[1]
    points = np.pad(points, ((0, 0), (0, n_missing_axes)))
    # A little noise parts the nodes that have the same hop counts.
    return points / points.std() + rng.normal(0, 0.01, points.shape)


def _packed_springs(
    weights: sparse.csr_array, components: NDArray[np.int32], dim: int, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Each component in a box that grows with its size. The boxes stand in rows, largest first."""
    spacing = 1.15  # A box takes this much more room than it fills, which leaves a visible gap.
    row_width = spacing**3 * np.sqrt(len(components))
    groups = [np.flatnonzero(components == component) for component in np.unique(components)]

    points = np.zeros((len(components), dim))
    left = 0.0
    top = 0.0
    row_height = 0.0
    for members in sorted(groups, key=len, reverse=True):
        side = np.sqrt(len(members))
        if left + side > row_width:
            left = 0.0
            top -= row_height * spacing
            row_height = 0.0
        if len(members) > 1:
            points[members] = side * _springs(weights[members][:, members], dim, rng)
        points[members, 0] += left + side / 2
        points[members, 1] += top - side / 2
        left += side * spacing
        row_height = max(row_height, side)
    return points


def _springs(weights: sparse.csr_array, dim: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """The spring layout of a connected graph, in a box of side 1 around the origin."""
    G = nx.from_scipy_sparse_array(weights / weights.max())
    start = _pivot_mds(weights, dim, rng) / 2
    positions = nx.spring_layout(G, pos=dict(enumerate(start)), dim=dim, seed=0)
    points = np.array(list(positions.values()))
    points -= (points.min(axis=0) + points.max(axis=0)) / 2
    return points / np.ptp(points, axis=0).max()


def _component_shifts(
    components: NDArray[np.int32], dim: int, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Each node's shift. Small components start outside the largest, or it would enclose them."""
    sizes = np.bincount(components)
    shifts = rng.normal(size=(len(sizes), dim))
    # The starting positions have a spread of 1, so few of them lie beyond a radius of 3.
    shifts += 3 * shifts / np.linalg.norm(shifts, axis=1, keepdims=True)
    shifts[sizes.argmax()] = 0
    return shifts[components]


def _tsne(weights: sparse.csr_array, start: NDArray[np.float64]) -> NDArray[np.float64]:
    """Move the nodes from `start` until those that an edge joins are near, and the rest apart."""
    # Clusters form while the attraction is exaggerated, and unfold as the exaggeration falls.
    exaggerations = [12.0] * 80 + [4.0] * 80 + [1.0] * 160
    # Beyond some 400 nodes, clusters need ever more attraction to leave gaps between them.
    least_exaggeration = (len(start) / 400) ** 0.2

    # The forces work on one axis at a time, so each axis is a contiguous row.
    axes = np.ascontiguousarray(start.T / start.std(), np.float32)
    velocity = np.zeros_like(axes)
    attraction = _Attraction(weights)
    for exaggeration in exaggerations:
        force = attraction(axes) + repulsion(axes) / max(exaggeration, least_exaggeration)
        velocity = _MOMENTUM * velocity + force / attraction.masses
        speed = np.linalg.norm(velocity, axis=0)
        velocity *= _LONGEST_STEP / np.maximum(speed, _LONGEST_STEP)
        axes += velocity
    return (axes.T - axes.mean(axis=1)).astype(np.float64)


def strongest_edges(weights: sparse.csr_array, most: int) -> sparse.csr_array:
    """Up to `most` entries of each row, stored in falling order."""
    rows = entry_rows(weights)
    # Ties are broken at random, or the first nodes would become hubs.
    order = np.random.default_rng(0).permutation(len(rows))
    order = order[np.lexsort((-weights.data[order], rows[order]))]
    rank_in_row = np.arange(len(rows)) - weights.indptr[rows]
    kept = order[rank_in_row < most]
    counts = np.minimum(np.diff(weights.indptr), most)
    indptr = np.cumsum([0, *counts])
    return sparse.csr_array((weights.data[kept], weights.indices[kept], indptr), weights.shape)


class _Attraction:
    """The pull of each node's edges. Every node gives out a weight of 1, however dense its area."""

    def __init__(self, weights: sparse.csr_array) -> None:
        # The cube root evens out sharp weights, which would knot the nodes in threes and fours.
        affinities = strongest_edges(weights, _MOST_NEIGHBORS).power(1 / 3)
        affinities.data /= affinities.sum(axis=1)[entry_rows(affinities)]
        affinities = (affinities + affinities.T) / 2
        self.masses = np.maximum(affinities.sum(axis=1), 0.5).astype(np.float32)

        # Each edge is held once. Every call overwrites the entries with the edges' stiffness.
        self._edges = sparse.triu(affinities, format="csr").astype(np.float32)
        self._affinities = self._edges.data.copy()
        self._row_lengths = np.diff(self._edges.indptr)
        self._columns = self._edges.indices.astype(np.intp)

    def __call__(self, axes: NDArray[np.float32]) -> NDArray[np.float32]:
        squared_lengths = np.zeros(len(self._columns), np.float32)
        for axis in axes:
            squared_lengths += np.square(axis.repeat(self._row_lengths) - axis.take(self._columns))
        damping = (1 + squared_lengths) * (_SLACK**2 + squared_lengths)
        self._edges.data = self._affinities * squared_lengths / damping

        upper = self._edges
        lower = upper.T
        ones = np.ones_like(axes[0])
        total_stiffness = upper @ ones + lower @ ones
        neighbor_sums = np.array([upper @ axis + lower @ axis for axis in axes])
        return neighbor_sums - total_stiffness * axes


def repulsion(axes: NDArray[np.float32]) -> NDArray[np.float32]:
    """The push of all nodes on each: the slope of their kernel density, over its mean.

    The positions and the result both have a row for each axis and a column for each node.
    """
    dim, n_nodes = axes.shape
    offsets = axes - axes.min(axis=1, keepdims=True)
    extent = float(offsets.max())

    # The grid has four spare cells along each axis. Its sizes change in steps, so that the cached
    # spectrum of the kernel serves many iterations.
    doublings = np.log2(max(extent / (_MOST_CELLS[dim] - 4) / _FINEST_CELL, 1))
    cell_width = _FINEST_CELL * 2 ** (float(np.ceil(4 * doublings)) / 4)
    side = 8 * int(np.ceil((extent / cell_width + 4) / 8))
    shape = (side,) * dim

    # Each node is shared among the corners of its cell, by linear interpolation. `grid_points`
    # and `shares` have a row for each corner and a column for each node.
    fractions, cells = np.modf(offsets / cell_width + 1)
    corners = np.array(list(product((0, 1), repeat=dim))).T
    first_corners = np.ravel_multi_index(tuple(cells.astype(np.intp)), shape)
    grid_points = np.ravel_multi_index(corners, shape)[:, None] + first_corners
    axis_shares = np.array([1 - fractions, fractions])
    shares = axis_shares[corners, np.arange(dim)[:, None]].prod(axis=0)
    masses = np.bincount(grid_points.ravel(), shares.ravel(), side**dim).astype(np.float32)

    # The density is the masses convolved with the kernel. Padding keeps it from wrapping around.
    padded_shape = (2 * side,) * dim
    spectrum = fft.rfftn(masses.reshape(shape), padded_shape)
    spectrum = spectrum * _kernel_spectrum(padded_shape, cell_width)
    density = fft.irfftn(spectrum, padded_shape)[(slice(side),) * dim]

    # The mean is over pairs of different nodes, so what each adds at its own place is taken out.
    corner_steps = (corners[:, :, None] != corners[:, None]).sum(axis=0)
    corner_kernel = (1 / (1 + cell_width**2 * corner_steps)).astype(np.float32)
    own_density = (shares * (corner_kernel @ shares)).sum(dtype=np.float64)
    total_density = (density.ravel() * masses).sum(dtype=np.float64)
    mean_density = float(total_density - own_density) / n_nodes

    grid_slopes = np.gradient(density, cell_width)
    slopes = [(slope.take(grid_points) * shares).sum(axis=0) for slope in grid_slopes]
    return np.array(slopes) / (-2 * mean_density)


@lru_cache(maxsize=2)
def _kernel_spectrum(shape: tuple[int, ...], cell_width: float) -> NDArray[np.float32]:
    """The Fourier transform of ``1 / (1 + distance**2)`` on a grid."""
    squared_offsets = (cell_width * shape[0] * fft.fftfreq(shape[0])) ** 2
    squared_distances = sum(np.ix_(*[squared_offsets] * len(shape)))
    return fft.rfftn(1 / (1 + squared_distances)).real.astype(np.float32)
