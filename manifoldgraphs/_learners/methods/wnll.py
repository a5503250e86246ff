"""The weighted nonlocal Laplacian (Shi, Osher and Zhu, 2017)."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..._inputs.weights import entry_rows
from ..learner import Problem
from ..systems import harmonic
from .method import Method, Solution

_TOLERANCE = 1e-6  # The scores are shares of 1, and come within about 1e-5 of a dense solve.


class WNLL(Method):
    """The harmonic solution, after the labels' edges are strengthened by nodes / labels."""

    def solve(self, problem: Problem) -> Solution:
        labeled = problem.labels.labeled
        given = problem.labels.as_matrix()[labeled]
        scores = harmonic(_strengthened(problem), labeled, given, problem.runner, _TOLERANCE)
        return Solution(scores, scores)

    def contributions(self, problem: Problem, node: int) -> np.ndarray:
        return super().contributions(replace(problem, weights=_strengthened(problem)), node)


def _strengthened(problem: Problem) -> sparse.csr_array:
    labeled, weights = problem.labels.labeled, problem.weights.copy()
    factors = np.where(labeled, 1 / labeled.mean(), 1)
    weights.data *= factors[entry_rows(weights)] + factors[weights.indices]
    return weights
