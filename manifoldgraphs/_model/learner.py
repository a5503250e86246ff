"""What every learner does, and the answers that serve most of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from .._affinities.fitted import FittedGraph
from .._base.blocks import Runner
from .._base.stored import Stored
from .._inputs.features import Rows
from .._inputs.labels import Labels
from .prediction import Prediction
from .systems import inverse_row, laplacian, reach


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
        reached, components = reach(weights, labels.labeled)
        if not reached.all():
            weights, labels = weights[reached][:, reached], labels.subset(reached)
            components = np.unique(components[reached], return_inverse=True)[1]
        unit = graph.weights.max() / graph.adjacency.max() if weights.nnz else 1.0
        return cls(weights, labels, components, runner, unit), reached


def split_by_class(probabilities: Any, codes: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Divide each class's probability among its labels by their `parts`, or else evenly."""
    parts = np.where(np.bincount(codes, parts)[codes] > 0, parts, 1)
    return np.take(probabilities, codes) * parts / np.bincount(codes, parts)[codes]


@dataclass(frozen=True, eq=False, kw_only=True)
class Learner(Stored):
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
        """Each label's part in the answer at an unlabelled node, up to a common factor.

        Each class's probability is split among its labels by their `contributions`.
        """
        labels = prediction.labels
        problem, reached = Problem.of(prediction.graph, labels, self.runner)
        parts = np.ones(labels.labeled.sum())
        if reached[node]:
            parts = self.contributions(problem, int(reached[:node].sum()))
        if not isinstance(labels, Labels):
            return parts
        return split_by_class(prediction.values[node], labels.codes[labels.labeled], parts)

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
