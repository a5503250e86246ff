"""One supervised learner for each decision set, for classes or for real targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

from ..._inputs.features import take_rows
from ..._utils.stored import Stored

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
class Task(Stored):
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
