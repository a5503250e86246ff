"""Any graph's weights as a matrix."""

from collections.abc import Hashable, Iterable
from statistics import mode
from typing import Any

import networkx as nx
from scipy import sparse

from .._inputs.weights import check_adjacency, compact
from .._utils.process import thread_safe
from .convert import graph_weights, read_directed
from .source import positions_of, read_source


@thread_safe
def adjacency(
    G: Any,
    nodelist: Iterable[Hashable] | None = None,
    *,
    direction: str | None = None,
    weight: str | None = "weight",
) -> sparse.csr_array:
    """Read a graph's weights into a sparse matrix.

    Parameters
    ----------
    G : networkx.Graph, sparse matrix, fitted affinity or fitted model
        The graph. An edge without a weight counts 1.
    nodelist : iterable, optional
        The nodes to keep, in the order of the rows. By default ``list(G)``.
    direction, weight
        As for `propagate`.

    Returns
    -------
    scipy.sparse.csr_array
        With int32 indices where they fit. It is symmetric, except that for "forward" an edge from
        i to j stands at [i, j] alone, and for "backward" at [j, i].

    See Also
    --------
    propagate : It takes the matrix as it takes the Graph.

    Examples
    --------
    >>> import networkx as nx
    >>> import manifoldgraphs as mg
    >>> mg.adjacency(nx.Graph([("a", "b", {"weight": 2})])).toarray()
    array([[0., 2.],
           [2., 0.]])
    """
    if found := read_directed(G, direction, weight):
        nodes, weights = found
    elif isinstance(G, nx.Graph):
        nodes, weights = list(G), graph_weights(G)
    else:
        graph = read_source(G, several=True).graph
        nodes, weights = (
            list(graph.nodes),
            check_adjacency(G if hasattr(G, "ndim") else graph.weights),
        )
    if nodelist is None:
        return weights
    kept = positions_of(list(nodelist), nodes)
    if len(set(kept)) < len(kept):
        raise ValueError(f"nodelist names {nodes[mode(kept)]!r} more than once.")
    return compact(weights[kept][:, kept])
