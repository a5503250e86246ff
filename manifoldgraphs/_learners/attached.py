"""New rows, joined to a fitted graph."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import expit

from .._graph.copies import SAME
from .._graph.fitted import FittedGraph
from .._graph.neighbors import cells_per_row
from .._graph.space import Space, sample_rows, squared_norms
from .._inputs.features import Matrix, Rows, is_dask
from .._inputs.weights import strongest_columns
from .._utils.blocks import row_blocks

_LANDMARKS = 50  # Few enough that their spacing is that of classes, not of rows.
_GAP_ROWS = 1000  # Enough for the gap that one row in a hundred exceeds.

_HALFWAY_GAP = 3.0  # The gap at which isolation is one half.
_GAP_STEEPNESS = 6.0  # So that a row at the usual spacing is not isolated at all.


@dataclass(frozen=True)
class Attached:
    """New rows' edges, strongest neighbours, and `gaps` to those in units of `_spacing`."""

    edges: sparse.csr_array
    nearest: np.ndarray
    gaps: np.ndarray
    is_copy: np.ndarray

    @classmethod
    def of(cls, graph: FittedGraph, new: Rows) -> "Attached":
        """Without rows in memory, a new row with a single edge is taken for a copy."""
        edges = graph.extend(new)
        nearest = strongest_columns(edges)
        if graph.index is None or graph.rows is None or is_dask(graph.rows):
            return cls(edges, nearest, np.zeros(len(nearest)), (edges > 0).sum(axis=1) == 1)
        if not isinstance(graph.index.space, Space):
            queries = graph.index.transform(new.values)
            gaps = graph.index.distances_to(queries, graph.copies[nearest])
            gaps = gaps / graph.derived(_spacing)
            return cls(edges, nearest, gaps, gaps <= SAME)
        reach, power = graph.derived(_reach)
        gaps = _whole_gaps(graph, new.values, nearest) / reach
        is_copy = (gaps <= SAME) & (np.diff(edges.indptr) > 0)
        return cls(edges, nearest, _HALFWAY_GAP * np.minimum(gaps, 1 / SAME) ** power, is_copy)

    @property
    def isolation(self) -> np.ndarray:
        """From 0 to 1, higher where a row is further from all fitted rows than those lie apart."""
        return expit(_GAP_STEEPNESS * np.log(np.maximum(self.gaps, SAME) / _HALFWAY_GAP))

    def means(self, values: np.ndarray) -> np.ndarray:
        """Each new row's weighted mean of its neighbours' `values`; with none, of all nodes'."""
        totals = self.edges.sum(axis=1)[:, None]
        means = (self.edges @ values) / np.where(totals > 0, totals, 1)
        return means if totals.all() else np.where(totals > 0, means, values.mean(axis=0))

    def settled(self, values: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """`values`, but a copy takes its node's `fitted` ones, and a row with no edge the mean."""
        values[self.is_copy] = fitted[self.nearest[self.is_copy]]
        if (alone := self.edges.sum(axis=1) == 0).any():
            values[alone] = fitted.mean(axis=0)
        return values


def neighbor_gaps(graph: FittedGraph) -> np.ndarray:
    """The `gaps` of the fitted rows, to their strongest neighbours. Call it through `derived`."""
    index, weights, copies = graph.index, graph.weights, graph.copies
    assert index is not None
    blocks = row_blocks(len(copies), weights.nnz / len(copies))
    nearest = np.concatenate(index.runner.map(lambda b: strongest_columns(weights[b]), blocks))
    gaps = index.pair_distances(copies, copies[nearest]) / graph.derived(_spacing)
    return gaps.astype(np.float32)


def _whole_gaps(graph: FittedGraph, rows: Matrix, nodes: np.ndarray) -> np.ndarray:
    """From each row to its node in all columns, since the search's few axes miss what is new."""
    assert graph.index is not None
    space = replace(graph.index.space, basis=None)

    def measure(block: slice) -> np.ndarray:
        offsets = space.transform(rows[block]) - space.transform(graph.features[nodes[block]])
        return np.sqrt(squared_norms(offsets), dtype=np.float64)

    width = cells_per_row(graph.features)
    return np.concatenate(graph.index.runner.map(measure, row_blocks(len(nodes), width)))


def _reach(graph: FittedGraph) -> tuple[float, float]:
    """The gap that hardly a fitted row exceeds, and a power that is high where gaps vary little."""
    assert graph.index is not None
    firsts = np.unique(graph.near_copies, return_index=True)[1]
    nodes = firsts[sample_rows(len(firsts), _GAP_ROWS)]
    nearest = strongest_columns(graph.outward(nodes))
    usual, rare = np.quantile(_whole_gaps(graph, graph.features[nodes], nearest), [0.5, 0.99])
    # In few dimensions rows lie far closer than classes do, and a step aside is nothing new.
    reach = max(rare, graph.derived(_spacing)) * (1 + 10 / len(nodes))
    return reach, 2 / np.clip(np.log(reach / (usual or reach)), 0.3, 2)


def _spacing(graph: FittedGraph) -> float:
    """How far most rows are, at most, from the nearest of a few."""
    assert graph.index is not None
    points = sample_rows(len(graph.index), 4 * _LANDMARKS)
    rows, landmarks = np.meshgrid(points, points[sample_rows(len(points), _LANDMARKS)])
    distances = graph.index.pair_distances(rows.ravel(), landmarks.ravel()).reshape(rows.shape)
    distances[rows == landmarks] = distances.max()
    return float(np.quantile(distances.min(axis=0), 0.9)) or 1.0
