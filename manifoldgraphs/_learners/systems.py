"""The linear systems that the methods share. Every node must have a path to a label."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._graph.fitted import FittedGraph
from .._utils.blocks import Runner
from .linear import TOLERANCE, Solver

LEAK = 1e-14
"""A share of each degree added to the diagonal, so that rounding cannot make it singular."""

# An iterative solve says nothing reliable of scores within this factor of its tolerance.
_FAINT = 1e6
_UNDERFLOW = 1e-200  # A factorization is accurate down to where products of scores vanish.


def reach(weights: sparse.csr_array, labeled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the nodes that have a path to a labelled node, and each node's component."""
    # On a symmetric matrix, strong components are the components, and need no transpose.
    _, components = connected_components(weights, connection="strong")
    return np.isin(components, components[labeled]), components


def reach_of(graph: FittedGraph, labeled: np.ndarray) -> tuple[np.ndarray, dict[int, int]]:
    """The mask of the reached nodes, and for each other row the nearest of those, if known."""
    components = graph.derived(components_of)
    reached = np.isin(components, components[labeled])
    if graph.index is None or reached.all() or not reached.any():
        return reached, {}
    lost, placed = np.flatnonzero(~reached), ~graph.blank[~reached]
    nearest = graph.nearest(reached)[placed]
    return reached, dict(zip(lost[placed].tolist(), nearest.tolist(), strict=True))


def components_of(graph: FittedGraph) -> np.ndarray:
    """Each node's component. Call it through ``graph.derived``."""
    return connected_components(graph.adjacency, connection="strong")[1]


def degrees_of(weights: sparse.csr_array) -> np.ndarray:
    """Weighted degrees, with 1 for an isolated node."""
    degrees = weights.sum(axis=1)
    return np.where(degrees > 0, degrees, 1.0)


def laplacian(
    weights: sparse.csr_array, alpha: float = 1.0, kept: np.ndarray | None = None
) -> sparse.csr_array:
    """``D - alpha W``, or only its rows and columns in the mask `kept`."""
    diagonal = degrees_of(weights) * (1 + LEAK)
    if kept is not None:
        weights, diagonal = weights[kept][:, kept], diagonal[kept]
    # Putting the diagonal first in each row is several times faster than a sparse subtraction.
    starts, positions = weights.indptr[:-1], np.arange(len(diagonal) + 1, dtype=np.int32)
    values = np.insert(weights.data, starts, -diagonal / alpha)
    values *= -alpha
    columns = np.insert(weights.indices, starts, positions[:-1])
    return sparse.csr_array((values, columns, weights.indptr + positions), weights.shape)


def diffuse(
    matrix: sparse.csr_array,
    sources: np.ndarray,
    runner: Runner,
    tolerance: float = TOLERANCE,
    solver_type: Any = Solver,
) -> tuple[np.ndarray, np.ndarray]:
    """Solve a `laplacian` system for sources of zero or more: the solution, and its rows' shares.

    Scores fade with distance until they are lost in the solver's error. Such faint nodes are
    solved again on their own scale, so the shares are right however far the labels are.
    """
    solution, shares = np.zeros(sources.shape), np.full(sources.shape, 1 / sources.shape[1])
    pending, scale = np.arange(len(sources)), 1.0
    while len(pending) and sources.any():
        peak = sources.max()
        sources, scale = sources / peak, scale * peak
        solver = solver_type(matrix, runner)
        values = np.maximum(solver.solve(sources, tolerance), 0)
        totals = values.sum(axis=1)
        floor = _UNDERFLOW if solver.factorizes else min(_FAINT * tolerance, 0.5)
        clear = totals >= floor * totals.max()
        solution[pending[clear]] = scale * values[clear]
        shares[pending[clear]] = values[clear] / totals[clear, None]
        faint_rows = matrix[~clear]
        sources = sources[~clear] - faint_rows[:, clear] @ values[clear]
        matrix, pending = faint_rows[:, ~clear], pending[~clear]
    return solution, shares


def inverse_row(matrix: sparse.csr_array, node: int, runner: Runner) -> np.ndarray:
    """One row of the inverse of a `laplacian`."""
    impulse = np.zeros((matrix.shape[0], 1))
    impulse[node] = 1
    return diffuse(matrix, impulse, runner)[0][:, 0]


def harmonic(
    weights: sparse.csr_array,
    labeled: np.ndarray,
    values: np.ndarray,
    runner: Runner,
    tolerance: float = TOLERANCE,
) -> np.ndarray:
    """Extend the labelled nodes' rows, which are shares that sum to 1, harmonically to all."""
    solution = np.zeros((len(labeled), values.shape[1]))
    solution[labeled] = values
    free = ~labeled
    sources = (weights @ solution)[free]
    solution[free] = diffuse(laplacian(weights, kept=free), sources, runner, tolerance)[1]
    return solution


def component_means(values: np.ndarray, components: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """At each node, the mean of `values` over its component, weighted by `mass`."""
    members = sparse.csr_array((mass.astype(np.float64), (components, np.arange(len(mass)))))
    return ((members @ values) / members.sum(axis=1)[:, None])[components]
