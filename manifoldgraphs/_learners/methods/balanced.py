"""The balanced method: spread, balance, smooth and calibrate. docs/default.md gives the reasons."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from ..._graph.space import sample_rows
from ..._utils.blocks import one_blas_thread
from ..coarsen import coarsen, coarsest_groups, nested_order, permuted
from ..conjugate import Strip, strip_blocks
from ..held_out import conductances
from ..learner import Problem
from ..systems import component_means, degrees_of, harmonic
from .method import Method, Solution
from .priors import Prior, class_factors, is_estimated, shares_and_trust

_TOLERANCE = 1e-4  # The later steps blur anything finer in the harmonic solution.
_CUT_OFF = 1e-4  # A harmonic score below this means that the class has next to no way to the node.

_TEMPERATURE = 0.4  # In deviations of the scores: sharp, yet soft enough for balancing to move.
_BALANCE_ROWS = 20_000  # So many rows give each class's mass to under a point.

# Less balancing must cut this many times less weight, and leave each class this much of its share.
_CLEARLY_BETTER = 1.5
_SMALLEST_CLASS = 0.1

_SMOOTHING_STEPS = 20  # So many steps leave a stray label's neighbourhood.
_STAYING = 0.25  # The walk stays put with this chance, so that it cannot oscillate.
_MOST_OVERTURNED = 0.05  # Removing islands changes few answers. More means that classes blur.

_COARSE_NODES = 600  # A dense solve of this size takes milliseconds.
_MOST_TRIALS = 300  # So many held-out labels give the accuracy to about three points.
_CONFIDENCE_ROWS = 4000  # So many rows give the mean confidence to under a point.
_PRIOR_TRIALS = 10  # The raw confidence counts as so many trials, which steadies a few labels.


class Balanced(Method):
    """The harmonic solution, with the classes' masses evened out."""

    def solve(self, problem: Problem) -> Solution:
        weights = problem.weights
        n_nodes = weights.shape[0]
        levels = coarsen(weights, degrees_of(weights), _COARSE_NODES, problem.runner)
        groups = coarsest_groups(levels, n_nodes)
        order = nested_order(levels, n_nodes, problem.runner)
        del levels

        # Smoothing takes many products, which are faster with neighbours side by side in memory.
        ordered = Problem(
            permuted(weights, order),
            problem.labels.subset(order),
            problem.components[order],
            problem.runner,
        )
        solution = self._solve_in_order(ordered, groups[order])
        shares = solution.shares[np.argsort(order)]
        return Solution(shares, shares, solution.choices)

    def class_weights(self, problem: Problem, solution: Solution) -> np.ndarray:
        return np.ones(solution.scores.shape[1])  # The prior is in the balancing already.

    def _solve_in_order(self, problem: Problem, groups: np.ndarray) -> Solution:
        labels = problem.labels
        labeled = labels.labeled
        given = labels.as_matrix()
        prior = shares_and_trust(self.class_prior, labels)
        named_shares = dict(zip(labels.classes.tolist(), prior.shares.tolist(), strict=True))
        choices: dict[str, object] = {"class_shares": named_shares}

        scores = harmonic(problem.weights, labeled, given[labeled], problem.runner, _TOLERANCE)
        if labeled.all() or len(labels.classes) == 1:
            return Solution(scores, scores, choices)

        # No later step may give a node to a class that has hardly any way to it.
        access = np.clip(scores / _CUT_OFF, 1e-6, 1)
        access *= component_means(given, problem.components, labeled) > 0

        with one_blas_thread():
            balanced = _balance(problem, scores, access, prior, is_estimated(self.class_prior))
        shares = balanced.shares
        choices["balance"] = balanced.degree

        smoothed = _normalized(_smooth(problem, shares) * access)
        keeps_smoothing = _overturned(shares, smoothed) < _MOST_OVERTURNED
        choices["smoothed"] = keeps_smoothing
        if keeps_smoothing:
            shares = smoothed

        with one_blas_thread():
            hits = leave_one_out(problem, groups, shares.argmax(axis=1), prior.shares)
            shares, choices["expected_accuracy"] = _calibrate(shares, ~labeled, hits)
        return Solution(shares, shares, choices)


