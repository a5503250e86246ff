"""Which nodes to label next."""

import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from .._affinities.fitted import FittedGraph
from .._graphs.source import read_source
from .._inputs.blocks import row_blocks
from .._inputs.options import check_count, draw_seed, warn
from .._inputs.process import thread_safe
from .._propagation.balanced import Balanced
from .._propagation.one_way import OneWayGraph
from .._propagation.prediction import Prediction
from .._propagation.systems import reach
from .heat import heat_sketch
from .upstream import suggest_upstream

_MODES_PER_LABEL = 1 / 3  # So that a smooth region gets a few labels.
_FITTED_NODES = 20_000  # Enough to place the cells.
_LEAST_NEED = 1e-3  # k-means needs positive weights.


@thread_safe
def suggest_labels(
    G: Any,
    n: int,
    labels: Any = None,
    *,
    unlabeled: Any = "auto",
    random_state: Any = None,
    direction: str | None = None,
    weight: str | None = "weight",
) -> list[Hashable]:
    """Choose a batch of nodes that are worth labelling.

    The graph is cut into n cells within which heat flows easily, and each cell gives its most
    central node. With labels, the cells gather where the prediction is unsure and no label is
    near. A component without a label gets one first.

    Parameters
    ----------
    G : networkx.Graph, sparse matrix, fitted affinity or fitted model
        The graph. Only its weights count.
    n : int
        The size of the batch. It is lowered, with a warning, if fewer nodes are unlabelled.
    labels : mapping, Series, array or str, optional
        The labels so far, as for `propagate`; by default a model's own.
    unlabeled : object, default="auto"
        The value that marks an unlabelled node, as for `propagate`.
    random_state : int or RandomState, optional
        Seeds the cells. None is a fixed seed.
    direction, weight
        As for `propagate`.

    Returns
    -------
    list
        Distinct unlabelled nodes, those that stand for most of the graph first.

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
    source = read_source(G, direction, weight)
    known = source.classes(labels, unlabeled)
    if isinstance(source.graph, OneWayGraph):
        return [source.graph.nodes[row] for row in suggest_upstream(source.graph, int(n), known)]
    prediction = source.prediction
    if prediction is None or prediction.labels is not known:
        prediction = None if known is None else Balanced().fit(source.graph, known)
    excluded = np.zeros(len(source.graph.nodes), bool) if known is None else known.labeled
    chosen = choose_rows(source.graph, prediction, int(n), excluded, seed)
    return [source.graph.nodes[position] for position in chosen]


def choose_rows(
    graph: FittedGraph, prediction: Prediction | None, n: int, excluded: np.ndarray, seed: int
) -> np.ndarray:
    """The positions of a batch, among the first copies of the rows that are not `excluded`."""
    free = np.unique(graph.copies, return_index=True)[1]
    free = free[~np.isin(graph.copies[free], graph.copies[excluded])]
    if n > len(free):
        warn(f"n={n}, but only {len(free)} nodes are left to suggest; suggesting them all.")
    if not min(n, len(free)):
        return free[:0]
    with threadpool_limits(1):  # k-means sums in the order in which its threads finish.
        return np.array(_choose(graph.adjacency, min(n, len(free)), free, prediction, seed))


def _choose(
    weights: sparse.csr_array, n: int, free: np.ndarray, known: Prediction | None, seed: int
) -> list[int]:
    labeled = np.zeros(weights.shape[0], bool) if known is None else known.labels.labeled
    reached, components = reach(weights, labeled)
    n_lasting = int((np.bincount(components) > 1).sum())
    rng = np.random.default_rng(seed)
    sketch = heat_sketch(weights, _MODES_PER_LABEL * (n + labeled.sum()) + n_lasting, rng)
    need = np.ones(len(labeled)) if known is None else _need(weights, known, sketch)

    cells, centres = _cells(sketch, free, need, n, rng)
    closeness = np.maximum(np.einsum("ij,ij->i", sketch, centres[cells]), 0).astype(float) ** 4
    merit = closeness**4 * (weights @ closeness) * need
    ranked = free[np.argsort(-merit[free], kind="stable")]

    cell_need = np.bincount(cells[free], need[free])
    leaders = _first_of_each(ranked, cells)
    leaders = leaders[np.argsort(-cell_need[cells[leaders]], kind="stable")]
    # Cells can be fewer than n where nodes look alike, so every free node stands in line.
    line = np.concatenate([leaders, ranked[~np.isin(ranked, leaders)]])
    owed = _owed(line[~reached[line]], components, n, len(labeled) / (n + labeled.sum()))
    batch = np.concatenate([owed, line[~np.isin(line, owed)]])[:n]
    return line[np.isin(line, batch)].tolist()


def _need(weights: sparse.csr_array, known: Prediction, sketch: np.ndarray) -> np.ndarray:
    """How much each node wants a label: it is far from the others, and its class is in doubt."""
    anchors = sketch[known.labels.labeled]
    blocks = row_blocks(len(sketch), len(anchors))
    nearness = np.concatenate([(sketch[rows] @ anchors.T).max(axis=1) for rows in blocks])
    need = 1 - np.clip(nearness, 0, 1).astype(float)
    if len(known.labels.classes) > 1:
        runner_up, best = np.sort(known.values)[:, -2:].T
        need *= 1 - (best - runner_up)
    return need + _LEAST_NEED


def _cells(
    sketch: np.ndarray, free: np.ndarray, need: np.ndarray, n: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each node's cell, and the cells' unit centres."""
    fitted = rng.permutation(free)[: max(_FITTED_NODES, 5 * n)]
    model = KMeans(n, n_init=3, max_iter=50, random_state=int(rng.integers(2**31)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # It found fewer cells than n.
        model.fit(sketch[fitted], sample_weight=need[fitted])
    lengths = np.linalg.norm(model.cluster_centers_, axis=1, keepdims=True)
    return model.predict(sketch), model.cluster_centers_ / np.maximum(lengths, 1e-30)


def _first_of_each(line: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return line[np.sort(np.unique(groups[line], return_index=True)[1])]


def _owed(unreached: np.ndarray, components: np.ndarray, n: int, fair_share: float) -> np.ndarray:
    """A node of each unlabelled component, largest first. Crumbs may not eat up the batch."""
    firsts = _first_of_each(unreached, components)
    sizes = np.bincount(components)[components[firsts]]
    n_large = int((sizes >= fair_share / 10).sum())
    return firsts[np.argsort(-sizes, kind="stable")][: n_large + max(3, n // 5)]
