"""The default on a large problem: fit it on a coarse graph, then answer the rows from that.

A row deep within a class takes its group's answer. Any other is answered as a new row would be.
docs/scaling.md gives the reasons.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._graph.fitted import FittedGraph
from ..._graph.space import sample_rows
from ..._inputs.features import Rows, is_dask
from ..._inputs.labels import UNLABELED, Labels
from ..._utils.blocks import Runner, one_blas_thread, row_blocks
from ..attached import Attached, Nearest, neighbor_gaps
from ..learner import Attribution, split_among_labels, trace
from ..prediction import Prediction
from .classes import ClassEnsemble
from .coarse import Coarsening, coarsening_of
from .reduced import Answers, Keep, ReducedPrediction

# Up to both of these, a fit on the whole graph takes seconds.
WHOLE_ROWS = 100_000
WHOLE_SCORES = 2**22

# With this many labels a class the groups cost no accuracy, and with this few columns the other
# rows are quick to answer. The groups then pay from half as many rows.
_MANY_LABELS, _FEW_COLUMNS = 50, 64

_COARSE_SCORES = 2**21
_GROUPS_PER_CLASS = 8  # At most; merging goes by steps of about four.

# Rows that are answered both ways, and the share of them that the groups may get otherwise.
_CHECKED_ROWS = 4000
_CHANGED = 0.001


@dataclass(frozen=True, eq=False, kw_only=True)
class Multilevel(ClassEnsemble):
    """A `ClassEnsemble`, which a small problem gets as it is."""

    def check(self, labels: Labels) -> None:
        # The rest is checked once it is known whether all scores must be held.
        super().check(labels.subset(labels.labeled))

    def fit(self, graph: FittedGraph, labels: Labels) -> Prediction:
        if self.hints.keys() - {"classes"} or not _is_reducible(graph, labels):
            super().check(labels)
            return super().fit(graph, labels)
        n_classes, labeled = len(labels.classes), np.flatnonzero(labels.labeled)
        most = max(_COARSE_SCORES // n_classes, _GROUPS_PER_CLASS * n_classes)
        with one_blas_thread():
            coarse = graph.derived(coarsening_of).coarser(most, self.runner)
            codes = np.concatenate(
                [np.full(len(coarse.examples), UNLABELED), labels.codes[labeled]]
            )
            small = super().fit(coarse.with_rows(labeled), Labels(labels.classes, codes))
            return CoarsePrediction.of(graph, labels, self, small, coarse)

    def predict(self, prediction: Prediction, new: Attached) -> np.ndarray:
        if not isinstance(prediction, CoarsePrediction):
            return super().predict(prediction, new)
        values = super().predict(prediction.small, prediction.to_groups(new))
        if new.nearest.is_copy.any():
            originals = new.nearest.nodes[new.nearest.is_copy]
            values[new.nearest.is_copy] = prediction.values_at(originals)
        return values

    def explain(
        self,
        prediction: Prediction,
        rows: np.ndarray | Attached,
        contributions: np.ndarray | None = None,
    ) -> Attribution:
        if not isinstance(prediction, CoarsePrediction):
            return super().explain(prediction, rows, contributions)
        if isinstance(rows, Attached):
            values = self.predict(prediction, rows)
            attached = prediction.to_groups(rows)
        else:
            values = prediction.values_at(rows)
            attached = prediction.as_attached(rows)
            if contributions is None:
                contributions = trace(prediction.small, prediction.coarse.groups[rows])
        shares = super().explain(prediction.small, attached, contributions).shares
        return Attribution(values, split_among_labels(prediction.labels, values, shares), {})

    def columns(self, prediction: Prediction) -> dict[str, np.ndarray]:
        columns = super().columns(prediction)
        if not isinstance(prediction, CoarsePrediction):
            return columns
        return {name: column[prediction.coarse.groups] for name, column in columns.items()}


def _is_reducible(graph: FittedGraph, labels: Labels) -> bool:
    """In a network, a node's strongest neighbour may well be of another class; not among rows."""
    if graph.index is None or not graph.index.has_coordinates or is_dask(graph.rows):
        return False
    n_rows, n_classes = len(labels.codes), len(labels.classes)
    n_labels = labels.labeled.sum()
    early = n_labels >= _MANY_LABELS * n_classes and graph.features.shape[1] <= _FEW_COLUMNS
    large = n_rows * (2 if early else 1) > WHOLE_ROWS or n_rows * n_classes > WHOLE_SCORES
    return large and n_classes > 1 and 0 < 4 * n_labels < n_rows


