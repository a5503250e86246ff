"""What every learner does: fit a graph, predict new rows, and explain an answer."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._graph.fitted import FittedGraph
from .._inputs.labels import Labels, Targets
from .._utils.blocks import Runner, row_blocks
from .attached import Attached
from .linear import Solver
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
    def of(
        cls, graph: FittedGraph, labels: Labels | Targets, runner: Runner
    ) -> tuple["Problem", np.ndarray]:
        """The part of a graph that the labels reach, and the mask of its nodes."""
        weights = graph.adjacency
        components = graph.derived(components_of)
        reached = np.isin(components, components[labels.labeled])
        if not reached.all():
            weights = weights[reached][:, reached]
            labels = labels.subset(reached)
            _, components = np.unique(components[reached], return_inverse=True)
        unit = 1.0
        if weights.nnz:
            unit = graph.weights.max() / graph.adjacency.max()
        return cls(weights, labels, components, runner, unit), reached


class Evidence(NamedTuple):
    """What the class names or the guesses say of some rows, and their weight in the ensemble."""

    scores: np.ndarray
    weight: float


class Attribution(NamedTuple):
    """Some rows' answers, and what they rest on.

    `shares` has a column for each labelled node, in order. Each row of it is right up to a factor.
    """

    values: np.ndarray
    shares: np.ndarray
    evidence: dict[str, Evidence]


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

    def predict(self, prediction: Prediction, new: Attached) -> np.ndarray:
        """The values of new rows, which come from ``prediction.attach``."""
        return new.means(prediction.pooled)

    def explain(
        self,
        prediction: Prediction,
        rows: np.ndarray | Attached,
        contributions: np.ndarray | None = None,
    ) -> Attribution:
        """Attribute the answers at some nodes, or at new rows, to the labels.

        By default each class's probability is split among its labels by their `contributions`.
        Those are what `trace` gives. For many nodes, a caller can find them faster all at once.
        """
        if contributions is None:
            contributions = trace(prediction, rows)
        if isinstance(rows, Attached):
            values = self.predict(prediction, rows)
        else:
            values = prediction.values_at(rows)
        return Attribution(values, split_among_labels(prediction.labels, values, contributions), {})

    def contributions(self, problem: Problem, node: int) -> np.ndarray:
        """What each label adds at `node`; by default the chance that a walk meets it first."""
        labeled = problem.labels.labeled
        free = ~labeled
        matrix = laplacian(problem.weights, kept=free)
        visits = inverse_row(matrix, int(free[:node].sum()), problem.runner)
        return problem.weights[labeled][:, free] @ visits

    def columns(self, prediction: Prediction) -> dict[str, np.ndarray]:
        """What else is shown of each node."""
        return {}


def trace(prediction: Prediction, rows: np.ndarray | Attached) -> np.ndarray:
    """For some nodes or new rows, what each label contributes along the edges."""
    labeled = prediction.labels.labeled
    contributions = np.zeros((len(rows), labeled.sum()))
    if not labeled.any():
        return contributions
    learner = prediction.learner
    problem, reached = Problem.of(prediction.graph, prediction.labels, learner.runner)
    if isinstance(rows, Attached):
        return _hitting_chances(problem, rows.edges[:, reached])

    for row, node in enumerate(rows.tolist()):
        node = prediction.follows.get(node, node)
        if labeled[node]:
            contributions[row, labeled[:node].sum()] = 1
        elif reached[node]:
            contributions[row] = learner.contributions(problem, int(reached[:node].sum()))
    return contributions


def _hitting_chances(problem: Problem, first_steps: sparse.csr_array) -> np.ndarray:
    """For each row of `first_steps`, the chance that its walk meets each label first."""
    labeled = problem.labels.labeled
    chances = first_steps[:, labeled].toarray().astype(np.float64)
    if labeled.all():
        return chances
    solver = Solver(laplacian(problem.weights, kept=~labeled))
    last_steps = problem.weights[labeled][:, ~labeled]
    for block in row_blocks(len(chances), len(labeled)):
        starts = first_steps[block].toarray().T[~labeled]
        visits = np.maximum(solver.solve(starts), 0)
        chances[block] += (last_steps @ visits).T
    return chances


def split_among_labels(
    labels: Labels | Targets, values: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Divide each class's probability in `values` among its labels by `weights`, or else evenly.

    A number has no classes, so its labels keep their weights.
    """
    if not isinstance(labels, Labels):
        return np.where(weights.any(axis=1, keepdims=True), weights, 1.0)
    codes = labels.codes[labels.labeled]
    places = np.arange(len(codes)), codes
    members = sparse.csr_array((np.ones(len(codes)), places), (len(codes), values.shape[1]))
    weights = np.where((weights @ members)[:, codes] > 0, weights, 1.0)
    class_totals = weights @ members
    return values[:, codes] * weights / class_totals[:, codes]
