"""A campaign's rows: their graph, their names and their fingerprints."""

import threading
from collections.abc import Hashable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any

import narwhals.stable.v2 as nw
import networkx as nx
import numpy as np
from sklearn.base import clone

from .._estimators.base import Classifier
from .._estimators.graph_classifier import GraphClassifier
from .._estimators.multi_manifold import MultiManifoldClassifier
from .._graph.fitted import FittedGraph, is_precomputed
from .._inputs.features import Nodes, Rows, are_named, is_dask, node_names, read_rows
from .._inputs.fingerprints import fingerprints
from .._inputs.hints import has_evidence, read_hints, renamed, with_classes
from .._inputs.labels import Labels
from .._inputs.table import is_table
from .._learners.learner import Learner
from .._learners.prediction import Prediction
from .._networkx.source import Source, copy_groups, read_source
from .._utils.stored import own_fields
from .growth import grow
from .store import FileStore, MemoryStore, Vectors, portable

_BUILDING = threading.Lock()
_READING = {"_encoder", "n_features_in_", "feature_names_in_"}


@dataclass(frozen=True, eq=False)
class GraphWithCopies(FittedGraph):
    """The graph of a ``networkx.Graph``, which alone could tell which nodes are copies."""

    groups: np.ndarray = field(kw_only=True)

    @cached_property
    def copies(self) -> np.ndarray:
        return self.groups


