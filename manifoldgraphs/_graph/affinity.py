"""What all affinities share: the way from rows to an adjacency, and from new rows to their edges.

A subclass sees only the distinct points of an `Index`. Copies and blank rows are collapsed before
it is asked for edges, and expanded afterwards.
"""

from copy import copy
from dataclasses import dataclass
from threading import RLock
from typing import NamedTuple, Self, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._inputs.features import Rows, in_memory, read_distances, read_rows
from .._inputs.fingerprints import row_fingerprints
from .._inputs.types import Matrix, RowsLike
from .._utils.blocks import Runner
from .._utils.options import check_choice, clamp_count, draw_seed, quietly
from .._utils.process import thread_safe
from .._utils.stored import Recorded, State
from .index import Index, draw_sample, fit_space, open_store
from .measured import ListedIndex, MeasuredIndex
from .metrics import MEASURED, MetricOption, make_metric
from .neighbors import Neighbors, choices_matrix
from .space import METRICS, Space
from .stores import pair_distances, stack
from .supplied import NeighborsOption, listed_count

AffinityClass = TypeVar("AffinityClass", bound=type)

_SYMMETRIZE = ("mean", "max", "mutual", "soft_mutual")
_ONE_SIDED = 1e-3  # What "soft_mutual" keeps of an edge that one end chose, to stay connected.

# Past this, float32 rows get float32 weights, since the edges take most of the memory.
_FLOAT32_POINTS = 500_000
_LIGHTEST = 1e-30  # Leaves room in float32 for the halving and softening of `_symmetrized`.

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


def documented(cls: AffinityClass) -> AffinityClass:
    """Fill the shared entries into an affinity's docstring."""
    if cls.__doc__:
        # Python 3.13 and later dedent docstrings.
        indent = "\n    " if "\n    Parameters" in cls.__doc__ else "\n"
        for name, text in ("{options}", _SHARED_OPTIONS), ("{attributes}", _SHARED_ATTRIBUTES):
            cls.__doc__ = cls.__doc__.replace(name, text.replace("\n    ", indent))
    return cls


class Choices(NamedTuple):
    """For each row, the points that it chooses and their weights."""

    indices: np.ndarray
    weights: np.ndarray


class NewEdges(NamedTuple):
    """New rows' weights to the points, and at least the nearest point of each."""

    edges: sparse.csr_array
    nearest: Neighbors


