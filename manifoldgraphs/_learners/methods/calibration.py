"""Set the confidence of predictions by how well the labels predict each other."""

import numpy as np
from scipy import optimize

from ..._graph.space import sample_rows
from ..held_out import conductances
from ..learner import Problem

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
