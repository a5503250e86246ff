"""What a pickled campaign's record holds."""

from copy import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._estimators.base import Classifier
from .._estimators.graph_classifier import GraphClassifier
from .._graph.saved import SavedGraph
from .._inputs.features import Rows
from .._inputs.hints import Hints
from .._learners.methods.method import Method
from .._utils.stored import Stored
from .dataset import Dataset, GraphWithCopies, with_hints
from .engine import Engine, open_state
from .store import FileStore, MemoryStore, Step


@dataclass(frozen=True, eq=False, repr=False)
class SavedCampaign(Stored):
    """A campaign's steps, and its rows as numbers.

    Attributes
    ----------
    steps, seed, path
        What was done, the seed of the choice of rows, and the campaign's file or None.
    batch, batch_round
        The positions of the rows that were last handed out, and the round of their answers.
    graph : SavedGraph
        It has no weights if the campaign had not built them yet.
    estimator : classifier
        Its parameters say how to learn.
    reader : estimator, affinity or None
        What reads new rows as the campaign's own were read.
    hints, unlabeled
        The class names and guesses, and the marker of an unlabelled row.
    fingerprints : ndarray or None
        Of the rows' contents, in a campaign that has a file.
    empty : ndarray or None
        A mask of the rows that have no content, if the graph is not built.
    copies : ndarray or None
        For a ``networkx.Graph``, a number for each node that equal nodes share.
    data : table or None
        The user's table, only if a pickle of 0.3.0 held it.
    seeds_audits : bool
        Whether the user gave the seed, which then draws the audits too.
    """

    steps: list[Step]
    seed: int
    path: Path | None
    batch: set[int]
    batch_round: int
    graph: SavedGraph
    estimator: Classifier
    reader: object
    hints: Hints
    unlabeled: object
    fingerprints: np.ndarray | None
    empty: np.ndarray | None = None
    copies: np.ndarray | None = None
    data: object = None
    seeds_audits: bool = False


def save(engine: Engine) -> SavedCampaign:
    """The record of a running campaign."""
    dataset = engine.dataset
    rows = dataset.rows
    if rows is None:
        graph = SavedGraph.of(dataset.graph)
    else:
        graph = SavedGraph(dataset.nodes, rows.values, words=rows.words)
    # A campaign that began from a result or a model learns with the settings that it was lent.
    estimator = copy(dataset.estimator)
    learner = dataset.learner
    if isinstance(estimator, GraphClassifier) and isinstance(learner, Method):
        estimator.method = learner.name
        estimator.class_prior = learner.class_prior
        estimator.alpha = getattr(learner, "alpha", None)
    return SavedCampaign(
        steps=engine.steps,
        seed=engine.seed,
        seeds_audits=engine.seeds_audits,
        path=getattr(engine.store, "path", None),
        batch=engine.batch,
        batch_round=engine.batch_round,
        graph=graph,
        estimator=estimator,
        reader=dataset.reader,
        hints=dataset.hints,
        unlabeled=dataset.unlabeled,
        fingerprints=dataset.fingerprints,
        empty=getattr(rows, "empty", None),
        copies=getattr(dataset.built, "groups", None),
        data=dataset.table if dataset.table_was_pickled else None,
    )


def restore(saved: SavedCampaign) -> Engine:
    """The campaign that a record describes."""
    learner = saved.estimator._learner()
    if saved.hints:
        learner = with_hints(learner, saved.hints)
    nodes = saved.graph.nodes
    has_file = saved.path is not None
    dataset = Dataset(
        nodes, saved.estimator, learner, saved.reader, unlabeled=saved.unlabeled, has_file=has_file
    )
    dataset.fingerprints = saved.fingerprints
    dataset.table = saved.data
    dataset.table_was_pickled = saved.data is not None
    if saved.graph.weights is None:
        values = saved.graph.rows
        encoder = getattr(saved.reader, "_encoder", None)
        dataset.rows = Rows(values, values, nodes, encoder, saved.empty, words=saved.graph.words)
    elif saved.copies is None:
        dataset.built = saved.graph.open()
    else:
        dataset.built = GraphWithCopies.of_groups(saved.graph.open(), saved.copies)
    store = MemoryStore() if saved.path is None else FileStore(saved.path)
    engine = Engine(store, open_state(dataset, saved.steps), saved.seed, saved.seeds_audits)
    engine.batch = saved.batch
    engine.batch_round = saved.batch_round
    return engine
