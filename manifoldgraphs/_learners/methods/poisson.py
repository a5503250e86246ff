"""Poisson learning and Poisson MBO (Calder, Cook, Thorpe and Slepcev, 2020)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import softmax

from ..attached import Attached
from ..learner import Attribution, Problem, trace
from ..linear import Solver
from ..prediction import Prediction
from ..systems import component_means, degrees_of, diffuse, inverse_row, laplacian
from .method import Method, Solution
from .priors import class_shares

_MOST_OVERRULED = 0.1  # A sound solve contradicts only a few stray labels.
_DAMPING = 0.99  # A damped label reaches as far as a walk of a hundred steps.

# These three counts are the paper's.
_ROUNDS = 20
_HEAT_STEPS = 40
_FACTOR_SWEEPS = 100

_SIZE_TOLERANCE = 1e-3  # A class's size may be off by this share of the nodes, as in GraphLearning.
_MOST_SHIFT = np.log(100)  # The paper's largest factor, which is 2, would let a rare class die out.
_FAINT = 1e-6  # A class cannot take a node with less of its heat, where rounding would decide.
_TIE = 1e-9  # Nodes that only rounding tells apart change class together.


@dataclass(frozen=True, eq=False, kw_only=True)
class Poisson(Method):
    """Each label is a source of its class and a sink of the others, within its component.

    Where a part of the graph hangs on faint edges, its labels' flow must squeeze through those.
    That takes a potential so steep that it drowns all other labels, which shows in labels that get
    another class than their own. The equation is then damped, so that the flow also leaks away.
    """

    is_damped: bool = False  # Only `explain` sets it, to trace the equation that the fit solved.

    def solve(self, problem: Problem) -> Solution:
        labeled = problem.labels.labeled
        given = problem.labels.as_matrix()
        label_shares = component_means(given, problem.components, labeled)
        potential = _potential(problem, (given - label_shares) * labeled[:, None])
        exact = _solution(problem, potential, potential, label_shares)
        n_overruled = _count_overruled(problem, exact)
        if n_overruled <= _MOST_OVERRULED * labeled.sum():
            return exact

        # A damped potential fades with distance, so the classes come from its shares.
        spread = diffuse(laplacian(problem.weights, _DAMPING), given, problem.runner)
        potential = spread.scores - label_shares * spread.scores.sum(axis=1, keepdims=True)
        damped = _solution(problem, potential, spread.shares - label_shares, label_shares)
        if _count_overruled(problem, damped) < n_overruled:
            return replace(damped, choices={"damped": True})
        return exact

    def class_masses(self, solution: Solution) -> np.ndarray:
        return solution.shares  # The scores sum to zero, so they are no masses.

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
            solved = replace(self, is_damped="damped" in prediction.choices)
            contributions = trace(replace(prediction, learner=solved), rows)
        if self.class_prior is not None:
            problem, _ = Problem.of(prediction.graph, prediction.labels, self.runner)
            codes = problem.labels.codes[problem.labels.labeled]
            contributions = contributions * self.class_weights(problem, self.solve(problem))[codes]
        return Attribution(prediction.values_at(rows), contributions, {})

    def contributions(self, problem: Problem, node: int) -> np.ndarray:
        # The system is symmetric, so one source at the node gives every label's effect on it.
        in_component = problem.components == problem.components[node]
        if self.is_damped:
            potential = inverse_row(laplacian(problem.weights, _DAMPING), node, problem.runner)
        else:
            degrees = degrees_of(problem.weights) * in_component
            sources = -degrees / degrees.sum()
            sources[node] += 1
            potential = _potential(problem, sources[:, None])[:, 0]
        potential = potential[problem.labels.labeled]

        # A label below the mean pushes its own class away, so it is no source of the prediction.
        is_connected = in_component[problem.labels.labeled]
        pulls = np.maximum(potential - potential[is_connected].mean(), 0) * is_connected
        if not pulls.any():
            return is_connected.astype(np.float64)
        return pulls


def _solution(
    problem: Problem, potential: np.ndarray, leanings: np.ndarray, label_shares: np.ndarray
) -> Solution:
    """The potential as scores, and a softmax of the `leanings` as probabilities.

    The softmax is on each component's own scale, and among its own classes.
    """
    mean_squares = component_means(leanings**2, problem.components, np.ones(len(leanings)))
    scales = np.sqrt(mean_squares).max(axis=1, keepdims=True)
    logits = leanings / np.where(scales > 0, scales, 1)
    logits[label_shares == 0] = -np.inf

    with np.errstate(over="ignore"):
        scores = np.nan_to_num(potential / problem.unit)
    # A component with one class has no source at all, and simply takes that class.
    scores[label_shares == 1] = 1
    return Solution(scores, softmax(logits, axis=1))


def _count_overruled(problem: Problem, solution: Solution) -> int:
    """How many labelled nodes lean to another class than their own."""
    labeled = problem.labels.labeled
    classes = solution.shares[labeled].argmax(axis=1)
    return int(np.count_nonzero(classes != problem.labels.codes[labeled]))


def _potential(problem: Problem, sources: np.ndarray) -> np.ndarray:
    """Solve Poisson's equation. In each component, the mean by degree is zero."""
    potential = Solver(laplacian(problem.weights), problem.runner).solve(sources)
    degrees = degrees_of(problem.weights)
    return potential - component_means(potential, problem.components, degrees)


