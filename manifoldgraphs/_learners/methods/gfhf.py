"""Gaussian fields and harmonic functions (Zhu, Ghahramani and Lafferty, 2003)."""

import numpy as np

from ..._graph.fitted import FittedGraph
from ..._inputs.labels import Targets
from ..learner import Learner, Problem
from ..prediction import Prediction
from ..systems import harmonic
from .method import Method, Solution


class GFHF(Method):
    """Each unlabelled node is the weighted mean of its neighbours."""

    def solve(self, problem: Problem) -> Solution:
        labeled = problem.labels.labeled
        given = problem.labels.as_matrix()[labeled]
        scores = harmonic(problem.weights, labeled, given, problem.runner)
        return Solution(scores, scores)


class HarmonicRegression(Learner):
    """The same for real targets: each is a mix of the two extremes, as if of two classes."""

    def fit(self, graph: FittedGraph, labels: Targets) -> Prediction:
        known, given = graph.given(labels)
        values = labels.values.copy()
        values[known] = given
        problem, reached = Problem.of(graph, Targets(values), self.runner)
        low, span, width = given.min(axis=0), np.ptp(given, axis=0), given.shape[1]
        shares = (given - low) / np.where(span > 0, span, 1) / width
        # Several targets are classes side by side, and one more class takes what they leave.
        mixes = np.column_stack([shares, np.maximum(1 - shares.sum(axis=1), 0)])
        mixes = harmonic(problem.weights, known[reached], mixes, self.runner)
        values[reached] = low + span * (width * mixes[:, :-1]).clip(0, 1)
        values[known] = given
        return Prediction(graph, labels, self, values, reached, reached, {})
