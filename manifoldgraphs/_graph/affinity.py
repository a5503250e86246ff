"""What all affinities share: checks, the index, symmetry, duplicates and new rows."""

from copy import copy
from dataclasses import dataclass
from threading import RLock
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._inputs.features import Matrix, Rows, in_memory, is_dask, read_distances, read_rows
from .._inputs.fingerprints import fingerprints
from .._inputs.magnitudes import fill_bounds
from .._inputs.weights import compact
from .._utils.blocks import Runner
from .._utils.options import check_choice, clamp_count, draw_seed, quietly
from .._utils.process import thread_safe
from .._utils.stored import Recorded, State
from .index import Index, draw_sample, open_store
from .measured import ListedIndex, MeasuredIndex
from .metrics import MEASURED, make_metric
from .neighbors import Neighbors
from .space import METRICS, Space
from .stores import pair_distances, stack
from .supplied import listed_count

SYMMETRIZE = ("mean", "max", "mutual", "soft_mutual")

ONE_SIDED = 1e-3
"""What "soft_mutual" keeps of an edge that one end chose: enough to stay connected."""

_ANCHORS = 8  # See with_duplicates.


def choices_matrix(indices: np.ndarray, weights: np.ndarray, n_columns: int) -> sparse.csr_array:
    """Row i holds ``weights[i]`` at the columns ``indices[i]``."""
    starts = np.arange(len(indices) + 1) * indices.shape[1]
    if starts[-1] < 2**31:
        starts = starts.astype(np.int32)
    shape = (len(indices), n_columns)
    return compact(sparse.csr_array((weights.flatten(), indices.flatten(), starts), shape))


def symmetrized(directed: sparse.csr_array, how: str) -> sparse.csr_array:
    """Combine the two directions of each edge."""
    backward = directed.T.tocsr()
    if how == "max":
        return directed.maximum(backward)
    mean = directed + backward
    mean.data /= 2
    if how == "mean":
        return mean
    mutual = mean.multiply(directed.minimum(backward) > 0)
    return mutual if how == "mutual" else mutual.maximum(ONE_SIDED * mean)


def with_duplicates(
    weights: sparse.csr_array, first: np.ndarray, inverse: np.ndarray, blank: int = -1
) -> sparse.csr_array:
    """Spread a graph of distinct points over all rows.

    The first of equal rows keeps the point's edges. Each copy is tied to the first few of its
    group: one alone would, if labelled, overrule the others' labels, and all would be quadratic.
    The ties between any two copies are together as strong as the point's edges. The rows of the
    `blank` point share only a lack of content, and get none.
    """
    n_rows = len(inverse)
    if len(first) == n_rows:
        return compact(weights)
    sizes, by_group = np.bincount(inverse), np.argsort(inverse, kind="stable")
    starts = (np.cumsum(sizes) - sizes)[inverse[by_group]]
    places = (np.arange(n_rows) - starts) * (inverse[by_group] != blank)
    strengths = np.maximum(weights.sum(axis=1), weights.data.max(initial=0) or 1)
    strengths *= 2 / np.minimum(sizes, _ANCHORS)

    edges = weights.tocoo()
    parts = [(first[edges.row], first[edges.col], edges.data)]
    for place in range(_ANCHORS):
        copies, anchors = by_group[places > place], by_group[starts[places > place] + place]
        ties = strengths[inverse[copies]].astype(weights.dtype)
        parts += [(copies, anchors, ties), (anchors, copies, ties)]
    rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
    return compact(sparse.coo_array((values, (rows, columns)), (n_rows, n_rows)))


# Past this, float32 rows get float32 weights, since the edges take most of the memory.
_FLOAT32_POINTS = 500_000
_LIGHTEST = 1e-30  # Leaves room for the halving and softening of `symmetrized`.

_restoring = RLock()

_SHARED_OPTIONS = """symmetrize : {"mean", "max", "mutual", "soft_mutual"}
        How the two directions of an edge combine. "mutual" keeps only edges that both ends
        chose; "soft_mutual" also keeps the rest, at a thousandth of their weight.
    metric : str or callable, default="euclidean"
        With "cosine", rows are scaled to length 1 first. The adaptive, kNN and radius graphs need
        only distances, and also take "manhattan", "jaccard", "hamming", "correlation", "haversine"
        and more, a function of two rows, or "precomputed", where X is the distances.
    neighbors : str, transformer or sparse matrix, default="auto"
        "exact", "approximate", or "auto" to choose by size. A scikit-learn neighbours
        transformer, or a sparse graph of distances, chooses the neighbours in their place.
    n_jobs : int, optional
        Threads. None uses as many as BLAS does, which is normally all cores.
    random_state : int or RandomState, optional
        Seeds the approximate search. None is a fixed seed.
    progress : bool, default=False
        Show progress bars."""

_SHARED_ATTRIBUTES = """adjacency_ : scipy.sparse.csr_array
        Symmetric weights with no diagonal, in the order of the rows.
    nodes_ : sequence
        The rows' names: a DataFrame's index, or ``range(n)``.
    search_ : dict
        The neighbour search's ``method``, and its ``recall`` on a sample."""


