"""What the methods of label propagation share. A method adds only its `solve`."""

from dataclasses import dataclass, field

import numpy as np

from ..._graph.fitted import FittedGraph
from ..._inputs.labels import Labels
from ..._utils.options import check_memory
from ..attached import Attached
from ..learner import Learner, Problem
from ..prediction import Prediction
from .priors import ClassPrior, check_prior, class_shares, mass_weights

_BYTES_PER_SCORE = 80  # A solve holds about ten arrays of scores.
_MOST_DOUBT = 0.9999  # However far a new row is, its likeliest class stays ahead.


@dataclass(frozen=True)
class Solution:
    """A method's scores, the same as rows that sum to 1, and the settings that it chose."""

    scores: np.ndarray
    shares: np.ndarray
    choices: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, kw_only=True)
class Method(Learner):
    """A way to propagate classes, under its `name` in the table of methods."""

    name: str = ""
    class_prior: ClassPrior = None

    def __post_init__(self) -> None:
        check_prior(self.class_prior)

    def solve(self, problem: Problem) -> Solution:
        """Score every class at every node."""
        raise NotImplementedError

    def check(self, labels: Labels) -> None:
        n_nodes = len(labels.codes)
        n_classes = len(labels.classes)
        check_memory(
            n_nodes * n_classes * _BYTES_PER_SCORE,
            f"Scores of {n_classes:,} classes at {n_nodes:,} nodes",
            "Use fewer classes in the labels, or a regressor if they are measurements.",
        )
        if self.class_prior is not None:
            class_shares(self.class_prior, labels)  # This refuses a prior for other classes.

    def fit(self, graph: FittedGraph, labels: Labels) -> Prediction:
        problem, reached = Problem.of(graph, labels, self.runner)
        solution = self.solve(problem)
        factors = self.class_weights(problem, solution)

        scores = np.zeros((len(reached), len(labels.classes)))
        scores[reached] = solution.scores * factors

        # An unreached node has even chances, and a label holds at its node and that node's copies.
        probabilities = np.ones(scores.shape)
        probabilities[reached] = solution.shares * factors
        known, given = graph.given(labels)
        probabilities[known] = given
        probabilities /= probabilities.sum(axis=1, keepdims=True)

        return Prediction(
            graph=graph,
            labels=labels,
            learner=self,
            values=probabilities,
            reached=reached,
            answered=reached | known,
            choices={"method": self.name, **solution.choices},
            scores=scores,
        )

    def predict(self, prediction: Prediction, new: Attached) -> np.ndarray:
        """The neighbours' mean, moved towards chance where a row is far from all of them."""
        values = super().predict(prediction, new)
        if prediction.graph.index is None:
            return values
        doubt = np.minimum(new.isolation**2, _MOST_DOUBT)
        chance = 1 / values.shape[1]
        return values + doubt[:, None] * (chance - values)

    def class_weights(self, problem: Problem, solution: Solution) -> np.ndarray:
        """Class mass normalization: the factor that brings each class to its prior."""
        if self.class_prior is None:
            return np.ones(solution.scores.shape[1])
        masses = self.class_masses(solution)[~problem.labels.labeled]
        return mass_weights(masses, class_shares(self.class_prior, problem.labels))

    def class_masses(self, solution: Solution) -> np.ndarray:
        """What each node adds to the size of each class."""
        return solution.scores
