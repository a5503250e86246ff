"""Fit a learner to each decision set, and use the labels to choose among splits into sets.

A quick leave-one-out error ranks the splits, and cross-validation then tries the best few against
one learner for all rows. Targets and outputs are matrices: one column a class, or a single one.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier, DummyRegressor

from ..._inputs.features import take_rows
from ..._inputs.types import Matrix, RowsLike
from ..._utils.blocks import one_blas_thread
from .decision_sets import Split
from .kernel_ridge import GaussianKernel, clip_to_range, gaussian, losses, tune, typical_square

_FEWEST_TO_REGRESS = 3  # Leaving one of two targets out leaves nothing to fit.

_SET_COUNTS = (2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 45, 64)  # These grow by about a root of 2.
_USUAL_MOST_SETS = 16  # So many are tried whatever the labels, as sets without one are merged.
_MOST_SETS_IF_LABELS_ALLOW = 32  # Each set costs an eigenvector.
_LABELS_PER_SET = 2.5  # A learner can do nothing with fewer labels than this, on average.
_NODES_PER_SET = 25  # A set should hold at least one neighbourhood.
_FEWEST_NODES_PER_SET = 3  # This limit holds even where the classes ask for more sets.

_COST_PER_SET = 3  # This is divided by the count of labels, as in an information criterion.
_MOST_COST_PER_SET = 0.05  # Without this cap, a few labels could never afford a split.
_COST_OF_DISTORTION = 2  # Cutting an even cloud then costs half as much again.
_ERROR_FLOOR = 0.02  # This share of the global error lets the penalty rank near-perfect splits.
_VALIDATED_SPLITS = 3  # Each costs a cross-validation.

_MOST_MOVES = 10  # Each move of a labelled node refits the sets.
_PLAUSIBLE_SHARE = 0.01  # A node cannot move to a set with less share in it, whatever its label.
_CLEARLY_BETTER = 2  # The other set must halve the node's error.

# A split with each of these distortions must beat one learner by so many standard errors.
_DISTORTIONS = (0.0, 0.1, 0.2)
_STANDARD_ERRORS = (-2.0, 0.0, 3.0)

_FOLDS = 10  # A few labels cannot spare a larger fold.
_FOLDS_IF_MANY_LABELS = 3  # Many labels can, and their fits are slow.
_MANY_LABELS = 300


def is_constant(model: BaseEstimator) -> bool:
    """Whether a set's model ignores its rows."""
    return isinstance(model, DummyClassifier | DummyRegressor)


class SetModels(NamedTuple):
    """A model for each set, and the messages with which the estimator refused any of the sets."""

    models: list[BaseEstimator]
    refusals: list[str]


