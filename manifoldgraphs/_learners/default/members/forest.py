"""A forest of extremely randomized trees (Geurts, Ernst and Wehenkel, 2006), for tables."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

from ...._graph.basis import Basis
from ...._inputs.features import Matrix
from ...._inputs.labels import Labels
from ...._utils.blocks import Runner
from ...coordinates import View
from ..member import Fit, Member, Queries, Training

_TREES = 100
_MANY_LABELS = 1000  # From here on, half as many trees cost under 0.1 points.
_FEWEST_LABELS = 10  # With fewer, or under two a class, trees have nothing to choose by.
_MOST_DRAWS = 5000  # For one tree. Together the trees still see nearly all labels.
_MOST_CELLS = 100_000  # Leaves times classes in one tree.

# Half the columns are tried at a split, so that the few that matter are found.
_MOST_COLUMNS_TRIED = 64


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees on standardized `rows`, with one column of `targets` a class, or a single one.

    Only these are stored: scikit-learn's trees do not open in another version, so they are regrown.
    """

    rows: np.ndarray
    targets: np.ndarray
    n_trees: int = _TREES

    @classmethod
    def fit(cls, rows: np.ndarray, targets: np.ndarray, runner: Runner) -> "Forest":
        """With its trees, grown on the runner's threads."""
        forest = cls(rows, targets, _TREES if len(rows) < _MANY_LABELS else _TREES // 2)
        vars(forest)["_trees"] = forest._grow(runner)
        return forest

    @cached_property
    def _trees(self) -> list[tuple[Any, np.ndarray]]:
        return self._grow(Runner(1))

    def _grow(self, runner: Runner) -> list[tuple[Any, np.ndarray]]:
        """Each tree, with how often it drew each row."""
        (n_rows, n_columns), n_classes = self.rows.shape, self.targets.shape[1]
        n_draws, rng = min(n_rows, _MOST_DRAWS), np.random.RandomState(0)
        # In an order of their own, so that the order in which they came changes nothing.
        order = np.lexsort(self.rows.T)
        rows, targets, back = self.rows[order], self.targets[order], np.argsort(order)
        kind = ExtraTreeClassifier if n_classes > 1 else ExtraTreeRegressor
        y = targets.argmax(axis=1) if n_classes > 1 else targets[:, 0]

        def grow(job: tuple[np.ndarray, Any]) -> tuple[Any, np.ndarray]:
            draws, seed = job
            tree = kind(
                max_features=int(np.clip(n_columns // 2, 1, _MOST_COLUMNS_TRIED)),
                min_samples_leaf=1 + n_draws * n_classes // _MOST_CELLS,
                random_state=seed,
            )
            with config_context(skip_parameter_validation=True):  # It takes a seventh of the time.
                tree.fit(rows, y, draws.astype(np.float64), check_input=False)
            return tree.tree_, draws[back].astype(np.int16)

        jobs = []
        for _ in range(self.n_trees):
            draws = np.bincount(rng.randint(n_rows, size=n_draws), minlength=n_rows)
            jobs.append((draws, deepcopy(rng)))
            rng.randint(2**31 - 1)  # The one number that a tree takes, as its seed.
        return runner.map(grow, jobs)

    @cached_property
    def _answers(self) -> sparse.csr_array:
        """One row for each node of each tree. A leaf holds few of the classes."""
        leaves = (tree.value[:, 0] * (tree.children_left < 0)[:, None] for tree, _ in self._trees)
        return sparse.vstack([sparse.csr_array(part) for part in leaves], format="csr")

    def held_out(self) -> np.ndarray:
        """Each row's answer from the trees that did not draw it."""
        unseen = np.column_stack([draws == 0 for _, draws in self._trees])
        totals = (self._leaves(self.rows, unseen) @ self._answers).toarray()
        return totals / np.maximum(unseen.sum(axis=1), 1)[:, None]

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """The mean of the trees' answers."""
        return (self._leaves(rows, 1) @ self._answers).toarray() / len(self._trees)

    def influence(self, rows: np.ndarray) -> np.ndarray:
        """For each row, the weight of each target in its answer: how often they share a leaf."""
        draws = np.column_stack([draws for _, draws in self._trees])
        votes = self._leaves(self.rows, draws)
        shares = sparse.diags_array(1 / np.maximum(votes.sum(axis=0), 1) / len(self._trees))
        return (self._leaves(rows, 1) @ (votes @ shares).T).toarray()

    def _leaves(self, rows: np.ndarray, values: Any) -> sparse.csr_array:
        """One column for each node of each tree, with `values` at the rows' leaves."""
        starts = np.cumsum([0, *(tree.node_count for tree, _ in self._trees)])
        leaves = np.column_stack([tree.apply(rows) for tree, _ in self._trees]) + starts[:-1]
        parts = (values * np.ones(leaves.shape)).ravel(), leaves.ravel()
        ends = np.arange(len(rows) + 1) * len(self._trees)
        return sparse.csr_array((*parts, ends), (len(rows), starts[-1]))


@dataclass(frozen=True, eq=False)
class ForestsMember(Member):
    """One forest for classes, or one for each target, since other columns may matter to each."""

    basis: Basis
    forests: list[Forest]
    nodes: np.ndarray

    @classmethod
    def fit(cls, training: Training) -> Iterator[Fit]:
        coordinates, nodes, targets = training.coordinates, training.labeled, training.targets
        parts = [targets] if isinstance(training.labels, Labels) else targets.T[:, :, None]
        enough = len(nodes) >= max(_FEWEST_LABELS, 2 * parts[0].shape[1])
        if coordinates is None or not (enough and coordinates.basis.is_table):
            return
        rows = _inputs(coordinates.basis, coordinates.fitted.rows[nodes])
        member = cls(
            coordinates.basis, [Forest.fit(rows, part, training.runner) for part in parts], nodes
        )
        held_out = np.hstack([forest.held_out() for forest in member.forests])
        held_out = held_out[np.searchsorted(nodes, training.held)]
        yield Fit("forest", member, member.scores(training.queries), held_out, 0.4)

    def scores(self, queries: Queries) -> np.ndarray:
        def answer(view: View) -> np.ndarray:
            rows = _inputs(self.basis, view.rows)
            return np.hstack([forest.scores(rows) for forest in self.forests])

        return queries.in_blocks(answer, 128)

    def influence(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        assert queries.view is not None
        rows = _inputs(self.basis, queries.view.rows)
        return self.nodes, np.mean([forest.influence(rows) for forest in self.forests], axis=0)


def _inputs(basis: Basis, rows: Matrix) -> np.ndarray:
    """Beside an embedding's hundreds of columns, a tree would seldom try the table's own."""
    columns = slice(None) if basis.tabular is None else basis.tabular
    return np.ascontiguousarray(basis.standardize(rows)[:, columns], np.float32)
