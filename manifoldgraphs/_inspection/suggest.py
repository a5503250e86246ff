"""Which nodes to label next.

A Gaussian process is laid over the nodes, and each choice is the node whose label most lowers its
variance, weighted by each node's need of a label. This is greedy V-optimal design (Ji and Han,
"A Variance Minimization Criterion to Active Learning on Graphs", 2012).
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg
from sklearn.metrics import euclidean_distances

from .._graph.fitted import FittedGraph
from .._graph.space import sample_rows, squared_norms
from .._inputs.labels import Labels, NoLabelError
from .._inputs.types import LabelsLike
from .._learners.coordinates import coordinates_of
from .._learners.linear import AsymmetricSolver
from .._learners.methods.one_way import OneWayGraph
from .._learners.prediction import Prediction
from .._learners.systems import components_of, degrees_of, laplacian
from .._networkx.source import GraphLike, copy_groups, positions_of, read_source
from .._utils.blocks import Runner, row_blocks
from .._utils.options import check_count, draw_seed, warn
from .._utils.process import one_blas_thread, thread_safe
from .heat import heat_embedding

_N_CANDIDATES = 2000  # Their covariance takes a fraction of a second.
_MAX_AT_ONCE = 250  # This leaves eight candidates for each node that is chosen.
_MAX_LABELS = 1000  # Beyond this, only each candidate's nearest label is taken into account.
_MAX_REMOTE = 20_000  # The rows that are searched for remote ones.
_MIN_NEED = 1e-3  # Where every node is sure, the choice goes by distance from the labels.
_DEGREE_POWER = 0.1  # This slightly favours nodes that pass their label on more strongly.
_NOISE = 0.1  # The variance of the part of a label that says nothing of its neighbours.


@thread_safe
def suggest_labels(
    G: GraphLike,
    n: int,
    labels: LabelsLike | None = None,
    *,
    unlabeled: object = "auto",
    random_state: int | np.random.RandomState | None = None,
    exclude: Iterable[Hashable] | None = None,
    direction: str | None = None,
    weight: str | None = "weight",
) -> list[Hashable]:
    """Choose a batch of nodes that are worth labelling.

    Each in turn is the node that says most about the nodes in doubt: those whose best two classes
    are close, or that look like no known class. A component without a label gets one.

    Parameters
    ----------
    G : networkx.Graph, sparse matrix, fitted affinity, fitted model or Campaign
        The graph. An affinity or a model lends its rows too, which makes for a better choice.
    n : int
        The size of the batch. It is lowered, with a warning, if fewer nodes are left.
    labels : mapping, Series, array or str, optional
        The labels so far, as for `propagate`; by default a model's own.
    unlabeled : object, default="auto"
        The value that marks an unlabelled node, as for `propagate`.
    random_state : int or RandomState, optional
        Seeds the sample of nodes that a large graph is judged by.
        None is a fixed seed.
    exclude : iterable of nodes, optional
        Nodes not to suggest, such as those that could not be labelled.
    direction, weight
        As for `propagate`.

    Returns
    -------
    list
        Unlabelled nodes, the most telling first. None is a copy of another, or of one that is
        labelled or excluded.

    See Also
    --------
    Campaign : The whole loop, with its bookkeeping.

    References
    ----------
    Ji and Han, "A Variance Minimization Criterion to Active Learning on Graphs", 2012.

    Examples
    --------
    >>> import networkx as nx
    >>> import manifoldgraphs as mg
    >>> G = nx.disjoint_union(nx.star_graph(6), nx.star_graph(4))
    >>> mg.suggest_labels(G, 2)
    [0, 7]
    >>> mg.suggest_labels(G, 1, {0: "cat"})
    [7]
    """
    check_count("n", n, 0)
    seed = draw_seed(random_state)
    source = read_source(G, direction, weight).named_by(labels)
    graph = source.graph
    excluded = np.zeros(len(graph.nodes), bool)
    if exclude is not None:
        excluded[positions_of(list(exclude), graph.nodes)] = True

    if isinstance(graph, OneWayGraph):
        batch = _choose_upstream(graph, int(n), source.classes(labels, unlabeled), excluded)
    else:
        try:
            prediction = source.predict_quietly(labels, unlabeled)
        except NoLabelError:
            prediction = None
        batch = choose_rows(graph, copy_groups(source), prediction, int(n), excluded, seed).tolist()
    return [graph.nodes[position] for position in batch]


def choose_rows(
    graph: FittedGraph,
    copies: np.ndarray,
    prediction: Prediction | None,
    n: int,
    excluded: np.ndarray,
    seed: int,
) -> np.ndarray:
    """The positions of a batch. The first of each group of `copies` stands for them all."""
    labeled = np.zeros(len(copies), bool) if prediction is None else prediction.labels.labeled
    groups, firsts, sizes = np.unique(copies, return_index=True, return_counts=True)
    is_free = ~np.isin(groups, copies[labeled | excluded])
    free = firsts[is_free]
    n = _batch_size(n, len(free))
    batch = np.empty(0, np.intp)
    if n == 0:
        return batch

    # A blank row is near no other, so its label would say nothing, and it comes last.
    own_needs = np.where(graph.blank, _MIN_NEED**2, _needs(prediction))
    needs = np.zeros(len(copies))
    needs[free] = sizes[is_free] * own_needs[free]
    rng = np.random.default_rng(seed)
    with one_blas_thread():
        while len(batch) < n:
            known = np.append(np.flatnonzero(labeled), batch)
            batch = np.append(batch, _choose_some(graph, known, needs, n - len(batch), rng))
            needs[batch] = 0
    return batch


def remote_rows(graph: FittedGraph, known: np.ndarray, free: np.ndarray, n: int) -> np.ndarray:
    """In turn, the free row that is furthest from all known ones. Small classes lie there.

    The design of `choose_rows` passes such rows over, since they say little of any others.
    """
    free = free[sample_rows(len(free), _MAX_REMOTE)]
    if not (n and len(free) and len(known)) or graph.derived(coordinates_of) is None:
        return free[:0]
    candidates = graph.features[free]
    anchors = graph.features[known]
    if graph.index is not None:
        candidates = graph.index.transform(candidates)
        anchors = graph.index.transform(anchors)
    chosen = []
    with one_blas_thread():
        blocks = row_blocks(len(free), len(known))
        nearest = [euclidean_distances(candidates[rows], anchors).min(axis=1) for rows in blocks]
        distances = np.concatenate(nearest)
        for _ in range(min(n, len(free))):
            furthest = distances.argmax()
            chosen.append(free[furthest])
            to_chosen = euclidean_distances(candidates, candidates[[furthest]])[:, 0]
            distances = np.minimum(distances, to_chosen)
            distances[furthest] = -1
    return np.array(chosen)


def _batch_size(n: int, n_free: int) -> int:
    if n > n_free:
        warn(f"n={n}, but only {n_free} nodes are left to suggest; suggesting them all.")
    return min(n, n_free)


def _needs(prediction: Prediction | None) -> np.ndarray | float:
    """How much each node needs a label: its best two classes are close, or it is like neither."""
    if prediction is None:
        return 1.0
    has_classes = isinstance(prediction.labels, Labels) and len(prediction.labels.classes) > 1
    uncertainty = 1 - prediction.margin if has_classes else 1.0
    return uncertainty + prediction.novelty + _MIN_NEED


class _Candidates(NamedTuple):
    """Some nodes, and the need of all the nodes that each stands for."""

    positions: np.ndarray
    needs: np.ndarray


def _choose_some(
    graph: FittedGraph, known: np.ndarray, needs: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    """Up to n of the nodes that have a need, given that the `known` ones have labels."""
    embedding = graph.derived(heat_embedding)
    degrees = graph.derived(_degrees)
    components = graph.derived(components_of)
    n_now = min(n, _MAX_AT_ONCE)
    is_useful = (needs > 0) & ~graph.blank
    required = _components_to_label(components, known, is_useful, n)[:n_now]

    # A small component may have missed the sample, and then its first node joins it.
    sample = _sample_by_need(needs, rng)
    missed = np.setdiff1d(required, components[sample.positions])
    in_missed = np.flatnonzero(np.isin(components, missed) & (needs > 0))
    _, firsts = np.unique(components[in_missed], return_index=True)
    added = in_missed[firsts]
    candidates = np.append(sample.positions, added)

    covariance = _posterior(embedding.at(candidates), embedding.at(known), n, graph.runner)
    is_required = np.isin(components[candidates], required)
    chosen = _greedy_design(
        covariance,
        n_now,
        needs=np.append(sample.needs, needs[added]),
        preferences=(degrees[candidates] / degrees.max()) ** _DEGREE_POWER,
        required=np.where(is_required, components[candidates], -1),
    )
    return candidates[chosen]


def _degrees(graph: FittedGraph) -> np.ndarray:
    return degrees_of(graph.adjacency)


def _components_to_label(
    components: np.ndarray, known: np.ndarray, is_useful: np.ndarray, n: int
) -> np.ndarray:
    """The components without a label that must get one in a batch of n, largest first."""
    sizes = np.bincount(components)
    with_useful_node = np.flatnonzero(np.bincount(components[is_useful]))
    unlabeled = np.setdiff1d(with_useful_node, components[known])
    largest_first = unlabeled[np.argsort(-sizes[unlabeled], kind="stable")]

    # Only a few tiny components are taken, or they could use up the batch.
    nodes_per_label = len(components) / (n + len(known))
    n_large = int((sizes[unlabeled] >= nodes_per_label / 10).sum())
    n_tiny = max(3, n // 5)
    return largest_first[: n_large + n_tiny]


def _sample_by_need(needs: np.ndarray, rng: np.random.Generator) -> _Candidates:
    """Draw nodes by their need, so that a rare class is not missed.

    This is priority sampling (Duffield, Lund and Thorup).
    """
    free = np.flatnonzero(needs)
    if len(free) <= _N_CANDIDATES:
        return _Candidates(free, needs[free])
    priorities = needs[free] / (1 - rng.random(len(free)))
    order = np.argpartition(-priorities, _N_CANDIDATES)
    positions = np.sort(free[order[:_N_CANDIDATES]])
    threshold = priorities[order[_N_CANDIDATES]]
    return _Candidates(positions, np.maximum(needs[positions], threshold))


def _posterior(points: np.ndarray, known: np.ndarray, n_more: int, runner: Runner) -> np.ndarray:
    """The covariance among `points` once the `known` points have labels."""
    width = _kernel_width(points, n_labels=len(known) + n_more)
    if len(known) > _MAX_LABELS:
        blocks = row_blocks(len(points), len(known), 2**23)
        nearest = [_squared_distances(points[block], known).argmin(axis=1) for block in blocks]
        known = known[np.unique(np.concatenate(nearest))]
    explained, covariance = runner.together(
        partial(_explained_covariance, points, known, width),
        partial(_kernel, points, points, width),
    )
    covariance -= explained
    return covariance


def _kernel_width(points: np.ndarray, n_labels: int) -> float:
    """The typical squared distance to the edge of one label's fair share of the points.

    The kernel narrows as labels grow dense, so the choice moves from large groups to details.
    """
    share = min(max(len(points) // n_labels, 2), len(points) - 1)
    probes = points[sample_rows(len(points), 200)]  # These are enough for a median.
    to_edge = np.partition(_squared_distances(probes, points), share, axis=1)[:, share]
    # The floor lies above rounding error, for graphs whose groups are single points.
    return np.median(to_edge) + 1e-4


def _kernel(left: np.ndarray, right: np.ndarray, width: float) -> np.ndarray:
    """``exp(-distance / sqrt(width))``, computed in one array."""
    values = _squared_distances(left, right)
    values /= width
    np.minimum(values, 400, out=values)  # Products of smaller values would be subnormal, and slow.
    np.sqrt(values, out=values)
    np.negative(values, out=values)
    return np.exp(values, out=values)


def _explained_covariance(
    points: np.ndarray, known: np.ndarray, width: float
) -> np.ndarray | float:
    """The part of the covariance among `points` that labels at the `known` points account for."""
    if not len(known):
        return 0.0
    among_known = _kernel(known, known, width) + _NOISE * np.eye(len(known), dtype=points.dtype)
    factor = linalg.cholesky(among_known.T, lower=True, overwrite_a=True)
    whitened = linalg.solve_triangular(factor, _kernel(points, known, width).T, lower=True)
    return whitened.T @ whitened


def _squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    squares = -2 * left @ right.T
    squares += squared_norms(left)[:, None]
    squares += squared_norms(right)
    return np.maximum(squares, 0, out=squares)


def _greedy_design(
    covariance: np.ndarray, n: int, needs: np.ndarray, preferences: np.ndarray, required: np.ndarray
) -> np.ndarray:
    """In turn, the point whose label most lowers the variance, weighted by `needs`.

    `preferences` are factors on the gains. `required` numbers the groups that must each get a
    point, at most n of them, and is -1 elsewhere.
    """
    needs = (needs / needs.max()).astype(covariance.dtype)
    required = required.copy()
    is_free = np.ones(len(needs), bool)
    variances = covariance.diagonal().copy()
    # A label at a point lowers the weighted variance by its overlap over its own variance.
    overlaps = np.square(covariance) @ needs
    # After some turns, the covariance left is `covariance - updates.T @ updates`. It is never
    # formed, since the gains can be brought up to date with one product.
    updates = np.zeros((n, len(needs)), covariance.dtype)

    chosen = []
    for turn in range(n):
        is_required = required >= 0
        n_spare_turns = n - turn - len(np.unique(required[is_required]))
        allowed = is_free if n_spare_turns > 0 else is_required
        gains = preferences * overlaps / (np.maximum(variances, 0) + _NOISE)
        best = np.where(allowed, gains, -np.inf).argmax()
        chosen.append(best)
        is_free[best] = False
        required[required == required[best]] = -1

        earlier = updates[:turn]
        update = covariance[best] - earlier[:, best] @ earlier
        update /= np.sqrt(max(variances[best], 0) + _NOISE)
        weighted = needs * update
        product = covariance @ weighted - (earlier @ weighted) @ earlier
        overlaps += update * (update * (update @ weighted) - 2 * product)
        variances -= update**2
        updates[turn] = update
    return np.array(chosen)


def _choose_upstream(
    graph: OneWayGraph, n: int, known: Labels | None, excluded: np.ndarray
) -> list[int]:
    """In a one-way graph: in turn, the node that flows into most of what the others miss."""
    system = laplacian(graph.inflow, 0.9)  # A label says little of nodes more than ten steps on.
    downstream = AsymmetricSolver(system)
    upstream = AsymmetricSolver(system.T.tocsr())
    tolerance = 1e-8
    degrees = degrees_of(graph.inflow)[:, None]
    taken = np.zeros(len(degrees), bool) if known is None else known.labeled.copy()

    chosen = []
    for _ in range(_batch_size(n, int((~taken & ~excluded).sum()))):
        influence = downstream.solve(degrees * taken[:, None], tolerance)[:, 0]
        influence = np.maximum(influence, 0)
        relative_influence = influence / (influence.mean() or 1)
        # A node that a label reaches needs far less than one that none does.
        needs = np.where(graph.downstream(taken), _MIN_NEED / (1 + relative_influence), 1)
        needs[taken] = 0
        gains = (degrees * upstream.solve(needs[:, None], tolerance))[:, 0]
        best = int(np.where(taken | excluded, -np.inf, gains).argmax())
        chosen.append(best)
        taken[best] = True
    return chosen