@dataclass(eq=False, repr=False, kw_only=True)
class BaseAffinity(Recorded, BaseEstimator):
    """The base of the affinities.

    A subclass defines `_check_options`. If it weighs a fixed number of each point's neighbours, it
    needs only `_weigh` besides. Any other defines `_fit_directed` and `_new_edges`.
    """

    _count_option = "n_neighbors"  # The parameter that says how many neighbours to search for.
    _joins_far_rows = False  # Whether a heavy edge may well be a long one.
    _takes_dask = False
    _uses_distances = True  # If not, the search need only get the neighbours' order right.
    _needs_coordinates = True  # If not, any metric will do.

    # What `Rows` knows of the fitted rows, under the same names.
    _encoder = None
    _tabular = None
    _empty = None
    _texts = None
    _images = None
    _words = None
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
        "_words",
        "_keeps_raw_cells",
    )

    symmetrize: str = "mean"
    metric: MetricOption = "euclidean"
    neighbors: NeighborsOption = "auto"
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    progress: bool = False

    @thread_safe
    def fit(self, X: "RowsLike | Rows", y: object = None) -> Self:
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
            rows: Matrix | Rows = self._data
            if self.metric != "precomputed":
                rows = Rows(self._data, self._data, self.nodes_, self._encoder, self._empty)
            fresh = copy(self)
            fresh.__dict__.update(vars(self).get("_fit_parameters", {}))
            fresh.fit(rows)
            cache = vars(fresh).keys() - fresh._record().keys() - set(self._recorded)
            self.__dict__.update({name: vars(fresh)[name] for name in cache})
            self._lacks_cache = False

    def _fit(self, X: "RowsLike | Rows") -> None:
        check_choice("symmetrize", self.symmetrize, _SYMMETRIZE)
        self._check_metric()
        self._check_options()
        runner = Runner(self.n_jobs, self.progress)
        seed = draw_seed(self.random_state)
        rows = self._read(X, reset=True)
        self._keep_rows(rows)

        self._index: Index = self._make_index(rows, runner, seed)
        copies = self._index.copies
        directed = copies.without_blank_edges(self._fit_directed())
        self.adjacency_ = copies.expand_adjacency(_symmetrized(directed, self.symmetrize))

        self.search_ = dict(self._index.report)
        if rows.encoder:
            self._note_choices(columns=rows.encoder.kinds)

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

    def _read(self, X: "RowsLike | Rows", *, reset: bool) -> Rows:
        if self.metric == "precomputed":
            return read_distances(X, self, reset=reset)
        return read_rows(X, self, reset=reset, dask=self._takes_dask and self.metric in METRICS)

    def _keep_rows(self, rows: Rows) -> None:
        self.nodes_ = rows.nodes
        self._data = rows.values.copy()  # The user may change their array.
        self._tabular = rows.tabular
        self._empty = rows.empty
        self._texts = rows.texts
        self._images = rows.images
        self._words = rows.words
        # Encoded values depend on the other rows, so a campaign cannot know a row by them.
        self._fingerprints = row_fingerprints(rows) if rows.encoded else None

    def _make_index(self, rows: Rows, runner: Runner, seed: int) -> Index:
        if self.metric not in METRICS:
            kind = ListedIndex if self._has_sparse_distances else MeasuredIndex
            index = kind(self._data, make_metric(self.metric), runner)
            index.merge_copies()
            return index
        sample = draw_sample(rows.values)
        names = rows.encoder.output_names if rows.encoder else None
        self._metric_space = fit_space(rows.values, sample, str(self.metric), names)
        return Index(
            rows.values,
            space=self._search_space(sample, self._metric_space),
            neighbors=self.neighbors,
            runner=runner,
            seed=seed,
            empty=rows.empty,
        )

    @property
    def _has_sparse_distances(self) -> bool:
        return self.metric == "precomputed" and sparse.issparse(self._data)

    def _note_choices(self, **choices: object) -> None:
        """Add to `choices_`, which exists only if the fit chose something."""
        self.choices_: dict[str, object] = getattr(self, "choices_", {}) | choices

    def _fit_directed(self) -> sparse.csr_array:
        """Each point's weights to the others."""
        index = self._index
        is_users_count = getattr(self, self._count_option) is not None
        self._n_found = listed_count(
            self._data if self._has_sparse_distances else self.neighbors,
            self._count(len(index) - 1),
            self._count_option if is_users_count else None,
        )
        found = index.neighbors(self._n_found, self._count_option, rough=not self._uses_distances)
        indices, weights = self._fit_weights(found)
        del found  # Its distances take as much memory as the weights.
        if len(index) > _FLOAT32_POINTS and self._data.dtype.itemsize <= 4:
            np.maximum(weights, _LIGHTEST, where=weights > 0, out=weights)
            weights = weights.astype(np.float32)
        return choices_matrix(indices, weights, len(index))

    @thread_safe
    def extend(self, X: RowsLike) -> sparse.csr_array:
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
        rows = self._read(X, reset=False).values
        self._restore_cache()
        return stack([self._extend(part) for part in in_memory(rows)])

    def _extend(self, rows: Matrix) -> sparse.csr_array:
        """`extend` for checked rows in memory."""
        index = self._index
        queries = index.transform(rows)
        edges, nearest = self._new_edges(queries, rows)
        equal_points = index.equal_points(queries, nearest)
        return index.copies.expand_new_edges(edges, equal_points, index.space.is_blank(rows))

    def _new_edges(self, queries: Matrix, rows: Matrix) -> NewEdges:
        """The weights from new `rows`, which are `queries` in the index's space, to the points."""
        found = self._index.query(queries, max(self._n_found, 1), rows)
        if self._n_found:
            indices, weights = self._weigh(found, queries)
        else:  # All fitted rows are one point.
            indices, weights = Choices(found.indices, np.ones(found.indices.shape))
        return NewEdges(choices_matrix(indices, weights, len(self._index)), found)

    def _check_options(self) -> None:
        """Check the subclass's own parameters."""
        raise NotImplementedError

    def _search_space(self, sample: Matrix, space: Space) -> Space:
        """The space to search in, given the metric's own and a sample of the rows."""
        return space

    def _count(self, available: int) -> int:
        """How many neighbours to search for, of the `available` other points."""
        return clamp_count(self._count_option, getattr(self, self._count_option), available)

    def _fit_weights(self, found: Neighbors) -> Choices:
        """Like `_weigh` for the fitted points, which may have no neighbours at all."""
        if not found.indices.size:
            return Choices(found.indices, np.zeros(found.indices.shape))
        return self._weigh(found, None)

    def _weigh(self, found: Neighbors, queries: Matrix | None) -> Choices:
        """What each query chooses among its neighbours. None stands for the fitted points."""
        raise NotImplementedError

    def _edge_distances(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Distances between pairs of fitted rows, in the user's metric and units."""
        index = self._index
        if isinstance(index, MeasuredIndex):
            return index.pair_distances(index.inverse[rows], index.inverse[others])
        # A store that reads its source again checks, as it does so, that the source is unchanged.
        index.store.map_blocks(np.shape)
        store = open_store(self._data, self._metric_space, index.runner)
        return self._metric_space.to_metric(pair_distances(store, rows, others))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags


def _symmetrized(directed: sparse.csr_array, how: str) -> sparse.csr_array:
    """Combine the two directions of each edge."""
    backward = directed.T.tocsr()
    if how == "max":
        return directed.maximum(backward)
    mean = directed + backward
    mean.data /= 2
    if how == "mean":
        return mean
    mutual = mean.multiply(directed.minimum(backward) > 0)
    if how == "mutual":
        return mutual
    return mutual.maximum(_ONE_SIDED * mean)
