"""Which rows of a large problem the default learns from, and how the others are tied to them.

Some of the drawn rows serve as the anchors of Liu, He and Chang, "Large Graph
Construction for Scalable Semi-Supervised Learning" (2010). docs/scaling.md gives the reasons.
"""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._graph.dask_store import load_all, map_rows
from ..._graph.deferred import graph_of_sample, settings_of
from ..._graph.fitted import FittedGraph
from ..._graph.index import Index
from ..._graph.space import sample_rows
from ..._inputs.containers import is_dask
from ..._inputs.features import Rows
from ..._inputs.hints import Guesses
from ..._inputs.labels import UNLABELED, Labels
from ..._inputs.multi_output import AnyLabels
from ..._inputs.types import Matrix
from ..._utils.options import draw_seed
from ..prediction import Prediction

SAMPLE_ROWS = 100_000
"""How many rows are drawn. A fit on them takes seconds, and fewer would be clearly less right."""

ANCHORS = 20_000
"""How many of the drawn rows become anchors. However many the classes, no fewer are drawn."""

_MOST_SCORES = 2**23  # Of rows times classes, for each of which a solve holds several numbers.
_LOADED_BYTES = 2**30  # Of a Dask array that the client takes whole.

_CLASS_ROWS = 100  # A class with fewer rows in the sample is too thin to stand apart in its graph.
_LINKS = 3  # If this many anchors agree, the members differ from them on a few rows in a thousand.
_PROBES = 1000  # Enough for the distance that one row in a hundred exceeds.


def loaded_if_small(rows: Rows) -> Rows:
    """The rows of a small Dask array in memory, where the learners can use them all."""
    X = rows.values
    if not is_dask(X) or X.shape[0] > SAMPLE_ROWS or X.nbytes > _LOADED_BYTES:
        return rows
    return loaded(rows)


def loaded(rows: Rows) -> Rows:
    """The same rows in memory."""
    if not is_dask(rows.values):
        return rows
    values = load_all(rows.values)
    return replace(rows, values=values, table=values)


