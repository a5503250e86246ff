"""A random walk that keeps moving: means over neighbourhoods, and how classes follow the edges."""

import numpy as np
from scipy import sparse

from .._graph.fitted import FittedGraph

# Weights span many orders, so a walk on them would stay within pairs of near copies.
_FLATTENING = 0.25


def transitions(weights: sparse.csr_array) -> sparse.csr_array:
    """Each row's chances of a step, by flattened weights. A row without edges is all zeros."""
    flat = sparse.csr_array(
        (weights.data**_FLATTENING, weights.indices, weights.indptr), weights.shape
    )
    totals = np.repeat(flat.sum(axis=1), np.diff(weights.indptr))
    flat.data = (flat.data / np.where(totals > 0, totals, 1)).astype(np.float32)
    return flat


def walk_of(graph: FittedGraph) -> sparse.csr_array:
    """The `transitions` among the nodes. Call it through ``graph.derived``."""
    return transitions(graph.neighborhoods)


def step(walk: sparse.csr_array, values: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The mean of `values` over each row's neighbours, or its `own` if it has none."""
    means, alone = walk @ values, np.diff(walk.indptr) == 0
    means[alone] = own[alone]
    return means


def crossing(walk: sparse.csr_array, classes: np.ndarray) -> tuple[float, float]:
    """How often a step changes class, where 1 is chance: as a mean over nodes, and over classes."""
    classes = classes.astype(np.int32)
    changes = np.repeat(classes, np.diff(walk.indptr)) != classes[walk.indices]
    leaving = sparse.csr_array((walk.data * changes, walk.indices, walk.indptr), walk.shape)
    rates, sizes = np.bincount(classes, leaving.sum(axis=1)), np.bincount(classes)
    rates, sizes = rates[sizes > 0], sizes[sizes > 0]
    chances = sizes * (1 - sizes / len(classes))
    # One step is counted as crossing, so that a perfect split has a rate too.
    return (rates.sum() + 1) / (chances.sum() + 1), float(np.mean((rates + 1) / (chances + 1)))
