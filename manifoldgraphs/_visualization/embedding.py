"""t-SNE with the graph's own weights as its affinities, and the repulsion summed on a grid.

van der Maaten and Hinton (2008) give the objective, and Linderman et al. (2019) the use of a
convolution for its repulsion.
"""

from functools import lru_cache
from itertools import product

import numpy as np
from scipy import fft, sparse

from .._inputs.weights import entry_rows

# Steps, and the factor on attraction. Clusters form while it is high, and then unfold.
_SCHEDULE = ((80, 12.0), (80, 4.0), (160, 1.0))
_SMALL = 400  # Beyond this many nodes, clusters need ever more attraction to leave gaps.
_MOST_EDGES = 30  # Of each node. It bounds the work on a dense graph.
_SOFTENING = 1 / 3  # A power of the weights. Sharp ones would knot the nodes in threes and fours.
_SLACK = 0.7  # A shorter edge hardly pulls, so that close nodes do not hide each other.
_MOMENTUM = 0.85
_LONGEST_STEP = 2.0  # In units of the kernel's width. It stops a loose node from flying off.
_FINEST_CELL = 0.4  # The kernel is smooth at this scale.
_MOST_CELLS = {2: 256, 3: 32}  # Along an axis. Beyond this, the grid would take most of the time.


def embed(weights: sparse.csr_array, start: np.ndarray) -> np.ndarray:
    """Move the nodes from `start` until those that an edge joins are near, and the rest apart."""
    points = np.ascontiguousarray(start.T / start.std(), np.float32)  # One row an axis.
    attraction, velocity = Attraction(weights), np.zeros_like(points)
    least_factor = (len(start) / _SMALL) ** 0.2
    for n_steps, factor in _SCHEDULE:
        for _ in range(n_steps):
            force = attraction(points) + repulsion(points) / max(factor, least_factor)
            velocity = _MOMENTUM * velocity + force / attraction.masses
            velocity *= _LONGEST_STEP / np.maximum(np.linalg.norm(velocity, axis=0), _LONGEST_STEP)
            points += velocity
    return (points.T - points.mean(axis=1)).astype(np.float64)


def strongest_edges(weights: sparse.csr_array, most: int) -> sparse.csr_array:
    """Up to `most` entries of each row, stored in falling order."""
    rows = entry_rows(weights)
    # Ties fall at random, or the first nodes would become hubs.
    order = np.random.default_rng(0).permutation(len(rows))
    order = order[np.lexsort((-weights.data[order], rows[order]))]
    kept = order[np.arange(len(rows)) - weights.indptr[rows] < most]
    starts = np.cumsum([0, *np.minimum(np.diff(weights.indptr), most)])
    return sparse.csr_array((weights.data[kept], weights.indices[kept], starts), weights.shape)


class Attraction:
    """The pull of each node's edges. Every node gives out a weight of 1, however dense its area."""

    def __init__(self, weights: sparse.csr_array) -> None:
        shares = strongest_edges(weights, _MOST_EDGES).power(_SOFTENING)
        shares.data /= shares.sum(axis=1)[entry_rows(shares)]
        shares = (shares + shares.T) / 2
        self.masses = np.maximum(shares.sum(axis=1), 0.5).astype(np.float32)
        self.edges = sparse.triu(shares, format="csr").astype(np.float32)
        self.weights = self.edges.data.copy()
        self.counts = np.diff(self.edges.indptr)
        self.ends = self.edges.indices.astype(np.intp)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        squares = np.zeros(len(self.ends), np.float32)
        for axis in points:
            squares += np.square(axis.repeat(self.counts) - axis.take(self.ends))
        self.edges.data = self.weights * squares / ((1 + squares) * (_SLACK**2 + squares))
        forward, backward = self.edges, self.edges.T
        totals, *sums = (forward @ v + backward @ v for v in (np.ones_like(points[0]), *points))
        return np.array(sums) - totals * points


def repulsion(points: np.ndarray) -> np.ndarray:
    """The push of all nodes on each: the slope of their kernel density, over its mean."""
    dim, n_nodes = points.shape
    offsets = points - points.min(axis=1, keepdims=True)
    extent = float(offsets.max())
    # The grid changes in steps, so that its kernel can be used again.
    coarsening = np.log2(max(extent / (_MOST_CELLS[dim] - 4) / _FINEST_CELL, 1))
    cell = _FINEST_CELL * 2 ** (float(np.ceil(4 * coarsening)) / 4)
    side = 8 * int(np.ceil((extent / cell + 4) / 8))
    shape, padded = (side,) * dim, (2 * side,) * dim

    # Each node is shared among the corners of its cell.
    within, cells = np.modf(offsets / cell + 1)
    corners = np.array(list(product((0, 1), repeat=dim))).T
    places = np.ravel_multi_index(corners, shape)[:, None]
    places = places + np.ravel_multi_index(tuple(cells.astype(np.intp)), shape)
    shares = np.array([1 - within, within])[corners, np.arange(dim)[:, None]].prod(axis=0)
    counts = np.bincount(places.ravel(), shares.ravel(), side**dim).astype(np.float32)

    spectrum = fft.rfftn(counts.reshape(shape), padded) * _kernel(padded, cell)
    density = fft.irfftn(spectrum, padded)[(slice(side),) * dim]
    # A node's own bump is no part of the mean.
    distances = cell**2 * (corners[:, :, None] != corners[:, None]).sum(axis=0)
    own = (shares * ((1 / (1 + distances)).astype(np.float32) @ shares)).sum(dtype=np.float64)
    mean = float((density.ravel() * counts).sum(dtype=np.float64) - own) / n_nodes
    slopes = [(slope.take(places) * shares).sum(axis=0) for slope in np.gradient(density, cell)]
    return np.array(slopes) / (-2 * mean)


@lru_cache(maxsize=2)
def _kernel(shape: tuple[int, ...], cell: float) -> np.ndarray:
    """The spectrum of ``1 / (1 + distance**2)``."""
    squares = (cell * shape[0] * fft.fftfreq(shape[0])) ** 2
    distances = sum(np.ix_(*[squares] * len(shape)))
    return fft.rfftn(1 / (1 + distances)).real.astype(np.float32)
