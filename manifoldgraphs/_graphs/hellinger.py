"""The Hellinger graph as a ``networkx.Graph``."""

from typing import Any

import networkx as nx
import numpy as np

from .._affinities.hellinger import HellingerAffinity
from .annotate import edge_columns, node_columns, to_graph
from .covariance import Covariance


def hellinger_graph(
    X: Any, cover: bool | int = False, *, annotate: bool = True, **options: Any
) -> nx.Graph:
    """Build the Hellinger graph, whose edges are weak between manifolds that cross.

    Parameters
    ----------
    X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
        The rows. A DataFrame's index names the nodes.
    cover : bool or int, default=False
        Make nodes of only about n / log n of the rows; see `HellingerAffinity`.
    annotate : bool, default=True
        If false, nodes carry scalars only.
    **options
        Any other parameter of `HellingerAffinity`, such as ``n_local`` or ``sigma``.

    Returns
    -------
    networkx.Graph
        Edges carry ``weight``, ``distance`` and ``hellinger``; nodes carry ``row``, ``x`` and
        ``covariance``, which ``np.asarray`` expands.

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
    affinity = HellingerAffinity(cover, **options).fit(X)
    G = to_graph(affinity, annotate=annotate)
    outside = np.setdiff1d(np.arange(len(G)), affinity.cover_).tolist()
    G.remove_nodes_from([affinity.nodes_[row] for row in outside])
    return G


@node_columns.register
def _covariances(affinity: HellingerAffinity, annotate: bool) -> dict[str, list[Any]]:
    if not annotate:
        return {}
    index, space = affinity._index, affinity._metric_space
    ridge = float(affinity._ridge / space.scale / space.scale)
    covariances = [
        Covariance(affinity._data, rows, ridge, space.cosine)
        for rows in index.first.astype(np.int32)[affinity._members]
    ]
    # A row outside the cover shares the Gaussian of the node that it hangs on.
    return {"covariance": [covariances[node] for node in affinity._node_of[index.inverse].tolist()]}


@edge_columns.register
def _hellinger_distances(
    affinity: HellingerAffinity, rows: np.ndarray, others: np.ndarray
) -> dict[str, list[Any]]:
    if not len(rows):
        return {"hellinger": []}
    distances, points = affinity._hellinger, affinity._index.inverse
    either_way = distances.maximum(distances.T)
    return {"hellinger": np.ravel(either_way[points[rows], points[others]]).tolist()}
