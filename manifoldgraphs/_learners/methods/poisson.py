"""Poisson learning (Calder, Cook, Thorpe and Slepcev, 2020)."""

import numpy as np
from scipy import sparse
from scipy.special import softmax

from ..._utils.options import warn
from ..attached import Attached
from ..learner import Attribution, Problem, trace
from ..linear import Solver
from ..prediction import Prediction
from ..systems import component_means, degrees_of, laplacian
from .method import Method, Solution
from .priors import class_shares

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

    def explain(
        self,
        prediction: Prediction,
        rows: np.ndarray | Attached,
        contributions: np.ndarray | None = None,
    ) -> Attribution:
        """At a node, the labels' own terms, since the probabilities are no sum of them."""
        if isinstance(rows, Attached):
            return super().explain(prediction, rows, contributions)
        if contributions is None:
            contributions = trace(prediction, rows)
        if self.class_prior is not None:
            problem, _ = Problem.of(prediction.graph, prediction.labels, self.runner)
            codes = problem.labels.codes[problem.labels.labeled]
            contributions = contributions * self.class_weights(problem, self.solve(problem))[codes]
        return Attribution(prediction.values_at(rows), contributions, {})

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


_ROUNDS, _HEAT_STEPS = 20, 40  # The paper's.
_SIZE_TOLERANCE = 1e-3  # As a share of the nodes; GraphLearning's.
_FACTOR_SWEEPS = 100  # The paper's count of steps.
_MOST_SHIFT = np.log(100)  # The paper's factor of 2 would let a rare class die out.
_FAINT = 1e-6  # A class cannot take nodes that its heat has not reached: rounding would choose.
_TIE = 1e-9  # Nodes that only rounding tells apart come over together.


class PoissonMBO(Method):
    """From Poisson learning's answer, diffuse and threshold in turn, at fixed class sizes."""

    def class_weights(self, problem: Problem, solution: Solution) -> np.ndarray:
        return np.ones(solution.scores.shape[1])  # The prior has set the sizes already.

    def solve(self, problem: Problem) -> Solution:
        labels, given = problem.labels, problem.labels.as_matrix()
        prior = class_shares("auto" if self.class_prior is None else self.class_prior, labels)
        balance = component_means(given, problem.components, labels.labeled)
        # The paper's kernel peaks at 1, and its sources have that unit.
        weights = problem.weights.copy()
        weights.data /= weights.data.max(initial=0)
        degrees = weights.sum(axis=1)
        time_step = 1 / max(degrees.max(), 1)
        heat = sparse.csr_array(time_step * weights + sparse.diags_array(1 - time_step * degrees))
        rows = np.flatnonzero(labels.labeled)
        sources = time_step * (given - balance)[rows]

        codes = Poisson(runner=problem.runner).solve(problem).shares.argmax(axis=1)
        factors = np.ones(len(prior))
        with problem.runner.bar("Thresholding", _ROUNDS) as bar:
            for _ in range(_ROUNDS):
                scores = np.eye(len(prior))[codes]
                for _ in range(_HEAT_STEPS):
                    scores = heat @ scores
                    scores[rows] += sources
                scores = (scores - min(scores.min(), 0)) * (scores > _FAINT)
                factors = _size_factors(scores, prior, factors)
                scores *= factors
                codes, previous = scores.argmax(axis=1), codes
                bar.update()
                if (codes == previous).all():
                    break
        return Solution(scores, scores / scores.sum(axis=1, keepdims=True))


def _size_factors(scores: np.ndarray, prior: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """A factor for each class, with which it has the top score at its share of the nodes.

    Each in turn is set to its exact value given the others, which needs no step size.
    """
    n_nodes, shifts = len(scores), np.log(factors)
    sizes = np.round(prior * n_nodes).astype(int).clip(1, n_nodes - 1)
    logs = np.log(np.maximum(scores.T, np.finfo(np.float64).tiny), order="C") + shifts[:, None]
    for _ in range(_FACTOR_SWEEPS):
        gaps = abs(np.count_nonzero(logs == logs.max(axis=0), axis=1) - sizes) / n_nodes
        if gaps.max() <= _SIZE_TOLERANCE or len(prior) == 1:
            break
        before = shifts.copy()
        for code in np.flatnonzero(gaps):
            own, size = logs[code] - shifts[code], sizes[code]
            logs[code] = -np.inf
            margins = np.partition(logs.max(axis=0) - own, size)  # Where each node comes over.
            shift = (margins[:size].max() + margins[size]) / 2 + _TIE
            shifts[code] = np.clip(shift, -_MOST_SHIFT, _MOST_SHIFT)
            logs[code] = own + shifts[code]
        if np.allclose(shifts, before):
            break
    return np.exp(shifts - (shifts.max() + shifts.min()) / 2)
