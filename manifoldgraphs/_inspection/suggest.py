"""Which nodes to label next."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from .._graph.fitted import FittedGraph
from .._inputs.labels import Labels, NoLabelError
from .._learners.methods.one_way import OneWayGraph
from .._learners.prediction import Prediction
from .._learners.systems import components_of, degrees_of
from .._networkx.source import positions_of, read_source
from .._utils.options import check_count, draw_seed, warn
from .._utils.process import one_blas_thread, thread_safe
from .coverage import covariance_given, most_telling
from .measures import copy_groups
from .places import places_of
from .upstream import suggest_upstream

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