class CoarsePrediction(ReducedPrediction):
    """The `small` prediction is at the groups of `coarse`, and then at the labelled rows."""

    coarse: Coarsening
    is_inner: np.ndarray

    @classmethod
    def of(
        cls,
        graph: FittedGraph,
        labels: Labels,
        learner: ClassEnsemble,
        small: Prediction,
        coarse: Any,
    ) -> "CoarsePrediction":
        """With the rows that can take their group's answer, as a sample of them shows."""
        known = graph.given(labels)[0]
        reached = small.reached[coarse.groups] | labels.labeled
        lost = np.flatnonzero(~reached & ~graph.blank)
        leaders = np.concatenate([coarse.examples, np.flatnonzero(labels.labeled)])
        leader_of = np.arange(len(leaders))
        leader_of[list(small.follows)] = list(small.follows.values())
        follows = zip(lost.tolist(), leaders[leader_of[coarse.groups[lost]]].tolist(), strict=True)
        self = cls(
            graph=graph,
            labels=labels,
            learner=learner,
            reached=reached,
            answered=known | ~graph.blank,
            follows=dict(follows),
            state=small.state,
            small=small,
            coarse=coarse,
        )
        codes = small.codes[coarse.groups]
        agreement = np.where(known, -1, self._agreement(np.where(known, labels.codes, codes)))
        free = np.flatnonzero(~known)
        checked = free[sample_rows(len(free), _CHECKED_ROWS)]
        values = self._in_blocks(checked, self._as_new, lambda found: (found.values,))[0]
        changed = np.sort(agreement[checked[values.argmax(axis=1) != codes[checked]]])
        allowed = int(_CHANGED * len(checked))
        least = changed[-1 - allowed] if len(changed) > allowed else 0
        vars(self)["is_inner"] = agreement > max(least, 0.5)
        accuracy = float(values.max(axis=1).mean()) if len(checked) else 1.0
        own = {"expected_accuracy": accuracy, "groups": len(coarse.examples)}
        vars(self)["choices"] = small.choices | own
        return self

    def _agreement(self, codes: np.ndarray) -> np.ndarray:
        """The share of each row's neighbours that have its code; 0 if it is far from them all."""
        weights, codes = self.graph.weights, codes.astype(np.int32)

        def share(block: slice) -> np.ndarray:
            starts = weights.indptr[block.start : block.stop + 1]
            counts = np.diff(starts)
            theirs = codes.take(weights.indices[starts[0] : starts[-1]])
            same = theirs == np.repeat(codes[block], counts)
            totals = np.concatenate([[0], np.cumsum(same, dtype=np.int32)])
            return np.diff(totals[starts - starts[0]]) / np.maximum(counts, 1)

        blocks = row_blocks(len(codes), weights.nnz / len(codes))
        shares = np.concatenate(self.learner.runner.map(share, blocks))
        return (shares * (self.graph.derived(neighbor_gaps) < 1))[self.coarse.firsts]

    def to_groups(self, attached: Attached) -> Attached:
        """New rows' edges to the graph, as edges to the small one."""
        nearest = attached.nearest
        return self._on_groups(attached.rows, attached.edges, nearest.nodes, nearest.gaps)

    def as_attached(self, rows: np.ndarray) -> Attached:
        """Fitted rows, joined to the small graph as if they were new."""
        graph, rows = self.graph, self.coarse.firsts[rows]
        values, gaps = graph.features[rows], graph.derived(neighbor_gaps)[rows]
        return self._on_groups(Rows(values, values), graph.weights[rows], rows, gaps)

    def _on_groups(self, rows: Rows, edges: Any, nearest: np.ndarray, gaps: np.ndarray) -> Attached:
        attached = self.small.attach(rows)
        attached._edges = self.coarse.summed(edges, len(self.small.values))
        attached._nearest = Nearest(self.coarse.groups[nearest], gaps, np.zeros(len(gaps), bool))
        return attached

    def _as_new(self, rows: np.ndarray) -> Answers:
        attached = self.as_attached(rows)
        learner = replace(self.learner, runner=Runner(1))  # The blocks have the threads already.
        values = learner.predict(self.small, attached)
        novelty = self.small.novelty_of(attached)
        return Answers(values, novelty, self.reached[rows], self.labels.codes[rows] != UNLABELED)

    @cached_property
    def _given(self) -> np.ndarray:
        """For each row that has a label or equals one that has, a node with its values; or -1."""
        labeled, copies = np.flatnonzero(self.labels.labeled), self.graph.copies
        nodes = len(self.coarse.examples) + np.arange(len(labeled))
        by_copy = np.full(copies.max() + 1, -1)
        by_copy[copies[labeled]] = nodes
        return np.where(self.graph.blank & ~self.labels.labeled, -1, by_copy[copies])

    def _answers(self, rows: np.ndarray) -> Answers:
        small, given = self.small, self._given[rows]
        groups = self.coarse.groups[self.coarse.firsts[rows]]
        nodes, codes = np.where(given < 0, groups, given), self.labels.codes[rows]
        values, novelty, labeled = small.pooled[nodes], small.novelty[nodes], codes != UNLABELED
        values[labeled] = Labels(self.labels.classes, codes[labeled]).as_matrix()
        if (outer := ~self.is_inner[rows] & (given < 0) & ~self.graph.blank[rows]).any():
            found = self._as_new(rows[outer])
            values[outer], novelty[outer] = found.values, found.novelty
        return Answers(values, novelty, self.reached[rows], labeled)

    def _in_blocks(
        self, rows: np.ndarray, answer: Any, keep: Keep, description: str | None = None
    ) -> list[np.ndarray]:
        """`keep` of each block's `answer`. It is written in place, as it may be large."""
        kept = [
            np.empty((len(rows), *part.shape[1:]), part.dtype) for part in keep(answer(rows[:1]))
        ]

        def fill(block: slice) -> None:
            for whole, part in zip(kept, keep(answer(rows[block])), strict=True):
                whole[block] = part

        blocks = row_blocks(len(rows), max(len(self.labels.classes), 32), 2**19)
        if len(blocks) == 1:  # A few thousand rows are worth two threads.
            blocks = row_blocks(len(rows), 1, _CHECKED_ROWS // 2)
        self.learner.runner.map(fill, blocks, description)
        return kept

    def collect(self, keep: Keep) -> list[np.ndarray]:
        return self._in_blocks(np.arange(len(self.reached)), self._answers, keep, "Labelling")

    def values_at(self, rows: np.ndarray) -> np.ndarray:
        if "values" in vars(self):
            return self.values[rows]
        return self._in_blocks(rows, self._answers, lambda found: (found.values,))[0]

    def novelty_of(self, attached: Attached) -> np.ndarray:
        novelty = self.small.novelty_of(self.to_groups(attached))
        return attached.with_copies(novelty, self.novelty)

    @property
    def held_out(self) -> np.ndarray:  # type: ignore[override]
        return self.small.held_out