@dataclass(frozen=True)
class SetLearner:
    """Fits clones of an estimator, and reads their outputs. `classes` is None for regression."""

    estimator: BaseEstimator
    classes: np.ndarray | None
    seed: int

    def fit(self, X: RowsLike, targets: np.ndarray) -> BaseEstimator:
        """A fitted clone, or a constant if the rows are too few or of one class."""
        if self.classes is None:
            can_learn = len(targets) >= _FEWEST_TO_REGRESS
        else:
            can_learn = int(targets.any(axis=0).sum()) >= 2
        if not can_learn:
            return self._fit_constant(X, targets)

        model = clone(self.estimator)
        seeds = {}
        for name, value in model.get_params().items():
            if name.split("__")[-1] == "random_state" and value is None:
                seeds[name] = self.seed
        model.set_params(**seeds)
        return model.fit(X, self._as_y(targets))

    def fit_or_constant(self, X: RowsLike, targets: np.ndarray) -> tuple[BaseEstimator, str]:
        """As `fit`, but a constant if the estimator refuses so few rows; and its reason, if so."""
        try:
            model = self.fit(X, targets)
            model.predict(take_rows(X, np.arange(1)))  # Nearest neighbours refuse only here.
        except ValueError as error:
            return self._fit_constant(X, targets), str(error) or repr(error)
        return model, ""

    def fit_sets(
        self,
        X: RowsLike,
        targets: np.ndarray,
        sets: np.ndarray,
        n_sets: int,
        overall: BaseEstimator,
    ) -> SetModels:
        """A model for each set. A set that has no row, or all of them, gets the `overall` one."""
        fitted = SetModels([], [])
        for number in range(n_sets):
            rows = np.flatnonzero(sets == number)
            if len(rows) in (0, len(sets)):
                fitted.models.append(overall)
                continue
            model, refusal = self.fit_or_constant(take_rows(X, rows), targets[rows])
            fitted.models.append(model)
            if refusal:
                fitted.refusals.append(refusal)
        return fitted

    def outputs(self, model: BaseEstimator, X: RowsLike) -> np.ndarray:
        """A model's predictions; for classes its probabilities, or else its votes."""
        if self.classes is not None and hasattr(model, "predict_proba"):
            to_all_classes = model.classes_[:, None] == self.classes
            return model.predict_proba(X) @ to_all_classes
        predictions = np.reshape(model.predict(X), (-1, 1))
        if self.classes is None:
            return predictions
        return (predictions == self.classes).astype(np.float64)

    def mix(
        self, models: Sequence[BaseEstimator], X: RowsLike, memberships: np.ndarray
    ) -> np.ndarray:
        """The sets' outputs, weighted by each row's memberships."""
        n_columns = 1 if self.classes is None else len(self.classes)
        mixed = np.zeros((len(memberships), n_columns))
        for model, shares in zip(models, memberships.T, strict=True):
            rows = np.flatnonzero(shares)
            if len(rows):
                mixed[rows] += shares[rows, None] * self.outputs(model, take_rows(X, rows))
        return mixed

    def _fit_constant(self, X: RowsLike, targets: np.ndarray) -> BaseEstimator:
        """A model of the mean target, or of the classes' shares."""
        model = DummyRegressor() if self.classes is None else DummyClassifier()
        return model.fit(X, self._as_y(targets))

    def _as_y(self, targets: np.ndarray) -> np.ndarray:
        if self.classes is None:
            return targets[:, 0]
        return self.classes[targets.argmax(axis=1)]


