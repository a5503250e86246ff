"""What every learner does, and the answers that serve most of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from .._graph.fitted import FittedGraph
from .._inputs.features import Rows
from .._inputs.labels import Labels
from .._utils.blocks import Runner
from .prediction import Prediction
from .systems import components_of, inverse_row, laplacian


@dataclass(frozen=True)
class Problem:
    """A graph in which every node has a path to a label."""

    weights: sparse.csr_array
    labels: Any
    components: np.ndarray
    runner: Runner
    unit: float = 1.0
    """What a weight of 1 is in the user's own terms."""

    @classmethod
    def of(cls, graph: FittedGraph, labels: Any, runner: Runner) -> tuple["Problem", np.ndarray]:
        """The part of a graph that the labels reach, and the mask of its nodes."""
        weights = graph.adjacency
        components = graph.derived(components_of)
        reached = np.isin(components, components[labels.labeled])
        if not reached.all():
            weights, labels = weights[reached][:, reached], labels.subset(reached)
            components = np.unique(components[reached], return_inverse=True)[1]
        unit = graph.weights.max() / graph.adjacency.max() if weights.nnz else 1.0
        return cls(weights, labels, components, runner, unit), reached


def split_by_class(probabilities: Any, codes: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Divide each class's probability among its labels by their `parts`, or else evenly."""
    n_classes = np.shape(probabilities)[-1]
    members = sparse.csr_array(
        (np.ones(len(codes)), (np.arange(len(codes)), codes)), (len(codes), n_classes)
    )
    parts = np.where((parts @ members)[..., codes] > 0, parts, 1.0)
    return np.take(probabilities, codes, axis=-1) * parts / (parts @ members)[..., codes]


@dataclass(frozen=True, eq=False, kw_only=True)
class Learner:
    """Checked settings, which turn a graph and labels into a `Prediction`."""

    runner: Runner = field(default_factory=Runner)

    def check(self, labels: Any) -> None:
        """Refuse, before a graph is built, labels that the settings or the machine cannot serve."""

    def fit(self, graph: Any, labels: Any) -> Prediction:
        """Answer at the graph's nodes."""
        raise NotImplementedError

    def refit(self, last: Prediction, labels: Any) -> Prediction:
        """What `fit` gives for other labels, on the graph of an earlier prediction."""
        return self.fit(last.graph, labels)

    def predict(self, prediction: Prediction, new: Rows) -> np.ndarray:
        """The values of new rows."""
        return prediction.graph.neighbor_means(new, prediction.pooled)

    def influence(self, prediction: Prediction, node: int) -> np.ndarray:
        """Each label's part in the answer at an unlabelled node, up to a common factor."""
        return self.parts(prediction, np.array([node]), self.walked(prediction, node)[None])[0]

    def walked(self, prediction: Prediction, node: int) -> np.ndarray:
        """The labels' `contributions` at a node, or at the one that it follows."""
        labeled, node = prediction.labels.labeled, prediction.follows.get(node, node)
        if labeled[node] or not labeled.any():
            return 1.0 * (np.flatnonzero(labeled) == node)
        problem, reached = Problem.of(prediction.graph, prediction.labels, self.runner)
        if not reached[node]:
            return np.zeros(labeled.sum())
        return self.contributions(problem, int(reached[:node].sum()))

    def parts(self, prediction: Prediction, nodes: np.ndarray, walked: np.ndarray) -> np.ndarray:
        """`influence` at several nodes, given what is `walked` at each: one row a node."""
        return self.shares(prediction, prediction.values_at(nodes), walked)

    def shares(self, prediction: Prediction, values: np.ndarray, parts: np.ndarray) -> np.ndarray:
        """Each class's probability in `values`, split among its labels by their `parts`."""
        labels = prediction.labels
        if not isinstance(labels, Labels):
            return np.where(parts.any(axis=1, keepdims=True), parts, 1.0)
        return split_by_class(values, labels.codes[labels.labeled], parts)

    def evidence(self, prediction: Prediction, rows: np.ndarray | Rows) -> dict[str, Any]:
        """For what rests on no label, by name: its scores at nodes or new rows, and its weight."""
        return {}

    def columns(self, prediction: Prediction) -> dict[str, np.ndarray]:
        """What else is shown of each node."""
        return {}

    def new_parts(
        self, prediction: Prediction, new: Rows, walked: Iterable[np.ndarray]
    ) -> Iterable[np.ndarray]:
        """What each label adds at each new row, given the chances that a walk meets it first."""
        return walked

    def contributions(self, problem: Problem, node: int) -> np.ndarray:
        """What each label adds at `node`; by default the chance that a walk meets it first."""
        labeled = problem.labels.labeled
        free = ~labeled
        matrix = laplacian(problem.weights, kept=free)
        row = inverse_row(matrix, int(free[:node].sum()), problem.runner)
        return problem.weights[labeled][:, free] @ row
