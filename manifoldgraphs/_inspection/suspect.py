"""Which given labels the graph contradicts."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy import sparse

from .._graphs.source import read_source
from .._inputs.blocks import row_blocks
from .._inputs.labels import Labels, encode_labels
from .._inputs.options import check_memory
from .._inputs.process import thread_safe
from .._propagation.one_way import OneWayGraph
from .._propagation.prediction import Prediction
from .._propagation.systems import degrees_of, laplacian
from .._solvers.asymmetric import AsymmetricSolver
from .._solvers.linear import Solver

_ALPHA = 0.99  # As in LGC.
_ABSORPTION = 0.3  # What a label takes of the votes that pass it.
_SUSPECT_WEIGHT = 0.2  # Not zero, as a suspect may be right.
_MOST_GROUPS = 256  # Each costs a solve.
_FEWEST_FOLDS = 5  # So that a label loses at most a fifth of its class's votes.

# Shares of the support that a typical label gets from its own class.
_SMOOTHING = 1e-3
_LEAST_LEAD = 0.02

# A vote this far below a label's vote for itself is the solver's error.
_NOISE = 1e-9


@thread_safe
def suspect_labels(
    G: Any,
    labels: Any = None,
    *,
    unlabeled: Any = "auto",
    direction: str | None = None,
    weight: str | None = "weight",
) -> list[Hashable]:
    """Find the given labels that the other labels contradict.

    Each label is held out, and the rest vote on its node by diffusion over the graph. Every
    label damps the votes that pass it, so they reach far where labels are few and stay local where
    they are many. A label is suspect if another class clearly beats its own.

    Parameters
    ----------
    G : networkx.Graph, sparse matrix, fitted affinity or fitted model
        The graph.
    labels : mapping, Series, array or str
        The labels, as for `propagate`. They may cover a few nodes or all. By default a model's own;
        a regressor's targets count as classes of low, middle and high values.
    unlabeled : object, default="auto"
        The value that marks an unlabelled node, as for `propagate`.
    direction, weight
        As for `propagate`.

    Returns
    -------
    list
        Labelled nodes, worst first: by the ratio of the rival's votes to their own class's. It is
        empty if no label is in doubt, or if no two labels of a class can vouch for each other.

    Examples
    --------
    >>> import networkx as nx
    >>> import manifoldgraphs as mg
    >>> G = nx.barbell_graph(5, 0)
    >>> mg.suspect_labels(G, ["a", "b", "a", "a", "a", "b", "b", "b", "b", "b"])
    [1]
    """
    source = read_source(G, direction, weight)
    nodes, weights = source.graph.nodes, source.graph.inflow
    solver = AsymmetricSolver if isinstance(source.graph, OneWayGraph) else Solver
    known = source.labels(labels, unlabeled)
    if not isinstance(known, Labels):
        thirds = np.digitize(known.values[:, 0], np.nanquantile(known.values, [1 / 3, 2 / 3]))
        known = encode_labels(np.where(known.labeled, thirds, np.nan), nodes)
    labeled = np.flatnonzero(known.labeled)
    vote_weights = np.ones(len(labeled))
    suspects = _outvoted(held_out_votes(weights, known, vote_weights, solver), known.codes[labeled])
    if len(suspects):
        # A wrong label casts doubt on sound neighbours, who are cleared when it weighs less.
        vote_weights[suspects] = _SUSPECT_WEIGHT
        again = _outvoted(
            held_out_votes(weights, known, vote_weights, solver), known.codes[labeled]
        )
        suspects = suspects[np.isin(suspects, again)]
    return [nodes[position] for position in labeled[suspects].tolist()]


def find_suspects(prediction: Prediction) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The suspects' positions, worst first, their proposed classes and their scores."""
    known = prediction.labels
    labeled = np.flatnonzero(known.labeled)
    votes = held_out_votes(prediction.graph.adjacency, known, np.ones(len(labeled)))
    suspects = _outvoted(votes, known.codes[labeled])
    own, rival = votes[suspects, known.codes[labeled[suspects]]], votes[suspects].max(axis=1)
    order = np.argsort(own / rival, kind="stable")
    scores = rival / (own + rival)
    return labeled[suspects][order], votes[suspects].argmax(axis=1)[order], scores[order]


def _outvoted(votes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The labels whose class a rival clearly beats, worst first."""
    is_own = codes[:, None] == np.arange(votes.shape[1])
    own, rival = votes[is_own], np.where(is_own, 0, votes).max(axis=1)
    if not own.any():
        return np.empty(0, np.intp)
    typical = np.median(own[own > 0])
    doubt = (rival + _SMOOTHING * typical) / (own + _SMOOTHING * typical)
    order = np.argsort(-doubt, kind="stable")
    return order[(rival > own + _LEAST_LEAD * typical)[order]]


def held_out_votes(
    weights: sparse.csr_array, known: Labels, vote_weights: np.ndarray, solver_type: Any = Solver
) -> np.ndarray:
    """Each class's votes at each labelled node, without that node's own.

    It takes one solve for each group of labels. While labels are few each is a group; beyond
    that a node loses its whole group's votes, and the rest of its class is scaled up for them.
    """
    labeled = np.flatnonzero(known.labeled)
    codes, n_classes = known.codes[labeled], len(known.classes)
    check_memory(
        8.0 * len(labeled) * n_classes,
        f"Votes of {n_classes:,} classes on {len(labeled):,} labels",
        "Use fewer classes in the labels.",
    )
    groups = _groups(codes, n_classes)
    sizes = np.bincount(groups)
    group_class = codes[np.unique(groups, return_index=True)[1]]
    sources = sparse.csc_array((vote_weights, (labeled, groups)), (len(known.codes), len(sizes)))

    # The votes of a graph with a mean degree of 1 cannot overflow.
    weights = weights / degrees_of(weights).mean()
    sinks = sparse.diags_array(_ABSORPTION * degrees_of(weights) * known.labeled)
    solver = solver_type(sparse.csr_array(laplacian(weights, _ALPHA) + sinks))
    votes = np.zeros((len(labeled), n_classes))
    for block in row_blocks(len(sizes), len(known.codes)):
        found = solver.solve(sources[:, block].toarray())[labeled]
        found[found < _NOISE * found.max(axis=0)] = 0
        found[groups[:, None] == np.arange(len(sizes))[block]] = 0
        np.add.at(votes.T, group_class[block], found.T)
    peers = np.bincount(codes)[codes]
    votes[np.arange(len(codes)), codes] *= (peers - 1) / np.maximum(peers - sizes[groups], 1)
    return votes


def _groups(codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Deal each class's labels into folds, at random so that sorted rows do no harm."""
    if len(codes) <= _MOST_GROUPS:
        return np.arange(len(codes))
    n_folds = max(_MOST_GROUPS // n_classes, _FEWEST_FOLDS)
    order = np.lexsort((np.random.default_rng(0).random(len(codes)), codes))
    return np.unique(codes * n_folds + np.argsort(order) % n_folds, return_inverse=True)[1]
