"""The graph builders: each is an affinity plus one conversion."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import TransformerMixin

from .._graph.adaptive import AdaptiveAffinity
from .._graph.affinity import BaseAffinity
from .._graph.convex import NeighborhoodFittedAffinity, SMCEAffinity, SparsityInducedAffinity
from .._graph.distance_graphs import KNNAffinity, RadiusAffinity
from .._graph.fitted import FittedGraph
from .._graph.hellinger import HellingerAffinity
from .._graph.manifold_fitted import ManifoldFittedAffinity
from .._graph.subspace import SubspaceAffinity
from .._inputs.types import RowsLike
from .._utils.process import thread_safe
from .annotations import to_graph

Metric: TypeAlias = str | Callable[[np.ndarray, np.ndarray], float]
Neighbors: TypeAlias = str | TransformerMixin | sparse.sparray | sparse.spmatrix
Seed: TypeAlias = int | np.random.RandomState | None

_GRAPH_BYTES_PER_EDGE = 600  # An edge of a Graph with two attributes, and the arrays behind it.


@thread_safe
def adaptive_graph(
    X: RowsLike,
    n_neighbors: int | None = None,
    *,
    rescale: bool = True,
    denoise: bool = True,
    symmetrize: str = "max",
    metric: Metric = "euclidean",
    neighbors: Neighbors = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = False,
    annotate: bool = True,
) -> nx.Graph:
    """Build the default graph, which needs no settings.

    Parameters
    ----------
    X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
        The rows. A DataFrame's index names the nodes.
    annotate : bool, default=True
        If false, all attributes are numbers or text, which ``networkx.write_graphml`` takes.
    n_neighbors, rescale, denoise, symmetrize, metric, neighbors, n_jobs, random_state, progress
        As in `AdaptiveAffinity`.

    Returns
    -------
    networkx.Graph
        Edges carry ``weight`` and ``distance``; nodes carry ``row``, ``x``, ``dimension`` and
        ``tangent``.

    See Also
    --------
    AdaptiveAffinity : The same graph, for an estimator's ``graph``.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> G = mg.adaptive_graph([[0], [1], [3]])
    >>> G.edges[1, 2]["distance"]
    2.0
    """
    affinity = AdaptiveAffinity(
        n_neighbors=n_neighbors,
        rescale=rescale,
        denoise=denoise,
        symmetrize=symmetrize,
        metric=metric,
        neighbors=neighbors,
        n_jobs=n_jobs,
        random_state=random_state,
        progress=progress,
    )
    return _build(affinity, X, annotate)


@thread_safe
def knn_graph(
    X: RowsLike,
    n_neighbors: int = 6,
    *,
    weights: str = "gaussian",
    bandwidth: float | None = None,
    symmetrize: str = "mean",
    metric: Metric = "euclidean",
    neighbors: Neighbors = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = False,
    annotate: bool = True,
) -> nx.Graph:
    """Build the k-nearest-neighbour graph, by default with Gaussian weights.

    Parameters
    ----------
    X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
        The rows. A DataFrame's index names the nodes.
    n_neighbors : int, default=6
        k. Equal rows count once.
    annotate : bool, default=True
        If false, all attributes are numbers or text, which ``networkx.write_graphml`` takes.
    weights, bandwidth, symmetrize, metric, neighbors, n_jobs, random_state, progress
        As in `KNNAffinity`.

    Returns
    -------
    networkx.Graph
        Edges carry ``weight`` and ``distance``; nodes carry ``row``, ``x``, ``dimension`` and
        ``tangent``.

    See Also
    --------
    KNNAffinity : The same graph, for an estimator's ``graph``.

    References
    ----------
    Zelnik-Manor and Perona, "Self-Tuning Spectral Clustering", 2004.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> list(mg.knn_graph([[0], [1], [10], [11]], n_neighbors=1).edges)
    [(0, 1), (2, 3)]
    """
    affinity = KNNAffinity(
        n_neighbors=n_neighbors,
        weights=weights,
        bandwidth=bandwidth,
        symmetrize=symmetrize,
        metric=metric,
        neighbors=neighbors,
        n_jobs=n_jobs,
        random_state=random_state,
        progress=progress,
    )
    return _build(affinity, X, annotate)


@thread_safe
def radius_graph(
    X: RowsLike,
    radius: float = 1.0,
    *,
    weights: str = "gaussian",
    bandwidth: float | None = None,
    symmetrize: str = "max",
    metric: str = "euclidean",
    neighbors: Neighbors = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = False,
    annotate: bool = True,
) -> nx.Graph:
    """Build the graph that joins every two rows within a radius, by default with Gaussian weights.

    Parameters
    ----------
    X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
        The rows. A DataFrame's index names the nodes. Equal rows count once.
    radius : float, default=1.0
        In the units of the metric. One whose Graph would not fit in memory is refused at once.
    annotate : bool, default=True
        If false, all attributes are numbers or text, which ``networkx.write_graphml`` takes.
    weights, bandwidth, symmetrize, metric, neighbors, n_jobs, random_state, progress
        As in `RadiusAffinity`.

    Returns
    -------
    networkx.Graph
        Edges carry ``weight`` and ``distance``; nodes carry ``row``, ``x``, ``dimension`` and
        ``tangent``.

    See Also
    --------
    RadiusAffinity : The same graph, for an estimator's ``graph``.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> list(mg.radius_graph([[0], [1], [3], [10]], 2).edges)
    [(0, 1), (1, 2)]
    """
    affinity = RadiusAffinity(
        radius=radius,
        weights=weights,
        bandwidth=bandwidth,
        symmetrize=symmetrize,
        metric=metric,
        neighbors=neighbors,
        n_jobs=n_jobs,
        random_state=random_state,
        progress=progress,
    )
    # The fit refuses a radius whose edges would not fit in memory, and a Graph takes far more.
    affinity._bytes_per_edge = _GRAPH_BYTES_PER_EDGE
    return _build(affinity, X, annotate)


@thread_safe
def neighborhood_fitted_graph(
    X: RowsLike,
    n_neighbors: int = 6,
    *,
    symmetrize: str = "mean",
    metric: Metric = "euclidean",
    neighbors: Neighbors = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = False,
    annotate: bool = True,
) -> nx.Graph:
    """Build the N-fitted graph, whose weights rebuild each row from its neighbours.

    Parameters
    ----------
    X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
        The rows. A DataFrame's index names the nodes.
    n_neighbors : int, default=6
        The neighbours in each fit.
    annotate : bool, default=True
        If false, all attributes are numbers or text, which ``networkx.write_graphml`` takes.
    symmetrize, metric, neighbors, n_jobs, random_state, progress
        As in `NeighborhoodFittedAffinity`.

    Returns
    -------
    networkx.Graph
        Edges carry ``weight`` and ``distance``; nodes carry ``row``, ``x``, ``dimension`` and
        ``tangent``.

    See Also
    --------
    NeighborhoodFittedAffinity : The same graph, for an estimator's ``graph``.

    References
    ----------
    Wang and Zhang, "Label Propagation through Linear Neighborhoods", 2008.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> list(mg.neighborhood_fitted_graph([[0], [1], [2]], n_neighbors=2).edges)
    [(0, 1), (1, 2)]
    """
    affinity = NeighborhoodFittedAffinity(
        n_neighbors=n_neighbors,
        symmetrize=symmetrize,
        metric=metric,
        neighbors=neighbors,
        n_jobs=n_jobs,
        random_state=random_state,
        progress=progress,
    )
    return _build(affinity, X, annotate)


@thread_safe
def sparsity_induced_graph(
    X: RowsLike,
    n_candidates: int = 20,
    *,
    noise: float = 0.05,
    symmetrize: str = "mean",
    metric: Metric = "euclidean",
    neighbors: Neighbors = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = False,
    annotate: bool = True,
) -> nx.Graph:
    """Build the sparsity-induced similarity (SIS) graph, from an l1 fit of each row.

    Parameters
    ----------
    X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
        The rows. A DataFrame's index names the nodes.
    n_candidates : int, default=20
        The nearest rows that a fit may use.
    annotate : bool, default=True
        If false, all attributes are numbers or text, which ``networkx.write_graphml`` takes.
    noise, symmetrize, metric, neighbors, n_jobs, random_state, progress
        As in `SparsityInducedAffinity`.

    Returns
    -------
    networkx.Graph
        Edges carry ``weight`` and ``distance``; nodes carry ``row``, ``x``, ``dimension`` and
        ``tangent``.

    See Also
    --------
    SparsityInducedAffinity : The same graph, for an estimator's ``graph``.

    References
    ----------
    Cheng, Liu and Yang, "Sparsity Induced Similarity Measure for Label Propagation", 2009.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> list(mg.sparsity_induced_graph([[0], [1], [2]], n_candidates=2).edges)
    [(0, 1), (1, 2)]
    """
    affinity = SparsityInducedAffinity(
        n_candidates=n_candidates,
        noise=noise,
        symmetrize=symmetrize,
        metric=metric,
        neighbors=neighbors,
        n_jobs=n_jobs,
        random_state=random_state,
        progress=progress,
    )
    return _build(affinity, X, annotate)


@thread_safe
def manifold_fitted_graph(
    X: RowsLike,
    n_candidates: int = 20,
    sparsity: int | None = None,
    *,
    max_iter: int | None = None,
    symmetrize: str = "mean",
    metric: Metric = "euclidean",
    neighbors: Neighbors = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = False,
    annotate: bool = True,
) -> nx.Graph:
    """Build the M-fitted graph, whose edges follow each row's tangent space.

    Parameters
    ----------
    X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
        The rows. A DataFrame's index names the nodes.
    n_candidates : int, default=20
        The nearest rows that a fit may use.
    sparsity : int, optional
        How many of them it chooses. By default one more than the rows' local dimension, and at
        most the paper's 6.
    annotate : bool, default=True
        If false, all attributes are numbers or text, which ``networkx.write_graphml`` takes.
    max_iter, symmetrize, metric, neighbors, n_jobs, random_state, progress
        As in `ManifoldFittedAffinity`.

    Returns
    -------
    networkx.Graph
        Edges carry ``weight`` and ``distance``; nodes carry ``row``, ``x``, ``dimension``,
        ``tangent``, ``residual`` and ``directions``.

    See Also
    --------
    ManifoldFittedAffinity : The same graph, for an estimator's ``graph``.

    References
    ----------
    Zhang, Ji, Liu, Tao and Hua, "Semi-Supervised Learning with Manifold Fitted Graphs", 2013.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> G = mg.manifold_fitted_graph([[0, 0], [-2, 0], [2, 0], [1, 1]], 3, 2)
    >>> directions = G.nodes[0]["directions"]
    >>> directions.rows.tolist(), directions.coefficients.round(2).tolist()
    ([1, 2], [0.5, 0.5])
    """
    affinity = ManifoldFittedAffinity(
        n_candidates=n_candidates,
        sparsity=sparsity,
        max_iter=max_iter,
        symmetrize=symmetrize,
        metric=metric,
        neighbors=neighbors,
        n_jobs=n_jobs,
        random_state=random_state,
        progress=progress,
    )
    return _build(affinity, X, annotate)


@thread_safe
def smce_graph(
    X: RowsLike,
    n_candidates: int = 20,
    *,
    penalty: float = 10.0,
    symmetrize: str = "max",
    metric: str = "euclidean",
    neighbors: Neighbors = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = False,
    annotate: bool = True,
) -> nx.Graph:
    """Build the graph of sparse manifold clustering and embedding (Elhamifar and Vidal, 2011).

    Parameters
    ----------
    X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
        The rows. A DataFrame's index names the nodes.
    n_candidates : int, default=20
        The nearest rows that a fit may use.
    annotate : bool, default=True
        If false, all attributes are numbers or text, which ``networkx.write_graphml`` takes.
    penalty, symmetrize, metric, neighbors, n_jobs, random_state, progress
        As in `SMCEAffinity`.

    Returns
    -------
    networkx.Graph
        Edges carry ``weight`` and ``distance``; nodes carry ``row``, ``x``, ``dimension`` and
        ``tangent``.

    See Also
    --------
    SMCEAffinity : The same graph, for an estimator's ``graph``.

    References
    ----------
    Elhamifar and Vidal, "Sparse Manifold Clustering and Embedding", 2011.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> list(mg.smce_graph([[0], [1], [2]], n_candidates=2).edges)
    [(0, 1), (1, 2)]
    """
    affinity = SMCEAffinity(
        n_candidates=n_candidates,
        penalty=penalty,
        symmetrize=symmetrize,
        metric=metric,
        neighbors=neighbors,
        n_jobs=n_jobs,
        random_state=random_state,
        progress=progress,
    )
    return _build(affinity, X, annotate)


@thread_safe
def hellinger_graph(
    X: RowsLike,
    cover: bool | int = False,
    *,
    keep: ArrayLike | None = None,
    n_local: int | None = None,
    n_neighbors: int | None = None,
    n_candidates: int = 100,
    sigma: float | None = None,
    ridge: float = 0.03,
    robust: bool = True,
    max_dimension: int = 30,
    symmetrize: str = "max",
    metric: Metric = "euclidean",
    neighbors: Neighbors = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = False,
    annotate: bool = True,
) -> nx.Graph:
    """Build the Hellinger graph, whose edges are weak between manifolds that cross.

    Parameters
    ----------
    X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
        The rows. A DataFrame's index names the nodes.
    cover : bool or int, default=False
        Make nodes of only about n / log n of the rows; see `HellingerAffinity`.
    annotate : bool, default=True
        If false, all attributes are numbers or text, which ``networkx.write_graphml`` takes.
    keep, n_local, n_neighbors, n_candidates, sigma, ridge, robust, max_dimension, symmetrize
        As in `HellingerAffinity`.
    metric, neighbors, n_jobs, random_state, progress
        As in `HellingerAffinity`.

    Returns
    -------
    networkx.Graph
        Edges carry ``weight``, ``distance`` and ``hellinger``; nodes carry ``row``, ``x``,
        ``dimension``, ``tangent`` and ``covariance``, which ``np.asarray`` expands.

    See Also
    --------
    HellingerAffinity : The same graph, for an estimator's ``graph``.

    References
    ----------
    Goldberg, Zhu, Singh, Xu and Nowak, "Multi-Manifold Semi-Supervised Learning", 2009.

    Examples
    --------
    >>> import numpy as np
    >>> import manifoldgraphs as mg
    >>> X, _ = mg.datasets.make_dollar_sign(500, random_state=0)
    >>> G = mg.hellinger_graph(X)
    >>> np.asarray(G.nodes[0]["covariance"]).shape
    (3, 3)
    >>> len(mg.hellinger_graph(X, cover=True)) < 100
    True
    """
    affinity = HellingerAffinity(
        cover=cover,
        keep=keep,
        n_local=n_local,
        n_neighbors=n_neighbors,
        n_candidates=n_candidates,
        sigma=sigma,
        ridge=ridge,
        robust=robust,
        max_dimension=max_dimension,
        symmetrize=symmetrize,
        metric=metric,
        neighbors=neighbors,
        n_jobs=n_jobs,
        random_state=random_state,
        progress=progress,
    )
    G = _build(affinity, X, annotate)
    outside_cover = np.setdiff1d(np.arange(len(G)), affinity.cover_).tolist()
    G.remove_nodes_from([affinity.nodes_[row] for row in outside_cover])
    return G


@thread_safe
def subspace_graph(
    X: RowsLike,
    n_neighbors: int = 30,
    *,
    rank: int | None = None,
    symmetrize: str = "mean",
    metric: str = "euclidean",
    neighbors: str = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = False,
    annotate: bool = True,
) -> nx.Graph:
    """Build the graph whose edges join rows that lie near the same flat subspace.

    Parameters
    ----------
    X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
        The rows. A DataFrame's index names the nodes.
    n_neighbors : int, default=30
        How many of its heaviest edges each row keeps.
    annotate : bool, default=True
        If false, nodes carry scalars only.
    rank, symmetrize, metric, neighbors, n_jobs, random_state, progress
        As in `SubspaceAffinity`.

    Returns
    -------
    networkx.Graph
        Edges carry ``weight`` and ``distance``; nodes carry ``row`` and ``x``.

    See Also
    --------
    SubspaceAffinity : The same graph, for an estimator's ``graph``.

    References
    ----------
    Ji, Salzmann and Li, "Shape Interaction Matrix Revisited and Robustified", 2015.

    Examples
    --------
    >>> import numpy as np
    >>> import manifoldgraphs as mg
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(size=(50, 3)) @ rng.normal(size=(3, 20)) for _ in range(2)])
    >>> G = mg.subspace_graph(X, 5)
    >>> all(neighbor < 50 for neighbor in G[0])
    True
    """
    affinity = SubspaceAffinity(
        n_neighbors=n_neighbors,
        rank=rank,
        symmetrize=symmetrize,
        metric=metric,
        neighbors=neighbors,
        n_jobs=n_jobs,
        random_state=random_state,
        progress=progress,
    )
    return _build(affinity, X, annotate)


def _build(affinity: BaseAffinity, X: RowsLike, annotate: bool) -> nx.Graph:
    return to_graph(FittedGraph.of(affinity.fit(X)), annotate)
