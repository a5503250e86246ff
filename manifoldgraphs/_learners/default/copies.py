"""Copies and blank rows: collapsed before the members learn, and expanded once they have.

A labelled row's near-copies are the same piece of evidence, so the members get one label for each
group. Otherwise a held-out label would be predicted by its own copy. A blank row is no evidence.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._graph.fitted import FittedGraph
from ..._graph.space import sample_rows
from ..._inputs.labels import UNLABELED, Labels, Targets
from ..coordinates import coordinates_of
from ..systems import reach_of

_SAMPLE_ROWS = 4000  # This many rows give a mean confidence to under a point.


@dataclass(frozen=True)
class Collapsed:
    """The labels as they were `given`, and the `labels` that the members learn from.

    The rows that are `known` have a label or equal a row that has one, and get `known_values`.
    `reached` and `follows` are as in a `Prediction`.
    """

    graph: FittedGraph
    given: Labels | Targets
    labels: Labels | Targets
    known: np.ndarray
    known_values: np.ndarray
    reached: np.ndarray
    follows: dict[int, int]
    has_hints: bool

    @classmethod
    def of(cls, graph: FittedGraph, given: Labels | Targets, has_hints: bool) -> "Collapsed":
        """Collapse the given labels."""
        labels = _one_for_each_group(graph, given)
        known, known_values = graph.given(given)
        reached, follows = reach_of(graph, given.labeled)
        return cls(graph, given, labels, known, known_values, reached, follows, has_hints)

    @cached_property
    def answered(self) -> np.ndarray:
        """A mask of the rows that get an answer. With contents or hints, a row needs no path."""
        answered = self.reached | self.known
        if self.graph.derived(coordinates_of) or self.follows or self.has_hints:
            answered |= ~self.graph.blank
        return answered

    @cached_property
    def unlabeled_sample(self) -> np.ndarray:
        """Some of the rows whose answer is not given. If there are none, some of any kind."""
        groups = self.graph.near_copies
        is_given = np.isin(groups, groups[self.given.labeled])
        rows = np.flatnonzero(self.answered & ~is_given)
        if not len(rows):
            rows = np.flatnonzero(self.answered)
        if not len(rows):
            rows = np.arange(len(groups))
        return rows[sample_rows(len(rows), _SAMPLE_ROWS)]

    def expand(self, values: np.ndarray, unanswered: np.ndarray | float) -> np.ndarray:
        """The final values: equal rows share theirs, and every given label is kept."""
        values = self.graph.copy_means(values).astype(np.float64, copy=False)
        values[~self.answered] = unanswered
        values[self.known] = self.known_values
        return values

    def expand_held_out(self, nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each given label, the `values` of the one of `nodes` that is its copy, or NaN."""
        groups = self.graph.near_copies
        place_of_group = np.full(len(groups), -1)
        place_of_group[groups[nodes]] = np.arange(len(nodes))
        with_gap = np.vstack([values, np.full(values.shape[1], np.nan)])
        return with_gap[place_of_group[groups[self.given.labeled]]]


def _one_for_each_group(graph: FittedGraph, given: Labels | Targets) -> Labels | Targets:
    """A group's first row gets its mean target, or the first row of its commonest class is kept."""
    rows = np.flatnonzero(given.labeled & ~graph.blank)
    if not len(rows):
        rows = np.flatnonzero(given.labeled)
    _, firsts, groups = np.unique(graph.near_copies[rows], return_index=True, return_inverse=True)
    if len(firsts) == given.labeled.sum():
        return given

    matrix = given.subset(rows).as_matrix()
    means = np.zeros((len(firsts), matrix.shape[1]))
    np.add.at(means, groups, matrix / np.bincount(groups)[groups, None])
    if isinstance(given, Targets):
        values = np.full(given.values.shape, np.nan)
        values[rows[firsts]] = means
        return Targets(values)

    agrees = given.codes[rows] == means.argmax(axis=1)[groups]
    _, first_agreeing = np.unique(groups[agrees], return_index=True)
    kept = rows[agrees][first_agreeing]
    codes = np.full(len(given.codes), UNLABELED)
    codes[kept] = given.codes[kept]
    return Labels(given.classes, codes)