def set_counts(n_nodes: int, n_labeled: int, n_classes: int) -> list[int]:
    """The numbers of sets to try."""
    by_labels = np.clip(n_labeled / _LABELS_PER_SET, _USUAL_MOST_SETS, _MOST_SETS_IF_LABELS_ALLOW)
    affordable = min(by_labels, n_nodes / _NODES_PER_SET)
    wanted = max(affordable, 2 * n_classes, 4)
    most = min(wanted, n_labeled, n_nodes // _FEWEST_NODES_PER_SET)
    return [count for count in sorted({*_SET_COUNTS, n_classes}) if 2 <= count <= most]


def _penalty(split: Split, n_labeled: int) -> float:
    """A factor on a split's error, for each set and for a cut that the graph does not bear out."""
    per_set = min(_COST_PER_SET / n_labeled, _MOST_COST_PER_SET)
    return math.exp(per_set * split.n_sets + _COST_OF_DISTORTION * split.distortion)


class SplitRanker:
    """Ranks splits by the leave-one-out error of kernel ridge regression on some labelled rows."""

    def __init__(self, X: Matrix, rows: np.ndarray, targets: np.ndarray) -> None:
        self._rows = rows
        self._targets = targets
        with one_blas_thread():
            self._squares = GaussianKernel.on_sample(X[rows], len(rows), 1.0).squares(X[rows])
        self._cache: dict[bytes, np.ndarray] = {}
        # The predictions without a split, which are zeros if only one row has a label.
        self._overall = np.zeros(targets.shape)
        self._overall = self._predictions(np.arange(len(rows)))

    def best(self, splits: Iterable[Split]) -> list[Split]:
        """The best few splits, best first, no two with the same count of sets."""
        best: dict[int, Split] = {}
        least_costs: dict[int, float] = {}
        for split in splits:
            if split.n_sets == 1:
                continue
            cost = self.cost(split)
            if cost < least_costs.get(split.n_sets, np.inf):
                best[split.n_sets] = split
                least_costs[split.n_sets] = cost
        ranked = sorted(best.values(), key=lambda split: least_costs[split.n_sets])
        return ranked[:_VALIDATED_SPLITS]

    def cost(self, split: Split) -> float:
        """Lower is better. Errors are not squared, or a few rows at a crossing would decide."""
        positions = split.positions(self._rows)
        by_set = self._predictions_by_set(split.sets[positions], split.n_sets)
        mixed = np.einsum("rs,src->rc", split.left_out_shares[positions], by_set)
        error = self._error(mixed) + _ERROR_FLOOR * self._error(self._overall)
        return error * _penalty(split, len(self._rows))

    def reassign(self, split: Split) -> Split:
        """Let the labels decide the set of a labelled node that lies where two sets meet.

        One such node on the wrong side is an outlier that bends its whole set's learner.
        """
        positions = split.positions(self._rows)
        sets = split.sets[positions]
        is_plausible = split.left_out_shares[positions] > _PLAUSIBLE_SHARE
        for _ in range(_MOST_MOVES):
            by_set = self._predictions_by_set(sets, split.n_sets)
            errors = np.linalg.norm(by_set - self._targets, axis=2).T
            own_errors = errors[np.arange(len(sets)), sets]
            other_errors = np.where(is_plausible, errors, np.inf)
            gains = own_errors - _CLEARLY_BETTER * other_errors.min(axis=1)
            gains[np.bincount(sets)[sets] == 1] = 0  # A set keeps its last label.

            worst = gains.argmax()
            if gains[worst] <= self._error(self._overall):
                break
            sets[worst] = other_errors[worst].argmin()
        all_sets = split.sets.copy()
        all_sets[positions] = sets
        return replace(split, sets=all_sets)

    def _error(self, predictions: np.ndarray) -> float:
        return float(np.linalg.norm(predictions - self._targets, axis=1).mean())

    def _predictions_by_set(self, sets: np.ndarray, n_sets: int) -> np.ndarray:
        members = [np.flatnonzero(sets == number) for number in range(n_sets)]
        return np.array([self._predictions(rows) for rows in members])

    def _predictions(self, members: np.ndarray) -> np.ndarray:
        """What a learner fitted to `members` says of every row, having left that row out."""
        key = members.tobytes()
        if key not in self._cache:
            with one_blas_thread():
                self._cache[key] = self._fit_and_predict(members)
        return self._cache[key]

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
            predictions += gaussian(squares, gamma) @ tuning.coefficients
            predictions[members] = mean + tuning.left_out
            predictions = clip_to_range(predictions, targets)
        return predictions


class Validation(NamedTuple):
    """A split's cost in cross-validation, and by how many standard errors it beats no split."""

    split: Split
    cost: float
    evidence: float

    @property
    def needed_evidence(self) -> float:
        """A clean cut is taken unless the labels speak against it. A vague one needs support."""
        return float(np.interp(self.split.distortion, _DISTORTIONS, _STANDARD_ERRORS))

    @property
    def accepted(self) -> bool:
        """Whether the split is to be preferred to one learner for all rows."""
        return self.evidence > self.needed_evidence


class _Fold(NamedTuple):
    train: np.ndarray
    test: np.ndarray
    overall: BaseEstimator


def cross_validate(
    learner: SetLearner,
    splits: list[Split],
    X: RowsLike,
    rows: np.ndarray,
    targets: np.ndarray,
    rng: np.random.RandomState,
) -> Iterator[Validation]:
    """Try each split in turn on some labelled `rows`, against one learner for them all."""
    X = take_rows(X, rows)
    n_folds = _FOLDS if len(rows) <= _MANY_LABELS else _FOLDS_IF_MANY_LABELS
    n_folds = min(n_folds, len(rows))
    fold_numbers = rng.permutation(len(rows)) % n_folds

    folds = []
    overall_losses = np.zeros(len(rows))
    for number in range(n_folds):
        train = np.flatnonzero(fold_numbers != number)
        test = np.flatnonzero(fold_numbers == number)
        overall, _ = learner.fit_or_constant(take_rows(X, train), targets[train])
        overall_losses[test] = losses(learner.outputs(overall, take_rows(X, test)), targets[test])
        folds.append(_Fold(train, test, overall))

    for split in splits:
        positions = split.positions(rows)
        sets = split.sets[positions]
        shares = split.left_out_shares[positions]
        split_losses = np.zeros(len(rows))
        for train, test, overall in folds:
            training_rows = take_rows(X, train)
            fit = learner.fit_sets(
                training_rows, targets[train], sets[train], split.n_sets, overall
            )
            outputs = learner.mix(fit.models, take_rows(X, test), shares[test])
            split_losses[test] = losses(outputs, targets[test])

        error = split_losses.mean() + _ERROR_FLOOR * overall_losses.mean()
        gains = overall_losses - split_losses
        standard_error = np.linalg.norm(gains) or 1.0
        evidence = float(gains.sum() / standard_error)
        yield Validation(split, error * _penalty(split, len(rows)), evidence)
