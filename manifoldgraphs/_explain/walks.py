"""Which labels a random walk meets first: from new rows, and from every node at once."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from .._base.blocks import row_blocks
from .._inputs.features import Rows
from .._inputs.labels import Labels
from .._model.learner import Problem, split_by_class
from .._model.prediction import Prediction
from .._model.systems import harmonic, laplacian
from .._propagation.one_way import OneWayGraph
from .._solvers.linear import Solver
from .paths import step_costs

_WORK = 3e7  # Entries of the graph times solves: a few seconds.
_FEWEST_GROUPS = 32
_TOLERANCE = 1e-3  # Enough to put labels in order.


def shares_of_new_rows(
    prediction: Prediction, rows: Rows, edges: sparse.csr_array, values: np.ndarray
) -> Iterator[np.ndarray]:
    """For each new row, every node's share in its `values`, as `Learner.influence` splits them."""
    labels, labeled = prediction.labels, prediction.labels.labeled
    codes = labels.codes[labeled] if isinstance(labels, Labels) else np.zeros(labeled.sum(), int)
    walked = _first_labels(prediction, edges)
    for own, parts in zip(
        values, prediction.learner.new_parts(prediction, rows, walked), strict=True
    ):
        shares = np.zeros(len(labeled))
        shares[labeled] = split_by_class(own if isinstance(labels, Labels) else [1], codes, parts)
        yield shares / shares.sum()


def _first_labels(prediction: Prediction, steps: sparse.csr_array) -> Iterator[np.ndarray]:
    """For each row of first `steps`, the chance that its walk meets each label first."""
    problem, reached = Problem.of(prediction.graph, prediction.labels, prediction.learner.runner)
    labeled, steps = problem.labels.labeled, steps[:, reached]
    solver = None if labeled.all() else Solver(laplacian(problem.weights, kept=~labeled))
    exits = problem.weights[labeled][:, ~labeled]
    for block in row_blocks(steps.shape[0], len(labeled)):
        first = steps[block].toarray().T
        later = 0 if solver is None else exits @ np.maximum(solver.solve(first[~labeled]), 0)
        yield from (first[labeled] + later).T


def main_sources(prediction: Prediction, codes: np.ndarray, most: int) -> np.ndarray:
    """For each node, the labels of its class in `codes` that its walk likeliest meets; or -1."""
    graph, known, labeled = prediction.graph, prediction.labels, prediction.labels.labeled
    given = known.codes if isinstance(known, Labels) else labeled - 1
    codes = codes if isinstance(known, Labels) else np.zeros(len(labeled), int)
    found = np.full((len(labeled), most), -1)
    costs = graph.inflow.copy()
    costs.data = step_costs(graph.inflow)
    backwards = costs.T.tocsr()
    if not isinstance(graph, OneWayGraph):
        sources, chances = _met_labels(prediction, given, backwards)
        fits = (sources >= 0) & (given[sources] == codes[:, None])
        order = np.argsort(np.where(fits, -chances, 1), axis=1, kind="stable")[:, :most]
        found[:, : order.shape[1]] = np.take_along_axis(np.where(fits, sources, -1), order, axis=1)
    # Any other node that its class reaches gets the label with the strongest path.
    lost = (found[:, 0] < 0) & prediction.reached & ~labeled
    for code in np.intersect1d(codes[lost], given[labeled]):
        rows = lost & (codes == code)
        found[rows, 0] = _nearest(backwards, np.flatnonzero(given == code))[rows]
    found[labeled] = -1
    for node, leader in prediction.follows.items():
        found[node] = found[leader]
        found[node, 0] = leader if labeled[leader] else found[node, 0]
    return found


def _met_labels(
    prediction: Prediction, given: np.ndarray, backwards: sparse.csr_array
) -> tuple[np.ndarray, np.ndarray]:
    """For each node, some labels or -1, and the chances that its walk meets them first.

    Each label costs a solve. Where that is too much, labels share solves in groups, and a node
    gives a group's whole chance to the member that it has the strongest path to.
    """
    problem, reached = Problem.of(prediction.graph, prediction.labels, prediction.learner.runner)
    labels = np.flatnonzero(prediction.labels.labeled)
    n_groups = min(len(labels), max(int(_WORK / (backwards.nnz + 1)), _FEWEST_GROUPS))
    # Dealing in the order of the classes keeps the labels of one class apart.
    groups = np.argsort(np.argsort(given[labels], kind="stable")) % n_groups
    members, labeled = np.eye(n_groups)[groups], problem.labels.labeled
    chances = np.zeros((len(reached), n_groups))
    chances[reached] = harmonic(problem.weights, labeled, members, problem.runner, _TOLERANCE)
    if n_groups == len(labels):
        return np.where(chances > 0, labels[np.argsort(groups)], -1), chances
    sources = np.column_stack([_nearest(backwards, labels[groups == g]) for g in range(n_groups)])
    return np.where(chances > 0, sources, -1), chances


def _nearest(backwards: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    found = dijkstra(backwards, indices=labels, min_only=True, return_predecessors=True)[2]
    return np.maximum(found, -1)
