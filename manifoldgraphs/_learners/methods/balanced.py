"""The balanced method: propagate, balance, smooth, calibrate. docs/methods.md gives the reasons."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize, sparse

from ..._graph.space import sample_rows
from ..._utils.blocks import one_blas_thread
from ..coarsen import coarsen, nested_order, permuted
from ..conjugate import by_column, strip_blocks
from ..held_out import conductances
from ..learner import Problem
from ..systems import component_means, degrees_of, harmonic
from .method import Method, Solution
from .priors import class_factors, is_estimated, shares_and_trust

_TOLERANCE = 1e-4  # Of the harmonic solve: the later steps blur anything finer.
_TEMPERATURE = 0.4  # In deviations of the scores: sharp, yet soft enough for balancing to move.
_BALANCE_ROWS = 20_000  # Gives each class's mass to under a point.

# A harmonic score below this means that the class has next to no way to the node.
_CUT_OFF = 1e-4

# Less balancing must cut this many times less weight, and leave each class this much of its share.
_CLEARLY_BETTER = 1.5
_SMALLEST_CLASS = 0.1

_SMOOTHING_STEPS = 20  # Far enough to leave a stray label's neighbourhood.
_MOST_OVERTURNED = 0.05  # Removing blips changes few answers; more means that classes blur.


@dataclass(frozen=True, eq=False, kw_only=True)
class Balanced(Method):
    """The harmonic solution, with the classes' masses evened out."""

    def solve(self, problem: Problem) -> Solution:
        weights, labels = problem.weights, problem.labels
        levels = coarsen(weights, degrees_of(weights), COARSE_NODES, problem.runner)
        order, groups = nested_order(levels, weights.shape[0], problem.runner)
        del levels
        ordered = Problem(
            permuted(weights, order),
            labels.subset(order),
            problem.components[order],
            problem.runner,
        )
        shares, choices = self._solve(ordered, groups[order])
        shares = shares[np.argsort(order)]
        return Solution(shares, shares, choices)

    def _solve(self, problem: Problem, groups: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        labels = problem.labels
        labeled, given = labels.labeled, labels.as_matrix()
        scores = harmonic(problem.weights, labeled, given[labeled], problem.runner, _TOLERANCE)
        prior, trust = shares_and_trust(self.class_prior, labels)
        choices: dict[str, Any] = {
            "class_shares": dict(zip(labels.classes.tolist(), prior.tolist(), strict=True))
        }
        if labeled.all() or len(prior) == 1:
            return scores, choices

        possible = np.clip(scores / _CUT_OFF, 1e-6, 1)
        possible *= component_means(given, problem.components, labeled) > 0
        with one_blas_thread():
            shares, choices["balance"] = self._balanced(problem, scores, possible, prior, trust)
        smoothed = _smoothed(problem, shares, possible)
        choices["smoothed"] = smoothed is not None
        shares = shares if smoothed is None else smoothed
        with one_blas_thread():
            shares, choices["expected_accuracy"] = calibrate(problem, groups, shares, prior)
        return shares, choices

    def class_weights(self, problem: Problem, solution: Solution) -> np.ndarray:
        return np.ones(solution.scores.shape[1])  # The prior is in the balancing already.

    def _balanced(
        self,
        problem: Problem,
        scores: np.ndarray,
        possible: np.ndarray,
        prior: np.ndarray,
        trust: float,
    ) -> tuple[np.ndarray, float]:
        """Class shares at each node, and how fully the classes' masses were evened out."""
        estimated, free = is_estimated(self.class_prior), ~problem.labels.labeled
        if estimated:  # A part that only one class can enter must not count against it elsewhere.
            free &= np.count_nonzero(possible, axis=1) > 1
        if not free.any():
            return _normalized(_odds(scores, possible)), 0.0
        mass = np.maximum(scores[free].mean(axis=0), 1e-12)
        odds = _odds(scores / mass, possible)
        sample = odds[np.flatnonzero(free)[sample_rows(free.sum(), _BALANCE_ROWS)]]
        best, degree = _normalized(odds * class_factors(sample, prior, trust)), 1.0
        if not estimated:
            return best, degree

        # The prior is a guess, so it yields to a clear gap between classes of other sizes.
        lowest = _normalized_cut(problem.weights, best) / _CLEARLY_BETTER
        for power in 0.5, 0.0:
            shares = _normalized(_odds(scores / mass**power, possible) * prior**power)
            sizes = np.bincount(shares.argmax(axis=1), minlength=len(prior)) / len(shares)
            if (sizes >= _SMALLEST_CLASS * prior).all():
                cut = _normalized_cut(problem.weights, shares)
                if cut < lowest:
                    best, degree, lowest = shares, power, cut
        return best, degree


def _normalized(values: np.ndarray) -> np.ndarray:
    return values / (values @ np.ones(values.shape[1]))[:, None]


def _odds(scores: np.ndarray, possible: np.ndarray) -> np.ndarray:
    """Scores at one contrast. In many dimensions, harmonic scores are all but constant."""
    roots = np.sqrt(_normalized(scores))
    roots -= (roots @ np.ones(roots.shape[1]))[:, None] / roots.shape[1]
    roots /= _TEMPERATURE * max(np.sqrt(np.mean(roots**2)), 1e-6)
    return np.exp(np.clip(roots, -200, 200, out=roots), out=roots) * possible


def _normalized_cut(weights: sparse.csr_array, shares: np.ndarray) -> float:
    """The sum over the predicted classes of the share of their edge weight that leaves them."""
    winners = shares.argmax(axis=1).astype(np.int32)
    owners = np.repeat(winners, np.diff(weights.indptr))
    leaving = owners != winners[weights.indices]
    cuts = np.bincount(owners[leaving], weights.data[leaving], shares.shape[1])
    volumes = np.bincount(winners, degrees_of(weights), shares.shape[1])
    return float(np.divide(cuts, volumes, out=np.ones(len(cuts)), where=volumes > 0).sum())


def _smoothed(problem: Problem, shares: np.ndarray, possible: np.ndarray) -> np.ndarray | None:
    """Shares averaged over short walks; None if that overturns much, so classes are no clusters."""
    degrees = degrees_of(problem.weights)

    def walk(block: slice) -> sparse.coo_array:
        rows = problem.weights[block]
        chances = rows.data * np.repeat(0.75 / degrees[block], np.diff(rows.indptr))
        rows.data = chances.astype(np.float32)
        return by_column(rows)

    def step(last: np.ndarray, place: int) -> np.ndarray:
        return walks[place] @ last + 0.25 * last[blocks[place]]

    blocks, smoothed = strip_blocks(len(shares)), shares.astype(np.float32)
    with problem.runner.pool(len(blocks)) as mapped:
        walks = mapped(walk, blocks)
        for _ in range(_SMOOTHING_STEPS):
            smoothed = np.concatenate(mapped(partial(step, smoothed), range(len(blocks))))
    smoothed = _normalized(smoothed * possible)
    before, n_classes = shares.argmax(axis=1), shares.shape[1]
    changes = np.bincount(before, smoothed.argmax(axis=1) != before, n_classes)
    overturned = changes / np.maximum(np.bincount(before, minlength=n_classes), 1)
    return smoothed if overturned.mean() < _MOST_OVERTURNED else None


COARSE_NODES = 600  # A dense solve of this size takes milliseconds.
_MOST_TRIALS = 300  # Gives an accuracy to about three points.
_SAMPLE_ROWS = 4000  # Gives the mean confidence to under a point.

# The uncalibrated confidence counts as this many trials, which steadies a count of few labels.
_PRIOR_TRIALS = 10


def leave_one_out(
    problem: Problem, groups: np.ndarray, predicted: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Whether each label is recovered from the others, for a sample of the labels.

    A label that is alone in its class cannot be recovered, and is not tried.
    """
    codes, n_classes = problem.labels.codes, len(prior)
    labeled = np.flatnonzero(problem.labels.labeled)
    trials = labeled[np.bincount(codes[labeled])[codes[labeled]] > 1]
    trials = trials[sample_rows(len(trials), _MOST_TRIALS)]

    # A group that straddled two classes would be a short cut that the graph does not have.
    keys = groups.astype(np.int64) * n_classes + predicted
    _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    # With many classes that makes many groups; the smallest then join others of their class.
    small = np.argsort(np.argsort(-sizes, kind="stable"))[groups] >= 2 * COARSE_NODES
    groups = np.unique(np.where(small, -1 - predicted, groups), return_inverse=True)[1]
    conductance, own_mass = conductances(problem.weights, groups, trials, codes, problem.runner)
    classes = np.eye(n_classes)[np.concatenate([codes[trials], np.arange(n_classes)])]
    votes = conductance @ classes
    tried = votes.any(axis=1)
    votes[tried] /= votes[tried].sum(axis=1, keepdims=True)
    # Without the trial's label, its mass goes to the classes that would take its place.
    mass = own_mass @ classes + own_mass[: len(trials), None] * (votes - classes[: len(trials)])
    guesses = (votes * np.sqrt(prior) / np.maximum(mass, 1e-12)).argmax(axis=1)
    return (guesses == codes[trials])[tried]


def calibrate(
    problem: Problem, groups: np.ndarray, shares: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, float]:
    """Raise shares to the power at which mean confidence is the expected accuracy; return both."""
    free = np.flatnonzero(~problem.labels.labeled)
    sample = shares[free[sample_rows(len(free), _SAMPLE_ROWS)]]
    sample = sample / sample.max(axis=1, keepdims=True)

    def confidence(power: float) -> float:
        return float(np.mean(1 / (sample**power).sum(axis=1)))

    hits = leave_one_out(problem, groups, shares.argmax(axis=1), prior)
    expected = (hits.sum() + _PRIOR_TRIALS * confidence(1)) / (len(hits) + _PRIOR_TRIALS)
    lowest, highest = 0.05, 3.0
    expected = float(np.clip(expected, confidence(lowest), confidence(highest)))
    power = optimize.brentq(lambda power: confidence(power) - expected, lowest, highest, xtol=1e-9)
    calibrated = shares**power
    return calibrated / calibrated.sum(axis=1, keepdims=True), expected
