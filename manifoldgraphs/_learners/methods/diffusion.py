"""The classic methods, each of which is one linear solve with the graph's Laplacian."""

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

_WNLL_TOLERANCE = 1e-6  # The scores are shares of 1, and come within about 1e-5 of a dense solve.


class GFHF(Method):
    """Gaussian fields and harmonic functions (Zhu, Ghahramani and Lafferty, 2003).

    Each unlabelled node is the weighted mean of its neighbours.
    """

    def solve(self, problem: Problem) -> Solution:
        labeled = problem.labels.labeled
        given = problem.labels.as_matrix()[labeled]
        scores = harmonic(problem.weights, labeled, given, problem.runner)
        return Solution(scores, scores)


class HarmonicRegression(Learner):
    """`GFHF` for real targets. Each is a mix of its two extremes, as if they were two classes."""

    def fit(self, graph: FittedGraph, labels: Targets) -> Prediction:
        known, given = graph.given(labels)
        values = labels.values.copy()
        values[known] = given
        problem, reached = Problem.of(graph, Targets(values), self.runner)

        # Several targets are classes side by side, and one more class takes what they leave.
        n_targets = given.shape[1]
        lowest = given.min(axis=0)
        spans = np.ptp(given, axis=0)
        shares = (given - lowest) / np.where(spans > 0, spans, 1) / n_targets
        remainder = np.maximum(1 - shares.sum(axis=1), 0)
        given_mixes = np.column_stack([shares, remainder])

        mixes = harmonic(problem.weights, known[reached], given_mixes, self.runner)
        fractions = np.clip(n_targets * mixes[:, :-1], 0, 1)
        values[reached] = lowest + spans * fractions
        values[known] = given
        return Prediction(
            graph, labels, self, values, reached=reached, answered=reached, choices={}
        )


class WNLL(Method):
    """The weighted nonlocal Laplacian (Shi, Osher and Zhu, 2017).

    It is `GFHF`, after the labels' edges are strengthened by the ratio of nodes to labels.
    """

    def solve(self, problem: Problem) -> Solution:
        labeled = problem.labels.labeled
        given = problem.labels.as_matrix()[labeled]
        weights = _strengthened(problem)
        scores = harmonic(weights, labeled, given, problem.runner, _WNLL_TOLERANCE)
        return Solution(scores, scores)

    def contributions(self, problem: Problem, node: int) -> np.ndarray:
        return super().contributions(replace(problem, weights=_strengthened(problem)), node)


def _strengthened(problem: Problem) -> sparse.csr_array:
    labeled = problem.labels.labeled
    factors = np.where(labeled, 1 / labeled.mean(), 1)
    weights = problem.weights.copy()
    weights.data *= factors[entry_rows(weights)] + factors[weights.indices]
    return weights


@dataclass(frozen=True, eq=False, kw_only=True)
class LGC(Method):
    """Local and global consistency (Zhou, Bousquet, Lal, Weston and Schoelkopf, 2003).

    It solves ``(I - alpha D^-p W D^(p-1)) F = (1 - alpha) Y``, where p is the `power`.
    """

    alpha: float = 0.99
    power = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("alpha", self.alpha, 0, 1)

    def solve(self, problem: Problem) -> Solution:
        # Multiplied by D^p, the system is symmetric in the unknown D^(p-1) F.
        degrees = degrees_of(problem.weights)[:, None]
        sources = (1 - self.alpha) * degrees**self.power * problem.labels.as_matrix()
        diffusion = diffuse(laplacian(problem.weights, self.alpha), sources, problem.runner)
        scores = diffusion.scores * degrees ** (1 - self.power)
        return Solution(scores, diffusion.shares, {"alpha": self.alpha})

    def contributions(self, problem: Problem, node: int) -> np.ndarray:
        row = inverse_row(laplacian(problem.weights, self.alpha), node, problem.runner)
        return (row * degrees_of(problem.weights) ** self.power)[problem.labels.labeled]


class LNP(LGC):
    """Linear neighbourhood propagation (Wang and Zhang, 2006), which normalizes by rows."""

    power = 1.0
