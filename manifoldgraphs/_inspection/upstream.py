"""Which nodes of a one-way graph to label next."""

import numpy as np

from .._inputs.labels import Labels
from .._learners.asymmetric import AsymmetricSolver
from .._learners.methods.one_way import OneWayGraph
from .._learners.systems import degrees_of, laplacian
from .._utils.options import warn

_ALPHA = 0.9  # A label says little of nodes more than ten steps on.
_TOLERANCE = 1e-8  # Ample for an order.
_COVERED = 1e-3  # The need that a reached node keeps at most, beside 1 for an unreached one.


def suggest_upstream(
    graph: OneWayGraph, n: int, known: Labels | None, excluded: np.ndarray
) -> list[int]:
    """In turn, the node that flows into most of what the labels and the earlier choices miss."""
    matrix, degrees = laplacian(graph.inflow, _ALPHA), degrees_of(graph.inflow)[:, None]
    down, up = AsymmetricSolver(matrix), AsymmetricSolver(matrix.T.tocsr())
    taken = np.zeros(len(degrees), bool) if known is None else known.labeled.copy()
    chosen, n_free = [], int((~taken & ~excluded).sum())
    if n > n_free:
        warn(f"n={n}, but only {n_free} nodes are left to suggest; suggesting them all.")
    for _ in range(min(n, n_free)):
        heard = np.maximum(down.solve(degrees * taken[:, None], _TOLERANCE)[:, 0], 0)
        need = np.where(graph.downstream(taken), _COVERED / (1 + heard / (heard.mean() or 1)), 1)
        merit = (degrees * up.solve((need * ~taken)[:, None], _TOLERANCE))[:, 0]
        chosen.append(int(np.where(taken | excluded, -np.inf, merit).argmax()))
        taken[chosen[-1]] = True
    return chosen
