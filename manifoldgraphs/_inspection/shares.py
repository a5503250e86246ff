"""Each label's share in a row's answer, for `explain` and for the explorer alike.

A learner makes the shares from the labels' contributions, which are mostly the chances that a
random walk meets each label first. One solve gives those for one row, or for one label.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from .._inputs.features import Rows
from .._inputs.hints import codes_among
from .._inputs.labels import UNLABELED, Labels
from .._learners.coarsen import membership
from .._learners.held_out import codes_of
from .._learners.learner import Problem
from .._learners.linear import Solver
from .._learners.methods.diffusion import LGC, WNLL
from .._learners.methods.one_way import OneWayHarmonic, flow
from .._learners.methods.poisson import Poisson
from .._learners.prediction import Prediction
from .._learners.systems import laplacian, reach
from .._utils.blocks import Runner, row_blocks
from .paths import step_costs

SMALL = 0.005  # A smaller share would be shown as 0%.

_BACKERS = 3
# In entries of the graph times solves. The first takes a few seconds.
_EXACT_WORK, _SHARED_WORK = 1.5e8, 3e7
_FEWEST_SOLVES = 32
_AT_ONCE = 32  # Solves on one thread. More, or fewer, take longer each.
_TOLERANCE = 1e-3  # Enough to put labels in order.

Parts = Callable[[np.ndarray], np.ndarray]


def main_labels(
    shares: np.ndarray, is_own: np.ndarray, is_rival: np.ndarray
) -> Iterator[list[int]]:
    """For each row of the labels' `shares`, those to show.

    They are the largest few of its own class, the runner-up's largest, and the largest of all.
    """
    if not shares.size:
        yield from [[]] * len(shares)
        return
    rows, found, own = np.arange(len(shares)), [], shares * is_own
    for place in range(_BACKERS):
        found.append(_largest(own, SMALL if place else 0))
        own[rows, found[-1]] *= found[-1] < 0
    found += [_largest(shares * is_rival, 0), _largest(shares, 0)]
    for labels in np.column_stack(found).tolist():
        yield [label for label in dict.fromkeys(labels) if label >= 0]


def _largest(shares: np.ndarray, least: float) -> np.ndarray:
    return np.where(shares.max(axis=1) > least, shares.argmax(axis=1), -1)


def favored(scores: np.ndarray) -> np.ndarray:
    """Each row's class with the highest score, or -1 where all are alike."""
    return np.where(np.ptp(scores, axis=1) > 0, scores.argmax(axis=1), UNLABELED)


def guesses_at(prediction: Prediction, nodes: np.ndarray) -> dict[Any, np.ndarray]:
    """For each source of guesses, the code of the class that it gave each node, or -1."""
    found = {}
    for name, source in getattr(prediction.learner, "hints", {}).get("guesses", {}).items():
        codes = np.append(codes_among(source.classes, prediction.labels.classes), UNLABELED)
        found[name], known = np.full(len(nodes), UNLABELED), nodes < source.chances.shape[0]
        if source.chances.nnz:
            chances = source.chances[nodes[known]].toarray()
            found[name][known] = codes[np.where(chances.any(axis=1), chances.argmax(axis=1), -1)]
    return found


def shares_at(prediction: Prediction, nodes: np.ndarray, parts: Parts | None = None) -> np.ndarray:
    """For each node, the labels' shares. A label explains its own row, and that row's copies.

    For many nodes, pass the `parts` from `parts_of_all`.
    """
    labeled, copies = np.flatnonzero(prediction.labels.labeled), prediction.graph.copies
    values, leaders = prediction.values_at(nodes), _leaders(prediction, nodes)
    if (leaders != nodes).any():
        nodes = np.where((values == prediction.values_at(leaders)).all(axis=1), leaders, nodes)
    is_own = prediction.labels.labeled[nodes, None]
    shares = 1.0 * np.where(
        is_own, nodes[:, None] == labeled, copies[nodes, None] == copies[labeled]
    )
    free = ~shares.any(axis=1) & prediction.answered[nodes]
    if free.any() and len(labeled):
        influence = (
            prediction.learner.influence(prediction, node) for node in nodes[free].tolist()
        )
        shares[free] = list(influence) if parts is None else parts(nodes[free])
    return _scaled(prediction, values, shares)


def shares_of_new_rows(
    prediction: Prediction, rows: Rows, edges: sparse.csr_array, values: np.ndarray
) -> Iterator[np.ndarray]:
    """The same for each new row, which has these `edges` and `values`."""
    if not prediction.labels.labeled.any():
        yield from np.zeros((len(values), 0))
        return
    found = prediction.learner.new_parts(prediction, rows, _first_labels(prediction, edges))
    for own, parts in zip(values[:, None], found, strict=True):
        yield _scaled(prediction, own, prediction.learner.shares(prediction, own, parts[None]))[0]


