"""An embedding for the choice of labels, in which nodes are close if heat flows between them.

It needs no eigenvector: random probes are smoothed by the heat kernel, as a Chebyshev series.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.special import ive

from .._graph.fitted import FittedGraph
from .._graph.space import sample_rows
from .._learners.coarsen import coarsen
from .._learners.coordinates import coordinates_of
from .._learners.systems import degrees_of

_MAX_NODES = 20_000  # A larger graph is coarsened, as heat would take ever longer to cross it.
_BROAD_MODES = 16
_FINE_MODES = 128
_BROAD_WEIGHT = 2.0  # With more weight on the broad shape, the first labels go to other clusters.
_N_PROBES = 96  # These give correlations to about 0.1.
_PROBES_AT_ONCE = 16  # This many fit in the cache together, and are enough to choose the time.
_MAX_TIME = 2e4  # This takes about 600 products with the graph.


class _Part(NamedTuple):
    """Coordinates at one scale. Nodes that were coarsened into one share a row of `points`."""

    points: np.ndarray
    row_of_node: np.ndarray
    scale: float

    @classmethod
    def with_spread(cls, points: np.ndarray, row_of_node: np.ndarray, spread: float) -> "_Part":
        sample = row_of_node[sample_rows(len(row_of_node), 2000)]
        own_spread = float(np.sqrt(points[sample].var(axis=0).sum()))
        return cls(points, row_of_node, spread / max(own_spread, 0.01))


class HeatEmbedding(NamedTuple):
    """Where the nodes lie: in the graph at large, and in detail."""

    broad: _Part
    fine: _Part

    def at(self, positions: np.ndarray) -> np.ndarray:
        """The coordinates of some nodes, with both parts side by side."""
        blocks = [part.scale * part.points[part.row_of_node[positions]] for part in self]
        return np.hstack(blocks, dtype=np.float32)


def heat_embedding(graph: FittedGraph) -> HeatEmbedding:
    """Heat gives the broad shape. The smoothed rows give the detail, or else a shorter flow does.

    Call it through ``graph.derived``.
    """
    rng = np.random.default_rng(0)
    nodes = np.arange(len(graph.nodes))
    groups = nodes
    weights = graph.adjacency
    for level in coarsen(weights, degrees_of(weights), _MAX_NODES, graph.runner):
        groups = level.groups[groups]
        weights = level.matrix

    # Each component with an edge has one mode that never fades.
    _, components = connected_components(weights, connection="strong")
    has_edge = np.diff(weights.indptr) > 0
    n_constant_modes = len(np.unique(components[has_edge]))

    sketch = _heat_sketch(weights, _BROAD_MODES + n_constant_modes, rng)
    broad = _Part.with_spread(sketch, groups, _BROAD_WEIGHT)
    coordinates = graph.derived(coordinates_of)
    if coordinates is None:
        sketch = _heat_sketch(weights, _FINE_MODES + n_constant_modes, rng)
        fine = _Part.with_spread(sketch, groups, 1.0)
    else:
        fine = _Part.with_spread(coordinates.fitted.smoothed, nodes, 1.0)
    return HeatEmbedding(broad, fine)


def _heat_sketch(weights: sparse.csr_array, n_modes: int, rng: np.random.Generator) -> np.ndarray:
    """Unit rows whose inner products are the heat kernel's correlations, up to sampling noise.

    The probes are smoothed until about `n_modes` of the graph's modes survive, so the scale
    follows the graph.
    """
    # With neighbours close in memory, the many products run several times faster.
    order = reverse_cuthill_mckee(weights, symmetric_mode=True)
    walk = normalized(weights[order][:, order]).astype(np.float32)
    probes = rng.standard_normal((len(order), _N_PROBES), dtype=np.float32)
    time = _diffusion_time(walk, probes[:, :_PROBES_AT_ONCE], n_modes)

    blocks = np.hsplit(probes, _N_PROBES // _PROBES_AT_ONCE)
    sketch = np.hstack([heat(walk, np.ascontiguousarray(block), time) for block in blocks])
    sketch /= np.maximum(np.linalg.norm(sketch, axis=1, keepdims=True), 1e-30)
    return sketch[np.argsort(order)]


def _diffusion_time(walk: sparse.csr_array, probes: np.ndarray, n_modes: int) -> float:
    """The time after which `n_modes` are left, within a factor of 1.5.

    A smoothed probe's expected squared length counts the modes that are left.
    """
    target = n_modes * probes.shape[1]
    time = 1.0
    probes = heat(walk, probes, time)
    while time < _MAX_TIME and np.square(probes).sum(dtype=np.float64) > target:
        step = time / 2
        probes = heat(walk, probes, step)
        time += step
    return time


def normalized(weights: sparse.csr_array) -> sparse.csr_array:
    """``D^-1/2 W D^-1/2``."""
    scaling = sparse.diags_array(degrees_of(weights) ** -0.5)
    return sparse.csr_array(scaling @ weights @ scaling)


def heat(walk: sparse.csr_array, block: np.ndarray, time: float) -> np.ndarray:
    """``exp(-time (I - walk)) @ block``, by a Chebyshev series of about 4 sqrt(time) terms."""
    orders = np.arange(int(6 * np.sqrt(time)) + 8)
    series = 2 * ive(orders, time)
    n_terms = max(2, int((series > 1e-4).sum()))  # Smaller terms are far below the probes' noise.
    coefficients = series[:n_terms].tolist()

    previous = block
    current = walk @ block
    total = coefficients[0] / 2 * previous + coefficients[1] * current
    doubled = 2 * walk
    for coefficient in coefficients[2:]:
        following = doubled @ current
        following -= previous
        total += coefficient * following
        previous, current = current, following
    return total
