"""Poisson learning (Calder, Cook, Thorpe and Slepcev, 2020)."""

import numpy as np
from scipy.special import softmax

from ..._utils.options import warn
from ..learner import Problem
from ..linear import Solver
from ..prediction import Prediction
from ..systems import component_means, degrees_of, laplacian
from .method import Method, Solution

_MOST_OVERRULED = 0.25  # A sound solve contradicts only a few stray labels.


class Poisson(Method):
    """Labels are sources and sinks, balanced within each component."""

    def class_masses(self, solution: Solution) -> np.ndarray:
        return solution.shares  # The scores sum to zero.

    def solve(self, problem: Problem) -> Solution:
        labeled, given = problem.labels.labeled, problem.labels.as_matrix()
        balance = component_means(given, problem.components, labeled)
        scores = self._potential(problem, (given - balance) * labeled[:, None])
        scale = np.sqrt(component_means(scores**2, problem.components, np.ones(len(scores))))
        scale = scale.max(axis=1, keepdims=True)
        logits = np.where(balance > 0, scores / np.where(scale > 0, scale, 1), -np.inf)
        overruled = np.mean(logits[labeled].argmax(axis=1) != problem.labels.codes[labeled])
        if overruled > _MOST_OVERRULED:
            warn(
                f"Poisson learning contradicts {overruled:.0%} of the given labels. On a graph "
                "that is nearly disconnected it gives whole parts one class; try method='auto'."
            )
        with np.errstate(over="ignore"):
            scores = np.nan_to_num(scores / problem.unit)
        # A component with one class has no source at all, and simply takes that class.
        return Solution(np.where(balance == 1, 1, scores), softmax(logits, axis=1))

    def parts(self, prediction: Prediction, nodes: np.ndarray, walked: np.ndarray) -> np.ndarray:
        """The labels' own terms, since the probabilities are no sum of them."""
        if self.class_prior is None:
            return walked
        problem = Problem.of(prediction.graph, prediction.labels, self.runner)[0]
        codes = problem.labels.codes[problem.labels.labeled]
        return walked * self.class_weights(problem, self.solve(problem))[codes]

    def contributions(self, problem: Problem, node: int) -> np.ndarray:
        labeled = problem.labels.labeled
        within = problem.components == problem.components[node]
        degrees = degrees_of(problem.weights) * within
        sources = -degrees / degrees.sum()
        sources[node] += 1
        potential = self._potential(problem, sources[:, None])[labeled, 0]
        # A label below the mean pushes its own class away, so it is no source of the prediction.
        pull = np.maximum(potential - potential[within[labeled]].mean(), 0) * within[labeled]
        return pull if pull.any() else within[labeled].astype(np.float64)

    @staticmethod
    def _potential(problem: Problem, sources: np.ndarray) -> np.ndarray:
        potential = Solver(laplacian(problem.weights), problem.runner).solve(sources)
        degrees = degrees_of(problem.weights)
        return potential - component_means(potential, problem.components, degrees)
