"""The named methods. Each is linear in the labels, so each can say what a label contributed."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from scipy.special import softmax

from .._inputs.blocks import Runner
from .._inputs.labels import Labels
from .._inputs.options import warn
from .._solvers.linear import Solver
from .systems import component_means, degrees_of, diffuse, harmonic, laplacian

_MOST_OVERRULED = 0.25


@dataclass(frozen=True)
class Problem:
    """A graph in which every node has a path to a label."""

    weights: sparse.csr_array
    labels: Labels
    components: np.ndarray
    runner: Runner


@dataclass(frozen=True)
class Solution:
    """A method's scores, and the same as rows that sum to 1."""

    scores: np.ndarray
    shares: np.ndarray
    choices: dict[str, Any] = field(default_factory=dict)


class Method(Protocol):
    """A way to spread labels."""

    def solve(self, problem: Problem) -> Solution:
        """Score every class at every node."""

    def influence(self, problem: Problem, solution: Solution, node: int) -> np.ndarray:
        """What each labelled node adds to its class at `node`, up to a common factor."""


def _response(matrix: sparse.csr_array, node: int, runner: Runner) -> np.ndarray:
    """One row of the inverse of a `laplacian`."""
    impulse = np.zeros((matrix.shape[0], 1))
    impulse[node] = 1
    return diffuse(matrix, impulse, runner)[0][:, 0]


@dataclass(frozen=True)
class Diffusion:
    """LGC (`power` 1/2) and LNP (`power` 1): ``(I - alpha D^-p W D^(p-1)) F = (1 - alpha) Y``."""

    power: float
    alpha: float

    def solve(self, problem: Problem) -> Solution:
        degrees = degrees_of(problem.weights)[:, None]
        sources = (1 - self.alpha) * degrees**self.power * problem.labels.one_hot()
        values, shares = diffuse(laplacian(problem.weights, self.alpha), sources, problem.runner)
        return Solution(values * degrees ** (1 - self.power), shares, {"alpha": self.alpha})

    def influence(self, problem: Problem, solution: Solution, node: int) -> np.ndarray:
        response = _response(laplacian(problem.weights, self.alpha), node, problem.runner)
        return (response * degrees_of(problem.weights) ** self.power)[problem.labels.labeled]


class Harmonic:
    """GFHF: each unlabelled node is the weighted mean of its neighbours."""

    def solve(self, problem: Problem) -> Solution:
        labeled = problem.labels.labeled
        given = problem.labels.one_hot()[labeled]
        scores = harmonic(problem.weights, labeled, given, problem.runner)
        return Solution(scores, scores)

    def influence(self, problem: Problem, solution: Solution, node: int) -> np.ndarray:
        labeled = problem.labels.labeled
        free = ~labeled
        matrix = laplacian(problem.weights, kept=free)
        response = _response(matrix, int(free[:node].sum()), problem.runner)
        return problem.weights[labeled][:, free] @ response


class Poisson:
    """Poisson learning: labels are sources and sinks, balanced within each component."""

    def solve(self, problem: Problem) -> Solution:
        labeled, given = problem.labels.labeled, problem.labels.one_hot()
        balance = component_means(given, problem.components, labeled)
        scores = self._potential(problem, (given - balance) * labeled[:, None])
        spread = np.sqrt(component_means(scores**2, problem.components, np.ones(len(scores))))
        spread = spread.max(axis=1, keepdims=True)
        logits = np.where(balance > 0, scores / np.where(spread > 0, spread, 1), -np.inf)
        overruled = np.mean(logits[labeled].argmax(axis=1) != problem.labels.codes[labeled])
        if overruled > _MOST_OVERRULED:
            warn(
                f"Poisson learning contradicts {overruled:.0%} of the given labels. On a graph "
                "that is nearly disconnected it gives whole parts one class; try method='auto'."
            )
        # A component with one class has no source at all, and simply takes that class.
        return Solution(np.where(balance == 1, 1, scores), softmax(logits, axis=1))

    def influence(self, problem: Problem, solution: Solution, node: int) -> np.ndarray:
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