def _scaled(prediction: Prediction, values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Shares that sum to 1, less the probability of any class that has no label."""
    totals, labels = shares.sum(axis=1, keepdims=True), prediction.labels
    shares = shares / np.where(totals > 0, totals, 1)
    if isinstance(labels, Labels):
        counts = np.bincount(labels.codes[labels.labeled], minlength=len(labels.classes))
        shares *= 1 - values[:, counts == 0].sum(axis=1, keepdims=True)
    return shares


def _leaders(prediction: Prediction, nodes: np.ndarray) -> np.ndarray:
    return np.array([prediction.follows.get(node, node) for node in nodes.tolist()], np.intp)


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


def parts_of_all(prediction: Prediction) -> Parts:
    """Solve for every label, and return the function that gives `Learner.parts` at any nodes.

    Where a solve for each label is too much work, labels share solves in groups. A node then gives
    a group's whole contribution to the member that it has the strongest path to.
    """
    coarse = getattr(prediction, "coarse", None)  # A large problem's walks are on a coarse graph.
    walked = prediction if coarse is None else prediction.small  # type: ignore[attr-defined]
    labels, inflow = np.flatnonzero(walked.labels.labeled), walked.graph.inflow
    n_groups = len(labels)
    if n_groups * inflow.nnz > _EXACT_WORK:
        n_groups = min(n_groups, max(int(_SHARED_WORK / inflow.nnz), _FEWEST_SOLVES))
    # Dealing in the order of the classes keeps the labels of one class apart.
    groups = np.argsort(np.argsort(codes_of(walked.labels)[labels], kind="stable")) % n_groups
    terms = _contributions(walked, groups)
    owners = np.broadcast_to(np.argsort(groups)[:n_groups], terms.shape)
    if n_groups < len(labels):
        costs = sparse.csr_array((step_costs(inflow), inflow.indices, inflow.indptr), inflow.shape)
        backwards = costs.T.tocsr()
        nearest = [_nearest(backwards, labels[groups == group]) for group in range(n_groups)]
        owners = np.searchsorted(labels, nearest).T

    def parts(nodes: np.ndarray) -> np.ndarray:
        at = _leaders(walked, nodes if coarse is None else coarse.groups[nodes])
        chances = np.zeros((len(nodes), len(labels)))
        np.put_along_axis(chances, owners[at], terms[at], axis=1)
        return prediction.learner.parts(prediction, nodes, chances)

    return parts


def _contributions(prediction: Prediction, groups: np.ndarray) -> np.ndarray:
    """What each group of labels adds at each node: its score, were it a class of its own."""
    learner, labeled = prediction.learner, prediction.labels.labeled
    codes, members = np.full(len(labeled), UNLABELED), membership(groups)
    codes[labeled] = groups
    apart, found = (
        Labels(np.arange(members.shape[1]), codes),
        np.zeros((len(codes), members.shape[1])),
    )
    if isinstance(learner, OneWayHarmonic):
        free, matrix, feeds = learner.system(prediction.graph, apart, prediction.reached)
        found[free] = flow(matrix, (feeds @ members).toarray(), learner.runner)[1]
    elif isinstance(learner, LGC | Poisson | WNLL):
        problem, reached = Problem.of(prediction.graph, apart, learner.runner)
        found[reached] = np.maximum(learner.solve(problem).scores, 0)
    else:
        found = _meeting_chances(prediction.graph.adjacency, labeled, members, learner.runner)
    return found


def _meeting_chances(
    weights: sparse.csr_array, labeled: np.ndarray, members: sparse.csr_array, runner: Runner
) -> np.ndarray:
    """For each node, the chance that its walk meets each group of labels first."""
    found, free = np.zeros((len(labeled), members.shape[1])), reach(weights, labeled)[0] & ~labeled
    found[labeled] = members.toarray()
    if free.any():
        solver = Solver(laplacian(weights, kept=free), Runner(1))
        feeds = weights[free][:, labeled] @ members

        def solve(some: slice) -> None:
            found[free, some] = solver.solve(feeds[:, some].toarray(), _TOLERANCE).clip(0)

        runner.map(solve, row_blocks(members.shape[1], 1, _AT_ONCE))
    return found


def _nearest(backwards: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    found = dijkstra(backwards, indices=labels, min_only=True, return_predecessors=True)[2]
    return np.where(found < 0, labels[0], found)
