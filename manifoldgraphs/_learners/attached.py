"""New rows, attached to a fitted graph: their edges, and how far they are from its rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from .._graph.copies import SAME
from .._graph.fitted import FittedGraph
from .._graph.neighbors import cells_per_row
from .._graph.space import Space, sample_rows, squared_norms
from .._inputs.containers import is_dask
from .._inputs.features import Matrix, Rows
from .._inputs.hints import Guesses
from .._inputs.weights import entry_rows, strongest_columns
from .._utils.blocks import row_blocks

_LANDMARKS = 50  # So few lie about as far apart as classes do.
_GAP_ROWS = 1000  # This many rows show the gap that one in a hundred exceeds.

_HALFWAY_GAP = 3.0  # At this gap, isolation is one half.
_GAP_STEEPNESS = 6.0  # A row at the usual gap is then not isolated at all.


class Nearest(NamedTuple):
    """Each new row's strongest neighbour, the gap to it, and whether the two are equal.

    A gap of 1 is usual, and one of `_HALFWAY_GAP` is hardly ever found among the fitted rows.
    """

    nodes: np.ndarray
    gaps: np.ndarray
    is_copy: np.ndarray


class Attached:
    """New `rows` and the `graph` that they join. The search runs once, when it is first needed.

    The rows outside a large problem's sample may bring their `edges`, and their own `guesses`.
    """

    def __init__(
        self,
        graph: FittedGraph,
        rows: Rows,
        edges: sparse.csr_array | None = None,
        guesses: Mapping[str, Guesses] | None = None,
    ) -> None:
        self.graph = graph
        self.rows = rows
        self.guesses = guesses or {}
        # In Python 3.11 all instances share a cached_property's lock, so blocks would take turns.
        self._edges = edges
        self._shares: sparse.csr_array | None = None
        self._nearest: Nearest | None = None

    def __len__(self) -> int:
        return self.rows.values.shape[0]

    @property
    def edges(self) -> sparse.csr_array:
        """The weights from the new rows to the graph's nodes."""
        if self._edges is None:
            self._edges = self.graph.extend(self.rows)
        return self._edges

    @property
    def has_edge(self) -> np.ndarray:
        """A mask of the rows that are joined to any node, as a blank row is not."""
        return np.bincount(entry_rows(self.edges), self.edges.data > 0, len(self)) > 0

    @property
    def nearest(self) -> Nearest:
        """Each row's strongest neighbour."""
        if self._nearest is None:
            self._nearest = _find_nearest(self.graph, self.rows.values, self.edges)
        return self._nearest

    @property
    def isolation(self) -> np.ndarray:
        """From 0 to 1, higher where a row is further from all fitted rows than those lie apart."""
        gaps = np.maximum(self.nearest.gaps, SAME)
        by_distance = expit(_GAP_STEEPNESS * np.log(gaps / _HALFWAY_GAP))
        return np.maximum(by_distance, self._strangeness())

    def _strangeness(self) -> np.ndarray | float:
        """The built-in encoder sees only what it has met, so a new text can land anywhere."""
        words = self.graph.words
        encoder = self.rows.encoder
        if words is None or self.rows.words is None or encoder is None or encoder.embeds:
            return 0.0
        if any(column.kind != "text" for column in encoder.encoders.values()):
            return 0.0
        return words.strangeness_of(self.rows.words)

    def means(self, values: np.ndarray) -> np.ndarray:
        """Each new row's weighted mean of its neighbours' `values`; with none, of all nodes'."""
        if self._shares is None:
            self._shares = _rows_summing_to_one(self.edges)
        means = self._shares @ values
        if not self.has_edge.all():
            means[~self.has_edge] = values.mean(axis=0)
        return means

    def with_copies(self, values: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """The new rows' `values`, except that a copy of a node takes the node's `fitted` ones."""
        is_copy = self.nearest.is_copy
        values = values.copy()
        values[is_copy] = fitted[self.nearest.nodes[is_copy]]
        return values


def _rows_summing_to_one(edges: sparse.csr_array) -> sparse.csr_array:
    rows = entry_rows(edges)
    # Each row is first divided by its heaviest weight, or its sum could overflow.
    heaviest = np.zeros(edges.shape[0])
    np.maximum.at(heaviest, rows, edges.data)
    shares = edges.data / np.where(heaviest > 0, heaviest, 1)[rows]
    shares /= np.maximum(np.bincount(rows, shares), 1)[rows]
    return sparse.csr_array((shares, edges.indices, edges.indptr), edges.shape)


def _find_nearest(graph: FittedGraph, rows: Matrix, edges: sparse.csr_array) -> Nearest:
    nodes = strongest_columns(edges)
    if graph.index is None or graph.rows is None or is_dask(graph.rows):
        # There are no rows to measure against. A copy is joined to its original alone.
        has_one_edge = (edges > 0).sum(axis=1) == 1
        return Nearest(nodes, np.zeros(len(nodes)), has_one_edge)

    if not isinstance(graph.index.space, Space):  # The user's own function measures distances.
        distances = graph.index.distances_to(graph.index.transform(rows), graph.copies[nodes])
        gaps = distances / graph.derived(_landmark_spacing)
        return Nearest(nodes, gaps, gaps <= SAME)

    scale = graph.derived(_gap_scale)
    relative = _distances_in_all_columns(graph, rows, nodes) / scale.rare_distance
    has_edge = np.diff(edges.indptr) > 0
    gaps = _HALFWAY_GAP * np.minimum(relative, 1 / SAME) ** scale.power
    return Nearest(nodes, gaps, has_edge & (relative <= SAME))


def _distances_in_all_columns(graph: FittedGraph, rows: Matrix, nodes: np.ndarray) -> np.ndarray:
    """From each row to its node. The search uses only a few axes, which would miss what is new."""
    assert graph.index is not None
    space = replace(graph.index.space, basis=None)

    def measure(block: slice) -> np.ndarray:
        offsets = space.transform(rows[block]) - space.transform(graph.features[nodes[block]])
        return np.sqrt(squared_norms(offsets), dtype=np.float64)

    blocks = row_blocks(len(nodes), cells_per_row(graph.features))
    return np.concatenate(graph.index.runner.map(measure, blocks))


class _GapScale(NamedTuple):
    """The distance that hardly a fitted row exceeds, and a power that is high if all are alike."""

    rare_distance: float
    power: float


def _gap_scale(graph: FittedGraph) -> _GapScale:
    _, distinct = np.unique(graph.near_copies, return_index=True)
    nodes = distinct[sample_rows(len(distinct), _GAP_ROWS)]
    neighbors = strongest_columns(graph.outward(nodes))
    distances = _distances_in_all_columns(graph, graph.features[nodes], neighbors)
    usual, rare = np.quantile(distances, [0.5, 0.99])

    # In few dimensions rows lie far closer than classes do, so a small step aside is nothing new.
    rare = max(rare, graph.derived(_landmark_spacing))
    rare *= 1 + 10 / len(nodes)  # A small sample understates its highest quantile.
    spread = np.log(rare / (usual or rare))
    return _GapScale(rare, 2 / np.clip(spread, 0.3, 2))


def _landmark_spacing(graph: FittedGraph) -> float:
    """The distance within which nine rows in ten have one of a few landmarks."""
    assert graph.index is not None
    points = sample_rows(len(graph.index), 4 * _LANDMARKS)
    rows, landmarks = np.meshgrid(points, points[sample_rows(len(points), _LANDMARKS)])
    distances = graph.index.pair_distances(rows.ravel(), landmarks.ravel()).reshape(rows.shape)
    distances[rows == landmarks] = distances.max()
    return float(np.quantile(distances.min(axis=0), 0.9)) or 1.0