class _Balancing(NamedTuple):
    """The classes' shares at each node, and how fully their masses were evened out, up to 1."""

    shares: np.ndarray
    degree: float


def _balance(
    problem: Problem, scores: np.ndarray, access: np.ndarray, prior: Prior, is_guess: bool
) -> _Balancing:
    """Move the classes towards their prior sizes."""
    counted = ~problem.labels.labeled
    if is_guess:
        # A part that only one class can enter must not count against that class elsewhere.
        counted &= np.count_nonzero(access, axis=1) > 1
    if not counted.any():
        return _Balancing(_normalized(_odds(scores) * access), 0.0)

    masses = np.maximum(scores[counted].mean(axis=0), 1e-12)
    odds = _odds(scores / masses) * access
    sample = np.flatnonzero(counted)[sample_rows(counted.sum(), _BALANCE_ROWS)]
    factors = class_factors(odds[sample], prior.shares, prior.trust)
    best = _Balancing(_normalized(odds * factors), 1.0)
    if not is_guess:
        return best

    # A prior that is only a guess yields to a clear gap between classes of other sizes.
    cut_to_beat = _normalized_cut(problem.weights, best.shares) / _CLEARLY_BETTER
    for degree in 0.5, 0.0:
        odds = _odds(scores / masses**degree) * access
        shares = _normalized(odds * prior.shares**degree)
        sizes = np.bincount(shares.argmax(axis=1), minlength=len(masses)) / len(shares)
        if (sizes < _SMALLEST_CLASS * prior.shares).any():
            continue
        cut = _normalized_cut(problem.weights, shares)
        if cut < cut_to_beat:
            best = _Balancing(shares, degree)
            cut_to_beat = cut
    return best


def _row_sums(values: np.ndarray) -> np.ndarray:
    """The sums as a column. Over a few columns, a product is much faster than ``sum``."""
    return (values @ np.ones(values.shape[1]))[:, None]


def _normalized(values: np.ndarray) -> np.ndarray:
    return values / _row_sums(values)


def _odds(scores: np.ndarray) -> np.ndarray:
    """Scores at a standard contrast. In many dimensions, harmonic scores are all but constant."""
    logits = np.sqrt(_normalized(scores))
    logits -= _row_sums(logits) / logits.shape[1]
    deviation = np.sqrt(np.mean(logits**2))
    logits /= _TEMPERATURE * max(deviation, 1e-6)
    np.clip(logits, -200, 200, out=logits)
    return np.exp(logits, out=logits)


def _normalized_cut(weights: sparse.csr_array, shares: np.ndarray) -> float:
    """The sum over the predicted classes of the share of their edge weight that leaves them."""
    n_classes = shares.shape[1]
    predicted = shares.argmax(axis=1).astype(np.int32)
    edge_classes = np.repeat(predicted, np.diff(weights.indptr))
    leaving = edge_classes != predicted[weights.indices]
    cuts = np.bincount(edge_classes[leaving], weights.data[leaving], n_classes)
    volumes = np.bincount(predicted, degrees_of(weights), n_classes)
    return float(np.divide(cuts, volumes, out=np.ones(n_classes), where=volumes > 0).sum())


def _smooth(problem: Problem, shares: np.ndarray) -> np.ndarray:
    """The shares, averaged over a short lazy random walk from each node."""
    degrees = degrees_of(problem.weights)

    def transitions(block: slice) -> Strip:
        rows = problem.weights[block]
        scales = np.repeat((1 - _STAYING) / degrees[block], np.diff(rows.indptr))
        rows.data = (rows.data * scales).astype(np.float32)
        return Strip.of(block, rows)

    def step(values: np.ndarray, strip: Strip) -> np.ndarray:
        return strip.rows @ values + _STAYING * values[strip.block]

    blocks = strip_blocks(len(shares))
    smoothed = shares.astype(np.float32)
    with problem.runner.pool(len(blocks)) as mapped:
        strips = mapped(transitions, blocks)
        for _ in range(_SMOOTHING_STEPS):
            smoothed = np.concatenate(mapped(partial(step, smoothed), strips))
    return smoothed


