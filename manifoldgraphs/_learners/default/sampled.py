"""The default on large data: learn on a sample, and answer the other rows in blocks.

It is the same for rows in memory and for a Dask array. `Sampling.fit` is the outline, and
docs/scaling.md gives the reasons.
"""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._graph.copies import fingerprints
from ..._graph.dask_store import check_unchanged, load_rows, map_rows
from ..._graph.deferred import graph_of_sample, settings_of, whole_graph
from ..._graph.fitted import FittedGraph
from ..._inputs.features import Rows
from ..._inputs.hints import Guesses
from ..._inputs.labels import Labels
from ..._inputs.multi_output import AnyLabels, MultiOutput
from ..._inputs.types import Matrix
from ..._inputs.words import Words, words_at
from ..._utils.blocks import row_blocks
from ..._utils.options import check_memory, warn
from ..attached import Attached
from ..learner import Attribution, Learner, split_among_labels
from ..prediction import Prediction, margins
from .classes import ClassEnsemble
from .multi_output import EachColumn, MultiOutputPrediction
from .numbers import NumberEnsemble
from .sample import (
    Anchors,
    Links,
    RandomDraw,
    Shortcut,
    guessed_rows,
    rows_of_rare_classes,
    sample_size,
)

_BLOCK_SCORES = 2**23  # The members hold several arrays of this size for a block of rows.


class Sampling(Learner):
    """It goes before a learner among the bases, and gives that one a sample of a large problem."""

    @property
    def guesses(self) -> Mapping[str, Guesses]:
        """Other models' guesses for all the rows, by source."""
        return getattr(self, "hints", {}).get("guesses", {})

    def check(self, labels: AnyLabels) -> None:
        # `fit` checks the rest, once it knows for how many rows it must hold scores.
        super().check(labels.subset(labels.labeled))

    def fit(self, graph: FittedGraph, labels: AnyLabels) -> Prediction:
        can_sample = settings_of(graph) is not None
        size = sample_size(len(graph.nodes), labels) if can_sample else None
        if size is None:
            super().check(labels)
            return super().fit(whole_graph(graph), labels)

        draw = RandomDraw(size)
        labeled = np.flatnonzero(labels.labeled)
        positions = np.union1d(draw.positions(graph), labeled)
        guessed = guessed_rows(self.guesses.values(), positions)
        positions = np.union1d(positions, guessed)
        super().check(labels.subset(positions))
        if not isinstance(labels, Labels):  # The shortcut needs classes.
            return self._fit_sample(graph, labels, positions)

        anchors = None
        links = None
        if self._has_use_for_anchors(graph):
            anchors, links = graph.derived(draw)
        first = self._fit_sample(graph, labels, positions, anchors, links)
        rare = rows_of_rare_classes(first.codes, positions, len(labels.classes))
        if not len(rare):
            return first
        positions = np.union1d(positions, rare)
        return self._fit_sample(graph, labels, positions, anchors, links)

    def _has_use_for_anchors(self, graph: FittedGraph) -> bool:
        """An anchor would ignore a row's own guess and words, and few sparse rows have one near."""
        return not self.guesses and graph.words is None and not sparse.issparse(graph.features)

    def _fit_sample(
        self,
        graph: FittedGraph,
        labels: AnyLabels,
        positions: np.ndarray,
        anchors: Anchors | None = None,
        links: Links | None = None,
    ) -> "SampledPrediction":
        """Learn from the rows at some `positions`, and answer all rows."""
        sample = self._learn(graph_of_sample(graph, positions), labels, positions)
        shortcut = None
        if anchors is not None and links is not None:
            shortcut = Shortcut.of(anchors, sample, positions, links.subset(positions))
        prediction = _prediction_of(self, graph, labels, sample, positions, shortcut)
        prediction.answer_all(links or ())
        return prediction

    def _learn(self, graph: FittedGraph, labels: AnyLabels, positions: np.ndarray) -> Prediction:
        """The plain fit on a sample's `graph`, with the labels and guesses at its `positions`."""
        learner = self
        if isinstance(learner, DefaultClassifier) and self.guesses:
            guesses = _guesses_at(self.guesses, positions)
            learner = replace(learner, hints={**learner.hints, "guesses": guesses})
        return super(Sampling, learner).fit(graph, labels.subset(positions)).filled()

    def reopen(
        self, graph: FittedGraph, labels: AnyLabels, stored: FittedGraph, positions: np.ndarray
    ) -> Prediction:
        """Learn from a `stored` sample alone, since the other rows may be out of reach by now."""
        sample = self._learn(stored, labels, positions)
        shortcut = None
        if isinstance(labels, Labels) and self._has_use_for_anchors(stored):
            anchors = Anchors.of(stored, positions)
            shortcut = Shortcut.of(anchors, sample, positions, anchors.link(stored.features))
        return _prediction_of(self, graph, labels, sample, positions, shortcut)

    def predict(self, prediction: Prediction, new: Attached) -> np.ndarray:
        if not isinstance(prediction, SampledPrediction):
            return super().predict(prediction, new)
        return prediction.model.answer_new(new.rows).values

    def explain(
        self,
        prediction: Prediction,
        rows: np.ndarray | Attached,
        contributions: np.ndarray | None = None,
    ) -> Attribution:
        if not isinstance(prediction, SampledPrediction):
            return super().explain(prediction, rows, contributions)
        if isinstance(rows, Attached):
            new = rows.rows
            guesses = {}
            values = self.predict(prediction, rows)
        else:
            features = load_rows(prediction.graph.features, rows)
            new = Rows(features, features, words=words_at(prediction.graph.words, rows))
            guesses = _guesses_at(self.guesses, rows)
            values = prediction.model.answer(features, rows).values

        # The sample holds every label in order, so its shares are those of the whole problem.
        sample = prediction.model.sample
        found = super().explain(sample, Attached(sample.graph, new, guesses=guesses), contributions)
        shares = found.shares
        if isinstance(sample.labels, Labels):  # The shortcut's probabilities differ a little.
            shares = split_among_labels(sample.labels, values, shares)
        return Attribution(values, shares, found.evidence)

    def columns(self, prediction: Prediction) -> dict[str, np.ndarray]:
        if not isinstance(prediction, SampledPrediction):
            return super().columns(prediction)
        return prediction.model.columns(prediction.results.nearest)


