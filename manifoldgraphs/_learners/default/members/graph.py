"""The harmonic solution. For classes it is balanced, unless they look uneven."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import expit

from ...._graph.fitted import FittedGraph
from ...._graph.space import sample_rows
from ...._inputs.labels import UNLABELED, Labels
from ...coarsen import coarsen
from ...held_out import conductances
from ...learner import Problem
from ...methods.diffusion import HarmonicRegression
from ...methods.priors import class_offsets, is_estimated, shares_and_trust
from ...systems import degrees_of, harmonic, reach_of
from ...walk import crossing, walk_of
from ..member import GAIN, Fit, Member, Queries, Training

# Of the solve, with up to ten classes and with seventy or more. Among many classes the scores
# differ widely, and each class costs a solve.
_TOLERANCES = (10, 70), (2e-3, 5e-3)
_CLASS_ROWS = 20_000  # Enough for a mean over each class.
_COARSE_NODES = 1200  # In the dense solve that holds labels out.
_LARGE_CELLS = 2**16  # Of the scores. Past this, single precision saves much time.
_BINS = 16  # Of the targets that are not held out: each bin counts as one node.

_TEMPERATURE = 0.4  # In deviations of the scores: sharp, yet soft enough for balancing to move.
_CUT_OFF = 1e-4  # A harmonic score below this means that the class has next to no way to the node.
_FAINTEST = 1e-6
_LOUDEST = 50.0  # A logit that is certain already.

# Balancing is half given up where the plain scores do this much better, in logarithms.
_CLEARLY_BETTER = 0.35
_DOUBT = 0.08


@dataclass(frozen=True, eq=False)
class Reading:
    """Harmonic scores as logits. In many dimensions they are all but constant, hence the `gain`."""

    masses: np.ndarray
    gain: float = 1.0
    offsets: np.ndarray | float = 0.0

    @classmethod
    def fit(cls, scores: np.ndarray, masses: np.ndarray) -> "Reading":
        """With the gain that brings these scores to a standard contrast."""
        contrast = np.sqrt(np.mean(_roots(scores, masses) ** 2))
        return cls(masses, 1 / (_TEMPERATURE * max(float(contrast), 1e-6)))

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """One row a node."""
        logits = _roots(scores, self.masses)
        logits *= self.gain
        np.minimum(logits, _LOUDEST, out=logits)
        if scores.min() < _CUT_OFF:
            ways = np.clip(scores / _CUT_OFF, _FAINTEST, 1)
            logits += np.log(ways, out=ways)
        logits += self.offsets
        return logits


@dataclass(frozen=True, eq=False)
class Readings:
    """Two readings of the harmonic scores, mixed by the degree of `balance`.

    With few labels the plain scores mostly tell which labels are central, and balancing mends
    that. But where classes differ much in size, it hands large classes' rows to small ones.
    """

    balanced: Reading
    plain: Reading
    balance: float = 1.0

    @classmethod
    def fit(cls, scores: np.ndarray, shares: np.ndarray, trust: float) -> "Readings":
        """Balanced towards `shares`, on the scores of some unlabelled nodes."""
        reading = Reading.fit(scores, np.maximum(scores.mean(axis=0, dtype=np.float64), 1e-12))
        offsets = class_offsets(reading.logits(scores), shares, trust)
        return cls(replace(reading, offsets=offsets), Reading.fit(scores, np.ones(len(shares))))

    def judged(self, scores: np.ndarray, walk: sparse.csr_array) -> "Readings":
        """Balanced as far as that cuts no more edges."""
        cuts = (
            crossing(walk, r.logits(scores).argmax(axis=1)) for r in (self.balanced, self.plain)
        )
        faults = [np.log(cut).mean() for cut in cuts]
        balance = expit((_CLEARLY_BETTER - faults[0] + faults[1]) / _DOUBT)
        return replace(self, balance=round(float(balance), 2))

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """One row a node."""
        if self.balance == 1:
            return self.balanced.logits(scores)
        balanced = self.balance * self.balanced.logits(scores)
        return balanced + (1 - self.balance) * self.plain.logits(scores)

    def held_out(
        self, conductance: np.ndarray, masses: np.ndarray, codes: np.ndarray
    ) -> np.ndarray:
        """The logits at each held-out node, from its `conductances` and `codes`."""
        n_held, n_classes = len(codes), len(self.plain.masses)
        classes = np.eye(n_classes)[np.concatenate([codes, np.arange(n_classes)])]
        votes = conductance @ classes
        votes[~votes.any(axis=1)] = 1
        votes /= votes.sum(axis=1, keepdims=True)
        # Without the node's label, its mass goes to the classes that would take its place.
        moved = masses[:n_held, None] * (votes - classes[:n_held])
        masses = np.maximum(masses @ classes + moved, 1e-9)
        return replace(self, balanced=replace(self.balanced, masses=masses)).logits(votes)


def _roots(scores: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """The centred square roots of each row's shares, once every class has the same mass."""
    roots, ones = scores / masses.astype(scores.dtype), np.ones(scores.shape[1], scores.dtype)
    roots /= (roots @ ones)[:, None]
    np.sqrt(roots, out=roots)
    roots -= (roots @ ones)[:, None] / len(ones)
    return roots


