"""Which nodes to label next."""

from collections.abc import Hashable, Iterable
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from .._graph.fitted import FittedGraph
from .._graph.space import sample_rows, squared_norms
from .._inputs.labels import Labels, NoLabelError
from .._learners.linear import AsymmetricSolver
from .._learners.methods.one_way import OneWayGraph
from .._learners.prediction import Prediction
from .._learners.systems import components_of, degrees_of, laplacian
from .._networkx.source import positions_of, read_source
from .._utils.blocks import Runner, row_blocks
from .._utils.options import check_count, draw_seed, warn
from .._utils.process import one_blas_thread, thread_safe
from .places import places_of
from .summary import copy_groups

_SAMPLED_NODES = 2000  # Their covariance takes a fraction of a second.
_MOST_AT_ONCE = 250  # Leaves eight sampled nodes for each that is chosen.
_LEAST_NEED = 1e-3  # Where all is sure, the choice goes by distance from the labels.
_DEGREE_POWER = 0.1  # A slight favour for nodes that pass their label on more strongly.


@thread_safe
def suggest_labels(
    G: Any,
    n: int,
    labels: Any = None,
    *,
    unlabeled: Any = "auto",
    random_state: Any = None,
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
    excluded[positions_of([] if exclude is None else list(exclude), graph.nodes)] = True
    if isinstance(graph, OneWayGraph):
        chosen = suggest_upstream(graph, int(n), source.classes(labels, unlabeled), excluded)
        return [graph.nodes[position] for position in chosen]
    try:
        prediction = source.predict_quietly(labels, unlabeled)
    except NoLabelError:
        prediction = None
    batch = choose_rows(graph, copy_groups(source), prediction, int(n), excluded, seed)
    return [graph.nodes[position] for position in batch.tolist()]


def choose_rows(
    graph: FittedGraph,
    copies: np.ndarray,
    prediction: Prediction | None,
    n: int,
    excluded: np.ndarray,
    seed: int,
) -> np.ndarray:
    """The positions of a batch. The first of equal rows stands for them all."""
    labeled = np.zeros(len(copies), bool) if prediction is None else prediction.labels.labeled
    groups, free, sizes = np.unique(copies, return_index=True, return_counts=True)
    is_open = ~np.isin(groups, copies[labeled | excluded])
    free, sizes = free[is_open], sizes[is_open]
    if n > len(free):
        warn(f"n={n}, but only {len(free)} nodes are left to suggest; suggesting them all.")
    n, rng = min(n, len(free)), np.random.default_rng(seed)
    if not n:
        return free[:0]
    needs = np.zeros(len(copies))
    # A blank row is near no other, so its label would say nothing.
    needs[free] = sizes * np.where(graph.blank, _LEAST_NEED**2, _needs(prediction))[free]
    batch = free[:0]
    with one_blas_thread():
        while len(batch) < n:
            known = np.append(np.flatnonzero(labeled), batch)
            batch = np.append(batch, _choose(graph, known, needs, n - len(batch), rng))
            needs[batch] = 0
    return batch


def _needs(prediction: Prediction | None) -> np.ndarray | float:
    """How much each node wants a label: its best two classes are close, or it is like neither."""
    if prediction is None:
        return 1.0
    has_classes = isinstance(prediction.labels, Labels) and len(prediction.labels.classes) > 1
    doubt = 1 - prediction.margin if has_classes else 1.0
    return doubt + prediction.novelty + _LEAST_NEED


def _choose(
    graph: FittedGraph, known: np.ndarray, needs: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    """Up to n of the nodes that have a need, given that the `known` ones have labels."""
    places, degrees = graph.derived(places_of), graph.derived(_degrees)
    count, components = min(n, _MOST_AT_ONCE), graph.derived(components_of)
    owed = _owed(components, known, (needs > 0) & ~graph.blank, n)[:count]
    sample, weights = _sample(needs, rng)
    # A small component may have missed the sample.
    missed = np.flatnonzero(
        np.isin(components, np.setdiff1d(owed, components[sample])) & (needs > 0)
    )
    missed = missed[np.unique(components[missed], return_index=True)[1]]
    sample, weights = np.append(sample, missed), np.append(weights, needs[missed])

    covariance = covariance_given(places.at(sample), places.at(known), n, graph.runner)
    merits = (degrees[sample] / degrees.max()) ** _DEGREE_POWER
    groups = np.where(np.isin(components[sample], owed), components[sample], -1)
    return sample[most_telling(covariance, weights, merits, count, groups)]


def _sample(needs: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Nodes drawn by need, so that a rare class is not missed, and the need that each stands for.

    This is priority sampling (Duffield, Lund and Thorup).
    """
    free = np.flatnonzero(needs)
    if len(free) <= _SAMPLED_NODES:
        return free, needs[free]
    priorities = needs[free] / (1 - rng.random(len(free)))
    order = np.argpartition(-priorities, _SAMPLED_NODES)
    sample = np.sort(free[order[:_SAMPLED_NODES]])
    return sample, np.maximum(needs[sample], priorities[order[_SAMPLED_NODES]])


def _owed(components: np.ndarray, known: np.ndarray, free: np.ndarray, n: int) -> np.ndarray:
    """The components without a label, largest first. Crumbs may not eat up the batch."""
    sizes = np.bincount(components)
    unlabeled = np.setdiff1d(np.flatnonzero(np.bincount(components[free])), components[known])
    n_large = int((sizes[unlabeled] >= len(components) / (n + len(known)) / 10).sum())
    return unlabeled[np.argsort(-sizes[unlabeled], kind="stable")][: n_large + max(3, n // 5)]


def _degrees(graph: FittedGraph) -> np.ndarray:
    return degrees_of(graph.adjacency)


_NOISE = 0.1  # The part of a label that says nothing of its neighbours.
_WIDTH = 1.0  # Of the kernel, in squared distances to the edge of a label's fair share of points.
_MOST_LABELS = 1000  # Beyond this, only each point's nearest label is taken into account.
_PROBED_POINTS = 200  # Enough for a median distance.


def covariance_given(
    points: np.ndarray, known: np.ndarray, n_more: int, runner: Runner
) -> np.ndarray:
    """The covariance among `points` once the `known` ones have labels.

    The kernel narrows as labels grow dense, so the choice moves from large groups to details.
    """
    rank = min(max(len(points) // (len(known) + n_more), 2), len(points) - 1)
    probed = _squares(points[sample_rows(len(points), _PROBED_POINTS)], points)
    # The floor lies above rounding, for graphs whose groups are single points.
    width = _WIDTH * np.median(np.partition(probed, rank, axis=1)[:, rank]) + 1e-4

    def kernel(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        values = _squares(left, right)
        values /= width
        np.sqrt(np.minimum(values, 400, out=values), out=values)
        return np.exp(np.negative(values, out=values), out=values)

    def explained() -> np.ndarray | float:
        if not len(known):
            return 0.0
        among = kernel(known, known) + _NOISE * np.eye(len(known), dtype=points.dtype)
        factor = linalg.cholesky(among.T, lower=True, overwrite_a=True)
        told = linalg.solve_triangular(factor, kernel(points, known).T, lower=True)
        return told.T @ told

    if len(known) > _MOST_LABELS:
        blocks = row_blocks(len(points), len(known), 2**23)
        nearest = [_squares(points[block], known).argmin(axis=1) for block in blocks]
        known = known[np.unique(np.concatenate(nearest))]
    less, covariance = runner.together(explained, partial(kernel, points, points))
    covariance -= less
    return covariance


def most_telling(
    covariance: np.ndarray, needs: np.ndarray, merits: np.ndarray, n: int, owed: np.ndarray
) -> np.ndarray:
    """In turn, the point whose label most lowers the variance, weighted by `needs`.

    `merits` are factors on the gains. `owed` numbers groups that must each get a point, at most n
    of them, and is -1 elsewhere.
    """
    needs = (needs / needs.max()).astype(covariance.dtype)
    variances, told = covariance.diagonal().copy(), np.zeros((n, len(needs)), covariance.dtype)
    overlaps = np.square(covariance) @ needs
    chosen, free, owed = [], np.ones(len(needs), bool), owed.copy()
    for turn in range(n):
        must_pay = len(np.unique(owed[owed >= 0])) >= n - turn
        gains = merits * overlaps / (np.maximum(variances, 0) + _NOISE)
        best = np.where(owed >= 0 if must_pay else free, gains, -np.inf).argmax()
        chosen.append(best)
        free[best], owed[owed == owed[best]] = False, -1
        # The covariance falls by one outer product, so the gains follow without rebuilding it.
        column = covariance[best] - told[:turn, best] @ told[:turn]
        column /= np.sqrt(max(variances[best], 0) + _NOISE)
        weighted = needs * column
        product = covariance @ weighted - (told[:turn] @ weighted) @ told[:turn]
        overlaps += column * (column * (column @ weighted) - 2 * product)
        variances -= column**2
        told[turn] = column
    return np.array(chosen)


def _squares(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    squares = -2 * left @ right.T
    squares += squared_norms(left)[:, None]
    squares += squared_norms(right)
    return np.maximum(squares, 0, out=squares)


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
