"""Where the nodes lie, for the choice of labels: in the graph at large, and in detail."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.special import ive

from .._graph.fitted import FittedGraph
from .._graph.space import sample_rows
from .._learners.coarsen import coarsen
from .._learners.coordinates import coordinates_of
from .._learners.systems import degrees_of

_PROBES = 96  # Gives correlations to about 0.1.
_SCOUTS = 16  # The probes that choose the time, and those that fit the cache together.
_GROWTH = 1.5  # The time need be right only within this factor.
_LONGEST_TIME = 2e4  # About 600 products with the graph.
_NEGLIGIBLE_TERM = 1e-4  # Far below the probes' noise.


def normalized(weights: sparse.csr_array) -> sparse.csr_array:
    """``D^-1/2 W D^-1/2``."""
    scaling = sparse.diags_array(degrees_of(weights) ** -0.5)
    return sparse.csr_array(scaling @ weights @ scaling)


def heat(walk: sparse.csr_array, block: np.ndarray, time: float) -> np.ndarray:
    """``exp(-time (I - walk)) @ block``, by a Chebyshev series of about 4 sqrt(time) terms."""
    terms = 2 * ive(np.arange(int(6 * np.sqrt(time)) + 8), time)
    first, second, *rest = terms[: max(2, int((terms > _NEGLIGIBLE_TERM).sum()))].tolist()
    previous, current = block, walk @ block
    total = first / 2 * previous + second * current
    doubled = 2 * walk
    for term in rest:
        following = doubled @ current
        following -= previous
        total += term * following
        previous, current = current, following
    return total


def heat_sketch(weights: sparse.csr_array, n_modes: float, rng: np.random.Generator) -> np.ndarray:
    """Unit rows whose inner products are the heat kernel's correlations, up to sampling noise.

    Random probes are smoothed until about `n_modes` of the graph's modes survive, so the scale
    follows the graph and no eigenvector is needed.
    """
    # With neighbours close in memory, the many products run several times faster.
    order = reverse_cuthill_mckee(weights, symmetric_mode=True)
    walk = normalized(weights[order][:, order]).astype(np.float32)
    probes = rng.standard_normal((len(order), _PROBES), dtype=np.float32)
    time = _time_for(walk, probes[:, :_SCOUTS], n_modes)
    parts = np.hsplit(probes, _PROBES // _SCOUTS)
    block = np.hstack([heat(walk, np.ascontiguousarray(part), time) for part in parts])
    block /= np.maximum(np.linalg.norm(block, axis=1, keepdims=True), 1e-30)
    return block[np.argsort(order)]


def _time_for(walk: sparse.csr_array, probes: np.ndarray, n_modes: float) -> float:
    """A smoothed probe's mean square length counts the modes that are left."""
    probes, time = heat(walk, probes, 1.0), 1.0
    enough = n_modes * probes.shape[1]
    while time < _LONGEST_TIME and np.square(probes).sum(dtype=np.float64) > enough:
        probes, time = heat(walk, probes, time * (_GROWTH - 1)), time * _GROWTH
    return time


_MOST_NODES = 20_000  # A larger graph is coarsened, as heat would take ever longer to cross it.
_BROAD_MODES = 16
_FINE_MODES = 128
_BROAD_WEIGHT = 2.0  # So that the first labels go to different clusters.
_SAMPLED_NODES = 2000  # Enough for a spread.


@dataclass(frozen=True)
class Places:
    """Two sets of coordinates, each with a row for every node or for every group of nodes."""

    parts: list[tuple[np.ndarray, np.ndarray, float]]

    def at(self, positions: np.ndarray) -> np.ndarray:
        """The coordinates of some nodes."""
        found = [weight * points[rows[positions]] for points, rows, weight in self.parts]
        return np.hstack(found, dtype=np.float32)


def places_of(graph: FittedGraph) -> Places:
    """Heat gives the broad shape. The smoothed rows give the detail, or else a shorter flow does.

    Call it through ``graph.derived``.
    """
    weights, nodes = graph.adjacency, np.arange(len(graph.nodes))
    groups, rng = nodes, np.random.default_rng(0)
    for level in coarsen(weights, degrees_of(weights), _MOST_NODES, graph.runner):
        groups, weights = level.groups[groups], level.matrix
    components = connected_components(weights, connection="strong")[1]
    # Each component with an edge keeps one mode for ever.
    n_lasting = len(np.unique(components[np.diff(weights.indptr) > 0]))
    parts = [(heat_sketch(weights, _BROAD_MODES + n_lasting, rng), groups, _BROAD_WEIGHT)]
    if (coordinates := graph.derived(coordinates_of)) is None:
        parts.append((heat_sketch(weights, _FINE_MODES + n_lasting, rng), groups, 1.0))
    else:
        parts.append((coordinates.fitted.smoothed, nodes, 1.0))
    sample = sample_rows(len(nodes), _SAMPLED_NODES)
    return Places([(p, rows, weight / _spread(p[rows[sample]])) for p, rows, weight in parts])


def _spread(points: np.ndarray) -> float:
    return max(float(np.sqrt(points.var(axis=0).sum())), 0.01)