def sample_size(n_rows: int, labels: AnyLabels) -> int | None:
    """How many rows to draw at random, or None if the default should learn from all rows."""
    size = SAMPLE_ROWS
    if isinstance(labels, Labels):
        size = min(size, max(_MOST_SCORES // len(labels.classes), ANCHORS))

    # Answering the rows outside a sample takes time too, so it must leave out a third of them.
    # And it holds every label, so with very many it saves little.
    if 3 * size <= 2 * n_rows and 4 * np.count_nonzero(labels.labeled) < n_rows:
        return size
    return None


class Links(NamedTuple):
    """For some rows, their nearest anchors in order, and the distance to the first of those."""

    anchors: np.ndarray
    distances: np.ndarray

    def subset(self, rows: np.ndarray) -> "Links":
        """The links of some of the rows."""
        return Links(self.anchors[rows], self.distances[rows])

    @property
    def keys(self) -> np.ndarray:
        """A number that equal rows share: the nearest anchor, and the bits of the distance."""
        return self.anchors[:, 0].astype(np.int64) << 32 | self.distances.view(np.int32)


@dataclass(frozen=True, eq=False)
class Anchors:
    """A search among the rows at some `positions`.

    A row is remote if it is further than `usual_distance` from them all.
    """

    positions: np.ndarray
    index: Index
    usual_distance: float

    @classmethod
    def of(cls, graph: FittedGraph, positions: np.ndarray) -> "Anchors":
        """The anchors that are the nodes of a sample's `graph`."""
        index = graph.index
        assert index is not None
        probes = index.points[sample_rows(len(index), _PROBES)]
        to_next = index.query(probes, min(2, len(index))).distances[:, -1]
        return cls(positions, index, float(np.quantile(to_next, 0.99)))

    def link(self, rows: Matrix) -> Links:
        """Find some rows' anchors. The links of all rows are kept, so their types are narrow."""
        found = self.index.query(self.index.transform(rows), min(_LINKS, len(self.index)))
        anchors = self.index.first[found.indices].astype(np.min_scalar_type(len(self.positions)))
        distances = found.distances[:, 0].astype(np.float32)
        distances[self.index.space.is_blank(rows)] = np.inf
        return Links(anchors, distances)


@dataclass(frozen=True, eq=False)
class Shortcut:
    """A row among anchors of one class takes the nearest one's answer, and no member is asked.

    Attributes
    ----------
    nodes : ndarray
        Each anchor's node in the sample's graph.
    codes : ndarray
        Each anchor's class, or -1 if it is disputed. A label disputes its nearest anchor if that
        has another class, and so does a row of a class with few anchors. One that is both disputes
        all its own.
    is_labeled : ndarray
        A mask of the anchors that have a label, whose certainty no other row may take.
    keys_of_others : ndarray
        The `Links.keys` of the sample's other rows. Their copies must get their answers.
    """

    anchors: Anchors
    nodes: np.ndarray
    codes: np.ndarray
    is_labeled: np.ndarray
    keys_of_others: np.ndarray

    @classmethod
    def of(
        cls, anchors: Anchors, sample: Prediction, positions: np.ndarray, links: Links
    ) -> "Shortcut":
        """From a sample's prediction, and its rows' `positions` and `links`."""
        nodes = np.searchsorted(positions, anchors.positions)
        sample_codes = sample.codes
        labeled = sample.labels.labeled
        codes = sample_codes[nodes].astype(np.int32)
        disputes = codes[links.anchors] != sample_codes[:, None]
        anchors_of_class = np.bincount(codes, minlength=len(sample.labels.classes))
        is_rare = anchors_of_class[sample_codes] < _CLASS_ROWS
        disputes[:, 0] &= labeled | is_rare
        disputes[:, 1:] &= (labeled & is_rare)[:, None]
        codes[links.anchors[disputes]] = UNLABELED
        return cls(anchors, nodes, codes, labeled[nodes], np.delete(links.keys, nodes))

    def suits(self, links: Links) -> np.ndarray:
        """A mask of the rows whose anchors stand for the sample around them, so need no search."""
        is_suited = (self.codes[links.anchors] != UNLABELED).all(axis=1)
        is_suited &= links.distances <= self.anchors.usual_distance
        is_suited &= ~self.is_labeled[links.anchors[:, 0]]
        is_suited &= ~np.isin(links.keys, self.keys_of_others)
        return is_suited

    def edges(self, links: Links, n_nodes: int) -> sparse.csr_array:
        """The links as edges to the sample's graph. The nearer an anchor, the more it weighs."""
        n_rows, n_links = links.anchors.shape
        weights = np.tile(1 / np.sqrt(1 + np.arange(n_links)), n_rows)
        starts = n_links * np.arange(n_rows + 1)
        nodes = self.nodes[links.anchors].ravel()
        return sparse.csr_array((weights, nodes, starts), (n_rows, n_nodes))

    def nodes_for(self, links: Links) -> np.ndarray:
        """For each row, its nearest anchor's node if all its anchors have one class, or else -1."""
        codes = self.codes[links.anchors]
        is_settled = (codes == codes[:, :1]).all(axis=1)
        return np.where(is_settled, self.nodes[links.anchors[:, 0]], -1)


@dataclass(frozen=True)
class RandomDraw:
    """Rows drawn at random. The draw knows no label, so ``graph.derived`` can keep its work."""

    size: int

    def positions(self, graph: FittedGraph) -> np.ndarray:
        """Where the drawn rows stand, in rising order."""
        settings = settings_of(graph)
        assert settings is not None
        seed = draw_seed(deepcopy(settings.affinity.random_state))
        return sample_rows(len(graph.nodes), self.size, seed)

    def __call__(self, graph: FittedGraph) -> tuple[Anchors, Links]:
        """Some of the drawn rows as anchors, and the links of all rows to them."""
        drawn = self.positions(graph)
        positions = drawn[sample_rows(len(drawn), ANCHORS)]
        anchors = Anchors.of(graph_of_sample(graph, positions), positions)
        blocks = map_rows(_link_block, anchors, graph.features, anchors.index.runner, "Linking")
        return anchors, Links(*map(np.concatenate, zip(*blocks, strict=True)))


def _link_block(anchors: Anchors, rows: Matrix, _: np.ndarray) -> Links:
    return anchors.link(rows)


def guessed_rows(sources: Iterable[Guesses], drawn: np.ndarray) -> np.ndarray:
    """More rows for each source of guesses that covers too few of the `drawn` ones to be judged."""
    added = [np.empty(0, np.intp)]
    for source in sources:
        covered = np.flatnonzero(np.diff(source.chances.indptr))
        others = np.setdiff1d(covered, drawn, assume_unique=True)
        n_lacking = ANCHORS // 4 - (len(covered) - len(others))
        added.append(others[sample_rows(len(others), max(n_lacking, 0))])
    return np.concatenate(added)


def rows_of_rare_classes(codes: np.ndarray, positions: np.ndarray, n_classes: int) -> np.ndarray:
    """A second draw, of the classes that have too few rows in the sample at `positions`.

    `codes` are the classes that a first fit gave to all rows. Such a fit takes a rare class for
    larger than it is, so the draw holds the class itself and the rows around it.
    """
    drawn = [np.empty(0, np.intp)]
    if 2 * _CLASS_ROWS * n_classes > len(positions):  # There is no room, as no class is common.
        return drawn[0]
    in_sample = np.bincount(codes[positions], minlength=n_classes)
    for code in np.flatnonzero(in_sample < _CLASS_ROWS):
        others = np.setdiff1d(np.flatnonzero(codes == code), positions, assume_unique=True)
        drawn.append(others[sample_rows(len(others), 4 * _CLASS_ROWS)])
    return np.concatenate(drawn)