@dataclass(frozen=True, eq=False)
class GraphMember(Member):
    """Each node's `harmonic` values, and for classes the `readings` of those."""

    harmonic: np.ndarray
    readings: Readings | None = None

    @classmethod
    def fit(cls, training: Training) -> Iterator[Fit]:
        yield (_fit_classes if isinstance(training.labels, Labels) else _fit_targets)(training)

    def scores(self, queries: Queries) -> np.ndarray:
        values = queries.means(self.harmonic)
        return values if self.readings is None else self.readings.logits(values) / GAIN


def _fit_classes(training: Training) -> Fit:
    graph, labels, runner = training.graph, training.labels, training.runner
    labeled, n_classes = labels.labeled, len(labels.classes)
    problem, reached = Problem.of(graph, labels, runner)
    dtype = np.float32 if len(labeled) * n_classes > _LARGE_CELLS else np.float64
    scores, given = np.full((len(labeled), n_classes), 1 / n_classes, dtype), labels.subset(labeled)
    tolerance = float(np.interp(n_classes, *_TOLERANCES))
    scores[reached] = harmonic(
        problem.weights, labeled[reached], given.as_matrix(), runner, tolerance
    )
    follows = reach_of(graph, labeled)[1]
    scores[list(follows)] = scores[list(follows.values())]

    counted, walk = reached & ~labeled, graph.derived(walk_of)
    estimates = is_estimated(training.class_prior)
    if estimates:  # A part that only one class can enter must not count against it.
        counted &= np.count_nonzero(scores, axis=1) > 1
    rows = np.flatnonzero(counted if counted.any() else reached)
    sample = scores[rows[sample_rows(len(rows), _CLASS_ROWS)]]
    readings = Readings.fit(sample, *shares_and_trust(training.class_prior, labels))
    if estimates and counted.any():
        readings = readings.judged(scores, walk)
    elif estimates:
        readings = replace(readings, balance=0.0)
    logits = readings.logits(scores)
    if graph.index is None:
        logits[~reached] = 0

    groups, held = graph.derived(_coarse_groups), training.held
    found = conductances(graph.adjacency, groups, held, labels.codes, runner, counted)
    held_out = readings.held_out(*found, labels.codes[held])
    member = GraphMember(graph.copy_means(scores), readings)
    return Fit("graph", member, logits / GAIN, held_out / GAIN, 2.0, {"balance": readings.balance})


def _fit_targets(training: Training) -> Fit:
    graph, labels, held, targets = training.graph, training.labels, training.held, training.targets
    found = HarmonicRegression(runner=training.runner).fit(graph, labels)
    values = np.where(found.reached[:, None], (found.values - training.centre) / training.span, 0)
    follows = reach_of(graph, labels.labeled)[1]
    values[list(follows)] = values[list(follows.values())]

    codes = np.full(len(values), UNLABELED)
    codes[training.labeled] = bins = np.argsort(np.lexsort(targets.T)) * _BINS // len(targets)
    members = np.eye(bins.max() + 1)[bins].T
    means = members @ targets / np.maximum(members.sum(axis=1, keepdims=True), 1)
    groups = graph.derived(_coarse_groups)
    conductance = conductances(graph.adjacency, groups, held, codes, training.runner)[0]
    totals = conductance.sum(axis=1, keepdims=True)
    votes = conductance @ np.vstack([targets[np.searchsorted(training.labeled, held)], means])
    member = GraphMember(graph.copy_means(values))
    return Fit("graph", member, values, votes / np.where(totals > 0, totals, 1), 1.0)


def _coarse_groups(graph: FittedGraph) -> np.ndarray:
    weights, groups = graph.adjacency, np.arange(len(graph.nodes))
    for level in coarsen(weights, degrees_of(weights), _COARSE_NODES, graph.runner):
        groups = level.groups[groups]
    return groups
