"""Propose decision sets at several scales, and weigh the evidence for them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

from ..._graph.fitted import FittedGraph
from ..._graph.hellinger import HellingerAffinity
from ..._inputs.features import Matrix, take_rows
from ..._utils.blocks import one_blas_thread
from .bounds import SizeBounds
from .decision_sets import absorb_unlabeled, as_shares, move_strays, one_hot, spectral_cuts
from .kernel_ridge import GaussianKernel, as_probabilities, tune, typical_square, within_reach
from .patches import AtlasProcess, find_atlas

_FEWEST_TO_REGRESS = 3  # Leaving one of two out leaves nothing to fit.


def is_constant(model: Any) -> bool:
    """Whether a set's model ignores its rows."""
    return isinstance(model, DummyClassifier | DummyRegressor)


def losses(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each row's absolute error if there is one column, or else 1 where its class is wrong."""
    if targets.shape[1] == 1:
        return abs(outputs - targets)[:, 0]
    return 1.0 * (outputs.argmax(axis=1) != targets.argmax(axis=1))


@dataclass(frozen=True)
class Task:
    """What is learnt, and by what. `classes` is None for regression.

    Targets and outputs are matrices: one column a class, or a single one of real values.
    """

    estimator: Any
    classes: np.ndarray | None
    seed: int

    def fit(self, X: Any, targets: np.ndarray) -> Any:
        """A fitted clone, or a constant if the rows are too few or of one class."""
        if self.classes is None:
            too_little = len(targets) < _FEWEST_TO_REGRESS
        else:
            too_little = int(targets.any(axis=0).sum()) < 2
        if too_little:
            return self.fit_constant(X, targets)
        model = clone(self.estimator)
        unseeded = [
            name
            for name, value in model.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        model.set_params(**dict.fromkeys(unseeded, self.seed))
        return model.fit(X, self._as_y(targets))

    def fit_constant(self, X: Any, targets: np.ndarray) -> Any:
        """A model of the mean target, or of the classes' shares."""
        model = DummyRegressor() if self.classes is None else DummyClassifier()
        return model.fit(X, self._as_y(targets))

    def fit_part(self, X: Any, targets: np.ndarray, refusals: list[str]) -> Any:
        """Like `fit`, but a constant if the estimator refuses so few rows; `refusals` says why."""
        try:
            model = self.fit(X, targets)
            model.predict(take_rows(X, np.arange(1)))  # Nearest neighbours refuse only here.
        except ValueError as error:
            refusals.append(str(error))
            return self.fit_constant(X, targets)
        return model

    def outputs(self, model: Any, X: Any) -> np.ndarray:
        """A model's predictions; for classes its probabilities, or else its votes."""
        if self.classes is None:
            return np.reshape(model.predict(X), (-1, 1))
        if not hasattr(model, "predict_proba"):
            return 1.0 * (np.reshape(model.predict(X), (-1, 1)) == self.classes)
        return model.predict_proba(X) @ (model.classes_[:, None] == self.classes)

    def fit_sets(
        self,
        X: Any,
        targets: np.ndarray,
        sets: np.ndarray,
        n_sets: int,
        overall: Any,
        refusals: list[str],
    ) -> list[Any]:
        """A model for each set; the `overall` one for a set that has no row, or all of them."""
        parts = (np.flatnonzero(sets == number) for number in range(n_sets))
        return [
            self.fit_part(take_rows(X, rows), targets[rows], refusals)
            if 0 < len(rows) < len(sets)
            else overall
            for rows in parts
        ]

    def mix(self, models: Sequence[Any], X: Any, memberships: np.ndarray) -> np.ndarray:
        """The sets' outputs, weighted by each row's memberships."""
        mixed = np.zeros((len(memberships), 1 if self.classes is None else len(self.classes)))
        for model, shares in zip(models, memberships.T, strict=True):
            rows = np.flatnonzero(shares)
            if len(rows):
                mixed[rows] += shares[rows, None] * self.outputs(model, take_rows(X, rows))
        return mixed

    def _as_y(self, targets: np.ndarray) -> np.ndarray:
        return targets[:, 0] if self.classes is None else self.classes[targets.argmax(axis=1)]


_SET_COUNTS = (2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 45, 64)  # Steps of about a root of 2.
_USUAL_MOST_SETS = 16  # Tried whatever the labels, as sets without one are merged.
_MOST_SETS_IF_LABELS_ALLOW = 32  # Each set costs an eigenvector.
_LABELS_PER_SET = 2.5  # The fewest on average that a learner can use.
_NODES_PER_SET = 25  # About one neighbourhood.
_FEWEST_NODES_PER_SET = 3  # Even where the classes ask for more sets.

# The ranking of splits.
_COST_PER_SET = 3  # Over the labels, as in an information criterion.
_MOST_COST_PER_SET = 0.05  # Or few labels could never afford a split.
_COST_OF_DISTORTION = 2  # Cutting an even cloud then costs half as much again.
_ERROR_FLOOR = 0.02  # Of the global error, so that the penalty decides among near-perfect splits.
_VALIDATED_SPLITS = 3  # Each costs a cross-validation.

# Moving a labelled node: see SplitRanker.reassign.
_MOST_MOVES = 10  # Each refits the sets.
_PLAUSIBLE_SHARE = 0.01  # A label may not overrule clear geometry.
_CLEARLY_BETTER = 2  # The other set must halve the error.

# The evidence that a split needs: see Validation.
_DISTORTIONS = (0.0, 0.1, 0.2)
_STANDARD_ERRORS = (-2.0, 0.0, 3.0)
_FOLDS = 10  # Few labels cannot spare a larger fold.
_FOLDS_IF_MANY_LABELS = 3  # Many can, and their fits are slow.
_MANY_LABELS = 300


@dataclass(frozen=True)
class Split:
    """Decision sets for the nodes of a fitted graph, which are some of its rows."""

    graph: FittedGraph
    nodes: np.ndarray
    sets: np.ndarray
    vote_weights: np.ndarray
    """The weight of each node's vote on the sets of other rows."""
    distortion: float
    left_out_shares: np.ndarray
    """For each node, the sets' shares according to the other nodes, as a new row would get."""

    @classmethod
    def whole(cls, graph: FittedGraph, nodes: np.ndarray) -> "Split":
        """All nodes in one set."""
        ones = np.ones(len(nodes))
        return cls(graph, nodes, np.zeros(len(nodes), np.intp), ones, 0.0, ones[:, None])

    @property
    def n_sets(self) -> int:
        """The number of sets."""
        return self.left_out_shares.shape[1]

    def at(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sets and left-out shares of some rows, which must be nodes."""
        positions = np.searchsorted(self.nodes, rows)
        return self.sets[positions], self.left_out_shares[positions]


def set_counts(n_nodes: int, n_labeled: int, n_classes: int) -> list[int]:
    """The numbers of sets to try."""
    affordable = max(_USUAL_MOST_SETS, min(n_labeled / _LABELS_PER_SET, _MOST_SETS_IF_LABELS_ALLOW))
    wanted = max(min(affordable, n_nodes / _NODES_PER_SET), 2 * n_classes, 4)
    most = min(wanted, n_labeled, n_nodes // _FEWEST_NODES_PER_SET)
    return [count for count in sorted({*_SET_COUNTS, n_classes}) if 2 <= count <= most]


def propose_splits(
    graph: FittedGraph,
    nodes: np.ndarray,
    bounds: Mapping[int, SizeBounds],
    labeled: np.ndarray,
    rng: np.random.RandomState,
    *,
    searching: bool,
    soft: bool,
) -> Iterator[Split]:
    """One split for each count of sets in `bounds`. A search may merge sets that have no label."""
    adjacency = graph.adjacency[nodes][:, nodes]
    responsibilities = adjacency
    if isinstance(graph.affinity, HellingerAffinity):
        responsibilities = graph.affinity._leave_one_out_edges(nodes)[:, nodes]
    for (sets, distortion), bound in spectral_cuts(adjacency, bounds, 3 if searching else 10, rng):
        vote_weights = np.ones(len(sets))
        if soft:
            sets, vote_weights = move_strays(sets, responsibilities, bound)
        if searching:
            sets = absorb_unlabeled(sets, adjacency, labeled[nodes])
        shares = as_shares(responsibilities @ (vote_weights[:, None] * one_hot(sets)))
        usable = shares.any(axis=1, keepdims=True) & soft
        yield Split(
            graph, nodes, sets, vote_weights, distortion, np.where(usable, shares, one_hot(sets))
        )


def split_by_class(whole: Split, known: np.ndarray, targets: np.ndarray) -> list[Split]:
    """One set a class, if the classes follow manifolds that meet; else no split.

    A few labels cannot rank blind cuts, but they can say which manifolds belong together.
    """
    atlas = whole.graph.derived(find_atlas)
    process = atlas and AtlasProcess.fit(atlas, known, targets[known])
    if not atlas or not process or not process.follows_manifolds:
        return []
    scores = process.predict(atlas.points, atlas.shares)
    left_out = as_probabilities(process.held_out(scores)[whole.nodes])
    sets = np.where(targets.any(axis=1, keepdims=True), targets, scores)[whole.nodes].argmax(axis=1)
    present, sets = np.unique(sets, return_inverse=True)
    return [replace(whole, sets=sets, left_out_shares=as_shares(left_out[:, present]))]


def _penalty(split: Split, n_labeled: int) -> float:
    """A factor on a split's error, for each set and for a cut that the graph does not bear out."""
    per_set = min(_COST_PER_SET / n_labeled, _MOST_COST_PER_SET)
    return math.exp(per_set * split.n_sets + _COST_OF_DISTORTION * split.distortion)


class SplitRanker:
    """Ranks splits by the leave-one-out error of kernel ridge regression, which is quick."""

    def __init__(self, X: Matrix, rows: np.ndarray, targets: np.ndarray) -> None:
        self._rows, self._targets = rows, targets
        with one_blas_thread():
            self._squares = GaussianKernel.on_sample(X[rows], len(rows), 1.0).squares(X[rows])
        self._known: dict[bytes, np.ndarray] = {}
        self._overall = np.zeros(targets.shape)
        self._overall = self._predictions(np.arange(len(rows)))

    def best(self, splits: Iterable[Split]) -> list[Split]:
        """The best few splits, best first, no two with the same count of sets."""
        best: dict[int, tuple[float, Split]] = {}
        for split in splits:
            cost = self.cost(split)
            if split.n_sets > 1 and cost < best.get(split.n_sets, (np.inf,))[0]:
                best[split.n_sets] = cost, split
        return [split for _, split in sorted(best.values(), key=itemgetter(0))[:_VALIDATED_SPLITS]]

    def cost(self, split: Split) -> float:
        """Lower is better. Errors are not squared, or a few rows at a crossing would decide."""
        sets, shares = split.at(self._rows)
        mixed = np.einsum("is,sic->ic", shares, self._by_set(sets, split.n_sets))
        error = self._error(mixed) + _ERROR_FLOOR * self._error(self._overall)
        return error * _penalty(split, len(sets))

    def reassign(self, split: Split) -> Split:
        """Let the labels decide the set of a labelled node that lies where two sets meet.

        One such node on the wrong side is an outlier that bends its whole set's learner.
        """
        sets, shares = split.at(self._rows)
        rows = np.arange(len(sets))
        for _ in range(_MOST_MOVES):
            errors = np.linalg.norm(self._by_set(sets, split.n_sets) - self._targets, axis=2).T
            own, rivals = errors[rows, sets], np.where(shares > _PLAUSIBLE_SHARE, errors, np.inf)
            gains = (own - _CLEARLY_BETTER * rivals.min(axis=1)) * (np.bincount(sets)[sets] > 1)
            worst = gains.argmax()
            if not gains[worst] > self._error(self._overall):
                break
            sets[worst] = rivals[worst].argmin()
        settled = split.sets.copy()
        settled[np.searchsorted(split.nodes, self._rows)] = sets
        return replace(split, sets=settled)

    def _by_set(self, sets: np.ndarray, n_sets: int) -> np.ndarray:
        return np.array([self._predictions(np.flatnonzero(sets == s)) for s in range(n_sets)])

    def _error(self, predictions: np.ndarray) -> float:
        return float(np.linalg.norm(predictions - self._targets, axis=1).mean())

    def _predictions(self, members: np.ndarray) -> np.ndarray:
        """What a learner fitted to `members` says of every row, having left that row out."""
        key = members.tobytes()
        if key not in self._known:
            with one_blas_thread():
                self._known[key] = self._fit_and_predict(members)
        return self._known[key]

    def _fit_and_predict(self, members: np.ndarray) -> np.ndarray:
        if not len(members):
            return self._overall
        targets = self._targets[members]
        mean = targets.mean(axis=0)
        predictions = np.tile(mean, (len(self._rows), 1))
        if len(members) == 1:
            predictions[members] = self._overall[members]
        elif len(members) == 2:
            predictions[members] = targets[::-1]
        elif np.ptp(targets, axis=0).any():
            squares = self._squares[:, members]
            tuning = tune(squares[members], targets - mean)
            gamma = tuning.sharpness / typical_square(squares[members])
            predictions += (np.exp(-gamma * squares) + 1) @ tuning.coefficients
            predictions[members] = mean + tuning.left_out
            predictions = within_reach(predictions, targets)
        return predictions


class Validation(NamedTuple):
    """A split's cost in cross-validation, and by how many standard errors it beats no split."""

    split: Split
    cost: float
    evidence: float

    @property
    def needed_evidence(self) -> float:
        """A clean cut accepted unless the labels speak against it; a vague one needs support."""
        return float(np.interp(self.split.distortion, _DISTORTIONS, _STANDARD_ERRORS))

    @property
    def accepted(self) -> bool:
        """Whether the split is to be preferred to the global learner."""
        return self.evidence > self.needed_evidence


def cross_validate(
    task: Task,
    splits: list[Split],
    X: Any,
    rows: np.ndarray,
    targets: np.ndarray,
    rng: np.random.RandomState,
) -> Iterator[Validation]:
    """Try each split in turn with the task's own estimator, against the global learner."""
    X = take_rows(X, rows)
    n_folds = min(_FOLDS if len(rows) <= _MANY_LABELS else _FOLDS_IF_MANY_LABELS, len(rows))
    fold_of = rng.permutation(len(rows)) % n_folds
    folds, baseline = [], np.zeros(len(rows))
    for fold in range(n_folds):
        train, test = np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)
        overall = task.fit_part(take_rows(X, train), targets[train], [])
        baseline[test] = losses(task.outputs(overall, take_rows(X, test)), targets[test])
        folds.append((train, test, overall))

    for split in splits:
        sets, shares = split.at(rows)
        errors = np.zeros(len(rows))
        for train, test, overall in folds:
            known = take_rows(X, train)
            models = task.fit_sets(known, targets[train], sets[train], split.n_sets, overall, [])
            errors[test] = losses(task.mix(models, take_rows(X, test), shares[test]), targets[test])
        cost = (errors.mean() + _ERROR_FLOOR * baseline.mean()) * _penalty(split, len(rows))
        gains = baseline - errors
        yield Validation(split, cost, float(gains.sum() / (np.linalg.norm(gains) or 1.0)))
