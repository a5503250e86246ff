"""Spread labels over any graph."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from .._inputs.labels import Labels, warn_if_one_class
from .._inputs.types import LabelsLike, RowsLike
from .._learners.default.method_table import METHODS
from .._learners.prediction import Prediction
from .._utils.blocks import Runner
from .._utils.extras import import_extra
from .._utils.options import warn
from .._utils.process import thread_safe
from .._utils.stored import Stored
from .convert import write_columns
from .source import GraphLike, Source, positions_of, read_source

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class PropagationResult(Stored):
    """What `propagate` found. Its arrays are aligned with `nodes` by position.

    Attributes
    ----------
    nodes : list
        The graph's nodes.
    classes : ndarray of shape (n_classes,)
        The classes, in the type that they were given in.
    labels : ndarray of shape (n_nodes,)
        Each node's class: the given one, else the predicted one, or None if it is unreached.
    scores : ndarray of shape (n_nodes, n_classes)
        The method's own solution, times the prior's class weights. Zero where unreached.
    probabilities : ndarray of shape (n_nodes, n_classes)
        Rows that sum to 1: certain at a labelled node, and even at an unreached one.
    reached : ndarray of bool
        Whether a path joins the node to a labelled node.
    labeled : ndarray of bool
        Whether the node's label was given.
    choices : dict
        The method, and the settings that it used or chose.

    Examples
    --------
    >>> import networkx as nx
    >>> import manifoldgraphs as mg
    >>> result = mg.propagate(nx.path_graph(4), {0: "a", 3: "b"}, method="gfhf")
    >>> result.scores[1].round(2)
    array([0.67, 0.33])
    """

    nodes: list[Hashable]
    classes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    probabilities: np.ndarray
    reached: np.ndarray
    labeled: np.ndarray
    choices: dict[str, Any]

    def __repr__(self) -> str:
        return (
            f"<PropagationResult of {self.choices['method']}: {len(self.nodes)} nodes, "
            f"{len(self.classes)} classes, {self.labeled.sum()} labelled, "
            f"{(~self.reached).sum()} unreached>"
        )

    @cached_property
    def _origin(self) -> Source | None:
        """What made the result. `propagate` sets it, and a pickle leaves it out with its rows."""
        return None

    def _as_source(self) -> Source:
        if self._origin is None:
            raise ValueError("A copied or stored result lacks its graph: pass G, and then it.")
        return self._origin

    def _prediction_on(self, source: Source) -> Prediction | None:
        """The prediction behind the result, if it is kept or can be made again."""
        if self._origin is not None and self.nodes == list(source.graph.nodes):
            return self._origin.prediction
        order = positions_of(source.graph.nodes, self.nodes, "the result")
        method = self.choices["method"]
        if len(order) < len(self.nodes) or method not in METHODS:
            return None

        given = {self.nodes[row]: self.labels[row] for row in order if self.labeled[row]}
        alpha = None if method == "auto" else self.choices.get("alpha")
        again = source.predict(given, unlabeled=None, method=method, alpha=alpha)
        # The result may rest on features or a prior that it does not hold.
        is_same = np.allclose(again.values, self.probabilities[order], atol=1e-6)
        return again if is_same else None

    def _columns(self) -> dict[str, np.ndarray]:
        return {
            "prediction": self.labels,
            "confidence": self.probabilities.max(axis=1),
            "reached": self.reached,
            "labeled": self.labeled,
        }

    @thread_safe
    def to_frame(self) -> pd.DataFrame:
        """Make a table of the result. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            One row a node: ``prediction``, ``confidence``, ``reached``, ``labeled``, and
            ``p(<class>)`` for each class.

        Examples
        --------
        >>> import networkx as nx
        >>> import manifoldgraphs as mg
        >>> frame = mg.propagate(nx.path_graph(4), {0: "a", 3: "b"}).to_frame()
        >>> frame["prediction"].tolist()
        ['a', 'a', 'b', 'b']
        """
        pandas = import_extra("pandas", "pandas")
        index = pandas.Index(self.nodes, name="node", tupleize_cols=False)
        answers = pandas.DataFrame(self._columns(), index)
        names = [f"p({name})" for name in self.classes.tolist()]
        probabilities = pandas.DataFrame(self.probabilities, index, names)
        return pandas.concat([answers, probabilities], axis=1)

    def write_to(self, G: nx.Graph) -> nx.Graph:
        """Set ``prediction``, ``confidence``, ``reached`` and ``labeled`` on a graph's nodes.

        Parameters
        ----------
        G : networkx.Graph
            A graph with all of `nodes`. It is changed in place.

        Returns
        -------
        networkx.Graph
            G.

        Examples
        --------
        >>> import networkx as nx
        >>> import manifoldgraphs as mg
        >>> G = nx.path_graph(4)
        >>> mg.propagate(G, {0: "a", 3: "b"}).write_to(G).nodes[2]["prediction"]
        'b'
        """
        positions_of(self.nodes, list(G))  # This raises if G lacks one of them.
        return write_columns(G, self.nodes, self._columns())


@thread_safe
def propagate(
    graph: GraphLike,
    labels: LabelsLike | None = None,
    method: str = "auto",
    *,
    features: RowsLike | None = None,
    class_prior: str | Mapping[Hashable, float] | None = None,
    alpha: float | None = None,
    unlabeled: object = "auto",
    n_jobs: int | None = None,
    progress: bool = False,
    direction: str | None = None,
    weight: str | None = "weight",
) -> PropagationResult:
    """Spread a few labels over a graph.

    Parameters
    ----------
    graph : networkx.Graph, sparse matrix, fitted affinity or fitted model
        With weights of zero or more. Self-loops are ignored. It is not changed. A
        model, or a Pipeline that ends in one, lends the labels and settings that are not given.
    labels : mapping, Series, array or str
        Labels by node, or an array in the order of ``list(graph)``, or the name of a node
        attribute.
    method : {"auto", "balanced", "lgc", "lnp", "gfhf", "poisson", "wnll", "mbo", "p_laplace"}
        With weights W, degrees D and one-hot labels Y, "lgc" solves
        ``(I - alpha D^-1/2 W D^-1/2) F = (1 - alpha) Y``; "lnp" the same with ``D^-1 W``; "gfhf"
        ``(D - W) F = 0`` away from the labels; "poisson" ``(D - W) F = Y - mean(Y)``. "wnll" is
        "gfhf" with stronger edges at the labels; "mbo" is Poisson MBO, which holds the classes'
        sizes to the prior; "p_laplace" solves the game-theoretic p-Laplace equation with p = 10.
        The default, "auto", chooses its own settings, uses the nodes' features if it has any, and
        calibrates its probabilities. "balanced" uses the graph alone, and leans to even classes.
    features : array, sparse matrix, DataFrame or str, optional
        For "auto", what is known of each node: rows in the order of ``list(graph)``, a frame
        indexed by node, or the name of a node attribute. They also answer the nodes that no path
        reaches, and take over where the edges do not follow the classes. By default a fitted
        affinity or model brings its own rows.
    class_prior : {"uniform", "labels", "auto"} or mapping, optional
        The classes' shares, to which their masses are normalized: equal, as among the labels,
        between those two as far as the labels show imbalance, or as given. By default a named
        method applies none, and "auto" and "mbo" estimate them.
    alpha : float, optional
        For "lgc" and "lnp", how far labels spread, between 0 and 1; by default 0.99.
    unlabeled : object, default="auto"
        The value that marks an unlabelled node, besides None, NaN and "". With "auto" it is -1,
        unless a label is missing or the labels are exactly -1 and 1.
    n_jobs : int, optional
        Threads. None uses as many as BLAS does.
    progress : bool, default=False
        Show a progress bar.
    direction : {"both", "forward", "backward"}, optional
        Required for a directed graph or an asymmetric matrix. With "forward", labels travel along
        the arrows, from an edge's source to its target; with "backward", against them. These two
        take the methods "auto", "gfhf" and "lnp". "both" sums the weights of the two directions.
    weight : str or None, default="weight"
        The edge attribute that holds the weights; None counts each edge as 1. Parallel edges sum.

    Returns
    -------
    PropagationResult
        A node with no path to a label is flagged in ``reached``. Without features it gets no
        class, and there is one warning.

    See Also
    --------
    GraphClassifier : Build the graph too, and predict new rows.
    explain : Trace an answer to its labels.

    References
    ----------
    Zhu, Ghahramani and Lafferty, "Semi-Supervised Learning Using Gaussian Fields and Harmonic
    Functions", 2003.

    Zhou, Bousquet, Lal, Weston and Schölkopf, "Learning with Local and Global Consistency", 2003.

    Wang and Zhang, "Label Propagation through Linear Neighborhoods", 2008.

    Calder, Cook, Thorpe and Slepčev, "Poisson Learning: Graph Based Semi-Supervised Learning at
    Very Low Label Rates", 2020.

    Shi, Osher and Zhu, "Weighted Nonlocal Laplacian on Interpolation from Sparse Data", 2017.

    Flores, Calder and Lerman, "Analysis and Algorithms for lp-based Semi-Supervised Learning on
    Graphs", 2022.

    Examples
    --------
    >>> import networkx as nx
    >>> import manifoldgraphs as mg
    >>> mg.propagate(nx.path_graph(4), {0: "cat", 3: "dog"}).labels.tolist()
    ['cat', 'cat', 'dog', 'dog']
    """
    runner = Runner(n_jobs, progress)
    source = read_source(graph, direction, weight).named_by(labels)
    prediction = source.predict(
        labels, unlabeled, method, runner, features, class_prior=class_prior, alpha=alpha
    )
    if not isinstance(prediction.labels, Labels):
        raise TypeError("propagate spreads classes. For a regressor, use refit and to_frame.")
    warn_if_one_class(prediction.labels)
    _warn_of_unreached(prediction.answered, direction)

    scores = prediction.values if prediction.scores is None else prediction.scores
    result = PropagationResult(
        nodes=list(prediction.graph.nodes),
        classes=prediction.labels.classes.copy(),
        labels=prediction.answers,
        scores=scores.copy(),
        probabilities=prediction.values.copy(),
        reached=prediction.reached.copy(),
        labeled=prediction.labels.labeled,
        choices={"method": type(prediction.learner).__name__} | prediction.choices,
    )
    origin = replace(source, G=None, prediction=prediction, columns=result._columns())
    vars(result)["_origin"] = origin  # The result is frozen, so fill the cached property directly.
    return result


def _warn_of_unreached(answered: np.ndarray, direction: str | None) -> None:
    if answered.all():
        return
    message = (
        f"{(~answered).sum()} of {len(answered)} nodes are unreached: no path joins them to a "
        "label, so they get none. Label a node in each component, or add edges."
    )
    if direction in ("forward", "backward"):
        message += " Only paths in the given direction count."
    warn(message)
