"""Spectral clustering under bounds on the clusters' sizes."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Self

import networkx as nx
import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from .._graph.fitted import FittedGraph, fit_graph
from .._graph.saved import SavedGraph
from .._inputs.features import Matrix, are_named, record_rows
from .._learners.manifolds.decision_sets import one_hot
from .._learners.manifolds.kmeans import constrained_kmeans
from .._learners.manifolds.spectral import spectral_embedding
from .._networkx.source import Source
from .._utils.options import check_choice, draw_seed, warn
from .._utils.process import thread_safe
from .base import GraphEstimator
from .clusterer import Clusterer, read_bounds

_SPECTRAL_ITERATIONS = 100  # An embedding's clusters are tight, so k-means ends long before.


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
    size_min: Any = None
    size_max: Any = None
    _: KW_ONLY
    graph: Any = None
    labeled_min: int | None = None
    unlabeled_min: int | None = None
    unlabeled: Any = "auto"
    n_init: int = 10

    _recorded = ("_encoder", "_saved_graph")

    @thread_safe
    def fit(self, X: Any, y: Any = None) -> Self:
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
        self._runner()
        rng, precomputed = np.random.RandomState(draw_seed(self.random_state)), self._is_graph(X)
        if isinstance(X, nx.Graph) and isinstance(y, str):
            y = nx.get_node_attributes(X, y)
        rows = self._read(X, precomputed)
        bounds = read_bounds(self, y, rows.nodes, are_named(rows.nodes))
        if not precomputed and self.graph is None and _looks_like_weights(rows.values):
            warn("X is symmetric, and is read as rows. For weights, pass graph='precomputed'.")
        graph = fit_graph("precomputed" if precomputed else self.graph, rows, self._run_options())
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
        self._graph, self.labels_ = graph, labels
        self._saved_graph = SavedGraph.of(graph)
        self.nodes_, self.affinity_ = graph.nodes, graph.affinity
        return self

    @thread_safe
    def predict(self, X: Any) -> np.ndarray:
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
        return self._graph.neighbor_means(self._read_new(X), one_hot(self.labels_)).argmax(axis=1)

    @cached_property
    def _graph(self) -> FittedGraph:
        """`fit` sets it, so this runs only after a pickle's cache was dropped."""
        return self._saved_graph.open()

    def _is_graph(self, X: Any) -> bool:
        if isinstance(self.graph, str):
            check_choice("graph", self.graph, ("precomputed",))
            return True
        if isinstance(X, nx.Graph):
            if self.graph is not None:
                raise ValueError("X is a Graph already, so graph must be None or 'precomputed'.")
            return True
        return self.graph is None and sparse.issparse(X) and X.shape[0] == X.shape[-1]

    def _as_source(self) -> Source:
        check_is_fitted(self, "_graph")
        return Source(self._graph, columns={"prediction": self.labels_})


def _looks_like_weights(X: Matrix) -> bool:
    if not 2 < X.shape[0] == X.shape[1]:
        return False
    weights = sparse.csr_array(X, dtype=np.float64)
    return bool(weights.min() >= 0 and abs(weights - weights.T).max() <= 1e-6 * weights.max())
