"""New rows, joined to a fitted graph."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._affinities.fitted import FittedGraph
from .._base.blocks import row_blocks
from .._inputs.features import Rows, is_dask
from .._inputs.weights import strongest_columns
from .._search.duplicates import SAME
from .._search.space import sample_rows

_LANDMARKS = 50  # Few enough that their spacing is that of classes, not of rows.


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
        gaps = graph.index.distances_to(graph.index.transform(new.values), graph.copies[nearest])
        gaps = gaps / graph.derived(_spacing)
        return cls(edges, nearest, gaps, gaps <= SAME)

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


def _spacing(graph: FittedGraph) -> float:
    """How far most rows are, at most, from the nearest of a few."""
    assert graph.index is not None
    points = sample_rows(len(graph.index), 4 * _LANDMARKS)
    rows, landmarks = np.meshgrid(points, points[sample_rows(len(points), _LANDMARKS)])
    distances = graph.index.pair_distances(rows.ravel(), landmarks.ravel()).reshape(rows.shape)
    distances[rows == landmarks] = distances.max()
    return float(np.quantile(distances.min(axis=0), 0.9)) or 1.0
