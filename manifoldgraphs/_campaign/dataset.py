"""A campaign's rows: their names, their fingerprints, their graph and the learner on it."""

import threading
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import NamedTuple

import narwhals.stable.v2 as nw
import networkx as nx
import numpy as np
from scipy import sparse
from sklearn.base import clone

from .._estimators.base import Classifier
from .._estimators.graph_classifier import GraphClassifier
from .._estimators.multi_manifold import MultiManifoldClassifier
from .._graph.fitted import FittedGraph, fit_graph, is_precomputed
from .._graph.stores import stack
from .._inputs.containers import are_named, as_native, is_dask
from .._inputs.features import Rows, node_names, read_rows
from .._inputs.fingerprints import fingerprints, row_fingerprints
from .._inputs.hints import Hints, has_evidence, read_hints, renamed, with_classes
from .._inputs.labels import Labels
from .._inputs.table import is_table
from .._inputs.types import ClassesLike, EncoderLike, GuessesLike, Nodes, RowsLike
from .._learners.default.ensemble import Ensemble
from .._learners.learner import Learner
from .._learners.prediction import Prediction
from .._networkx.source import Source, copy_groups, read_source
from .answers import Label
from .row_names import RowNames
from .store import FileStore, MemoryStore, Vectors

_BUILDING = threading.Lock()


@dataclass(frozen=True, eq=False)
class GraphWithCopies(FittedGraph):
    """The graph of a ``networkx.Graph``, which alone could tell which nodes are copies."""

    groups: np.ndarray = field(kw_only=True)

    @classmethod
    def of_groups(cls, graph: FittedGraph, groups: np.ndarray) -> "GraphWithCopies":
        """The same graph, in which the nodes of each group are copies."""
        kept = {each.name: getattr(graph, each.name) for each in fields(FittedGraph)}
        return cls(**kept, groups=groups)

    @cached_property
    def copies(self) -> np.ndarray:
        return self.groups


