"""A forest of extremely randomized trees (Geurts, Ernst and Wehenkel, 2006), for tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

from .._base.stored import Stored
from .._geometry.basis import Basis
from .._inputs.features import Matrix
from .._model.coordinates import View

_TREES = 100
_MOST_DRAWS = 5000  # For one tree. Together the trees still see nearly all labels.
_MOST_CELLS = 100_000  # Leaves times classes in one tree.

# Half the columns are tried at a split, so that the few that matter are found.
_MOST_COLUMNS_TRIED = 64


@dataclass(frozen=True, eq=False)
class ForestMember(Stored):
    """Trees on the standardized `rows`, with one column of `targets` a class, or a single one.

    Only these are stored: scikit-learn's trees do not open in another version, so they are regrown.
    """

    basis: Basis
    rows: np.ndarray
    targets: np.ndarray

    @classmethod
    def fit(
        cls, basis: Basis, rows: Matrix, targets: np.ndarray
    ) -> tuple["ForestMember", np.ndarray]:
        """The member, and each row's answer from the trees that did not draw it."""
        member = cls(basis, _inputs(basis, rows), targets)
        totals, counts = np.zeros(targets.shape), np.zeros(len(targets))
        for tree, draws in member._trees:
            totals[draws == 0] += _answers(tree, member.rows[draws == 0])
            counts += draws == 0
        return member, totals / np.maximum(counts, 1)[:, None]

    @cached_property
    def _trees(self) -> list[tuple[Any, np.ndarray]]:
        """Each tree, with how often it drew each row."""
        (n_rows, n_columns), n_classes = self.rows.shape, self.targets.shape[1]
        n_draws, rng = min(n_rows, _MOST_DRAWS), np.random.RandomState(0)
        # In an order of their own, so that the order in which they came changes nothing.
        order = np.lexsort(self.rows.T)
        rows, targets = self.rows[order], self.targets[order]
        kind = ExtraTreeClassifier if n_classes > 1 else ExtraTreeRegressor
        y, trees = targets.argmax(axis=1) if n_classes > 1 else targets[:, 0], []
        for _ in range(_TREES):
            draws = np.bincount(rng.randint(n_rows, size=n_draws), minlength=n_rows)
            tree = kind(
                max_features=int(np.clip(n_columns // 2, 1, _MOST_COLUMNS_TRIED)),
                min_samples_leaf=1 + n_draws * n_classes // _MOST_CELLS,
                random_state=rng,
            )
            tree.fit(rows, y, draws.astype(np.float64), check_input=False)
            trees.append((tree.tree_, draws[np.argsort(order)].astype(np.int16)))
        return trees

    def scores(self, view: View) -> np.ndarray:
        """The mean of the trees' answers."""
        rows, total = _inputs(self.basis, view.rows), np.zeros((len(view), self.targets.shape[1]))
        for tree, _ in self._trees:
            total += _answers(tree, rows)
        return total / _TREES

    def pulls(self, view: View) -> np.ndarray:
        """For each row, the weight of each target in its answer: how often they share a leaf."""
        rows, total = _inputs(self.basis, view.rows), np.zeros((len(view), len(self.rows)))
        for tree, draws in self._trees:
            votes = draws * (tree.apply(rows)[:, None] == tree.apply(self.rows))
            total += votes / votes.sum(axis=1, keepdims=True)
        return total / _TREES


@dataclass(frozen=True, eq=False)
class ForestsMember(Stored):
    """A forest for each of several targets, since different columns may matter to each."""

    forests: list[ForestMember]

    @classmethod
    def fit(
        cls, basis: Basis, rows: Matrix, targets: np.ndarray
    ) -> tuple["ForestsMember", np.ndarray]:
        """As for one forest."""
        fits = [ForestMember.fit(basis, rows, target[:, None]) for target in targets.T]
        return cls([fit[0] for fit in fits]), np.hstack([fit[1] for fit in fits])

    def scores(self, view: View) -> np.ndarray:
        """One column a target."""
        return np.hstack([forest.scores(view) for forest in self.forests])


def _inputs(basis: Basis, rows: Matrix) -> np.ndarray:
    return np.ascontiguousarray(basis.standardize(rows), np.float32)


def _answers(tree: Any, rows: np.ndarray) -> np.ndarray:
    return tree.value[:, 0].take(tree.apply(rows), axis=0)