def _guesses_at(guesses: Mapping[str, Guesses], rows: np.ndarray) -> dict[str, Guesses]:
    return {name: source.subset(rows) for name, source in guesses.items()}


class DefaultClassifier(Sampling, ClassEnsemble):
    """The default for classes, at any size."""


class DefaultRegressor(Sampling, NumberEnsemble):
    """The default for one real target, at any size."""


class DefaultMultiOutput(Sampling, EachColumn):
    """The default for several tags or targets, at any size. They all share one sample."""


class Answers(NamedTuple):
    """What some rows get. `nearest` is each one's closest node of the sample, or -1 if blank."""

    values: np.ndarray
    novelty: np.ndarray
    reached: np.ndarray
    nearest: np.ndarray

    def put(self, rows: np.ndarray, others: "Answers") -> None:
        """Write `others` over the answers of some `rows`."""
        for whole, part in zip(self, others, strict=True):
            whole[rows] = part


@dataclass(frozen=True, eq=False)
class SampleModel:
    """All that it takes to answer a block of rows. A cluster's workers each get a copy.

    Attributes
    ----------
    sample, positions
        The prediction on the sample's graph, and where the sample's rows stand among all rows.
    empty : ndarray or None
        A mask of all the rows that have no content.
    shortcut : Shortcut or None
        For classes, it answers most rows several times faster than the members would.
    guesses : mapping
        Those for all the rows, by source.
    words : Words or None
        Those of all the rows' texts.
    """

    sample: Prediction
    positions: np.ndarray
    empty: np.ndarray | None
    shortcut: Shortcut | None
    guesses: Mapping[str, Guesses]
    words: Words | None

    def answer(self, rows: Matrix, positions: np.ndarray, *links: np.ndarray) -> Answers:
        """Answer the fitted rows at some `positions`. Their `Links` are found unless given."""
        graph = self.sample.graph
        nodes = np.searchsorted(self.positions, positions).clip(max=len(self.positions) - 1)
        in_sample = self.positions[nodes] == positions
        if in_sample.any():
            check_unchanged(rows[in_sample], fingerprints(graph.features[nodes[in_sample]]))
        in_sample &= self.sample.labels.labeled[nodes] | ~graph.blank[nodes]
        empty = None if self.empty is None else self.empty[positions]
        nodes[~in_sample] = -1
        guesses = _guesses_at(self.guesses, positions)
        words = words_at(self.words, positions)
        return self._answer(Rows(rows, rows, empty=empty, words=words), nodes, links, guesses)

    def answer_new(self, new: Rows) -> Answers:
        """Answer new rows. One that equals a fitted row gets that row's answer."""
        return self._answer(new, np.full(new.values.shape[0], -1), (), {})

    def columns(self, nearest: np.ndarray) -> dict[str, np.ndarray]:
        """What else the members show of some rows, which is what they show of the `nearest`."""
        of_sample = self.sample.learner.columns(self.sample)
        return {name: column[nearest] for name, column in of_sample.items()}

    def _answer(
        self,
        rows: Rows,
        nodes: np.ndarray,
        kept_links: tuple[np.ndarray, ...],
        guesses: Mapping[str, Guesses],
    ) -> Answers:
        """A row takes the answer at its one of the `nodes`, unless that is -1."""
        sample = self.sample
        shortcut = self.shortcut
        is_linked = np.zeros(len(nodes), bool)
        if shortcut is not None:
            links = Links(*kept_links) if kept_links else shortcut.anchors.link(rows.values)
            is_linked = shortcut.suits(links) & (nodes < 0)
            if rows.empty is not None:
                is_linked &= ~rows.empty
            nodes = np.where(is_linked, shortcut.nodes_for(links), nodes)
        found = Answers(sample.values[nodes], sample.novelty[nodes], sample.reached[nodes], nodes)

        # The members answer the rest. A linked row has its edges, and the others are searched for.
        is_left = nodes < 0
        if shortcut is not None:
            for some in self._blocks(is_left & is_linked):
                edges = shortcut.edges(links.subset(some), len(self.positions))
                new = self._attach(rows, guesses, some, edges)
                found.put(some, self._ask_members(new))
        for some in self._blocks(is_left & ~is_linked):
            new = self._attach(rows, guesses, some)
            found.put(some, self._ask_members(new))
        return found

    def _blocks(self, mask: np.ndarray) -> list[np.ndarray]:
        """The rows of a `mask`, in blocks that the members can answer at once."""
        rows = np.flatnonzero(mask)
        n_scores = self.sample.values.shape[1]
        return [rows[block] for block in row_blocks(len(rows), n_scores, _BLOCK_SCORES)]

    def _attach(
        self,
        rows: Rows,
        guesses: Mapping[str, Guesses],
        some: np.ndarray,
        edges: sparse.csr_array | None = None,
    ) -> Attached:
        """Join `some` of the rows to the sample's graph, by their `edges` or else by a search."""
        values = rows.values[some]
        empty = None if rows.empty is None else rows.empty[some]
        words = words_at(rows.words, some)
        own_rows = Rows(values, values, empty=empty, words=words)
        return Attached(self.sample.graph, own_rows, edges, _guesses_at(guesses, some))

    def _ask_members(self, new: Attached) -> Answers:
        """Predict some rows as the sample's model predicts new ones."""
        sample = self.sample
        values = sample.learner.predict(sample, new)
        is_blank = new.edges.sum(axis=1) == 0
        if isinstance(sample.labels, Labels):
            values[is_blank] = 1 / values.shape[1]
        reached = new.edges @ sample.reached > 0
        nearest = np.where(is_blank, -1, new.nearest.nodes)
        return Answers(values, sample.novelty_of(new), reached, nearest)