class PoissonMBO(Method):
    """From Poisson learning's answer, diffuse and threshold in turn, at fixed class sizes."""

    def solve(self, problem: Problem) -> Solution:
        labels = problem.labels
        prior = class_shares(self.class_prior, labels)
        n_classes = len(prior)

        # The paper's kernel peaks at 1, and its sources have that unit.
        weights = problem.weights.copy()
        weights.data /= weights.data.max(initial=0)
        degrees = weights.sum(axis=1)
        time_step = 1 / max(degrees.max(), 1)
        staying = sparse.diags_array(1 - time_step * degrees)
        heat_step = sparse.csr_array(time_step * weights + staying)

        given = labels.as_matrix()
        label_shares = component_means(given, problem.components, labels.labeled)
        source_nodes = np.flatnonzero(labels.labeled)
        sources = time_step * (given - label_shares)[source_nodes]

        codes = Poisson(runner=problem.runner).solve(problem).shares.argmax(axis=1)
        factors = np.ones(n_classes)
        with problem.runner.bar("Thresholding", _ROUNDS) as bar:
            for _ in range(_ROUNDS):
                heat = np.eye(n_classes)[codes]
                for _ in range(_HEAT_STEPS):
                    heat = heat_step @ heat
                    heat[source_nodes] += sources

                # The sinks can make heat negative, and factors need scores of one sign.
                scores = (heat - min(heat.min(), 0)) * (heat > _FAINT)
                factors = _size_factors(scores, prior, factors)
                scores *= factors
                previous_codes = codes
                codes = scores.argmax(axis=1)
                bar.update()
                if (codes == previous_codes).all():
                    break
        return Solution(scores, scores / scores.sum(axis=1, keepdims=True))

    def class_weights(self, problem: Problem, solution: Solution) -> np.ndarray:
        return np.ones(solution.scores.shape[1])  # The prior has set the sizes already.


def _size_factors(scores: np.ndarray, prior: np.ndarray, start: np.ndarray) -> np.ndarray:
    """A factor for each class, with which it has the top score at its share of the nodes.

    From the factors at the `start`, each in turn is set to its exact value given the others, which
    needs no step size. The work is in logarithms, where a factor is a shift.
    """
    n_nodes = len(scores)
    wanted_sizes = np.round(prior * n_nodes).astype(int).clip(1, n_nodes - 1)
    shifts = np.log(start)
    positive_scores = np.maximum(scores.T, np.finfo(np.float64).tiny)
    logs = np.log(positive_scores, order="C") + shifts[:, None]

    for _ in range(_FACTOR_SWEEPS):
        sizes = np.count_nonzero(logs == logs.max(axis=0), axis=1)
        gaps = abs(sizes - wanted_sizes) / n_nodes
        if gaps.max() <= _SIZE_TOLERANCE or len(prior) == 1:
            break
        previous_shifts = shifts.copy()
        for code in np.flatnonzero(gaps):
            size = wanted_sizes[code]
            unshifted = logs[code] - shifts[code]
            logs[code] = -np.inf
            # A node joins the class once the shift passes its margin.
            margins = np.partition(logs.max(axis=0) - unshifted, size)
            shift = (margins[:size].max() + margins[size]) / 2 + _TIE
            shifts[code] = np.clip(shift, -_MOST_SHIFT, _MOST_SHIFT)
            logs[code] = unshifted + shifts[code]
        if np.allclose(shifts, previous_shifts):
            break
    middle = (shifts.max() + shifts.min()) / 2
    return np.exp(shifts - middle)
