"""Which labels a random walk meets first: from new rows, and from every node at once."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from .._inputs.blocks import row_blocks
from .._inputs.features import Rows
from .._inputs.labels import Labels
from .._propagation.learner import Problem, split_by_class
from .._propagation.prediction import Prediction
from .._propagation.systems import harmonic, laplacian
from .._solvers.linear import Solver
from .paths import step_costs

_WORK = 1.5e8  # Entries of the graph times solves: a few seconds.
_FEWEST_GROUPS = 32
_TOLERANCE = 1e-6  # Enough to put labels in order.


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


def main_sources(prediction: Prediction, most: int) -> np.ndarray:
    """For each node, the labelled nodes of its class that its walk likeliest meets; or -1.

    Each label costs a solve. Where that is too much, labels share solves in groups, and a node
    gives a group's whole chance to the member that it has the strongest path to.
    """
    problem, reached = Problem.of(prediction.graph, prediction.labels, prediction.learner.runner)
    weights, labeled = problem.weights, problem.labels.labeled
    given, wanted = np.zeros((2, len(labeled)), int)
    if isinstance(problem.labels, Labels):
        given, wanted = problem.labels.codes, prediction.values[reached].argmax(axis=1)
    labels = np.flatnonzero(labeled)
    labels = labels[np.argsort(given[labels], kind="stable")]  # So a class's are dealt apart.
    n_groups = min(len(labels), max(int(_WORK / (weights.nnz + 1)), _FEWEST_GROUPS))
    groups = np.full(len(labeled), -1)
    groups[labels] = np.arange(len(labels)) % n_groups
    members = 1.0 * (groups[labeled, None] == np.arange(n_groups))
    chances = harmonic(weights, labeled, members, problem.runner, _TOLERANCE)

    costs = sparse.csr_array((step_costs(weights), weights.indices, weights.indptr), weights.shape)
    backwards = costs.T.tocsr()

    def nearest(among: np.ndarray) -> np.ndarray:
        if len(among) == 1:
            return np.where(problem.components == problem.components[among], among, -1)
        found = dijkstra(backwards, indices=among, min_only=True, return_predecessors=True)[2]
        return np.maximum(found, -1)

    sources = np.column_stack([nearest(labels[group::n_groups]) for group in range(n_groups)])
    fits = (sources >= 0) & (given[sources] == wanted[:, None])
    order = np.argsort(np.where(fits, -chances, 1), axis=1, kind="stable")[:, :most]
    best = np.take_along_axis(np.where(fits, sources, -1), order, axis=1)
    for code in np.unique(wanted[best[:, 0] < 0]):  # Other classes hid all of its labels.
        lost = (wanted == code) & (best[:, 0] < 0)
        best[lost, 0] = nearest(labels[given[labels] == code])[lost]
    best[labeled] = -1

    found = np.full((len(reached), best.shape[1]), -1)
    found[reached] = np.where(best >= 0, np.flatnonzero(reached)[best], -1)
    found[list(prediction.follows)] = found[list(prediction.follows.values())]
    for node, leader in prediction.follows.items():
        if prediction.labels.labeled[leader]:
            found[node, 0] = leader
    return found