class Results(NamedTuple):
    """What is kept of all rows' `Answers`.

    Classes may be many, so their `values` are cut to two columns: the confidence and the margin.
    """

    codes: np.ndarray
    values: np.ndarray
    novelty: np.ndarray
    reached: np.ndarray
    nearest: np.ndarray


def _results_of_block(
    model: SampleModel, rows: Matrix, positions: np.ndarray, *links: np.ndarray
) -> Results:
    found = model.answer(rows, positions, *links)
    values = found.values
    codes = values.argmax(axis=1).astype(np.int32)
    if isinstance(model.sample.labels, Labels):
        values = np.column_stack([values.max(axis=1), margins(values)])
    return Results(codes, values, found.novelty, found.reached, found.nearest.astype(np.int32))


def _values_of_block(model: SampleModel, rows: Matrix, positions: np.ndarray) -> np.ndarray:
    return model.answer(rows, positions).values


class SampledPrediction(Prediction):
    """It keeps a few numbers a row. The classes' probabilities are found again on first use."""

    model: SampleModel
    _results: Results | None = None
    _is_filled = False

    def __init__(
        self, learner: Learner, graph: FittedGraph, labels: AnyLabels, model: SampleModel
    ) -> None:
        choices = model.sample.choices | {"sample_rows": len(model.positions)}
        if model.shortcut is not None:
            choices["groups"] = len(model.shortcut.nodes)
        vars(self).update(graph=graph, labels=labels, learner=learner, model=model)
        vars(self).update(choices=choices, follows={})

    __repr__ = object.__repr__  # A dataclass's would read the values.

    def answer_all(self, links: tuple[np.ndarray, ...] = ()) -> Results:
        """Answer all rows in blocks, and keep the `results`."""
        X = self.graph.features
        runner = self.learner.runner
        blocks = map_rows(_results_of_block, self.model, X, runner, "Labelling", *links)
        # Each column's blocks are let go as it is joined, or the results would be held twice.
        columns = list(zip(*blocks, strict=True))
        del blocks
        results = Results(*[np.concatenate(columns.pop(0)) for _ in Results._fields])
        vars(self)["_results"] = results
        return results

    @property
    def results(self) -> Results:
        """A fit finds them at once, so that they outlive a cluster. A stored model waits."""
        return self._results or self.answer_all()

    codes = property(lambda self: self.results.codes)
    confidence = property(lambda self: self.results.values[:, 0])
    margin = property(lambda self: self.results.values[:, 1])
    novelty = property(lambda self: self.results.novelty)
    reached = property(lambda self: self.results.reached)
    answered = property(lambda self: (self.results.nearest >= 0) | self._is_filled)
    held_out = property(lambda self: self.model.sample.held_out)
    for_new_rows = property(lambda self: self.model.sample)
    has_columns = property(lambda self: self._results is not None)
    has_values = False

    @cached_property
    def values(self) -> np.ndarray:  # type: ignore[override]
        if not isinstance(self.labels, Labels):
            return self.results.values
        n_rows = len(self.labels.codes)
        n_classes = len(self.labels.classes)
        check_memory(
            16 * n_rows * n_classes,  # The blocks are held while they are joined.
            f"Probabilities of {n_classes:,} classes at {n_rows:,} rows",
            "Use to_frame(), to_dask(), or predict_proba on some of the rows.",
        )
        blocks = map_rows(_values_of_block, self.model, self.graph.features, self.learner.runner)
        return np.concatenate(blocks)

    def values_at(self, nodes: np.ndarray) -> np.ndarray:
        if "values" in vars(self) or not isinstance(self.labels, Labels):
            return self.values[nodes]
        if not len(nodes):
            return self.model.sample.values[:0]
        return self.model.answer(load_rows(self.graph.features, nodes), nodes).values

    def attach(self, rows: Rows) -> Attached:
        # Only an explanation's paths ask for these edges, and so for the whole graph.
        return Attached(self.graph, rows)

    def novelty_of(self, new: Attached) -> np.ndarray:
        return self.model.answer_new(new.rows).novelty

    def filled(self) -> Prediction:
        # Only blank rows lack an answer, and their values already say that nothing is known.
        filled = copy(self)
        vars(filled)["_is_filled"] = True
        return filled

    def completed(self) -> Prediction:
        n_unreached = np.count_nonzero(self.answered & ~self.reached)
        if n_unreached and self.labels.labeled.any():
            warn(
                f"{n_unreached} of {len(self.reached)} rows are unreached: no path joins them to "
                "a label, so they may be of a class that has none. They are flagged in reached_."
            )
        return super().completed()


class _SampledMultiOutput(SampledPrediction, MultiOutputPrediction):
    """The same, with the columns of several tags or targets."""


def _prediction_of(
    learner: Sampling,
    graph: FittedGraph,
    labels: AnyLabels,
    sample: Prediction,
    positions: np.ndarray,
    shortcut: Shortcut | None,
) -> SampledPrediction:
    settings = settings_of(graph)
    assert settings is not None
    model = SampleModel(sample, positions, settings.empty, shortcut, learner.guesses, graph.words)
    if isinstance(labels, MultiOutput):
        return _SampledMultiOutput(learner, graph, labels, model)
    return SampledPrediction(learner, graph, labels, model)
