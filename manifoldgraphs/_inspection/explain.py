"""Why a node got its label."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._graphs.source import positions_of, read_source
from .._inputs.labels import Labels
from .._inputs.process import thread_safe
from .._propagation.prediction import Prediction
from .paths import strongest_paths
from .tables import Report, Table, counted

# What fits a screen.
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
        Its class, or None if it got none. For a regressor, its value.
    confidence : float
        The probability of that class; NaN for a regressor.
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
        For a model's unreached row, the nearest reached row, whose answer it took.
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
            given = self.source_labels[self.node]
            verb = "was given" if given == self.label else f"was given as {given!r}"
            return Table(f"Node {self.node!r} is {self.label!r}: its label {verb}", [])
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
        by_class = ", ".join(f"{name!r} {share:.1%}" for name, share in classes)
        notes = [f"By class: {by_class}."] if classes else []
        if self.follows is not None:
            notes.append(f"No label reaches it, so it follows the nearest row, {self.follows!r}.")
        title = f"Node {self.node!r} is {self.label!r}"
        title += f" (confidence {self.confidence:.2f}, {self.method})" if classes else ""
        header = "source", "class" if classes else "target", "share", "strongest path"
        return Table(title, rows, header, notes)


def _route(path: list[Hashable]) -> str:
    steps = list(map(repr, path))
    if len(steps) > _SHOWN_STEPS:
        steps[3:-3] = [f"({counted(len(steps) - 6, 'node')})"]
    return " > ".join(steps)


@thread_safe
def explain(
    G: Any,
    labels: Any = None,
    node: Hashable | None = None,
    method: str = "auto",
    *,
    class_prior: Any = None,
    alpha: float | None = None,
    unlabeled: Any = "auto",
    direction: str | None = None,
    weight: str | None = "weight",
) -> Explanation:
    """Trace a node's predicted class back to the labelled nodes.

    A class's score is a sum with one term for each of its labels, and a source's share is its
    term's part in all of them. For "gfhf" that is the chance that a random walk from the node
    meets this label first. For "poisson", whose terms can be negative, only labels that pull
    the node towards their own class have a share. Other learners are no such sum, so each class's
    probability is split among its labels in the proportions of "gfhf". A regressor's sources have
    those proportions too.

    Parameters
    ----------
    G : networkx.Graph, sparse matrix, fitted affinity or fitted model
        A model brings its own labels and settings: call ``explain(model, row)``.
    labels : mapping, Series, array or str
        The labels, as for `propagate`.
    node : hashable
        The node. For a model, a fitted row's position, or its index in a DataFrame.
    method, class_prior, alpha, unlabeled
        As for `propagate`.
    direction, weight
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
    source = read_source(G, direction, weight).named_by(labels)
    if node is None and source.prediction is not None:
        labels, node = None, labels
    if node is None or (labels is None and source.prediction is None):
        raise TypeError("Call explain(model, row), or for a graph explain(G, labels, node).")
    (row,) = positions_of([node], source.graph.nodes)
    prediction = source.predict(labels, unlabeled, method, class_prior=class_prior, alpha=alpha)
    return _explain_row(prediction, row)


def _explain_row(prediction: Prediction, row: int) -> Explanation:
    known, nodes, columns = prediction.labels, prediction.graph.nodes, prediction.columns()
    leader = prediction.follows.get(row, row)
    shares = _shares(prediction, leader)
    sources = _largest_first(shares)
    totals: np.ndarray
    if isinstance(known, Labels):
        classes, given = known.classes.tolist(), known.decode(known.codes[sources])
        totals = np.bincount(known.codes[sources], shares[sources])
    else:
        classes, given, totals = [], known.values[sources, 0], np.zeros(0)
    paths = strongest_paths(prediction.graph.inflow, leader, sources, known.labeled)
    return Explanation(
        node=nodes[row],
        label=columns["prediction"][[row]].tolist()[0],
        confidence=float(columns["confidence"][row]) if classes else np.nan,
        reached=bool(prediction.reached[row]),
        sources={nodes[source]: float(shares[source]) for source in sources},
        source_labels=dict(zip([nodes[source] for source in sources], given.tolist(), strict=True)),
        classes=classes,
        class_shares={classes[code]: float(totals[code]) for code in _largest_first(totals)},
        paths={nodes[path[0]]: [nodes[step] for step in path] for path in paths},
        follows=None if leader == row else nodes[leader],
        method=prediction.choices.get("method", type(prediction.learner).__name__),
    )


def _shares(prediction: Prediction, row: int) -> np.ndarray:
    """Each node's share in a row's answer. A label explains its own row, and that row's copies."""
    labeled, copies = prediction.labels.labeled, prediction.graph.copies
    shares = 1.0 * (
        np.arange(len(labeled)) == row if labeled[row] else labeled & (copies == copies[row])
    )
    if not shares.any() and prediction.answered[row]:
        shares[labeled] = prediction.learner.influence(prediction, row)
    return shares / (shares.sum() or 1)


def _largest_first(shares: np.ndarray) -> list[int]:
    return np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > 0)].tolist()
