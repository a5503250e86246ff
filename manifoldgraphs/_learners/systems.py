"""The Laplacian systems that the methods share, and which nodes the labels reach.

A system has a solution only if every node in it has a path to a label.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._graph.fitted import FittedGraph
from .._utils.blocks import Runner
from .linear import TOLERANCE, AsymmetricSolver, Solver

_LEAK = 1e-14  # This share of each degree joins the diagonal, lest rounding make it singular.
_FAINT = 1e6  # An iteration says nothing reliable of scores within this factor of its tolerance.
_UNDERFLOW = 1e-200  # A factorization is accurate down to where products of scores vanish.


class Reach(NamedTuple):
    """A mask of the nodes that have a path to a label, and each node's component."""

    reached: np.ndarray
    components: np.ndarray


class Diffusion(NamedTuple):
    """The solution of a system, and the same as rows that sum to 1."""

    scores: np.ndarray
    shares: np.ndarray


def reach(weights: sparse.csr_array, labeled: np.ndarray) -> Reach:
    """Which nodes have a path to one in the mask `labeled`."""
    components = _components(weights)
    return Reach(np.isin(components, components[labeled]), components)


def reach_of(graph: FittedGraph, labeled: np.ndarray) -> tuple[np.ndarray, dict[int, int]]:
    """The mask of the reached nodes, and for each other row the nearest of those, if known."""
    components = graph.derived(components_of)
    reached = np.isin(components, components[labeled])
    if graph.index is None or reached.all() or not reached.any():
        return reached, {}
    has_content = ~graph.blank[~reached]
    unreached = np.flatnonzero(~reached)[has_content]
    nearest = graph.nearest(reached)[has_content]
    return reached, dict(zip(unreached.tolist(), nearest.tolist(), strict=True))


def components_of(graph: FittedGraph) -> np.ndarray:
    """Each node's component. Call it through ``graph.derived``."""
    return _components(graph.adjacency)


def _components(weights: sparse.csr_array) -> np.ndarray:
    # The strong components of a symmetric matrix are its components, and need no transpose.
    _, components = connected_components(weights, connection="strong")
    return components


def component_means(values: np.ndarray, components: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """At each node, the mean of `values` over its component, weighted by `mass`."""
    nodes = np.arange(len(mass))
    members = sparse.csr_array((mass.astype(np.float64), (components, nodes)))
    means = (members @ values) / members.sum(axis=1)[:, None]
    return means[components]


def degrees_of(weights: sparse.csr_array) -> np.ndarray:
    """Weighted degrees, with 1 for an isolated node."""
    degrees = weights.sum(axis=1)
    return np.where(degrees > 0, degrees, 1.0)


def laplacian(
    weights: sparse.csr_array, alpha: float = 1.0, kept: np.ndarray | None = None
) -> sparse.csr_array:
    """``D - alpha W``, or only its rows and columns in the mask `kept`."""
    diagonal = degrees_of(weights) * (1 + _LEAK)
    if kept is not None:
        weights = weights[kept][:, kept]
        diagonal = diagonal[kept]

    # Putting the diagonal first in each row is several times faster than a sparse subtraction.
    row_starts = weights.indptr[:-1]
    numbers = np.arange(len(diagonal) + 1, dtype=np.int32)
    values = np.insert(weights.data, row_starts, -diagonal / alpha)
    values *= -alpha
    columns = np.insert(weights.indices, row_starts, numbers[:-1])
    return sparse.csr_array((values, columns, weights.indptr + numbers), weights.shape)


def diffuse(
    matrix: sparse.csr_array,
    sources: np.ndarray,
    runner: Runner,
    tolerance: float = TOLERANCE,
    *,
    symmetric: bool = True,
) -> Diffusion:
    """Solve a `laplacian` system for `sources` that are zero or more.

    Scores fade with distance until they are lost in the solver's error. Such faint nodes are
    solved again on their own scale, so the shares are right however far the labels are.
    """
    scores = np.zeros(sources.shape)
    shares = np.full(sources.shape, 1 / sources.shape[1])
    pending = np.arange(len(sources))
    scale = 1.0
    while len(pending) and sources.any():
        peak = sources.max()
        sources = sources / peak
        scale *= peak
        solver = Solver(matrix, runner) if symmetric else AsymmetricSolver(matrix)
        values = np.maximum(solver.solve(sources, tolerance), 0)

        faintest = min(_FAINT * tolerance, 0.5)
        if solver.factorizes:
            faintest = _UNDERFLOW
        totals = values.sum(axis=1)
        clear = totals >= faintest * totals.max()
        scores[pending[clear]] = scale * values[clear]
        shares[pending[clear]] = values[clear] / totals[clear, None]

        # The clear nodes are now fixed, and act as sources for the faint ones.
        faint_rows = matrix[~clear]
        sources = sources[~clear] - faint_rows[:, clear] @ values[clear]
        matrix = faint_rows[:, ~clear]
        pending = pending[~clear]
    return Diffusion(scores, shares)


def inverse_row(matrix: sparse.csr_array, node: int, runner: Runner) -> np.ndarray:
    """One row of the inverse of a `laplacian`."""
    impulse = np.zeros((matrix.shape[0], 1))
    impulse[node] = 1
    return diffuse(matrix, impulse, runner).scores[:, 0]


def harmonic(
    weights: sparse.csr_array,
    labeled: np.ndarray,
    values: np.ndarray,
    runner: Runner,
    tolerance: float = TOLERANCE,
) -> np.ndarray:
    """Extend the labelled nodes' `values`, whose rows sum to 1, harmonically to all nodes."""
    solution = np.zeros((len(labeled), values.shape[1]))
    solution[labeled] = values
    unlabeled = ~labeled
    sources = weights[:, labeled][unlabeled] @ values
    matrix = laplacian(weights, kept=unlabeled)
    solution[unlabeled] = diffuse(matrix, sources, runner, tolerance).shares
    return solution
