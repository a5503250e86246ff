"""The graph of many rows, which is built only if someone asks, and the graphs of its samples."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeGuard

import numpy as np
from sklearn.base import clone

from .._inputs.containers import is_dask
from .._inputs.features import Rows
from .._inputs.table import TableEncoder
from .._inputs.words import words_at
from .adaptive import AdaptiveAffinity
from .affinity import BaseAffinity
from .dask_store import load_all, load_rows
from .fitted import FittedGraph, GrownGraph, fit_graph, unfitted_copy
from .space import METRICS


class DeferredGraph(FittedGraph):
    """Its `rows` and `nodes` cost nothing. All else builds the graph, which pickles leave out."""

    is_deferred = True

    unfitted: BaseAffinity
    source: Rows

    def __init__(self, unfitted: BaseAffinity, rows: Rows) -> None:
        values = rows.values.copy()  # The user may change their array.
        table = values if rows.table is rows.values else rows.table
        source = replace(rows, values=values, table=table)
        vars(self).update(nodes=rows.nodes, rows=values, unfitted=unfitted, source=source)

    @cached_property
    def built(self) -> FittedGraph:
        """The whole graph."""
        rows = self.source
        if rows.table is None:  # A pickle leaves out a table of texts.
            rows = replace(rows, table=rows.values)
        return FittedGraph.of(clone(self.unfitted).fit(rows))

    weights = property(lambda self: self.built.weights)
    index = property(lambda self: self.built.index)
    affinity = property(lambda self: self.built.affinity)
    words = property(lambda self: self.source.words)

    __repr__ = object.__repr__  # A dataclass's would read the weights.


def _suits_a_sample(affinity: object) -> TypeGuard[BaseAffinity]:
    """Whether an affinity's settings mean the same on a sample of the rows.

    A radius does not, nor do neighbours that the user found. The affinities that take Dask arrays
    are those that join each row to a number of its nearest.
    """
    if not isinstance(affinity, BaseAffinity) or not affinity._takes_dask:
        return False
    return isinstance(affinity.neighbors, str) and affinity.metric in METRICS


def deferred_graph(
    option: object, rows: Rows, run_options: Mapping[str, object]
) -> DeferredGraph | None:
    """The graph that a ``graph=`` option asks for, or None if no sample can stand for it."""
    affinity = AdaptiveAffinity() if option is None else option
    if not _suits_a_sample(affinity):
        return None
    return DeferredGraph(unfitted_copy(affinity, run_options), rows)


class Settings(NamedTuple):
    """What makes a graph of some rows: the affinity, and what is known of all the rows."""

    affinity: BaseAffinity
    encoder: TableEncoder | None
    empty: np.ndarray | None


def settings_of(graph: FittedGraph) -> Settings | None:
    """How to build the graph of a sample, or None if no sample can stand for this graph."""
    if isinstance(graph, DeferredGraph):
        return Settings(graph.unfitted, graph.source.encoder, graph.source.empty)
    affinity = graph.base.affinity if isinstance(graph, GrownGraph) else graph.affinity
    if not _suits_a_sample(affinity):
        return None
    return Settings(affinity, affinity._encoder, graph.blank if graph.blank.any() else None)


def whole_graph(graph: FittedGraph) -> FittedGraph:
    """The graph of all rows, with those in memory. Without them only its edges could be used."""
    if is_dask(graph.rows):
        return graph.derived(_built_in_memory)
    return graph.built if isinstance(graph, DeferredGraph) else graph


def _built_in_memory(graph: FittedGraph) -> FittedGraph:
    affinity = graph.unfitted if isinstance(graph, DeferredGraph) else graph.affinity
    values = load_all(graph.features)
    return fit_graph(affinity, Rows(values, values, graph.nodes), {})


def graph_of_sample(graph: FittedGraph, positions: np.ndarray) -> FittedGraph:
    """The graph that the same settings give to the rows at some rising `positions`."""
    settings = settings_of(graph)
    assert settings is not None
    affinity = clone(settings.affinity)
    if affinity.neighbors == "auto":  # All the other rows will be queries, so speed matters.
        affinity.neighbors = "approximate"
    values = load_rows(graph.features, positions)
    empty = None if settings.empty is None else settings.empty[positions]
    words = words_at(graph.words, positions)
    rows = Rows(values, values, range(len(positions)), settings.encoder, empty, words=words)
    return FittedGraph.of(affinity.fit(rows))
