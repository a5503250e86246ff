"""Each label's share in a row's answer, and its path there, for `explain` and the explorer alike.

A learner's `explain` makes the shares from the labels' contributions, which are mostly the chances
that a random walk meets each label first. One solve gives those for one row, or for one label.
"""

from collections.abc import Callable, Hashable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from .._inputs.hints import codes_among
from .._inputs.labels import UNLABELED, Labels
from .._inputs.weights import entry_rows
from .._learners.attached import Attached
from .._learners.coarsen import membership
from .._learners.default.sampled import SampledPrediction
from .._learners.held_out import codes_of
from .._learners.learner import Attribution, Problem
from .._learners.linear import Solver
from .._learners.methods.diffusion import LGC, WNLL
from .._learners.methods.one_way import OneWayHarmonic, flow
from .._learners.methods.poisson import Poisson
from .._learners.prediction import Prediction
from .._learners.systems import degrees_of, laplacian, reach
from .._utils.blocks import Runner, row_blocks

SMALL = 0.005  # A smaller share would be shown as 0%.

_OWN_CLASS_SHOWN = 3

# Work is counted in entries of the graph times solves. The first figure takes a few seconds.
_EXACT_WORK = 1.5e8
_SHARED_WORK = 3e7
_FEWEST_SOLVES = 32
_AT_ONCE = 32  # Solves on one thread. More, or fewer, take longer each.
_TOLERANCE = 1e-3  # This is enough to put labels in order.

_STEP = 1e-12  # A certain step still costs something, so that the shorter of two equal walks wins.

Tracer = Callable[[np.ndarray], np.ndarray]
"""From some nodes to each label's contribution at each."""


def attribute_nodes(
    prediction: Prediction, nodes: np.ndarray, tracer: Tracer | None = None
) -> Attribution:
    """The labels' shares at some nodes. A label explains its own row, and that row's copies.

    For many nodes, pass the `tracer` from `trace_all`.
    """
    values = prediction.values_at(nodes)
    leaders = _leaders(prediction, nodes)
    if (leaders != nodes).any():
        # A row that took over another's answer has that row's reasons too.
        has_same_answer = (values == prediction.values_at(leaders)).all(axis=1)
        nodes = np.where(has_same_answer, leaders, nodes)
    contributions = None if tracer is None else tracer(nodes)
    found = prediction.learner.explain(prediction, nodes, contributions)

    labeled = np.flatnonzero(prediction.labels.labeled)
    copies = prediction.graph.copies
    is_itself = nodes[:, None] == labeled
    is_copy = copies[nodes, None] == copies[labeled]
    is_given = np.where(prediction.labels.labeled[nodes, None], is_itself, is_copy)
    is_inferred = ~is_given.any(axis=1) & prediction.answered[nodes]
    shares = np.where(is_inferred[:, None], found.shares, is_given)
    return Attribution(values, _normalized(prediction, values, shares), found.evidence)


def attribute_new_rows(prediction: Prediction, new: Attached) -> Attribution:
    """The labels' shares at new rows."""
    found = prediction.learner.explain(prediction, new)
    return found._replace(shares=_normalized(prediction, found.values, found.shares))


