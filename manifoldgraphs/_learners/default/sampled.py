"""The default on a cluster: fit a sample on the client, and join all rows to it on the workers.

The sample serves as the anchors of Liu, He and Chang (2010). docs/scaling.md gives the reasons.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._graph.copies import fingerprints
from ..._graph.dask_store import DaskStore, check_unchanged, gather, shared, task
from ..._graph.space import sample_rows
from ..._graph.stores import identity, stack
from ..._inputs.features import Rows, check_features
from ..._inputs.labels import UNLABELED, Labels
from ..._inputs.types import Matrix
from ..._utils.blocks import row_blocks
from ..._utils.options import draw_seed, warn
from ..attached import Attached
from ..held_out import places
from ..learner import Learner
from ..prediction import Prediction
from .classes import ClassEnsemble
from .deferred import DeferredGraph
from .reduced import Answers, Keep, ReducedPrediction

# The client and every worker hold the sample, so wide rows make it smaller.
_MOST_ROWS, _LEAST_ROWS = 50_000, 20_000
_SAMPLE_BYTES = 2**26

_BLOCK_ROWS = 2**15  # Gives each of the sample's cells enough queries for a product.
_BLOCK_CELLS = 2**22


@dataclass(frozen=True, eq=False, kw_only=True)
class Sampled(Learner):
    """Fits `blend` to some rows of a `DeferredGraph`, which stays unbuilt."""

    blend: ClassEnsemble

    def fit(self, graph: DeferredGraph, labels: Labels) -> "SampledPrediction":
        positions = _choose_rows(graph, labels)
        self.blend.check(labels.subset(positions))
        rows = stack(DaskStore(graph.rows, identity, positions).map_blocks(identity))
        sample = self.blend.fit(graph.graph_of(rows), labels.subset(positions))
        return SampledPrediction.of(graph, labels, self, sample, positions)

    def predict(self, prediction: Prediction, new: Attached) -> np.ndarray:
        return self.blend.predict(prediction.for_new_rows, new)


def _choose_rows(graph: Any, labels: Labels) -> np.ndarray:
    """Rows at random, and the labelled ones; if those are more, the same share of each class."""
    X = graph.rows
    size = int(np.clip(_SAMPLE_BYTES * len(X) // X.nbytes, _LEAST_ROWS, _MOST_ROWS))
    seed = draw_seed(deepcopy(graph.run_options["random_state"]))
    labeled = np.flatnonzero(labels.labeled)
    codes = labels.codes[labeled]
    kept = labeled[places(codes) < np.bincount(codes)[codes] * (size / len(labeled))]
    return np.union1d(sample_rows(len(X), size, seed), kept)


class SampledPrediction(ReducedPrediction):
    """It keeps each row's class. The workers find the probabilities again when they are wanted."""

    positions: np.ndarray
    kept_codes: np.ndarray

    @classmethod
    def of(
        cls, graph: Any, labels: Labels, learner: Sampled, small: Prediction, positions: np.ndarray
    ) -> "SampledPrediction":
        """After one pass, so that a bad row fails the fit, and the classes outlive the cluster."""
        self = cls(
            graph=graph,
            labels=labels,
            learner=learner,
            choices=small.choices | {"sample_rows": len(positions)},
            follows={},
            small=small,
            positions=positions,
        )
        codes, reached = self.collect(_classes_and_reach)
        vars(self).update(kept_codes=codes, reached=reached)
        return self

    codes = property(lambda self: self.kept_codes)
    answers = property(lambda self: self.labels.classes[self.kept_codes])
    answered = property(lambda self: np.broadcast_to(True, self.kept_codes.shape))
    for_new_rows = property(lambda self: self.small)

    def filled(self) -> Prediction:
        return self

    def completed(self) -> Prediction:
        if lost := np.count_nonzero(~self.reached):
            warn(
                f"{lost} of {len(self.reached)} rows are unreached: no path joins them to a label, "
                "so they may be of a class that has none. They are flagged in reached_."
            )
        return self

    def chunks(self, keep: Callable[[Answers], Any]) -> list[Any]:
        """For each chunk of the rows, a delayed list of what `keep` makes of its blocks."""
        X: Any = self.graph.rows
        sample, starts, chunks = shared(self.small), np.cumsum([0, *X.chunks[0]]), []
        for start, stop, chunk in zip(starts, starts[1:], X.to_delayed().ravel(), strict=False):
            span = slice(*np.searchsorted(self.positions, [start, stop]))
            labeled = np.flatnonzero(self.labels.codes[start:stop] != UNLABELED)
            given = labeled, self.labels.codes[start + labeled]
            fixed = keep, self.positions[span] - start, span, given
            chunks.append(task("answer", _answer_chunk, *fixed)(sample, chunk))
        return chunks

    def collect(self, keep: Keep) -> list[np.ndarray]:
        return [np.concatenate(parts) for parts in zip(*gather(self.chunks(keep)), strict=True)]


def _classes_and_reach(found: Answers) -> tuple[np.ndarray, np.ndarray]:
    narrowest = np.min_scalar_type(found.values.shape[1])
    return found.values.argmax(axis=1).astype(narrowest), found.reached


def _answer_chunk(
    keep: Callable[[Answers], Any],
    drawn: np.ndarray,
    span: slice,
    given: tuple[np.ndarray, np.ndarray],
    sample: Prediction,
    chunk: Matrix,
) -> list[Any]:
    """The chunk's rows `drawn` are the sample's `span`. `given` has positions and class codes."""
    if len(drawn):
        check_unchanged(chunk[drawn], fingerprints(sample.graph.features[span]))
    codes = np.full(len(chunk), UNLABELED)
    codes[given[0]] = given[1]
    width = max(chunk.shape[1], sample.values.shape[1], _BLOCK_CELLS // _BLOCK_ROWS)
    blocks = row_blocks(len(chunk), width, _BLOCK_CELLS)
    return [keep(_answer(sample, check_features(chunk[block]), codes[block])) for block in blocks]


def _answer(sample: Prediction, rows: np.ndarray, codes: np.ndarray) -> Answers:
    """Answer as for new rows, but keep the given labels."""
    new, labeled = Rows(rows, rows), codes != UNLABELED
    attached = sample.attach(new)
    values = sample.learner.predict(sample, attached)
    values[labeled] = Labels(sample.labels.classes, codes[labeled]).as_matrix()
    novelty = np.where(labeled, 0, sample.novelty_of(attached))
    return Answers(values, novelty, labeled | (attached.edges @ sample.reached > 0), labeled)
