"""A forest of extremely randomized trees (Geurts, Ernst and Wehenkel, 2006), for tables."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

from ...._graph.basis import Basis
from ...._inputs.labels import Labels
from ...._inputs.types import Matrix
from ...._utils.blocks import Runner
from ...coordinates import View
from ..member import Fit, Influence, Member, Queries, Training

_TREES = 100
_MANY_LABELS = 1000  # From here on, half as many trees cost under 0.1 points.
_FEWEST_LABELS = 10  # With fewer, or under two a class, trees have nothing to choose by.
_MOST_DRAWS = 5000  # For one tree. Together the trees still see nearly all labels.
_MOST_CELLS = 100_000  # Leaves times classes in one tree.

# Half the columns are tried at a split, so that the few that matter are found.
_MOST_COLUMNS_TRIED = 64


class _Tree(NamedTuple):
    """A fitted tree, and how often its bootstrap sample has each row."""

    model: ExtraTreeClassifier | ExtraTreeRegressor
    draws: np.ndarray


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees on standardized `rows`, with one column of `targets` a class, or a single one.

    The trees are scikit-learn's, but not the forest around them. Its own forest is slower with
    few labels, as docs/architecture.md tells.
    """

    rows: np.ndarray
    targets: np.ndarray

    @classmethod
    def fit(cls, rows: np.ndarray, targets: np.ndarray, runner: Runner) -> "Forest":
        """With its trees, grown on the runner's threads."""
        forest = cls(rows, targets)
        vars(forest)["_trees"] = _grow(rows, targets, runner)
        return forest

    @cached_property
    def _trees(self) -> list[_Tree]:
        """They are large, so a pickle leaves them out, and they are grown again."""
        return _grow(self.rows, self.targets, Runner(1))

    @cached_property
    def _answers(self) -> sparse.csr_array:
        """One row for each node of each tree. A leaf holds few of the classes."""
        parts = []
        for tree in self._trees:
            nodes = tree.model.tree_
            is_leaf = nodes.children_left < 0
            parts.append(sparse.csr_array(nodes.value[:, 0] * is_leaf[:, None]))
        return sparse.vstack(parts, format="csr")

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """The mean of the trees' answers."""
        return (self._leaves(rows) @ self._answers).toarray() / len(self._trees)

    def held_out(self) -> np.ndarray:
        """Each row's answer from the trees that did not draw it."""
        is_unseen = np.column_stack([tree.draws == 0 for tree in self._trees])
        totals = (self._leaves(self.rows, is_unseen) @ self._answers).toarray()
        return totals / np.maximum(is_unseen.sum(axis=1), 1)[:, None]

    def influence(self, rows: np.ndarray) -> np.ndarray:
        """For each row, the weight of each target in its answer: how often they share a leaf."""
        draws = np.column_stack([tree.draws for tree in self._trees])
        counts = self._leaves(self.rows, draws)
        leaf_sizes = np.maximum(counts.sum(axis=0), 1)
        shares = counts @ sparse.diags_array(1 / leaf_sizes / len(self._trees))
        return (self._leaves(rows) @ shares.T).toarray()

    def _leaves(self, rows: np.ndarray, values: np.ndarray | float = 1.0) -> sparse.csr_array:
        """One column for each node of each tree, with `values` at the rows' leaves."""
        trees = [tree.model.tree_ for tree in self._trees]
        starts = np.cumsum([0] + [tree.node_count for tree in trees])
        leaves = np.column_stack([tree.apply(rows) for tree in trees]) + starts[:-1]
        entries = (values * np.ones(leaves.shape)).ravel()
        row_starts = np.arange(len(rows) + 1) * len(trees)
        return sparse.csr_array((entries, leaves.ravel(), row_starts), (len(rows), starts[-1]))


def _grow(rows: np.ndarray, targets: np.ndarray, runner: Runner) -> list[_Tree]:
    n_rows, n_columns = rows.shape
    n_classes = targets.shape[1]
    n_draws = min(n_rows, _MOST_DRAWS)
    # The rows are sorted, so that the order in which they came changes nothing.
    order = np.lexsort(rows.T)
    unsorted = np.argsort(order)
    rows = rows[order]
    y = targets[order].argmax(axis=1) if n_classes > 1 else targets[order, 0]

    # All that is random is drawn here, so that the threads cannot change it.
    rng = np.random.RandomState(0)
    kind = ExtraTreeClassifier if n_classes > 1 else ExtraTreeRegressor
    trees = []
    for _ in range(_TREES if n_rows < _MANY_LABELS else _TREES // 2):
        draws = np.bincount(rng.randint(n_rows, size=n_draws), minlength=n_rows)
        model = kind(
            max_features=int(np.clip(n_columns // 2, 1, _MOST_COLUMNS_TRIED)),
            min_samples_leaf=1 + n_draws * n_classes // _MOST_CELLS,
            random_state=deepcopy(rng),
        )
        rng.randint(2**31 - 1)  # This skips the one number that the tree takes as its seed.
        trees.append(_Tree(model, draws.astype(np.int16)))

    def grow(tree: _Tree) -> _Tree:
        with config_context(skip_parameter_validation=True):
            tree.model.fit(rows, y, tree.draws.astype(np.float64), check_input=False)
        return _Tree(tree.model, tree.draws[unsorted])

    return runner.map(grow, trees)


@dataclass(frozen=True, eq=False)
class ForestsMember(Member):
    """One forest for classes, or one for each target, since other columns may matter to each."""

    basis: Basis
    forests: list[Forest]
    nodes: np.ndarray

    order = 2

    @classmethod
    def fit(cls, training: Training) -> Iterator[Fit]:
        nodes = training.labeled
        if isinstance(training.labels, Labels):
            targets = [training.targets]
        else:
            targets = [column[:, None] for column in training.targets.T]
        coordinates = training.coordinates
        if coordinates is None or not training.is_table:
            return
        if len(nodes) < max(_FEWEST_LABELS, 2 * targets[0].shape[1]):
            return

        rows = _inputs(coordinates.basis, coordinates.fitted.rows[nodes])
        forests = [Forest.fit(rows, own, training.runner) for own in targets]
        member = cls(coordinates.basis, forests, nodes)
        held_out = np.hstack([forest.held_out() for forest in forests])
        held_out = held_out[np.searchsorted(nodes, training.held)]
        yield Fit("forest", member, member.scores(training.queries), held_out, weight=0.4)

    def scores(self, queries: Queries) -> np.ndarray:
        def answer(view: View) -> np.ndarray:
            rows = _inputs(self.basis, view.rows)
            return np.hstack([forest.scores(rows) for forest in self.forests])

        return queries.in_blocks(answer, 128)

    def influence(self, queries: Queries) -> Influence:
        assert queries.view is not None
        rows = _inputs(self.basis, queries.view.rows)
        weights = np.mean([forest.influence(rows) for forest in self.forests], axis=0)
        return Influence(self.nodes, weights)


def _inputs(basis: Basis, rows: Matrix) -> np.ndarray:
    """Only the table's own columns, which a tree would seldom try among an embedding's."""
    columns = slice(None) if basis.tabular is None else basis.tabular
    return np.ascontiguousarray(basis.standardize(rows)[:, columns], np.float32)
