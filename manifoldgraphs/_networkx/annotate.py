"""From a fitted graph to an annotated ``networkx.Graph``.

An affinity adds attributes of its own by registering with `node_columns` and `edge_columns`.
"""

import re
from functools import singledispatch
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

from .._graph.affinity import BaseAffinity
from .._graph.fitted import FittedGraph
from .._graph.hellinger import HellingerAffinity
from .._graph.manifold_fitted import ManifoldFittedAffinity
from .._inputs.features import is_dask
from .annotations import Covariance, Directions, SparseRow
from .convert import build_graph, collector_paused, upper_edges


@singledispatch
def node_columns(affinity: Any, annotate: bool) -> dict[str, list[Any]]:
    """What the builder found at each node; scalars only unless `annotate`."""
    return {}


@singledispatch
def edge_columns(affinity: Any, rows: np.ndarray, others: np.ndarray) -> dict[str, list[Any]]:
    """What the builder found at the given edges."""
    return {}


@node_columns.register
def _fitted_directions(affinity: ManifoldFittedAffinity, annotate: bool) -> dict[str, list[Any]]:
    columns = {"residual": affinity.residuals_.tolist()}
    if annotate:
        fit = affinity._annotations
        first, inverse = fit["first"], fit["inverse"]
        found = first[fit["chosen"]], fit["coefficients"], first[fit["candidates"]]
        cosine = affinity.metric == "cosine"
        columns["directions"] = [
            Directions(affinity._data, row, chosen, coefficients, candidates, cosine)
            for row, (chosen, coefficients, candidates) in enumerate(
                zip(*(array[inverse] for array in found), strict=True)
            )
        ]
    return columns


@node_columns.register
def _covariances(affinity: HellingerAffinity, annotate: bool) -> dict[str, list[Any]]:
    if not annotate:
        return {}
    fit = affinity._annotations
    covariances = [
        Covariance(affinity._data, rows, fit["ridge"], affinity.metric == "cosine")
        for rows in fit["first"].astype(np.int32)[fit["members"]]
    ]
    # A row outside the cover shares the Gaussian of the node that it hangs on.
    return {"covariance": [covariances[node] for node in fit["node_of"][fit["inverse"]].tolist()]}


@edge_columns.register
def _hellinger_distances(
    affinity: HellingerAffinity, rows: np.ndarray, others: np.ndarray
) -> dict[str, list[Any]]:
    if not len(rows):
        return {"hellinger": []}
    distances, points = affinity._annotations["hellinger"], affinity._annotations["inverse"]
    either_way = distances.maximum(distances.T)
    return {"hellinger": np.ravel(either_way[points[rows], points[others]]).tolist()}


def node_attributes(graph: FittedGraph, annotate: bool) -> dict[str, list[Any]]:
    """Each node's ``row``, its ``x`` if `annotate`, and what the builder found there."""
    data, rows = graph.rows, range(len(graph.nodes))
    annotate = annotate and data is not None and not is_dask(data)  # Dask's stay on the cluster.
    columns: dict[str, list[Any]] = {"row": list(rows)}
    if annotate:
        columns["x"] = (
            [SparseRow(data, row) for row in rows]
            if sparse.issparse(data)
            else list(np.array(data))
        )
    return columns | node_columns(graph.affinity, annotate)


def graph_attributes(affinity: Any) -> dict[str, Any]:
    """The builder's name, and the parameters that shape the graph."""
    if not hasattr(affinity, "get_params"):
        return {}
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(affinity).__name__.removesuffix("Affinity"))
    parameters = affinity.get_params(deep=False).items()
    shaping = {
        name: _plain(value) for name, value in parameters if name not in ("n_jobs", "progress")
    }
    return {"builder": f"{words.lower()}_graph", **shaping}


def to_graph(graph: FittedGraph, annotate: bool = True) -> nx.Graph:
    """A new Graph of a fitted graph."""
    upper = upper_edges(graph.weights)
    rows, others, weights = upper
    with collector_paused():
        edges = {"weight": weights.tolist()}
        if isinstance(graph.affinity, BaseAffinity):
            edges["distance"] = graph.affinity._edge_distances(rows, others).tolist()
        edges |= edge_columns(graph.affinity, rows, others)
        G = build_graph(graph.nodes, upper, node_attributes(graph, annotate), edges)
    G.graph.update(graph_attributes(graph.affinity))
    return G


def _plain(value: Any) -> Any:
    """A scalar as it is; an object, such as a transformer, by the name of its type."""
    if isinstance(value, np.generic):
        return value.item()
    return value if value is None or isinstance(value, str | int | float) else type(value).__name__
