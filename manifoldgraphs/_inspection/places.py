"""Where the nodes lie, for the choice of labels: in the graph at large, and in detail."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from .._graph.fitted import FittedGraph
from .._graph.space import sample_rows
from .._learners.coarsen import coarsen
from .._learners.coordinates import coordinates_of
from .._learners.systems import degrees_of
from .heat import heat_sketch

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