def documented(cls: Any) -> Any:
    """Fill the shared entries into an affinity's docstring."""
    if cls.__doc__:
        # Python 3.13 and later dedent docstrings.
        indent = "\n    " if "\n    Parameters" in cls.__doc__ else "\n"
        for name, text in ("{options}", _SHARED_OPTIONS), ("{attributes}", _SHARED_ATTRIBUTES):
            cls.__doc__ = cls.__doc__.replace(name, text.replace("\n    ", indent))
    return cls


@dataclass(eq=False, repr=False, kw_only=True)
class BaseAffinity(Recorded, BaseEstimator):
    """A subclass says how many neighbours it wants, and how it weighs them."""

    _count_option = "n_neighbors"
    _takes_dask = False
    _uses_distances = True
    _needs_coordinates = True
    _encoder = None
    # What `Rows` knows of the fitted rows, under the same names.
    _tabular = _empty = _texts = _images = None
    _keeps_raw_cells = False  # Only the texts and pictures of an old pickle go into a new one.

    _recorded = (
        "_fit_parameters",
        "_encoder",
        "_data",
        "_empty",
        "_fingerprints",
        "_annotations",
        "_texts",
        "_images",
        "_keeps_raw_cells",
    )

    symmetrize: str = "mean"
    metric: Any = "euclidean"
    neighbors: Any = "auto"
    n_jobs: int | None = None
    random_state: Any = None
    progress: bool = False

    @thread_safe
    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the adjacency of the rows of X.

        Parameters
        ----------
        X : array, DataFrame, sparse matrix or Dask array of shape (n_rows, n_features)
            The rows. They are not changed.
        y : ignored
            A graph never depends on labels.

        Returns
        -------
        self
        """
        fitted = copy(self)  # A fit that fails or is interrupted leaves the last one whole.
        for name in "choices_", "_lacks_cache", "_keeps_raw_cells":
            fitted.__dict__.pop(name, None)
        fitted._fit(X)
        fitted._fit_parameters = self.get_params(deep=False)
        fitted._annotations = fitted._annotate()
        self.__dict__ = fitted.__dict__
        return self

    def _annotate(self) -> State:
        """The plain arrays behind the attributes that this builder gives to nodes and edges."""
        return {}

    def _fields_to_pickle(self) -> State:
        fields = super()._fields_to_pickle()
        if not self._keeps_raw_cells:
            fields.pop("_texts", None)
            fields.pop("_images", None)
        return fields

    def _restore_cache(self) -> None:
        """Fit a copy to the recorded rows and take its search, if a pickle's cache was dropped."""
        if not self._lacks_cache:
            return
        with _restoring, quietly():
            if not self._lacks_cache:  # Another thread was first.
                return
            rows = self._data
            if self.metric != "precomputed":
                rows = Rows(rows, rows, self.nodes_, self._encoder, self._empty)
            fresh = copy(self)
            vars(fresh).update(vars(self).get("_fit_parameters", {}))
            fresh.fit(rows)
            cache = vars(fresh).keys() - fresh._record().keys() - set(self._recorded)
            vars(self).update({name: vars(fresh)[name] for name in cache})
            self._lacks_cache = False

    def _fit(self, X: Any) -> None:
        check_choice("symmetrize", self.symmetrize, SYMMETRIZE)
        self._check_metric()
        self._check_options()
        runner, seed = Runner(self.n_jobs, self.progress), draw_seed(self.random_state)
        read = self._read(X, True)
        self._data = read.values.copy()
        self._tabular, self._empty = read.tabular, read.empty
        self._texts, self._images = read.texts, read.images
        if self.metric in METRICS:
            self._index = self._index_in_space(read, runner, seed)
        else:
            kind = ListedIndex if self._is_listed else MeasuredIndex
            self._index = measured = kind(self._data, make_metric(self.metric), runner)
            measured.merge_copies()
        directed = self._fit_directed()
        if self._index.blank >= 0:
            kept = sparse.diags_array(1.0 * (np.arange(len(self._index)) != self._index.blank))
            directed = sparse.csr_array(kept @ directed @ kept)
        weights, index = symmetrized(directed, self.symmetrize), self._index
        self.adjacency_ = with_duplicates(weights, index.first, index.inverse, index.blank)
        # Encoded values depend on the other rows, so a campaign cannot know a row by them.
        self._fingerprints = fingerprints(read.contents) if read.encoded else None
        self.nodes_ = read.nodes
        self.search_ = dict(self._index.report)
        if read.encoder:
            self.choices_ = getattr(self, "choices_", {}) | {"columns": read.encoder.kinds}

    def _check_metric(self) -> None:
        if not callable(self.metric):
            check_choice("metric, unless a function,", self.metric, (*METRICS, *MEASURED))
        if self.metric in METRICS:
            return
        if self._needs_coordinates:
            raise ValueError(
                f"{type(self).__name__} needs the rows' coordinates, not just their distances, so "
                f"its metric must be 'euclidean' or 'cosine'; got {self.metric!r}. The adaptive, "
                "kNN and radius graphs take any."
            )
        if not isinstance(self.neighbors, str) or self.neighbors not in ("auto", "exact"):
            raise ValueError(
                f"With metric={self.metric!r} the search is exact, so neighbors must be 'auto' or "
                "'exact'. To use a search of your own, pass its sparse graph of distances as X, "
                "with metric='precomputed'."
            )

    @property
    def _is_listed(self) -> bool:
        return self.metric == "precomputed" and sparse.issparse(self._data)

    @property
    def _listed(self) -> Any:
        """What may limit the count of neighbours; see `listed_count`."""
        return self._data if self._is_listed else self.neighbors

    def _read(self, X: Any, reset: bool) -> Rows:
        if self.metric == "precomputed":
            return read_distances(X, self, reset=reset)
        return read_rows(X, self, reset=reset, dask=self._takes_dask and self.metric in METRICS)

    def _index_in_space(self, read: Rows, runner: Runner, seed: int) -> Index:
        rows, nodes, sample = read.values, read.nodes, draw_sample(read.values)
        bounds = None
        if not sparse.issparse(rows):
            names = read.encoder.output_names if read.encoder else None
            bounds = fill_bounds(sample if is_dask(rows) else rows, names)
        self._metric_space = Space.fit(sample, self.metric, len(nodes), bounds)
        space = self._search_space(sample, self._metric_space)
        options = {"neighbors": self.neighbors, "runner": runner, "seed": seed}
        return Index(rows, space=space, empty=read.empty, **options)

    @thread_safe
    def extend(self, X: Any) -> sparse.csr_array:
        """Weigh new rows' edges to the fitted rows, without refitting.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_new, n_features)
            New rows. One that equals a fitted row is joined to that row alone. With
            ``metric="precomputed"``, their distances to the fitted rows.

        Returns
        -------
        scipy.sparse.csr_array of shape (n_new, n_rows)
            Each row depends on no other new row. It has a positive weight, unless it is all zeros
            under "cosine", "jaccard" or "dice", or a sparse matrix lists no distance for it.
        """
        check_is_fitted(self, "adjacency_")
        rows = self._read(X, False).values
        self._restore_cache()
        return stack([self._extend(part) for part in in_memory(rows)])

    def _extend(self, rows: Matrix) -> sparse.csr_array:
        index = self._index
        queries = index.transform(rows)
        found = index.query(queries, max(self._n_found, 1), rows)
        indices, weights = found.indices[:, :1], np.ones((rows.shape[0], 1))
        if self._n_found:
            indices, weights = self._weigh(found, queries)
            known = index.matches(queries, found)
            weights[known] = 0
            indices[known, 0], weights[known, 0] = found.indices[known, 0], 1
        weights[index.space.is_blank(rows)] = 0
        weights[indices < 0] = 0  # A sparse matrix of distances lists too few.
        return choices_matrix(index.first[indices], weights, len(index.inverse))

    def _fit_directed(self) -> sparse.csr_array:
        """Each distinct point's weights to the others."""
        index = self._index
        option = None if getattr(self, self._count_option) is None else self._count_option
        self._n_found = listed_count(self._listed, self._count(len(index) - 1), option)
        found = index.neighbors(self._n_found, self._count_option, rough=not self._uses_distances)
        indices, weights = self._fit_weights(found)
        del found
        if len(index) > _FLOAT32_POINTS and self._data.dtype.itemsize <= 4:
            weights = np.maximum(weights, _LIGHTEST, where=weights > 0, out=weights).astype(
                np.float32
            )
        if self._is_listed:
            indices, weights = np.maximum(indices, 0), weights * (indices >= 0)
        return choices_matrix(indices, weights, len(index))

    def _count(self, available: int) -> int:
        """How many neighbours to search for, of the `available` other points."""
        return clamp_count(self._count_option, getattr(self, self._count_option), available)

    def _check_options(self) -> None:
        raise NotImplementedError

    def _search_space(self, sample: Matrix, space: Space) -> Space:
        """The space to search in, if it is not the metric's own."""
        return space

    def _fit_weights(self, found: Neighbors) -> tuple[np.ndarray, np.ndarray]:
        """Like `_weigh` for the fitted points, which may have no neighbours at all."""
        return self._weigh(found, None) if found.indices.size else found

    def _weigh(self, found: Neighbors, queries: Matrix | None) -> tuple[np.ndarray, np.ndarray]:
        """The points that each query chooses, and their weights. None means the fitted points."""
        raise NotImplementedError

    def _edge_distances(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Distances between pairs of fitted rows, in the user's metric and units."""
        if isinstance(index := self._index, MeasuredIndex):
            return index.pair_distances(index.inverse[rows], index.inverse[others])
        if is_dask(self._data):  # Loading the chunks checks that their source has not changed.
            self._index.store.map_blocks(len)
        store = open_store(self._data, self._metric_space, self._index.runner)
        return self._metric_space.to_metric(pair_distances(store, rows, others))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags
