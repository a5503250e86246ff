"""Why a node got its label."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._estimators.base import nearest_reached
from .._estimators.graph_classifier import GraphClassifier
from .._graphs.convert import read_graph, read_labels
from .._inputs.features import Nodes
from .._inputs.labels import Labels, encode_labels
from .._propagation.spread import Recipe, influence, spread
from .given import position_of
from .paths import strongest_paths
from .tables import Report, Table, counted

_SHOWN_SOURCES = 8
_SHOWN_STEPS = 8


@dataclass(frozen=True, repr=False)
class Explanation(Report):
    """The labelled nodes behind one prediction. It shows as a table.

    Attributes
    ----------
    node : hashable
        The node that is explained.
    label : object
        Its class, or None if it got none.
    confidence : float
        The probability of that class.
    reached : bool
        Whether a path joins the node to a label.
    sources : dict
        Each labelled node that has a part in the prediction, with its share, largest first. The
        shares sum to 1. It is empty if the node got no class.
    source_labels : dict
        The class of each source.
    classes : list
        All classes of the labels, in the order of `propagate`.
    class_shares : dict
        The sources' shares summed by class, largest first.
    paths : dict
        For each source, the strongest path as a list of nodes, from the source to `node`, or to
        `follows` if that is set.
    follows : hashable or None
        For a classifier's unreached row, the nearest reached row, whose answer it took.
    method : str
        How the labels were spread.

    Examples
    --------
    >>> import networkx as nx
    >>> import manifoldgraphs as mg
    >>> why = mg.explain(nx.path_graph(5), {0: "cat", 4: "dog"}, 1, method="gfhf")
    >>> why.label, round(why.sources[0], 2), why.paths[4]
    ('cat', 0.75, [4, 3, 2, 1])
    """

    node: Hashable
    label: Any
    confidence: float
    reached: bool
    sources: dict[Hashable, float]
    source_labels: dict[Hashable, Any]
    classes: list[Any]
    class_shares: dict[Any, float]
    paths: dict[Hashable, list[Hashable]]
    follows: Hashable | None
    method: str

    def _table(self) -> Table:
        if not self.sources:
            advice = "Label a node in its component, or add an edge to one that has a label."
            return Table(f"Node {self.node!r} has no class: no label reaches it", [], (), [advice])
        if self.node in self.sources:
            return Table(f"Node {self.node!r} is {self.label!r}: its label was given", [])
        shares = list(self.sources.items())
        rows = [
            (
                repr(source),
                repr(self.source_labels[source]),
                f"{share:.1%}",
                _route(self.paths[source]),
            )
            for source, share in shares[:_SHOWN_SOURCES]
        ]
        if rest := shares[_SHOWN_SOURCES:]:
            rows.append((f"{len(rest):,} more", "", f"{sum(share for _, share in rest):.1%}", ""))
        classes = list(self.class_shares.items())[:3]
        notes = ["By class: " + ", ".join(f"{name!r} {share:.1%}" for name, share in classes) + "."]
        if self.follows is not None:
            notes.append(f"No label reaches it, so it follows the nearest row, {self.follows!r}.")
        title = f"Node {self.node!r} is {self.label!r}"
        title += f" (confidence {self.confidence:.2f}, {self.method})"
        return Table(title, rows, ("source", "class", "share", "strongest path"), notes)


def _route(path: list[Hashable]) -> str:
    steps = list(map(repr, path))
    if len(steps) > _SHOWN_STEPS:
        steps[3:-3] = [f"({counted(len(steps) - 6, 'node')})"]
    return " > ".join(steps)


def explain(
    G: Any,
    labels: Any = None,
    node: Hashable | None = None,
    method: str = "auto",
    *,
    class_prior: Any = None,
    alpha: float | None = None,
    unlabeled: Any = "auto",
) -> Explanation:
    """Trace a node's predicted class back to the labelled nodes.

    A class's score is a sum with one term for each of its labels, and a source's share is its
    term's part in all of them. For "gfhf" that is the chance that a random walk from the node
    meets this label first. For "poisson", whose terms can be negative, only labels that pull
    the node towards their own class have a share. "auto" is no such sum, so each class's
    probability is split among its labels in the proportions of "gfhf".

    Parameters
    ----------
    G : networkx.Graph, sparse matrix or GraphClassifier
        A fitted classifier brings its own labels and settings: call ``explain(model, row)``.
    labels : mapping, Series, array or str
        The labels, as for `propagate`.
    node : hashable
        The node. For a classifier, a fitted row's position, or its index in a DataFrame.
    method, class_prior, alpha, unlabeled
        As for `propagate`.

    Returns
    -------
    Explanation

    Examples
    --------
    >>> import networkx as nx
    >>> import manifoldgraphs as mg
    >>> mg.explain(nx.path_graph(5), {0: "cat", 4: "dog"}, 1, method="gfhf")
    Node 1 is 'cat' (confidence 0.75, gfhf)
      source  class  share  strongest path
      0       'cat'  75.0%  0 > 1
      4       'dog'  25.0%  4 > 3 > 2 > 1
    - By class: 'cat' 75.0%, 'dog' 25.0%.
    """
    recipe = Recipe(method, class_prior, alpha)
    if isinstance(G, GraphClassifier):
        if node is None:
            labels, node = None, labels
        _check_same_question(G, labels, recipe)
        return _explain_row(G, node)
    if isinstance(G, BaseEstimator):
        raise TypeError(f"explain takes a graph or a GraphClassifier; got {type(G).__name__}.")
    if labels is None or node is None:
        raise TypeError("To explain a node of a graph, call explain(G, labels, node).")
    nodes, weights = read_graph(G)
    known, position = read_labels(G, nodes, labels, unlabeled), position_of(node, nodes)
    found = spread(weights, known, recipe)
    return Explanation(
        node=nodes[position],
        label=known.decode(found.codes[[position]]).tolist()[0],
        confidence=float(found.probabilities[position].max()),
        reached=bool(found.reached[position]),
        follows=None,
        method=method,
        **_traced(weights, nodes, known, influence(weights, known, recipe, position), position),
    )


def _check_same_question(model: GraphClassifier, labels: Any, recipe: Recipe) -> None:
    check_is_fitted(model)
    same = recipe in (Recipe(), model._recipe)
    if same and labels is not None:
        again = encode_labels(labels, model.affinity_.nodes_, unlabeled=model.unlabeled)
        same = (
            again.decode(again.codes).tolist() == model._labels.decode(model._labels.codes).tolist()
        )
    if not same:
        raise ValueError(
            "A classifier is explained with the labels and settings of its fit: call "
            "explain(model, row). To try others, call explain(model.to_graph(), labels, row, ...)."
        )


def _explain_row(model: GraphClassifier, node: Hashable) -> Explanation:
    affinity, known = model.affinity_, model._labels
    nodes, weights = affinity.nodes_, affinity.adjacency_
    row = leader = position_of(node, nodes)
    if not model.reached_[row]:
        leader = int(nearest_reached(affinity, model.reached_)[(~model.reached_[:row]).sum()])
    points = affinity._index.inverse
    copies = known.labeled & (points == points[leader])
    if copies.any() and not known.labeled[leader]:
        shares = copies / copies.sum()
    else:
        shares = influence(weights, known, model._recipe, leader)
    return Explanation(
        node=nodes[row],
        label=model.transduction_[[row]].tolist()[0],
        confidence=float(model.label_distributions_[row].max()),
        reached=bool(model.reached_[row]),
        follows=None if leader == row else nodes[leader],
        method=model._recipe.method,
        **_traced(weights, nodes, known, shares, leader),
    )


def _traced(
    weights: sparse.csr_array, nodes: Nodes, known: Labels, shares: np.ndarray, end: int
) -> dict[str, Any]:
    """The fields of an `Explanation` that follow from the shares."""
    sources, classes = _largest_first(shares), known.classes.tolist()
    totals = np.bincount(known.codes[sources], shares[sources])
    paths = strongest_paths(weights, end, sources, known.labeled)
    return {
        "sources": {nodes[source]: float(shares[source]) for source in sources},
        "source_labels": {nodes[source]: classes[known.codes[source]] for source in sources},
        "classes": classes,
        "class_shares": {classes[code]: float(totals[code]) for code in _largest_first(totals)},
        "paths": {nodes[path[0]]: [nodes[step] for step in path] for path in paths},
    }


def _largest_first(shares: np.ndarray) -> list[int]:
    return np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > 0)].tolist()