def _overturned(before: np.ndarray, after: np.ndarray) -> float:
    """The share of a class's nodes that go to another class, as a mean over the classes."""
    n_classes = before.shape[1]
    predicted = before.argmax(axis=1)
    changed = after.argmax(axis=1) != predicted
    losses = np.bincount(predicted, changed, n_classes)
    sizes = np.bincount(predicted, minlength=n_classes)
    return float(np.mean(losses / np.maximum(sizes, 1)))


def leave_one_out(
    problem: Problem, groups: np.ndarray, predicted: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Whether each label is recovered from the others, for a sample of the labels.

    The solve is on the graph of the nodes' `groups`. A label that is alone in its class cannot be
    recovered, and is not tried.
    """
    codes = problem.labels.codes
    n_classes = len(prior)
    labeled = np.flatnonzero(problem.labels.labeled)
    class_counts = np.bincount(codes[labeled])
    trials = labeled[class_counts[codes[labeled]] > 1]
    trials = trials[sample_rows(len(trials), _MOST_TRIALS)]

    groups = _split_by_class(groups, predicted, n_classes)
    conductance, label_masses = conductances(problem.weights, groups, trials, codes, problem.runner)

    # The columns of the conductance are the trials, and then each class's other labels as one.
    classes = np.eye(n_classes)[np.concatenate([codes[trials], np.arange(n_classes)])]
    votes = conductance @ classes
    is_connected = votes.any(axis=1)
    votes[is_connected] /= votes[is_connected].sum(axis=1, keepdims=True)

    # Without the trial's label, its mass goes to the classes that would take its place.
    moved = label_masses[: len(trials), None] * (votes - classes[: len(trials)])
    class_masses = np.maximum(label_masses @ classes + moved, 1e-12)
    guesses = (votes * np.sqrt(prior) / class_masses).argmax(axis=1)
    return (guesses == codes[trials])[is_connected]


def _split_by_class(groups: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """Cut each group that straddles two classes, as it is a short cut that the graph lacks."""
    keys = groups.astype(np.int64) * n_classes + predicted
    _, parts, sizes = np.unique(keys, return_inverse=True, return_counts=True)

    # Many classes make too many parts. The smallest then join the others of their class.
    size_ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    is_small = size_ranks[parts] >= 2 * _COARSE_NODES
    keys = np.where(is_small, -1 - predicted, parts)
    _, parts = np.unique(keys, return_inverse=True)
    return parts


def _calibrate(
    shares: np.ndarray, unlabeled: np.ndarray, hits: np.ndarray
) -> tuple[np.ndarray, float]:
    """Raise shares to the power at which mean confidence is the expected accuracy; return both."""
    nodes = np.flatnonzero(unlabeled)
    sample = shares[nodes[sample_rows(len(nodes), _CONFIDENCE_ROWS)]]
    relative = sample / sample.max(axis=1, keepdims=True)

    def confidence(power: float) -> float:
        return float(np.mean(1 / (relative**power).sum(axis=1)))

    flattest = 0.05
    sharpest = 3.0
    accuracy = (hits.sum() + _PRIOR_TRIALS * confidence(1)) / (len(hits) + _PRIOR_TRIALS)
    accuracy = float(np.clip(accuracy, confidence(flattest), confidence(sharpest)))
    power = optimize.brentq(lambda p: confidence(p) - accuracy, flattest, sharpest, xtol=1e-9)
    calibrated = shares**power
    return calibrated / calibrated.sum(axis=1, keepdims=True), accuracy