def _normalized(prediction: Prediction, values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Shares that sum to 1, less the probability of any class that has no label."""
    totals = shares.sum(axis=1, keepdims=True)
    shares = shares / np.where(totals > 0, totals, 1)
    labels = prediction.labels
    if isinstance(labels, Labels):
        counts = np.bincount(labels.codes[labels.labeled], minlength=len(labels.classes))
        shares *= 1 - values[:, counts == 0].sum(axis=1, keepdims=True)
    return shares


def _leaders(prediction: Prediction, nodes: np.ndarray) -> np.ndarray:
    return np.array([prediction.follows.get(node, node) for node in nodes.tolist()], np.intp)


def main_labels(shares: np.ndarray, is_own: np.ndarray, is_rival: np.ndarray) -> list[list[int]]:
    """For each row of the labels' `shares`, those to show.

    They are the largest few of its own class, the runner-up's largest, and the largest of all.
    """
    if not shares.size:
        return [[] for _ in shares]
    chosen = []
    remaining = shares * is_own
    for place in range(_OWN_CLASS_SHOWN):
        largest = _largest(remaining, above=SMALL if place else 0)
        chosen.append(largest)
        remaining[largest >= 0, largest[largest >= 0]] = 0
    chosen.append(_largest(shares * is_rival, above=0))
    chosen.append(_largest(shares, above=0))
    by_row = np.column_stack(chosen).tolist()
    return [[label for label in dict.fromkeys(labels) if label >= 0] for labels in by_row]


def _largest(shares: np.ndarray, above: float) -> np.ndarray:
    return np.where(shares.max(axis=1) > above, shares.argmax(axis=1), -1)


def favored(scores: np.ndarray) -> np.ndarray:
    """Each row's class with the highest score, or -1 where all are alike."""
    return np.where(np.ptp(scores, axis=1) > 0, scores.argmax(axis=1), UNLABELED)


def guesses_at(prediction: Prediction, nodes: np.ndarray) -> dict[Hashable, np.ndarray]:
    """For each source of guesses, the code of the class that it gave each node, or -1."""
    guesses = {}
    for name, source in getattr(prediction.learner, "hints", {}).get("guesses", {}).items():
        guesses[name] = np.full(len(nodes), UNLABELED)
        if not source.chances.nnz:
            continue
        is_covered = nodes < source.chances.shape[0]  # Rows that were added later have no guess.
        chances = source.chances[nodes[is_covered]].toarray()
        codes = codes_among(source.classes, prediction.labels.classes)[chances.argmax(axis=1)]
        guesses[name][is_covered] = np.where(chances.any(axis=1), codes, UNLABELED)
    return guesses


def trace_all(prediction: Prediction) -> Tracer:
    """Solve for every label, which gives the contributions at all nodes at once.

    Where a solve for each label is too much work, labels share solves in groups. A node then gives
    a group's whole contribution to the member that it has the strongest path to.
    """
    if isinstance(prediction, SampledPrediction):  # A large problem's walks are on its sample.
        in_sample = trace_all(prediction.model.sample)
        return lambda nodes: in_sample(prediction.results.nearest[nodes])
    labeled = np.flatnonzero(prediction.labels.labeled)
    inflow = prediction.graph.inflow
    n_groups = len(labeled)
    if n_groups * inflow.nnz > _EXACT_WORK:
        n_groups = min(n_groups, max(int(_SHARED_WORK / inflow.nnz), _FEWEST_SOLVES))
    # Dealing them out in the order of the classes keeps the labels of one class apart.
    ranks = np.argsort(np.argsort(codes_of(prediction.labels)[labeled], kind="stable"))
    groups = ranks % n_groups
    by_group = _contributions_of_groups(prediction, groups)

    if n_groups == len(labeled):
        owners = np.broadcast_to(np.argsort(groups), by_group.shape)
    else:
        backwards = _with_entries(inflow, _step_costs(inflow)).T.tocsr()
        nearest = [_nearest(backwards, labeled[groups == group]) for group in range(n_groups)]
        owners = np.searchsorted(labeled, nearest).T

    def tracer(nodes: np.ndarray) -> np.ndarray:
        nodes = _leaders(prediction, nodes)
        contributions = np.zeros((len(nodes), len(labeled)))
        np.put_along_axis(contributions, owners[nodes], by_group[nodes], axis=1)
        return contributions

    return tracer


def _contributions_of_groups(prediction: Prediction, groups: np.ndarray) -> np.ndarray:
    """What each group of labels adds at each node: its score, were it a class of its own."""
    learner = prediction.learner
    labeled = prediction.labels.labeled
    members = membership(groups)
    codes = np.full(len(labeled), UNLABELED)
    codes[labeled] = groups
    as_classes = Labels(np.arange(members.shape[1]), codes)

    scores = np.zeros((len(codes), members.shape[1]))
    if isinstance(learner, OneWayHarmonic):
        free, matrix, feeds = learner.system(prediction.graph, as_classes, prediction.reached)
        _, scores[free] = flow(matrix, (feeds @ members).toarray(), learner.runner)
    elif isinstance(learner, LGC | Poisson | WNLL):
        problem, reached = Problem.of(prediction.graph, as_classes, learner.runner)
        scores[reached] = np.maximum(learner.solve(problem).scores, 0)
    else:
        scores = _hitting_chances(prediction.graph.adjacency, labeled, members, learner.runner)
    return scores


def _hitting_chances(
    weights: sparse.csr_array, labeled: np.ndarray, members: sparse.csr_array, runner: Runner
) -> np.ndarray:
    """For each node, the chance that its walk meets each group of labels first."""
    chances = np.zeros((len(labeled), members.shape[1]))
    chances[labeled] = members.toarray()
    reached, _ = reach(weights, labeled)
    free = reached & ~labeled
    if not free.any():
        return chances
    solver = Solver(laplacian(weights, kept=free), Runner(1))
    last_steps = weights[free][:, labeled] @ members

    def solve(block: slice) -> None:
        chances[free, block] = solver.solve(last_steps[:, block].toarray(), _TOLERANCE).clip(0)

    runner.map(solve, row_blocks(members.shape[1], 1, _AT_ONCE))
    return chances


def _nearest(costs: sparse.csr_array, starts: np.ndarray) -> np.ndarray:
    """For each node, the one of `starts` with the cheapest path to it, or else the first."""
    _, _, nearest = dijkstra(costs, indices=starts, min_only=True, return_predecessors=True)
    return np.where(nearest < 0, starts[0], nearest)


def strongest_paths(
    weights: sparse.csr_array, node: int, sources: list[int], stops: np.ndarray
) -> list[list[int]]:
    """For each source, the path to `node` that a random walk from `node` most likely takes back.

    A path crosses a node in the mask `stops` only if there is no way round.
    """
    costs = _step_costs(weights)
    avoiding = np.where(stops[entry_rows(weights)], np.inf, costs)
    parents = _parents(_with_entries(weights, avoiding), node)
    paths = [_path_from(source, parents) for source in sources]
    if any(path[-1] != node for path in paths):
        parents = _parents(_with_entries(weights, costs), node)
        paths = [path if path[-1] == node else _path_from(path[0], parents) for path in paths]
    return paths


def paths_to_new_row(
    weights: sparse.csr_array, edges: sparse.csr_array, sources: list[int], stops: np.ndarray
) -> list[list[int]]:
    """The `strongest_paths` to one more node with these `edges`, each up to its last step."""
    n_nodes = len(stops)
    joined = sparse.csr_array(sparse.vstack([weights, edges], "csr"))
    joined.resize(n_nodes + 1, n_nodes + 1)
    paths = strongest_paths(joined, n_nodes, sources, np.append(stops, False))
    return [path[:-1] if len(path) > 1 else path for path in paths]


def _step_costs(weights: sparse.csr_array) -> np.ndarray:
    """For each entry, minus the logarithm of the chance that a walk takes that step."""
    costs = np.log(degrees_of(weights))[entry_rows(weights)] - np.log(weights.data)
    return np.maximum(costs, 0) + _STEP


def _with_entries(weights: sparse.csr_array, entries: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((entries, weights.indices, weights.indptr), weights.shape)


def _parents(costs: sparse.csr_array, node: int) -> list[int]:
    _, parents = dijkstra(costs, indices=node, return_predecessors=True)
    return parents.tolist()


def _path_from(source: int, parents: list[int]) -> list[int]:
    path = [source]
    while parents[path[-1]] >= 0:
        path.append(parents[path[-1]])
    return path
