"""Diffusion with restarts: ``(I - alpha D^-p W D^(p-1)) F = (1 - alpha) Y``."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..._graph.fitted import FittedGraph
from ..._inputs.labels import Targets
from ..._inputs.weights import entry_rows
from ..._utils.options import check_between
from ..learner import Learner, Problem
from ..prediction import Prediction
from ..systems import degrees_of, diffuse, harmonic, inverse_row, laplacian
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


@dataclass(frozen=True, eq=False, kw_only=True)
class LGC(Method):
    """Local and global consistency (Zhou, Bousquet, Lal, Weston and Schoelkopf, 2003)."""

    alpha: float = 0.99
    power = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("alpha", self.alpha, 0, 1)

    def solve(self, problem: Problem) -> Solution:
        degrees = degrees_of(problem.weights)[:, None]
        sources = (1 - self.alpha) * degrees**self.power * problem.labels.as_matrix()
        values, shares = diffuse(laplacian(problem.weights, self.alpha), sources, problem.runner)
        return Solution(values * degrees ** (1 - self.power), shares, {"alpha": self.alpha})

    def contributions(self, problem: Problem, node: int) -> np.ndarray:
        row = inverse_row(laplacian(problem.weights, self.alpha), node, problem.runner)
        return (row * degrees_of(problem.weights) ** self.power)[problem.labels.labeled]


class LNP(LGC):
    """Linear neighbourhood propagation (Wang and Zhang, 2006)."""

    power = 1.0
