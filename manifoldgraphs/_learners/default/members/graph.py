"""The harmonic solution. For classes it is balanced, unless they look uneven."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import expit

from ...._graph.fitted import FittedGraph
from ...._graph.space import sample_rows
from ...._inputs.labels import UNLABELED, Labels, Targets
from ...coarsen import coarsen
from ...coordinates import crossing_rates, walk_of
from ...held_out import Conductances, conductances
from ...learner import Problem
from ...methods.diffusion import HarmonicRegression
from ...methods.priors import class_offsets, is_estimated, shares_and_trust
from ...systems import degrees_of, harmonic, reach_of
from ..member import CLASS_ROWS, GAIN, Fit, Member, Queries, Training

# Among many classes the scores differ widely and each class costs a solve, so that may be rougher.
_CLASS_COUNTS = (10, 70)
_TOLERANCES = (2e-3, 5e-3)

_COARSE_NODES = 1200  # The dense solve that holds labels out has this many.
_LARGE_CELLS = 2**16  # With more scores, single precision saves much time.
_BINS = 16  # The targets that are not held out are binned, and each bin counts as one node.

_TEMPERATURE = 0.4  # In deviations of the scores: sharp, yet soft enough for balancing to move.
_CUT_OFF = 1e-4  # A harmonic score below this means that the class has next to no way to the node.
_LEAST_ODDS = 1e-6  # Even such a class keeps these odds.
_MOST_LOGIT = 50.0

# Balancing is half given up where the plain scores do this much better, in logarithms.
_CLEARLY_BETTER = 0.35
_STEP_WIDTH = 0.08


@dataclass(frozen=True, eq=False)
class Scaling:
    """Turns harmonic scores into logits, after dividing each class by its mass.

    In many dimensions the scores are all but constant, so a `gain` restores their contrast.
    """

    masses: np.ndarray
    gain: float
    offsets: np.ndarray | float = 0.0

    @classmethod
    def fit(cls, scores: np.ndarray, masses: np.ndarray) -> "Scaling":
        """With the gain that brings these scores to a standard contrast."""
        contrast = float(np.sqrt(np.mean(_centred_roots(scores, masses) ** 2)))
        return cls(masses, gain=1 / (_TEMPERATURE * max(contrast, 1e-6)))

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """One row a node."""
        logits = _centred_roots(scores, self.masses)
        logits *= self.gain
        np.minimum(logits, _MOST_LOGIT, out=logits)
        if scores.min() < _CUT_OFF:
            odds = np.clip(scores / _CUT_OFF, _LEAST_ODDS, 1)
            logits += np.log(odds, out=odds)
        logits += self.offsets
        return logits


def _centred_roots(scores: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """The centred square roots of each row's shares, once every class has the same mass."""
    ones = np.ones(scores.shape[1], scores.dtype)  # A product sums short rows faster than `sum`.
    roots = scores / masses.astype(scores.dtype)
    roots /= (roots @ ones)[:, None]
    np.sqrt(roots, out=roots)
    roots -= (roots @ ones)[:, None] / len(ones)
    return roots


@dataclass(frozen=True, eq=False)
class Balancing:
    """The logits with balanced classes and the plain ones, mixed by a `degree` from 0 to 1.

    With few labels the plain scores mostly tell which labels are central, and balancing mends
    that. But where classes differ much in size, it hands large classes' rows to small ones.
    """

    balanced: Scaling
    plain: Scaling
    degree: float = 1.0

    @classmethod
    def fit(cls, scores: np.ndarray, shares: np.ndarray, trust: float) -> "Balancing":
        """Fully balanced towards `shares`, on the scores of some unlabelled nodes."""
        masses = np.maximum(scores.mean(axis=0, dtype=np.float64), 1e-12)
        balanced = Scaling.fit(scores, masses)
        offsets = class_offsets(balanced.logits(scores), shares, trust)
        plain = Scaling.fit(scores, np.ones(len(shares)))
        return cls(replace(balanced, offsets=offsets), plain)

    def best_degree(self, scores: np.ndarray, walk: sparse.csr_array) -> float:
        """Near 1, unless the balanced classes cut clearly more edges than the plain ones."""

        def log_cut(scaling: Scaling) -> float:
            winners = scaling.logits(scores).argmax(axis=1)
            return np.log(crossing_rates(walk, winners)).mean()

        excess = log_cut(self.balanced) - log_cut(self.plain)
        return round(float(expit((_CLEARLY_BETTER - excess) / _STEP_WIDTH)), 2)

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """One row a node."""
        balanced = self.balanced.logits(scores)
        if self.degree == 1:
            return balanced
        return self.degree * balanced + (1 - self.degree) * self.plain.logits(scores)

    def held_out(self, found: Conductances, codes: np.ndarray) -> np.ndarray:
        """The logits at the held-out nodes, whose classes are `codes`."""
        n_classes = len(self.plain.masses)
        own_classes = np.eye(n_classes)[codes]
        classes = np.vstack([own_classes, np.eye(n_classes)])
        scores = found.to_labels @ classes
        scores[~scores.any(axis=1)] = 1
        scores /= scores.sum(axis=1, keepdims=True)

        # Without the node's label, its mass goes to the classes that would take its place.
        moved = found.masses[: len(codes), None] * (scores - own_classes)
        masses = np.maximum(found.masses @ classes + moved, 1e-9)
        return replace(self, balanced=replace(self.balanced, masses=masses)).logits(scores)