@dataclass(eq=False)
class Dataset(RowNames):
    """The rows of a campaign, and how to learn on them.

    Attributes
    ----------
    estimator, learner
        The model whose settings count, and its learner with any class names and guesses.
    reader : estimator, affinity or None
        What reads new rows as these were read.
    rows, built
        The graph is built from the rows on first use, so a resumed campaign can ask before it.
    table : table or None
        The user's table, to show to people. A pickle leaves it out, unless it came from one.
    """

    estimator: Classifier
    learner: Learner
    reader: object
    rows: Rows | None = None
    built: FittedGraph | None = None
    table: object = None
    table_was_pickled: bool = False

    @property
    def graph(self) -> FittedGraph:
        """The graph of the rows."""
        return self.built or self.build_graph()

    def build_graph(self) -> FittedGraph:
        """Build the graph, unless another thread has."""
        with _BUILDING:
            if self.built is None:
                assert self.rows is not None
                self.built = self.estimator._build(self.rows)
                self.rows = None
            return self.built

    @property
    def hints(self) -> Hints:
        """The class names and guesses that the learner has."""
        return getattr(self.learner, "hints", {})

    def take_hints(
        self, classes: ClassesLike | None, guesses: "GuessesLike | None", store: MemoryStore
    ) -> list[Label]:
        """Give the learner the evidence in ``classes=`` and ``guesses=``; return their classes."""
        if classes is None:
            classes = getattr(self.estimator, "classes", None)
        hints = dict(self.hints)
        if classes is not None or guesses is not None:
            encoder = getattr(self.reader, "_encoder", None)
            rows = self.rows or Rows(self.graph.features, None, self.nodes, encoder)
            hints |= read_hints(classes, guesses, rows, cache=Vectors(store))
        if hasattr(self.learner, "hints"):
            self.learner = with_hints(self.learner, hints if has_evidence(hints) else {})
        elif guesses is not None or isinstance(classes, Mapping):
            raise ValueError("guesses, and classes with descriptions, need the default method.")
        return _classes_in(hints)

    @property
    def hinted_classes(self) -> list[Label]:
        """The classes that the learner knows without a label."""
        return _classes_in(self.hints)

    def fit(
        self, labels: Labels | None, new_names: Mapping[Label, Label], last: Prediction | None
    ) -> Prediction | None:
        """The prediction from these labels and the hints, whose classes may have `new_names`."""
        learner = self.learner
        if has_evidence(self.hints):
            hints = renamed(self.hints, new_names)
            learner = with_hints(learner, hints)
            labels = with_classes(labels, hints, len(self.nodes), False)
        if labels is None:
            return None
        learner.check(labels)
        if last is None or last.graph is not self.graph:
            return learner.fit(self.graph, labels).filled()
        same_classes = last.labels.classes.tolist() == labels.classes.tolist()
        if same_classes and np.array_equal(last.labels.codes, labels.codes):
            return last
        return learner.refit(last, labels).filled()

    def model(self, prediction: Prediction) -> Classifier:
        """An estimator that is fitted to the rows, and reads new ones as these were read."""
        model = copy(self.estimator)
        if self.reader is None:
            model.graph = "precomputed"
            model.n_features_in_ = len(self.nodes)
        for name in "_encoder", "n_features_in_", "feature_names_in_":
            if name in getattr(self.reader, "__dict__", ()):
                setattr(model, name, getattr(self.reader, name))
        model.__dict__.update(model._attributes(prediction))
        return model

    def with_rows(self, X: "RowsLike", store: MemoryStore) -> "Dataset":
        """The data with more rows at its end, and the graph of them all."""
        graph = self.graph
        if graph.index is None or graph.rows is None or self.reader is None or is_dask(graph.rows):
            raise ValueError(
                "Rows can be added only to a campaign that began with rows in memory. Start it "
                "again on all the data; with the same path, it keeps its labels."
            )
        new = read_rows(X, self.reader, reset=False, cache=Vectors(store))
        nodes = self._with_names_of(X, new.values.shape[0])
        prints = self.fingerprints
        if prints is not None:
            new_prints = row_fingerprints(new, getattr(self.reader, "feature_names_in_", None))
            prints = np.vstack([prints, new_prints[:, : prints.shape[1]]])
        table = _joined_tables(self.table, as_native(X))

        affinity = getattr(graph, "base", graph).affinity
        rows = _joined_rows(graph, affinity, new, nodes)
        if table is not None and not rows.encoded:  # A user's affinity may pick columns by name.
            rows = replace(rows, table=table)
        built = fit_graph(affinity, rows, {})
        return replace(self, nodes=nodes, built=built, fingerprints=prints, table=table)

    def _with_names_of(self, X: "RowsLike", n_new: int) -> Nodes:
        if not are_named(self.nodes):
            return range(len(self.nodes) + n_new)
        if not hasattr(X, "iloc"):
            raise ValueError("The rows have names, so X must be a pandas frame with an index.")
        names = node_names(X, n_new)
        for name in names:
            if self.has(name):
                raise ValueError(
                    f"There is a row named {name!r} already. Give X an index of new names."
                )
        return [*self.nodes, *names]


class Opened(NamedTuple):
    """A campaign's rows, and the labels that came with them from a fitted model."""

    dataset: Dataset
    labels: Labels | None


