"""k-means and spectral clustering, under bounds on the clusters' sizes."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_array, check_is_fitted

from .._graph.fitted import FittedGraph, fit_graph
from .._graph.saved import SavedGraph
from .._inputs.containers import are_named, is_frame
from .._inputs.features import Rows, read_rows, record_rows
from .._inputs.labels import align, encode_labels
from .._inputs.types import (
    LabelsLike,
    Matrix,
    Nodes,
    RowsLike,
    Table,
)
from .._learners.manifolds.bounds import SizeBounds, check_bounds
from .._learners.manifolds.decision_sets import one_hot
from .._learners.manifolds.kmeans import constrained_kmeans
from .._learners.manifolds.spectral import spectral_embedding
from .._networkx.source import Source
from .._utils.options import Seed, check_choice, check_count, draw_seed, warn
from .._utils.process import thread_safe
from .._utils.stored import Recorded
from .base import GraphEstimator, GraphOption

Size: TypeAlias = float | Sequence[float | None] | None
"""A bound on every cluster's size, or one for each cluster."""

_SPECTRAL_ITERATIONS = 100  # An embedding's clusters are tight, so k-means ends long before.


class Clusterer(ClusterMixin, Recorded, BaseEstimator):
    """What the clusterers share: the reading of their bounds."""

    _recorded: ClassVar[tuple[str, ...]] = ("_encoder",)

    def _read_bounds(
        self, y: "LabelsLike | None", nodes: Nodes, by_key: bool, weights: np.ndarray | None = None
    ) -> SizeBounds:
        """Check the counts. `y` matters only to the two minimums that speak of labels."""
        check_count("n_clusters", self.n_clusters)
        check_count("n_init", self.n_init)
        labeled = np.zeros(len(nodes), dtype=bool)
        if self._uses_labels(y):
            labeled = _labeled_rows(align(y, nodes, by_key=by_key), self.unlabeled)
        elif self.labeled_min:
            raise ValueError("labeled_min needs y, which tells the labelled rows from the others.")
        if weights is not None:  # A row of weight zero counts for nothing.
            labeled = labeled[weights > 0]
            weights = weights[weights > 0]
        return check_bounds(
            self.n_clusters,
            labeled,
            weights=weights,
            size_min=self.size_min,
            size_max=self.size_max,
            labeled_min=self.labeled_min,
            unlabeled_min=self.unlabeled_min,
        )

    def _uses_labels(self, y: object) -> bool:
        return y is not None and bool(self.labeled_min or self.unlabeled_min)

    @thread_safe
    def fit_predict(self, X: RowsLike, y: "LabelsLike | None" = None) -> np.ndarray:
        """Fit, and return `labels_`, which meet the bounds.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self.fit(X, y).labels_  # scikit-learn's own version would drop y.


def _labeled_rows(values: np.ndarray, unlabeled: object) -> np.ndarray:
    """A mask of the rows that have a class or a real target."""
    names = values.tolist()
    for position, value in enumerate(names):
        if isinstance(value, float | np.floating) and value % 1 > 0:
            names[position] = "real"  # A fraction would be refused as a class.
            if isinstance(unlabeled, str) and unlabeled == "auto":
                unlabeled = None  # Among real targets, -1 is a value like any other.
    return encode_labels(names, range(len(names)), unlabeled=unlabeled).labeled


@dataclass(eq=False, repr=False)
class ConstrainedKMeans(Clusterer):
    """k-means whose clusters' sizes lie within bounds (Bradley, Bennett and Demiriz, 2000).

    Each assignment step is solved exactly. With unequal `sample_weight` that is NP-hard, so a
    search takes its place: the bounds then hold, or `fit` raises.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters. None of them is ever empty.
    size_min, size_max : number or sequence of n_clusters numbers, optional
        The fewest and the most rows in a cluster, or with `sample_weight` their least and greatest
        total weight. Entry c of a sequence binds cluster c, and may be None.
    labeled_min, unlabeled_min : int, optional
        The fewest labelled, and unlabelled, rows in a cluster. `y` tells them apart.
    unlabeled : object, default="auto"
        The value that marks an unlabelled row, as in `GraphClassifier`.
    n_init : int, default=10
        Runs from different k-means++ centres. The best is kept.
    max_iter : int, default=300
        The most iterations in a run.
    random_state : int or RandomState, optional
        Seeds the centres. None is a fixed seed.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        Each row's cluster. Those with the same bounds are numbered in order of appearance.
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The clusters' weighted means.
    inertia_ : float
        The weighted sum of squared distances from the rows to their centres.
    n_iter_ : int
        The iterations of the best run.

    See Also
    --------
    SizeConstrainedSpectralClustering : The same bounds, on a graph.

    References
    ----------
    Bradley, Bennett and Demiriz, "Constrained K-Means Clustering", 2000.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> X = [[0], [1], [2], [3], [10], [11]]
    >>> mg.ConstrainedKMeans(2, size_min=3).fit_predict(X).tolist()
    [0, 0, 0, 1, 1, 1]
    >>> mg.ConstrainedKMeans(2, size_max=[1, 5]).fit_predict(X).tolist()
    [1, 1, 1, 1, 1, 0]
    >>> model = mg.ConstrainedKMeans(2, size_max=6)
    >>> model.fit_predict(X, sample_weight=[4, 2, 1, 1, 1, 1]).tolist()
    [0, 0, 1, 1, 1, 1]
    """

    n_clusters: int = 8
    size_min: Size = None
    size_max: Size = None
    _: KW_ONLY
    labeled_min: int | None = None
    unlabeled_min: int | None = None
    unlabeled: object = "auto"
    n_init: int = 10
    max_iter: int = 300
    random_state: Seed = None

    @thread_safe
    def fit(
        self, X: RowsLike, y: "LabelsLike | None" = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Cluster the rows.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_features)
            The rows. A table is encoded as for `GraphClassifier`, and the centres are in that form.
        y : array, Series or mapping, optional
            Classes or real targets. Only which rows have one matters.
        sample_weight : array or Series of shape (n_rows,), optional
            Each row's part in its cluster's size, mean and inertia. A row is never split. One of
            weight zero counts for nothing, and takes its nearest centre.

        Returns
        -------
        self
        """
        check_count("max_iter", self.max_iter)
        _refuse_sparse(X)
        # Rows need names only to look up labels or weights, so an index may repeat itself.
        by_key = False
        if is_frame(X):
            frame: Table = X
            by_key = self._uses_labels(y) or _is_shuffled(sample_weight, frame)
            if not by_key:
                X = frame.reset_index(drop=True)
        rows = read_rows(X)
        points = _dense(rows)
        weights = _read_weights(sample_weight, rows.nodes, by_key)
        bounds = self._read_bounds(y, rows.nodes, by_key, weights)

        kept = np.ones(len(points), bool)
        if weights is not None:
            kept = weights > 0
        rng = np.random.RandomState(draw_seed(self.random_state))
        found = constrained_kmeans(
            points[kept],
            self.n_clusters,
            bounds,
            n_init=self.n_init,
            max_iter=self.max_iter,
            rng=rng,
        )
        labels = np.empty(len(points), np.intp)
        labels[kept] = found.labels
        labels[~kept] = _nearest(points[~kept], found.centers)
        inertia = found.inertia
        if weights is not None and bounds.weights is None:
            # Bounds on equal weights became counts, and the rows were clustered without them.
            inertia *= weights.max()

        record_rows(self, rows)
        self.labels_ = labels
        self.cluster_centers_ = found.centers
        self.inertia_ = float(inertia)
        self.n_iter_ = found.n_iter
        return self

    @thread_safe
    def fit_predict(
        self, X: RowsLike, y: "LabelsLike | None" = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Fit, and return `labels_`, which meet the bounds.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self.fit(X, y, sample_weight).labels_

    @thread_safe
    def predict(self, X: RowsLike) -> np.ndarray:
        """Give each row its nearest centre. The bounds apply to the fit alone.

        Parameters
        ----------
        X : array or DataFrame of shape (n_new, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_new,)
        """
        check_is_fitted(self)
        _refuse_sparse(X)
        rows = read_rows(X, self, reset=False)
        return _nearest(_dense(rows), self.cluster_centers_)


def _refuse_sparse(X: RowsLike) -> None:
    if sparse.issparse(X):
        raise TypeError(
            "ConstrainedKMeans does not take sparse X. Reduce it first, for example with "
            "TruncatedSVD, or use SizeConstrainedSpectralClustering."
        )


def _dense(rows: Rows) -> np.ndarray:
    values = rows.values
    if isinstance(values, sparse.csr_array):  # An encoder may give sparse rows.
        values = values.toarray()
    return np.ascontiguousarray(values, dtype=np.float64)


def _is_shuffled(values: Any, X: Table) -> bool:
    """Whether `values` is a Series whose index differs from the frame's."""
    return hasattr(values, "iloc") and not values.index.equals(X.index)


def _read_weights(sample_weight: Any, nodes: Nodes, by_key: bool) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if by_key and hasattr(sample_weight, "iloc"):
        sample_weight = sample_weight.reindex(nodes)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (len(nodes),):
        raise ValueError(f"sample_weight must have shape ({len(nodes)},); got {weights.shape}.")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must have no negative weight, and must not be all zero.")
    return weights


def _nearest(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    # In the centres' own units, squares neither overflow nor vanish.
    mean = centers.mean(axis=0)
    scale = np.ptp(centers, axis=0).max()
    if scale == 0:
        scale = 1.0
    return cdist((points - mean) / scale, (centers - mean) / scale, "sqeuclidean").argmin(axis=1)


@dataclass(eq=False, repr=False)
class SizeConstrainedSpectralClustering(Clusterer, GraphEstimator):
    """Cut a graph into parts whose sizes lie within bounds.

    The nodes are embedded by the normalized Laplacian's first eigenvectors, scaled to length 1
    (Ng, Jordan and Weiss), and clustered as by `ConstrainedKMeans`.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters. None of them is ever empty.
    size_min, size_max : int or sequence of n_clusters ints, optional
        The fewest and the most rows in a cluster. Entry c of a sequence binds cluster c.
    graph : affinity or "precomputed", optional
        How to build a graph from rows; by default ``AdaptiveAffinity()``. For manifolds that
        cross, pass ``HellingerAffinity(cover=True)``. With "precomputed", X is an adjacency.
    labeled_min, unlabeled_min : int, optional
        The fewest labelled, and unlabelled, rows in a cluster. `y` tells them apart.
    unlabeled : object, default="auto"
        The value that marks an unlabelled row, as in `GraphClassifier`.
    n_init : int, default=10
        Runs of k-means. The best is kept.
    n_jobs : int, optional
        Threads for the graph. None uses as many as BLAS does.
    random_state : int or RandomState, optional
        Seeds the graph, the eigensolver and k-means. None is a fixed seed.
    progress : bool, default=False
        Show progress bars.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        Each row's cluster. Those with the same bounds are numbered in order of appearance.
    nodes_ : sequence
        The rows' names, in that order; ``list(G)`` for a Graph.
    affinity_ : affinity or None
        The fitted graph, if X was rows.

    See Also
    --------
    ConstrainedKMeans : The same bounds, on rows.

    References
    ----------
    Ng, Jordan and Weiss, "On Spectral Clustering: Analysis and an Algorithm", 2001.

    Goldberg, Zhu, Singh, Xu and Nowak, "Multi-Manifold Semi-Supervised Learning", 2009.

    Examples
    --------
    >>> import networkx as nx
    >>> import manifoldgraphs as mg
    >>> G = nx.lollipop_graph(6, 2)
    >>> mg.SizeConstrainedSpectralClustering(2, size_min=3).fit_predict(G).tolist()
    [0, 0, 0, 0, 0, 1, 1, 1]
    """

    n_clusters: int = 8
    size_min: Size = None
    size_max: Size = None
    _: KW_ONLY
    graph: GraphOption = None
    labeled_min: int | None = None
    unlabeled_min: int | None = None
    unlabeled: object = "auto"
    n_init: int = 10

    _recorded = ("_encoder", "_saved_graph")

    @thread_safe
    def fit(self, X: RowsLike, y: "LabelsLike | None" = None) -> Self:
        """Cluster the rows or nodes.

        Parameters
        ----------
        X : array, DataFrame, sparse matrix or networkx.Graph
            Rows of features, a Graph or an adjacency. With ``graph=None``, a square sparse
            matrix is an adjacency.
        y : array, Series, mapping or str, optional
            Classes or real targets, or the name of a node attribute. Only which rows have one
            matters.

        Returns
        -------
        self
        """
        self._runner()  # It checks n_jobs, which a precomputed graph would not.
        rng = np.random.RandomState(draw_seed(self.random_state))
        precomputed = self._is_graph(X)
        if isinstance(X, nx.Graph) and isinstance(y, str):
            y = nx.get_node_attributes(X, y)
        rows = self._read(X, precomputed)
        bounds = self._read_bounds(y, rows.nodes, are_named(rows.nodes))
        if not precomputed and self.graph is None and _looks_like_weights(rows.values):
            warn("X is symmetric, and is read as rows. For weights, pass graph='precomputed'.")

        option = "precomputed" if precomputed else self.graph
        graph = fit_graph(option, rows, self._run_options())
        embedding = spectral_embedding(graph.adjacency, self.n_clusters, rng)
        labels = constrained_kmeans(
            embedding,
            self.n_clusters,
            bounds,
            n_init=self.n_init,
            max_iter=_SPECTRAL_ITERATIONS,
            rng=rng,
        ).labels

        record_rows(self, rows)
        self._graph = graph
        self._saved_graph = SavedGraph.of(graph)
        self.labels_ = labels
        self.nodes_ = graph.nodes
        self.affinity_ = graph.affinity
        return self

    @thread_safe
    def predict(self, X: RowsLike) -> np.ndarray:
        """Give new rows their neighbours' cluster. The bounds apply to the fit alone.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_new, n_features)
            New rows. The model must have been fitted on rows too.

        Returns
        -------
        ndarray of shape (n_new,)
        """
        check_is_fitted(self)
        if self.affinity_ is None:
            raise ValueError("predict needs a model fitted on rows, not on a graph. Use labels_.")
        votes = self._graph.neighbor_means(self._read_new(X), one_hot(self.labels_))
        return votes.argmax(axis=1)

    @cached_property
    def _graph(self) -> FittedGraph:
        """`fit` sets it, so this runs only after a pickle's cache was dropped."""
        return self._saved_graph.open()

    def _is_graph(self, X: RowsLike) -> bool:
        if isinstance(self.graph, str):
            check_choice("graph", self.graph, ("precomputed",))
            return True
        if isinstance(X, nx.Graph):
            if self.graph is not None:
                raise ValueError("X is a Graph already, so graph must be None or 'precomputed'.")
            return True
        if self.graph is not None or not isinstance(X, sparse.sparray | sparse.spmatrix):
            return False
        return X.shape[0] == X.shape[-1]

    def _as_source(self) -> Source:
        check_is_fitted(self, "_graph")
        return Source(self._graph, columns={"prediction": self.labels_})


def _looks_like_weights(X: Matrix) -> bool:
    if not 2 < X.shape[0] == X.shape[1]:
        return False
    weights = sparse.csr_array(X, dtype=np.float64)
    asymmetry = abs(weights - weights.T).max()
    return bool(weights.min() >= 0 and asymmetry <= 1e-6 * weights.max())