@dataclass(frozen=True, eq=False)
class GraphMember(Member):
    """Each node's `harmonic` values, and for classes their `balancing`."""

    harmonic: np.ndarray
    balancing: Balancing | None = None

    order = 3

    @classmethod
    def fit(cls, training: Training) -> Iterator[Fit]:
        if isinstance(training.labels, Labels):
            yield _fit_classes(training, training.labels)
        else:
            yield _fit_targets(training, training.labels)

    def scores(self, queries: Queries) -> np.ndarray:
        values = queries.means(self.harmonic)
        if self.balancing is None:
            return values
        return self.balancing.logits(values) / GAIN


def _fit_classes(training: Training, labels: Labels) -> Fit:
    graph = training.graph
    n_classes = len(labels.classes)
    problem, reached = Problem.of(graph, labels, training.runner)
    given = labels.subset(training.labeled).as_matrix()
    tolerance = float(np.interp(n_classes, _CLASS_COUNTS, _TOLERANCES))
    dtype = np.float32 if len(reached) * n_classes > _LARGE_CELLS else np.float64
    scores = np.full((len(reached), n_classes), 1 / n_classes, dtype)
    scores[reached] = harmonic(
        problem.weights, problem.labels.labeled, given, training.runner, tolerance
    )
    _copy_to_unreached(training, scores)

    # These nodes count towards the classes' masses.
    counted = reached & ~labels.labeled
    if is_estimated(training.class_prior):
        # A part that only one class can enter must not count against that class elsewhere.
        counted &= np.count_nonzero(scores, axis=1) > 1
    rows = np.flatnonzero(counted if counted.any() else reached)
    sample = scores[rows[sample_rows(len(rows), CLASS_ROWS)]]
    shares, trust = shares_and_trust(training.class_prior, labels)
    balancing = Balancing.fit(sample, shares, trust)
    if is_estimated(training.class_prior):
        degree = balancing.best_degree(scores, graph.derived(walk_of)) if counted.any() else 0.0
        balancing = replace(balancing, degree=degree)

    logits = balancing.logits(scores)
    if graph.index is None:
        logits[~reached] = 0
    found = _conductances(training, labels.codes, counted)
    held_out = balancing.held_out(found, labels.codes[training.held])
    member = GraphMember(scores, balancing)
    choices: dict[str, object] = {"balance": balancing.degree}
    return Fit("graph", member, logits / GAIN, held_out / GAIN, weight=2.0, choices=choices)


def _fit_targets(training: Training, labels: Targets) -> Fit:
    solved = HarmonicRegression(runner=training.runner).fit(training.graph, labels)
    values = (solved.values - training.centre) / training.span
    values[~solved.reached] = 0
    _copy_to_unreached(training, values)

    targets = training.targets
    ranks = np.argsort(np.lexsort(targets.T))
    bins = ranks * _BINS // len(targets)
    members = np.eye(bins.max() + 1)[bins].T
    bin_means = members @ targets / np.maximum(members.sum(axis=1, keepdims=True), 1)
    codes = np.full(len(values), UNLABELED)
    codes[training.labeled] = bins

    weights = _conductances(training, codes).to_labels
    totals = weights.sum(axis=1, keepdims=True)
    held_out = weights @ np.vstack([training.targets_at(training.held), bin_means])
    held_out /= np.where(totals > 0, totals, 1)
    return Fit("graph", GraphMember(values), values, held_out, weight=1.0)


def _copy_to_unreached(training: Training, values: np.ndarray) -> None:
    """Give each row that no label reaches the values of the nearest row that one does."""
    _, follows = reach_of(training.graph, training.labels.labeled)
    values[list(follows)] = values[list(follows.values())]


def _conductances(
    training: Training, codes: np.ndarray, counted: np.ndarray | None = None
) -> Conductances:
    graph = training.graph
    groups = graph.derived(coarse_groups)
    return conductances(graph.adjacency, groups, training.held, codes, training.runner, counted)


def coarse_groups(graph: FittedGraph) -> np.ndarray:
    """Each node's group in a small version of the graph. Call it through ``graph.derived``."""
    weights = graph.adjacency
    groups = np.arange(len(graph.nodes))
    for level in coarsen(weights, degrees_of(weights), _COARSE_NODES, graph.runner):
        groups = level.groups[groups]
    return groups
