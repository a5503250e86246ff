"""A campaign's rows: their graph, their names and their fingerprints."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
from sklearn.base import clone

from .._affinities.fitted import FittedGraph, is_precomputed
from .._base.stored import Stored
from .._estimators.base import Classifier
from .._estimators.graph_classifier import GraphClassifier
from .._estimators.multi_manifold import MultiManifoldClassifier
from .._graphs.source import Source, read_source
from .._inputs.features import are_named, is_dask, is_frame, node_names, read_rows
from .._inputs.fingerprints import fingerprints
from .._inputs.labels import Labels
from .._model.learner import Learner
from .._summary.measures import copy_groups
from .growth import grow
from .store import portable


@dataclass(frozen=True, eq=False)
class GraphWithCopies(FittedGraph):
    """The graph of a ``networkx.Graph``, which alone could tell which nodes are copies."""

    groups: np.ndarray = field(kw_only=True)

    @cached_property
    def copies(self) -> np.ndarray:
        return self.groups


@dataclass(frozen=True, eq=False)
class Pool(Stored):
    """The `graph`, its `learner`, and the estimator or affinity that is the `reader` of new rows.

    A pool that is `filed` knows its rows by names that a file can hold, and by their
    `fingerprints` if they have contents.
    """

    graph: FittedGraph
    learner: Learner
    reader: Any
    unlabeled: Any
    filed: bool
    fingerprints: np.ndarray | None

    @classmethod
    def of(cls, data: Any, model: Any, filed: bool) -> tuple["Pool", Labels | None]:
        """The pool, and the labels of `data` if it is a fitted model."""
        if isinstance(data, nx.Graph) or hasattr(data, "fit") or hasattr(data, "_as_source"):
            return cls._of_source(read_source(data), model, filed)
        model = _checked(model)
        learner, precomputed = model._learner(), is_precomputed(model.graph)
        rows = (
            model._read(data, precomputed)
            if precomputed or model._takes_distances
            else read_rows(data, model, dask=model._takes_dask)
        )
        prints = fingerprints(rows.table) if filed else None
        return cls(model._build(rows), learner, model, model.unlabeled, filed, prints), None

    @classmethod
    def _of_source(cls, source: Source, model: Any, filed: bool) -> tuple["Pool", Labels | None]:
        graph, lent, checked = source.graph, source.prediction, _checked(model)
        learner, unlabeled, labels = checked._learner(), checked.unlabeled, None
        if lent is not None and isinstance(lent.labels, Labels):
            labels = lent.labels
            if model is None and type(lent.learner) is not type(
                MultiManifoldClassifier()._learner()
            ):
                learner, unlabeled = lent.learner, source.unlabeled
        if source.G is not None:
            kept = {each.name: getattr(graph, each.name) for each in fields(FittedGraph)}
            graph = GraphWithCopies(**kept, groups=copy_groups(source))
        prints = _fingerprints_of(source) if filed else None
        return cls(graph, learner, graph.affinity, unlabeled, filed, prints), labels

    @cached_property
    def keys(self) -> list[Hashable]:
        """The rows' names as steps hold them."""
        return list(map(portable, self.graph.nodes) if self.filed else self.graph.nodes)

    @cached_property
    def _position_of_key(self) -> dict[Hashable, int]:
        found = dict(zip(self.keys, range(len(self.keys)), strict=True))
        if len(found) < len(self.keys):
            raise ValueError(
                "Two rows' names have the same text, so a file cannot tell them apart."
            )
        return found

    def positions(self, rows: Iterable[Any]) -> list[int]:
        """Where the rows stand that a user names."""
        found = []
        for row in rows:
            if not self.has(row):
                shown = row.item() if isinstance(row, np.generic) else row
                raise ValueError(
                    f"{shown!r} is not a row of this campaign. Its rows have names such as "
                    f"{self.graph.nodes[0]!r}."
                )
            found.append(self._position_of_key[portable(row) if self.filed else row])
        return found

    def has(self, row: Any) -> bool:
        """Whether a row has this name."""
        try:
            return (portable(row) if self.filed else row) in self._position_of_key
        except TypeError:
            return False

    def find(self, keys: Iterable[Hashable]) -> np.ndarray:
        """Where the rows of a step stand, or -1 for one that is not here."""
        position_of = self._position_of_key
        return np.array([position_of.get(key, -1) for key in keys], dtype=np.intp)

    def prints_at(self, positions: Any) -> tuple[int | None, ...]:
        """Some rows' fingerprints, or None for each."""
        if self.fingerprints is None:
            return (None,) * len(positions)
        return tuple(self.fingerprints[positions].tolist())

    def differ(self, positions: np.ndarray, prints: Iterable[int | None]) -> np.ndarray:
        """A mask of the rows that are here, with other contents than they had."""
        pairs = zip(prints, self.prints_at(positions), strict=True)
        unequal = [None not in (then, now) and then != now for then, now in pairs]
        return np.array(unequal, bool) & (positions >= 0)

    def with_rows(self, X: Any) -> "Pool":
        """The pool with more rows at its end."""
        graph = self.graph
        if graph.index is None or graph.rows is None or self.reader is None or is_dask(graph.rows):
            raise ValueError(
                "Rows can be added only to a campaign that began with rows in memory. Start it "
                "again on all the data; with the same path, it keeps its labels."
            )
        new = read_rows(X, self.reader, reset=False)
        n_old, n_new = len(graph.nodes), new.values.shape[0]
        if are_named(graph.nodes) and not is_frame(X):
            raise ValueError("The rows have names, so X must be a pandas frame with an index.")
        names = node_names(X, n_new) if are_named(graph.nodes) else range(n_old, n_old + n_new)
        for name in filter(self.has, names):
            raise ValueError(
                f"There is a row named {name!r} already. Give X an index of new names."
            )
        nodes = [*graph.nodes, *names] if are_named(graph.nodes) else range(n_old + n_new)
        prints = self.fingerprints
        if prints is not None:
            columns = getattr(self.reader, "feature_names_in_", None)
            prints = np.append(prints, fingerprints(new.table, columns))
        return replace(self, graph=grow(graph, new, nodes), fingerprints=prints)


def _fingerprints_of(source: Source) -> np.ndarray | None:
    affinity, points = source.graph.affinity, source.graph.rows
    if (of_table := getattr(affinity, "_fingerprints", None)) is not None:
        return of_table
    points = points if source.G is None else source.points()
    columns = getattr(affinity, "feature_names_in_", None)
    return None if points is None else fingerprints(points, columns)


def _checked(model: Any) -> Any:
    if model is None:
        return GraphClassifier()
    if isinstance(model, MultiManifoldClassifier):
        raise TypeError(
            "MultiManifoldClassifier chooses its graph by the labels, so it cannot serve."
        )
    if not isinstance(model, Classifier):
        raise TypeError(
            f"model must be a GraphClassifier or a LaplacianRLSClassifier; got {model!r}."
        )
    return clone(model)