def open_dataset(
    data: object, model: Classifier | None, encoder: "EncoderLike | None", store: MemoryStore
) -> Opened:
    """Read whatever a user gave as a campaign's data."""
    data = as_native(data)
    has_file = isinstance(store, FileStore)
    is_fitted = any(hasattr(type(data), name) for name in ("fit", "_as_source"))
    if is_fitted or isinstance(data, nx.Graph):
        if encoder is not None:
            raise ValueError("encoder needs raw rows, and not a graph or a fitted model.")
        return _open_source(data, model, has_file)

    estimator = _cloned(model)
    if encoder is not None:
        estimator.encoder = encoder
    learner = estimator._learner()
    precomputed = is_precomputed(estimator.graph)
    if precomputed or estimator._takes_distances:
        rows = estimator._read(data, precomputed)
    else:
        rows = read_rows(data, estimator, dask=estimator._takes_dask, cache=Vectors(store))
    dataset = Dataset(
        rows.nodes, estimator, learner, estimator, unlabeled=estimator.unlabeled, has_file=has_file
    )
    dataset.rows = rows
    if has_file:
        dataset.fingerprints = row_fingerprints(rows)
    if is_table(data):
        dataset.table = data
    return Opened(dataset, None)


def _open_source(data: object, model: Classifier | None, has_file: bool) -> Opened:
    source = read_source(data)
    graph = source.graph
    if source.G is not None:
        graph = GraphWithCopies.of_groups(graph, copy_groups(source))
    estimator = _cloned(model)
    learner = estimator._learner()
    dataset = Dataset(
        graph.nodes,
        estimator,
        learner,
        graph.affinity,
        unlabeled=estimator.unlabeled,
        has_file=has_file,
    )
    dataset.built = graph
    if has_file:
        dataset.fingerprints = _fingerprints_of(source)

    lent = source.prediction
    if lent is None or not isinstance(lent.labels, Labels):
        return Opened(dataset, None)
    chooses_graph = type(lent.learner) is type(MultiManifoldClassifier()._learner())
    if model is None and not chooses_graph:
        dataset.learner = lent.learner
        dataset.unlabeled = source.unlabeled
        if isinstance(data, Classifier):
            dataset.estimator = copy(data)
    return Opened(dataset, lent.labels)


def with_hints(learner: Learner, hints: Hints) -> Learner:
    """The default learner, with other class names and guesses."""
    assert isinstance(learner, Ensemble)
    return replace(learner, hints=hints)


def _classes_in(hints: Hints) -> list[Label]:
    guessed = [name for source in hints.get("guesses", {}).values() for name in source.classes]
    return [*hints.get("classes", []), *guessed]


def _cloned(model: object) -> Classifier:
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


def _fingerprints_of(source: Source) -> np.ndarray | None:
    affinity = source.graph.affinity
    of_table = getattr(affinity, "_fingerprints", None)
    if of_table is not None:
        return of_table
    points = source.graph.rows if source.G is None else source.points()
    if points is None:
        return None
    return fingerprints(points, getattr(affinity, "feature_names_in_", None))


def _joined_rows(graph: FittedGraph, affinity: object, new: Rows, nodes: Nodes) -> Rows:
    """The graph's rows and then the new ones, which were encoded in the same way."""
    values = new.values
    if sparse.issparse(graph.rows):
        values = sparse.csr_array(values)
    elif isinstance(values, sparse.csr_array):
        values = values.toarray()
    values = stack([graph.rows, values])

    def joined(old: np.ndarray | None, added: np.ndarray | None, gap: object) -> np.ndarray | None:
        if old is None and added is None:
            return None
        whole = np.full(len(nodes), gap)
        if old is not None:
            whole[: len(old)] = old
        if added is not None:
            whole[len(graph.nodes) :] = added
        return whole

    words = None
    if graph.words is not None and new.words is not None:
        words = graph.words.followed_by(new.words)
    return Rows(
        values,
        values,
        nodes,
        new.encoder,
        empty=joined(getattr(affinity, "_empty", None), new.empty, False),
        texts=joined(getattr(affinity, "_texts", None), new.texts, None),
        images=joined(getattr(affinity, "_images", None), new.images, None),
        words=words,
    )


def _joined_tables(table: object, more: object) -> object:
    """Two tables as one, or None if their library cannot join them."""
    if table is None or not is_table(more):
        return None
    try:
        return nw.concat([nw.from_native(table), nw.from_native(more)], how="diagonal").to_native()
    except Exception:  # Each library has errors of its own for columns of two types.
        return None
