"""The graph builders: each is an affinity plus one conversion."""

from typing import Any

import networkx as nx

from .._affinities.adaptive import AdaptiveAffinity
from .._affinities.convex import NeighborhoodFittedAffinity, SparsityInducedAffinity
from .._affinities.knn import KNNAffinity
from .._affinities.manifold_fitted import ManifoldFittedAffinity
from .annotate import to_graph


def adaptive_graph(
    X: Any,
    *,
    annotate: bool = True,
    **options: Any,
) -> nx.Graph:
    """Build the default graph, which needs no settings.

    Parameters
    ----------
    X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
        The rows. A DataFrame's index names the nodes.
    annotate : bool, default=True
        If false, nodes carry scalars only.
    **options
        Any other parameter of `AdaptiveAffinity`, such as ``metric`` or ``symmetrize``.

    Returns
    -------
    networkx.Graph
        Edges carry ``weight`` and ``distance``; nodes carry ``row`` and ``x``.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> G = mg.adaptive_graph([[0], [1], [3]])
    >>> G.edges[1, 2]["distance"]
    2.0
    """
    affinity = AdaptiveAffinity(**options)
    return to_graph(affinity.fit(X), annotate=annotate)


def knn_graph(
    X: Any,
    n_neighbors: int = 6,
    *,
    annotate: bool = True,
    **options: Any,
) -> nx.Graph:
    """Build the k-nearest-neighbour graph, by default with Gaussian weights.

    Parameters
    ----------
    X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
        The rows. A DataFrame's index names the nodes.
    n_neighbors : int, default=6
        k. Equal rows count once.
    annotate : bool, default=True
        If false, nodes carry scalars only.
    **options
        Any other parameter of `KNNAffinity`, such as ``metric`` or ``symmetrize``.

    Returns
    -------
    networkx.Graph
        Edges carry ``weight`` and ``distance``; nodes carry ``row`` and ``x``.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> list(mg.knn_graph([[0], [1], [10], [11]], n_neighbors=1).edges)
    [(0, 1), (2, 3)]
    """
    affinity = KNNAffinity(n_neighbors, **options)
    return to_graph(affinity.fit(X), annotate=annotate)


def neighborhood_fitted_graph(
    X: Any,
    n_neighbors: int = 6,
    *,
    annotate: bool = True,
    **options: Any,
) -> nx.Graph:
    """Build the N-fitted graph, whose weights rebuild each row from its neighbours.

    Parameters
    ----------
    X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
        The rows. A DataFrame's index names the nodes.
    n_neighbors : int, default=6
        The neighbours in each fit.
    annotate : bool, default=True
        If false, nodes carry scalars only.
    **options
        Any other parameter of `NeighborhoodFittedAffinity`, such as ``metric`` or ``symmetrize``.

    Returns
    -------
    networkx.Graph
        Edges carry ``weight`` and ``distance``; nodes carry ``row`` and ``x``.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> list(mg.neighborhood_fitted_graph([[0], [1], [2]], n_neighbors=2).edges)
    [(0, 1), (1, 2)]
    """
    affinity = NeighborhoodFittedAffinity(n_neighbors, **options)
    return to_graph(affinity.fit(X), annotate=annotate)


def sparsity_induced_graph(
    X: Any,
    n_candidates: int = 20,
    *,
    annotate: bool = True,
    **options: Any,
) -> nx.Graph:
    """Build the sparsity-induced similarity (SIS) graph, from an l1 fit of each row.

    Parameters
    ----------
    X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
        The rows. A DataFrame's index names the nodes.
    n_candidates : int, default=20
        The nearest rows that a fit may use.
    annotate : bool, default=True
        If false, nodes carry scalars only.
    **options
        Any other parameter of `SparsityInducedAffinity`, such as ``metric`` or ``symmetrize``.

    Returns
    -------
    networkx.Graph
        Edges carry ``weight`` and ``distance``; nodes carry ``row`` and ``x``.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> list(mg.sparsity_induced_graph([[0], [1], [2]], n_candidates=2).edges)
    [(0, 1), (1, 2)]
    """
    affinity = SparsityInducedAffinity(n_candidates, **options)
    return to_graph(affinity.fit(X), annotate=annotate)


def manifold_fitted_graph(
    X: Any,
    n_candidates: int = 20,
    sparsity: int = 6,
    *,
    annotate: bool = True,
    **options: Any,
) -> nx.Graph:
    """Build the M-fitted graph, whose edges follow each row's tangent space.

    Parameters
    ----------
    X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
        The rows. A DataFrame's index names the nodes.
    n_candidates : int, default=20
        The nearest rows that a fit may use.
    sparsity : int, default=6
        How many of them it chooses.
    annotate : bool, default=True
        If false, nodes carry scalars only.
    **options
        Any other parameter of `ManifoldFittedAffinity`, such as ``metric`` or ``symmetrize``.

    Returns
    -------
    networkx.Graph
        Edges carry ``weight`` and ``distance``; nodes carry ``row``, ``x``, ``residual`` and
        ``directions``.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> G = mg.manifold_fitted_graph([[0, 0], [-2, 0], [2, 0], [1, 1]], 3, 2)
    >>> directions = G.nodes[0]["directions"]
    >>> directions.rows.tolist(), directions.coefficients.round(2).tolist()
    ([1, 2], [0.5, 0.5])
    """
    affinity = ManifoldFittedAffinity(n_candidates, sparsity, **options)
    return to_graph(affinity.fit(X), annotate=annotate)