@dataclass(eq=False)
class Pool:
    """The rows' `nodes`, their `learner`, and the estimator or affinity that reads new rows.

    A pool that is `filed` knows its rows by names that a file can hold, and by their
    `fingerprints` if they have contents. The graph is `built` from the `rows` on first use, so a
    resumed campaign can ask before it has one. `data` is the table that the user gave, and
    `estimator` the model whose settings the learner has.
    """

    nodes: Nodes
    learner: Learner
    reader: Any
    unlabeled: Any
    filed: bool
    fingerprints: np.ndarray | None
    built: FittedGraph | None = None
    rows: Rows | None = None
    data: Any = None
    estimator: Any = None
    keeps_data: bool = False
    """Only a table that came in an old pickle goes into a new one."""

    def _fields_to_pickle(self) -> dict[str, object]:
        return own_fields(self) | {"data": self.data if self.keeps_data else None}

    @classmethod
    def of(
        cls, data: Any, model: Any, encoder: Any, store: MemoryStore
    ) -> tuple["Pool", Labels | None]:
        """The pool, and the labels of `data` if it is a fitted model."""
        filed = isinstance(store, FileStore)
        if isinstance(data, nx.Graph) or any(hasattr(type(data), a) for a in ("fit", "_as_source")):
            if encoder is not None:
                raise ValueError("encoder needs raw rows, and not a graph or a fitted model.")
            return cls._of_source(data, model, filed)
        model = _checked(model)
        if encoder is not None:
            model.encoder = encoder
        learner, precomputed = model._learner(), is_precomputed(model.graph)
        rows = (
            model._read(data, precomputed)
            if precomputed or model._takes_distances
            else read_rows(data, model, dask=model._takes_dask, cache=Vectors(store))
        )
        prints = fingerprints(rows.contents) if filed else None
        settings = learner, model, model.unlabeled, filed
        table = data if is_table(data) else None
        return cls(rows.nodes, *settings, prints, rows=rows, data=table, estimator=model), None

    @classmethod
    def _of_source(cls, data: Any, model: Any, filed: bool) -> tuple["Pool", Labels | None]:
        source, estimator = read_source(data), _checked(model)
        graph, lent = source.graph, source.prediction
        learner, unlabeled, labels = estimator._learner(), estimator.unlabeled, None
        if lent is not None and isinstance(lent.labels, Labels):
            labels = lent.labels
            if model is None and type(lent.learner) is not type(
                MultiManifoldClassifier()._learner()
            ):
                learner, unlabeled = lent.learner, source.unlabeled
                estimator = copy(data) if isinstance(data, Classifier) else estimator
        if source.G is not None:
            kept = {each.name: getattr(graph, each.name) for each in fields(FittedGraph)}
            graph = GraphWithCopies(**kept, groups=copy_groups(source))
        prints = _fingerprints_of(source) if filed else None
        settings = learner, graph.affinity, unlabeled, filed
        return cls(graph.nodes, *settings, prints, graph, estimator=estimator), labels

    def take_hints(self, classes: Any, guesses: Any, store: MemoryStore) -> list[Any]:
        """Give the learner the evidence in ``classes=`` and ``guesses=``; return their classes."""
        classes = getattr(self.estimator, "classes", None) if classes is None else classes
        hints = dict(getattr(self.learner, "hints", {}))
        if classes is not None or guesses is not None:
            encoder = getattr(self.reader, "_encoder", None)
            rows = self.rows or Rows(self.graph.features, None, self.nodes, encoder)
            hints |= read_hints(classes, guesses, rows, cache=Vectors(store))
        if hasattr(self.learner, "hints"):
            self.learner = replace(self.learner, hints=hints if has_evidence(hints) else {})  # type: ignore[call-arg]
        elif guesses is not None or isinstance(classes, Mapping):
            raise ValueError("guesses, and classes with descriptions, need the default method.")
        guessed = [name for each in hints.get("guesses", {}).values() for name in each.classes]
        return [*hints.get("classes", []), *guessed]

    def posed(self, labels: Labels | None, names: Mapping[Any, Any]) -> tuple[Learner, Any]:
        """The learner and the labels to fit, with the hints' classes under their new `names`."""
        if not has_evidence(hints := getattr(self.learner, "hints", {})):
            return self.learner, labels
        hints = renamed(hints, names)
        learner = replace(self.learner, hints=hints)  # type: ignore[call-arg]
        return learner, with_classes(labels, hints, len(self.nodes), False)

    @property
    def graph(self) -> FittedGraph:
        """The graph of the rows."""
        if self.built is None:
            with _BUILDING:
                if self.built is None:
                    self.built, self.rows = self.estimator._build(self.rows), None
        return self.built

    def model(self, prediction: Prediction) -> Any:
        """An estimator that is fitted to the rows, and reads new ones as these were read."""
        model = copy(self.estimator)
        if self.reader is None:
            model.graph, model.n_features_in_ = "precomputed", len(self.nodes)
        read = vars(self.reader or model).keys() & _READING
        vars(model).update({name: getattr(self.reader or model, name) for name in read})
        vars(model).update(model._attributes(prediction))
        return model

    @cached_property
    def keys(self) -> list[Hashable]:
        """The rows' names as steps hold them."""
        return list(map(self._key, self.nodes) if are_named(self.nodes) else self.nodes)

    @cached_property
    def digest(self) -> bytes:
        """The same only for the same rows in the same order."""
        prints = b"" if self.fingerprints is None else self.fingerprints.tobytes()
        return blake2b(repr(self.keys).encode(errors="replace") + prints, digest_size=16).digest()

    def _key(self, row: Any) -> Hashable:
        # A gap in a name does not equal itself.
        has_gap = isinstance(row, tuple) and any(p != p for p in row if isinstance(p, float))
        return portable(row) if self.filed or has_gap else row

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
                    f"{self.nodes[0]!r}."
                )
            found.append(self._position_of_key[self._key(row)])
            if isinstance(row, bool | np.bool_) and not isinstance(self.nodes[found[-1]], bool):
                raise TypeError("Name the rows, and give no mask: True and False are no names.")
        return found

    def has(self, row: Any) -> bool:
        """Whether a row has this name."""
        try:
            return self._key(row) in self._position_of_key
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
        return tuple(self.fingerprints[np.asarray(positions, np.intp), 0].tolist())

    def differ(self, positions: np.ndarray, prints: Iterable[int | None]) -> np.ndarray:
        """A mask of the rows that are here, with other contents than they had."""
        if self.fingerprints is None:
            return np.zeros(len(positions), bool)
        pairs = zip(prints, self.fingerprints[positions].tolist(), strict=True)
        unequal = [then is not None and then not in now for then, now in pairs]
        return np.array(unequal, bool) & (positions >= 0)

    def with_rows(self, X: Any, store: MemoryStore) -> "Pool":
        """The pool with more rows at its end."""
        graph = self.graph
        if graph.index is None or graph.rows is None or self.reader is None or is_dask(graph.rows):
            raise ValueError(
                "Rows can be added only to a campaign that began with rows in memory. Start it "
                "again on all the data; with the same path, it keeps its labels."
            )
        new = read_rows(X, self.reader, reset=False, cache=Vectors(store))
        n_old, n_new = len(graph.nodes), new.values.shape[0]
        if are_named(graph.nodes) and not hasattr(X, "iloc"):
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
            prints = np.vstack([prints, fingerprints(new.contents, columns)[:, : prints.shape[1]]])
        data = None
        if self.data is not None and is_table(X):
            data = _joined(self.data, X)
        grown = grow(graph, new, nodes)
        return replace(self, nodes=nodes, built=grown, fingerprints=prints, data=data)


def _joined(table: Any, more: Any) -> Any:
    """Two tables as one, or None if their library cannot join them. It is only for show."""
    try:
        return nw.concat([nw.from_native(t) for t in (table, more)], how="diagonal").to_native()
    except Exception:  # Each library has errors of its own for columns of two types.
        return None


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
